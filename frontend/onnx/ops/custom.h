/* Nodes that a custom operator of weir/operator.h computes. */
#ifndef WEIR_FRONTEND_ONNX_OPS_CUSTOM_H
#define WEIR_FRONTEND_ONNX_OPS_CUSTOM_H

#include "frontend/onnx/node.h"

/* NULL unless such an operator is registered. */
const onnx_op *onnx_custom_op(const char *domain, const char *name);

#endif
