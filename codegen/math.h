/* The graph's elementwise operations in kernel IR, transcendentals as vector polynomials.
 *
 * In a register an f16 or bf16 is an f32 that the narrow type can hold, and a bool is a bit. */
#ifndef WEIR_CODEGEN_MATH_H
#define WEIR_CODEGEN_MATH_H

#include "ir/kernel.h"

/* The type of an element in a register, and in memory. */
weir_dtype math_register_dtype(weir_dtype dtype);
weir_dtype math_memory_dtype(weir_dtype dtype);

/* Exact inverses. Storing does not round, so an f32 accumulator goes through math_cast first. */
kir_value math_from_memory(kir_builder *k, weir_dtype dtype, kir_value stored);
kir_value math_to_memory(kir_builder *k, weir_dtype dtype, kir_value x);

/* Any unary or binary op of the graph, exactly as ir/graph.h defines it for operands of `dtype`.
 * No value traps, since lanes that are masked off hold anything. Operands may differ in lanes. */
kir_value math_unary(kir_builder *k, ir_op op, weir_dtype dtype, kir_value x);
kir_value math_binary(kir_builder *k, ir_op op, weir_dtype dtype, kir_value a, kir_value b);
kir_value math_cast(kir_builder *k, weir_dtype from, weir_dtype to, kir_value x);

/* What add, mul, min or max of no elements gives, for a register type. */
kir_value math_identity(kir_builder *k, ir_op combine, kir_type type);

#endif
