/* Raises the lower bounds of input sizes to what the graph's checks demand.
 *
 * Any size may be 0, so an exporter's (height - 1) / 4 + 1, which rounds toward zero, differs from
 * a convolution's (height + 3) / 4. The two then broadcast and reshape at run time, through
 * gathers. But the convolution also refuses a height of 0, and knowing that makes them one
 * expression. */
#ifndef WEIR_PASSES_PREMISES_H
#define WEIR_PASSES_PREMISES_H

#include "ir/graph.h"

typedef struct raised_size {
    const expr *given, *raised; /* two symbols with one name, and one value in any run */
} raised_size;

/* The new bounds prove the checks that they came from, so these are kept outside the graph, in the
 * old symbols. A run must make them first. */
typedef struct premises {
    VEC(raised_size) sizes;
    VEC(ir_check) checks;
} premises;

/* Returns `g` itself if there is nothing to raise. The premises are in its `shared` arena. */
ir_graph *pass_raise_sizes(ir_graph *g, premises *out_premises);

#endif
