/* Operators on 8-bit tensors. Most dequantise, apply a standard operator and quantise, all of which
 * fuses; products are summed as integers. */
#include "frontend/onnx/microsoft/microsoft.h"

#include "ir/nn_math.h"
#include "ir/quantize.h"

const ir_node *microsoft_dequantize(onnx_node *node, const ir_node *x, const ir_node *scale,
                                    const ir_node *zero_point)
{
    return onnx_apply(node, "DequantizeLinear", ONNX_OPERANDS(x, scale, zero_point),
                      ONNX_NO_SETTINGS);
}

/* The input at `index`, which its scale and zero point follow. */
static const ir_node *real_input(onnx_node *node, int index)
{
    return microsoft_dequantize(node, onnx_input(node, index), onnx_input(node, index + 1),
                                onnx_input(node, index + 2));
}

/* By the scale at `index` and the zero point after it, without which the type is that of input 0.
 */
static void output_quantized(onnx_node *node, const ir_node *y, int index)
{
    const ir_node *zero_point = onnx_input(node, index + 1);
    if (!zero_point)
        zero_point = ir_integer(node->graph, node->inputs[0]->dtype, 0);
    onnx_operands operands = ONNX_OPERANDS(y, onnx_input(node, index), zero_point);
    onnx_output(node, 0, onnx_apply(node, "QuantizeLinear", operands, ONNX_NO_SETTINGS));
}

/* ---- Maps and pools ----------------------------------------------------------------------- */

static void import_binary(onnx_node *node)
{
    const ir_node *a = real_input(node, 0), *b = real_input(node, 3);
    output_quantized(node, nn_binary(node->graph, node->op->primitive, a, b), 6);
}

static void import_unary(onnx_node *node)
{
    output_quantized(node, node->op->formula(node, real_input(node, 0)), 3);
}

static const ir_node *sigmoid(onnx_node *node, const ir_node *x)
{
    return ir_unary(node->graph, IR_LOGISTIC, x);
}

static const ir_node *leaky_relu(onnx_node *node, const ir_node *x)
{
    return nn_leaky_relu(node->graph, x, onnx_attr_float(node, "alpha", 0.01f));
}

/* ONNX Runtime rounds the number of levels in a probability of 1 down, to a whole one. */
static void import_softmax(onnx_node *node)
{
    enum { Y_SCALE = 3, Y_ZERO };
    ir_graph *g = node->graph;
    const ir_node *x = real_input(node, 0);
    int axis = onnx_attr_axis(node, -1, x->rank);
    bool flattens = onnx_attr_required(node, "opset", 1, INT32_MAX) < 13;
    const ir_node *rows = flattens ? nn_merge_axes(g, x, axis, x->rank - axis) : x;
    const ir_node *y = ir_reshape(g, nn_softmax(g, rows, axis), x->rank, x->dims);
    const ir_node *whole =
        nn_scalar_with(g, IR_DIV, 1, onnx_scalar_input(node, Y_SCALE, "y_scale"));
    y = nn_binary(g, IR_MUL, y, ir_unary(g, IR_FLOOR, whole));
    const ir_node *zero_point = onnx_scalar_input(node, Y_ZERO, "y_zero_point");
    onnx_output(node, 0, nn_to_levels(g, y, zero_point, node->inputs[0]->dtype, true));
}

static const ir_node *reduce_mean(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    onnx_ints listed = onnx_attr_ints(node, "axes");
    uint32_t axes =
        listed.count ? nn_axes(g, listed.items, listed.count, x->rank) : nn_axis_range(0, x->rank);
    return nn_unsqueeze(g, nn_mean(g, x, axes), onnx_attr_flag(node, "keepdims", true) ? axes : 0);
}

static const ir_node *pool(onnx_node *node, const ir_node *x, const char *name)
{
    bool channels_last = onnx_attr_flag(node, "channels_last", false);
    x = microsoft_channels_first(node, x, channels_last);
    x = onnx_apply(node, name, ONNX_OPERANDS(x), ONNX_OWN_ATTRIBUTES);
    return microsoft_channels_back(node, x, channels_last);
}

static const ir_node *average_pool(onnx_node *node, const ir_node *x)
{
    return pool(node, x, "AveragePool");
}

static const ir_node *global_average_pool(onnx_node *node, const ir_node *x)
{
    return pool(node, x, "GlobalAveragePool");
}

