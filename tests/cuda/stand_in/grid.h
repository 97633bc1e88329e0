/* Runs one launch of a kernel. Only one thread may use any of this. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_GRID_H
#define WEIR_TESTS_CUDA_STAND_IN_GRID_H

#include "tests/cuda/stand_in/gpu.h"
#include "tests/cuda/stand_in/guarded.h"

#include <stdint.h>

enum { MAX_BLOCK_THREADS = 1024 };

typedef struct {
    const gpu_kernel *kernel;
    unsigned block_count, thread_count, shared_bytes;
    const void *arguments; /* with the host's addresses */
    const span *memories;  /* the allocations that they lie in */
    size_t memory_count;
    uint64_t seed;
    bool (*is_barrier_dropped)(const gpu_kernel *kernel, int line); /* may be NULL */
} grid;

/* For each module's stand_in_attach. */
extern gpu_state gpu;

/* Gives NULL, or what the kernel did that a GPU forbids, in words that last until the next run. */
const char *grid_run(const grid *launch);

#endif
