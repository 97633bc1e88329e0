/* Attention in its three forms, and rotary position embedding. Within this file, queries, keys and
 * values are [batch, heads, tokens, features], and scores are [batch, heads, queries, keys]. */
#include "frontend/onnx/microsoft/microsoft.h"

#include <float.h>
#include <math.h>

enum { QUERY, KEY, VALUE };
enum { BATCH, HEADS, TOKENS, FEATURES, KEYS = FEATURES };

/* ---- Shared steps ------------------------------------------------------------------------- */

static void refuse_input(onnx_node *node, int index, const char *name)
{
    if (onnx_input(node, index))
        onnx_unsupported(node, "input \"%s\" is not supported", name);
}

static void refuse_flag(onnx_node *node, const char *name)
{
    if (onnx_attr_flag(node, name, false))
        onnx_unsupported(node, "attribute \"%s\" is supported only as 0", name);
}

static const expr *head_count(onnx_node *node, const char *name)
{
    return ir_size(node->graph, onnx_attr_required(node, name, 1, INT32_MAX));
}

/* From [batch, tokens, heads * features]. */
static const ir_node *split_heads(onnx_node *node, const ir_node *x, const expr *heads)
{
    ir_graph *g = node->graph;
    if (!onnx_has_rank(node, x, "a query, key or value", 3, 3))
        return x;
    const expr *split[] = {heads, expr_div(g->exprs, x->dims[2], heads)};
    ir_require(g, IR_EQUAL, x->dims[2], expr_product(g->exprs, split, 2),
               "{a} features do not divide into equal heads");
    return nn_move_axis(g, nn_reshape_axes(g, x, 2, 1, split, 2), 2, HEADS);
}

/* Cuts the last axis into three pieces of these widths. */
static void cut_in_three(ir_graph *g, const ir_node *x, const expr *const *widths,
                         const ir_node **out_pieces)
{
    const expr *start = ir_size(g, 0);
    const expr *total = expr_add(g->exprs, expr_add(g->exprs, widths[0], widths[1]), widths[2]);
    ir_require(g, IR_EQUAL, x->dims[x->rank - 1], total,
               "queries, keys and values have {a} features together, but must have {b}");
    for (int i = QUERY; i <= VALUE; i++) {
        out_pieces[i] = nn_slice_axis(g, x, x->rank - 1, start, widths[i], 1);
        start = expr_add(g->exprs, start, widths[i]);
    }
}

/* a by b, where neighbouring heads of `a` share each head of `b`, which is not repeated. */
static const ir_node *grouped_product(ir_graph *g, const ir_node *a, const ir_node *b)
{
    if (ir_failed(g))
        return a;
    const expr *sharing = expr_div(g->exprs, a->dims[HEADS], b->dims[HEADS]);
    const expr *grouped[] = {b->dims[HEADS], expr_mul(g->exprs, sharing, a->dims[TOKENS])};
    const ir_node *product = ir_matmul(g, nn_reshape_axes(g, a, HEADS, 2, grouped, 2), b);
    return nn_reshape_axes(g, product, HEADS, 2, a->dims + HEADS, 2);
}

static const ir_node *scaled_scores(onnx_node *node, const ir_node *query, const ir_node *key)
{
    ir_graph *g = node->graph;
    float stated = onnx_attr_float(node, "scale", 0);
    if (ir_failed(g))
        return query;
    const ir_node *width = nn_size_value(g, query->dtype, query->dims[FEATURES]);
    const ir_node *scale = stated != 0 ? ir_scalar(g, query->dtype, stated)
                                       : nn_scalar_with(g, IR_DIV, 1, ir_unary(g, IR_SQRT, width));
    const ir_node *scores = grouped_product(g, query, nn_move_axis(g, key, TOKENS, FEATURES));
    return nn_binary(g, IR_MUL, scores, scale);
}

