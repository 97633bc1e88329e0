/* Call steps and the registry, with the runtime alone: the program is a stored one. */
#include "runtime/base/file.h"
#include "runtime/base/sync.h"
#include "runtime/executable.h"
#include "runtime/operators/registry.h"
#include "runtime/program.h"
#include "tests/runtime/samples.h"
#include "tests/runtime/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir/trace.h>

#define STORED "tests/runtime/stored/calls.weir"

enum { ORDER, GROUPS, COUNTS, DETERMINANT, RANKED, LISTED, ABOVE, TICKET, SEED, OUTPUT_COUNT };

static weir_status above_shape(weir_invocation *call, __attribute__((unused)) void *context)
{
    weir_set_output(call, 0, WEIR_I64, 1, weir_get_input(call, 1)->dims);
    weir_bound_axis(call, 0, 0);
    return NULL;
}

/* The places of the elements above the bar. */
static weir_status above(weir_invocation *call, __attribute__((unused)) void *context)
{
    const weir_array *x = weir_get_input(call, 1), *words = weir_get_attribute(call, "words");
    if (weir_get_input(call, 0) || weir_attribute_at(call, 2) || words->dtype != WEIR_TEXT ||
        words->dims[0] != 2 || memcmp(words->data, "a\0bc", 5) != 0)
        return weir_fail(call, "wrong arguments");
    int64_t count = 0, *places = weir_get_output(call, 0)->data;
    for (int64_t i = 0; i < x->dims[0]; i++)
        if (((const float *)x->data)[i] > weir_get_real(call, "bar", 0))
            places[count++] = i;
    weir_shrink_axis(call, 0, 0, count);
    return NULL;
}

static const weir_operator above_operator = {WEIR_OPERATOR_VERSION, 0,     "stored", "Above",
                                             above_shape,           above, NULL};

static weir_status run_stored(weir_program *program, weir_tensor **out_outputs)
{
    float x[] = {3, 5, 1, 4, 5};
    weir_tensor *input;
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 1, (int64_t[]){COUNT_OF(x)}, x, &input));
    weir_status status = weir_call(NULL, program, &input, 1, out_outputs, OUTPUT_COUNT);
    weir_tensor_release(input);
    return status;
}

#define EXPECT(tensor, ...)                                                   \
    do {                                                                      \
        const int64_t values[] = {__VA_ARGS__};                               \
        assert_int_equal(weir_tensor_byte_count(tensor), sizeof values);      \
        assert_memory_equal(weir_tensor_data(tensor), values, sizeof values); \
    } while (0)

TEST(a_stored_file_runs_once_its_operator_is_registered)
{
    weir_program *program;
    weir_tensor *outputs[OUTPUT_COUNT];
    ASSERT_OK(weir_program_load(STORED, &program));
    ASSERT_FAILS(run_stored(program, outputs), WEIR_UNSUPPORTED,
                 "no operator \"Above\" of domain \"stored\"");
    ASSERT_OK(weir_operator_register(&above_operator));
    ASSERT_OK(run_stored(program, outputs));
    weir_program_release(program);

    EXPECT(outputs[ORDER], 1, 4);
    EXPECT(outputs[GROUPS], 0, 1, 2, 3, 1);
    EXPECT(outputs[COUNTS], 1, 2, 1, 1);
    EXPECT(outputs[DETERMINANT], 7);
    EXPECT(outputs[RANKED], 1, 3, 2, -1);
    EXPECT(outputs[LISTED], 0, 0, 1);
    EXPECT(outputs[ABOVE], 0, 1, 3, 4);
    EXPECT(outputs[TICKET], 1);
    for (int i = 0; i < OUTPUT_COUNT; i++)
        weir_tensor_release(outputs[i]);
}

/* Loads the stored file with one word of a table changed, under a good checksum. */
static weir_status load_changed(format_table_id table, size_t offset, uint32_t value)
{
    mapping stored;
    ASSERT_OK(mapping_open(STORED, &stored));
    char *bytes = malloc(stored.size);
    assert_non_null(bytes);
    const format_header *header = memcpy(bytes, stored.bytes, stored.size);
    const format_variant *variants = (const format_variant *)(header + 1);
    const format_table *tables = (const format_table *)(variants + header->variant_count);
    for (size_t i = 0; i < header->variant_count; i++) {
        assert_true(variants[i].features & FORMAT_FEATURE_CALLS);
        memcpy(bytes + tables[i * header->table_count + table].offset + offset, &value,
               sizeof value);
    }
    format_seal(bytes);
    weir_program *program;
    weir_status status = sample_load_bytes(bytes, stored.size, &program);
    weir_program_release(program);
    free(bytes);
    mapping_close(&stored);
    return status;
}

