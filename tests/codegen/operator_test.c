/* Custom operators in C: what the compiler learns of their shapes, and what a run holds them to. */
#include "ir/text.h"
#include "runtime/base/file.h"
#include "tests/codegen/example.h"
#include "tests/runtime/test.h"

#include <stdlib.h>

/* ---- Sized: a vector of 0, 1, 2... whose length is a formula of the inputs' lengths --------- */

typedef int64_t formula(int64_t a, int64_t b); /* negative to refuse */

static formula *sized_formula;

static weir_status sized_shape(weir_invocation *call, __attribute__((unused)) void *context)
{
    const weir_array *a = weir_get_input(call, 0), *b = weir_get_input(call, 1);
    int64_t size = sized_formula(a->dims[0], b->dims[0]);
    if (a->data || weir_get_output(call, 0))
        return weir_fail(call, "a shape rule was given data");
    if (size < 0)
        return weir_fail(call, "these sizes will not do");
    weir_set_output(call, 0, WEIR_I64, 1, &size);
    return NULL;
}

static weir_status sized(weir_invocation *call, __attribute__((unused)) void *context)
{
    const weir_array *y = weir_get_output(call, 0);
    for (int64_t i = 0; i < y->dims[0]; i++)
        ((int64_t *)y->data)[i] = i;
    return NULL;
}

#define FORMULA(name, value)                                                                  \
    static int64_t name(__attribute__((unused)) int64_t a, __attribute__((unused)) int64_t b) \
    {                                                                                         \
        return value;                                                                         \
    }
FORMULA(second, b)
FORMULA(three, 3)
FORMULA(both_equal, a == b ? a : -1)
FORMULA(of_eighths, a % 8 ? -1 : b)
FORMULA(beside_seven, b == 7 ? a : -1)
FORMULA(five_by_seven, a == 5 && b == 7 ? 2 : -1)
FORMULA(total, a + b)
FORMULA(capped, a < 100000 ? a : 100000)
FORMULA(at_least_two, a < 2 ? 2 : a)
FORMULA(broadcast, a == 1 ? b : b == 1 || a == b ? a : -1)
FORMULA(irregular, a == 11 ? 12 : a)
FORMULA(never, -1)

static const ir_node *call_sized(example *e, formula *f)
{
    static const char text[] =
        "weir 1 input x: u8[a], y: u8[b] output call(\"test\", \"Sized\", [x, y])";
    sized_formula = f;
    ir_parse(e->g, text, strlen(text));
    return ir_failed(e->g) ? NULL : e->g->outputs.items[0].value;
}

static weir_status run_sized(example *e, int64_t a, int64_t b, int64_t expected)
{
    weir_tensor *inputs[2], *output;
    if (!e->program)
        ASSERT_OK(weir_compile(e->g, NULL, &e->program));
    ASSERT_OK(weir_tensor_create(WEIR_U8, 1, &a, &inputs[0]));
    ASSERT_OK(weir_tensor_create(WEIR_U8, 1, &b, &inputs[1]));
    weir_status status = weir_call(NULL, e->program, inputs, 2, &output, 1);
    weir_tensor_release(inputs[0]);
    weir_tensor_release(inputs[1]);
    TRY(status);
    assert_int_equal(weir_tensor_dims(output)[0], expected);
    for (int64_t i = 0; i < expected; i++)
        assert_int_equal(((int64_t *)weir_tensor_data(output))[i], i);
    weir_tensor_release(output);
    return NULL;
}

