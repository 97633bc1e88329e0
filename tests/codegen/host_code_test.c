/* Custom operators that block, spin, wait or fork must not stop a pool, even one of one thread. */
#include "runtime/base/sync.h"
#include "tests/runtime/threads.h"
#include "tests/runtime/variables.h"

#include <unistd.h>
#include <weir/compile.h>

enum { CROWD = 24 };

typedef weir_status behaviour(void);

static weir_pool *pool;
static weir_program *program,
    *plain; /* -operator(x), where the operator copies; sample_mix(7, x) */
static weir_tensor *x;
static behaviour *behave;
static atomic_word arrivals, is_released;

static weir_status same_shape(weir_invocation *call, void *context)
{
    (void)context;
    const weir_array *input = weir_get_input(call, 0);
    weir_set_output(call, 0, input->dtype, input->rank, input->dims);
    return NULL;
}

static weir_status behave_and_copy(weir_invocation *call, void *context)
{
    (void)context;
    *(int64_t *)weir_get_output(call, 0)->data = *(int64_t *)weir_get_input(call, 0)->data;
    sync_add(&arrivals, 1);
    return behave();
}

static int compile_programs(void **state)
{
    (void)state;
    ASSERT_OK(weir_operator_register(&(weir_operator){WEIR_OPERATOR_VERSION, 0, "test", "Behave",
                                                      same_shape, behave_and_copy, NULL}));
    weir_graph *g;
    ASSERT_OK(weir_graph_create(&g));
    weir_value input = weir_input(g, "x", WEIR_I64, 1, &(weir_dim){1, NULL}), copy;
    weir_operate(g, "test", "Behave", &input, 1, NULL, 0, &copy, 1);
    weir_output(g, "y", weir_unary(g, WEIR_NEG, copy));
    ASSERT_OK(weir_compile(g, NULL, &program));
    weir_graph_free(g);
    plain = sample_one_launch(kernel_mix, 0);
    x = sample_vector(1, (int64_t[]){5});
    return 0;
}

static int release_programs(void **state)
{
    (void)state;
    weir_program_release(program);
    weir_program_release(plain);
    weir_tensor_release(x);
    return 0;
}

static void begin(int thread_count, behaviour *chosen)
{
    pool = sample_pool(thread_count);
    behave = chosen;
    sync_store(&arrivals, 0);
    sync_store(&is_released, 0);
}

static weir_status call_expecting(weir_program *called, int64_t expected)
{
    weir_tensor *y;
    TRY(weir_call(pool, called, &x, 1, &y, 1));
    bool is_right = *(int64_t *)weir_tensor_data(y) == expected;
    weir_tensor_release(y);
    return is_right ? NULL : status_new(WEIR_INTERNAL, "a wrong result");
}

static int call_program(void *context, int number)
{
    (void)context;
    (void)number;
    variables_check(call_expecting(program, -5));
    return 0;
}

static void expect_result(weir_run *run)
{
    ASSERT_OK(weir_run_wait(run));
    assert_int_equal(*(int64_t *)weir_tensor_data(weir_run_output(run, 0)), -5);
    weir_run_release(run);
}

/* ---- Blocking ----------------------------------------------------------------------------- */

static weir_status meet_the_crowd(void)
{
    await_at_least(&arrivals, CROWD);
    return NULL;
}

TEST(more_operators_may_block_than_the_pool_has_threads)
{
    for (int thread_count = 1; thread_count <= 3; thread_count++) {
        begin(thread_count, meet_the_crowd);
        weir_run *runs[CROWD / 2];
        for (int i = 0; i < CROWD / 2; i++)
            ASSERT_OK(weir_submit(pool, program, &x, 1, &runs[i]));
        threads_run(CROWD / 2, call_program, NULL);
        for (int i = 0; i < CROWD / 2; i++)
            expect_result(runs[i]);
        weir_pool_release(pool);
    }
}

static weir_status sleep_until_released(void)
{
    await_at_least(&is_released, 1);
    return NULL;
}

static weir_status spin_until_released(void)
{
    while (!sync_load_acquire(&is_released))
        sync_pause();
    return NULL;
}

