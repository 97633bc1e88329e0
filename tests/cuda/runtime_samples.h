/* Small programs and tensors of i64 for the tests of the CUDA runtime. */
#ifndef WEIR_TESTS_CUDA_RUNTIME_SAMPLES_H
#define WEIR_TESTS_CUDA_RUNTIME_SAMPLES_H

#include "tests/cuda/fixture.h"

#include <weir/compile.h>
#include <weir/engine.h>

/* Of IR text with no version line. `target` may be NULL. */
weir_status compile_text(const char *text, const char *device, const char *target,
                         weir_program **out_program);
weir_program *program_on(const char *device, const char *text);

/* Takes x: i64[n] through three running sums, which no one kernel can do. */
extern const char sums_text[];

/* For a group of tests: cuda_set_up, and `sums_program` on the first GPU. */
extern weir_program *sums_program;
int sums_set_up(void **state);
int sums_tear_down(void **state);

/* start, start + 1, ... */
weir_tensor *ramp_on(const char *device, int64_t start, int64_t length);

weir_tensor *scalar_of(int64_t value);

/* These take a tensor on any device. The first says whether it is the sums of that ramp. */
bool is_sums_of_ramp(const weir_tensor *y, int64_t start, int64_t length);
bool holds(const weir_tensor *y, size_t count, const int64_t *elements);
#define HOLDS(y, ...) holds(y, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* A call waits for the GPU itself, and a submitted run is called back, so tests try both. */
typedef enum { BY_CALL, BY_SUBMIT, WAY_COUNT } way;

weir_status run_by(way how, weir_program *program, weir_tensor *const *inputs,
                   weir_tensor **outputs);

/* Runs a program of sums_text on a ramp, and says whether its result was right. */
weir_status try_sums(way how, weir_program *sums, const char *device, int64_t start, int64_t length,
                     bool *out_is_right);
void assert_sums(way how, weir_program *sums, const char *device, int64_t start, int64_t length);

/* "cuda:1", or skips the test. */
const char *second_gpu(void);

#endif
