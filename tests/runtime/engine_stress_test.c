/* Many threads make random operations on a few variables, with delays injected between the atomic
 * steps of the submitters and the workers. What each operation saw must then be what it would see
 * in some serial order that keeps each thread's own.
 *
 *   runtime_engine_stress_test [FIRST_SEED COUNT] */
#include "tests/runtime/threads.h"
#include "tests/runtime/variables.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 8, OPERATIONS = 250, VARIABLES = 6 + THREADS, MOST = 3 };

static uint64_t first_seed = 1, seed_count = 6;

/* Its inputs are a ticket, which makes each result unique, and then what it reads. */
typedef struct {
    int read_count, write_count; /* with no write it is a fetch */
    int reads[MOST], writes[MOST];
    int64_t ticket, seen[MOST], written[MOST];
    weir_run *run;
} record;

typedef struct {
    uint64_t seed;
    weir_pool *pools[2];
    weir_program *programs[MOST + 1][MOST + 1]; /* by reads and writes */
    weir_variable *variables[VARIABLES];
    record records[THREADS][OPERATIONS];
} history;

/* ---- Making a history --------------------------------------------------------------------- */

#if WEIR_SANITIZED
static void dawdle(void)
{
    static _Thread_local uint64_t seed;
    uint64_t draw = random_next(&seed) ^ (uintptr_t)&seed >> 12;
    if (draw % 512 == 0)
        usleep(draw >> 58);
    else if (draw % 32 == 0)
        sched_yield();
}
#endif

static void start_dawdling(void *context, weir_run *run)
{
    (void)context;
    (void)run;
#if WEIR_SANITIZED
    sync_interruption = dawdle;
#endif
}

/* A variable is written only by those that also read it, so that its versions show their order;
 * except for one of each thread's own. */
static record draw_record(uint64_t *seed, int thread)
{
    record r = {.read_count = (int)random_between(seed, 1, MOST),
                .ticket = (int64_t)random_next(seed)};
    for (int i = 0; i < r.read_count; i++) {
        int variable = r.reads[i] = (int)random_between(seed, 0, VARIABLES - 1);
        bool may_write = variable >= THREADS || variable == thread;
        if (!may_write || random_between(seed, 0, 3) == 0)
            variable = thread;
        bool is_written = random_between(seed, 0, 2) == 0;
        for (int j = 0; j < r.write_count; j++)
            is_written |= r.writes[j] == variable;
        if (!is_written)
            r.writes[r.write_count++] = variable;
    }
    return r;
}

static void submit(const history *h, record *r, weir_pool *pool)
{
    weir_variable *inputs[1 + MOST] = {variable_of(r->ticket)}, *outputs[2 * MOST + 1] = {0};
    for (int i = 0; i < r->read_count; i++)
        inputs[1 + i] = h->variables[r->reads[i]];
    for (int i = 0; i < r->write_count; i++)
        outputs[i] = h->variables[r->writes[i]];
    size_t input_count = 1 + (size_t)r->read_count;
    variables_check(r->write_count
                        ? weir_enqueue(pool, h->programs[r->read_count][r->write_count], inputs,
                                       input_count, outputs, r->write_count + input_count, &r->run)
                        : weir_fetch(inputs, input_count, &r->run));
    weir_variable_release(inputs[0]);
}

static int64_t output_of(const record *r, int index)
{
    return *(int64_t *)weir_tensor_data(weir_run_output(r->run, (size_t)index));
}

static void collect(record *r)
{
    variables_check(weir_run_wait(r->run));
    for (int i = 0; i < r->write_count; i++)
        r->written[i] = output_of(r, i);
    for (int i = 0; i < r->read_count; i++)
        r->seen[i] = output_of(r, r->write_count + 1 + i);
    weir_run_release(r->run);
}

static int make_records(void *context, int thread)
{
    history *h = context;
    uint64_t seed = h->seed * THREADS + (uint64_t)thread;
    seed = random_next(&seed);
    start_dawdling(NULL, NULL);
    record *records = h->records[thread];
    int collected = 0;
    for (int i = 0; i < OPERATIONS; i++) {
        records[i] = draw_record(&seed, thread);
        submit(h, &records[i], h->pools[random_between(&seed, 0, 4) == 0]);
        if (i % 16 == 0) /* which is how the workers come to dawdle too */
            variables_check(weir_run_on_finish(records[i].run, start_dawdling, NULL));
        bool catches_up = i + 1 == OPERATIONS || random_between(&seed, 0, 20) == 0;
        while (catches_up && collected <= i)
            collect(&records[collected++]);
    }
    return 0;
}

