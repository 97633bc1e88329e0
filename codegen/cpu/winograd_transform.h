/* Winograd's transforms along one axis. */
#ifndef WEIR_CODEGEN_CPU_WINOGRAD_TRANSFORM_H
#define WEIR_CODEGEN_CPU_WINOGRAD_TRANSFORM_H

#include "ir/kernel.h"

/* Takes a vector for each point, and gives as many, or two fewer if `is_output`. */
void winograd_transform(kir_builder *k, int points, bool is_output, const kir_value *given,
                        kir_value *out);

/* Divides i32 that are multiples of `scale`, though they may have wrapped. */
kir_value winograd_unscale(kir_builder *k, kir_value sums, int scale);

#endif
