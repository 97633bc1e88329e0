/* Tests the evaluator against values worked out by hand, and against libm. */
#include "ir/eval.h"

#include "tests/ir/parse_graph.h"

#include <math.h>

typedef struct example {
    const char *expression, *expected;
    const char *a, *b, *c;
} example;

/* The graph has no inputs, and its two outputs must have the same type, dims and bits. */
static void expect_equal_outputs(ir_graph *g, const char *what)
{
    weir_tensor *out[2];
    ASSERT_OK(status_context(ir_evaluate(g, NULL, 0, out), "in %s", what));
    int rank = weir_tensor_rank(out[1]);
    bool same =
        weir_tensor_dtype(out[0]) == weir_tensor_dtype(out[1]) && weir_tensor_rank(out[0]) == rank;
    for (int axis = 0; same && axis < rank; axis++)
        same = weir_tensor_dims(out[0])[axis] == weir_tensor_dims(out[1])[axis];
    size_t bytes = weir_tensor_byte_count(out[1]);
    if (!same || (bytes && memcmp(weir_tensor_data(out[0]), weir_tensor_data(out[1]), bytes)))
        fail_msg("wrong result for %s", what);
    weir_tensor_release(out[0]);
    weir_tensor_release(out[1]);
    weir_graph_free(g);
}

/* Each example runs twice: behind copies, which nothing folds, and as the constructors fold it. */
static void expect_examples(const example *examples, size_t count)
{
    for (size_t i = 0; i < 2 * count; i++) {
        const example *e = &examples[i / 2];
        const char *hide = i % 2 ? "" : "a = copy(a) b = copy(b) c = copy(c)";
        char what[400];
        snprintf(what, sizeof what, "%s of %s", e->expression, e->a);
        expect_equal_outputs(test_parse_graph("a = %s b = %s c = %s %s y = %s output y, %s", e->a,
                                              e->b ? e->b : "a", e->c ? e->c : "a", hide,
                                              e->expression, e->expected),
                             what);
    }
}

#define EXAMPLE(...) {.expression = __VA_ARGS__}
#define EXPECT_EXAMPLES(...)                         \
    static const example examples[] = {__VA_ARGS__}; \
    expect_examples(examples, COUNT_OF(examples))

#define LOWEST "-9223372036854775808"
#define HIGHEST "9223372036854775807"

TEST(integers_wrap_and_never_trap)
{
    EXPECT_EXAMPLES(
        EXAMPLE("add(a, b)", "i8[2](-128, -2)", "i8[2](127, -1)", "i8[2](1, -1)"),
        EXAMPLE("sub(a, b)", "u16(65535)", "u16(0)", "u16(1)"),
        EXAMPLE("mul(a, a)", "i32[2](0, 9)", "i32[2](65536, -3)"),
        EXAMPLE("div(a, b)", "i64[4](-3, -3, 0, " LOWEST ")", "i64[4](-7, 7, 5, " LOWEST ")",
                "i64[4](2, -2, 0, -1)"),
        EXAMPLE("rem(a, b)", "i64[4](-1, 1, 0, 0)", "i64[4](-7, 7, 5, " LOWEST ")",
                "i64[4](2, -2, 0, -1)"),
        EXAMPLE("div(a, 2)", "u64(" HIGHEST ")", "u64(18446744073709551615)"),
        EXAMPLE("abs(a)", "i8[2](-128, 5)", "i8[2](-128, -5)"),
        EXAMPLE("neg(a)", "u8(255)", "u8(1)"),
        EXAMPLE("shl(a, b)", "i8[4](-128, 0, 0, -6)", "i8[4](1, 1, 1, -3)", "i8[4](7, 8, -1, 1)"),
        EXAMPLE("shr(a, b)", "i32[4](-4, -1, -1, 0)", "i32[4](-7, -7, -7, 7)",
                "i32[4](1, 32, -1, 64)"),
        EXAMPLE("shr(a, 63)", "u64(1)", "u64(18446744073709551615)"),
        EXAMPLE("xor(and(a, b), or(a, b))", "u8(6)", "u8(12)", "u8(10)"),
        EXAMPLE("max(a, 1)", "u64(9223372036854775808)", "u64(9223372036854775808)"),
        EXAMPLE("lt(a, b)", "bool[2](true, false)", "bool[2](0, 1)", "bool[2](1, 1)"),
        EXAMPLE("le(a, 0)", "bool[3](1, 1, 0)", "i16[3](-1, 0, 1)"));
}

