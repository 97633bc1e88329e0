/* Operators that make values from attributes and shapes alone. */
#include "frontend/mxnet/node.h"
#include "ir/nn_sample.h"

#include <math.h>

/* A size that is left out, as 0 or in NumPy's forms as -1, is whatever the value's users need. Such
 * zeros are the first state of a recurrent layer, which has the batch of its input. */
static const expr *blank_size(mx_node *node, int axis)
{
    mx_record *record = node->record;
    arena *a = node->walk->model->arena;
    if (!record->sizes)
        record->sizes = ARENA_ARRAY(a, mx_size, WEIR_MAX_RANK);
    if (!record->sizes[axis].name) {
        size_t index = (size_t)(record - node->walk->model->records.items);
        const char *name = arena_printf(a, "%s#%zu_dim%d", record->name, index, axis);
        record->sizes[axis] = (mx_size){-1, name, .standing = MX_BLANK};
    }
    return mx_size_expr(node->walk, &record->sizes[axis]);
}

/* The row's variant is the value, unless an attribute gives it. */
static const ir_node *full(mx_node *node, __attribute__((unused)) const ir_node *x)
{
    ir_graph *g = node->graph;
    int rank = (int)mx_attr_axes(node, "shape").count;
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = mx_attr_entry(node, "shape", rank, axis, -1, 0);
        dims[axis] =
            size > 0 || (size == 0 && node->is_numpy) ? ir_size(g, size) : blank_size(node, axis);
    }
    if (!rank && !node->is_numpy)
        return mx_unsupported(node, "attribute \"shape\" is missing");
    weir_dtype dtype = mx_attr_dtype(node, "dtype", WEIR_F32);
    return ir_broadcast(g, ir_scalar(g, dtype, mx_attr_float(node, "value", node->op->variant)),
                        rank, dims);
}

static const ir_node *full_like(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    weir_dtype dtype = mx_attr_dtype(node, "dtype", x->dtype);
    double value = mx_attr_float(node, "fill_value", node->op->variant);
    return nn_broadcast_like(g, ir_scalar(g, dtype, value), x);
}

/* Element i is start + floor(i / repeat) * step. */
static const ir_node *progression(mx_node *node, weir_dtype dtype, const expr *count, double start)
{
    ir_graph *g = node->graph;
    const ir_node *y =
        nn_with_scalar(g, IR_DIV, ir_iota(g, count), (double)mx_attr_count(node, "repeat", 1));
    y = ir_cast(g, y, dtype_is_half(dtype) ? WEIR_F32 : dtype);
    y = nn_with_scalar(g, IR_MUL, y, mx_attr_float(node, "step", 1));
    return ir_cast(g, nn_with_scalar(g, IR_ADD, y, start), dtype);
}

static const ir_node *arange(mx_node *node, __attribute__((unused)) const ir_node *x)
{
    ir_graph *g = node->graph;
    double start = mx_attr_float(node, "start", 0), stop = mx_attr_float(node, "stop", start);
    weir_dtype dtype = mx_attr_dtype(node, "dtype", WEIR_F32);
    if (mx_attr_flag(node, "infer_range", false) && !mx_attr(node, "stop"))
        return progression(node, dtype, blank_size(node, 0), start);
    if (!mx_attr(node, "stop"))
        start = 0;
    double count = ceil((stop - start) / mx_attr_float(node, "step", 1));
    if (!(count <= INT32_MAX))
        return mx_invalid(node, "the range must have at most %d steps", INT32_MAX);
    int64_t total = (int64_t)fmax(count, 0) * mx_attr_count(node, "repeat", 1);
    return progression(node, dtype, ir_size(g, total), start);
}

static const ir_node *arange_like(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    double start = mx_attr_float(node, "start", 0);
    if (!mx_attr(node, "axis"))
        return ir_reshape(g, progression(node, x->dtype, ir_element_count(g, x), start), x->rank,
                          x->dims);
    int axis = mx_attr_axis(node, "axis", 0, x->rank);
    return ir_failed(g) ? x : progression(node, x->dtype, x->dims[axis], start);
}

static const ir_node *eye(mx_node *node, __attribute__((unused)) const ir_node *x)
{
    ir_graph *g = node->graph;
    int64_t rows = mx_attr_count(node, "N", 0), columns = mx_attr_entry(node, "M", 1, 0, 0, 0);
    const ir_node *row = nn_positions(g, WEIR_I64, ir_size(g, rows), 0, 2);
    const ir_node *column = nn_positions(g, WEIR_I64, ir_size(g, columns ? columns : rows), 1, 2);
    row = nn_with_scalar(g, IR_ADD, row, (double)mx_attr_int(node, "k", 0));
    return ir_cast(g, nn_binary(g, IR_EQ, row, column), mx_attr_dtype(node, "dtype", WEIR_F32));
}

static const ir_node *shape_array(mx_node *node, const ir_node *x)
{
    return ir_dims(node->graph, WEIR_I64, 1, &(int64_t){x->rank}, x->dims);
}

static const ir_node *size_array(mx_node *node, const ir_node *x)
{
    const expr *count = ir_element_count(node->graph, x);
    return ir_dims(node->graph, WEIR_I64, 1, &(int64_t){1}, &count);
}

/* clang-format off */
const mx_op mx_source_ops[] = {
    {"_arange _npi_arange",       {0, 0}, .import = arange},
    {"_contrib_arange_like",      {1, 1}, .import = arange_like},
    {"_eye",                      {0, 0}, .import = eye},
    {"_ones _npi_ones",           {0, 0}, full, .variant = 1},
    {"_zeros _zeros_without_dtype _full _npi_zeros _npi_full", {0, 0}, full, .variant = 0},
    {"ones_like",                 {1, 1}, full_like, .variant = 1},
    {"zeros_like _npi_full_like", {1, 1}, full_like, .variant = 0},
    {"shape_array",               {1, 1}, .import = shape_array},
    {"size_array",                {1, 1}, .import = size_array},
    {0},
};
/* clang-format on */
