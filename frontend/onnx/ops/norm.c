/* Normalisations. */
#include "frontend/onnx/node.h"

#include <string.h>

static float epsilon_of(onnx_node *node)
{
    return onnx_attr_float(node, "epsilon", 1e-5f);
}

/* Statistics are computed in f32 at least, and in f64 if "stash_type" asks for it. */
static const ir_node *stashed(onnx_node *node, const ir_node *x)
{
    bool wants_f64 = onnx_attr_dtype(node, "stash_type", WEIR_F32) == WEIR_F64;
    return wants_f64 ? ir_cast(node->graph, x, WEIR_F64) : x;
}

/* The running statistic, moved toward this batch's. */
static void output_running(onnx_node *node, int index, const ir_node *batch, float momentum)
{
    ir_graph *g = node->graph;
    const ir_node *before = onnx_input(node, index + 2);
    const ir_node *kept = nn_with_scalar(g, IR_MUL, ir_cast(g, before, batch->dtype), momentum);
    const ir_node *after =
        ir_binary(g, IR_ADD, kept, nn_with_scalar(g, IR_MUL, batch, 1.0 - momentum));
    onnx_output(node, index, ir_cast(g, after, before->dtype));
}

/* Before opset 14, asking for statistics is what says so. */
static bool is_training(onnx_node *node)
{
    bool wants_statistics = false;
    for (int i = 1; i <= 4 && node->opset < 14; i++)
        wants_statistics |= onnx_wants_output(node, i);
    return onnx_attr_flag(node, "training_mode", wants_statistics);
}

/* It does not if the caller feeds the statistics, or if they only stand in for ones that a norm
 * which always follows its batch does without. */
static bool trainer_says_mode(const onnx_node *node, bool follows_batch)
{
    const import_training *training = node->job->training;
    const char *mean = node->proto->inputs.items[3];
    if (!training || map_get_pointer(&node->job->ports_by_input, node->inputs[3]))
        return false;
    return !follows_batch || !node->inputs[3]->constant ||
           map_get(&training->by_name, mean, strlen(mean));
}

static const ir_node *batch_norm(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *y = x, *parameters[4];
    float momentum = onnx_attr_float(node, "momentum", 0.9f);
    onnx_attr_ignore(node, "is_test");
    onnx_attr_ignore(node, "spatial"); /* the parameters' rank says as much */
    for (int i = 0; i < 4; i++)
        parameters[i] = nn_merge_axes(g, node->inputs[i + 1], 0, node->inputs[i + 1]->rank);
    if (x->rank == 1 || (x->rank > 2 && node->inputs[1]->rank > 1))
        y = nn_merge_axes(g, x, 1, x->rank - 1);

    bool follows_batch = is_training(node);
    if (trainer_says_mode(node, follows_batch)) {
        for (int i = 1; i <= 4; i++)
            onnx_output(node, i, node->inputs[3 + (i - 1) % 2]);
        y = training_batch_norm(node->job->training, g,
                                (batch_norm_operands){y, parameters[0], parameters[1],
                                                      parameters[2], parameters[3],
                                                      epsilon_of(node), momentum});
        return ir_reshape(g, y, x->rank, x->dims);
    }
    if (follows_batch) {
        uint32_t axes = nn_axis_range(0, y->rank) & ~(1u << 1);
        parameters[2] = nn_mean(g, y, axes);
        const ir_node *centred =
            ir_binary(g, IR_SUB, y, nn_broadcast_reduced(g, parameters[2], axes, y));
        parameters[3] = nn_mean(g, ir_binary(g, IR_MUL, centred, centred), axes);
        output_running(node, 1, parameters[2], momentum);
        output_running(node, 2, parameters[3], momentum);
        for (int i = 3; i <= 4 && node->opset < 14; i++)
            onnx_output(node, i, ir_cast(g, parameters[i - 1], node->inputs[i]->dtype));
    }
    y = nn_batch_norm(g, y, parameters[0], parameters[1], parameters[2], parameters[3],
                      epsilon_of(node));
    return ir_reshape(g, y, x->rank, x->dims);
}

