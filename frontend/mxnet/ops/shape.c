/* Operators that reshape, transpose, broadcast or join. */
#include "frontend/mxnet/node.h"

#include <inttypes.h>

/* ---- Reshape ------------------------------------------------------------------------------ */

/* What an entry of "shape" that is not a size asks for. */
typedef enum shape_code { SIZE, INFER, COPY, COPY_REST, MERGE, SPLIT, SKIP, BAD_CODE } shape_code;

/* For the entries 0, -1, -2 and so on. */
enum { CODE_COUNT = 7 };
static const shape_code dialects[][CODE_COUNT] = {
    {COPY, INFER, COPY_REST, MERGE, SPLIT, BAD_CODE, BAD_CODE},      /* Reshape */
    {SIZE, INFER, COPY, SKIP, COPY_REST, MERGE, SPLIT},              /* npx.reshape */
    {SIZE, INFER, BAD_CODE, BAD_CODE, BAD_CODE, BAD_CODE, BAD_CODE}, /* np.reshape */
};

typedef struct reshaper {
    mx_node *node;
    const ir_node *x;
    bool reverse; /* everything is read and written from the last axis */
    mx_ints entries;
    size_t entries_read;
    int axes_read, inferred;
    VEC(const expr *) dims;
} reshaper;

static int64_t next_entry(reshaper *r)
{
    size_t index = r->entries_read++;
    if (index < r->entries.count)
        return r->entries.items[r->reverse ? r->entries.count - 1 - index : index];
    mx_invalid(r->node, "a split in the shape must be followed by two sizes");
    return 1;
}

static const expr *next_dim(reshaper *r)
{
    int axis = r->axes_read++;
    if (axis < r->x->rank)
        return r->x->dims[r->reverse ? r->x->rank - 1 - axis : axis];
    mx_invalid(r->node, "the shape refers to more axes than %s has",
               ir_type_text(r->node->graph, r->x));
    return ir_size(r->node->graph, 1);
}

static void add_dim(reshaper *r, const expr *dim)
{
    VEC_PUSH(r->node->arena, &r->dims, dim);
}

static void split_dim(reshaper *r)
{
    ir_graph *g = r->node->graph;
    const expr *whole = next_dim(r);
    int64_t first = next_entry(r), second = next_entry(r);
    if (first == 0 || second == 0 || first < -1 || second < -1 || (first < 0 && second < 0)) {
        mx_invalid(r->node, "an axis cannot be split into %" PRId64 " and %" PRId64, first, second);
        return;
    }
    const expr *a = first < 0 ? expr_div(g->exprs, whole, ir_size(g, second)) : ir_size(g, first);
    const expr *b = second < 0 ? expr_div(g->exprs, whole, a) : ir_size(g, second);
    ir_require(g, IR_EQUAL, whole, expr_mul(g->exprs, a, b),
               "an axis of size {a} cannot be split into parts that make {b}");
    add_dim(r, a);
    add_dim(r, b);
}

static void apply_entry(reshaper *r, const shape_code *dialect)
{
    ir_graph *g = r->node->graph;
    int64_t entry = next_entry(r);
    shape_code code = entry > 0 ? SIZE : entry > -CODE_COUNT ? dialect[-entry] : BAD_CODE;
    if (code == BAD_CODE || (code == INFER && r->inferred >= 0)) {
        mx_invalid(r->node, "the shape cannot hold %" PRId64 " there", entry);
    } else if (code == SIZE || code == INFER) {
        r->inferred = code == INFER ? (int)r->dims.count : r->inferred;
        r->axes_read++;
        add_dim(r, ir_size(g, code == INFER ? 1 : entry));
    } else if (code == COPY) {
        add_dim(r, next_dim(r));
    } else if (code == COPY_REST) {
        while (r->axes_read < r->x->rank)
            add_dim(r, next_dim(r));
    } else if (code == MERGE) {
        const expr *first = next_dim(r);
        add_dim(r, expr_mul(g->exprs, first, next_dim(r)));
    } else if (code == SPLIT) {
        split_dim(r);
    } else {
        ir_require(g, IR_EQUAL, next_dim(r), ir_size(g, 1), "cannot skip an axis of size {a}");
    }
}

