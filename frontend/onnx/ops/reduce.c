/* Reductions, running totals, global pools and losses. */
#include "frontend/onnx/node.h"

#include <math.h>

/* ---- Reductions --------------------------------------------------------------------------- */

static uint32_t reduced_axes(onnx_node *node, const ir_node *x)
{
    onnx_ints axes = onnx_fixed_operand(node, 1, "axes");
    bool none = onnx_attr_flag(node, "noop_with_empty_axes", false);
    uint32_t bits = 0;
    for (size_t i = 0; i < axes.count; i++)
        bits |= 1u << nn_axis(node->graph, axes.items[i], x->rank);
    return axes.count || none ? bits : nn_axis_range(0, x->rank);
}

static const ir_node *with_kept_dims(onnx_node *node, const ir_node *y, uint32_t axes)
{
    return onnx_attr_flag(node, "keepdims", true) ? nn_unsqueeze(node->graph, y, axes) : y;
}

static const ir_node *as_float(ir_graph *g, const ir_node *x)
{
    return dtype_is_float(x->dtype) ? x : ir_cast(g, x, WEIR_F64);
}

static const ir_node *reduce(onnx_node *node, const ir_node *x)
{
    uint32_t axes = reduced_axes(node, x);
    return with_kept_dims(node, ir_reduce(node->graph, x, node->op->primitive, axes), axes);
}

static const ir_node *reduce_mean(onnx_node *node, const ir_node *x)
{
    uint32_t axes = reduced_axes(node, x);
    return with_kept_dims(node, nn_mean(node->graph, x, axes), axes);
}

static const ir_node *reduce_l1(onnx_node *node, const ir_node *x)
{
    return reduce(node, ir_unary(node->graph, IR_ABS, x));
}

static const ir_node *reduce_sum_square(onnx_node *node, const ir_node *x)
{
    return reduce(node, ir_binary(node->graph, IR_MUL, x, x));
}

static const ir_node *reduce_l2(onnx_node *node, const ir_node *x)
{
    return ir_unary(node->graph, IR_SQRT, reduce_sum_square(node, as_float(node->graph, x)));
}

static const ir_node *reduce_log_sum(onnx_node *node, const ir_node *x)
{
    return ir_unary(node->graph, IR_LOG, reduce(node, as_float(node->graph, x)));
}

/* Shifted by the maximum so as not to overflow, unless that is infinite and would give NaN. */
static const ir_node *reduce_log_sum_exp(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    uint32_t axes = reduced_axes(node, x);
    x = as_float(g, x);
    const ir_node *largest = ir_reduce(g, x, IR_MAX, axes), *zero = ir_full_like(g, largest, 0);
    const ir_node *finite = nn_with_scalar(g, IR_LT, ir_unary(g, IR_ABS, largest), INFINITY);
    const ir_node *shift = ir_select(g, finite, largest, zero);
    const ir_node *shifted = ir_binary(g, IR_SUB, x, nn_broadcast_reduced(g, shift, axes, x));
    const ir_node *sum = ir_reduce(g, ir_unary(g, IR_EXP, shifted), IR_ADD, axes);
    return with_kept_dims(node, ir_binary(g, IR_ADD, ir_unary(g, IR_LOG, sum), shift), axes);
}

static void import_arg_reduce(onnx_node *node)
{
    const ir_node *x = onnx_input(node, 0);
    int axis = onnx_attr_axis(node, 0, x->rank);
    bool last = onnx_attr_flag(node, "select_last_index", false);
    const ir_node *places = ir_argreduce(node->graph, x, node->op->primitive, axis, last);
    onnx_output(node, 0, with_kept_dims(node, places, 1u << axis));
}

static void import_cumulate(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *y = x;
    onnx_ints given = onnx_fixed_operand(node, 1, "axis");
    int axis =
        onnx_has_count(node, given.count, "axis", 1) ? nn_axis(g, given.items[0], x->rank) : 0;
    if (ir_failed(g))
        return;
    bool reverse = onnx_attr_flag(node, "reverse", false);
    if (reverse)
        y = nn_reverse(g, y, axis);
    if (onnx_attr_flag(node, "exclusive", false)) {
        const ir_node *identity = ir_scalar(g, x->dtype, node->op->primitive == IR_MUL);
        y = nn_pad_axis(g, y, axis, identity, ir_size(g, 1), ir_size(g, 0));
        y = nn_slice_axis(g, y, axis, ir_size(g, 0), x->dims[axis], 1);
    }
    y = ir_cumulate(g, y, node->op->primitive, axis);
    onnx_output(node, 0, reverse ? nn_reverse(g, y, axis) : y);
}

/* ---- Global pools ------------------------------------------------------------------------- */

static const ir_node *global_average(onnx_node *node, const ir_node *x)
{
    uint32_t axes = nn_axis_range(2, x->rank);
    return nn_unsqueeze(node->graph, nn_mean(node->graph, x, axes), axes);
}

static const ir_node *global_reduce(onnx_node *node, const ir_node *x)
{
    uint32_t axes = nn_axis_range(2, x->rank);
    return nn_unsqueeze(node->graph, ir_reduce(node->graph, x, node->op->primitive, axes), axes);
}

