/* The loss layers, and the operators that only change gradients.
 *
 * In MXNet a loss layer gives a prediction, and its backward pass makes up a gradient from the
 * label. Here it adds to the training's loss the function whose gradient that is. */
#include "frontend/mxnet/node.h"
#include "ir/grad.h"
#include "ir/nn_math.h"
#include "ir/nn_sample.h"

enum { BY_NOTHING, BY_BATCH, BY_VALID };
enum { LINEAR, LOGISTIC, ABSOLUTE };

static bool wants_loss(const mx_node *node)
{
    const import_training *training = node->walk->model->job->training;
    return training && training->wants_losses && !ir_failed(node->graph);
}

static const ir_node *sum_of(ir_graph *g, const ir_node *x)
{
    return ir_reduce(g, x, IR_ADD, nn_axis_range(0, x->rank));
}

/* At least 1. */
static const ir_node *count_of(ir_graph *g, const ir_node *flags, weir_dtype dtype)
{
    return nn_with_scalar(g, IR_MAX, sum_of(g, ir_cast(g, flags, dtype)), 1);
}

/* Adds the sum of `losses` over `divisor`, which may be NULL. Returns `y`, now without a gradient.
 */
static const ir_node *add_loss(mx_node *node, const ir_node *losses, const ir_node *divisor,
                               const ir_node *y)
{
    ir_graph *g = node->graph;
    import_training *training = mx_training(node);
    const ir_node *loss = sum_of(g, losses);
    loss = nn_with_scalar(g, IR_MUL, loss, mx_attr_float(node, "grad_scale", 1));
    loss = divisor ? ir_binary(g, IR_DIV, loss, divisor) : loss;
    if (!training)
        return y;
    if (training->loss)
        loss = ir_binary(g, IR_ADD, training->loss, ir_cast(g, loss, training->loss->dtype));
    training->loss = loss;
    return ir_stop_gradient(g, y);
}

/* A label whose shape is being guessed must have these very dims; any other, as many elements. */
static const ir_node *label_with(mx_node *node, int rank, const expr *const *dims)
{
    const ir_node *label = mx_input_at(node, 1, "the label");
    if (label->op == IR_INPUT && import_setting_of(node->walk->model->job, label->name)->rank < 0)
        return mx_with_dims(node, label, "the label", rank, dims);
    return ir_reshape(node->graph, label, rank, dims);
}

static int normalization_of(mx_node *node)
{
    return mx_attr_choice(node, "normalization", "null batch valid", BY_NOTHING);
}

static const ir_node *softmax_loss(mx_node *node, const ir_node *x, int axis, const ir_node *y)
{
    ir_graph *g = node->graph;
    const ir_node *logs = nn_log_softmax(g, x, axis),
                  *totals = ir_reduce(g, logs, IR_ADD, 1u << axis);
    const ir_node *label = ir_cast(g, label_with(node, totals->rank, totals->dims), WEIR_I64);
    if (ir_failed(g))
        return y;
    const ir_node *is_valid =
        nn_not(g, nn_with_scalar(g, IR_EQ, label, mx_attr_float(node, "ignore_label", -1)));
    const ir_node *counts = is_valid;
    if (!mx_attr_flag(node, "use_ignore", false))
        counts = ir_full_like(g, is_valid, 1);
    const ir_node *likelihoods = training_pick_labels(g, logs, axis, label, counts);

    double alpha = mx_attr_float(node, "smooth_alpha", 0);
    bool by_channel = mx_attr_flag(node, "multi_output", false);
    if (alpha != 0 && !by_channel) {
        const ir_node *others =
            nn_size_value(g, x->dtype, expr_offset(g->exprs, x->dims[axis], -1));
        const ir_node *rest =
            nn_binary(g, IR_DIV, ir_binary(g, IR_SUB, totals, likelihoods), others);
        rest =
            ir_select(g, counts, nn_with_scalar(g, IR_MUL, rest, alpha), ir_full_like(g, rest, 0));
        likelihoods = ir_binary(g, IR_ADD, nn_with_scalar(g, IR_MUL, likelihoods, 1 - alpha), rest);
    }
    int normalization = normalization_of(node);
    const expr *count = ir_size(g, 1);
    if (normalization == BY_BATCH)
        count = ir_element_count(g, label);
    else if (by_channel)
        count = expr_product(g->exprs, x->dims + 2, x->rank - 2);
    return add_loss(node, ir_unary(g, IR_NEG, likelihoods),
                    normalization == BY_VALID ? count_of(g, is_valid, x->dtype)
                                              : nn_size_value(g, x->dtype, count),
                    y);
}

static const ir_node *softmax_output(mx_node *node, const ir_node *x)
{
    mx_attr_ignore(node, "grad_scale ignore_label use_ignore normalization out_grad smooth_alpha");
    ir_graph *g = node->graph;
    bool by_channel = mx_attr_flag(node, "multi_output", false);
    const ir_node *scores = x;
    if (!mx_attr_flag(node, "preserve_shape", false) && !by_channel &&
        mx_has_rank(node, x, "the input", 1, WEIR_MAX_RANK))
        scores = nn_merge_axes(g, x, 1, x->rank - 1);
    int axis = nn_axis(g, by_channel ? 1 : -1, scores->rank);
    const ir_node *y = ir_reshape(g, nn_softmax(g, scores, axis), x->rank, x->dims);
    return wants_loss(node) ? softmax_loss(node, nn_widen(g, scores), axis, y) : y;
}

