/* Decision trees, and the graph that takes every row down all of them at once. */
#ifndef WEIR_FRONTEND_ONNX_ML_FOREST_H
#define WEIR_FRONTEND_ONNX_ML_FOREST_H

#include "ir/nn.h"

/* How a feature is compared with a threshold. Numbered as TreeEnsemble does. */
typedef enum forest_test {
    FOREST_AT_MOST,
    FOREST_BELOW,
    FOREST_AT_LEAST,
    FOREST_ABOVE,
    FOREST_EQUAL,
    FOREST_UNEQUAL,
    FOREST_LEAF,
} forest_test;

/* Several nodes may share a child. */
typedef struct forest_node {
    forest_test test;
    bool missing_passes; /* whether NaN passes the test */
    int64_t feature;
    double threshold;
    int64_t if_true, if_false; /* indices of nodes, which forest_evaluate checks */
} forest_node;

/* What a leaf adds to the score of a target. */
typedef struct forest_vote {
    int64_t leaf, target; /* the first is a node's index; the second is checked */
    double weight;
} forest_vote;

/* Numbered as TreeEnsemble does. */
typedef enum forest_aggregate {
    FOREST_AVERAGE,
    FOREST_SUM,
    FOREST_MIN,
    FOREST_MAX
} forest_aggregate;

typedef struct forest {
    VEC(forest_node) nodes;
    VEC(int64_t) roots;
    VEC(forest_vote) votes;
    int64_t target_count;
    forest_aggregate aggregate;
} forest;

/* The scores of `x`, which is [rows, features] of f32 or f64, as f64 [rows, targets]: sums in f32
 * would break the ties that forests often have. If `out_voted` is given, it gets a bool of those
 * dims: whether any leaf voted for the target. */
const ir_node *forest_evaluate(ir_graph *g, arena *scratch, const forest *f, const ir_node *x,
                               const ir_node **out_voted);

#endif
