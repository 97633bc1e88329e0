/* The reference evaluator: the constant folder, and the oracle for every pass and kernel. */
#ifndef WEIR_IR_EVAL_H
#define WEIR_IR_EVAL_H

#include "ir/graph.h"
#include "runtime/operators/invocation.h"

/* An invocation of `callee` that has yet to be given its inputs and outputs. */
static inline weir_invocation ir_invocation(const ir_callee *callee)
{
    return (weir_invocation){.domain = callee->domain,
                             .name = callee->name,
                             .attributes = callee->attributes,
                             .attribute_count = callee->attribute_count};
}

/* Writes the elements of a `constant` node to `out_data`, row-major. Movement of a large constant
 * runs at the speed of a copy, since this is how weights are packed. It only reads the graph, so
 * threads may call it at once, each with a `scratch` arena of its own. */
weir_status ir_evaluate_constant(arena *scratch, const ir_node *node, void *out_data);

/* Runs the graph, as weir_call does its program, except that every index of a live gather is
 * checked, whether or not its element is used. Needs no guard. */
weir_status ir_evaluate(const ir_graph *g, weir_tensor *const *inputs, size_t input_count,
                        weir_tensor **out_outputs);

#endif
