/* DeformConv: samples the image where each tap has moved to, and multiplies by the weights.
 * Channels are last throughout, so that a sample is a run of memory. */
#include "frontend/onnx/node.h"
#include "ir/nn_sample.h"

#include <inttypes.h>

enum { IMAGE, WEIGHTS, OFFSETS, BIAS, MASK };

typedef struct deformer {
    ir_graph *graph;
    int count;                         /* of spatial axes */
    const expr *const *sizes;          /* of the image, along those */
    const ir_node *pixels;             /* [batch, offset groups, pixels, channels of the group] */
    const ir_node *at[IR_MAX_SPATIAL]; /* each [batch, offset groups, outputs * taps, 1] */
} deformer;

/* Interpolates along each axis from `axis` on, with zeros outside the image. */
static const ir_node *interpolate(const deformer *d, int axis, const ir_node *place)
{
    ir_graph *g = d->graph;
    if (ir_failed(g))
        return place;
    if (axis >= d->count) {
        const expr *const *own = d->pixels->dims,
                          *dims[] = {own[0], own[1], place->dims[2], own[3]};
        return ir_gather(g, d->pixels, ir_broadcast(g, place, 4, dims), 2);
    }
    const ir_node *at = d->at[axis], *size = nn_size_value(g, WEIR_I64, d->sizes[axis]);
    const ir_node *below = ir_unary(g, IR_FLOOR, at), *past = ir_binary(g, IR_SUB, at, below);
    const ir_node *last = nn_with_scalar(g, IR_SUB, size, 1), *terms[2];
    place = nn_binary(g, IR_MUL, place, size);
    for (int side = 0; side < 2; side++) {
        const ir_node *wanted = ir_cast(g, nn_with_scalar(g, IR_ADD, below, side), WEIR_I64);
        const ir_node *index = nn_binary(g, IR_MIN, nn_relu(g, wanted), last);
        const ir_node *value = interpolate(d, axis + 1, nn_binary(g, IR_ADD, place, index));
        value = nn_binary(g, IR_MUL, value, side ? past : nn_scalar_with(g, IR_SUB, 1, past));
        const ir_node *inside = ir_binary(g, IR_EQ, index, wanted);
        terms[side] = nn_select(g, inside, value, ir_scalar(g, at->dtype, 0));
    }
    return ir_binary(g, IR_ADD, terms[0], terms[1]);
}

static int64_t listed(onnx_node *node, const char *name, int count, int index, int64_t least)
{
    onnx_ints list = onnx_attr_ints(node, name);
    if (!list.count || !onnx_has_count(node, list.count, name, (size_t)count))
        return least;
    int64_t value = list.items[index];
    if (value < least || value > INT32_MAX)
        onnx_invalid(node, "\"%s\" holds %" PRId64 ", which is out of range", name, value);
    return clamp_i64(value, least, INT32_MAX);
}

/* `step` times the coordinate along `axis` of each place in a grid, as a vector. */
static const ir_node *coordinates(ir_graph *g, const expr *const *dims, int count, int axis,
                                  int64_t step)
{
    const ir_node *along = nn_positions(g, WEIR_I64, dims[axis], axis, count);
    along = nn_with_scalar(g, IR_MUL, along, (double)step);
    return nn_merge_axes(g, ir_broadcast(g, along, count, dims), 0, count);
}

/* i64[outputs * taps, 1]: where a plain convolution would read, along one axis. */
static const ir_node *resting_places(onnx_node *node, int axis, int count)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const expr *const *taps = node->inputs[WEIGHTS]->dims + 2;
    const expr *const *outputs = node->inputs[OFFSETS]->dims + 2;
    int64_t stride = listed(node, "strides", count, axis, 1);
    int64_t dilation = listed(node, "dilations", count, axis, 1);
    int64_t low = listed(node, "pads", 2 * count, axis, 0);
    int64_t high = listed(node, "pads", 2 * count, count + axis, 0);
    if (onnx_attr(node, "kernel_shape", ONNX_INTS))
        ir_require(g, IR_EQUAL, ir_size(g, listed(node, "kernel_shape", count, axis, 1)),
                   taps[axis], "\"kernel_shape\" says {a}, but the weights have {b} taps");
    const expr *room =
        expr_offset(p, node->inputs[IMAGE]->dims[2 + axis], low + high + dilation - 1);
    room = expr_sub(p, room, expr_scale(p, taps[axis], dilation));
    ir_require(g, IR_EQUAL, outputs[axis], expr_offset(p, expr_div(p, room, ir_size(g, stride)), 1),
               "axis %d of the offsets has size {a}, but the output has {b}", 2 + axis);

    const ir_node *starts = nn_unsqueeze(g, coordinates(g, outputs, count, axis, stride), 1u << 1);
    const ir_node *places =
        nn_binary(g, IR_ADD, starts, coordinates(g, taps, count, axis, dilation));
    places = nn_with_scalar(g, IR_SUB, places, (double)low);
    return nn_unsqueeze(g, nn_merge_axes(g, places, 0, 2), 1u << 1);
}

