/* Splits, rotates and multiplies the heads of attention. RotaryEmbedding is one such step. */
#include "frontend/onnx/microsoft/heads.h"
#include "ir/nn_sample.h"

void microsoft_refuse_input(onnx_node *node, int index, const char *name)
{
    if (onnx_input(node, index))
        onnx_unsupported(node, "input \"%s\" is not supported", name);
}

void microsoft_refuse_flag(onnx_node *node, const char *name)
{
    if (onnx_attr_flag(node, name, false))
        onnx_unsupported(node, "attribute \"%s\" is supported only as 0", name);
}

const expr *heads_attr_count(onnx_node *node, const char *name)
{
    return ir_size(node->graph, onnx_attr_required(node, name, 1, INT32_MAX));
}

const ir_node *heads_split(onnx_node *node, const ir_node *x, const expr *heads)
{
    ir_graph *g = node->graph;
    if (!onnx_has_rank(node, x, "a query, key or value", 3, 3))
        return x;
    const expr *split[] = {heads, expr_div(g->exprs, x->dims[2], heads)};
    ir_require(g, IR_EQUAL, x->dims[2], expr_product(g->exprs, split, 2),
               "{a} features do not divide into equal heads");
    return nn_move_axis(g, nn_reshape_axes(g, x, 2, 1, split, 2), 2, HEADS);
}

void heads_cut_in_three(ir_graph *g, const ir_node *x, const expr *const *widths,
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

const ir_node *heads_scores(onnx_node *node, const ir_node *query, const ir_node *key)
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

const ir_node *heads_weighted_values(ir_graph *g, const ir_node *weights, const ir_node *value)
{
    return nn_merge_axes(g, nn_move_axis(g, grouped_product(g, weights, value), HEADS, 2), 2, 2);
}

const ir_node *heads_places(ir_graph *g, const expr *start, const expr *count, int axis)
{
    const ir_node *steps = nn_positions(g, WEIR_I32, count, axis, 4);
    return nn_binary(g, IR_ADD, steps, nn_size_value(g, WEIR_I32, start));
}

const ir_node *heads_for_each_sequence(ir_graph *g, const ir_node *vector)
{
    return nn_unsqueeze(g, ir_cast(g, vector, WEIR_I32), nn_axis_range(1, 4));
}

const ir_node *heads_rotate(onnx_node *node, const ir_node *x, const ir_node *cosines,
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

const ir_node *heads_token_positions(onnx_node *node, const ir_node *given, const expr *tokens)
{
    ir_graph *g = node->graph;
    if (given->rank == 2)
        return given;
    const ir_node *first = ir_cast(g, ir_reshape(g, given, 0, NULL), WEIR_I64);
    return nn_binary(g, IR_ADD, nn_positions(g, WEIR_I64, tokens, 1, 2), first);
}

static const ir_node *rotary_embedding(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *cosines = node->inputs[2], *heads = x;
    microsoft_refuse_flag(node, "is_packed_batching");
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
        heads = heads_split(node, x,
                            has_count ? heads_attr_count(node, "num_heads")
                                      : expr_div(g->exprs, x->dims[2], turned));
    const ir_node *positions = heads_token_positions(node, node->inputs[1], x->dims[x->rank - 2]);
    const ir_node *y = heads_rotate(node, heads, cosines, node->inputs[3], positions,
                                    onnx_attr_flag(node, "interleaved", false));
    return x->rank == 4 ? y : nn_merge_axes(g, nn_move_axis(g, y, HEADS, 2), 2, 2);
}

/* clang-format off */
const onnx_op microsoft_rotary_ops[] = {
    {"RotaryEmbedding", 1, {4, 4}, onnx_import_formula, .formula = rotary_embedding},
    {0},
};
/* clang-format on */
