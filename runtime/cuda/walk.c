/* Walks a run's plans in stages, each of which names the next, so that it can stop after any. */
#include "runtime/base/clock.h"
#include "runtime/cuda/internal.h"
#include "runtime/launch.h"
#include "runtime/operators/step.h"
#include "runtime/sizes.h"

/* A launch blocks its thread if about a thousand are queued. Stopping sooner also lets a loop
 * notice a fault or a cancellation. */
enum { MAX_QUEUED = 512 };

static walk_stage start_step;

static weir_status in_step(const cuda_run *r, weir_status status)
{
    return status ? status_origin(status, r->w->e, current_step(r)->row->origin) : NULL;
}

static weir_status finish_step(cuda_run *r)
{
    r->position++;
    r->next = start_step;
    return NULL;
}

static weir_status enter_plan(cuda_run *r, uint32_t index, step_state *parent)
{
    r->plan = &r->w->plans[index];
    r->plan->parent = parent;
    r->position = 0;
    r->next = start_step;
    bool are_sizes_new;
    return workspace_prepare(r->w, r->plan, &are_sizes_new);
}

static weir_status read_value(cuda_run *r, uint32_t buffer, size_t bytes, walk_stage *then)
{
    buffers_read_value(r, buffer, bytes);
    r->next = then;
    return NULL;
}

/* ---- Binds, branches and loops ------------------------------------------------------------ */

static weir_status finish_bind(cuda_run *r)
{
    r->w->registers[r->w->e->binds[current_step(r)->row->row].result] = r->value;
    return finish_step(r);
}

static weir_status take_branch(cuda_run *r)
{
    step_state *step = current_step(r);
    step->choice = r->value != 0;
    return enter_plan(r, r->w->e->branches[step->row->row].plans[step->choice], step);
}

static weir_status iterate_if_true(cuda_run *r)
{
    step_state *step = current_step(r);
    return r->value ? enter_plan(r, r->w->e->loops[step->row->row].body, step) : finish_step(r);
}

static weir_status continue_loop(cuda_run *r, bool is_first)
{
    workspace *w = r->w;
    const format_loop *loop = &w->e->loops[current_step(r)->row->row];
    int64_t iteration = is_first ? 0 : w->registers[loop->iteration] + 1;
    TRY(in_step(r, workspace_move(w, is_first ? loop->enter : loop->repeat)));
    w->registers[loop->iteration] = iteration;
    r->value = iteration < w->registers[loop->trip_count];
    return r->value && loop->condition != FORMAT_NONE
               ? read_value(r, loop->condition, 1, iterate_if_true)
               : iterate_if_true(r);
}

static weir_status leave_plan(cuda_run *r)
{
    step_state *parent = r->plan->parent;
    if (r->plan->row->next != FORMAT_NONE)
        return enter_plan(r, r->plan->row->next, parent);
    if (!parent) {
        r->next = NULL;
        return buffers_deliver_outputs(r);
    }
    r->plan = parent->plan;
    r->position = (uint32_t)(parent - r->plan->steps);
    if (parent->row->kind == FORMAT_STEP_LOOP)
        return continue_loop(r, false);
    const format_branch *branch = &r->w->e->branches[parent->row->row];
    TRY(in_step(r, workspace_move(r->w, branch->moves[parent->choice])));
    return finish_step(r);
}

/* ---- Calls -------------------------------------------------------------------------------- */

static weir_status finish_call(cuda_run *r)
{
    TRY(in_step(r, buffers_store_results(r, current_step(r)->row->row)));
    return finish_step(r);
}

/* The walk stops before this stage, which makes no call of the driver. */
static weir_status make_call(cuda_run *r)
{
    workspace *w = r->w;
    uint32_t call = current_step(r)->row->row;
    int64_t start = host_nanoseconds();
    void **device_buffers = w->buffers;
    w->buffers = w->cuda->host_buffers;
    weir_status status = call_step_run(w, call);
    w->buffers = device_buffers;
    if (r->run->profile) {
        weir_profile_row *row = &r->run->profile[timing_call_row(w->e, call, ROW_FUNCTION)];
        row->calls++;
        row->nanoseconds += host_nanoseconds() - start;
    }
    r->next = finish_call;
    return in_step(r, status);
}

