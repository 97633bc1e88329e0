/* Calls of custom operators, whose results' types come from their shape rules. */
#ifndef WEIR_IR_OPERATOR_H
#define WEIR_IR_OPERATOR_H

#include "ir/graph.h"

/* Calls the registered operator. An input may be NULL, for one that is left out. Gives its first
 * `count` >= 1 outputs, and returns how many it has. It fails as a constructor does. */
size_t ir_operate(ir_graph *g, const ir_callee *callee, const ir_node *const *inputs,
                  size_t input_count, size_t count, const ir_node **out_results);

/* For a call that ir_operate made, and a gradient or NULL for each of its results: calls the
 * operator's gradient, and gives that of each input, or NULL where it is no float. */
void ir_operate_backward(ir_graph *g, const ir_node *call, const ir_node *const *gradients,
                         const ir_node **out_gradients);

#endif
