/* Decodes and encodes the narrow types. No step makes a subnormal by arithmetic, so the results do
 * not depend on how a machine treats those. */
#include "ir/narrow.h"

#include "ir/nn.h"

#include <math.h>

/* A float that the primitives compute on, and the signed integer that holds its bits. */
typedef struct wide_format {
    weir_dtype dtype, bits_dtype;
    int fraction_bits, bias;
} wide_format;

static const wide_format SINGLE = {WEIR_F32, WEIR_I32, 23, 127};
static const wide_format DOUBLE = {WEIR_F64, WEIR_I64, 52, 1023};

/* `x`, or `value` where `condition` holds. */
static const ir_node *unless(ir_graph *g, const ir_node *x, const ir_node *condition, double value)
{
    return ir_select(g, condition, ir_full_like(g, x, value), x);
}

static int sign_bit(const narrow_format *format)
{
    return 1 << (format->bits - 1);
}

/* What moves an exponent, already in its place in `wide`, from the narrow bias to the wide one. */
static double rebias(const narrow_format *format, const wide_format *wide)
{
    return ldexp(wide->bias - format->bias, wide->fraction_bits);
}

/* The value of code 1, which is the spacing of the subnormals. */
static double least_step(const narrow_format *format)
{
    return ldexp(1, 1 - format->bias - format->fraction_bits);
}

/* ---- Decoding ----------------------------------------------------------------------------- */

static const ir_node *decode_integer(ir_graph *g, const narrow_format *format, const ir_node *code)
{
    code = nn_with_scalar(g, IR_AND, code, 2 * sign_bit(format) - 1);
    if (format->kind == NARROW_UNSIGNED)
        return code;
    code = nn_with_scalar(g, IR_XOR, code, sign_bit(format));
    return nn_with_scalar(g, IR_SUB, ir_bitcast(g, code, WEIR_I8), sign_bit(format));
}

static const ir_node *decode_power(ir_graph *g, const narrow_format *format, const ir_node *code)
{
    const ir_node *bits = nn_with_scalar(g, IR_SHL, code, SINGLE.fraction_bits);
    bits = nn_with_scalar(g, IR_MAX, bits, 1 << (SINGLE.fraction_bits - 1)); /* 2^-127 */
    const ir_node *is_nan = nn_scalar_with(g, IR_LT, format->largest, code);
    return unless(g, ir_bitcast(g, bits, WEIR_F32), is_nan, NAN);
}

static const ir_node *decode_float(ir_graph *g, const narrow_format *format, const ir_node *code)
{
    const ir_node *magnitude = nn_with_scalar(g, IR_AND, code, sign_bit(format) - 1);
    const ir_node *shifted =
        nn_with_scalar(g, IR_SHL, magnitude, SINGLE.fraction_bits - format->fraction_bits);
    const ir_node *normal =
        ir_bitcast(g, nn_with_scalar(g, IR_ADD, shifted, rebias(format, &SINGLE)), WEIR_F32);
    const ir_node *subnormal =
        nn_with_scalar(g, IR_MUL, ir_cast(g, magnitude, WEIR_F32), least_step(format));
    const ir_node *value = ir_select(
        g, nn_with_scalar(g, IR_LT, magnitude, 1 << format->fraction_bits), subnormal, normal);

    if (format->largest < sign_bit(format) - 1)
        value = unless(g, value, nn_scalar_with(g, IR_LT, format->largest, magnitude), NAN);
    if (format->kind == NARROW_IEEE)
        value =
            unless(g, value, nn_with_scalar(g, IR_EQ, magnitude, format->largest + 1), INFINITY);
    if (format->kind == NARROW_NAN_FOR_ZERO)
        value = unless(g, value, nn_with_scalar(g, IR_EQ, code, sign_bit(format)), NAN);

    const ir_node *sign = nn_with_scalar(g, IR_AND, code, sign_bit(format));
    sign = nn_with_scalar(g, IR_SHL, sign, 32 - format->bits);
    return ir_bitcast(g, ir_binary(g, IR_OR, ir_bitcast(g, value, WEIR_I32), sign), WEIR_F32);
}

const ir_node *narrow_decode(ir_graph *g, const ir_node *x)
{
    const narrow_format *format = dtype_narrow_format(x->dtype);
    if (!format)
        return x;
    const ir_node *code = ir_bitcast(g, x, WEIR_U8);
    if (!dtype_is_narrow_float(x->dtype))
        return decode_integer(g, format, code);
    code = ir_cast(g, code, WEIR_I32);
    return format->kind == NARROW_POWER ? decode_power(g, format, code)
                                        : decode_float(g, format, code);
}

/* ---- Encoding ----------------------------------------------------------------------------- */