/* What is left of `x` for one more dim. Those on both sides cancel, so they may be 0. */
static const expr *remaining_size(ir_graph *g, const ir_node *x, const expr *const *dims, int rank)
{
    const expr *total = ir_size(g, 1), *others = total;
    uint32_t cancelled = 0;
    for (int i = 0; i < rank; i++) {
        int axis = 0;
        while (axis < x->rank && (cancelled >> axis & 1 || x->dims[axis] != dims[i]))
            axis++;
        if (axis < x->rank)
            cancelled |= 1u << axis;
        else
            others = expr_mul(g->exprs, others, dims[i]);
    }
    for (int axis = 0; axis < x->rank; axis++)
        if (!(cancelled >> axis & 1))
            total = expr_mul(g->exprs, total, x->dims[axis]);
    return expr_is(others, 0) ? others : expr_div(g->exprs, total, others);
}

/* The form before "shape", where 0 is the size to infer. */
static mx_ints oldest_entries(mx_node *node, mx_ints target, bool keeps_first)
{
    int64_t *entries = ARENA_ARRAY(node->arena, int64_t, target.count);
    for (size_t i = 0; i < target.count; i++)
        entries[i] = i == 0 && keeps_first ? 0 : target.items[i] ? target.items[i] : -1;
    return (mx_ints){entries, target.count};
}

static const ir_node *reshape(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    reshaper r = {node, x, mx_attr_flag(node, "reverse", false), .inferred = -1};
    r.entries = mx_attr_ints(node, node->is_numpy ? "newshape" : "shape");
    mx_attr_choice(node, "order", "C", 0);
    mx_ints target = mx_attr_axes(node, "target_shape");
    bool keeps_first = mx_attr_flag(node, "keep_highest", false);
    if (!r.entries.count && !node->is_numpy) {
        r.entries = oldest_entries(node, target, keeps_first);
        r.reverse = false;
        if (!target.count)
            return mx_unsupported(node, "attribute \"shape\" is missing");
    }
    while (r.entries_read < r.entries.count && nn_rank_fits(g, (int64_t)r.dims.count))
        apply_entry(&r, dialects[node->op->variant]);
    if (!nn_rank_fits(g, (int64_t)r.dims.count))
        return x;

    int rank = (int)r.dims.count;
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < rank; i++)
        dims[r.reverse ? rank - 1 - i : i] =
            i == r.inferred ? remaining_size(g, x, r.dims.items, rank) : r.dims.items[i];
    return ir_reshape(g, x, rank, dims);
}

/* A place between axes, from 0 to `rank`. */
static int boundary(mx_node *node, const char *name, int otherwise, int rank)
{
    int64_t place = mx_attr_int(node, name, otherwise);
    return place == rank ? rank : nn_axis(node->graph, place, rank);
}

static const ir_node *reshape_like(mx_node *node, const ir_node *x)
{
    const ir_node *like = node->inputs[1];
    int begin = boundary(node, "lhs_begin", 0, x->rank);
    int end = boundary(node, "lhs_end", x->rank, x->rank);
    int like_begin = boundary(node, "rhs_begin", 0, like->rank);
    int like_end = boundary(node, "rhs_end", like->rank, like->rank);
    if (begin > end || like_begin > like_end)
        return mx_invalid(node, "a range of axes ends before it begins");
    return nn_reshape_axes(node->graph, x, begin, end - begin, like->dims + like_begin,
                           like_end - like_begin);
}

static const ir_node *flatten(mx_node *node, const ir_node *x)
{
    mx_has_rank(node, x, "the input", 1, WEIR_MAX_RANK);
    return nn_merge_axes(node->graph, x, 1, x->rank - 1);
}

static const ir_node *expand_dims(mx_node *node, const ir_node *x)
{
    return nn_unsqueeze(node->graph, x, 1u << mx_attr_axis(node, "axis", MX_NONE, x->rank + 1));
}

/* Without axes it drops each of size 1, so an open size must be another. */
static const ir_node *squeeze(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    import_job *job = node->walk->model->job;
    mx_ints listed = mx_attr_axes(node, "axis");
    uint32_t axes = nn_axes(g, listed.items, listed.count, x->rank);
    for (int axis = 0; axis < x->rank && !mx_attr(node, "axis"); axis++) {
        if (expr_is(x->dims[axis], 1))
            axes |= 1u << axis;
        else if (!expr_is_constant(x->dims[axis]) && g == job->graph)
            import_assume(job, IR_AT_MOST, ir_size(g, 2), x->dims[axis],
                          "an open size is {b}, but squeeze was compiled to keep that axis");
    }
    return nn_squeeze(g, x, axes);
}

