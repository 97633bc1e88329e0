/* The domain com.microsoft, which ONNX Runtime's optimiser and quantiser write. Where its
 * documents are silent, an operator does what ONNX Runtime does on a CPU. */
#ifndef WEIR_FRONTEND_ONNX_MICROSOFT_MICROSOFT_H
#define WEIR_FRONTEND_ONNX_MICROSOFT_MICROSOFT_H

#include "frontend/onnx/apply.h"

extern const onnx_op microsoft_attention_ops[], microsoft_block_ops[], microsoft_fused_ops[],
    microsoft_group_query_ops[], microsoft_norm_ops[], microsoft_rotary_ops[],
    microsoft_quantized_ops[];

/* Those that ONNX Runtime puts in the default domain. */
extern const onnx_op microsoft_default_domain_ops[];

/* x + bias, in the type of `x`. `bias` may be NULL. */
const ir_node *microsoft_add_bias(ir_graph *g, const ir_node *x, const ir_node *bias);

/* Moves the channels of `x` from last to second, and back, if `channels_last`. */
const ir_node *microsoft_channels_first(onnx_node *node, const ir_node *x, bool channels_last);
const ir_node *microsoft_channels_back(onnx_node *node, const ir_node *y, bool channels_last);

/* With one scale for the whole of `x`. `zero_point` may be NULL. */
const ir_node *microsoft_dequantize(onnx_node *node, const ir_node *x, const ir_node *scale,
                                    const ir_node *zero_point);

/* The real product of two quantised matrices, as f32. The zero points may be NULL. */
const ir_node *microsoft_scaled_product(onnx_node *node, onnx_operands a_b_and_zero_points,
                                        const ir_node *a_scale, const ir_node *b_scale);

#endif