TEST(floats_follow_the_stated_rules)
{
    EXPECT_EXAMPLES(
        EXAMPLE("round(a)", "f32[6](0, 2, 2, -0, -2, 3)", "f32[6](0.5, 1.5, 2.5, -0.5, -2.5, 2.6)"),
        EXAMPLE("floor(a)", "f64[2](-1, 2)", "f64[2](-0.25, 2.75)"),
        EXAMPLE("rem(a, b)", "f32[2](-1.5, 1.5)", "f32[2](-5.5, 5.5)", "f32[2](2, -2)"),
        EXAMPLE("min(a, b)", "f32[3](nan, nan, 1)", "f32[3](nan, 1, 1)", "f32[3](1, nan, 2)"),
        EXAMPLE("max(a, b)", "f32[3](nan, nan, 2)", "f32[3](nan, 1, 1)", "f32[3](1, nan, 2)"),
        EXAMPLE("eq(a, b)", "bool[2](0, 1)", "f32[2](nan, 0)", "f32[2](nan, -0)"),
        EXAMPLE("div(sub(a, b), mul(b, b))", "f32[2](1.25, inf)", "f32[2](7, 1)", "f32[2](2, 0)"),
        EXAMPLE("add(a, 1)", "f16[2](2048, 2052)", "f16[2](2048, 2050)"),
        EXAMPLE("add(a, 1)", "bf16[2](256, 260)", "bf16[2](256, 258)"),
        EXAMPLE("logistic(a)", "f32[3](0, 0.5, 1)", "f32[3](-1000, 0, 1000)"),
        EXAMPLE("pow(a, b)", "f32[2](-8, 0.5)", "f32[2](-2, 4)", "f32[2](3, -0.5)"),
        EXAMPLE("atan2(a, b)", "f64(3.141592653589793)", "f64(0)", "f64(-1)"),
        EXAMPLE("select(a, b, c)", "f16[2](1, 4)", "bool[2](1, 0)", "f16[2](1, 2)",
                "f16[2](3, 4)"));
}

TEST(casts_saturate_wrap_and_round_once)
{
    EXPECT_EXAMPLES(
        EXAMPLE("cast(a, i8)", "i8[5](0, 127, -128, -1, 1)", "f32[5](nan, 300, -inf, -1.9, 1.9)"),
        EXAMPLE("cast(a, i16)", "i16[6](0, 32767, -32768, -32767, -1, 1)",
                "f32[6](nan, 32768, -inf, -32767.5, -1.9, 1.9)"),
        EXAMPLE("cast(cast(a, i16), f32)", "f32[2](-1, 1)", "i32[2](65535, 65537)"),
        EXAMPLE("cast(a, u64)", "u64[3](0, 18446744073709551615, 10000000000000000000)",
                "f64[3](-3, 1e30, 1e19)"),
        EXAMPLE("cast(a, i64)", "i64[2](" HIGHEST ", " LOWEST ")", "f32[2](1e19, -1e19)"),
        EXAMPLE("cast(a, u8)", "u8[2](255, 1)", "i32[2](-1, 257)"),
        EXAMPLE("cast(a, bool)", "bool[3](1, 0, 1)", "f32[3](nan, -0, 0.1)"),
        EXAMPLE("cast(a, bool)", "bool(1)", "i32(256)"),
        /* 2^60 + 2^36 + 1 is just past a tie, which a double would have rounded onto. */
        EXAMPLE("cast(a, f32)", "f32(1152921642045800448)", "i64(1152921573326323713)"),
        EXAMPLE("cast(a, f64)", "f64(18446744073709551616)", "u64(18446744073709551615)"),
        EXAMPLE("cast(a, f16)", "f16[2](inf, 65504)", "f32[2](65520, 65519)"),
        EXAMPLE("bitcast(a, u32)", "u32(3212836864)", "f32(-1)"));
}

