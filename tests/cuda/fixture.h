/* Gives a test program its GPUs: the stand-ins, or the real ones if $WEIR_TEST_GPU is set.
 *
 *     cmocka_run_group_tests(tests, cuda_set_up, NULL)
 *
 * The stand-ins are an sm_80 and an sm_90, unless $WEIR_STAND_IN_DEVICES is, say, "86" or "". */
#ifndef WEIR_TESTS_CUDA_FIXTURE_H
#define WEIR_TESTS_CUDA_FIXTURE_H

#include "tests/cuda/stand_in/controls.h"
#include "tests/runtime/test.h"

/* Call it before any thread starts. */
int cuda_set_up(void **state);

bool has_real_gpu(void);

/* Skips the test on a real GPU. */
const stand_in_controls *stand_in(void);

/* A test's teardown, which undoes what it did with the controls. */
int cuda_reset(void **state);

#define CUDA_TEST(name) cmocka_unit_test_teardown(name, cuda_reset)

#endif