/* Applies inputs 1 and 2 as a scale and a bias along axis 1. */
static const ir_node *channel_affine(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *scale = nn_broadcast_along(g, ir_cast(g, onnx_input(node, 1), x->dtype), 1, x);
    const ir_node *bias = nn_broadcast_along(g, ir_cast(g, onnx_input(node, 2), x->dtype), 1, x);
    return nn_affine(g, x, scale, bias);
}

/* The same, with a scale and a bias for each of `groups` runs of channels. */
static const ir_node *group_affine(onnx_node *node, const ir_node *x, int64_t groups)
{
    ir_graph *g = node->graph;
    const ir_node *scale = ir_cast(g, onnx_input(node, 1), x->dtype);
    const ir_node *bias = ir_cast(g, onnx_input(node, 2), x->dtype);
    return nn_affine(g, x, nn_broadcast_groups(g, scale, groups, x),
                     nn_broadcast_groups(g, bias, groups, x));
}

/* PyTorch writes a group norm as an instance norm of [batch, groups, the rest]. */
static const ir_node *ungrouped(const ir_node *x)
{
    const ir_node *image = x->op == IR_RESHAPE ? x->inputs[0] : NULL;
    bool is_grouped = image && image->rank > 2 && image->dims[0] == x->dims[0] &&
                      expr_is_constant(image->dims[1]) && expr_is_constant(x->dims[1]) &&
                      x->dims[1]->value > 0 && image->dims[1]->value > x->dims[1]->value &&
                      image->dims[1]->value % x->dims[1]->value == 0;
    return is_grouped ? image : NULL;
}

static const ir_node *instance_norm(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    if (!onnx_has_rank(node, x, "the input", 2, WEIR_MAX_RANK))
        return x;
    const ir_node *image = ungrouped(x);
    if (image) {
        int64_t groups = x->dims[1]->value;
        image = nn_standardize_groups(g, image, groups, epsilon_of(node));
        return ir_reshape(g, group_affine(node, image, groups), x->rank, x->dims);
    }
    uint32_t axes = nn_axis_range(2, x->rank);
    return channel_affine(node, nn_standardize(g, x, axes, epsilon_of(node), NULL, NULL));
}

/* The scale and bias are for each group in opset 18, and for each channel from opset 21. */
static const ir_node *group_norm(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int64_t groups = onnx_attr_required(node, "num_groups", 1, INT32_MAX);
    if (!onnx_has_rank(node, x, "the input", 2, WEIR_MAX_RANK))
        return x;
    const ir_node *y = nn_standardize_groups(g, stashed(node, x), groups, epsilon_of(node));
    const expr *count = ir_element_count(g, onnx_input(node, 1));
    bool is_by_group = expr_is(count, groups) ||
                       (node->opset < 21 && !expr_is_constant(count) && count != x->dims[1]);
    return is_by_group ? group_affine(node, y, groups) : channel_affine(node, y);
}

static const ir_node *layer_norm(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    uint32_t axes = nn_axis_range(onnx_attr_axis(node, -1, x->rank), x->rank);
    weir_dtype stash_type = onnx_attr_dtype(node, "stash_type", WEIR_F32);
    const ir_node *statistics[2];
    const ir_node *y =
        nn_standardize(g, stashed(node, x), axes, epsilon_of(node), &statistics[0], &statistics[1]);
    for (int i = 0; i < 2; i++)
        if (onnx_wants_output(node, i + 1))
            onnx_output(node, i + 1, ir_cast(g, nn_unsqueeze(g, statistics[i], axes), stash_type));
    return nn_affine(g, y, onnx_input(node, 1), onnx_input(node, 2));
}

