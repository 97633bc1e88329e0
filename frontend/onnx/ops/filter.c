/* Convolutions and pools, which share their attributes. */
#include "frontend/onnx/node.h"

#include <inttypes.h>

enum { NOT_SET, VALID, SAME_UPPER, SAME_LOWER };

typedef struct geometry {
    int count; /* of spatial axes */
    int auto_pad;
    nn_window windows[IR_MAX_SPATIAL];
} geometry;

/* Entry `index` of a list that has `count` entries, each at least `low`, if it is there at all. */
static int64_t list_entry(onnx_node *node, const char *name, int count, int index, int64_t low,
                          int64_t otherwise)
{
    onnx_ints list = onnx_attr_ints(node, name);
    if (!list.count || !onnx_has_count(node, list.count, name, (size_t)count))
        return otherwise;
    int64_t value = list.items[index];
    if (value >= low && value <= INT32_MAX)
        return value;
    onnx_invalid(node, "\"%s\" holds %" PRId64 ", but must hold values from %" PRId64 " to %d",
                 name, value, low, INT32_MAX);
    return otherwise;
}

static int64_t window_size(onnx_node *node, const ir_node *weights, int count, int index)
{
    int64_t stated = list_entry(node, "kernel_shape", count, index, 1, 0);
    if (!weights && !stated)
        onnx_invalid(node, "attribute \"kernel_shape\" is missing");
    if (!weights)
        return stated;
    const expr *taps = weights->dims[2 + index];
    if (stated)
        ir_require(node->graph, IR_EQUAL, ir_size(node->graph, stated), taps,
                   "\"kernel_shape\" says {a}, but the weights have {b} taps");
    else if (taps->value < 1 || taps->value > INT32_MAX)
        onnx_invalid(node, "the weights are %s, but must have from 1 to %d taps along each axis",
                     ir_type_text(node->graph, weights), INT32_MAX);
    return stated ? stated : taps->value;
}

/* All but the windows' sizes, with the stated padding. */
static bool read_steps(onnx_node *node, const ir_node *x, geometry *out)
{
    ir_graph *g = node->graph;
    if (!onnx_has_rank(node, x, "the input", 3, 2 + IR_MAX_SPATIAL))
        return false;
    int count = x->rank - 2;
    int auto_pad = onnx_attr_choice(node, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
    *out = (geometry){.count = count, .auto_pad = auto_pad};
    for (int i = 0; i < count; i++) {
        nn_window *w = &out->windows[i];

        w->stride = list_entry(node, "strides", count, i, 1, 1);
        w->dilation = list_entry(node, "dilations", count, i, 1, 1);
        int64_t low = list_entry(node, "pads", 2 * count, i, 0, 0);
        int64_t high = list_entry(node, "pads", 2 * count, count + i, 0, 0);
        w->low = ir_size(g, auto_pad == NOT_SET ? low : 0);
        w->high = ir_size(g, auto_pad == NOT_SET ? high : 0);
    }
    return !ir_failed(g);
}

/* `weights` is NULL for a pool. */
static bool read_geometry(onnx_node *node, const ir_node *x, const ir_node *weights, geometry *out)
{
    if (!read_steps(node, x, out) ||
        (weights && !onnx_has_rank(node, weights, "the filter", x->rank, x->rank)))
        return false;
    for (int axis = 0; weights && axis < weights->rank; axis++)
        if (!expr_is_constant(weights->dims[axis]))
            onnx_needs_size(node, ir_element_count(node->graph, weights),
                            "the weights are %s, but must have fixed sizes",
                            ir_type_text(node->graph, weights));
    for (int i = 0; i < out->count && !ir_failed(node->graph); i++)
        out->windows[i].size = window_size(node, weights, out->count, i);
    return !ir_failed(node->graph);
}

static int64_t span_of(const nn_window *w)
{
    return (w->size - 1) * w->dilation + 1;
}

static void share_padding(expr_pool *p, nn_window *w, const expr *total, bool more_after)
{
    const expr *half = expr_div(p, total, expr_constant(p, 2)), *rest = expr_sub(p, total, half);
    w->low = more_after ? half : rest;
    w->high = more_after ? rest : half;
}

/* With the padding that "auto_pad" asks for, which leaves ceil(size / stride) windows. */
static bool read_windows(onnx_node *node, const ir_node *x, const ir_node *weights, geometry *out)
{
    expr_pool *p = node->graph->exprs;
    if (!read_geometry(node, x, weights, out))
        return false;
    for (int i = 0; i < out->count && out->auto_pad >= SAME_UPPER; i++) {
        nn_window *w = &out->windows[i];
        const expr *beyond =
            expr_mod(p, expr_offset(p, x->dims[2 + i], -1), expr_constant(p, w->stride));
        const expr *total = expr_sub(p, expr_constant(p, span_of(w) - 1), beyond);
        share_padding(p, w, expr_max(p, total, expr_constant(p, 0)), out->auto_pad == SAME_UPPER);
    }
    return true;
}

/* ---- Convolutions ------------------------------------------------------------------------- */

const ir_node *onnx_conv(onnx_node *node, const ir_node *x, const ir_node *weights,
                         const ir_node *bias)
{
    geometry shape;
    if (!read_windows(node, x, weights, &shape))
        return x;
    return nn_conv(node->graph, x, weights, bias, shape.windows, onnx_attr_int(node, "group", 1));
}

static void import_conv(onnx_node *node)
{
    onnx_output(node, 0, onnx_conv(node, node->inputs[0], node->inputs[1], onnx_input(node, 2)));
}

static void import_conv_transpose(onnx_node *node)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const ir_node *x = onnx_input(node, 0), *weights = onnx_input(node, 1);
    geometry shape;
    if (!read_geometry(node, x, weights, &shape))
        return;
    int skipped = onnx_attr_ints(node, "output_shape").count == (size_t)x->rank ? 2 : 0;
    for (int i = 0; i < shape.count; i++) {
        nn_window *w = &shape.windows[i];
        int64_t extra = list_entry(node, "output_padding", shape.count, i, 0, 0);
        int64_t wanted =
            list_entry(node, "output_shape", skipped + shape.count, skipped + i, 0, -1);
        const expr *stretched = expr_scale(p, x->dims[2 + i], w->stride);
        const expr *full = expr_offset(p, stretched, span_of(w) - w->stride + extra);
        if (wanted >= 0 || shape.auto_pad >= SAME_UPPER) {
            const expr *total = expr_sub(p, full, wanted >= 0 ? ir_size(g, wanted) : stretched);
            const expr *zero = ir_size(g, 0);
            share_padding(p, w, expr_max(p, total, zero), shape.auto_pad == SAME_UPPER);
            w->high = expr_add(p, w->high, expr_min(p, total, zero));
        }
        w->high = expr_offset(p, w->high, -extra);
    }
    int64_t groups = onnx_attr_int(node, "group", 1);
    onnx_output(node, 0,
                nn_conv_transpose(g, x, weights, onnx_input(node, 2), shape.windows, groups));
}

