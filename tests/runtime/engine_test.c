/* What variables promise: order, errors, cancellation, back-pressure and fork. */
#include "tests/runtime/threads.h"
#include "tests/runtime/variables.h"

#include <stdlib.h>
#include <unistd.h>

enum { LIMIT = 1024, MILLISECOND = 1000000 };

/* `step` and `gated` both give sample_mix(7, x), and `pair` gives sample_mix(sample_mix(1, a), b).
 */
static weir_pool *pool;
static weir_program *step, *gated, *pair;

static int set_up(void **state)
{
    (void)state;
    sync_store(&variables_gate, 0);
    sync_store(&variables_gate_arrivals, 0);
    pool = sample_pool(2);
    step = sample_one_launch(kernel_mix, 0);
    gated = sample_one_launch(kernel_gated, 0);
    pair = variables_mixer(2, 1, false);
    return 0;
}

static void open_gate(void)
{
    sync_store_release(&variables_gate, 1);
}

static int tear_down(void **state)
{
    (void)state;
    open_gate();
    weir_program_release(step);
    weir_program_release(gated);
    weir_program_release(pair);
    weir_pool_release(pool);
    return 0;
}

static void enqueue(weir_program *program, weir_variable *from, weir_variable *to,
                    weir_run **out_run)
{
    variables_check(weir_enqueue(pool, program, &from, 1, &to, 1, out_run));
}

static weir_variable *empty_variable(void)
{
    weir_variable *variable;
    ASSERT_OK(weir_variable_create(NULL, &variable));
    return variable;
}

static weir_status end(weir_run *run)
{
    weir_status status = weir_run_wait(run);
    weir_run_release(run);
    return status;
}

static weir_status try_reading(weir_variable *variable, int64_t nanoseconds)
{
    weir_tensor *value;
    weir_status status = weir_variable_read(variable, nanoseconds, &value);
    weir_tensor_release(value);
    return status;
}

static int64_t stepped(int64_t value, int count)
{
    while (count-- > 0)
        value = sample_mix(7, value);
    return value;
}

#define RELEASE(...)                                                             \
    for (weir_variable **v_ = (weir_variable *[]){__VA_ARGS__, NULL}; *v_; v_++) \
    weir_variable_release(*v_)

TEST(a_run_takes_what_earlier_runs_have_yet_to_write)
{
    weir_variable *x = variable_of(5), *y = empty_variable(), *z = empty_variable();
    enqueue(gated, x, y, NULL);
    enqueue(step, y, y, NULL);
    ASSERT_OK(weir_enqueue(pool, pair, (weir_variable *[]){y, y}, 2, &z, 1, NULL));
    enqueue(step, z, x, NULL); /* must wait for the first run to have read x */
    weir_variable_release(y);
    ASSERT_FAILS(try_reading(z, 0), WEIR_TIMED_OUT, "in time");
    ASSERT_FAILS(try_reading(x, MILLISECOND), WEIR_TIMED_OUT, "in time");
    open_gate();
    int64_t expected = sample_mix(sample_mix(1, stepped(5, 2)), stepped(5, 2));
    assert_int_equal(variable_number(z), expected);
    assert_int_equal(variable_number(x), stepped(expected, 1));
    RELEASE(x, z);
}

TEST(readers_do_not_wait_for_each_other)
{
    weir_variable *x = variable_of(5), *y = empty_variable();
    enqueue(gated, x, NULL, NULL);
    enqueue(step, x, y, NULL);
    assert_int_equal(variable_number(y), stepped(5, 1));
    RELEASE(x, y);
}

TEST(a_fetch_is_one_instant_and_holds_up_no_writer)
{
    weir_variable *slow = variable_of(1), *fast = variable_of(2);
    weir_run *fetch;
    enqueue(gated, slow, slow, NULL);
    ASSERT_OK(weir_fetch((weir_variable *[]){slow, fast, fast}, 3, &fetch));
    for (int i = 0; i < 10; i++)
        enqueue(step, fast, fast, NULL);
    assert_int_equal(variable_number(fast), stepped(2, 10));
    open_gate();
    ASSERT_OK(weir_run_wait(fetch));
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(*(int64_t *)weir_tensor_data(weir_run_output(fetch, i)),
                         i ? 2 : stepped(1, 1));
    assert_null(weir_run_output(fetch, 3));
    weir_run_release(fetch);
    RELEASE(slow, fast);
}

