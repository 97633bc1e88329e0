/* Chooses the convolutions that run by Winograd's method, and transforms their weights.
 *
 * Along one axis, F(4, 3) gives 4 outputs of 3 taps with 6 products in place of 12, by evaluating
 * input and filter as polynomials at six points: 0, +-WINOGRAD_NEAR, +-WINOGRAD_FAR and infinity.
 * These round less than the usual +-1 and +-2, and are exact in binary. F(2, 3) has 4 products in
 * place of 6, at 0, +-1 and infinity, and smaller weights. A longer filter is taken in threes,
 * which act as more channels, and in two dimensions the savings multiply.
 *
 * Integers take the usual points, and weights scaled to be whole. Their sums are exact in wrapping
 * arithmetic, where only the scale's factors of two cost range. */
#ifndef WEIR_PASSES_WINOGRAD_H
#define WEIR_PASSES_WINOGRAD_H

#include "passes/fuse.h"

enum { WINOGRAD_TAPS = 3, WINOGRAD_SMALL = 4, WINOGRAD_LARGE = 6 }; /* the last two count points */
#define WINOGRAD_NEAR 0.625
#define WINOGRAD_FAR 1.5

/* By which integer sums come out too large, for each axis. The large patch leaves half of that at
 * infinity to the output's transform, so that the weights fit in i16. */
static inline int winograd_scale(int points)
{
    return points == WINOGRAD_LARGE ? 24 : points == WINOGRAD_SMALL ? 2 : 1;
}

/* A patch along its height or width. An axis of one tap has one point, as has a height that a 1-D
 * convolution lacks. */
typedef struct winograd_axis {
    int points, outputs, threes;
    int64_t taps, dilation;
    const expr *low, *input_size, *output_size;
} winograd_axis;

winograd_axis winograd_axis_of(const ir_graph *g, const ir_node *conv, int axis, int points);

/* Whether a convolution of `x` by a 2-D filter, with this many channels on the narrower side of a
 * group, is wide enough. */
bool winograd_is_wide(const ir_node *x, int64_t channels, int64_t vector_bytes);

/* If it pays, sets the group's `winograd_points`, and adds constants to `g` as its
 * `transformed_weights`: [group, panel, point, three, channel, column]. The graph's meaning does
 * not change. */
void choose_winograd(arena *a, ir_graph *g, fusion_group *group, int64_t vector_bytes);

/* If `conv` is packed, has weights that each run gives, and would gain: the same with those
 * transformed too, for choose_winograd to find. Otherwise `conv`. */
const ir_node *winograd_for_each_run(ir_graph *g, const ir_node *conv, int64_t vector_bytes);

/* Of one group. A pair of i16 counts as one. */
static inline int64_t winograd_channels(const ir_node *conv)
{
    return conv->inputs[1]->dims[conv->inputs[1]->rank - 2]->value;
}

#endif
