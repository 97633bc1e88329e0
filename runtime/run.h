/* The handle of any work that can be waited for, and what each kind of work does with it. */
#ifndef WEIR_RUNTIME_RUN_H
#define WEIR_RUNTIME_RUN_H

#include "runtime/backlog.h"
#include "runtime/pool/pool.h"
#include "runtime/tensor.h"
#include "runtime/trace/trace.h"

typedef struct run_kind {
    /* May be NULL. Follows a program's success, while the run still has the `caches` from which its
     * outputs came. */
    weir_status (*commit)(weir_run *run, tensor_cache *caches);

    /* Follows a program's end, and consumes `status`. Returns the task to go on with. */
    task *(*finish)(weir_run *run, seat *s, weir_status status);

    /* Takes the memory, after the last reference. */
    void (*recycle)(weir_run *run);

    /* May be NULL. Where a GPU should leave a new output, or DEVICE_ANY. */
    int (*output_device)(const weir_run *run, size_t index);
} run_kind;

/* It is small: a run takes a workspace only when a thread starts it. */
struct weir_run {
    job job; /* first, so that a job is also its run */
    const run_kind *kind;
    weir_program *program; /* may be NULL */
    weir_tensor **inputs;
    weir_tensor **outputs; /* straight after the inputs; the caller's, or NULL until made */
    size_t output_count;
    weir_status status;
    debt debt;
    weir_profile_row *profile; /* see trace/profile.h */
    int64_t traced_at;         /* when a traced run was submitted, and then when it started */
    atomic_word references, is_cancelled, was_waited;
    bool is_watched; /* profiled or traced, so each step is timed */
    bool is_counted; /* whether `references` is in use */
    bool holds_program, holds_pool;
    bool must_call_back;  /* between run_end and run_close */
    uint64_t parent_call; /* of the operator that gave it to weir_submit, or 0 */
    atomic_word callback_state;
    void (*callback)(void *context, weir_run *run);
    void *callback_context;
};

/* Gives the run a reference for the thread that will finish it, and one for its user if it
 * `has_user`. */
void run_count_references(weir_run *run, bool has_user);

/* For a run that will outlast the call that submits it. It needs the pool's memory only to be
 * waited for, so `pool` may be NULL. */
void run_hold(weir_run *run, weir_pool *pool);

/* Publishes how the run ended, consuming `status`. None of the host's waits can depend on this
 * thread afterwards, so it may then call run_close. */
void run_end(weir_run *run, weir_status status);

/* Calls the callback, and gives up the finishing thread's reference. */
void run_close(weir_run *run);

__attribute__((returns_nonnull)) weir_status run_cancellation(void);

void tensors_release(weir_tensor **tensors, size_t count);

#endif
