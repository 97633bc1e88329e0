/* Attention as one kernel, and the near misses that must stay several. */
#include "tests/cuda/kernel_check.h"

#define INPUTS(d, e)                                                       \
    "input q: $T[h, m, " #d "], k: $T[h, t, " #d "], v: $T[h, t, " #e "] " \
    "s = mul(matmul(q, transpose(k, [0, 2, 1])), 0.125) "

/* Query i sees keys up to i + shift, so with a negative shift the first see none. */
#define CAUSAL(shift)                                                           \
    "row = broadcast(reshape(add(iota(m), " #shift "), [1, m, 1]), [h, m, t]) " \
    "s = select(le(broadcast(reshape(iota(t), [1, 1, t]), [h, m, t]), row), s, -inf) "

#define ALONG_ROWS(value) "broadcast(reshape(" value ", [h, m, 1]), [h, m, t])"
#define POWERS "x = cast(s, f32) top = reduce(x, max, [2]) e = exp(sub(x, " ALONG_ROWS("top") ")) "
#define SOFTMAX POWERS "p = cast(div(e, " ALONG_ROWS("reduce(e, add, [2])") "), $T) "
#define ZEROS "broadcast(f32[1, 1, 1](0), [h, m, t])"
#define MIX "output y = matmul(p, v)"

TEST(attention_is_one_kernel)
{
    static const kernel_case cases[] = {
        {"several tiles of keys", INPUTS(32, 32) SOFTMAX MIX, "h=2 m=20 t=150", "attention"},
        {"one query", INPUTS(64, 64) SOFTMAX MIX, "h=2 m=1 t=67", "attention"},
        {"many queries", INPUTS(16, 16) CAUSAL(0) SOFTMAX MIX, "h=64 m=33 t=68", "attention"},
        {"odd heads", INPUTS(5, 19) SOFTMAX MIX, "h=1 m=3 t=2", "attention"},
    };
    CHECK_KERNELS(cases, "f32", 1e-5);
    CHECK_KERNELS(cases, "f16", 2e-3);
    CHECK_KERNELS(cases, "tf32", 2e-3);
}

TEST(the_largest_heads_fit)
{
    static const kernel_case cases[] = {
        {"128", INPUTS(128, 128) SOFTMAX MIX, "h=64 m=33 t=3", "attention"},
        {"128, with one query", INPUTS(128, 128) SOFTMAX MIX, "h=1 m=1 t=70", "attention"},
    };
    CHECK_KERNELS(cases, "f32", 1e-5);
    CHECK_KERNELS(cases, "bf16", 2e-2);
}

TEST(rows_that_see_no_key_follow_the_graph)
{
    static const kernel_case cases[] = {
        {"NaN", INPUTS(8, 8) CAUSAL(-2) SOFTMAX MIX, "h=1 m=5 t=70", "attention"},
        {"NaN cleared",
         INPUTS(8, 8) CAUSAL(-2) SOFTMAX
         "p = select(xor(eq(p, p), broadcast(bool[1, 1, 1](true), [h, m, t])), " ZEROS ", p)" MIX,
         "h=1 m=5 t=70", "attention"},
        {"blind rows cleared",
         INPUTS(8, 8) CAUSAL(-2) SOFTMAX "p = select(" ALONG_ROWS("eq(top, -inf)") ", " ZEROS
                                                                                   ", p)" MIX,
         "h=1 m=5 t=70", "attention"},
        {"no keys at all", INPUTS(8, 8) SOFTMAX MIX, "h=1 m=5 t=0", NULL},
    };
    CHECK_KERNELS(cases, "f32", 1e-5);
}

TEST(near_misses_stay_apart)
{
    static const kernel_case cases[] = {
        {"the weights are wanted", INPUTS(8, 8) SOFTMAX "output y = matmul(p, v), p", "h=1 m=6 t=9",
         "matmul rows matmul"},
        {"the scores are wanted", INPUTS(8, 8) SOFTMAX "output y = matmul(p, v), s", "h=1 m=6 t=9",
         "matmul rows matmul"},
        {"the weights are changed", INPUTS(8, 8) SOFTMAX "p = mul(p, p)" MIX, "h=1 m=6 t=9",
         "matmul rows matmul"},
        {"the sum is of something else",
         INPUTS(8, 8) POWERS "p = div(e, " ALONG_ROWS("reduce(abs(x), add, [2])") ")" MIX,
         "h=1 m=6 t=9", "matmul rows matmul"},
        {"the keys are reversed between",
         INPUTS(8, 8) "s = neg(slice(s, [0, 0, t - 1], [h, m, t], [1, 1, -1]))" SOFTMAX MIX,
         "h=1 m=6 t=9", "matmul rows matmul"},
    };
    CHECK_KERNELS(cases, "f32", 1e-5);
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
