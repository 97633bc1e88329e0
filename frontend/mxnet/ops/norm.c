/* Normalisations. */
#include "frontend/mxnet/node.h"

/* Input `index`, a vector of `size` in the type of `like`. */
static const ir_node *vector_input(mx_node *node, int index, const expr *size, const ir_node *like)
{
    static const char *const names[] = {"", "gamma", "beta", "the moving mean",
                                        "the moving variance"};
    const ir_node *given = node->inputs[index];
    if (mx_has_rank(node, given, names[index], 1, 1))
        ir_require(node->graph, IR_EQUAL, size, given->dims[0],
                   "the input has {a} channels, but %s has {b}", names[index]);
    return ir_cast(node->graph, given, like->dtype);
}

/* Applies inputs 1 and 2 as a scale and a bias along `axis`. */
static const ir_node *affine_along(mx_node *node, const ir_node *x, int axis)
{
    ir_graph *g = node->graph;
    if (ir_failed(g))
        return x;
    const ir_node *scale = nn_broadcast_along(g, vector_input(node, 1, x->dims[axis], x), axis, x);
    const ir_node *bias = nn_broadcast_along(g, vector_input(node, 2, x->dims[axis], x), axis, x);
    return nn_affine(g, x, scale, bias);
}

static const ir_node *batch_norm(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    mx_attr_ignore(node, "momentum use_global_stats output_mean_var ndev key");
    int axis = mx_attr_axis(node, "axis", 1, x->rank);
    if (!mx_has_rank(node, x, "the input", 2, WEIR_MAX_RANK))
        return x;
    const ir_node *vectors[4];
    for (int i = 0; i < 4; i++)
        vectors[i] = vector_input(node, 1 + i, x->dims[axis], x);
    if (mx_attr_flag(node, "fix_gamma", true))
        vectors[0] = ir_full_like(g, vectors[0], 1);
    const ir_node *y = nn_move_axis(g, x, axis, 1);
    double epsilon = mx_attr_float(node, "eps", 1e-3);
    if (mx_training(node) && !mx_attr_flag(node, "use_global_stats", false))
        y = training_batch_norm(mx_training(node), g,
                                (batch_norm_operands){y, vectors[0], vectors[1], vectors[2],
                                                      vectors[3], epsilon,
                                                      mx_attr_float(node, "momentum", 0.9)});
    else
        y = nn_batch_norm(g, y, vectors[0], vectors[1], vectors[2], vectors[3], epsilon);
    y = nn_move_axis(g, y, 1, axis);
    return node->op->function ? mx_unary(node, y) : y;
}

static const ir_node *standardized(mx_node *node, const ir_node *x, uint32_t axes, double epsilon)
{
    mx_attr_ignore(node, "output_mean_var");
    return nn_standardize(node->graph, x, axes, mx_attr_float(node, "eps", epsilon), NULL, NULL);
}

static const ir_node *layer_norm(mx_node *node, const ir_node *x)
{
    int axis = mx_attr_axis(node, "axis", -1, x->rank);
    return affine_along(node, standardized(node, x, 1u << axis, 1e-5), axis);
}

static const ir_node *instance_norm(mx_node *node, const ir_node *x)
{
    mx_has_rank(node, x, "the input", 3, WEIR_MAX_RANK);
    return affine_along(node, standardized(node, x, nn_axis_range(2, x->rank), 1e-3), 1);
}

/* The scale and bias are for each group in MXNet 1, and for each channel in MXNet 2. */
static const ir_node *group_norm(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int64_t groups = mx_attr_count(node, "num_groups", 1);
    if (!mx_has_rank(node, x, "the input", 3, WEIR_MAX_RANK) ||
        !mx_has_rank(node, node->inputs[1], "gamma", 1, 1))
        return x;
    mx_attr_ignore(node, "output_mean_var");
    const ir_node *y = nn_standardize_groups(g, x, groups, mx_attr_float(node, "eps", 1e-5));
    const expr *count = node->inputs[1]->dims[0];
    if (!expr_is(count, groups))
        return affine_along(node, y, 1);
    const ir_node *scale = nn_broadcast_groups(g, vector_input(node, 1, count, y), groups, y);
    return nn_affine(g, y, scale,
                     nn_broadcast_groups(g, vector_input(node, 2, count, y), groups, y));
}

static const ir_node *l2_norm(mx_node *node, const ir_node *x)
{
    enum { INSTANCE, CHANNEL, SPATIAL };
    ir_graph *g = node->graph;
    int mode = mx_attr_choice(node, "mode", "instance channel spatial", INSTANCE);
    if (!mx_has_rank(node, x, "the input", mode == INSTANCE ? 1 : 3, WEIR_MAX_RANK))
        return x;
    uint32_t axes = nn_axis_range(mode == SPATIAL ? 2 : 1, mode == CHANNEL ? 2 : x->rank);
    const ir_node *sum = ir_reduce(g, nn_power(g, x, 2), IR_ADD, axes);
    const ir_node *norm =
        ir_unary(g, IR_SQRT, nn_with_scalar(g, IR_ADD, sum, mx_attr_float(node, "eps", 1e-10)));
    return ir_binary(g, IR_DIV, x, nn_broadcast_reduced(g, norm, axes, x));
}

static const ir_node *local_response_norm(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int64_t size = mx_attr_count(node, "nsize", 0);
    if (size % 2 == 0)
        mx_invalid(node, "\"nsize\" must be odd");
    if (!mx_has_rank(node, x, "the input", 4, 4))
        return x;
    const expr *margin = ir_size(g, size / 2);
    const ir_node *padded = nn_pad_axis(g, x, 1, ir_scalar(g, x->dtype, 0), margin, margin);
    const ir_node *y =
        ir_reduce(g, nn_power(g, ir_window(g, padded, 1, size, 1, 1), 2), IR_ADD, 1u << 4);
    y = nn_with_scalar(g, IR_MUL, y, mx_attr_float(node, "alpha", 1e-4) / (double)size);
    y = nn_with_scalar(g, IR_ADD, y, mx_attr_float(node, "knorm", 2));
    return ir_binary(g, IR_DIV, x, nn_power(g, y, mx_attr_float(node, "beta", 0.75)));
}

/* clang-format off */
const mx_op mx_norm_ops[] = {
    {"BatchNorm BatchNorm_v1 CuDNNBatchNorm _contrib_SyncBatchNorm",
                        {5, 5}, batch_norm, MX_WIDENS | MX_HAS_STATISTICS, .weights = 30},
    {"_contrib_BatchNormWithReLU", {5, 5}, batch_norm, MX_WIDENS | MX_HAS_STATISTICS, 30,
                        .function = nn_relu},
    {"GroupNorm",       {3, 3}, group_norm, MX_WIDENS, .weights = 6},
    {"InstanceNorm",    {3, 3}, instance_norm, MX_WIDENS, .weights = 6},
    {"L2Normalization", {1, 1}, l2_norm, .flags = MX_WIDENS},
    {"LayerNorm",       {3, 3}, layer_norm, MX_WIDENS, .weights = 6},
    {"LRN",             {1, 1}, local_response_norm, .flags = MX_WIDENS},
    {0},
};
/* clang-format on */
