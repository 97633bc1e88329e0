/* Composites around the anchors and windows: NumPy's matmul, channels-first filters and pools. */
#include "ir/nn.h"

#include <inttypes.h>
#include <math.h>

/* Keeps a window's span, and sums of a few spans, far from overflow. */
#define MAX_WINDOW_MEASURE INT64_C(0x7fffffff)

/* ---- Matmul ------------------------------------------------------------------------------- */

static const ir_node *with_batch(ir_graph *g, const ir_node *x, const expr **dims, int batch_rank)
{
    dims[batch_rank] = x->dims[x->rank - 2];
    dims[batch_rank + 1] = x->dims[x->rank - 1];
    return ir_broadcast(g, x, batch_rank + 2, dims);
}

static const ir_node *multiply_matrices(ir_graph *g, const ir_node *a, const ir_node *b)
{
    if (ir_failed(g))
        return a;
    if (b->rank == 2) { /* the batch is just more rows */
        const ir_node *product = ir_matmul(g, nn_merge_axes(g, a, 0, a->rank - 1), b);
        return nn_reshape_axes(g, product, 0, 1, a->dims, a->rank - 1);
    }
    const expr *dims[WEIR_MAX_RANK];
    int batch_rank = nn_broadcast_dims(g, a->dims, a->rank - 2, b->dims, b->rank - 2, dims);
    const ir_node *left = with_batch(g, a, dims, batch_rank);
    return ir_matmul(g, left, with_batch(g, b, dims, batch_rank));
}

const ir_node *nn_matmul(ir_graph *g, const ir_node *a, const ir_node *b)
{
    if (a->rank == 0 || b->rank == 0)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot multiply %s by %s: each needs an axis",
                       ir_type_text(g, a), ir_type_text(g, b));
    const expr *columns = a->dims[a->rank - 1], *rows = b->dims[b->rank == 1 ? 0 : b->rank - 2];
    if (columns != rows)
        ir_require(g, IR_EQUAL, columns, rows,
                   "cannot multiply %s by %s: inner sizes {a} and {b} differ", ir_type_text(g, a),
                   ir_type_text(g, b));

    const ir_node *left = a->rank == 1 ? nn_unsqueeze(g, a, 1u << 0) : a;
    const ir_node *right = b->rank == 1 ? nn_unsqueeze(g, b, 1u << 1) : b;
    const ir_node *product = multiply_matrices(g, left, right);
    if (ir_failed(g))
        return product;
    uint32_t added = (a->rank == 1 ? 1u : 0u) | (b->rank == 1 ? 2u : 0u);
    return nn_squeeze(g, product, added << (product->rank - 2));
}

/* ---- Filters ------------------------------------------------------------------------------ */

static void check_measure(ir_graph *g, const char *what, int64_t value)
{
    if (value < 1 || value > MAX_WINDOW_MEASURE)
        ir_fail(g, WEIR_INVALID_ARGUMENT, "the %s is %" PRId64 ", but must be from 1 to %" PRId64,
                what, value, MAX_WINDOW_MEASURE);
}

static bool windows_fit(ir_graph *g, const ir_node *x, const nn_window *windows)
{
    if (x->rank < 3 || x->rank > 2 + IR_MAX_SPATIAL)
        ir_fail(g, WEIR_INVALID_ARGUMENT,
                "expected a batch axis, a channel axis and 1 to %d spatial axes, but got %s",
                IR_MAX_SPATIAL, ir_type_text(g, x));
    for (int i = 0; i < x->rank - 2 && !ir_failed(g); i++) {
        check_measure(g, "stride", windows[i].stride);
        check_measure(g, "dilation", windows[i].dilation);
    }
    return !ir_failed(g);
}

static bool filter_fits(ir_graph *g, const ir_node *x, const ir_node *weights,
                        const nn_window *windows, int64_t groups)
{
    if (weights->rank != x->rank)
        ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot convolve %s with %s: their ranks differ",
                ir_type_text(g, x), ir_type_text(g, weights));
    check_measure(g, "number of groups", groups);
    return windows_fit(g, x, windows);
}

