/* Moves threads in and out of seats: starts, parks and wakes workers, and admits guests.
 *
 * No job is left without a thread, because of one pattern. (A) A submitter updates `queued` and
 * `task_news`, and then reads the seats' states. (B) A thread that vacates a seat updates its
 * state, and then reads one of those counts. So one of the two sees the other, and wakes a worker.
 */
#include "runtime/base/clock.h"
#include "runtime/base/float_mode.h"
#include "runtime/pool/internal.h"

enum {
    WORTH_WAKING_NS = 50000,   /* about the time that a sleeping thread takes to arrive */
    DEMAND_WINDOW_NS = 200000, /* small offers this close together count as one */
    MOST_WAKINGS = 4,          /* by one thread: about as many as it makes before one arrives */
};

static void *worker_main(void *argument);

/* ---- Waking ------------------------------------------------------------------------------- */

typedef enum { WOKEN, NOT_VACANT, NO_THREAD } wake_result;

/* Whoever roused a seat may be stopped before doing this, so those that depend on it repeat it. */
static wake_result call_worker(seat *s)
{
    if (!lazy_thread_start(&s->worker, worker_main, s)) {
        if (sync_replace(&s->state, SEAT_ROUSED, SEAT_VACANT))
            sync_add(&s->pool->awake, -1);
        return NO_THREAD;
    }
    sync_event_insist(&s->wake_up);
    return WOKEN;
}

/* After NO_THREAD, the caller must hold a seat or take one: a submitter may have seen this seat
 * roused, and relied on it. */
