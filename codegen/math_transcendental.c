/* Transcendental functions of f32 as vector polynomials; f64 goes to the C library.
 *
 * Each table is a minimax fit for relative error, lowest power first. It comes from least squares
 * on 1500 Chebyshev points, reweighted by the error until that is level (Lawson's method), with the
 * coefficients rounded to f32 one at a time and the rest fitted again. Rounding in the evaluation
 * outweighs every fit's own error. The bounds in ULP hold with and without FMA. */
#include "codegen/math_transcendental.h"

#include <assert.h>
#include <float.h>
#include <math.h>

typedef struct polynomial {
    int degree;
    float coefficients[8];
} polynomial;

/* x * numerator(x^2) / denominator(x^2), for a function that rounds to 1 beyond `limit`. */
typedef struct sigmoid_fit {
    double limit;
    polynomial numerator, denominator;
} sigmoid_fit;

/* e^r for |r| <= ln(2) / 2, within 9.3e-8. */
static const polynomial exp_fit = {
    5, {1, 0.999999702f, 0.499991477f, 0.166676491f, 0.0418981612f, 0.00828962307f}};

/* log(1 + f) = f + f^2 * this(f) for 1 + f from sqrt(1/2) to sqrt(2), within 3.1e-8. */
static const polynomial log_fit = {7,
                                   {-0.499999911f, 0.333339483f, -0.250017852f, 0.199621558f,
                                    -0.165700257f, 0.149167776f, -0.143099278f, 0.0874058157f}};

/* sin(r) = r * this(r^2) for |r| <= pi / 2, within 6.2e-9. */
static const polynomial sin_fit = {
    4, {1, -0.166666597f, 0.00833306927f, -0.000198097783f, 2.60610295e-06f}};

/* Within 2.4e-8. */
static const sigmoid_fit tanh_fit = {
    9,
    {4, {1, 0.133839816f, 0.00349896727f, 2.06596487e-05f, 1.34156419e-08f}},
    {4, {1, 0.46717304f, 0.0258901753f, 0.000329094066f, 7.80342077e-07f}},
};

/* Within 6.1e-8. */
static const sigmoid_fit erf_fit = {
    3.875,
    {5, {1.12837923f, 0.17066437f, 0.0503230132f, 0.00297558284f, 0.00027707647f, 2.32940511e-06f}},
    {5, {1, 0.484582067f, 0.106119081f, 0.0133712683f, 0.000989985769f, 4.05831888e-05f}},
};

/* atan(t) = t * this(t^2) for |t| <= tan(pi / 8), within 7.9e-13. It is evaluated in f64. */
static const double atan_fit[] = {1,
                                  -0.33333333295705003,
                                  0.19999994323672785,
                                  -0.1428542351231757,
                                  0.11104001821403188,
                                  -0.08996820864626516,
                                  0.06991128727818413,
                                  -0.03792272336701264};

/* The high parts are short enough that their products with a count of periods are exact. */
static const double LN2_HIGH = 0x1.62e4p-1, LN2_LOW = M_LN2 - 0x1.62e4p-1;
static const double PI_HIGH = 0x1.921fb54p+1, PI_LOW = 0x0.442d18469898cc5p-27;

/* Adding one of these rounds to an integer, and leaves that in the sum's lowest bits. */
static const double F32_ROUNDER = 0x1.8p23, F64_ROUNDER = 0x1.8p52;

enum { FRACTION_BITS = 23, EXPONENT_BIAS = 127 };

static kir_value like(kir_builder *k, kir_value x, double value)
{
    return kir_number(k, kir_type_of(k, x), value);
}

/* x * factor + addend */
static kir_value scale_add(kir_builder *k, kir_value x, double factor, kir_value addend)
{
    return kir_fma(k, x, like(k, x, factor), addend);
}

/* The bounds come first, which lets a NaN through. */
static kir_value clamp(kir_builder *k, kir_value x, double low, double high)
{
    x = kir_binary(k, IR_MAX, like(k, x, low), x);
    return kir_binary(k, IR_MIN, like(k, x, high), x);
}

