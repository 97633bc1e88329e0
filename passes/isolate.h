/* Gives memory of its own to each value that leaves a region, so that it can be handed over. */
#ifndef WEIR_PASSES_ISOLATE_H
#define WEIR_PASSES_ISOLATE_H

#include "ir/graph.h"

/* Adds the fewest copies such that kernels of its own region write the storage of each output,
 * each value of a branch and each changed value of a loop, and no two of them share one. Stacked
 * values need none, since appending copies them. Changes `g` in place and renumbers its nodes. */
void isolate(ir_graph *g);

/* False if the loop's carried value `index` holds the same bytes in every iteration. */
bool loop_changes(const ir_node *loop, int index);

#endif
