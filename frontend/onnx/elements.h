/* Finds a tensor's elements, in whichever of ONNX's encodings they are. */
#ifndef WEIR_FRONTEND_ONNX_ELEMENTS_H
#define WEIR_FRONTEND_ONNX_ELEMENTS_H

#include "frontend/onnx/model.h"
#include "ir/graph.h"

/* The external data files of one model. */
typedef struct onnx_files {
    ir_graph *graph; /* keeps them mapped */
    const char *model_path;
    map by_location;
} onnx_files;

/* Fails, naming the type, if Weir has no such type. */
weir_status onnx_dtype(int64_t type, weir_dtype *out_dtype);

/* Checks the tensor's type, dims and size. The elements are in the file if they can be, and
 * otherwise in `a`, with a byte each at least. Without `files`, external data is refused. */
weir_status onnx_elements(arena *a, const onnx_tensor *tensor, onnx_files *files,
                          const void **out_elements);

/* The same, but elements of fewer than 8 bits stay packed, as raw data has them. */
weir_status onnx_stored_bytes(arena *a, const onnx_tensor *tensor, onnx_files *files,
                              const void **out_bytes, size_t *out_size);

/* The tensor as a constant of files->graph. Large ones of fewer than 8 bits stay packed in the
 * file, behind nodes that unpack them. */
weir_status onnx_tensor_value(const onnx_tensor *tensor, onnx_files *files,
                              const ir_node **out_value);

/* The `size` bytes of an external tensor. */
weir_status onnx_external_bytes(onnx_files *files, const onnx_tensor *tensor, size_t size,
                                const void **out_bytes);

#endif
