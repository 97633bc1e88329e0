/* The main graph's inputs and outputs, as the tensor ports of weir/import.h. */
#ifndef WEIR_FRONTEND_ONNX_PORTS_H
#define WEIR_FRONTEND_ONNX_PORTS_H

#include "frontend/job.h"
#include "frontend/onnx/model.h"

/* Fills the job's interface from the declared types. */
void onnx_declare_ports(import_job *job, arena *scratch, onnx_graph *graph);

/* NULL if the input keeps its default. */
const ir_node *onnx_import_input(import_job *job, const onnx_value_info *input);

#endif
