/* What checkpoints promise: one instant, a whole file whatever happens, order and back-pressure. */
#include "runtime/base/file.h"
#include "runtime/checkpoint/load.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/threads.h"
#include "tests/runtime/variables.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MILLISECOND = 1000000, MOST_SAVES = 4 };

static const weir_checkpoint_format formats[] = {WEIR_SAFETENSORS, WEIR_MXNET_PARAMS};
static const char *const x_name[] = {"x"};

static weir_status end(weir_run *run)
{
    weir_status status = weir_run_wait(run);
    weir_run_release(run);
    return status;
}

static weir_run *start_save(const char *path, weir_variable *x)
{
    weir_run *run;
    variables_check(weir_checkpoint_save(path, WEIR_SAFETENSORS, x_name, &x, 1, NULL, -1, &run));
    return run;
}

static weir_run *start_saving_number(const char *path, int64_t number)
{
    weir_variable *x = variable_of(number);
    weir_run *run = start_save(path, x);
    weir_variable_release(x);
    return run;
}

/* The number that every element of every tensor holds; -1 if they differ. */
static int64_t saved_number(const char *path, size_t count)
{
    weir_checkpoint *checkpoint;
    variables_check(weir_checkpoint_load(path, &checkpoint));
    int64_t number = *(int64_t *)weir_tensor_data(weir_checkpoint_tensor(checkpoint, 0));
    bool is_uniform = weir_checkpoint_count(checkpoint) == count;
    for (size_t i = 0; is_uniform && i < count; i++) {
        const weir_tensor *tensor = weir_checkpoint_tensor(checkpoint, i);
        for (int64_t k = 0; k < weir_tensor_dims(tensor)[0]; k++)
            is_uniform &= ((int64_t *)weir_tensor_data(tensor))[k] == number;
    }
    weir_checkpoint_free(checkpoint);
    return is_uniform ? number : -1;
}

static weir_tensor *filled(int64_t length, int64_t number)
{
    weir_tensor *tensor;
    variables_check(weir_tensor_create(WEIR_I64, 1, &length, &tensor));
    for (int64_t i = 0; i < length; i++)
        ((int64_t *)weir_tensor_data(tensor))[i] = number;
    return tensor;
}

static weir_variable *filled_variable(int64_t length, int64_t number)
{
    weir_tensor *tensor = filled(length, number);
    weir_variable *variable;
    variables_check(weir_variable_create(tensor, &variable));
    weir_tensor_release(tensor);
    return variable;
}

/* A variable that will hold sample_mix(7, 1) once the gate opens. */
static weir_variable *gated_variable(weir_pool *pool, weir_run **out_run)
{
    sync_store(&variables_gate, 0);
    weir_program *gated = sample_one_launch(kernel_gated, 0);
    weir_variable *x = variable_of(1);
    ASSERT_OK(weir_enqueue(pool, gated, &x, 1, &x, 1, out_run));
    weir_program_release(gated);
    return x;
}

static void open_gate(void)
{
    sync_store_release(&variables_gate, 1);
}

/* ---- Files -------------------------------------------------------------------------------- */

TEST(a_file_is_laid_out_as_its_format_says)
{
    static const char header[] =
        "{\"__metadata__\":{\"k\":\"\\u000a\"},\"x\":{\"dtype\":\"I64\",\"shape\":[1],"
        "\"data_offsets\":[0,8]}}";
    weir_variable *x = variable_of(5);
    weir_run *run;
    ASSERT_OK(weir_checkpoint_save("a", WEIR_SAFETENSORS, x_name, &x, 1,
                                   (const char *[]){"k", "\n", NULL}, -1, &run));
    ASSERT_OK(end(run));
    weir_variable_release(x);

    mapping file;
    ASSERT_OK(mapping_open("a", &file));
    const uint64_t *words = file.bytes;
    assert_true(file.size == 136 && words[0] == 120 && words[16] == 5);
    assert_memory_equal(words + 1, header, sizeof header - 1);
    mapping_close(&file);

    weir_checkpoint *checkpoint;
    ASSERT_OK(weir_checkpoint_load("a", &checkpoint));
    const char *const *metadata = weir_checkpoint_metadata(checkpoint);
    assert_true(!strcmp(metadata[0], "k") && !strcmp(metadata[1], "\n") && !metadata[2]);
    assert_string_equal(weir_checkpoint_name(checkpoint, 0), "x");
    assert_true(!weir_checkpoint_name(checkpoint, 1) && !weir_checkpoint_tensor(checkpoint, 1));
    weir_checkpoint_free(checkpoint);
}