/* As [batch, tokens, heads * features]. */
static const ir_node *weighted_values(ir_graph *g, const ir_node *weights, const ir_node *value)
{
    return nn_merge_axes(g, nn_move_axis(g, grouped_product(g, weights, value), HEADS, 2), 2, 2);
}

/* `start`, `start` + 1, ... as i32, along one of four axes. */
static const ir_node *places(ir_graph *g, const expr *start, const expr *count, int axis)
{
    const ir_node *steps = onnx_positions(g, WEIR_I32, count, axis, 4);
    return nn_binary(g, IR_ADD, steps, nn_size_value(g, WEIR_I32, start));
}

/* A vector with an entry for each sequence, as i32 along the first of four axes. */
static const ir_node *for_each_sequence(ir_graph *g, const ir_node *vector)
{
    return nn_unsqueeze(g, ir_cast(g, vector, WEIR_I32), nn_axis_range(1, 4));
}

/* Turns the leading features of each head by the angles at `positions`, [batch or 1, tokens]. */
static const ir_node *rotate(onnx_node *node, const ir_node *x, const ir_node *cosines,
                             const ir_node *sines, const ir_node *positions, bool interleaved)
{
    if (!cosines || !sines)
        return onnx_invalid(node, "\"cos_cache\" or \"sin_cache\" is missing");
    if (!onnx_has_rank(node, cosines, "\"cos_cache\"", 2, 2))
        return x;
    if (!expr_is_constant(cosines->dims[1]))
        return onnx_unsupported(node, "\"cos_cache\" must have a fixed width");
    double turned = 2 * (double)cosines->dims[1]->value;
    return onnx_apply(node, "RotaryEmbedding", ONNX_OPERANDS(x, cosines, sines, positions),
                      ONNX_SETTINGS({"interleaved", ONNX_INT, interleaved},
                                    {"rotary_embedding_dim", ONNX_INT, turned}));
}

/* One position for the whole batch is that of its first token. */
static const ir_node *token_positions(onnx_node *node, const ir_node *given, const expr *tokens)
{
    ir_graph *g = node->graph;
    if (given->rank == 2)
        return given;
    const ir_node *first = ir_cast(g, ir_reshape(g, given, 0, NULL), WEIR_I64);
    return nn_binary(g, IR_ADD, onnx_positions(g, WEIR_I64, tokens, 1, 2), first);
}

static const ir_node *rotary_embedding(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *cosines = node->inputs[2], *heads = x;
    refuse_flag(node, "is_packed_batching");
    if (onnx_attr_float(node, "scale", 1) != 1)
        onnx_unsupported(node, "attribute \"scale\" is supported only as 1");
    if (!onnx_has_rank(node, x, "the input", 3, 4) ||
        !onnx_has_rank(node, cosines, "\"cos_cache\"", 2, 2))
        return x;
    const expr *turned = expr_scale(g->exprs, cosines->dims[1], 2);
    int64_t stated = onnx_attr_int(node, "rotary_embedding_dim", 0);
    if (stated)
        ir_require(g, IR_EQUAL, ir_size(g, stated), turned,
                   "\"rotary_embedding_dim\" is {a}, but the cache turns {b} features");
    bool has_count = onnx_attr_flag(node, "num_heads", false);
    if (x->rank == 3)
        heads = split_heads(node, x,
                            has_count ? head_count(node, "num_heads")
                                      : expr_div(g->exprs, x->dims[2], turned));
    const ir_node *positions = token_positions(node, node->inputs[1], x->dims[x->rank - 2]);
    const ir_node *y = rotate(node, heads, cosines, node->inputs[3], positions,
                              onnx_attr_flag(node, "interleaved", false));
    return x->rank == 4 ? y : nn_merge_axes(g, nn_move_axis(g, y, HEADS, 2), 2, 2);
}

