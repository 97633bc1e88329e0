/* What the walk from outputs to variables shares with the rule of each primitive. */
#ifndef WEIR_IR_GRAD_SWEEP_H
#define WEIR_IR_GRAD_SWEEP_H

#include "ir/build.h"
#include "ir/grad.h"
#include "ir/nn.h"
#include "ir/schedule.h"

typedef struct gradient {
    const ir_node *value; /* NULL is zeros */
    /* If set, `value` is 0 wherever this is false, because a selection ignored those elements. It
     * keeps an infinite slope there from making a NaN. */
    const ir_node *mask;
} gradient;

typedef struct sweep {
    ir_graph *g;
    arena *arena;
    uint32_t first, end;       /* the ids of the nodes that can lie between variables and outputs */
    struct sweep_node *states; /* by id, from `first` */
} sweep;

/* ---- sweep.c ------------------------------------------------------------------------------ */

/* Gives the gradient of each of `xs`, or NULL for zeros, given that of each of `ys`, or NULL. */
void grad_sweep(ir_graph *g, const ir_node *const *ys, const ir_node *const *seeds, size_t y_count,
                const ir_node *const *xs, size_t x_count, const ir_node **out_gradients);

/* Whether `node` depends on a variable, so that its gradient is wanted. */
bool grad_wants(const sweep *s, const ir_node *node);

/* Adds to the gradient of a node that wants one. Only the spelling of their dims may differ. */
void grad_add(sweep *s, const ir_node *node, const ir_node *value);
void grad_add_masked(sweep *s, const ir_node *node, gradient part);

/* Of each result of an `if`, `loop` or `call`. */
const ir_node **grad_of_results(const sweep *s, const ir_node *owner);

/* ---- Rules: each is given a node, and perhaps its gradient, and adds to its operands' ------- */

void grad_elementwise(sweep *s, const ir_node *node, gradient dy);
void grad_movement(sweep *s, const ir_node *node, const ir_node *dy);
void grad_indexed(sweep *s, const ir_node *node, const ir_node *dy);
void grad_product(sweep *s, const ir_node *node, const ir_node *dy);
/* For a min or max over windows, gives the gradient straight to what they slide over. False if
 * `reduce` is no such pool. */
bool grad_pool(sweep *s, const ir_node *reduce, const ir_node *share);
void grad_call(sweep *s, const ir_node *call);
void grad_branch(sweep *s, const ir_node *branch);
void grad_loop(sweep *s, const ir_node *loop);

/* The values from outside an `if` or `loop` that it uses and that want a gradient. */
ir_node_list grad_captures(const sweep *s, const ir_node *owner);

static inline const ir_node *grad_mul(ir_graph *g, const ir_node *a, const ir_node *b)
{
    return ir_binary(g, IR_MUL, a, b);
}

static inline const ir_node *grad_div(ir_graph *g, const ir_node *a, const ir_node *b)
{
    return ir_binary(g, IR_DIV, a, b);
}

/* `x` where `condition` holds, or where it does not, and otherwise 0. */
static inline const ir_node *grad_where(ir_graph *g, const ir_node *condition, const ir_node *x)
{
    return ir_select(g, condition, x, ir_full_like(g, x, 0));
}

static inline const ir_node *grad_unless(ir_graph *g, const ir_node *condition, const ir_node *x)
{
    return ir_select(g, condition, ir_full_like(g, x, 0), x);
}

static inline const ir_node *grad_or_zeros(ir_graph *g, const ir_node *dy, const ir_node *like)
{
    return dy ? dy : ir_full_like(g, like, 0);
}

#endif
