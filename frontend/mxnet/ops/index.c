/* Operators that choose elements by index or by length. MXNet holds indices in any type. */
#include "frontend/mxnet/node.h"
#include "ir/nn_sample.h"

enum { CLIP, WRAP, RAISE };

static const ir_node *bounded(ir_graph *g, const ir_node *indices, const expr *size, int mode)
{
    if (mode == CLIP)
        return nn_clamped_index(g, indices, size);
    indices = ir_cast(g, indices, WEIR_I64);
    /* A gather counts a negative remainder from the end. */
    return mode == WRAP ? nn_binary(g, IR_REM, indices, nn_size_value(g, WEIR_I64, size)) : indices;
}

static const ir_node *embedding(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    mx_attr_ignore(node, "dtype sparse_grad");
    const expr *rows = ir_size(g, mx_attr_count(node, "input_dim", 0));
    const expr *dims[] = {rows, ir_size(g, mx_attr_count(node, "output_dim", 0))};
    const ir_node *table = mx_with_dims(node, node->inputs[1], "the weight", 2, dims);
    return nn_take(g, table, bounded(g, x, rows, CLIP), 0);
}

static const ir_node *take(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int axis = mx_attr_axis(node, "axis", 0, x->rank);
    int mode = mx_attr_choice(node, "mode", "clip wrap raise", CLIP);
    return ir_failed(g) ? x : nn_take(g, x, bounded(g, node->inputs[1], x->dims[axis], mode), axis);
}

/* One element from each row along `axis`, which stays with size 1. */
static const ir_node *pick_along(mx_node *node, const ir_node *x, const ir_node *indices, int axis,
                                 int mode)
{
    ir_graph *g = node->graph;
    if (!mx_has_rank(node, indices, "the index", x->rank - 1, x->rank))
        return x;
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        dims[i] = i == axis ? ir_size(g, 1) : x->dims[i];
    if (indices->rank < x->rank)
        indices = nn_unsqueeze(g, indices, 1u << axis);
    indices = mx_with_dims(node, indices, "the index", x->rank, dims);
    return ir_gather(g, x, bounded(g, indices, x->dims[axis], mode), axis);
}

static const ir_node *pick(mx_node *node, const ir_node *x)
{
    int axis = mx_attr_axis(node, "axis", -1, x->rank);
    const ir_node *y =
        pick_along(node, x, node->inputs[1], axis, mx_attr_choice(node, "mode", "clip wrap", CLIP));
    return mx_attr_flag(node, "keepdims", false) ? y : nn_squeeze(node->graph, y, 1u << axis);
}

static const ir_node *one_hot(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    weir_dtype dtype = mx_attr_dtype(node, "dtype", WEIR_F32);
    const ir_node *on = ir_scalar(g, dtype, mx_attr_float(node, "on_value", 1));
    const ir_node *off = ir_scalar(g, dtype, mx_attr_float(node, "off_value", 0));
    const ir_node *classes = ir_iota(g, ir_size(g, mx_attr_count(node, "depth", 0)));
    const ir_node *indices = nn_unsqueeze(g, ir_cast(g, x, WEIR_I64), 1u << x->rank);
    return nn_select(g, nn_binary(g, IR_EQ, indices, classes), on, off);
}

/* The first axis of the indices has an entry for each of the first axes of `x`. */
static const ir_node *gather_nd(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *indices = ir_cast(g, node->inputs[1], WEIR_I64);
    if (!mx_has_rank(node, indices, "the index", 1, WEIR_MAX_RANK))
        return x;
    if (!expr_is_constant(indices->dims[0]) || indices->dims[0]->value > x->rank)
        return mx_invalid(node, "%s cannot index %s: its first size must be a fixed number of axes",
                          ir_type_text(g, indices), ir_type_text(g, x));
    int count = (int)indices->dims[0]->value;
    const ir_node *place = ir_integer(g, WEIR_I64, 0);
    for (int axis = 0; axis < count; axis++) {
        /* Looking the index up among the valid ones checks it, and counts it from the start. */
        const ir_node *index = nn_pick(g, indices, 0, ir_size(g, axis));
        index = nn_take(g, ir_iota(g, x->dims[axis]), index, 0);
        place = nn_binary(g, IR_MUL, place, nn_size_value(g, WEIR_I64, x->dims[axis]));
        place = nn_binary(g, IR_ADD, place, index);
    }
    return nn_take(g, nn_merge_axes(g, x, 0, count), place, 0);
}