static wake_result wake(seat *s)
{
    if (sync_load(&s->state) != SEAT_VACANT || !sync_replace(&s->state, SEAT_VACANT, SEAT_ROUSED))
        return NOT_VACANT;
    sync_add(&s->pool->awake, 1);
    return call_worker(s);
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

/* The count lags behind the seats, and so may be below 0 for a moment. */
static bool has_fewer_awake(const weir_pool *pool, uint64_t count)
{
    return (int64_t)sync_load(&pool->awake) < (int64_t)count;
}

/* Each woken worker does the same, so that no thread pays for more than a few system calls. */
static void wake_wanted(weir_pool *pool)
{
    for (int i = 0; i < MOST_WAKINGS && has_fewer_awake(pool, sync_load(&pool->wanted)); i++)
        wake_any(pool);
}

void seat_recruit(seat *s, uint64_t worker_count, effort cost)
{
    weir_pool *pool = s->pool;
    uint64_t most = (uint64_t)pool->thread_count - (s->awaited != NULL);
    uint64_t wanted = worker_count < most ? worker_count : most;
    if (!has_fewer_awake(pool, wanted))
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

/* Returns when the worker should sleep, or a guest has taken its seat. False if it was displaced.
 */
static bool serve(seat *s)
{
    weir_pool *pool = s->pool;
    watch w = WATCH_NOTHING_SEEN;
    for (;;) {
        if (!sync_replace(&s->state, SEAT_IDLE, SEAT_WORKER))
            return true;
        work_result result = seat_work(s, SEAT_WORKER, &w, NULL);
        if (result == WORK_DISPLACED)
            return false;
        if (result == WORK_OWES_TURN) {
            if (!turn_give(s))
                return true;
            w = WATCH_NOTHING_SEEN;
            continue;
        }
        sync_store_release(&s->state, SEAT_IDLE);
        if (!seat_spin(s, SEAT_IDLE, &w, NULL))
            break;
    }

    if (sync_replace(&s->state, SEAT_IDLE, SEAT_VACANT)) {
        sync_add(&pool->awake, -1);
        sync_fence_after_update(); /* (B) */
        if (sync_load(&pool->task_news) != w.task_news)
            wake(s);
    }
    return true;
}

static void *worker_main(void *argument)
{
    seat *s = argument;
    lazy_thread_arrive(&s->worker, "weir");
    host_reset_float_mode();
    for (;;) {
        uint32_t count = sync_event_count(&s->wake_up);
        uint64_t state = sync_load(&s->state);
        if (state == SEAT_CLOSED)
            return NULL;
        if (state != SEAT_ROUSED || !sync_replace(&s->state, SEAT_ROUSED, SEAT_IDLE)) {
            int64_t start = trace_clock();
            sync_event_wait(&s->wake_up, count);
            trace_since(WEIR_SPAN_SLEEP, start, 0);
            continue;
        }
        if (sync_load(&s->pool->sharing))
            wake_wanted(s->pool);
        if (!serve(s))
            break;
    }
    pthread_detach(pthread_self());
    return NULL;
}

/* ---- Guests ------------------------------------------------------------------------------- */

static bool take_from(seat *s, seat_state state)
{
    if (sync_load(&s->state) != state || !sync_replace(&s->state, state, SEAT_GUEST))
        return false;
    if (state == SEAT_ROUSED || state == SEAT_IDLE)
        sync_add(&s->pool->awake, -1);
    return true;
}

/* Callers that keep to their own seats share no cache line. */
static _Thread_local int last_number;

static seat *take_any(weir_pool *pool, seat_state state)
{
    if (last_number < pool->thread_count && take_from(&pool->seats[last_number], state))
        return &pool->seats[last_number];
    for (int i = 0; i < pool->thread_count; i++) {
        if (take_from(&pool->seats[i], state)) {
            last_number = i;
            return &pool->seats[i];
        }
    }
    return NULL;
}

seat *seat_take(weir_pool *pool)
{
    static const seat_state choices[] = {SEAT_VACANT, SEAT_KEPT, SEAT_ROUSED, SEAT_IDLE};
    seat *s = NULL;
    for (size_t i = 0; !s && i < COUNT_OF(choices); i++)
        s = take_any(pool, choices[i]);
    return s;
}

seat *seat_take_kept(weir_pool *pool)
{
    return take_any(pool, SEAT_KEPT);
}

/* Does the work of a worker that could not be started. False if it was displaced. */
static bool stand_in(seat *s)
{
    unsigned mode = host_reset_float_mode();
    watch w = WATCH_NOTHING_SEEN;
    bool is_seated = seat_work(s, SEAT_GUEST, &w, NULL) != WORK_DISPLACED;
    host_restore_float_mode(mode);
    return is_seated;
}

void seat_leave(seat *s)
{
    while (!turn_keep(s)) {
        bool has_tasks = !deque_is_empty(&s->ready);
        sync_replace(&s->state, SEAT_GUEST, SEAT_VACANT);
        sync_fence_after_update(); /* (B) */
        if (!has_tasks && sync_load(&s->pool->queued) == 0)
            return;
        /* This very seat, since only its holder reaches its reserves. A new holder takes over. */
        wake_result result = wake(s);
        if (result == NOT_VACANT && sync_load(&s->state) == SEAT_ROUSED)
            result = call_worker(s);
        if (result != NO_THREAD || !take_from(s, SEAT_VACANT) || !stand_in(s))
            return;
    }
}

static seat *find_seat(const weir_pool *pool, seat_state state)
{
    for (int i = 0; i < pool->thread_count; i++)
        if (sync_load(&pool->seats[i].state) == state)
            return &pool->seats[i];
    return NULL;
}

void pool_summon(weir_pool *pool)
{
    sync_fence_after_update(); /* (A) */
    if (sync_load(&pool->queued) <= 1 && find_seat(pool, SEAT_IDLE))
        return;
    wake_result result = wake_any(pool);
    seat *roused = result == NOT_VACANT ? find_seat(pool, SEAT_ROUSED) : NULL;
    if (roused)
        result = call_worker(roused);
    seat *s = result == NO_THREAD ? seat_take(pool) : NULL;
    if (s && stand_in(s))
        seat_leave(s);
}
