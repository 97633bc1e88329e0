/* The table of element types. */
#include "runtime/base/dtype.h"

#include <math.h>
#include <string.h>

typedef enum { NOT_A_TYPE, FLOAT, SIGNED, UNSIGNED, BOOLEAN } dtype_family;

typedef struct {
    const char *name;
    uint8_t size;
    dtype_family family;
} dtype_facts;

static const dtype_facts dtypes[] = {
    [WEIR_F16] = {"f16", 2, FLOAT},     [WEIR_BF16] = {"bf16", 2, FLOAT},
    [WEIR_F32] = {"f32", 4, FLOAT},     [WEIR_F64] = {"f64", 8, FLOAT},
    [WEIR_I8] = {"i8", 1, SIGNED},      [WEIR_I16] = {"i16", 2, SIGNED},
    [WEIR_I32] = {"i32", 4, SIGNED},    [WEIR_I64] = {"i64", 8, SIGNED},
    [WEIR_U8] = {"u8", 1, UNSIGNED},    [WEIR_U16] = {"u16", 2, UNSIGNED},
    [WEIR_U32] = {"u32", 4, UNSIGNED},  [WEIR_U64] = {"u64", 8, UNSIGNED},
    [WEIR_BOOL] = {"bool", 1, BOOLEAN},
};

static const narrow_format narrow_formats[] = {
    [WEIR_F8E4M3FN] = {"f8e4m3fn", NARROW_NAN_AT_TOP, 8, 3, 7, 0x7e},
    [WEIR_F8E4M3FNUZ] = {"f8e4m3fnuz", NARROW_NAN_FOR_ZERO, 8, 3, 8, 0x7f},
    [WEIR_F8E5M2] = {"f8e5m2", NARROW_IEEE, 8, 2, 15, 0x7b},
    [WEIR_F8E5M2FNUZ] = {"f8e5m2fnuz", NARROW_NAN_FOR_ZERO, 8, 2, 16, 0x7f},
    [WEIR_F8E8M0] = {"f8e8m0", NARROW_POWER, 8, 0, 127, 0xfe},
    [WEIR_F6E2M3] = {"f6e2m3", NARROW_FINITE, 6, 3, 1, 0x1f},
    [WEIR_F6E3M2] = {"f6e3m2", NARROW_FINITE, 6, 2, 3, 0x1f},
    [WEIR_F4E2M1] = {"f4e2m1", NARROW_FINITE, 4, 1, 1, 0x7},
    [WEIR_I4] = {"i4", NARROW_SIGNED, 4, .largest = 7},
    [WEIR_U4] = {"u4", NARROW_UNSIGNED, 4, .largest = 15},
    [WEIR_I2] = {"i2", NARROW_SIGNED, 2, .largest = 1},
    [WEIR_U2] = {"u2", NARROW_UNSIGNED, 2, .largest = 3},
};

const narrow_format *dtype_narrow_format(weir_dtype dtype)
{
    return dtype >= WEIR_F8E4M3FN && dtype < COUNT_OF(narrow_formats) ? &narrow_formats[dtype]
                                                                      : NULL;
}

static const dtype_facts *facts(weir_dtype dtype)
{
    return &dtypes[(size_t)dtype < COUNT_OF(dtypes) ? dtype : 0];
}

const char *weir_dtype_name(weir_dtype dtype)
{
    return dtype_is_narrow(dtype) ? narrow_formats[dtype].name : facts(dtype)->name;
}

size_t dtype_size(weir_dtype dtype)
{
    return dtype_is_narrow(dtype) ? 1 : facts(dtype)->size;
}

bool dtype_is_float(weir_dtype dtype)
{
    return facts(dtype)->family == FLOAT;
}

bool dtype_is_signed_integer(weir_dtype dtype)
{
    return facts(dtype)->family == SIGNED;
}

bool dtype_is_unsigned_integer(weir_dtype dtype)
{
    return facts(dtype)->family == UNSIGNED;
}

weir_dtype dtype_from_name(const char *name, size_t length)
{
    for (weir_dtype dtype = WEIR_F32; dtype < COUNT_OF(narrow_formats); dtype++) {
        const char *known = weir_dtype_name(dtype);
        if (known && strlen(known) == length && !memcmp(known, name, length))
            return dtype;
    }
    return 0;
}

