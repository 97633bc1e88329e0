/* Algebraic rules. Each keeps NaN and infinity as they are; the two that round differently say so.
 */
#include "passes/simplify.h"

#include "ir/nn.h"
#include "ir/rewrite.h"
#include "passes/phases.h"

#include <math.h>

enum { MAX_PIECES_SEARCHED = 64 };

typedef const ir_node *rule(ir_rewriter *r, const ir_node *node, const ir_node *const *inputs);

static bool splat_number(const ir_node *node, double *out_value)
{
    const void *element = ir_splat_value(node);
    if (element)
        *out_value = dtype_load_double(node->dtype, element);
    return element != NULL;
}

/* Whether x op operand is x for every x. -0 + 0 is +0, so a float sum's identity is -0 alone. */
static bool is_identity(ir_op op, const ir_node *operand)
{
    double value;
    if (!splat_number(operand, &value))
        return false;
    bool is_float = dtype_is_float(operand->dtype);
    switch (op) {
    case IR_ADD:
        return value == 0 && (!is_float || signbit(value));
    case IR_SUB:
    case IR_OR:
    case IR_XOR:
        return value == 0 && !signbit(value);
    case IR_AND:
        return value == 1 && operand->dtype == WEIR_BOOL;
    default:
        return value == 1 && (op == IR_MUL || op == IR_DIV || op == IR_POW);
    }
}

/* x * 1 => x, and the like. */
static const ir_node *drop_identity(ir_rewriter *r, const ir_node *node,
                                    const ir_node *const *inputs)
{
    (void)r;
    if (is_identity(node->op, inputs[1]))
        return inputs[0];
    bool commutes = node->op != IR_SUB && node->op != IR_DIV && node->op != IR_POW;
    return commutes && is_identity(node->op, inputs[0]) ? inputs[1] : NULL;
}

/* surrogate(x, y) => x. Only gradients tell them apart, and those are in the graph by now. */
static const ir_node *drop_surrogate(ir_rewriter *r, const ir_node *node,
                                     const ir_node *const *inputs)
{
    (void)r, (void)node;
    return inputs[0];
}

/* pow(x, 3) => x * x * x, for small whole exponents. Each multiply rounds. */
static const ir_node *expand_power(ir_rewriter *r, const ir_node *node,
                                   const ir_node *const *inputs)
{
    double exponent;
    if (dtype_is_half(node->dtype) || !splat_number(inputs[1], &exponent))
        return NULL;
    ir_graph *g = r->g;
    const ir_node *x = inputs[0];
    if (exponent == -1)
        return ir_binary(g, IR_DIV, ir_full_like(g, x, 1), x);
    if (exponent != 2 && exponent != 3 && exponent != 4)
        return NULL;
    const ir_node *square = ir_binary(g, IR_MUL, x, x);
    return exponent == 2 ? square : ir_binary(g, IR_MUL, square, exponent == 3 ? x : square);
}

/* x / c => x * (1 / c), when c is a power of two and so that is exact. */
static const ir_node *multiply_by_reciprocal(ir_rewriter *r, const ir_node *node,
                                             const ir_node *const *inputs)
{
    double divisor;
    int exponent;
    if (!dtype_is_float(node->dtype) || !splat_number(inputs[1], &divisor) ||
        fabs(frexp(divisor, &exponent)) != 0.5 || exponent < -13 || exponent > 14)
        return NULL;
    return ir_binary(r->g, IR_MUL, inputs[0], ir_full_like(r->g, inputs[0], 1 / divisor));
}

/* A constant of ordinary size, which can move without making anything overflow in practice. */
static bool is_mild_scale(const ir_node *node, double *out_value)
{
    return node->dtype == WEIR_F32 && splat_number(node, out_value) && fabs(*out_value) >= 0x1p-8 &&
           fabs(*out_value) <= 0x1p8;
}

/* erf(x / c) => erf(x * (1 / c)), as in GELU. The argument may move by an ULP, which a function
 * that is smooth and bounded does not magnify. */
