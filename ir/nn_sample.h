/* Composites that read a tensor at computed coordinates. They behave as those of ir/nn.h do. */
#ifndef WEIR_IR_NN_SAMPLE_H
#define WEIR_IR_NN_SAMPLE_H

#include "ir/nn.h"

/* The positions along an axis of `size`, as axis `axis` of a tensor whose other sizes are 1. */
const ir_node *nn_positions(ir_graph *g, weir_dtype dtype, const expr *size, int axis, int rank);

/* As i64, truncated and brought into [0, size). */
const ir_node *nn_clamped_index(ir_graph *g, const ir_node *at, const expr *size);

/* The weight of a pixel `offset` from a sample: linear, or Keys's cubic with coefficient `a`. */
const ir_node *nn_filter_weight(ir_graph *g, const ir_node *offset, bool cubic, double a);

typedef enum nn_fold { NN_REFLECT = 1, NN_EDGE, NN_WRAP } nn_fold;

/* Pads an axis, taking each added element from the place in `x` that `mode` folds it back to. */
const ir_node *nn_pad_from_self(ir_graph *g, const ir_node *x, int axis, nn_fold mode,
                                const expr *low, const expr *high);

typedef struct nn_sampling {
    enum { NN_LINEAR, NN_NEAREST, NN_CUBIC } mode;
    enum { NN_ZEROS, NN_BORDER, NN_REFLECTION } padding;
    bool align_corners;
} nn_sampling;

/* Reads [batch, channels, spatial...] at [batch, points, one coordinate for each spatial axis],
 * giving [batch, channels, points]. Coordinates run from -1 to 1, the last axis's first. Both
 * operands have one float type. */
const ir_node *nn_grid_sample(ir_graph *g, const ir_node *x, const ir_node *points,
                              nn_sampling how);

typedef struct nn_roi_bins {
    int64_t counts[2]; /* down, and across */
    int64_t samples;   /* along each side of a bin; if not positive, as many as it has pixels */
    double scale;      /* from the regions' units to pixels */
    bool centred;      /* pixels lie at half-integers */
    ir_op combine;     /* IR_ADD takes the mean of the samples, and IR_MAX the largest term */
} nn_roi_bins;

/* Pools [batch, channels, height, width] over `regions` of [count, (x1, y1, x2, y2)], in the
 * i64[count] `images`, giving [count, channels, bins down, bins across]. */
const ir_node *nn_roi_align(ir_graph *g, const ir_node *x, const ir_node *regions,
                            const ir_node *images, const nn_roi_bins *bins);

#endif
