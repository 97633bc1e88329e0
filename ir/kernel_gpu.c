/* Builds the instructions that only a GPU has. */
#include "ir/kernel_gpu.h"

#include <assert.h>

kir_value kir_widen(kir_builder *k, kir_format format, kir_value bits)
{
    kir_type type = kir_vector(WEIR_F32, kir_type_of(k, bits).lanes);
    return kir_emit(k, (kir_instruction){format, KIR_WIDEN, type, .a = bits});
}

kir_value kir_narrow(kir_builder *k, kir_format format, kir_value x)
{
    const kir_instruction *made = &k->kernel.code.items[x];
    if (made->op == KIR_WIDEN && made->immediate == format)
        return made->a;
    kir_type type = kir_vector(format == KIR_TF32 ? WEIR_U32 : WEIR_U16, made->type.lanes);
    return kir_emit(k, (kir_instruction){format, KIR_NARROW, type, .a = x});
}

kir_value kir_load_aligned(kir_builder *k, kir_type type, kir_value pointer, kir_value mask,
                           bool read_only)
{
    return kir_emit(
        k, (kir_instruction){read_only, KIR_LOAD, type, pointer, mask, .flags = KIR_ALIGNED});
}

void kir_store_aligned(kir_builder *k, kir_value pointer, kir_value x, kir_value mask)
{
    kir_emit(k, (kir_instruction){
                    .op = KIR_STORE, .a = pointer, .b = x, .c = mask, .flags = KIR_ALIGNED});
}

kir_value kir_for_unrolled(kir_builder *k, int64_t count)
{
    kir_value first = kir_i64(k, 0), end = kir_i64(k, count);
    return kir_emit(k, (kir_instruction){1, KIR_FOR, kir_vector(WEIR_I64, 1), first, end,
                                         .flags = KIR_UNROLLED});
}

void kir_break_if(kir_builder *k, kir_value condition)
{
    kir_if(k, condition);
    kir_emit(k, (kir_instruction){.op = KIR_BREAK});
    kir_end(k);
}

void kir_barrier(kir_builder *k)
{
    kir_emit(k, (kir_instruction){.op = KIR_BARRIER});
}

kir_value kir_barrier_any(kir_builder *k, kir_value condition)
{
    return kir_emit(k, (kir_instruction){0, KIR_BARRIER, kir_vector(WEIR_BOOL, 1), .a = condition});
}

kir_value kir_shuffle(kir_builder *k, kir_value x, kir_value thread)
{
    return kir_emit(k, (kir_instruction){0, KIR_SHUFFLE, kir_type_of(k, x), x, .b = thread});
}

void kir_shared_max(kir_builder *k, kir_value pointer, kir_value x)
{
    kir_emit(k, (kir_instruction){.op = KIR_SHARED_MAX, .a = pointer, .b = x});
}

void kir_copy(kir_builder *k, kir_value to, kir_value from, int bytes, kir_value is_real)
{
    kir_emit(k, (kir_instruction){bytes, KIR_COPY, .a = to, .b = from, .c = is_real});
}

void kir_copy_commit(kir_builder *k)
{
    kir_emit(k, (kir_instruction){.op = KIR_COPY_COMMIT});
}

void kir_copy_wait(kir_builder *k, int groups_left)
{
    kir_emit(k, (kir_instruction){groups_left, .op = KIR_COPY_WAIT});
}

kir_value kir_load_matrices(kir_builder *k, kir_value row, bool is_transposed)
{
    return kir_emit(
        k, (kir_instruction){is_transposed, KIR_LOAD_MATRICES, kir_vector(WEIR_U32, 4), .a = row});
}

kir_value kir_mma(kir_builder *k, kir_format format, kir_value a, kir_value b, kir_value c)
{
    return kir_emit(k, (kir_instruction){format, KIR_MMA, kir_type_of(k, c), a, b, .c = c});
}

void kir_set_block_shape(kir_builder *k, kir_block_shape shape)
{
    kir_type i32 = kir_vector(WEIR_I32, 1);
    kir_instruction last = {.op = KIR_BLOCK_SHAPE};
    last.a = kir_bits(k, i32, shape.thread_count);
    last.b = kir_bits(k, i32, shape.shared_bytes);
    last.c = kir_bits(k, i32, shape.buffer_count);
    kir_emit(k, last);
}

kir_block_shape kir_block_shape_of(const kir_kernel *kernel)
{
    const kir_instruction *code = kernel->code.items, *last = &code[kernel->code.count - 1];
    assert(last->op == KIR_BLOCK_SHAPE);
    return (kir_block_shape){(int)code[last->a].immediate, (int)code[last->b].immediate,
                             (int)code[last->c].immediate};
}
