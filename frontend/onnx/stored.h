/* An ONNX model's stored tensors, on their way to training and back. */
#ifndef WEIR_FRONTEND_ONNX_STORED_H
#define WEIR_FRONTEND_ONNX_STORED_H

#include "frontend/job.h"
#include "frontend/onnx/model.h"

/* Fills the job's `training` from a resolved model, and begins it. */
void onnx_list_stored(import_job *job, arena *scratch, onnx_model *model);

/* Writes the model in `bytes` to `path`, with values[i], unless that is NULL, as the elements of
 * the training's tensor i. A failure or a kill leaves an earlier model there whole. */
weir_status onnx_write(arena *a, const void *bytes, size_t size, const import_training *training,
                       const void *const *values, const char *path);

#endif