TEST(damaged_calls_are_refused)
{
    static const struct {
        format_table_id table;
        size_t offset;
        uint32_t value;
        const char *words;
    } cases[] = {
        {FORMAT_CALLS, offsetof(format_call, name), 1 << 20, "end of the strings"},
        {FORMAT_CALLS, offsetof(format_call, operands.count), 999, "end of the operands"},
        {FORMAT_CALLS, offsetof(format_call, input_count), 999, "has no result"},
        {FORMAT_CALLS, offsetof(format_call, attributes.count), 999, "end of the attributes"},
        {FORMAT_OPERANDS, offsetof(format_operand, buffer), 999, "end of the buffers"},
        {FORMAT_OPERANDS, offsetof(format_operand, dtype), 8, "unknown element type"},
        {FORMAT_OPERANDS, offsetof(format_operand, dims.count), 17, "too many axes"},
        {FORMAT_ATTRIBUTES, offsetof(format_attribute, rank), 99, "too many axes"},
        {FORMAT_ATTRIBUTES, offsetof(format_attribute, literals.first), 999, "end of the literals"},
        {FORMAT_ATTRIBUTES, offsetof(format_attribute, literals.count), 0, "does not hold"},
        {FORMAT_LITERALS, sizeof(int64_t), 8, "row 1 of the attributes does not hold"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(load_changed(cases[i].table, cases[i].offset, cases[i].value), WEIR_BAD_FILE,
                     cases[i].words);
}

TEST(incomplete_operators_are_refused)
{
    weir_operator op = above_operator;
    ASSERT_FAILS(weir_operator_register(NULL), WEIR_INVALID_ARGUMENT, "NULL");
    op.compute = NULL;
    ASSERT_FAILS(weir_operator_register(&op), WEIR_INVALID_ARGUMENT, "no function");
    op.domain = "weir";
    ASSERT_FAILS(weir_operator_register(&op), WEIR_INVALID_ARGUMENT, "own domain");
    op.name = NULL;
    ASSERT_FAILS(weir_operator_register(&op), WEIR_INVALID_ARGUMENT, "a name");
    op.version++;
    ASSERT_FAILS(weir_operator_register(&op), WEIR_UNSUPPORTED, "newer Weir");
    ASSERT_FAILS(weir_operators_load(STORED), WEIR_BAD_FILE, "calls.weir");
}

static bool registers(const char *name, void *context)
{
    weir_operator op = above_operator;
    op.name = name;
    op.context = context;
    weir_status status = weir_operator_register(&op);
    weir_status_free(status);
    const weir_operator *found = registry_find(op.domain, name);
    return !status && found && found->context == context;
}

static int register_and_fork(void *context, int number)
{
    int mistakes = 0, status = 1;
    for (int i = 0; i < 100; i++) {
        char name[32];
        snprintf(name, sizeof name, "%d.%d", number, i / 2);
        mistakes += !registers(name, (char *)context + i % 2);
        if (WEIR_SANITIZED || i % 25) /* A sanitizer's malloc has locks that a fork can strand. */
            continue;
        pid_t child = fork();
        if (child == 0)
            _exit(!registers("in the child", context));
        mistakes += waitpid(child, &status, 0) != child || status != 0;
    }
    return mistakes;
}

TEST(any_thread_may_register_while_others_fork)
{
    static char contexts[2];
    assert_int_equal(threads_run(8, register_and_fork, contexts), 0);
    assert_ptr_equal(registry_find("stored", "7.0")->context, contexts + 1);
    assert_null(registry_find("stored", "in the child"));
}

TEST(profiles_and_traces_have_the_calls)
{
    float x[] = {3, 5, 1, 4, 5};
    weir_program *program;
    weir_tensor *input;
    weir_profile *profile;
    weir_trace *trace;
    ASSERT_OK(weir_program_load(STORED, &program));
    ASSERT_OK(weir_tensor_wrap(WEIR_F32, 1, (int64_t[]){COUNT_OF(x)}, x, &input));
    ASSERT_OK(weir_profile_create(program, &profile));
    ASSERT_OK(weir_trace_start(0, &trace));
    ASSERT_OK(weir_profile_call(NULL, profile, &input, 1));
    const weir_profile_row *row;
    for (size_t i = 0; strcmp((row = weir_profile_row_at(profile, i))->kernel, "Above") != 0;)
        i++;
    assert_true(row->calls == 1 && row->nanoseconds > 0);
    int count = 0;
    const weir_span *span;
    for (size_t i = 0; (span = weir_trace_span(trace, i)); i++)
        count += span->kind == WEIR_SPAN_OPERATOR && span->step == row->step &&
                 strcmp(span->kernel, "Above") == 0;
    assert_int_equal(count, 1);
    weir_trace_free(trace);
    weir_profile_free(profile);
    weir_tensor_release(input);
    weir_program_release(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stored_file_runs_once_its_operator_is_registered),
        cmocka_unit_test(profiles_and_traces_have_the_calls),
        cmocka_unit_test(damaged_calls_are_refused),
        cmocka_unit_test(incomplete_operators_are_refused),
        cmocka_unit_test(any_thread_may_register_while_others_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
