/* conv(x spread out by s, w) => interleave(conv(x, every s-th tap of w) for each phase).
 *
 * Output s * q + phase meets real input elements under one tap in s, the same taps for every q. So
 * each phase is a plain convolution, and together they do 1 / s of the work along each axis.
 * Where the phases are many or the filters few, as in an inverse STFT, phases become filters. */
#include "passes/phases.h"

#include "ir/nn.h"

enum {
    MOST_PHASES_APART = 64,
    MOST_PHASES = 1 << 16,
    FEW_FILTERS = 16,
};

/* 0 if there are too many, or if they are not plain convolutions. */
static int64_t count_phases(const ir_node *conv)
{
    int64_t phases = !conv->product.panel;
    for (int i = 0; i < conv->rank - 2; i++) {
        const ir_conv_axis *axis = &conv->product.axes[i];
        phases *= min_i64(axis->input_dilation, MOST_PHASES + 1);
        if (phases > MOST_PHASES ||
            (axis->input_dilation > 1 && (axis->stride != 1 || axis->dilation != 1)))
            return 0;
    }
    return phases;
}

/* [batch, counts..., phases..., filters] => [batch, (count, phase)..., filters], and then the
 * convolution's own part of that, from `starts`. */
static const ir_node *interleave(ir_graph *g, const ir_node *conv, const ir_node *y,
                                 const expr *const *starts)
{
    int spatial = conv->rank - 2, last = 2 * spatial + 1, perm[WEIR_MAX_RANK] = {0};
    if (ir_failed(g))
        return y;
    const expr *dims[WEIR_MAX_RANK] = {y->dims[0]};
    for (int i = 1; i <= spatial; i++) {
        dims[i] = expr_mul(g->exprs, y->dims[i], y->dims[spatial + i]);
        perm[2 * i - 1] = i;
        perm[(ptrdiff_t)2 * i] = spatial + i;
    }
    dims[spatial + 1] = y->dims[last];
    perm[last] = last;
    y = ir_reshape(g, ir_transpose(g, y, perm), conv->rank, dims);
    for (int i = 1; i <= spatial; i++)
        y = nn_slice_axis(g, y, i, starts ? starts[i - 1] : ir_size(g, 0), conv->dims[i], 1);
    return y;
}

/* ---- A convolution for each phase --------------------------------------------------------- */

static bool has_taps_in_each_phase(const ir_node *conv)
{
    for (int i = 0; i < conv->rank - 2; i++) {
        const ir_conv_axis *axis = &conv->product.axes[i];
        if (axis->input_dilation > 1 &&
            (axis->taps < axis->input_dilation || !expr_is_constant(axis->low)))
            return false;
    }
    return true;
}

/* `counts` holds the number of outputs in each phase, along each spatial axis. */
static const ir_node *convolve_phase(ir_graph *g, const ir_node *conv, const ir_node *const *inputs,
                                     const expr *const *counts, int64_t number)
{
    expr_pool *p = g->exprs;
    const ir_node *x = inputs[0], *weights = inputs[1];
    const expr *starts[WEIR_MAX_RANK], *sizes[WEIR_MAX_RANK];
    int64_t steps[WEIR_MAX_RANK];
    ir_conv_axis axes[IR_MAX_SPATIAL];
    for (int i = conv->rank - 1; i >= 0; i--) {
        starts[i] = ir_size(g, 0);
        sizes[i] = weights->dims[i];
        steps[i] = 1;
        if (i >= conv->rank - 2)
            continue;
        ir_conv_axis *axis = &axes[i];
        *axis = conv->product.axes[i];
        int64_t spacing = axis->input_dilation, phase = number % spacing;
        number /= spacing;
        if (spacing == 1)
            continue;

        int64_t first_tap = ((axis->low->value - phase) % spacing + spacing) % spacing;
        int64_t taps = ceil_div(axis->taps - first_tap, spacing);
        int64_t low = (axis->low->value - phase - first_tap) / spacing;
        starts[i] = ir_size(g, first_tap);
        sizes[i] = ir_size(g, taps);
        steps[i] = spacing;
        axis->input_dilation = 1;
        axis->low = ir_size(g, low);
        axis->high = expr_offset(p, expr_sub(p, counts[i], x->dims[i + 1]), taps - 1 - low);
    }
    return ir_conv(g, x, ir_slice(g, weights, starts, sizes, steps), axes, conv->product.groups);
}

static const ir_node *phases_apart(ir_graph *g, const ir_node *conv, const ir_node *const *inputs,
                                   int phases)
{
    int spatial = conv->rank - 2, last = 2 * spatial + 1;
    const expr *dims[WEIR_MAX_RANK] = {conv->dims[0]};
    for (int i = 1; i <= spatial; i++) {
        dims[spatial + i] = ir_size(g, conv->product.axes[i - 1].input_dilation);
        dims[i] = expr_ceil_div(g->exprs, conv->dims[i], dims[spatial + i]);
    }
    dims[last] = conv->dims[spatial + 1];

    const ir_node *pieces[MOST_PHASES_APART];
    for (int i = 0; i < phases; i++)
        pieces[i] = convolve_phase(g, conv, inputs, dims + 1, i);
    const ir_node *y = ir_reshape(g, ir_concat(g, pieces, phases, spatial + 1), last + 1, dims);
    return interleave(g, conv, y, NULL);
}

/* ---- Phases as filters ----------------------------------------------------------------------
 *
 * Counted from the first output that any input reaches, all phases read the same inputs, except
 * that the later ones may lack the last tap. A weight of 0 in its place would turn an infinite
 * input into NaN, so those phases make a convolution of their own. */

