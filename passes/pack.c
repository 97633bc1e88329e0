/* Prepares anchors for their schedules. Packing is pad, reshape and transpose, so for constant
 * weights it happens once, when the executable is written. */
#include "passes/layout.h"

#include "ir/nn.h"
#include "ir/position.h"
#include "ir/rewrite.h"
#include "passes/volumes.h"
#include "passes/winograd.h"

enum {
    MAX_DEPTHWISE_TAPS = 32, /* along the last axis, which that schedule unrolls */
    MOST_DEPTHWISE_PIECES = 16,
    FEW_CHANNELS = 16,
};

int64_t layout_panel_width(const layout_options *layout, weir_dtype dtype, const expr *n)
{
    if (layout->is_for_gpu)
        return 1;
    int64_t lanes = layout->vector_bytes / (int64_t)dtype_size(dtype);
    int64_t best = layout->panel_vectors;
    if (!expr_is_constant(n))
        return best * lanes;

    /* Padding is work in vain; a tile one vector wide spends a third more of its time loading; and
     * any other shape of tile is a little slower than the usual one. */
    int64_t least = INT64_MAX;
    for (int64_t vectors = 1; vectors <= max_i64(layout->panel_vectors, 3); vectors++) {
        int64_t percent = vectors == 1 ? 133 : vectors == layout->panel_vectors ? 100 : 104;
        int64_t cost = ceil_div(n->value, vectors * lanes) * vectors * percent;
        if (cost <= least) {
            least = cost;
            best = vectors;
        }
    }
    return best * lanes;
}

/* [outer..., inner..., n] => [outer..., n / width, inner..., width] */
static const ir_node *pad_into_panels(ir_graph *g, const ir_node *x, int outer_rank, int64_t width)
{
    int last = x->rank - 1;
    const expr *low[WEIR_MAX_RANK], *high[WEIR_MAX_RANK], *dims[WEIR_MAX_RANK];
    int perm[WEIR_MAX_RANK];
    for (int axis = 0; axis <= last; axis++) {
        low[axis] = high[axis] = ir_size(g, 0);
        dims[axis] = x->dims[axis];
        perm[axis] = axis < outer_rank ? axis : axis == outer_rank ? last : axis - 1;
    }
    int64_t n = x->dims[last]->value, panels = ceil_div(n, width);
    high[last] = ir_size(g, panels * width - n);
    dims[last] = ir_size(g, panels);
    dims[last + 1] = ir_size(g, width);
    perm[last + 1] = last + 1;
    x = ir_pad(g, x, ir_scalar(g, x->dtype, 0), low, high);
    return ir_transpose(g, ir_reshape(g, x, last + 2, dims), perm);
}

static const ir_node *columns(ir_graph *g, const ir_node *x, int64_t first, int64_t end)
{
    const expr *starts[WEIR_MAX_RANK], *sizes[WEIR_MAX_RANK];
    int64_t steps[WEIR_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        bool is_last = axis == x->rank - 1;
        starts[axis] = ir_size(g, is_last ? first : 0);
        sizes[axis] = is_last ? ir_size(g, end - first) : x->dims[axis];
        steps[axis] = 1;
    }
    return ir_slice(g, x, starts, sizes, steps);
}

/* The same. Padding only a constant's last panel saves a temporary copy of all the others. */
const ir_node *layout_panels(ir_graph *g, const ir_node *x, int outer_rank, int64_t width)
{
    int64_t n = x->dims[x->rank - 1]->value, whole = n / width * width;
    if (!x->constant || whole == 0 || whole == n)
        return pad_into_panels(g, x, outer_rank, width);
    const ir_node *body = pad_into_panels(g, columns(g, x, 0, whole), outer_rank, width);
    const ir_node *tail = pad_into_panels(g, columns(g, x, whole, n), outer_rank, width);
    return ir_concat(g, (const ir_node *[]){body, tail}, 2, outer_rank);
}

