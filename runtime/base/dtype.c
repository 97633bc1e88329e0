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

static const dtype_facts *facts(weir_dtype dtype)
{
    return &dtypes[(size_t)dtype < COUNT_OF(dtypes) ? dtype : 0];
}

const char *weir_dtype_name(weir_dtype dtype)
{
    return facts(dtype)->name;
}

size_t dtype_size(weir_dtype dtype)
{
    return facts(dtype)->size;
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
    for (size_t i = 0; i < COUNT_OF(dtypes); i++)
        if (dtypes[i].name && strlen(dtypes[i].name) == length &&
            !memcmp(dtypes[i].name, name, length))
            return (weir_dtype)i;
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
        return (double)bits;
    }
}
