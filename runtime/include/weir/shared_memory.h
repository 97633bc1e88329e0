/* Tensors that several processes map at once. All of this header is in libweir_rt, and the rules at
 * the top of weir/runtime.h apply.
 *
 * The memory has no name, so it goes when its last user does, however that ends. Nothing orders one
 * process's accesses against another's: variables do so only within a process. */
#ifndef WEIR_SHARED_MEMORY_H
#define WEIR_SHARED_MEMORY_H

#include <weir/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Makes a tensor of zeros, which the child of a fork shares. It holds one file descriptor. The
 * caller releases *out_tensor. */
WEIR_API weir_status weir_tensor_create_shared(weir_dtype dtype, int rank, const int64_t *dims,
                                               weir_tensor **out_tensor);

/* What to pass to another process, as by SCM_RIGHTS; -1 unless the tensor came from this header.
 * It is the tensor's to close, and is closed on exec. */
WEIR_API int weir_tensor_descriptor(const weir_tensor *tensor);

/* Makes a tensor over the start of the memory behind `descriptor`, which stays the caller's. The
 * caller releases *out_tensor.
 *
 * Errors: WEIR_INVALID_ARGUMENT unless it is a memfd that is large enough and cannot shrink. */
WEIR_API weir_status weir_tensor_map_shared(int descriptor, weir_dtype dtype, int rank,
                                            const int64_t *dims, weir_tensor **out_tensor);

#ifdef __cplusplus
}
#endif

#endif