/* The right operand of an anchor that came packed, perhaps for another target, as a plain one. */
static const ir_node *out_of_panels(ir_rewriter *r, const ir_node *anchor, const ir_node *panels)
{
    ir_graph *g = r->g;
    expr_pool *p = g->exprs;
    int last = anchor->rank - 1, outer_rank = anchor->op == IR_CONV ? 1 : anchor->rank - 2;
    int64_t groups = anchor->op == IR_CONV ? anchor->product.groups : 1;
    const expr *n = ir_mapped_expr(r, anchor->dims[last]), *zero = ir_size(g, 0);

    /* As [outer, panel, inner, width], then [outer, inner, n]. */
    const expr *const *inner = panels->dims + outer_rank + 1;
    int inner_rank = panels->rank - outer_rank - 2;
    const expr *four[] = {expr_product(p, panels->dims, outer_rank), panels->dims[outer_rank],
                          expr_product(p, inner, inner_rank), panels->dims[panels->rank - 1]};
    const expr *three[] = {four[0], four[2], expr_mul(p, four[1], four[3])};
    const ir_node *x = ir_transpose(g, ir_reshape(g, panels, 4, four), (const int[]){0, 2, 1, 3});
    x = ir_reshape(g, x, 3, three);
    three[2] = expr_div(p, n, ir_size(g, groups));
    x = ir_slice(g, x, (const expr *[]){zero, zero, zero}, three, (const int64_t[]){1, 1, 1});

    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < last; axis++)
        dims[axis] = anchor->op == IR_CONV ? inner[axis]
                     : axis < outer_rank   ? panels->dims[axis]
                                           : inner[0];
    dims[last] = n;
    if (anchor->op == IR_CONV)
        x = ir_transpose(g, x, (const int[]){1, 0, 2});
    return ir_reshape(g, x, anchor->rank, dims);
}

bool layout_packs_matmul(const ir_node *right)
{
    const ir_node *x = right;
    while (ir_is_view(x) && x->op != IR_BROADCAST)
        x = x->inputs[0];
    return right->constant && x->op != IR_BROADCAST && right->rank < WEIR_MAX_RANK;
}

/* Pads each of `groups` parts of an axis with zeros, to a multiple of `step`. */
static const ir_node *pad_depth(ir_graph *g, const ir_node *x, int axis, int64_t groups,
                                int64_t step)
{
    int64_t depth = x->dims[axis]->value / groups;
    if (depth % step == 0)
        return x;
    const ir_node *fill = ir_scalar(g, x->dtype, 0);
    const expr *zero = ir_size(g, 0), *missing = ir_size(g, step - depth % step);
    if (groups == 1)
        return nn_pad_axis(g, x, axis, fill, zero, missing);
    x = nn_reshape_axes(g, x, axis, 1, (const expr *[]){ir_size(g, groups), ir_size(g, depth)}, 2);
    return nn_merge_axes(g, nn_pad_axis(g, x, axis + 1, fill, zero, missing), axis, 2);
}

/* [..., depth, n] => [..., depth / step, n * step], for a dot instruction. */
static const ir_node *interleave(ir_graph *g, const ir_node *x)
{
    int axis = x->rank - 2;
    int64_t step = ir_dot_step(x->dtype);
    x = pad_depth(g, x, axis, 1, step);
    if (ir_failed(g))
        return x;
    const expr *split[] = {ir_size(g, x->dims[axis]->value / step), ir_size(g, step)};
    x = nn_move_axis(g, nn_reshape_axes(g, x, axis, 1, split, 2), axis + 1, axis + 2);
    return nn_merge_axes(g, x, axis + 1, 2);
}

static const ir_node *pack_matmul(ir_graph *g, const layout_options *layout, const ir_node *a,
                                  const ir_node *b, bool widens)
{
    const expr *n = b->dims[b->rank - 1];
    if (widens) {
        int64_t step = ir_dot_step(b->dtype), width = layout_panel_width(layout, WEIR_I32, n);
        return ir_matmul_widening(g, pad_depth(g, a, a->rank - 1, 1, step),
                                  layout_panels(g, interleave(g, b), b->rank - 2, width * step), n);
    }
    /* One column would leave most lanes idle, so it becomes the one row of the transpose. */
    int rank = a->rank;
    if (!layout->is_for_gpu && a->dtype == WEIR_F32 && expr_is(n, 1) &&
        a->dims[rank - 2]->high >= FEW_CHANNELS && a->dims[rank - 1]->high >= FEW_CHANNELS) {
        const ir_node *row = pack_matmul(g, layout, nn_move_axis(g, b, rank - 2, rank - 1),
                                         nn_move_axis(g, a, rank - 2, rank - 1), false);
        return nn_move_axis(g, row, rank - 2, rank - 1);
    }
    if (!layout_packs_matmul(b))
        return ir_matmul(g, a, b);
    int64_t width = layout_panel_width(layout, b->dtype, n);
    return ir_matmul_packed(g, a, layout_panels(g, b, b->rank - 2, width), n);
}

