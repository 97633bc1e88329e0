/* Random elementwise steps and reductions, each with its effect on magnitude and error. */
#include "tests/ir/random_builder.h"

#include <float.h>

/* What a polynomial for exp, tanh and the like may be off by. */
enum { FUNCTION_ROUNDINGS = 4 };

double dtype_epsilon(weir_dtype dtype)
{
    return dtype == WEIR_F64    ? 0x1p-48 /* with slack for another libm */
           : dtype == WEIR_F16  ? 0x1p-10
           : dtype == WEIR_BF16 ? 0x1p-7
                                : FLT_EPSILON;
}

sample rounded(const ir_node *node, double bound, double error, double roundings)
{
    if (!dtype_is_float(node->dtype))
        return (sample){node, INFINITY, 0};
    if (dtype_is_half(node->dtype))
        roundings = 1;
    /* The floor covers the subnormals of f16, and keeps a rounded zero from passing as exact. */
    return (sample){node, bound,
                    error + roundings * dtype_epsilon(node->dtype) * fmax(bound, 0x1p-14)};
}

double summing_error(weir_dtype dtype, double count)
{
    return dtype_epsilon(dtype_is_half(dtype) ? WEIR_F32 : dtype) * (1 + count / 8);
}

sample combine(builder *b, ir_op op, sample x, sample y)
{
    const ir_node *node = nn_binary(b->g, op, x.node, y.node);
    if (op == IR_MIN || op == IR_MAX)
        return merged(x, y, node);
    if (op == IR_MUL)
        return rounded(node, x.bound * y.bound, x.error * y.bound + y.error * x.bound, 1);
    return rounded(node, x.bound + y.bound, x.error + y.error, 1);
}

sample combine_scalar(builder *b, ir_op op, sample x, double value)
{
    return combine(b, op, x, (sample){ir_full_like(b->g, x.node, value), fabs(value), 0});
}

sample confine(builder *b, sample x, double bound)
{
    if (!is_bounded(x) || x.bound <= bound)
        return x;
    return combine_scalar(b, IR_MUL, x, exp2(floor(log2(bound / x.bound))));
}

/* A function of `x` whose values lie within `bound`, and whose slope lies within `slope`. */
static sample smooth(const ir_node *node, sample x, double bound, double slope)
{
    return rounded(node, bound, slope * x.error, FUNCTION_ROUNDINGS);
}

static sample at_least(builder *b, sample x, double least)
{
    return combine_scalar(b, IR_ADD, moved(x, ir_unary(b->g, IR_ABS, x.node)), least);
}

/* ---- Elementwise -------------------------------------------------------------------------- */

static sample smooth_unary(builder *b, sample x)
{
    ir_graph *g = b->g;
    ir_op op = DRAW_FROM(b, ir_op, IR_TANH, IR_TANH, IR_LOGISTIC, IR_LOGISTIC, IR_ERF, IR_EXP,
                         IR_SIN, IR_COS, IR_SQRT, IR_LOG, IR_LOG1P);
    if (op == IR_EXP) {
        x = confine(b, x, 2);
        return smooth(ir_unary(g, op, x.node), x, exp(x.bound), exp(x.bound));
    }
    if (op == IR_SQRT || op == IR_LOG || op == IR_LOG1P) {
        x = at_least(b, x, 0.5);
        return smooth(ir_unary(g, op, x.node), x, sqrt(x.bound), op == IR_LOG ? 2 : 1);
    }
    return smooth(ir_unary(g, op, x.node), x, 1, 1.2);
}

static const ir_node *unchanged(ir_graph *g, const ir_node *x)
{
    bool may_be_watched = dtype_is_float(x->dtype) && x->id % 2;
    return may_be_watched ? ir_binary(g, IR_SURROGATE, x, x) : ir_copy(g, x);
}

sample step_unary(builder *b, sample x)
{
    ir_graph *g = b->g;
    if (x.node->dtype == WEIR_BOOL)
        return moved(x, nn_not(g, x.node));
    if (chance(b, 25))
        return chance(b, 30) ? moved(x, nn_clamp(g, x.node, 0, 1)) : moved(x, nn_relu(g, x.node));
    if (dtype_is_float(x.node->dtype) && x.error == 0 && chance(b, 15))
        return (sample){ir_unary(g, chance(b, 50) ? IR_FLOOR : IR_ROUND, x.node), x.bound + 1, 0};
    if (!is_bounded(x) || chance(b, 15))
        return moved(x, chance(b, 10) ? unchanged(g, x.node)
                                      : ir_unary(g, chance(b, 50) ? IR_NEG : IR_ABS, x.node));
    if (chance(b, 15))
        return rounded(nn_gelu(g, x.node, chance(b, 50)), x.bound, 1.2 * x.error, 8);
    return smooth_unary(b, x);
}

