/* A trace accounts for every tile and run, within its memory, whatever the threads do. */
#include "runtime/base/file.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/threads.h"
#include "tests/runtime/variables.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weir/trace.h>

enum { LENGTH = 64, SUBMITTERS = 4, ROUNDS = 20 };

static size_t count_of(weir_trace *trace, weir_span_kind kind)
{
    size_t count = 0;
    const weir_span *span;
    for (size_t at = 0; (span = weir_trace_span(trace, at)); at++)
        count += span->kind == kind;
    return count;
}

static void call(weir_pool *pool, weir_program *program, int64_t length)
{
    weir_tensor *x = sample_vector(length, NULL), *y;
    variables_check(weir_call(pool, program, &x, 1, &y, 1));
    weir_tensor_release(x);
    weir_tensor_release(y);
}

typedef struct workload {
    weir_pool *pool;
    weir_program *program;
    atomic_word is_over;
} workload;

static void submit_and_wait(const workload *w)
{
    weir_tensor *x = sample_vector(LENGTH, NULL);
    weir_run *run;
    variables_check(weir_submit(w->pool, w->program, &x, 1, &run));
    variables_check(weir_run_wait(run));
    weir_run_release(run);
    weir_tensor_release(x);
}

static int call_and_submit(void *context, __attribute__((unused)) int number)
{
    const workload *w = context;
    for (int i = 0; i < ROUNDS; i++) {
        call(w->pool, w->program, LENGTH);
        submit_and_wait(w);
    }
    return 0;
}

/* Those of a thread must nest, or no viewer can draw them. */
static void expect_nesting(weir_trace *trace)
{
    const weir_span *outer;
    for (size_t at = 0; (outer = weir_trace_span(trace, at)); at++) {
        const weir_span *inner;
        assert_true(outer->start <= outer->end);
        for (size_t i = at + 1; (inner = weir_trace_span(trace, i)); i++) {
            assert_true(inner->start >= outer->start);
            if (inner->start >= outer->end)
                break;
            if (inner->thread == outer->thread && outer->kind < WEIR_SPAN_QUEUED &&
                inner->kind < WEIR_SPAN_QUEUED)
                assert_true(inner->end <= outer->end);
        }
    }
}

TEST(every_tile_of_every_run_is_there_once)
{
    static const int64_t flops[] = {0, SAMPLE_HEAVY};
    for (size_t f = 0; f < COUNT_OF(flops); f++) {
        workload w = {sample_pool(3), .program = sample_one_launch(kernel_mix, flops[f])};
        weir_trace *trace;
        ASSERT_OK(weir_trace_start(0, &trace));
        threads_run(SUBMITTERS, call_and_submit, &w);
        weir_program_release(w.program); /* The trace has its own names. */
        weir_pool_release(w.pool);

        assert_int_equal(count_of(trace, WEIR_SPAN_CALL), SUBMITTERS * ROUNDS);
        assert_int_equal(count_of(trace, WEIR_SPAN_SUBMIT), SUBMITTERS * ROUNDS);
        assert_int_equal(count_of(trace, WEIR_SPAN_RUN), 2 * SUBMITTERS * ROUNDS);
        assert_true(count_of(trace, WEIR_SPAN_QUEUED) >= (size_t)SUBMITTERS * ROUNDS);
        assert_int_equal(weir_trace_lost_count(trace), 0);
        for (size_t i = 0; i < weir_trace_span_count(trace); i++) {
            const weir_span *run = weir_trace_span(trace, i);
            int64_t tiles = 0;
            if (run->kind != WEIR_SPAN_RUN)
                continue;
            const weir_span *span;
            for (size_t at = 0; (span = weir_trace_span(trace, at)); at++) {
                if (span->kind != WEIR_SPAN_KERNEL || span->run != run->run)
                    continue;
                assert_true(run->start <= span->start && span->end <= run->end);
                assert_string_equal(span->kernel, "stub");
                assert_in_range(span->seat, 0, 2);
                tiles += span->tiles;
            }
            assert_int_equal(tiles, LENGTH);
        }
        expect_nesting(trace);
        weir_trace_free(trace);
    }
}

static atomic_word tiles_done;

/* Whoever has the first tile keeps it until another thread has done all that it can reach. */
static KERNEL(kernel_stalling)
{
    sync_add(&tiles_done, end - first);
    if (first == 0)
        await_at_least(&tiles_done, LENGTH);
    return 0;
}

TEST(stolen_tiles_name_their_seat)
{
    weir_pool *pool = sample_pool(2);
    weir_program *program = sample_one_launch(kernel_stalling, INT64_C(1000000) * 64);
    weir_trace *trace;
    ASSERT_OK(weir_trace_start(0, &trace));
    call(pool, program, LENGTH);
    int64_t stolen = 0;
    const weir_span *span;
    for (size_t at = 0; (span = weir_trace_span(trace, at)); at++)
        stolen += span->kind == WEIR_SPAN_KERNEL && span->victim == 0 && span->seat == 1
                      ? span->tiles
                      : 0;
    assert_int_equal(stolen, LENGTH / 4); /* The owner took half of its half. */
    weir_trace_free(trace);
    weir_program_release(program);
    weir_pool_release(pool);
}

