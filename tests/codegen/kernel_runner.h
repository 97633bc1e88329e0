/* Compiles hand-built kernels and calls them, without the runtime's loader. */
#ifndef WEIR_TESTS_CODEGEN_KERNEL_RUNNER_H
#define WEIR_TESTS_CODEGEN_KERNEL_RUNNER_H

#include "codegen/cpu/machine_code.h"
#include "tests/codegen/host_targets.h"
#include "tests/runtime/test.h"

/* A test whose *state is an arena. */
#define ARENA_TEST(name) cmocka_unit_test_setup_teardown(name, open_test_arena, close_test_arena)
int open_test_arena(void **state);
int close_test_arena(void **state);

/* Valid until `a` is freed. */
format_kernel_function **load_kernels(arena *a, const cpu_target *target, const kir_kernel *kernels,
                                      size_t count);
format_kernel_function *load_kernel(const kir_builder *k, const cpu_target *target);

/* Runs tiles [0, tile_count) of a kernel with no dims, which must not fault. */
void call_kernel(format_kernel_function *kernel, void *const *buffers, int64_t tile_count);

/* Opens a loop over the call's tiles. */
kir_value for_each_tile(kir_builder *k, int step);

/* Elements from `index` of a buffer, converted between memory and registers. */
kir_value load_elements(kir_builder *k, int slot, weir_dtype dtype, int lanes, kir_value index);
void store_elements(kir_builder *k, int slot, weir_dtype dtype, kir_value index, kir_value x);

#endif
