/* The gradients of the ops that rearrange elements: each puts them back, and sums what met. */
#include "ir/grad/sweep.h"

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

const ir_node *grad_spread(ir_graph *g, const ir_node *x, int axis, const expr *start, int64_t step,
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

static const ir_node *of_slice(ir_graph *g, const ir_node *node, const ir_node *dy)
{
    for (int axis = 0; axis < node->rank; axis++)
        dy = grad_spread(g, dy, axis, node->slice.starts[axis], node->slice.steps[axis],
                         node->inputs[0]->dims[axis]);
    return dy;
}

static const ir_node *of_window(ir_graph *g, const ir_node *node, const ir_node *dy)
{
    int axis = node->window.axis, last = node->rank - 1;
    int64_t size = node->dims[last]->value, stride = node->window.stride;
    const expr *length = node->inputs[0]->dims[axis];
    if (size > MOST_INTERLEAVED) {
        const ir_node *starts = nn_unsqueeze(g, steps_of(g, node->dims[axis], stride), 2);
        const ir_node *places =
            nn_binary(g, IR_ADD, starts, steps_of(g, node->dims[last], node->window.dilation));
        return sum_at(g, nn_merge_axes(g, nn_move_axis(g, dy, last, axis + 1), axis, 2), axis,
                      nn_merge_axes(g, places, 0, 2), length);
    }
    const ir_node *total = NULL;
    for (int64_t tap = 0; tap < size; tap++) {
        const ir_node *part = grad_spread(g, nn_pick(g, dy, last, ir_size(g, tap)), axis,
                                          ir_size(g, tap * node->window.dilation), stride, length);
        total = total ? ir_binary(g, IR_ADD, total, part) : part;
    }
    return total;
}

static const ir_node *of_broadcast(ir_graph *g, const ir_node *node, const ir_node *dy)
{
    expr_pool *p = g->exprs;
    const ir_node *x = node->inputs[0];
    uint32_t repeated = 0;
    for (int axis = 0; axis < x->rank; axis++)
        repeated |= (uint32_t)expr_is(x->dims[axis], 1) << axis;
    dy = nn_unsqueeze(g, ir_reduce(g, dy, IR_ADD, repeated), repeated);

    /* Only the run knows whether a size that is spelled differently is 1. */
    for (int axis = 0; axis < x->rank && !ir_failed(g); axis++) {
        const expr *from = x->dims[axis], *dims[WEIR_MAX_RANK];
        if (from == dy->dims[axis] || from->low > 1)
            continue;
        for (int i = 0; i < x->rank; i++)
            dims[i] = i == axis ? from : dy->dims[i];
        const expr *split[] = {
            expr_product(p, dims, axis),
            expr_if_zero(p, expr_offset(p, from, -1), dy->dims[axis], ir_size(g, 1)),
            expr_product(p, dims + axis, x->rank - axis)};
        dy = ir_reshape(g, ir_reduce(g, ir_reshape(g, dy, 3, split), IR_ADD, 2), x->rank, dims);
    }
    return dy;
}

static void pad_gradient(sweep *s, const ir_node *node, const ir_node *dy)
{
    ir_graph *g = s->g;
    const ir_node *x = node->inputs[0];
    int64_t steps[WEIR_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        steps[axis] = 1;
    if (grad_wants(s, x))
        grad_add(s, x, ir_slice(g, dy, node->pad.low, x->dims, steps));
    if (!grad_wants(s, node->inputs[1]))
        return;
    const ir_node *is_fill =
        ir_pad(g, ir_broadcast(g, ir_integer(g, WEIR_BOOL, false), x->rank, x->dims),
               ir_integer(g, WEIR_BOOL, true), node->pad.low, node->pad.high);
    grad_add(s, node->inputs[1],
             ir_reduce(g, grad_where(g, is_fill, dy), IR_ADD, nn_axis_range(0, x->rank)));
}

static void concat_gradient(sweep *s, const ir_node *node, const ir_node *dy)
{
    const expr *start = ir_size(s->g, 0);
    for (int i = 0; i < node->input_count; i++) {
        const expr *size = node->inputs[i]->dims[node->axis];
        if (grad_wants(s, node->inputs[i]))
            grad_add(s, node->inputs[i], nn_slice_axis(s->g, dy, node->axis, start, size, 1));
        start = expr_add(s->g->exprs, start, size);
    }
}

void grad_movement(sweep *s, const ir_node *node, const ir_node *dy)
{
    ir_graph *g = s->g;
    const ir_node *x = node->inputs[0];
    int inverse[WEIR_MAX_RANK];
    switch (node->op) {
    case IR_TRANSPOSE:
        for (int axis = 0; axis < node->rank; axis++)
            inverse[node->perm[axis]] = axis;
        grad_add(s, x, ir_transpose(g, dy, inverse));
        break;
    case IR_BROADCAST:
        grad_add(s, x, of_broadcast(g, node, dy));
        break;
    case IR_SLICE:
        grad_add(s, x, of_slice(g, node, dy));
        break;
    case IR_WINDOW:
        grad_add(s, x, of_window(g, node, dy));
        break;
    case IR_PAD:
        pad_gradient(s, node, dy);
        break;
    case IR_CONCAT:
        concat_gradient(s, node, dy);
        break;
    default:
        grad_add(s, x, dy);
    }
}
