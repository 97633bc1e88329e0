/* Parses the values of IR text: names, constants and calls of the primitives. */
#include "ir/eval/array.h"
#include "ir/text/parser.h"

/* ---- Constants ---------------------------------------------------------------------------- */

/* A type whose dims are numbers. Returns how many elements it has. */
static size_t parse_fixed_type(parser *p, array *type)
{
    token start = p->token;
    *type = (array){.dtype = parse_dtype(p)};
    integer_list dims = token_is(p->token, "[") ? parse_integers(p) : (integer_list){0};
    type->rank = dims.count;
    for (int axis = 0; axis < dims.count; axis++)
        if ((type->dims[axis] = dims.items[axis]) < 0)
            parser_fail(p, start, "a constant has a negative size");
    if (!ir_failed(p->g) && !array_make_dense(type))
        parser_fail(p, start, "a constant is too large");
    if (ir_failed(p->g))
        return 0;
    return type->rank ? (size_t)(type->dims[0] * type->strides[0]) / dtype_size(type->dtype) : 1;
}

/* From after the opening parenthesis, through the closing one. */
static const void *parse_elements(parser *p, weir_dtype dtype, size_t count)
{
    token start = p->token;
    size_t size = dtype_size(dtype), given = 0;
    if (start.kind == TOKEN_STRING) {
        const char *bytes = read_bytes(p->g->shared, parser_take(p), count * size);
        if (!bytes)
            parser_fail(p, start, "expected %zu bytes in base 64", count * size);
        for (size_t i = 0; bytes && dtype == WEIR_BOOL && i < count && !ir_failed(p->g); i++)
            if (bytes[i] & ~1)
                parser_fail(p, start, "a bool is neither 0 nor 1");
        parser_expect(p, ")");
        return bytes;
    }
    buffer elements = {.arena = p->arena};
    for (; parser_more_items(p, given, ")"); given++)
        parse_element(p, dtype, buffer_extend(&elements, size));
    if (given != count)
        parser_fail(p, start, "expected %zu elements, but found %zu", count, given);
    return arena_copy(p->g->shared, elements.bytes, given, size);
}

weir_array parse_literal(parser *p)
{
    array type;
    size_t count = parse_fixed_type(p, &type);
    parser_expect(p, "(");
    const void *data = parse_elements(p, type.dtype, count);
    return (weir_array){type.dtype, type.rank, ARENA_COPY(p->arena, int64_t, type.dims, type.rank),
                        (void *)data};
}

static const ir_node *parse_constant(parser *p)
{
    token start = p->token;
    weir_array c = parse_literal(p);
    parser_locate(p, start);
    return ir_failed(p->g) ? NULL : ir_const_borrowed(p->g, c.dtype, c.rank, c.dims, c.data);
}

/* A bare number, which takes its type from the operand beside it. */
static const ir_node *parse_number_or_value(parser *p, weir_dtype dtype, const ir_node *like)
{
    if (p->token.kind != TOKEN_NUMBER && !token_is(p->token, "-"))
        return parse_value(p);
    token start = p->token;
    int64_t element = 0;
    parse_element(p, dtype, &element);
    parser_locate(p, start);
    const ir_node *number = ir_const(p->g, dtype, 0, NULL, &element);
    return like ? ir_broadcast(p->g, number, like->rank, like->dims) : number;
}

/* ---- Arguments ---------------------------------------------------------------------------- */

/* Each of the next_ functions reads a comma, then an argument. */

static const ir_node *next_value(parser *p)
{
    parser_expect(p, ",");
    return parse_value(p);
}

static int64_t next_integer(parser *p)
{
    parser_expect(p, ",");
    return parse_integer(p);
}

static int next_axis(parser *p, const ir_node *x)
{
    parser_expect(p, ",");
    return parse_axis(p, x);
}

static void require_count(parser *p, token start, int given, int wanted)
{
    if (given != wanted)
        parser_fail(p, start, "expected a list of %d, but found one of %d", wanted, given);
}

static size_list parse_counted_sizes(parser *p, int count)
{
    token start = p->token;
    size_list list = parse_sizes(p);
    require_count(p, start, list.count, count);
    return list;
}

static integer_list parse_counted_integers(parser *p, int count)
{
    token start = p->token;
    integer_list list = parse_integers(p);
    require_count(p, start, list.count, count);
    return list;
}

static size_list next_sizes(parser *p, int count)
{
    parser_expect(p, ",");
    return parse_counted_sizes(p, count);
}

