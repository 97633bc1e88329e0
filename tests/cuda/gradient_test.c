/* Compiled gradients on a GPU, against the evaluator. */
#include "tests/codegen/kernel_check.h"
#include "tests/cuda/fixture.h"

#include <stdlib.h>

TEST(compiled_gradients_match_the_evaluator)
{
    assert_int_equal(check_gradients("cuda", getenv("WEIR_TEST_FULL") ? 1 : 9), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {CUDA_TEST(compiled_gradients_match_the_evaluator)};
    return cmocka_run_group_tests(tests, cuda_set_up, NULL);
}
