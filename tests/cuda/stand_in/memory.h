/* Device memory, at addresses that the host cannot touch. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_MEMORY_H
#define WEIR_TESTS_CUDA_STAND_IN_MEMORY_H

#include "tests/cuda/stand_in/guarded.h"
#include "tests/cuda/stand_in/stream.h"

/* For the next work of `stream`: where `bytes` at an address of `owner`, or of pinned memory,
 * really are, and the whole allocation. That must be sure to exist from before the work until after
 * it. */
cu_result memory_use(cu_address address, size_t bytes, cu_context owner, cu_stream stream,
                     char **out_bytes, span *out_allocation);

#endif
