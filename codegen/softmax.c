/* The two ends of a softmax whose division waits until the values are summed. */
#include "codegen/softmax.h"

#include "codegen/math.h"
#include "passes/estimate.h"

#include <math.h>

kir_value softmax_weight(kir_builder *k, kir_value score, kir_value highest)
{
    kir_value zero = kir_bits(k, kir_type_of(k, highest), 0);
    kir_value base = kir_select(k, kir_with(k, IR_EQ, highest, -INFINITY), zero, highest);
    return math_unary(k, IR_EXP, WEIR_F32, kir_binary(k, IR_SUB, score, base));
}

/* A total is at least 1, unless it is NaN, or 0 because the row saw no key. */
kir_value softmax_scale(lowering *l, kir_value total, bool *out_zero_clears)
{
    kir_builder *k = &l->k;
    const attention_parts *parts = &l->group->attention;
    kir_type type = kir_type_of(k, total);
    kir_value zero = kir_bits(k, type, 0);
    kir_value scale = kir_binary(k, IR_DIV, kir_number(k, type, 1), total);
    /* A sum over no keys is 0. */
    kir_value counts = lower_within(l, ir_size(l->g, 0), terms_per_result(l->g, l->group->anchor));
    if (parts->clears_blind_rows)
        counts = kir_both(k, counts, kir_not(k, kir_binary(k, IR_EQ, total, zero)));
    if (parts->clears_nan)
        counts = kir_both(k, counts, kir_binary(k, IR_LT, zero, total));
    *out_zero_clears = counts;
    return counts ? kir_select(k, counts, scale, zero) : scale;
}

kir_value softmax_apply_scale(kir_builder *k, kir_value sums, kir_value scale, bool zero_clears)
{
    kir_value scaled = kir_binary(k, IR_MUL, sums, scale);
    return zero_clears ? kir_select(k, kir_with(k, IR_EQ, scale, 0), scale, scaled) : scaled;
}