/* In an allocation of just that size, so that a sanitizer sees any read past it. */
static weir_code try_loading(const char *bytes, size_t size, size_t place, char byte)
{
    char *copy = memcpy(malloc(size), bytes, size);
    if (place < size)
        copy[place] = byte;
    weir_checkpoint *checkpoint;
    weir_status status = checkpoint_from_bytes(copy, size, &checkpoint);
    weir_code code = weir_status_code(status);
    assert_true(!checkpoint == (code != WEIR_OK));
    weir_status_free(status);
    weir_checkpoint_free(checkpoint);
    free(copy);
    return code;
}

TEST(damage_is_refused_or_harmless)
{
    weir_variable *variables[] = {filled_variable(3, 1), filled_variable(0, 0)};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        weir_run *run;
        ASSERT_OK(weir_checkpoint_save("a", formats[i], (const char *[]){"\"\1\xc3\xa9", ""},
                                       variables, 2, NULL, -1, &run));
        ASSERT_OK(end(run));
        mapping file;
        ASSERT_OK(mapping_open("a", &file));
        assert_int_equal(try_loading(file.bytes, file.size, SIZE_MAX, 0), WEIR_OK);
        for (size_t place = 1; place < file.size; place++) {
            assert_int_equal(try_loading(file.bytes, place, SIZE_MAX, 0), WEIR_BAD_FILE);
            static const char bytes[] = "\"\\{}[],:-9u\xff";
            for (size_t k = 0; k < sizeof bytes; k++)
                assert_in_range(try_loading(file.bytes, file.size, place, bytes[k]), WEIR_OK,
                                WEIR_UNSUPPORTED);
        }
        mapping_close(&file);
    }
    weir_variable_release(variables[0]);
    weir_variable_release(variables[1]);
}

