/* What the executor needs of a pool: tasks, jobs, and work cut into tiles.
 *
 * A pool of N threads has N seats, and a thread computes only while it holds one. Each seat has a
 * worker of its own, but a waiting caller may take the seat as a guest. */
#ifndef WEIR_RUNTIME_POOL_POOL_H
#define WEIR_RUNTIME_POOL_POOL_H

#include "runtime/base/fork.h"
#include "runtime/base/status.h"
#include "runtime/base/sync.h"

typedef struct seat seat;
typedef struct task task;

/* Work that never waits for other work. It returns the task to go straight on with, or NULL. */
struct task {
    sync_link link; /* first, so that a link is also its task */
    task *(*run)(task *t, seat *s);
};

/* ---- Jobs --------------------------------------------------------------------------------- */

/* All the tasks that follow from one submission. Start from JOB. */
typedef struct job {
    task start;
    weir_pool *pool;       /* NULL if it is done outside any */
    uint64_t place;        /* how many jobs its pool had ever queued, when it accepted this one */
    sync_event finished;   /* counts 0, then 1 */
    uint32_t generation;   /* of the process that made it */
    uint32_t trace_number; /* 0 unless it is traced */
    bool is_accepted;      /* whether its pool counts it */
    bool deserves_turn;    /* see turn.c */
    bool is_sharing;       /* whether it has offered work to other threads */
} job;

#define JOB(first_task) ((job){.start.run = (first_task), .generation = fork_generation})

/* Replaces NULL with the pool that the process shares. */
weir_status pool_resolve(weir_pool **pool);

/* Keep a pool's memory, though not its workers, so that a job can be waited for at any time. */
void pool_hold(weir_pool *pool);
void pool_drop(weir_pool *pool);

/* Queues a job, which then finishes whether or not anyone waits. */
void pool_submit(weir_pool *pool, job *j);

/* The two halves of pool_submit, for a job that must first wait for others. */
void pool_accept(weir_pool *pool, job *j);
void job_queue(job *j);

/* In place of job_queue, for the thread that ended their wait, whose seat may be NULL. The jobs are
 * linked through their first tasks, oldest first. Returns one to go straight on with, if no older
 * job is queued. */
task *jobs_follow(sync_link *jobs, seat *s);

/* From any thread: has a job that was waiting for something outside its pool go on with `t`. */
void job_resume(const job *j, task *t);

/* Runs a job to its end, starting on this thread if a seat is free and no job is queued. */
weir_status pool_call(weir_pool *pool, job *j);

bool job_has_finished(const job *j);

/* Whether a fork left the job behind in the parent, so that here it will never finish. */
bool job_is_lost(const job *j);

/* The error for that. */
weir_status job_loss(void);

/* Works or sleeps until the job has finished, or is lost. */
weir_status job_wait(job *j);

/* Only sleeps, and says whether the job has finished. */
bool job_wait_for(job *j, int64_t nanoseconds);

/* Wakes the waiters. They may return before this does, so unless seat_awaits says that this thread
 * is the only one, it must hold a reference to the job. */
void job_finish(job *j);

/* The last act of a job's last task. Until then, its pool counts as busy. */
void job_retire(const job *j);

/* ---- The host's code ---------------------------------------------------------------------- */

/* After either of these two the thread may have lost its seat, so its task must return without
 * using that. The task that it returns is then passed to another thread. */

/* Calls run(context), and has the seat given to another thread if that blocks. False if it was not
 * called, because this thread is a guest that waits for some other job. */
bool seat_run_operator(seat *s, const job *j, void (*run)(void *context), void *context);

/* Calls call(j), in whatever seat this thread has. */
void host_code_call_back(void (*call)(job *j), job *j);

/* Whether this thread is inside an operator, or inside a callback that a pool made. */
bool host_code_is_running(void);

/* Call before sleeping. If the thread is inside either of those two, it gives up its seat. */
weir_status host_code_prepare_to_wait(void);

/* A number for each call of an operator: that of the one that this thread is inside, or 0. */
uint64_t host_code_operator_call(void);

/* Whether a thread of any pool is inside a callback. */
bool host_code_has_callbacks(void);

/* ---- For running tasks -------------------------------------------------------------------- */

/* Whether the thread in this seat is a guest that waits for `j`. */
bool seat_awaits(const seat *s, const job *j);

/* The number of this thread's seat, or -1 if it has none. */
int pool_current_seat(void);

/* At least `size` bytes, aligned to a cache line, which last until the next call. */
weir_status seat_scratch(seat *s, size_t size, void **out_scratch);

/* Estimates of one thread's time, in nanoseconds, which decide who else is worth involving. */
typedef struct effort {
    int64_t offered;  /* the work that is being offered now */
    int64_t expected; /* that, and the work around it */
    int64_t setup;    /* what each range of its tiles may have to do again */
} effort;

/* With less work than this, handing some to a spinning thread costs more than it saves. */
enum { WORTH_SHARING_NS = 2500 };

/* Leaves a task of `j` for this thread to do later, or for another to steal. */
void seat_push(seat *s, job *j, task *t, effort cost);

/* A task whose tiles may be computed in any order, on any threads. */
typedef struct tiled_task tiled_task;
struct tiled_task {
    task task;
    weir_status (*compute)(tiled_task *t, seat *s, int64_t first_tile, int64_t end_tile);

    /* Called once, by whoever finishes last, with the failure of the earliest tiles that failed. */
    task *(*finish)(tiled_task *t, seat *s, weir_status status);
};

/* Computes tiles [0, tile_count), with help if that pays. Returns what `finish` returns, or NULL if
 * another thread will call it; the job may then end at any moment. In a traced job, `t` must be a
 * step. */
task *tiles_run(seat *s, job *j, tiled_task *t, int64_t tile_count, effort cost);

#endif
