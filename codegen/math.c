/* Gives the kernel IR's operations the graph's meaning for every value and type. */
#include "codegen/math.h"

#include "codegen/math_half.h"
#include "codegen/math_transcendental.h"

#include <assert.h>
#include <math.h>

/* ---- Types -------------------------------------------------------------------------------- */

weir_dtype math_register_dtype(weir_dtype dtype)
{
    return dtype_is_half(dtype) ? WEIR_F32 : dtype;
}

weir_dtype math_memory_dtype(weir_dtype dtype)
{
    if (dtype == WEIR_BOOL)
        return WEIR_U8;
    return dtype_is_half(dtype) ? WEIR_U16 : dtype;
}

static kir_value is_nonzero(kir_builder *k, kir_value x)
{
    return kir_not(k, kir_with(k, IR_EQ, x, 0));
}

kir_value math_from_memory(kir_builder *k, weir_dtype dtype, kir_value stored)
{
    if (dtype == WEIR_BOOL)
        return is_nonzero(k, stored);
    return dtype_is_half(dtype) ? half_widen(k, dtype, stored) : stored;
}

kir_value math_to_memory(kir_builder *k, weir_dtype dtype, kir_value x)
{
    if (dtype == WEIR_BOOL)
        return kir_convert(k, x, WEIR_U8);
    return dtype_is_half(dtype) ? half_narrow(k, dtype, x) : x;
}

static kir_value round_to(kir_builder *k, weir_dtype dtype, kir_value x)
{
    return dtype_is_half(dtype) ? half_round(k, dtype, x) : x;
}

static int width_of(weir_dtype dtype)
{
    return dtype == WEIR_BOOL ? 1 : 8 * (int)dtype_size(dtype);
}

/* Of an integer type or bool. */
static int64_t highest_bits(weir_dtype dtype)
{
    return (int64_t)(UINT64_MAX >> (64 - width_of(dtype) + dtype_is_signed_integer(dtype)));
}

static int64_t lowest_bits(weir_dtype dtype)
{
    return dtype_is_signed_integer(dtype) ? ~highest_bits(dtype) : 0;
}

kir_value math_identity(kir_builder *k, ir_op combine, kir_type type)
{
    if (combine == IR_ADD || combine == IR_MUL)
        return kir_number(k, type, combine == IR_MUL);
    assert(combine == IR_MIN || combine == IR_MAX);
    if (dtype_is_float(type.dtype))
        return kir_number(k, type, combine == IR_MIN ? INFINITY : -INFINITY);
    return kir_bits(k, type,
                    combine == IR_MIN ? highest_bits(type.dtype) : lowest_bits(type.dtype));
}

/* ---- Casts -------------------------------------------------------------------------------- */

static kir_value saturate(kir_builder *k, kir_value x, weir_dtype to)
{
    kir_type from = kir_type_of(k, x), type = kir_vector(to, from.lanes);

    /* A narrow type's limits are exact, and max gives an unsigned one's 0 for NaN. */
    if (!k->is_for_gpu && width_of(to) <= 16) {
        kir_value clamped = kir_with(k, IR_MAX, x, (double)lowest_bits(to));
        clamped = kir_with(k, IR_MIN, clamped, (double)highest_bits(to));
        if (dtype_is_signed_integer(to))
            clamped = kir_select(k, kir_binary(k, IR_EQ, x, x), clamped, kir_number(k, from, 0));
        return kir_convert(k, kir_convert(k, clamped, WEIR_I32), to);
    }

    /* The lowest integer and the one past the highest are exact in any float type. */
    kir_value above = kir_number(k, from, ldexp(1, width_of(to) - dtype_is_signed_integer(to)));
    kir_value raised = kir_with(k, IR_MAX, x, (double)lowest_bits(to));
    kir_value whole = kir_convert(k, raised, to);
    kir_value highest = kir_bits(k, type, highest_bits(to));
    whole = kir_select(k, kir_binary(k, IR_LE, above, x), highest, whole);
    kir_value zero = kir_bits(k, type, 0);
    return kir_select(k, kir_binary(k, IR_EQ, x, x), whole, zero);
}

static const kir_instruction *made_by(const kir_builder *k, kir_value x, kir_op op)
{
    const kir_instruction *made = &k->kernel.code.items[x];
    return made->op == op ? made : NULL;
}

/* Of `op` with a constant second operand, which it also gives. */
static kir_value first_operand(const kir_builder *k, kir_value x, ir_op op, double *out_constant)
{
    const kir_instruction *made = made_by(k, x, KIR_ARITHMETIC);
    const kir_instruction *second =
        made && made->immediate == op ? made_by(k, made->b, KIR_CONSTANT) : NULL;
    if (!second)
        return KIR_NO_VALUE;
    *out_constant = dtype_load_double(second->type.dtype, &second->immediate);
    return made->a;
}

/* The f32 that `saturate` made a u8 from, if that was already whole and `x` is the u8 as an i32.
 * A quantised model goes there and back between any two operators. */
static kir_value level_as_float(const kir_builder *k, kir_value x)
{
    static const weir_dtype way_back[] = {WEIR_I32, WEIR_U8, WEIR_I32};
    for (size_t i = 0; i < COUNT_OF(way_back); i++) {
        const kir_instruction *made = made_by(k, x, KIR_CONVERT);
        if (!made || made->type.dtype != way_back[i])
            return KIR_NO_VALUE;
        x = made->a;
    }
    double high = 0, low = 0, zero = 0;
    kir_value raised = first_operand(k, x, IR_MIN, &high);
    kir_value level = first_operand(k, raised, IR_MAX, &low);
    kir_value rounded = first_operand(k, level, IR_ADD, &zero);
    const kir_instruction *made = made_by(k, rounded ? rounded : level, KIR_ARITHMETIC);
    bool is_whole = made && made->immediate == IR_ROUND && zero == floor(zero);
    return is_whole && low == 0 && high == UINT8_MAX && made->type.dtype == WEIR_F32 ? x
                                                                                     : KIR_NO_VALUE;
}

