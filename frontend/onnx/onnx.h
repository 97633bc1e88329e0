/* Imports an ONNX model. */
#ifndef WEIR_FRONTEND_ONNX_ONNX_H
#define WEIR_FRONTEND_ONNX_ONNX_H

#include "frontend/job.h"

/* Declares the model's ports, and builds it in the job's graph. Runs under arena_guard. */
void onnx_import(import_job *job);

#endif
