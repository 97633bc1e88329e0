/* Composites for quantised values: levels, scales, and codes packed into bytes.
 *
 * They fail as those of ir/nn.h do. A scale or zero point broadcasts to the values as in NumPy, and
 * a zero point may be NULL. Levels are integers or narrow floats. */
#ifndef WEIR_IR_QUANTIZE_H
#define WEIR_IR_QUANTIZE_H

#include "ir/nn.h"

/* scaled + zero_point, as levels of `dtype`. Integers round to even before the addition, and always
 * saturate; for floats, see narrow_rounding. */
const ir_node *nn_to_levels(ir_graph *g, const ir_node *scaled, const ir_node *zero_point,
                            weir_dtype dtype, bool saturates);

/* levels - zero_point, as i32, or as f32 if either is a float. */
const ir_node *nn_from_levels(ir_graph *g, const ir_node *levels, const ir_node *zero_point);

/* The saturated levels of x / scale. */
const ir_node *nn_quantize(ir_graph *g, const ir_node *x, const ir_node *scale,
                           const ir_node *zero_point, weir_dtype dtype);

/* (levels - zero_point) * scale, in the type that nn_widen gives to `scale`. */
const ir_node *nn_dequantize(ir_graph *g, const ir_node *levels, const ir_node *scale,
                             const ir_node *zero_point);

/* u8 levels that span `x` and 0, with their rank-0 scale and zero point. */
const ir_node *nn_quantize_dynamic(ir_graph *g, const ir_node *x, const ir_node **out_scale,
                                   const ir_node **out_zero_point);

/* Replaces the last axis, of u8, with the first `count` codes of 1 to 64 `bits` that it holds, the
 * low bits first. They are u8 if they fit, and otherwise u64. */
const ir_node *nn_unpack_bits(ir_graph *g, const ir_node *bytes, int bits, const expr *count);

/* The inverse, from unsigned codes to words of the unsigned `dtype`. The last is filled with 0. */
const ir_node *nn_pack_bits(ir_graph *g, const ir_node *codes, int bits, weir_dtype dtype);

/* Gives `x` a new last axis: its first `count` fields of `bits`, from the lowest up. */
const ir_node *nn_bit_fields(ir_graph *g, const ir_node *x, int bits, int count);

#endif
