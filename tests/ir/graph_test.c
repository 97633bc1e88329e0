/* The constructors: types, checks, canonical forms and folding. */
#include "tests/ir/graph_fixture.h"

static const ir_node *floats(const char *dims)
{
    return input(WEIR_F32, dims);
}

static const ir_node *slice(const ir_node *x, const char *starts, const char *counts, int64_t step)
{
    return ir_slice(g, x, shape(starts)->dims, shape(counts)->dims, (int64_t[]){step, step, step});
}

static const ir_node *concat(const ir_node *a, const ir_node *b)
{
    return ir_concat(g, (const ir_node *[]){a, b}, 2, 0);
}

static const ir_node *conv(const ir_node *x, const char *weights, int64_t stride, int64_t pad)
{
    ir_conv_axis axis = {0, stride, 1, 1, ir_size(g, pad), ir_size(g, pad)};
    return ir_conv(g, x, floats(weights), &axis, 1);
}

static const char *values_text(const ir_node *node)
{
    ASSERT_OK(g->error);
    const expr *const *values = ir_known_integers(g, node);
    assert_non_null(values);
    buffer text = {.arena = memory};
    for (int64_t i = 0; i < ir_element_count(g, node)->value; i++) {
        buffer_printf(&text, "%s", i ? "; " : "");
        expr_print(&text, values[i]);
    }
    return buffer_text(&text);
}

TEST(equal_nodes_are_one_node)
{
    const ir_node *x = floats("n 4");
    g->origin = "first";
    const ir_node *sum = ir_binary(g, IR_ADD, x, ir_full_like(g, x, 2));
    g->origin = "second";
    assert_ptr_equal(ir_binary(g, IR_ADD, x, ir_full_like(g, x, 2)), sum);
    assert_string_equal(sum->origin, "first");
    assert_ptr_not_equal(ir_scalar(g, WEIR_F32, 0.0), ir_scalar(g, WEIR_F32, -0.0));
    assert_ptr_not_equal(ir_copy(g, x), ir_copy(g, x));
    assert_ptr_not_equal(ir_reduce(g, x, IR_ADD, 1), ir_reduce(g, x, IR_MAX, 1));

    static float large[1000];
    const int64_t count = COUNT_OF(large);
    const ir_node *borrowed = ir_const_borrowed(g, WEIR_F32, 1, &count, large);
    assert_ptr_equal(borrowed->data, large);
    assert_ptr_equal(ir_const_borrowed(g, WEIR_F32, 1, &count, large), borrowed);
    assert_ptr_not_equal(ir_const(g, WEIR_F32, 1, &count, large)->data, large);
    ASSERT_OK(ir_verify(g));
}

TEST(movement_that_does_nothing_vanishes)
{
    const ir_node *x = floats("n 6"), *zero = ir_scalar(g, WEIR_F32, 0);
    const int swap[] = {1, 0};
    assert_ptr_equal(reshape(reshape(x, "n 2 3"), "n 6"), x);
    assert_ptr_equal(ir_transpose(g, ir_transpose(g, x, swap), swap), x);
    assert_ptr_equal(broadcast(x, "n 6"), x);
    assert_ptr_equal(slice(x, "0 0", "n 6", 1), x);
    assert_int_equal(slice(slice(floats("6"), "5", "6", -1), "5", "6", -1)->op, IR_INPUT);
    assert_ptr_equal(ir_pad(g, x, zero, shape("0 0")->dims, shape("0 0")->dims), x);
    assert_ptr_equal(concat(floats("0 6"), x), x);
    assert_ptr_equal(ir_cast(g, x, WEIR_F32), x);
    assert_ptr_equal(ir_reduce(g, x, IR_ADD, 0), x);
    const ir_node *no = broadcast(ir_integer(g, WEIR_BOOL, 0), "n 6");
    assert_ptr_equal(ir_select(g, no, ir_unary(g, IR_EXP, x), x), x);
    assert_int_equal(g->checks.count, 0);
    ASSERT_OK(ir_verify(g));
}

