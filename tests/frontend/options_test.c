/* Import options, and what an interface tells of a model. */
#include "ir/graph.h"
#include "tests/frontend/writer.h"
#include "tests/runtime/test.h"

#include <weir/import.h>

enum { NEEDS = WEIR_NEEDS_VALUE | WEIR_NEEDS_SHAPE };

static const message none;
static weir_import_options *options;
static weir_interface *interface;
static weir_graph *graph;

static int set_up(__attribute__((unused)) void **state)
{
    return weir_import_options_create(&options) != NULL;
}

static void forget_import(void)
{
    weir_interface_free(interface);
    weir_graph_free(graph);
    interface = NULL;
    graph = NULL;
}

static int tear_down(void **state)
{
    forget_import();
    weir_import_options_free(options);
    return writer_clear(state);
}

static weir_status import(message body)
{
    message file = model_of(JOIN(body, graph_output("y")));
    forget_import();
    return weir_import_memory_with(file.bytes, file.size, options, &graph, &interface);
}

static message node(const char *op_type, const char *inputs, const char *outputs)
{
    return graph_node(op_type, inputs, outputs, none);
}

static void pin(const char *name, weir_dtype dtype, int64_t count, void *data)
{
    weir_tensor *value;
    ASSERT_OK(weir_tensor_wrap(dtype, 1, &count, data, &value));
    ASSERT_OK(weir_import_options_pin(options, name, value));
    weir_tensor_release(value);
}

static unsigned flags_of(size_t input)
{
    return weir_interface_input(interface, input)->flags;
}

static const char *result_type(void)
{
    return ir_type_text(graph, graph->outputs.items[0].value);
}

static bool has_live(ir_op op)
{
    const bool *live = ir_find_live(graph->arena, graph);
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (live[id] && graph->nodes.items[id]->op == op)
            return true;
    return false;
}

TEST(only_the_inputs_that_decide_axes_need_pinning)
{
    message body = JOIN(graph_input("x", WEIR_F32, "n 3 4"), graph_input("a", WEIR_I64, "1"),
                        graph_input("b", WEIR_I64, "1"), node("Add", "a b", "axes"),
                        node("ReduceSum", "x axes", "y"));
    ASSERT_FAILS(import(body), WEIR_UNSUPPORTED, "--pin b=");
    assert_int_equal(flags_of(0), 0);
    assert_int_equal(flags_of(1), WEIR_NEEDS_VALUE);

    pin("a", WEIR_I64, 1, (int64_t[]){3});
    pin("b", WEIR_I64, 1, (int64_t[]){-2});
    ASSERT_OK(import(body));
    assert_int_equal(graph->inputs.count, 1);
    assert_string_equal(result_type(), "f32[n, 1, 4]");
    assert_string_equal(weir_interface_input(interface, 2)->name, "b");

    pin("b", WEIR_I64, 2, (int64_t[]){1, 1});
    ASSERT_FAILS(import(body), WEIR_INVALID_ARGUMENT, "has size 2, but must have size 1");
    pin("b", WEIR_I32, 1, (int32_t[]){1});
    ASSERT_FAILS(import(body), WEIR_INVALID_ARGUMENT, "is i64, and cannot be i32");
    pin("c", WEIR_I64, 1, (int64_t[]){1});
    ASSERT_FAILS(import(body), WEIR_INVALID_ARGUMENT, "no input named \"c\"");
}

TEST(a_length_needs_only_its_own_axis_fixed)
{
    message body = JOIN(graph_input("x", WEIR_F32, "n"), graph_input("sizes", WEIR_I64, "rows k"),
                        node("ReduceMax", "sizes zero", "shape"),
                        graph_node("Constant", "", "zero", node_ints("value_ints", "0")),
                        node("Reshape", "x shape", "y"));
    ASSERT_FAILS(import(body), WEIR_UNSUPPORTED, "--shape sizes=");
    assert_int_equal(flags_of(1), WEIR_NEEDS_SHAPE);
    assert_int_equal(weir_interface_input(interface, 1)->needed_axes, 1 << 1);

    ASSERT_OK(weir_import_options_set_shape(options, "sizes", 2,
                                            (weir_dim[]){{.size = -1}, {.size = 3}}));
    ASSERT_OK(import(body));
    assert_string_equal(ir_type_text(graph, graph->inputs.items[1]), "i64[rows, 3]");
    assert_int_equal(graph->outputs.items[0].value->rank, 3);
}

TEST(data_is_never_asked_to_be_pinned)
{
    message body = JOIN(graph_input("x", WEIR_F32, "n 3"), node("NonZero", "x", "places"),
                        node("Reshape", "x places", "y"));
    ASSERT_FAILS(import(body), WEIR_UNSUPPORTED, "must be fixed");
    assert_int_equal(flags_of(0), 0);
}

TEST(an_assumption_marks_the_sizes_that_would_settle_it)
{
    message body = JOIN(graph_input("x", WEIR_F32, "1 n 3"), graph_input("other", WEIR_F32, "m"),
                        node("Squeeze", "x", "y"));
    ASSERT_OK(import(body));
    assert_string_equal(result_type(), "f32[n, 3]");
    assert_int_equal(weir_interface_input(interface, 0)->needed_axes, 1 << 1);
    assert_int_equal(flags_of(1) & NEEDS, 0);
}