typedef union {
    float value;
    uint32_t bits;
} float_bits;

float f16_to_float(uint16_t bits)
{
    uint32_t exponent = bits >> 10 & 0x1f, fraction = bits & 0x3ff;
    float_bits result = {.bits = (exponent == 0x1f ? 0xff : exponent + 112) << 23 | fraction << 13};
    if (!exponent)
        result.value = (float)fraction * 0x1p-24f;
    result.bits |= (uint32_t)(bits & 0x8000) << 16;
    return result.value;
}

/* Drops the low `count` bits, rounding to nearest even. */
static uint32_t round_off(uint32_t bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

uint16_t f16_from_float(float value)
{
    uint32_t sign = signbit(value) ? 0x8000 : 0;
    float_bits magnitude = {fabsf(value)};
    if (isnan(value))
        return (uint16_t)(sign | 0x7e00);
    if (magnitude.value >= 0x1p16f)
        return (uint16_t)(sign | 0x7c00);
    if (magnitude.value < 0x1p-14f) {
        /* Floats next to 0.5 are spaced as f16 subnormals are, so the addition rounds for us. */
        magnitude.value += 0.5f;
        return (uint16_t)(sign | (magnitude.bits & 0x7ff));
    }
    return (uint16_t)(sign | round_off(magnitude.bits - (112u << 23), 13));
}

float bf16_to_float(uint16_t bits)
{
    return (float_bits){.bits = (uint32_t)bits << 16}.value;
}

uint16_t bf16_from_float(float value)
{
    uint32_t bits = (float_bits){value}.bits;
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : round_off(bits, 16));
}

static double narrow_value(const narrow_format *format, int code)
{
    int sign = 1 << (format->bits - 1), magnitude = code & (sign - 1);
    bool negative = code & sign;
    if (format->kind == NARROW_UNSIGNED || format->kind == NARROW_SIGNED)
        return magnitude + (!negative ? 0 : format->kind == NARROW_SIGNED ? -sign : sign);
    if (format->kind == NARROW_POWER)
        return code > format->largest ? NAN : ldexp(1, code - format->bias);
    if (format->kind == NARROW_NAN_FOR_ZERO && code == sign)
        return NAN;

    int one = 1 << format->fraction_bits, exponent = magnitude / one;
    double value = ldexp(exponent ? one + magnitude % one : 2 * magnitude,
                         exponent - format->bias - format->fraction_bits);
    if (magnitude > format->largest)
        value = magnitude % one ? NAN : INFINITY;
    return negative ? -value : value;
}

int dtype_narrow_code(weir_dtype dtype, double value)
{
    const narrow_format *format = dtype_narrow_format(dtype);
    for (int code = 0; code < 1 << format->bits; code++) {
        double found = narrow_value(format, code);
        if (isnan(value) ? isnan(found) : found == value && !signbit(found) == !signbit(value))
            return code;
    }
    return -1;
}

int64_t dtype_load_integer(weir_dtype dtype, const void *element)
{
    uint64_t bits = 0;
    size_t size = dtype_size(dtype);
    memcpy(&bits, element, size); /* Weir's hosts are little-endian. */
    uint64_t sign = dtype_is_signed_integer(dtype) ? 1ull << (8 * size - 1) : 0;
    return (int64_t)((bits ^ sign) - sign);
}

double dtype_load_double(weir_dtype dtype, const void *element)
{
    int64_t bits = dtype_load_integer(dtype, element);
    switch (dtype) {
    case WEIR_F16:
        return f16_to_float((uint16_t)bits);
    case WEIR_BF16:
        return bf16_to_float((uint16_t)bits);
    case WEIR_F32:
        return (float_bits){.bits = (uint32_t)bits}.value;
    case WEIR_F64: {
        double value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    case WEIR_U64:
        return (double)(uint64_t)bits;
    default:
        return dtype_is_narrow(dtype) ? narrow_value(&narrow_formats[dtype], (int)bits)
                                      : (double)bits;
    }
}