static void import_where(onnx_node *node)
{
    const ir_node *then = real_input(node, 1), *otherwise = real_input(node, 4);
    output_quantized(node, nn_select(node->graph, node->inputs[0], then, otherwise), 7);
}

static void import_concat(onnx_node *node)
{
    int count = node->input_count / 3;
    const ir_node **pieces = ARENA_ARRAY(node->arena, const ir_node *, (size_t)count);
    if (node->input_count != 2 + 3 * count)
        onnx_invalid(node, "each tensor must have a scale and a zero point");
    for (int i = 0; i < count; i++)
        pieces[i] = real_input(node, 2 + 3 * i);
    onnx_operands operands = {pieces, count};
    output_quantized(node, onnx_apply(node, "Concat", operands, ONNX_OWN_ATTRIBUTES), 0);
}

/* ---- Products ----------------------------------------------------------------------------- */

static void import_conv(onnx_node *node)
{
    bool channels_last = onnx_attr_flag(node, "channels_last", false);
    int count = node->input_count;
    const ir_node **inputs = ARENA_COPY(node->arena, const ir_node *, node->inputs, (size_t)count);
    inputs[0] = microsoft_channels_first(node, inputs[0], channels_last);
    const ir_node *y =
        onnx_apply(node, "QLinearConv", (onnx_operands){inputs, count}, ONNX_OWN_ATTRIBUTES);
    onnx_output(node, 0, microsoft_channels_back(node, y, channels_last));
}

static const ir_node *scale_sums(ir_graph *g, const ir_node *sums, const ir_node *factor)
{
    return ir_binary(g, IR_MUL, ir_cast(g, sums, WEIR_F32), nn_broadcast_like(g, factor, sums));
}

static const ir_node *joint_scale(onnx_node *node, const ir_node *a_scale, const ir_node *b_scale)
{
    ir_graph *g = node->graph;
    if (!a_scale || !b_scale)
        return onnx_invalid(node, "a scale is missing");
    a_scale = ir_cast(g, a_scale, WEIR_F32);
    return nn_binary(g, IR_MUL, a_scale, ir_cast(g, b_scale, WEIR_F32));
}

const ir_node *microsoft_scaled_product(onnx_node *node, onnx_operands a_b_and_zero_points,
                                        const ir_node *a_scale, const ir_node *b_scale)
{
    const ir_node *sums = onnx_apply(node, "MatMulInteger", a_b_and_zero_points, ONNX_NO_SETTINGS);
    return scale_sums(node->graph, sums, joint_scale(node, a_scale, b_scale));
}

static void import_gemm(onnx_node *node)
{
    enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE, Y_ZERO };
    ir_graph *g = node->graph;
    const ir_node *const *in = node->inputs, *a = in[A], *b = in[B];
    if (!onnx_has_rank(node, a, "A", 2, 2) || !onnx_has_rank(node, b, "B", 2, 2))
        return;
    a = nn_move_axis(g, a, 0, onnx_attr_flag(node, "transA", false));
    b = nn_move_axis(g, b, 0, onnx_attr_flag(node, "transB", false));
    const ir_node *sums = onnx_apply(node, "MatMulInteger",
                                     ONNX_OPERANDS(a, b, in[A_ZERO], in[B_ZERO]), ONNX_NO_SETTINGS);
    sums = microsoft_add_bias(g, sums, onnx_input(node, C));
    const ir_node *factor =
        nn_with_scalar(g, IR_MUL, in[A_SCALE], onnx_attr_float(node, "alpha", 1));
    factor = joint_scale(node, factor, in[B_SCALE]);
    if (!onnx_input(node, Y_SCALE)) {
        onnx_output(node, 0, scale_sums(g, sums, factor));
        return;
    }

    /* One factor, as QLinearMatMul has, so that the same sums round the same way. */
    const ir_node *levels = scale_sums(g, sums, nn_binary(g, IR_DIV, factor, in[Y_SCALE]));
    const ir_node *zero_point = onnx_input(node, Y_ZERO);
    onnx_output(node, 0,
                nn_to_levels(g, levels, zero_point, (zero_point ? zero_point : a)->dtype, true));
}

static void import_matmul_to_float(onnx_node *node)
{
    enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
    const ir_node *const *in = node->inputs;
    const ir_node *y = microsoft_scaled_product(
        node, ONNX_OPERANDS(in[A], in[B], onnx_input(node, A_ZERO), onnx_input(node, B_ZERO)),
        in[A_SCALE], in[B_SCALE]);
    y = microsoft_add_bias(node->graph, y, onnx_input(node, BIAS));
    onnx_output(node, 0, ir_cast(node->graph, y, in[A_SCALE]->dtype));
}

