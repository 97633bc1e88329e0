/* Tests the public builder: what each call computes, and what misuse reports. */
#include "ir/eval.h"
#include "tests/runtime/test.h"

#include <math.h>
#include <stdlib.h>
#include <weir/graph.h>

/* A graph whose one input is given the rows (1, 2, 3) and (4, 5, 6). */
static weir_value start(weir_graph **out_graph)
{
    ASSERT_OK(weir_graph_create(out_graph));
    return weir_input(*out_graph, "x", WEIR_F32, 2, (weir_dim[]){{.name = "rows"}, {.size = 3}});
}

static void expect_result(weir_graph *g, weir_value y, int rank, const float *expected,
                          size_t count)
{
    weir_output(g, "y", weir_cast(g, y, WEIR_F32));
    ASSERT_OK(weir_graph_status(g));
    weir_tensor *input, *output;
    float data[] = {1, 2, 3, 4, 5, 6};
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 2, (int64_t[]){2, 3}, data, &input));
    ASSERT_OK(ir_evaluate(g, &input, 1, &output));
    assert_int_equal(weir_tensor_rank(output), rank);
    assert_int_equal(weir_tensor_byte_count(output), count * sizeof(float));
    for (size_t i = 0; i < count; i++)
        assert_true(fabsf(((float *)weir_tensor_data(output))[i] - expected[i]) < 1e-5f);
    weir_tensor_release(input);
    weir_tensor_release(output);
    weir_graph_free(g);
}

static void expect_error(weir_graph *g, weir_value y, const char *words)
{
    assert_null(y);
    assert_null(weir_scalar(g, WEIR_F32, 1));
    ASSERT_FAILS(weir_graph_status(g), WEIR_INVALID_ARGUMENT, words);
    char *text;
    ASSERT_FAILS(weir_graph_print(g, &text), WEIR_INVALID_ARGUMENT, words);
    assert_null(text);
    weir_graph_free(g);
}

/* These use the caller's `g` and `x`, which they make anew. */
#define EXPECT(value, rank, ...) \
    (x = start(&g),              \
     expect_result(g, value, rank, (float[]){__VA_ARGS__}, COUNT_OF(((float[]){__VA_ARGS__}))))
#define EXPECT_ERROR(value, words) (x = start(&g), expect_error(g, value, words))

static weir_value vector(weir_graph *g)
{
    return weir_constant(g, WEIR_F32, 1, (int64_t[]){3}, (float[]){10, 20, 30});
}

static weir_value as_image(weir_graph *g, weir_value x)
{
    return weir_reshape(g, x, 3, (weir_dim[]){{.size = 1}, {.size = 1}, {.size = -1}});
}