static const ir_node *global_lp(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    double p = (double)onnx_attr_int(node, "p", 2);
    return nn_power(g, global_reduce(node, nn_power(g, ir_unary(g, IR_ABS, x), p)), 1 / p);
}

/* ---- Losses ------------------------------------------------------------------------------- */

static const ir_node *likelihood_loss(onnx_node *node, const ir_node *scores)
{
    enum { MEAN, SUM, NONE };
    ir_graph *g = node->graph;
    const ir_node *labels = ir_cast(g, onnx_input(node, 1), WEIR_I64),
                  *weights = onnx_input(node, 2);
    int reduction = onnx_attr_choice(node, "reduction", "mean sum none");
    if (!onnx_has_rank(node, scores, "the input", 2, WEIR_MAX_RANK) ||
        !onnx_has_rank(node, labels, "the target", scores->rank - 1, scores->rank - 1) ||
        (weights && !onnx_has_rank(node, weights, "the weight", 1, 1)))
        return scores;

    const ir_node *ignored = ir_scalar(g, WEIR_BOOL, 0), *zero = ir_scalar(g, scores->dtype, 0);
    if (onnx_attr(node, "ignore_index", ONNX_INT))
        ignored = nn_binary(g, IR_EQ, labels,
                            ir_integer(g, WEIR_I64, onnx_attr_int(node, "ignore_index", 0)));
    labels = nn_select(g, ignored, ir_integer(g, WEIR_I64, 0), labels);
    const ir_node *chosen = nn_squeeze(g, ir_gather(g, scores, nn_unsqueeze(g, labels, 2), 1), 2);
    const ir_node *weight =
        weights ? nn_take(g, nn_widen(g, weights), labels, 0) : ir_full_like(g, chosen, 1);
    const ir_node *losses = ir_unary(g, IR_NEG, ir_binary(g, IR_MUL, chosen, weight));
    losses = nn_select(g, ignored, zero, losses);
    if (reduction == NONE)
        return losses;
    uint32_t all = nn_axis_range(0, losses->rank);
    const ir_node *sum = ir_reduce(g, losses, IR_ADD, all);
    if (reduction == SUM)
        return sum;
    return ir_binary(g, IR_DIV, sum,
                     ir_reduce(g, nn_select(g, ignored, zero, weight), IR_ADD, all));
}

static const ir_node *cross_entropy(onnx_node *node, const ir_node *scores)
{
    ir_graph *g = node->graph;
    const ir_node *logs = nn_log_softmax(g, scores, nn_axis(g, 1, scores->rank));
    onnx_output(node, 1, ir_cast(g, logs, onnx_input(node, 0)->dtype));
    return likelihood_loss(node, logs);
}

/* clang-format off */
const onnx_op onnx_reduce_ops[] = {
    /* name             since  inputs */
    {"ArgMax",            1,  {1, 1}, import_arg_reduce, .primitive = IR_MAX},
    {"ArgMin",            1,  {1, 1}, import_arg_reduce, .primitive = IR_MIN},
    {"CumProd",           26, {2, 2}, import_cumulate, .primitive = IR_MUL},
    {"CumSum",            11, {2, 2}, import_cumulate, .primitive = IR_ADD},
    {"GlobalAveragePool", 1,  {1, 1}, onnx_import_formula, .formula = global_average},
    {"GlobalLpPool",      2,  {1, 1}, onnx_import_formula, IR_ADD, global_lp},
    {"GlobalMaxPool",     1,  {1, 1}, onnx_import_formula, IR_MAX, global_reduce},
    {"ReduceL1",          1,  {1, 2}, onnx_import_formula, IR_ADD, reduce_l1},
    {"ReduceL2",          1,  {1, 2}, onnx_import_formula, IR_ADD, reduce_l2},
    {"ReduceLogSum",      1,  {1, 2}, onnx_import_formula, IR_ADD, reduce_log_sum},
    {"ReduceLogSumExp",   1,  {1, 2}, onnx_import_formula, .formula = reduce_log_sum_exp},
    {"ReduceMax",         1,  {1, 2}, onnx_import_formula, IR_MAX, reduce},
    {"ReduceMean",        1,  {1, 2}, onnx_import_formula, .formula = reduce_mean},
    {"ReduceMin",         1,  {1, 2}, onnx_import_formula, IR_MIN, reduce},
    {"ReduceProd",        1,  {1, 2}, onnx_import_formula, IR_MUL, reduce},
    {"ReduceSum",         1,  {1, 2}, onnx_import_formula, IR_ADD, reduce},
    {"ReduceSumSquare",   1,  {1, 2}, onnx_import_formula, IR_ADD, reduce_sum_square},

    {"NegativeLogLikelihoodLoss", 12, {2, 3}, onnx_import_formula, .formula = likelihood_loss},
    {"SoftmaxCrossEntropyLoss",   12, {2, 3}, onnx_import_formula, .formula = cross_entropy},
    {0},
};
/* clang-format on */
