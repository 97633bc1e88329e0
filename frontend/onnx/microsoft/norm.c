/* Normalisations, joined with the sums and embeddings before them. */
#include "frontend/onnx/microsoft/microsoft.h"

static float epsilon_of(onnx_node *node)
{
    return onnx_attr_float(node, "epsilon", 1e-12f);
}

/* What an RMS norm multiplies by, with `axes` kept as size 1. */
static const ir_node *inverse_rms(ir_graph *g, const ir_node *x, uint32_t axes, double epsilon)
{
    const ir_node *mean = nn_mean(g, ir_binary(g, IR_MUL, x, x), axes);
    const ir_node *root = ir_unary(g, IR_SQRT, nn_with_scalar(g, IR_ADD, mean, epsilon));
    return ir_cast(g, nn_unsqueeze(g, nn_scalar_with(g, IR_DIV, 1, root), axes), WEIR_F32);
}

static void import_simplified_norm(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = node->inputs[0];
    onnx_operands operands = {node->inputs, node->input_count};
    onnx_output(node, 0, onnx_apply(node, "RMSNormalization", operands, ONNX_OWN_ATTRIBUTES));
    if (!onnx_wants_output(node, 1))
        return;
    uint32_t axes = nn_axis_range(onnx_attr_axis(node, -1, x->rank), x->rank);
    float epsilon = onnx_attr_float(node, "epsilon", 1e-5f);
    onnx_output(node, 1, inverse_rms(g, nn_widen(g, x), axes, epsilon));
}

/* ---- After a residual sum ----------------------------------------------------------------- */

enum { MEAN = 1, INVERSE_DEVIATION, SUM };

static const ir_node *skip_sum(onnx_node *node, const ir_node *x, const ir_node *bias)
{
    ir_graph *g = node->graph;
    onnx_has_rank(node, x, "the input", 2, 3);
    x = microsoft_add_bias(g, microsoft_add_bias(g, x, node->inputs[1]), bias);
    onnx_output(node, SUM, ir_cast(g, x, node->inputs[0]->dtype));
    return x;
}

static const ir_node *skip_layer_norm(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    x = skip_sum(node, x, onnx_input(node, 4));
    uint32_t last = nn_axis_range(x->rank - 1, x->rank);
    const ir_node *statistics[2];
    x = nn_standardize(g, x, last, epsilon_of(node), &statistics[0], &statistics[1]);
    for (int i = 0; i < 2; i++)
        if (onnx_wants_output(node, MEAN + i))
            onnx_output(node, MEAN + i, ir_cast(g, nn_unsqueeze(g, statistics[i], last), WEIR_F32));
    return nn_affine(g, x, node->inputs[2], onnx_input(node, 3));
}

static const ir_node *skip_rms_norm(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    x = skip_sum(node, x, onnx_input(node, 3));
    if (ir_failed(g))
        return x;
    if (onnx_wants_output(node, MEAN) || onnx_wants_output(node, INVERSE_DEVIATION)) {
        const ir_node *inverse = inverse_rms(g, x, 1u << (x->rank - 1), epsilon_of(node));
        onnx_output(node, MEAN, ir_full_like(g, inverse, 0));
        onnx_output(node, INVERSE_DEVIATION, inverse);
    }
    return nn_rms_norm(g, x, node->inputs[2], x->rank - 1, epsilon_of(node));
}

/* ---- After embeddings --------------------------------------------------------------------- */

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };

/* The quantised form has a scale for each of WORDS to BETA, and then a zero point for each. */
enum { PARAMETER_COUNT = BETA - WORDS + 1, SCALES = MASK + 1, ZEROS = SCALES + PARAMETER_COUNT };

/* An input from WORDS to BETA, or those of its rows that `ids` names. */
static const ir_node *parameter(onnx_node *node, int index, const ir_node *ids)
{
    ir_graph *g = node->graph;
    const ir_node *values = onnx_input(node, index);
    if (!values)
        return onnx_invalid(node, "input %d is missing", index);
    if (ids && onnx_has_rank(node, values, "an embedding", 2, 2))
        values = nn_take(g, values, ids, 0);
    if (dtype_is_float(values->dtype))
        return nn_widen(g, values);
    return microsoft_dequantize(node, values, onnx_input(node, SCALES + index - WORDS),
                                onnx_input(node, ZEROS + index - WORDS));
}

