/* Watches the seats in which custom operators run, and empties those where one blocks.
 *
 * A pool starts its watcher for its first operator. The watcher has no timer while none is running:
 * (A) a seat's holder lends it and then reads `is_watching`, and (B) the watcher clears that and
 * then reads the seats, so one of the two sees the other. */
#include "runtime/base/clock.h"
#include "runtime/pool/internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    SHORTEST_TICK_NS = 1000000,
    LONGEST_TICK_NS = 16000000,
    SPINNING_NS = 100000000, /* an operator that computes for so long may be waiting, by spinning */
};

/* A thread's CPU time would not do: on a busy machine, one that could run gets little. Without
 * /proc every thread counts as blocked, which costs threads but starves no one. */
static bool is_blocked(uint64_t thread_id)
{
    char text[128];
    snprintf(text, sizeof text, "/proc/self/task/%" PRIu64 "/stat", thread_id);
    int descriptor = open(text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return true;
    ssize_t size = read(descriptor, text, sizeof text);
    close(descriptor);
    const char *name_end = size > 2 ? memrchr(text, ')', (size_t)size - 2) : NULL;
    return !name_end || name_end[2] != 'R';
}

static bool is_lent(uint64_t state)
{
    return seat_state_of(state) == SEAT_LENT_BY_WORKER ||
           seat_state_of(state) == SEAT_LENT_BY_GUEST;
}

/* One that computes keeps its seat, or else threads would outnumber cores without end. */
static bool starves_others(const seat *s, int64_t running_ns)
{
    const weir_pool *pool = s->pool;
    return is_blocked(sync_load(&s->operator_thread)) ||
           (running_ns > SPINNING_NS && sync_load(&pool->queued) &&
            sync_load(&pool->displaced) < (uint64_t)pool->thread_count);
}

typedef enum { NO_OPERATORS, SAME_OPERATORS, NEW_OPERATORS } finding;

static finding inspect(weir_pool *pool)
{
    finding found = NO_OPERATORS;
    int64_t now = host_nanoseconds();
    for (int i = 0; i < pool->thread_count; i++) {
        seat *s = &pool->seats[i];
        uint64_t state = sync_load_acquire(&s->state);
        if (!is_lent(state))
            continue;
        if (state != s->watched_state) {
            s->watched_state = state;
            s->watched_since = now;
            found = NEW_OPERATORS;
        } else if (starves_others(s, now - s->watched_since) && seat_displace_operator(s, state)) {
            found = NEW_OPERATORS;
        } else if (found == NO_OPERATORS) {
            found = SAME_OPERATORS;
        }
    }
    return found;
}

static void *watcher_main(void *argument)
{
    weir_pool *pool = argument;
    lazy_thread_arrive(&pool->watcher, "weir-watcher");
    int64_t tick = SHORTEST_TICK_NS;
    for (;;) {
        uint32_t count = sync_event_count(&pool->watcher_alert);
        if (sync_load(&pool->is_closed))
            return NULL;
        finding found = inspect(pool);
        if (found == NO_OPERATORS && !sync_load(&pool->is_watching)) {
            sync_event_wait(&pool->watcher_alert, count);
            continue;
        }
        /* A whole tick first, so that a stream of short operators alerts it once a tick at most. */
        tick = found == SAME_OPERATORS ? min_i64(2 * tick, LONGEST_TICK_NS) : SHORTEST_TICK_NS;
        sync_event_wait_for(&pool->watcher_alert, count, tick);
        if (found == NO_OPERATORS) {
            sync_replace(&pool->is_watching, true, false);
            sync_fence_after_update(); /* (B) */
        }
    }
}

void watcher_alert(weir_pool *pool)
{
    sync_fence_after_update(); /* (A) */
    if (sync_load(&pool->is_watching) || !sync_replace(&pool->is_watching, false, true))
        return;
    if (!lazy_thread_start(&pool->watcher, watcher_main, pool))
        sync_store(&pool->is_watching, false);
    sync_event_signal(&pool->watcher_alert);
}

void watcher_stop(weir_pool *pool)
{
    sync_store(&pool->is_closed, true);
    sync_event_signal(&pool->watcher_alert);
    lazy_thread_join(&pool->watcher);
}
