/* Runs plans and their steps as tasks.
 *
 * Each function returns the task that its thread should go on with, so nothing waits and nothing
 * recurses. A run cannot end while a thread holds one of its tasks, but may at any moment after
 * the thread has passed its last one on.
 *
 * A failure skips only the steps after it in the plan's order, and the earliest one is reported.
 * That is the error that a single thread would meet, whatever the schedule. */
#include "runtime/execute.h"

#include "runtime/base/clock.h"
#include "runtime/brief.h"
#include "runtime/cuda/hooks.h"
#include "runtime/launch.h"
#include "runtime/operators/step.h"
#include "runtime/sizes.h"

#include <string.h>

enum {
    SUB_PLAN_NS = 20000,        /* a guess, since its sizes are not known until it starts */
    CANCELLATION_NS = 20000000, /* of a launch's work, between looks at whether to stop */
    BURST_STEPS = 32,           /* after these, a guest may see that its own job has finished */
};

static task *start_plan(task *t, seat *s);
static task *end_plan(task *t, seat *s);

static task *plan_task(plan_state *plan, task *(*run)(task *t, seat *s))
{
    plan->task.run = run;
    return &plan->task;
}

static task *enter_plan(workspace *w, uint32_t index, step_state *parent)
{
    w->plans[index].parent = parent;
    return plan_task(&w->plans[index], start_plan);
}

/* ---- Dependencies ------------------------------------------------------------------------- */

static uint64_t position(const step_state *step)
{
    return (uint64_t)(step - step->plan->steps);
}

/* A predecessor's failure is ordered before this by the counters. Any other may be missed, which
 * only wastes work. */
static bool follows_failure(const step_state *step)
{
    return position(step) > sync_load(&step->plan->first_failed);
}

static bool is_cancelled(const step_state *step)
{
    return sync_load(&step->plan->workspace->run->is_cancelled);
}

static void record_failure(step_state *step, weir_status failure)
{
    step->failure = failure;
    atomic_word *first = &step->plan->first_failed;
    for (uint64_t old; (old = sync_load(first)) > position(step);)
        sync_replace(first, old, position(step));
    sync_store(&step->plan->workspace->has_failed, true);
}

/* Marks one predecessor as finished. True for the last, which may then read what they all wrote. */
static bool arrive(step_state *step)
{
    uint32_t count = step->row->predecessor_count;
    if (count == 1)
        return true;
    if (!sync_count_down(&step->pending))
        return false;
    sync_store(&step->pending, count);
    return true;
}

/* Keeps `ready` for this thread, and offers the step that was kept before. */
static task *keep(seat *s, task *kept, step_state *ready)
{
    if (kept) {
        effort cost = {.offered = ((step_state *)kept)->work, .expected = ready->plan->work};
        seat_push(s, &ready->plan->workspace->run->job, kept, cost);
    }
    return &ready->tiled.task;
}

static task *finish_step(step_state *step, seat *s, weir_status status)
{
    plan_state *plan = step->plan;
    if (status)
        record_failure(step, status);
    if (plan->is_in_order)
        return status || step->is_last ? plan_task(plan, end_plan) : &step[1].tiled.task;

    /* Every step leads to a sink, so only those need to be counted. */
    uint32_t count = step->row->successors.count;
    if (count == 0)
        return sync_count_down(&plan->pending_sinks) ? plan_task(plan, end_plan) : NULL;

    /* Backwards, so that this thread meets the steps in the plan's order. */
    const uint32_t *successors = &plan->workspace->e->indices[step->row->successors.first];
    step_state *steps = plan->workspace->steps;
    task *next = NULL;
    while (count-- > 0) {
        step_state *successor = &steps[successors[count]];
        if (arrive(successor))
            next = keep(s, next, successor);
    }
    return next;
}