TEST(a_default_is_a_constant_until_it_is_exposed_or_pinned)
{
    message body = JOIN(graph_input("k", WEIR_F32, "2"), node("Neg", "k", "y"),
                        graph_floats("k", "2", (const float[]){1, 2}, 2));
    ASSERT_OK(import(body));
    assert_int_equal(flags_of(0), WEIR_HAS_DEFAULT);
    assert_memory_equal(graph->outputs.items[0].value->data, ((float[]){-1, -2}), 8);

    ASSERT_OK(weir_import_options_expose(options, "k"));
    ASSERT_OK(import(body));
    assert_int_equal(graph->inputs.count, 1);

    pin("k", WEIR_F32, 2, (float[]){3, 4});
    ASSERT_OK(import(body));
    assert_int_equal(graph->inputs.count, 0);
    assert_memory_equal(graph->outputs.items[0].value->data, ((float[]){-3, -4}), 8);
}

TEST(declarations_are_read_without_the_operators)
{
    message file = model_of(
        JOIN(graph_input("x", WEIR_F16, "n ? 3"), node("Unheard", "x", "y"), graph_output("y")));
    ASSERT_OK(weir_import_memory_with(file.bytes, file.size, NULL, NULL, &interface));
    const weir_declared *x = weir_interface_input(interface, 0);
    assert_int_equal(x->dtype, WEIR_F16);
    assert_string_equal(x->dims[0].name, "n");
    assert_string_equal(x->dims[1].name, "x_dim1");
    assert_int_equal(x->dims[2].size, 3);
    assert_null(weir_interface_input(interface, 1));
    assert_int_equal(weir_interface_output(interface, 0)->rank, -1);
}

/* Appends each row of x, negated, to a sequence. */
static message row_loop(const char *dims)
{
    message step = JOIN(graph_input("i", WEIR_I64, ""), graph_input("c", WEIR_BOOL, ""),
                        graph_input("s", WEIR_F32, ""), node("SequenceAt", "rows i", "row"),
                        node("Neg", "row", "negated"), node("SequenceInsert", "s negated", "t"),
                        graph_output("c"), graph_output("t"));
    return JOIN(graph_input("x", WEIR_F32, dims), node("SplitToSequence", "x", "rows"),
                node("SequenceLength", "rows", "m"), node("SequenceEmpty", "", "empty"),
                graph_node("Loop", "m  empty", "y", node_graph("body", step)));
}

TEST(a_loop_that_appends_unrolls_or_else_carries_nothing)
{
    ASSERT_OK(import(row_loop("4 w")));
    assert_false(has_live(IR_LOOP));

    ASSERT_OK(import(row_loop("n w")));
    assert_true(has_live(IR_LOOP));
    assert_false(has_live(IR_CARRIED) || has_live(IR_BIND));
    assert_int_equal(weir_interface_output(interface, 0)->flags, WEIR_SEQUENCE);
    assert_string_equal(weir_interface_output(interface, 1)->name, "y#shapes");
    assert_string_equal(ir_type_text(graph, graph->outputs.items[1].value), "i64[n, 2]");
}

TEST(bad_settings_are_refused)
{
    ASSERT_FAILS(weir_import_options_pin(options, "x", NULL), WEIR_INVALID_ARGUMENT, "is NULL");
    ASSERT_FAILS(weir_import_options_expose(NULL, "x"), WEIR_INVALID_ARGUMENT, "is NULL");
    ASSERT_FAILS(weir_import_options_set_shape(options, "x", 17, (weir_dim[17]){0}),
                 WEIR_INVALID_ARGUMENT, "from 0 to 16");
    ASSERT_FAILS(weir_import_options_set_shape(options, "x", 1, (weir_dim[]){{.size = -2}}),
                 WEIR_INVALID_ARGUMENT, "negative size");
    ASSERT_FAILS(weir_import_options_set_dtype(options, "x", 0), WEIR_INVALID_ARGUMENT, "type");
}

TEST(sizes_that_pass_through_floats_stay_symbols)
{
    message to_float = bytes_field(5, JOIN(text_field(1, "to"), integer_field(3, WEIR_F32)));
    message to_integer = bytes_field(5, JOIN(text_field(1, "to"), integer_field(3, WEIR_I64)));
    ASSERT_OK(import(JOIN(graph_input("x", WEIR_F32, "n"), node("Shape", "x", "size"),
                          graph_node("Cast", "size", "real", to_float),
                          graph_floats("two", "1", (const float[]){2}, 1),
                          node("Mul", "real two", "twice"), node("Floor", "twice", "whole"),
                          graph_node("Cast", "whole", "shape", to_integer),
                          node("ConstantOfShape", "shape", "y"))));
    assert_string_equal(result_type(), "f32[2*n]");
    assert_int_equal(flags_of(0), WEIR_NEEDS_SHAPE);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(only_the_inputs_that_decide_axes_need_pinning),
        CASE(a_length_needs_only_its_own_axis_fixed),
        CASE(data_is_never_asked_to_be_pinned),
        CASE(an_assumption_marks_the_sizes_that_would_settle_it),
        CASE(a_default_is_a_constant_until_it_is_exposed_or_pinned),
        CASE(declarations_are_read_without_the_operators),
        CASE(a_loop_that_appends_unrolls_or_else_carries_nothing),
        CASE(bad_settings_are_refused),
        CASE(sizes_that_pass_through_floats_stay_symbols),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
