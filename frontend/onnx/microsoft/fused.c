/* Products and activations that the optimiser has joined, and older names of standard operators. */
#include "frontend/onnx/microsoft/microsoft.h"

#include <string.h>

const ir_node *microsoft_add_bias(ir_graph *g, const ir_node *x, const ir_node *bias)
{
    return bias ? ir_binary(g, IR_ADD, x, nn_broadcast_like(g, ir_cast(g, bias, x->dtype), x)) : x;
}

const ir_node *microsoft_channels_first(onnx_node *node, const ir_node *x, bool channels_last)
{
    if (!onnx_has_rank(node, x, "the input", 3, WEIR_MAX_RANK) || !channels_last)
        return x;
    return nn_move_axis(node->graph, x, x->rank - 1, 1);
}

const ir_node *microsoft_channels_back(onnx_node *node, const ir_node *y, bool channels_last)
{
    ir_graph *g = node->graph;
    return channels_last && !ir_failed(g) ? nn_move_axis(g, y, 1, y->rank - 1) : y;
}

/* ---- Activations -------------------------------------------------------------------------- */

static const ir_node *gelu(onnx_node *node, const ir_node *x)
{
    return nn_gelu(node->graph, microsoft_add_bias(node->graph, x, onnx_input(node, 1)), false);
}

static const ir_node *fast_gelu(onnx_node *node, const ir_node *x)
{
    return nn_gelu(node->graph, microsoft_add_bias(node->graph, x, onnx_input(node, 1)), true);
}

static const ir_node *quick_gelu(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *steep = nn_with_scalar(g, IR_MUL, x, onnx_attr_float(node, "alpha", 1.702f));
    return ir_binary(g, IR_MUL, x, ir_unary(g, IR_LOGISTIC, steep));
}

static const ir_node *bias_split_gelu(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    if (!onnx_has_rank(node, x, "the input", 3, 3))
        return x;
    const expr *two = ir_size(g, 2), *split[] = {two, expr_div(g->exprs, x->dims[2], two)};
    x = nn_reshape_axes(g, microsoft_add_bias(g, x, node->inputs[1]), 2, 1, split, 2);
    const ir_node *gate = nn_gelu(g, nn_pick(g, x, 2, ir_size(g, 1)), false);
    return ir_binary(g, IR_MUL, nn_pick(g, x, 2, ir_size(g, 0)), gate);
}

static const ir_node *bias_add(onnx_node *node, const ir_node *x)
{
    x = microsoft_add_bias(node->graph, x, node->inputs[1]);
    return microsoft_add_bias(node->graph, x, node->inputs[2]);
}

/* The axes from "axis" on are a row. Each row of the bias serves neighbouring rows of the data if
 * "is_inner_broadcast", and otherwise the bias repeats whole. */
static const ir_node *bias_softmax(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int axis = onnx_attr_axis(node, 1, x->rank);
    bool inner = onnx_attr_required(node, "is_inner_broadcast", 0, 1);
    const ir_node *rows = nn_merge_axes(g, nn_merge_axes(g, x, axis, x->rank - axis), 0, axis);
    if (ir_failed(g))
        return x;
    const ir_node *bias = node->inputs[1];
    const expr *dims[] = {expr_div(g->exprs, ir_element_count(g, bias), rows->dims[1]),
                          rows->dims[1]};
    bias = nn_repeat(g, ir_reshape(g, bias, 2, dims), 0, expr_div(g->exprs, rows->dims[0], dims[0]),
                     inner);
    return ir_reshape(g, nn_softmax(g, microsoft_add_bias(g, rows, bias), 1), x->rank, x->dims);
}