TEST(movement_takes_its_simplest_form)
{
    const ir_node *x = floats("n 1 6");
    ASSERT_NODE(ir_transpose(g, x, (int[]){1, 0, 2}), IR_RESHAPE, "f32[1, n, 6]");
    ASSERT_NODE(broadcast(x, "1 n 1 6"), IR_RESHAPE, "f32[1, n, 1, 6]");
    ASSERT_NODE(ir_reduce(g, x, IR_MAX, 2), IR_RESHAPE, "f32[n, 6]");
    assert_ptr_equal(broadcast(broadcast(x, "n 5 6"), "2 n 5 6")->inputs[0], reshape(x, "1 n 1 6"));
    ASSERT_NODE(ir_window(g, x, 0, 3, 2, 1), IR_WINDOW, "f32[max((n + 1)/2 - 1, 0), 1, 6, 3]");
    ASSERT_NODE(ir_window(g, x, 2, 4, 1, 2), IR_WINDOW, "f32[n, 1, 0, 4]");

    const ir_node *row = floats("100"), *twice = slice(slice(row, "10", "30", 3), "20", "5", -2);
    assert_ptr_equal(twice, slice(row, "70", "5", -6));
    assert_int_equal(g->checks.count, 0);

    const ir_node *last = ir_gather(g, x, broadcast(ir_integer(g, WEIR_I32, -1), "1 1 6"), 0);
    ASSERT_NODE(last, IR_SLICE, "f32[1, 1, 6]");
    assert_ptr_equal(last->slice.starts[0], expr_offset(g->exprs, dim("n"), -1));
    assert_int_equal(g->checks.count, 1);
    ASSERT_NODE(ir_gather(g, row, sizes("100"), 0), IR_GATHER, "f32[1]");
    ASSERT_OK(ir_verify(g));
}

TEST(unproved_sizes_become_checks_once)
{
    const ir_node *a = floats("n"), *b = floats("m");
    assert_true(ir_same_dims(ir_binary(g, IR_ADD, a, b)->inputs[1], a));
    ir_binary(g, IR_MUL, b, a);
    assert_int_equal(g->checks.count, 1);
    assert_string_equal(
        g->checks.items[0].message,
        "cannot apply add to f32[n] and f32[m]: sizes {a} and {b} differ on axis 0");

    const expr *both = expr_broadcast(g->exprs, dim("n"), dim("m"));
    assert_ptr_equal(ir_broadcast(g, b, 1, &both)->inputs[0], b);
    assert_int_equal(g->checks.count, 2);
    const ir_check *check = &g->checks.items[1];
    for (int64_t n = 0; n < 4; n++) {
        for (int64_t m = 0; m < 4; m++) {
            map values = {0};
            int64_t left, right;
            map_put_pointer(memory, &values, dim("n"), &n);
            map_put_pointer(memory, &values, dim("m"), &m);
            assert_true(expr_evaluate(check->a, &values, &left));
            assert_true(expr_evaluate(check->b, &values, &right));
            assert_int_equal(left == right, n == m || n == 1 || m == 1);
        }
    }
}

TEST(convolution_sizes_stay_small_through_many_layers)
{
    const ir_node *x = floats("n h 2");
    int64_t height = 100000, expected = height, result;
    for (int layer = 0; layer < 50; layer++) {
        int64_t stride = layer % 7 ? 1 : 2, pad = layer % 3;
        x = conv(x, "5 2 2", stride, pad);
        expected = (expected + 2 * pad - 5) / stride + 1;
        assert_true(x->dims[1]->low >= 0);
        assert_in_range(x->dims[1]->depth, 0, 4);
    }
    map values = {0};
    map_put_pointer(memory, &values, dim("h"), &height);
    assert_true(expr_evaluate(x->dims[1], &values, &result));
    assert_int_equal(result, expected);

    ASSERT_NODE(conv(floats("1 h 2"), "3 2 8", 2, 1), IR_CONV, "f32[1, (h + 1)/2, 8]");
    ir_conv_axis up = {0, 1, 2, 3, dim("4"), dim("-1")};
    ASSERT_NODE(ir_conv(g, floats("1 5 4"), floats("2 2 6"), &up, 2), IR_CONV, "f32[1, 14, 6]");
    ASSERT_NODE(ir_conv_packed(g, floats("1 5 4"), floats("2 2 2 2 2"), &up, 2, dim("6")), IR_CONV,
                "f32[1, 14, 6]");
    ASSERT_NODE(ir_matmul_packed(g, floats("m 7"), floats("2 7 16"), dim("17")), IR_MATMUL,
                "f32[m, 17]");
    ASSERT_OK(ir_verify(g));
}