TEST(sizes_stay_symbols_where_they_can_and_are_right_everywhere)
{
    static const struct {
        formula *f;
        const char *type; /* size0 is measured by each run */
    } cases[] = {
        {second, "i64[b]"},        {three, "i64[3]"},        {both_equal, "i64[a]"},
        {of_eighths, "i64[b]"},    {beside_seven, "i64[a]"}, {five_by_seven, "i64[size0]"},
        {total, "i64[size0]"},     {capped, "i64[size0]"},   {at_least_two, "i64[size0]"},
        {broadcast, "i64[size0]"},
    };
    static const int64_t sizes[] = {0, 1, 5, 7, 7, 24, 100001};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        example *e;
        example_setup((void **)&e);
        assert_string_equal(ir_type_text(e->g, call_sized(e, cases[i].f)), cases[i].type);
        for (size_t pair = 0; pair < COUNT_OF(sizes) * COUNT_OF(sizes); pair++) {
            int64_t a = sizes[pair / COUNT_OF(sizes)], b = sizes[pair % COUNT_OF(sizes)];
            if (cases[i].f(a, b) < 0)
                ASSERT_FAILS(run_sized(e, a, b, 0), WEIR_OPERATOR_FAILED, "will not do");
            else
                ASSERT_OK(run_sized(e, a, b, cases[i].f(a, b)));
        }
        example_teardown((void **)&e);
    }
}

TEST(a_wrong_guess_is_caught_before_the_operator_writes)
{
    example *e = *state;
    call_sized(e, irregular);
    ASSERT_OK(run_sized(e, 10, 1, 10));
    ASSERT_FAILS(run_sized(e, 11, 1, 12), WEIR_OPERATOR_FAILED,
                 "makes output 0 i64[12], but the program was compiled for i64[11]");
    ASSERT_OK(run_sized(e, 12, 1, 12));
}

TEST(a_rule_that_refuses_everything_says_why)
{
    example *e = *state;
    assert_null(call_sized(e, never));
    ASSERT_FAILS(weir_graph_status(e->g), WEIR_OPERATOR_FAILED,
                 "these sizes will not do\n  in the shape rule of operator \"Sized\"");
}

/* ---- Corner: the rows and columns of a matrix that its attributes ask for ------------------- */

static weir_status corner_shape(weir_invocation *call, __attribute__((unused)) void *context)
{
    const weir_array *x = weir_get_input(call, 0);
    weir_set_output(call, 0, x->dtype, x->rank, x->dims);
    weir_bound_axis(call, 0, 0);
    weir_bound_axis(call, 0, 1);
    weir_set_output(call, 1, WEIR_F32, 0, NULL);
    return NULL;
}

static weir_status corner(weir_invocation *call, void *context)
{
    const weir_array *x = weir_get_input(call, 0);
    const float *in = x->data;
    float *out = weir_get_output(call, 0)->data;
    int64_t rows = (int64_t)in[0], columns = weir_get_integer(call, "columns", 1);
    if (rows < 0)
        return weir_fail(call, "%s: %d rows", weir_get_text(call, "complaint", ""), (int)rows);
    for (int64_t i = 0; i < min_i64(rows, x->dims[0]) * columns; i++)
        out[i] = in[i / columns * x->dims[1] + i % columns];
    weir_shrink_axis(call, 0, 0, rows);
    weir_shrink_axis(call, 0, 1, columns);
    *(float *)weir_get_output(call, 1)->data = *(float *)context;
    return NULL;
}

TEST(the_builder_passes_attributes_and_data_decides_sizes)
{
    example *e = *state;
    const weir_attribute attributes[] = {{"columns", {WEIR_I32, 0, NULL, &(int32_t){2}}},
                                         {"complaint", {WEIR_TEXT, 0, NULL, "too few"}}};
    weir_value x = (weir_value)example_input(e, "f32[m,n]"), y[2];
    assert_int_equal(weir_operate(e->g, "test", "Corner", &x, 1, attributes, 2, y, 1), 2);
    weir_operate(e->g, "test", "Corner", &x, 1, attributes, 2, y, 2);
    weir_output(e->g, "y", weir_binary(e->g, WEIR_ADD, y[0], y[1]));
    example_gives(e, "f32[3,3] 2 1 0 3 4 5 6 7 8", "f32[2,2] 12 11 13 14");
    example_gives(e, "f32[1,2] 0 1", "f32[0,2]");
    example_fails(e, "f32[1,2] 2 1", WEIR_OPERATOR_FAILED, "has the size 2, but its bound is 1");
    example_fails(
        e, "f32[1,2] -3 1", WEIR_OPERATOR_FAILED,
        "too few: -3 rows\n  in operator \"Corner\" of domain \"test\"\n  in weir_operate");
}