/* Applies the operator that "activation" names, to which the first `count` parameters go. */
static const ir_node *activate(onnx_node *node, const ir_node *x, const float *parameters,
                               size_t count)
{
    static const struct {
        const char *name, *parameters[2];
    } known[] = {
        {"Clip", {"min", "max"}},
        {"Elu", {"alpha"}},
        {"HardSigmoid", {"alpha", "beta"}},
        {"HardSwish", {0}},
        {"LeakyRelu", {"alpha"}},
        {"Relu", {0}},
        {"Selu", {"alpha", "gamma"}},
        {"Sigmoid", {0}},
        {"Softplus", {0}},
        {"Softsign", {0}},
        {"Tanh", {0}},
        {"ThresholdedRelu", {"alpha"}},
    };
    const char *name = onnx_attr_string(node, "activation", "");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(name, known[i].name) != 0)
            continue;
        onnx_setting settings[3] = {0};
        for (size_t j = 0; j < count && j < 2; j++)
            settings[j] = (onnx_setting){known[i].parameters[j], ONNX_FLOAT, parameters[j]};
        return onnx_apply(node, name, ONNX_OPERANDS(x), settings);
    }
    return name[0] ? onnx_unsupported(node, "activation \"%s\" is not supported", name) : x;
}

/* ---- Products ----------------------------------------------------------------------------- */

static void import_fused_conv(onnx_node *node)
{
    const onnx_attribute *list = onnx_attr(node, "activation_params", ONNX_FLOATS);
    const ir_node *y = onnx_conv(node, node->inputs[0], node->inputs[1], onnx_input(node, 2));
    y = microsoft_add_bias(node->graph, y, onnx_input(node, 3));
    onnx_output(node, 0,
                activate(node, y, list ? list->floats.items : NULL, list ? list->floats.count : 0));
}

static void import_fused_gemm(onnx_node *node)
{
    bool is_selu = strcmp(onnx_attr_string(node, "activation", ""), "Selu") == 0;
    const char *names[] = {"activation_alpha", is_selu ? "activation_gamma" : "activation_beta"};
    float parameters[2];
    size_t count = 0;
    for (; count < 2 && onnx_attr(node, names[count], ONNX_FLOAT); count++)
        parameters[count] = onnx_attr_float(node, names[count], 0);
    onnx_operands operands = {node->inputs, node->input_count};
    const ir_node *y = onnx_apply(node, "Gemm", operands, ONNX_OWN_ATTRIBUTES);
    onnx_output(node, 0, activate(node, y, parameters, count));
}

static const ir_node *matmul_operand(onnx_node *node, int index, const char *swaps,
                                     const char *rotates)
{
    const ir_node *x = node->inputs[index];
    if (onnx_attr_flag(node, rotates, false) &&
        onnx_has_rank(node, x, "an input", 3, WEIR_MAX_RANK))
        x = nn_move_axis(node->graph, x, 0, x->rank - 2);
    if (onnx_attr_flag(node, swaps, false) && x->rank > 1)
        x = nn_move_axis(node->graph, x, x->rank - 1, x->rank - 2);
    return x;
}

static void import_fused_matmul(onnx_node *node)
{
    const ir_node *a = matmul_operand(node, 0, "transA", "transBatchA");
    const ir_node *b = matmul_operand(node, 1, "transB", "transBatchB");
    float alpha = onnx_attr_float(node, "alpha", 1);
    onnx_output(node, 0, nn_with_scalar(node->graph, IR_MUL, nn_matmul(node->graph, a, b), alpha));
}

static const ir_node *gemm_fast_gelu(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *y = nn_matmul(g, x, nn_widen(g, node->inputs[1]));
    return nn_gelu(g, microsoft_add_bias(g, y, onnx_input(node, 2)), true);
}

