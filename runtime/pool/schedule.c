/* Chooses what a seated thread does next.
 *
 * Whoever makes work available raises a news count afterwards, which releases. A thread acquires
 * the count before it searches, so if it finds nothing, there is nothing until the count moves. */
#include "runtime/base/clock.h"
#include "runtime/pool/internal.h"

#include <sched.h>

enum {
    POLLS_PER_CLOCK_READING = 64,
    LINGER_NS = 40000,     /* of spinning after the last sharing job, in case another follows */
    YIELD_NS = 50000,      /* after this, offer the core to the thread that we may be waiting for */
    MAX_SPIN_NS = 2000000, /* even during a sharing job; being woken again costs far less */
};

/* ---- Finding work ------------------------------------------------------------------------- */

static void refill(seat *s, deque *d)
{
    if (deque_refill(d))
        sync_add(&s->pool->task_news, 1);
}

static task *pop_ready(seat *s)
{
    for (;;) {
        task *t = deque_pop(&s->ready);
        if (t || !s->ready.reserve)
            return t;
        refill(s, &s->ready);
    }
}

/* Starts with the thief's own seat, which spreads thieves over their victims. */
static task *steal(const seat *thief, bool from_backlog)
{
    const weir_pool *pool = thief->pool;
    int victim = thief->number;
    for (int i = 0; i < pool->thread_count; i++) {
        seat *s = &pool->seats[victim];
        task *t = deque_steal(from_backlog ? &s->backlog : &s->ready);
        if (t && !from_backlog && trace_is_on())
            trace_steal(victim);
        if (t)
            return t;
        victim = victim + 1 == pool->thread_count ? 0 : victim + 1;
    }
    return NULL;
}

static void push(seat *s, task *t)
{
    deque_push(&s->ready, t);
    sync_add(&s->pool->task_news, 1);
}

/* Returns the oldest, and leaves the rest to be stolen. */
static task *take_urgent(seat *s)
{
    sync_link *link = sync_stack_take_all(&s->pool->urgent);
    while (link && link->next) {
        sync_link *older = link->next;
        sync_add(&s->pool->queued, -1);
        seat_offer(s, (task *)link);
        link = older;
    }
    if (link && sync_add(&s->pool->queued, -1))
        pool_wake_one(s->pool);
    return (task *)link;
}

/* The inbox is emptied only when the backlogs are, since all its jobs are younger than theirs. */
static task *admit(seat *s)
{
    weir_pool *pool = s->pool;
    while (sync_load(&pool->queued)) {
        task *t = take_urgent(s);
        if (t)
            return t;
        refill(s, &s->backlog);
        t = steal(s, true);
        if (t) {
            sync_add(&pool->admitted, 1);
            turn_note_start(s, (job *)t);
            if (sync_add(&pool->queued, -1))
                pool_wake_one(pool);
            return t;
        }
        if (s->backlog.reserve)
            continue;
        sync_link *link = sync_stack_take_all(&pool->inbox);
        if (!link)
            break;
        for (sync_link *older; link; link = older) {
            older = link->next;
            deque_reserve(&s->backlog, (task *)link);
        }
    }
    return NULL;
}

/* Tasks of started jobs come before a new job, so about one job per seat holds memory at a time.
 * Tiles come last, because a thread does more good on work of its own. */
static task *find_task(seat *s, watch *w)
{
    task *t = pop_ready(s);
    if (t)
        return t;

    uint64_t news = sync_load_acquire(&s->pool->task_news);
    if (news != w->task_news) {
        t = steal(s, false);
        if (!t)
            t = admit(s);
        if (t)
            return t;
        w->task_news = news;
    }

    news = sync_load_acquire(&s->pool->tile_news);
    if (news != w->tile_news) {
        t = tiles_help(s, news);
        if (!t)
            w->tile_news = news;
    }
    return t;
}

work_result seat_work(seat *s, seat_state state, watch *w, task *first)
{
    tenancy *outer = current_tenancy;
    tenancy stay = {s, state, fork_generation, .operator_call = outer ? outer->operator_call : 0};
    current_tenancy = &stay;
    task *t = first;
    while (!stay.is_displaced && !stay.owes_turn && !job_has_finished(s->awaited) &&
           (t || (t = find_task(s, w))))
        t = t->run(t, s);
    current_tenancy = outer;

    if (stay.is_displaced)
        tenancy_end_displaced(&stay, t);
    else if (t) /* It is another job's, which this guest need not see through. */
        push(s, t);
    return stay.is_displaced ? WORK_DISPLACED : stay.owes_turn ? WORK_OWES_TURN : WORK_DONE;
}

bool seat_spin(const seat *s, seat_state state, const watch *w, const job *awaited)
{
    const weir_pool *pool = s->pool;
    int64_t start = 0, last_sharing = 0;
    for (unsigned polls = 1; sync_load(&s->state) == state; polls++) {
        if (sync_load(&pool->tile_news) != w->tile_news ||
            sync_load(&pool->task_news) != w->task_news || job_has_finished(awaited))
            return true;
        sync_pause();
        if (polls % POLLS_PER_CLOCK_READING != 0)
            continue;

        int64_t now = host_nanoseconds();
        if (!start)
            start = last_sharing = now;
        if (sync_load(&pool->sharing))
            last_sharing = now;
        if (now - last_sharing > LINGER_NS || now - start > MAX_SPIN_NS)
            break;
        if (now - start > YIELD_NS)
            sched_yield();
    }
    return false;
}

/* ---- For running tasks -------------------------------------------------------------------- */

bool seat_awaits(const seat *s, const job *j)
{
    return s->awaited == j;
}

weir_status seat_scratch(seat *s, size_t size, void **out_scratch)
{
    weir_status status = block_resize(&s->scratch, size, 0);
    *out_scratch = s->scratch.bytes;
    return status;
}

/* Until its first offer a job is on one thread, so the flag needs no atomic access. */
void job_begin_sharing(job *j)
{
    if (!j->is_sharing) {
        j->is_sharing = true;
        sync_add(&j->pool->sharing, 1);
    }
}

void seat_push(seat *s, job *j, task *t, effort cost)
{
    job_begin_sharing(j);
    push(s, t);
    if (cost.offered >= WORTH_SHARING_NS)
        seat_recruit(s, (uint64_t)max_i64((int64_t)sync_load(&s->pool->awake), 0) + 1, cost);
}

void seat_offer(seat *s, task *t)
{
    push(s, t);
    pool_wake_one(s->pool);
}
