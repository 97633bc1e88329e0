/* The gradients of gathers, scatters and reductions. Equal winners of a min or max share the
 * gradient, except along a running one, where the latest takes it. Products allow for zeros. */
#include "ir/grad/sweep.h"

static const ir_node *is_zero(ir_graph *g, const ir_node *x)
{
    return nn_with_scalar(g, IR_EQ, x, 0);
}

static const ir_node *one_where(ir_graph *g, const ir_node *condition, const ir_node *x)
{
    return ir_select(g, condition, ir_full_like(g, x, 1), x);
}

static const ir_node *count_of(ir_graph *g, const ir_node *condition)
{
    return ir_cast(g, condition, WEIR_I32);
}

static const ir_node *places_along(ir_graph *g, const ir_node *x, int axis)
{
    return nn_broadcast_along(g, ir_iota(g, x->dims[axis]), axis, x);
}

/* The product of a factor's fellows, given that of all which are not 0, and how many are. */
static const ir_node *fellows(ir_graph *g, const ir_node *x, const ir_node *product,
                              const ir_node *zeros)
{
    return grad_where(g, ir_binary(g, IR_EQ, zeros, count_of(g, is_zero(g, x))),
                      grad_div(g, product, one_where(g, is_zero(g, x), x)));
}

static const ir_node *shared_among(ir_graph *g, const ir_node *dy, const ir_node *winner_count)
{
    return grad_div(g, dy, ir_cast(g, winner_count, dy->dtype));
}

/* ---- Reductions --------------------------------------------------------------------------- */

static const ir_node *of_reduce(ir_graph *g, const ir_node *y, const ir_node *dy)
{
    const ir_node *x = y->inputs[0];
    uint32_t axes = y->reduce.axes;
    if (y->reduce.combine == IR_ADD)
        return nn_broadcast_reduced(g, dy, axes, x);
    const ir_node *product = ir_reduce(g, one_where(g, is_zero(g, x), x), IR_MUL, axes);
    const ir_node *zeros = ir_reduce(g, count_of(g, is_zero(g, x)), IR_ADD, axes);
    return fellows(g, x, nn_broadcast_reduced(g, grad_mul(g, dy, product), axes, x),
                   nn_broadcast_reduced(g, zeros, axes, x));
}

static void extreme_gradient(sweep *s, const ir_node *y, const ir_node *dy)
{
    ir_graph *g = s->g;
    const ir_node *x = y->inputs[0];
    uint32_t axes = y->reduce.axes;
    const ir_node *wins = ir_binary(g, IR_EQ, x, nn_broadcast_reduced(g, y, axes, x));
    const ir_node *share = shared_among(g, dy, ir_reduce(g, count_of(g, wins), IR_ADD, axes));
    if (!grad_pool(s, y, share))
        grad_add(s, x, grad_where(g, wins, nn_broadcast_reduced(g, share, axes, x)));
}

static const ir_node *sum_onward(ir_graph *g, const ir_node *x, int axis)
{
    return nn_reverse(g, ir_cumulate(g, nn_reverse(g, x, axis), IR_ADD, axis), axis);
}

static const ir_node *of_cumulate(ir_graph *g, const ir_node *y, const ir_node *dy)
{
    const ir_node *x = y->inputs[0];
    int axis = y->along.axis;
    if (y->along.combine == IR_ADD)
        return sum_onward(g, dy, axis);
    if (y->along.combine != IR_MUL) {
        const ir_node *leads = grad_where(g, ir_binary(g, IR_EQ, x, y), places_along(g, x, axis));
        return ir_scatter(g, ir_full_like(g, x, 0), ir_cumulate(g, leads, IR_MAX, axis), dy, axis,
                          IR_ADD);
    }
    /* Only the first 0 of a row has a slope that dividing cannot find. */
    const ir_node *zeros = ir_cumulate(g, count_of(g, is_zero(g, x)), IR_ADD, axis);
    const ir_node *is_first =
        ir_binary(g, IR_AND, is_zero(g, x), nn_with_scalar(g, IR_EQ, zeros, 1));
    const ir_node *without = ir_cumulate(g, one_where(g, is_first, x), IR_MUL, axis);
    return ir_select(
        g, is_first, sum_onward(g, grad_mul(g, dy, without), axis),
        grad_div(g, sum_onward(g, grad_mul(g, dy, y), axis), one_where(g, is_zero(g, x), x)));
}

/* ---- Scatters ----------------------------------------------------------------------------- */

static const ir_node *at_updates(ir_graph *g, const ir_node *scatter, const ir_node *x)
{
    return ir_gather(g, x, scatter->inputs[1], scatter->along.axis);
}

static const ir_node *scatter_like(ir_graph *g, const ir_node *scatter, const ir_node *x,
                                   const ir_node *updates, ir_op combine)
{
    return ir_scatter(g, x, scatter->inputs[1], updates, scatter->along.axis, combine);
}

static void scatter_gradient(sweep *s, const ir_node *y, const ir_node *dy)
{
    ir_graph *g = s->g;
    const ir_node *x = y->inputs[0], *u = y->inputs[2], *dx = dy, *du = at_updates(g, y, dy);
    if (y->along.combine == IR_COPY) {
        const ir_node *places = places_along(g, u, y->along.axis);
        const ir_node *nobody = nn_broadcast_like(g, ir_integer(g, WEIR_I64, -1), x);
        const ir_node *writer = scatter_like(g, y, nobody, places, IR_COPY);
        dx = grad_where(g, ir_binary(g, IR_EQ, writer, nobody), dy);
        du = grad_where(g, ir_binary(g, IR_EQ, at_updates(g, y, writer), places), du);
    } else if (y->along.combine == IR_MUL) {
        const ir_node *product = grad_mul(g, dy,
                                          scatter_like(g, y, one_where(g, is_zero(g, x), x),
                                                       one_where(g, is_zero(g, u), u), IR_MUL));
        const ir_node *zeros =
            scatter_like(g, y, count_of(g, is_zero(g, x)), count_of(g, is_zero(g, u)), IR_ADD);
        dx = fellows(g, x, product, zeros);
        du = fellows(g, u, at_updates(g, y, product), at_updates(g, y, zeros));
    } else if (y->along.combine != IR_ADD) {
        const ir_node *x_wins = ir_binary(g, IR_EQ, x, y);
        const ir_node *u_wins = ir_binary(g, IR_EQ, u, at_updates(g, y, y));
        const ir_node *share = shared_among(
            g, dy, scatter_like(g, y, count_of(g, x_wins), count_of(g, u_wins), IR_ADD));
        dx = grad_where(g, x_wins, share);
        du = grad_where(g, u_wins, at_updates(g, y, share));
    }
    grad_add(s, x, dx);
    grad_add(s, u, du);
}

void grad_indexed(sweep *s, const ir_node *node, const ir_node *dy)
{
    ir_graph *g = s->g;
    const ir_node *x = node->inputs[0];
    if (node->op == IR_SCATTER)
        scatter_gradient(s, node, dy);
    else if (node->op == IR_REDUCE &&
             (node->reduce.combine == IR_MIN || node->reduce.combine == IR_MAX))
        extreme_gradient(s, node, dy);
    else if (node->op == IR_GATHER)
        grad_add(s, x,
                 ir_scatter(g, ir_full_like(g, x, 0), node->inputs[1], dy, node->axis, IR_ADD));
    else
        grad_add(s, x, (node->op == IR_REDUCE ? of_reduce : of_cumulate)(g, node, dy));
}