TEST(each_call_computes_what_numpy_does)
{
    weir_graph *g;
    weir_value x;
    EXPECT(weir_binary(g, WEIR_SUB, vector(g), x), 2, 9, 18, 27, 6, 15, 24);
    EXPECT(weir_select(g, weir_binary(g, WEIR_LT, x, weir_scalar(g, WEIR_F32, 3)), x, vector(g)), 2,
           1, 2, 30, 10, 20, 30);
    EXPECT(weir_transpose(g, x, (int[]){-1, 0}, 2), 2, 1, 4, 2, 5, 3, 6);
    EXPECT(weir_slice(g, weir_reshape(g, x, 2, (weir_dim[]){{.size = -1}, {.name = "rows"}}), 0, 1,
                      2, 1),
           2, 3, 4);
    EXPECT(weir_slice(g, x, 0, -1, INT64_MAX, 1), 2, 4, 5, 6);
    EXPECT(weir_slice(g, x, 0, INT64_MAX, INT64_MIN, -1), 2, 4, 5, 6, 1, 2, 3);
    EXPECT(weir_slice(g, x, -1, 7, -9, -2), 2, 3, 1, 6, 4);
    EXPECT(weir_slice(g, x, 0, -9, 9, INT64_MAX), 2, 1, 2, 3);
    EXPECT(weir_concat(g, (weir_value[]){x, weir_slice(g, x, 1, 2, 1, 1), x}, 3, -1), 2, 1, 2, 3, 1,
           2, 3, 4, 5, 6, 4, 5, 6);
    EXPECT(weir_gather(g, x, weir_scalar(g, WEIR_I64, -1), 1), 1, 3, 6);
    EXPECT(weir_reduce(g, WEIR_REDUCE_SUM, x, (int[]){-1}, 1, true), 2, 6, 15);
    EXPECT(weir_reduce(g, WEIR_REDUCE_MEAN, x, (int[]){0}, 1, false), 1, 2.5f, 3.5f, 4.5f);
    EXPECT(weir_reduce(g, WEIR_REDUCE_PRODUCT, x, (int[]){1, 0}, 2, false), 0, 720);
    EXPECT(weir_reduce(g, WEIR_REDUCE_MIN, x, (int[]){1}, 1, false), 1, 1, 4);
    EXPECT(weir_reduce(g, WEIR_REDUCE_MAX, x, (int[]){1}, 1, false), 1, 3, 6);
    EXPECT(weir_softmax(g, weir_unary(g, WEIR_LOG, x), -2), 2, 0.2f, 2 / 7.f, 1 / 3.f, 0.8f,
           5 / 7.f, 2 / 3.f);
    EXPECT(weir_layer_norm(g, x, NULL, vector(g), -1, 1 / 3.), 2, 9, 20, 31, 9, 20, 31);
    EXPECT(weir_matmul(g, x, vector(g)), 1, 140, 320);
    EXPECT(weir_conv(g, as_image(g, x), as_image(g, vector(g)), NULL, NULL, NULL, 1), 3, 140, 200,
           260, 320);
    EXPECT(weir_conv(g, as_image(g, x), as_image(g, vector(g)), (int64_t[]){3}, (int64_t[]){2},
                     (int64_t[]){2, 0}, 1),
           3, 110, 280);
}

TEST(each_operation_has_its_own_meaning)
{
    const double a = 0.625,
                 unary[] = {[WEIR_NEG] = -a,         [WEIR_ABS] = a,
                            [WEIR_RELU] = a,         [WEIR_FLOOR] = 0,
                            [WEIR_ROUND] = 1,        [WEIR_SQRT] = sqrt(a),
                            [WEIR_EXP] = exp(a),     [WEIR_LOG] = log(a),
                            [WEIR_LOG1P] = log1p(a), [WEIR_SIN] = sin(a),
                            [WEIR_COS] = cos(a),     [WEIR_TANH] = tanh(a),
                            [WEIR_ERF] = erf(a),     [WEIR_LOGISTIC] = 1 / (1 + exp(-a))};
    const double binary[] = {[WEIR_ADD] = 17, [WEIR_SUB] = 11,   [WEIR_MUL] = 42,
                             [WEIR_DIV] = 4,  [WEIR_REM] = 2,    [WEIR_MIN] = 3,
                             [WEIR_MAX] = 14, [WEIR_POW] = 2744, [WEIR_AND] = 2,
                             [WEIR_OR] = 15,  [WEIR_XOR] = 13,   [WEIR_SHL] = 112,
                             [WEIR_SHR] = 1,  [WEIR_EQ] = 0,     [WEIR_ATAN2] = atan2(14, 3)};
    weir_graph *g;
    for (weir_unary_op op = WEIR_NEG; op <= WEIR_LOGISTIC; op++) {
        start(&g);
        weir_value x = weir_scalar(g, op == WEIR_NOT ? WEIR_BOOL : WEIR_F64, a);
        expect_result(g, weir_unary(g, op, x), 0, &(float){(float)unary[op]}, 1);
    }
    for (weir_binary_op op = WEIR_ADD; op <= WEIR_EQ; op++) {
        start(&g);
        weir_dtype dtype = op == WEIR_POW || op == WEIR_ATAN2 ? WEIR_F32 : WEIR_I32;
        weir_value y = weir_binary(g, op, weir_scalar(g, dtype, 14), weir_scalar(g, dtype, 3));
        expect_result(g, y, 0, &(float){(float)binary[op]}, 1);
    }
    weir_value x;
    EXPECT(weir_binary(g, WEIR_LE, x, weir_scalar(g, WEIR_F32, 2)), 2, 1, 1, 0, 0, 0, 0);
    EXPECT(weir_binary(g, WEIR_EQ, x, weir_scalar(g, WEIR_F32, 2)), 2, 0, 1, 0, 0, 0, 0);
    EXPECT(weir_unary(g, WEIR_RELU, weir_unary(g, WEIR_NEG, x)), 2, 0, 0, 0, 0, 0, 0);
}

