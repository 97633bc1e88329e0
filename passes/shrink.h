/* Computes only the rows that are wanted. A classifier reads one token of its last layer, so most
 * of that layer is work for nothing. */
#ifndef WEIR_PASSES_SHRINK_H
#define WEIR_PASSES_SHRINK_H

#include "ir/graph.h"

/* Moves each thin slice toward the inputs, past the nodes of which nothing else is needed. Returns
 * `source` if there are none, and otherwise a new graph. */
ir_graph *pass_shrink_to_slices(ir_graph *source);

#endif