TEST(a_variable_in_the_callers_memory_is_written_there)
{
    int64_t memory[2] = {3, 4};
    weir_tensor *tensor, *before, *longer = sample_vector(3, NULL);
    weir_variable *x, *other;
    ASSERT_OK(weir_tensor_wrap(WEIR_I64, 1, (int64_t[]){2}, memory, &tensor));
    ASSERT_OK(weir_variable_create_in(tensor, &x));
    ASSERT_OK(weir_variable_create(longer, &other));
    ASSERT_OK(weir_variable_read(x, -1, &before));
    weir_run *run;
    enqueue(step, x, x, NULL);
    ASSERT_OK(weir_barrier(&x, 1, &run));
    ASSERT_OK(end(run));
    assert_int_equal(memory[1], stepped(4, 1));
    sample_expect(before, 2, (int64_t[]){3, 4});

    ASSERT_FAILS(weir_assign(&x, &longer, 1, &run), WEIR_INVALID_ARGUMENT,
                 "whose memory is i64[2]");
    enqueue(step, other, x, &run);
    ASSERT_FAILS(end(run), WEIR_INVALID_ARGUMENT, "cannot write i64[3]");
    assert_int_equal(memory[1], stepped(4, 1));
    weir_tensor_release(tensor);
    weir_tensor_release(longer);
    RELEASE(x, other);
}

TEST(an_error_reaches_what_depends_on_it_and_nothing_is_lost)
{
    weir_tensor *wrong;
    ASSERT_OK(weir_tensor_create(WEIR_F32, 0, NULL, &wrong));
    weir_variable *bad, *weights = variable_of(9), *later = empty_variable();
    ASSERT_OK(weir_variable_create(wrong, &bad));
    weir_tensor_release(wrong);
    ASSERT_OK(weir_enqueue(pool, pair, (weir_variable *[]){weights, bad}, 2, &weights, 1, NULL));
    for (int i = 0; i < 500; i++)
        enqueue(step, weights, weights, NULL);
    weir_run *run;
    enqueue(step, weights, later, &run);
    ASSERT_FAILS(end(run), WEIR_INVALID_ARGUMENT, "in input \"x\"");
    weir_status status = try_reading(later, -1);
    assert_string_equal(weir_status_message(status),
                        "input \"b\" is f32[], but must be i64[n]\n"
                        "  in an earlier run, which was to write output \"mix\"");
    weir_status_free(status);
    ASSERT_OK(weir_barrier(&weights, 1, &run));
    ASSERT_FAILS(end(run), WEIR_INVALID_ARGUMENT, "input \"b\"");
    ASSERT_FAILS(try_reading(weights, -1), WEIR_INVALID_ARGUMENT, "input \"b\"");

    ASSERT_OK(weir_assign(&weights, (weir_tensor *[]){NULL}, 1, NULL));
    enqueue(step, weights, later, NULL);
    assert_int_equal(variable_number(later), stepped(9, 1));
    RELEASE(bad, weights, later);
}

TEST(wrong_arguments_are_refused_at_once)
{
    weir_variable *x = variable_of(1), *empty = empty_variable(), *none = NULL;
    weir_run *run;
    ASSERT_FAILS(weir_enqueue(pool, pair, &x, 1, &x, 1, &run), WEIR_INVALID_ARGUMENT, "2 inputs");
    ASSERT_FAILS(weir_enqueue(pool, step, &x, 1, NULL, 0, &run), WEIR_INVALID_ARGUMENT, "1 output");
    ASSERT_FAILS(weir_enqueue(pool, step, &none, 1, &x, 1, &run), WEIR_INVALID_ARGUMENT, "input 0");
    ASSERT_FAILS(weir_barrier((weir_variable *[]){x, empty, x}, 3, &run), WEIR_INVALID_ARGUMENT,
                 "twice\n  at index 2");
    assert_null(run);
    ASSERT_FAILS(try_reading(empty, -1), WEIR_INVALID_ARGUMENT, "has no value");
    ASSERT_OK(weir_fetch(NULL, 0, &run));
    ASSERT_OK(end(run));
    assert_int_equal(variable_number(x), 1);
    RELEASE(x, empty);
}

