/* Chooses the 3x3 convolutions that run by Winograd's method, and transforms their weights.
 *
 * In F(4x4, 3x3), a 6x6 patch of input gives 4x4 outputs with 36 products in place of 144, by
 * evaluating input and filter as polynomials at six points along each axis: 0, +-WINOGRAD_NEAR,
 * +-WINOGRAD_FAR and infinity. These round less than the usual +-1 and +-2, and are exact in
 * binary. F(2x2, 3x3) has 16 products in place of 36, at 0, +-1 and infinity, and under half the
 * weights. */
#ifndef WEIR_PASSES_WINOGRAD_H
#define WEIR_PASSES_WINOGRAD_H

#include "passes/fuse.h"

enum { WINOGRAD_SMALL = 4, WINOGRAD_LARGE = 6 }; /* sides of a patch of input */
#define WINOGRAD_NEAR 0.625
#define WINOGRAD_FAR 1.5

/* If it pays, adds constants to `g` and makes them the group's `transformed_weights`:
 * [group and panel, point, channel and column]. The graph's meaning does not change. */
void choose_winograd(arena *a, ir_graph *g, fusion_group *group);

static inline int winograd_side(const fusion_group *group)
{
    bool is_small = expr_is(group->transformed_weights->dims[1], WINOGRAD_SMALL * WINOGRAD_SMALL);
    return is_small ? WINOGRAD_SMALL : WINOGRAD_LARGE;
}

/* Of one group. */
static inline int64_t winograd_channels(const ir_node *conv)
{
    return conv->inputs[1]->dims[conv->inputs[1]->rank - 2]->value;
}

#endif