static integer_list next_integers(parser *p, int count)
{
    parser_expect(p, ",");
    return parse_counted_integers(p, count);
}

static ir_op find_op(token t)
{
    int op = 0;
    while (op < IR_OP_COUNT && !token_is(t, ir_op_name((ir_op)op)))
        op++;
    return (ir_op)op;
}

static ir_op next_combiner(parser *p, ir_op op)
{
    parser_expect(p, ",");
    ir_op combine = find_op(p->token);
    bool is_arithmetic = combine == IR_ADD || combine == IR_MUL;
    if (combine != IR_MIN && combine != IR_MAX && !(is_arithmetic && op != IR_ARGREDUCE) &&
        !(combine == IR_COPY && op == IR_SCATTER))
        parser_reject(p, op == IR_ARGREDUCE ? "min or max"
                         : op == IR_SCATTER ? "add, mul, min, max or copy"
                                            : "add, mul, min or max");
    parser_take(p);
    return combine;
}

static bool accept_option(parser *p, const char *option)
{
    if (!parser_accept(p, option))
        return false;
    parser_expect(p, "=");
    return true;
}

/* ---- Calls -------------------------------------------------------------------------------- */

/* Each of the call_ functions reads on from the first operand, and gives NULL after an error. */
typedef struct call {
    parser *p;
    token start;
    ir_op op;
    const ir_node *x;
} call;

/* Reads the closing parenthesis, and tells whether the arguments are fit for a constructor. */
static bool finish(const call *c)
{
    parser_expect(c->p, ")");
    parser_locate(c->p, c->start);
    return !ir_failed(c->p->g);
}

static const ir_node *call_elementwise(const call *c)
{
    parser *p = c->p;
    if (c->op == IR_CAST || c->op == IR_BITCAST) {
        parser_expect(p, ",");
        weir_dtype dtype = parse_dtype(p);
        return finish(c) ? (c->op == IR_CAST ? ir_cast : ir_bitcast)(p->g, c->x, dtype) : NULL;
    }
    if (c->op == IR_COPY)
        return finish(c) ? ir_copy(p->g, c->x) : NULL;
    if (c->op == IR_SELECT) {
        const ir_node *then = next_value(p);
        parser_expect(p, ",");
        const ir_node *otherwise = parse_number_or_value(p, then->dtype, then);
        return finish(c) ? ir_select(p->g, c->x, then, otherwise) : NULL;
    }
    if (c->op >= IR_NEG) /* ops.def lists the binary ops first. */
        return finish(c) ? ir_unary(p->g, c->op, c->x) : NULL;
    parser_expect(p, ",");
    const ir_node *y = parse_number_or_value(p, c->x->dtype, c->x);
    return finish(c) ? ir_binary(p->g, c->op, c->x, y) : NULL;
}

static const ir_node *call_reshape(const call *c)
{
    parser_expect(c->p, ",");
    size_list dims = parse_sizes(c->p);
    if (!finish(c))
        return NULL;
    return (c->op == IR_RESHAPE ? ir_reshape : ir_broadcast)(c->p->g, c->x, dims.count, dims.items);
}

static const ir_node *call_transpose(const call *c)
{
    integer_list axes = next_integers(c->p, c->x->rank);
    int perm[WEIR_MAX_RANK];
    for (int i = 0; i < axes.count; i++)
        perm[i] = (int)clamp_i64(axes.items[i], -1, WEIR_MAX_RANK);
    return finish(c) ? ir_transpose(c->p->g, c->x, perm) : NULL;
}

/* ir_slice trusts its caller that the elements exist, and a text is not to be trusted. */
static void require_inside(ir_graph *g, const expr *first, const expr *count, int64_t step,
                           const expr *size)
{
    expr_pool *pool = g->exprs;
    const expr *last = expr_add(pool, first, expr_scale(pool, expr_offset(pool, count, -1), step));
    const expr *zero = ir_size(g, 0), *low = step < 0 ? last : first;
    const expr *end = expr_offset(pool, step < 0 ? first : last, 1);
    if (!expr_proves_at_most(pool, zero, low))
        ir_require(g, IR_AT_MOST, zero, expr_if_zero(pool, count, zero, low), TEXT_SLICE_CHECK);
    if (!expr_proves_at_most(pool, end, size))
        ir_require(g, IR_AT_MOST, expr_if_zero(pool, count, zero, end), size, TEXT_SLICE_CHECK);
}