TEST(a_value_tells_its_type)
{
    weir_graph *g;
    weir_value x = start(&g);
    assert_int_equal(weir_value_dtype(x), WEIR_F32);
    assert_int_equal(weir_value_rank(x), 2);
    assert_int_equal(weir_value_dim(x, 0), -1);
    assert_int_equal(weir_value_dim(x, -1), 3);
    assert_int_equal(weir_value_dim(x, 2), -1);
    assert_int_equal(weir_value_dtype(NULL) + weir_value_rank(NULL), 0);
    assert_int_equal(weir_value_dim(NULL, 0), -1);
    weir_graph_free(g);
}

TEST(misuse_is_an_error_that_sticks)
{
    weir_graph *g, *other;
    weir_value x, foreign = start(&other);
    const int64_t huge = INT64_MAX;
    EXPECT_ERROR(weir_matmul(g, x, NULL), "operand 2 is NULL\n  in weir_matmul");
    EXPECT_ERROR(weir_matmul(g, foreign, x), "operand 1 belongs to another graph");
    EXPECT_ERROR(weir_layer_norm(g, x, foreign, NULL, 1, 0), "operand 2 belongs to another graph");
    EXPECT_ERROR(weir_unary(g, WEIR_EXP, weir_unary(g, 99, x)), "99 is not a weir_unary_op");
    EXPECT_ERROR(weir_binary(g, 0, x, x), "0 is not a weir_binary_op");
    EXPECT_ERROR(weir_reduce(g, -1, x, NULL, 0, false), "-1 is not a weir_reduce_op");
    EXPECT_ERROR(weir_cast(g, x, 8), "8 is not an element type");
    EXPECT_ERROR(weir_scalar(g, 0, 1), "0 is not an element type");
    EXPECT_ERROR(weir_binary(g, WEIR_ADD, x, weir_scalar(g, WEIR_I32, 1)), "i32[]");
    EXPECT_ERROR(weir_input(g, NULL, WEIR_F32, 0, NULL), "the name is NULL");
    EXPECT_ERROR(weir_input(g, "y", WEIR_F32, 1, NULL), "the array of dims is NULL");
    EXPECT_ERROR(weir_input(g, "y", WEIR_F32, 1, &(weir_dim){.size = -1}), "-1");
    EXPECT_ERROR(weir_constant(g, WEIR_F32, 0, NULL, NULL), "the data is NULL");
    EXPECT_ERROR(weir_constant(g, WEIR_BOOL, 0, NULL, "\2"), "neither 0 nor 1");
    EXPECT_ERROR(weir_reshape(g, x, 1, &(weir_dim){.name = "columns"}), "size named \"columns\"");
    EXPECT_ERROR(weir_reshape(g, x, 2, (weir_dim[]){{.size = -1}, {.size = -1}}), "only one");
    EXPECT_ERROR(weir_transpose(g, x, (int[]){0}, 1), "a list of 1 axes");
    EXPECT_ERROR(weir_transpose(g, x, (int[]){0, -2}, 2), "transpose");
    EXPECT_ERROR(weir_slice(g, x, 0, 0, 1, 0), "cannot be 0");
    EXPECT_ERROR(weir_slice(g, x, 2, 0, 1, 1), "axis 2");
    EXPECT_ERROR(weir_concat(g, NULL, 0, 0), "cannot concatenate 0");
    EXPECT_ERROR(weir_concat(g, NULL, 2, 0), "is NULL");
    EXPECT_ERROR(weir_gather(g, x, x, 0), "indices must be i32 or i64");
    EXPECT_ERROR(weir_reduce(g, WEIR_REDUCE_SUM, x, (int[]){1, -1}, 2, true), "twice");
    EXPECT_ERROR(weir_softmax(g, weir_scalar(g, WEIR_F32, 1), 0), "axis 0");
    EXPECT_ERROR(weir_softmax(g, weir_cast(g, x, WEIR_I32), 0), "expected floats");
    EXPECT_ERROR(weir_layer_norm(g, x, NULL, NULL, 1, NAN), "epsilon");
    EXPECT_ERROR(weir_conv(g, x, x, NULL, NULL, NULL, 1), "spatial axes");
    EXPECT_ERROR(weir_conv(g, as_image(g, x), as_image(g, vector(g)), &huge, NULL, NULL, 1),
                 "stride");
    EXPECT_ERROR((weir_output(g, NULL, x), NULL), "the name is NULL\n  in weir_output");
    weir_graph_free(other);
}

