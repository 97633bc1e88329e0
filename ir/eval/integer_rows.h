/* Loops of their own for the integer steps that unpack and dequantise whole weight tensors. */
#ifndef WEIR_IR_EVAL_INTEGER_ROWS_H
#define WEIR_IR_EVAL_INTEGER_ROWS_H

#include "ir/eval/array.h"
#include "ir/graph.h"

/* The function for rows of an elementwise node, which is its context; NULL if there is none. */
array_row_function *integer_row_function(const ir_node *node);

#endif