static const ir_node *call_slice(const call *c)
{
    size_list starts = next_sizes(c->p, c->x->rank), sizes = next_sizes(c->p, c->x->rank);
    integer_list steps = next_integers(c->p, c->x->rank);
    if (!finish(c))
        return NULL;
    ir_graph *g = c->p->g;
    const ir_node *slice = ir_slice(g, c->x, starts.items, sizes.items, steps.items);
    for (int axis = 0; axis < c->x->rank; axis++)
        require_inside(g, starts.items[axis], sizes.items[axis], steps.items[axis],
                       c->x->dims[axis]);
    return slice;
}

static const ir_node *call_window(const call *c)
{
    int axis = next_axis(c->p, c->x);
    int64_t size = next_integer(c->p), stride = next_integer(c->p), dilation = next_integer(c->p);
    return finish(c) ? ir_window(c->p->g, c->x, axis, size, stride, dilation) : NULL;
}

static const ir_node *call_pad(const call *c)
{
    parser_expect(c->p, ",");
    const ir_node *fill = parse_number_or_value(c->p, c->x->dtype, NULL);
    size_list low = next_sizes(c->p, c->x->rank), high = next_sizes(c->p, c->x->rank);
    return finish(c) ? ir_pad(c->p->g, c->x, fill, low.items, high.items) : NULL;
}

static const ir_node *call_gather(const call *c)
{
    const ir_node *indices = next_value(c->p);
    int axis = next_axis(c->p, c->x);
    return finish(c) ? ir_gather(c->p->g, c->x, indices, axis) : NULL;
}

static const ir_node *call_scatter(const call *c)
{
    const ir_node *indices = next_value(c->p), *updates = next_value(c->p);
    ir_op combine = next_combiner(c->p, c->op);
    int axis = next_axis(c->p, c->x);
    return finish(c) ? ir_scatter(c->p->g, c->x, indices, updates, axis, combine) : NULL;
}

static const ir_node *call_reduce(const call *c)
{
    ir_op combine = next_combiner(c->p, c->op);
    parser_expect(c->p, ",");
    uint32_t axes = parse_axes(c->p, c->x);
    return finish(c) ? ir_reduce(c->p->g, c->x, combine, axes) : NULL;
}

static const ir_node *call_along(const call *c)
{
    ir_op combine = next_combiner(c->p, c->op);
    int axis = next_axis(c->p, c->x);
    if (c->op == IR_CUMULATE)
        return finish(c) ? ir_cumulate(c->p->g, c->x, combine, axis) : NULL;
    bool last = parser_accept(c->p, ",");
    if (last)
        parser_expect(c->p, "last");
    return finish(c) ? ir_argreduce(c->p->g, c->x, combine, axis, last) : NULL;
}

static const ir_node *call_matmul(const call *c)
{
    const ir_node *y = next_value(c->p);
    if (!parser_accept(c->p, ","))
        return finish(c) ? ir_matmul(c->p->g, c->x, y) : NULL;
    if (!accept_option(c->p, "packed"))
        parser_reject(c->p, "`packed`");
    const expr *n = parse_size(c->p);
    return finish(c) ? ir_matmul_packed(c->p->g, c->x, y, n) : NULL;
}

static const ir_node *call_conv(const call *c)
{
    parser *p = c->p;
    int spatial = c->x->rank - 2;
    if (spatial < 1 || spatial > IR_MAX_SPATIAL)
        return parser_fail(p, c->start, "conv takes 1 to %d spatial axes, but its input is %s",
                           IR_MAX_SPATIAL, ir_type_text(p->g, c->x));
    const ir_node *weights = next_value(p);
    const expr *zero = ir_size(p->g, 0), *filters = NULL;
    integer_list stride = {.items = {1, 1, 1, 1}}, dilation = stride, input_dilation = stride;
    size_list low = {.items = {zero, zero, zero, zero}}, high = low;
    int64_t groups = 1;
    while (parser_accept(p, ",")) {
        if (accept_option(p, "stride"))
            stride = parse_counted_integers(p, spatial);
        else if (accept_option(p, "dilation"))
            dilation = parse_counted_integers(p, spatial);
        else if (accept_option(p, "input_dilation"))
            input_dilation = parse_counted_integers(p, spatial);
        else if (accept_option(p, "low"))
            low = parse_counted_sizes(p, spatial);
        else if (accept_option(p, "high"))
            high = parse_counted_sizes(p, spatial);
        else if (accept_option(p, "groups"))
            groups = parse_integer(p);
        else if (accept_option(p, "packed"))
            filters = parse_size(p);
        else
            parser_reject(p, "stride, dilation, input_dilation, low, high, groups or packed");
    }
    if (!finish(c))
        return NULL;

    ir_conv_axis axes[IR_MAX_SPATIAL];
    for (int i = 0; i < spatial; i++)
        axes[i] = (ir_conv_axis){.stride = stride.items[i],
                                 .dilation = dilation.items[i],
                                 .input_dilation = input_dilation.items[i],
                                 .low = low.items[i],
                                 .high = high.items[i]};
    return filters ? ir_conv_packed(p->g, c->x, weights, axes, groups, filters)
                   : ir_conv(p->g, c->x, weights, axes, groups);
}

