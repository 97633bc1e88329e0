/* The transforms of inputs and of results, for the points that passes/winograd.h names. */
#include "codegen/cpu/winograd_transform.h"

#include "passes/winograd.h"

static bool is_whole(const kir_builder *k, kir_value x)
{
    return kir_type_of(k, x).dtype != WEIR_F32;
}

static kir_value add_scaled(kir_builder *k, kir_value base, double factor, kir_value x)
{
    return kir_fma(k, kir_number(k, kir_type_of(k, x), factor), x, base);
}

/* Point p takes the coefficients of the polynomial whose roots are the other finite points. */
static void transform_input(kir_builder *k, const kir_value *d, kir_value *out)
{
    const double a = is_whole(k, *d) ? 1 : WINOGRAD_NEAR, b = is_whole(k, *d) ? 2 : WINOGRAD_FAR;
    for (int end = 0; end < 2; end++)
        out[end ? WINOGRAD_LARGE - 1 : 0] = add_scaled(
            k, add_scaled(k, d[4 + end], -(a * a + b * b), d[2 + end]), a * a * b * b, d[end]);
    for (int pair = 0; pair < 2; pair++) {
        double own = pair ? b : a, other = pair ? a : b;
        kir_value even = add_scaled(k, d[4], -other * other, d[2]);
        kir_value odd = add_scaled(k, d[3], -other * other, d[1]);
        out[1 + 2 * pair] = add_scaled(k, even, own, odd);
        out[2 + 2 * pair] = add_scaled(k, even, -own, odd);
    }
}

/* Output i is the sum of each point's product times the point to the power i. */
static void transform_output(kir_builder *k, const kir_value *m, kir_value *out)
{
    const double a = is_whole(k, *m) ? 1 : WINOGRAD_NEAR, b = is_whole(k, *m) ? 2 : WINOGRAD_FAR;
    kir_value last = is_whole(k, *m) ? kir_binary(k, IR_ADD, m[5], m[5]) : m[5];
    kir_value near_even = kir_binary(k, IR_ADD, m[1], m[2]),
              near_odd = kir_binary(k, IR_SUB, m[1], m[2]);
    kir_value far_even = kir_binary(k, IR_ADD, m[3], m[4]),
              far_odd = kir_binary(k, IR_SUB, m[3], m[4]);
    out[0] = kir_binary(k, IR_ADD, kir_binary(k, IR_ADD, m[0], near_even), far_even);
    out[1] = add_scaled(k, kir_with(k, IR_MUL, near_odd, a), b, far_odd);
    out[2] = add_scaled(k, kir_with(k, IR_MUL, near_even, a * a), b * b, far_even);
    out[3] = add_scaled(k, add_scaled(k, last, a * a * a, near_odd), b * b * b, far_odd);
}

static void transform_small_input(kir_builder *k, const kir_value *d, kir_value *out)
{
    out[0] = kir_binary(k, IR_SUB, d[2], d[0]);
    out[1] = kir_binary(k, IR_ADD, d[2], d[1]);
    out[2] = kir_binary(k, IR_SUB, d[2], d[1]);
    out[3] = kir_binary(k, IR_SUB, d[3], d[1]);
}

static void transform_small_output(kir_builder *k, const kir_value *m, kir_value *out)
{
    out[0] = kir_binary(k, IR_ADD, m[0], kir_binary(k, IR_ADD, m[1], m[2]));
    out[1] = kir_binary(k, IR_ADD, m[3], kir_binary(k, IR_SUB, m[1], m[2]));
}

void winograd_transform(kir_builder *k, int points, bool is_output, const kir_value *given,
                        kir_value *out)
{
    if (points == WINOGRAD_SMALL)
        (is_output ? transform_small_output : transform_small_input)(k, given, out);
    else
        (is_output ? transform_output : transform_input)(k, given, out);
}

kir_value winograd_unscale(kir_builder *k, kir_value sums, int scale)
{
    /* Newton's method gives the odd part's inverse, modulo 2^32. */
    int twos = __builtin_ctz((unsigned)scale);
    uint32_t odd = (uint32_t)scale >> twos, inverse = odd;
    while (inverse * odd != 1)
        inverse *= 2 - inverse * odd;
    return kir_with(k, IR_SHR, kir_with(k, IR_MUL, sums, (int32_t)inverse), twos);
}
