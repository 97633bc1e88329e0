/* Constructors of the ops that rearrange elements. Each merges with another of its own kind. */
#include "ir/build.h"

#include <inttypes.h>

static ir_node movement(ir_op op, const ir_node *const *x, int rank, const expr *const *dims)
{
    return (ir_node){
        .op = op, .dtype = (*x)->dtype, .rank = rank, .dims = dims, .input_count = 1, .inputs = x};
}

const ir_node *ir_reshape(ir_graph *g, const ir_node *x, int rank, const expr *const *dims)
{
    if (!build_accepts(g, &x, 1) || !build_accepts_dims(g, rank, dims))
        return build_poison(g);
    ir_node draft = movement(IR_RESHAPE, &x, rank, dims);
    if (ir_same_dims(x, &draft))
        return x;
    const expr *before = ir_element_count(g, x), *after = ir_element_count(g, &draft);
    if (before != after)
        ir_require(g, IR_EQUAL, before, after,
                   "cannot reshape %s to %s: they have {a} and {b} elements", ir_type_text(g, x),
                   ir_type_text(g, &draft));
    return x->op == IR_RESHAPE ? ir_reshape(g, x->inputs[0], rank, dims) : build_node(g, draft);
}

const ir_node *ir_transpose(ir_graph *g, const ir_node *x, const int *perm)
{
    if (!build_accepts(g, &x, 1))
        return build_poison(g);
    const expr *dims[WEIR_MAX_RANK];
    int merged[WEIR_MAX_RANK] = {0}, last_moved = -1;
    uint32_t taken = 0;
    bool reorders = false;
    for (int axis = 0; axis < x->rank; axis++) {
        int from = perm[axis];
        if (from < 0 || from >= x->rank || taken >> from & 1)
            return BUILD_INVALID(g, "cannot transpose %s: axis %d is repeated or out of range",
                                 ir_type_text(g, x), from);
        taken |= 1u << from;
        dims[axis] = x->dims[from];
        merged[axis] = x->op == IR_TRANSPOSE ? x->perm[from] : from;
        if (!expr_is(dims[axis], 1)) {
            reorders |= from < last_moved;
            last_moved = from;
        }
    }
    if (x->op == IR_TRANSPOSE)
        return ir_transpose(g, x->inputs[0], merged);
    if (!reorders)
        return ir_reshape(g, x, x->rank, dims);
    ir_node draft = movement(IR_TRANSPOSE, &x, x->rank, dims);
    draft.perm = perm;
    return build_node(g, draft);
}

const ir_node *ir_broadcast(ir_graph *g, const ir_node *x, int rank, const expr *const *dims)
{
    if (!build_accepts(g, &x, 1) || !build_accepts_dims(g, rank, dims))
        return build_poison(g);
    ir_node draft = movement(IR_BROADCAST, &x, rank, dims);
    if (x->rank > rank)
        return BUILD_INVALID(g, "cannot broadcast %s to %s, which has fewer axes",
                             ir_type_text(g, x), ir_type_text(g, &draft));

    const expr *raised[WEIR_MAX_RANK];
    bool repeats = false;
    for (int axis = 0; axis < rank; axis++) {
        int added = rank - x->rank;
        const expr *from = axis < added ? ir_size(g, 1) : x->dims[axis - added], *to = dims[axis];
        raised[axis] = from;
        if (from == to)
            continue;
        repeats |= from->low <= 1 && from->high >= 1 && !expr_is(to, 1);
        if (!expr_is(from, 1))
            ir_require(g, IR_EQUAL,
                       expr_if_zero(g->exprs, expr_offset(g->exprs, from, -1), to, from), to,
                       "cannot broadcast %s to %s: size {a} is neither 1 nor {b}",
                       ir_type_text(g, x), ir_type_text(g, &draft));
    }
    if (!repeats)
        return ir_reshape(g, x, rank, dims);
    if (x->op == IR_BROADCAST)
        return ir_broadcast(g, x->inputs[0], rank, dims);
    x = ir_reshape(g, x, rank, raised);
    /* The reshape may have merged with an earlier one, and so uncovered a broadcast. */
    return x->op == IR_BROADCAST ? ir_broadcast(g, x, rank, dims) : build_node(g, draft);
}

/* ---- Slices ------------------------------------------------------------------------------- */

static bool is_outside(ir_graph *g, const expr *index, const expr *size)
{
    /* A region may never run with the values that would be outside. */
    if (g->region && !(expr_is_constant(index) && expr_is_constant(size)))
        return false;
    return expr_proves_at_most(g->exprs, index, ir_size(g, -1)) ||
           expr_proves_at_most(g->exprs, size, index);
}

