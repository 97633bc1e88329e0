/* Keeps quantised weights in their 4 or 8 bits, where the activations are floats. */
#ifndef WEIR_PASSES_CODES_H
#define WEIR_PASSES_CODES_H

#include "passes/optimize.h"

/* The same product by ir_matmul_coded, or NULL if it is not one by such weights. */
const ir_node *keep_weights_coded(ir_graph *g, const layout_options *layout, const ir_node *anchor);

/* gather(table) => the same from the table's levels and parameters, or NULL if it has none. */
const ir_node *keep_table_coded(ir_graph *g, const ir_node *table, const ir_node *indices,
                                int axis);

#endif
