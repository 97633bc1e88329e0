/* Activations and softmax. Each selection is ordered so that NaN passes through. */
#include "frontend/onnx/node.h"

#include "ir/nn_math.h"
#include "ir/nn_sample.h"

#include <math.h>

const ir_node *onnx_thresholded_relu(ir_graph *g, const ir_node *x, double alpha)
{
    const ir_node *zero = ir_full_like(g, x, 0);
    return ir_select(g, nn_scalar_with(g, IR_LT, alpha, x), x, zero);
}

static const ir_node *celu(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    float alpha = onnx_attr_float(node, "alpha", 1);
    const ir_node *growth = ir_unary(g, IR_EXP, nn_with_scalar(g, IR_DIV, x, alpha));
    return nn_where_negative(
        g, x, nn_with_scalar(g, IR_MUL, nn_with_scalar(g, IR_SUB, growth, 1), alpha));
}

static const ir_node *elu(onnx_node *node, const ir_node *x)
{
    return nn_elu(node->graph, x, onnx_attr_float(node, "alpha", 1));
}

static const ir_node *gelu(onnx_node *node, const ir_node *x)
{
    return nn_gelu(node->graph, x, onnx_attr_choice(node, "approximate", "none tanh"));
}

static const ir_node *hard_sigmoid(onnx_node *node, const ir_node *x)
{
    float alpha = onnx_attr_float(node, "alpha", 0.2f);
    return nn_hard_sigmoid(node->graph, x, alpha, onnx_attr_float(node, "beta", 0.5f));
}

static const ir_node *hard_swish(onnx_node *node, const ir_node *x)
{
    return ir_binary(node->graph, IR_MUL, x, nn_hard_sigmoid(node->graph, x, 1.0 / 6, 0.5));
}

static const ir_node *leaky_relu(onnx_node *node, const ir_node *x)
{
    return nn_leaky_relu(node->graph, x, onnx_attr_float(node, "alpha", 0.01f));
}

static const ir_node *mish(onnx_node *node, const ir_node *x)
{
    return nn_mish(node->graph, x);
}

static const ir_node *parametric_relu(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *slope = nn_widen(g, onnx_input(node, 1));
    bool per_channel = node->opset < 7 && slope->rank == 1 && x->rank > 1;
    slope = per_channel ? nn_broadcast_along(g, slope, 1, x) : nn_broadcast_like(g, slope, x);
    return nn_where_negative(g, x, ir_binary(g, IR_MUL, x, slope));
}

static void import_relu(onnx_node *node)
{
    onnx_output(node, 0, nn_relu(node->graph, onnx_input(node, 0)));
}

static const ir_node *selu(onnx_node *node, const ir_node *x)
{
    float alpha = onnx_attr_float(node, "alpha", 1.67326324f);
    float gamma = onnx_attr_float(node, "gamma", 1.05070099f);
    return nn_with_scalar(node->graph, IR_MUL, nn_elu(node->graph, x, alpha), gamma);
}

static const ir_node *shrink(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    float bias = onnx_attr_float(node, "bias", 0), limit = onnx_attr_float(node, "lambd", 0.5f);
    if (dtype_is_integer(x->dtype))
        x = ir_cast(g, x, WEIR_F64);
    const ir_node *lowered = nn_with_scalar(g, IR_SUB, x, bias), *zero = ir_full_like(g, x, 0);
    const ir_node *raised = nn_with_scalar(g, IR_ADD, x, bias);
    const ir_node *rest = ir_select(g, nn_scalar_with(g, IR_LT, limit, x), lowered, zero);
    return ir_select(g, nn_with_scalar(g, IR_LT, x, -limit), raised, rest);
}

static const ir_node *softplus(onnx_node *node, const ir_node *x)
{
    return nn_softplus(node->graph, x);
}

static const ir_node *softsign(onnx_node *node, const ir_node *x)
{
    return nn_softsign(node->graph, x);
}

static const ir_node *swish(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *scaled = nn_with_scalar(g, IR_MUL, x, onnx_attr_float(node, "alpha", 1));
    return ir_binary(g, IR_MUL, x, ir_unary(g, IR_LOGISTIC, scaled));
}

static const ir_node *gating(onnx_node *node, const ir_node *gate)
{
    const ir_node *value = nn_widen(node->graph, onnx_input(node, 1));
    return ir_binary(node->graph, IR_MUL, gate, value);
}

static const ir_node *gelu_gate(onnx_node *node, const ir_node *x)
{
    return gating(node, gelu(node, x));
}

static const ir_node *swish_gate(onnx_node *node, const ir_node *x)
{
    return gating(node, swish(node, x));
}

static const ir_node *thresholded_relu(onnx_node *node, const ir_node *x)
{
    return onnx_thresholded_relu(node->graph, x, onnx_attr_float(node, "alpha", 1));
}

/* The bound is an attribute before opset 11, and an input from then on. */
static const ir_node *bounded(onnx_node *node, ir_op op, const ir_node *x, int index,
                              const char *name)
{
    if (onnx_attr(node, name, ONNX_FLOAT))
        return nn_with_scalar(node->graph, op, x, onnx_attr_float(node, name, 0));
    const ir_node *bound = onnx_scalar_input(node, index, name);
    return bound ? nn_binary(node->graph, op, x, bound) : x;
}

static void import_clip(onnx_node *node)
{
    const ir_node *raised = bounded(node, IR_MAX, onnx_input(node, 0), 1, "min");
    onnx_output(node, 0, bounded(node, IR_MIN, raised, 2, "max"));
}

/* ---- Along an axis ------------------------------------------------------------------------ */

