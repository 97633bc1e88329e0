/* Converts and rounds f16 and bf16 by bit operations, or by a GPU's instructions. */
#include "codegen/math_half.h"

#include "ir/kernel_gpu.h"

#include <math.h>

enum {
    F32_EXPONENT = 0x7f800000,
    F32_QUIET = 0x00400000,
    /* The floats from 1/2 to 1 are as far apart as f16's subnormals, so adding 1/2 to one of those
     * leaves its bits at the bottom of an f32. */
    F32_ONE_HALF = 0x3f000000,
    F16_SIGN = 0x8000,
    F16_MAGNITUDE = 0x7fff,
    F16_INFINITY = 0x7c00,
    F16_SMALLEST_NORMAL = 0x0400,
    F16_SHIFT = 23 - 10,           /* f32 has this many more fraction bits */
    F16_REBIAS = (127 - 15) << 23, /* and this much more in its exponent field */
};

static kir_value bits_of(kir_builder *k, kir_value x)
{
    return kir_bitcast(k, x, WEIR_I32);
}

static kir_value float_of(kir_builder *k, kir_value bits)
{
    return kir_bitcast(k, bits, WEIR_F32);
}

static kir_value f16_widen(kir_builder *k, kir_value half)
{
    kir_value magnitude = kir_with(k, IR_AND, half, F16_MAGNITUDE);
    kir_value shifted = kir_with(k, IR_SHL, magnitude, F16_SHIFT);
    kir_value normal = kir_with(k, IR_ADD, shifted, F16_REBIAS);
    kir_value special = kir_with(k, IR_OR, shifted, F32_EXPONENT);
    kir_value offset = float_of(k, kir_with(k, IR_OR, magnitude, F32_ONE_HALF));
    kir_value subnormal = bits_of(k, kir_with(k, IR_SUB, offset, 0.5));

    kir_value wide = kir_select(k, kir_with(k, IR_LT, magnitude, F16_INFINITY), normal, special);
    wide = kir_select(k, kir_with(k, IR_LT, magnitude, F16_SMALLEST_NORMAL), subnormal, wide);
    kir_value sign = kir_with(k, IR_SHL, kir_with(k, IR_AND, half, F16_SIGN), 16);
    return kir_binary(k, IR_OR, wide, sign);
}

static kir_value f16_narrow(kir_builder *k, kir_value x)
{
    kir_value size = kir_unary(k, IR_ABS, x);
    kir_value wide = bits_of(k, size);
    kir_value normal = kir_with(k, IR_SUB, wide, F16_REBIAS);
    kir_value large = kir_select(k, kir_with(k, IR_LT, wide, F32_EXPONENT), normal, wide);
    large = kir_with(k, IR_SHR, large, F16_SHIFT);
    kir_value subnormal = bits_of(k, kir_with(k, IR_ADD, size, 0.5));

    kir_value magnitude = kir_select(k, kir_with(k, IR_LT, size, 0x1p-14), subnormal, large);
    kir_value sign = kir_with(k, IR_AND, kir_with(k, IR_SHR, bits_of(k, x), 16), F16_SIGN);
    return kir_binary(k, IR_OR, kir_with(k, IR_AND, magnitude, F16_MAGNITUDE), sign);
}

/* Adding 2^13 times the number's own power of two pushes out the bits that f16 lacks. */
static kir_value f16_round(kir_builder *k, kir_value x)
{
    kir_value size = kir_unary(k, IR_ABS, x);
    kir_value power = float_of(k, kir_with(k, IR_AND, bits_of(k, x), F32_EXPONENT));
    power = kir_with(k, IR_MIN, kir_with(k, IR_MAX, power, 0x1p-14), 0x1p16);
    kir_value pusher = kir_with(k, IR_MUL, power, 1 << F16_SHIFT);
    kir_value rounded = kir_binary(k, IR_SUB, kir_binary(k, IR_ADD, size, pusher), pusher);

    kir_type type = kir_type_of(k, x);
    kir_value overflows = kir_binary(k, IR_LE, kir_number(k, type, 0x1p16), rounded);
    rounded = kir_select(k, overflows, kir_number(k, type, INFINITY), rounded);
    kir_value sign = kir_with(k, IR_AND, bits_of(k, x), INT32_MIN);
    return float_of(k, kir_binary(k, IR_OR, bits_of(k, rounded), sign));
}

static kir_value bf16_round(kir_builder *k, kir_value x)
{
    kir_value bits = bits_of(k, x);
    kir_value odd = kir_with(k, IR_AND, kir_with(k, IR_SHR, bits, 16), 1);
    kir_value carried = kir_binary(k, IR_ADD, kir_with(k, IR_ADD, bits, 0x7fff), odd);
    kir_value quiet = kir_with(k, IR_OR, bits, F32_QUIET);
    kir_value rounded = kir_select(k, kir_binary(k, IR_EQ, x, x), carried, quiet);
    return float_of(k, kir_with(k, IR_AND, rounded, ~0xffff));
}

kir_value half_widen(kir_builder *k, weir_dtype dtype, kir_value stored)
{
    if (k->is_for_gpu)
        return kir_widen(k, kir_format_of(dtype), stored);
    kir_value half = kir_convert(k, stored, WEIR_I32);
    return float_of(k, dtype == WEIR_F16 ? f16_widen(k, half) : kir_with(k, IR_SHL, half, 16));
}

kir_value half_narrow(kir_builder *k, weir_dtype dtype, kir_value x)
{
    if (k->is_for_gpu)
        return kir_narrow(k, kir_format_of(dtype), x);
    kir_value half = dtype == WEIR_F16 ? f16_narrow(k, x) : kir_with(k, IR_SHR, bits_of(k, x), 16);
    return kir_convert(k, half, WEIR_U16);
}

kir_value half_round(kir_builder *k, weir_dtype dtype, kir_value x)
{
    if (k->is_for_gpu)
        return half_widen(k, dtype, half_narrow(k, dtype, x));
    return dtype == WEIR_F16 ? f16_round(k, x) : bf16_round(k, x);
}