static history *make_history(uint64_t seed)
{
    history *h = calloc(1, sizeof *h);
    h->seed = seed;
    h->pools[0] = sample_pool(1 + (int)(seed % 4));
    h->pools[1] = sample_pool(1);
    for (uint32_t i = 0; i < MOST * MOST; i++)
        h->programs[1 + i / MOST][1 + i % MOST] = variables_mixer(2 + i / MOST, 1 + i % MOST, true);
    for (int i = 0; i < VARIABLES; i++) {
        weir_tensor *value = sample_vector(1, (int64_t[]){i});
        ASSERT_OK(
            (i % 3 ? weir_variable_create : weir_variable_create_in)(value, &h->variables[i]));
        weir_tensor_release(value);
    }
    threads_run(THREADS, make_records, h);

    for (int i = 0; i < VARIABLES; i++)
        weir_variable_release(h->variables[i]);
    for (int i = 0; i < MOST * MOST; i++)
        weir_program_release(h->programs[1 + i / MOST][1 + i % MOST]);
    weir_pool_release(h->pools[0]);
    weir_pool_release(h->pools[1]);
    return h;
}

/* ---- The serial oracle -------------------------------------------------------------------- */

static bool has_seen(const record *r, int64_t value)
{
    for (int i = 0; i < r->read_count; i++)
        if (r->seen[i] == value)
            return true;
    return false;
}

static bool is_wanted_later(const history *h, const int *next, const record *self, int64_t value)
{
    for (int thread = 0; thread < THREADS; thread++)
        for (int i = next[thread]; i < OPERATIONS; i++)
            if (&h->records[thread][i] != self && has_seen(&h->records[thread][i], value))
                return true;
    return false;
}

/* Does the operation if it can come next: it saw these values, and overwrites none that another
 * has yet to see. Values are unique, so taking any that can never rules out an order. */
static bool replay(const history *h, const int *next, const record *r, int64_t *values)
{
    for (int i = 0; i < r->read_count; i++)
        if (r->seen[i] != values[r->reads[i]])
            return false;
    for (int j = 0; j < r->write_count; j++) {
        int64_t result = sample_mix(j + 1, r->ticket);
        for (int i = 0; i < r->read_count; i++)
            result = sample_mix(result, r->seen[i]);
        if (result != r->written[j] || is_wanted_later(h, next, r, values[r->writes[j]]))
            return false;
    }
    for (int j = 0; j < r->write_count; j++)
        values[r->writes[j]] = r->written[j];
    return true;
}

static bool is_serial(const history *h)
{
    int64_t values[VARIABLES];
    for (int i = 0; i < VARIABLES; i++)
        values[i] = i;
    int next[THREADS] = {0}, done = 0;
    for (int before = -1; done > before;) {
        before = done;
        for (int t = 0; t < THREADS; t++)
            for (; next[t] < OPERATIONS && replay(h, next, &h->records[t][next[t]], values); done++)
                next[t]++;
    }
    return done == THREADS * OPERATIONS;
}

TEST(random_operations_match_a_serial_order)
{
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        history *h = make_history(seed);
        if (!is_serial(h))
            fail_msg("seed %llu has no serial order", (unsigned long long)seed);
        free(h);
    }
}

TEST(the_oracle_notices_a_thread_that_is_out_of_its_own_order)
{
    history *h = make_history(0);
    record *records = h->records[0];
    int i = 0;
    while (!records[i].write_count || !has_seen(&records[i + 1], records[i].written[0]))
        assert_in_range(++i, 0, OPERATIONS - 2);
    record earlier = records[i];
    records[i] = records[i + 1];
    records[i + 1] = earlier;
    assert_false(is_serial(h));
    free(h);
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    alarm(300 + (unsigned)seed_count);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_operations_match_a_serial_order),
        cmocka_unit_test(the_oracle_notices_a_thread_that_is_out_of_its_own_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
