/* Reductions, running sums and sorts. */
#include "frontend/mxnet/node.h"
#include "ir/nn_select.h"

enum { PLAIN, MEAN, SKIPPING_NAN };

/* No axes means all of them, and so does an empty list, except to NumPy. */
static uint32_t reduced_axes(mx_node *node, const ir_node *x, const char *name)
{
    mx_ints listed = mx_attr_axes(node, name);
    uint32_t all = nn_axis_range(0, x->rank);
    bool excludes = mx_attr_flag(node, "exclude", false);
    if (node->is_numpy ? !mx_attr(node, name) : !listed.count)
        return all;
    return nn_axes(node->graph, listed.items, listed.count, x->rank) ^ (excludes ? all : 0);
}

static const ir_node *finish(mx_node *node, const ir_node *y, uint32_t axes)
{
    return mx_attr_flag(node, "keepdims", false) ? nn_unsqueeze(node->graph, y, axes) : y;
}

/* NumPy's forms count bools, and take the mean of integers as floats. */
static const ir_node *as_asked(mx_node *node, const ir_node *x)
{
    weir_dtype dtype = x->dtype;
    if (node->op->variant == MEAN && node->is_numpy && !dtype_is_float(dtype))
        dtype = WEIR_F32;
    else if (node->op->primitive == IR_ADD && dtype == WEIR_BOOL)
        dtype = WEIR_I64;
    return ir_cast(node->graph, x, mx_attr_dtype(node, "dtype", dtype));
}

static const ir_node *reduce(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    ir_op combine = node->op->primitive;
    uint32_t axes = reduced_axes(node, x, "axis");
    x = as_asked(node, x);
    if (node->op->variant == SKIPPING_NAN) {
        const ir_node *is_number = ir_binary(g, IR_EQ, x, x);
        x = ir_select(g, is_number, x, ir_full_like(g, x, combine == IR_MUL));
    }
    return finish(node,
                  node->op->variant == MEAN ? nn_mean(g, x, axes) : ir_reduce(g, x, combine, axes),
                  axes);
}

static const ir_node *norm(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    uint32_t axes = reduced_axes(node, x, "axis");
    double order = 1 + mx_attr_choice(node, "ord", "1 2", 1);
    const ir_node *powers = nn_power(g, ir_unary(g, IR_ABS, nn_widen(g, x)), order);
    const ir_node *y = nn_power(g, ir_reduce(g, powers, IR_ADD, axes), 1 / order);
    return finish(node, ir_cast(g, y, mx_attr_dtype(node, "out_dtype", x->dtype)), axes);
}

static const ir_node *moments(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    uint32_t axes = reduced_axes(node, x, "axes");
    const ir_node *mean = nn_mean(g, x, axes);
    const ir_node *centred = ir_binary(g, IR_SUB, x, nn_broadcast_reduced(g, mean, axes, x));
    mx_add_output(node, finish(node, nn_mean(g, nn_power(g, centred, 2), axes), axes));
    return finish(node, mean, axes);
}

/* The place comes in the input's type, except from NumPy's forms. */
static const ir_node *arg_reduce(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    bool is_flat = !mx_attr(node, "axis") ||
                   (node->walk->model->version < 905 && mx_attr_int(node, "axis", 0) == -1);
    int axis = is_flat ? 0 : mx_attr_axis(node, "axis", 0, x->rank);
    const ir_node *rows = is_flat ? nn_merge_axes(g, x, 0, x->rank) : x;
    const ir_node *y = ir_argreduce(g, rows, node->op->primitive, axis, false);
    y = ir_cast(g, y, node->is_numpy ? WEIR_I64 : x->dtype);
    return finish(node, y, is_flat ? nn_axis_range(0, x->rank) : 1u << axis);
}

static const ir_node *best_channel(mx_node *node, const ir_node *x)
{
    mx_has_rank(node, x, "the input", 2, 2);
    return ir_cast(node->graph, ir_argreduce(node->graph, x, IR_MAX, 1, false), x->dtype);
}

