/* Operators that choose elements by index or by mask. */
#include "frontend/onnx/node.h"

#include "ir/nn_math.h"
#include "ir/nn_sample.h"
#include "runtime/format.h"

static void import_gather(onnx_node *node)
{
    const ir_node *x = onnx_input(node, 0);
    int axis = onnx_attr_axis(node, 0, x->rank);
    onnx_output(node, 0, nn_take(node->graph, x, onnx_input(node, 1), axis));
}

/* ---- One index for each element ----------------------------------------------------------- */

/* Off the indexed axis, the indices may cover only the start of `x`. */
static const ir_node *covered_part(ir_graph *g, const ir_node *x, const ir_node *indices, int axis)
{
    ir_require(g, IR_AT_MOST, indices->dims[axis], x->dims[axis],
               "along axis %d the indices have size {a}, but the data only {b}", axis);
    return nn_slice_axis(g, x, axis, ir_size(g, 0), indices->dims[axis], 1);
}

static void import_gather_elements(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *indices = onnx_input(node, 1);
    int axis = onnx_attr_axis(node, 0, x->rank);
    onnx_has_rank(node, indices, "\"indices\"", x->rank, x->rank);
    for (int other = 0; other < x->rank && !ir_failed(g); other++)
        if (other != axis)
            x = covered_part(g, x, indices, other);
    onnx_output(node, 0, ir_gather(g, x, indices, axis));
}

/* Each element counts once, with its updates. An integer's mean rounds down. */
static const ir_node *scatter_mean(ir_graph *g, const ir_node *x, const ir_node *indices,
                                   const ir_node *updates, int axis)
{
    weir_dtype dtype = dtype_is_float(x->dtype) ? WEIR_F64
                       : x->dtype == WEIR_U64   ? WEIR_U64
                                                : WEIR_I64;
    const ir_node *first = ir_cast(g, x, dtype), *rest = ir_cast(g, updates, dtype);
    const ir_node *ones = ir_full_like(g, first, 1);
    const ir_node *counts = ir_scatter(g, ones, indices, ir_full_like(g, rest, 1), axis, IR_ADD);
    const ir_node *sums = ir_scatter(g, first, indices, rest, axis, IR_ADD);
    if (dtype == WEIR_I64)
        sums = ir_binary(g, IR_SUB, sums, nn_floored_remainder(g, sums, counts));
    return ir_cast(g, ir_binary(g, IR_DIV, sums, counts), x->dtype);
}

static const ir_node *scatter(onnx_node *node, const ir_node *x, const ir_node *indices,
                              const ir_node *updates, int axis)
{
    static const ir_op ops[] = {IR_COPY, IR_ADD, IR_MUL, IR_MAX, IR_MIN};
    size_t choice = (size_t)onnx_attr_choice(node, "reduction", "none add mul max min mean");
    if (choice == COUNT_OF(ops))
        return scatter_mean(node->graph, x, indices, updates, axis);
    ir_op combine = ops[choice];
    if (x->dtype == WEIR_BOOL && (combine == IR_ADD || combine == IR_MUL))
        combine = combine == IR_ADD ? IR_MAX : IR_MIN;
    return ir_scatter(node->graph, x, indices, updates, axis, combine);
}

/* Sets aside what the indices do not cover along each axis from `other` on, and puts it back. */
static const ir_node *scatter_elements(onnx_node *node, const ir_node *x, int axis, int other)
{
    ir_graph *g = node->graph;
    const ir_node *indices = onnx_input(node, 1);
    if (ir_failed(g) || other == x->rank)
        return scatter(node, x, indices, onnx_input(node, 2), axis);
    const expr *size = x->dims[other], *covered = indices->dims[other];
    if (other == axis || size == covered)
        return scatter_elements(node, x, axis, other + 1);
    const ir_node *head =
        scatter_elements(node, covered_part(g, x, indices, other), axis, other + 1);
    const expr *left = expr_max(g->exprs, expr_sub(g->exprs, size, covered), ir_size(g, 0));
    const ir_node *pieces[] = {head, nn_slice_axis(g, x, other, covered, left, 1)};
    return ir_reshape(g, ir_concat(g, pieces, 2, other), x->rank, x->dims);
}