TEST(wrong_arguments_are_refused_at_once)
{
    weir_variable *x = variable_of(1);
    const struct {
        const char *path;
        weir_checkpoint_format format;
        const char *names[2];
        weir_variable *second;
        const char *metadata[5], *words;
    } cases[] = {
        {NULL, WEIR_SAFETENSORS, {"x", "y"}, x, {0}, "the path is NULL"},
        {"a", 0, {"x", "y"}, x, {0}, "0 is not a checkpoint format"},
        {"a", WEIR_SAFETENSORS, {"x", NULL}, x, {0}, "name 1 is NULL"},
        {"a", WEIR_SAFETENSORS, {"x", "y"}, NULL, {0}, "variable \"y\" is NULL"},
        {"a", WEIR_MXNET_PARAMS, {"x", "x"}, x, {0}, "two variables are named \"x\""},
        {"a", WEIR_SAFETENSORS, {"x", "y"}, x, {"k"}, "\"k\" has no value"},
        {"a", WEIR_SAFETENSORS, {"x", "y"}, x, {"k", "1", "k", "2"}, "\"k\" has two values"},
        {"a", WEIR_SAFETENSORS, {"x", "y"}, x, {"k", "\xed\xa0\x80"}, "is not UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        weir_run *run;
        ASSERT_FAILS(weir_checkpoint_save(cases[i].path, cases[i].format, cases[i].names,
                                          (weir_variable *[]){x, cases[i].second}, 2,
                                          cases[i].metadata, -1, &run),
                     WEIR_INVALID_ARGUMENT, cases[i].words);
        assert_null(run);
    }
    assert_int_equal(folder_count(), 0);
    weir_variable_release(x);
}

TEST(a_restore_takes_its_turn_and_changes_all_or_nothing)
{
    const char *names[] = {"x", "y"};
    weir_variable *variables[] = {variable_of(8), variable_of(9)};
    weir_run *run, *refused;
    ASSERT_OK(weir_checkpoint_save("a", WEIR_MXNET_PARAMS, names, variables, 2, NULL, -1, &run));
    ASSERT_OK(end(run));
    weir_checkpoint *checkpoint;
    ASSERT_OK(weir_checkpoint_load("a", &checkpoint));

    weir_pool *pool = sample_pool(1);
    weir_variable *targets[] = {gated_variable(pool, NULL), filled_variable(2, 0)};
    ASSERT_FAILS(weir_checkpoint_restore(checkpoint, names, targets, 1, 0, &run),
                 WEIR_INVALID_ARGUMENT, "\"y\" has no variable");
    ASSERT_OK(weir_checkpoint_restore(checkpoint, names, targets, 2, 0, &refused));
    ASSERT_OK(weir_fetch(targets, 1, &run));
    weir_run *restored;
    ASSERT_OK(
        weir_checkpoint_restore(checkpoint, names, targets, 1, WEIR_RESTORE_SUBSET, &restored));
    weir_checkpoint_free(checkpoint);
    open_gate();
    ASSERT_FAILS(end(refused), WEIR_INVALID_ARGUMENT,
                 "\"y\" is i64[1] in the file, but its variable is i64[2]");
    ASSERT_OK(weir_run_wait(run));
    assert_int_equal(*(int64_t *)weir_tensor_data(weir_run_output(run, 0)), sample_mix(7, 1));
    weir_run_release(run);
    ASSERT_OK(end(restored));
    assert_int_equal(variable_number(targets[0]), 8);
    for (int i = 0; i < 2; i++) {
        weir_variable_release(variables[i]);
        weir_variable_release(targets[i]);
    }
    weir_pool_release(pool);
}

/* ---- One instant -------------------------------------------------------------------------- */

enum { ARRAY_COUNT = 820, CREATOR_COUNT = 100 };

typedef struct {
    weir_pool *pool;
    weir_program *echo;
    weir_variable *variables[ARRAY_COUNT + 1]; /* the first comes again at the end */
    const char *names[ARRAY_COUNT];
    atomic_word step, is_over;
} training;

static weir_program *echo_all(void)
{
    assembly a = {0};
    asm_dim n = {asm_register(&a, 0), "n"};
    uint32_t inputs[ARRAY_COUNT];
    for (int i = 0; i < ARRAY_COUNT; i++)
        inputs[i] = asm_input(&a, "x", 1, &n);
    asm_begin_plan(&a);
    for (int i = 0; i < ARRAY_COUNT; i++)
        ASM_LAUNCH(&a, kernel_copy, LIST(asm_output(&a, "y", n), inputs[i]), NO_LIST, n.size,
                   .origin = "echo");
    asm_end_plan(&a, FORMAT_NONE);
    return sample_load(&a);
}

static void assign_step(training *t)
{
    weir_tensor *values[ARRAY_COUNT];
    int64_t step = (int64_t)sync_load(&t->step) + 1;
    for (size_t i = 0; i < ARRAY_COUNT; i++)
        values[i] = filled(4, step);
    weir_run *run;
    variables_check(weir_assign(t->variables, values, ARRAY_COUNT, &run));
    sync_store_release(&t->step, (uint64_t)step);
    for (size_t i = 0; i < ARRAY_COUNT; i++)
        weir_tensor_release(values[i]);
    variables_check(end(run));
}

/* Each takes its neighbour's value, which is the same step's unless the update is torn. */
static void rotate(training *t)
{
    weir_run *run;
    variables_check(weir_enqueue(t->pool, t->echo, t->variables + 1, ARRAY_COUNT, t->variables,
                                 ARRAY_COUNT, &run));
    variables_check(end(run));
}

static int save_steps(training *t)
{
    int mistakes = 0;
    for (int i = 0; i < (getenv("WEIR_TEST_FULL") ? 100 : 4); i++) {
        uint64_t earliest = sync_load(&t->step) + 1;
        await_at_least(&t->step, earliest);
        weir_run *run;
        variables_check(weir_checkpoint_save("a", formats[i % 2], t->names, t->variables,
                                             ARRAY_COUNT, NULL, -1, &run));
        uint64_t latest = sync_load(&t->step) + 1;
        variables_check(end(run));
        uint64_t step = (uint64_t)saved_number("a", ARRAY_COUNT);
        mistakes += step < earliest || step > latest;
    }
    sync_store(&t->is_over, true);
    return mistakes;
}

static int take_part(void *context, int number)
{
    training *t = context;
    if (number == 0)
        return save_steps(t);
    int mistakes = 0;
    while (!sync_load(&t->is_over)) {
        if (number <= 2) {
            (number == 1 ? assign_step : rotate)(t);
        } else {
            weir_variable *made = variable_of(number);
            mistakes += variable_number(made) != number;
            weir_variable_release(made);
            usleep(2000);
        }
    }
    return mistakes;
}

TEST(row_5_every_checkpoint_shows_one_step)
{
    static char names[ARRAY_COUNT][16];
    training t = {.pool = sample_pool(2), .echo = echo_all()};
    for (int i = 0; i < ARRAY_COUNT; i++) {
        snprintf(names[i], sizeof names[i], "w%d", i);
        t.names[i] = names[i];
        t.variables[i] = filled_variable(4, 0);
    }
    t.variables[ARRAY_COUNT] = t.variables[0];
    assert_int_equal(threads_run(3 + CREATOR_COUNT, take_part, &t), 0);
    for (int i = 0; i < ARRAY_COUNT; i++)
        weir_variable_release(t.variables[i]);
    weir_program_release(t.echo);
    weir_pool_release(t.pool);
}

/* ---- Order, room and cancellation --------------------------------------------------------- */

TEST(saves_to_one_file_land_in_order_and_only_a_few_wait)
{
    weir_pool *pool = sample_pool(1);
    weir_variable *slow = gated_variable(pool, NULL);
    weir_run *runs[MOST_SAVES] = {start_save("a", slow)}, *run;
    ASSERT_OK(end(start_saving_number("b", 1)));
    for (int i = 1; i < MOST_SAVES; i++)
        runs[i] = start_saving_number(i % 2 ? "./a" : "a", i);
    for (int64_t patience = 0; patience <= MILLISECOND; patience += MILLISECOND)
        ASSERT_FAILS(
            weir_checkpoint_save("b", WEIR_SAFETENSORS, x_name, &slow, 1, NULL, patience, &run),
            WEIR_TIMED_OUT, "4 earlier saves are unfinished");

    weir_run_cancel(runs[MOST_SAVES - 1]);
    ASSERT_OK(end(start_saving_number("b", 2)));
    ASSERT_FAILS(end(runs[MOST_SAVES - 1]), WEIR_CANCELLED, "while saving ./a");
    assert_int_equal(folder_count(), 1);
    open_gate();
    for (int i = 0; i < MOST_SAVES - 1; i++)
        ASSERT_OK(end(runs[i]));
    assert_int_equal(saved_number("a", 1), MOST_SAVES - 2);
    weir_variable_release(slow);
    weir_pool_release(pool);
}

typedef struct {
    weir_pool *pool;
    weir_program *step;
    weir_variable *x;
    atomic_word is_done;
} saver;

/* Each save needs a run of the pool whose only seat the callback holds. */
static void save_many(void *context, weir_run *finished)
{
    (void)finished;
    saver *s = context;
    for (int i = 0; i < 3 * MOST_SAVES; i++) {
        variables_check(weir_enqueue(s->pool, s->step, &s->x, 1, &s->x, 1, NULL));
        weir_run_release(start_save("a", s->x));
    }
    variables_check(end(start_save("a", s->x)));
    sync_store_release(&s->is_done, true);
}

TEST(a_callback_may_save_and_be_held_back)
{
    saver s = {.pool = sample_pool(1), .step = sample_one_launch(kernel_mix, 0)};
    weir_run *run;
    s.x = gated_variable(s.pool, &run);
    ASSERT_OK(weir_run_on_finish(run, save_many, &s));
    weir_run_release(run);
    open_gate();
    await_at_least(&s.is_done, true);
    assert_int_equal(saved_number("a", 1), variable_number(s.x));
    weir_pool_release(s.pool);
    weir_variable_release(s.x);
    weir_program_release(s.step);
}

/* A pipe makes the save go only as fast as we read. */
TEST(a_save_stops_between_chunks_when_cancelled)
{
    enum { LENGTH = 2 << 20 };
    assert_int_equal(mkfifo("pipe", 0600), 0);
    weir_variable *x = filled_variable(LENGTH, 1);
    weir_run *run = start_save("pipe", x);
    int reader = open("pipe", O_RDONLY);
    static char bytes[1 << 16];
    ssize_t total = 0;
    for (ssize_t count; (count = read(reader, bytes, sizeof bytes)) > 0; total += count)
        weir_run_cancel(run);
    close(reader);
    ASSERT_FAILS(end(run), WEIR_CANCELLED, "the save was cancelled");
    assert_in_range(total, 1, LENGTH * sizeof(int64_t) / 2);
    weir_variable_release(x);
}

/* ---- Failure ------------------------------------------------------------------------------ */

TEST(a_failure_leaves_the_old_file_and_nothing_else)
{
    ASSERT_OK(end(start_saving_number("a", 1)));
    weir_variable *big = filled_variable(1000, 2);
    struct rlimit old_limit;
    getrlimit(RLIMIT_FSIZE, &old_limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, old_limit.rlim_max});
    weir_status status = end(start_save("a", big));
    setrlimit(RLIMIT_FSIZE, &old_limit);
    ASSERT_FAILS(status, WEIR_SYSTEM_ERROR, "File too large\n  while saving a");

    weir_program *pair = variables_mixer(2, 1, false);
    weir_variable *small = variable_of(1);
    weir_pool *pool = sample_pool(1);
    ASSERT_OK(weir_enqueue(pool, pair, (weir_variable *[]){big, small}, 2, &big, 1, NULL));
    ASSERT_FAILS(end(start_save("a", big)), WEIR_INVALID_ARGUMENT, "set n = 1000");
    assert_int_equal(saved_number("a", 1), 1);
    assert_int_equal(folder_count(), 1);
    weir_pool_release(pool);
    weir_program_release(pair);
    weir_variable_release(big);
    weir_variable_release(small);
}