/* These three have no first operand. */

static const ir_node *call_iota(const call *c)
{
    const expr *size = parse_size(c->p);
    return finish(c) ? ir_iota(c->p->g, size) : NULL;
}

static const ir_node *call_dims(const call *c)
{
    parser *p = c->p;
    array type;
    size_t count = parse_fixed_type(p, &type);
    VEC(const expr *) values = {0};
    while (parser_accept(p, ","))
        VEC_PUSH(p->arena, &values, parse_size(p));
    if (values.count != count)
        parser_fail(p, c->start, "expected %zu sizes, but found %zu", count, values.count);
    return finish(c) ? ir_dims(p->g, type.dtype, type.rank, type.dims, values.items) : NULL;
}

static const ir_node *call_concat(const call *c)
{
    parser *p = c->p;
    value_list pieces = {0};
    parser_expect(p, "[");
    do
        VEC_PUSH(p->arena, &pieces, parse_value(p));
    while (parser_more_items(p, pieces.count, "]"));
    int axis = next_axis(p, pieces.items[0]);
    return finish(c) ? ir_concat(p->g, pieces.items, (int)pieces.count, axis) : NULL;
}

static const ir_node *parse_call(parser *p)
{
    static const ir_node *(*const readers[IR_OP_COUNT + 1])(const call *) = {
        [IR_IOTA] = call_iota,       [IR_DIMS] = call_dims,           [IR_CONCAT] = call_concat,
        [IR_RESHAPE] = call_reshape, [IR_BROADCAST] = call_reshape,   [IR_SLICE] = call_slice,
        [IR_WINDOW] = call_window,   [IR_TRANSPOSE] = call_transpose, [IR_PAD] = call_pad,
        [IR_GATHER] = call_gather,   [IR_SCATTER] = call_scatter,     [IR_REDUCE] = call_reduce,
        [IR_ARGREDUCE] = call_along, [IR_CUMULATE] = call_along,      [IR_MATMUL] = call_matmul,
        [IR_CONV] = call_conv,
    };
    call c = {.p = p, .start = p->token, .op = find_op(p->token)};
    bool is_elementwise = c.op < IR_OP_COUNT && ir_op_family(c.op) == IR_ELEMENTWISE;
    if (!is_elementwise && !readers[c.op])
        return parser_reject(p, "an operation");
    parser_take(p);
    parser_take(p);
    if (is_elementwise || (c.op != IR_IOTA && c.op != IR_DIMS && c.op != IR_CONCAT))
        c.x = parse_value(p);
    return is_elementwise ? call_elementwise(&c) : readers[c.op](&c);
}

static const ir_node *parse_reference(parser *p)
{
    token start = p->token;
    if (start.kind != TOKEN_WORD && start.kind != TOKEN_TEMPORARY && start.kind != TOKEN_STRING)
        return parser_reject(p, "a value");
    name n = parse_name(p);
    const ir_node *value = scope_find(&p->values, n);
    return value ? value : parser_fail(p, start, "there is no value named \"%s\"", n.text);
}

const ir_node *parse_value(parser *p)
{
    const ir_node *value = NULL;
    if (parser_descend(p)) {
        token second = p->token.kind == TOKEN_WORD ? parser_peek_second(p) : p->token;
        bool is_call = p->token.kind == TOKEN_WORD && token_is(second, "(");
        if (dtype_from_name(p->token.text, p->token.size) && (is_call || token_is(second, "[")))
            value = parse_constant(p);
        else if (is_call && token_is(p->token, "call"))
            parse_host_call(p, 1, &value);
        else
            value = is_call ? parse_call(p) : parse_reference(p);
        p->nesting--;
    }
    return ir_failed(p->g) ? parser_reject(p, "a value") : value;
}
