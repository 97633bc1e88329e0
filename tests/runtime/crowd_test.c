/* Far more callers than seats, making calls so short that they take turns, or need no seat. */
#include "tests/runtime/threads.h"
#include "tests/runtime/variables.h"

#include <unistd.h>

enum { CALLERS = 24, CALLS = 1500 };

typedef struct {
    weir_pool *pool;
    weir_program *program;
} crowd;

static atomic_word inside, excesses, seat_count;

static KERNEL(kernel_counted)
{
    if (sync_add(&inside, 1) > sync_load(&seat_count))
        sync_add(&excesses, 1);
    int32_t result = kernel_mix(buffers, dims, first, end, scratch);
    sync_add(&inside, -1);
    return result;
}

/* Some pause now and then, and so walk away from their turns. One only submits. */
static int call_often(void *context, int number)
{
    const crowd *c = context;
    int64_t value = number, wrong = 0;
    weir_tensor *x;
    variables_check(weir_tensor_wrap(WEIR_I64, 1, (int64_t[]){1}, &value, &x));
    for (; value < (number ? CALLS : CALLS / 50); value++) {
        weir_tensor *y = NULL;
        weir_run *run = NULL;
        variables_check(number ? weir_call(c->pool, c->program, &x, 1, &y, 1)
                               : weir_submit(c->pool, c->program, &x, 1, &run));
        if (run)
            variables_check(weir_run_wait_for(run, INT64_MAX));
        wrong +=
            *(int64_t *)weir_tensor_data(run ? weir_run_output(run, 0) : y) != sample_mix(7, value);
        weir_tensor_release(y);
        weir_run_release(run);
        if (number % 4 == 1 && value % 200 == 0)
            usleep(2000);
    }
    weir_tensor_release(x);
    return (int)wrong;
}

TEST(turns_keep_to_the_number_of_seats_and_strand_no_run)
{
    for (int thread_count = 1; thread_count <= 3; thread_count++) {
        sync_store(&seat_count, (uint64_t)thread_count);
        crowd c = {.pool = sample_pool(thread_count),
                   .program = sample_one_launch(kernel_counted, 0)};
        assert_int_equal(threads_run(CALLERS, call_often, &c), 0);
        assert_int_equal(sync_load(&excesses), 0);
        weir_pool_release(c.pool);
        weir_program_release(c.program);
    }
}

TEST(a_brief_run_needs_no_seat_once_its_sizes_are_known)
{
    weir_pool *pool = sample_pool(1);
    weir_program *brief = variables_mixer(1, 1, false), *gated = sample_one_launch(kernel_gated, 0);
    weir_tensor *x = sample_vector(1, (int64_t[]){5}), *y;
    ASSERT_OK(weir_call(pool, brief, &x, 1, &y, 1));
    weir_tensor_release(y);

    weir_run *blocker, *known, *unknown;
    ASSERT_OK(weir_submit(pool, gated, &x, 1, &blocker));
    await_at_least(&variables_gate_arrivals, 1);
    ASSERT_OK(weir_call(pool, brief, &x, 1, &y, 1));
    sample_expect(y, 1, (int64_t[]){sample_mix(1, 5)});

    weir_tensor *longer = sample_vector(2, NULL);
    weir_variable *a = variable_of(5), *b;
    ASSERT_OK(weir_variable_create(longer, &b));
    ASSERT_OK(weir_enqueue(pool, brief, &a, 1, &a, 1, &known));
    ASSERT_OK(weir_enqueue(pool, brief, &b, 1, &b, 1, &unknown));
    ASSERT_OK(weir_run_wait_for(known, 0));
    ASSERT_FAILS(weir_run_wait_for(unknown, 0), WEIR_TIMED_OUT, "in time");
    assert_int_equal(variable_number(a), sample_mix(1, 5));

    sync_store_release(&variables_gate, 1);
    weir_pool_release(pool);
    weir_run_release(blocker);
    weir_run_release(known);
    weir_run_release(unknown);
    weir_variable_release(a);
    weir_variable_release(b);
    weir_tensor_release(x);
    weir_tensor_release(longer);
    weir_program_release(brief);
    weir_program_release(gated);
}

int main(void)
{
    alarm(300);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(turns_keep_to_the_number_of_seats_and_strand_no_run),
        cmocka_unit_test(a_brief_run_needs_no_seat_once_its_sizes_are_known),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