static void import_scatter_elements(onnx_node *node)
{
    const ir_node *x = onnx_input(node, 0);
    int axis = onnx_attr_axis(node, 0, x->rank);
    onnx_has_rank(node, onnx_input(node, 1), "\"indices\"", x->rank, x->rank);
    onnx_output(node, 0, scatter_elements(node, x, axis, 0));
}

/* ---- Coordinates along the last axis of the indices --------------------------------------- */

/* How many coordinates each index has; 0 after a failure. */
static int coordinate_count(onnx_node *node, const ir_node *x, const ir_node *indices, int first)
{
    if (!onnx_has_rank(node, indices, "\"indices\"", first + 1, WEIR_MAX_RANK))
        return 0;
    const expr *count = indices->dims[indices->rank - 1];
    if (!expr_is_constant(count))
        onnx_needs_size(node, count, "\"indices\" is %s, but its last size must be fixed",
                        ir_type_text(node->graph, indices));
    else if (!dtype_is_signed_integer(indices->dtype) || count->value > x->rank - first)
        onnx_invalid(node,
                     "\"indices\" is %s, but must hold integers, with a last size of at most %d",
                     ir_type_text(node->graph, indices), x->rank - first);
    return ir_failed(node->graph) ? 0 : (int)count->value;
}

/* The row-major place of each index within `count` axes of `x`. */
static const ir_node *linear_places(ir_graph *g, const ir_node *x, const ir_node *indices,
                                    int first, int count)
{
    int last = indices->rank - 1;
    if (count == 0)
        return ir_broadcast(g, ir_integer(g, WEIR_I64, 0), last, indices->dims);
    indices = ir_cast(g, indices, WEIR_I64);
    if (count == 1)
        return nn_pick(g, indices, last, ir_size(g, 0));
    const ir_node *place = NULL;
    for (int i = 0; i < count; i++) {
        const ir_node *size = nn_size_value(g, WEIR_I64, x->dims[first + i]);
        const ir_node *at = nn_pick(g, indices, last, ir_size(g, i));
        /* Taking from a count wraps the coordinate, and reports it against its own axis. */
        at = nn_take(g, ir_iota(g, x->dims[first + i]), at, 0);
        place = place ? ir_binary(g, IR_ADD, nn_binary(g, IR_MUL, place, size), at) : at;
    }
    return place;
}

static void import_gather_nd(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *indices = onnx_input(node, 1);
    int batch = nn_axis(g, onnx_attr_int(node, "batch_dims", 0), x->rank);
    int count = coordinate_count(node, x, indices, batch), listed = indices->rank - 1 - batch;
    if (ir_failed(g))
        return;
    const ir_node *places =
        nn_merge_axes(g, linear_places(g, x, indices, batch, count), batch, listed);
    const ir_node *table = nn_merge_axes(g, x, batch, count);
    if (ir_failed(g))
        return;
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < table->rank; axis++)
        dims[axis] = axis <= batch ? places->dims[axis] : table->dims[axis];
    places = nn_unsqueeze(g, places, nn_axis_range(batch + 1, table->rank));
    const ir_node *y = ir_gather(g, table, ir_broadcast(g, places, table->rank, dims), batch);
    onnx_output(node, 0, nn_reshape_axes(g, y, batch, 1, indices->dims + batch, listed));
}