typedef struct stacked {
    ir_graph *g;
    const ir_node *conv, *x;
    const ir_node *weights;          /* [taps..., channels, phases..., filters] */
    const expr *dims[WEIR_MAX_RANK]; /* [batch, counts..., phases..., filters] */
    ir_conv_axis axes[IR_MAX_SPATIAL];
} stacked;

static const ir_node *convolve_stacked(const stacked *s)
{
    ir_graph *g = s->g;
    int spatial = s->conv->rank - 2, rank = 2 * spatial + 2;
    if (ir_failed(g) || expr_is(expr_product(g->exprs, s->weights->dims, spatial), 0))
        return ir_broadcast(g, ir_scalar(g, s->conv->dtype, 0), rank, s->dims);

    /* A group's filters must be neighbours, so the groups go before the phases for a while. */
    const expr *groups = ir_size(g, s->conv->product.groups), *dims[WEIR_MAX_RANK];
    const expr *split[] = {groups, expr_div(g->exprs, s->dims[rank - 1], groups)};
    const ir_node *weights = nn_move_axis(g, nn_reshape_axes(g, s->weights, rank - 1, 1, split, 2),
                                          rank - 1, spatial + 1);
    for (int axis = 0; axis <= rank && !ir_failed(g); axis++)
        dims[axis] = axis <= spatial ? s->dims[axis] : weights->dims[axis];
    weights = nn_merge_axes(g, weights, spatial + 1, spatial + 2);
    const ir_node *y = ir_conv(g, s->x, weights, s->axes, groups->value);
    if (ir_failed(g))
        return y;
    y = nn_move_axis(g, ir_reshape(g, y, rank + 1, dims), spatial + 1, rank - 1);
    return ir_reshape(g, y, rank, s->dims);
}

/* Makes two classes of the phases along each axis from `axis` on. */
static const ir_node *convolve_classes(const stacked *all, int axis)
{
    ir_graph *g = all->g;
    int spatial = all->conv->rank - 2, phase_axis = spatial + 1 + axis, count = 0;
    if (axis == spatial || ir_failed(g))
        return convolve_stacked(all);
    const ir_conv_axis *given = &all->conv->product.axes[axis];
    if (given->input_dilation == 1)
        return convolve_classes(all, axis + 1);

    int64_t most = ceil_div(given->taps, given->input_dilation);
    int64_t ends[] = {0, given->taps - (most - 1) * given->input_dilation, given->input_dilation};
    const ir_node *pieces[2];
    for (; count < 2 && ends[count] < ends[count + 1]; count++) {
        stacked s = *all;
        int64_t taps = most - count;
        s.dims[phase_axis] = ir_size(g, ends[count + 1] - ends[count]);
        s.weights =
            nn_slice_axis(g, s.weights, phase_axis, ir_size(g, ends[count]), s.dims[phase_axis], 1);
        s.weights = nn_slice_axis(g, s.weights, axis, ir_size(g, count), ir_size(g, taps), 1);
        const expr *high = expr_sub(g->exprs, s.dims[axis + 1], s.x->dims[axis + 1]);
        s.axes[axis] = (ir_conv_axis){taps, 1, 1, 1, ir_size(g, taps - 1), high};
        pieces[count] = convolve_classes(&s, axis + 1);
    }
    return ir_concat(g, pieces, count, phase_axis);
}

static const ir_node *phases_as_filters(ir_graph *g, const ir_node *conv,
                                        const ir_node *const *inputs)
{
    expr_pool *p = g->exprs;
    int spatial = conv->rank - 2;
    stacked s = {g, conv, inputs[0], inputs[1], .dims = {conv->dims[0]}};
    const expr *starts[IR_MAX_SPATIAL] = {0}, *zero = ir_size(g, 0);
    for (int i = 0; i < spatial; i++) {
        const ir_conv_axis *axis = &conv->product.axes[i];
        int64_t taps = ceil_div(axis->taps, axis->input_dilation);
        const expr *split[] = {ir_size(g, taps), ir_size(g, axis->input_dilation)};
        starts[i] =
            axis->input_dilation > 1 ? expr_sub(p, ir_size(g, axis->taps - 1), axis->low) : zero;
        if (starts[i]->low < 0)
            return NULL;
        s.axes[i] = *axis;
        s.dims[1 + i] = expr_ceil_div(p, expr_add(p, starts[i], conv->dims[1 + i]), split[1]);
        s.dims[spatial + 1 + i] = split[1];

        /* The taps run against the outputs, so the last of each s is the first phase's. */
        const ir_node *w = nn_pad_axis(g, s.weights, i, ir_scalar(g, s.weights->dtype, 0),
                                       ir_size(g, taps * axis->input_dilation - axis->taps), zero);
        w = nn_reverse(g, nn_reshape_axes(g, w, i, 1, split, 2), i + 1);
        s.weights = nn_move_axis(g, w, i + 1, spatial + 1 + i);
    }
    s.dims[2 * spatial + 1] = conv->dims[spatial + 1];
    return interleave(g, conv, convolve_classes(&s, 0), starts);
}

const ir_node *split_into_phases(ir_rewriter *r, const ir_node *conv, const ir_node *const *inputs)
{
    int64_t phases = count_phases(conv);
    if (phases <= 1)
        return NULL;
    bool can_be_apart = phases <= MOST_PHASES_APART && has_taps_in_each_phase(conv);
    bool has_few_filters =
        conv->product.groups == 1 && conv->dims[conv->rank - 1]->high < FEW_FILTERS;
    const ir_node *y = NULL;
    if (has_few_filters || !can_be_apart)
        y = phases_as_filters(r->g, conv, inputs);
    return y || !can_be_apart ? y : phases_apart(r->g, conv, inputs, (int)phases);
}
