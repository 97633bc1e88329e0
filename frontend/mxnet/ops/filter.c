/* Convolutions and pools, which share their attributes. */
#include "frontend/mxnet/ops/filter.h"

#include "ir/nn_sample.h"

#include <float.h>

static bool has_channels_last(mx_node *node)
{
    return mx_attr_choice(node, "layout", "NCW NCHW NCDHW NWC NHWC NDHWC", 0) >= 3;
}

static const ir_node *channels_first(ir_graph *g, const ir_node *x, bool are_last)
{
    return are_last ? nn_move_axis(g, x, x->rank - 1, 1) : x;
}

static const ir_node *channels_back(ir_graph *g, const ir_node *y, bool are_last)
{
    return are_last ? nn_move_axis(g, y, 1, y->rank - 1) : y;
}

const ir_node *mx_read_filter(mx_node *node, const ir_node *x, mx_filter *out)
{
    static const char *const roles[] = {"depth", "height", "width"};
    ir_graph *g = node->graph;
    int count = (int)mx_attr_axes(node, "kernel").count;
    *out = (mx_filter){.count = count, .channels_last = has_channels_last(node)};
    if (count < 1 || count > 3)
        ir_fail(g, WEIR_BAD_FILE, "attribute \"kernel\" must have 1, 2 or 3 entries");
    if (!mx_has_rank(node, x, "the input", 2 + count, 2 + count))
        return x;
    x = channels_first(g, x, out->channels_last);
    for (int i = 0; i < count && !ir_failed(g); i++) {
        nn_window *w = &out->windows[i];
        w->size = mx_attr_entry(node, "kernel", count, i, 1, 0);
        w->stride = mx_attr_entry(node, "stride", count, i, 1, 1);
        w->dilation = node->op->weights ? mx_attr_entry(node, "dilate", count, i, 1, 1) : 1;
        w->low = w->high = ir_size(g, mx_attr_entry(node, "pad", count, i, 0, 0));
        mx_name_size(node, x->dims[0], "batch");
        mx_name_size(node, x->dims[2 + i], roles[3 - count + i]);
    }
    return x;
}

/* ---- Convolutions ------------------------------------------------------------------------- */

const ir_node *mx_filter_weights(mx_node *node, const mx_filter *f, int index, int filter_axis,
                                 int64_t filters)
{
    ir_graph *g = node->graph;
    const ir_node *weights = node->inputs[index];
    if (!mx_has_rank(node, weights, "the weight", 2 + f->count, 2 + f->count))
        return weights;
    weights = channels_first(g, weights, f->channels_last);
    const expr *dims[2 + IR_MAX_SPATIAL] = {weights->dims[0], weights->dims[1]};
    dims[filter_axis] = ir_size(g, filters);
    for (int i = 0; i < f->count; i++)
        dims[2 + i] = ir_size(g, f->windows[i].size);
    return mx_with_dims(node, weights, "the weight", 2 + f->count, dims);
}

const ir_node *mx_bias(mx_node *node, int index, int64_t size, bool is_usual)
{
    const expr *dim = ir_size(node->graph, size);
    if (mx_attr_flag(node, "no_bias", !is_usual))
        return NULL;
    return mx_with_dims(node, mx_input_at(node, index, "the bias"), "the bias", 1, &dim);
}

static const ir_node *convolution(mx_node *node, const ir_node *x)
{
    mx_filter f;
    x = mx_read_filter(node, x, &f);
    int64_t filters = mx_attr_count(node, "num_filter", 0);
    const ir_node *weights = mx_filter_weights(node, &f, 1, 0, filters);
    const ir_node *bias = mx_bias(node, 2, filters, true);
    const ir_node *y =
        nn_conv(node->graph, x, weights, bias, f.windows, mx_attr_count(node, "num_group", 1));
    return channels_back(node->graph, y, f.channels_last);
}

