/* conv(x spread out by s, w) => interleave(conv(x, every s-th tap of w) for each phase).
 *
 * Output s * q + phase meets real input elements under one tap in s, the same taps for every q. So
 * each phase is a plain convolution, and together they do 1 / s of the work along each axis. */
#include "passes/phases.h"

enum { MAX_PHASES = 64 };

static bool has_phases(const ir_node *conv)
{
    int spatial = conv->rank - 2;
    int64_t phases = 1;
    for (int i = 0; i < spatial; i++) {
        const ir_conv_axis *axis = &conv->product.axes[i];
        phases *= min_i64(axis->input_dilation, MAX_PHASES + 1);
        if (axis->input_dilation > 1 &&
            (axis->stride != 1 || axis->dilation != 1 || axis->taps < axis->input_dilation ||
             !expr_is_constant(axis->low)))
            return false;
    }
    return !conv->product.panel && phases > 1 && phases <= MAX_PHASES;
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

const ir_node *split_into_phases(ir_rewriter *r, const ir_node *conv, const ir_node *const *inputs)
{
    if (!has_phases(conv))
        return NULL;
    ir_graph *g = r->g;
    expr_pool *p = g->exprs;
    int spatial = conv->rank - 2, last = 2 * spatial + 1;

    /* [batch, counts..., phases..., filters] => [batch, (count, phase)..., filters] */
    const expr *apart[WEIR_MAX_RANK] = {conv->dims[0]}, *together[WEIR_MAX_RANK] = {conv->dims[0]};
    int perm[WEIR_MAX_RANK] = {0}, phases = 1;
    for (int i = 1; i <= spatial; i++) {
        const expr *spacing = ir_size(g, conv->product.axes[i - 1].input_dilation);
        apart[i] = expr_ceil_div(p, conv->dims[i], spacing);
        apart[spatial + i] = spacing;
        together[i] = expr_mul(p, apart[i], spacing);
        perm[2 * i - 1] = i;
        perm[(ptrdiff_t)2 * i] = spatial + i;
        phases *= (int)spacing->value;
    }
    apart[last] = together[spatial + 1] = conv->dims[spatial + 1];
    perm[last] = last;

    const ir_node *pieces[MAX_PHASES];
    for (int i = 0; i < phases; i++)
        pieces[i] = convolve_phase(g, conv, inputs, apart + 1, i);
    const ir_node *y = ir_reshape(g, ir_concat(g, pieces, phases, spatial + 1), last + 1, apart);
    y = ir_reshape(g, ir_transpose(g, y, perm), conv->rank, together);

    const expr *starts[WEIR_MAX_RANK];
    int64_t steps[WEIR_MAX_RANK];
    for (int axis = 0; axis < conv->rank; axis++) {
        starts[axis] = ir_size(g, 0);
        steps[axis] = 1;
    }
    return ir_slice(g, y, starts, conv->dims, steps);
}