static bool accepts_slice(ir_graph *g, const ir_node *slice)
{
    const ir_node *x = slice->inputs[0];
    for (int axis = 0; axis < x->rank; axis++)
        if (expr_is(slice->dims[axis], 0))
            return true;
    for (int axis = 0; axis < x->rank; axis++) {
        if (slice->dims[axis]->low < 1)
            continue;
        const expr *first = slice->slice.starts[axis];
        const expr *span = expr_scale(g->exprs, expr_offset(g->exprs, slice->dims[axis], -1),
                                      slice->slice.steps[axis]);
        const expr *last = expr_add(g->exprs, first, span);
        if (!build_accepts_expr(g, last))
            return false;
        if (is_outside(g, first, x->dims[axis]) || is_outside(g, last, x->dims[axis])) {
            buffer index = {.arena = g->arena};
            expr_print(&index, is_outside(g, first, x->dims[axis]) ? first : last);
            BUILD_INVALID(g, "cannot slice %s: index %s is outside axis %d", ir_type_text(g, x),
                          buffer_text(&index), axis);
        }
    }
    return !ir_failed(g);
}

/* slice(slice(x, a, s), b, t) => slice(x, a + b*s, s*t), unless that overflows. */
static const ir_node *merge_slices(ir_graph *g, const ir_node *outer)
{
    const ir_node *inner = outer->inputs[0];
    const ir_node *x = inner->inputs[0];
    const expr **starts = ARENA_ARRAY(g->arena, const expr *, x->rank);
    int64_t *steps = ARENA_ARRAY(g->arena, int64_t, x->rank);
    bool overflow = false;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t step = inner->slice.steps[axis];
        starts[axis] = expr_add(g->exprs, inner->slice.starts[axis],
                                expr_scale(g->exprs, outer->slice.starts[axis], step));
        overflow |= __builtin_mul_overflow(step, outer->slice.steps[axis], &steps[axis]);
    }
    if (expr_take_overflow(g->exprs) || overflow)
        return NULL;
    return ir_slice(g, x, starts, outer->dims, steps);
}

/* One element of a concatenated shape => that of its piece, which may be known when the rest of
 * the shape is not. */
static const ir_node *slice_shape_piece(ir_graph *g, const ir_node *slice)
{
    const ir_node *shape = slice->inputs[0];
    int64_t count = build_fixed_count(shape);
    if (shape->rank != 1 || count < 0 || count > BUILD_SHAPE_LIMIT ||
        !dtype_is_integer(shape->dtype) || !expr_is(slice->dims[0], 1) ||
        !expr_is_constant(slice->slice.starts[0]))
        return NULL;
    int64_t place = slice->slice.starts[0]->value;
    for (int i = 0; i < shape->input_count; i++) {
        const ir_node *piece = shape->inputs[i];
        if (place < piece->dims[0]->value) {
            const expr *start = ir_size(g, place);
            return ir_slice(g, piece, &start, slice->dims, slice->slice.steps);
        }
        place -= piece->dims[0]->value;
    }
    return NULL;
}

const ir_node *ir_slice(ir_graph *g, const ir_node *x, const expr *const *starts,
                        const expr *const *sizes, const int64_t *steps)
{
    if (!build_accepts(g, &x, 1) || !build_accepts_dims(g, x->rank, sizes))
        return build_poison(g);
    int64_t used_steps[WEIR_MAX_RANK] = {0};
    bool whole = true;
    for (int axis = 0; axis < x->rank; axis++) {
        if (!steps[axis])
            return BUILD_INVALID(g, "cannot slice %s: the step of axis %d is 0", ir_type_text(g, x),
                                 axis);
        used_steps[axis] = sizes[axis]->high <= 1 ? 1 : steps[axis];
        whole &= expr_is(starts[axis], 0) && used_steps[axis] == 1 && sizes[axis] == x->dims[axis];
    }
    if (whole)
        return x;
    ir_node draft = movement(IR_SLICE, &x, x->rank, sizes);
    draft.slice.starts = starts;
    draft.slice.steps = used_steps;
    if (!accepts_slice(g, &draft))
        return build_poison(g);
    const ir_node *simpler = x->op == IR_SLICE    ? merge_slices(g, &draft)
                             : x->op == IR_CONCAT ? slice_shape_piece(g, &draft)
                                                  : NULL;
    return simpler ? simpler : build_node(g, draft);
}

/* ---- Padding, joining and windows --------------------------------------------------------- */