/* For a failure of the step itself, rather than of a step inside it. */
static task *finish_with_origin(step_state *step, seat *s, weir_status status)
{
    if (status)
        status = status_origin(status, step->plan->workspace->e, step->row->origin);
    return finish_step(step, s, status);
}

/* ---- Launches ----------------------------------------------------------------------------- */

static weir_status call_kernel(const step_state *step, seat *s, int64_t first_tile,
                               int64_t end_tile)
{
    void *scratch;
    weir_status status = seat_scratch(s, (size_t)step->scratch_bytes, &scratch);
    return status ? status_origin(status, step->plan->workspace->e, step->row->origin)
                  : launch_compute(step, scratch, first_tile, end_tile);
}

static weir_status compute_tiles(tiled_task *t, seat *s, int64_t first_tile, int64_t end_tile)
{
    const step_state *step = (step_state *)t;
    if (step->work <= CANCELLATION_NS)
        return call_kernel(step, s, first_tile, end_tile);

    int64_t stride = ceil_div(step->tile_count, step->work / CANCELLATION_NS);
    for (int64_t tile = first_tile; tile < end_tile; tile += stride) {
        if (is_cancelled(step))
            return run_cancellation();
        TRY(call_kernel(step, s, tile, min_i64(tile + stride, end_tile)));
    }
    return NULL;
}

static task *finish_launch(tiled_task *t, seat *s, weir_status status)
{
    step_state *step = (step_state *)t;
    if (step->plan->workspace->run->profile)
        launch_add_to_profile(step);
    return finish_step(step, s, status);
}

/* The launch that alone can follow `step`, if it is light and the run is going well. */
static step_state *light_follower(step_state *step, const plan_state *plan, workspace *w)
{
    step_state *next = step + 1;
    bool follows = plan->is_in_order ? !step->is_last : step->leads_only_to_next;
    if (!follows || !next->kernel || next->work >= WORTH_SHARING_NS)
        return NULL;
    return sync_load(&w->has_failed) || sync_load(&w->run->is_cancelled) ? NULL : next;
}

/* Computes a light launch and its light followers, since returning to the pool after each would
 * cost more than they do. */
static task *run_burst(step_state *step, seat *s)
{
    const plan_state *plan = step->plan;
    workspace *w = plan->workspace;
    void *scratch = NULL;
    int64_t room = -1;
    for (int left = BURST_STEPS;; left--) {
        weir_status status = launch_prepare(step);
        if (!status && step->scratch_bytes > room) {
            room = step->scratch_bytes;
            status = seat_scratch(s, (size_t)room, &scratch);
            if (status)
                return finish_with_origin(step, s, status);
        }
        if (!status && step->tile_count)
            status = launch_compute(step, scratch, 0, step->tile_count);
        step_state *next = status || left == 1 ? NULL : light_follower(step, plan, w);
        if (!next)
            return finish_step(step, s, status);
        step = next;
    }
}

static task *start_launch(step_state *step, seat *s)
{
    weir_run *run = step->plan->workspace->run;
    if (step->work < WORTH_SHARING_NS && !run->is_watched)
        return run_burst(step, s);
    weir_status status = launch_prepare(step);
    if (status)
        return finish_step(step, s, status);
    if (run->profile)
        step->started_at = host_nanoseconds();
    return tiles_run(s, &run->job, &step->tiled, step->tile_count, launch_effort(step));
}

/* ---- Calls -------------------------------------------------------------------------------- */

static task *start_step(task *t, seat *s);

static void run_call(void *context)
{
    step_state *step = context;
    workspace *w = step->plan->workspace;
    int64_t start = w->run->profile ? host_nanoseconds() : 0;
    int64_t traced_start = w->run->job.trace_number ? trace_now() : 0;
    step->failure = call_step_run(w, step->row->row);
    if (traced_start)
        trace_step(step, traced_start, -1, -1);
    if (w->run->profile) {
        weir_profile_row *row = &w->run->profile[w->e->rows[FORMAT_LAUNCHES] + step->row->row];
        row->calls++;
        row->nanoseconds += host_nanoseconds() - start;
    }
}

