/* One word counts the threads inside and those that keep the gate closed. */
#include "runtime/base/gate.h"

#include "runtime/base/clock.h"

static const int64_t CLOSER = (int64_t)1 << 32;

enum { LONGEST_SLEEP_NS = 1000000000 };

void gate_enter(gate *g)
{
    gate_enter_within(g, INT64_MAX);
}

void gate_enter_within(gate *g, int64_t nanoseconds)
{
    for (int64_t start = host_nanoseconds();;) {
        uint32_t count = sync_event_count(&g->changed);
        uint64_t state = sync_load(&g->state);
        int64_t left = nanoseconds - (host_nanoseconds() - start);
        if (state >= (uint64_t)CLOSER && left > 0)
            sync_event_wait_for(&g->changed, count, min_i64(left, LONGEST_SLEEP_NS));
        else if (sync_replace(&g->state, state, state + 1))
            return;
    }
}

/* Releases what was written inside to gate_close. */
void gate_leave(gate *g)
{
    if (sync_add(&g->state, -1) >= (uint64_t)CLOSER)
        sync_event_signal(&g->changed);
}

void gate_close(gate *g, uint32_t own, int64_t nanoseconds)
{
    sync_add(&g->state, CLOSER);
    for (int64_t start = host_nanoseconds();;) {
        uint32_t count = sync_event_count(&g->changed);
        int64_t left = nanoseconds - (host_nanoseconds() - start);
        if ((uint32_t)sync_load_acquire(&g->state) <= own || left <= 0)
            return;
        sync_event_wait_for(&g->changed, count, min_i64(left, LONGEST_SLEEP_NS));
    }
}

void gate_open(gate *g)
{
    sync_add(&g->state, -CLOSER);
    sync_event_signal(&g->changed);
}

void gate_reset(gate *g, uint32_t own)
{
    sync_store(&g->state, own);
    sync_event_signal(&g->changed);
}