/* ---- Cancellation ------------------------------------------------------------------------- */

TEST(a_cancelled_run_keeps_its_place_and_changes_no_value)
{
    weir_variable *x = variable_of(5), *y = empty_variable();
    weir_run *run;
    enqueue(gated, x, x, NULL);
    enqueue(step, x, x, &run);
    enqueue(step, x, y, NULL);
    weir_run_cancel(run);
    open_gate();
    ASSERT_FAILS(end(run), WEIR_CANCELLED, "cancelled");
    ASSERT_FAILS(try_reading(y, -1), WEIR_CANCELLED, "earlier run");
    ASSERT_OK(weir_assign(&x, NULL, 1, NULL));
    assert_int_equal(variable_number(x), stepped(5, 1));
    RELEASE(x, y);
}

TEST(cancelling_stops_an_endless_loop)
{
    asm_bytes file = sample_control_flow(0);
    weir_program *loop;
    ASSERT_OK(sample_load_bytes(file.bytes, file.size, &loop));
    free(file.bytes);
    int64_t control[] = {INT64_C(1) << 40, INT64_C(1) << 40, 0};
    weir_tensor *inputs[] = {sample_vector(0, NULL), sample_vector(3, control)};
    weir_run *run;
    ASSERT_OK(weir_submit(pool, loop, inputs, 2, &run));
    ASSERT_FAILS(weir_run_wait_for(run, (int64_t)10 * MILLISECOND), WEIR_TIMED_OUT, "in time");
    weir_run_cancel(run);
    ASSERT_FAILS(end(run), WEIR_CANCELLED, "cancelled");
    weir_tensor_release(inputs[0]);
    weir_tensor_release(inputs[1]);
    weir_program_release(loop);
}

TEST(cancelling_stops_a_long_kernel_between_its_tiles)
{
    enum { TILES = 1000 };
    weir_program *lengthy = sample_one_launch(kernel_gated, 10000 * SAMPLE_HEAVY);
    weir_tensor *x = sample_vector(TILES, NULL);
    weir_run *run;
    ASSERT_OK(weir_submit(pool, lengthy, &x, 1, &run));
    await_at_least(&variables_gate_arrivals, 1);
    weir_run_cancel(run);
    open_gate();
    ASSERT_FAILS(end(run), WEIR_CANCELLED, "cancelled");
    assert_in_range(sync_load(&variables_gate_arrivals), 1, 2);
    weir_tensor_release(x);
    weir_program_release(lengthy);
}

/* ---- Back-pressure ------------------------------------------------------------------------ */

static int step_unrelated(void *context, int number)
{
    (void)context;
    weir_variable *x = variable_of(number);
    for (int i = 0; i < 3 * LIMIT; i++)
        enqueue(step, x, x, NULL);
    bool is_wrong = variable_number(x) != stepped(number, 3 * LIMIT);
    weir_variable_release(x);
    return is_wrong;
}

static int count_until_full(weir_variable *x, int64_t length)
{
    int count = 0;
    for (weir_status status; !(status = weir_wait_for_room(0)) || (weir_status_free(status), 0);
         count++) {
        weir_tensor *value = sample_vector(length, NULL);
        ASSERT_OK(weir_assign(&x, &value, 1, NULL));
        weir_tensor_release(value);
    }
    return count;
}

TEST(only_the_thread_that_is_ahead_is_held_back)
{
    weir_variable *x = variable_of(5);
    enqueue(gated, x, x, NULL);
    assert_int_equal(count_until_full(x, 1), LIMIT - 1);
    ASSERT_FAILS(weir_wait_for_room(MILLISECOND), WEIR_TIMED_OUT, "too many");
    ASSERT_FAILS(try_reading(x, MILLISECOND), WEIR_TIMED_OUT, "too many");
    assert_int_equal(threads_run(2, step_unrelated, NULL), 0);
    open_gate();
    assert_int_equal(variable_number(x), 0);
    weir_variable_release(x);
}

