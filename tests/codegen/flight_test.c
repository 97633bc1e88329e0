/* Threads that compile at once: the same request is done once, and nothing waits in vain. */
#include "runtime/base/sync.h"
#include "tests/ir/parse_graph.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/threads.h"

#include <sys/wait.h>
#include <unistd.h>
#include <weir/compile.h>

enum { THREADS = 6, ALARM_SECONDS = 120 };

typedef struct crowd {
    weir_options *options;
    weir_graph *graphs[THREADS];
    weir_program *programs[THREADS];
    weir_status statuses[THREADS];
    atomic_word thread_ids[THREADS];
    atomic_word compiles, has_forked;
} crowd;

static bool is_start(const char *stage, size_t done)
{
    return strcmp(stage, "optimizing") == 0 && done == 0;
}

/* Each thread has a graph of its own. They are equal unless `step` is not 0. */
static void open_crowd(crowd *c, int step, void (*report)(void *, const char *, size_t, size_t))
{
    *c = (crowd){0};
    ASSERT_OK(weir_options_create(&c->options));
    ASSERT_OK(weir_options_set_cache(c->options, NULL));
    weir_options_set_progress(c->options, report, c);
    for (int i = 0; i < THREADS; i++)
        c->graphs[i] = test_parse_graph("input x: i64[n] output y = add(x, %d)", 1 + i * step);
}

static void close_crowd(crowd *c)
{
    for (int i = 0; i < THREADS; i++) {
        weir_graph_free(c->graphs[i]);
        weir_program_release(c->programs[i]);
    }
    weir_options_free(c->options);
}

static int compile(void *context, int number)
{
    crowd *c = context;
    sync_store(&c->thread_ids[number], (uint64_t)gettid());
    c->statuses[number] = weir_compile(c->graphs[number], c->options, &c->programs[number]);
    return 0;
}

static int64_t added_by(weir_program *program)
{
    weir_tensor *x, *y;
    int64_t zero = 0;
    ASSERT_OK(weir_tensor_wrap(WEIR_I64, 1, (int64_t[]){1}, &zero, &x));
    ASSERT_OK(weir_call(NULL, program, &x, 1, &y, 1));
    int64_t sum = *(int64_t *)weir_tensor_data(y);
    weir_tensor_release(x);
    weir_tensor_release(y);
    return sum;
}

static bool is_asleep(uint64_t thread_id)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", (int)thread_id);
    FILE *file = fopen(path, "r");
    bool was_read = file && fscanf(file, "%*[^)]) %c", &state) == 1;
    if (file)
        fclose(file);
    return was_read && state == 'S';
}

/* Holds the first compile until every other thread is waiting for it, or one compiles too. */
static void await_followers(void *context, const char *stage, size_t done, size_t total)
{
    (void)total;
    crowd *c = context;
    if (!is_start(stage, done) || sync_add(&c->compiles, 1) > 1)
        return;
    for (int calm_rounds = 0; calm_rounds < 10 && sync_load(&c->compiles) == 1; usleep(1000)) {
        int sleepers = 0;
        for (int i = 0; i < THREADS; i++)
            sleepers += is_asleep(sync_load(&c->thread_ids[i]));
        calm_rounds = sleepers == THREADS - 1 ? calm_rounds + 1 : 0;
    }
}

TEST(equal_requests_share_one_compile_with_or_without_a_cache)
{
    for (int has_cache = 0; has_cache <= 1; has_cache++) {
        crowd c;
        open_crowd(&c, 0, await_followers);
        ASSERT_OK(weir_options_set_cache(c.options, has_cache ? "cache" : NULL));
        threads_run(THREADS, compile, &c);
        assert_int_equal(sync_load(&c.compiles), 1);
        for (int i = 0; i < THREADS; i++) {
            ASSERT_OK(c.statuses[i]);
            assert_ptr_equal(c.programs[i], c.programs[0]);
        }
        assert_int_equal(added_by(c.programs[0]), 1);
        close_crowd(&c);
    }
}

TEST(an_error_reaches_every_thread)
{
    crowd c;
    open_crowd(&c, 0, await_followers);
    ASSERT_OK(weir_options_set_dim(c.options, "absent", 1));
    threads_run(THREADS, compile, &c);
    assert_int_equal(sync_load(&c.compiles), 1);
    for (int i = 0; i < THREADS; i++) {
        ASSERT_FAILS(c.statuses[i], WEIR_INVALID_ARGUMENT, "\"absent\"");
        assert_null(c.programs[i]);
    }
    close_crowd(&c);
}

static void await_all_compiles(void *context, const char *stage, size_t done, size_t total)
{
    (void)total;
    crowd *c = context;
    sync_add(&c->compiles, is_start(stage, done));
    while (sync_load(&c->compiles) < THREADS)
        usleep(1000);
}

TEST(different_requests_compile_side_by_side)
{
    crowd c;
    open_crowd(&c, 1, await_all_compiles);
    ASSERT_OK(weir_options_set_cache(c.options, "cache"));
    threads_run(THREADS, compile, &c);
    for (int i = 0; i < THREADS; i++) {
        ASSERT_OK(c.statuses[i]);
        assert_int_equal(added_by(c.programs[i]), 1 + i);
    }
    close_crowd(&c);
}

static void compile_again(void *context, const char *stage, size_t done, size_t total)
{
    (void)total;
    crowd *c = context;
    if (is_start(stage, done) && sync_add(&c->compiles, 1) == 1)
        compile(c, 1);
}

TEST(a_thread_does_not_wait_for_itself)
{
    crowd c;
    open_crowd(&c, 0, compile_again);
    compile(&c, 0);
    assert_int_equal(added_by(c.programs[0]) + added_by(c.programs[1]), 2);
    close_crowd(&c);
}

static void await_fork(void *context, const char *stage, size_t done, size_t total)
{
    (void)total;
    crowd *c = context;
    if (is_start(stage, done) && sync_add(&c->compiles, 1) == 1)
        while (!sync_load(&c->has_forked))
            usleep(1000);
}

static int compile_or_fork(void *context, int number)
{
    crowd *c = context;
    if (number == 0)
        return compile(c, 0);
    while (!sync_load(&c->compiles))
        usleep(1000);
    pid_t child = fork();
    if (child == 0) {
        alarm(ALARM_SECONDS);
        compile(c, 1);
        _exit(!c->programs[1]);
    }
    sync_store(&c->has_forked, true);
    int outcome;
    return waitpid(child, &outcome, 0) != child || outcome != 0;
}

TEST(a_child_of_fork_does_not_wait_for_its_parents_compile)
{
    crowd c;
    open_crowd(&c, 0, await_fork);
    ASSERT_OK(weir_options_set_thread_count(c.options, 1));
    assert_int_equal(threads_run(2, compile_or_fork, &c), 0);
    assert_int_equal(added_by(c.programs[0]), 1);
    close_crowd(&c);
}

int main(void)
{
    alarm(ALARM_SECONDS);
    const struct CMUnitTest tests[] = {
        TEST_IN_FOLDER(equal_requests_share_one_compile_with_or_without_a_cache),
        cmocka_unit_test(an_error_reaches_every_thread),
        TEST_IN_FOLDER(different_requests_compile_side_by_side),
        cmocka_unit_test(a_thread_does_not_wait_for_itself),
        cmocka_unit_test(a_child_of_fork_does_not_wait_for_its_parents_compile),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
