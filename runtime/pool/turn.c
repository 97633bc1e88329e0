/* Lets a thread that makes tiny calls in a tight loop keep a seat for a short turn.
 *
 * Queueing a call and waking its caller costs ten microseconds, so with more such callers than
 * seats a strict queue would spend nearly all its time on that. Instead, the worker that finishes
 * such a call leaves its seat to callers for a moment, whatever is queued. Turns go in the queue's
 * order. */
#include "runtime/base/clock.h"
#include "runtime/pool/internal.h"

enum {
    TURN_NS = 1000000,
    SHORT_CALL_NS = 200000, /* a longer one loses little by queueing */
    SHORT_GAP_NS = 10000,
    LEAST_PROOF = 2,
    MOST_PROOF = 128,
};

/* ---- The caller --------------------------------------------------------------------------- */

/* A turn idles the seat if its caller goes away, so that must first have come straight back for
 * several calls in a row; and for twice as many after each turn that it wasted. */
static _Thread_local struct {
    int64_t returned_at;
    int streak, proof;
} habit;

static bool has_earned_turn(void)
{
    return habit.streak >= max_i64(habit.proof, LEAST_PROOF);
}

bool turn_is_deserved(void)
{
    int64_t gap = host_nanoseconds() - habit.returned_at;
    if (!has_earned_turn()) {
        habit.streak = gap < SHORT_GAP_NS ? habit.streak + 1 : 0;
    } else if (gap < TURN_NS + TURN_NS / 2) {
        habit.proof = (int)max_i64(habit.proof - 1, LEAST_PROOF);
    } else {
        habit.streak = 0;
        habit.proof = (int)clamp_i64(2 * (int64_t)habit.proof, LEAST_PROOF, MOST_PROOF);
    }
    return has_earned_turn();
}

void turn_note_return(void)
{
    habit.returned_at = host_nanoseconds();
}

/* ---- The worker --------------------------------------------------------------------------- */

void turn_note_start(seat *s, const job *j)
{
    s->turn_job = j->deserves_turn ? j : NULL;
    if (j->deserves_turn)
        s->turn_job_since = host_nanoseconds();
}

void turn_note_finish(const job *j)
{
    tenancy *t = current_tenancy;
    const seat *s = t->seat;
    t->owes_turn = t->state == SEAT_WORKER && s->turn_job == j && sync_load(&s->pool->queued) &&
                   deque_is_empty(&s->ready) &&
                   host_nanoseconds() - s->turn_job_since < SHORT_CALL_NS;
}

/* (A) This ends the turn and then tries the seat; (B) a guest frees the seat and then reads whether
 * the turn goes on. So the seat is never left kept with no timer running. */
bool turn_give(seat *s)
{
    uint32_t count = sync_event_count(&s->wake_up);
    sync_store(&s->is_in_turn, true);
    sync_replace(&s->state, SEAT_WORKER, SEAT_KEPT);
    sync_add(&s->pool->awake, -1);
    sync_event_wait_for(&s->wake_up, count, TURN_NS);
    sync_replace(&s->is_in_turn, true, false); /* (A) */
    if (!sync_replace(&s->state, SEAT_KEPT, SEAT_IDLE))
        return false;
    sync_add(&s->pool->awake, 1);
    return true;
}

bool turn_keep(seat *s)
{
    if (!sync_load(&s->is_in_turn) || !deque_is_empty(&s->ready))
        return false;
    sync_replace(&s->state, SEAT_GUEST, SEAT_KEPT);
    sync_fence_after_update(); /* (B) */
    return sync_load(&s->is_in_turn) || !sync_replace(&s->state, SEAT_KEPT, SEAT_GUEST);
}
