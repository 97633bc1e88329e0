/* The gradients of the ops that rearrange elements: each puts them back, and sums what met. */
#include "ir/grad/sweep.h"

static const ir_node *of_slice(ir_graph *g, const ir_node *node, const ir_node *dy)
{
    for (int axis = 0; axis < node->rank; axis++)
        dy = nn_spread(g, dy, axis, node->slice.starts[axis], node->slice.steps[axis],
                       node->inputs[0]->dims[axis]);
    return dy;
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
        grad_add(s, x,
                 nn_overlap_add(g, dy, node->window.axis, node->window.stride,
                                node->window.dilation, x->dims[node->window.axis]));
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
