/* Sparse initializers and constants. */
#ifndef WEIR_FRONTEND_ONNX_SPARSE_H
#define WEIR_FRONTEND_ONNX_SPARSE_H

#include "frontend/onnx/elements.h"

/* The dense form, as a constant of files->graph. It takes no memory until it is evaluated. */
weir_status onnx_sparse_value(arena *scratch, const onnx_tensor *tensor, onnx_files *files,
                              const ir_node **out_value);

#endif