#define GRID "i32[2, 3](1, 2, 3, 4, 5, 6)"

TEST(movement_puts_each_element_in_its_place)
{
    EXPECT_EXAMPLES(
        EXAMPLE("transpose(a, [1, 0])", "i32[3, 2](1, 4, 2, 5, 3, 6)", GRID),
        EXAMPLE("reshape(transpose(a, [1, 0]), [2, 3])", "i32[2, 3](1, 4, 2, 5, 3, 6)", GRID),
        EXAMPLE("broadcast(a, [2, 2, 2])", "u8[2, 2, 2](1, 1, 2, 2, 1, 1, 2, 2)", "u8[2, 1](1, 2)"),
        EXAMPLE("slice(a, [1, 2], [2, 2], [-1, -2])", "i32[2, 2](6, 4, 3, 1)", GRID),
        EXAMPLE("slice(a, [0, 3], [2, 0], [1, 1])", "i32[2, 0]()", GRID),
        EXAMPLE("pad(a, 9, [1, 0], [0, 1])", "i32[3, 4](9, 9, 9, 9, 1, 2, 3, 9, 4, 5, 6, 9)", GRID),
        EXAMPLE("pad(a, 7, [1], [1])", "f32[2](7, 7)", "f32[0]()"),
        EXAMPLE("concat([b, a, b], 1)", "i32[2, 5](7, 1, 2, 3, 7, 8, 4, 5, 6, 8)", GRID,
                "i32[2, 1](7, 8)"),
        EXAMPLE("window(a, 0, 2, 2, 3)", "i8[2, 2](0, 3, 2, 5)", "i8[7](0, 1, 2, 3, 4, 5, 6)"),
        EXAMPLE("window(a, 1, 4, 1, 1)", "i32[2, 0, 4]()", GRID),
        EXAMPLE("add(a, iota(3))", "i64[3](5, 6, 7)", "i64[3](5, 5, 5)"));
}

TEST(indexed_ops_work_along_their_axis)
{
    EXPECT_EXAMPLES(
        EXAMPLE("gather(a, b, 1)", "i32[2, 2](3, 1, 4, 5)", GRID, "i64[2, 2](-1, 0, -3, 1)"),
        EXAMPLE("scatter(a, b, c, copy, 0)", "i8[3](1, 8, 9)", "i8[3](1, 2, 3)", "i32[3](1, 1, -1)",
                "i8[3](7, 8, 9)"),
        EXAMPLE("scatter(a, b, c, add, 0)", "i8[3](1, 17, 12)", "i8[3](1, 2, 3)",
                "i32[3](1, 1, -1)", "i8[3](7, 8, 9)"),
        EXAMPLE("reduce(a, add, [0])", "i32[3](5, 7, 9)", GRID),
        EXAMPLE("reduce(a, mul, [0, 1])", "i32(720)", GRID),
        EXAMPLE("reduce(a, min, [1])", "i16[1](32767)", "i16[1, 0]()"),
        EXAMPLE("reduce(a, max, [0])", "f32(-inf)", "f32[0]()"),
        EXAMPLE("reduce(a, min, [0])", "bool(true)", "bool[0]()"),
        EXAMPLE("reduce(a, add, [0])", "f16(2050)", "f16[3](2048, 1, 1)"),
        EXAMPLE("reduce(a, add, [0])", "f32(1)", "f32[3](1e8, 1, -1e8)"),
        EXAMPLE("argreduce(a, max, 0)", "i64(1)", "f32[4](1, 3, 3, 2)"),
        EXAMPLE("argreduce(a, max, 0, last)", "i64(2)", "f32[4](1, 3, 3, 2)"),
        EXAMPLE("argreduce(a, min, 0)", "i64(1)", "f32[4](1, nan, nan, 0)"),
        EXAMPLE("argreduce(a, min, 0, last)", "i64(2)", "f32[4](1, nan, nan, 0)"),
        EXAMPLE("argreduce(a, min, 0)", "i64(0)", "u8[0]()"),
        EXAMPLE("cumulate(a, add, 0)", "i32[2, 3](1, 2, 3, 5, 7, 9)", GRID),
        EXAMPLE("cumulate(a, add, 0)", "f16[3](2048, 2048, 2050)", "f16[3](2048, 1, 1)"));
}

