/* Activations, softmax and dropout. Each selection is ordered so that NaN passes through. */
#include "frontend/onnx/node.h"

static const ir_node *where_negative(ir_graph *g, const ir_node *x, const ir_node *then)
{
    return ir_select(g, nn_with_scalar(g, IR_LT, x, 0), then, x);
}

const ir_node *onnx_leaky_relu(ir_graph *g, const ir_node *x, double alpha)
{
    return where_negative(g, x, nn_with_scalar(g, IR_MUL, x, alpha));
}

const ir_node *onnx_thresholded_relu(ir_graph *g, const ir_node *x, double alpha)
{
    const ir_node *zero = ir_full_like(g, x, 0);
    return ir_select(g, nn_scalar_with(g, IR_LT, alpha, x), x, zero);
}

const ir_node *onnx_hard_sigmoid(ir_graph *g, const ir_node *x, double alpha, double beta)
{
    return nn_clamp(g, nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, x, alpha), beta), 0, 1);
}

static const ir_node *saturation(ir_graph *g, const ir_node *x, double alpha)
{
    return nn_with_scalar(g, IR_MUL, nn_with_scalar(g, IR_SUB, ir_unary(g, IR_EXP, x), 1), alpha);
}

const ir_node *onnx_elu(ir_graph *g, const ir_node *x, double alpha)
{
    return where_negative(g, x, saturation(g, x, alpha));
}

const ir_node *onnx_softsign(ir_graph *g, const ir_node *x)
{
    return ir_binary(g, IR_DIV, x, nn_with_scalar(g, IR_ADD, ir_unary(g, IR_ABS, x), 1));
}

static const ir_node *celu(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    float alpha = onnx_attr_float(node, "alpha", 1);
    return where_negative(g, x, saturation(g, nn_with_scalar(g, IR_DIV, x, alpha), alpha));
}

static const ir_node *elu(onnx_node *node, const ir_node *x)
{
    return onnx_elu(node->graph, x, onnx_attr_float(node, "alpha", 1));
}

static const ir_node *gelu(onnx_node *node, const ir_node *x)
{
    return nn_gelu(node->graph, x, onnx_attr_choice(node, "approximate", "none tanh"));
}

static const ir_node *hard_sigmoid(onnx_node *node, const ir_node *x)
{
    float alpha = onnx_attr_float(node, "alpha", 0.2f);
    return onnx_hard_sigmoid(node->graph, x, alpha, onnx_attr_float(node, "beta", 0.5f));
}

static const ir_node *hard_swish(onnx_node *node, const ir_node *x)
{
    return ir_binary(node->graph, IR_MUL, x, onnx_hard_sigmoid(node->graph, x, 1.0 / 6, 0.5));
}

static const ir_node *leaky_relu(onnx_node *node, const ir_node *x)
{
    return onnx_leaky_relu(node->graph, x, onnx_attr_float(node, "alpha", 0.01f));
}

static const ir_node *mish(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    return ir_binary(g, IR_MUL, x, ir_unary(g, IR_TANH, nn_softplus(g, x)));
}

static const ir_node *parametric_relu(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *slope = nn_widen(g, onnx_input(node, 1));
    bool per_channel = node->opset < 7 && slope->rank == 1 && x->rank > 1;
    slope = per_channel ? nn_broadcast_along(g, slope, 1, x) : nn_broadcast_like(g, slope, x);
    return where_negative(g, x, ir_binary(g, IR_MUL, x, slope));
}

static void import_relu(onnx_node *node)
{
    onnx_output(node, 0, nn_relu(node->graph, onnx_input(node, 0)));
}

static const ir_node *selu(onnx_node *node, const ir_node *x)
{
    float alpha = onnx_attr_float(node, "alpha", 1.67326324f);
    float gamma = onnx_attr_float(node, "gamma", 1.05070099f);
    return nn_with_scalar(node->graph, IR_MUL, onnx_elu(node->graph, x, alpha), gamma);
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
    return onnx_softsign(node->graph, x);
}

static const ir_node *swish(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *scaled = nn_with_scalar(g, IR_MUL, x, onnx_attr_float(node, "alpha", 1));
    return ir_binary(g, IR_MUL, x, ir_unary(g, IR_LOGISTIC, scaled));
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

static void import_dropout(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *ratio = onnx_scalar_input(node, 1, "ratio");
    const ir_node *training = onnx_scalar_input(node, 2, "training_mode");
    onnx_attr_ignore(node, "is_test");
    onnx_attr_ignore(node, "ratio");
    onnx_attr_ignore(node, "seed");
    if (training && ratio && !ir_is_splat(training, 0))
        training = ir_binary(g, IR_AND, training, ir_cast(g, ratio, WEIR_BOOL));
    if (training)
        ir_require(g, IR_EQUAL, onnx_integer(node, training), ir_size(g, 0),
                   "\"training_mode\" is true, but random dropout is not supported");
    onnx_output(node, 0, x);
    onnx_output(node, 1,
                nn_broadcast_like(g, ir_scalar(g, node->opset < 10 ? x->dtype : WEIR_BOOL, 1), x));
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
    return nn_binary(g, IR_EQ, onnx_positions(g, WEIR_I64, x->dims[axis], axis, x->rank), best);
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

/* clang-format off */
const onnx_op onnx_activation_ops[] = {
    /* name           since  inputs */
    {"Celu",            12, {1, 1}, onnx_import_formula, .formula = celu},
    {"Clip",            1,  {1, 3}, .import = import_clip},
    {"Dropout",         1,  {1, 3}, .import = import_dropout},
    {"Elu",             1,  {1, 1}, onnx_import_formula, .formula = elu},
    {"Gelu",            20, {1, 1}, onnx_import_formula, .formula = gelu},
    {"HardSigmoid",     1,  {1, 1}, onnx_import_formula, .formula = hard_sigmoid},
    {"HardSwish",       14, {1, 1}, onnx_import_formula, .formula = hard_swish},
    {"Hardmax",         1,  {1, 1}, onnx_import_formula, .formula = hardmax},
    {"LeakyRelu",       1,  {1, 1}, onnx_import_formula, .formula = leaky_relu},
    {"LogSoftmax",      1,  {1, 1}, onnx_import_formula, .formula = log_softmax},
    {"Mish",            18, {1, 1}, onnx_import_formula, .formula = mish},
    {"PRelu",           1,  {2, 2}, onnx_import_formula, .formula = parametric_relu},
    {"Relu",            1,  {1, 1}, .import = import_relu},
    {"Selu",            1,  {1, 1}, onnx_import_formula, .formula = selu},
    {"Shrink",          9,  {1, 1}, onnx_import_formula, .formula = shrink},
    {"Softmax",         1,  {1, 1}, onnx_import_formula, .formula = softmax},
    {"Softplus",        1,  {1, 1}, onnx_import_formula, .formula = softplus},
    {"Softsign",        1,  {1, 1}, onnx_import_formula, .formula = softsign},
    {"Swish",           24, {1, 1}, onnx_import_formula, .formula = swish},
    {"ThresholdedRelu", 1,  {1, 1}, onnx_import_formula, .formula = thresholded_relu},
    {0},
};
/* clang-format on */