static void import_scatter_nd(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *indices = onnx_input(node, 1);
    const ir_node *updates = onnx_input(node, 2);
    int count = coordinate_count(node, x, indices, 0), listed = indices->rank - 1;
    int rank = listed + x->rank - count;
    if (!onnx_has_rank(node, updates, "\"updates\"", rank, rank))
        return;
    const ir_node *places = nn_merge_axes(g, linear_places(g, x, indices, 0, count), 0, listed);
    const ir_node *rows = nn_merge_axes(g, updates, 0, listed),
                  *table = nn_merge_axes(g, x, 0, count);
    places = nn_broadcast_along(g, places, 0, rows);
    table = scatter(node, table, places, rows, 0);
    onnx_output(node, 0, ir_reshape(g, table, x->rank, x->dims));
}

/* ---- Masks -------------------------------------------------------------------------------- */

/* The row-major places of the elements that are not zero. The others are written to one spare
 * place at the end, which is cut off. */
static const ir_node *nonzero_places(ir_graph *g, const ir_node *x)
{
    const expr *total = ir_element_count(g, x);
    const ir_node *mask = nn_merge_axes(g, ir_cast(g, x, WEIR_BOOL), 0, x->rank);
    if (ir_is_splat(mask, 1))
        return ir_iota(g, total);
    const ir_node *ones = ir_cast(g, mask, WEIR_I64), *sum = ir_reduce(g, ones, IR_ADD, 1);
    const expr *count = ir_bind(g, sum, 0, min_i64(total->high, FORMAT_MAX_SIZE));
    const expr *room = expr_offset(g->exprs, count, 1);
    const ir_node *ranks = nn_with_scalar(g, IR_SUB, ir_cumulate(g, ones, IR_ADD, 0), 1);
    const ir_node *targets = nn_select(g, mask, ranks, ir_integer(g, WEIR_I64, -1));
    const ir_node *blank = ir_broadcast(g, ir_integer(g, WEIR_I64, 0), 1, &room);
    const ir_node *places = ir_scatter(g, blank, targets, ir_iota(g, total), 0, IR_COPY);
    return nn_slice_axis(g, places, 0, ir_size(g, 0), count, 1);
}

static void import_nonzero(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *rows[WEIR_MAX_RANK];
    const ir_node *places = nn_unsqueeze(g, nonzero_places(g, x), 1);
    if (x->rank == 0) {
        onnx_output(node, 0, nn_slice_axis(g, places, 0, ir_size(g, 0), ir_size(g, 0), 1));
        return;
    }
    for (int axis = x->rank - 1; axis > 0; axis--) {
        const ir_node *size = nn_size_value(g, WEIR_I64, x->dims[axis]);
        rows[axis] = nn_binary(g, IR_REM, places, size);
        places = nn_binary(g, IR_DIV, places, size);
    }
    rows[0] = places;
    onnx_output(node, 0, ir_concat(g, rows, x->rank, 0));
}

static void import_compress(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *condition = onnx_input(node, 1);
    onnx_has_rank(node, condition, "\"condition\"", 1, 1);
    if (!onnx_attr(node, "axis", ONNX_INT))
        x = nn_merge_axes(g, x, 0, x->rank);
    int axis = onnx_attr_axis(node, 0, x->rank);
    onnx_output(node, 0, nn_take(g, x, nonzero_places(g, condition), axis));
}

static void import_one_hot(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *indices = ir_cast(g, onnx_input(node, 0), WEIR_I64),
                  *values = onnx_input(node, 2);
    const ir_node *depth = ir_cast(g, onnx_scalar_input(node, 1, "depth"), WEIR_I64);
    const expr *size = onnx_dim_from(node, onnx_integer(node, depth), "depth");
    int rank = indices->rank + 1, axis = onnx_attr_axis(node, -1, rank);
    ir_require(g, IR_EQUAL, ir_element_count(g, values), ir_size(g, 2),
               "\"values\" must have 2 elements, not {a}");
    if (!nn_rank_fits(g, rank))
        return;
    values = nn_merge_axes(g, values, 0, values->rank);
    const ir_node *off = nn_pick(g, values, 0, ir_size(g, 0)),
                  *on = nn_pick(g, values, 0, ir_size(g, 1));
    const ir_node *wrapped = nn_binary(g, IR_ADD, indices, depth);
    indices = ir_select(g, nn_with_scalar(g, IR_LT, indices, 0), wrapped, indices);
    indices = nn_unsqueeze(g, indices, 1u << axis);
    const ir_node *hot = nn_binary(g, IR_EQ, indices, nn_positions(g, WEIR_I64, size, axis, rank));
    onnx_output(node, 0, nn_select(g, hot, on, off));
}

