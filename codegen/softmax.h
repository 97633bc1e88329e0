/* What every target's attention schedule must agree on: the rows that have no finite score. */
#ifndef WEIR_CODEGEN_SOFTMAX_H
#define WEIR_CODEGEN_SOFTMAX_H

#include "codegen/lower.h"

/* e^(score - highest), which is 0, not NaN, while every score is -infinity. */
kir_value softmax_weight(kir_builder *k, kir_value score, kir_value highest);

/* What a row of the result is multiplied by, given its total weight. If *out_zero_clears, a scale
 * of 0 must make the row 0 even if it holds NaN. */
kir_value softmax_scale(lowering *l, kir_value total, bool *out_zero_clears);

kir_value softmax_apply_scale(kir_builder *k, kir_value sums, kir_value scale, bool zero_clears);

#endif
