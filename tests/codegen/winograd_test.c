/* Winograd's method beyond plain 3x3 filters, and where it must not be used. */
#include "tests/codegen/kernel_check.h"

/* Where the divisor is 0 the input is infinite or NaN, which must reach only the right outputs. */
#define POISONED(dims) \
    "input x: $T[" dims "], d: i64[" dims "] p = div(x, cast(min(abs(div(d, 500)), 1), $T))"

TEST(long_and_dilated_filters_are_close)
{
    static const kernel_case cases[] = {
        {"one dimension, eleven taps",
         POISONED("n, v, 65")
             WEIGHTS(47905, "11, 65, 67") "output y = conv(p, w, low = [5], high = [5])",
         "n=2 v=203", "winograd"},
        {"one dimension, dilated and causal",
         POISONED("n, v, 64")
             WEIGHTS(12288, "3, 64, 64") "output y = conv(p, w, dilation = [5], low = [10])",
         "n=2 v=147", "winograd"},
        {"five by five",
         POISONED("1, h, v, 32")
             WEIGHTS(25600, "5, 5, 32, 32") "output y = conv(p, w, low = [2, 2], high = [2, 1])",
         "h=11 v=13", "winograd"},
        {"seven by one",
         POISONED("1, h, v, 64")
             WEIGHTS(28672, "7, 1, 64, 64") "output y = conv(p, w, low = [3, 1], high = [3, 0])",
         "h=20 v=6", "winograd"},
        {"three by three, dilated",
         POISONED("1, h, v, 32")
             WEIGHTS(9216, "3, 3, 32, 32") "output y = conv(p, w, dilation = [2, 1], low = [2, 1], "
                                           "high = [2, 1])",
         "h=13 v=11", "winograd"},
    };
    CHECK_ON_CPU(cases, "f32", 1e-5);
}

TEST(weights_that_a_run_gives_are_transformed_then)
{
    static const kernel_case cases[] = {
        {"large patches",
         POISONED("n, h, v, 32") " input w: $T[3, 3, 32, 19] output y = conv(p, w, low = [1, 1], "
                                 "high = [1, 1])",
         "n=2 h=11 v=13", "matmul winograd"},
        {"small patches, in groups",
         "input x: $T[1, 6, 7, 64], w: $T[3, 3, 32, 32] output y = conv(x, w, groups = 2, low = "
         "[1, 1], high = [1, 1])",
         "", "matmul winograd"},
        {"weights that are not finite",
         POISONED("3, 3, 32, 16") " input u: $T[1, 12, 12, 32] output y = conv(u, p)", "",
         "matmul winograd"},
    };
    CHECK_ON_CPU(cases, "f32", 1e-5);
}

TEST(volumes_are_taken_as_images)
{
    static const kernel_case cases[] = {
        {"three by three by three",
         POISONED("n, t, h, v, 33")
             WEIGHTS(15147, "3, 3, 3, 33, 17") "output y = conv(p, w, low = [1, 1, 1], "
                                               "high = [1, 1, 1])",
         "n=2 t=3 h=9 v=6", "winograd"},
        {"strided and dilated in depth",
         POISONED("n, t, 10, 11, 32")
             WEIGHTS(9216, "2, 3, 3, 32, 16") "output y = conv(p, w, stride = [2, 1, 1], dilation "
                                              "= [3, 1, 1], low = [2, 1, 0])",
         "n=2 t=7", "winograd"},
        {"each plane alone",
         POISONED("n, t, h, v, 32") WEIGHTS(9216, "1, 3, 3, 32, 32") "output y = conv(p, w)",
         "n=2 t=3 h=8 v=9", "winograd"},
        {"across planes alone",
         POISONED("n, t, h, v, 64")
             WEIGHTS(12288, "3, 1, 1, 64, 64") "output y = conv(p, w, low = [1, 0, 0])",
         "n=2 t=7 h=3 v=5", "winograd"},
    };
    CHECK_ON_CPU(cases, "f32", 1e-5);
}

TEST(filters_that_would_not_gain_stay_exact)
{
    static const kernel_case cases[] = {
        {"two taps", "input x: $T[1, v, 64]" WEIGHTS(8192, "2, 64, 64") "output y = conv(x, w)",
         "v=200", "conv"},
        {"a narrow volume",
         "input x: $T[1, 4, 9, 9, 16]" WEIGHTS(6912, "3, 3, 3, 16, 16") "output y = conv(x, w)", "",
         "conv"},
        {"a stride",
         "input x: $T[1, v, 64]" WEIGHTS(12288, "3, 64, 64") "output y = conv(x, w, stride = [2])",
         "v=300", "conv"},
    };
    CHECK_ON_CPU(cases, "f32", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_and_dilated_filters_are_close),
        cmocka_unit_test(weights_that_a_run_gives_are_transformed_then),
        cmocka_unit_test(volumes_are_taken_as_images),
        cmocka_unit_test(filters_that_would_not_gain_stay_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