static atomic_word steps_started;

static KERNEL(kernel_meeting)
{
    sync_add(&steps_started, 1);
    await_at_least(&steps_started, 2);
    return 0;
}

static weir_program *two_steps(format_kernel_function *kernel, const char *origin)
{
    assembly a = {0};
    asm_dim n = {asm_register(&a, 0), "n"};
    asm_input(&a, "x", 1, &n);
    asm_begin_plan(&a);
    uint32_t y = asm_output(&a, "y", n), one = asm_register(&a, 1);
    for (int i = 0; i < 2; i++)
        ASM_LAUNCH(&a, kernel, LIST(y), NO_LIST, one, SAMPLE_HEAVY, .origin = origin);
    asm_end_plan(&a, FORMAT_NONE);
    return sample_load(&a);
}

TEST(a_stolen_step_is_marked)
{
    weir_pool *pool = sample_pool(2);
    weir_program *program = two_steps(kernel_meeting, "the node");
    weir_trace *trace;
    ASSERT_OK(weir_trace_start(0, &trace));
    call(pool, program, 1);
    assert_int_equal(count_of(trace, WEIR_SPAN_STEAL), 1);
    const weir_span *span;
    for (size_t at = 0; (span = weir_trace_span(trace, at)); at++) {
        if (span->kind == WEIR_SPAN_STEAL)
            assert_int_equal(span->victim, 1 - span->seat);
        if (span->kind == WEIR_SPAN_KERNEL)
            assert_string_equal(span->origin, "the node");
    }
    weir_trace_free(trace);
    weir_program_release(program);
    weir_pool_release(pool);
}

TEST(waits_and_back_pressure_are_spans)
{
    weir_pool *pool = sample_pool(1);
    weir_program *program = sample_one_launch(kernel_gated, 0);
    weir_tensor *x = sample_vector(1, NULL);
    weir_trace *trace;
    weir_run *run = NULL;
    sync_store(&variables_gate, 0);
    ASSERT_OK(weir_trace_start(0, &trace));
    for (int i = 0; i < 1024; i++) {
        weir_run_release(run);
        ASSERT_OK(weir_submit(pool, program, &x, 1, &run));
    }
    ASSERT_FAILS(weir_wait_for_room(1000000), WEIR_TIMED_OUT, "");
    ASSERT_FAILS(weir_run_wait_for(run, 1000000), WEIR_TIMED_OUT, "");
    assert_int_equal(count_of(trace, WEIR_SPAN_WAIT), 1);
    assert_true(count_of(trace, WEIR_SPAN_HELD_BACK) >= 1);
    weir_trace_free(trace); /* while its runs are in flight */
    sync_store(&variables_gate, 1);
    weir_run_release(run);
    weir_pool_release(pool);
    weir_tensor_release(x);
    weir_program_release(program);
}

TEST(brief_runs_on_variables_are_traced)
{
    weir_program *program = variables_mixer(1, 1, false);
    weir_variable *v = variable_of(1);
    call(NULL, program, 1); /* so that the size is known to be brief */
    weir_trace *trace;
    ASSERT_OK(weir_trace_start(0, &trace));
    for (int i = 0; i < 3; i++)
        ASSERT_OK(weir_enqueue(NULL, program, &v, 1, &v, 1, NULL));
    assert_int_equal(count_of(trace, WEIR_SPAN_SUBMIT), 3);
    assert_int_equal(count_of(trace, WEIR_SPAN_KERNEL), 3);
    const weir_span *span;
    for (size_t at = 0; (span = weir_trace_span(trace, at)); at++)
        assert_true(span->kind == WEIR_SPAN_SLEEP || (span->thread == gettid() && span->seat < 0));
    weir_trace_free(trace);
    weir_variable_release(v);
    weir_program_release(program);
}

TEST(what_does_not_fit_is_counted)
{
    static const size_t sizes[] = {1, 3000, 10000};
    weir_pool *pool = sample_pool(1);
    weir_program *program = sample_one_launch(kernel_mix, 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        weir_trace *trace, *second;
        ASSERT_OK(weir_trace_start(sizes[i], &trace));
        ASSERT_FAILS(weir_trace_start(0, &second), WEIR_INVALID_ARGUMENT, "another trace");
        for (int run = 0; run < 100; run++)
            call(pool, program, 1);
        assert_true(weir_trace_span_count(trace) * sizeof(weir_span) <= sizes[i]);
        assert_int_equal(weir_trace_span_count(trace) + weir_trace_lost_count(trace), 300);
        weir_trace_free(trace);
    }
    weir_program_release(program);
    weir_pool_release(pool);
}