static const ir_node *dynamic_matmul(onnx_node *node, const ir_node *x)
{
    enum { B = 1, B_SCALE, B_ZERO, BIAS };
    const ir_node *scale, *zero_point;
    const ir_node *a = nn_quantize_dynamic(node->graph, x, &scale, &zero_point);
    const ir_node *y = microsoft_scaled_product(
        node, ONNX_OPERANDS(a, node->inputs[B], zero_point, onnx_input(node, B_ZERO)), scale,
        node->inputs[B_SCALE]);
    return microsoft_add_bias(node->graph, y, onnx_input(node, BIAS));
}

/* ---- LSTM --------------------------------------------------------------------------------- */

static const ir_node *round_to_levels(onnx_node *node, const ir_node *x)
{
    const ir_node *scale, *zero_point;
    const ir_node *levels = nn_quantize_dynamic(node->graph, x, &scale, &zero_point);
    return nn_dequantize(node->graph, levels, scale, zero_point);
}

/* From [directions, inputs, gates], with a scale at `index` for each direction or for each gate. */
static const ir_node *lstm_weights(onnx_node *node, const ir_node *levels, int index)
{
    ir_graph *g = node->graph;
    const ir_node *parameters[2];
    for (int i = 0; i < 2; i++) {
        const ir_node *given = onnx_input(node, index + i);
        if (!given)
            return onnx_invalid(node, "input %d is missing", index + i);
        if (!onnx_has_rank(node, given, "a scale or zero point", 1, 2))
            return levels;
        parameters[i] = nn_unsqueeze(g, given, nn_axis_range(given->rank, 3));
    }
    if (!onnx_has_rank(node, levels, "a weight", 3, 3))
        return levels;
    return nn_dequantize(g, nn_move_axis(g, levels, 1, 2), parameters[0], parameters[1]);
}

static void import_lstm(onnx_node *node)
{
    enum { W = 1, R = 2, W_SCALE = 8, R_SCALE = 10, OUTPUT_COUNT = 3 };
    const ir_node *inputs[W_SCALE];
    for (int i = 0; i < W_SCALE; i++)
        inputs[i] = onnx_input(node, i);
    inputs[W] = lstm_weights(node, inputs[W], W_SCALE);
    inputs[R] = lstm_weights(node, inputs[R], R_SCALE);
    onnx_node lstm = onnx_stand_in(node, "LSTM", (onnx_operands){inputs, W_SCALE},
                                   ONNX_OWN_ATTRIBUTES, OUTPUT_COUNT);
    onnx_op rounding = *lstm.op;
    rounding.formula = round_to_levels;
    lstm.op = &rounding;
    onnx_import_stand_in(&lstm);
    for (int i = 0; i < OUTPUT_COUNT; i++)
        onnx_output(node, i, lstm.outputs[i]);
}

/* clang-format off */
const onnx_op microsoft_quantized_ops[] = {
    /* name                     since  inputs */
    {"DynamicQuantizeLSTM",      1, {3, 12}, .import = import_lstm},
    {"DynamicQuantizeMatMul",    1, {3, 5}, onnx_import_formula, .formula = dynamic_matmul},
    {"MatMulIntegerToFloat",     1, {4, 7}, .import = import_matmul_to_float},
    {"QGemm",                    1, {6, 9}, .import = import_gemm},
    {"QLinearAdd",               1, {2, 8}, import_binary, .primitive = IR_ADD},
    {"QLinearAveragePool",       1, {2, 5}, import_unary, .formula = average_pool},
    {"QLinearConcat",            1, {5, ONNX_ANY}, .import = import_concat},
    {"QLinearConv",              1, {8, 9}, .import = import_conv},
    {"QLinearGlobalAveragePool", 1, {2, 5}, import_unary, .formula = global_average_pool},
    {"QLinearLeakyRelu",         1, {2, 5}, import_unary, .formula = leaky_relu},
    {"QLinearMul",               1, {2, 8}, import_binary, .primitive = IR_MUL},
    {"QLinearReduceMean",        1, {2, 5}, import_unary, .formula = reduce_mean},
    {"QLinearSigmoid",           1, {2, 5}, import_unary, .formula = sigmoid},
    {"QLinearSoftmax",           1, {5, 5}, .import = import_softmax},
    {"QLinearWhere",             1, {9, 9}, .import = import_where},
    {0},
};
/* clang-format on */
