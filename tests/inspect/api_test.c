/* What only C can ask of an inspection. The commands' tests cover what it holds. */
#include "tests/runtime/test.h"

#include <stdlib.h>
#include <weir/inspect.h>

/* y = tanh(x @ w), for x of f32[rows, 4]. */
static weir_graph *build_layer(void)
{
    static const float w[4 * 5] = {1, 2, 3};
    weir_graph *g;
    ASSERT_OK(weir_graph_create(&g));
    weir_value x = weir_input(g, "x", WEIR_F32, 2, (weir_dim[]){{-1, "rows"}, {4, NULL}});
    weir_value product = weir_matmul(g, x, weir_constant(g, WEIR_F32, 2, (int64_t[]){4, 5}, w));
    weir_output(g, "y", weir_unary(g, WEIR_TANH, product));
    return g;
}

static const weir_inspected_node *find_op(const weir_inspected_graph *graph, const char *op)
{
    for (size_t i = 0; i < graph->node_count; i++)
        if (strcmp(graph->nodes[i]->op, op) == 0)
            return graph->nodes[i];
    fail_msg("there is no %s", op);
    return NULL;
}

TEST(a_built_graph_is_walked_and_left_as_it_was)
{
    weir_graph *g = build_layer();
    char *before, *after;
    weir_inspection *inspection;
    ASSERT_OK(weir_graph_print(g, &before));
    ASSERT_OK(weir_inspect_graph(g, NULL, &(weir_dim){3, "rows"}, 1, &inspection));
    const weir_inspected_model *m = weir_inspection_model(inspection);
    assert_int_equal(m->parameters, 4 * 5);
    assert_int_equal(m->flops, 2 * 3 * 4 * 5 + 3 * 5);
    assert_int_equal(m->step_count, 1);
    const weir_inspected_node *tanh = find_op(m->source, "tanh");
    assert_int_equal(tanh->steps.count, 1);
    assert_int_equal(m->steps[0]->node, find_op(m->source, "matmul")->id);

    const weir_inspected_graph *packed, *again;
    ASSERT_OK(weir_inspection_graph(inspection, "pack", &packed));
    ASSERT_OK(weir_inspection_graph(inspection, "pack", &again));
    assert_ptr_equal(packed, again);
    assert_int_equal(find_op(packed, "tanh")->source, tanh->id);
    const char *code;
    ASSERT_OK(weir_inspection_code(inspection, m->steps[0]->kernel, "llvm", &code));
    assert_non_null(strstr(code, "define "));

    ASSERT_OK(weir_graph_print(g, &after));
    assert_string_equal(before, after);
    free(before);
    free(after);
    weir_inspection_free(inspection);
    weir_graph_free(g);
}

TEST(a_program_in_memory_may_be_at_any_address)
{
    weir_graph *g = build_layer();
    weir_program *program;
    ASSERT_OK(weir_compile(g, NULL, &program));
    size_t size, count;
    const void *bytes = weir_program_bytes(program, &size);
    char *shifted = test_malloc(size + 1), *text;
    weir_inspection *a, *b;
    ASSERT_OK(weir_inspect_memory(bytes, size, NULL, NULL, NULL, 0, &a));
    ASSERT_OK(weir_inspect_memory(memcpy(shifted + 1, bytes, size), size, NULL, NULL, NULL, 0, &b));
    ASSERT_OK(weir_diff(a, b, "json", &text, &count));
    assert_int_equal(count, 0);
    free(text);
    weir_inspection_free(b);
    ASSERT_FAILS(weir_inspect_memory(bytes, size / 2, NULL, NULL, NULL, 0, &b), WEIR_BAD_FILE, "");
    assert_null(b);
    weir_inspection_free(a);
    test_free(shifted);
    weir_program_release(program);
    weir_graph_free(g);
}

TEST(wrong_arguments_are_refused)
{
    weir_graph *g = build_layer();
    weir_inspection *in;
    const weir_inspected_graph *graph;
    const char *code;
    char *text;
    const weir_code invalid = WEIR_INVALID_ARGUMENT;
    ASSERT_FAILS(weir_inspect(NULL, NULL, NULL, NULL, 0, &in), invalid, "`path`");
    ASSERT_FAILS(weir_inspect_memory(NULL, 1, NULL, NULL, NULL, 0, &in), invalid, "`bytes`");
    ASSERT_FAILS(weir_inspect_memory(NULL, 0, NULL, NULL, NULL, 0, &in), WEIR_BAD_FILE, "");
    ASSERT_FAILS(weir_inspect_graph(NULL, NULL, NULL, 0, &in), invalid, "`graph`");
    ASSERT_FAILS(weir_inspect_graph(g, NULL, NULL, 1, &in), invalid, "`sizes`");
    ASSERT_FAILS(weir_inspect_graph(g, NULL, &(weir_dim){0}, 1, &in), invalid, "no name");
    ASSERT_FAILS(weir_inspect_graph(g, NULL, &(weir_dim){-1, "rows"}, 1, &in), invalid, "not -1");
    ASSERT_FAILS(weir_inspect_graph(g, NULL, NULL, 0, NULL), invalid, "`out_inspection`");

    ASSERT_OK(weir_inspect_graph(g, NULL, NULL, 0, &in));
    ASSERT_FAILS(weir_inspection_graph(in, NULL, &graph), invalid, "`stage`");
    ASSERT_FAILS(weir_inspection_graph(in, "llvm", &graph), invalid, "not a graph");
    ASSERT_FAILS(weir_inspection_code(in, 0, "pack", &code), invalid, "not code");
    ASSERT_FAILS(weir_inspection_code(in, WEIR_NO_ID, "llvm", &code), invalid, "no kernel -1");
    ASSERT_FAILS(weir_inspection_render(NULL, NULL, NULL, 0, "text", &text), invalid,
                 "`inspection`");
    ASSERT_FAILS(weir_inspection_render(in, NULL, NULL, 0, "yaml", &text), invalid, "yaml");
    ASSERT_FAILS(weir_diff(in, NULL, "text", &text, NULL), invalid, "`b`");
    ASSERT_FAILS(weir_diff(in, in, "dot", &text, NULL), invalid, "dot");
    assert_true(!graph && !code && !text);
    assert_true(!weir_inspection_model(NULL) && !weir_inspection_stage(in, SIZE_MAX));
    weir_inspection_free(in);
    weir_inspection_free(NULL);
    weir_graph_free(g);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_built_graph_is_walked_and_left_as_it_was),
        cmocka_unit_test(a_program_in_memory_may_be_at_any_address),
        cmocka_unit_test(wrong_arguments_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
