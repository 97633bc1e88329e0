/* What schedules and the printer know of a CPU. */
#ifndef WEIR_CODEGEN_TARGET_H
#define WEIR_CODEGEN_TARGET_H

#include "runtime/base/status.h"

typedef struct cpu_target {
    const char *name;  /* "x86-64", "x86-64-v3" or "x86-64-v4": the instructions it may use */
    const char *tune;  /* the CPU that LLVM schedules them for */
    uint64_t features; /* FORMAT_FEATURE_ bits */
    int vector_bytes;
    int vector_registers;
    int tile_rows, tile_vectors; /* the register tile of a matrix product */
    int64_t l1_bytes, l2_bytes;  /* data cache for one core */
} cpu_target;

/* One of those names, or "native": the best of them that the host runs, with its cache sizes. */
weir_status target_find(const char *name, cpu_target *out_target);

#endif
