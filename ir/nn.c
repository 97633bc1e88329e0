/* Composites of elementwise operations and reductions: activations, softmax and norms. */
#include "ir/nn.h"

#include <math.h>

/* ---- Elementwise -------------------------------------------------------------------------- */

const ir_node *nn_binary(ir_graph *g, ir_op op, const ir_node *a, const ir_node *b)
{
    const ir_node *operands[] = {a, b};
    if (a->dtype == b->dtype) /* otherwise the error should show the operands as they were given */
        nn_broadcast_together(g, operands, 2);
    return ir_binary(g, op, operands[0], operands[1]);
}

const ir_node *nn_select(ir_graph *g, const ir_node *condition, const ir_node *then,
                         const ir_node *otherwise)
{
    const ir_node *operands[] = {condition, then, otherwise};
    nn_broadcast_together(g, operands, 3);
    return ir_select(g, operands[0], operands[1], operands[2]);
}

const ir_node *nn_with_scalar(ir_graph *g, ir_op op, const ir_node *x, double value)
{
    return ir_binary(g, op, x, ir_full_like(g, x, value));
}

const ir_node *nn_scalar_with(ir_graph *g, ir_op op, double value, const ir_node *x)
{
    return ir_binary(g, op, ir_full_like(g, x, value), x);
}

const ir_node *nn_not(ir_graph *g, const ir_node *x)
{
    if (x->dtype != WEIR_BOOL)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot negate %s: it must be bool",
                       ir_type_text(g, x));
    return nn_with_scalar(g, IR_XOR, x, 1);
}

const ir_node *nn_widen(ir_graph *g, const ir_node *x)
{
    return dtype_is_half(x->dtype) ? ir_cast(g, x, WEIR_F32) : x;
}

const ir_node *nn_ceil(ir_graph *g, const ir_node *x)
{
    return ir_unary(g, IR_NEG, ir_unary(g, IR_FLOOR, ir_unary(g, IR_NEG, x)));
}

const ir_node *nn_power(ir_graph *g, const ir_node *x, double exponent)
{
    if (exponent == 1)
        return x;
    if (exponent == 2)
        return ir_binary(g, IR_MUL, x, x);
    return exponent == 0.5 ? ir_unary(g, IR_SQRT, x) : nn_with_scalar(g, IR_POW, x, exponent);
}

const ir_node *nn_clamp(ir_graph *g, const ir_node *x, double low, double high)
{
    return nn_with_scalar(g, IR_MIN, nn_with_scalar(g, IR_MAX, x, low), high);
}

const ir_node *nn_relu(ir_graph *g, const ir_node *x)
{
    return nn_with_scalar(g, IR_MAX, x, 0);
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. Selections give 0 its true slope. */
const ir_node *nn_softplus(ir_graph *g, const ir_node *x)
{
    const ir_node *wide = nn_widen(g, x);
    const ir_node *is_positive = nn_scalar_with(g, IR_LT, 0, wide);
    const ir_node *falling = ir_select(g, is_positive, ir_unary(g, IR_NEG, wide), wide);
    const ir_node *excess = ir_unary(g, IR_LOG1P, ir_unary(g, IR_EXP, falling));
    return ir_cast(g, ir_binary(g, IR_ADD, nn_relu(g, wide), excess), x->dtype);
}

const ir_node *nn_gelu(ir_graph *g, const ir_node *x, bool approximate)
{
    const ir_node *wide = nn_widen(g, x), *gate;
    if (approximate) {
        const double slope = M_2_SQRTPI * M_SQRT1_2;
        const ir_node *square = ir_binary(g, IR_MUL, wide, wide);
        const ir_node *factor =
            nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, square, 0.044715 * slope), slope);
        gate = ir_unary(g, IR_TANH, ir_binary(g, IR_MUL, wide, factor));
    } else {
        gate = ir_unary(g, IR_ERF, nn_with_scalar(g, IR_MUL, wide, M_SQRT1_2));
    }
    const ir_node *half = nn_with_scalar(g, IR_MUL, wide, 0.5);
    return ir_cast(g, ir_binary(g, IR_MUL, half, nn_with_scalar(g, IR_ADD, gate, 1)), x->dtype);
}