static kir_value evaluate(kir_builder *k, const polynomial *p, kir_value x)
{
    kir_value sum = like(k, x, p->coefficients[p->degree]);
    for (int i = p->degree - 1; i >= 0; i--)
        sum = kir_fma(k, sum, x, like(k, x, p->coefficients[i]));
    return sum;
}

/* Splits x into n * ln(2) + r. Returns r, and a u32 whose low 9 bits are n + bias. */
static kir_value reduce_by_ln2(kir_builder *k, kir_value x, int bias, kir_value *out_exponent)
{
    kir_value rounder = like(k, x, F32_ROUNDER + bias);
    kir_value sum = scale_add(k, x, M_LOG2E, rounder);
    kir_value n = kir_binary(k, IR_SUB, sum, rounder);
    *out_exponent = kir_bitcast(k, sum, WEIR_U32);
    return scale_add(k, n, -LN2_LOW, scale_add(k, n, -LN2_HIGH, x));
}

/* e^r * 2^n, within 3 ULP. 2^n is applied in two halves, which reaches the subnormals and infinity.
 * At the lower clamp their exponent fields are 0, so a masked score meets no subnormal. */
static kir_value exp_f32(kir_builder *k, kir_value x)
{
    kir_value exponent;
    kir_value r = reduce_by_ln2(k, clamp(k, x, -176, 89), 2 * EXPONENT_BIAS, &exponent);
    kir_value half = kir_with(k, IR_SHL, kir_with(k, IR_SHR, exponent, 1), FRACTION_BITS);
    kir_value rest = kir_binary(k, IR_SUB, kir_with(k, IR_SHL, exponent, FRACTION_BITS), half);
    kir_value y = evaluate(k, &exp_fit, r);
    y = kir_binary(k, IR_MUL, y, kir_bitcast(k, half, WEIR_F32));
    return kir_binary(k, IR_MUL, y, kir_bitcast(k, rest, WEIR_F32));
}

/* 2^n / (2^n + e^-r), within 4 ULP. Both sides are scaled by 2^32, which keeps 2^n normal until the
 * quotient has underflowed. At the lower clamp its exponent field is 0. */
static kir_value logistic_f32(kir_builder *k, kir_value x)
{
    kir_value exponent;
    kir_value r = reduce_by_ln2(k, clamp(k, x, -110.25, 32), EXPONENT_BIAS + 32, &exponent);
    kir_value power = kir_bitcast(k, kir_with(k, IR_SHL, exponent, FRACTION_BITS), WEIR_F32);
    kir_value rest = evaluate(k, &exp_fit, kir_unary(k, IR_NEG, r));
    return kir_binary(k, IR_DIV, power, scale_add(k, rest, 0x1p32, power));
}

/* Within 6 ULP for tanh and 8 for erf. Past the limit the ratio stays fixed, so the product grows
 * beyond 1 and the clamp makes it exact. */
static kir_value sigmoid_f32(kir_builder *k, const sigmoid_fit *fit, kir_value x)
{
    kir_value square = kir_with(k, IR_MIN, kir_binary(k, IR_MUL, x, x), fit->limit * fit->limit);
    kir_value numerator = evaluate(k, &fit->numerator, square);
    kir_value ratio = kir_binary(k, IR_DIV, numerator, evaluate(k, &fit->denominator, square));
    return clamp(k, kir_binary(k, IR_MUL, x, ratio), -1, 1);
}

