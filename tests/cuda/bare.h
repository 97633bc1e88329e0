/* Uses the driver directly, on the first GPU, with kernels written by hand. */
#ifndef WEIR_TESTS_CUDA_BARE_H
#define WEIR_TESTS_CUDA_BARE_H

#include "runtime/cuda/driver.h"
#include "tests/cuda/fixture.h"

#define ASSERT_CU(call) assert_int_equal(driver.call, 0)

typedef struct {
    cu_address fault;
    uint64_t tag;
    cu_address in, out;
} bare_arguments;

/* A group's set-up, which leaves the first GPU's context current. */
int bare_set_up(void **state);

extern cu_stream bare_stream;

cu_stream bare_stream_new(void);

/* The body of a kernel, which has the u32 arrays `in`, `out` and `shared`, and its thread in `t`.
 */
cu_function bare_compile(const char *body);

/* With a copy of `contents` unless that is NULL. It is ready on return. */
cu_address bare_memory(const void *contents, size_t bytes);

/* Waits for the stream, and gives how that ended. */
cu_result bare_read(void *to, cu_address from, size_t bytes, cu_stream stream);

cu_result bare_launch(cu_function function, unsigned blocks, unsigned threads,
                      unsigned shared_bytes, cu_stream stream, cu_address in, cu_address out);

#endif