/* This thread is the one that releases the operator, so it must never be the one that runs it. */
TEST(other_runs_go_on_beside_an_operator_that_sleeps_or_spins)
{
    for (int round = 0; round < 6; round++) {
        begin(1, round ? sleep_until_released : spin_until_released);
        weir_run *run;
        ASSERT_OK(weir_submit(pool, program, &x, 1, &run));
        for (int i = 0; i < 100 || !sync_load(&arrivals); i++)
            ASSERT_OK(call_expecting(plain, sample_mix(7, 5)));
        sync_store_release(&is_released, 1);
        weir_pool_release(pool);
        expect_result(run);
    }
}

/* ---- Waiting ------------------------------------------------------------------------------ */

static weir_status run_more(void)
{
    TRY(call_expecting(plain, sample_mix(7, 5)));
    weir_run *run;
    TRY(weir_submit(pool, sync_load(&arrivals) < CROWD ? program : plain, &x, 1, &run));
    weir_status status = weir_run_wait(run);
    weir_run_release(run);
    return status;
}

TEST(an_operator_may_wait_for_its_own_runs_to_any_depth)
{
    begin(1, run_more);
    ASSERT_OK(call_expecting(program, -5));
    assert_int_equal(sync_load(&arrivals), CROWD);
    weir_pool_release(pool);
}

static weir_variable *variable;

static weir_status read_own_output(void)
{
    weir_tensor *value;
    return weir_variable_read(variable, -1, &value);
}

TEST(an_operator_that_waits_for_its_own_result_gets_an_error)
{
    begin(2, read_own_output);
    variable = variable_of(5);
    ASSERT_OK(weir_enqueue(pool, program, &variable, 1, &variable, 1, NULL));
    ASSERT_FAILS(read_own_output(), WEIR_UNSUPPORTED, "might be waiting for it");
    weir_variable_release(variable);
    weir_pool_release(pool);
}

static atomic_word seen_by_callback;

static void step_and_read(void *context, weir_run *run)
{
    (void)context;
    (void)run;
    variables_check(weir_enqueue(pool, plain, &variable, 1, &variable, 1, NULL));
    sync_store_release(&seen_by_callback, (uint64_t)variable_number(variable));
}

TEST(a_callback_may_wait_for_what_follows_its_run)
{
    begin(1, sleep_until_released);
    variable = variable_of(5);
    weir_run *run;
    ASSERT_OK(weir_enqueue(pool, program, &variable, 1, &variable, 1, &run));
    ASSERT_OK(weir_enqueue(pool, plain, &variable, 1, &variable, 1, NULL));
    ASSERT_OK(weir_run_on_finish(run, step_and_read, NULL));
    weir_run_release(run);
    sync_store_release(&is_released, 1);
    weir_pool_release(pool);
    assert_int_equal(sync_load_acquire(&seen_by_callback), sample_mix(7, sample_mix(7, -5)));
    weir_variable_release(variable);
}

/* ---- Forking ------------------------------------------------------------------------------ */

static pid_t child;

static weir_status fork_and_run(void)
{
    child = fork_with_alarm();
    return call_expecting(plain, sample_mix(7, 5));
}

TEST(an_operator_may_fork_and_both_sides_return)
{
    if (!children_can_start_threads())
        skip();
    begin(1, fork_and_run);
    weir_status status = call_expecting(program, -5);
    if (child == 0)
        _exit(!strstr(weir_status_message(status), "forked") ||
              call_expecting(plain, sample_mix(7, 5)));
    ASSERT_OK(status);
    expect_success(child);
    weir_pool_release(pool);
}

int main(void)
{
    alarm(300);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(more_operators_may_block_than_the_pool_has_threads),
        cmocka_unit_test(other_runs_go_on_beside_an_operator_that_sleeps_or_spins),
        cmocka_unit_test(an_operator_may_wait_for_its_own_runs_to_any_depth),
        cmocka_unit_test(an_operator_that_waits_for_its_own_result_gets_an_error),
        cmocka_unit_test(a_callback_may_wait_for_what_follows_its_run),
        cmocka_unit_test(an_operator_may_fork_and_both_sides_return),
    };
    return cmocka_run_group_tests(tests, compile_programs, release_programs);
}
