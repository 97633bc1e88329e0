/* Maps, reductions, scans and scatters at sizes that reach each of their GPU schedules. */
#include "tests/codegen/kernel_check.h"
#include "tests/cuda/fixture.h"
#include "tests/cuda/runtime_samples.h"

#include <stdlib.h>

TEST(maps_put_every_element_in_place)
{
    static const kernel_case cases[] = {
        {"a partial last vector", "input x: $T[n] output y = neg(x)", "n=2051", "map"},
        {"rows that are not aligned",
         "input x: $T[n, m], b: $T[m] output y = add(x, broadcast(reshape(b, [1, m]), [n, m]))",
         "n=3 m=1027", "map"},
        {"padding within a vector", "input x: $T[n, 30] output y = pad(x, 2, [1, 1], [0, 1])",
         "n=37", "map"},
        {"a transpose", "input x: $T[n, c, h, 13] output y = transpose(x, [0, 2, 3, 1])",
         "n=2 c=35 h=11", "map"},
    };
    static const char *const types[] = {"f32", "f16", "i8", "f64"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        CHECK_ON_GPU(cases, types[i], 0);
}

TEST(narrow_types_move_as_bytes)
{
    static const kernel_case cases[] = {
        {"there and back",
         "input x: f32[n, 8] output y = cast(copy(transpose(cast(x, $T), [1, 0])), f32)", "n=40",
         NULL},
    };
    CHECK_ON_GPU(cases, "f8e4m3fn", 0);
    CHECK_ON_GPU(cases, "i4", 0);
}

#define REDUCE(op, axes) "input x: $T[a, b, c] output y = reduce(x, " op ", [" axes "])"

TEST(reductions_count_each_term_once)
{
    static const kernel_case cases[] = {
        {"short rows", REDUCE("add", "2"), "a=3 b=101 c=7", "reduce"},
        {"teams within a warp", REDUCE("add", "2"), "a=3 b=11 c=49", "reduce"},
        {"teams of several warps", REDUCE("add", "1, 2"), "a=5 b=8 c=100", "reduce"},
        {"rows too long to unroll", REDUCE("max", "2"), "a=1 b=2 c=40001", "reduce"},
        {"columns", REDUCE("add", "1"), "a=2 b=99 c=44", "reduce"},
        {"a few long columns", REDUCE("add", "0, 1"), "a=3 b=1001 c=3", "reduce"},
        {"axes that are apart", REDUCE("min", "0, 2"), "a=9 b=5 c=12", "reduce"},
        {"no terms", REDUCE("max", "2"), "a=3 b=2 c=0", NULL},
    };
    CHECK_ON_GPU(cases, "f32", 0);
    CHECK_ON_GPU(cases, "i64", 0);
}

TEST(a_long_reduction_with_few_results_is_shared_among_blocks)
{
    static const kernel_case cases[] = {
        {"of everything", "input x: $T[n] output y = reduce(x, add, [0])", "n=70001",
         "reduce reduce"},
        {"of the greatest", "input x: $T[n] output y = reduce(sub(x, 9), max, [0])", "n=70001",
         "reduce reduce"},
        {"of columns", "input x: $T[9000, 12] output y = reduce(x, add, [0])", "", "reduce reduce"},
    };
    CHECK_ON_GPU(cases, "f16", 0);
    CHECK_ON_GPU(cases, "i32", 0);
}

/* One running total in f32 for each thread would be off by more. */
TEST(long_sums_keep_their_small_terms)
{
    static const kernel_case cases[] = {
        {"tenths", "input x: $T[n, m] output y = reduce(max(min(x, 0.1), 0.1), add, [0])",
         "n=400000 m=2", NULL},
    };
    CHECK_ON_GPU(cases, "f32", 1e-5);
}

#define CENTRED                                                                             \
    "input x: $T[n, m] d = sub(x, broadcast(reshape(reduce(x, max, [1]), [n, 1]), [n, m]))" \
    "output y = mul(d, broadcast(reshape(reduce(abs(d), add, [1]), [n, 1]), [n, m]))"

TEST(rows_see_their_own_reductions)
{
    static const kernel_case cases[] = {
        {"a thread for each", CENTRED, "n=300 m=5", "rows"},
        {"in registers, with a last trip that is short", CENTRED, "n=7 m=1000", "rows"},
        {"unaligned", CENTRED, "n=3 m=2049", "rows"},
        {"too long for registers", CENTRED, "n=2 m=40000", "rows"},
        {"of bools",
         "input x: $T[n, m] p = lt(x, 3) "
         "output y = xor(p, broadcast(reshape(reduce(p, min, [1]), [n, 1]), [n, m]))",
         "n=3 m=1600", "rows"},
    };
    CHECK_ON_GPU(cases, "f32", 0);
    CHECK_ON_GPU(cases, "bf16", 0);
}

TEST(scans_carry_across_warps_and_pieces)
{
    static const kernel_case cases[] = {
        {"short lines", "input x: $T[n, m] output y = cumulate(x, add, 1)", "n=300 m=9",
         "cumulate"},
        {"long lines", "input x: $T[n, m] output y = cumulate(x, add, 1)", "n=3 m=777", "cumulate"},
        {"columns", "input x: $T[n, m] output y = cumulate(x, max, 0)", "n=300 m=3", "cumulate"},
    };
    CHECK_ON_GPU(cases, "f16", 0);
    CHECK_ON_GPU(cases, "i64", 0);
}

#define SCATTER(op, places)                                   \
    "input x: $T[n, " places "], i: i64[n, m], u: i64[n, m] " \
    "output y = scatter(x, rem(i, " places "), div(cast(u, $T), 7), " op ", 1)"

/* The sums round, so they are equal only if they were made in the same order. */
TEST(scatters_apply_their_updates_in_order)
{
    static const kernel_case cases[] = {
        {"short lines", SCATTER("copy", "5"), "n=300 m=9", "map scatter"},
        {"most places wanted many times", SCATTER("add", "40"), "n=2 m=700", "map scatter"},
        {"the last update wins", SCATTER("copy", "100"), "n=1 m=300", "map scatter"},
        {"places that share a claim", SCATTER("add", "9000"), "n=1 m=1000", "map scatter"},
    };
    CHECK_ON_GPU(cases, "f32", 0);
}

#define SORT(keys, descending, count)                                                          \
    "input x: $T[r, n], flag: bool output y = call(\"weir\", \"sort\", [" keys ", " descending \
    "], [i64[r, " count "]])"

TEST(sorting_is_stable_and_stays_on_the_gpu)
{
    static const kernel_case cases[] = {
        {"all, with NaN and infinities", SORT("div(x, rem(x, 2))", "bool(false)", "n"), "r=3 n=37",
         ""},
        {"the greatest", SORT("div(rem(x, 3), x)", "bool(true)", "5"), "r=1 n=1100", ""},
        {"as the run decides", SORT("x", "flag", "n"), "r=2 n=64", ""},
        {"one element", SORT("x", "flag", "n"), "r=2 n=1", ""},
    };
    CHECK_ON_GPU(cases, "f32", 0);
    assert_int_equal(check_kernels("cuda", cases + 2, 1, "i64", 0), 0);
}

/* The tensor between has 2^34 elements, and is never stored. */
TEST(indices_pass_32_bits)
{
    static const char text[] =
        "input x: i64[2, n] size side = 131071 * n "
        "t = reshape(transpose(reshape(iota(side * side), [side, side]), [1, 0]), [side * side]) "
        "output y = slice(t, [side * side - side - 1], [3], [1])";
    const int64_t side = 131071, last = side * side - 1;
    weir_program *program = program_on("cuda", text);
    weir_tensor *x, *y;
    ASSERT_OK(weir_tensor_create(WEIR_I64, 2, (int64_t[]){2, 1}, &x));
    ASSERT_OK(weir_call(NULL, program, &x, 1, &y, 1));
    assert_true(HOLDS(y, last - 1, side - 1, 2 * side - 1));
    weir_tensor_release(x);
    weir_tensor_release(y);
    weir_program_release(program);
}

TEST(buffers_pass_32_bits)
{
    static const kernel_case cases[] = {
        {"the far end of 4 GiB",
         "input x: f16[n, 65536], b: f16[16, 8] far = slice(x, [n - 9, 65520], [9, 16], [1, 1]) "
         "output p = matmul(far, b), s = reduce(slice(x, [0, 7], [n, 1], [1, 1]), add, [0])",
         "n=32800", NULL},
    };
    if (!getenv("WEIR_TEST_FULL"))
        skip();
    CHECK_ON_GPU(cases, "f16", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CUDA_TEST(maps_put_every_element_in_place),
        CUDA_TEST(narrow_types_move_as_bytes),
        CUDA_TEST(reductions_count_each_term_once),
        CUDA_TEST(a_long_reduction_with_few_results_is_shared_among_blocks),
        CUDA_TEST(long_sums_keep_their_small_terms),
        CUDA_TEST(rows_see_their_own_reductions),
        CUDA_TEST(scans_carry_across_warps_and_pieces),
        CUDA_TEST(scatters_apply_their_updates_in_order),
        CUDA_TEST(sorting_is_stable_and_stays_on_the_gpu),
        CUDA_TEST(indices_pass_32_bits),
        CUDA_TEST(buffers_pass_32_bits),
    };
    return cmocka_run_group_tests(tests, cuda_set_up, NULL);
}
