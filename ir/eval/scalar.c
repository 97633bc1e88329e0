/* Scalar arithmetic in double and in 64-bit integers. Rounding a double sum, product, quotient or
 * root to f32 gives the very f32 result, so one width serves every type. */
#include "ir/eval/scalar.h"

#include <assert.h>
#include <math.h>
#include <string.h>

scalar scalar_load(weir_dtype dtype, const void *element)
{
    if (dtype == WEIR_F32) {
        float value;
        memcpy(&value, element, sizeof value);
        return (scalar){.real = value};
    }
    if (dtype == WEIR_BOOL)
        return (scalar){.integer = *(const char *)element != 0};
    if (dtype_is_float(dtype))
        return (scalar){.real = dtype_load_double(dtype, element)};
    return (scalar){.integer = dtype_load_integer(dtype, element)};
}

void scalar_store(weir_dtype dtype, void *element, scalar value)
{
    if (dtype == WEIR_F32) {
        float narrow = (float)value.real;
        memcpy(element, &narrow, sizeof narrow);
        return;
    }
    if (dtype == WEIR_F16)
        value.integer = f16_from_float((float)value.real);
    else if (dtype == WEIR_BF16)
        value.integer = bf16_from_float((float)value.real);
    else if (dtype == WEIR_BOOL)
        value.integer = value.integer != 0;
    memcpy(element, &value, dtype_size(dtype));
}

/* Unlike nearbyint, this does not depend on the host's rounding mode. */
static double round_to_even(double x)
{
    return fabs(x - trunc(x)) == 0.5 ? 2 * round(x / 2) : round(x);
}

static double apply_to_reals(ir_op op, double a, double b)
{
    switch (op) {
    case IR_ADD:
        return a + b;
    case IR_SUB:
        return a - b;
    case IR_MUL:
        return a * b;
    case IR_DIV:
        return a / b;
    case IR_REM:
        return fmod(a, b);
    case IR_MIN:
        return isnan(a) || a < b ? a : b;
    case IR_MAX:
        return isnan(a) || a > b ? a : b;
    case IR_POW:
        return pow(a, b);
    case IR_ATAN2:
        return atan2(a, b);
    case IR_NEG:
        return -a;
    case IR_ABS:
        return fabs(a);
    case IR_FLOOR:
        return floor(a);
    case IR_ROUND:
        return round_to_even(a);
    case IR_SQRT:
        return sqrt(a);
    case IR_EXP:
        return exp(a);
    case IR_LOG:
        return log(a);
    case IR_LOG1P:
        return log1p(a);
    case IR_SIN:
        return sin(a);
    case IR_COS:
        return cos(a);
    case IR_TANH:
        return tanh(a);
    case IR_ERF:
        return erf(a);
    default:
        assert(op == IR_LOGISTIC);
        return a < 0 ? exp(a) / (1 + exp(a)) : 1 / (1 + exp(-a));
    }
}

static uint64_t divide(ir_op op, bool is_signed, uint64_t a, uint64_t b)
{
    if (b == 0)
        return 0;
    if (!is_signed)
        return op == IR_DIV ? a / b : a % b;
    if (b == UINT64_MAX) /* INT64_MIN / -1 would trap. */
        return op == IR_DIV ? -a : 0;
    return (uint64_t)(op == IR_DIV ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b);
}

static uint64_t apply_to_integers(ir_op op, bool is_signed, uint64_t a, uint64_t b)
{
    bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    uint64_t sign = is_signed && (int64_t)a < 0 ? UINT64_MAX : 0;
    switch (op) {
    case IR_ADD:
        return a + b;
    case IR_SUB:
        return a - b;
    case IR_MUL:
        return a * b;
    case IR_DIV:
    case IR_REM:
        return divide(op, is_signed, a, b);
    case IR_MIN:
        return less ? a : b;
    case IR_MAX:
        return less ? b : a;
    case IR_AND:
        return a & b;
    case IR_OR:
        return a | b;
    case IR_XOR:
        return a ^ b;
    case IR_SHL:
        return b < 64 ? a << b : 0;
    case IR_SHR:
        return b < 64 ? ((a ^ sign) >> b) ^ sign : sign;
    case IR_LT:
        return less;
    case IR_LE:
        return less || a == b;
    case IR_EQ:
        return a == b;
    case IR_NEG:
        return -a;
    default:
        assert(op == IR_ABS);
        return sign ? -a : a;
    }
}

scalar scalar_apply(ir_op op, weir_dtype dtype, scalar a, scalar b)
{
    if (!dtype_is_float(dtype))
        return (scalar){.integer =
                            (int64_t)apply_to_integers(op, dtype_is_signed_integer(dtype),
                                                       (uint64_t)a.integer, (uint64_t)b.integer)};
    switch (op) {
    case IR_LT:
        return (scalar){.integer = a.real < b.real};
    case IR_LE:
        return (scalar){.integer = a.real <= b.real};
    case IR_EQ:
        return (scalar){.integer = a.real == b.real};
    default:
        return (scalar){.real = apply_to_reals(op, a.real, b.real)};
    }
}

static int value_bits(weir_dtype dtype)
{
    return dtype == WEIR_BOOL ? 1 : 8 * (int)dtype_size(dtype) - dtype_is_signed_integer(dtype);
}

static int64_t highest_integer(weir_dtype dtype)
{
    return (int64_t)(UINT64_MAX >> (64 - value_bits(dtype)));
}

static int64_t lowest_integer(weir_dtype dtype)
{
    return dtype_is_signed_integer(dtype) ? ~highest_integer(dtype) : 0;
}

static int64_t saturate(weir_dtype dtype, double value)
{
    if (isnan(value))
        return 0;
    if (value >= ldexp(1, value_bits(dtype)))
        return highest_integer(dtype);
    if (value <= (double)lowest_integer(dtype))
        return lowest_integer(dtype);
    return value < 0 ? (int64_t)value : (int64_t)(uint64_t)value;
}

scalar scalar_cast(weir_dtype from, weir_dtype to, scalar value)
{
    if (dtype_is_float(from) == dtype_is_float(to))
        return value;
    if (to == WEIR_BOOL)
        return (scalar){.integer = value.real != 0};
    if (dtype_is_float(from))
        return (scalar){.integer = saturate(to, value.real)};

    /* A 64-bit integer that went to f32 by way of double would round twice. */
    uint64_t bits = (uint64_t)value.integer;
    if (to == WEIR_F64)
        return (scalar){.real = from == WEIR_U64 ? (double)bits : (double)value.integer};
    return (scalar){.real = from == WEIR_U64 ? (float)bits : (float)value.integer};
}

scalar scalar_identity(ir_op combine, weir_dtype dtype)
{
    if (combine == IR_ADD || combine == IR_MUL)
        return scalar_cast(WEIR_I64, dtype, (scalar){.integer = combine == IR_MUL});
    if (dtype_is_float(dtype))
        return (scalar){.real = combine == IR_MIN ? INFINITY : -INFINITY};
    return (scalar){.integer = combine == IR_MIN ? highest_integer(dtype) : lowest_integer(dtype)};
}
