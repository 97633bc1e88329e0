/* Learning that a run has finished: completion callbacks, and waits with a limit. */
#include "runtime/base/clock.h"
#include "runtime/base/sync.h"
#include "tests/runtime/samples.h"
#include "tests/runtime/threads.h"

#include <sched.h>

enum { THREADS = 4, RUNS_PER_THREAD = 2000, CHAIN = 500 };

static atomic_word gate_is_open;

/* Fails if its input starts with a negative number. */
static KERNEL(kernel_gated)
{
    while (!sync_load_acquire(&gate_is_open))
        sched_yield();
    if (*(const int64_t *)buffers[1] >= 0)
        return kernel_copy(buffers, dims, first, end, scratch);
    memset(scratch, 0, 2 * sizeof(int64_t));
    return 1;
}

typedef struct fixture {
    weir_pool *pool;
    weir_program *program;
    weir_tensor *inputs[2]; /* one that succeeds, and one that fails */
    atomic_word successes, failures, refusals;
} fixture;

static fixture open_fixture(int thread_count, bool opens_gate)
{
    sync_store(&gate_is_open, opens_gate);
    return (fixture){
        .pool = sample_pool(thread_count),
        .program = sample_one_launch(kernel_gated, 0),
        .inputs = {sample_vector(1, (int64_t[]){42}), sample_vector(1, (int64_t[]){-1})}};
}

/* Returns only once every callback has. */
static void close_fixture(fixture *f)
{
    weir_pool_release(f->pool);
    weir_program_release(f->program);
    weir_tensor_release(f->inputs[0]);
    weir_tensor_release(f->inputs[1]);
}

static void count_result(void *context, weir_run *run)
{
    fixture *f = context;
    weir_status status = weir_run_wait(run);
    const weir_tensor *output = weir_run_output(run, 0);
    sync_add(&f->successes, !status && *(const int64_t *)weir_tensor_data(output) == 42);
    sync_add(&f->failures, status && !output);
    weir_status_free(status);
}

static void release_and_count(void *context, weir_run *run)
{
    weir_run_release(run);
    count_result(context, run);
}

TEST(a_callback_runs_once_whenever_it_is_added)
{
    for (int fails = 0; fails <= 1; fails++) {
        fixture f = open_fixture(1, false);
        const atomic_word *count = fails ? &f.failures : &f.successes;
        weir_run *early, *late;
        ASSERT_OK(weir_submit(f.pool, f.program, &f.inputs[fails], 1, &early));
        ASSERT_OK(weir_submit(f.pool, f.program, &f.inputs[fails], 1, &late));
        ASSERT_FAILS(weir_run_on_finish(early, NULL, &f), WEIR_INVALID_ARGUMENT, "NULL");
        ASSERT_OK(weir_run_on_finish(early, count_result, &f));
        ASSERT_FAILS(weir_run_on_finish(early, count_result, &f), WEIR_INVALID_ARGUMENT, "already");
        weir_run_release(early);
        assert_int_equal(sync_load(count), 0);

        sync_store_release(&gate_is_open, true);
        close_fixture(&f);
        assert_int_equal(sync_load(count), 1);
        ASSERT_OK(weir_run_on_finish(late, release_and_count, &f));
        assert_int_equal(sync_load(count), 2);
    }
}

static int submit_many(void *context, int number)
{
    fixture *f = context;
    for (int i = 0; i < RUNS_PER_THREAD; i++) {
        weir_run *run;
        if (weir_submit(f->pool, f->program, &f->inputs[i % 2], 1, &run))
            return 1;
        if (number == 0)
            weir_status_free(weir_run_wait(run));
        for (int pause = 0; pause < i % 50; pause++)
            sync_pause();
        if (weir_run_on_finish(run, release_and_count, f))
            return 1;
    }
    return 0;
}

TEST(callbacks_that_race_with_their_runs_are_neither_lost_nor_repeated)
{
    fixture f = open_fixture(2, true);
    assert_int_equal(threads_run(THREADS, submit_many, &f), 0);
    close_fixture(&f);
    assert_int_equal(sync_load(&f.successes), THREADS * RUNS_PER_THREAD / 2);
    assert_int_equal(sync_load(&f.failures), THREADS * RUNS_PER_THREAD / 2);
}

static void count_refusal(fixture *f, weir_status status)
{
    sync_add(&f->refusals, status != NULL);
    weir_status_free(status);
}

/* It holds the pool's only seat, so each wait ends only if the seat is given to another thread. */
static void submit_next(void *context, weir_run *run)
{
    fixture *f = context;
    release_and_count(f, run);
    if (sync_load(&f->successes) == CHAIN || weir_submit(f->pool, f->program, f->inputs, 1, &run))
        return;
    weir_status_free(weir_run_on_finish(run, submit_next, f));
    weir_tensor *output;
    count_refusal(f, weir_call(f->pool, f->program, f->inputs, 1, &output, 1));
    weir_tensor_release(output);
    count_refusal(f, weir_submit(f->pool, f->program, f->inputs, 1, &run));
    count_refusal(f, weir_run_wait(run));
    weir_run_release(run);
}

TEST(callbacks_may_submit_and_wait_and_the_pool_sees_them_through)
{
    fixture f = open_fixture(1, false);
    weir_run *run;
    ASSERT_OK(weir_submit(f.pool, f.program, f.inputs, 1, &run));
    ASSERT_OK(weir_run_on_finish(run, submit_next, &f));
    sync_store_release(&gate_is_open, true);
    close_fixture(&f);
    assert_int_equal(sync_load(&f.successes), CHAIN);
    assert_int_equal(sync_load(&f.refusals), 0);
}

/* A wait that took on either run's kernel would never return. */
TEST(a_limited_wait_gives_up_without_taking_on_work)
{
    fixture f = open_fixture(2, false);
    weir_run *runs[2];
    for (int i = 0; i < 2; i++)
        ASSERT_OK(weir_submit(f.pool, f.program, &f.inputs[i], 1, &runs[i]));
    static const int64_t limits[] = {INT64_MIN, 0, 1, 20000000};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        int64_t start = host_nanoseconds();
        ASSERT_FAILS(weir_run_wait_for(runs[0], limits[i]), WEIR_TIMED_OUT, "in time");
        assert_true(host_nanoseconds() - start >= limits[i]);
        assert_null(weir_run_output(runs[0], 0));
    }
    sync_store_release(&gate_is_open, true);
    ASSERT_OK(weir_run_wait_for(runs[0], INT64_MAX));
    ASSERT_OK(weir_run_wait_for(runs[0], 0));
    assert_int_equal(*(const int64_t *)weir_tensor_data(weir_run_output(runs[0], 0)), 42);
    ASSERT_FAILS(weir_run_wait_for(runs[1], INT64_MAX), WEIR_OUT_OF_RANGE, "in only");
    weir_run_release(runs[0]);
    weir_run_release(runs[1]);
    close_fixture(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_callback_runs_once_whenever_it_is_added),
        cmocka_unit_test(callbacks_that_race_with_their_runs_are_neither_lost_nor_repeated),
        cmocka_unit_test(callbacks_may_submit_and_wait_and_the_pool_sees_them_through),
        cmocka_unit_test(a_limited_wait_gives_up_without_taking_on_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
