/* Reverse-mode differentiation, which adds nodes to the graph that it differentiates. */
#ifndef WEIR_IR_GRAD_H
#define WEIR_IR_GRAD_H

#include "ir/graph.h"

/* Gives the gradient of the sum of `y`'s elements with respect to each of `xs`; the two arrays may
 * be one. Constructors look through most nodes, so each must be an input or from ir_watch. It fails
 * as a constructor does, naming the origin of a node that has no gradient. */
void ir_gradient(ir_graph *g, const ir_node *y, const ir_node *const *xs, size_t count,
                 const ir_node **out_gradients);

static inline const ir_node *ir_watch(ir_graph *g, const ir_node *x)
{
    return ir_binary(g, IR_SURROGATE, x, x);
}

static inline const ir_node *ir_stop_gradient(ir_graph *g, const ir_node *x)
{
    bool has_none = x->constant || !dtype_is_float(x->dtype);
    return has_none ? x : ir_binary(g, IR_SURROGATE, x, ir_full_like(g, x, 0));
}

#endif