static void embed(onnx_node *node, const ir_node *position_ids, weir_dtype dtype)
{
    ir_graph *g = node->graph;
    const ir_node *ids = node->inputs[WORD_IDS], *mask = onnx_input(node, MASK);
    if (!onnx_has_rank(node, ids, "\"input_ids\"", 2, 2))
        return;
    const ir_node *sum = parameter(node, WORDS, ids);
    position_ids = position_ids ? position_ids : ir_iota(g, ids->dims[1]);
    sum = microsoft_add_bias(g, sum, parameter(node, POSITIONS, position_ids));
    if (onnx_input(node, SEGMENT_IDS))
        sum = microsoft_add_bias(g, sum, parameter(node, SEGMENTS, node->inputs[SEGMENT_IDS]));
    const ir_node *gamma = parameter(node, GAMMA, NULL), *beta = parameter(node, BETA, NULL);
    if (ir_failed(g))
        return;
    onnx_output(node, 0,
                ir_cast(g, nn_layer_norm(g, sum, gamma, beta, 2, epsilon_of(node)), dtype));

    mask = mask ? onnx_with_dims(node, mask, "\"mask\"", 2, ids->dims) : ir_full_like(g, ids, 0);
    mask = ir_cast(g, nn_with_scalar(g, IR_EQ, mask, 1), WEIR_I32);
    onnx_output(node, 1, ir_reduce(g, mask, IR_ADD, 1u << 1));
    onnx_output(node, 2, ir_cast(g, sum, dtype));
}

static void import_embed(onnx_node *node)
{
    const ir_node *words = onnx_input(node, WORDS);
    onnx_attr_ignore(node, "mask_index_type"); /* the node's outputs say as much */
    embed(node, onnx_input(node, POSITION_IDS), words ? words->dtype : WEIR_F32);
}

static void import_quantized_embed(onnx_node *node)
{
    embed(node, NULL, WEIR_F32);
}

/* ---- In groups of channels ---------------------------------------------------------------- */

static const ir_node *group_norm(onnx_node *node, const ir_node *x)
{
    enum { SKIP = 3, BIAS };
    ir_graph *g = node->graph;
    bool channels_last = onnx_attr_flag(node, "channels_last", true);
    bool applies_silu = onnx_attr_required(node, "activation", 0, 1);
    double groups = (double)onnx_attr_required(node, "groups", 1, INT32_MAX);
    x = microsoft_channels_first(node, x, channels_last);
    const ir_node *skip = onnx_input(node, SKIP), *bias = onnx_input(node, BIAS);
    if (skip && !ir_failed(g)) {
        skip = skip->rank == 2 ? nn_unsqueeze(g, skip, nn_axis_range(2, x->rank))
                               : microsoft_channels_first(node, skip, channels_last);
        x = microsoft_add_bias(g, x, skip);
        x = microsoft_add_bias(g, x, bias ? nn_broadcast_along(g, bias, 1, x) : NULL);
        const ir_node *sum = microsoft_channels_back(node, x, channels_last);
        onnx_output(node, 1, ir_cast(g, sum, node->inputs[0]->dtype));
    }
    float epsilon = onnx_attr_float(node, "epsilon", 1e-5f);
    const ir_node *y = onnx_apply(
        node, "GroupNormalization", ONNX_OPERANDS(x, node->inputs[1], node->inputs[2]),
        ONNX_SETTINGS({"num_groups", ONNX_INT, groups}, {"epsilon", ONNX_FLOAT, epsilon}));
    if (applies_silu)
        y = ir_binary(g, IR_MUL, y, ir_unary(g, IR_LOGISTIC, y));
    return microsoft_channels_back(node, y, channels_last);
}

/* clang-format off */
const onnx_op microsoft_norm_ops[] = {
    /* name                             since  inputs */
    {"EmbedLayerNormalization",          1, {1, 9},  .import = import_embed},
    {"GroupNorm",                        1, {3, 3},  onnx_import_formula, .formula = group_norm},
    {"QEmbedLayerNormalization",         1, {1, 18}, .import = import_quantized_embed},
    {"SkipGroupNorm",                    1, {4, 5},  onnx_import_formula, .formula = group_norm},
    {"SkipLayerNormalization",           1, {3, 5},  onnx_import_formula, .formula = skip_layer_norm},
    {"SkipSimplifiedLayerNormalization", 1, {3, 4},  onnx_import_formula, .formula = skip_rms_norm},
    {0},
};

const onnx_op microsoft_default_domain_ops[] = {
    {"SimplifiedLayerNormalization",     1, {2, 2},  .import = import_simplified_norm},
    {0},
};
/* clang-format on */
