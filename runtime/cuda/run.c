/* Sees a run through its walk: on its caller's thread, or else as tasks of a pool, which leave
 * their seats whenever the run waits for a lane or for its stream. */
#include "runtime/cuda/internal.h"
#include "runtime/execute.h"
#include "runtime/operators/step.h"

#include <stdlib.h>

/* Returns how the run ended. */
static weir_status end(cuda_run *r)
{
    weir_status status = r->status;
    free(r->spans);
    if (r->w) {
        r->w->is_spoilt |= weir_status_code(status) == WEIR_OUT_OF_MEMORY;
        status = execute_leave_workspace(r->w, status);
    }
    if (r->lane) /* Last, so that its next holder finds the workspace. */
        lane_give(r->lane);
    return status;
}

static bool enter(cuda_run *r, gpu_visit *out_visit)
{
    weir_status status = gpu_enter(r->code->gpu, out_visit);
    if (!status)
        return true;
    weir_status_free(r->status);
    r->status = status;
    return false;
}

/* ---- On the caller's thread --------------------------------------------------------------- */

static weir_status call_here(weir_run *run)
{
    cuda_run r = {.run = run, .code = run->program->cuda};
    r.lane = lane_await(r.code->gpu);
    gpu_visit visit;
    for (walk_need need = WALK_DRAIN; need == WALK_DRAIN && enter(&r, &visit);) {
        need = walk(&r);
        if (need == WALK_DRAIN)
            r.drain_result = driver.cuStreamSynchronize(r.lane->stream);
        gpu_leave(visit);
    }
    return end(&r);
}

/* With no call step, the host has nothing to compute, so it needs no seat. */
weir_status cuda_call(weir_pool *pool, weir_run *run)
{
    if (driver_is_lost())
        return driver_loss();
    if (!run->program->e.rows[FORMAT_CALLS] && !host_code_is_running())
        return call_here(run);
    run->parent_call = host_code_operator_call();
    return pool_call(pool, &run->job);
}

/* ---- In a pool ---------------------------------------------------------------------------- */

static task *take_lane(task *t, seat *s);

static task *finish(cuda_run *r, seat *s)
{
    weir_run *run = r->run;
    weir_status status = end(r);
    free(r);
    return run->kind->finish(run, s, status);
}

/* On a thread of the driver's. Unlike a host function, it is called even after a kernel crashes. */
static void resume_when_drained(cu_stream stream, cu_result result, void *context)
{
    (void)stream;
    cuda_run *r = context;
    TSAN_ACQUIRE(r);
    r->drain_result = result;
    job_resume(&r->run->job, &r->task);
}

/* False if the stream is drained already. Otherwise another thread may have the run at once. */
static bool leave_until_drained(cuda_run *r)
{
    TSAN_RELEASE(r);
    if (!driver.cuStreamAddCallback(r->lane->stream, resume_when_drained, r, 0))
        return true;
    r->drain_result = driver.cuStreamSynchronize(r->lane->stream);
    return false;
}

/* An operator may cost the thread its seat, so what follows is a task of its own. */
static task *call_host(task *t, seat *s)
{
    cuda_run *r = (cuda_run *)t;
    if (call_step_is_builtin(r->w->e, current_step(r)->row->row))
        walk_call(r);
    else if (!seat_run_operator(s, &r->run->job, walk_call, r))
        return t;
    t->run = take_lane;
    return t;
}

static task *advance(task *t, seat *s)
{
    cuda_run *r = (cuda_run *)t;
    gpu_visit visit;
    if (!enter(r, &visit))
        return finish(r, s);
    walk_need need = walk(r);
    bool has_left = need == WALK_DRAIN && leave_until_drained(r);
    gpu_leave(visit);
    if (need == WALK_ENDED)
        return finish(r, s);
    if (need == WALK_CALL) { /* An operator might wait for a run that needs the lane. */
        lane_give(r->lane);
        r->lane = NULL;
        t->run = call_host;
    }
    return has_left ? NULL : t;
}

static void resume_with_lane(void *context, lane *l)
{
    cuda_run *r = context;
    r->lane = l;
    job_resume(&r->run->job, &r->task);
}

/* A run that holds memory already, or an operator's thread, goes before those that do not. */
static task *take_lane(task *t, seat *s)
{
    cuda_run *r = (cuda_run *)t;
    if (r->status)
        return finish(r, s);
    t->run = advance;
    r->waiter = (lane_waiter){.wake = resume_with_lane, .context = r};
    lane *l = lane_take(&r->code->gpu->for_pools, &r->waiter, r->w || r->run->parent_call);
    if (!l)
        return NULL;
    r->lane = l;
    return t;
}

task *cuda_start(weir_run *run, seat *s)
{
    if (driver_is_lost())
        return run->kind->finish(run, s, driver_loss());
    cuda_run *r = malloc(sizeof *r);
    if (!r)
        return run->kind->finish(run, s, status_out_of_memory());
    *r = (cuda_run){.run = run, .code = run->program->cuda};
    return take_lane(&r->task, s);
}