static task *end_call(task *t, seat *s)
{
    step_state *step = (step_state *)t;
    t->run = start_step;
    weir_status status = step->failure;
    step->failure = NULL;
    return finish_with_origin(step, s, status);
}

/* A user's operator may cost the thread its seat, so what follows is a task of its own. */
static task *start_call(step_state *step, seat *s)
{
    const workspace *w = step->plan->workspace;
    task *t = &step->tiled.task;
    if (call_step_is_builtin(w->e, step->row->row))
        run_call(step);
    else if (!seat_run_operator(s, &w->run->job, run_call, step))
        return t;
    t->run = end_call;
    return t;
}

/* ---- Binds, branches and loops ------------------------------------------------------------ */

static task *start_bind(step_state *step, seat *s)
{
    workspace *w = step->plan->workspace;
    const format_bind *bind = &w->e->binds[step->row->row];
    memcpy(&w->registers[bind->result], w->buffers[bind->buffer], sizeof(int64_t));
    return finish_step(step, s, NULL);
}

static bool read_bool(const workspace *w, uint32_t buffer)
{
    return *(const uint8_t *)w->buffers[buffer] != 0;
}

static task *start_branch(step_state *step)
{
    workspace *w = step->plan->workspace;
    const format_branch *branch = &w->e->branches[step->row->row];
    step->choice = read_bool(w, branch->condition);
    return enter_plan(w, branch->plans[step->choice], step);
}

/* A loop may be endless for inputs that an earlier step rejects, so it must notice that. */
static bool is_pointless(const step_state *step)
{
    if (!sync_load(&step->plan->workspace->has_failed))
        return false;
    while (step && !follows_failure(step))
        step = step->plan->parent;
    return step != NULL;
}

static task *continue_loop(step_state *step, seat *s, format_range moves, int64_t iteration)
{
    workspace *w = step->plan->workspace;
    const format_loop *loop = &w->e->loops[step->row->row];
    if (is_cancelled(step))
        return finish_step(step, s, run_cancellation());
    weir_status status = workspace_move(w, moves);
    w->registers[loop->iteration] = iteration;
    if (!status && is_pointless(step)) /* The earlier failure is the one that is reported. */
        status = status_new(WEIR_INTERNAL, "the loop was abandoned");
    if (status || iteration >= w->registers[loop->trip_count] ||
        (loop->condition != FORMAT_NONE && !read_bool(w, loop->condition)))
        return finish_with_origin(step, s, status);
    return enter_plan(w, loop->body, step);
}

/* Goes on with a branch or loop whose plans have ended with `status`. */
static task *resume_step(step_state *step, seat *s, weir_status status)
{
    workspace *w = step->plan->workspace;
    if (status)
        return finish_step(step, s, status);
    if (step->row->kind == FORMAT_STEP_IF) {
        const format_branch *branch = &w->e->branches[step->row->row];
        return finish_with_origin(step, s, workspace_move(w, branch->moves[step->choice]));
    }
    const format_loop *loop = &w->e->loops[step->row->row];
    return continue_loop(step, s, loop->repeat, w->registers[loop->iteration] + 1);
}

static task *start_step(task *t, seat *s)
{
    step_state *step = (step_state *)t;
    if (follows_failure(step))
        return finish_step(step, s, NULL);
    if (is_cancelled(step))
        return finish_step(step, s, run_cancellation());
    switch (step->row->kind) {
    case FORMAT_STEP_LAUNCH:
        return start_launch(step, s);
    case FORMAT_STEP_BIND:
        return start_bind(step, s);
    case FORMAT_STEP_IF:
        return start_branch(step);
    case FORMAT_STEP_CALL:
        return start_call(step, s);
    default:
        break;
    }
    return continue_loop(step, s, step->plan->workspace->e->loops[step->row->row].enter, 0);
}

