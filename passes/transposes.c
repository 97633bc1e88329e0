/* Sinks transposes. Frontends wrap each convolution in a pair, to channels last and back; moved
 * past the nodes between two convolutions, one meets its inverse and both fold away. A transpose
 * is index arithmetic rather than a copy, so its other users do not matter. */
#include "passes/layout.h"

#include "ir/nn.h"
#include "ir/rewrite.h"
#include "passes/estimate.h"

#include <string.h>

/* Moves between the axes of a transpose's result (outer) and those of its operand (inner). */
typedef struct {
    int rank;
    int inner[WEIR_MAX_RANK]; /* by outer axis: the transpose's own permutation */
    int outer[WEIR_MAX_RANK]; /* by inner axis */
} axis_order;

static axis_order order_of(const int *perm, int rank)
{
    axis_order order = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        order.inner[axis] = perm[axis];
        order.outer[perm[axis]] = axis;
    }
    return order;
}

/* transpose(broadcast(x)) => broadcast(transpose(x)), where a constant x folds. */
static const ir_node *permute(ir_graph *g, const ir_node *x, const int *perm)
{
    if (x->op != IR_BROADCAST)
        return ir_transpose(g, x, perm);
    const expr *dims[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++)
        dims[axis] = x->dims[perm[axis]];
    return ir_broadcast(g, ir_transpose(g, x->inputs[0], perm), x->rank, dims);
}

static bool leaves_convolution(const ir_node *transpose)
{
    const int *perm = transpose->perm;
    bool matches = transpose->rank >= 3 && perm[0] == 0 && perm[1] == transpose->rank - 1;
    for (int axis = 2; matches && axis < transpose->rank; axis++)
        matches = perm[axis] == axis - 1;
    return matches;
}

/* The transpose that it pays to pull out of these operands: one that most of them share, or half
 * if it comes from a convolution. Constants and broadcasts take any order for nothing. */
static const ir_node *common_transpose(const ir_node *const *inputs, int count)
{
    const ir_node *candidate = NULL;
    for (int i = 0; i < count; i++)
        if (inputs[i]->op == IR_TRANSPOSE && !inputs[i]->constant &&
            (!candidate || (!leaves_convolution(candidate) && leaves_convolution(inputs[i]))))
            candidate = inputs[i];
    if (!candidate)
        return NULL;

    int votes = 0;
    for (int i = 0; i < count; i++) {
        const ir_node *x = inputs[i];
        if (x->constant || x->op == IR_BROADCAST)
            continue;
        bool agrees = x->op == IR_TRANSPOSE &&
                      !memcmp(x->perm, candidate->perm, (size_t)x->rank * sizeof *x->perm);
        votes += agrees ? 1 : -1;
    }
    return votes > 0 || (votes == 0 && leaves_convolution(candidate)) ? candidate : NULL;
}

static void to_inner(ir_rewriter *r, const axis_order *order, const expr *const *values,
                     const expr **out_values)
{
    for (int axis = 0; axis < order->rank; axis++)
        out_values[order->inner[axis]] = ir_mapped_expr(r, values[axis]);
}

/* The node's op on operands in the inner order, for the ops that keep the rank. */
static const ir_node *apply_inside(ir_rewriter *r, const ir_node *node, const axis_order *order,
                                   const ir_node *const *operands)
{
    ir_graph *g = r->g;
    const expr *first[WEIR_MAX_RANK] = {0}, *second[WEIR_MAX_RANK] = {0};
    switch (node->op) {
    case IR_PAD:
        to_inner(r, order, node->pad.low, first);
        to_inner(r, order, node->pad.high, second);
        return ir_pad(g, operands[0], ir_mapped(r, node->inputs[1]), first, second);
    case IR_SLICE: {
        int64_t steps[WEIR_MAX_RANK] = {0};
        for (int axis = 0; axis < node->rank; axis++)
            steps[order->inner[axis]] = node->slice.steps[axis];
        to_inner(r, order, node->slice.starts, first);
        to_inner(r, order, node->dims, second);
        return ir_slice(g, operands[0], first, second, steps);
    }
    case IR_CONCAT:
        return ir_concat(g, operands, node->input_count, order->inner[node->axis]);
    case IR_GATHER:
        return ir_gather(g, operands[0], operands[1], order->inner[node->axis]);
    case IR_CUMULATE:
        return ir_cumulate(g, operands[0], node->along.combine, order->inner[node->along.axis]);
    default:
        return ir_copy_node(r, node, operands);
    }
}

