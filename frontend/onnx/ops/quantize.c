/* Quantised operators. Their products are taken in i32. */
#include "frontend/onnx/node.h"

/* A scale or zero point for the whole of `x`, for each index of an axis, or for blocks along it. */
static const ir_node *spread(onnx_node *node, const ir_node *parameter, const ir_node *x)
{
    ir_graph *g = node->graph;
    int64_t axis = onnx_attr_int(node, "axis", 1), block = onnx_attr_int(node, "block_size", 0);
    if (expr_is(ir_element_count(g, parameter), 1))
        return nn_broadcast_like(g, ir_reshape(g, parameter, 0, NULL), x);
    int along = nn_axis(g, axis, x->rank);
    if (block <= 0)
        return nn_broadcast_along(g, parameter, along, x);
    if (!onnx_has_rank(node, parameter, "a blocked scale or zero point", x->rank, x->rank))
        return x;
    const expr *size = x->dims[along], *block_size = ir_size(g, block);
    ir_require(g, IR_EQUAL, parameter->dims[along], expr_ceil_div(g->exprs, size, block_size),
               "there are parameters for {a} blocks, but the axis has {b}");
    parameter = nn_repeat(g, parameter, along, block_size, true);
    return nn_broadcast_like(g, nn_slice_axis(g, parameter, along, ir_size(g, 0), size, 1), x);
}

/* Rounds, adds the zero point if there is one, and saturates. */
static const ir_node *to_levels(ir_graph *g, const ir_node *scaled, const ir_node *zero_point,
                                weir_dtype dtype)
{
    const ir_node *levels = ir_unary(g, IR_ROUND, nn_widen(g, scaled));
    if (zero_point)
        levels = nn_binary(g, IR_ADD, levels, ir_cast(g, zero_point, levels->dtype));
    return ir_cast(g, levels, dtype);
}

static const ir_node *from_levels(ir_graph *g, const ir_node *x, const ir_node *zero_point)
{
    if (!dtype_is_integer(x->dtype))
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "%s is not quantised", ir_type_text(g, x));
    x = ir_cast(g, x, WEIR_I32);
    return zero_point
               ? ir_binary(g, IR_SUB, x, nn_broadcast_like(g, ir_cast(g, zero_point, WEIR_I32), x))
               : x;
}

static void import_quantize(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *scale = onnx_input(node, 1),
                  *zero_point = onnx_input(node, 2);
    onnx_attr_ignore(node, "saturate"); /* it is for 8-bit floats */
    weir_dtype dtype =
        onnx_attr_dtype(node, "output_dtype", zero_point ? zero_point->dtype : WEIR_U8);
    weir_dtype precision =
        onnx_attr_dtype(node, "precision", dtype_is_float(scale->dtype) ? scale->dtype : WEIR_F64);
    scale = spread(node, ir_cast(g, scale, precision), x);
    const ir_node *scaled = ir_binary(g, IR_DIV, ir_cast(g, x, precision), scale);
    onnx_output(node, 0,
                to_levels(g, scaled, zero_point ? spread(node, zero_point, x) : NULL, dtype));
}

static void import_dequantize(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *scale = onnx_input(node, 1),
                  *zero_point = onnx_input(node, 2);
    weir_dtype dtype = onnx_attr_dtype(node, "output_dtype", scale->dtype);
    const ir_node *levels = from_levels(g, x, zero_point ? spread(node, zero_point, x) : NULL);
    scale = spread(node, nn_widen(g, scale), x);
    onnx_output(node, 0,
                ir_cast(g, ir_binary(g, IR_MUL, ir_cast(g, levels, scale->dtype), scale), dtype));
}

static void import_dynamic_quantize(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    uint32_t all = nn_axis_range(0, x->rank);
    const ir_node *low = nn_with_scalar(g, IR_MIN, ir_reduce(g, x, IR_MIN, all), 0);
    const ir_node *range = ir_binary(g, IR_SUB, nn_relu(g, ir_reduce(g, x, IR_MAX, all)), low);
    const ir_node *step = nn_with_scalar(g, IR_DIV, range, 255), *one = ir_full_like(g, step, 1);
    const ir_node *scale = ir_select(g, nn_with_scalar(g, IR_EQ, range, 0), one, step);
    const ir_node *zero_point =
        to_levels(g, ir_binary(g, IR_DIV, ir_unary(g, IR_NEG, low), scale), NULL, WEIR_U8);
    onnx_output(node, 0, to_levels(g, nn_binary(g, IR_DIV, x, scale), zero_point, WEIR_U8));
    onnx_output(node, 1, scale);
    onnx_output(node, 2, zero_point);
}

