/* The walk over a model's graph, and what operators with subgraphs need of it. */
#ifndef WEIR_FRONTEND_ONNX_WALK_H
#define WEIR_FRONTEND_ONNX_WALK_H

#include "frontend/onnx/node.h"

/* Builds the main graph, whose nodes are resolved and whose ports are declared. */
void onnx_walk(import_job *job, arena *scratch, const onnx_graph *graph);

/* ---- Subgraphs ---------------------------------------------------------------------------- */

/* The attribute `name`. NULL, after failing, unless it is there and has such ports. */
const onnx_graph *onnx_subgraph(onnx_node *node, const char *name, int input_count,
                                int least_output_count);

/* Imports one of the node's subgraphs into the current region, and returns its outputs. */
onnx_value *onnx_import_body(onnx_node *node, const onnx_graph *subgraph, const onnx_value *inputs);

/* The subgraph's capture `index`, if that is a list; otherwise NULL. */
onnx_sequence *onnx_captured_list(onnx_node *node, const onnx_graph *subgraph, size_t index);

/* False once so much has been imported that loops should unroll only if they must. */
bool onnx_may_unroll(const onnx_node *node);

/* Counts the nodes of an unrolled iteration, and fails past the limit on them. */
void onnx_count_unrolled(onnx_node *node, int64_t node_count);

/* ---- Attempts ----------------------------------------------------------------------------- */

typedef struct onnx_attempt {
    const ir_region *region;
    size_t check_count, needed_size_count, needed_value_count;
} onnx_attempt;

onnx_attempt onnx_begin_attempt(const onnx_node *node);

/* Gives up the regions that were opened since. Their nodes stay, but nothing keeps them live. */
void onnx_retract(onnx_node *node, const onnx_attempt *attempt);

/* Takes the error off the graph, or puts it back. It lasts for the whole import. */
weir_status onnx_suspend_error(onnx_node *node);
void onnx_resume_error(onnx_node *node, weir_status error);

#endif