bool layout_is_depthwise(const ir_node *weights, const ir_conv_axis *axes, int64_t groups)
{
    int spatial = weights->rank - 2;
    const ir_conv_axis *last = &axes[spatial - 1];
    return groups > 1 && expr_is(weights->dims[spatial], 1) &&
           expr_is(weights->dims[spatial + 1], groups) && last->input_dilation == 1 &&
           last->taps <= MAX_DEPTHWISE_TAPS;
}

/* Whether a vector holds several whole groups, each with as many filters as channels. */
static bool has_narrow_groups(const layout_options *layout, const ir_node *weights,
                              const ir_conv_axis *axes, int64_t groups)
{
    int spatial = weights->rank - 2;
    const ir_conv_axis *last = &axes[spatial - 1];
    int64_t size = weights->dims[spatial]->value, lanes = layout->vector_bytes / sizeof(float);
    return weights->dtype == WEIR_F32 && groups > 1 && size > 1 && size < lanes &&
           lanes % size == 0 && expr_is(weights->dims[spatial + 1], groups * size) &&
           last->input_dilation == 1 && last->taps * size <= MAX_DEPTHWISE_TAPS;
}

/* A convolution of tiny groups as a sum of depthwise ones, or NULL. There is one for each channel
 * of a group, which is repeated for each of its few filters, and for each piece of a long filter.
 */
static const ir_node *as_depthwise(ir_graph *g, const layout_options *layout, conv_operands conv)
{
    int spatial = conv.weights->rank - 2;
    const ir_conv_axis whole = conv.axes[spatial - 1];
    int64_t filters = conv.weights->dims[spatial + 1]->value, each = filters / conv.groups;
    int64_t pieces = ceil_div(whole.taps, MAX_DEPTHWISE_TAPS);
    int64_t members = conv.weights->dims[spatial]->value;
    bool fills_lanes = filters * (int64_t)dtype_size(conv.x->dtype) >= layout->vector_bytes;
    if (layout->is_for_gpu || conv.groups == 1 || members * each < 1 ||
        members * each >= FEW_CHANNELS || (members > 1 && !fills_lanes) ||
        whole.input_dilation != 1 || members * pieces > MOST_DEPTHWISE_PIECES)
        return NULL;
    const ir_node *sum = NULL;
    ir_conv_axis *last = &conv.axes[spatial - 1];
    for (int64_t i = 0; i < members * pieces; i++) {
        const expr *member = ir_size(g, i / pieces);
        int64_t piece = i % pieces;
        int64_t first = whole.taps * piece / pieces, end = whole.taps * (piece + 1) / pieces;
        last->low = expr_offset(g->exprs, whole.low, -first * whole.dilation);
        last->high = expr_offset(g->exprs, whole.high, (end - whole.taps) * whole.dilation);
        const ir_node *x =
            nn_slice_axis(g, conv.x, spatial + 1, member, ir_size(g, conv.groups), members);
        x = nn_repeat(g, x, spatial + 1, ir_size(g, each), true);
        const ir_node *weights = nn_slice_axis(g, conv.weights, spatial, member, ir_size(g, 1), 1);
        weights =
            nn_slice_axis(g, weights, spatial - 1, ir_size(g, first), ir_size(g, end - first), 1);
        const ir_node *part = ir_conv(g, x, weights, conv.axes, filters);
        sum = sum ? ir_binary(g, IR_ADD, sum, part) : part;
    }
    return sum;
}

/* With few channels, a run of one tap is too short to pay for finding it. Once the padding is in
 * the input, a whole line of taps is one run. */
static const ir_node *pad_explicitly(ir_graph *g, const ir_node *x, ir_conv_axis *axes)
{
    const expr *low[WEIR_MAX_RANK], *high[WEIR_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        low[axis] = high[axis] = ir_size(g, 0);
    int axis = x->rank - 2;
    ir_conv_axis *last = &axes[axis - 1];
    if (last->dilation != 1 || last->input_dilation != 1 || last->low->low < 0 ||
        last->high->low < 0)
        return x;
    low[axis] = last->low;
    high[axis] = last->high;
    last->low = last->high = ir_size(g, 0);
    return ir_pad(g, x, ir_scalar(g, x->dtype, 0), low, high);
}

/* [taps..., channels, filters] => [groups, taps..., channels, filters / groups] */
static const ir_node *split_groups(ir_graph *g, const ir_node *weights, int64_t groups)
{
    int last = weights->rank - 1, perm[WEIR_MAX_RANK] = {last};
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < last; axis++) {
        dims[axis] = weights->dims[axis];
        perm[axis + 1] = axis;
    }
    dims[last] = ir_size(g, groups);
    dims[last + 1] = ir_size(g, weights->dims[last]->value / groups);
    perm[last + 1] = last + 1;
    return ir_transpose(g, ir_reshape(g, weights, last + 2, dims), perm);
}