static sample smooth_binary(builder *b, sample x, sample y)
{
    ir_graph *g = b->g;
    ir_op op = DRAW_FROM(b, ir_op, IR_DIV, IR_DIV, IR_DIV, IR_POW, IR_POW, IR_ATAN2);
    if (op == IR_POW) {
        x = at_least(b, confine(b, x, 1), 0.5);
        double power = DRAW_FROM(b, double, 2, 3, 0.5, -1, -0.5, 1.5);
        y = chance(b, 30) ? confine(b, y, 1) : (sample){ir_full_like(g, x.node, power), 3, 0};
        return smooth(ir_binary(g, op, x.node, y.node), merged(x, y, NULL), 3.5, 7);
    }
    y = at_least(b, y, 1);
    const ir_node *node = ir_binary(g, op, x.node, y.node);
    return op == IR_DIV ? rounded(node, x.bound, x.error + y.error * x.bound, 2)
                        : smooth(node, merged(x, y, NULL), 1.6, 2);
}

static sample exact_binary(builder *b, sample x)
{
    ir_op op = chance(b, 50) ? IR_MIN : IR_MAX;
    if (dtype_is_integer(x.node->dtype))
        op = DRAW_FROM(b, ir_op, op, IR_ADD, IR_ADD, IR_SUB, IR_MUL, IR_DIV, IR_REM, IR_AND, IR_OR,
                       IR_XOR, IR_SHL, IR_SHR);
    else if (x.node->dtype == WEIR_BOOL)
        op = DRAW_FROM(b, ir_op, op, IR_AND, IR_OR, IR_XOR);
    else if (chance(b, 20))
        op = IR_REM;
    return moved(x, ir_binary(b->g, op, x.node, draw_partner(b, x, true).node));
}

sample step_binary(builder *b, sample x)
{
    if (!is_bounded(x))
        return exact_binary(b, x);
    if (x.error == 0 && chance(b, 4))
        return moved(x, nn_with_scalar(b->g, IR_REM, x.node, DRAW_FROM(b, double, 0.375, -0.75)));

    ir_op op = DRAW_FROM(b, ir_op, IR_ADD, IR_ADD, IR_ADD, IR_SUB, IR_MUL, IR_MUL, IR_MIN, IR_MAX);
    if (chance(b, 15))
        return combine_scalar(b, op, x, DRAW_FROM(b, double, 0, 1, -1, 0.5, 2, 0.75));
    sample y = draw_partner(b, x, false);
    if (chance(b, 15))
        return smooth_binary(b, x, y);
    return chance(b, 50) ? combine(b, op, x, y) : combine(b, op, y, x);
}

/* NumPy's broadcast against sizes that are 1 in only some runs. */
sample step_outer(builder *b, sample x)
{
    const expr *dims[WEIR_MAX_RANK];
    int64_t room = MOST_ELEMENTS / most_elements(b, x.node, ~0u);
    for (int axis = 0; axis < x.node->rank; axis++) {
        const expr *dim = x.node->dims[axis];
        if (expr_is(dim, 1)) {
            dims[axis] = draw_dim(b, max_i64(room, 1));
            room /= max_i64(1, most_of(b, dims[axis]));
        } else {
            dims[axis] = chance(b, 50) ? dim_or_one(b, dim) : ir_size(b->g, 1);
        }
    }
    sample y = leaf_like(b, x, x.node->rank, dims);
    return combine(b, takes_arithmetic(x) ? IR_ADD : IR_MAX, y, x);
}

sample step_compare(builder *b, sample x)
{
    if (x.error > 0)
        return x;
    ir_op op = DRAW_FROM(b, ir_op, IR_LT, IR_LE, IR_EQ);
    return (sample){ir_binary(b->g, op, x.node, draw_partner(b, x, true).node), INFINITY, 0};
}

/* A condition from the place along two axes, as a causal mask is. */
static const ir_node *triangle(builder *b, const ir_node *like)
{
    const ir_node *places[2];
    for (int i = 0; i < 2; i++) {
        int axis = (int)draw(b, 0, like->rank - 1);
        places[i] = nn_broadcast_along(b->g, ir_iota(b->g, like->dims[axis]), axis, like);
    }
    return ir_binary(b->g, IR_LE, places[0], places[1]);
}

sample step_select(builder *b, sample x)
{
    const ir_node *condition;
    if (x.node->rank > 1 && chance(b, 30))
        condition = triangle(b, x.node);
    else
        condition = step_compare(b, x.error > 0 ? draw_partner(b, x, true) : x).node;
    sample y = draw_partner(b, x, false);
    return merged(x, y, ir_select(b->g, condition, x.node, y.node));
}

