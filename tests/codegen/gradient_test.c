/* Compiled gradients against the evaluator, which finite differences vouch for. */
#include "tests/codegen/kernel_check.h"

TEST(compiled_gradients_match_the_evaluator)
{
    assert_int_equal(check_gradients("cpu", 1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(compiled_gradients_match_the_evaluator)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
