/* What schedules and the printer know of a CPU or GPU. */
#ifndef WEIR_CODEGEN_TARGET_H
#define WEIR_CODEGEN_TARGET_H

#include "runtime/base/status.h"
#include "runtime/format.h"

typedef struct cpu_target {
    const char *name; /* such as "x86-64-v3": the instructions it may use */
    const char *tune; /* the CPU that LLVM schedules them for */
    format_arch arch;
    uint64_t features; /* FORMAT_FEATURE_ bits */
    int vector_bytes;
    int vector_registers;
    int tile_rows, tile_vectors; /* the register tile of a matrix product */
    int64_t l2_bytes;            /* for one core */
    uint64_t extensions;         /* more bits, which a variant needs only if its code uses them */
    bool allows_bf16;            /* for the factors of f32 products */
} cpu_target;

/* The extension that KIR_DOT takes for these factors, or 0 if the target has none for them. */
uint64_t target_dot_extension(const cpu_target *target, weir_dtype factors);

enum { MAX_TARGETS = 8, MAX_ARCHITECTURES = 16, OLDEST_ARCHITECTURE = 80 };

/* All its architectures share one variant, and its kernels' text. */
typedef struct cuda_target {
    uint32_t architectures[MAX_ARCHITECTURES]; /* rising; 90 is sm_90 */
    size_t count;
    bool allows_tf32;
} cuda_target;

/* That of one variant: either of the two. */
typedef struct any_target {
    const cpu_target *cpu;
    const cuda_target *cuda;
} any_target;

/* The targets of one executable, best first. */
typedef struct target_list {
    cuda_target cuda;      /* with no architecture if there is none */
    bool has_present_gpus; /* "cuda", until target_list_add_gpus */
    cpu_target items[MAX_TARGETS];
    size_t count;
} target_list;

static inline size_t target_list_variant_count(const target_list *list)
{
    return list->count + (list->cuda.count != 0);
}

any_target target_list_variant(const target_list *list, size_t index);

/* The best instruction set that the host runs, with its tuning and cache size. */
cpu_target target_native(void);

/* The name of an instruction set, or "native". */
weir_status target_find(const char *name, cpu_target *out_target);

/* Names with commas between them. Neither their order nor a repeat matters, and "native" takes the
 * place of the plain form of its instruction set. */
weir_status target_list_parse(const char *names, target_list *out_list);

/* Adds the architectures of the GPUs that are present, and fails if there is none. */
weir_status target_list_add_gpus(target_list *list);

/* Fails, as loading their executable would, unless this machine runs one of the targets. */
weir_status target_list_check_host(const target_list *list);

format_variant target_describe(any_target target);

#endif
