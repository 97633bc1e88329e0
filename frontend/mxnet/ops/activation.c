/* Activations, softmax and dropout. */
#include "frontend/mxnet/node.h"
#include "ir/nn_math.h"
#include "ir/nn_sample.h"
#include "ir/random.h"

#include <math.h>

static const ir_node *log_sigmoid(ir_graph *g, const ir_node *x)
{
    return ir_unary(g, IR_NEG, nn_softplus(g, ir_unary(g, IR_NEG, x)));
}

static const ir_node *sigmoid(ir_graph *g, const ir_node *x)
{
    return ir_unary(g, IR_LOGISTIC, x);
}

static const ir_node *hyperbolic_tangent(ir_graph *g, const ir_node *x)
{
    return ir_unary(g, IR_TANH, x);
}

static const ir_node *activation(mx_node *node, const ir_node *x)
{
    static const ir_node *(*const functions[])(ir_graph *, const ir_node *) = {
        nn_relu, sigmoid, hyperbolic_tangent, nn_softplus, nn_softsign, log_sigmoid, nn_mish};
    const char *names = "relu sigmoid tanh softrelu softsign log_sigmoid mish";
    return functions[mx_attr_choice(node, "act_type", names, -1)](node->graph, x);
}

/* A vector of slopes runs along the channels, and any other shape broadcasts. */
static const ir_node *parametric_relu(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *slope = mx_input_at(node, 1, "gamma");
    bool per_channel = slope->rank == 1 && x->rank > 1;
    if (per_channel && !expr_is(slope->dims[0], 1))
        mx_with_dims(node, slope, "gamma", 1, &x->dims[1]);
    slope = per_channel ? nn_broadcast_along(g, slope, 1, x) : nn_broadcast_like(g, slope, x);
    return nn_where_negative(g, x, ir_binary(g, IR_MUL, x, slope));
}

static const ir_node *random_relu(mx_node *node, const ir_node *x, double low, double high)
{
    ir_graph *g = node->graph;
    import_training *training = mx_training(node);
    if (!training || !training->is_training_mode)
        return nn_leaky_relu(g, x, (low + high) / 2);
    const ir_node *draw = random_uniform(g, training_key(training, g), x->dtype, x->rank, x->dims);
    const ir_node *slope =
        nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, draw, high - low), low);
    return nn_where_negative(g, x, ir_binary(g, IR_MUL, x, slope));
}

static const ir_node *leaky_relu(mx_node *node, const ir_node *x)
{
    enum { LEAKY, PRELU, RRELU, ELU, SELU, GELU, GELU_ERF, GELU_TANH };
    ir_graph *g = node->graph;
    double slope = mx_attr_float(node, "slope", 0.25);
    double low = mx_attr_float(node, "lower_bound", 0.125);
    double high = mx_attr_float(node, "upper_bound", 0.334);
    int kind = mx_attr_choice(node, "act_type",
                              "leaky prelu rrelu elu selu gelu gelu_erf gelu_tanh", LEAKY);
    switch (kind) {
    case LEAKY:
        return nn_leaky_relu(g, x, slope);
    case PRELU:
        return parametric_relu(node, x);
    case RRELU:
        return random_relu(node, x, low, high);
    case ELU:
        return nn_elu(g, x, slope);
    case SELU:
        return nn_with_scalar(g, IR_MUL, nn_elu(g, x, 1.6732632423543772), 1.0507009873554805);
    default:
        return nn_gelu(g, x, kind == GELU_TANH);
    }
}

static const ir_node *hard_sigmoid(mx_node *node, const ir_node *x)
{
    double alpha = mx_attr_float(node, "alpha", 0.2);
    return nn_hard_sigmoid(node->graph, x, alpha, mx_attr_float(node, "beta", 0.5));
}

static const ir_node *smooth_l1(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    double sigma = mx_attr_float(node, "scalar", 1), bend = 1 / (sigma * sigma);
    const ir_node *size = ir_unary(g, IR_ABS, x);
    const ir_node *near = nn_with_scalar(g, IR_MUL, nn_power(g, x, 2), 0.5 / bend);
    const ir_node *far = nn_with_scalar(g, IR_SUB, size, 0.5 * bend);
    return ir_select(g, nn_scalar_with(g, IR_LT, bend, size), far, near);
}

/* ---- Softmax ------------------------------------------------------------------------------ */

enum { SOFTMAX, LOG_SOFTMAX, SOFTMIN };

/* Whether each element counts: by a mask, or by the length of its row. NULL if all do. */
static const ir_node *counted(mx_node *node, const ir_node *x, int axis)
{
    ir_graph *g = node->graph;
    if (node->op->inputs.min == 2) {
        mx_attr_ignore(node, "normalize"); /* whether the maximum is taken off first */
        return ir_cast(g, node->inputs[1], WEIR_BOOL);
    }
    if (!mx_attr_flag(node, "use_length", false) || ir_failed(g))
        return NULL;
    const ir_node *rows = ir_reduce(g, x, IR_MAX, 1u << axis);
    const ir_node *lengths = ir_cast(g, mx_input_at(node, 1, "the lengths"), WEIR_I64);
    lengths = nn_unsqueeze(g, mx_with_dims(node, lengths, "\"length\"", rows->rank, rows->dims),
                           1u << axis);
    return nn_binary(g, IR_LT, nn_positions(g, WEIR_I64, x->dims[axis], axis, x->rank), lengths);
}

