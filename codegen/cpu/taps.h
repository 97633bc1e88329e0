/* Finds the input pixel under each tap of a convolution. */
#ifndef WEIR_CODEGEN_CPU_TAPS_H
#define WEIR_CODEGEN_CPU_TAPS_H

#include "codegen/cpu/loops.h"

typedef struct conv_tap {
    const expr *number;  /* row-major among the taps walked */
    const expr *offset;  /* of the pixel's first channel in the input */
    kir_value is_inside; /* false in the padding; KIR_NO_VALUE if it is never there */
} conv_tap;

typedef void tap_body(cpu_kernel *c, const conv_tap *tap, void *context);

/* Walks the taps of the first `axis_count` spatial axes, for the output pixel whose batch and
 * spatial indices are `pixel`. Along the other axes it stays at the input's start. */
void cpu_for_each_tap(cpu_kernel *c, const ir_node *conv, const expr *const *pixel, int axis_count,
                      tap_body *body, void *context);

int64_t cpu_tap_count(const ir_node *conv, int axis_count);

#endif
