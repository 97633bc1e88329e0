/* Fills the record of an ONNX import; see frontend/record.h. */
#ifndef WEIR_FRONTEND_ONNX_SURVEY_H
#define WEIR_FRONTEND_ONNX_SURVEY_H

#include "frontend/onnx/node.h"

/* Lists the model's nodes, with those of a function once for each call. Unless `is_resolved`, it
 * enters no function and looks for no missing operator. */
void onnx_survey(import_record *r, arena *scratch, onnx_model *model, bool is_resolved);

/* Finds the node's entry, and files the graph's origin under it. `call` may be NULL. */
void onnx_survey_begin(onnx_node *node, const onnx_node *call);

/* Notes the tensors of a node that has been imported. */
void onnx_survey_end(const onnx_node *node);

/* A new input with the type that `graph` declares for `name`, by which the import can go on past
 * the node that failed to make it. NULL if the declaration could mislead. */
const ir_node *onnx_declared_value(ir_graph *g, const onnx_graph *graph, const char *name);

#endif
