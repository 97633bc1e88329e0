/* Attention and rotary position embedding. */
#include "frontend/onnx/node.h"
#include "ir/nn_sample.h"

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

/* Keys or values, repeated for the query heads that share them. */
static const ir_node *shared_by(ir_graph *g, const ir_node *x, const ir_node *query)
{
    if (ir_failed(g))
        return x;
    const expr *sharing = expr_div(g->exprs, query->dims[HEADS], x->dims[HEADS]);
    return nn_repeat(g, ir_cast(g, x, query->dtype), HEADS, sharing, true);
}

/* The same, after those of the past. */
static const ir_node *memory(onnx_node *node, int index, const ir_node *query)
{
    ir_graph *g = node->graph;
    const ir_node *all = split_heads(node, node->inputs[index], "kv_num_heads");
    const ir_node *past = onnx_input(node, index + PAST_KEY - KEY);
    if (past)
        all = ir_concat(g, (const ir_node *[]){past, all}, 2, TOKENS);
    onnx_output(node, index, all);
    return shared_by(g, all, query);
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

/* i64[batch or 1, 1, queries, keys]: how far each key lies before each query. The queries follow
 * the past, or are the last of the keys that are not padding. */
static const ir_node *key_ages(onnx_node *node, const ir_node *scores, const ir_node *key_counts)
{
    ir_graph *g = node->graph;
    const ir_node *past = onnx_input(node, PAST_KEY);
    const ir_node *queries = nn_positions(g, WEIR_I64, scores->dims[2], 0, 2);
    if (past) {
        queries = nn_binary(g, IR_ADD, queries, nn_size_value(g, WEIR_I64, past->dims[TOKENS]));
    } else if (key_counts) {
        queries = nn_binary(g, IR_SUB, queries, nn_size_value(g, WEIR_I64, scores->dims[2]));
        queries = nn_binary(g, IR_ADD, queries, key_counts);
    }
    return nn_binary(g, IR_SUB, queries, ir_iota(g, scores->dims[3]));
}

/* How many keys a query sees on one side of its own; -1 for all. */
static int64_t reach(onnx_node *node, const char *name)
{
    return onnx_attr(node, name, ONNX_INT) ? onnx_attr_required(node, name, -1, INT64_MAX) : -1;
}

static const ir_node *masked(onnx_node *node, const ir_node *scores)
{
    ir_graph *g = node->graph;
    const ir_node *key_counts = onnx_input(node, KEY_COUNTS);
    int64_t left = reach(node, "left_window_size"), right = reach(node, "right_window_size");
    if (onnx_attr_flag(node, "is_causal", false))
        right = 0;
    if (key_counts && onnx_has_rank(node, key_counts, "\"nonpad_kv_seqlen\"", 1, 1))
        key_counts = nn_unsqueeze(g, key_counts, nn_axis_range(1, 4));
    if (ir_failed(g))
        return scores;

    const ir_node *keys = ir_iota(g, scores->dims[3]), *ages = key_ages(node, scores, key_counts);
    if (onnx_input(node, MASK))
        scores = apply_mask(node, scores, node->inputs[MASK]);
    if (left >= 0)
        scores = keep_where(g, nn_with_scalar(g, IR_LE, ages, (double)left), scores);
    if (right >= 0)
        scores = keep_where(g, nn_scalar_with(g, IR_LE, (double)-right, ages), scores);
    return key_counts ? keep_where(g, nn_binary(g, IR_LT, keys, key_counts), scores) : scores;
}

static const ir_node *capped(onnx_node *node, const ir_node *scores)
{
    ir_graph *g = node->graph;
    float cap = onnx_attr_float(node, "softcap", 0);
    if (cap <= 0)
        return scores;
    return nn_with_scalar(g, IR_MUL, ir_unary(g, IR_TANH, nn_with_scalar(g, IR_DIV, scores, cap)),
                          cap);
}

static const ir_node *scaled_scores(onnx_node *node, const ir_node *query, const ir_node *key)
{
    ir_graph *g = node->graph;
    const ir_node *width = nn_size_value(g, query->dtype, query->dims[FEATURES]);
    const ir_node *scale = onnx_attr(node, "scale", ONNX_FLOAT)
                               ? ir_scalar(g, query->dtype, onnx_attr_float(node, "scale", 1))
                               : nn_scalar_with(g, IR_DIV, 1, ir_unary(g, IR_SQRT, width));
    return nn_binary(g, IR_MUL, nn_matmul(g, query, nn_move_axis(g, key, TOKENS, FEATURES)), scale);
}

/* A query that sees no key gives 0. */
static const ir_node *zero_if_blind(ir_graph *g, const ir_node *weights, const ir_node *scores)
{
    const ir_node *blind =
        nn_with_scalar(g, IR_EQ, ir_reduce(g, scores, IR_MAX, 1u << 3), -INFINITY);
    return nn_select(g, nn_unsqueeze(g, blind, 1u << 3), ir_scalar(g, weights->dtype, 0), weights);
}

/* Opsets 23 and 24 were published with the mask before the cap, and numbered the stages so. ONNX
 * later swapped the two, since a cap lets masked keys back in. Only a node of those opsets that
 * shows one of these stages gets the first order. */
static const ir_node *attention(onnx_node *node, const ir_node *x)
{
    enum { RAW, HALFWAY, FINAL, PROBABILITIES, STAGE_COUNT };
    ir_graph *g = node->graph;
    int64_t shown = onnx_attr(node, "qk_matmul_output_mode", ONNX_INT)
                        ? onnx_attr_required(node, "qk_matmul_output_mode", RAW, PROBABILITIES)
                        : RAW;
    bool masks_first =
        node->opset < 25 && onnx_wants_output(node, 3) && (shown == HALFWAY || shown == FINAL);
    bool wants_f64 = onnx_attr_dtype(node, "softmax_precision", WEIR_F32) == WEIR_F64;
    const ir_node *query = split_heads(node, x, "q_num_heads");
    const ir_node *key = memory(node, KEY, query), *value = memory(node, VALUE, query);
    if (ir_failed(g))
        return x;

    const ir_node *stages[STAGE_COUNT] = {scaled_scores(node, query, key)};
    stages[HALFWAY] = (masks_first ? masked : capped)(node, stages[RAW]);
    stages[FINAL] = (masks_first ? capped : masked)(node, stages[HALFWAY]);
    const ir_node *scores = wants_f64 ? ir_cast(g, stages[FINAL], WEIR_F64) : stages[FINAL];
    stages[PROBABILITIES] = ir_cast(g, nn_softmax(g, scores, 3), x->dtype);
    if (onnx_input(node, MASK) || onnx_input(node, KEY_COUNTS) ||
        reach(node, "left_window_size") >= 0)
        stages[PROBABILITIES] = zero_if_blind(g, stages[PROBABILITIES], stages[FINAL]);
    onnx_output(node, 3, ir_cast(g, stages[shown], node->inputs[QUERY]->dtype));
    return merge_heads(g, nn_matmul(g, stages[PROBABILITIES], value), x);
}

/* `x` after the subgraph in attribute `name`, which sees it as `dtype`. */
static const ir_node *modified(onnx_node *node, const char *name, const ir_node *x,
                               weir_dtype dtype)
{
    ir_graph *g = node->graph;
    const onnx_attribute *modifier = onnx_attr(node, name, ONNX_GRAPH);
    if (!modifier || ir_failed(g))
        return x;
    if (modifier->graph->inputs.count != 1 || modifier->graph->outputs.count != 1)
        return onnx_invalid(node, "\"%s\" must have one input and one output", name);
    const ir_node *seen = ir_cast(g, x, dtype), *y = x;
    onnx_import_subgraph(node, modifier->graph, &seen, &y);
    return ir_failed(g) ? x : ir_cast(g, onnx_with_dims(node, y, name, x->rank, x->dims), x->dtype);
}

static const ir_node *flex_attention(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    weir_dtype dtype = onnx_attr_dtype(node, "softmax_precision", x->dtype);
    for (int i = QUERY; i <= VALUE; i++)
        if (!onnx_has_rank(node, node->inputs[i], "an input", 4, 4))
            return x;
    const ir_node *key = shared_by(g, node->inputs[KEY], x);
    const ir_node *value = shared_by(g, node->inputs[VALUE], x);
    const ir_node *scores = scaled_scores(node, x, key);
    scores =
        modified(node, "score_mod", dtype == WEIR_F64 ? ir_cast(g, scores, dtype) : scores, dtype);
    const ir_node *weights = modified(node, "prob_mod", nn_softmax(g, scores, 3), dtype);
    return nn_matmul(g, ir_cast(g, weights, x->dtype), value);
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

const onnx_op onnx_preview_ops[] = {
    {"FlexAttention", 1, {3, 3}, onnx_import_formula, .formula = flex_attention},
    {0},
};
/* clang-format on */
