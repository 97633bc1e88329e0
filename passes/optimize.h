/* The graph-to-graph passes, in their order. */
#ifndef WEIR_PASSES_OPTIMIZE_H
#define WEIR_PASSES_OPTIMIZE_H

#include "ir/graph.h"

/* What layout needs to know of the target. */
typedef struct layout_options {
    int vector_bytes;
    int panel_vectors;   /* the most vectors across a register tile */
    bool is_for_gpu;     /* then neither of those matters */
    bool has_pair_dots;  /* i16 by i16; see ir_matmul_widening */
    bool has_byte_dots;  /* u8 by i8, too */
    bool rounds_to_bf16; /* the factors of f32 products with constant weights */
} layout_options;

/* Is shown the graph after each pass that succeeds. The graph lasts only for the call. */
typedef struct pass_watcher {
    void (*see)(void *context, const char *pass, const ir_graph *g);
    void *context;
} pass_watcher;

/* `watcher` may be NULL, in both. */
static inline void pass_show(const pass_watcher *watcher, const char *pass, const ir_graph *g)
{
    if (watcher && !ir_failed(g))
        watcher->see(watcher->context, pass, g);
}

/* Simplifies, chooses layouts and packs weights. Frees `g`; an error sticks to the result. */
ir_graph *optimize(ir_graph *g, const layout_options *layout, const pass_watcher *watcher);

#endif
