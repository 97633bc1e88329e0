/* Composites that move and broadcast elements. */
#include "ir/nn.h"

#include <inttypes.h>

static const ir_node *poison(ir_graph *g)
{
    return ir_fail(g, WEIR_INTERNAL, "a composite failed without a cause");
}

/* ---- Axes --------------------------------------------------------------------------------- */

int nn_axis(ir_graph *g, int64_t axis, int rank)
{
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    ir_fail(g, WEIR_INVALID_ARGUMENT, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return 0;
}

uint32_t nn_axes(ir_graph *g, const int64_t *axes, size_t count, int rank)
{
    uint32_t bits = 0;
    for (size_t i = 0; i < count && nn_rank_fits(g, rank); i++) {
        int axis = nn_axis(g, axes[i], rank);
        if (bits >> axis & 1)
            ir_fail(g, WEIR_INVALID_ARGUMENT, "axis %d is named twice", axis);
        bits |= 1u << axis;
    }
    return bits;
}

bool nn_rank_fits(ir_graph *g, int64_t rank)
{
    if (rank > WEIR_MAX_RANK)
        ir_fail(g, WEIR_UNSUPPORTED, "a tensor would have %" PRId64 " axes, but the limit is %d",
                rank, WEIR_MAX_RANK);
    return !ir_failed(g);
}

/* ---- Movement ----------------------------------------------------------------------------- */

const ir_node *nn_squeeze(ir_graph *g, const ir_node *x, uint32_t axes)
{
    const expr *dims[WEIR_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        if (axes >> axis & 1)
            ir_require(g, IR_EQUAL, x->dims[axis], ir_size(g, 1),
                       "cannot squeeze axis %d: its size is {a}, not 1", axis);
        else
            dims[rank++] = x->dims[axis];
    }
    return ir_reshape(g, x, rank, dims);
}

const ir_node *nn_unsqueeze(ir_graph *g, const ir_node *x, uint32_t axes)
{
    int rank = x->rank + __builtin_popcount(axes);
    if (!nn_rank_fits(g, rank))
        return poison(g);
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0, kept = 0; axis < rank; axis++)
        dims[axis] = axes >> axis & 1 ? ir_size(g, 1) : x->dims[kept++];
    return ir_reshape(g, x, rank, dims);
}

const ir_node *nn_reshape_axes(ir_graph *g, const ir_node *x, int first, int count,
                               const expr *const *dims, int new_count)
{
    if (!nn_rank_fits(g, x->rank - count + new_count))
        return poison(g);
    const expr *all[WEIR_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < first; axis++)
        all[rank++] = x->dims[axis];
    for (int i = 0; i < new_count; i++)
        all[rank++] = dims[i];
    for (int axis = first + count; axis < x->rank; axis++)
        all[rank++] = x->dims[axis];
    return ir_reshape(g, x, rank, all);
}

const ir_node *nn_merge_axes(ir_graph *g, const ir_node *x, int first, int count)
{
    if (ir_failed(g))
        return poison(g);
    const expr *size = count ? expr_product(g->exprs, x->dims + first, count) : ir_size(g, 1);
    return nn_reshape_axes(g, x, first, count, &size, 1);
}

const ir_node *nn_move_axis(ir_graph *g, const ir_node *x, int from, int to)
{
    if (ir_failed(g))
        return poison(g);
    int perm[WEIR_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        int other = axis - (axis > to);
        perm[axis] = axis == to ? from : other + (other >= from);
    }
    return ir_transpose(g, x, perm);
}

const ir_node *nn_slice_axis(ir_graph *g, const ir_node *x, int axis, const expr *start,
                             const expr *size, int64_t step)
{
    const expr *starts[WEIR_MAX_RANK], *sizes[WEIR_MAX_RANK];
    int64_t steps[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++) {
        starts[i] = i == axis ? start : ir_size(g, 0);
        sizes[i] = i == axis ? size : x->dims[i];
        steps[i] = i == axis ? step : 1;
    }
    return ir_slice(g, x, starts, sizes, steps);
}

const ir_node *nn_pad_axis(ir_graph *g, const ir_node *x, int axis, const ir_node *fill,
                           const expr *low, const expr *high)
{
    const expr *lows[WEIR_MAX_RANK], *highs[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++) {
        lows[i] = i == axis ? low : ir_size(g, 0);
        highs[i] = i == axis ? high : ir_size(g, 0);
    }
    return ir_pad(g, x, fill, lows, highs);
}

const ir_node *nn_pick(ir_graph *g, const ir_node *x, int axis, const expr *index)
{
    return nn_squeeze(g, nn_slice_axis(g, x, axis, index, ir_size(g, 1), 1), 1u << axis);
}

const ir_node *nn_reverse(ir_graph *g, const ir_node *x, int axis)
{
    if (ir_failed(g))
        return poison(g);
    return nn_slice_axis(g, x, axis, expr_offset(g->exprs, x->dims[axis], -1), x->dims[axis], -1);
}

