/* Calls of custom operators, whose results' types come from their shape rules. */
#ifndef WEIR_IR_OPERATOR_H
#define WEIR_IR_OPERATOR_H

#include "ir/graph.h"

/* Calls the registered operator. An input may be NULL, for one that is left out. Gives its first
 * `count` >= 1 outputs, and returns how many it has. It fails as a constructor does. */
size_t ir_operate(ir_graph *g, const ir_callee *callee, const ir_node *const *inputs,
                  size_t input_count, size_t count, const ir_node **out_results);

#endif
