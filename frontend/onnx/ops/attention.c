/* Attention and rotary position embedding. */
#include "frontend/onnx/node.h"

#include <math.h>

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };
enum { HEADS = 1, TOKENS = 2, FEATURES = 3 };

/* [batch, heads, tokens, features], from that or from [batch, tokens, heads * features]. */
static const ir_node *split_heads(onnx_node *node, const ir_node *x, const char *head_count)
{
    ir_graph *g = node->graph;
    onnx_attr_ignore(node, head_count);
    if (!onnx_has_rank(node, x, "an input", 3, 4) || x->rank == 4)
        return x;
    const expr *heads = ir_size(g, onnx_attr_required(node, head_count, 1, INT32_MAX));
    const expr *split[] = {heads, expr_div(g->exprs, x->dims[2], heads)};
    return nn_move_axis(g, nn_reshape_axes(g, x, 2, 1, split, 2), 2, HEADS);
}

static const ir_node *merge_heads(ir_graph *g, const ir_node *y, const ir_node *like)
{
    return like->rank == 4 ? y : nn_merge_axes(g, nn_move_axis(g, y, HEADS, 2), 2, 2);
}

/* The keys or values, after those of the past, and repeated for the query heads that share them. */
static const ir_node *memory(onnx_node *node, int index, const ir_node *query)
{
    ir_graph *g = node->graph;
    const ir_node *all = split_heads(node, node->inputs[index], "kv_num_heads");
    const ir_node *past = onnx_input(node, index + PAST_KEY - KEY);
    if (past)
        all = ir_concat(g, (const ir_node *[]){past, all}, 2, TOKENS);
    onnx_output(node, index, all);
    if (ir_failed(g))
        return all;
    const expr *sharing = expr_div(g->exprs, query->dims[HEADS], all->dims[HEADS]);
    return nn_repeat(g, ir_cast(g, all, query->dtype), HEADS, sharing, true);
}

static const ir_node *keep_where(ir_graph *g, const ir_node *allowed, const ir_node *scores)
{
    return ir_select(g, nn_broadcast_like(g, allowed, scores), scores,
                     ir_full_like(g, scores, -INFINITY));
}

/* A mask that is too short hides the keys that it does not reach. */
static const ir_node *apply_mask(onnx_node *node, const ir_node *scores, const ir_node *mask)
{
    ir_graph *g = node->graph;
    if (!onnx_has_rank(node, mask, "\"attn_mask\"", 1, 4))
        return scores;
    bool is_bool = mask->dtype == WEIR_BOOL;
    const expr *keys = scores->dims[3],
               *missing = expr_sub(g->exprs, keys, mask->dims[mask->rank - 1]);
    mask = is_bool ? mask : ir_cast(g, mask, scores->dtype);
    mask = nn_pad_axis(g, mask, mask->rank - 1, ir_scalar(g, mask->dtype, is_bool ? 0 : -INFINITY),
                       ir_size(g, 0), missing);
    return is_bool ? keep_where(g, mask, scores)
                   : ir_binary(g, IR_ADD, scores, nn_broadcast_like(g, mask, scores));
}

/* Editions of ONNX disagree about the combinations that are refused here. */
static const ir_node *masked_scores(onnx_node *node, const ir_node *scores)
{
    ir_graph *g = node->graph;
    const ir_node *mask = onnx_input(node, MASK), *past = onnx_input(node, PAST_KEY);
    const ir_node *key_counts = onnx_input(node, KEY_COUNTS);
    bool causal = onnx_attr_flag(node, "is_causal", false);
    float cap = onnx_attr_float(node, "softcap", 0);
    if (cap > 0 && (mask || causal || key_counts))
        onnx_unsupported(node, "\"softcap\" is not supported together with a mask");
    if (causal && key_counts)
        onnx_unsupported(node, "\"is_causal\" is not supported together with \"nonpad_kv_seqlen\"");
    if (ir_failed(g))
        return scores;

    const ir_node *keys = ir_iota(g, scores->dims[3]);
    const ir_node *queries = onnx_positions(g, WEIR_I64, scores->dims[2], 0, 2);
    if (cap > 0)
        scores = nn_with_scalar(g, IR_MUL,
                                ir_unary(g, IR_TANH, nn_with_scalar(g, IR_DIV, scores, cap)), cap);
    if (mask)
        scores = apply_mask(node, scores, mask);
    if (past)
        queries = nn_binary(g, IR_ADD, queries, nn_size_value(g, WEIR_I64, past->dims[TOKENS]));
    if (causal)
        scores = keep_where(g, nn_binary(g, IR_LE, keys, queries), scores);
    if (key_counts && onnx_has_rank(node, key_counts, "\"nonpad_kv_seqlen\"", 1, 1))
        scores = keep_where(
            g, nn_binary(g, IR_LT, keys, nn_unsqueeze(g, key_counts, nn_axis_range(1, 4))), scores);
    return scores;
}