TEST(an_attribute_of_the_wrong_type_fails_the_call)
{
    example *e = *state;
    const char *text =
        "weir 1 input x: f32[1, 1] output call(\"test\", \"Corner\", [x], columns = \"1\")";
    ir_parse(e->g, text, strlen(text));
    example_fails(e, "f32[1,1] 1", WEIR_OPERATOR_FAILED, "\"columns\" must be one integer");
}

TEST(wrong_arguments_to_the_builder_are_named)
{
    static int64_t one = 1;
    static const struct {
        const char *name;
        weir_attribute attributes[2];
        size_t attribute_count, output_count;
        const char *words;
    } cases[] = {
        {NULL, {{0}}, 0, 1, "the name is NULL"},
        {"Absent", {{0}}, 0, 1, "no operator \"Absent\" of domain \"test\""},
        {"Corner", {{0}}, 0, 0, "1 to 65536 outputs"},
        {"Corner", {{0}}, 0, 3, "output 2 of 3 is not set"},
        {"Corner", {{0}}, 1, 1, "attribute 0 has no name"},
        {"Corner", {{"a", {WEIR_I64, 1, &one, NULL}}}, 1, 1, "\"a\" is malformed"},
        {"Corner", {{"weir.keeps", {WEIR_I64, 0, NULL, &one}}}, 1, 1, "reserved"},
        {"Corner",
         {{"a", {WEIR_I64, 0, NULL, &one}}, {"a", {WEIR_I64, 0, NULL, &one}}},
         2,
         1,
         "twice"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        weir_graph *g;
        ASSERT_OK(weir_graph_create(&g));
        weir_value x = weir_input(g, "x", WEIR_F32, 2, (weir_dim[]){{2, NULL}, {0, "n"}}), y[3];
        assert_int_equal(weir_operate(g, "test", cases[i].name, &x, 1, cases[i].attributes,
                                      cases[i].attribute_count, y, cases[i].output_count),
                         0);
        weir_status status = weir_graph_status(g);
        assert_non_null(strstr(weir_status_message(status), cases[i].words));
        weir_status_free(status);
        weir_graph_free(g);
    }
}

static char *reprint(const char *text, size_t size)
{
    weir_graph *g;
    char *printed;
    ASSERT_OK(weir_graph_parse(text, size, &g));
    ASSERT_OK(ir_verify(g));
    ASSERT_OK(weir_graph_print(g, &printed));
    weir_graph_free(g);
    return printed;
}

TEST(printed_calls_parse_without_their_operators)
{
    mapping stored;
    ASSERT_OK(mapping_open("tests/runtime/stored/calls.txt", &stored));
    char *first = reprint(stored.bytes, stored.size), *again = reprint(first, strlen(first));
    assert_string_equal(first, again);
    assert_non_null(strstr(first, "bar = f32(2), words = [\"a\", \"bc\"]"));
    for (size_t size = 0; size < strlen(first) - 1; size += 7) {
        weir_graph *g;
        weir_status status = weir_graph_parse(first, size, &g);
        assert_non_null(status);
        weir_status_free(status);
    }
    free(first);
    free(again);
    mapping_close(&stored);
}

static int register_operators(__attribute__((unused)) void **state)
{
    static float ten = 10;
    ASSERT_OK(weir_operator_register(
        &(weir_operator){WEIR_OPERATOR_VERSION, 0, "test", "Sized", sized_shape, sized, NULL}));
    ASSERT_OK(weir_operator_register(
        &(weir_operator){WEIR_OPERATOR_VERSION, 0, "test", "Corner", corner_shape, corner, &ten}));
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_stay_symbols_where_they_can_and_are_right_everywhere),
        EXAMPLE_TEST(a_wrong_guess_is_caught_before_the_operator_writes),
        EXAMPLE_TEST(a_rule_that_refuses_everything_says_why),
        EXAMPLE_TEST(the_builder_passes_attributes_and_data_decides_sizes),
        EXAMPLE_TEST(an_attribute_of_the_wrong_type_fails_the_call),
        cmocka_unit_test(wrong_arguments_to_the_builder_are_named),
        cmocka_unit_test(printed_calls_parse_without_their_operators),
    };
    return cmocka_run_group_tests(tests, register_operators, NULL);
}