/* ---- Reductions and norms ----------------------------------------------------------------- */

const ir_node *nn_mean(ir_graph *g, const ir_node *x, uint32_t axes)
{
    const expr *count = ir_size(g, 1);
    for (int axis = 0; axis < x->rank; axis++)
        if (axes >> axis & 1)
            count = expr_mul(g->exprs, count, x->dims[axis]);
    const ir_node *sum = ir_reduce(g, nn_widen(g, x), IR_ADD, axes);
    return ir_cast(g, nn_binary(g, IR_DIV, sum, nn_size_value(g, sum->dtype, count)), x->dtype);
}

/* `x` op each row's value. */
static const ir_node *with_rows(ir_graph *g, ir_op op, const ir_node *x, const ir_node *rows,
                                uint32_t axes)
{
    return ir_binary(g, op, x, nn_broadcast_reduced(g, rows, axes, x));
}

static const ir_node *below_maximum(ir_graph *g, const ir_node *x, uint32_t axes)
{
    return with_rows(g, IR_SUB, x, ir_reduce(g, x, IR_MAX, axes), axes);
}

const ir_node *nn_softmax(ir_graph *g, const ir_node *x, int axis)
{
    uint32_t axes = 1u << axis;
    const ir_node *powers = ir_unary(g, IR_EXP, below_maximum(g, nn_widen(g, x), axes));
    const ir_node *inverse = nn_scalar_with(g, IR_DIV, 1, ir_reduce(g, powers, IR_ADD, axes));
    return ir_cast(g, with_rows(g, IR_MUL, powers, inverse, axes), x->dtype);
}

const ir_node *nn_log_softmax(ir_graph *g, const ir_node *x, int axis)
{
    uint32_t axes = 1u << axis;
    const ir_node *shifted = below_maximum(g, nn_widen(g, x), axes);
    const ir_node *sum = ir_reduce(g, ir_unary(g, IR_EXP, shifted), IR_ADD, axes);
    return ir_cast(g, with_rows(g, IR_SUB, shifted, ir_unary(g, IR_LOG, sum), axes), x->dtype);
}

static const ir_node *inverse_root(ir_graph *g, const ir_node *x, double epsilon)
{
    const ir_node *root = ir_unary(g, IR_SQRT, nn_with_scalar(g, IR_ADD, x, epsilon));
    return nn_scalar_with(g, IR_DIV, 1, root);
}

static const ir_node *inverse_root_mean_square(ir_graph *g, const ir_node *x, uint32_t axes,
                                               double epsilon)
{
    return inverse_root(g, nn_mean(g, ir_binary(g, IR_MUL, x, x), axes), epsilon);
}

const ir_node *nn_standardize(ir_graph *g, const ir_node *x, uint32_t axes, double epsilon,
                              const ir_node **out_mean, const ir_node **out_inverse_deviation)
{
    const ir_node *wide = nn_widen(g, x);
    const ir_node *mean = nn_mean(g, wide, axes);
    const ir_node *centred = with_rows(g, IR_SUB, wide, mean, axes);
    const ir_node *inverse = inverse_root_mean_square(g, centred, axes, epsilon);
    if (out_mean)
        *out_mean = mean;
    if (out_inverse_deviation)
        *out_inverse_deviation = inverse;
    return with_rows(g, IR_MUL, centred, inverse, axes);
}

/* As [batch, channels]. Each channel is summed first, which suits any order of the axes in memory:
 * a reshape that merged channels with pixels would undo a convolution's. */
static const ir_node *mean_of_groups(ir_graph *g, const ir_node *x, int64_t groups)
{
    expr_pool *p = g->exprs;
    const expr *split[] = {ir_size(g, groups), expr_div(p, x->dims[1], ir_size(g, groups))};
    const expr *count = expr_mul(p, split[1], expr_product(p, x->dims + 2, x->rank - 2));
    const ir_node *sums = ir_reduce(g, x, IR_ADD, nn_axis_range(2, x->rank));
    const ir_node *grouped = nn_reshape_axes(g, sums, 1, 1, split, 2);
    grouped = nn_broadcast_reduced(g, ir_reduce(g, grouped, IR_ADD, 1u << 2), 1u << 2, grouped);
    return nn_binary(g, IR_DIV, ir_reshape(g, grouped, 2, x->dims),
                     nn_size_value(g, x->dtype, count));
}

