/* Matrix products and convolutions in each tile, layout and type. The elements are small whole
 * numbers, so a sum of products in any order is exact. */
#include "tests/codegen/kernel_check.h"
#include "tests/cuda/fixture.h"

#include <stdlib.h>

static const char *const types[] = {"f32", "f16", "tf32"};

#define PLAIN "input a: $T[m, k], b: $T[k, n] output y = matmul(a, b)"
#define FLIPPED                             \
    "input a: $T[g, k, m], b: $T[g, n, k] " \
    "output y = matmul(transpose(a, [0, 2, 1]), transpose(b, [0, 2, 1]))"
#define LAYER(k, n, count)                 \
    "input a: $T[m, " #k "], r: $T[m, " #n \
    "]" WEIGHTS(count, #k ", " #n) "output y = max(add(matmul(a, w), r), 0)"

TEST(each_layout_of_the_factors_is_exact)
{
    static const kernel_case cases[] = {
        {"aligned", PLAIN, "m=40 k=520 n=48", "matmul"},
        {"a tail on every side", PLAIN, "m=19 k=131 n=35", "matmul"},
        {"both transposed", FLIPPED, "g=2 m=24 k=72 n=40", "matmul"},
        {"both transposed, unaligned", FLIPPED, "g=2 m=7 k=9 n=11", "matmul"},
        {"an empty sum", PLAIN, "m=9 k=0 n=9", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        CHECK_ON_GPU(cases, types[i], 0);
}

/* A tile is chosen by how many there would be, so these are wide and shallow. */
TEST(each_tile_is_exact)
{
    static const kernel_case cases[] = {
        {"128 by 128", LAYER(72, 120, 8640), "m=12900", "matmul"},
        {"128 by 64", LAYER(8, 56, 448), "m=14000", "matmul"},
        {"128 by 32", LAYER(8, 24, 192), "m=14000", "matmul"},
        {"64 by 64", LAYER(40, 64, 2560), "m=7000", "matmul"},
        {"32 by 32", LAYER(136, 32, 4352), "m=3000", "matmul"},
    };
    /* TF32 has the tiles of f16. */
    for (size_t i = 0; i < COUNT_OF(types) - !getenv("WEIR_TEST_FULL"); i++)
        CHECK_ON_GPU(cases, types[i], 0);
}

TEST(thin_products_are_exact)
{
    static const kernel_case cases[] = {
        {"one row", LAYER(776, 37, 28712), "m=1", "matmul"},
        {"a few rows", LAYER(100, 9, 900), "m=3", "matmul"},
        {"one row by a matrix that is an input", PLAIN, "m=1 k=300 n=44", "matmul"},
        {"one column", "input a: $T[m, 130], b: $T[130, 1] output y = matmul(a, b)", "m=33",
         "matmul"},
    };
    CHECK_ON_GPU(cases, "f32", 0);
    CHECK_ON_GPU(cases, "bf16", 0);
}

TEST(other_types_are_exact)
{
    static const kernel_case cases[] = {
        {"aligned", PLAIN, "m=40 k=264 n=48", "matmul"},
        {"both transposed", FLIPPED, "g=2 m=24 k=72 n=40", "matmul"},
    };
    static const char *const others[] = {"bf16", "f64", "i32", "i64", "i8"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        CHECK_ON_GPU(cases, others[i], 0);
}

#define IMAGE(channels) "input x: $T[n, h, v, " #channels "]"
#define PADDED "low = [1, 1], high = [1, 1]"

TEST(convolutions_are_exact)
{
    static const kernel_case cases[] = {
        {"tiles that span images",
         IMAGE(16) WEIGHTS(3456, "3, 3, 16, 24") "output y = conv(x, w, " PADDED ")", "n=2 h=7 v=9",
         "conv"},
        {"a stem",
         IMAGE(3) WEIGHTS(2499, "7, 7, 3, 17") "output y = conv(x, w, stride = [2, 2], "
                                               "low = [3, 3], high = [3, 3])",
         "n=1 h=13 v=15", "conv"},
        {"groups, dilated and cropped",
         IMAGE(24) WEIGHTS(1944, "3, 3, 8, 27") "output y = conv(x, w, groups = 3, "
                                                "dilation = [2, 1], low = [2, -1], high = [1, 1])",
         "n=1 h=8 v=7", "conv"},
        {"weights that are an input, transposed",
         IMAGE(8) ", w: $T[3, 3, 8, 16] output y = conv(x, w, input_dilation = [2, 2], " PADDED ")",
         "n=1 h=4 v=5", NULL},
        {"depthwise",
         IMAGE(24) WEIGHTS(216, "3, 3, 1, 24") "output y = conv(x, w, groups = 24, " PADDED ")",
         "n=2 h=5 v=6", "conv"},
        {"few filters", IMAGE(20) WEIGHTS(540, "3, 3, 20, 3") "output y = conv(x, w, " PADDED ")",
         "n=1 h=5 v=6", "conv"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        CHECK_ON_GPU(cases, types[i], 0);
}

TEST(tf32_rounds_only_when_asked)
{
    static const kernel_case cases[] = {
        {"factors of 13 bits",
         "input a: $T[16, 8], b: $T[8, 16] output y = matmul(copy(add(a, 4097)), b)", "", NULL},
    };
    CHECK_ON_GPU(cases, "f32", 0);
    CHECK_ON_GPU(cases, "tf32", 0x1p-10);
    assert_int_equal(check_kernels("cuda", cases, 1, "tf32", 0), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CUDA_TEST(each_layout_of_the_factors_is_exact),
        CUDA_TEST(each_tile_is_exact),
        CUDA_TEST(thin_products_are_exact),
        CUDA_TEST(other_types_are_exact),
        CUDA_TEST(convolutions_are_exact),
        CUDA_TEST(tf32_rounds_only_when_asked),
    };
    return cmocka_run_group_tests(tests, cuda_set_up, NULL);
}
