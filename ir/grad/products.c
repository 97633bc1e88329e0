/* The gradients of matrix products and convolutions, which are such products themselves. */
#include "ir/grad/sweep.h"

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

/* What each tap sees, as [pixels, taps, channels]. It is all views, which a kernel reads in place.
 */
static const ir_node *patches_of(ir_graph *g, const ir_node *conv)
{
    expr_pool *p = g->exprs;
    const ir_node *x = conv->inputs[0], *zero = ir_scalar(g, x->dtype, 0);
    const expr *none = ir_size(g, 0), *low[WEIR_MAX_RANK], *high[WEIR_MAX_RANK];
    int spatial = x->rank - 2;
    low[0] = high[0] = low[spatial + 1] = high[spatial + 1] = none;
    for (int i = 0; i < spatial && !ir_failed(g); i++) {
        const ir_conv_axis *slide = &conv->product.axes[i];
        const expr *span = expr_max(p, span_of(g, x->dims[i + 1], slide->input_dilation), none);
        x = grad_spread(g, x, i + 1, none, slide->input_dilation, span);
        low[i + 1] = expr_max(p, slide->low, none);
        high[i + 1] = expr_max(p, slide->high, none);
    }
    x = ir_failed(g) ? x : ir_pad(g, x, zero, low, high);
    for (int i = 0; i < spatial && !ir_failed(g); i++) {
        const ir_conv_axis *slide = &conv->product.axes[i];
        if (slide->low->low < 0 || slide->high->low < 0) /* which crops */
            x = nn_slice_axis(
                g, x, i + 1, expr_sub(p, low[i + 1], slide->low),
                expr_add(p, span_of(g, conv->dims[i + 1], slide->stride), reach_of(g, slide)), 1);
        x = ir_window(g, x, i + 1, slide->taps, slide->stride, slide->dilation);
        if (i > 0)
            x = nn_merge_axes(g, x, x->rank - 2, 2);
    }
    if (ir_failed(g))
        return x;
    const expr *dims[] = {expr_product(p, conv->dims, spatial + 1), x->dims[spatial + 2],
                          x->dims[spatial + 1]};
    return ir_reshape(g, swap_last_axes(g, x), 3, dims);
}

static const ir_node *of_conv_weights(ir_graph *g, const ir_node *conv, const ir_node *dy)
{
    const ir_node *patches = patches_of(g, conv), *weights = conv->inputs[1];
    if (ir_failed(g))
        return patches;
    const expr *pixels = patches->dims[0], *taps = patches->dims[1];
    const expr *groups = ir_size(g, conv->product.groups),
               *channels = weights->dims[conv->rank - 2];
    const expr *filters = expr_div(g->exprs, weights->dims[conv->rank - 1], groups);
    if (expr_is(channels, 1) && expr_is(filters, 1)) {
        dy = ir_reshape(g, dy, 3, (const expr *[]){pixels, ir_size(g, 1), groups});
        return ir_reduce(g, nn_binary(g, IR_MUL, patches, dy), IR_ADD, 1);
    }

    /* [groups, filters, pixels] by [groups, pixels, taps * channels] */
    dy = nn_move_axis(g, ir_reshape(g, dy, 3, (const expr *[]){pixels, groups, filters}), 0, 2);
    patches = ir_reshape(g, patches, 4, (const expr *[]){pixels, taps, groups, channels});
    patches = nn_merge_axes(g, nn_move_axis(g, patches, 2, 0), 2, 2);
    return nn_move_axis(g, ir_matmul(g, dy, patches), 2, 0);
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
                 is_conv ? of_conv_input(g, node, dy) : ir_matmul(g, dy, swap_last_axes(g, b)));
    if (grad_wants(s, b))
        grad_add(s, b,
                 is_conv ? of_conv_weights(g, node, dy) : ir_matmul(g, swap_last_axes(g, a), dy));
}
