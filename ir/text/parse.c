/* Parses the statements of IR text, building the graph through its constructors. */
#include "ir/text.h"
#include "ir/text/parser.h"

#include <inttypes.h>

typedef VEC(name) name_list;

static void parse_statement(parser *p);

/* Its origin is that of the statement that starts at `start`. */
static void name_values(parser *p, token start, const name *names, const ir_node *const *values,
                        size_t count)
{
    if (p->g->keeps_names)
        parser_locate(p, start);
    for (size_t i = 0; i < count && !ir_failed(p->g); i++)
        ir_add_name(p->g, (ir_name){names[i].text, values[i], .is_nested = p->g->region,
                                    .is_stored = values[i]->op == IR_CONST});
}

/* ---- Inputs and outputs ------------------------------------------------------------------- */

static const expr *parse_input_dim(parser *p)
{
    if (p->token.kind == TOKEN_NUMBER)
        return ir_size(p->g, parse_integer(p));
    if (p->token.kind != TOKEN_WORD && p->token.kind != TOKEN_STRING)
        parser_reject(p, "a number or a name for the size");
    name n = parse_name(p);
    const expr *dim = ir_named_dim(p->g, n.text);
    scope_define(p, &p->sizes, n, dim);
    return dim;
}

static void parse_input(parser *p)
{
    token start = p->token;
    name n = parse_name(p);
    parser_expect(p, ":");
    weir_dtype dtype = parse_dtype(p);
    size_list dims = {0};
    for (bool listed = parser_accept(p, "[");
         listed && parser_more_items(p, (size_t)dims.count, "]");) {
        if (dims.count == WEIR_MAX_RANK)
            parser_fail(p, p->token, "a tensor has at most %d axes", WEIR_MAX_RANK);
        else
            dims.items[dims.count++] = parse_input_dim(p);
    }
    parser_locate(p, start);
    if (!ir_failed(p->g))
        scope_define(p, &p->values, n, ir_input(p->g, n.text, dtype, dims.count, dims.items));
}

/* An output that is given no name has that of its value, or else one from its position. */
static void parse_output(parser *p)
{
    token second = parser_peek_second(p);
    const char *label = arena_printf(p->arena, "output%zu", p->g->outputs.count);
    if (token_is(second, "=")) {
        label = parse_name(p).text;
        parser_take(p);
    } else if (p->token.kind != TOKEN_TEMPORARY && !token_is(second, "(") &&
               !token_is(second, "[")) {
        parser ahead = *p;
        label = parse_name(&ahead).text;
    }
    token start = p->token;
    size_t node_count = p->g->nodes.count;
    const ir_node *value = parse_value(p);
    if (p->g->nodes.count > node_count)
        name_values(p, start, &(name){.text = label}, &value, 1);
    if (!ir_failed(p->g))
        ir_add_output(p->g, arena_printf(p->g->shared, "%s", label), value);
}

static void parse_outputs(parser *p)
{
    if (parser_accept(p, "(")) {
        for (size_t count = 0; parser_more_items(p, count, ")"); count++)
            parse_output(p);
        return;
    }
    do
        parse_output(p);
    while (parser_accept(p, ","));
}

/* ---- Regions ------------------------------------------------------------------------------ */

typedef struct block {
    size_t values, sizes; /* how long the scopes' histories were */
    bool entered;
} block;

static block open_block(parser *p)
{
    parser_expect(p, "{");
    return (block){p->values.history.count, p->sizes.history.count, parser_descend(p)};
}

/* Reads statements, then what the block yields, then its closing brace. */
static value_list close_block(parser *p, block b, size_t yield_count)
{
    while (!ir_failed(p->g) && !token_is(p->token, "yield"))
        parse_statement(p);
    token start = parser_take(p);
    value_list yielded = {0};
    while (parser_more_items(p, yielded.count, "}"))
        VEC_PUSH(p->arena, &yielded, parse_value(p));
    if (yielded.count != yield_count)
        parser_fail(p, start, "the block must yield %zu values, but yields %zu", yield_count,
                    yielded.count);
    scope_rewind(p, &p->values, b.values);
    scope_rewind(p, &p->sizes, b.sizes);
    p->nesting -= b.entered;
    return yielded;
}

static const ir_region *parse_branch(parser *p, size_t count, value_list *out_values)
{
    parser_locate(p, p->token);
    block b = open_block(p);
    if (ir_failed(p->g))
        return NULL;
    const ir_region *branch = ir_begin_branch(p->g);
    *out_values = close_block(p, b, count);
    if (!ir_failed(p->g))
        ir_end_branch(p->g);
    return branch;
}

/* A region's owner has the origin that was in force before the region. */
static void return_to(parser *p, token start, const char *origin)
{
    if (!ir_failed(p->g))
        p->g->origin = origin;
    parser_locate(p, start);
}

static void parse_if(parser *p, token start, size_t count, const ir_node **out_results)
{
    const char *origin = p->g->origin;
    const ir_node *condition = parse_value(p);
    value_list then_values = {0}, otherwise_values = {0};
    const ir_region *then = parse_branch(p, count, &then_values);
    parser_expect(p, "else");
    const ir_region *otherwise = parse_branch(p, count, &otherwise_values);
    return_to(p, start, origin);
    if (!ir_failed(p->g))
        ir_if(p->g, condition, then, then_values.items, otherwise, otherwise_values.items,
              (int)count, out_results);
}

typedef struct carry {
    token start;
    name name;
    const ir_node *initial;
    uint32_t varying_axes;
} carry;

