/* A fork at any moment leaves the parent undisturbed, and a child that can run, compile and exit.
 */
#include "codegen/compiler_gate.h"
#include "runtime/base/parallel.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/threads.h"
#include "tests/system/load.h"

#include <link.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_word stage;

static int start_afresh(void **state)
{
    sync_store(&stage, 0);
    return folder_enter(state);
}

#define FORK_TEST(name) cmocka_unit_test_setup_teardown(name, start_afresh, folder_leave)

/* Four kernels, and weights that are large enough for several threads to pack. */
static weir_program *compile_chain(const weir_options *options)
{
    return compile_text(options, "input x: i64[n] "
                                 "a = gather(mul(iota(400000), 3), x, 0) "
                                 "b = cumulate(gather(mul(iota(400000), 5), a, 0), add, 0) "
                                 "output y = gather(add(iota(400000), 7), cumulate(b, max, 0), 0)");
}

/* Consumes the program. */
static bool is_chain(weir_program *program)
{
    weir_tensor *x, *y;
    variables_check(weir_tensor_wrap(WEIR_I64, 1, (int64_t[]){2}, (int64_t[]){1, 20000}, &x));
    variables_check(weir_call(NULL, program, &x, 1, &y, 1));
    bool is_right = memcmp(weir_tensor_data(y), (int64_t[]){22, 300022}, 2 * sizeof(int64_t)) == 0;
    weir_tensor_release(x);
    weir_tensor_release(y);
    weir_program_release(program);
    return is_right;
}

static bool can_child_compile(void)
{
    pid_t child = fork_to_exit();
    if (child == 0)
        children_can_start_threads() ? exit(!is_chain(compile_chain(NULL))) : _exit(0);
    return has_succeeded(child);
}

/* ---- The first use of LLVM ------------------------------------------------------------------ */

static int compile_or_fork_soon(void *seed, int number)
{
    if (number > 0)
        return !is_chain(compile_chain(NULL));
    usleep((useconds_t)random_between(seed, 0, 1 << random_between(seed, 8, 15)));
    return !can_child_compile();
}

/* This comes first, so that each child is a process that has yet to start LLVM. */
TEST(a_fork_may_come_while_llvm_starts)
{
    for (uint64_t round = 0; round < (uint64_t)sized(4, 100); round++) {
        pid_t fresh = fork_to_exit();
        if (fresh == 0)
            _exit(children_can_start_threads() &&
                  threads_run(2, compile_or_fork_soon, &(uint64_t){round}));
        assert_true(has_succeeded(fresh));
    }
}

/* ---- What a fork waits for, and what it does not -------------------------------------------- */

static int dwell_or_fork(__attribute__((unused)) void *context, int number)
{
    if (number == 0) {
        variables_check(compiler_enter());
        sync_add(&stage, 1);
        usleep(50000);
        sync_add(&stage, 1);
        compiler_leave();
        return 0;
    }
    await_at_least(&stage, 1);
    pid_t child = fork_to_exit();
    if (child == 0)
        _exit(sync_load(&stage) != 2);
    return !has_succeeded(child);
}

TEST(forks_wait_for_a_thread_that_is_in_llvm)
{
    assert_int_equal(threads_run(3, dwell_or_fork, NULL), 0);
}

#if WEIR_SANITIZED /* Only these builds can delay a thread between its atomic steps. */
static pthread_t started;

static void dwell_once_started(void)
{
    if (!started)
        return;
    sync_interruption = NULL;
    sync_add(&stage, 1);
    usleep(50000);
    sync_add(&stage, 1);
}

static void *await_the_fork(__attribute__((unused)) void *nothing)
{
    await_at_least(&stage, 3);
    return NULL;
}

static int start_or_fork(void *context, int number)
{
    if (number > 0) {
        int mistakes = dwell_or_fork(context, number);
        sync_add(&stage, 1);
        return mistakes;
    }
    sync_interruption = dwell_once_started;
    return !thread_start(&started, await_the_fork, NULL) || pthread_join(started, NULL) != 0;
}

TEST(a_fork_waits_for_a_thread_that_is_starting_another)
{
    assert_int_equal(threads_run(2, start_or_fork, NULL), 0);
}
#endif

static weir_options *options_with(void (*report)(void *, const char *, size_t, size_t),
                                  void *context)
{
    weir_options *options;
    ASSERT_OK(weir_options_create(&options));
    ASSERT_OK(weir_options_set_cache(options, NULL));
    ASSERT_OK(weir_options_set_thread_count(options, 3));
    weir_options_set_progress(options, report, context);
    return options;
}