TEST(null_arguments_are_errors)
{
    weir_graph *g;
    char *text;
    assert_null(weir_scalar(NULL, WEIR_F32, 1));
    weir_graph_free(NULL);
    ASSERT_FAILS(weir_graph_status(NULL), WEIR_INVALID_ARGUMENT, "NULL");
    ASSERT_FAILS(weir_graph_create(NULL), WEIR_INVALID_ARGUMENT, "NULL");
    ASSERT_FAILS(weir_graph_parse(NULL, 1, &g), WEIR_INVALID_ARGUMENT, "NULL");
    ASSERT_FAILS(weir_graph_print(NULL, &text), WEIR_INVALID_ARGUMENT, "NULL");
}

TEST(sizes_can_be_computed)
{
    weir_graph *g;
    weir_value x;
#define ROWS weir_size(g, x, 0)
#define NUMBER(n) weir_scalar(g, WEIR_I64, n)
#define FROM_DATA weir_cast(g, weir_reduce(g, WEIR_REDUCE_MIN, x, (int[]){0, 1}, 2, 0), WEIR_I32)
    EXPECT(weir_iota(g, weir_binary(g, WEIR_ADD, ROWS, weir_size(g, x, -1))), 1, 0, 1, 2, 3, 4);
    EXPECT(weir_slice(g, weir_reshape_to(g, x, 2, (weir_value[]){NUMBER(-1), ROWS}), 1, 0, 1, 1), 2,
           1, 3, 5);
    EXPECT(weir_broadcast_to(g, vector(g), 2, (weir_value[]){ROWS, NUMBER(3)}), 2, 10, 20, 30, 10,
           20, 30);
    EXPECT(weir_slice_between(g, x, 1, FROM_DATA, ROWS, 1), 2, 2, 5);
    EXPECT(weir_slice_between(g, x, 1, weir_unary(g, WEIR_NEG, ROWS), NUMBER(-9), -1), 2, 2, 1, 5,
           4);
    EXPECT(weir_cumulate(g, WEIR_REDUCE_PRODUCT, x, -1), 2, 1, 2, 6, 4, 20, 120);
    EXPECT_ERROR(weir_iota(g, weir_scalar(g, WEIR_F32, 2)), "expected an integer of rank 0");
    EXPECT_ERROR(weir_iota(g, NUMBER(-2)), "negative");
    EXPECT_ERROR(weir_size(g, x, 2), "axis");
    EXPECT_ERROR(weir_reshape_to(g, x, 2, (weir_value[]){ROWS, NULL}), "operand 3 is NULL");
    EXPECT_ERROR(weir_broadcast_to(g, x, 1, NULL), "is NULL");
    EXPECT_ERROR(weir_cumulate(g, WEIR_REDUCE_MEAN, x, 0), "no running mean");
}

TEST(sizes_past_the_limits_are_refused)
{
    static const int64_t dims[WEIR_MAX_RANK + 1] = {INT64_MAX, INT64_MAX};
    static const int ranks[] = {-1, 2, WEIR_MAX_RANK + 1};
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        weir_graph *g;
        start(&g);
        assert_null(weir_constant(g, WEIR_F32, ranks[i], dims, dims));
        weir_graph_free(g);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_call_computes_what_numpy_does),
        cmocka_unit_test(each_operation_has_its_own_meaning),
        cmocka_unit_test(a_value_tells_its_type),
        cmocka_unit_test(misuse_is_an_error_that_sticks),
        cmocka_unit_test(null_arguments_are_errors),
        cmocka_unit_test(sizes_can_be_computed),
        cmocka_unit_test(sizes_past_the_limits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
