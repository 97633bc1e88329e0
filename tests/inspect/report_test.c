/* A report takes a profile only of the compile that was inspected. */
#include "tests/ir/parse_graph.h"

#include <weir/inspect.h>
#include <weir/trace.h>

static const char *const elementwise = "input x: f32[n, 8] output y = exp(x)";
static const char *const other_kernel = "input x: f32[n, 8] output y = cumulate(x, add, 1)";
static const char *const more_steps = "input x: f32[n, 8] output y = exp(x) output z = neg(x)";

/* Inspects one graph at n = 3, and profiles another. */
static weir_status report_of(const char *inspected, const char *profiled, int64_t n)
{
    ir_graph *first = test_parse_graph("%s", inspected), *second = test_parse_graph("%s", profiled);
    weir_options *options;
    weir_inspection *inspection;
    weir_program *program;
    weir_tensor *x;
    ASSERT_OK(weir_options_create(&options));
    ASSERT_OK(weir_options_set_cache(options, NULL));
    ASSERT_OK(weir_inspect_graph(first, options, &(weir_dim){3, "n"}, 1, &inspection));
    ASSERT_OK(weir_compile(second, options, &program));
    ASSERT_OK(weir_tensor_create(WEIR_F32, 2, (int64_t[]){n, 8}, &x));
    memset(weir_tensor_data(x), 0, weir_tensor_byte_count(x));

    char *html;
    weir_status status = weir_inspection_report(inspection, NULL, program, &x, 1, &html);
    if (status)
        assert_null(html);
    else
        assert_non_null(strstr(html, "\"spans\":[{\"worker\":0,\"victim\":-1,\"step\":0,"));

    free(html);
    weir_tensor_release(x);
    weir_program_release(program);
    weir_inspection_free(inspection);
    weir_options_free(options);
    weir_graph_free(first);
    weir_graph_free(second);
    return status;
}

TEST(the_inspected_compile_is_profiled)
{
    ASSERT_OK(report_of(elementwise, elementwise, 3));
}

TEST(another_program_is_refused)
{
    ASSERT_FAILS(report_of(elementwise, other_kernel, 3), WEIR_INVALID_ARGUMENT, "other steps");
    ASSERT_FAILS(report_of(elementwise, more_steps, 3), WEIR_INVALID_ARGUMENT, "other steps");
    ASSERT_FAILS(report_of(more_steps, elementwise, 3), WEIR_INVALID_ARGUMENT, "other steps");
}

TEST(other_sizes_are_refused)
{
    ASSERT_FAILS(report_of(elementwise, elementwise, 4), WEIR_INVALID_ARGUMENT,
                 "input \"x\" sets n = 4, but the inspection counts at 3");
}

TEST(a_trace_that_is_recording_is_left_alone)
{
    weir_trace *trace;
    ASSERT_OK(weir_trace_start(1 << 20, &trace));
    ASSERT_FAILS(report_of(elementwise, elementwise, 3), WEIR_INVALID_ARGUMENT, "recording");
    assert_true(weir_trace_span_count(trace) > 0);
    weir_trace_free(trace);
}

TEST(missing_arguments_are_named)
{
    char *html;
    ASSERT_FAILS(weir_inspection_report(NULL, NULL, NULL, NULL, 0, &html), WEIR_INVALID_ARGUMENT,
                 "inspection");
    ASSERT_FAILS(weir_inspection_report(NULL, NULL, NULL, NULL, 0, NULL), WEIR_INVALID_ARGUMENT,
                 "out_html");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_inspected_compile_is_profiled),
        cmocka_unit_test(another_program_is_refused),
        cmocka_unit_test(other_sizes_are_refused),
        cmocka_unit_test(a_trace_that_is_recording_is_left_alone),
        cmocka_unit_test(missing_arguments_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
