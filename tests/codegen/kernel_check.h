/* Runs a graph, with its sizes fixed and with them symbolic, against the evaluator. */
#ifndef WEIR_TESTS_CODEGEN_KERNEL_CHECK_H
#define WEIR_TESTS_CODEGEN_KERNEL_CHECK_H

#include "ir/graph.h"
#include "tests/runtime/test.h"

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

/* The graph of a case's text, which the caller frees. */
ir_graph *parse_for_type(const char *text, const char *type);

/* On "cuda", or with "cpu" on each instruction set of the host. `type` may also be "tf32". The
 * tolerance is a share of the largest finite magnitude. Failures are printed and counted. */
int check_kernels(const char *device, const kernel_case *cases, size_t count, const char *type,
                  double tolerance);

/* Compiles every `stride`th gradient case for the device, and compares it with the evaluator. */
int check_gradients(const char *device, size_t stride);

#define CHECK_ON_CPU(cases, type, tolerance) \
    assert_int_equal(check_kernels("cpu", cases, COUNT_OF(cases), type, tolerance), 0)
#define CHECK_ON_GPU(cases, type, tolerance) \
    assert_int_equal(check_kernels("cuda", cases, COUNT_OF(cases), type, tolerance), 0)

#endif