/* ---- Sequences: time is axis 0 or 1, and the batch is the other ---------------------------- */

/* The length of each sequence, in a shape that broadcasts to `x`. NULL if all are whole, and after
 * a failure. */
static const ir_node *read_lengths(mx_node *node, const ir_node *x, int *out_time)
{
    ir_graph *g = node->graph;
    int time = *out_time = mx_attr_choice(node, "axis", "0 1", 0);
    if (!mx_has_rank(node, x, "the input", 2, WEIR_MAX_RANK) ||
        !mx_attr_flag(node, "use_sequence_length", false))
        return NULL;
    const ir_node *lengths = ir_cast(g, mx_input_at(node, 1, "the lengths"), WEIR_I64);
    lengths = mx_with_dims(node, lengths, "\"sequence_length\"", 1, &x->dims[!time]);
    mx_name_size(node, x->dims[!time], "batch");
    mx_name_size(node, x->dims[time], "steps");
    lengths = nn_unsqueeze(g, lengths, nn_axis_range(0, x->rank) & ~(1u << !time));
    return ir_failed(g) ? NULL : lengths;
}

static const ir_node *sequence_mask(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int time;
    const ir_node *lengths = read_lengths(node, x, &time);
    const ir_node *fill = ir_scalar(g, x->dtype, mx_attr_float(node, "value", 0));
    if (!lengths)
        return x;
    const ir_node *steps = nn_positions(g, WEIR_I64, x->dims[time], time, x->rank);
    return nn_select(g, nn_binary(g, IR_LT, steps, lengths), x, fill);
}

static const ir_node *sequence_last(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int time;
    const ir_node *lengths = read_lengths(node, x, &time);
    if (ir_failed(g))
        return x;
    ir_require(g, IR_AT_MOST, ir_size(g, 1), x->dims[time], "an empty sequence has no last step");
    const ir_node *last =
        nn_slice_axis(g, x, time, expr_offset(g->exprs, x->dims[time], -1), ir_size(g, 1), 1);
    if (lengths)
        last = ir_gather(g, x, nn_broadcast_like(g, nn_with_scalar(g, IR_SUB, lengths, 1), last),
                         time);
    return nn_squeeze(g, last, 1u << time);
}

static const ir_node *sequence_reverse(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int time;
    const ir_node *lengths = read_lengths(node, x, &time);
    if (!lengths)
        return nn_reverse(g, x, time);
    const ir_node *steps = nn_positions(g, WEIR_I64, x->dims[time], time, x->rank);
    const ir_node *mirrored = nn_binary(g, IR_SUB, nn_with_scalar(g, IR_SUB, lengths, 1), steps);
    const ir_node *source = nn_select(g, nn_binary(g, IR_LT, steps, lengths), mirrored, steps);
    return ir_gather(g, x, nn_broadcast_like(g, source, x), time);
}

/* clang-format off */
const mx_op mx_index_ops[] = {
    {"Embedding _contrib_SparseEmbedding",   {2, 2}, embedding, .weights = 2},
    {"gather_nd",                            {2, 2}, .import = gather_nd},
    {"one_hot",                              {1, 1}, .import = one_hot},
    {"pick batch_take choose_element_0index", {2, 2}, .import = pick},
    {"SequenceLast",                         {1, 2}, .import = sequence_last},
    {"SequenceMask",                         {1, 2}, .import = sequence_mask},
    {"SequenceReverse",                      {1, 2}, .import = sequence_reverse},
    {"take",                                 {2, 2}, .import = take},
    {0},
};
/* clang-format on */
