/* The part of the kernel IR that only a GPU has.
 *
 * There a kernel is the code of one thread. A tile is a block of threads, whose number is
 * KIR_FIRST_TILE and whose shared memory is KIR_SCRATCH. Lanes are registers of one thread. A
 * barrier is for every thread of the block, and a shuffle or matrix op for every thread of a warp.
 */
#ifndef WEIR_IR_KERNEL_GPU_H
#define WEIR_IR_KERNEL_GPU_H

#include "ir/kernel.h"

enum { KIR_WARP = 32 };

/* The floats that tensor cores multiply. */
typedef enum kir_format { KIR_F16, KIR_BF16, KIR_TF32 } kir_format;

static inline kir_format kir_format_of(weir_dtype dtype)
{
    return dtype == WEIR_F16 ? KIR_F16 : dtype == WEIR_BF16 ? KIR_BF16 : KIR_TF32;
}

/* Between an f32 and the bits of a format, which are a u16, or a u32 for TF32. */
kir_value kir_widen(kir_builder *k, kir_format format, kir_value bits);
kir_value kir_narrow(kir_builder *k, kir_format format, kir_value x);

kir_value kir_load_aligned(kir_builder *k, kir_type type, kir_value pointer, kir_value mask,
                           bool read_only);
void kir_store_aligned(kir_builder *k, kir_value pointer, kir_value x, kir_value mask);

/* Opens a loop over [0, count), which the GPU's compiler unrolls. */
kir_value kir_for_unrolled(kir_builder *k, int64_t count);
void kir_break_if(kir_builder *k, kir_value condition);

void kir_barrier(kir_builder *k);
kir_value kir_barrier_any(kir_builder *k, kir_value condition);
kir_value kir_shuffle(kir_builder *k, kir_value x, kir_value thread);
void kir_shared_max(kir_builder *k, kir_value pointer, kir_value x);

/* 4 or 16 aligned bytes, from global to shared memory. `is_real` may be KIR_NO_VALUE. */
void kir_copy(kir_builder *k, kir_value to, kir_value from, int bytes, kir_value is_real);
void kir_copy_commit(kir_builder *k);
void kir_copy_wait(kir_builder *k, int groups_left);

/* Four u32, of which each thread gives the address of one 16-byte row. */
kir_value kir_load_matrices(kir_builder *k, kir_value row, bool is_transposed);

/* Fragments of four u32, two u32 and four f32, for 16 rows, 8 columns and 32 bytes of depth. */
kir_value kir_mma(kir_builder *k, kir_format format, kir_value a, kir_value b, kir_value c);

typedef struct kir_block_shape {
    int thread_count, shared_bytes, buffer_count;
} kir_block_shape;

/* Ends a kernel. Being an instruction, the shape tells kernels apart as the rest of the code does.
 */
void kir_set_block_shape(kir_builder *k, kir_block_shape shape);
kir_block_shape kir_block_shape_of(const kir_kernel *kernel);

#endif
