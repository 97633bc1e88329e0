/* Operators that cut, reverse or extend axes. */
#include "frontend/mxnet/node.h"
#include "ir/nn_sample.h"

/* Counts a negative place from the end. */
static const expr *place_in(ir_graph *g, const expr *size, int64_t place, const expr *otherwise)
{
    if (place == MX_NONE)
        return otherwise;
    return place < 0 ? expr_offset(g->exprs, size, place) : ir_size(g, place);
}

/* The elements from `start` up to `end`, which must all exist. */
static const ir_node *cut(ir_graph *g, const ir_node *x, int axis, const expr *start,
                          const expr *end)
{
    if (ir_failed(g))
        return x;
    ir_require(g, IR_AT_MOST, ir_size(g, 0), start, "a slice cannot start at {b}");
    ir_require(g, IR_AT_MOST, start, end, "a slice cannot run from {a} to {b}");
    ir_require(g, IR_AT_MOST, end, x->dims[axis], "a slice ends at {a}, but axis %d has size {b}",
               axis);
    return nn_slice_axis(g, x, axis, start, expr_sub(g->exprs, end, start), 1);
}

/* As in Python. */
static const ir_node *clamped_cut(ir_graph *g, const ir_node *x, int axis, int64_t begin,
                                  int64_t end, int64_t step)
{
    expr_pool *p = g->exprs;
    const expr *size = x->dims[axis];
    const expr *low = ir_size(g, step < 0 ? -1 : 0), *high = expr_add(p, size, low);
    const expr *first = place_in(g, size, begin, step < 0 ? high : low);
    const expr *last = place_in(g, size, end, step < 0 ? low : high);
    first = step < 0 ? expr_min(p, first, high) : expr_max(p, first, low);
    last = step < 0 ? expr_max(p, last, low) : expr_min(p, last, high);
    const expr *distance = step < 0 ? expr_sub(p, first, last) : expr_sub(p, last, first);
    const expr *stride = ir_size(g, step < 0 ? -step : step);
    const expr *count = expr_ceil_div(p, expr_max(p, distance, ir_size(g, 0)), stride);
    return nn_slice_axis(g, x, axis, expr_is(count, 0) ? count : first, count,
                         count->high > 1 ? step : 1);
}

static const ir_node *slice(mx_node *node, const ir_node *x)
{
    mx_ints begins = mx_attr_axes(node, "begin"), ends = mx_attr_axes(node, "end");
    mx_ints steps = mx_attr_axes(node, "step");
    mx_has_count(node, ends.count, "end", begins.count);
    mx_has_count(node, steps.count, "step", steps.count ? begins.count : 0);
    mx_has_rank(node, x, "the input", (int)begins.count, WEIR_MAX_RANK);
    for (int i = 0; i < (int)begins.count && !ir_failed(node->graph); i++) {
        int64_t step = steps.count && steps.items[i] != MX_NONE ? steps.items[i] : 1;
        x = step ? clamped_cut(node->graph, x, i, begins.items[i], ends.items[i],
                               clamp_i64(step, -INT32_MAX, INT32_MAX))
                 : mx_invalid(node, "a step is 0");
    }
    return x;
}

static const ir_node *slice_axis(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int axis = mx_attr_axis(node, "axis", MX_NONE, x->rank);
    if (ir_failed(g))
        return x;
    const expr *size = x->dims[axis];
    const expr *start = place_in(g, size, mx_attr_int(node, "begin", 0), NULL);
    return cut(g, x, axis, start, place_in(g, size, mx_attr_int(node, "end", MX_NONE), size));
}

/* A negative axis counts from the end of the first input, for both. */
static const ir_node *slice_like(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *like = node->inputs[1];
    mx_ints listed = mx_attr_axes(node, "axes");
    uint32_t axes =
        listed.count ? nn_axes(g, listed.items, listed.count, x->rank) : nn_axis_range(0, x->rank);
    if (!listed.count)
        mx_has_rank(node, like, "the second input", x->rank, x->rank);
    for (int axis = 0; axis < x->rank; axis++)
        if (axes >> axis & 1 &&
            mx_has_rank(node, like, "the second input", axis + 1, WEIR_MAX_RANK))
            x = cut(g, x, axis, ir_size(g, 0), like->dims[axis]);
    return x;
}

/* To the size of a second input, or else to "h_w". */
static const ir_node *crop(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const ir_node *like = node->inputs[node->input_count - 1];
    bool is_centred = mx_attr_flag(node, "center_crop", false);
    mx_has_rank(node, like, "the second input", 4, 4);
    for (int i = 0; i < 2 && mx_has_rank(node, x, "the input", 4, 4); i++) {
        const expr *size = ir_size(g, mx_attr_entry(node, "h_w", 2, i, 0, 0));
        const expr *start = ir_size(g, mx_attr_entry(node, "offset", 2, i, 0, 0));
        if (node->input_count == 2)
            size = like->dims[2 + i];
        if (is_centred)
            start = expr_div(p, expr_sub(p, x->dims[2 + i], size), ir_size(g, 2));
        x = cut(g, x, 2 + i, start, expr_add(p, start, size));
    }
    return x;
}