static sample bitcast(builder *b, sample x, weir_dtype dtype)
{
    /* Only a leaf is sure of the signs of its zeros and the payloads of its NaNs. */
    if (dtype_is_float(x.node->dtype))
        x = leaf_like(b, x, x.node->rank, x.node->dims);
    return (sample){ir_bitcast(b->g, x.node, dtype), INFINITY, 0};
}

sample step_cast(builder *b, sample x)
{
    ir_graph *g = b->g;
    weir_dtype from = x.node->dtype, to = chance(b, 30) ? WEIR_F32 : draw_dtype(b);
    if (x.error > 0 && !dtype_is_float(to))
        to = DRAW_FROM(b, weir_dtype, WEIR_F32, WEIR_F64, WEIR_F16, WEIR_BF16);
    if (x.error > 0)
        return rounded(ir_cast(g, x.node, to), x.bound, x.error, 1);
    if (dtype_size(from) == dtype_size(to) && from != WEIR_BOOL && to != WEIR_BOOL && chance(b, 50))
        return bitcast(b, x, to);

    if (dtype_is_float(to) && dtype_is_integer(from) && chance(b, 70))
        x = (sample){nn_with_scalar(g, IR_REM, x.node, 5), 4, 0};
    else if (from == WEIR_BOOL)
        x.bound = 1;
    return (sample){ir_cast(g, x.node, to), dtype_is_float(to) ? x.bound : INFINITY, 0};
}

/* Mixes in the place along an axis, or the axis's size. */
sample step_sizes(builder *b, sample x)
{
    if (!x.node->rank || !takes_arithmetic(x))
        return x;
    ir_graph *g = b->g;
    int axis = (int)draw(b, 0, x.node->rank - 1);
    const expr *size = x.node->dims[axis];
    const ir_node *term =
        chance(b, 50)
            ? nn_size_value(g, x.node->dtype, size)
            : nn_broadcast_along(g, ir_cast(g, ir_iota(g, size), x.node->dtype), axis, x.node);
    return combine(b, IR_ADD, x, confine(b, rounded(term, (double)most_of(b, size), 0, 1), 2));
}

/* ---- Reductions --------------------------------------------------------------------------- */

static ir_op draw_combiner(builder *b, sample x)
{
    return takes_arithmetic(x) ? DRAW_FROM(b, ir_op, IR_ADD, IR_ADD, IR_ADD, IR_MAX, IR_MIN, IR_MUL)
                               : DRAW_FROM(b, ir_op, IR_MIN, IR_MAX);
}

/* Factors near enough to 1 that `count` of them stay in range. */
static sample operand_for(builder *b, sample x, ir_op op, int64_t count)
{
    if (op != IR_MUL)
        return x;
    if (!is_bounded(x))
        return moved(x, nn_with_scalar(b->g, IR_OR, x.node, 1));
    return combine_scalar(b, IR_ADD, confine(b, x, 1 / (double)count), 1);
}

/* `node` combines up to `count` elements of `x` in each of its own. */
static sample accumulated(const ir_node *node, sample x, ir_op op, int64_t count)
{
    double n = (double)count, relative = summing_error(node->dtype, op == IR_MUL ? 4 * n : n);
    if (op == IR_MIN || op == IR_MAX)
        return moved(x, node);
    if (op == IR_MUL)
        return rounded(node, 3, 3 * (n * x.error + relative), 1);
    return rounded(node, n * x.bound, n * (x.error + relative * x.bound), 1);
}

sample reduce_sample(builder *b, sample x, ir_op op, uint32_t axes)
{
    int64_t count = most_elements(b, x.node, axes);
    x = operand_for(b, x, op, count);
    return accumulated(ir_reduce(b->g, x.node, op, axes), x, op, count);
}

static uint32_t draw_axes(builder *b, const ir_node *x, int last_percent)
{
    uint32_t axes =
        chance(b, last_percent) ? 1u << (x->rank - 1) : (uint32_t)draw(b, 1, (1 << x->rank) - 1);
    while (axes & (axes - 1) && most_elements(b, x, axes) > MOST_SUMMANDS)
        axes &= axes - 1;
    return axes;
}

static bool may_be_empty(const builder *b, const ir_node *x, uint32_t axes)
{
    for (int axis = 0; axis < x->rank; axis++)
        if (axes >> axis & 1 && least_of(b, x->dims[axis]) == 0)
            return true;
    return false;
}

sample step_reduce(builder *b, sample x)
{
    if (!x.node->rank)
        return x;
    uint32_t axes = draw_axes(b, x.node, 30);
    ir_op op = draw_combiner(b, x);
    sample y = reduce_sample(b, x, op, axes);
    if ((op == IR_MIN || op == IR_MAX) && is_bounded(x) && may_be_empty(b, x.node, axes))
        y.node = nn_clamp(b->g, y.node, -ceil(x.bound), ceil(x.bound));
    return chance(b, 40) ? moved(y, nn_unsqueeze(b->g, y.node, axes)) : y;
}