/* log(2^n * (1 + f)) + correction, for a finite x > 0. */
static kir_value log_of_positive(kir_builder *k, kir_value x, kir_value correction)
{
    enum { SQRT_HALF_BITS = 0x3f3504f3 };
    kir_value subnormal = kir_with(k, IR_LT, x, FLT_MIN);
    kir_value normal = kir_select(k, subnormal, kir_with(k, IR_MUL, x, 0x1p23), x);
    kir_value bits = kir_bitcast(k, normal, WEIR_I32);
    kir_value exponent =
        kir_with(k, IR_SHR, kir_with(k, IR_SUB, bits, SQRT_HALF_BITS), FRACTION_BITS);
    bits = kir_binary(k, IR_SUB, bits, kir_with(k, IR_SHL, exponent, FRACTION_BITS));
    kir_value f = kir_with(k, IR_SUB, kir_bitcast(k, bits, WEIR_F32), 1);
    kir_value n = kir_convert(k, exponent, WEIR_F32);
    n = kir_select(k, subnormal, kir_with(k, IR_SUB, n, 23), n);

    kir_value small = scale_add(k, n, LN2_LOW, correction);
    kir_value square = kir_binary(k, IR_MUL, f, f);
    small = kir_fma(k, square, evaluate(k, &log_fit, f), small);
    return scale_add(k, n, LN2_HIGH, kir_binary(k, IR_ADD, f, small));
}

/* log(x) + correction, within 2 ULP. */
static kir_value log_f32(kir_builder *k, kir_value x, kir_value correction)
{
    kir_value y = log_of_positive(k, x, correction);
    y = kir_select(k, kir_with(k, IR_LT, x, INFINITY), y, x);
    kir_value at_zero = like(k, x, -INFINITY), below_zero = like(k, x, NAN);
    kir_value outside = kir_select(k, kir_with(k, IR_EQ, x, 0), at_zero, below_zero);
    return kir_select(k, kir_with(k, IR_LE, x, 0), outside, y);
}

/* The correction makes up for what rounding 1 + x lost. */
static kir_value log1p_f32(kir_builder *k, kir_value x)
{
    kir_value sum = kir_with(k, IR_ADD, x, 1);
    kir_value lost = kir_binary(k, IR_SUB, x, kir_with(k, IR_SUB, sum, 1));
    kir_value y = log_f32(k, sum, kir_binary(k, IR_DIV, lost, sum));
    return kir_select(k, kir_with(k, IR_EQ, sum, 1), x, y);
}

/* sin(x + turn * pi) = (-1)^n sin(r), within 1 ULP for |x| <= 2^24. Near a root the reduction
 * cancels almost every bit of x, so it is done in f64. */
static kir_value shifted_sine(kir_builder *k, kir_value narrow, double turn)
{
    kir_value x = kir_convert(k, narrow, WEIR_F64);
    kir_value sum = kir_with(k, IR_ADD, scale_add(k, x, M_1_PI, like(k, x, turn)), F64_ROUNDER);
    kir_value periods = kir_with(k, IR_SUB, kir_with(k, IR_SUB, sum, F64_ROUNDER), turn);
    kir_value r = scale_add(k, periods, -PI_LOW, scale_add(k, periods, -PI_HIGH, x));
    kir_value y = kir_binary(k, IR_MUL, r, evaluate(k, &sin_fit, kir_binary(k, IR_MUL, r, r)));

    kir_value sign = kir_with(k, IR_SHL, kir_bitcast(k, sum, WEIR_U64), 63);
    kir_value bits = kir_binary(k, IR_XOR, kir_bitcast(k, y, WEIR_U64), sign);
    return kir_convert(k, kir_bitcast(k, bits, WEIR_F64), WEIR_F32);
}

/* Larger angles need hundreds of bits of pi, and are rare enough to branch for. */
static kir_value sin_or_cos_f32(kir_builder *k, ir_op op, kir_value x)
{
    kir_value near = shifted_sine(k, x, op == IR_COS ? 0.5 : 0);
    kir_value result = kir_variable(k, near);
    kir_value size = kir_unary(k, IR_ABS, x);
    kir_value is_far = kir_binary(k, IR_LT, like(k, x, 0x1p24), size);
    kir_if(k, kir_any(k, is_far));
    kir_set(k, result, kir_select(k, is_far, kir_libm(k, op, x, KIR_NO_VALUE), near));
    kir_end(k);
    return kir_get(k, result);
}