#define LINE "f32[1, 4, 1](1, 2, 3, 4)"
#define TAPS "f32[2, 1, 1](10, 1)"

TEST(products_match_sums_done_by_hand)
{
    EXPECT_EXAMPLES(
        EXAMPLE("matmul(a, transpose(a, [1, 0]))", "i32[2, 2](14, 32, 32, 77)", GRID),
        EXAMPLE("matmul(a, b)", "f32[2, 1, 1](11, 39)", "f32[2, 1, 2](1, 2, 3, 4)",
                "f32[2, 2, 1](3, 4, 5, 6)"),
        EXAMPLE("matmul(a, b)", "f32[1, 2](0, 0)", "f32[1, 0]()", "f32[0, 2]()"),
        EXAMPLE("matmul(a, b, packed = 3)", "f32[1, 3](41, 52, 63)", "f32[1, 2](1, 10)",
                "f32[2, 2, 2](1, 2, 4, 5, 3, 0, 6, 0)"),
        EXAMPLE("conv(a, b)", "f32[1, 3, 1](12, 23, 34)", LINE, TAPS),
        EXAMPLE("conv(a, b, stride = [2], low = [1], high = [1])", "f32[1, 3, 1](1, 23, 40)", LINE,
                TAPS),
        EXAMPLE("conv(a, b, dilation = [2], low = [-1])", "f32[1, 1, 1](24)", LINE, TAPS),
        EXAMPLE("conv(a, b, input_dilation = [2])", "f32[1, 6, 1](10, 2, 20, 3, 30, 4)", LINE,
                TAPS),
        EXAMPLE("conv(a, b)", "i32[1, 1, 2, 1](5421, 6532)", "i32[1, 2, 3, 1](1, 2, 3, 4, 5, 6)",
                "i32[2, 2, 1, 1](1, 10, 100, 1000)"),
        EXAMPLE("conv(a, b, groups = 2)", "f32[1, 1, 4](1, 2, 30, 40)", "f32[1, 1, 2](1, 10)",
                "f32[1, 1, 4](1, 2, 3, 4)"),
        EXAMPLE("conv(a, b, groups = 2, packed = 6)", "f32[1, 1, 6](1, 2, 3, 40, 50, 60)",
                "f32[1, 1, 2](1, 10)", "f32[2, 2, 1, 1, 2](1, 2, 3, 0, 4, 5, 6, 0)"));
}

