/* The gradients of matrix products and convolutions, which are such products themselves. */
#include "ir/grad/sweep.h"

enum { VECTOR_LANES = 16 }; /* of the widest target */

static const ir_node *swap_last_axes(ir_graph *g, const ir_node *x)
{
    return nn_move_axis(g, x, x->rank - 1, x->rank - 2);
}

static const expr *reach_of(const ir_graph *g, const ir_conv_axis *axis)
{
    return ir_size(g, (axis->taps - 1) * axis->dilation);
}

/* Of `count` elements that lie `step` apart. */
static const expr *span_of(const ir_graph *g, const expr *count, int64_t step)
{
    return expr_offset(g->exprs, expr_scale(g->exprs, count, step), 1 - step);
}

/* ---- The input: a convolution that slides the other way ----------------------------------- */

/* Reverses the taps, and swaps each group's channels and filters. */
static const ir_node *turn_weights(ir_graph *g, const ir_node *weights, int64_t groups)
{
    int spatial = weights->rank - 2;
    const expr *split[] = {ir_size(g, groups),
                           ir_size(g, weights->dims[spatial + 1]->value / groups)};
    for (int axis = 0; axis < spatial; axis++)
        weights = nn_reverse(g, weights, axis);
    weights = nn_reshape_axes(g, weights, spatial + 1, 1, split, 2);
    weights =
        nn_move_axis(g, nn_move_axis(g, weights, spatial + 2, spatial), spatial + 1, spatial + 2);
    return nn_merge_axes(g, weights, spatial + 1, 2);
}

static const ir_node *of_conv_input(ir_graph *g, const ir_node *conv, const ir_node *dy)
{
    expr_pool *p = g->exprs;
    const ir_node *x = conv->inputs[0];
    ir_conv_axis axes[IR_MAX_SPATIAL];
    for (int i = 0; i < x->rank - 2; i++) {
        const ir_conv_axis *slide = &conv->product.axes[i];
        const expr *reach = reach_of(g, slide), *size = x->dims[i + 1];
        /* A convolution cannot give an empty axis, which only padding this wide can have taken. */
        if (expr_add(p, slide->low, slide->high)->high >= reach->value + slide->input_dilation)
            size = expr_max(p, size, ir_size(g, 1));
        const expr *missing = expr_sub(p, span_of(g, size, slide->input_dilation),
                                       span_of(g, conv->dims[i + 1], slide->stride));
        axes[i] = (ir_conv_axis){.stride = slide->input_dilation,
                                 .dilation = slide->dilation,
                                 .input_dilation = slide->stride,
                                 .low = expr_sub(p, reach, slide->low),
                                 .high = expr_add(p, missing, slide->low)};
    }
    int64_t groups = conv->product.groups;
    const ir_node *dx = ir_conv(g, dy, turn_weights(g, conv->inputs[1], groups), axes, groups);
    for (int axis = 1; axis < x->rank - 1 && !ir_failed(g); axis++)
        dx = nn_slice_axis(g, dx, axis, ir_size(g, 0), x->dims[axis], 1);
    return dx;
}

/* ---- The weights: a product over every output pixel --------------------------------------- */

/* The input with its zeros, cut to what the taps reach, and `extra` more along the last spatial
 * axis.
 */
static const ir_node *padded_input(ir_graph *g, const ir_node *conv, int64_t extra)
{
    expr_pool *p = g->exprs;
    const ir_node *x = conv->inputs[0], *given = x;
    const expr *none = ir_size(g, 0), *low[WEIR_MAX_RANK], *high[WEIR_MAX_RANK],
               *sizes[WEIR_MAX_RANK] = {0};
    int last = x->rank - 1;
    low[0] = high[0] = low[last] = high[last] = none;
    for (int axis = 1; axis < last && !ir_failed(g); axis++) {
        const ir_conv_axis *slide = &conv->product.axes[axis - 1];
        const expr *span = expr_max(p, span_of(g, x->dims[axis], slide->input_dilation), none);
        const expr *more = ir_size(g, axis == last - 1 ? extra : 0);
        x = nn_spread(g, x, axis, none, slide->input_dilation, span);
        low[axis] = expr_max(p, slide->low, none);
        high[axis] = expr_add(p, expr_max(p, slide->high, none), more);
        sizes[axis] = expr_add(p, span_of(g, conv->dims[axis], slide->stride),
                               expr_add(p, reach_of(g, slide), more));
    }
    x = ir_failed(g) ? x : ir_pad(g, x, ir_scalar(g, x->dtype, 0), low, high);
    /* Every tap reads it, and would otherwise test for the padding each time. */
    x = x == given ? x : ir_copy(g, x);
    for (int axis = 1; axis < last && !ir_failed(g); axis++) {
        const ir_conv_axis *slide = &conv->product.axes[axis - 1];
        if (slide->low->low < 0 || slide->high->low < 0 || extra)
            x = nn_slice_axis(g, x, axis, expr_sub(p, low[axis], slide->low), sizes[axis], 1);
    }
    return x;
}

/* Windows along the first `count` spatial axes, with all their taps on one new last axis. */
static const ir_node *slide_over(ir_graph *g, const ir_node *conv, const ir_node *x, int count)
{
    x = nn_unsqueeze(g, x, count ? 0 : 1u << x->rank);
    for (int i = 0; i < count; i++) {
        const ir_conv_axis *slide = &conv->product.axes[i];
        x = ir_window(g, x, i + 1, slide->taps, slide->stride, slide->dilation);
        if (i > 0)
            x = nn_merge_axes(g, x, x->rank - 2, 2);
    }
    return x;
}

