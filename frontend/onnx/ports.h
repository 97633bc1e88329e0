/* The main graph's inputs and outputs, as the tensor ports of weir/import.h. */
#ifndef WEIR_FRONTEND_ONNX_PORTS_H
#define WEIR_FRONTEND_ONNX_PORTS_H

#include "frontend/onnx/node.h"

/* Fills the job's interface from the declared types. */
void onnx_declare_ports(import_job *job, arena *scratch, onnx_graph *graph);

/* These two take a node that stands for the graph. An input that keeps its default is left out. */
onnx_value onnx_import_input(onnx_node *node, const onnx_value_info *input);

/* Declares the outputs again, as they turned out, and adds them to the graph. */
void onnx_import_outputs(onnx_node *node, const onnx_graph *graph, const onnx_value *values);

#endif
