/* Matrix products whose operands both come with the run, as a gradient's do. Sums of small whole
 * numbers are exact. */
#include "tests/codegen/kernel_check.h"

#define TRANSPOSED "input a: $T[k, m], b: $T[k, n] output y = matmul(transpose(a, [1, 0]), b)"

TEST(every_layout_and_blocking_is_exact)
{
    static const kernel_case cases[] = {
        {"transposed rows, with a part of a vector", TRANSPOSED, "m=13 k=7 n=33", "matmul"},
        {"transposed rows, in slices and blocks", TRANSPOSED, "m=401 k=530 n=35", "matmul"},
        {"no depth", TRANSPOSED, "m=9 k=0 n=40", "matmul"},
        {"several sweeps of panels", "input a: $T[m, k], b: $T[k, n] output y = neg(matmul(a, b))",
         "m=8 k=530 n=600", "matmul"},
        {"a batch, in which each fetches the next",
         "input a: $T[3, k, m], b: $T[n, 3, k] output y = matmul(transpose(a, [0, 2, 1]), "
         "transpose(b, [1, 2, 0]))",
         "m=19 k=20 n=37", "matmul"},
    };
    CHECK_ON_CPU(cases, "f32", 0);
    assert_int_equal(check_kernels("cpu", cases, 1, "f64", 0), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_layout_and_blocking_is_exact)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
