/* What a pool promises about its threads. A broken promise to make progress shows as a hang, which
 * an alarm turns into a failure. */
#include "runtime/base/clock.h"
#include "runtime/base/float_mode.h"
#include "runtime/pool/internal.h"
#include "tests/runtime/samples.h"
#include "tests/runtime/threads.h"
#include "tests/runtime/variables.h"

#include <float.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ALARM_SECONDS = 120 };

static atomic_word arrivals, expected_arrivals, computing, mistakes;
static pthread_t main_thread;

static void await_count(const atomic_word *word, uint64_t count)
{
    while (sync_load_acquire(word) < count)
        usleep(100);
}

static void expect_arrivals(uint64_t count)
{
    sync_store(&arrivals, 0);
    sync_store(&expected_arrivals, count);
}

/* Returns only once the expected number of calls have started, so they need a thread each. */
static KERNEL(kernel_meet)
{
    sync_add(&arrivals, 1);
    await_count(&arrivals, sync_load(&expected_arrivals));
    return kernel_mix(buffers, dims, first, end, scratch);
}

/* Whether the program gives what kernel_mix would. Safe from any thread or process. */
static bool mixes(weir_pool *pool, weir_program *program, int64_t length)
{
    int64_t x[8] = {0};
    weir_tensor *input, *y;
    if (weir_tensor_wrap(WEIR_I64, 1, &length, x, &input) ||
        weir_call(pool, program, &input, 1, &y, 1))
        return false;
    bool is_right = true;
    for (int64_t i = 0; i < length; i++)
        is_right &= ((const int64_t *)weir_tensor_data(y))[i] == sample_mix(7, 0);
    weir_tensor_release(input);
    weir_tensor_release(y);
    return is_right;
}

/* Submits x = {first, ...} and gives up the run, unless `out_run` asks for it. */
static void submit(weir_pool *pool, weir_program *program, int64_t length, int64_t first,
                   weir_run **out_run)
{
    weir_tensor *x = sample_vector(length, (int64_t[8]){first});
    weir_run *run;
    ASSERT_OK(weir_submit(pool, program, &x, 1, out_run ? out_run : &run));
    weir_run_release(out_run ? NULL : run);
    weir_tensor_release(x);
}

static int count_workers(const weir_pool *pool)
{
    int count = 0;
    for (int i = 0; i < pool->thread_count; i++)
        count += sync_load(&pool->seats[i].worker.state) != 0;
    return count;
}

static void await_sleep(const weir_pool *pool)
{
    for (int i = 0; i < pool->thread_count; i++)
        while (sync_load_acquire(&pool->seats[i].state) != SEAT_VACANT)
            usleep(100);
}

TEST(thread_counts_are_checked)
{
    weir_pool *pool;
    ASSERT_FAILS(weir_pool_create(-1, &pool), WEIR_INVALID_ARGUMENT, "not -1");
    ASSERT_FAILS(weir_pool_create(INT32_MAX, &pool), WEIR_UNSUPPORTED, "1 to 1024 threads");
    pool = sample_pool(0);
    assert_int_equal(weir_pool_thread_count(pool), weir_pool_thread_count(NULL));
    weir_pool_release(pool);
}

TEST(a_small_call_or_a_pool_of_one_starts_no_thread)
{
    for (int threads = 1; threads <= 4; threads += 3) {
        weir_program *program = sample_one_launch(kernel_mix, threads == 1 ? SAMPLE_HEAVY : 1000);
        weir_pool *pool = sample_pool(threads);
        for (int round = 0; round < 1000; round++)
            assert_true(mixes(pool, program, 8));
        assert_int_equal(count_workers(pool), 0);
        weir_pool_release(pool);
        weir_program_release(program);
    }
}

TEST(tiles_reach_every_thread_which_then_sleeps)
{
    weir_program *program = sample_one_launch(kernel_meet, SAMPLE_HEAVY);
    weir_pool *pool = sample_pool(8);
    for (int round = 0; round < 5; round++) {
        expect_arrivals(8);
        assert_true(mixes(pool, program, 8));
        await_sleep(pool);
    }
    weir_pool_release(pool);
    weir_program_release(program);
}