const ir_node *nn_standardize_groups(ir_graph *g, const ir_node *x, int64_t groups, double epsilon)
{
    uint32_t pixels = nn_axis_range(2, x->rank);
    const ir_node *wide = nn_widen(g, x);
    const ir_node *centred = with_rows(g, IR_SUB, wide, mean_of_groups(g, wide, groups), pixels);
    if (ir_failed(g))
        return centred;
    const ir_node *variance = mean_of_groups(g, ir_binary(g, IR_MUL, centred, centred), groups);
    return with_rows(g, IR_MUL, centred, inverse_root(g, variance, epsilon), pixels);
}

const ir_node *nn_broadcast_groups(ir_graph *g, const ir_node *values, int64_t groups,
                                   const ir_node *like)
{
    if (ir_failed(g))
        return values;
    const expr *count = ir_size(g, groups), *each = expr_div(g->exprs, like->dims[1], count);
    const ir_node *grouped = ir_broadcast(g, values, 1, &count);
    return nn_broadcast_along(g, nn_repeat(g, grouped, 0, each, true), 1, like);
}

const ir_node *nn_affine(ir_graph *g, const ir_node *x, const ir_node *scale, const ir_node *bias)
{
    if (scale)
        x = ir_binary(g, IR_MUL, x, nn_broadcast_like(g, ir_cast(g, scale, x->dtype), x));
    if (bias)
        x = ir_binary(g, IR_ADD, x, nn_broadcast_like(g, ir_cast(g, bias, x->dtype), x));
    return x;
}

const ir_node *nn_layer_norm(ir_graph *g, const ir_node *x, const ir_node *scale,
                             const ir_node *bias, int axis, double epsilon)
{
    const ir_node *y = nn_standardize(g, x, nn_axis_range(axis, x->rank), epsilon, NULL, NULL);
    return ir_cast(g, nn_affine(g, y, scale, bias), x->dtype);
}

const ir_node *nn_rms_norm(ir_graph *g, const ir_node *x, const ir_node *scale, int axis,
                           double epsilon)
{
    uint32_t axes = nn_axis_range(axis, x->rank);
    const ir_node *wide = nn_widen(g, x);
    const ir_node *inverse = inverse_root_mean_square(g, wide, axes, epsilon);
    const ir_node *y = with_rows(g, IR_MUL, wide, inverse, axes);
    return ir_cast(g, nn_affine(g, y, scale, NULL), x->dtype);
}

const ir_node *nn_batch_norm(ir_graph *g, const ir_node *x, const ir_node *scale,
                             const ir_node *bias, const ir_node *mean, const ir_node *variance,
                             double epsilon)
{
    if (x->rank < 2)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot normalise %s: it has no channel axis",
                       ir_type_text(g, x));
    const ir_node *y = nn_widen(g, x);
    const ir_node *spread = nn_with_scalar(g, IR_ADD, ir_cast(g, variance, y->dtype), epsilon);
    const ir_node *deviation = ir_unary(g, IR_SQRT, spread);
    const ir_node *factor = ir_binary(g, IR_DIV, ir_cast(g, scale, y->dtype), deviation);
    const ir_node *scaled_mean = ir_binary(g, IR_MUL, ir_cast(g, mean, y->dtype), factor);
    const ir_node *shift = ir_binary(g, IR_SUB, ir_cast(g, bias, y->dtype), scaled_mean);
    y = ir_binary(g, IR_MUL, y, nn_broadcast_along(g, factor, 1, y));
    y = ir_binary(g, IR_ADD, y, nn_broadcast_along(g, shift, 1, y));
    return ir_cast(g, y, x->dtype);
}