/* ---- Transposes --------------------------------------------------------------------------- */

static const ir_node *transpose(mx_node *node, const ir_node *x)
{
    mx_ints axes = mx_attr_axes(node, "axes");
    if (axes.count && !mx_has_count(node, axes.count, "axes", (size_t)x->rank))
        return x;
    int perm[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        perm[i] = axes.count ? nn_axis(node->graph, axes.items[i], x->rank) : x->rank - 1 - i;
    return ir_transpose(node->graph, x, perm);
}

static const ir_node *swap_axes(mx_node *node, const ir_node *x)
{
    int a = mx_attr_axis(node, "dim1", 0, x->rank), b = mx_attr_axis(node, "dim2", 0, x->rank);
    int perm[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        perm[i] = i == a ? b : i == b ? a : i;
    return ir_transpose(node->graph, x, perm);
}

static const ir_node *depth_to_space(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const expr *block = ir_size(g, mx_attr_count(node, "block_size", 0));
    if (!mx_has_rank(node, x, "the input", 4, 4))
        return x;
    const expr *split[] = {block, block,
                           expr_div(g->exprs, x->dims[1], expr_mul(g->exprs, block, block))};
    x = nn_reshape_axes(g, x, 1, 1, split, 3);
    x = ir_transpose(g, x, (int[]){0, 3, 4, 1, 5, 2});
    return nn_merge_axes(g, nn_merge_axes(g, x, 4, 2), 2, 2);
}

static const ir_node *space_to_depth(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const expr *block = ir_size(g, mx_attr_count(node, "block_size", 0));
    if (!mx_has_rank(node, x, "the input", 4, 4))
        return x;
    const expr *rows = expr_div(g->exprs, x->dims[2], block);
    const expr *split[] = {rows, block, expr_div(g->exprs, x->dims[3], block), block};
    x = ir_transpose(g, nn_reshape_axes(g, x, 2, 2, split, 4), (int[]){0, 3, 5, 1, 2, 4});
    return nn_merge_axes(g, x, 1, 3);
}

/* ---- Broadcasts and repeats --------------------------------------------------------------- */

/* Gives each of `axes` its entry of `sizes`. */
static const ir_node *stretch(mx_node *node, const ir_node *x, mx_ints axes,
                              const expr *const *sizes)
{
    ir_graph *g = node->graph;
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        dims[axis] = x->dims[axis];
    for (size_t i = 0; i < axes.count; i++)
        dims[nn_axis(g, axes.items[i], x->rank)] = sizes[i];
    return ir_broadcast(g, x, x->rank, dims);
}

static const ir_node *broadcast_axis(mx_node *node, const ir_node *x)
{
    mx_ints axes = mx_attr_axes(node, "axis");
    const expr *sizes[WEIR_MAX_RANK];
    mx_attr_ignore(node, "size");
    for (int i = 0; i < (int)axes.count; i++)
        sizes[i] = ir_size(node->graph, mx_attr_entry(node, "size", (int)axes.count, i, 1, 0));
    return stretch(node, x, axes, sizes);
}

/* A size of 0 keeps the input's, as -2 does in NumPy's form. */
static const ir_node *broadcast_to(mx_node *node, const ir_node *x)
{
    mx_ints shape = mx_attr_axes(node, "shape");
    int rank = (int)shape.count;
    if (!mx_has_rank(node, x, "the input", node->is_numpy ? 0 : rank, rank))
        return x;
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0, own = x->rank - rank; axis < rank; axis++, own++) {
        bool keeps = own >= 0 && shape.items[axis] == (node->is_numpy ? -2 : 0);
        dims[axis] = keeps ? x->dims[own]
                           : ir_size(node->graph, mx_attr_entry(node, "shape", rank, axis, 0, 0));
    }
    return ir_broadcast(node->graph, x, rank, dims);
}

static const ir_node *broadcast_like(mx_node *node, const ir_node *x)
{
    const ir_node *like = node->inputs[1];
    mx_ints axes = mx_attr_axes(node, "lhs_axes"), like_axes = mx_attr_axes(node, "rhs_axes");
    if (!axes.count || !like_axes.count) {
        mx_has_rank(node, x, "the input", like->rank, like->rank);
        return nn_broadcast_like(node->graph, x, like);
    }
    if (!mx_has_count(node, like_axes.count, "rhs_axes", axes.count) ||
        !mx_has_rank(node, like, "the second input", 1, WEIR_MAX_RANK))
        return x;
    const expr *sizes[WEIR_MAX_RANK];
    for (size_t i = 0; i < axes.count; i++)
        sizes[i] = like->dims[nn_axis(node->graph, like_axes.items[i], like->rank)];
    return stretch(node, x, axes, sizes);
}

static const ir_node *tile(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int count = (int)mx_attr_axes(node, "reps").count;
    x = nn_unsqueeze(g, x, nn_axis_range(0, count - x->rank));
    for (int i = 0; i < count && !ir_failed(g); i++) {
        const expr *times = ir_size(g, mx_attr_entry(node, "reps", count, i, 0, 0));
        x = nn_repeat(g, x, x->rank - count + i, times, false);
    }
    return x;
}

static const ir_node *repeat(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const expr *times = ir_size(g, mx_attr_entry(node, "repeats", 1, 0, 0, -1));
    if (!mx_attr(node, "axis"))
        x = nn_merge_axes(g, x, 0, x->rank);
    return nn_repeat(g, x, mx_attr_axis(node, "axis", 0, x->rank), times, true);
}

/* ---- Joins -------------------------------------------------------------------------------- */

/* The row's variant is the usual axis. NumPy's flattens if it is told that there is none. */
static const ir_node *concat(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const char *name = mx_record_attribute(node->record, "axis") ? "axis" : "dim";
    bool flattens =
        node->is_numpy && mx_record_attribute(node->record, name) && !mx_attr(node, name);
    for (int i = 0; i < node->input_count && flattens; i++)
        node->inputs[i] = nn_merge_axes(g, node->inputs[i], 0, node->inputs[i]->rank);
    int axis = flattens ? 0 : mx_attr_axis(node, name, node->op->variant, x->rank);
    return ir_concat(g, node->inputs, node->input_count, axis);
}

static const ir_node *stack(mx_node *node, const ir_node *x)
{
    int axis = mx_attr_axis(node, "axis", 0, x->rank + 1);
    for (int i = 0; i < node->input_count; i++)
        if (mx_has_rank(node, node->inputs[i], "an input", x->rank, x->rank))
            node->inputs[i] = nn_unsqueeze(node->graph, node->inputs[i], 1u << axis);
    return ir_concat(node->graph, node->inputs, node->input_count, axis);
}

/* clang-format off */
const mx_op mx_shape_ops[] = {
    {"Reshape reshape",                  {1, 1},      reshape, .variant = 0},
    {"_npx_reshape",                     {1, 1},      reshape, .variant = 1},
    {"_np_reshape _npi_reshape",         {1, 1},      reshape, .variant = 2},
    {"reshape_like",                     {2, 2},      .import = reshape_like},
    {"Flatten flatten",                  {1, 1},      .import = flatten},
    {"expand_dims",                      {1, 1},      .import = expand_dims},
    {"squeeze _np_squeeze _npi_squeeze", {1, 1},      .import = squeeze},
    {"transpose _np_transpose _npi_transpose", {1, 1}, .import = transpose},
    {"SwapAxis swapaxes",                {1, 1},      .import = swap_axes},
    {"depth_to_space",                   {1, 1},      .import = depth_to_space},
    {"space_to_depth",                   {1, 1},      .import = space_to_depth},
    {"broadcast_axis broadcast_axes",    {1, 1},      .import = broadcast_axis},
    {"broadcast_like",                   {2, 2},      .import = broadcast_like},
    {"broadcast_to _npi_broadcast_to",   {1, 1},      .import = broadcast_to},
    {"repeat",                           {1, 1},      .import = repeat},
    {"tile",                             {1, 1},      .import = tile},
    {"Concat concat _rnn_param_concat",  {1, MX_ANY}, concat, .variant = 1},
    {"_npi_concatenate",                 {1, MX_ANY}, concat, .variant = 0, .output_names = "out"},
    {"stack _npi_stack",                 {1, MX_ANY}, .import = stack},
    {0},
};
/* clang-format on */