TEST(independent_steps_overlap)
{
    assembly a = {0};
    asm_begin_plan(&a);
    uint32_t zero = asm_register(&a, 0), one = asm_register(&a, 1);
    for (int i = 0; i < 4; i++)
        ASM_LAUNCH(&a, kernel_meet, LIST(asm_arena(&a, one)), LIST(zero, zero), one, SAMPLE_HEAVY);
    asm_end_plan(&a, FORMAT_NONE);
    weir_program *program = sample_load(&a);
    weir_pool *pool = sample_pool(4);
    expect_arrivals(4);
    ASSERT_OK(weir_call(pool, program, NULL, 0, NULL, 0));
    assert_int_equal(sync_load(&arrivals), 4);
    weir_pool_release(pool);
    weir_program_release(program);
}

TEST(submitted_runs_overlap_though_nobody_waits)
{
    weir_program *program = sample_one_launch(kernel_meet, 0);
    for (int threads = 1; threads <= 5; threads++) {
        weir_pool *pool = sample_pool(threads);
        expect_arrivals((uint64_t)threads);
        for (int i = 0; i < threads; i++)
            submit(pool, program, 1, 0, NULL);
        await_count(&arrivals, (uint64_t)threads);
        weir_pool_release(pool);
    }
    weir_program_release(program);
}

/* The first run holds the others back until they have all been submitted. */
static KERNEL(kernel_expect_turn)
{
    await_count(&expected_arrivals, 1);
    sync_add(&mistakes, (int64_t)sync_add(&arrivals, 1) != ((const int64_t *)buffers[1])[0]);
    return 0;
}

TEST(release_finishes_the_queue_oldest_first)
{
    enum { RUNS = 4 * DEQUE_RING };
    weir_program *program = sample_one_launch(kernel_expect_turn, 0);
    weir_pool *pool = sample_pool(1);
    expect_arrivals(0);
    for (int turn = 1; turn <= RUNS; turn++)
        submit(pool, program, 1, turn, NULL);
    weir_program_release(program);
    sync_store(&expected_arrivals, 1);
    weir_pool_release(pool);
    assert_int_equal(sync_load(&arrivals), RUNS);
    assert_int_equal(sync_load(&mistakes), 0);
}

static KERNEL(kernel_count_company)
{
    sync_add(&mistakes, sync_add(&computing, 1) > sync_load(&expected_arrivals));
    usleep(20);
    sync_add(&computing, -1);
    return kernel_mix(buffers, dims, first, end, scratch);
}

typedef struct {
    weir_pool *pool;
    weir_program *program;
    weir_run *run;
} party;

static int wait_then_call(void *context, __attribute__((unused)) int number)
{
    const party *p = context;
    int wrong = weir_run_wait(p->run) || !weir_run_output(p->run, 0);
    for (int round = 0; round < 10; round++)
        wrong += !mixes(p->pool, p->program, 4);
    return wrong;
}

TEST(no_more_threads_compute_than_the_pool_has)
{
    party p = {.program = sample_one_launch(kernel_count_company, SAMPLE_HEAVY)};
    for (int threads = 1; threads <= 3; threads++) {
        expect_arrivals((uint64_t)threads);
        p.pool = sample_pool(threads);
        submit(p.pool, p.program, 8, 0, &p.run);
        assert_int_equal(threads_run(12, wait_then_call, &p), 0);
        weir_run_release(p.run);
        weir_pool_release(p.pool);
    }
    assert_int_equal(sync_load(&mistakes), 0);
    weir_program_release(p.program);
}

static KERNEL(kernel_inspect_thread)
{
    volatile float tiny = FLT_MIN, one = 1;
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    bool is_worker = !pthread_equal(pthread_self(), main_thread);
    sync_add(&mistakes, tiny / 2 == 0 || one + tiny != 1);
    sync_add(&mistakes, sigismember(&blocked, SIGINT) != is_worker);
    return kernel_meet(buffers, dims, first, end, scratch);
}

