/* Facts about element types, and conversion of the floats that C lacks. */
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

/* ---- The narrow types: neither floats nor integers to the functions above ------------------- */

typedef enum narrow_kind {
    NARROW_UNSIGNED,
    NARROW_SIGNED,
    NARROW_POWER,        /* an exponent alone; the last code is NaN */
    NARROW_FINITE,       /* a float whose every code is a number */
    NARROW_NAN_AT_TOP,   /* one whose greatest magnitude is NaN */
    NARROW_NAN_FOR_ZERO, /* one with NaN in place of -0 */
    NARROW_IEEE,         /* one with infinities and NaNs */
} narrow_kind;

typedef struct narrow_format {
    const char *name;
    narrow_kind kind;
    uint8_t bits, fraction_bits, bias;
    uint8_t largest; /* the code of the greatest finite value */
} narrow_format;

/* NULL unless `dtype` is narrow. */
const narrow_format *dtype_narrow_format(weir_dtype dtype);

static inline bool dtype_is_narrow(weir_dtype dtype)
{
    return dtype_narrow_format(dtype) != NULL;
}

static inline bool dtype_is_narrow_float(weir_dtype dtype)
{
    return dtype_is_narrow(dtype) && dtype_narrow_format(dtype)->kind > NARROW_SIGNED;
}

/* The bits that carry an element's value, which is what it takes in an ONNX file. */
static inline int dtype_bits(weir_dtype dtype)
{
    return dtype_is_narrow(dtype) ? dtype_narrow_format(dtype)->bits : 8 * (int)dtype_size(dtype);
}

/* The code of a narrow type that stands for exactly `value`; -1 if there is none. */
int dtype_narrow_code(weir_dtype dtype, double value);

/* ---- Names and elements --------------------------------------------------------------------- */

/* The inverse of weir_dtype_name; 0 for an unknown name. */
weir_dtype dtype_from_name(const char *name, size_t length);

/* Narrowing rounds to nearest even, and keeps NaN a NaN. */
float f16_to_float(uint16_t bits);
uint16_t f16_from_float(float value);
float bf16_to_float(uint16_t bits);
uint16_t bf16_from_float(float value);

/* One element of any type, at any alignment. Integers beyond 2^53 round. */
double dtype_load_double(weir_dtype dtype, const void *element);

/* One integer or bool element, at any alignment, extended by its signedness. Of any other
 * type, its bits. */
int64_t dtype_load_integer(weir_dtype dtype, const void *element);

#endif