static void import_rms_norm(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = stashed(node, nn_widen(g, onnx_input(node, 0))),
                  *scale = onnx_input(node, 1);
    int axis = onnx_attr_axis(node, -1, x->rank);
    onnx_output(node, 0,
                ir_cast(g, nn_rms_norm(g, x, scale, axis, epsilon_of(node)), scale->dtype));
}

static const ir_node *lp_norm(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    uint32_t axes = 1u << onnx_attr_axis(node, -1, x->rank);
    double p = (double)onnx_attr_int(node, "p", 2);
    const ir_node *sum = ir_reduce(g, nn_power(g, ir_unary(g, IR_ABS, x), p), IR_ADD, axes);
    const ir_node *norm = nn_power(g, sum, 1 / p), *one = ir_full_like(g, norm, 1);
    norm = ir_select(g, nn_with_scalar(g, IR_EQ, norm, 0), one, norm); /* zeros stay zeros */
    return ir_binary(g, IR_DIV, x, nn_broadcast_reduced(g, norm, axes, x));
}

static const ir_node *mean_variance_norm(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    onnx_ints listed = onnx_attr_ints(node, "axes");
    uint32_t axes = listed.given ? nn_axes(g, listed.items, listed.count, x->rank)
                                 : nn_axes(g, (const int64_t[]){0, 2, 3}, 3, x->rank);
    axes = axes ? axes : nn_axis_range(0, x->rank);
    const ir_node *centred =
        ir_binary(g, IR_SUB, x, nn_broadcast_reduced(g, nn_mean(g, x, axes), axes, x));
    const ir_node *variance = nn_mean(g, ir_binary(g, IR_MUL, centred, centred), axes);
    const ir_node *deviation = nn_with_scalar(g, IR_ADD, ir_unary(g, IR_SQRT, variance),
                                              onnx_attr_float(node, "epsilon", 1e-9f));
    return ir_binary(g, IR_DIV, centred, nn_broadcast_reduced(g, deviation, axes, x));
}

static const ir_node *local_response_norm(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int64_t size = onnx_attr_required(node, "size", 1, INT32_MAX);
    double alpha = onnx_attr_float(node, "alpha", 1e-4f),
           beta = onnx_attr_float(node, "beta", 0.75f);
    double bias = onnx_attr_float(node, "bias", 1);
    if (!onnx_has_rank(node, x, "the input", 2, WEIR_MAX_RANK))
        return x;
    const expr *low = ir_size(g, (size - 1) / 2), *high = ir_size(g, size / 2);
    const ir_node *zero = ir_scalar(g, x->dtype, 0);
    const ir_node *near = ir_window(g, nn_pad_axis(g, x, 1, zero, low, high), 1, size, 1, 1);
    const ir_node *sum = ir_reduce(g, ir_binary(g, IR_MUL, near, near), IR_ADD, 1u << x->rank);
    const ir_node *base =
        nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, sum, alpha / (double)size), bias);
    return ir_binary(g, IR_DIV, x, nn_power(g, base, beta));
}

/* clang-format off */
const onnx_op onnx_norm_ops[] = {
    /* name                     since  inputs */
    {"BatchNormalization",        1,  {5, 5}, onnx_import_formula, .formula = batch_norm},
    {"GroupNormalization",        18, {3, 3}, onnx_import_formula, .formula = group_norm},
    {"InstanceNormalization",     1,  {3, 3}, onnx_import_formula, .formula = instance_norm},
    {"LRN",                       1,  {1, 1}, onnx_import_formula, .formula = local_response_norm},
    {"LayerNormalization",        1,  {2, 3}, onnx_import_formula, .formula = layer_norm},
    {"LpNormalization",           1,  {1, 1}, onnx_import_formula, .formula = lp_norm},
    {"MeanVarianceNormalization", 9,  {1, 1}, onnx_import_formula, .formula = mean_variance_norm},
    {"RMSNormalization",          23, {2, 2}, .import = import_rms_norm},
    {0},
};
/* clang-format on */