static const ir_node *convolve(ir_graph *g, const ir_node *x, const ir_node *taps_first,
                               const ir_node *bias, const ir_conv_axis *axes, int64_t groups)
{
    int last = x->rank - 1;
    const ir_node *y = ir_conv(g, nn_move_axis(g, x, 1, last), taps_first, axes, groups);
    y = nn_move_axis(g, y, last, 1);
    return bias ? ir_binary(g, IR_ADD, y, nn_broadcast_along(g, bias, 1, y)) : y;
}

/* Moves the axes from `first_tap` on to the front, and the others behind them in `order`. */
static const ir_node *taps_to_front(ir_graph *g, const ir_node *weights, int first_tap,
                                    const int *order)
{
    int perm[WEIR_MAX_RANK], taps = weights->rank - first_tap;
    for (int axis = 0; axis < weights->rank; axis++)
        perm[axis] = axis < taps ? first_tap + axis : order[axis - taps];
    return ir_transpose(g, weights, perm);
}

const ir_node *nn_conv(ir_graph *g, const ir_node *x, const ir_node *weights, const ir_node *bias,
                       const nn_window *windows, int64_t groups)
{
    if (!filter_fits(g, x, weights, windows, groups))
        return x;
    ir_require(g, IR_EQUAL, x->dims[1], expr_scale(g->exprs, weights->dims[1], groups),
               "cannot convolve %s with %s: the input has {a} channels, but the weights take {b}",
               ir_type_text(g, x), ir_type_text(g, weights));
    ir_conv_axis axes[IR_MAX_SPATIAL];
    for (int i = 0; i < x->rank - 2; i++)
        axes[i] = (ir_conv_axis){.stride = windows[i].stride,
                                 .dilation = windows[i].dilation,
                                 .input_dilation = 1,
                                 .low = windows[i].low,
                                 .high = windows[i].high};
    return convolve(g, x, taps_to_front(g, weights, 2, (int[]){1, 0}), bias, axes, groups);
}

const ir_node *nn_conv_transpose(ir_graph *g, const ir_node *x, const ir_node *weights,
                                 const ir_node *bias, const nn_window *windows, int64_t groups)
{
    if (!filter_fits(g, x, weights, windows, groups))
        return x;
    expr_pool *p = g->exprs;
    ir_require(g, IR_EQUAL, x->dims[1], weights->dims[0],
               "cannot convolve %s with %s: the input has {a} channels, but the weights take {b}",
               ir_type_text(g, x), ir_type_text(g, weights));

    int spatial = x->rank - 2;
    ir_conv_axis axes[IR_MAX_SPATIAL];
    const ir_node *flipped = weights;
    for (int i = 0; i < spatial; i++) {
        const nn_window *w = &windows[i];
        const expr *reach = expr_scale(p, expr_offset(p, weights->dims[2 + i], -1), w->dilation);
        axes[i] = (ir_conv_axis){.stride = 1,
                                 .dilation = w->dilation,
                                 .input_dilation = w->stride,
                                 .low = expr_sub(p, reach, w->low),
                                 .high = expr_sub(p, reach, w->high)};
        flipped = nn_reverse(g, flipped, 2 + i);
    }
    const expr *split[] = {ir_size(g, groups), expr_div(p, weights->dims[0], ir_size(g, groups))};
    const ir_node *grouped = nn_reshape_axes(g, flipped, 0, 1, split, 2);
    if (ir_failed(g))
        return grouped;
    const ir_node *taps_first = taps_to_front(g, grouped, 3, (int[]){1, 0, 2});
    return convolve(g, x, nn_merge_axes(g, taps_first, spatial + 1, 2), bias, axes, groups);
}

/* ---- Pools -------------------------------------------------------------------------------- */

static bool pool_fits(ir_graph *g, const ir_node *x, const nn_window *windows)
{
    if (!windows_fit(g, x, windows))
        return false;
    for (int i = 0; i < x->rank - 2; i++)
        check_measure(g, "window's size", windows[i].size);
    return !ir_failed(g);
}

