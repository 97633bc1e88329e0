/* Attention, QAttention and MultiHeadAttention, whose pasts grow by concatenation. */
#include "frontend/onnx/microsoft/heads.h"
#include "ir/nn_sample.h"

#include <float.h>

/* A vector holds each sequence's end. Its starts may follow, or else offsets that are for GPUs. */
static const ir_node *keys_in_range(ir_graph *g, const ir_node *bounds, const ir_node *scores)
{
    expr_pool *p = g->exprs;
    const expr *batch = scores->dims[BATCH], *count = bounds->dims[0], *zero = ir_size(g, 0);
    const expr *past_starts = expr_sub(p, count, expr_scale(p, batch, 2));
    const expr *longest = expr_offset(p, expr_scale(p, batch, 3), 2);
    ir_require(g, IR_EQUAL, count,
               expr_if_zero(p, expr_mul(p, expr_sub(p, count, batch), past_starts), count, longest),
               "the mask has {a} entries, but must have batch, 2 * batch or 3 * batch + 2");
    const expr *offset = expr_if_zero(p, past_starts, batch, zero);
    const ir_node *ends = heads_for_each_sequence(g, nn_slice_axis(g, bounds, 0, zero, batch, 1));
    const ir_node *starts =
        heads_for_each_sequence(g, nn_slice_axis(g, bounds, 0, offset, batch, 1));
    const ir_node *has_starts = nn_size_value(g, WEIR_I32, expr_min(p, offset, ir_size(g, 1)));
    const ir_node *keys = heads_places(g, zero, scores->dims[KEYS], KEYS);
    const ir_node *begun = nn_binary(g, IR_LE, nn_binary(g, IR_MUL, starts, has_starts), keys);
    return nn_binary(g, IR_AND, begun, nn_binary(g, IR_LT, keys, ends));
}

/* What is added to the scores: a masked key is only discouraged, but a later one is hidden. */
static const ir_node *penalties(onnx_node *node, const ir_node *scores, const ir_node *mask,
                                const expr *past)
{
    ir_graph *g = node->graph;
    const ir_node *none = ir_scalar(g, scores->dtype, 0), *penalty = NULL;
    const ir_node *filter =
        ir_scalar(g, scores->dtype, onnx_attr_float(node, "mask_filter_value", -10000));
    if (mask && onnx_has_rank(node, mask, "the mask", 1, 3)) {
        const ir_node *allowed = mask->rank == 1
                                     ? keys_in_range(g, mask, scores)
                                     : nn_unsqueeze(g, nn_scalar_with(g, IR_LT, 0, mask),
                                                    nn_axis_range(1, 5 - mask->rank));
        penalty = nn_select(g, allowed, none, filter);
    }
    if (onnx_attr_flag(node, "unidirectional", false)) {
        const expr *queries = scores->dims[TOKENS], *keys = scores->dims[KEYS];
        const expr *others = expr_offset(g->exprs, queries, -1); /* a lone query sees every key */
        const ir_node *own =
            heads_places(g, expr_if_zero(g->exprs, others, keys, past), queries, TOKENS);
        const ir_node *seen = nn_binary(g, IR_LE, heads_places(g, ir_size(g, 0), keys, KEYS), own);
        penalty = nn_select(g, seen, penalty ? penalty : none, ir_scalar(g, none->dtype, -FLT_MAX));
    }
    return penalty;
}

/* Puts the past, if any, before the keys and values, and gives the masked scores. */
static const ir_node *score_with_past(onnx_node *node, const ir_node **qkv,
                                      const ir_node *const *past, const ir_node *mask,
                                      const ir_node *bias)
{
    ir_graph *g = node->graph;
    for (int i = KEY; i <= VALUE && past[0]; i++)
        qkv[i] = ir_concat(g, (const ir_node *[]){nn_widen(g, past[i - KEY]), qkv[i]}, 2, TOKENS);
    const ir_node *scores = heads_scores(node, qkv[QUERY], qkv[KEY]);
    if (ir_failed(g))
        return scores;
    const ir_node *added =
        penalties(node, scores, mask, past[0] ? past[0]->dims[TOKENS] : ir_size(g, 0));
    if (bias)
        added = added ? nn_binary(g, IR_ADD, added, nn_widen(g, bias)) : bias;
    return microsoft_add_bias(g, scores, added);
}

