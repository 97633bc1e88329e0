/* The CPU's attention kernel. */
#include "tests/codegen/attention_cases.h"

TEST(attention_is_one_kernel)
{
    CHECK_ON_CPU(whole_attention, "f32", 1e-5);
    CHECK_ON_CPU(largest_heads, "f32", 1e-5);
    CHECK_ON_CPU(rows_with_no_key, "f32", 1e-5);
}

#define ACROSS                                                                             \
    "input q: $T[h, 20, m], k: $T[h, 20, t], u: $T[h, 19, t] v = transpose(u, [0, 2, 1]) " \
    "s = mul(matmul(transpose(q, [0, 2, 1]), k), 0.125) "

TEST(operands_may_lie_either_way)
{
    static const kernel_case cases[] = {
        {"one query", ACROSS SOFTMAX MIX, "h=2 m=1 t=37", "attention"},
        {"several blocks of queries", ACROSS SOFTMAX MIX, "h=2 m=101 t=37", "attention"},
    };
    CHECK_ON_CPU(cases, "f32", 1e-5);
}

TEST(near_misses_stay_apart)
{
    CHECK_ON_CPU(near_misses, "f32", 1e-5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(attention_is_one_kernel),
        cmocka_unit_test(operands_may_lie_either_way),
        cmocka_unit_test(near_misses_stay_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
