/* The state that the files of the pool share. */
#ifndef WEIR_RUNTIME_POOL_INTERNAL_H
#define WEIR_RUNTIME_POOL_INTERNAL_H

#include "runtime/block.h"
#include "runtime/pool/deque.h"
#include "runtime/pool/thread.h"
#include "runtime/trace/trace.h"

/* A thread takes a seat by replacing its state, which acquires the seat's other members from the
 * last holder's release. */
typedef enum {
    SEAT_VACANT, /* its worker is asleep, or has not been started */
    SEAT_ROUSED, /* its worker has been called, and has yet to come; a guest may take it */
    SEAT_IDLE,   /* its worker is awake and looking for news; a guest may turn it out */
    SEAT_WORKER, /* held by its worker */
    SEAT_GUEST,  /* held by a waiting caller */
    SEAT_KEPT,   /* free for any caller, while its worker sleeps through a turn */
    SEAT_CLOSED, /* held for ever by weir_pool_release */

    /* Its holder is in an operator, whose number is in the higher bits, and may be displaced. */
    SEAT_LENT_BY_WORKER,
    SEAT_LENT_BY_GUEST,
} seat_state;

enum { SEAT_STATE_BITS = 4 };

static inline seat_state seat_state_of(uint64_t word)
{
    return (seat_state)(word & ((1 << SEAT_STATE_BITS) - 1));
}

struct seat {
    OWN_LINE atomic_word state;
    atomic_word is_in_turn;
    sync_event wake_up; /* its worker sleeps on this */
    weir_pool *pool;
    int number;
    lazy_thread worker;
    atomic_word operator_thread; /* the kernel's number for the thread that lent the seat */
    uint64_t watched_state;      /* these two are the watcher's */
    int64_t watched_since;

    OWN_LINE const job *awaited; /* by its guest; otherwise NULL */
    const job *turn_job;         /* the last that it admitted, if that deserves a turn */
    int64_t turn_job_since;
    block scratch;
    int64_t demand, demand_since; /* recent offers that lacked helpers, and when they began */

    deque ready;   /* tasks of jobs that have started */
    deque backlog; /* jobs from the inbox; even the owner steals, so that the oldest goes first */
};

/* One seat's part of a board. */
typedef struct lane {
    OWN_LINE atomic_word unclaimed; /* units of tiles: the first << 32 | the end */
    weir_status failure;            /* of the earliest tiles that failed in this seat */
    int64_t failed_tile;

    OWN_LINE atomic_word unreported; /* in the first lane of a team: see tiles.c */
} lane;

/* Where one tiled task at a time is shared out. Boards belong to the pool, so a thread that comes
 * too late finds empty lanes, and never touches a job that has ended. */
typedef struct board {
    OWN_LINE atomic_word unreported; /* units, or teams, until whoever ends them subtracts them */
    atomic_word flags;
    uint32_t task_count; /* that it has ever held */

    /* Reports do not disturb this line, which every helper reads. */
    OWN_LINE atomic_word notice; /* task_count << 32 | the count of lanes; 0 if there is no task */
    atomic_word least_claim;     /* in units */
    lane *lanes;                 /* one for each seat, made on first use */
    tiled_task *task;
    int64_t tile_count;
    uint32_t team_count;
    uint32_t tiles_per_unit;
    bool is_traced; /* then the task is a step */
} board;

struct weir_pool {
    int thread_count;
    seat *seats;
    board *boards;           /* as many as seats, since each one in use keeps a thread busy */
    atomic_word boards_used; /* none from here on has ever been taken */
    weir_pool *next;         /* in the list of all pools */

    /* Idle threads spin on these two, which rise after work has been made available. */
    OWN_LINE atomic_word task_news;
    atomic_word tile_news;

    OWN_LINE atomic_word awake; /* seats that are roused, idle or held by their workers */
    atomic_word wanted;         /* how many should be, while a job is sharing */
    atomic_word sharing;        /* unfinished jobs that have offered work */

    OWN_LINE sync_stack inbox;
    sync_stack urgent;    /* tasks that go before any job in the inbox */
    atomic_word queued;   /* what is in those two, or in a backlog */
    atomic_word admitted; /* jobs that have ever left a backlog */