/* f(transpose(x, p), y) => transpose(f(x, transpose(y, inverse p)), p) */
static const ir_node *sink_below(ir_rewriter *r, const ir_node *node, const ir_node *const *inputs)
{
    int count = node->op == IR_PAD ? 1 : node->input_count;
    const ir_node *transpose = common_transpose(inputs, count);
    if (!transpose)
        return NULL;
    axis_order order = order_of(transpose->perm, node->rank);
    const ir_node **operands = ARENA_ARRAY(r->g->arena, const ir_node *, (size_t)count);
    for (int i = 0; i < count; i++)
        operands[i] = permute(r->g, inputs[i], order.outer);
    return ir_transpose(r->g, apply_inside(r, node, &order, operands), order.inner);
}

/* window(transpose(x, p)) => transpose(window(x), p and then the window's axis) */
static const ir_node *sink_below_window(ir_graph *g, const ir_node *node, const ir_node *transpose)
{
    axis_order order = order_of(transpose->perm, transpose->rank);
    order.inner[transpose->rank] = transpose->rank;
    const ir_node *windows =
        ir_window(g, transpose->inputs[0], order.inner[node->window.axis],
                  node->dims[node->rank - 1]->value, node->window.stride, node->window.dilation);
    return ir_transpose(g, windows, order.inner);
}

/* reduce(transpose(x, p)) => transpose(reduce(x), what is left of p) */
static const ir_node *sink_below_reduce(ir_graph *g, const ir_node *node, const ir_node *transpose)
{
    uint32_t outer = node->reduce.axes, inner = 0;
    for (int axis = 0; axis < transpose->rank; axis++)
        inner |= (outer >> axis & 1) << transpose->perm[axis];

    int perm[WEIR_MAX_RANK] = {0}, kept = 0;
    for (int axis = 0; axis < transpose->rank; axis++)
        if (!(outer >> axis & 1))
            perm[kept++] = __builtin_popcount(~inner & ((1u << transpose->perm[axis]) - 1));

    return ir_transpose(g, ir_reduce(g, transpose->inputs[0], node->reduce.combine, inner), perm);
}

/* A reduction of everything needs no order, not even one that a reshape has locked in. */
static const ir_node *reduce_in_stored_order(ir_graph *g, const ir_node *node, const ir_node *x)
{
    const ir_node *reshape = node->rank ? NULL : ir_producer(x, IR_RESHAPE);
    const ir_node *transpose = reshape ? ir_producer(reshape->inputs[0], IR_TRANSPOSE) : NULL;
    if (!transpose)
        return NULL;
    return ir_reduce(g, transpose->inputs[0], node->reduce.combine,
                     nn_axis_range(0, transpose->rank));
}

/* Axes [first, end) of a reshape's result, which together are neighbouring axes of the inner x. */
typedef struct {
    int first, end;
} axis_run;

/* reshape(transpose(x, p)) => transpose(reshape(x), q), when the reshape only splits axes and
 * merges ones that are neighbours in x. */
