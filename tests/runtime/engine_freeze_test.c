/* Stops a submitter before each of its atomic operations in turn, and checks that other work goes
 * on meanwhile, here and in a forked child. Only sanitized builds can stop a thread so. */
#include "runtime/pool/internal.h"
#include "tests/runtime/variables.h"

#include <unistd.h>

typedef struct scene {
    weir_pool *pool;
    weir_program *step, *pair;
    weir_variable *shared, *own; /* the victim reads both, and writes the second */
    bool is_plain;               /* whether it uses weir_submit instead */
} scene;

enum { VICTIM_FROZEN = 1, VICTIM_DONE };

static atomic_word victim_state, is_thawed;
static int steps_until_frozen;

static void freeze(void)
{
    if (steps_until_frozen-- != 0)
        return;
    sync_store_release(&victim_state, VICTIM_FROZEN);
    await_at_least(&is_thawed, 1);
}

static void interrupt_with(void (*interruption)(void))
{
#if WEIR_SANITIZED
    sync_interruption = interruption;
#else
    (void)interruption;
#endif
}

static void *run_victim(void *context)
{
    const scene *s = context;
    weir_tensor *x;
    weir_run *run;
    variables_check(weir_variable_read(s->shared, -1, &x));
    interrupt_with(freeze);
    variables_check(s->is_plain
                        ? weir_submit(s->pool, s->step, &x, 1, &run)
                        : weir_enqueue(s->pool, s->pair, (weir_variable *[]){s->own, s->shared}, 2,
                                       &s->own, 1, &run));
    interrupt_with(NULL);
    sync_store_release(&victim_state, VICTIM_DONE);
    variables_check(weir_run_wait(run));
    weir_run_release(run);
    weir_tensor_release(x);
    return NULL;
}

/* This thread only sleeps, so the pool's one worker has to be woken for it. */
static bool other_work_goes_on(const scene *s)
{
    weir_variable *x = variable_of(1);
    int64_t expected = 1;
    for (int i = 0; i < 3; i++) {
        variables_check(
            weir_enqueue(s->pool, s->pair, (weir_variable *[]){x, s->shared}, 2, &x, 1, NULL));
        expected = sample_mix(sample_mix(1, expected), 3);
    }
    bool is_right = variable_number(x) == expected;
    weir_variable_release(x);
    return is_right;
}

static bool has_value_or_error(const scene *s)
{
    weir_tensor *value;
    weir_status status = weir_variable_read(s->own, -1, &value);
    if (status)
        return strstr(weir_status_message(status), "forked") != NULL;
    int64_t number = *(int64_t *)weir_tensor_data(value);
    return number == 2 || number == sample_mix(sample_mix(1, 2), 3);
}

static void check_a_child(const scene *s)
{
    pid_t child = fork_with_alarm();
    if (child == 0) {
        bool works = other_work_goes_on(s) && has_value_or_error(s);
        variables_check(weir_enqueue(s->pool, s->step, &s->shared, 1, &s->shared, 1, NULL));
        _exit(!works || variable_number(s->shared) != sample_mix(7, 3));
    }
    expect_success(child);
}

/* False if the submission has no more than that many steps. */
static bool freeze_at(scene *s, int step)
{
    s->shared = variable_of(3);
    s->own = variable_of(2);
    assert_true(other_work_goes_on(s));
    while (sync_load_acquire(&s->pool->seats[0].state) != SEAT_VACANT)
        usleep(50);

    steps_until_frozen = step;
    sync_store(&victim_state, 0);
    sync_store(&is_thawed, 0);
    pthread_t victim;
    assert_int_equal(pthread_create(&victim, NULL, run_victim, s), 0);
    await_at_least(&victim_state, VICTIM_FROZEN);
    bool was_frozen = sync_load(&victim_state) == VICTIM_FROZEN;
    if (children_can_start_threads())
        check_a_child(s);
    assert_true(other_work_goes_on(s));
    sync_store_release(&is_thawed, 1);
    pthread_join(victim, NULL);

    assert_int_equal(variable_number(s->own), s->is_plain ? 2 : sample_mix(sample_mix(1, 2), 3));
    weir_variable_release(s->shared);
    weir_variable_release(s->own);
    return was_frozen;
}

TEST(a_frozen_submitter_holds_up_no_other_work)
{
    if (!WEIR_SANITIZED)
        skip();
    scene s = {sample_pool(1), sample_one_launch(kernel_mix, 0),
               .pair = variables_mixer(2, 1, false)};
    for (int plain = 0; plain < 2; plain++) {
        s.is_plain = plain;
        int step = 0;
        while (freeze_at(&s, step))
            step++;
        assert_in_range(step, 10, 1000);
    }
    weir_pool_release(s.pool);
    weir_program_release(s.step);
    weir_program_release(s.pair);
}

int main(void)
{
    alarm(300);
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_frozen_submitter_holds_up_no_other_work)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