/* "target_shape", unless it is all zeros, replaces "pad" and "adj". */
static const ir_node *deconvolution(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    mx_filter f;
    x = mx_read_filter(node, x, &f);
    mx_ints target = mx_attr_axes(node, "target_shape");
    bool has_target = false;
    for (size_t i = 0; i < target.count; i++)
        has_target |= target.items[i] != 0;
    for (int i = 0; i < f.count && !ir_failed(g); i++) {
        nn_window *w = &f.windows[i];
        w->high = expr_offset(p, w->high, -mx_attr_entry(node, "adj", f.count, i, 0, 0));
        if (!has_target)
            continue;
        int64_t rest = (w->size - 1) * w->dilation + 1 - w->stride -
                       mx_attr_entry(node, "target_shape", f.count, i, 1, 0);
        const expr *excess = expr_offset(p, expr_scale(p, x->dims[2 + i], w->stride), rest);
        ir_require(g, IR_AT_MOST, ir_size(g, 0), excess, "\"target_shape\" is too large");
        w->low = expr_ceil_div(p, excess, ir_size(g, 2));
        w->high = expr_sub(p, excess, w->low);
    }
    int64_t filters = mx_attr_count(node, "num_filter", 0);
    int64_t groups = mx_attr_count(node, "num_group", 1);
    const ir_node *weights = mx_filter_weights(node, &f, 1, 1, filters / groups);
    const ir_node *bias = mx_bias(node, 2, filters, false);
    return channels_back(g, nn_conv_transpose(g, x, weights, bias, f.windows, groups),
                         f.channels_last);
}

/* ---- Pools -------------------------------------------------------------------------------- */

enum { MAXIMUM, AVERAGE, SUM, LP };
enum { VALID, FULL };

static const ir_node *global_pool(mx_node *node, const ir_node *x, int kind)
{
    ir_graph *g = node->graph;
    mx_attr_ignore(node, "kernel stride pad pooling_convention count_include_pad");
    int first = has_channels_last(node) ? 1 : 2;
    if (!mx_has_rank(node, x, "the input", 3, 5))
        return x;
    uint32_t axes = nn_axis_range(first, first + x->rank - 2);
    const ir_node *y = kind == AVERAGE ? nn_mean(g, x, axes)
                                       : ir_reduce(g, x, kind == MAXIMUM ? IR_MAX : IR_ADD, axes);
    return nn_unsqueeze(g, y, axes);
}

/* Widens the high padding to complete the last windows. Unlike other frameworks, MXNet keeps one
 * that starts past the input. Returns whether there may be such a one. */
static bool extend_windows(ir_graph *g, const ir_node *x, int convention, mx_filter *f)
{
    bool may_be_empty = false;
    for (int i = 0; i < f->count; i++) {
        nn_window *w = &f->windows[i];
        const expr *size = x->dims[2 + i];
        const expr *padded = expr_add(g->exprs, size, expr_add(g->exprs, w->low, w->high));
        ir_require(g, IR_AT_MOST, ir_size(g, w->size), padded,
                   "the window spans {a} elements, but the padded input has {b}");
        int64_t extra = convention == FULL ? w->stride - 1 : 0;
        if (extra > 0 && expr_is_constant(padded))
            extra = ((w->size - padded->value) % w->stride + w->stride) % w->stride;
        w->high = expr_offset(g->exprs, w->high, extra);
        may_be_empty |= w->high->value >= w->size;
    }
    return may_be_empty;
}

static const ir_node *window_pool(mx_node *node, const ir_node *x, int kind)
{
    ir_graph *g = node->graph;
    mx_filter f;
    x = mx_read_filter(node, x, &f);
    int convention = mx_attr_choice(node, "pooling_convention", "valid full", VALID);
    bool counts_padding = mx_attr_flag(node, "count_include_pad", true) && kind == AVERAGE;
    if (ir_failed(g))
        return x;
    /* The stated padding counts, but not what completes a window. */
    for (int i = 0; i < f.count && counts_padding && convention == FULL; i++) {
        nn_window *w = &f.windows[i];
        x = nn_pad_axis(g, x, 2 + i, ir_scalar(g, x->dtype, 0), w->low, w->high);
        w->low = w->high = ir_size(g, 0);
    }
    bool may_be_empty = !ir_failed(g) && extend_windows(g, x, convention, &f);
    const ir_node *y;
    if (kind == AVERAGE)
        y = nn_average_pool(g, x, f.windows, false, counts_padding && convention == VALID);
    else if (kind == MAXIMUM)
        y = nn_max_pool(g, x, f.windows, false);
    else
        y = nn_sum_pool(g, x, f.windows, false);
    if (may_be_empty && kind == MAXIMUM)
        y = nn_with_scalar(g, IR_MAX, y, y->dtype == WEIR_F64 ? -DBL_MAX : -FLT_MAX);
    if (may_be_empty && kind == AVERAGE) { /* an empty window gives 0 rather than 0 / 0 */
        const ir_node *counts = nn_sum_pool(g, ir_full_like(g, x, 1), f.windows, false);
        y = nn_select(g, ir_cast(g, counts, WEIR_BOOL), y, ir_scalar(g, y->dtype, 0));
    }
    return channels_back(g, y, f.channels_last);
}