sample step_argreduce(builder *b, sample x)
{
    if (!x.node->rank || x.error > 0 || x.node->dtype == WEIR_BOOL)
        return x;
    int axis = (int)draw(b, 0, x.node->rank - 1);
    ir_op op = chance(b, 50) ? IR_MIN : IR_MAX;
    return (sample){ir_argreduce(b->g, x.node, op, axis, chance(b, 50)), INFINITY, 0};
}

sample step_cumulate(builder *b, sample x)
{
    if (!x.node->rank || x.node->dtype == WEIR_BOOL)
        return x;
    int axis = (int)draw(b, 0, x.node->rank - 1);
    int64_t count = most_elements(b, x.node, 1u << axis);
    ir_op op = draw_combiner(b, x);
    x = operand_for(b, x, op, count);
    return accumulated(ir_cumulate(b->g, x.node, op, axis), x, op, count);
}

/* Softmax and the norms, just as a frontend builds them. */
sample step_normalize(builder *b, sample x)
{
    if (!x.node->rank || !is_bounded(x))
        return x;
    ir_graph *g = b->g;
    int rank = x.node->rank, axis = chance(b, 70) ? rank - 1 : (int)draw(b, 0, rank - 1);
    bool is_softmax = chance(b, 50);
    double count = (double)most_elements(b, x.node, is_softmax ? 1u << axis : ~0u << axis);
    double summing = summing_error(x.node->dtype, count);
    if (is_softmax && chance(b, 25))
        return rounded(nn_log_softmax(g, x.node, axis), 2 * x.bound + log(count) + 1,
                       2 * x.error + summing, 8);
    if (is_softmax)
        return rounded(nn_softmax(g, x.node, axis), 1, 2 * x.error + summing, 8 + x.bound);
    if (count > MOST_SUMMANDS)
        return x;

    /* So large an epsilon keeps a row of nearly equal elements from magnifying their errors. */
    const ir_node *affine[2];
    for (int i = 0; i < 2; i++)
        affine[i] = new_leaf(b, x.node->dtype, rank - axis, x.node->dims + axis,
                             (filling){.magnitude = 1}, 80)
                        .node;
    const ir_node *node = chance(b, 25) ? nn_rms_norm(g, x.node, affine[0], axis, 0.5)
                                        : nn_layer_norm(g, x.node, affine[0], affine[1], axis, 0.5);
    double bound = fmin(sqrt(count), 3 * x.bound) + 1;
    return rounded(node, bound, 4 * x.error + summing * (x.bound + bound), 4);
}

/* Undoes a reduction in a way that a row kernel must not mistake for the plain broadcast. */
static sample misplace(builder *b, sample reduced, uint32_t axes, const ir_node *like)
{
    ir_graph *g = b->g;
    if (reduced.node->rank && chance(b, 50))
        reduced.node = nn_reverse(g, reduced.node, (int)draw(b, 0, reduced.node->rank - 1));
    const ir_node *spread = nn_broadcast_reduced(g, reduced.node, axes, like);
    int perm[WEIR_MAX_RANK];
    draw_permutation(b, like->rank, perm);
    return moved(reduced, ir_reshape(g, ir_transpose(g, spread, perm), like->rank, like->dims));
}

/* Reductions that are broadcast back: rows of any form, and near misses of them. */
sample step_row(builder *b, sample x)
{
    if (!x.node->rank || !takes_arithmetic(x))
        return x;
    uint32_t axes = draw_axes(b, x.node, 60);
    for (int64_t rounds = draw(b, 1, 3); rounds > 0; rounds--) {
        sample source = chance(b, 20) ? draw_partner(b, x, false) : x;
        if (chance(b, 40))
            source = step_unary(b, source);
        ir_op op = DRAW_FROM(b, ir_op, IR_ADD, IR_ADD, IR_MAX, IR_MIN);
        sample reduced = confine(b, reduce_sample(b, source, op, axes), 4);
        if (chance(b, 25))
            reduced = step_unary(b, reduced);
        if (!may_be_empty(b, x.node, axes) && chance(b, 30))
            VEC_PUSH(b->g->shared, &b->pool, reduced);

        sample spread =
            chance(b, 20) ? misplace(b, reduced, axes, x.node)
                          : moved(reduced, nn_broadcast_reduced(b->g, reduced.node, axes, x.node));
        x = confine(b, combine(b, DRAW_FROM(b, ir_op, IR_SUB, IR_ADD, IR_MUL), x, spread), 8);
        if (chance(b, 20))
            axes = draw_axes(b, x.node, 30);
    }
    return x;
}
