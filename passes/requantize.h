/* Shortens the way from an integer product's sums to the next levels. */
#ifndef WEIR_PASSES_REQUANTIZE_H
#define WEIR_PASSES_REQUANTIZE_H

#include "ir/graph.h"

/* For the `quotient` that is about to be rounded to a level: nearly the same value, with no
 * division; or NULL. If `is_alone`, nothing else needs its dividend. */
const ir_node *requantize_quotient(ir_graph *g, const ir_node *quotient, bool is_alone);

#endif