static const ir_node *pooling(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int kind = mx_attr_choice(node, "pool_type", "max avg sum lp", MAXIMUM);
    double p = kind == LP ? (double)mx_attr_count(node, "p_value", 0) : 1;
    mx_attr_ignore(node, "p_value");
    x = nn_power(g, x, p);
    const ir_node *y = mx_attr_flag(node, "global_pool", false) ? global_pool(node, x, kind)
                                                                : window_pool(node, x, kind);
    if (p == 1)
        return y;
    const ir_node *root = nn_power(g, ir_unary(g, IR_ABS, y), 1 / p);
    return nn_select(g, nn_with_scalar(g, IR_LT, y, 0), ir_unary(g, IR_NEG, root), root);
}

/* Bin i is the mean of the elements from floor(i * size / count) up to ceil((i + 1) * size /
 * count). Each has room for the longest, so that `size` may be open. */
static const ir_node *adaptive_mean(ir_graph *g, const ir_node *x, int axis, int64_t count)
{
    expr_pool *p = g->exprs;
    const expr *size = x->dims[axis], *bins = ir_size(g, count);
    const expr *split[] = {bins, expr_div(p, size, bins)};
    if (expr_mul(p, split[0], split[1]) == size)
        return nn_mean(g, nn_reshape_axes(g, x, axis, 1, split, 2), 1u << (axis + 1));

    const ir_node *length = nn_size_value(g, WEIR_I64, size);
    const ir_node *scaled = nn_binary(g, IR_MUL, nn_positions(g, WEIR_I64, bins, 0, 2), length);
    const ir_node *start = nn_with_scalar(g, IR_DIV, scaled, (double)count);
    const ir_node *end =
        nn_with_scalar(g, IR_ADD, nn_binary(g, IR_ADD, scaled, length), (double)count - 1);
    end = nn_with_scalar(g, IR_DIV, end, (double)count);
    const ir_node *places =
        nn_binary(g, IR_ADD, start, nn_positions(g, WEIR_I64, expr_offset(p, split[1], 2), 1, 2));
    uint32_t others = nn_axis_range(0, x->rank + 1) & ~(3u << axis);
    const ir_node *inside = nn_unsqueeze(g, nn_binary(g, IR_LT, places, end), others);
    const ir_node *taken = nn_take(g, x, nn_clamped_index(g, places, size), axis);
    const ir_node *y = nn_select(g, inside, taken, ir_scalar(g, x->dtype, 0));
    y = ir_reduce(g, y, IR_ADD, 1u << (axis + 1));
    const ir_node *lengths =
        nn_squeeze(g, ir_cast(g, ir_binary(g, IR_SUB, end, start), x->dtype), 2);
    return ir_binary(g, IR_DIV, y, nn_broadcast_along(g, lengths, axis, y));
}

static const ir_node *adaptive_pool(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int given = mx_attr_ints(node, "output_size").count == 1 ? 1 : 2;
    int64_t rows = mx_attr_entry(node, "output_size", given, 0, 1, 1);
    int64_t columns = mx_attr_entry(node, "output_size", given, given - 1, 1, 1);
    if (!mx_has_rank(node, x, "the input", 4, 4))
        return x;
    if (rows == 1 && columns == 1)
        return nn_unsqueeze(g, nn_mean(g, x, nn_axis_range(2, 4)), nn_axis_range(2, 4));
    x = adaptive_mean(g, x, 2, rows);
    return ir_failed(g) ? x : adaptive_mean(g, x, 3, columns);
}

/* clang-format off */
const mx_op mx_filter_ops[] = {
    {"_contrib_AdaptiveAvgPooling2D", {1, 1}, adaptive_pool, .flags = MX_WIDENS},
    {"Convolution Convolution_v1",    {2, 3}, convolution, .weights = 6},
    {"Deconvolution",                 {2, 3}, deconvolution, .weights = 6},
    {"Pooling Pooling_v1",            {1, 1}, pooling, .flags = MX_WIDENS},
    {0},
};
/* clang-format on */