static void trace_in_a_child(weir_trace *inherited)
{
    pid_t child = fork_with_alarm();
    if (child) {
        expect_success(child);
        return;
    }
    weir_trace *own;
    weir_pool *pool;
    variables_check(weir_pool_create(1, &pool));
    weir_program *program = sample_one_launch(kernel_mix, 0);
    variables_check(weir_trace_start(0, &own));
    bool is_right = weir_trace_span_count(inherited) == 0;
    weir_trace_free(inherited);
    call(pool, program, 1);
    _exit(!(is_right && weir_trace_span_count(own) == 3 &&
            weir_trace_span(own, 0)->thread == getpid()));
}

/* Thread 0 starts, forks and stops traces under the others. */
static int work_or_trace(void *context, int number)
{
    workload *w = context;
    while (number && !sync_load(&w->is_over))
        call_and_submit(w, number);
    int mistakes = 0;
    for (int i = 0; !number && i < 100; i++) {
        weir_trace *trace;
        variables_check(weir_trace_start(20000, &trace));
        call(w->pool, w->program, LENGTH);
        if (i % 25 == 0 && children_can_start_threads())
            trace_in_a_child(trace);
        const weir_span *span;
        for (size_t at = 0; (span = weir_trace_span(trace, at)); at++)
            mistakes += span->kind == WEIR_SPAN_KERNEL && span->kernel[0] &&
                        strcmp(span->kernel, "stub") != 0;
        weir_trace_free(trace);
    }
    sync_store(&w->is_over, true);
    return mistakes;
}

TEST(traces_start_and_stop_under_load_and_fork)
{
    workload w = {sample_pool(2), .program = sample_one_launch(kernel_mix, SAMPLE_HEAVY)};
    assert_int_equal(threads_run(SUBMITTERS, work_or_trace, &w), 0);
    weir_program_release(w.program);
    weir_pool_release(w.pool);
}

static KERNEL(kernel_idle)
{
    return 0;
}

static void expect_in_file(const char *path, const char *text)
{
    mapping file;
    ASSERT_OK(mapping_open(path, &file));
    assert_non_null(memmem(file.bytes, file.size, text, strlen(text)));
    mapping_close(&file);
}

static const char hostile[] = "a\"\n\x1b[2J\xff";

TEST(names_in_a_saved_trace_stay_text)
{
    weir_program *program = two_steps(kernel_idle, hostile);
    weir_trace *trace;
    ASSERT_OK(weir_trace_start(0, &trace));
    call(NULL, program, 1);
    ASSERT_FAILS(weir_trace_save(trace, "no/trace.json"), WEIR_SYSTEM_ERROR, "no/trace.json");
    ASSERT_OK(weir_trace_save(trace, "trace.json"));
    expect_in_file("trace.json", "\"name\":\"stub a\\\"\\u000a\\u001b[2J\\ufffd\"");
    weir_trace_free(trace);
    weir_program_release(program);
}

static char *perf_map_path(char path[static 64], pid_t process)
{
    snprintf(path, 64, "/tmp/perf-%d.map", process);
    return path;
}

TEST(the_perf_map_is_written_only_when_asked_for)
{
    char path[64], childs[64];
    unlink(perf_map_path(path, getpid()));
    weir_program_release(two_steps(kernel_idle, hostile));
    assert_int_not_equal(access(path, F_OK), 0);

    setenv("WEIR_PERF", "1", true);
    folder_write("victim", "", 0);
    char *victim = realpath("victim", NULL);
    assert_int_equal(symlink(victim, path), 0);
    weir_program_release(two_steps(kernel_idle, hostile));
    struct stat info;
    assert_true(stat(victim, &info) == 0 && info.st_size == 0);
    free(victim);
    unlink(path);

    weir_program_release(two_steps(kernel_idle, hostile));
    unsetenv("WEIR_PERF");
    pid_t child = fork_with_alarm();
    if (!child)
        _exit(0);
    expect_success(child);
    expect_in_file(path, " weir stub a\"\\x0a\\x1b[2J\\xff\n");
    expect_in_file(perf_map_path(childs, child), " weir stub a\"");
    unlink(path);
    unlink(childs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tile_of_every_run_is_there_once),
        cmocka_unit_test(stolen_tiles_name_their_seat),
        cmocka_unit_test(a_stolen_step_is_marked),
        cmocka_unit_test(waits_and_back_pressure_are_spans),
        cmocka_unit_test(brief_runs_on_variables_are_traced),
        cmocka_unit_test(what_does_not_fit_is_counted),
        cmocka_unit_test(traces_start_and_stop_under_load_and_fork),
        TEST_IN_FOLDER(names_in_a_saved_trace_stay_text),
        TEST_IN_FOLDER(the_perf_map_is_written_only_when_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