TEST(regions_run_and_give_their_sizes)
{
    static const char *const texts[] = {
        "size n = bind(copy(i32(3)), 0, 9) output iota(n), i64[3](0, 1, 2)",

        "y = if copy(bool(false)) { check bind(copy(i64(1)), 0, 1) == 0 \"not run\" yield iota(2) }"
        "else { yield iota(3) } output iota(dim(y, 0) + 1), i64[4](0, 1, 2, 3)",

        "a, b, all = loop i < 6 carry a = i32(1) carry b = i32(1) { yield b, add(a, b), a }"
        "output all, i32[6](1, 1, 2, 3, 5, 8)",

        "x, all = loop i < -2 carry x = i8[2](1, 2) { yield neg(x), x } output all, i8[0, 2]()",

        "go, x = loop i < 1000000 while go = bool(true) carry x = u8[1](1) varying [0] {"
        "  longer = concat([x, add(x, x)], 0)"
        "  yield lt(dims(i64, dim(longer, 0)), 3), longer"
        "} output concat([x, cast(dims(i64[1], iterations(x)), u8)], 0), u8[5](1, 2, 2, 4, 2)",

        "sum = loop i < 4 carry s = i64(0) {"
        "  t = loop j < i carry t = s { yield add(t, dims(i64, 10*i + j)) } yield t"
        "} output sum, i64(144)",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_equal_outputs(test_parse_graph("%s", texts[i]), texts[i]);
}

TEST(functions_match_libm)
{
    static const struct {
        const char *name;
        float (*reference)(float);
    } functions[] = {{"sqrt", sqrtf}, {"exp", expf},   {"log", logf}, {"log1p", log1pf},
                     {"sin", sinf},   {"tanh", tanhf}, {"cos", cosf}, {"erf", erff}};
    float x[] = {1e-30f, 1e-3f, 0.3f, 1, 2.5f, 20, 80};
    weir_tensor *input, *output;
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 1, (int64_t[]){COUNT_OF(x)}, x, &input));
    for (size_t f = 0; f < COUNT_OF(functions); f++) {
        ir_graph *g = test_parse_graph("input x: f32[n] output %s(x)", functions[f].name);
        ASSERT_OK(ir_evaluate(g, &input, 1, &output));
        for (size_t i = 0; i < COUNT_OF(x); i++) {
            float expected = functions[f].reference(x[i]);
            assert_true(fabsf(((float *)weir_tensor_data(output))[i] - expected) <=
                        fabsf(expected) * 0x1p-22f);
        }
        weir_tensor_release(output);
        weir_graph_free(g);
    }
    weir_tensor_release(input);
}

TEST(a_bad_run_names_its_cause_and_place)
{
    static const struct {
        const char *text;
        weir_code code;
        const char *words;
    } cases[] = {
        {"input x: i64[2] output x", WEIR_INVALID_ARGUMENT, "has 1 inputs, but was given 2"},
        {"input x: f32[2], y: i64[3] output x", WEIR_INVALID_ARGUMENT,
         "input \"x\" is i64[2], but must be f32[2]"},
        {"input x: i64[2], y: i64[2] output x", WEIR_INVALID_ARGUMENT, "but must be i64[2]"},
        {"input x: i64[n], y: i64[n] output x", WEIR_INVALID_ARGUMENT, "n is already 2"},
        {"input x: i64[m], y: i64[n] check n <= m \"{a} > {b}\" output x", WEIR_INVALID_ARGUMENT,
         "3 > 2\n  in line 1, column 35"},
        {"input x: i64[m], y: i64[n] origin \"lookup\" output gather(x, y, 0)", WEIR_OUT_OF_RANGE,
         "index 2 is out of range for an axis of size 2\n  in lookup"},
        {"input x: i64[m], y: i64[n] output scatter(x, y, y, add, 0)", WEIR_OUT_OF_RANGE,
         "index 2"},
        {"input x: i64[m], y: i64[n] output broadcast(x, [n])", WEIR_INVALID_ARGUMENT, "broadcast"},
        {"input x: i64[m], y: i64[n] output slice(x, [0], [n], [1])", WEIR_INVALID_ARGUMENT,
         "a slice reaches outside"},
        {"input x: i64[m], y: i64[n] output iota(bind(reduce(y, add, [0]), 0, 2))",
         WEIR_INVALID_ARGUMENT, "is 3, outside [0, 2]"},
    };
    int64_t data[] = {0, 1, 2};
    weir_tensor *inputs[2], *output;
    for (int64_t i = 0; i < 2; i++)
        ASSERT_OK(weir_tensor_wrap(WEIR_I64, 1, (int64_t[]){2 + i}, data, &inputs[i]));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ir_graph *g = test_parse_graph("%s", cases[i].text);
        ASSERT_FAILS(ir_evaluate(g, inputs, 2, &output), cases[i].code, cases[i].words);
        assert_null(output);
        weir_graph_free(g);
    }
    weir_tensor_release(inputs[0]);
    weir_tensor_release(inputs[1]);
}

/* ---- Large constants ---------------------------------------------------------------------- */

enum { DEPTH = 1031, COLUMNS = 1037, PANEL = 16, PANELS = 65, CHAIN = 100000 };

