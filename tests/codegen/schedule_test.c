/* Maps and reductions at sizes that the random graphs do not reach. */
#include "ir/eval.h"
#include "runtime/loaded.h"
#include "tests/codegen/host_targets.h"
#include "tests/codegen/kernel_check.h"
#include "tests/ir/parse_graph.h"

#include <math.h>

/* Runs a graph of one f32 input, filled by `element`, and compares its f32 output. */
static void expect_close(const char *text, int rank, const int64_t *dims,
                         float (*element)(size_t i), float tolerance)
{
    ir_graph *g = test_parse_graph("%s", text);
    weir_tensor *x, *expected;
    ASSERT_OK(weir_tensor_create(WEIR_F32, rank, dims, &x));
    for (size_t i = 0; i < weir_tensor_byte_count(x) / sizeof(float); i++)
        ((float *)weir_tensor_data(x))[i] = element(i);
    ASSERT_OK(ir_evaluate(g, &x, 1, &expected));

    cpu_target targets[MAX_HOST_TARGETS];
    for (size_t t = 0, count = host_targets(targets); t < count; t++) {
        weir_program *program;
        weir_tensor *got;
        ASSERT_OK(load_for_target(g, &targets[t], &program));
        ASSERT_OK(weir_call(NULL, program, &x, 1, &got, 1));
        const float *a = weir_tensor_data(got), *b = weir_tensor_data(expected);
        for (size_t i = 0; i < weir_tensor_byte_count(expected) / sizeof(float); i++)
            if (!(fabsf(a[i] - b[i]) <= tolerance * fabsf(b[i])))
                fail_msg("%s: element %zu is %.9g, not %.9g, with %d-byte vectors", text, i, a[i],
                         b[i], targets[t].vector_bytes);
        weir_tensor_release(got);
        weir_program_release(program);
    }
    weir_tensor_release(expected);
    weir_tensor_release(x);
    weir_graph_free(g);
}

static float own_index(size_t i)
{
    return (float)i;
}

static float one_tenth(__attribute__((unused)) size_t i)
{
    return 0.1f;
}