TEST(large_inputs_meet_back_pressure_sooner)
{
    weir_variable *x = variable_of(5);
    enqueue(gated, x, x, NULL);
    assert_int_equal(count_until_full(x, (1 << 20) / sizeof(int64_t)), 256);
    open_gate();
    assert_int_equal(variable_number(x), 0);
    weir_variable_release(x);
}

static void wait_for_gate(void *context, weir_run *run)
{
    (void)context;
    (void)run;
    await_at_least(&variables_gate, 2);
}

TEST(callbacks_that_wait_for_the_submitter_do_not_stop_it)
{
    weir_pool *single = sample_pool(1);
    weir_tensor *x = sample_vector(1, NULL);
    for (int i = 0; i < LIMIT + 10; i++) {
        weir_run *run;
        ASSERT_OK(weir_submit(single, gated, &x, 1, &run));
        if (i == 0)
            ASSERT_OK(weir_run_on_finish(run, wait_for_gate, NULL));
        open_gate();
        weir_run_release(run);
    }
    sync_store_release(&variables_gate, 2);
    weir_pool_release(single);
    assert_int_equal(sync_load(&variables_gate_arrivals), LIMIT + 10);
    weir_tensor_release(x);
}

/* ---- Pools and fork ----------------------------------------------------------------------- */

TEST(releasing_a_pool_finishes_runs_that_wait_for_another)
{
    weir_pool *other = sample_pool(1);
    weir_variable *x = variable_of(5);
    weir_run *last;
    enqueue(gated, x, x, NULL);
    for (int i = 0; i < 100; i++)
        ASSERT_OK(weir_enqueue(i % 2 ? other : pool, step, &x, 1, &x, 1, i == 99 ? &last : NULL));
    open_gate();
    weir_pool_release(other);
    ASSERT_OK(weir_run_wait_for(last, 0));
    weir_run_release(last);
    assert_int_equal(variable_number(x), stepped(5, 101));
    weir_variable_release(x);
}

TEST(a_child_of_fork_has_each_value_or_an_error)
{
    if (!children_can_start_threads())
        skip();
    weir_variable *read = variable_of(1), *written = variable_of(2), *idle = variable_of(3);
    weir_run *run;
    enqueue(gated, read, written, &run);
    await_at_least(&variables_gate_arrivals, 1);
    count_until_full(written, 1);
    pid_t child = fork_with_alarm();
    if (child == 0) {
        bool works = weir_status_code(weir_run_wait(run)) == WEIR_UNSUPPORTED &&
                     strstr(weir_status_message(try_reading(written, -1)), "forked");
        enqueue(step, read, read, NULL); /* which the parent's run was reading */
        enqueue(step, idle, written, NULL);
        _exit(!works || variable_number(read) != stepped(1, 1) ||
              variable_number(written) != stepped(3, 1));
    }
    expect_success(child);
    open_gate();
    ASSERT_OK(end(run));
    assert_int_equal(variable_number(read), 1);
    RELEASE(read, written, idle);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    alarm(300);
    const struct CMUnitTest tests[] = {
        CASE(a_run_takes_what_earlier_runs_have_yet_to_write),
        CASE(readers_do_not_wait_for_each_other),
        CASE(a_fetch_is_one_instant_and_holds_up_no_writer),
        CASE(a_variable_in_the_callers_memory_is_written_there),
        CASE(an_error_reaches_what_depends_on_it_and_nothing_is_lost),
        CASE(wrong_arguments_are_refused_at_once),
        CASE(a_cancelled_run_keeps_its_place_and_changes_no_value),
        CASE(cancelling_stops_an_endless_loop),
        CASE(cancelling_stops_a_long_kernel_between_its_tiles),
        CASE(only_the_thread_that_is_ahead_is_held_back),
        CASE(large_inputs_meet_back_pressure_sooner),
        CASE(callbacks_that_wait_for_the_submitter_do_not_stop_it),
        CASE(releasing_a_pool_finishes_runs_that_wait_for_another),
        CASE(a_child_of_fork_has_each_value_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
