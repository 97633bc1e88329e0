/* Maps positions through movement ops. */
#include "ir/position.h"

#include <assert.h>

static const expr *flatten(const ir_graph *g, const expr *const *axes, const expr *const *dims,
                           int count)
{
    const expr *flat = ir_size(g, 0);
    for (int axis = 0; axis < count; axis++)
        flat = expr_add(g->exprs, expr_mul(g->exprs, flat, dims[axis]), axes[axis]);
    return flat;
}

void ir_unflatten(const ir_graph *g, const expr *flat, const expr *const *dims, int count,
                  const expr **out_axes)
{
    int outermost = 0;
    while (outermost < count && expr_is(dims[outermost], 1))
        outermost++;
    for (int axis = count - 1; axis >= 0; axis--) {
        if (expr_is(dims[axis], 0) || expr_is(dims[axis], 1)) {
            out_axes[axis] = ir_size(g, 0);
        } else if (axis == outermost) {
            out_axes[axis] = flat;
        } else {
            out_axes[axis] = expr_mod(g->exprs, flat, dims[axis]);
            flat = expr_div(g->exprs, flat, dims[axis]);
        }
    }
}

ir_position ir_position_at(const ir_graph *g, const ir_node *node, const expr *const *axes)
{
    ir_position at = {flatten(g, axes, node->dims, node->rank), {0}};
    for (int axis = 0; axis < node->rank; axis++)
        at.axes[axis] = axes[axis];
    return at;
}

ir_position ir_position_from_flat(const ir_graph *g, const ir_node *node, const expr *flat)
{
    ir_position at = {flat, {0}};
    ir_unflatten(g, flat, node->dims, node->rank, at.axes);
    return at;
}

bool ir_is_view(const ir_node *node)
{
    return ir_op_family(node->op) == IR_MOVEMENT && node->op != IR_PAD && node->op != IR_CONCAT;
}

/* Regroups the shortest runs of axes that have equal sizes, so that an axis which the reshape
 * leaves alone keeps its index as it is. */
ir_position ir_position_reshaped(const ir_graph *g, const ir_node *from, const ir_node *to,
                                 const ir_position *at)
{
    ir_position result = {at->flat, {0}};
    int from_end = from->rank, to_end = to->rank;
    for (int first = from_end - 1; first > 0; first--) {
        const expr *size = expr_product(g->exprs, from->dims + first, from_end - first);
        int to_first = to_end;
        while (to_first >= 0 &&
               expr_product(g->exprs, to->dims + to_first, to_end - to_first) != size)
            to_first--;
        if (to_first < 0)
            continue;
        const expr *flat = flatten(g, at->axes + first, from->dims + first, from_end - first);
        ir_unflatten(g, flat, to->dims + to_first, to_end - to_first, result.axes + to_first);
        from_end = first;
        to_end = to_first;
    }
    ir_unflatten(g, flatten(g, at->axes, from->dims, from_end), to->dims, to_end, result.axes);
    return result;
}

static const expr *index_in_operand(const ir_graph *g, const ir_node *node, const ir_position *at,
                                    int axis)
{
    expr_pool *p = g->exprs;
    const expr *index = at->axes[axis], *size = node->inputs[0]->dims[axis];
    switch (node->op) {
    case IR_BROADCAST:
        if (size == node->dims[axis])
            return index;
        return expr_mul(p, index,
                        expr_if_zero(p, expr_offset(p, size, -1), ir_size(g, 0), ir_size(g, 1)));
    case IR_SLICE:
        return expr_add(p, node->slice.starts[axis], expr_scale(p, index, node->slice.steps[axis]));
    case IR_PAD:
        return expr_sub(p, index, node->pad.low[axis]);
    default:
        assert(node->op == IR_WINDOW);
        if (axis != node->window.axis)
            return index;
        return expr_add(p, expr_scale(p, index, node->window.stride),
                        expr_scale(p, at->axes[node->rank - 1], node->window.dilation));
    }
}

ir_position ir_position_in_operand(const ir_graph *g, const ir_node *node, const ir_position *at)
{
    const ir_node *x = node->inputs[0];
    if (node->op == IR_RESHAPE)
        return ir_position_reshaped(g, node, x, at);
    const expr *axes[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        if (node->op == IR_TRANSPOSE)
            axes[node->perm[axis]] = at->axes[axis];
        else
            axes[axis] = index_in_operand(g, node, at, axis);
    }
    return ir_position_at(g, x, axes);
}

ir_position ir_position_in_result(const ir_graph *g, const ir_node *node, const ir_position *at)
{
    if (node->op == IR_RESHAPE)
        return ir_position_reshaped(g, node->inputs[0], node, at);
    assert(node->op == IR_TRANSPOSE);
    const expr *axes[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < node->rank; axis++)
        axes[axis] = at->axes[node->perm[axis]];
    return ir_position_at(g, node, axes);
}

/* The cofactor of `symbol` in a product or atom that contains it; NULL if it is not linear. */
static const expr *cofactor(const ir_graph *g, const expr *term, const expr *symbol)
{
    if (term->kind != EXPR_PRODUCT)
        return term == symbol ? ir_size(g, 1) : NULL;
    const expr *rest = ir_size(g, 1);
    bool found = false;
    for (int i = 0; i < term->count; i++) {
        if (term->operands[i] == symbol && !found)
            found = true;
        else if (expr_contains(term->operands[i], symbol))
            return NULL;
        else
            rest = expr_mul(g->exprs, rest, term->operands[i]);
    }
    return rest;
}

bool ir_split_linear(const ir_graph *g, const expr *e, const expr *symbol, const expr **out_base,
                     const expr **out_stride)
{
    expr_pool *p = g->exprs;
    bool is_sum = e->kind == EXPR_SUM;
    const expr *base = e, *stride = ir_size(g, 0);
    for (int i = 0; i < (is_sum ? e->count : 1); i++) {
        const expr *term = is_sum ? e->operands[i] : e;
        if (!expr_contains(term, symbol))
            continue;
        const expr *factor = cofactor(g, term, symbol);
        if (!factor)
            return false;
        int64_t coefficient = is_sum ? e->coefficients[i] : 1;
        stride = expr_add(p, stride, expr_scale(p, factor, coefficient));
        base = expr_sub(p, base, expr_scale(p, term, coefficient));
    }
    *out_base = base;
    *out_stride = stride;
    return true;
}