static const ir_node *regression_output(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    mx_attr_ignore(node, "grad_scale");
    int kind = node->op->variant;
    const ir_node *y = kind == LOGISTIC ? ir_unary(g, IR_LOGISTIC, x) : x;
    if (!wants_loss(node) || !mx_has_rank(node, x, "the input", 1, WEIR_MAX_RANK))
        return y;
    x = nn_widen(g, x);
    const ir_node *label =
        label_with(node, x->rank == 2 && expr_is(x->dims[1], 1) ? 1 : x->rank, x->dims);
    label = ir_stop_gradient(g, ir_reshape(g, ir_cast(g, label, x->dtype), x->rank, x->dims));
    const ir_node *error = ir_binary(g, IR_SUB, x, label);
    const ir_node *losses =
        kind == ABSOLUTE ? ir_unary(g, IR_ABS, error)
        : kind == LINEAR ? nn_with_scalar(g, IR_MUL, ir_binary(g, IR_MUL, error, error), 0.5)
                         : ir_binary(g, IR_SUB, nn_softplus(g, x), ir_binary(g, IR_MUL, x, label));
    if (ir_failed(g))
        return y;
    const expr *width = expr_product(g->exprs, x->dims + 1, x->rank - 1);
    return add_loss(node, losses, nn_size_value(g, x->dtype, width), y);
}

static const ir_node *svm_output(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    mx_attr_ignore(node, "margin regularization_coefficient use_linear");
    if (!wants_loss(node) || !mx_has_rank(node, x, "the input", 2, 2))
        return x;
    const ir_node *label = nn_unsqueeze(g, ir_cast(g, label_with(node, 1, x->dims), WEIR_I64), 2);
    const ir_node *scores = nn_widen(g, x);
    const ir_node *is_label = nn_binary(g, IR_EQ, label, ir_iota(g, x->dims[1]));
    const ir_node *leads = nn_select(g, is_label, scores, ir_unary(g, IR_NEG, scores));
    const ir_node *losses =
        nn_relu(g, nn_scalar_with(g, IR_SUB, mx_attr_float(node, "margin", 1), leads));
    if (!mx_attr_flag(node, "use_linear", false))
        losses = ir_binary(g, IR_MUL, losses, losses);
    double scale = mx_attr_float(node, "regularization_coefficient", 1);
    return add_loss(node, nn_with_scalar(g, IR_MUL, losses, scale), NULL, x);
}

static const ir_node *make_loss(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    mx_attr_ignore(node, "grad_scale valid_thresh normalization");
    if (!wants_loss(node) || !dtype_is_float(x->dtype))
        return x;
    const ir_node *losses = nn_widen(g, x), *divisor = NULL;
    int normalization = normalization_of(node);
    double least = mx_attr_float(node, "valid_thresh", 0);
    if (normalization == BY_VALID)
        divisor = count_of(g, nn_scalar_with(g, IR_LT, least, losses), losses->dtype);
    else if (normalization == BY_BATCH && x->rank)
        divisor = nn_size_value(g, losses->dtype, x->dims[0]);
    return add_loss(node, losses, divisor, x);
}

static const ir_node *block_gradient(mx_node *node, const ir_node *x)
{
    return mx_training(node) ? ir_stop_gradient(node->graph, x) : x;
}

static const ir_node *multiply_gradient(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    mx_attr_ignore(node, "scalar is_int");
    if (!mx_training(node) || !dtype_is_float(x->dtype))
        return x;
    return ir_binary(g, IR_SURROGATE, x,
                     nn_with_scalar(g, IR_MUL, x, mx_attr_float(node, "scalar", 1)));
}

/* clang-format off */
const mx_op mx_loss_ops[] = {
    {"SoftmaxOutput Softmax",    {1, 2}, softmax_output, .flags = MX_LOSS},
    {"LinearRegressionOutput",   {1, 2}, regression_output, MX_LOSS, .variant = LINEAR},
    {"LogisticRegressionOutput", {1, 2}, regression_output, MX_LOSS, .variant = LOGISTIC},
    {"MAERegressionOutput",      {1, 2}, regression_output, MX_LOSS, .variant = ABSOLUTE},
    {"SVMOutput",                {1, 2}, svm_output, .flags = MX_LOSS},
    {"make_loss",                {1, 1}, make_loss, .output_names = "loss"},
    {"MakeLoss",                 {1, 1}, .import = make_loss},
    {"BlockGrad stop_gradient",  {1, 1}, .import = block_gradient},
    {"_contrib_gradientmultiplier", {1, 1}, .import = multiply_gradient},
    {0},
};
/* clang-format on */