static _Noreturn void save_for_ever(int signal_pipe, bool exits)
{
    for (int64_t number = 1;; number++) {
        weir_variable *x = filled_variable(20000, number);
        weir_run_release(start_save("a", x));
        weir_variable_release(x);
        if (number == MOST_SAVES + 1 && (write(signal_pipe, "", 1) != 1 || exits))
            _exit(0);
    }
}

TEST(a_kill_or_an_exit_leaves_a_whole_file)
{
    if (!children_can_start_threads())
        skip();
    uint64_t seed = 1;
    for (int round = 0; round < 20; round++) {
        int ends[2];
        assert_int_equal(pipe(ends), 0);
        pid_t child = fork_with_alarm();
        if (child == 0)
            save_for_ever(ends[1], round == 0);
        close(ends[1]);
        assert_int_equal(read(ends[0], &(char){0}, 1), 1);
        close(ends[0]);
        usleep((useconds_t)random_between(&seed, 0, 5000));
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        assert_true(saved_number("a", 1) > 0);
    }
    if (folder_has_unnamed_files()) {
        ASSERT_OK(end(start_saving_number("a", 1)));
        assert_int_equal(folder_count(), 1);
    }
}

TEST(a_child_has_none_of_its_parent_s_saves)
{
    if (!children_can_start_threads())
        skip();
    weir_pool *pool = sample_pool(1);
    weir_variable *slow = gated_variable(pool, NULL);
    weir_run *runs[MOST_SAVES];
    for (int i = 0; i < MOST_SAVES; i++)
        runs[i] = start_save("a", slow);
    pid_t child = fork_with_alarm();
    if (child == 0) {
        variables_check(end(start_saving_number("a", 5)));
        _exit(!strstr(weir_status_message(end(runs[0])), "forked"));
    }
    expect_success(child);
    assert_int_equal(saved_number("a", 1), 5);
    open_gate();
    for (int i = 0; i < MOST_SAVES; i++)
        ASSERT_OK(end(runs[i]));
    assert_int_equal(saved_number("a", 1), sample_mix(7, 1));
    weir_variable_release(slow);
    weir_pool_release(pool);
}

/* An argument is a pattern for the names of the tests to run. */
int main(int argc, char **argv)
{
    cmocka_set_test_filter(argc > 1 ? argv[1] : NULL);
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(a_file_is_laid_out_as_its_format_says),
        TEST_IN_FOLDER(damage_is_refused_or_harmless),
        TEST_IN_FOLDER(wrong_arguments_are_refused_at_once),
        TEST_IN_FOLDER(a_restore_takes_its_turn_and_changes_all_or_nothing),
        TEST_IN_FOLDER(row_5_every_checkpoint_shows_one_step),
        TEST_IN_FOLDER(saves_to_one_file_land_in_order_and_only_a_few_wait),
        TEST_IN_FOLDER(a_callback_may_save_and_be_held_back),
        TEST_IN_FOLDER(a_save_stops_between_chunks_when_cancelled),
        TEST_IN_FOLDER(a_failure_leaves_the_old_file_and_nothing_else),
        TEST_IN_FOLDER(a_kill_or_an_exit_leaves_a_whole_file),
        TEST_IN_FOLDER(a_child_has_none_of_its_parent_s_saves),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
