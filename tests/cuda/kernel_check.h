/* Runs a graph on a GPU, with its sizes fixed and with them symbolic, against the evaluator. */
#ifndef WEIR_TESTS_CUDA_KERNEL_CHECK_H
#define WEIR_TESTS_CUDA_KERNEL_CHECK_H

#include "tests/cuda/fixture.h"

/* Inputs are seeded whole numbers: an i64 up to a million in size, and any other type up to 3. */
typedef struct kernel_case {
    const char *why;
    const char *text;    /* in which "$T" stands for the type under test */
    const char *sizes;   /* as "n=3 m=5" */
    const char *kernels; /* the kinds that run, in order; maps count only if one is listed */
} kernel_case;

/* Constants that follow no short pattern, for the text: `w` is $T[dims]. */
#define WEIGHTS(count, dims)                                                                      \
    " i_ = iota(" #count ") w = reshape(cast(sub(rem(rem(mul(i_, i_), 1009), 7), 3), $T), [" dims \
    "]) "

/* `type` may also be "tf32". The tolerance is a share of the largest finite magnitude. Failures are
 * printed and counted. */
int check_kernels(const kernel_case *cases, size_t count, const char *type, double tolerance);

#define CHECK_KERNELS(cases, type, tolerance) \
    assert_int_equal(check_kernels(cases, COUNT_OF(cases), type, tolerance), 0)

#endif
