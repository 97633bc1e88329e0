/* Kernels and small programs over i64 vectors, which the runtime's tests share. */
#ifndef WEIR_TESTS_RUNTIME_SAMPLES_H
#define WEIR_TESTS_RUNTIME_SAMPLES_H

#include "tests/runtime/assembler.h"
#include "tests/runtime/test.h"

/* Flops that make a launch worth sharing and worth waking threads for, whatever it really does. */
#define SAMPLE_HEAVY INT64_C(100000000)

/* Defines a kernel. In all of these, a tile is an element, and buffer 0 is the result. */
#define KERNEL(name)                                                                         \
    int32_t name(__attribute__((unused)) void *const *buffers,                               \
                 __attribute__((unused)) const int64_t *dims,                                \
                 __attribute__((unused)) int64_t first, __attribute__((unused)) int64_t end, \
                 __attribute__((unused)) void *scratch)

/* Starts from dims[0], and folds in the elements of dims[1] more buffers with sample_mix. */
KERNEL(kernel_mix);
int64_t sample_mix(int64_t sum, int64_t element);

KERNEL(kernel_copy);

/* result[i] = table[indices[i]], where the table has dims[0] elements. */
KERNEL(kernel_gather);

/* Loads a copy of the bytes. */
weir_status sample_load_bytes(const void *bytes, size_t size, weir_program **out_program);

/* Consumes the assembly, and fails the test if it does not load. */
weir_program *sample_load(assembly *a);

/* x: i64[n] gives y: i64[n], through one launch with the buffers y, x and the dims 7, 1. */
weir_program *sample_one_launch(format_kernel_function *kernel, int64_t flops);

/* Uses every table. x: i64[n] and control: i64[3] = {trip count, limit, choice} give "steps":
 *     count = 0; do { x = mix(count, x); append x; count++; } until the trip count or limit
 * and "last", which is x if choice is 0, and otherwise the constant {10, 20, 30}. */
asm_bytes sample_control_flow(int64_t flops);

/* `values` may be NULL for 0, 1, 2... */
weir_tensor *sample_vector(int64_t length, const int64_t *values);

/* Checks the tensor, and releases it. */
void sample_expect(weir_tensor *tensor, int64_t length, const int64_t *values);

weir_pool *sample_pool(int thread_count);

#endif
