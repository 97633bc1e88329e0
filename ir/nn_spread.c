/* Puts elements back where a slice or a window took them from. */
#include "ir/nn.h"

enum { MOST_INTERLEAVED = 16 }; /* beyond this, views are mostly zeros, and a scatter is cheaper */

static const ir_node *zeros_with_axis(ir_graph *g, const ir_node *like, int axis,
                                      const expr *length)
{
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < like->rank; i++)
        dims[i] = i == axis ? length : like->dims[i];
    return ir_broadcast(g, ir_scalar(g, like->dtype, 0), like->rank, dims);
}

static const ir_node *sum_at(ir_graph *g, const ir_node *x, int axis, const ir_node *places,
                             const expr *length)
{
    if (ir_failed(g))
        return x;
    return ir_scatter(g, zeros_with_axis(g, x, axis, length),
                      nn_broadcast_along(g, places, axis, x), x, axis, IR_ADD);
}

static const ir_node *steps_of(ir_graph *g, const expr *count, int64_t step)
{
    return nn_binary(g, IR_MUL, ir_iota(g, count), ir_integer(g, WEIR_I64, step));
}

const ir_node *nn_spread(ir_graph *g, const ir_node *x, int axis, const expr *start, int64_t step,
                         const expr *length)
{
    if (ir_failed(g))
        return x;
    expr_pool *p = g->exprs;
    const expr *count = x->dims[axis], *none = ir_size(g, 0);
    const ir_node *zero = ir_scalar(g, x->dtype, 0);
    if (step > MOST_INTERLEAVED || step < -MOST_INTERLEAVED ||
        (step != 1 && step != -1 && x->rank == WEIR_MAX_RANK))
        return sum_at(
            g, x, axis,
            nn_binary(g, IR_ADD, steps_of(g, count, step), nn_size_value(g, WEIR_I64, start)),
            length);

    if (step < 0) {
        x = nn_reverse(g, x, axis);
        start = expr_add(p, start, expr_scale(p, expr_offset(p, count, -1), step));
        step = -step;
    }
    const expr *span = expr_max(p, expr_offset(p, expr_scale(p, count, step), 1 - step), none);
    if (step > 1) {
        x = nn_unsqueeze(g, x, 2u << axis);
        x = nn_merge_axes(g, nn_pad_axis(g, x, axis + 1, zero, none, ir_size(g, step - 1)), axis,
                          2);
        x = nn_slice_axis(g, x, axis, none, span, 1);
    }
    start = expr_if_zero(p, count, none, start); /* An empty slice may start anywhere. */
    return nn_pad_axis(g, x, axis, zero, start, expr_sub(p, expr_sub(p, length, start), span));
}

const ir_node *nn_overlap_add(ir_graph *g, const ir_node *x, int axis, int64_t stride,
                              int64_t dilation, const expr *length)
{
    if (ir_failed(g))
        return x;
    int last = x->rank - 1;
    int64_t size = x->dims[last]->value;
    if (size > MOST_INTERLEAVED) {
        const ir_node *starts = nn_unsqueeze(g, steps_of(g, x->dims[axis], stride), 2);
        const ir_node *places = nn_binary(g, IR_ADD, starts, steps_of(g, x->dims[last], dilation));
        return sum_at(g, nn_merge_axes(g, nn_move_axis(g, x, last, axis + 1), axis, 2), axis,
                      nn_merge_axes(g, places, 0, 2), length);
    }
    const ir_node *total = NULL;
    for (int64_t tap = 0; tap < size; tap++) {
        const ir_node *part = nn_spread(g, nn_pick(g, x, last, ir_size(g, tap)), axis,
                                        ir_size(g, tap * dilation), stride, length);
        total = total ? ir_binary(g, IR_ADD, total, part) : part;
    }
    return total;
}