TEST(transposes_put_every_element_in_place)
{
    static const char *const texts[] = {
        "input x: f32[2, 139, 11, 13] output y = neg(transpose(x, [0, 2, 3, 1]))",
        "input x: f32[2, 139, 11, 13] output y = transpose(x, [0, 3, 1, 2])",
        "input x: f32[n, c, h, w] output y = transpose(x, [0, 2, 3, 1])",
        "input x: f32[n, h, w, c] t = transpose(x, [0, 3, 1, 2]) output y = concat([t, neg(t)], 1)",
        "input x: f32[n,c,h,w] output y = cast(copy(transpose(cast(x, i16), [0,3,1,2])), f32)",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_close(texts[i], 4, (int64_t[]){2, 139, 11, 13}, own_index, 0);
}

/* One running total in f32 would be off by 1e-3 or more. */
TEST(long_sums_keep_their_small_terms)
{
    static const char *const texts[] = {
        "input x: f32[200000, 9] output y = reduce(x, add, [0])",
        "input x: f32[n, m] output y = reduce(x, add, [0])",
        "input x: f32[n, m] output y = reduce(x, add, [0, 1])",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_close(texts[i], 2, (int64_t[]){200000, 9}, one_tenth, 5e-5f);
}

TEST(permuted_lanes_come_from_their_places)
{
    static const kernel_case cases[] = {
        {"every other element",
         "input x: $T[n, m] output y = neg(slice(x, [0, 1], [n, m / 2], [1, 2]))", "n=2 m=75",
         NULL},
        {"backward by three",
         "input x: $T[n, 130] output y = neg(slice(x, [0, 129], [n, 44], [1, -3]))", "n=2", NULL},
        {"a channel shuffle, sliced and padded",
         "input x: $T[n, 2, 29] s = reshape(transpose(x, [0, 2, 1]), [n, 58]) "
         "output y = pad(slice(s, [0, 29], [n, 29], [1, 1]), 7, [0, 3], [0, 2])",
         "n=3", NULL},
        {"each element twice",
         "input x: $T[n, 27, 1] output y = neg(reshape(broadcast(x, [n, 27, 2]), [n, 54]))", "n=2",
         NULL},
        {"colours put last",
         "input x: $T[n, 3, w] output y = pad(transpose(x, [0, 2, 1]), 7, [0, 3, 0], [0, 2, 0])",
         "n=2 w=600", NULL},
    };
    CHECK_ON_CPU(cases, "f32", 0);
    CHECK_ON_CPU(cases, "i64", 0);
}

/* The weights are walked backward in every other step. */
TEST(a_product_in_a_loop_is_exact)
{
    static const kernel_case cases[] = {
        {"three steps",
         "input x: $T[1, 600]" WEIGHTS(
             360000,
             "600, 600") "y = loop i < 3 carry h = x { yield rem(matmul(h, w), 5) } output y",
         "", NULL},
    };
    CHECK_ON_CPU(cases, "f32", 0);
}

TEST(long_reductions_with_few_results_are_split)
{
    static const kernel_case cases[] = {
        {"of everything", "input x: $T[a, b, 300] output y = reduce(x, add, [0, 1, 2])", "a=3 b=40",
         "reduce reduce"},
        {"of each channel", "input x: $T[n, h, v, 40] output y = reduce(sub(x, 9), max, [1, 2])",
         "n=2 h=33 v=31", "reduce reduce"},
        {"of no pixels", "input x: $T[n, h, v, 40] output y = reduce(x, max, [1, 2])",
         "n=2 h=3 v=0", NULL},
        {"of one long axis", "input x: $T[9009, 12] output y = reduce(x, add, [0])", "",
         "reduce reduce"},
        {"not a prime length", "input x: $T[9001, 12] output y = reduce(x, add, [0])", "",
         "reduce"},
        {"nor many columns", "input x: $T[128, 600] output y = reduce(x, add, [0])", "", "reduce"},
        {"nor a row that a softmax may share",
         "input x: $T[1, 65536] output y = reduce(x, add, [1])", "", "reduce"},
    };
    CHECK_ON_CPU(cases, "f32", 0);
    CHECK_ON_CPU(cases, "f16", 0);
}

/* With the fewest tiles that the widest vectors give. */
static const struct {
    kernel_case layer;
    int64_t fewest_tiles;
} small_layers[] = {
    {{"few panels", "input x: $T[128, 40]" WEIGHTS(2560, "40, 64") "output y = matmul(x, w)", "",
      "matmul"},
     16},
    {{"one row of deep panels",
      "input x: $T[1, 1100]" WEIGHTS(495000, "1100, 450") "output y = matmul(x, w)", "", "matmul"},
     8},
    {{"a small image",
      "input x: $T[1, 14, 14, 32]" WEIGHTS(
          55296, "3, 3, 32, 192") "output y = conv(x, w, low = [1, 1], high = [1, 1])",
      "", "winograd"},
     9},
    {{"few lines of many channels",
      "input x: $T[1, 5, 9, 200]" WEIGHTS(
          1800, "3, 3, 1, 200") "output y = conv(x, w, low = [1, 1], high = [1, 1], groups = 200)",
      "", "depthwise"},
     20},
    {{"one line, whose last block overlaps",
      "input x: $T[1, 203, 70]" WEIGHTS(
          350, "5, 1, 70") "output y = conv(x, w, low = [2], high = [2], groups = 70)",
      "", "depthwise"},
     50},
    {{"a global pool", "input x: $T[1, 49, 1024] output y = reduce(x, add, [1])", "", "reduce"},
     16},
};

/* In the one kernel of a graph of fixed sizes. */
static int64_t count_tiles(const char *text, const cpu_target *target)
{
    ir_graph *g = parse_for_type(text, "f32");
    weir_program *program;
    ASSERT_OK(load_for_target(g, target, &program));
    const executable *e = &program->e;
    assert_int_equal(e->rows[FORMAT_LAUNCHES], 1);
    int64_t count = e->registers[e->launches[0].tile_count];
    weir_program_release(program);
    weir_graph_free(g);
    return count;
}

TEST(small_layers_have_tiles_for_many_threads)
{
    cpu_target targets[MAX_HOST_TARGETS];
    size_t target_count = host_targets(targets);
    for (size_t i = 0; i < COUNT_OF(small_layers); i++) {
        assert_int_equal(check_kernels("cpu", &small_layers[i].layer, 1, "f32", 1e-5), 0);
        for (size_t t = 0; t < target_count; t++)
            assert_in_range(count_tiles(small_layers[i].layer.text, &targets[t]),
                            small_layers[i].fewest_tiles, 1000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(transposes_put_every_element_in_place),
        cmocka_unit_test(long_sums_keep_their_small_terms),
        cmocka_unit_test(long_reductions_with_few_results_are_split),
        cmocka_unit_test(small_layers_have_tiles_for_many_threads),
        cmocka_unit_test(permuted_lanes_come_from_their_places),
        cmocka_unit_test(a_product_in_a_loop_is_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