static const ir_node *encode_integer(ir_graph *g, const narrow_format *format, const ir_node *x)
{
    if (dtype_is_float(x->dtype))
        x = ir_cast(g, x, WEIR_I32);
    return nn_with_scalar(g, IR_AND, ir_cast(g, x, WEIR_U8), 2 * sign_bit(format) - 1);
}

/* By way of f64, in which the least power is not subnormal. */
static const ir_node *encode_power(ir_graph *g, const narrow_format *format, const ir_node *x,
                                   narrow_rounding rounding)
{
    static const double carries[] = {[NARROW_NEAREST] = 0x1p51, [NARROW_UP] = 0x1p52 - 1, 0};
    const ir_node *size = ir_unary(g, IR_ABS, ir_cast(g, x, WEIR_F64));
    const ir_node *within =
        nn_clamp(g, size, ldexp(1, -format->bias), ldexp(1, format->largest - format->bias));
    const ir_node *bits =
        nn_with_scalar(g, IR_ADD, ir_bitcast(g, within, WEIR_I64), carries[rounding.direction]);
    const ir_node *code =
        nn_with_scalar(g, IR_SUB, nn_with_scalar(g, IR_SHR, bits, DOUBLE.fraction_bits),
                       DOUBLE.bias - format->bias);
    const ir_node *fits = ir_binary(g, IR_EQ, size, rounding.saturates ? size : within);
    return unless(g, code, nn_not(g, fits), format->largest + 1);
}

/* The code nearest to `size`, were there no end to the exponents. */
static const ir_node *nearest_code(ir_graph *g, const narrow_format *format,
                                   const wide_format *wide, const ir_node *size)
{
    int dropped = wide->fraction_bits - format->fraction_bits;
    const ir_node *bits =
        nn_with_scalar(g, IR_SUB, ir_bitcast(g, size, wide->bits_dtype), rebias(format, wide));
    const ir_node *odd = nn_with_scalar(g, IR_AND, nn_with_scalar(g, IR_SHR, bits, dropped), 1);
    bits = ir_binary(g, IR_ADD, nn_with_scalar(g, IR_ADD, bits, ldexp(1, dropped - 1) - 1), odd);
    const ir_node *normal = nn_with_scalar(g, IR_SHR, bits, dropped);

    const ir_node *steps = nn_with_scalar(g, IR_MUL, size, 1 / least_step(format));
    const ir_node *subnormal = ir_cast(g, ir_unary(g, IR_ROUND, steps), wide->bits_dtype);
    return ir_select(g, nn_with_scalar(g, IR_LT, steps, 1 << format->fraction_bits), subnormal,
                     normal);
}

static const ir_node *encode_float(ir_graph *g, const narrow_format *format, const ir_node *x,
                                   bool saturates)
{
    /* An integer that f32 would round is far out of range either way. */
    const wide_format *wide = x->dtype == WEIR_F64 ? &DOUBLE : &SINGLE;
    x = ir_cast(g, x, wide->dtype);
    const ir_node *is_nan = nn_not(g, ir_binary(g, IR_EQ, x, x));
    const ir_node *negative = nn_with_scalar(g, IR_LT, ir_bitcast(g, x, wide->bits_dtype), 0);

    /* In each format that has one, the code after the largest is what an overflow gives. */
    int limit = format->largest + (!saturates && format->kind != NARROW_FINITE);
    const ir_node *code = nearest_code(g, format, wide, ir_unary(g, IR_ABS, x));
    code = nn_with_scalar(g, IR_MIN, code, limit);
    if (format->kind == NARROW_NAN_FOR_ZERO)
        negative = ir_binary(g, IR_AND, negative, ir_cast(g, code, WEIR_BOOL));
    if (format->kind == NARROW_FINITE) /* the zero of the other sign, as in ml_dtypes */
        negative = ir_binary(g, IR_XOR, negative, is_nan);
    code = unless(g, code, is_nan,
                  format->kind == NARROW_FINITE ? 0
                  : format->kind == NARROW_IEEE ? sign_bit(format) - 2
                                                : format->largest + 1);
    return ir_select(g, negative, nn_with_scalar(g, IR_OR, code, sign_bit(format)), code);
}

const ir_node *narrow_encode(ir_graph *g, const ir_node *x, weir_dtype dtype,
                             narrow_rounding rounding)
{
    const narrow_format *format = dtype_narrow_format(dtype);
    x = narrow_decode(g, x);
    const ir_node *code = !dtype_is_narrow_float(dtype) ? encode_integer(g, format, x)
                          : format->kind == NARROW_POWER
                              ? encode_power(g, format, x, rounding)
                              : encode_float(g, format, x, rounding.saturates);
    return ir_bitcast(g, ir_cast(g, code, WEIR_U8), dtype);
}
