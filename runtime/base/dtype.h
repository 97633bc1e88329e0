/* Facts about element types, and conversion of the 16-bit floats. */
#ifndef WEIR_RUNTIME_BASE_DTYPE_H
#define WEIR_RUNTIME_BASE_DTYPE_H

#include "runtime/base/base.h"

#include <weir/runtime.h>

/* 0 if `dtype` is not a type. */
size_t dtype_size(weir_dtype dtype);
bool dtype_is_float(weir_dtype dtype);
bool dtype_is_signed_integer(weir_dtype dtype);
bool dtype_is_unsigned_integer(weir_dtype dtype); /* not bool */

static inline bool dtype_is_integer(weir_dtype dtype)
{
    return dtype_is_signed_integer(dtype) || dtype_is_unsigned_integer(dtype);
}

/* f16 and bf16 are storage types: each operation computes in f32 and rounds its result. */
static inline bool dtype_is_half(weir_dtype dtype)
{
    return dtype == WEIR_F16 || dtype == WEIR_BF16;
}

/* The inverse of weir_dtype_name; 0 for an unknown name. */
weir_dtype dtype_from_name(const char *name, size_t length);

/* Narrowing rounds to nearest even, and keeps NaN a NaN. */
float f16_to_float(uint16_t bits);
uint16_t f16_from_float(float value);
float bf16_to_float(uint16_t bits);
uint16_t bf16_from_float(float value);

/* One element of any type, at any alignment. Integers beyond 2^53 round. */
double dtype_load_double(weir_dtype dtype, const void *element);

/* One integer or bool element, at any alignment, extended by its signedness. */
int64_t dtype_load_integer(weir_dtype dtype, const void *element);

#endif