/* The rotation of GPT-NeoX, whose wavelengths are powers of 10,000. */
static void rotate_by_formula(onnx_node *node, const ir_node **qkv, const expr *past)
{
    ir_graph *g = node->graph;
    int64_t stated = onnx_attr_int(node, "rotary_embedding_dim", 0);
    if (!onnx_attr_flag(node, "do_rotary", false) || ir_failed(g))
        return;
    const expr *tokens = qkv[QUERY]->dims[TOKENS];
    const expr *turned = stated > 0 ? ir_size(g, stated) : qkv[QUERY]->dims[FEATURES];
    const expr *pairs = expr_div(g->exprs, turned, ir_size(g, 2));
    const ir_node *share = nn_positions(g, WEIR_F32, pairs, 0, 1);
    share = nn_binary(g, IR_DIV, share, nn_size_value(g, WEIR_F32, pairs));
    const ir_node *wavelengths = nn_scalar_with(g, IR_POW, 10000, share);
    const ir_node *times = nn_merge_axes(g, heads_places(g, past, tokens, TOKENS), 0, 3);
    const ir_node *angles = nn_binary(g, IR_DIV, ir_cast(g, times, WEIR_F32), wavelengths);
    const ir_node *cosines = ir_unary(g, IR_COS, angles), *sines = ir_unary(g, IR_SIN, angles);
    const ir_node *rows = nn_positions(g, WEIR_I64, tokens, 1, 2);
    for (int i = QUERY; i <= KEY; i++)
        qkv[i] = heads_rotate(node, qkv[i], cosines, sines, rows, false);
}

/* `projected` is [batch, tokens, features of all three], and `both` the past keys and values. */
static void self_attention(onnx_node *node, const ir_node *projected, const ir_node *mask,
                           const ir_node *both, const ir_node *bias, weir_dtype dtype)
{
    ir_graph *g = node->graph;
    const expr *heads = heads_attr_count(node, "num_heads"), *widths[3];
    onnx_ints stated = onnx_attr_ints(node, "qkv_hidden_sizes");
    microsoft_refuse_flag(node, "past_present_share_buffer");
    if (!onnx_has_rank(node, projected, "the input", 3, 3) ||
        (stated.count && !onnx_has_count(node, stated.count, "qkv_hidden_sizes", 3)) ||
        (both && !onnx_has_rank(node, both, "\"past\"", 5, 5)))
        return;
    for (int i = QUERY; i <= VALUE; i++)
        widths[i] = stated.count ? ir_size(g, stated.items[i])
                                 : expr_div(g->exprs, projected->dims[2], ir_size(g, 3));
    const ir_node *qkv[3], *past[2] = {0};
    heads_cut_in_three(g, projected, widths, qkv);
    for (int i = QUERY; i <= VALUE; i++)
        qkv[i] = heads_split(node, qkv[i], heads);
    if (both)
        ir_require(g, IR_EQUAL, both->dims[0], ir_size(g, 2), "\"past\" has {a} halves");
    for (int i = 0; i < 2 && both; i++)
        past[i] = nn_pick(g, both, 0, ir_size(g, i));
    rotate_by_formula(node, qkv, both ? both->dims[1 + TOKENS] : ir_size(g, 0));

    const ir_node *weights = nn_softmax(g, score_with_past(node, qkv, past, mask, bias), KEYS);
    onnx_output(node, 0, ir_cast(g, heads_weighted_values(g, weights, qkv[VALUE]), dtype));
    if (onnx_wants_output(node, 1)) {
        const ir_node *present[] = {nn_unsqueeze(g, qkv[KEY], 1), NULL};
        present[1] = nn_unsqueeze(g, qkv[VALUE], 1);
        onnx_output(node, 1, ir_cast(g, ir_concat(g, present, 2, 0), dtype));
    }
}

static void import_attention(onnx_node *node)
{
    enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS, PAST_LENGTH };
    ir_graph *g = node->graph;
    microsoft_refuse_input(node, PAST_LENGTH, "past_sequence_length");
    const ir_node *product = nn_widen(g, nn_matmul(g, node->inputs[X], node->inputs[WEIGHTS]));
    self_attention(node, microsoft_add_bias(g, product, onnx_input(node, BIAS)),
                   onnx_input(node, MASK), onnx_input(node, PAST), onnx_input(node, SCORE_BIAS),
                   node->inputs[X]->dtype);
}