static kir_value i32_to_f32(kir_builder *k, kir_value x)
{
    double zero = 0;
    kir_value shifted = first_operand(k, x, IR_SUB, &zero);
    kir_value level = level_as_float(k, shifted ? shifted : x);
    if (!level || fabs(zero) > UINT8_MAX)
        return kir_convert(k, x, WEIR_F32);
    return shifted ? kir_with(k, IR_SUB, level, zero) : level;
}

kir_value math_cast(kir_builder *k, weir_dtype from, weir_dtype to, kir_value x)
{
    if (from == to)
        return x;
    if (from == WEIR_I32 && to == WEIR_F32)
        return i32_to_f32(k, x);
    if (to == WEIR_BOOL)
        return is_nonzero(k, x);
    if (dtype_is_float(from) && dtype_is_integer(to))
        return saturate(k, x, to);
    return round_to(k, to, kir_convert(k, x, math_register_dtype(to)));
}

/* ---- Floats ------------------------------------------------------------------------------- */

static bool is_constant_number(const kir_builder *k, kir_value x)
{
    const kir_instruction *made = &k->kernel.code.items[x];
    return made->op == KIR_CONSTANT &&
           !isnan(dtype_load_double(made->type.dtype, &made->immediate));
}

/* The kernel IR's min and max give their second operand if either is NaN. */
static kir_value float_extreme(kir_builder *k, ir_op op, kir_value a, kir_value b)
{
    if (is_constant_number(k, a))
        return kir_binary(k, op, a, b);
    if (is_constant_number(k, b))
        return kir_binary(k, op, b, a);
    kir_value extreme = kir_binary(k, op, a, b);
    return kir_select(k, kir_binary(k, IR_EQ, a, a), extreme, a);
}

static kir_value float_binary(kir_builder *k, ir_op op, weir_dtype dtype, kir_value a, kir_value b)
{
    switch (op) {
    case IR_MIN:
    case IR_MAX:
        return float_extreme(k, op, a, b);
    case IR_LT:
    case IR_LE:
    case IR_EQ:
        return kir_binary(k, op, a, b);
    case IR_ATAN2:
        return round_to(k, dtype, transcendental_atan2(k, a, b));
    case IR_REM:
    case IR_POW:
        return round_to(k, dtype, kir_libm(k, op, a, b));
    default:
        return round_to(k, dtype, kir_binary(k, op, a, b));
    }
}

/* ---- Integers ----------------------------------------------------------------------------- */

/* Divides by 1 where the divisor could trap, which already gives the remainder. */
static kir_value divide(kir_builder *k, ir_op op, weir_dtype dtype, kir_value a, kir_value b)
{
    bool is_signed = dtype_is_signed_integer(dtype);
    kir_value by_zero = kir_with(k, IR_EQ, b, 0);
    kir_value by_minus_one = is_signed ? kir_with(k, IR_EQ, b, -1) : KIR_NO_VALUE;
    kir_value traps = is_signed ? kir_binary(k, IR_OR, by_zero, by_minus_one) : by_zero;
    kir_value divisor = kir_select(k, traps, kir_bits(k, kir_type_of(k, b), 1), b);
    kir_value result = kir_binary(k, op, a, divisor);
    if (op == IR_REM)
        return result;
    if (is_signed)
        result = kir_select(k, by_minus_one, kir_unary(k, IR_NEG, a), result);
    return kir_select(k, by_zero, kir_bits(k, kir_type_of(k, result), 0), result);
}

static kir_value shift(kir_builder *k, ir_op op, weir_dtype dtype, kir_value a, kir_value b)
{
    int longest = width_of(dtype) - 1;
    kir_value count = kir_with(k, IR_AND, b, longest);
    kir_value fits = kir_binary(k, IR_EQ, count, b);
    kir_value shifted = kir_binary(k, op, a, count);
    kir_value emptied = op == IR_SHR && dtype_is_signed_integer(dtype)
                            ? kir_with(k, IR_SHR, a, longest)
                            : kir_bits(k, kir_type_of(k, a), 0);
    return kir_select(k, fits, shifted, emptied);
}

/* ---- Operations --------------------------------------------------------------------------- */

kir_value math_unary(kir_builder *k, ir_op op, weir_dtype dtype, kir_value x)
{
    switch (op) {
    case IR_COPY:
        return x;
    case IR_NEG:
    case IR_ABS:
    case IR_FLOOR:
    case IR_ROUND:
        return kir_unary(k, op, x); /* exact in the narrow types too */
    case IR_SQRT:
        return round_to(k, dtype, kir_unary(k, op, x));
    default:
        return round_to(k, dtype, transcendental(k, op, x));
    }
}

kir_value math_binary(kir_builder *k, ir_op op, weir_dtype dtype, kir_value a, kir_value b)
{
    if (dtype_is_float(dtype))
        return float_binary(k, op, dtype, a, b);
    if (op == IR_DIV || op == IR_REM)
        return divide(k, op, dtype, a, b);
    if (op == IR_SHL || op == IR_SHR)
        return shift(k, op, dtype, a, b);
    return kir_binary(k, op, a, b);
}