/* A vector of parameters, made to run along the axis that has `trailing` axes after it. */
static const ir_node *before_axes(ir_graph *g, const ir_node *parameter, int trailing)
{
    if (!parameter || parameter->rank != 1 || !nn_rank_fits(g, 1 + trailing))
        return parameter;
    return expr_is(parameter->dims[0], 1)
               ? ir_reshape(g, parameter, 0, NULL)
               : nn_unsqueeze(g, parameter, nn_axis_range(1, 1 + trailing));
}

static const ir_node *integer_matmul(ir_graph *g, const ir_node *a, const ir_node *a_zero,
                                     const ir_node *b, const ir_node *b_zero)
{
    a = from_levels(g, a, before_axes(g, a_zero, 1));
    return nn_matmul(g, a, from_levels(g, b, b_zero));
}

static const ir_node *integer_conv(onnx_node *node, const ir_node *x_zero, const ir_node *weights,
                                   const ir_node *weights_zero, const ir_node *bias)
{
    ir_graph *g = node->graph;
    const ir_node *x = from_levels(g, onnx_input(node, 0), before_axes(g, x_zero, 0));
    return onnx_conv(
        node, x, from_levels(g, weights, before_axes(g, weights_zero, weights->rank - 1)), bias);
}

static void import_matmul_integer(onnx_node *node)
{
    onnx_output(node, 0,
                integer_matmul(node->graph, node->inputs[0], onnx_input(node, 2), node->inputs[1],
                               onnx_input(node, 3)));
}

static void import_conv_integer(onnx_node *node)
{
    onnx_output(
        node, 0,
        integer_conv(node, onnx_input(node, 2), node->inputs[1], onnx_input(node, 3), NULL));
}

/* The inputs of the QLinear operators. */
enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, Y_SCALE, Y_ZERO, BIAS };

static void output_requantized(onnx_node *node, const ir_node *sums, int a_trailing, int b_trailing)
{
    ir_graph *g = node->graph;
    const ir_node *const *in = node->inputs;
    const ir_node *factor = nn_widen(g, before_axes(g, in[A_SCALE], a_trailing));
    factor = nn_binary(g, IR_MUL, factor, nn_widen(g, before_axes(g, in[B_SCALE], b_trailing)));
    factor = nn_binary(g, IR_DIV, factor, nn_widen(g, in[Y_SCALE]));
    const ir_node *scaled = nn_binary(g, IR_MUL, ir_cast(g, sums, factor->dtype), factor);
    onnx_output(node, 0, to_levels(g, scaled, in[Y_ZERO], in[Y_ZERO]->dtype));
}

static void import_linear_matmul(onnx_node *node)
{
    const ir_node *const *in = node->inputs;
    output_requantized(node, integer_matmul(node->graph, in[A], in[A_ZERO], in[B], in[B_ZERO]), 1,
                       0);
}

static void import_linear_conv(onnx_node *node)
{
    const ir_node *const *in = node->inputs;
    output_requantized(node,
                       integer_conv(node, in[A_ZERO], in[B], in[B_ZERO], onnx_input(node, BIAS)), 0,
                       in[A]->rank - 2);
}

/* clang-format off */
const onnx_op onnx_quantize_ops[] = {
    /* name                 since  inputs */
    {"ConvInteger",           10, {2, 4}, .import = import_conv_integer},
    {"DequantizeLinear",      10, {2, 3}, .import = import_dequantize},
    {"DynamicQuantizeLinear", 11, {1, 1}, .import = import_dynamic_quantize},
    {"MatMulInteger",         10, {2, 4}, .import = import_matmul_integer},
    {"QLinearConv",           10, {8, 9}, .import = import_linear_conv},
    {"QLinearMatMul",         10, {8, 8}, .import = import_linear_matmul},
    {"QuantizeLinear",        10, {2, 3}, .import = import_quantize},
    {0},
};
/* clang-format on */