/* Input `index`, which has `each` numbers for a tap, as [batch, groups, outputs * taps, each]. */
static const ir_node *for_each_tap(onnx_node *node, int index, const char *what, const expr *groups,
                                   int each)
{
    ir_graph *g = node->graph;
    const ir_node *offsets = node->inputs[OFFSETS];
    int count = offsets->rank - 2;
    const expr *split[] = {groups, expr_product(g->exprs, node->inputs[WEIGHTS]->dims + 2, count),
                           ir_size(g, each)};
    const expr *dims[WEIR_MAX_RANK] = {node->inputs[IMAGE]->dims[0],
                                       expr_product(g->exprs, split, 3)};
    for (int axis = 2; axis < offsets->rank; axis++)
        dims[axis] = offsets->dims[axis];
    const ir_node *x =
        onnx_with_dims(node, nn_widen(g, node->inputs[index]), what, offsets->rank, dims);
    x = nn_reshape_axes(g, nn_merge_axes(g, x, 2, count), 1, 1, split, 3);
    return nn_merge_axes(g, nn_move_axis(g, x, 4, 2), 2, 2);
}

static const expr *group_count(onnx_node *node, const char *name)
{
    bool given = onnx_attr(node, name, ONNX_INT);
    return ir_size(node->graph, given ? onnx_attr_required(node, name, 1, INT32_MAX) : 1);
}

/* Splits `axis` into `groups` and the rest. */
static const ir_node *grouped(ir_graph *g, const ir_node *x, int axis, const expr *groups)
{
    if (ir_failed(g))
        return x;
    const expr *split[] = {groups, expr_div(g->exprs, x->dims[axis], groups)};
    return nn_reshape_axes(g, x, axis, 1, split, 2);
}

/* [batch, outputs * taps, channels] */
static const ir_node *samples(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const expr *groups = group_count(node, "offset_group");
    deformer d = {g, .count = x->rank - 2, .sizes = x->dims + 2};
    d.pixels = nn_move_axis(g, grouped(g, nn_merge_axes(g, x, 2, d.count), 1, groups), 2, 3);
    const ir_node *offsets = for_each_tap(node, OFFSETS, "the offsets", groups, d.count);
    for (int axis = 0; axis < d.count; axis++) {
        const ir_node *moved = nn_slice_axis(g, offsets, 3, ir_size(g, axis), ir_size(g, 1), 1);
        d.at[axis] =
            nn_binary(g, IR_ADD, moved, ir_cast(g, resting_places(node, axis, d.count), x->dtype));
    }
    const ir_node *y = interpolate(&d, 0, ir_integer(g, WEIR_I64, 0));
    if (onnx_input(node, MASK))
        y = nn_binary(g, IR_MUL, y, for_each_tap(node, MASK, "the mask", groups, 1));
    return nn_merge_axes(g, nn_move_axis(g, y, 1, 2), 2, 2);
}

static const ir_node *deform_conv(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *weights = nn_widen(g, node->inputs[WEIGHTS]), *offsets = node->inputs[OFFSETS];
    const expr *groups = group_count(node, "group");
    if (!onnx_has_rank(node, x, "the input", 3, 2 + IR_MAX_SPATIAL) ||
        !onnx_has_rank(node, weights, "the filter", x->rank, x->rank) ||
        !onnx_has_rank(node, offsets, "the offsets", x->rank, x->rank))
        return x;
    int count = x->rank - 2;
    const expr *split[] = {expr_product(g->exprs, offsets->dims + 2, count),
                           expr_product(g->exprs, weights->dims + 2, count)};
    const ir_node *rows =
        nn_reshape_axes(g, grouped(g, samples(node, x), 2, groups), 1, 1, split, 2);
    rows = nn_merge_axes(g, nn_move_axis(g, rows, 3, 1), 3, 2);
    weights = grouped(g, nn_merge_axes(g, weights, 2, count), 0, groups);
    weights = nn_merge_axes(g, ir_transpose(g, weights, (const int[]){0, 3, 2, 1}), 1, 2);

    const ir_node *y = nn_merge_axes(g, nn_move_axis(g, nn_matmul(g, rows, weights), 3, 2), 1, 2);
    if (onnx_input(node, BIAS))
        y = ir_binary(g, IR_ADD, y, nn_broadcast_along(g, nn_widen(g, node->inputs[BIAS]), 1, y));
    return nn_reshape_axes(g, y, 2, 1, offsets->dims + 2, count);
}

/* clang-format off */
const onnx_op onnx_deform_ops[] = {
    /* name      since  inputs */
    {"DeformConv", 19, {3, 5}, onnx_import_formula, .formula = deform_conv},
    {0},
};
/* clang-format on */