static const ir_node *attention(onnx_node *node, const ir_node *x)
{
    enum { RAW_SCORES = 0, PROBABILITIES = 3 };
    ir_graph *g = node->graph;
    int64_t shown = onnx_attr_int(node, "qk_matmul_output_mode", RAW_SCORES);
    if (onnx_wants_output(node, 3) && shown != RAW_SCORES && shown != PROBABILITIES)
        onnx_unsupported(node, "\"qk_matmul_output_mode\" is supported only as 0 or 3");
    bool wants_f64 = onnx_attr_dtype(node, "softmax_precision", WEIR_F32) == WEIR_F64;
    const ir_node *query = split_heads(node, x, "q_num_heads");
    const ir_node *key = memory(node, KEY, query), *value = memory(node, VALUE, query);
    if (ir_failed(g))
        return x;

    const ir_node *width = nn_size_value(g, x->dtype, query->dims[FEATURES]);
    const ir_node *scale = onnx_attr(node, "scale", ONNX_FLOAT)
                               ? ir_scalar(g, x->dtype, onnx_attr_float(node, "scale", 1))
                               : nn_scalar_with(g, IR_DIV, 1, ir_unary(g, IR_SQRT, width));
    const ir_node *scores =
        nn_binary(g, IR_MUL, nn_matmul(g, query, nn_move_axis(g, key, TOKENS, FEATURES)), scale);
    const ir_node *masked = masked_scores(node, scores);
    const ir_node *weights =
        ir_cast(g, nn_softmax(g, wants_f64 ? ir_cast(g, masked, WEIR_F64) : masked, 3), x->dtype);
    if (onnx_input(node, MASK) ||
        onnx_input(node, KEY_COUNTS)) { /* a query that sees no key gives 0 */
        const ir_node *blind =
            nn_with_scalar(g, IR_EQ, ir_reduce(g, masked, IR_MAX, 1u << 3), -INFINITY);
        weights = nn_select(g, nn_unsqueeze(g, blind, 1u << 3), ir_scalar(g, x->dtype, 0), weights);
    }
    onnx_output(node, 3,
                ir_cast(g, shown == RAW_SCORES ? scores : weights, node->inputs[QUERY]->dtype));
    return merge_heads(g, nn_matmul(g, weights, value), x);
}

/* The cosines or sines, as [batch, 1, tokens, pairs]. */
static const ir_node *rotation_table(onnx_node *node, int index, const expr *pairs)
{
    ir_graph *g = node->graph;
    const ir_node *table = nn_widen(g, node->inputs[index]), *positions = onnx_input(node, 3);
    if (positions && onnx_has_rank(node, table, "the cache", 2, 2))
        table = nn_take(g, table, positions, 0);
    if (!onnx_has_rank(node, table, "the cache at each position", 3, 3))
        return table;
    ir_require(g, IR_EQUAL, table->dims[2], pairs, "the cache has {a} angles, but {b} are needed");
    return nn_unsqueeze(g, table, 1u << HEADS);
}

static const ir_node *rotary_embedding(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const ir_node *heads = split_heads(node, x, "num_heads");
    bool interleaved = onnx_attr_flag(node, "interleaved", false);
    int64_t stated = onnx_attr_int(node, "rotary_embedding_dim", 0);
    if (ir_failed(g))
        return x;
    const expr *width = heads->dims[FEATURES], *turned = stated > 0 ? ir_size(g, stated) : width;
    const expr *pairs = expr_div(p, turned, ir_size(g, 2));
    ir_require(g, IR_AT_MOST, turned, width, "cannot rotate {a} of {b} features");
    ir_require(g, IR_EQUAL, turned, expr_scale(p, pairs, 2), "cannot rotate {a} features in pairs");

    const ir_node *real = nn_slice_axis(g, heads, FEATURES, ir_size(g, 0), pairs, 1 + interleaved);
    const ir_node *imaginary = nn_slice_axis(
        g, heads, FEATURES, interleaved ? ir_size(g, 1) : pairs, pairs, 1 + interleaved);
    const ir_node *cosine = nn_broadcast_like(g, rotation_table(node, 1, pairs), real);
    const ir_node *sine = nn_broadcast_like(g, rotation_table(node, 2, pairs), real);
    const ir_node *parts[2];
    for (int i = 0; i < 2; i++) {
        const ir_node *first = ir_binary(g, IR_MUL, real, i ? sine : cosine);
        const ir_node *second = ir_binary(g, IR_MUL, imaginary, i ? cosine : sine);
        parts[i] = nn_unsqueeze(g, ir_binary(g, i ? IR_ADD : IR_SUB, first, second),
                                1u << (FEATURES + interleaved));
    }
    parts[0] = nn_merge_axes(g, ir_concat(g, parts, 2, FEATURES + interleaved), FEATURES, 2);
    parts[1] = nn_slice_axis(g, heads, FEATURES, turned, expr_sub(p, width, turned), 1);
    return merge_heads(g, ir_concat(g, parts, 2, FEATURES), x);
}

/* clang-format off */
const onnx_op onnx_attention_ops[] = {
    /* name           since  inputs */
    {"Attention",       23, {3, 7}, onnx_import_formula, .formula = attention},
    {"RotaryEmbedding", 23, {3, 4}, onnx_import_formula, .formula = rotary_embedding},
    {0},
};
/* clang-format on */