static const ir_node *pack_tiled_conv(ir_graph *g, const layout_options *layout, conv_operands conv,
                                      bool widens)
{
    const ir_node *x = conv.x, *weights = conv.weights;
    int64_t groups = conv.groups, channels = weights->dims[weights->rank - 2]->value;
    const expr *filters = weights->dims[weights->rank - 1];
    if (!layout->is_for_gpu && groups == 1 && channels < FEW_CHANNELS)
        x = pad_explicitly(g, x, conv.axes);
    int64_t width = layout_panel_width(layout, widens ? WEIR_I32 : x->dtype,
                                       ir_size(g, filters->value / groups));
    weights = split_groups(g, weights, groups);
    if (!widens) {
        x = ir_conv_packed(g, x, layout_panels(g, weights, 1, width), conv.axes, groups, filters);
        return layout->is_for_gpu ? x : winograd_for_each_run(g, x, layout->vector_bytes);
    }
    int64_t step = ir_dot_step(weights->dtype);
    return ir_conv_widening(g, pad_depth(g, x, x->rank - 1, groups, step),
                            layout_panels(g, interleave(g, weights), 1, width * step), conv.axes,
                            groups, filters);
}

static const ir_node *pack_conv(ir_rewriter *r, const ir_node *conv, const ir_node *x,
                                const ir_node *weights)
{
    ir_graph *g = r->g;
    const layout_options *layout = r->context;
    int spatial = conv->rank - 2;
    int64_t groups = conv->product.groups;
    const expr *channels = weights->dims[spatial], *filters = weights->dims[spatial + 1];
    conv_operands operands = {.x = x, .weights = weights, .groups = groups};
    ir_conv_axis *axes = operands.axes;
    for (int i = 0; i < spatial; i++) {
        axes[i] = conv->product.axes[i];
        axes[i].low = ir_mapped_expr(r, axes[i].low);
        axes[i].high = ir_mapped_expr(r, axes[i].high);
    }

    bool widens = conv->product.widens;
    if (layout_is_depthwise(weights, axes, groups) ||
        has_narrow_groups(layout, weights, axes, groups))
        return widens ? ir_conv_widening(g, x, weights, axes, groups, NULL)
                      : ir_conv(g, x, weights, axes, groups);
    const ir_node *depthwise = widens ? NULL : as_depthwise(g, layout, operands);
    if (depthwise)
        return depthwise;
    if (groups == 1 && conv_is_pointwise(axes, spatial)) {
        const expr *pixels[] = {expr_product(g->exprs, x->dims, spatial + 1), channels};
        return pack_matmul(g, layout, ir_reshape(g, x, 2, pixels),
                           ir_reshape(g, weights, 2, weights->dims + spatial), widens);
    }
    if (!layout->is_for_gpu)
        operands = flatten_volume(g, operands, layout->vector_bytes);
    else if (!weights->constant || filters->value / groups < LAYOUT_FEWEST_TILED_FILTERS)
        return ir_conv(g, x, weights, axes, groups);
    return ir_failed(g) ? x : pack_tiled_conv(g, layout, operands, widens);
}

static const ir_node *pack_anchor(ir_rewriter *r, const ir_node *node, const ir_node *const *inputs)
{
    if (ir_op_family(node->op) != IR_ANCHOR || node->product.codes.bits)
        return NULL;
    ir_graph *g = r->g;
    const layout_options *layout = r->context;
    weir_dtype dtype = dtype_is_half(node->dtype) && !layout->is_for_gpu ? WEIR_F32 : node->dtype;
    bool widens = node->product.widens;
    const ir_node *left = widens ? inputs[0] : ir_cast(g, inputs[0], dtype);
    const ir_node *right = widens ? inputs[1] : ir_cast(g, inputs[1], dtype);
    if (node->product.panel)
        right = out_of_panels(r, node, right);
    const ir_node *result = node->op == IR_CONV ? pack_conv(r, node, left, right)
                                                : pack_matmul(g, layout, left, right, widens);

    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < node->rank; axis++)
        dims[axis] = ir_mapped_expr(r, node->dims[axis]);
    return ir_cast(g, ir_reshape(g, result, node->rank, dims), node->dtype);
}

ir_graph *pass_pack_weights(const ir_graph *source, const layout_options *layout)
{
    layout_options options = *layout;
    return ir_rewrite(source, pack_anchor, &options);
}
