/* A model compiles what its feeds call for, once, from any thread. */
#include "tests/frontend/writer.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/test.h"
#include "tests/runtime/threads.h"
#include "tools/model/program_table.h"

#include <sys/wait.h>
#include <unistd.h>
#include <weir/model.h>

static const message none;
static const float six[] = {1, 2, 3, 4, 5, 6};
static atomic_word compiles;

/* y = the sum of x: f32[n, 3] along `axes`. */
static message sum_model(void)
{
    return model_of(JOIN(graph_input("x", WEIR_F32, "n 3"), graph_input("axes", WEIR_I64, "1"),
                         graph_node("ReduceSum", "x axes", "y", none), graph_output("y")));
}

/* y = x * w, where w is [10, 20, 30] unless it is fed. */
static message scale_model(void)
{
    return model_of(JOIN(graph_input("w", WEIR_F32, "3"), graph_input("x", WEIR_F32, "n 3"),
                         graph_floats("w", "3", (float[]){10, 20, 30}, 3),
                         graph_node("Mul", "x w", "y", none), graph_output("y")));
}

static void count_compiles(__attribute__((unused)) void *context, const char *stage, size_t done,
                           __attribute__((unused)) size_t total)
{
    if (strcmp(stage, "optimizing") == 0 && done == 0)
        sync_add(&compiles, 1);
}

/* Both sets of options are gone before the model is used. */
static weir_model *open_with(message file, weir_import_options *settings, int64_t n)
{
    weir_options *options;
    weir_model *model;
    ASSERT_OK(weir_options_create(&options));
    ASSERT_OK(weir_options_set_cache(options, NULL));
    if (n)
        ASSERT_OK(weir_options_set_dim(options, "n", n));
    weir_options_set_progress(options, count_compiles, NULL);
    folder_write("model.onnx", file.bytes, file.size);
    ASSERT_OK(weir_model_open("model.onnx", settings, options, &model));
    weir_options_free(options);
    weir_import_options_free(settings);
    sync_store(&compiles, 0);
    return model;
}

/* Feeds `six` as x, and a vector as `other` unless that is NULL. */
static weir_status call(weir_model *model, int64_t rows, const char *other, weir_dtype dtype,
                        int64_t length, const void *elements, weir_tensor **out_y)
{
    weir_feed feeds[2] = {{.name = "x"}, {.name = other}};
    TRY(weir_tensor_wrap(WEIR_F32, 2, (int64_t[]){rows, 3}, (void *)six, &feeds[0].tensor));
    if (other)
        TRY(weir_tensor_wrap(dtype, 1, &length, (void *)elements, &feeds[1].tensor));
    weir_status status = weir_model_call(NULL, model, feeds, other ? 2 : 1, out_y, 1);
    weir_tensor_release(feeds[0].tensor);
    weir_tensor_release(feeds[1].tensor);
    return status;
}

/* Releases the tensor. */
static bool holds(weir_tensor *y, const float *expected, size_t count)
{
    bool is_right = y && weir_tensor_byte_count(y) == count * sizeof(float) &&
                    memcmp(weir_tensor_data(y), expected, count * sizeof(float)) == 0;
    weir_tensor_release(y);
    return is_right;
}

static bool sums_rightly(weir_model *model, int64_t axis)
{
    weir_tensor *y = NULL;
    weir_status_free(call(model, 2, "axes", WEIR_I64, 1, &axis, &y));
    return axis % 2 ? holds(y, (float[]){6, 15}, 2) : holds(y, (float[]){5, 7, 9}, 3);
}

TEST(each_value_of_the_axes_is_compiled_once_and_sizes_stay_open)
{
    weir_model *model = open_with(sum_model(), NULL, 0);
    assert_int_equal(unlink("model.onnx"), 0);
    for (int64_t i = 0; i < 6; i++)
        assert_true(sums_rightly(model, i % 2));
    weir_tensor *y;
    ASSERT_OK(call(model, 1, "axes", WEIR_I64, 1, (int64_t[]){0}, &y));
    assert_true(holds(y, six, 3));
    assert_int_equal(sync_load(&compiles), 2);

    weir_program *program;
    ASSERT_FAILS(weir_model_select(model, NULL, 0, false, &program), WEIR_UNSUPPORTED,
                 "--pin axes");
    weir_model_free(model);
}

