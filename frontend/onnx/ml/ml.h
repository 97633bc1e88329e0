/* The domain ai.onnx.ml: classical models, whose parameters are attributes. Its specification
 * leaves much open, above all for two classes, and there ONNX Runtime's behaviour is followed. */
#ifndef WEIR_FRONTEND_ONNX_ML_ML_H
#define WEIR_FRONTEND_ONNX_ML_ML_H

#include "frontend/onnx/node.h"

extern const onnx_op ml_feature_ops[], ml_label_ops[], ml_linear_ops[], ml_tree_ops[];

/* ---- Parameters --------------------------------------------------------------------------- */

typedef struct ml_numbers {
    const double *items;
    size_t count;
} ml_numbers;

/* A list of floats, or a tensor that has that name, with or without "_as_tensor". May be empty. */
ml_numbers ml_attr_numbers(onnx_node *node, const char *name);

/* Constant vectors. */
const ir_node *ml_vector(ir_graph *g, weir_dtype dtype, ml_numbers numbers);
const ir_node *ml_integers(ir_graph *g, onnx_ints integers);

/* Input 0 as [rows, features], in `dtype`. A vector is one row. */
const ir_node *ml_rows(onnx_node *node, weir_dtype dtype);

/* ---- Scores, each [rows, columns] --------------------------------------------------------- */

/* Numbered as TreeEnsemble does. */
typedef enum ml_transform {
    ML_NONE,
    ML_SOFTMAX,
    ML_LOGISTIC,
    ML_SOFTMAX_ZERO,
    ML_PROBIT
} ml_transform;

ml_transform ml_attr_transform(onnx_node *node);

/* Of the transforms, only the probit applies to a single column. */
const ir_node *ml_transform_scores(ir_graph *g, const ir_node *scores, ml_transform transform);

/* A column for each of two classes, from that of the second. The first is the complement of a
 * probability, and otherwise the negation. */
const ir_node *ml_both_classes(ir_graph *g, const ir_node *score, ml_transform transform,
                               bool is_probability);

/* ---- Labels ------------------------------------------------------------------------------- */

/* The label of each class, as an i64 vector. A string's is its index. */
const ir_node *ml_attr_labels(onnx_node *node);

/* Whether the node's first output is a list of maps or of strings, for which a tensor stands in. */
bool ml_output_needs_labels(const onnx_node_proto *node);

/* Adds the labels of such outputs to the graph's metadata. Fails if a node computes on one. */
void ml_describe_outputs(ir_graph *g, const onnx_graph *main_graph);

#endif
