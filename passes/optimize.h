/* The graph-to-graph passes, in their order. */
#ifndef WEIR_PASSES_OPTIMIZE_H
#define WEIR_PASSES_OPTIMIZE_H

#include "ir/graph.h"

/* What layout needs to know of the target. */
typedef struct layout_options {
    int vector_bytes;
    int panel_vectors; /* the most vectors across a register tile */
    bool is_for_gpu;   /* then neither of those matters */
} layout_options;

/* Simplifies, chooses layouts and packs weights. Frees `g`; an error sticks to the result. */
ir_graph *optimize(ir_graph *g, const layout_options *layout);

#endif
