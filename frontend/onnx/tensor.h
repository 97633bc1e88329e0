/* Reads ONNX's TensorProto on its own, as `.pb` files hold it. */
#ifndef WEIR_FRONTEND_ONNX_TENSOR_H
#define WEIR_FRONTEND_ONNX_TENSOR_H

#include <weir/runtime.h>

/* Copies the elements. The caller releases *out_tensor and frees *out_name, which may be empty,
 * with free(). Needs no guard. */
weir_status onnx_read_tensor(const void *bytes, size_t size, weir_tensor **out_tensor,
                             char **out_name);

#endif
