/* A program's kernels and weights on its GPU. */
#ifndef WEIR_RUNTIME_CUDA_CODE_H
#define WEIR_RUNTIME_CUDA_CODE_H

#include "runtime/cuda/gpu.h"
#include "runtime/cuda/hooks.h"

struct cuda_code {
    gpu *gpu;
    cu_module *modules;
    size_t module_count;
    cu_function *functions; /* by kernel */
    block weights;
    uint64_t *weight_offsets; /* by buffer */
};

#endif
