/* Which constant nodes the compiler computes, and which it leaves to kernels. */
#ifndef WEIR_PASSES_CONSTANTS_H
#define WEIR_PASSES_CONSTANTS_H

#include "ir/graph.h"

/* The bytes of its `const` nodes. */
double model_data_bytes(const ir_graph *g);

/* For each node, by id: whether it is a live constant that may be stored in the executable. The
 * time and memory that all of those take together are in proportion to `model_bytes`, plus an
 * allowance. That is measured before any pass, so that computed constants earn no more. */
const bool *find_storable_constants(arena *a, const ir_graph *g, double model_bytes);

/* Each stored constant is computed from the model's data on its own, so that none waits in memory.
 * This computes at once those that too many others are made from. Returns `source` if there are
 * none, and otherwise a new graph. */
ir_graph *pass_compute_shared_constants(ir_graph *source);

#endif
