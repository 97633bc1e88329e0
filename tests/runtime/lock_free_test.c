/* The deque, counters, shelves and events, alone and under stress. The data that they pass is
 * plain memory, so ThreadSanitizer checks their orderings. */
#include "runtime/pool/deque.h"
#include "runtime/shelf.h"
#include "tests/runtime/test.h"
#include "tests/runtime/threads.h"

#include <sched.h>

enum { THREADS = 4, ITEMS = 200000 };

typedef struct {
    task task;
    int times_pushed, times_taken;
} item;

static item items[ITEMS];

TEST(the_owner_takes_the_newest_and_thieves_the_oldest)
{
    deque d = {0};
    assert_null(deque_pop(&d));
    for (int i = 0; i <= DEQUE_RING; i++)
        deque_push(&d, &items[i].task);
    assert_false(deque_refill(&d));
    assert_ptr_equal(deque_steal(&d), &items[0]);
    for (int i = DEQUE_RING - 1; i > 0; i--)
        assert_ptr_equal(deque_pop(&d), &items[i]);
    assert_null(deque_steal(&d));
    assert_false(deque_is_empty(&d));
    assert_true(deque_refill(&d));
    assert_ptr_equal(deque_pop(&d), &items[DEQUE_RING]);
    assert_true(deque_is_empty(&d));
}

typedef struct {
    deque d;
    atomic_word is_over;
} contest;

static int take(task *t)
{
    item *taken = (item *)t;
    return taken && ++taken->times_taken != taken->times_pushed;
}

static int push_pop_or_steal(void *context, int number)
{
    contest *c = context;
    int mistakes = 0;
    while (number > 0 && !sync_load(&c->is_over))
        mistakes += take(deque_steal(&c->d));
    uint64_t seed = 1;
    for (int i = 0; number == 0 && i < ITEMS;) {
        /* Mostly a task or two, to fight over the last one; now and then more than the ring. */
        int64_t burst = random_between(&seed, 1, random_next(&seed) % 1024 ? 2 : 3 * DEQUE_RING);
        for (; burst > 0 && i < ITEMS; burst--, i++) {
            items[i].times_pushed++;
            deque_push(&c->d, &items[i].task);
        }
        while (!deque_is_empty(&c->d)) {
            mistakes += take(deque_pop(&c->d));
            deque_refill(&c->d);
        }
    }
    sync_store(&c->is_over, true);
    return mistakes;
}

TEST(every_task_is_taken_exactly_once)
{
    contest c = {0};
    assert_int_equal(threads_run(THREADS, push_pop_or_steal, &c), 0);
    for (int i = 0; i < ITEMS; i++)
        assert_int_equal(items[i].times_taken, 1);
}

static struct {
    atomic_word pending;
    int written[THREADS], sum;
} joins[ITEMS / 10];

static int write_and_count_down(__attribute__((unused)) void *context, int number)
{
    int wins = 0;
    for (size_t i = 0; i < COUNT_OF(joins); i++) {
        joins[i].written[number] = number + 1;
        if (!sync_count_down(&joins[i].pending))
            continue;
        wins++;
        for (int j = 0; j < THREADS; j++)
            joins[i].sum += joins[i].written[j];
    }
    return wins;
}

TEST(the_last_to_count_down_sees_what_all_wrote)
{
    for (size_t i = 0; i < COUNT_OF(joins); i++)
        joins[i].pending.value = THREADS;
    assert_int_equal(threads_run(THREADS, write_and_count_down, NULL), COUNT_OF(joins));
    for (size_t i = 0; i < COUNT_OF(joins); i++)
        assert_int_equal(joins[i].sum, 1 + 2 + 3 + 4);
}

static int borrow_and_count(void *spares, __attribute__((unused)) int number)
{
    int mistakes = 0;
    for (int i = 0; i < ITEMS / 100; i++) {
        int *count;
        while (!(count = shelf_take(spares)))
            sched_yield();
        ++*count;
        mistakes += !shelf_put(spares, count);
    }
    return mistakes;
}

TEST(a_shelved_object_has_one_user_at_a_time)
{
    static shelf spares;
    int counts[2] = {0};
    assert_true(shelf_put(&spares, &counts[0]) && shelf_put(&spares, &counts[1]));
    assert_int_equal(threads_run(THREADS, borrow_and_count, &spares), 0);
    assert_int_equal(counts[0] + counts[1], THREADS * ITEMS / 100);

    size_t held = 2;
    while (shelf_put(&spares, counts))
        held++;
    assert_int_equal(held, COUNT_OF(spares.places));
}

typedef struct {
    sync_event turn;
    uint32_t moves;
} game;

static int take_turns(void *context, int number)
{
    game *g = context;
    int mistakes = 0;
    for (uint32_t turn = (uint32_t)number; turn < 2000; turn += THREADS) {
        for (uint32_t count; (count = sync_event_count(&g->turn)) != turn;)
            sync_event_wait(&g->turn, count);
        mistakes += g->moves++ != turn;
        sync_event_signal(&g->turn);
    }
    return mistakes;
}

TEST(no_signal_is_lost)
{
    game g = {0};
    assert_int_equal(threads_run(THREADS, take_turns, &g), 0);
    assert_int_equal(g.moves, 2000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_owner_takes_the_newest_and_thieves_the_oldest),
        cmocka_unit_test(every_task_is_taken_exactly_once),
        cmocka_unit_test(the_last_to_count_down_sees_what_all_wrote),
        cmocka_unit_test(a_shelved_object_has_one_user_at_a_time),
        cmocka_unit_test(no_signal_is_lost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
