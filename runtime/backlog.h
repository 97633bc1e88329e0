/* What each submitting thread has in flight, which is how back-pressure reaches it.
 *
 * The count is the thread's own, so one whose runs are stuck holds back no other. A backlog is
 * never freed: when its thread ends, the next new submitter takes it over. */
#ifndef WEIR_RUNTIME_BACKLOG_H
#define WEIR_RUNTIME_BACKLOG_H

#include "runtime/base/status.h"
#include "runtime/base/sync.h"

typedef struct backlog {
    struct backlog *next; /* in the list of all */
    atomic_word is_taken;

    /* Its thread's alone. A unit is one run, or 256 KiB of inputs. */
    uint64_t charged, repaid_seen, extra_room;
    int64_t stalled_since;
    uint32_t generation;
    sync_link *spares;  /* operations that are ready for reuse */
    size_t spare_bytes; /* of all that come back here, wherever they are now */

    OWN_LINE atomic_word repaid;
    atomic_word wake_at; /* the value of `repaid` for which its thread sleeps, or 0 */
    sync_event room;
    sync_stack returned; /* operations on their way to `spares` */
} backlog;

/* Zeroed means none. */
typedef struct debt {
    backlog *creditor;
    uint64_t units;
} debt;

/* Gives this thread's backlog once it has room. A negative time is no limit. */
weir_status backlog_enter(int64_t nanoseconds, backlog **out_backlog);

/* For a run that holds `bytes`, on a pool of `thread_count` that it must not leave idle. */
debt backlog_charge(backlog *b, size_t bytes, int thread_count);

/* From any thread. */
void backlog_repay(debt d);

#endif
