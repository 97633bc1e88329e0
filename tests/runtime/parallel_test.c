/* Sharing items among short-lived threads. */
#include "runtime/base/parallel.h"
#include "runtime/base/sync.h"
#include "tests/runtime/test.h"

#include <sched.h>

enum { ITEMS = 1000, THREADS = 4 };

typedef struct {
    int visits[ITEMS];
    int items_by_thread[THREADS];
    pthread_t caller;
    size_t done;
    atomic_word later_has_failed;
} tally;

static weir_status visit(void *context, size_t item, int thread)
{
    tally *t = context;
    t->visits[item]++;
    t->items_by_thread[thread]++;
    return NULL;
}

static void note_progress(void *context, size_t done, size_t total)
{
    tally *t = context;
    assert_true(pthread_equal(t->caller, pthread_self()));
    assert_in_range(done, t->done, total);
    t->done = done;
}

TEST(each_item_runs_once_and_progress_reaches_the_end)
{
    static const size_t counts[] = {0, 1, 2, ITEMS};
    for (int threads = 1; threads <= THREADS; threads++) {
        for (size_t i = 0; i < COUNT_OF(counts); i++) {
            tally t = {.caller = pthread_self()};
            ASSERT_OK(parallel_run(&(parallel_work){counts[i], threads, visit, note_progress, &t}));
            assert_int_equal(t.done, counts[i]);
            for (size_t item = 0; item < ITEMS; item++)
                assert_int_equal(t.visits[item], item < counts[i]);
            for (int thread = threads; thread < THREADS; thread++)
                assert_int_equal(t.items_by_thread[thread], 0);
        }
    }
}

/* Item 7 fails only after item 9 has, on another thread. */
static weir_status fail_out_of_order(void *context, size_t item, __attribute__((unused)) int thread)
{
    tally *t = context;
    if (item == 9)
        sync_store(&t->later_has_failed, 1);
    while (item == 7 && !sync_load(&t->later_has_failed))
        sched_yield();
    return item == 7 || item >= 9 ? status_new(WEIR_BAD_FILE, "item %zu.", item) : NULL;
}

TEST(the_earliest_failure_wins)
{
    for (int round = 0; round < 50; round++) {
        tally t = {0};
        ASSERT_FAILS(parallel_run(&(parallel_work){ITEMS, THREADS, fail_out_of_order, NULL, &t}),
                     WEIR_BAD_FILE, "item 7.");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_item_runs_once_and_progress_reaches_the_end),
        cmocka_unit_test(the_earliest_failure_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