/* Scales and packs the transpose of unaligned weights, as a layout pass would. */
static weir_status pack_weights(void *graph)
{
    ir_graph *g = graph;
    char *weights = (char *)ARENA_ARRAY(g->shared, float, COLUMNS *DEPTH + 1) + 1;
    float scales[COLUMNS];
    for (int i = 0; i < COLUMNS * DEPTH; i++) {
        memcpy(weights + i * sizeof(float), &(float){(float)i}, sizeof(float));
        scales[i % COLUMNS] = (float)(i % COLUMNS % 5);
    }
    const ir_node *w = ir_const_borrowed(g, WEIR_F32, 2, (int64_t[]){COLUMNS, DEPTH}, weights);
    w = ir_transpose(g, w, (int[]){1, 0});
    w = ir_binary(
        g, IR_MUL, w,
        ir_broadcast(g, ir_const(g, WEIR_F32, 1, (int64_t[]){COLUMNS}, scales), 2, w->dims));
    const expr *zero = ir_size(g, 0), *added = ir_size(g, PANELS * PANEL - COLUMNS);
    w = ir_pad(g, w, ir_scalar(g, WEIR_F32, -1), (const expr *[]){zero, zero},
               (const expr *[]){zero, added});
    w = ir_reshape(g, w, 3, (const expr *[]){w->dims[0], ir_size(g, PANELS), ir_size(g, PANEL)});
    w = ir_transpose(g, w, (int[]){1, 0, 2});
    assert_true(w->constant);

    float *packed = ARENA_ARRAY(g->shared, float, PANELS *DEPTH *PANEL);
    TRY(ir_evaluate_constant(g->shared, w, packed));
    for (int i = 0; i < PANELS * DEPTH * PANEL; i++) {
        int k = i / PANEL % DEPTH, n = i / PANEL / DEPTH * PANEL + i % PANEL;
        if (packed[i] != (n < COLUMNS ? (float)((n * DEPTH + k) * (n % 5)) : -1))
            fail_msg("wrong weight at depth %d, column %d", k, n);
    }
    return NULL;
}

static weir_status evaluate_chain(void *graph)
{
    ir_graph *g = graph;
    const ir_node *ramp = ir_iota(g, ir_size(g, IR_FOLD_LIMIT + 1)), *sum = ramp;
    for (int i = 1; i < CHAIN / 10; i++)
        sum = ir_binary(g, IR_ADD, sum, ramp);
    int64_t values[IR_FOLD_LIMIT + 1];
    TRY(ir_evaluate_constant(g->shared, sum, values));
    assert_int_equal(values[7], 7 * CHAIN / 10);

    const ir_node *one = ir_copy(g, ir_integer(g, WEIR_I32, 1)), *count = one;
    for (int i = 1; i < CHAIN; i++)
        count = ir_binary(g, IR_ADD, count, one);
    ir_add_output(g, "count", count);
    weir_tensor *output;
    TRY(ir_evaluate(g, NULL, 0, &output));
    assert_int_equal(*(int32_t *)weir_tensor_data(output), CHAIN);
    weir_tensor_release(output);
    return NULL;
}

static void with_new_graph(weir_status (*body)(void *graph))
{
    ir_graph *g;
    ASSERT_OK(weir_graph_create(&g));
    ASSERT_OK(arena_guard(body, g));
    weir_graph_free(g);
}

TEST(large_weights_are_packed_exactly)
{
    with_new_graph(pack_weights);
}

TEST(a_long_chain_needs_no_stack)
{
    with_new_graph(evaluate_chain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_wrap_and_never_trap),
        cmocka_unit_test(floats_follow_the_stated_rules),
        cmocka_unit_test(casts_saturate_wrap_and_round_once),
        cmocka_unit_test(movement_puts_each_element_in_its_place),
        cmocka_unit_test(indexed_ops_work_along_their_axis),
        cmocka_unit_test(products_match_sums_done_by_hand),
        cmocka_unit_test(regions_run_and_give_their_sizes),
        cmocka_unit_test(functions_match_libm),
        cmocka_unit_test(a_bad_run_names_its_cause_and_place),
        cmocka_unit_test(large_weights_are_packed_exactly),
        cmocka_unit_test(a_long_chain_needs_no_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