const ir_node *ir_pad(ir_graph *g, const ir_node *x, const ir_node *fill, const expr *const *low,
                      const expr *const *high)
{
    const ir_node *inputs[] = {x, fill};
    if (!build_accepts(g, inputs, 2))
        return build_poison(g);
    if (fill->rank || fill->dtype != x->dtype)
        return BUILD_INVALID(g, "cannot pad %s with %s: the fill must be a scalar of the same type",
                             ir_type_text(g, x), ir_type_text(g, fill));
    const expr *dims[WEIR_MAX_RANK];
    bool adds = false;
    for (int axis = 0; axis < x->rank; axis++) {
        for (int side = 0; side < 2; side++) {
            const expr *amount = (side ? high : low)[axis];
            adds |= !expr_is(amount, 0);
            if (amount->low < 0)
                ir_require(g, IR_AT_MOST, ir_size(g, 0), amount,
                           "cannot pad axis %d of %s by the negative amount {b}", axis,
                           ir_type_text(g, x));
        }
        dims[axis] = expr_add(g->exprs, x->dims[axis], expr_add(g->exprs, low[axis], high[axis]));
    }
    if (!adds)
        return x;
    ir_node draft = movement(IR_PAD, inputs, x->rank, dims);
    draft.input_count = 2;
    draft.pad.low = low;
    draft.pad.high = high;
    return build_node(g, draft);
}

const ir_node *ir_concat(ir_graph *g, const ir_node *const *pieces, int count, int axis)
{
    if (count < 1)
        return BUILD_INVALID(g, "cannot concatenate no tensors");
    if (!build_accepts(g, pieces, count) || !build_accepts_axis(g, pieces[0], axis, "concatenate"))
        return build_poison(g);

    const ir_node *first = pieces[0];
    const ir_node **kept = ARENA_ARRAY(g->arena, const ir_node *, count);
    const expr *dims[WEIR_MAX_RANK], *total = ir_size(g, 0);
    for (int i = 0; i < first->rank; i++)
        dims[i] = first->dims[i];
    int kept_count = 0;
    for (int i = 0; i < count && !ir_failed(g); i++) {
        if (pieces[i]->dtype != first->dtype || pieces[i]->rank != first->rank)
            return BUILD_INVALID(g, "cannot concatenate %s and %s: their %s differ",
                                 ir_type_text(g, first), ir_type_text(g, pieces[i]),
                                 pieces[i]->rank == first->rank ? "element types" : "ranks");
        dims[axis] = pieces[i]->dims[axis];
        const ir_node *piece = build_conform(g, pieces[i], dims, "concatenate", first);
        if (!expr_is(dims[axis], 0))
            kept[kept_count++] = piece;
        total = expr_add(g->exprs, total, dims[axis]);
    }
    if (!ir_failed(g) && kept_count < 2)
        return kept_count ? kept[0] : first;
    dims[axis] = total;
    ir_node draft = movement(IR_CONCAT, &first, first->rank, dims);
    draft.input_count = kept_count;
    draft.inputs = kept;
    draft.axis = axis;
    return build_node(g, draft);
}

const expr *build_window_count(ir_graph *g, const expr *size, const expr *extent, int64_t stride)
{
    expr_pool *p = g->exprs;
    const expr *moves = expr_div(p, expr_sub(p, size, extent), ir_size(g, stride));
    return expr_max(p, expr_offset(p, moves, 1), ir_size(g, 0));
}

const ir_node *ir_window(ir_graph *g, const ir_node *x, int axis, int64_t size, int64_t stride,
                         int64_t dilation)
{
    if (!build_accepts(g, &x, 1) || !build_accepts_axis(g, x, axis, "slide a window over") ||
        !build_accepts_rank(g, x->rank + 1))
        return build_poison(g);
    if (size < 1 || stride < 1 || dilation < 1)
        return BUILD_INVALID(g,
                             "a window's size, stride and dilation must be positive, but are "
                             "%" PRId64 ", %" PRId64 " and %" PRId64,
                             size, stride, dilation);
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        dims[i] = x->dims[i];
    const expr *reach = expr_scale(g->exprs, ir_size(g, size - 1), dilation);
    dims[axis] = build_window_count(g, x->dims[axis], expr_offset(g->exprs, reach, 1), stride);
    dims[x->rank] = ir_size(g, size);
    if (size == 1 && stride == 1)
        return ir_reshape(g, x, x->rank + 1, dims);

    ir_node draft = movement(IR_WINDOW, &x, x->rank + 1, dims);
    draft.window.axis = axis;
    draft.window.stride = stride;
    draft.window.dilation = dilation;
    return build_node(g, draft);
}