void walk_call(void *run)
{
    cuda_run *r = run;
    r->status = make_call(r);
}

/* ---- Steps -------------------------------------------------------------------------------- */

static weir_status start_step(cuda_run *r)
{
    if (r->position == r->plan->row->steps.count)
        return leave_plan(r);
    const executable *e = r->w->e;
    const format_step *step = current_step(r)->row;
    switch (step->kind) {
    case FORMAT_STEP_LAUNCH:
        return launches_queue(r);
    case FORMAT_STEP_BIND:
        return read_value(r, e->binds[step->row].buffer, sizeof r->value, finish_bind);
    case FORMAT_STEP_IF:
        return read_value(r, e->branches[step->row].condition, 1, take_branch);
    case FORMAT_STEP_LOOP:
        return continue_loop(r, true);
    default:
        r->next = make_call;
        return in_step(r, buffers_fetch_operands(r, step->row));
    }
}

static weir_status enter_first_plan(cuda_run *r)
{
    return enter_plan(r, 0, NULL);
}

/* ---- Stopping and going on ---------------------------------------------------------------- */

static weir_status explain_fault(const cuda_run *r, const format_fault *fault)
{
    const executable *e = r->w->e;
    if (fault->tag > e->rows[FORMAT_STEPS] || e->steps[fault->tag - 1].kind != FORMAT_STEP_LAUNCH)
        return status_new(WEIR_INTERNAL, "a kernel wrote over the record of faults");
    return launch_fault(&r->w->steps[fault->tag - 1], fault->number, fault->index, fault->size);
}

/* A fault comes before whatever has failed on the host since, which it may have caused. */
static void note_drain(cuda_run *r)
{
    const format_fault *fault = lane_fault(r->lane);
    if (!r->drain_result && r->may_fault && fault->tag) {
        weir_status_free(r->status);
        r->status = explain_fault(r, fault);
        r->w->is_spoilt = true;
    } else if (r->drain_result && !r->status) {
        r->status = status_context(driver_check(r->drain_result, "finish the run"),
                                   "%s is unusable until the process ends, if a kernel crashed",
                                   device_name(r->code->gpu->device));
    }
    if (r->w && r->w->cuda)
        lane_collect(r->lane, r->w->cuda->transfers, r->status ? 0 : r->transfer_count);
    timing_collect(r);
    r->queued = 0;
    r->may_fault = false;
}

static weir_status make_transfers(cuda_run *r, bool *out_must_wait)
{
    size_t staged_bytes = r->lane->staged_bytes;
    TRY(timing_start(r, r->transfer_row));
    weir_status status =
        lane_transfer(r->lane, r->w->cuda->transfers, r->transfer_count, out_must_wait);
    r->queued += r->lane->staged_bytes != staged_bytes;
    TRY(status);
    if (!*out_must_wait)
        r->transfer_count = 0;
    return timing_stop(r);
}

static weir_status go_on(cuda_run *r)
{
    if (sync_load(&r->run->is_cancelled))
        return run_cancellation();
    if (!r->w) {
        r->queued = 1;
        r->next = enter_first_plan;
        TRY(buffers_begin(r));
    }
    for (bool must_wait = false;;) {
        if (r->transfer_count)
            TRY(make_transfers(r, &must_wait));
        if (must_wait || !r->next || r->next == make_call || r->queued >= MAX_QUEUED)
            return NULL;
        r->queued++;
        TRY(r->next(r));
    }
}

static void ask_for_fault(cuda_run *r)
{
    format_fault *fault = lane_fault(r->lane);
    fault->tag = 0;
    cu_result result = driver.cuMemcpyDtoHAsync(fault, gpu_address(r->w->cuda->fault.bytes),
                                                sizeof *fault, r->lane->stream);
    r->w->is_spoilt |= result != 0;
    if (!r->status)
        r->status = driver_check(result, "finish the run");
}

walk_need walk(cuda_run *r)
{
    if (r->queued)
        note_drain(r);
    if (!r->status)
        r->status = lane_prepare(r->lane);
    if (!r->status)
        r->status = go_on(r);
    if (r->may_fault)
        ask_for_fault(r);
    return r->queued ? WALK_DRAIN : r->status || !r->next ? WALK_ENDED : WALK_CALL;
}
