/* Moves threads in and out of seats: starts, parks and wakes workers, and admits guests.
 *
 * No job is left without a thread, because of one pattern. (A) A submitter updates `queued` and
 * `task_news`, and then reads the seats' states. (B) A thread that vacates a seat updates its
 * state, and then reads one of those counts. So one of the two sees the other, and wakes a worker.
 */
#include "runtime/base/float_mode.h"
#include "runtime/base/parallel.h"
#include "runtime/host.h"
#include "runtime/pool/internal.h"

enum {
    WORTH_WAKING_NS = 50000,   /* about the time that a sleeping thread takes to arrive */
    DEMAND_WINDOW_NS = 200000, /* small offers this close together count as one */
};

static void *worker_main(void *argument);

/* ---- Waking ------------------------------------------------------------------------------- */

typedef enum { WOKEN, NOT_VACANT, NO_THREAD } wake_result;

/* After NO_THREAD, the caller must hold a seat or take one: a submitter may have seen this seat
 * waking, and relied on it. */
static wake_result wake(seat *s)
{
    if (sync_load(&s->state) != SEAT_VACANT || !sync_replace(&s->state, SEAT_VACANT, SEAT_WAKING))
        return NOT_VACANT;
    if (!s->has_worker)
        s->has_worker = thread_start(&s->worker, worker_main, s);
    if (!s->has_worker) {
        sync_replace(&s->state, SEAT_WAKING, SEAT_VACANT);
        return NO_THREAD;
    }
    sync_add(&s->pool->awake, 1);
    sync_store_release(&s->state, SEAT_IDLE);
    sync_event_signal(&s->wake_up);
    return WOKEN;
}

/* The lowest seat first, since a launch with few lanes gives them to the lowest seats. */
static wake_result wake_any(weir_pool *pool)
{
    wake_result result = NOT_VACANT;
    for (int i = 0; i < pool->thread_count && result == NOT_VACANT; i++)
        result = wake(&pool->seats[i]);
    return result;
}

void pool_wake_one(weir_pool *pool)
{
    wake_any(pool);
}

/* Each woken worker does the same, so that no thread pays for more than two system calls. */
static void wake_wanted(weir_pool *pool)
{
    for (int i = 0; i < 2 && sync_load(&pool->awake) < sync_load(&pool->wanted); i++)
        wake_any(pool);
}

void seat_recruit(seat *s, uint64_t worker_count, effort cost)
{
    weir_pool *pool = s->pool;
    uint64_t most = (uint64_t)pool->thread_count - (s->awaited != NULL);
    uint64_t wanted = worker_count < most ? worker_count : most;
    if (sync_load(&pool->awake) >= wanted)
        return;

    /* A loop, or a stream of calls, is worth a worker even though no single part of it is. */
    if (cost.expected < WORTH_WAKING_NS) {
        int64_t now = host_nanoseconds();
        if (now - s->demand_since > DEMAND_WINDOW_NS) {
            s->demand_since = now;
            s->demand = 0;
        }
        s->demand += cost.offered;
        if (s->demand < WORTH_WAKING_NS)
            return;
        s->demand = 0;
    }
    sync_store(&pool->wanted, wanted);
    wake_wanted(pool);
}

/* ---- Workers ------------------------------------------------------------------------------ */

/* Returns when the worker should sleep, or a guest has taken its seat. */
static void serve(seat *s)
{
    weir_pool *pool = s->pool;
    watch w = WATCH_NOTHING_SEEN;
    do {
        if (!sync_replace(&s->state, SEAT_IDLE, SEAT_WORKER))
            return;
        seat_work(s, &w, NULL);
        sync_store_release(&s->state, SEAT_IDLE);
    } while (seat_spin(s, SEAT_IDLE, &w, NULL));

    if (!sync_replace(&s->state, SEAT_IDLE, SEAT_VACANT))
        return;
    sync_add(&pool->awake, -1);
    sync_fence_after_update(); /* (B) */
    if (sync_load(&pool->task_news) != w.task_news)
        wake(s);
}

static void *worker_main(void *argument)
{
    seat *s = argument;
    pthread_setname_np(pthread_self(), "weir");
    host_reset_float_mode();
    for (;;) {
        uint32_t count = sync_event_count(&s->wake_up);
        uint64_t state = sync_load(&s->state);
        if (state == SEAT_CLOSED)
            return NULL;
        if (state != SEAT_IDLE) {
            sync_event_wait(&s->wake_up, count);
            continue;
        }
        if (sync_load(&s->pool->sharing))
            wake_wanted(s->pool);
        serve(s);
    }
}

/* ---- Guests ------------------------------------------------------------------------------- */

static bool take_from(seat *s, seat_state state)
{
    if (sync_load(&s->state) != state || !sync_replace(&s->state, state, SEAT_GUEST))
        return false;
    if (state == SEAT_IDLE)
        sync_add(&s->pool->awake, -1);
    return true;
}

seat *seat_take(weir_pool *pool)
{
    /* Callers that keep to their own seats share no cache line. */
    static _Thread_local int last_number;
    if (last_number < pool->thread_count && take_from(&pool->seats[last_number], SEAT_VACANT))
        return &pool->seats[last_number];

    static const seat_state choices[] = {SEAT_VACANT, SEAT_IDLE};
    for (size_t choice = 0; choice < COUNT_OF(choices); choice++) {
        for (int i = 0; i < pool->thread_count; i++) {
            if (take_from(&pool->seats[i], choices[choice])) {
                last_number = i;
                return &pool->seats[i];
            }
        }
    }
    return NULL;
}

/* Does the work of a worker that could not be started. */
static void stand_in(seat *s)
{
    unsigned mode = host_reset_float_mode();
    watch w = WATCH_NOTHING_SEEN;
    seat_work(s, &w, NULL);
    host_restore_float_mode(mode);
}

void seat_leave(seat *s)
{
    for (;;) {
        bool has_tasks = !deque_is_empty(&s->ready);
        sync_replace(&s->state, SEAT_GUEST, SEAT_VACANT);
        sync_fence_after_update(); /* (B) */
        if (!has_tasks && sync_load(&s->pool->queued) == 0)
            return;
        /* This very seat, since only its holder reaches its reserves. A new holder takes over. */
        if (wake(s) != NO_THREAD || !take_from(s, SEAT_VACANT))
            return;
        stand_in(s);
    }
}

static bool has_idle_worker(const weir_pool *pool)
{
    for (int i = 0; i < pool->thread_count; i++)
        if (sync_load(&pool->seats[i].state) == SEAT_IDLE)
            return true;
    return false;
}

void pool_summon(weir_pool *pool)
{
    sync_fence_after_update(); /* (A) */
    if (sync_load(&pool->queued) <= 1 && has_idle_worker(pool))
        return;
    seat *s = wake_any(pool) == NO_THREAD ? seat_take(pool) : NULL;
    if (s) {
        stand_in(s);
        seat_leave(s);
    }
}