/* ---- Attention and MultiHeadAttention ----------------------------------------------------- */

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
    const ir_node *ends = for_each_sequence(g, nn_slice_axis(g, bounds, 0, zero, batch, 1));
    const ir_node *starts = for_each_sequence(g, nn_slice_axis(g, bounds, 0, offset, batch, 1));
    const ir_node *has_starts = nn_size_value(g, WEIR_I32, expr_min(p, offset, ir_size(g, 1)));
    const ir_node *keys = places(g, zero, scores->dims[KEYS], KEYS);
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
        const ir_node *own = places(g, expr_if_zero(g->exprs, others, keys, past), queries, TOKENS);
        const ir_node *seen = nn_binary(g, IR_LE, places(g, ir_size(g, 0), keys, KEYS), own);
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
    const ir_node *scores = scaled_scores(node, qkv[QUERY], qkv[KEY]);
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
    const ir_node *share = onnx_positions(g, WEIR_F32, pairs, 0, 1);
    share = nn_binary(g, IR_DIV, share, nn_size_value(g, WEIR_F32, pairs));
    const ir_node *wavelengths = nn_scalar_with(g, IR_POW, 10000, share);
    const ir_node *times = nn_merge_axes(g, places(g, past, tokens, TOKENS), 0, 3);
    const ir_node *angles = nn_binary(g, IR_DIV, ir_cast(g, times, WEIR_F32), wavelengths);
    const ir_node *cosines = ir_unary(g, IR_COS, angles), *sines = ir_unary(g, IR_SIN, angles);
    const ir_node *rows = onnx_positions(g, WEIR_I64, tokens, 1, 2);
    for (int i = QUERY; i <= KEY; i++)
        qkv[i] = rotate(node, qkv[i], cosines, sines, rows, false);
}

/* `projected` is [batch, tokens, features of all three], and `both` the past keys and values. */
static void self_attention(onnx_node *node, const ir_node *projected, const ir_node *mask,
                           const ir_node *both, const ir_node *bias, weir_dtype dtype)
{
    ir_graph *g = node->graph;
    const expr *heads = head_count(node, "num_heads"), *widths[3];
    onnx_ints stated = onnx_attr_ints(node, "qkv_hidden_sizes");
    refuse_flag(node, "past_present_share_buffer");
    if (!onnx_has_rank(node, projected, "the input", 3, 3) ||
        (stated.count && !onnx_has_count(node, stated.count, "qkv_hidden_sizes", 3)) ||
        (both && !onnx_has_rank(node, both, "\"past\"", 5, 5)))
        return;
    for (int i = QUERY; i <= VALUE; i++)
        widths[i] = stated.count ? ir_size(g, stated.items[i])
                                 : expr_div(g->exprs, projected->dims[2], ir_size(g, 3));
    const ir_node *qkv[3], *past[2] = {0};
    cut_in_three(g, projected, widths, qkv);
    for (int i = QUERY; i <= VALUE; i++)
        qkv[i] = split_heads(node, qkv[i], heads);
    if (both)
        ir_require(g, IR_EQUAL, both->dims[0], ir_size(g, 2), "\"past\" has {a} halves");
    for (int i = 0; i < 2 && both; i++)
        past[i] = nn_pick(g, both, 0, ir_size(g, i));
    rotate_by_formula(node, qkv, both ? both->dims[1 + TOKENS] : ir_size(g, 0));

    const ir_node *weights = nn_softmax(g, score_with_past(node, qkv, past, mask, bias), KEYS);
    onnx_output(node, 0, ir_cast(g, weighted_values(g, weights, qkv[VALUE]), dtype));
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
    refuse_input(node, PAST_LENGTH, "past_sequence_length");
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
    const expr *heads = head_count(node, "num_heads"), *widths[3];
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
        cut_in_three(g, bias, widths, biases);
    for (int i = QUERY; i <= VALUE; i++)
        if (out_qkv[i]->rank == 3)
            out_qkv[i] = split_heads(node, microsoft_add_bias(g, out_qkv[i], biases[i]), heads);
}

