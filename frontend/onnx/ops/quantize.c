/* Quantised operators. Their products are taken in i32, or in f32 for 8-bit floats. */
#include "frontend/onnx/node.h"

#include "ir/narrow.h"
#include "ir/quantize.h"

/* A scale or zero point for the whole of `x`, for each index of an axis, or for blocks along it. */
static const ir_node *spread(onnx_node *node, const ir_node *parameter, const ir_node *x)
{
    ir_graph *g = node->graph;
    int64_t axis = onnx_attr_int(node, "axis", 1), block = onnx_attr_int(node, "block_size", 0);
    const expr *count = ir_element_count(g, parameter);
    bool must_be_one = !expr_is_constant(count) && axis >= x->rank;
    if (must_be_one || expr_is(count, 1))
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

static void import_quantize(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *zero_point = onnx_input(node, 2);
    const ir_node *scale = narrow_decode(g, onnx_input(node, 1));
    bool saturates = onnx_attr_flag(node, "saturate", true);
    weir_dtype dtype =
        onnx_attr_dtype(node, "output_dtype", zero_point ? zero_point->dtype : WEIR_U8);
    if (zero_point && zero_point->dtype != dtype)
        onnx_invalid(node, "\"output_dtype\" is %s, but the zero point is %s",
                     weir_dtype_name(dtype), ir_type_text(g, zero_point));
    weir_dtype precision =
        onnx_attr_dtype(node, "precision", dtype_is_float(scale->dtype) ? scale->dtype : WEIR_F64);
    scale = spread(node, ir_cast(g, scale, precision), x);
    const ir_node *scaled = ir_binary(g, IR_DIV, ir_cast(g, x, precision), scale);
    if (zero_point)
        zero_point = spread(node, narrow_decode(g, zero_point), x);
    onnx_output(node, 0, nn_to_levels(g, scaled, zero_point, dtype, saturates));
}

static void import_dequantize(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *zero_point = onnx_input(node, 2);
    const ir_node *scale = narrow_decode(g, onnx_input(node, 1));
    weir_dtype dtype = onnx_attr_dtype(node, "output_dtype", scale->dtype);
    scale = spread(node, nn_widen(g, scale), x);
    if (zero_point)
        zero_point = spread(node, narrow_decode(g, zero_point), x);
    onnx_output(node, 0, ir_cast(g, nn_dequantize(g, x, scale, zero_point), dtype));
}

static void import_dynamic_quantize(onnx_node *node)
{
    const ir_node *scale, *zero_point;
    onnx_output(node, 0,
                nn_quantize_dynamic(node->graph, onnx_input(node, 0), &scale, &zero_point));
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
    a = nn_from_levels(g, a, before_axes(g, a_zero, 1));
    return nn_matmul(g, a, nn_from_levels(g, b, b_zero));
}

static const ir_node *integer_conv(onnx_node *node, const ir_node *x_zero, const ir_node *weights,
                                   const ir_node *weights_zero, const ir_node *bias)
{
    ir_graph *g = node->graph;
    const ir_node *x = nn_from_levels(g, onnx_input(node, 0), before_axes(g, x_zero, 0));
    return onnx_conv(
        node, x, nn_from_levels(g, weights, before_axes(g, weights_zero, weights->rank - 1)), bias);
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
    onnx_output(node, 0, nn_to_levels(g, scaled, in[Y_ZERO], in[Y_ZERO]->dtype, true));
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
