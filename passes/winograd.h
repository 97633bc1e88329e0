/* Chooses the convolutions that run by Winograd's F(4x4, 3x3), and transforms their weights.
 *
 * A 6x6 patch of input gives 4x4 outputs with 36 products in place of 144, by evaluating input and
 * filter as polynomials at six points along each axis: 0, +-WINOGRAD_NEAR, +-WINOGRAD_FAR and
 * infinity. These points round less than the usual +-1 and +-2, and are exact in binary. */
#ifndef WEIR_PASSES_WINOGRAD_H
#define WEIR_PASSES_WINOGRAD_H

#include "passes/fuse.h"

enum { WINOGRAD_INPUT = 6, WINOGRAD_OUTPUT = 4 };
#define WINOGRAD_NEAR 0.625
#define WINOGRAD_FAR 1.5

/* If it pays, adds constants to `g` and makes them the group's `transformed_weights`:
 * [panel, point, channel, column]. The graph's meaning does not change. */
void choose_winograd(arena *a, ir_graph *g, fusion_group *group);

static inline int64_t winograd_channels(const ir_node *conv)
{
    return conv->inputs[1]->dims[conv->inputs[1]->rank - 2]->value;
}

#endif