TEST(constants_fold_when_small_or_uniform)
{
    const ir_node *few = ir_iota(g, dim("4")), *many = ir_iota(g, dim("1000"));
    ASSERT_NODE(ir_binary(g, IR_MUL, few, few), IR_CONST, "i64[4]");
    assert_string_equal(values_text(ir_binary(g, IR_MUL, few, few)), "0; 1; 4; 9");
    ASSERT_NODE(ir_unary(g, IR_NEG, many), IR_NEG, "i64[1000]");
    assert_true(ir_unary(g, IR_NEG, many)->constant);
    assert_string_equal(values_text(ir_reduce(g, many, IR_ADD, 1)), "499500");
    ASSERT_NODE(ir_reduce(g, ir_iota(g, dim("1000000000")), IR_ADD, 1), IR_REDUCE, "i64[]");
    assert_false(ir_iota(g, dim("n"))->constant);
    assert_false(ir_copy(g, few)->constant);

    const ir_node *x = floats("n 3");
    const ir_node *six = ir_binary(g, IR_MUL, ir_full_like(g, x, 2), ir_full_like(g, x, 3));
    six = ir_transpose(g, concat(six, six), (int[]){1, 0});
    ASSERT_NODE(six, IR_BROADCAST, "f32[3, 2*n]");
    ASSERT_NODE(six->inputs[0], IR_CONST, "f32[1, 1]");
    assert_true(ir_is_splat(six, 6));
    ASSERT_NODE(broadcast(ir_scalar(g, WEIR_F16, 1), "2 2"), IR_BROADCAST, "f16[2, 2]");
    assert_true(ir_is_splat(ir_scalar(g, WEIR_F32, -0.0), 0));
    assert_false(ir_is_splat(ir_integer(g, WEIR_I64, (INT64_C(1) << 60) + 1), 0x1p60));
    assert_null(ir_splat_value(few));
    assert_null(ir_splat_value(concat(ir_full_like(g, x, 0), ir_full_like(g, x, -0.0))));
    ASSERT_OK(ir_verify(g));
}

TEST(shapes_need_no_kernel)
{
    const ir_node *dims = sizes("b s 384");
    const ir_node *target = concat(ir_gather(g, dims, sizes("1 -3"), 0), sizes("-1 32"));
    assert_string_equal(values_text(target), "s; b; -1; 32");

    const ir_node *ones = ir_full_like(g, target, 1);
    const ir_node *unset = ir_binary(g, IR_EQ, target, ir_unary(g, IR_NEG, ones));
    assert_string_equal(values_text(ir_select(g, unset, ones, target)), "s; b; 1; 32");
    assert_string_equal(values_text(slice(dims, "2", "2", -1)), "384; s");
    assert_string_equal(values_text(ir_reduce(g, dims, IR_MUL, 1)), "384*b*s");
    assert_string_equal(values_text(ir_reduce(g, sizes("b s"), IR_MIN, 1)), "min(b, s)");
    assert_string_equal(values_text(ir_reduce(g, sizes("b 3"), IR_MAX, 1)), "max(b, 3)");
    assert_string_equal(values_text(ir_binary(g, IR_DIV, dims, sizes("1 2 12"))), "b; s/2; 32");
    assert_string_equal(values_text(ir_binary(g, IR_MIN, dims, sizes("9223372036854775807 5 5"))),
                        "b; min(s, 5); 5");
    assert_string_equal(values_text(ir_reduce(g, reshape(sizes("b 2 s 3"), "2 2"), IR_ADD, 1)),
                        "b + s; 5");
    assert_ptr_equal(ir_bind(g, slice(concat(input(WEIR_I64, "1"), dims), "2", "1", 1), 0, 9),
                     dim("s"));
    assert_int_equal(g->checks.count, 0);

    assert_ptr_equal(ir_cast(g, ir_cast(g, dims, WEIR_I32), WEIR_I64), dims);
    assert_int_equal(g->checks.count, 2);
    ASSERT_NODE(ir_binary(g, IR_ADD, dims, sizes("9223372036854775807 0 0")), IR_ADD, "i64[3]");
    ASSERT_NODE(ir_binary(g, IR_ADD, dims, sizes("0 0 9223372036854775807")), IR_ADD, "i64[3]");
}

