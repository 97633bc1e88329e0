/* Follows jobs from their submission to their end. */
#include "runtime/base/float_mode.h"
#include "runtime/pool/internal.h"

bool job_has_finished(const job *j)
{
    return j && sync_event_count(&j->finished) != 0;
}

bool job_is_lost(const job *j)
{
    return !job_has_finished(j) && j->generation != fork_generation;
}

weir_status job_loss(void)
{
    return status_new(WEIR_UNSUPPORTED,
                      "the run was in flight when the process forked; submit it again");
}

/* ---- Starting ----------------------------------------------------------------------------- */

static void queue_on(weir_pool *pool, sync_stack *stack, task *t)
{
    sync_add(&pool->queued, 1);
    sync_stack_push(stack, &t->link);
    sync_add(&pool->task_news, 1);
    pool_summon(pool);
}

void pool_queue_urgent(weir_pool *pool, task *t)
{
    queue_on(pool, &pool->urgent, t);
}

void pool_accept(weir_pool *pool, job *j)
{
    j->pool = pool;
    j->is_accepted = true;
    j->place = sync_load(&pool->admitted) + sync_load(&pool->queued);
    sync_add(&pool->accepted, 1);
}

void job_queue(job *j)
{
    queue_on(j->pool, &j->pool->inbox, &j->start);
}

void job_resume(const job *j, task *t)
{
    weir_pool *pool = j->pool;
    pool_hold(pool); /* which may be released as soon as the job is done */
    pool_queue_urgent(pool, t);
    pool_drop(pool);
}

void pool_submit(weir_pool *pool, job *j)
{
    pool_accept(pool, j);
    job_queue(j);
}

static bool is_next(const job *j, const seat *s)
{
    const weir_pool *pool = j->pool;
    return s && s->pool == pool &&
           (!sync_load(&pool->queued) || j->place <= sync_load(&pool->admitted));
}

task *jobs_follow(sync_link *jobs, seat *s)
{
    sync_link *newest = NULL;
    for (sync_link *link = jobs; link; link = jobs) {
        jobs = link->next;
        job *j = (job *)link;
        if (is_next(j, s)) {
            link->next = newest;
            newest = link;
        } else {
            weir_pool *pool = j->pool;
            pool_hold(pool); /* which may be released as soon as the job is done */
            job_queue(j);
            pool_drop(pool);
        }
    }
    /* Backwards, so that this thread meets them in order. */
    while (newest && newest->next) {
        sync_link *older = newest->next;
        seat_offer(s, (task *)newest);
        newest = older;
    }
    return (task *)newest;
}

/* ---- Waiting ------------------------------------------------------------------------------ */

/* Works as a guest in `s`, if there is a seat, and sleeps once there is nothing to do. */
static weir_status see_through(job *j, seat *s, task *first)
{
    if (s) {
        unsigned mode = host_reset_float_mode();
        watch w = WATCH_NOTHING_SEEN;
        s->awaited = j;
        bool is_seated = seat_work(s, SEAT_GUEST, &w, first) != WORK_DISPLACED;
        while (is_seated && !job_has_finished(j) && seat_spin(s, SEAT_GUEST, &w, j))
            is_seated = seat_work(s, SEAT_GUEST, &w, NULL) != WORK_DISPLACED;
        host_restore_float_mode(mode);
        if (is_seated) {
            s->awaited = NULL;
            seat_leave(s);
        }
    }
    while (!job_has_finished(j)) {
        if (job_is_lost(j)) /* The host's code forked, on this very thread. */
            return job_loss();
        int64_t start = trace_clock();
        sync_event_wait(&j->finished, 0);
        trace_since(WEIR_SPAN_SLEEP, start, 0);
    }
    return NULL;
}

/* The host's code is never a guest: it would meet more of the host's code, on the same stack. And
 * its job goes first, since each that waits holds a thread. */
weir_status pool_call(weir_pool *pool, job *j)
{
    bool is_nested = host_code_is_running();
    seat *s = is_nested ? NULL : sync_load(&pool->queued) ? seat_take_kept(pool) : seat_take(pool);
    if (s) {
        j->pool = pool;
        return see_through(j, s, &j->start);
    }
    TRY(host_code_prepare_to_wait());
    j->deserves_turn = !is_nested && turn_is_deserved();
    pool_accept(pool, j);
    queue_on(pool, is_nested ? &pool->urgent : &pool->inbox, &j->start);
    /* As a guest it would work off the queue without giving any turns. */
    weir_status status = j->deserves_turn ? see_through(j, NULL, NULL) : job_wait(j);
    turn_note_return();
    return status;
}

weir_status job_wait(job *j)
{
    bool may_help = j->pool && !job_has_finished(j) && !host_code_is_running();
    return see_through(j, may_help ? seat_take(j->pool) : NULL, NULL);
}

bool job_wait_for(job *j, int64_t nanoseconds)
{
    return sync_event_wait_for(&j->finished, 0, nanoseconds);
}

/* ---- Ending ------------------------------------------------------------------------------- */

void job_finish(job *j)
{
    if (j->is_sharing)
        sync_add(&j->pool->sharing, -1);
    if (j->deserves_turn)
        turn_note_finish(j);
    /* Release, pairs with job_has_finished: a waiter sees the outputs and the status. */
    sync_event_signal(&j->finished);
}

/* (A) This counts the job and then reads the flag; (B) pool_drain does the reverse. */
void job_retire(const job *j)
{
    if (!j->is_accepted || j->generation != fork_generation)
        return;
    weir_pool *pool = j->pool;
    sync_add(&pool->retired, 1);
    sync_fence_after_update(); /* (A) */
    if (sync_load(&pool->is_draining))
        sync_event_signal(&pool->drained);
}

void pool_drain(weir_pool *pool)
{
    sync_add(&pool->is_draining, 1);
    sync_fence_after_update(); /* (B) */
    for (;;) {
        uint32_t count = sync_event_count(&pool->drained);
        /* In this order, since a job's callback may submit more before the job retires. */
        uint64_t retired = sync_load_acquire(&pool->retired);
        if (retired == sync_load(&pool->accepted))
            return;
        sync_event_wait(&pool->drained, count);
    }
}