/* ---- Pools -------------------------------------------------------------------------------- */

static bool rounds_up(onnx_node *node, const geometry *shape)
{
    return onnx_attr_flag(node, "ceil_mode", false) && shape->auto_pad < SAME_UPPER;
}

static const ir_node *average_pool(onnx_node *node, const ir_node *x)
{
    geometry shape;
    if (!read_windows(node, x, NULL, &shape))
        return x;
    bool count_padding = onnx_attr_flag(node, "count_include_pad", false);
    return nn_average_pool(node->graph, x, shape.windows, rounds_up(node, &shape), count_padding);
}

static const ir_node *lp_pool(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    geometry shape;
    if (!read_windows(node, x, NULL, &shape))
        return x;
    double p = (double)onnx_attr_int(node, "p", 2);
    const ir_node *powers = nn_power(g, ir_unary(g, IR_ABS, x), p);
    return nn_power(g, nn_sum_pool(g, powers, shape.windows, rounds_up(node, &shape)), 1 / p);
}

/* Each element's place in `x`, with the spatial axes in row-major or in column-major order. */
static const ir_node *element_places(ir_graph *g, const ir_node *x, bool column_major)
{
    int perm[WEIR_MAX_RANK];
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        perm[axis] = column_major && axis >= 2 ? x->rank + 1 - axis : axis;
        dims[axis] = x->dims[perm[axis]];
    }
    return ir_transpose(g, ir_reshape(g, ir_iota(g, ir_element_count(g, x)), x->rank, dims), perm);
}

/* The place of the first element of each window that is its maximum and is not padding. */
static const ir_node *places_of_maxima(onnx_node *node, const geometry *shape,
                                       const ir_node *maxima, bool column_major)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *all[] = {x, element_places(g, x, column_major)};
    for (int i = 0; i < 2; i++) {
        const ir_node *fill = ir_scalar(g, all[i]->dtype, -1);
        all[i] = nn_windows(g, all[i], fill, shape->windows, rounds_up(node, shape));
        all[i] = nn_merge_axes(g, all[i], x->rank, shape->count);
    }
    uint32_t taps = 1u << x->rank;
    const ir_node *below = nn_binary(g, IR_LT, all[0], nn_unsqueeze(g, maxima, taps));
    const ir_node *passed = ir_binary(g, IR_OR, below, nn_with_scalar(g, IR_LT, all[1], 0));
    const ir_node *first = ir_argreduce(g, ir_cast(g, passed, WEIR_I32), IR_MIN, x->rank, false);
    return nn_squeeze(g, ir_gather(g, all[1], nn_unsqueeze(g, first, taps), x->rank), taps);
}

static void import_max_pool(onnx_node *node)
{
    const ir_node *x = onnx_input(node, 0);
    geometry shape;
    if (!read_windows(node, x, NULL, &shape))
        return;
    const ir_node *maxima = nn_max_pool(node->graph, x, shape.windows, rounds_up(node, &shape));
    bool column_major = onnx_attr_flag(node, "storage_order", false);
    onnx_output(node, 0, maxima);
    if (onnx_wants_output(node, 1))
        onnx_output(node, 1, places_of_maxima(node, &shape, maxima, column_major));
}