static void import_multi_head(onnx_node *node)
{
    enum { BIAS = 3, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
    ir_graph *g = node->graph;
    weir_dtype dtype = node->inputs[QUERY]->dtype;
    const ir_node *qkv[3], *past[] = {onnx_input(node, PAST_KEY), onnx_input(node, PAST_VALUE)};
    refuse_input(node, PAST_LENGTH, "past_sequence_length");
    refuse_input(node, INDIRECTION, "cache_indirection");
    if (!past[0] != !past[1])
        onnx_invalid(node, "\"past_key\" and \"past_value\" must be given together");
    read_heads(node, onnx_input(node, BIAS), qkv);
    if (ir_failed(g))
        return;
    const ir_node *scores =
        score_with_past(node, qkv, past, onnx_input(node, MASK), onnx_input(node, SCORE_BIAS));
    const ir_node *y = weighted_values(g, nn_softmax(g, scores, KEYS), qkv[VALUE]);
    const ir_node *outputs[] = {y, qkv[KEY], qkv[VALUE], scores};
    for (size_t i = 0; i < COUNT_OF(outputs); i++)
        onnx_output(node, (int)i, ir_cast(g, outputs[i], dtype));
}

/* ---- GroupQueryAttention ------------------------------------------------------------------ */

enum { PAST_KEY = 3, PAST_VALUE, LAST_PLACES, TOTAL_LENGTH, COSINES, SINES, POSITION_IDS };
enum { SCORE_BIAS = POSITION_IDS + 1, SINKS, KEY_SCALE, VALUE_SCALE, QUERY_NORM, KEY_NORM, COUNTS };

/* Where this step's tokens lie in the cache. The tensors have four axes. */
typedef struct timeline {
    const expr *longest;   /* of the sequences, counting the new tokens */
    const ir_node *starts; /* of each sequence's new tokens */
    const ir_node *lasts;  /* the place of each sequence's last token */
    const ir_node *tokens; /* the place of each new token */
} timeline;

static void refuse_extensions(onnx_node *node)
{
    static const char *const inputs[] = {"k_scale", "v_scale", "q_norm_weight", "k_norm_weight",
                                         "query_seqlens"};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        refuse_input(node, KEY_SCALE + (int)i, inputs[i]);
    refuse_flag(node, "qk_output");
    refuse_flag(node, "kv_cache_bit_width");
    refuse_flag(node, "sliding_window_cache");
    onnx_attr_choice(node, "k_quant_type", "NONE");
    onnx_attr_choice(node, "v_quant_type", "NONE");
    onnx_attr_ignore(node, "qk_norm_epsilon"); /* these are for inputs that are refused */
    onnx_attr_ignore(node, "q_norm_epsilon");
    onnx_attr_ignore(node, "k_norm_epsilon");
    if (!onnx_attr_flag(node, "causal", true))
        onnx_unsupported(node, "attribute \"causal\" is supported only as 1");
    if (!onnx_input(node, LAST_PLACES) || !onnx_input(node, TOTAL_LENGTH))
        onnx_invalid(node, "\"seqlens_k\" or \"total_sequence_length\" is missing");
}

static void read_groups(onnx_node *node, const ir_node **out_qkv)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const expr *own = head_count(node, "num_heads"), *shared = head_count(node, "kv_num_heads");
    const expr *heads[] = {own, shared, shared}, *widths[3];
    const ir_node *x = node->inputs[QUERY];
    if (!onnx_has_rank(node, x, "the query", 3, 3))
        return;
    const expr *features = expr_div(p, x->dims[2], expr_add(p, own, expr_scale(p, shared, 2)));
    for (int i = QUERY; i <= VALUE; i++) {
        out_qkv[i] = onnx_input(node, i);
        widths[i] = expr_mul(p, heads[i], features);
    }
    if (!out_qkv[KEY] || !out_qkv[VALUE])
        cut_in_three(g, x, widths, out_qkv);
    for (int i = QUERY; i <= VALUE; i++)
        out_qkv[i] = split_heads(node, nn_widen(g, out_qkv[i]), heads[i]);
}

