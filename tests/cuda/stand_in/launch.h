/* Launches of kernels, on their own or in graphs. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_LAUNCH_H
#define WEIR_TESTS_CUDA_STAND_IN_LAUNCH_H

#include "tests/cuda/stand_in/stream.h"

typedef struct {
    cu_function function;
    unsigned block_count, thread_count, shared_bytes;
    uint64_t *words; /* a copy of the argument, from malloc */
    size_t word_count;
} launch;

/* Checks a launch against a GPU's limits, and takes its argument. */
cu_result launch_make(const cu_kernel_node *asked, launch *out_launch);

/* To a stream that is open. */
cu_result launch_push(const launch *l, cu_stream stream);

#endif