static const ir_node *softmax(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int axis = mx_attr_axis(node, "axis", -1, x->rank), kind = node->op->variant;
    double temperature = mx_attr_float(node, "temperature", 1) * (kind == SOFTMIN ? -1 : 1);
    const ir_node *y = nn_widen(g, x), *counts = counted(node, x, axis);
    if (temperature != 1)
        y = nn_with_scalar(g, IR_DIV, y, temperature);
    if (counts)
        y = nn_select(g, counts, y, ir_scalar(g, y->dtype, -INFINITY));
    y = kind == LOG_SOFTMAX ? nn_log_softmax(g, y, axis) : nn_softmax(g, y, axis);
    if (counts) /* a row with nothing in it has come to NaN */
        y = nn_select(g, counts, y, ir_scalar(g, y->dtype, 0));
    return ir_cast(g, y, mx_attr_dtype(node, "dtype", x->dtype));
}

static const ir_node *softmax_activation(mx_node *node, const ir_node *x)
{
    bool by_channel = mx_attr_choice(node, "mode", "instance channel", 0);
    return nn_softmax(node->graph, x, nn_axis(node->graph, by_channel ? 1 : -1, x->rank));
}

/* ---- Dropout ------------------------------------------------------------------------------ */

const ir_node *mx_dropout(mx_node *node, const ir_node *x, double rate, uint32_t shared_axes)
{
    ir_graph *g = node->graph;
    import_training *training = mx_training(node);
    if (!training || !training->is_training_mode)
        return x;
    if (!(rate >= 0 && rate < 1))
        return mx_invalid(node, "\"p\" must be at least 0 and less than 1");
    if (rate == 0)
        return x;
    const ir_node *kept, *ratio = ir_scalar(g, WEIR_F64, rate), *key = training_key(training, g);
    if (!shared_axes)
        return random_dropout(g, key, x, ratio, &kept);
    const ir_node *ones = ir_full_like(g, ir_reduce(g, x, IR_MAX, shared_axes), 1);
    const ir_node *factors = random_dropout(g, key, ones, ratio, &kept);
    return ir_binary(g, IR_MUL, x, nn_broadcast_reduced(g, factors, shared_axes, x));
}

static const ir_node *dropout(mx_node *node, const ir_node *x)
{
    double rate = mx_attr_float(node, "p", 0.5);
    if (mx_attr_choice(node, "mode", "training always", 0) && rate > 0)
        return mx_unsupported(node, "\"mode\" is \"always\", but random dropout is not supported");
    mx_ints axes = mx_attr_axes(node, "axes");
    return mx_training(node)
               ? mx_dropout(node, x, rate, nn_axes(node->graph, axes.items, axes.count, x->rank))
               : x;
}

static const ir_node *cast_storage(mx_node *node, const ir_node *x)
{
    mx_attr_ignore(node, "stype");
    return x;
}

/* clang-format off */
const mx_op mx_activation_ops[] = {
    {"Activation",               {1, 1}, activation, .flags = MX_WIDENS},
    {"hard_sigmoid",             {1, 1}, hard_sigmoid, .flags = MX_WIDENS},
    {"LeakyReLU",                {1, 2}, leaky_relu, MX_WIDENS, .weights = 2},
    {"log_sigmoid",              {1, 1}, mx_unary, MX_WIDENS, .function = log_sigmoid},
    {"mish",                     {1, 1}, mx_unary, MX_WIDENS, .function = nn_mish},
    {"relu _npx_relu",           {1, 1}, mx_unary, .function = nn_relu},
    {"sigmoid _npx_sigmoid",     {1, 1}, mx_unary, .function = sigmoid},
    {"smooth_l1",                {1, 1}, smooth_l1, .flags = MX_WIDENS},
    {"softsign",                 {1, 1}, mx_unary, MX_WIDENS, .function = nn_softsign},

    {"log_softmax",              {1, 1}, softmax, .variant = LOG_SOFTMAX},
    {"masked_softmax",           {2, 2}, softmax, .variant = SOFTMAX},
    {"softmax",                  {1, 2}, softmax, .variant = SOFTMAX},
    {"softmin",                  {1, 1}, softmax, .variant = SOFTMIN},
    {"SoftmaxActivation",        {1, 1}, .import = softmax_activation},

    {"Dropout",                  {1, 1}, .import = dropout},
    {"cast_storage",             {1, 1}, .import = cast_storage},
    {"_copy identity _copyto _CrossDeviceCopy _np_copy _npi_copy", {1, 1}, .import = mx_identity},
    {0},
};
/* clang-format on */