static const ir_node *scale_argument(ir_rewriter *r, const ir_node *node,
                                     const ir_node *const *inputs)
{
    const ir_node *quotient = ir_producer(inputs[0], IR_DIV);
    double divisor;
    if (!quotient || !is_mild_scale(quotient->inputs[1], &divisor))
        return NULL;
    ir_graph *g = r->g;
    return ir_unary(
        g, node->op,
        ir_binary(g, IR_MUL, quotient->inputs[0], ir_full_like(g, quotient, 1 / divisor)));
}

static const ir_node *unscaled(const ir_node *x, double *scale)
{
    double factor;
    for (int side = 0; x->op == IR_MUL && !x->constant && side < 2; side++) {
        if (is_mild_scale(x->inputs[side], &factor)) {
            *scale *= factor;
            return x->inputs[1 - side];
        }
    }
    return x;
}

/* matmul(a * s, b * t) => matmul(a, b) * (s * t), as in attention. The scaling rounds once in the
 * epilogue, rather than in a pass over each operand. */
static const ir_node *hoist_scales(ir_rewriter *r, const ir_node *node,
                                   const ir_node *const *inputs)
{
    double scale = 1;
    const ir_node *a = unscaled(inputs[0], &scale), *b = unscaled(inputs[1], &scale);
    if (node->product.panel || (a == inputs[0] && b == inputs[1]))
        return NULL;
    const ir_node *product = ir_matmul(r->g, a, b);
    return ir_binary(r->g, IR_MUL, product, ir_full_like(r->g, product, scale));
}

/* slice(concat(.., x, ..)) => slice(x), when it lies within that piece. */
static const ir_node *slice_one_piece(ir_rewriter *r, const ir_node *node,
                                      const ir_node *const *inputs)
{
    const ir_node *whole = ir_producer(inputs[0], IR_CONCAT);
    if (!whole || node->slice.steps[whole->axis] != 1)
        return NULL;
    expr_pool *p = r->g->exprs;
    const expr *starts[WEIR_MAX_RANK];
    for (int axis = 0; axis < node->rank; axis++)
        starts[axis] = node->slice.starts[axis];
    const expr **start = &starts[whole->axis];
    for (int i = 0; i < min_i64(whole->input_count, MAX_PIECES_SEARCHED) && (*start)->low >= 0;
         i++) {
        const expr *size = whole->inputs[i]->dims[whole->axis];
        if (expr_proves_at_most(p, expr_add(p, *start, node->dims[whole->axis]), size))
            return ir_slice(r->g, whole->inputs[i], starts, node->dims, node->slice.steps);
        *start = expr_sub(p, *start, size);
    }
    return NULL;
}

/* argreduce(x) => the least, or greatest, index at which x equals reduce(x) or is NaN. Plain
 * reductions run across vector lanes, so code generation need not know this op. */
static const ir_node *find_by_reducing(ir_rewriter *r, const ir_node *node,
                                       const ir_node *const *inputs)
{
    ir_graph *g = r->g;
    const ir_node *x = inputs[0];
    int axis = node->along.axis;
    uint32_t axes = 1u << axis;
    const ir_node *best =
        nn_broadcast_reduced(g, ir_reduce(g, x, node->along.combine, axes), axes, x);
    const ir_node *wins = ir_binary(g, IR_EQ, x, best);
    if (dtype_is_float(x->dtype))
        wins = ir_binary(g, IR_OR, wins, nn_not(g, ir_binary(g, IR_EQ, x, x)));

    const ir_node *places = nn_broadcast_along(g, ir_iota(g, x->dims[axis]), axis, x);
    const expr *zero = ir_size(g, 0),
               *end = expr_max(g->exprs, expr_offset(g->exprs, x->dims[axis], -1), zero);
    const ir_node *worst = nn_size_value(g, WEIR_I64, node->along.last ? zero : end);
    ir_op choose = node->along.last ? IR_MAX : IR_MIN;
    const ir_node *place = ir_reduce(g, nn_select(g, wins, places, worst), choose, axes);
    return nn_binary(g, choose, place, worst); /* for an empty axis */
}

