/* The GPU's attention kernel, thread by thread and on tensor cores. */
#include "tests/codegen/attention_cases.h"
#include "tests/cuda/fixture.h"

TEST(attention_is_one_kernel)
{
    CHECK_ON_GPU(whole_attention, "f32", 1e-5);
    CHECK_ON_GPU(whole_attention, "f16", 2e-3);
    CHECK_ON_GPU(whole_attention, "tf32", 2e-3);
}

TEST(the_largest_heads_fit)
{
    CHECK_ON_GPU(largest_heads, "f32", 1e-5);
    CHECK_ON_GPU(largest_heads, "bf16", 2e-2);
}

TEST(rows_that_see_no_key_follow_the_graph)
{
    CHECK_ON_GPU(rows_with_no_key, "f32", 1e-5);
}

TEST(near_misses_stay_apart)
{
    CHECK_ON_GPU(near_misses, "f32", 1e-5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CUDA_TEST(attention_is_one_kernel),
        CUDA_TEST(the_largest_heads_fit),
        CUDA_TEST(rows_that_see_no_key_follow_the_graph),
        CUDA_TEST(near_misses_stay_apart),
    };
    return cmocka_run_group_tests(tests, cuda_set_up, NULL);
}