/* The indices count places in the shape that the attributes give; "output_shape" then pads it. */
static void import_max_unpool(onnx_node *node)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const ir_node *x = onnx_input(node, 0), *indices = onnx_input(node, 1);
    geometry shape;
    if (!read_geometry(node, x, NULL, &shape))
        return;
    const expr *dims[WEIR_MAX_RANK] = {x->dims[0], x->dims[1]}, *wanted[WEIR_MAX_RANK];
    for (int i = 0; i < shape.count; i++) {
        const nn_window *w = &shape.windows[i];
        const expr *full =
            expr_offset(p, expr_scale(p, x->dims[2 + i], w->stride), span_of(w) - w->stride);
        dims[2 + i] =
            onnx_dim_from(node, expr_sub(p, full, expr_add(p, w->low, w->high)), "the output");
    }
    const expr *total = expr_product(p, dims, x->rank);
    const ir_node *zero = ir_scalar(g, x->dtype, 0), *y = ir_broadcast(g, zero, 1, &total);
    indices = nn_merge_axes(g, indices, 0, indices->rank);
    y = ir_scatter(g, y, indices, nn_merge_axes(g, x, 0, x->rank), 0, IR_COPY);
    y = ir_reshape(g, y, x->rank, dims);

    int rank = onnx_shape_operand(node, 2, "output_shape", wanted);
    if (onnx_input(node, 2) && !onnx_has_count(node, (size_t)rank, "output_shape", (size_t)x->rank))
        return;
    for (int axis = 0; axis < rank; axis++) {
        const expr *extra =
            onnx_dim_from(node, expr_sub(p, wanted[axis], dims[axis]), "the padding");
        y = nn_pad_axis(g, y, axis, zero, ir_size(g, 0), extra);
    }
    onnx_output(node, 0, y);
}

/* Adds each column into the window that it came from, and cuts the padding off. */
static void import_col2im(onnx_node *node)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const ir_node *x = onnx_input(node, 0);
    const expr *dims[2 + WEIR_MAX_RANK] = {ir_size(g, 1), ir_size(g, 1)};
    onnx_ints block = onnx_fixed_operand(node, 2, "block_shape");
    int count = onnx_shape_operand(node, 1, "image_shape", dims + 2);
    const ir_node *zero = ir_scalar(g, x->dtype, 0),
                  *image = ir_broadcast(g, zero, 2 + count, dims);
    geometry shape;
    if (!onnx_has_rank(node, x, "the input", 3, 3) ||
        !onnx_has_count(node, block.count, "block_shape", (size_t)count) ||
        !read_steps(node, image, &shape))
        return;
    for (int i = 0; i < count; i++)
        shape.windows[i].size = block.items[i];
    const ir_node *cells = nn_windows(g, image, zero, shape.windows, false);
    if (ir_failed(g))
        return;

    const expr *const *positions = cells->dims + 2, *const *taps = positions + count;
    const expr *block_size = expr_product(p, taps, count);
    const expr *channels = expr_div(p, x->dims[1], block_size);
    const expr *columns[] = {x->dims[0], expr_mul(p, channels, block_size),
                             expr_product(p, positions, count)};
    const ir_node *y = onnx_with_dims(node, x, "the input", 3, columns);
    y = nn_reshape_axes(g, y, 1, 1, (const expr *[]){channels, block_size}, 2);
    y = nn_reshape_axes(g, nn_move_axis(g, y, 2, 3), 3, 1, taps, count);
    y = nn_reshape_axes(g, y, 2, 1, positions, count);
    y = ir_cast(g, y, x->dtype == WEIR_BOOL ? WEIR_I32 : x->dtype);
    for (int i = count - 1; i >= 0; i--) {
        const nn_window *w = &shape.windows[i];
        const expr *padded = expr_add(p, dims[2 + i], expr_add(p, w->low, w->high));
        y = nn_overlap_add(g, y, 2 + i, w->stride, w->dilation, padded);
        y = nn_slice_axis(g, y, 2 + i, w->low, dims[2 + i], 1);
    }
    onnx_output(node, 0, ir_cast(g, y, x->dtype));
}

/* clang-format off */
const onnx_op onnx_filter_ops[] = {
    /* name         since  inputs */
    {"AveragePool",   1,  {1, 1}, onnx_import_formula, .formula = average_pool},
    {"Col2Im",        18, {3, 3}, .import = import_col2im},
    {"Conv",          1,  {2, 3}, .import = import_conv},
    {"ConvTranspose", 1,  {2, 3}, .import = import_conv_transpose},
    {"LpPool",        2,  {1, 1}, onnx_import_formula, .formula = lp_pool},
    {"MaxPool",       1,  {1, 1}, .import = import_max_pool},
    {"MaxUnpool",     9,  {2, 3}, .import = import_max_unpool},
    {0},
};
/* clang-format on */
