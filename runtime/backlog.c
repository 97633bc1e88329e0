/* Counts each thread's unfinished runs, and puts it to sleep when they are too many. */
#include "runtime/backlog.h"

#include "runtime/base/clock.h"
#include "runtime/base/resident.h"
#include "runtime/block.h"
#include "runtime/pool/pool.h"
#include "runtime/trace/trace.h"

#include <pthread.h>

enum {
    LIMIT = 1024,
    UNIT_BYTES = 256 << 10,
    LEAST_RUNS = 16, /* fit, however large they are */
    RUNS_PER_THREAD = 4,
    STALL_NS = 1000000000,
};

/* ---- Finding the thread's own --------------------------------------------------------------- */

static atomic_pointer all_backlogs;
static _Thread_local backlog *own_backlog;
static pthread_key_t thread_end_key;
static bool has_thread_end_key;

static void give_up(void *b)
{
    own_backlog = NULL;
    sync_store_release(&((backlog *)b)->is_taken, false);
}

static void make_thread_end_key(void)
{
    resident_stay_loaded();
    has_thread_end_key = pthread_key_create(&thread_end_key, give_up) == 0;
}

/* An inherited backlog counts runs that will never finish here, so it is passed over. */
static backlog *take_backlog(void)
{
    for (backlog *b = sync_load_pointer_acquire(&all_backlogs); b; b = b->next)
        if (b->generation == fork_generation && !sync_load(&b->is_taken) &&
            sync_replace(&b->is_taken, false, true))
            return b;

    backlog *b = allocate_lines(sizeof *b);
    if (!b)
        return NULL;
    b->is_taken.value = true;
    b->generation = fork_generation;
    do
        b->next = sync_load_pointer(&all_backlogs);
    while (!sync_replace_pointer(&all_backlogs, b->next, b));
    return b;
}

static backlog *find_own(void)
{
    if (!own_backlog || own_backlog->generation != fork_generation) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, make_thread_end_key);
        own_backlog = take_backlog();
        if (has_thread_end_key)
            pthread_setspecific(thread_end_key, own_backlog);
    }
    return own_backlog;
}

/* ---- Waiting for room ----------------------------------------------------------------------- */

static bool is_full(const backlog *b)
{
    return b->charged - b->repaid_seen >= LIMIT + b->extra_room;
}

static void look_at_repaid(backlog *b)
{
    uint64_t repaid = sync_load(&b->repaid);
    if (repaid != b->repaid_seen)
        b->stalled_since = 0;
    b->repaid_seen = repaid;
    if (b->charged - repaid < LIMIT)
        b->extra_room = 0;
}

/* A callback keeps its seat, and may be waiting for something that this thread holds. So a second
 * in which callbacks run and nothing finishes earns more room. */
static void notice_stall(backlog *b, int64_t now)
{
    if (!b->stalled_since || !host_code_has_callbacks())
        b->stalled_since = now;
    if (now - b->stalled_since >= STALL_NS) {
        b->extra_room += LIMIT;
        b->stalled_since = 0;
    }
}

/* Waking for half of the limit rather than for each run keeps both sides out of the kernel. */
static void sleep_until_half_empty(backlog *b, int64_t nanoseconds)
{
    uint64_t goal = b->charged - b->extra_room - LIMIT / 2;
    uint32_t count = sync_event_count(&b->room);
    sync_replace(&b->wake_at, 0, goal);
    sync_fence_after_update(); /* (A) pairs with (B): either we see the goal met, or they see it. */
    int64_t start = trace_clock();
    if (sync_load(&b->repaid) < goal)
        sync_event_wait_for(&b->room, count, nanoseconds);
    trace_since(WEIR_SPAN_HELD_BACK, start, 0);
    sync_replace(&b->wake_at, goal, 0);
}

static weir_status wait_for_room(backlog *b, int64_t nanoseconds)
{
    look_at_repaid(b);
    /* The runs that are ahead of an operator's may be waiting for it. */
    if (!is_full(b) || host_code_operator_call())
        return NULL;
    if (nanoseconds != 0)
        TRY(host_code_prepare_to_wait());

    for (int64_t start = host_nanoseconds(), now = start;; now = host_nanoseconds()) {
        notice_stall(b, now);
        if (!is_full(b))
            return NULL;
        int64_t left = nanoseconds < 0 ? STALL_NS : nanoseconds - (now - start);
        if (left <= 0)
            return status_new(WEIR_TIMED_OUT, "this thread still has too many unfinished runs");
        sleep_until_half_empty(b, min_i64(left, STALL_NS));
        look_at_repaid(b);
    }
}

weir_status backlog_enter(int64_t nanoseconds, backlog **out_backlog)
{
    backlog *b = *out_backlog = find_own();
    if (!b)
        return status_out_of_memory();
    return is_full(b) ? wait_for_room(b, nanoseconds) : NULL;
}

weir_status weir_wait_for_room(int64_t nanoseconds)
{
    backlog *b;
    return backlog_enter(max_i64(nanoseconds, 0), &b);
}

/* ---- Counting ------------------------------------------------------------------------------- */

debt backlog_charge(backlog *b, size_t bytes, int thread_count)
{
    int64_t units = 1;
    if (bytes >= UNIT_BYTES) {
        int64_t most =
            LIMIT / clamp_i64((int64_t)thread_count * RUNS_PER_THREAD, LEAST_RUNS, LIMIT);
        units = min_i64((int64_t)(bytes / UNIT_BYTES), most);
    }
    b->charged += (uint64_t)units;
    return (debt){b, (uint64_t)units};
}

void backlog_repay(debt d)
{
    backlog *b = d.creditor;
    if (!b)
        return;
    uint64_t repaid = sync_add(&b->repaid, (int64_t)d.units);
    sync_fence_after_update(); /* (B) */
    uint64_t goal = sync_load(&b->wake_at);
    if (goal && repaid >= goal && sync_replace(&b->wake_at, goal, 0))
        sync_event_signal(&b->room);
}
