/* Composites that call the runtime's built-in functions: sorting, suppression and the like. They
 * behave as those of ir/nn.h do. */
#ifndef WEIR_IR_NN_SELECT_H
#define WEIR_IR_NN_SELECT_H

#include "ir/graph.h"

/* `x` with `axis` replaced by the i64 places of its `count` least elements, least first; or of its
 * greatest. Of equal elements the earlier comes first, and NaN is greater than any number. The
 * count must not exceed the axis. ir_gather gives the elements themselves. */
const ir_node *nn_top_k(ir_graph *g, const ir_node *x, int axis, const expr *count, bool greatest);

/* The same, for all of the axis. */
const ir_node *nn_argsort(ir_graph *g, const ir_node *x, int axis, bool descending);

/* Greedy non-maximum suppression, for each item of a batch and each class. In order of falling
 * score, earlier first among equals, a box is kept unless its intersection over union with a kept
 * box exceeds `most_overlap`. All is cast to f32. */
typedef struct nn_boxes {
    const ir_node *boxes;        /* [batch, n, 4]: the low corner, then the high one */
    const ir_node *scores;       /* [batch, classes, n] */
    const ir_node *groups;       /* [batch, n], or NULL: only boxes of one group compete */
    const ir_node *most_overlap; /* a scalar */
    const ir_node *least_score;  /* a scalar that a box's score must exceed, or NULL */
    const ir_node *limit;        /* an integer scalar, or NULL: the most kept of each class */
} nn_boxes;

/* i64[batch, classes, n]: the places of the boxes kept, best first, and then -1s. */
const ir_node *nn_rank_boxes(ir_graph *g, const nn_boxes *problem);

/* i64[kept, 3]: the item, class and place of each box kept. The run finds their number. */
const ir_node *nn_list_boxes(ir_graph *g, const nn_boxes *problem);

/* Of the distinct slices of a tensor along an axis, as i64 vectors. */
typedef struct nn_distinct {
    const ir_node *firsts; /* where each first occurs; nn_take gives the slices themselves */
    const ir_node *counts; /* how often */
    const ir_node *groups; /* for each slice of the tensor, which one it equals */
} nn_distinct;

/* In rising order, or else that of their first places. NaNs are equal. The run finds how many. */
nn_distinct nn_unique(ir_graph *g, const ir_node *x, int axis, bool sorted);

/* Of each square matrix in the last two axes, computed in f64. */
const ir_node *nn_determinant(ir_graph *g, const ir_node *x);

/* A u64 scalar that is new each time that its region runs, in any process. */
const ir_node *nn_fresh_seed(ir_graph *g);

/* A u64 scalar: how many runs of the loaded program took their number before this one. It is one
 * value for the whole run, in whichever region it is asked for. */
const ir_node *nn_run_number(ir_graph *g);

#endif
