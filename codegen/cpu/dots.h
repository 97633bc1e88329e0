/* A CPU's dot instructions: which a target has, and where products use them. */
#ifndef WEIR_CODEGEN_CPU_DOTS_H
#define WEIR_CODEGEN_CPU_DOTS_H

#include "codegen/target.h"
#include "ir/kernel.h"
#include "passes/optimize.h"

layout_options cpu_layout(const cpu_target *target);

/* The FORMAT_FEATURE_ bits that a kernel needs beyond those of the target's level. */
uint64_t cpu_extensions_used(const cpu_target *target, const kir_kernel *kernel);

/* One step of an anchor's sums. */
kir_value cpu_multiply_add(kir_builder *k, const ir_node *anchor, kir_value left, kir_value right,
                           kir_value sums);

/* What a profile calls an anchor's kernel: "conv", say, or "conv_int8" if it widens. */
const char *cpu_product_name(const ir_node *anchor);

#endif