static void import_trilu(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *k = onnx_scalar_input(node, 1, "k");
    if (!onnx_has_rank(node, x, "the input", 2, WEIR_MAX_RANK))
        return;
    if (!k)
        k = ir_integer(g, WEIR_I64, 0);
    const ir_node *rows = nn_positions(g, WEIR_I64, x->dims[x->rank - 2], 0, 2);
    const ir_node *diagonal = nn_binary(g, IR_SUB, ir_iota(g, x->dims[x->rank - 1]), rows);
    const ir_node *kept = onnx_attr_flag(node, "upper", true) ? nn_binary(g, IR_LE, k, diagonal)
                                                              : nn_binary(g, IR_LE, diagonal, k);
    onnx_output(node, 0, nn_select(g, kept, x, ir_scalar(g, x->dtype, 0)));
}

static void import_reverse_sequence(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    int batch = nn_axis(g, onnx_attr_int(node, "batch_axis", 1), x->rank);
    int time = nn_axis(g, onnx_attr_int(node, "time_axis", 0), x->rank);
    if (ir_failed(g))
        return;
    const ir_node *lengths = nn_broadcast_along(g, onnx_input(node, 1), batch, x);
    const ir_node *steps = nn_broadcast_along(g, ir_iota(g, x->dims[time]), time, x);
    const ir_node *mirrored = ir_binary(g, IR_SUB, nn_with_scalar(g, IR_SUB, lengths, 1), steps);
    const ir_node *places = ir_select(g, ir_binary(g, IR_LT, steps, lengths), mirrored, steps);
    onnx_output(node, 0, ir_gather(g, x, places, time));
}

static void import_tensor_scatter(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *cache = onnx_input(node, 0), *update = onnx_input(node, 1);
    int axis = onnx_attr_axis(node, -2, cache->rank);
    if (!onnx_has_rank(node, update, "\"update\"", cache->rank, cache->rank))
        return;
    const ir_node *places = nn_broadcast_along(g, ir_iota(g, update->dims[axis]), axis, update);
    if (onnx_input(node, 2))
        places =
            ir_binary(g, IR_ADD, places, nn_broadcast_along(g, onnx_input(node, 2), 0, update));
    if (onnx_attr_choice(node, "mode", "linear circular"))
        places = nn_binary(g, IR_REM, places, nn_size_value(g, WEIR_I64, cache->dims[axis]));
    onnx_output(node, 0, ir_scatter(g, cache, places, update, axis, IR_COPY));
}

/* clang-format off */
const onnx_op onnx_index_ops[] = {
    /* name           since  inputs */
    {"Compress",        9,  {2, 2}, .import = import_compress},
    {"Gather",          1,  {2, 2}, .import = import_gather},
    {"GatherElements",  11, {2, 2}, .import = import_gather_elements},
    {"GatherND",        11, {2, 2}, .import = import_gather_nd},
    {"NonZero",         9,  {1, 1}, .import = import_nonzero},
    {"OneHot",          9,  {3, 3}, .import = import_one_hot},
    {"ReverseSequence", 10, {2, 2}, .import = import_reverse_sequence},
    {"Scatter",         9,  {3, 3}, .import = import_scatter_elements},
    {"ScatterElements", 11, {3, 3}, .import = import_scatter_elements},
    {"ScatterND",       11, {3, 3}, .import = import_scatter_nd},
    {"TensorScatter",   24, {2, 3}, .import = import_tensor_scatter},
    {"Trilu",           14, {1, 2}, .import = import_trilu},
    {0},
};
/* clang-format on */