static const ir_node *sink_below_reshape(ir_rewriter *r, const ir_node *node,
                                         const ir_node *transpose)
{
    ir_graph *g = r->g;
    const expr *dims[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < node->rank; axis++)
        dims[axis] = ir_mapped_expr(r, node->dims[axis]);

    axis_run runs[WEIR_MAX_RANK] = {{0}}; /* by the inner axis that each starts at */
    axis_run *latest = NULL;
    int done = 0;
    for (int first = 0, last = 0; last < transpose->rank; last++) {
        if (last > first && transpose->perm[last] != transpose->perm[last - 1] + 1)
            return NULL;
        const expr *size = expr_product(g->exprs, transpose->dims + first, last + 1 - first);
        int end = done + (done < node->rank && expr_is(size, 1) && expr_is(dims[done], 1));
        while (end <= node->rank && expr_product(g->exprs, dims + done, end - done) != size)
            end++;
        if (last == transpose->rank - 1 && end > node->rank && done < node->rank)
            end = node->rank; /* what is left of each is equal, by the reshape's own check */
        if (end > node->rank)
            continue;
        latest = &runs[transpose->perm[first]];
        *latest = (axis_run){done, end};
        done = end;
        first = last + 1;
    }
    if (!latest || !expr_is(expr_product(g->exprs, dims + done, node->rank - done), 1) ||
        expr_is(ir_element_count(g, transpose), 0))
        return NULL;
    latest->end = node->rank;

    const expr *inner_dims[WEIR_MAX_RANK] = {0};
    int perm[WEIR_MAX_RANK] = {0}, count = 0;
    for (int inner = 0; inner < transpose->rank; inner++) {
        for (int axis = runs[inner].first; axis < runs[inner].end; axis++) {
            inner_dims[count] = dims[axis];
            perm[axis] = count++;
        }
    }
    return ir_transpose(g, ir_reshape(g, transpose->inputs[0], node->rank, inner_dims), perm);
}

/* A reshape that merges the axes before a convolution's spatial ones into its channels, as after a
 * channel shuffle, can do so with the channels still last: [n, a, b, h, w] => [n, h, w, a * b]. */
static const ir_node *merge_channels_last(ir_rewriter *r, const ir_node *node,
                                          const ir_node *transpose)
{
    ir_graph *g = r->g;
    int spatial = node->rank - 2, merged = transpose->rank - 1 - spatial;
    if (spatial < 1 || merged < 2 || transpose->perm[0] != 0)
        return NULL;
    const expr *dims[WEIR_MAX_RANK] = {ir_mapped_expr(r, node->dims[0])};
    int inner[WEIR_MAX_RANK] = {0}, outer[WEIR_MAX_RANK] = {0, spatial + 1};
    for (int i = 1; i <= spatial; i++) {
        dims[i] = ir_mapped_expr(r, node->dims[i + 1]);
        inner[i] = outer[i + 1] = i;
        if (transpose->perm[merged + i] != i || transpose->dims[merged + i] != dims[i])
            return NULL;
    }
    for (int i = 1; i <= merged; i++)
        inner[spatial + i] = transpose->perm[i];
    dims[spatial + 1] = ir_mapped_expr(r, node->dims[1]);
    if (transpose->dims[0] != dims[0] ||
        expr_product(g->exprs, transpose->dims + 1, merged) != dims[spatial + 1])
        return NULL;
    const ir_node *x = ir_transpose(g, transpose->inputs[0], inner);
    return ir_transpose(g, ir_reshape(g, x, node->rank, dims), outer);
}

/* broadcast(transpose(x, p)) => transpose(broadcast(x), p). A broadcast usually takes its users'
 * order, but one that is then reshaped repeats elements, as in an upsampled image. */
static const ir_node *pull_through_repeat(ir_graph *g, const ir_node *x)
{
    const ir_node *inner = x->op == IR_BROADCAST ? ir_producer(x->inputs[0], IR_TRANSPOSE) : NULL;
    if (!inner || x->constant)
        return NULL;
    axis_order order = order_of(inner->perm, inner->rank);
    return ir_producer(ir_transpose(g, permute(g, x, order.outer), order.inner), IR_TRANSPOSE);
}

/* Adds a pad's zeros to those of a convolution, if they all lie along its spatial axes. */
static bool take_padding(ir_graph *g, const ir_node *pad, const ir_node *transpose,
                         ir_conv_axis *axes)
{
    if (pad->op != IR_PAD || !ir_is_splat(pad->inputs[1], 0))
        return false;
    ir_conv_axis wider[IR_MAX_SPATIAL];
    memcpy(wider, axes, sizeof wider);
    for (int axis = 0; axis < pad->rank; axis++) {
        int from = transpose ? transpose->perm[axis] : axis;
        if (expr_is(pad->pad.low[from], 0) && expr_is(pad->pad.high[from], 0))
            continue;
        if (axis == 0 || axis == pad->rank - 1 || wider[axis - 1].input_dilation != 1)
            return false;
        wider[axis - 1].low = expr_add(g->exprs, wider[axis - 1].low, pad->pad.low[from]);
        wider[axis - 1].high = expr_add(g->exprs, wider[axis - 1].high, pad->pad.high[from]);
    }
    memcpy(axes, wider, sizeof wider);
    return true;
}

