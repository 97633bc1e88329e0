/* GroupQueryAttention, whose cache holds sequences of different lengths. */
#include "frontend/onnx/microsoft/heads.h"

#include <math.h>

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
        microsoft_refuse_input(node, KEY_SCALE + (int)i, inputs[i]);
    microsoft_refuse_flag(node, "qk_output");
    microsoft_refuse_flag(node, "kv_cache_bit_width");
    microsoft_refuse_flag(node, "sliding_window_cache");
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

static bool read_groups(onnx_node *node, const ir_node **out_qkv)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const expr *own = heads_attr_count(node, "num_heads"),
               *shared = heads_attr_count(node, "kv_num_heads");
    const expr *heads[] = {own, shared, shared}, *widths[3];
    const ir_node *x = node->inputs[QUERY];
    if (!onnx_has_rank(node, x, "the query", 3, 3))
        return false;
    const expr *features = expr_div(p, x->dims[2], expr_add(p, own, expr_scale(p, shared, 2)));
    for (int i = QUERY; i <= VALUE; i++) {
        out_qkv[i] = onnx_input(node, i);
        widths[i] = expr_mul(p, heads[i], features);
    }
    if (!out_qkv[KEY] || !out_qkv[VALUE])
        heads_cut_in_three(g, x, widths, out_qkv);
    for (int i = QUERY; i <= VALUE; i++)
        out_qkv[i] = heads_split(node, nn_widen(g, out_qkv[i]), heads[i]);
    return !ir_failed(g);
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
    t.lasts = heads_for_each_sequence(g, ir_reshape(g, node->inputs[LAST_PLACES], 1, query->dims));
    const expr *has_past = expr_if_zero(p, expr_sub(p, t.longest, count), zero, ir_size(g, 1));
    t.starts = nn_binary(g, IR_SUB, t.lasts, nn_size_value(g, WEIR_I32, expr_offset(p, count, -1)));
    t.starts = nn_binary(g, IR_MUL, t.starts, nn_size_value(g, WEIR_I32, has_past));
    t.starts = nn_with_scalar(g, IR_MAX, t.starts, 0);
    t.tokens = nn_binary(g, IR_ADD, t.starts, heads_places(g, zero, count, TOKENS));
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
    const ir_node *ages = nn_binary(g, IR_SUB, heads_places(g, start, length, TOKENS), t->starts);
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
    const ir_node *ages =
        nn_binary(g, IR_SUB, newest, heads_places(g, ir_size(g, 0), t->longest, KEYS));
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
    const ir_node *qkv[3] = {0};
    refuse_extensions(node);
    if (!read_groups(node, qkv))
        return;
    timeline t = read_timeline(node, qkv[QUERY]);

    bool interleaved = onnx_attr_flag(node, "rotary_interleaved", false);
    const ir_node *positions = onnx_input(node, POSITION_IDS);
    positions = positions ? heads_token_positions(node, positions, qkv[QUERY]->dims[TOKENS])
                          : nn_squeeze(g, t.tokens, 1u << HEADS | 1u << FEATURES);
    for (int i = QUERY; i <= KEY && onnx_attr_flag(node, "do_rotary", false); i++)
        qkv[i] = heads_rotate(node, qkv[i], onnx_input(node, COSINES), onnx_input(node, SINES),
                              positions, interleaved);
    for (int i = KEY; i <= VALUE; i++) {
        const ir_node *cache = extend_cache(node, &t, onnx_input(node, PAST_KEY + i - KEY), qkv[i]);
        onnx_output(node, i, ir_cast(g, cache, dtype));
        qkv[i] = nn_slice_axis(g, cache, TOKENS, ir_size(g, 0), t.longest, 1);
    }
    const ir_node *scores = visible_scores(node, &t, heads_scores(node, qkv[QUERY], qkv[KEY]));
    const ir_node *y = heads_weighted_values(g, softmax_with_sinks(node, scores), qkv[VALUE]);
    onnx_output(node, 0, ir_cast(g, y, dtype));
}

/* clang-format off */
const onnx_op microsoft_group_query_ops[] = {
    {"GroupQueryAttention", 1, {1, COUNTS + 1}, .import = import_group_query},
    {0},
};
/* clang-format on */