static int64_t c_arithmetic(ir_op op, int64_t a, int64_t b)
{
    const int64_t results[] = {
        [IR_ADD] = a + b,         [IR_SUB] = a - b,         [IR_MUL] = a * b,
        [IR_DIV] = b ? a / b : 0, [IR_REM] = b ? a % b : 0, [IR_MIN] = min_i64(a, b),
        [IR_MAX] = max_i64(a, b), [IR_LT] = a < b,          [IR_LE] = a <= b,
        [IR_EQ] = a == b,         [IR_AND] = a && b,        [IR_OR] = a || b,
        [IR_XOR] = !a != !b,
    };
    return results[op];
}

TEST(arithmetic_on_shapes_is_that_of_c)
{
    static const ir_op ops[] = {IR_ADD, IR_SUB, IR_MUL, IR_DIV, IR_REM, IR_MIN, IR_MAX,
                                IR_LT,  IR_LE,  IR_EQ,  IR_AND, IR_OR,  IR_XOR};
    const ir_node *a = ir_binary(g, IR_SUB, sizes("n"), sizes("7"));
    const ir_node *b = ir_binary(g, IR_SUB, sizes("m"), sizes("3"));
    for (size_t i = 0; i < COUNT_OF(ops); i++) {
        weir_dtype dtype = ops[i] >= IR_AND && ops[i] <= IR_XOR ? WEIR_BOOL : WEIR_I64;
        const ir_node *folded = ir_binary(g, ops[i], ir_cast(g, a, dtype), ir_cast(g, b, dtype));
        assert_int_equal(folded->op, IR_DIMS);
        for (int64_t n = 0; n < 15; n++) {
            for (int64_t m = 0, result; m < 7; m++) {
                map values = {0};
                map_put_pointer(memory, &values, dim("n"), &n);
                map_put_pointer(memory, &values, dim("m"), &m);
                assert_true(expr_evaluate(folded->values[0], &values, &result));
                assert_int_equal(result, c_arithmetic(ops[i], n - 7, m - 3));
            }
        }
    }
}

