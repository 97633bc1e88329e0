/* Every x86 CPU sums products of i16 in pairs. Bytes need VNNI, since pmaddubsw saturates. */
#include "codegen/cpu/dots.h"

layout_options cpu_layout(const cpu_target *target)
{
    return (layout_options){
        .vector_bytes = target->vector_bytes,
        .panel_vectors = target->tile_vectors,
        .has_pair_dots = target->arch == FORMAT_ARCH_X86_64,
        .has_byte_dots = target_dot_extension(target, WEIR_I8),
        .rounds_to_bf16 = target->allows_bf16 && target_dot_extension(target, WEIR_BF16),
    };
}

uint64_t cpu_extensions_used(const cpu_target *target, const kir_kernel *kernel)
{
    uint64_t used = 0;
    for (size_t i = 0; i < kernel->code.count; i++)
        if (kernel->code.items[i].op == KIR_DOT)
            used |= target_dot_extension(target, (weir_dtype)kernel->code.items[i].immediate);
    return used;
}

kir_value cpu_multiply_add(kir_builder *k, const ir_node *anchor, kir_value left, kir_value right,
                           kir_value sums)
{
    return anchor->product.widens ? kir_dot(k, anchor->inputs[1]->dtype, left, right, sums)
                                  : kir_fma(k, left, right, sums);
}

const char *cpu_product_name(const ir_node *anchor)
{
    static const char *const names[][4] = {
        {"matmul", "matmul_int8", "matmul_int16", "matmul_bf16"},
        {"conv", "conv_int8", "conv_int16", "conv_bf16"},
        {"depthwise", "depthwise_int8", "depthwise_int16", NULL},
    };
    if (anchor->product.codes.bits)
        return anchor->product.codes.bits == 4 ? "matmul_w4" : "matmul_w8";
    weir_dtype left = anchor->inputs[0]->dtype;
    int kind = anchor->op == IR_MATMUL ? 0 : anchor->product.panel ? 1 : 2;
    return names[kind][!anchor->product.widens ? 0
                       : left == WEIR_U8       ? 1
                       : left == WEIR_I16      ? 2
                                               : 3];
}