/* ---- Plans -------------------------------------------------------------------------------- */

static int64_t estimate_step(const workspace *w, const step_state *step)
{
    if (step->row->kind == FORMAT_STEP_CALL)
        return call_step_estimate(w, step->row->row);
    if (step->row->kind != FORMAT_STEP_LAUNCH)
        return step->row->kind == FORMAT_STEP_BIND ? 0 : SUB_PLAN_NS;
    return launch_estimate(step);
}

static void estimate_plan(plan_state *plan)
{
    int64_t total = 0, largest = 0;
    for (uint32_t i = 0; i < plan->row->steps.count; i++) {
        int64_t work = estimate_step(plan->workspace, &plan->steps[i]);
        STORE_IF_CHANGED(plan->steps[i].work, work);
        total += work;
        largest = max_i64(largest, work);
    }
    plan->work = total;
    plan->is_wide = !plan->is_chain && total - largest >= WORTH_SHARING_NS;
}

static task *leave_plan(const plan_state *plan, seat *s, weir_status status)
{
    workspace *w = plan->workspace;
    if (!status && plan->row->next != FORMAT_NONE)
        return enter_plan(w, plan->row->next, plan->parent);
    if (plan->parent)
        return resume_step(plan->parent, s, status);
    weir_run *run = w->run;
    return run->kind->finish(run, s, execute_leave_workspace(w, status));
}

weir_status execute_prepare(plan_state *plan)
{
    bool are_sizes_new;
    TRY(workspace_prepare(plan->workspace, plan, &are_sizes_new));
    if (are_sizes_new)
        estimate_plan(plan);
    return NULL;
}

static task *start_plan(task *t, seat *s)
{
    plan_state *plan = (plan_state *)t;
    workspace *w = plan->workspace;
    weir_status status = execute_prepare(plan);
    if (status || plan->row->steps.count == 0)
        return leave_plan(plan, s, status);
    brief_consider(plan);

    sync_store(&plan->first_failed, UINT64_MAX);
    plan->is_in_order = !plan->is_wide || weir_pool_thread_count(w->run->job.pool) == 1;
    if (plan->is_in_order)
        return &plan->steps[0].tiled.task;

    sync_store(&plan->pending_sinks, plan->sink_count);
    task *next = NULL;
    for (uint32_t i = plan->row->steps.count; i-- > 0;)
        if (plan->steps[i].row->predecessor_count == 0)
            next = keep(s, next, &plan->steps[i]);
    return next;
}

static task *end_plan(task *t, seat *s)
{
    plan_state *plan = (plan_state *)t;
    weir_status status = NULL;
    for (uint64_t i = sync_load(&plan->first_failed); i < plan->row->steps.count; i++) {
        if (status)
            weir_status_free(plan->steps[i].failure);
        else
            status = plan->steps[i].failure;
        plan->steps[i].failure = NULL;
    }
    return leave_plan(plan, s, status);
}

weir_status execute_take_workspace(weir_run *run, workspace **out_workspace)
{
    static const tiled_task step_task = {{.run = start_step}, compute_tiles, finish_launch};
    if (run->job.trace_number)
        trace_run_start(run);
    return workspace_acquire(run, &step_task, out_workspace);
}

weir_status execute_leave_workspace(workspace *w, weir_status status)
{
    if (!status && w->run->kind->commit)
        status = w->run->kind->commit(w->run, w->outputs);
    if (w->run->job.trace_number)
        trace_run_end(w->run);
    workspace_release(w);
    return status;
}

task *execute_run(task *start, seat *s)
{
    weir_run *run = (weir_run *)start;
    if (run->program->cuda)
        return cuda_start(run, s);
    workspace *w = NULL;
    weir_status status =
        sync_load(&run->is_cancelled) ? run_cancellation() : execute_take_workspace(run, &w);
    return status ? run->kind->finish(run, s, status) : enter_plan(w, 0, NULL);
}