/* The pixels are the depth: [groups, filters, pixels] by [groups, pixels, columns]. */
static const ir_node *sum_over_pixels(ir_graph *g, const ir_node *dy, const ir_node *patches)
{
    if (ir_failed(g))
        return dy;
    const expr *groups = patches->dims[0],
               *filters = expr_div(g->exprs, dy->dims[dy->rank - 1], groups);
    dy = nn_move_axis(g, ir_reshape(g, dy, 3, (const expr *[]){patches->dims[1], groups, filters}),
                      0, 2);
    return nn_move_axis(g, ir_matmul(g, dy, patches), 2, 0);
}

/* With too few channels for a vector, a line of taps is read as one run. That is rounded up to
 * whole vectors with what follows it, and those columns are dropped. */
static const ir_node *of_thin_conv_weights(ir_graph *g, const ir_node *conv, const ir_node *dy)
{
    expr_pool *p = g->exprs;
    int spatial = conv->rank - 2;
    const ir_conv_axis *last = &conv->product.axes[spatial - 1];
    int64_t channels = conv->inputs[1]->dims[spatial]->value, run = last->taps * channels;
    int64_t whole = ceil_div(run, VECTOR_LANES) * VECTOR_LANES;
    const ir_node *x = padded_input(g, conv, ceil_div(whole - run, channels));
    x = slide_over(g, conv, nn_merge_axes(g, x, spatial, 2), spatial - 1);
    x = ir_window(g, x, spatial, whole, last->stride * channels, 1);
    if (ir_failed(g))
        return x;
    const expr *lines = x->dims[spatial + 1], *filters = conv->dims[spatial + 1];
    const expr *dims[] = {ir_size(g, 1), expr_product(p, conv->dims, spatial + 1),
                          expr_scale(p, lines, whole)};
    x = sum_over_pixels(g, dy, ir_reshape(g, x, 3, dims));
    x = ir_reshape(g, x, 3, (const expr *[]){lines, ir_size(g, whole), filters});
    return nn_slice_axis(g, x, 1, ir_size(g, 0), ir_size(g, run), 1);
}

static const ir_node *of_conv_weights(ir_graph *g, const ir_node *conv, const ir_node *dy)
{
    int spatial = conv->rank - 2;
    const ir_node *weights = conv->inputs[1];
    const ir_conv_axis *last = &conv->product.axes[spatial - 1];
    const expr *groups = ir_size(g, conv->product.groups), *channels = weights->dims[spatial];
    if (expr_is(groups, 1) && channels->value % VECTOR_LANES && last->taps > 1 &&
        last->dilation == 1)
        return of_thin_conv_weights(g, conv, dy);

    const ir_node *x = swap_last_axes(g, slide_over(g, conv, padded_input(g, conv, 0), spatial));
    if (ir_failed(g))
        return x;
    const expr *pixels = expr_product(g->exprs, conv->dims, spatial + 1),
               *taps = x->dims[spatial + 1];
    if (expr_is(channels, 1) && weights->dims[spatial + 1] == groups) {
        dy = ir_reshape(g, dy, 3, (const expr *[]){pixels, ir_size(g, 1), groups});
        x = ir_reshape(g, x, 3, (const expr *[]){pixels, taps, groups});
        return ir_reduce(g, nn_binary(g, IR_MUL, x, dy), IR_ADD, 1);
    }
    x = ir_reshape(g, x, 4, (const expr *[]){pixels, taps, groups, channels});
    return sum_over_pixels(g, dy, nn_merge_axes(g, nn_move_axis(g, x, 2, 0), 2, 2));
}

/* Whether `x` is, but for a scale, a transpose that moves the last axis. */
static bool lies_transposed(const ir_node *x)
{
    if ((x->op == IR_MUL || x->op == IR_DIV) && x->inputs[1]->op == IR_BROADCAST)
        x = x->inputs[0];
    return x->op == IR_TRANSPOSE && x->perm[x->rank - 1] != x->rank - 1;
}

/* a by b, as the gradient of `x`: computed the way round that `x` lies in memory. */
static const ir_node *product_for(ir_graph *g, const ir_node *x, const ir_node *a, const ir_node *b)
{
    if (!lies_transposed(x))
        return ir_matmul(g, a, b);
    const ir_node *left = swap_last_axes(g, b);
    return swap_last_axes(g, ir_matmul(g, left, swap_last_axes(g, a)));
}

void grad_product(sweep *s, const ir_node *node, const ir_node *dy)
{
    ir_graph *g = s->g;
    const ir_node *a = node->inputs[0], *b = node->inputs[1];
    bool is_conv = node->op == IR_CONV;
    if (node->product.panel || node->product.widens) {
        ir_fail(g, WEIR_UNSUPPORTED,
                "a product that is already packed or narrowed has no gradient");
        return;
    }
    if (grad_wants(s, a))
        grad_add(s, a,
                 is_conv ? of_conv_input(g, node, dy)
                         : product_for(g, a, dy, swap_last_axes(g, b)));
    if (grad_wants(s, b))
        grad_add(s, b,
                 is_conv ? of_conv_weights(g, node, dy)
                         : product_for(g, b, swap_last_axes(g, a), dy));
}
