/* Imports an ONNX model. */
#ifndef WEIR_FRONTEND_ONNX_ONNX_H
#define WEIR_FRONTEND_ONNX_ONNX_H

#include "ir/graph.h"

/* Builds the model in the empty graph `g`, to which an error sticks. The bytes must live as long as
 * `g->shared`, and `path` (or NULL) says where external data is. Runs under arena_guard. */
void onnx_import(ir_graph *g, const char *path, const void *bytes, size_t size);

#endif
