/* What the passes rewrite, and near misses of that, against the evaluator. */
#include "tests/codegen/kernel_check.h"

#define LAYER                                                                                    \
    "input x: $T[b, s, 8], v: $T[b, s, s], r: $T[b, 1, 8]" WEIGHTS(                              \
        64, "8, 8") "p = reshape(matmul(reshape(matmul(v, x), [b * s, 8]), w), [b, s, 8]) "      \
                    "t = transpose(abs(transpose(add(p, broadcast(r, [b, s, 8])), [1, 0, 2])), " \
                    "[1, 0, 2]) "                                                                \
                    "h = sub(add(t, x), broadcast(reshape(reduce(t, max, [2]), [b, s, 1]), [b, " \
                    "s, 8])) "
#define TOKENS(value, first, count) \
    "slice(" value ", [0, " first ", 0], [b, " count ", 8], [1, 1, 1])"

TEST(a_thin_slice_keeps_its_values)
{
    static const kernel_case cases[] = {
        {"the first token", LAYER "output y = " TOKENS("h", "0", "1"), "b=3 s=9", NULL},
        {"the last two", LAYER "output y = " TOKENS("h", "s - 2", "2"), "b=3 s=9", NULL},
        {"two different tokens",
         LAYER "output y = " TOKENS("h", "0", "1") ", z = " TOKENS("neg(p)", "1", "1"), "b=2 s=9",
         NULL},
        {"a value that is also wanted whole", LAYER "output y = " TOKENS("h", "3", "1") ", t",
         "b=2 s=9", NULL},
        {"a reduction over the tokens",
         LAYER "m = broadcast(reshape(reduce(h, add, [1]), [b, 1, 8]), [b, s, 8]) "
               "output y = " TOKENS("sub(h, m)", "0", "1"),
         "b=2 s=9", NULL},
        {"a reshape that mixes the tokens",
         LAYER
         "m = reshape(transpose(h, [0, 2, 1]), [b, s, 8]) output y = " TOKENS("neg(m)", "0", "1"),
         "b=2 s=8", NULL},
    };
    CHECK_ON_CPU(cases, "f32", 0);
}

#define PADDED(fill, low, options)                                        \
    "input x: $T[n, 4, h, v]" WEIGHTS(                                    \
        288, "3, 3, 4, 8") "p = pad(x, " fill ", " low ", [0, 0, 2, 1]) " \
                           "output y = conv(transpose(p, [0, 2, 3, 1]), w" options ")"

TEST(only_zeros_around_an_image_join_a_convolution)
{
    static const kernel_case cases[] = {
        {"zeros", PADDED("0", "[0, 0, 1, 0]", ", stride = [2, 1], low = [-2, 1]"), "n=2 h=5 v=6",
         NULL},
        {"ones", PADDED("1", "[0, 0, 1, 0]", ""), "n=1 h=3 v=4", NULL},
        {"another image", PADDED("0", "[1, 0, 1, 0]", ""), "n=1 h=3 v=4", NULL},
        {"zeros that are then spread out", PADDED("0", "[0, 0, 1, 0]", ", input_dilation = [4, 1]"),
         "n=1 h=3 v=4", NULL},
    };
    CHECK_ON_CPU(cases, "f32", 0);
}

TEST(a_channel_shuffle_keeps_its_order)
{
    static const kernel_case cases[] = {
        {"channels last",
         "input x: $T[n, h, v, 3, 5] output y = neg(reshape(transpose(x, [0, 4, 3, 1, 2]), [n, 15, "
         "h, v]))",
         "n=2 h=3 v=4", NULL},
        {"the image turned too",
         "input x: $T[n, h, h, 3, 5] output y = neg(reshape(transpose(x, [0, 4, 3, 2, 1]), [n, 15, "
         "h, h]))",
         "n=2 h=3", NULL},
    };
    CHECK_ON_CPU(cases, "f32", 0);
}

#define PLANES "input x: $T[n, h, v, 3], z: $T[a, b] t = transpose(x, [0, 3, 1, 2]) "

TEST(a_transpose_sinks_below_repeats_and_unproved_reshapes)
{
    static const kernel_case cases[] = {
        {"each pixel twice",
         PLANES "r = broadcast(reshape(t, [n, 3, h, 1, v]), [n, 3, h, 2, v]) "
                "output y = neg(reshape(r, [n, 3, 2 * h, v]))",
         "n=2 h=3 v=4 a=1 b=1", NULL},
        {"all the channels twice",
         PLANES "r = broadcast(reshape(t, [n, 1, 3, h, v]), [n, 2, 3, h, v]) "
                "output y = neg(reshape(r, [n, 6, h, v]))",
         "n=2 h=3 v=4 a=1 b=1", NULL},
        {"an image of another shape", PLANES "output y = neg(reshape(t, [n, 3, a, b]))",
         "n=2 h=3 v=4 a=6 b=2", NULL},
        {"channels that mix with the pixels", PLANES "output y = neg(reshape(t, [n, a, b]))",
         "n=2 h=3 v=4 a=4 b=9", NULL},
    };
    CHECK_ON_CPU(cases, "f32", 0);
}

#define POOL(first, second, combine)                                                               \
    "input x: $T[n, h, v, 9] output y = reduce(window(window(x, " first "), " second "), " combine \
    ")"

TEST(a_pool_may_take_one_axis_at_a_time)
{
    static const kernel_case cases[] = {
        {"a maximum", POOL("1, 5, 1, 1", "2, 5, 1, 1", "max, [4, 5]"), "n=2 h=7 v=9", NULL},
        {"a sum with strides and gaps", POOL("2, 9, 2, 1", "1, 7, 2, 2", "add, [4, 5]"),
         "n=1 h=17 v=12", NULL},
        {"two windows of one axis", POOL("1, 5, 1, 1", "1, 5, 1, 1", "add, [4, 5]"), "n=1 h=12 v=2",
         NULL},
        {"a window of the window", POOL("1, 9, 1, 1", "4, 5, 1, 1", "add, [4, 5]"), "n=1 h=12 v=2",
         NULL},
    };
    CHECK_ON_CPU(cases, "f32", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thin_slice_keeps_its_values),
        cmocka_unit_test(only_zeros_around_an_image_join_a_convolution),
        cmocka_unit_test(a_channel_shuffle_keeps_its_order),
        cmocka_unit_test(a_transpose_sinks_below_repeats_and_unproved_reshapes),
        cmocka_unit_test(a_pool_may_take_one_axis_at_a_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