/* A step as long as the longest sequence is a first prompt, in which shorter ones are padded. */
static timeline read_timeline(onnx_node *node, const ir_node *query)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const char *name = "total_sequence_length";
    const expr *count = query->dims[TOKENS], *zero = ir_size(g, 0);
    const expr *stated = onnx_integer(node, onnx_scalar_input(node, TOTAL_LENGTH, name));
    timeline t = {.longest = onnx_dim_from(node, stated, name)};
    ir_require(g, IR_AT_MOST, count, t.longest, "there are {a} new tokens, but {b} in all");
    t.lasts = for_each_sequence(g, ir_reshape(g, node->inputs[LAST_PLACES], 1, query->dims));
    const expr *has_past = expr_if_zero(p, expr_sub(p, t.longest, count), zero, ir_size(g, 1));
    t.starts = nn_binary(g, IR_SUB, t.lasts, nn_size_value(g, WEIR_I32, expr_offset(p, count, -1)));
    t.starts = nn_binary(g, IR_MUL, t.starts, nn_size_value(g, WEIR_I32, has_past));
    t.starts = nn_with_scalar(g, IR_MAX, t.starts, 0);
    t.tokens = nn_binary(g, IR_ADD, t.starts, places(g, zero, count, TOKENS));
    return t;
}

/* The past, then the new tokens, then zeros. It is no shorter than the past's buffer. */
static const ir_node *extend_cache(onnx_node *node, const timeline *t, const ir_node *past,
                                   const ir_node *fresh)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    if (ir_failed(g) || (past && !onnx_has_rank(node, past, "the past", 4, 4)))
        return fresh;
    const expr *length = past ? expr_max(p, past->dims[TOKENS], t->longest) : t->longest;
    const expr *dims[] = {fresh->dims[BATCH], fresh->dims[HEADS], length, fresh->dims[FEATURES]};
    const expr *start = ir_size(g, 0), *count = fresh->dims[TOKENS];
    const ir_node *zero = ir_scalar(g, fresh->dtype, 0);
    const ir_node *ages = nn_binary(g, IR_SUB, places(g, start, length, TOKENS), t->starts);
    const ir_node *rows =
        nn_binary(g, IR_MIN, nn_with_scalar(g, IR_MAX, ages, 0), nn_size_value(g, WEIR_I32, count));
    fresh = nn_pad_axis(g, fresh, TOKENS, zero, start, ir_size(g, 1));
    fresh = ir_gather(g, fresh, ir_broadcast(g, rows, 4, dims), TOKENS);
    past = past ? nn_pad_axis(g, nn_widen(g, past), TOKENS, zero, start,
                              expr_sub(p, length, past->dims[TOKENS]))
                : zero;
    return nn_select(g, nn_with_scalar(g, IR_LT, ages, 0), past, fresh);
}

static const ir_node *visible_scores(onnx_node *node, const timeline *t, const ir_node *scores)
{
    ir_graph *g = node->graph;
    const ir_node *bias = onnx_input(node, SCORE_BIAS);
    float cap = onnx_attr_float(node, "softcap", 0);
    int64_t window = onnx_attr_int(node, "local_window_size", -1);
    if (cap > 0) {
        scores = ir_unary(g, IR_TANH, nn_with_scalar(g, IR_DIV, scores, cap));
        scores = nn_with_scalar(g, IR_MUL, scores, cap);
    }
    if (bias && onnx_has_rank(node, bias, "\"attention_bias\"", 4, 4)) {
        ir_require(g, IR_AT_MOST, t->longest, bias->dims[KEYS],
                   "there are {a} keys, but \"attention_bias\" is for {b}");
        bias = nn_slice_axis(g, bias, KEYS, ir_size(g, 0), t->longest, 1);
        scores = microsoft_add_bias(g, scores, bias);
    }
    const ir_node *newest = nn_binary(g, IR_MIN, t->tokens, t->lasts);
    const ir_node *ages = nn_binary(g, IR_SUB, newest, places(g, ir_size(g, 0), t->longest, KEYS));
    const ir_node *seen = nn_scalar_with(g, IR_LE, 0, ages);
    if (window >= 0)
        seen = ir_binary(g, IR_AND, seen, nn_with_scalar(g, IR_LT, ages, (double)window));
    return nn_select(g, seen, scores, ir_scalar(g, scores->dtype, -INFINITY));
}