TEST(bad_feeds_are_named_and_compile_nothing)
{
    weir_model *model = open_with(sum_model(), NULL, 0);
    weir_tensor *y;
    const int64_t axes[] = {7, 0};
    ASSERT_FAILS(call(model, 2, NULL, 0, 0, NULL, &y), WEIR_INVALID_ARGUMENT,
                 "\"axes\" is missing");
    ASSERT_FAILS(call(model, 2, "axis", WEIR_I64, 1, axes, &y), WEIR_INVALID_ARGUMENT,
                 "no input named \"axis\"");
    ASSERT_FAILS(call(model, 2, "x", WEIR_I64, 1, axes, &y), WEIR_INVALID_ARGUMENT, "given twice");
    ASSERT_FAILS(call(model, 2, "axes", WEIR_I32, 1, axes, &y), WEIR_INVALID_ARGUMENT,
                 "is i32, but must be i64");
    ASSERT_FAILS(call(model, 2, "axes", WEIR_I64, 2, axes, &y), WEIR_INVALID_ARGUMENT,
                 "has size 2, but must have size 1");
    ASSERT_FAILS(call(model, 2, "axes", WEIR_I64, 1, axes, &y), WEIR_INVALID_ARGUMENT,
                 "axis 7 is out of range");
    assert_null(y);
    assert_int_equal(sync_load(&compiles), 0);
    assert_true(sums_rightly(model, 1));
    weir_model_free(model);
}

TEST(a_default_is_a_constant_until_it_is_fed_and_then_any_value_shares_a_program)
{
    weir_model *model = open_with(scale_model(), NULL, 0);
    weir_program *general;
    ASSERT_OK(weir_model_select(model, NULL, 0, false, &general));
    assert_int_equal(weir_program_input_count(general), 1);
    weir_tensor *y;
    ASSERT_OK(call(model, 1, "w", WEIR_F32, 3, six, &y));
    assert_true(holds(y, (float[]){1, 4, 9}, 3));
    ASSERT_OK(call(model, 1, "w", WEIR_F32, 3, six + 3, &y));
    assert_true(holds(y, (float[]){4, 10, 18}, 3));
    ASSERT_OK(call(model, 1, NULL, 0, 0, NULL, &y));
    assert_true(holds(y, (float[]){10, 40, 90}, 3));
    assert_int_equal(sync_load(&compiles), 2);
    weir_model_free(model);
    assert_string_equal(weir_port_name(weir_program_input(general, 0)), "x");
    weir_program_release(general);
}

TEST(a_pinned_input_may_be_fed_only_its_own_value)
{
    weir_import_options *settings;
    weir_tensor *axes, *y;
    ASSERT_OK(weir_import_options_create(&settings));
    ASSERT_OK(weir_tensor_wrap(WEIR_I64, 1, (int64_t[]){1}, (int64_t[]){1}, &axes));
    ASSERT_OK(weir_import_options_pin(settings, "axes", axes));
    weir_tensor_release(axes);
    weir_model *model = open_with(sum_model(), settings, 2);
    assert_true(sums_rightly(model, 1));
    ASSERT_OK(call(model, 2, NULL, 0, 0, NULL, &y));
    assert_true(holds(y, (float[]){6, 15}, 2));
    ASSERT_FAILS(call(model, 2, "axes", WEIR_I64, 1, (int64_t[]){0}, &y), WEIR_INVALID_ARGUMENT,
                 "pinned to another value");
    assert_int_equal(sync_load(&compiles), 1);
    weir_model_free(model);
}

TEST(a_fixed_size_still_holds_for_an_input_that_is_compiled_in)
{
    message file =
        model_of(JOIN(graph_input("x", WEIR_F32, "2 3"), graph_input("axes", WEIR_I64, "n"),
                      graph_node("ReduceSum", "x axes", "y", none), graph_output("y")));
    weir_model *model = open_with(file, NULL, 1);
    assert_true(sums_rightly(model, 0));
    weir_tensor *y;
    ASSERT_FAILS(call(model, 2, "axes", WEIR_I64, 2, (int64_t[]){0, 1}, &y), WEIR_INVALID_ARGUMENT,
                 "must have size 1");
    weir_model_free(model);
}

TEST(a_run_that_breaks_an_assumption_gets_a_program_of_its_own)
{
    message file = model_of(JOIN(graph_input("x", WEIR_F32, "n 3"),
                                 graph_node("Squeeze", "x", "y", none), graph_output("y")));
    weir_model *model = open_with(file, NULL, 0);
    for (int i = 0; i < 6; i++) {
        int rows = i % 3; /* Only 1 changes the rank. */
        weir_tensor *y;
        ASSERT_OK(call(model, rows, NULL, 0, 0, NULL, &y));
        assert_int_equal(weir_tensor_rank(y), rows == 1 ? 1 : 2);
        assert_true(holds(y, six, 3 * (size_t)rows));
    }
    assert_int_equal(sync_load(&compiles), 2);
    weir_model_free(model);
}