/* The high padding that completes the last window along an axis of `size`. */
static const expr *high_padding(ir_graph *g, const expr *size, const nn_window *w, bool round_up)
{
    if (!round_up || (w->stride == 1 && w->high->high < w->size))
        return w->high;
    expr_pool *p = g->exprs;
    int64_t span = (w->size - 1) * w->dilation + 1;
    const expr *stride = ir_size(g, w->stride);
    const expr *end = expr_add(p, size, w->low);
    const expr *slack = expr_offset(p, expr_add(p, end, w->high), -span);
    const expr *last =
        expr_min(p, expr_ceil_div(p, slack, stride), expr_div(p, expr_offset(p, end, -1), stride));
    const expr *reach = expr_offset(p, expr_mul(p, last, stride), span);
    return expr_max(p, expr_sub(p, reach, end), ir_size(g, 0));
}

const ir_node *nn_windows(ir_graph *g, const ir_node *x, const ir_node *fill,
                          const nn_window *windows, bool round_up)
{
    if (!pool_fits(g, x, windows))
        return x;
    const expr *low[WEIR_MAX_RANK], *high[WEIR_MAX_RANK];
    low[0] = low[1] = high[0] = high[1] = ir_size(g, 0);
    for (int axis = 2; axis < x->rank; axis++) {
        low[axis] = windows[axis - 2].low;
        high[axis] = high_padding(g, x->dims[axis], &windows[axis - 2], round_up);
    }
    const ir_node *y = ir_pad(g, x, fill, low, high);
    for (int axis = 2; axis < x->rank; axis++) {
        const nn_window *w = &windows[axis - 2];
        y = ir_window(g, y, axis, w->size, w->stride, w->dilation);
    }
    return y;
}

static const ir_node *pool(ir_graph *g, const ir_node *x, ir_op combine, double identity,
                           const nn_window *windows, bool round_up)
{
    const ir_node *cells = nn_windows(g, x, ir_scalar(g, x->dtype, identity), windows, round_up);
    return ir_reduce(g, cells, combine, nn_axis_range(x->rank, cells->rank));
}

const ir_node *nn_max_pool(ir_graph *g, const ir_node *x, const nn_window *windows, bool round_up)
{
    return pool(g, x, IR_MAX, -INFINITY, windows, round_up);
}

const ir_node *nn_sum_pool(ir_graph *g, const ir_node *x, const nn_window *windows, bool round_up)
{
    return pool(g, x, IR_ADD, 0, windows, round_up);
}

/* The number of counted elements in each window of `x`, in a shape that broadcasts to them. */
static const ir_node *window_counts(ir_graph *g, const ir_node *x, const nn_window *windows,
                                    bool round_up, bool count_padding)
{
    expr_pool *p = g->exprs;
    const expr *zero = ir_size(g, 0), *dims[WEIR_MAX_RANK] = {ir_size(g, 1), ir_size(g, 1)};
    nn_window uncounted[IR_MAX_SPATIAL];
    bool all_whole = true;
    double whole = 1;
    for (int i = 0; i < x->rank - 2; i++) {
        nn_window w = windows[i];
        const expr *size = x->dims[2 + i], *high = high_padding(g, size, &w, round_up);
        if (count_padding) {
            const expr *counted = expr_min(p, high, w.high);
            size = expr_add(p, expr_add(p, size, w.low), counted);
            w.low = zero;
            high = expr_sub(p, high, counted);
        }
        w.high = high;
        dims[2 + i] = size;
        uncounted[i] = w;
        all_whole &= w.low == zero && w.high == zero;
        whole *= (double)w.size;
    }
    if (all_whole)
        return ir_scalar(g, x->dtype, whole);
    const ir_node *ones = ir_broadcast(g, ir_scalar(g, x->dtype, 1), x->rank, dims);
    return nn_sum_pool(g, ones, uncounted, false);
}

const ir_node *nn_average_pool(ir_graph *g, const ir_node *x, const nn_window *windows,
                               bool round_up, bool count_padding)
{
    const ir_node *wide = nn_widen(g, x);
    const ir_node *sums = nn_sum_pool(g, wide, windows, round_up);
    if (ir_failed(g))
        return sums;
    const ir_node *counts = window_counts(g, wide, windows, round_up, count_padding);
    return ir_cast(g, ir_binary(g, IR_DIV, sums, nn_broadcast_like(g, counts, sums)), x->dtype);
}