static const ir_node *distances(onnx_node *node, const ir_node *a)
{
    ir_graph *g = node->graph;
    bool takes_root = onnx_attr_choice(node, "metric", "sqeuclidean euclidean");
    if (!onnx_has_rank(node, a, "A", 2, 2) || !onnx_has_rank(node, node->inputs[1], "B", 2, 2))
        return a;
    const ir_node *b = nn_widen(g, node->inputs[1]);
    const ir_node *gaps = nn_binary(g, IR_SUB, nn_unsqueeze(g, a, 1u << 1), b);
    const ir_node *squares = ir_reduce(g, ir_binary(g, IR_MUL, gaps, gaps), IR_ADD, 1u << 2);
    return takes_root ? ir_unary(g, IR_SQRT, squares) : squares;
}

static const ir_node *nhwc_conv(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *weights = microsoft_channels_first(node, nn_widen(g, node->inputs[1]), true);
    const ir_node *y = onnx_conv(node, microsoft_channels_first(node, x, true), weights, NULL);
    return microsoft_add_bias(g, microsoft_channels_back(node, y, true), onnx_input(node, 2));
}

static const ir_node *nhwc_max_pool(onnx_node *node, const ir_node *x)
{
    x = microsoft_channels_first(node, x, true);
    x = onnx_apply(node, "MaxPool", ONNX_OPERANDS(x), ONNX_OWN_ATTRIBUTES);
    return microsoft_channels_back(node, x, true);
}

/* ---- Other names -------------------------------------------------------------------------- */

static void import_standard(onnx_node *node)
{
    onnx_operands operands = {node->inputs, node->input_count};
    onnx_output(node, 0, onnx_apply(node, node->op->name, operands, ONNX_OWN_ATTRIBUTES));
}

static const ir_node *expand_dims(onnx_node *node, const ir_node *x)
{
    onnx_ints axis = onnx_fixed_operand(node, 1, "axis");
    if (!onnx_has_count(node, axis.count, "axis", 1) || !nn_rank_fits(node->graph, x->rank + 1))
        return x;
    return nn_unsqueeze(node->graph, x, nn_axes(node->graph, axis.items, 1, x->rank + 1));
}

/* clang-format off */
const onnx_op microsoft_fused_ops[] = {
    /* name             since  inputs */
    {"BiasAdd",          1, {3, 3}, onnx_import_formula, .formula = bias_add},
    {"BiasGelu",         1, {2, 2}, onnx_import_formula, .formula = gelu},
    {"BiasSoftmax",      1, {2, 2}, onnx_import_formula, .formula = bias_softmax},
    {"BiasSplitGelu",    1, {2, 2}, onnx_import_formula, .formula = bias_split_gelu},
    {"CDist",            1, {2, 2}, onnx_import_formula, .formula = distances},
    {"DequantizeLinear", 1, {2, 3}, .import = import_standard},
    {"ExpandDims",       1, {2, 2}, onnx_import_formula, .formula = expand_dims},
    {"FastGelu",         1, {1, 2}, onnx_import_formula, .formula = fast_gelu},
    {"FusedConv",        1, {2, 4}, .import = import_fused_conv},
    {"FusedGemm",        1, {2, 3}, .import = import_fused_gemm},
    {"FusedMatMul",      1, {2, 2}, .import = import_fused_matmul},
    {"GatherND",         1, {2, 2}, .import = import_standard},
    {"Gelu",             1, {1, 1}, onnx_import_formula, .formula = gelu},
    {"GemmFastGelu",     1, {2, 3}, onnx_import_formula, .formula = gemm_fast_gelu},
    {"GridSample",       1, {2, 2}, .import = import_standard},
    {"NhwcConv",         1, {2, 3}, onnx_import_formula, .formula = nhwc_conv},
    {"NhwcMaxPool",      1, {1, 1}, onnx_import_formula, .formula = nhwc_max_pool},
    {"QuantizeLinear",   1, {2, 3}, .import = import_standard},
    {"QuickGelu",        1, {1, 1}, onnx_import_formula, .formula = quick_gelu},
    {"TransposeMatMul",  1, {2, 2}, .import = import_fused_matmul},
    {"Trilu",            1, {1, 2}, .import = import_standard},
    {0},
};
/* clang-format on */