    /* Submitters count on one line and workers on another, and a release waits until they agree. */
    OWN_LINE atomic_word accepted;
    OWN_LINE atomic_word retired;
    atomic_word is_draining;
    sync_event drained;

    OWN_LINE atomic_word references;
    atomic_word displaced; /* threads in the host's code that have lost their seats */

    OWN_LINE atomic_word is_watching;
    atomic_word is_closed;
    sync_event watcher_alert;
    lazy_thread watcher;
};

/* One thread's stay in a seat, on that thread's stack. */
typedef struct tenancy {
    seat *seat;
    seat_state state; /* as a worker or a guest */
    uint32_t generation;
    uint64_t operator_call, lent_state; /* 0 outside an operator */
    bool is_in_host_code, is_displaced, owes_turn;
} tenancy;

extern _Thread_local tenancy *current_tenancy;

/* ---- seat.c: who holds which seat ---------------------------------------------------------- */

/* A seat for a guest, or NULL if all are busy. */
seat *seat_take(weir_pool *pool);

/* The same, but only one that is kept for callers, which they may take ahead of the queue. */
seat *seat_take_kept(weir_pool *pool);

/* Gives a guest's seat back, and leaves no work stranded. */
void seat_leave(seat *s);

/* Sees to it that some thread will start the job that was just queued. */
void pool_summon(weir_pool *pool);

/* Wakes one worker, if any is asleep. */
void pool_wake_one(weir_pool *pool);

/* Wakes workers until `worker_count` are awake, if the work is worth it. */
void seat_recruit(seat *s, uint64_t worker_count, effort cost);

/* ---- schedule.c: what a seated thread does next -------------------------------------------- */

/* The news as it stood when a thread last looked and found nothing. */
typedef struct watch {
    uint64_t task_news, tile_news;
} watch;

#define WATCH_NOTHING_SEEN ((watch){UINT64_MAX, UINT64_MAX})

typedef enum {
    WORK_DONE,      /* there is none, or the awaited job has finished */
    WORK_DISPLACED, /* the seat and its pool are no longer this thread's to use */
    WORK_OWES_TURN,
} work_result;

/* Runs `first`, if any, and then other tasks. */
work_result seat_work(seat *s, seat_state state, watch *w, task *first);

/* Spins, and returns true once there is news or `awaited` has finished. Returns false when it is
 * time to sleep, or if the seat's state is no longer `state`. Needs no hold on the seat. */
bool seat_spin(const seat *s, seat_state state, const watch *w, const job *awaited);

/* Like seat_push, for a task whose cost is not known. */
void seat_offer(seat *s, task *t);

/* Call before any other thread can see a task of `j`. */
void job_begin_sharing(job *j);

/* ---- job.c -------------------------------------------------------------------------------- */

/* Queues a task ahead of every job that has not started. */
void pool_queue_urgent(weir_pool *pool, task *t);

/* Waits until every job that the pool accepted has retired. */
void pool_drain(weir_pool *pool);

/* ---- host_code.c and watcher.c ------------------------------------------------------------ */

/* Empties a lent seat, unless its state is no longer `state`. */
bool seat_displace_operator(seat *s, uint64_t state);

/* Hands `next`, unless it is NULL, back to the pool. */
void tenancy_end_displaced(const tenancy *t, task *next);

/* Call after lending a seat. */
void watcher_alert(weir_pool *pool);

void watcher_stop(weir_pool *pool);

/* ---- turn.c ------------------------------------------------------------------------------- */

/* For a caller, before it queues a call and after that returns. */
bool turn_is_deserved(void);
void turn_note_return(void);

/* For a seated thread: as it admits any job, and as it finishes one that deserves a turn. */
void turn_note_start(seat *s, const job *j);
void turn_note_finish(const job *j);

/* For a worker that owes one: sleeps through it. True if its seat is then idle, and false if taken.
 */
bool turn_give(seat *s);

/* For a guest that is leaving. False if it still holds the seat, because there is no turn. */
bool turn_keep(seat *s);

/* ---- tiles.c ------------------------------------------------------------------------------ */

/* Works on the boards that were open at `news`. Returns a task to go on with, or NULL. */
task *tiles_help(seat *s, uint64_t news);

#endif