static void import_quantized_attention(onnx_node *node)
{
    enum { X, WEIGHTS, BIAS, X_SCALE, WEIGHTS_SCALE, MASK, X_ZERO, WEIGHTS_ZERO, PAST };
    const ir_node *const *in = node->inputs;
    const ir_node *product = microsoft_scaled_product(
        node,
        ONNX_OPERANDS(in[X], in[WEIGHTS], onnx_input(node, X_ZERO), onnx_input(node, WEIGHTS_ZERO)),
        in[X_SCALE], in[WEIGHTS_SCALE]);
    self_attention(node, microsoft_add_bias(node->graph, product, in[BIAS]), onnx_input(node, MASK),
                   onnx_input(node, PAST), NULL, in[BIAS]->dtype);
}

/* From [batch, tokens, heads, count, features], to `count` of [batch, tokens, heads * features]. */
static void unpack_heads(onnx_node *node, const ir_node *x, int count, const ir_node **out_pieces)
{
    ir_graph *g = node->graph;
    if (onnx_has_rank(node, x, "a packed input", 5, 5))
        ir_require(g, IR_EQUAL, x->dims[3], ir_size(g, count),
                   "axis 3 of a packed input has size {a}, but must have size {b}");
    for (int i = 0; i < count; i++)
        out_pieces[i] = nn_merge_axes(g, nn_pick(g, x, 3, ir_size(g, i)), 2, 2);
}

/* Keys and values of rank 4 are from an earlier step, and have had their bias. */
static void read_heads(onnx_node *node, const ir_node *bias, const ir_node **out_qkv)
{
    ir_graph *g = node->graph;
    const expr *heads = heads_attr_count(node, "num_heads"), *widths[3];
    int last = !onnx_input(node, KEY) ? QUERY : !onnx_input(node, VALUE) ? KEY : VALUE;
    for (int i = QUERY; i <= last; i++)
        out_qkv[i] = nn_widen(g, node->inputs[i]);
    if (last != VALUE)
        unpack_heads(node, out_qkv[last], 3 - last, &out_qkv[last]);
    for (int i = QUERY; i <= VALUE; i++) {
        const ir_node *x = out_qkv[i];
        if (!onnx_has_rank(node, x, "a query, key or value", 3, i == QUERY ? 3 : 4))
            return;
        widths[i] = x->rank == 3 ? x->dims[2] : expr_mul(g->exprs, heads, x->dims[FEATURES]);
    }
    const ir_node *biases[3] = {0};
    if (bias && onnx_has_rank(node, bias, "\"bias\"", 1, 1))
        heads_cut_in_three(g, bias, widths, biases);
    for (int i = QUERY; i <= VALUE; i++)
        if (out_qkv[i]->rank == 3)
            out_qkv[i] = heads_split(node, microsoft_add_bias(g, out_qkv[i], biases[i]), heads);
}

static void import_multi_head(onnx_node *node)
{
    enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
    ir_graph *g = node->graph;
    weir_dtype dtype = node->inputs[QUERY]->dtype;
    const ir_node *qkv[3], *past[] = {onnx_input(node, PAST_KEY), onnx_input(node, PAST_VALUE)};
    microsoft_refuse_input(node, PAST_LENGTH, "past_sequence_length");
    microsoft_refuse_input(node, INDIRECTION, "cache_indirection");
    if (!past[0] != !past[1])
        onnx_invalid(node, "\"past_key\" and \"past_value\" must be given together");
    read_heads(node, onnx_input(node, BIAS), qkv);
    if (ir_failed(g))
        return;
    const ir_node *scores =
        score_with_past(node, qkv, past, onnx_input(node, MASK), onnx_input(node, SCORE_BIAS));
    const ir_node *y = heads_weighted_values(g, nn_softmax(g, scores, KEYS), qkv[VALUE]);
    const ir_node *outputs[] = {y, qkv[KEY], qkv[VALUE], scores};
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        onnx_output(node, (int)i, ir_cast(g, outputs[i], dtype));
}

/* clang-format off */
const onnx_op microsoft_attention_ops[] = {
    /* name               since  inputs */
    {"Attention",          1, {2, 7},  .import = import_attention},
    {"MultiHeadAttention", 1, {1, 10}, .import = import_multi_head},
    {"QAttention",         1, {5, 9},  .import = import_quantized_attention},
    {0},
};
/* clang-format on */