static const ir_node *running_sum(mx_node *node, const ir_node *x)
{
    x = as_asked(node, x);
    if (!mx_attr(node, "axis"))
        x = nn_merge_axes(node->graph, x, 0, x->rank);
    return ir_cumulate(node->graph, x, IR_ADD, mx_attr_axis(node, "axis", 0, x->rank));
}

/* ---- Sorting ------------------------------------------------------------------------------ */

enum { PLACES, VALUES, MASK, BOTH };

/* The last axis is the usual one, and "None" flattens. */
static const ir_node *sorted_rows(mx_node *node, const ir_node *x, int *out_axis)
{
    if (mx_record_attribute(node->record, "axis") && !mx_attr(node, "axis"))
        x = nn_merge_axes(node->graph, x, 0, x->rank);
    *out_axis = mx_attr_axis(node, "axis", -1, x->rank);
    return x;
}

static const ir_node *sort(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int axis;
    x = sorted_rows(node, x, &axis);
    const ir_node *places = nn_argsort(g, x, axis, !mx_attr_flag(node, "is_ascend", true));
    if (node->op->variant == VALUES)
        return ir_gather(g, x, places, axis);
    return ir_cast(g, places, mx_attr_dtype(node, "dtype", WEIR_F32));
}

static const ir_node *top_k(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int axis, kind = mx_attr_choice(node, "ret_typ", "indices value mask both", PLACES);
    const ir_node *rows = sorted_rows(node, x, &axis);
    int64_t count = mx_attr_int(node, "k", 1);
    weir_dtype dtype = mx_attr_dtype(node, "dtype", WEIR_F32);
    if (ir_failed(g))
        return x;
    const ir_node *places =
        nn_top_k(g, rows, axis, count > 0 ? ir_size(g, count) : rows->dims[axis],
                 !mx_attr_flag(node, "is_ascend", false));
    if (kind == PLACES)
        return ir_cast(g, places, dtype);
    if (kind == MASK) {
        const ir_node *ones = nn_broadcast_like(g, ir_scalar(g, x->dtype, 1), places);
        const ir_node *mask = ir_scatter(g, ir_full_like(g, rows, 0), places, ones, axis, IR_COPY);
        return ir_reshape(g, mask, x->rank, x->dims);
    }
    mx_add_output(node, ir_cast(g, places, dtype));
    return ir_gather(g, rows, places, axis);
}

/* clang-format off */
const mx_op mx_reduce_ops[] = {
    {"max max_axis _np_max _np_amax _npi_max", {1, 1}, reduce, .primitive = IR_MAX},
    {"min min_axis _np_min _np_amin _npi_min", {1, 1}, reduce, .primitive = IR_MIN},
    {"sum sum_axis _np_sum _npi_sum", {1, 1}, reduce, .primitive = IR_ADD},
    {"prod _np_prod _npi_prod",       {1, 1}, reduce, .primitive = IR_MUL},
    {"mean _npi_mean",                {1, 1}, reduce, .primitive = IR_ADD, MEAN},
    {"nanprod",                       {1, 1}, reduce, .primitive = IR_MUL, SKIPPING_NAN},
    {"nansum",                        {1, 1}, reduce, .primitive = IR_ADD, SKIPPING_NAN},
    {"moments",                       {1, 1}, moments, .flags = MX_WIDENS},
    {"norm",                          {1, 1}, .import = norm},
    {"argmax _npi_argmax",            {1, 1}, arg_reduce, .primitive = IR_MAX},
    {"argmin _npi_argmin",            {1, 1}, arg_reduce, .primitive = IR_MIN},
    {"argmax_channel",                {1, 1}, .import = best_channel},
    {"cumsum _np_cumsum _npi_cumsum", {1, 1}, running_sum, .primitive = IR_ADD},
    {"argsort",                       {1, 1}, sort, .variant = PLACES},
    {"sort",                          {1, 1}, sort, .variant = VALUES, .output_names = "output0"},
    {"topk",                          {1, 1}, .import = top_k},
    {0},
};
/* clang-format on */
