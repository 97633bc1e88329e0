/* Whether Winograd's method gives a convolution of i16 its exact sums. */
#ifndef WEIR_PASSES_WINOGRAD_BOUNDS_H
#define WEIR_PASSES_WINOGRAD_BOUNDS_H

#include "ir/graph.h"

/* The largest magnitudes that a convolution can meet, whatever its input. */
typedef struct conv_bounds {
    int64_t input, weight, sum;
} conv_bounds;

/* Reads the packed weights, which must be storable. */
conv_bounds winograd_bounds_of(ir_graph *g, const ir_node *conv);

/* Whether transformed inputs and weights fit in i16, and sums survive their scaling in i32. */
bool winograd_is_exact(conv_bounds bounds, int points, int axis_count);

#endif