/* Before opset 13, a row is every axis from "axis" on. */
static const ir_node *by_rows(onnx_node *node, const ir_node *x,
                              const ir_node *(*function)(ir_graph *, const ir_node *, int))
{
    ir_graph *g = node->graph;
    if (node->opset >= 13)
        return function(g, x, onnx_attr_axis(node, -1, x->rank));
    int axis = onnx_attr_axis(node, x->rank > 1, x->rank);
    const ir_node *rows = nn_merge_axes(g, x, axis, x->rank - axis);
    return ir_reshape(g, function(g, rows, axis), x->rank, x->dims);
}

static const ir_node *mark_maximum(ir_graph *g, const ir_node *x, int axis)
{
    if (ir_failed(g))
        return x;
    const ir_node *best = nn_unsqueeze(g, ir_argreduce(g, x, IR_MAX, axis, false), 1u << axis);
    return nn_binary(g, IR_EQ, nn_positions(g, WEIR_I64, x->dims[axis], axis, x->rank), best);
}

static const ir_node *hardmax(onnx_node *node, const ir_node *x)
{
    return by_rows(node, x, mark_maximum);
}

static const ir_node *log_softmax(onnx_node *node, const ir_node *x)
{
    return by_rows(node, x, nn_log_softmax);
}

static const ir_node *softmax(onnx_node *node, const ir_node *x)
{
    return by_rows(node, x, nn_softmax);
}

/* log(exp(a) + exp(b)), which neither overflows nor makes NaN of infinities. */
static const ir_node *log_add_exp(ir_graph *g, const ir_node *a, const ir_node *b)
{
    const ir_node *high = ir_binary(g, IR_MAX, a, b);
    const ir_node *ratio =
        ir_unary(g, IR_EXP, ir_binary(g, IR_SUB, ir_binary(g, IR_MIN, a, b), high));
    const ir_node *sum = ir_binary(g, IR_ADD, high, ir_unary(g, IR_LOG1P, ratio));
    return ir_select(g, nn_with_scalar(g, IR_EQ, ir_unary(g, IR_ABS, high), INFINITY), high, sum);
}

/* No one shift keeps every prefix in range, so this cannot be a `cumulate`. Instead, each pass
 * doubles the span that an element has taken in. */
static const ir_node *running_log_sum_exp(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int axis = onnx_attr_axis(node, 0, x->rank);
    if (ir_failed(g))
        return x;
    const ir_node *size = nn_size_value(g, WEIR_I64, x->dims[axis]);
    const ir_node *spans = nn_scalar_with(g, IR_SHL, 1, ir_iota(g, ir_size(g, 62)));
    const ir_node *needed = ir_cast(g, nn_binary(g, IR_LT, spans, size), WEIR_I64);
    const expr *passes = ir_bind(g, ir_reduce(g, needed, IR_ADD, 1), 0, 62);

    const expr *pass = ir_begin_loop(g)->iteration;
    const ir_node *y = ir_carry(g, x, 0), *result = x;
    const ir_node *span = nn_scalar_with(g, IR_SHL, 1, nn_size_value(g, WEIR_I64, pass));
    const ir_node *from = nn_binary(g, IR_SUB, ir_iota(g, x->dims[axis]), span);
    const ir_node *exists = nn_broadcast_along(g, nn_scalar_with(g, IR_LE, 0, from), axis, y);
    y = ir_select(g, exists, log_add_exp(g, y, nn_take(g, y, nn_relu(g, from), axis)), y);
    ir_end_loop(g, passes, false, &y, 0, &result);
    return result;
}

/* clang-format off */
const onnx_op onnx_activation_ops[] = {
    /* name           since  inputs */
    {"Celu",            12, {1, 1}, onnx_import_formula, .formula = celu},
    {"Clip",            1,  {1, 3}, .import = import_clip},
    {"Elu",             1,  {1, 1}, onnx_import_formula, .formula = elu},
    {"GeGLU",           29, {2, 2}, onnx_import_formula, .formula = gelu_gate},
    {"Gelu",            20, {1, 1}, onnx_import_formula, .formula = gelu},
    {"HardSigmoid",     1,  {1, 1}, onnx_import_formula, .formula = hard_sigmoid},
    {"HardSwish",       14, {1, 1}, onnx_import_formula, .formula = hard_swish},
    {"Hardmax",         1,  {1, 1}, onnx_import_formula, .formula = hardmax},
    {"LeakyRelu",       1,  {1, 1}, onnx_import_formula, .formula = leaky_relu},
    {"LogCumSumExp",    29, {1, 1}, onnx_import_formula, .formula = running_log_sum_exp},
    {"LogSoftmax",      1,  {1, 1}, onnx_import_formula, .formula = log_softmax},
    {"Mish",            18, {1, 1}, onnx_import_formula, .formula = mish},
    {"PRelu",           1,  {2, 2}, onnx_import_formula, .formula = parametric_relu},
    {"Relu",            1,  {1, 1}, .import = import_relu},
    {"Selu",            1,  {1, 1}, onnx_import_formula, .formula = selu},
    {"Shrink",          9,  {1, 1}, onnx_import_formula, .formula = shrink},
    {"Softmax",         1,  {1, 1}, onnx_import_formula, .formula = softmax},
    {"Softplus",        1,  {1, 1}, onnx_import_formula, .formula = softplus},
    {"Softsign",        1,  {1, 1}, onnx_import_formula, .formula = softsign},
    {"SwiGLU",          28, {2, 2}, onnx_import_formula, .formula = swish_gate},
    {"Swish",           24, {1, 1}, onnx_import_formula, .formula = swish},
    {"ThresholdedRelu", 1,  {1, 1}, onnx_import_formula, .formula = thresholded_relu},
    {0},
};
/* clang-format on */
