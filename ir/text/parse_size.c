/* Parses the symbolic integers of IR text. */
#include "ir/text/parser.h"

static const expr *parse_bind(parser *p, token start)
{
    const ir_node *value = parse_value(p);
    parser_expect(p, ",");
    int64_t low = parse_integer(p);
    parser_expect(p, ",");
    int64_t high = parse_integer(p);
    parser_locate(p, start);
    return ir_failed(p->g) ? ir_size(p->g, 0) : ir_bind(p->g, value, low, high);
}

static const expr *parse_dim(parser *p)
{
    const ir_node *value = parse_value(p);
    parser_expect(p, ",");
    int axis = parse_axis(p, value);
    return ir_failed(p->g) ? ir_size(p->g, 0) : value->dims[axis];
}

static const expr *parse_iterations(parser *p, token start)
{
    const ir_node *value = parse_value(p);
    if (value->op == IR_RESULT && value->inputs[0]->op == IR_LOOP)
        return value->inputs[0]->control.iterations_run;
    parser_fail(p, start, "iterations takes the result of a loop");
    return ir_size(p->g, 0);
}

static const expr *parse_next_size(parser *p)
{
    parser_expect(p, ",");
    return parse_size(p);
}

/* From after the opening parenthesis, up to the closing one. */
static const expr *parse_size_call(parser *p, token function)
{
    expr_pool *pool = p->g->exprs;
    if (token_is(function, "bind"))
        return parse_bind(p, function);
    if (token_is(function, "dim"))
        return parse_dim(p);
    if (token_is(function, "iterations"))
        return parse_iterations(p, function);

    bool if_zero = token_is(function, "if_zero");
    if (if_zero || token_is(function, "if_negative")) {
        const expr *test = parse_size(p), *then = parse_next_size(p);
        return (if_zero ? expr_if_zero : expr_if_negative)(pool, test, then, parse_next_size(p));
    }
    const expr *(*apply)(expr_pool *, const expr *, const expr *) =
        token_is(function, "min")         ? expr_min
        : token_is(function, "max")       ? expr_max
        : token_is(function, "mod")       ? expr_mod
        : token_is(function, "broadcast") ? expr_broadcast
                                          : NULL;
    if (!apply) {
        parser_fail(p, function, "there is no such function of sizes");
        return ir_size(p->g, 0);
    }
    const expr *result = parse_size(p);
    do
        result = apply(pool, result, parse_next_size(p));
    while (apply == expr_broadcast && !ir_failed(p->g) && token_is(p->token, ","));
    return result;
}

static const expr *parse_primary(parser *p)
{
    token start = p->token;
    if (start.kind == TOKEN_NUMBER)
        return ir_size(p->g, parse_integer(p));

    const expr *result;
    if (parser_accept(p, "(")) {
        result = parse_size(p);
        parser_expect(p, ")");
        return result;
    }
    if (start.kind != TOKEN_WORD && start.kind != TOKEN_TEMPORARY && start.kind != TOKEN_STRING)
        parser_reject(p, "a size");
    name n = parse_name(p);
    if (start.kind == TOKEN_WORD && parser_accept(p, "(")) {
        result = parse_size_call(p, start);
        parser_expect(p, ")");
        return result;
    }
    result = scope_find(&p->sizes, n);
    if (!result)
        parser_fail(p, start, "there is no size named \"%s\"", n.text);
    return result ? result : ir_size(p->g, 0);
}

static const expr *parse_factor(parser *p)
{
    /* The lowest integer is not the negation of any. */
    if (token_is(p->token, "-") && parser_peek_second(p).kind == TOKEN_NUMBER)
        return ir_size(p->g, parse_integer(p));
    bool negated = parser_accept(p, "-");
    return expr_scale(p->g->exprs, parse_primary(p), negated ? -1 : 1);
}

static const expr *parse_term(parser *p)
{
    const expr *term = parse_factor(p);
    for (bool times; (times = parser_accept(p, "*")) || parser_accept(p, "/");)
        term = (times ? expr_mul : expr_div)(p->g->exprs, term, parse_factor(p));
    return term;
}

const expr *parse_size(parser *p)
{
    token start = p->token;
    if (!parser_descend(p))
        return ir_size(p->g, 0);
    const expr *sum = parse_term(p);
    for (bool plus; (plus = parser_accept(p, "+")) || parser_accept(p, "-");)
        sum = (plus ? expr_add : expr_sub)(p->g->exprs, sum, parse_term(p));
    p->nesting--;
    if (expr_take_overflow(p->g->exprs))
        parser_fail(p, start, "a size is too large or too intricate");
    return sum;
}

size_list parse_sizes(parser *p)
{
    size_list list = {0};
    parser_expect(p, "[");
    while (parser_more_items(p, (size_t)list.count, "]")) {
        if (list.count == WEIR_MAX_RANK)
            parser_fail(p, p->token, "a tensor has at most %d axes", WEIR_MAX_RANK);
        else
            list.items[list.count++] = parse_size(p);
    }
    return list;
}