/* A sink is one more score in each row, for a key whose value is zero. */
static const ir_node *softmax_with_sinks(onnx_node *node, const ir_node *scores)
{
    ir_graph *g = node->graph;
    const ir_node *sinks = onnx_input(node, SINKS);
    bool smooth = onnx_attr_int(node, "smooth_softmax", 0) == 1;
    if (ir_failed(g) || (!sinks && !smooth))
        return nn_softmax(g, scores, KEYS);
    const ir_node *top = nn_unsqueeze(g, ir_reduce(g, scores, IR_MAX, 1u << KEYS), 1u << KEYS);
    sinks = sinks ? nn_broadcast_along(g, nn_widen(g, sinks), HEADS, top) : ir_full_like(g, top, 0);
    top = ir_binary(g, IR_MAX, top, sinks);
    const ir_node *powers = ir_unary(g, IR_EXP, nn_binary(g, IR_SUB, scores, top));
    const ir_node *sum = nn_unsqueeze(g, ir_reduce(g, powers, IR_ADD, 1u << KEYS), 1u << KEYS);
    sum = ir_binary(g, IR_ADD, sum, ir_unary(g, IR_EXP, ir_binary(g, IR_SUB, sinks, top)));
    return nn_binary(g, IR_DIV, powers, sum);
}

static void import_group_query(onnx_node *node)
{
    ir_graph *g = node->graph;
    weir_dtype dtype = node->inputs[QUERY]->dtype;
    const ir_node *qkv[3];
    refuse_extensions(node);
    read_groups(node, qkv);
    if (ir_failed(g))
        return;
    timeline t = read_timeline(node, qkv[QUERY]);

    bool interleaved = onnx_attr_flag(node, "rotary_interleaved", false);
    const ir_node *positions = onnx_input(node, POSITION_IDS);
    positions = positions ? token_positions(node, positions, qkv[QUERY]->dims[TOKENS])
                          : nn_squeeze(g, t.tokens, 1u << HEADS | 1u << FEATURES);
    for (int i = QUERY; i <= KEY && onnx_attr_flag(node, "do_rotary", false); i++)
        qkv[i] = rotate(node, qkv[i], onnx_input(node, COSINES), onnx_input(node, SINES), positions,
                        interleaved);
    for (int i = KEY; i <= VALUE; i++) {
        const ir_node *cache = extend_cache(node, &t, onnx_input(node, PAST_KEY + i - KEY), qkv[i]);
        onnx_output(node, i, ir_cast(g, cache, dtype));
        qkv[i] = nn_slice_axis(g, cache, TOKENS, ir_size(g, 0), t.longest, 1);
    }
    const ir_node *scores = visible_scores(node, &t, scaled_scores(node, qkv[QUERY], qkv[KEY]));
    const ir_node *y = weighted_values(g, softmax_with_sinks(node, scores), qkv[VALUE]);
    onnx_output(node, 0, ir_cast(g, y, dtype));
}

/* clang-format off */
const onnx_op microsoft_attention_ops[] = {
    /* name                since  inputs */
    {"Attention",           1, {2, 7},  .import = import_attention},
    {"GroupQueryAttention", 1, {1, COUNTS + 1}, .import = import_group_query},
    {"MultiHeadAttention",  1, {1, 10}, .import = import_multi_head},
    {"QAttention",          1, {5, 9},  .import = import_quantized_attention},
    {"RotaryEmbedding",     1, {4, 4},  onnx_import_formula, .formula = rotary_embedding},
    {0},
};
/* clang-format on */