const ir_node *nn_repeat(ir_graph *g, const ir_node *x, int axis, const expr *count, bool each)
{
    if (expr_is(count, 1))
        return x;
    int added = axis + each;
    x = nn_unsqueeze(g, x, 1u << added);
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        dims[i] = i == added ? count : x->dims[i];
    return nn_merge_axes(g, ir_broadcast(g, x, x->rank, dims), axis, 2);
}

/* The place that a lone index names, if it is known to be in range. One that may be out of range
 * is left to a gather, which fails only if it is reached. */
static const expr *known_place(ir_graph *g, const ir_node *index, const expr *size)
{
    const expr *const *known =
        expr_is(ir_element_count(g, index), 1) ? ir_known_integers(g, index) : NULL;
    if (!known || known[0]->low >= size->high || known[0]->high < -size->high)
        return NULL;
    const expr *place =
        expr_if_negative(g->exprs, known[0], expr_add(g->exprs, known[0], size), known[0]);
    ir_require(g, IR_AT_MOST, ir_size(g, 0), place, "an index is out of range: it comes to {b}");
    ir_require(g, IR_AT_MOST, place, expr_offset(g->exprs, size, -1),
               "index {a} is out of range: the last is {b}");
    return place;
}

const ir_node *nn_take(ir_graph *g, const ir_node *x, const ir_node *indices, int axis)
{
    if (indices->dtype != WEIR_I32 && indices->dtype != WEIR_I64)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "indices must be i32 or i64, not %s",
                       ir_type_text(g, indices));
    if (ir_failed(g))
        return poison(g);

    const ir_node *taken;
    const expr *place = known_place(g, indices, x->dims[axis]);
    if (place) {
        taken = nn_slice_axis(g, x, axis, place, ir_size(g, 1), 1);
    } else {
        const expr *dims[WEIR_MAX_RANK];
        for (int i = 0; i < x->rank; i++)
            dims[i] = i == axis ? ir_element_count(g, indices) : x->dims[i];
        const ir_node *flat = nn_merge_axes(g, indices, 0, indices->rank);
        flat = nn_unsqueeze(g, flat, nn_axis_range(0, x->rank) & ~(1u << axis));
        taken = ir_gather(g, x, ir_broadcast(g, flat, x->rank, dims), axis);
    }
    return nn_reshape_axes(g, taken, axis, 1, indices->dims, indices->rank);
}

const ir_node *nn_size_value(ir_graph *g, weir_dtype dtype, const expr *value)
{
    return ir_cast(g, ir_dims(g, WEIR_I64, 0, NULL, &value), dtype);
}

/* ---- Broadcasting ------------------------------------------------------------------------- */

const ir_node *nn_broadcast_like(ir_graph *g, const ir_node *x, const ir_node *like)
{
    return ir_broadcast(g, x, like->rank, like->dims);
}

const ir_node *nn_broadcast_along(ir_graph *g, const ir_node *vector, int axis, const ir_node *like)
{
    if (vector->rank != 1)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "expected a vector for axis %d of %s, but got %s",
                       axis, ir_type_text(g, like), ir_type_text(g, vector));
    return nn_broadcast_reduced(g, vector, nn_axis_range(0, like->rank) & ~(1u << axis), like);
}

const ir_node *nn_broadcast_reduced(ir_graph *g, const ir_node *reduced, uint32_t axes,
                                    const ir_node *like)
{
    return nn_broadcast_like(g, nn_unsqueeze(g, reduced, axes), like);
}

static const char *shape_text(ir_graph *g, const expr *const *dims, int rank)
{
    buffer text = {.arena = g->arena};
    for (int axis = 0; axis < rank; axis++) {
        buffer_printf(&text, "%s", axis ? ", " : "");
        expr_print(&text, dims[axis]);
    }
    return buffer_text(&text);
}

int nn_broadcast_dims(ir_graph *g, const expr *const *a, int a_rank, const expr *const *b,
                      int b_rank, const expr **out_dims)
{
    int rank = a_rank > b_rank ? a_rank : b_rank;
    const expr *dims[WEIR_MAX_RANK];
    for (int back = 1; back <= rank; back++) {
        const expr *left = back <= a_rank ? a[a_rank - back] : ir_size(g, 1);
        const expr *right = back <= b_rank ? b[b_rank - back] : ir_size(g, 1);
        if (expr_is_constant(left) && expr_is_constant(right) && left != right &&
            left->value != 1 && right->value != 1)
            ir_fail(g, WEIR_INVALID_ARGUMENT,
                    "cannot broadcast [%s] with [%s]: sizes %" PRId64 " and %" PRId64 " differ",
                    shape_text(g, a, a_rank), shape_text(g, b, b_rank), left->value, right->value);
        dims[rank - back] = expr_broadcast(g->exprs, left, right);
    }
    for (int axis = 0; axis < rank; axis++)
        out_dims[axis] = dims[axis];
    return rank;
}

void nn_broadcast_together(ir_graph *g, const ir_node **values, int count)
{
    const expr *dims[WEIR_MAX_RANK] = {0};
    int rank = 0;
    for (int i = 0; i < count; i++)
        rank = nn_broadcast_dims(g, dims, rank, values[i]->dims, values[i]->rank, dims);
    for (int i = 0; i < count; i++)
        values[i] = ir_broadcast(g, values[i], rank, dims);
}