/* e^-|x| cannot overflow, so the tail keeps its relative accuracy. */
static kir_value logistic_f64(kir_builder *k, kir_value x)
{
    kir_value e = kir_libm(k, IR_EXP, kir_unary(k, IR_NEG, kir_unary(k, IR_ABS, x)), KIR_NO_VALUE);
    kir_value one = like(k, x, 1);
    kir_value numerator = kir_select(k, kir_with(k, IR_LT, x, 0), e, one);
    return kir_binary(k, IR_DIV, numerator, kir_binary(k, IR_ADD, e, one));
}

kir_value transcendental(kir_builder *k, ir_op op, kir_value x)
{
    if (kir_type_of(k, x).dtype == WEIR_F64)
        return op == IR_LOGISTIC ? logistic_f64(k, x) : kir_libm(k, op, x, KIR_NO_VALUE);
    switch (op) {
    case IR_EXP:
        return exp_f32(k, x);
    case IR_LOGISTIC:
        return logistic_f32(k, x);
    case IR_TANH:
        return sigmoid_f32(k, &tanh_fit, x);
    case IR_ERF:
        return sigmoid_f32(k, &erf_fit, x);
    case IR_LOG:
        return log_f32(k, x, like(k, x, -0.0));
    case IR_LOG1P:
        return log1p_f32(k, x);
    default:
        assert(op == IR_SIN || op == IR_COS);
        return sin_or_cos_f32(k, op, x);
    }
}

/* |x| in f64. Infinity becomes a number that dwarfs every f32, so that two of them have a ratio. */
static kir_value finite_size(kir_builder *k, kir_value x)
{
    kir_value size = kir_convert(k, kir_unary(k, IR_ABS, x), WEIR_F64);
    return kir_binary(k, IR_MIN, like(k, size, 0x1p300), size);
}

/* The angle in the first octant, reflected into place. In f64, it all but always rounds right. */
kir_value transcendental_atan2(kir_builder *k, kir_value y, kir_value x)
{
    if (kir_type_of(k, y).dtype == WEIR_F64)
        return kir_libm(k, IR_ATAN2, y, x);
    kir_value rise = finite_size(k, y), run = finite_size(k, x);
    kir_value is_steep = kir_binary(k, IR_LT, run, rise);
    kir_value low = kir_select(k, is_steep, run, rise), high = kir_select(k, is_steep, rise, run);
    high = kir_with(k, IR_ADD, high, 0x1p-300); /* for the origin */
    kir_value is_turned = kir_binary(k, IR_LT, kir_with(k, IR_MUL, high, M_SQRT2 - 1), low);
    kir_value t =
        kir_binary(k, IR_DIV, kir_select(k, is_turned, kir_binary(k, IR_SUB, low, high), low),
                   kir_select(k, is_turned, kir_binary(k, IR_ADD, low, high), high));

    kir_value square = kir_binary(k, IR_MUL, t, t),
              sum = like(k, t, atan_fit[COUNT_OF(atan_fit) - 1]);
    for (size_t i = COUNT_OF(atan_fit) - 1; i-- > 0;)
        sum = kir_fma(k, sum, square, like(k, t, atan_fit[i]));
    kir_value angle =
        kir_fma(k, t, sum, kir_select(k, is_turned, like(k, t, M_PI_4), like(k, t, 0)));
    angle = kir_select(k, is_steep, kir_binary(k, IR_SUB, like(k, t, M_PI_2), angle), angle);
    kir_value is_behind = kir_with(k, IR_LT, kir_bitcast(k, x, WEIR_I32), 0);
    angle = kir_select(k, is_behind, kir_binary(k, IR_SUB, like(k, t, M_PI), angle), angle);

    kir_value sign = kir_with(k, IR_AND, kir_bitcast(k, y, WEIR_U32), 0x1p31);
    kir_value bits = kir_bitcast(k, kir_convert(k, angle, WEIR_F32), WEIR_U32);
    return kir_bitcast(k, kir_binary(k, IR_OR, bits, sign), WEIR_F32);
}