TEST(kernels_get_the_default_float_mode_and_workers_no_signals)
{
    weir_program *program = sample_one_launch(kernel_inspect_thread, SAMPLE_HEAVY);
    weir_pool *pool = sample_pool(3);
    expect_arrivals(3);
#ifdef __x86_64__
    unsigned odd = _MM_MASK_MASK | _MM_ROUND_UP | _MM_FLUSH_ZERO_ON;
#else
    unsigned odd = 1 << 22 | 1 << 24; /* the same in FPCR */
#endif
    unsigned usual = host_float_mode();
    host_set_float_mode(odd);
    bool is_right = mixes(pool, program, 3);
    unsigned afterwards = host_float_mode();
    host_set_float_mode(usual);
    assert_true(is_right);
    assert_int_equal(afterwards, odd);
    assert_int_equal(sync_load(&mistakes), 0);
    weir_pool_release(pool);
    weir_program_release(program);
}

TEST(runs_finish_when_no_thread_can_be_started)
{
    pthread_attr_t usual, impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, (size_t)1 << 60);
    assert_int_equal(pthread_setattr_default_np(&impossible), 0);

    weir_program *program = sample_one_launch(kernel_meet, SAMPLE_HEAVY);
    weir_pool *pool = sample_pool(3);
    expect_arrivals(1);
    submit(pool, program, 1, 0, NULL);
    assert_int_equal(sync_load(&arrivals), 1);
    assert_true(mixes(pool, program, 8));
    assert_int_equal(count_workers(pool), 0);

    pthread_setattr_default_np(&usual);
    pthread_attr_destroy(&usual);
    expect_arrivals(3);
    assert_true(mixes(pool, program, 3));
    weir_pool_release(pool);
    weir_program_release(program);
}

static bool uses_every_thread(weir_pool *pool, weir_program *program)
{
    int64_t count = min_i64(weir_pool_thread_count(pool), 8);
    expect_arrivals((uint64_t)count);
    return mixes(pool, program, count);
}

TEST(a_child_of_fork_gets_workers_of_its_own)
{
    if (!children_can_start_threads())
        skip();
    weir_program *program = sample_one_launch(kernel_meet, SAMPLE_HEAVY);
    weir_pool *pool = sample_pool(3);
    for (int round = 0; round < 20; round++) {
        assert_true(uses_every_thread(NULL, program) && uses_every_thread(pool, program));
        if (round % 2)
            await_sleep(pool);
        pid_t child = fork_with_alarm();
        if (child == 0) {
            bool works = uses_every_thread(NULL, program) && uses_every_thread(pool, program);
            weir_pool_release(pool);
            _exit(!works);
        }
        expect_success(child);
    }

    /* A run in flight belongs to the parent. */
    weir_run *run;
    expect_arrivals(2);
    submit(pool, program, 1, 0, &run);
    await_count(&arrivals, 1);
    pid_t child = fork_with_alarm();
    if (child == 0)
        _exit(weir_status_code(weir_run_wait(run)) != WEIR_UNSUPPORTED ||
              !uses_every_thread(pool, program));
    expect_success(child);
    sync_add(&arrivals, 1);
    ASSERT_OK(weir_run_wait(run));
    weir_run_release(run);
    weir_pool_release(pool);
    weir_program_release(program);
}

int main(void)
{
    main_thread = pthread_self();
    alarm(ALARM_SECONDS);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(thread_counts_are_checked),
        cmocka_unit_test(a_small_call_or_a_pool_of_one_starts_no_thread),
        cmocka_unit_test(tiles_reach_every_thread_which_then_sleeps),
        cmocka_unit_test(independent_steps_overlap),
        cmocka_unit_test(submitted_runs_overlap_though_nobody_waits),
        cmocka_unit_test(release_finishes_the_queue_oldest_first),
        cmocka_unit_test(no_more_threads_compute_than_the_pool_has),
        cmocka_unit_test(kernels_get_the_default_float_mode_and_workers_no_signals),
        cmocka_unit_test(runs_finish_when_no_thread_can_be_started),
        cmocka_unit_test(a_child_of_fork_gets_workers_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
