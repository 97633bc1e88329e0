/* f16 and bf16 by bit operations on f32, which every target has. */
#ifndef WEIR_CODEGEN_MATH_HALF_H
#define WEIR_CODEGEN_MATH_HALF_H

#include "ir/kernel.h"

/* Between u16 bits and the f32 of the same value. They are exact inverses, even of a NaN, though a
 * GPU keeps a NaN's payload only if nothing lies between them. */
kir_value half_widen(kir_builder *k, weir_dtype dtype, kir_value stored);
kir_value half_narrow(kir_builder *k, weir_dtype dtype, kir_value x);

/* The nearest f32 that `dtype` can hold, with ties to even. */
kir_value half_round(kir_builder *k, weir_dtype dtype, kir_value x);

#endif
