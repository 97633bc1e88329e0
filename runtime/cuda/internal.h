/* What the files that run a CUDA variant share.
 *
 * A run walks its plans in order on the host, queueing work on its lane. It stops whenever the host
 * needs what the GPU has yet to compute, and at its end, so every tensor that leaves it is ready.
 */
#ifndef WEIR_RUNTIME_CUDA_INTERNAL_H
#define WEIR_RUNTIME_CUDA_INTERNAL_H

#include "runtime/cuda/code.h"
#include "runtime/cuda/lane.h"
#include "runtime/workspace.h"

typedef struct cuda_run cuda_run;
typedef struct segment segment;

struct cuda_workspace {
    cuda_run *run;
    block fault;         /* on the GPU: a format_fault, and then what empty buffers point to */
    segment **segments;  /* by the step that starts each */
    block *host_copies;  /* by buffer: for the operands of calls */
    void **host_buffers; /* by buffer: where a call finds them */
    transfer *transfers; /* room for any one step's */
};

typedef weir_status walk_stage(cuda_run *r);

struct cuda_run {
    task task; /* first */
    weir_run *run;
    const cuda_code *code;
    workspace *w; /* NULL until it first has a lane */
    lane *lane;
    lane_waiter waiter;
    weir_status status;

    walk_stage *next; /* NULL at the end */
    plan_state *plan;
    uint32_t position; /* among the plan's steps */
    int64_t value;     /* the size or condition that was read last */
    bool has_device_input;

    /* Since the stream was last drained. */
    size_t queued;          /* roughly, in launches; not 0 if there may be anything */
    bool may_fault;         /* a kernel that checks indices is among them */
    cu_result drain_result; /* once it has been drained */
    size_t transfer_count;
    size_t transfer_row; /* of the profile */
    struct span *spans;
    size_t span_count, span_room;
};

static inline step_state *current_step(const cuda_run *r)
{
    return &r->plan->steps[r->position];
}

/* ---- walk.c ------------------------------------------------------------------------------- */

typedef enum {
    WALK_ENDED, /* as r->status says */
    WALK_DRAIN, /* Drain the stream, and put the result in r->drain_result. */
    WALK_CALL,  /* The stream is drained. Call walk_call, with or without a lane. */
} walk_need;

/* Within a visit, with a lane: goes on until the run needs something of its thread. */
walk_need walk(cuda_run *r);

void walk_call(void *run);

/* ---- buffers.c ---------------------------------------------------------------------------- */

/* Each may leave transfers for the walk to make. */
weir_status buffers_begin(cuda_run *r);
void buffers_read_value(cuda_run *r, uint32_t buffer, size_t bytes);
weir_status buffers_fetch_operands(cuda_run *r, uint32_t call);
weir_status buffers_store_results(cuda_run *r, uint32_t call);
weir_status buffers_deliver_outputs(cuda_run *r);

/* ---- launches.c --------------------------------------------------------------------------- */

/* Queues the current step and the launches that follow it, and moves past them. */
weir_status launches_queue(cuda_run *r);

/* `has_driver` says whether this is within a visit. */
void segment_free(segment *s, bool has_driver);

/* ---- timing.c ----------------------------------------------------------------------------- */

/* The profile's rows: those of the launches, these, and then ROWS_PER_CALL for each call. */
enum { ROW_INPUTS, ROW_OUTPUTS, ROW_VALUES, ROW_CALLS };
enum { ROW_OPERANDS, ROW_FUNCTION, ROW_RESULTS, ROWS_PER_CALL };

static inline size_t timing_row(const executable *e, size_t which)
{
    return e->rows[FORMAT_LAUNCHES] + which;
}

static inline size_t timing_call_row(const executable *e, size_t call, size_t which)
{
    return timing_row(e, ROW_CALLS + call * ROWS_PER_CALL + which);
}

/* If the run has a profile, the GPU's time for what is queued between these is added to `row`. */
weir_status timing_start(cuda_run *r, size_t row);
weir_status timing_stop(cuda_run *r);

/* Follows each draining of the stream. */
void timing_collect(cuda_run *r);

/* ---- tensors.c ---------------------------------------------------------------------------- */

/* Has the lane wait for whoever is still writing the tensor. */
weir_status tensor_await(const lane *l, const weir_tensor *tensor);

#endif