static void await_fork(__attribute__((unused)) void *context, const char *name, size_t done,
                       __attribute__((unused)) size_t total)
{
    if (strcmp(name, "compiling kernels") == 0 && done > 0 && sync_replace(&stage, 0, 1))
        await_at_least(&stage, 2);
}

static int report_or_fork(void *options, int number)
{
    if (number == 0)
        return !is_chain(compile_chain(options));
    await_at_least(&stage, 1);
    bool has_compiled = can_child_compile();
    sync_add(&stage, 1);
    return !has_compiled;
}

TEST(a_fork_does_not_wait_for_a_progress_report)
{
    weir_options *options = options_with(await_fork, NULL);
    assert_int_equal(threads_run(2, report_or_fork, options), 0);
    weir_options_free(options);
}

static int hold_the_loader(__attribute__((unused)) struct dl_phdr_info *object,
                           __attribute__((unused)) size_t size,
                           __attribute__((unused)) void *context)
{
    sync_add(&stage, 1);
    await_at_least(&stage, 2);
    return true;
}

static int walk_or_fork(void *context, int number)
{
    return number == 0 ? !dl_iterate_phdr(hold_the_loader, NULL) : report_or_fork(context, number);
}

/* Profilers and C++ exceptions walk the loaded objects, under a lock that a child keeps. This too
 * must come before the first compile. */
TEST(a_child_compiles_without_the_loaders_lock)
{
    if (WEIR_SANITIZED) /* They walk the objects themselves. */
        skip();
    assert_int_equal(threads_run(2, walk_or_fork, NULL), 0);
}

/* ---- A fork from inside a compile ----------------------------------------------------------- */

typedef struct {
    const char *stage;
    pid_t child; /* -1 until the fork */
} planned_fork;

static void fork_once(void *context, const char *name, __attribute__((unused)) size_t done,
                      __attribute__((unused)) size_t total)
{
    planned_fork *plan = context;
    if (plan->child >= 0 || strcmp(name, plan->stage) != 0)
        return;
    usleep(500); /* for the other threads to take their first items */
    plan->child = fork_to_exit();
    if (plan->child == 0 && !children_can_start_threads())
        _exit(0);
}

TEST(a_progress_report_may_fork_and_both_sides_finish_the_compile)
{
    const char *stages[] = {"optimizing", "scheduling", "compiling kernels", "packing weights"};
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        planned_fork plan = {stages[i], -1};
        weir_options *options = options_with(fork_once, &plan);
        bool is_right = is_chain(compile_chain(options));
        weir_options_free(options);
        if (plan.child == 0)
            exit(!is_right);
        assert_true(is_right && plan.child > 0 && has_succeeded(plan.child));
    }
}

/* ---- Under load ----------------------------------------------------------------------------- */

/* Each kind has a thread to itself, so that every fork meets them all. Two more threads fork. */
static const activity steady[] = {LOAD_MULTIPLY, LOAD_ENQUEUE, LOAD_OPERATE, LOAD_COMPILE,
                                  LOAD_CHECKPOINT};
enum { FORKERS = 2, LOADERS = COUNT_OF(steady) + 1 };

static int load_or_fork(__attribute__((unused)) void *context, int number)
{
    uint64_t seed = (uint64_t)number;
    if (number >= LOADERS) {
        for (int64_t i = 0; i < sized(20, 1000) / FORKERS; i++)
            load_do(LOAD_FORK, &seed);
        sync_add(&stage, 1);
    }
    while (number < LOADERS && sync_load(&stage) < FORKERS)
        load_do(number < LOADERS - 1 ? steady[number]
                                     : (activity)random_between(&seed, 0, LOAD_FORK - 1),
                &seed);
    return 0;
}

TEST(forks_under_load_neither_hang_nor_go_wrong)
{
    load_begin();
    threads_run(LOADERS + FORKERS, load_or_fork, NULL);
    load_end();
}

int main(void)
{
    alarm((unsigned)sized(500, 3600));
    const struct CMUnitTest tests[] = {
        FORK_TEST(a_fork_may_come_while_llvm_starts),
        FORK_TEST(a_child_compiles_without_the_loaders_lock),
        FORK_TEST(forks_wait_for_a_thread_that_is_in_llvm),
#if WEIR_SANITIZED
        FORK_TEST(a_fork_waits_for_a_thread_that_is_starting_another),
#endif
        FORK_TEST(a_fork_does_not_wait_for_a_progress_report),
        FORK_TEST(a_progress_report_may_fork_and_both_sides_finish_the_compile),
        FORK_TEST(forks_under_load_neither_hang_nor_go_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
