/* Functions of one element that take a few primitives. Each selection lets NaN through. */
#include "ir/nn_math.h"

const ir_node *nn_sign(ir_graph *g, const ir_node *x)
{
    /* Rounding changes neither 0 nor NaN, and leaves no slope. */
    const ir_node *same = dtype_is_float(x->dtype) ? ir_unary(g, IR_ROUND, x) : x;
    const ir_node *rest =
        ir_select(g, nn_with_scalar(g, IR_LT, x, 0), ir_full_like(g, x, -1), same);
    return ir_select(g, nn_scalar_with(g, IR_LT, 0, x), ir_full_like(g, x, 1), rest);
}

const ir_node *nn_tan(ir_graph *g, const ir_node *x)
{
    const ir_node *sine = ir_unary(g, IR_SIN, x);
    return ir_binary(g, IR_DIV, sine, ir_unary(g, IR_COS, x));
}

/* sqrt(1 - x^2), factored so that it stays exact near 1. */
static const ir_node *other_leg(ir_graph *g, const ir_node *x)
{
    const ir_node *below = nn_scalar_with(g, IR_SUB, 1, x);
    return ir_unary(g, IR_SQRT, ir_binary(g, IR_MUL, below, nn_with_scalar(g, IR_ADD, x, 1)));
}

const ir_node *nn_asin(ir_graph *g, const ir_node *x)
{
    return ir_binary(g, IR_ATAN2, x, other_leg(g, x));
}

const ir_node *nn_acos(ir_graph *g, const ir_node *x)
{
    return ir_binary(g, IR_ATAN2, other_leg(g, x), x);
}

const ir_node *nn_atan(ir_graph *g, const ir_node *x)
{
    return nn_with_scalar(g, IR_ATAN2, x, 1);
}

/* From exp(|x| / 2), so that it overflows no sooner than the result does. */
const ir_node *nn_cosh(ir_graph *g, const ir_node *x)
{
    const ir_node *root =
        ir_unary(g, IR_EXP, nn_with_scalar(g, IR_MUL, ir_unary(g, IR_ABS, x), 0.5));
    const ir_node *large = ir_binary(g, IR_MUL, nn_with_scalar(g, IR_MUL, root, 0.5), root);
    return ir_binary(g, IR_ADD, large, nn_scalar_with(g, IR_DIV, 0.25, large));
}

/* A product rather than a difference, which would cancel near 0. */
const ir_node *nn_sinh(ir_graph *g, const ir_node *x)
{
    const ir_node *cosine = nn_cosh(g, x);
    return ir_binary(g, IR_MUL, ir_unary(g, IR_TANH, x), cosine);
}

/* log1p(a + a / (1/a + sqrt(1/a^2 + 1))) for a = |x|: it neither cancels nor squares a large a. */
const ir_node *nn_asinh(ir_graph *g, const ir_node *x)
{
    const ir_node *size = ir_unary(g, IR_ABS, x), *inverse = nn_scalar_with(g, IR_DIV, 1, size);
    const ir_node *square = nn_with_scalar(g, IR_ADD, ir_binary(g, IR_MUL, inverse, inverse), 1);
    const ir_node *divisor = ir_binary(g, IR_ADD, inverse, ir_unary(g, IR_SQRT, square));
    const ir_node *excess = ir_binary(g, IR_ADD, size, ir_binary(g, IR_DIV, size, divisor));
    const ir_node *magnitude = ir_unary(g, IR_LOG1P, excess);
    return ir_select(g, nn_with_scalar(g, IR_EQ, x, 0), x, /* for its slope */
                     ir_binary(g, IR_MUL, nn_sign(g, x), magnitude));
}

const ir_node *nn_acosh(ir_graph *g, const ir_node *x)
{
    const ir_node *below = nn_with_scalar(g, IR_SUB, x, 1);
    const ir_node *above = ir_unary(g, IR_SQRT, nn_with_scalar(g, IR_ADD, x, 1));
    const ir_node *root = ir_binary(g, IR_MUL, ir_unary(g, IR_SQRT, below), above);
    return ir_unary(g, IR_LOG1P, ir_binary(g, IR_ADD, below, root));
}

const ir_node *nn_atanh(ir_graph *g, const ir_node *x)
{
    const ir_node *down = ir_unary(g, IR_LOG1P, ir_unary(g, IR_NEG, x));
    return nn_with_scalar(g, IR_MUL, ir_binary(g, IR_SUB, ir_unary(g, IR_LOG1P, x), down), 0.5);
}

const ir_node *nn_floored_remainder(ir_graph *g, const ir_node *a, const ir_node *b)
{
    const ir_node *rest = nn_binary(g, IR_REM, a, b);
    if (dtype_is_unsigned_integer(rest->dtype))
        return rest;
    const ir_node *divisor = nn_broadcast_like(g, b, rest);
    const ir_node *wrapped = ir_binary(g, IR_ADD, rest, divisor);
    const ir_node *down = ir_select(g, nn_scalar_with(g, IR_LT, 0, rest), wrapped, rest);
    const ir_node *up = ir_select(g, nn_with_scalar(g, IR_LT, rest, 0), wrapped, rest);
    return ir_select(g, nn_with_scalar(g, IR_LT, divisor, 0), down, up);
}

const ir_node *nn_where_negative(ir_graph *g, const ir_node *x, const ir_node *then)
{
    return ir_select(g, nn_with_scalar(g, IR_LT, x, 0), then, x);
}

const ir_node *nn_elu(ir_graph *g, const ir_node *x, double alpha)
{
    const ir_node *below = nn_with_scalar(g, IR_SUB, ir_unary(g, IR_EXP, x), 1);
    return nn_where_negative(g, x, nn_with_scalar(g, IR_MUL, below, alpha));
}

const ir_node *nn_leaky_relu(ir_graph *g, const ir_node *x, double alpha)
{
    return nn_where_negative(g, x, nn_with_scalar(g, IR_MUL, x, alpha));
}

const ir_node *nn_hard_sigmoid(ir_graph *g, const ir_node *x, double alpha, double beta)
{
    return nn_clamp(g, nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, x, alpha), beta), 0, 1);
}

const ir_node *nn_mish(ir_graph *g, const ir_node *x)
{
    return ir_binary(g, IR_MUL, x, ir_unary(g, IR_TANH, nn_softplus(g, x)));
}

const ir_node *nn_softsign(ir_graph *g, const ir_node *x)
{
    return ir_binary(g, IR_DIV, x, nn_with_scalar(g, IR_ADD, ir_unary(g, IR_ABS, x), 1));
}