static carry parse_carry(parser *p)
{
    carry c = {.start = p->token, .name = parse_name(p)};
    parser_expect(p, "=");
    c.initial = parse_value(p);
    c.varying_axes = parser_accept(p, "varying") ? parse_axes(p, c.initial) : 0;
    return c;
}

static void parse_loop(parser *p, token start, size_t count, const ir_node **out_results)
{
    ir_graph *g = p->g;
    const char *origin = g->origin;
    name counter = parse_name(p);
    parser_expect(p, "<");
    const expr *trip_count = parse_size(p);
    VEC(carry) carries = {0};
    bool conditional = parser_accept(p, "while");
    for (bool more = conditional || parser_accept(p, "carry"); more;
         more = parser_accept(p, "carry"))
        VEC_PUSH(p->arena, &carries, parse_carry(p));
    if (carries.count > count)
        parser_fail(p, start, "the loop carries %zu values, but names %zu results", carries.count,
                    count);

    parser_locate(p, start);
    block b = open_block(p);
    if (ir_failed(g))
        return;
    scope_define(p, &p->sizes, counter, ir_begin_loop(g)->iteration);
    for (size_t i = 0; i < carries.count; i++) {
        const carry *c = &carries.items[i];
        parser_locate(p, c->start);
        scope_define(p, &p->values, c->name, ir_carry(g, c->initial, c->varying_axes));
    }
    value_list yielded = close_block(p, b, count);
    return_to(p, start, origin);
    if (!ir_failed(g))
        ir_end_loop(g, trip_count, conditional, yielded.items, (int)(count - carries.count),
                    out_results);
}

/* ---- Statements --------------------------------------------------------------------------- */

static void parse_assignment(parser *p)
{
    name_list names = {0};
    if (p->token.kind == TOKEN_END || p->token.kind >= TOKEN_NUMBER)
        parser_reject(p, p->g->region ? "a statement or `yield`" : "a statement");
    do
        VEC_PUSH(p->arena, &names, parse_name(p));
    while (parser_accept(p, ","));
    parser_expect(p, "=");

    token start = p->token;
    const ir_node **values = ARENA_ARRAY(p->arena, const ir_node *, names.count);
    if (parser_accept(p, "if"))
        parse_if(p, start, names.count, values);
    else if (parser_accept(p, "loop"))
        parse_loop(p, start, names.count, values);
    else if (names.count == 1)
        values[0] = parse_value(p);
    else if (token_is(start, "call"))
        parse_host_call(p, names.count, values);
    else
        parser_reject(p, "`if`, `loop` or `call`, which alone have several results");
    name_values(p, start, names.items, values, names.count);
    for (size_t i = 0; i < names.count && !ir_failed(p->g); i++)
        scope_define(p, &p->values, names.items[i], values[i]);
}

static void parse_check(parser *p, token start)
{
    const expr *a = parse_size(p);
    ir_relation relation = token_is(p->token, "==") ? IR_EQUAL : IR_AT_MOST;
    if (!parser_accept(p, "==") && !parser_accept(p, "<="))
        parser_reject(p, "`==` or `<=`");
    const expr *b = parse_size(p);
    const char *message = parse_string(p);
    parser_locate(p, start);
    if (!ir_failed(p->g))
        ir_require(p->g, relation, a, b, "%s", message);
}

static void parse_origin(parser *p)
{
    const char *origin = parser_accept(p, "none") ? NULL : parse_string(p);
    if (ir_failed(p->g))
        return;
    p->g->origin = origin;
    p->states_origins = true;
}

static void parse_statement(parser *p)
{
    token start = p->token;
    if (parser_accept(p, "size")) {
        name n = parse_name(p);
        parser_expect(p, "=");
        scope_define(p, &p->sizes, n, parse_size(p));
    } else if (parser_accept(p, "check")) {
        parse_check(p, start);
    } else if (parser_accept(p, "origin")) {
        parse_origin(p);
    } else if (token_is(start, "input") || token_is(start, "output")) {
        parser_fail(p, start, "inputs and outputs belong outside every block");
    } else {
        parse_assignment(p);
    }
}

static void parse_version(parser *p)
{
    if (!parser_accept(p, "weir"))
        parser_reject(p, "`weir 1`, with which IR text starts");
    token start = p->token;
    int64_t version = parse_integer(p);
    parser_locate(p, start);
    if (version != TEXT_VERSION)
        ir_fail(p->g, WEIR_UNSUPPORTED,
                "this is version %" PRId64 " of IR text, but Weir %s reads only version %d",
                version, WEIR_VERSION, TEXT_VERSION);
}

static void parse_graph(parser *p)
{
    parse_version(p);
    bool has_outputs = false;
    while (!ir_failed(p->g) && p->token.kind != TOKEN_END) {
        if (parser_accept(p, "input")) {
            do
                parse_input(p);
            while (parser_accept(p, ","));
        } else if (parser_accept(p, "output")) {
            parse_outputs(p);
            has_outputs = true;
        } else {
            parse_statement(p);
        }
    }
    if (!has_outputs)
        parser_reject(p, "`output`");
}

void ir_parse(ir_graph *g, const char *text, size_t size)
{
    parser p = {.g = g, .arena = arena_new(g->shared), .lexer = lexer_start(text, size)};
    parser_take(&p);
    parse_graph(&p);
    if (p.states_origins)
        g->error =
            status_context(g->error, "in line %zu, column %zu", p.place.line, p.place.column);
    g->origin = NULL;
    arena_free(p.arena);
}