/* conv(pad(x, 0)) => conv(x) with more padding, now that at most one transpose lies between. */
static const ir_node *absorb_padding(ir_rewriter *r, const ir_node *conv,
                                     const ir_node *const *inputs)
{
    ir_graph *g = r->g;
    if (conv->product.panel)
        return NULL;
    ir_conv_axis axes[IR_MAX_SPATIAL] = {0};
    for (int i = 0; i < conv->rank - 2; i++) {
        axes[i] = conv->product.axes[i];
        axes[i].low = ir_mapped_expr(r, axes[i].low);
        axes[i].high = ir_mapped_expr(r, axes[i].high);
    }
    const ir_node *transpose = ir_producer(inputs[0], IR_TRANSPOSE);
    const ir_node *padded = transpose ? transpose->inputs[0] : inputs[0], *x = padded;
    while (take_padding(g, x, transpose, axes))
        x = x->inputs[0];
    if (x == padded)
        return NULL;
    x = transpose ? ir_transpose(g, x, transpose->perm) : x;
    return ir_conv(g, x, inputs[1], axes, conv->product.groups);
}

/* A transpose that nothing will cancel is cheaper before such a gather, as in the upsampling that
 * ends a segmentation network. */
static bool enlarges_an_output(const ir_rewriter *r, const ir_node *gather)
{
    const bool *is_used_inside = r->context;
    return !is_used_inside[gather->id] && gather_repeats_lines(r->g, gather);
}

static const ir_node *sink_transposes(ir_rewriter *r, const ir_node *node,
                                      const ir_node *const *inputs)
{
    if (node->constant || !node->input_count || node->op == IR_COPY)
        return NULL;
    const ir_node *transpose = ir_producer(inputs[0], IR_TRANSPOSE);
    switch (node->op) {
    case IR_TRANSPOSE:
        return permute(r->g, inputs[0], node->perm);
    case IR_RESHAPE: {
        transpose = transpose ? transpose : pull_through_repeat(r->g, inputs[0]);
        const ir_node *sunk = transpose ? sink_below_reshape(r, node, transpose) : NULL;
        return transpose && !sunk ? merge_channels_last(r, node, transpose) : sunk;
    }
    case IR_WINDOW:
        return transpose ? sink_below_window(r->g, node, transpose) : NULL;
    case IR_REDUCE:
        return transpose ? sink_below_reduce(r->g, node, transpose)
                         : reduce_in_stored_order(r->g, node, inputs[0]);
    case IR_CONV:
        return absorb_padding(r, node, inputs);
    case IR_GATHER:
        return enlarges_an_output(r, node) ? NULL : sink_below(r, node, inputs);
    case IR_BROADCAST: /* it takes its users' order instead */
    case IR_SCATTER:
    case IR_MATMUL:
    case IR_CALL:
        return NULL;
    default:
        return sink_below(r, node, inputs);
    }
}

ir_graph *pass_sink_transposes(const ir_graph *source)
{
    /* By id: whether it reaches anything but outputs and elementwise nodes. */
    arena *scratch = arena_new(source->shared);
    bool *is_used_inside = ARENA_ARRAY(scratch, bool, source->nodes.count);
    const bool *live = ir_find_live(scratch, source);
    for (size_t id = source->nodes.count; id--;) {
        const ir_node *node = source->nodes.items[id];
        for (int i = 0; live[id] && i < node->input_count; i++)
            is_used_inside[node->inputs[i]->id] |=
                is_used_inside[id] || ir_op_family(node->op) != IR_ELEMENTWISE;
    }
    ir_graph *g = ir_rewrite(source, sink_transposes, is_used_inside);
    arena_free(scratch);
    return g;
}