TEST(a_large_file_that_is_written_over_is_refused)
{
    enum { COUNT = 1 << 19 };
    static const float ballast[COUNT];
    message file =
        model_of(JOIN(graph_input("x", WEIR_F32, "n 3"), graph_input("axes", WEIR_I64, "1"),
                      graph_floats("unused", "524288", ballast, COUNT),
                      graph_node("ReduceSum", "x axes", "y", none), graph_output("y")));
    weir_model *model = open_with(file, NULL, 0);
    assert_true(sums_rightly(model, 0));
    assert_int_equal(truncate("model.onnx", 10), 0);
    weir_tensor *y;
    ASSERT_FAILS(call(model, 2, "axes", WEIR_I64, 1, (int64_t[]){1}, &y), WEIR_BAD_FILE,
                 "written over");
    assert_true(sums_rightly(model, 0));
    weir_model_free(model);
}

/* ---- Threads ------------------------------------------------------------------------------ */

static int sum_in_turn(void *model, int number)
{
    int mistakes = 0;
    for (int i = 0; i < 100; i++)
        mistakes += !sums_rightly(model, (number + i) % 4 - 2);
    return mistakes;
}

TEST(threads_share_each_compile)
{
    weir_model *model = open_with(sum_model(), NULL, 0);
    assert_int_equal(threads_run(16, sum_in_turn, model), 0);
    assert_int_equal(sync_load(&compiles), 4);
    weir_model_free(model);
}

static int sum_or_fork(void *model, int number)
{
    if (number)
        return sum_in_turn(model, number);
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        _exit(sum_in_turn(model, 0));
    }
    int status;
    return waitpid(child, &status, 0) != child || status != 0;
}

TEST(a_child_uses_a_model_that_other_threads_were_using)
{
    if (WEIR_SANITIZED) /* Their runtimes hold locks of their own across a fork. */
        skip();
    weir_model *model = open_with(sum_model(), NULL, 0);
    assert_int_equal(sum_in_turn(model, 0), 0);
    assert_int_equal(threads_run(4, sum_or_fork, model), 0);
    weir_model_free(model);
}

/* ---- The table ---------------------------------------------------------------------------- */

/* Even keys stand for one program, and odd keys for the other. */
typedef struct stocked_table {
    program_table table;
    weir_program *programs[2];
} stocked_table;

static void stock(stocked_table *t)
{
    for (int i = 0; i < 2; i++) {
        weir_model *model = open_with(scale_model(), NULL, i + 1);
        ASSERT_OK(weir_model_select(model, NULL, 0, false, &t->programs[i]));
        weir_model_free(model);
    }
}

/* Keys share their low halves, so that the hint alone never decides. */
static program_key key_of(uint64_t number)
{
    return (program_key){number / 2, number};
}

static weir_program *peek(stocked_table *t, uint64_t number)
{
    weir_program *found = program_table_find(&t->table, key_of(number));
    weir_program_release(found);
    return found;
}

static int churn(void *context, int number)
{
    stocked_table *t = context;
    uint64_t seed = (uint64_t)number;
    int mistakes = 0;
    for (int i = 0; i < 20000; i++) {
        uint64_t wanted = random_next(&seed) % (2 * (uint64_t)PROGRAM_TABLE_SLOTS);
        weir_program *found = peek(t, wanted);
        if (!found)
            program_table_add(&t->table, key_of(wanted), t->programs[wanted % 2]);
        mistakes += found && found != t->programs[wanted % 2];
    }
    return mistakes;
}

TEST(the_table_drops_what_was_used_least_recently_and_never_mixes_keys)
{
    stocked_table t = {0};
    stock(&t);
    for (uint64_t i = 0; i < 100; i++) {
        program_table_add(&t.table, key_of(i), t.programs[i % 2]);
        assert_ptr_equal(peek(&t, 0), t.programs[0]);
    }
    for (uint64_t i = 1; i < 100; i++)
        assert_ptr_equal(peek(&t, i), i > 100 - PROGRAM_TABLE_SLOTS ? t.programs[i % 2] : NULL);
    assert_int_equal(threads_run(8, churn, &t), 0);
    program_table_clear(&t.table);
    weir_program_release(t.programs[0]);
    weir_program_release(t.programs[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(each_value_of_the_axes_is_compiled_once_and_sizes_stay_open),
        TEST_IN_FOLDER(bad_feeds_are_named_and_compile_nothing),
        TEST_IN_FOLDER(a_default_is_a_constant_until_it_is_fed_and_then_any_value_shares_a_program),
        TEST_IN_FOLDER(a_pinned_input_may_be_fed_only_its_own_value),
        TEST_IN_FOLDER(a_fixed_size_still_holds_for_an_input_that_is_compiled_in),
        TEST_IN_FOLDER(a_run_that_breaks_an_assumption_gets_a_program_of_its_own),
        TEST_IN_FOLDER(a_large_file_that_is_written_over_is_refused),
        TEST_IN_FOLDER(threads_share_each_compile),
        TEST_IN_FOLDER(a_child_uses_a_model_that_other_threads_were_using),
        TEST_IN_FOLDER(the_table_drops_what_was_used_least_recently_and_never_mixes_keys),
    };
    return cmocka_run_group_tests(tests, NULL, writer_clear);
}