TEST(mistakes_are_explained)
{
    const weir_code bad = WEIR_INVALID_ARGUMENT;
    ASSERT_REFUSED((g->origin = "node \"up\"", ir_matmul(g, floats("s 768"), floats("512 8"))), bad,
                   "cannot multiply f32[s, 768] by f32[512, 8]: inner sizes 768 and 512 differ\n"
                   "  in node \"up\"");
    ASSERT_REFUSED(ir_binary(g, IR_ADD, floats("2"), floats("3")), bad, "sizes 2 and 3 differ");
    ASSERT_REFUSED(ir_binary(g, IR_ADD, floats("2"), floats("1 2")), bad, "ranks differ");
    ASSERT_REFUSED(ir_binary(g, IR_ADD, floats("1"), sizes("n")), bad, "element types differ");
    ASSERT_REFUSED(ir_unary(g, IR_EXP, sizes("n")), bad, "it takes floats");
    ASSERT_REFUSED(ir_unary(g, IR_ADD, floats("2")), bad, "on one operand");
    ASSERT_REFUSED(ir_select(g, floats(""), floats(""), floats("")), bad, "must be bool");
    ASSERT_REFUSED(ir_bitcast(g, floats(""), WEIR_I64), bad, "one size");
    ASSERT_REFUSED(ir_cast(g, floats(""), (weir_dtype)8), bad, "not an element type");
    ASSERT_REFUSED(reshape(floats("6"), "4"), bad, "6 and 4 elements");
    ASSERT_REFUSED(reshape(floats("6"), "-2 -3"), bad, "negative size -2");
    ASSERT_REFUSED(ir_transpose(g, floats("2 3"), ((int[]){1, 1})), bad, "axis 1 is repeated");
    ASSERT_REFUSED(broadcast(floats("2"), "4"), bad, "size 2 is neither 1 nor 4");
    ASSERT_REFUSED(slice(floats("6"), "1", "3", 3), bad, "index 7 is outside");
    ASSERT_REFUSED(slice(floats("n"), "n", "1", 1), bad, "index n is outside");
    ASSERT_REFUSED(concat(floats("2 3"), floats("2 4")), bad, "sizes 3 and 4 differ on axis 1");
    ASSERT_REFUSED(ir_pad(g, floats("2"), floats(""), shape("-1")->dims, shape("0")->dims), bad,
                   "negative amount -1");
    ASSERT_REFUSED(ir_window(g, floats("4"), 0, 2, 0, 1), bad, "must be positive");
    ASSERT_REFUSED(ir_reduce(g, floats("4"), IR_ADD, 2), bad, "along axis 1");
    ASSERT_REFUSED(ir_gather(g, floats("4"), floats("4"), 0), bad, "must be i32 or i64");
    ASSERT_REFUSED(ir_scatter(g, floats("4"), sizes("0 1"), floats("3"), 0, IR_ADD), bad, "differ");
    ASSERT_REFUSED(conv(floats("1 2 3"), "3 3 8", 1, 0), bad, "the padded input has 2");
    ASSERT_REFUSED(conv(floats("1 9 4"), "3 3 8", 1, 0), bad, "has 4 channels");
    ASSERT_REFUSED(ir_gather(g, sizes("5 6"), sizes("0 2"), 0), WEIR_OUT_OF_RANGE, "index 2");

    const ir_node *foreign = floats("2");
    ASSERT_REFUSED(ir_copy(g, foreign), bad, "another graph");
}

TEST(limits_are_enforced)
{
    const expr *dims[WEIR_MAX_RANK + 1] = {0};
    ASSERT_REFUSED(ir_reshape(g, floats("1"), WEIR_MAX_RANK + 1, dims), WEIR_UNSUPPORTED,
                   "17 axes");
    ASSERT_REFUSED(floats("70368744177665"), WEIR_UNSUPPORTED, "too large");
    ASSERT_REFUSED(floats("0 4294967296 4294967296"), WEIR_UNSUPPORTED, "too large");
    ASSERT_REFUSED(ir_iota(g, expr_scale(g->exprs, dim("9223372036854775807"), 2)),
                   WEIR_UNSUPPORTED, "overflows");
}

TEST(the_first_error_sticks)
{
    const ir_node *poison = reshape(floats("6"), "4");
    assert_ptr_equal(ir_matmul(g, poison, ir_transpose(g, poison, NULL)), poison);
    assert_ptr_equal(ir_iota(g, dim("3")), poison);
    ASSERT_FAILS(ir_verify(g), WEIR_INVALID_ARGUMENT, "cannot reshape");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(equal_nodes_are_one_node),
        CASE(movement_that_does_nothing_vanishes),
        CASE(movement_takes_its_simplest_form),
        CASE(unproved_sizes_become_checks_once),
        CASE(convolution_sizes_stay_small_through_many_layers),
        CASE(constants_fold_when_small_or_uniform),
        CASE(shapes_need_no_kernel),
        CASE(arithmetic_on_shapes_is_that_of_c),
        CASE(mistakes_are_explained),
        CASE(limits_are_enforced),
        CASE(the_first_error_sticks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