/* ---- Splits ------------------------------------------------------------------------------- */

typedef struct splitter {
    const expr *size; /* of the axis */
    int64_t count;
    const expr *share, *spare; /* each part has `share`, and the first `spare` have one more */
    mx_ints starts;            /* or else, where each begins */
} splitter;

static const expr *edge(ir_graph *g, const splitter *s, int64_t index)
{
    expr_pool *p = g->exprs;
    if (s->starts.count)
        return index == s->count
                   ? s->size
                   : expr_min(p, place_in(g, s->size, s->starts.items[index], s->size), s->size);
    const expr *before = expr_scale(p, s->share, index);
    return expr_add(p, before, expr_min(p, s->spare, ir_size(g, index)));
}

/* Makes the parts that are used, and enough more to show that there are several. */
static const ir_node *output_parts(mx_node *node, const ir_node *x, int axis, const splitter *s)
{
    ir_graph *g = node->graph;
    uint32_t dropped = mx_attr_flag(node, "squeeze_axis", false) ? 1u << axis : 0;
    int64_t count = min_i64(s->count, max_i64((int64_t)node->record->outputs_used, 2));
    const ir_node *first = x;
    for (int64_t i = 0; i < count && !ir_failed(g); i++) {
        const expr *start = edge(g, s, i);
        const ir_node *part = nn_squeeze(g, cut(g, x, axis, start, edge(g, s, i + 1)), dropped);
        if (i == 0)
            first = part;
        else
            mx_add_output(node, part);
    }
    return first;
}

static const ir_node *split(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int axis = mx_attr_axis(node, "axis", 1, x->rank);
    splitter s = {.count = mx_attr_count(node, "num_outputs", 0), .spare = ir_size(g, 0)};
    if (ir_failed(g))
        return x;
    s.share = mx_attr_flag(node, "squeeze_axis", false)
                  ? ir_size(g, 1)
                  : expr_div(g->exprs, x->dims[axis], ir_size(g, s.count));
    ir_require(g, IR_EQUAL, x->dims[axis], edge(g, &s, s.count),
               "axis %d has size {a}, but its equal parts add up to {b}", axis);
    return output_parts(node, x, axis, &s);
}

/* Into "sections", or from each of "indices". */
static const ir_node *split_at(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int axis = mx_attr_axis(node, "axis", 1, x->rank);
    mx_ints starts = mx_attr_ints(node, "indices");
    int64_t sections = mx_attr_entry(node, "sections", 1, 0, starts.count ? 0 : 1, 0);
    if (ir_failed(g))
        return x;
    splitter s = {x->dims[axis], sections ? sections : (int64_t)starts.count, .starts = starts};
    if (sections) {
        s.starts.count = 0;
        s.share = expr_div(g->exprs, s.size, ir_size(g, sections));
        s.spare = expr_mod(g->exprs, s.size, ir_size(g, sections));
    }
    return output_parts(node, x, axis, &s);
}

/* ---- Reversing and padding ---------------------------------------------------------------- */

static const ir_node *reverse(mx_node *node, const ir_node *x)
{
    mx_ints listed = mx_attr_axes(node, "axis");
    uint32_t axes = nn_axes(node->graph, listed.items, listed.count, x->rank);
    for (int axis = 0; axis < x->rank; axis++)
        if (axes >> axis & 1)
            x = nn_reverse(node->graph, x, axis);
    return x;
}

static const ir_node *pad(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int mode = mx_attr_choice(node, "mode", "constant reflect edge", -1), count = 2 * x->rank;
    const ir_node *fill = ir_scalar(g, x->dtype, mx_attr_float(node, "constant_value", 0));
    for (int axis = 0; axis < x->rank; axis++) {
        const expr *low = ir_size(g, mx_attr_entry(node, "pad_width", count, 2 * axis, 0, -1));
        const expr *high = ir_size(g, mx_attr_entry(node, "pad_width", count, 2 * axis + 1, 0, -1));
        x = mode ? nn_pad_from_self(g, x, axis, mode == 1 ? NN_REFLECT : NN_EDGE, low, high)
                 : nn_pad_axis(g, x, axis, fill, low, high);
    }
    return x;
}

/* clang-format off */
const mx_op mx_slice_ops[] = {
    {"Crop",               {1, 2}, .import = crop},
    {"Pad pad",            {1, 1}, .import = pad},
    {"reverse flip",       {1, 1}, .import = reverse},
    {"slice crop",         {1, 1}, .import = slice},
    {"slice_axis",         {1, 1}, .import = slice_axis},
    {"slice_like",         {2, 2}, .import = slice_like},
    {"SliceChannel split", {1, 1}, split, .output_names = "output0"},
    {"_split_v2",          {1, 1}, .import = split_at},
    {0},
};
/* clang-format on */