/* reduce(window(window(x))) => reduce(window(reduce(window(x)))), for a pool whose windows overlap
 * so much that taking one axis at a time halves the work. */
static const ir_node *pool_by_axis(ir_rewriter *r, const ir_node *node,
                                   const ir_node *const *inputs)
{
    const ir_node *outer = ir_producer(inputs[0], IR_WINDOW);
    const ir_node *inner = outer ? ir_producer(outer->inputs[0], IR_WINDOW) : NULL;
    if (!inner || outer->window.axis >= inner->rank - 1 || dtype_is_half(node->dtype) ||
        node->reduce.axes != nn_axis_range(inner->rank - 1, outer->rank))
        return NULL;
    int64_t first = inner->dims[inner->rank - 1]->value, second = outer->dims[inner->rank]->value;
    if ((double)first * (double)second <
        2 * ((double)first * (double)outer->window.stride + (double)second))
        return NULL;
    ir_graph *g = r->g;
    uint32_t last = nn_axis_range(inner->rank - 1, inner->rank);
    const ir_node *lines = ir_reduce(g, inner, node->reduce.combine, last);
    lines = ir_window(g, lines, outer->window.axis, second, outer->window.stride,
                      outer->window.dilation);
    return ir_reduce(g, lines, node->reduce.combine, last);
}

/* f(broadcast(a), broadcast(b)) => broadcast(f(a, b)), along the axes where all are repeated. */
static const ir_node *compute_before_broadcast(ir_rewriter *r, const ir_node *node,
                                               const ir_node *const *inputs)
{
    ir_graph *g = r->g;
    const expr *dims[WEIR_MAX_RANK] = {0};
    bool shrinks = false;
    for (int axis = 0; axis < node->rank; axis++) {
        dims[axis] = ir_size(g, 1);
        for (int i = 0; i < node->input_count; i++) {
            if (inputs[i]->op != IR_BROADCAST)
                return NULL;
            if (!expr_is(inputs[i]->inputs[0]->dims[axis], 1))
                dims[axis] = inputs[i]->dims[axis];
        }
        shrinks |= dims[axis] != inputs[0]->dims[axis];
    }
    if (!shrinks || node->op == IR_COPY || node->op == IR_SURROGATE)
        return NULL;

    const ir_node *small[3] = {0};
    for (int i = 0; i < node->input_count; i++)
        small[i] = ir_broadcast(g, inputs[i]->inputs[0], node->rank, dims);
    return ir_broadcast(g, ir_copy_node(r, node, small), node->rank, inputs[0]->dims);
}

static const struct {
    ir_op op;
    rule *apply;
} rules[] = {
    {IR_ADD, drop_identity},          {IR_SUB, drop_identity},        {IR_MUL, drop_identity},
    {IR_DIV, drop_identity},          {IR_POW, drop_identity},        {IR_AND, drop_identity},
    {IR_OR, drop_identity},           {IR_XOR, drop_identity},        {IR_POW, expand_power},
    {IR_DIV, multiply_by_reciprocal}, {IR_ERF, scale_argument},       {IR_TANH, scale_argument},
    {IR_MATMUL, hoist_scales},        {IR_CONV, split_into_phases},   {IR_SLICE, slice_one_piece},
    {IR_ARGREDUCE, find_by_reducing}, {IR_SURROGATE, drop_surrogate}, {IR_REDUCE, pool_by_axis},
};

static const ir_node *simplify_node(ir_rewriter *r, const ir_node *node,
                                    const ir_node *const *inputs)
{
    const ir_node *simpler = NULL;
    if (ir_op_family(node->op) == IR_ELEMENTWISE)
        simpler = compute_before_broadcast(r, node, inputs);
    for (size_t i = 0; i < COUNT_OF(rules) && !simpler; i++)
        if (rules[i].op == node->op)
            simpler = rules[i].apply(r, node, inputs);
    return simpler;
}

ir_graph *pass_simplify(const ir_graph *source)
{
    return ir_rewrite(source, simplify_node, NULL);
}
