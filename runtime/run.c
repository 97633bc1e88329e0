/* Ends runs, and lets their users wait for them, cancel them and release them. */
#include "runtime/run.h"

#include "runtime/pending.h"

#include <stdlib.h>

void tensors_release(weir_tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        weir_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

void run_count_references(weir_run *run, bool has_user)
{
    run->is_counted = true;
    sync_store(&run->references, 1 + has_user);
}

void run_hold(weir_run *run, weir_pool *pool)
{
    weir_program_retain(run->program);
    run->holds_program = true;
    run->holds_pool = pool != NULL;
    if (pool)
        pool_hold(pool);
}

void run_retain(weir_run *run)
{
    sync_add(&run->references, 1);
}

/* No one else can reach a run that has one reference. Acquire, pairs with the last release. */
static bool is_only_holder(weir_run *run)
{
    return sync_load_acquire(&run->references) == 1;
}

void weir_run_release(weir_run *run)
{
    if (!run || (run->is_counted && !is_only_holder(run) && !sync_count_down(&run->references)))
        return;
    weir_program *program = run->holds_program ? run->program : NULL;
    weir_pool *pool = run->holds_pool ? run->job.pool : NULL;
    tensors_release(run->outputs, run->output_count);
    weir_status_free(run->status);
    run->kind->recycle(run);
    if (pool)
        pool_drop(pool);
    weir_program_release(program);
}

/* ---- Finishing ---------------------------------------------------------------------------- */

/* Each is added to a run's callback_state once, which releases and acquires. Whoever adds the
 * later of SET and ENDED calls the callback. */
enum { CALLBACK_SET = 1, CALLBACK_ENDED = 2, CALLBACK_CLAIM = 4 };

void run_end(weir_run *run, weir_status status)
{
    run->status = status;
    if (status)
        tensors_release(run->outputs, run->output_count);
    backlog_repay(run->debt);
    if (is_only_holder(run) && !sync_load(&run->callback_state) && !run->job.is_sharing)
        return; /* No one can ask any more. */
    run->must_call_back = sync_add(&run->callback_state, CALLBACK_ENDED) & CALLBACK_SET;
    job_finish(&run->job);
}

static void call_back(job *j)
{
    weir_run *run = (weir_run *)j;
    run->callback(run->callback_context, run);
}

void run_close(weir_run *run)
{
    if (run->must_call_back)
        host_code_call_back(call_back, &run->job);
    job_retire(&run->job);
    weir_run_release(run);
}

weir_status weir_run_on_finish(weir_run *run, void (*callback)(void *context, weir_run *run),
                               void *context)
{
    if (!run || !callback)
        return status_new(WEIR_INVALID_ARGUMENT, "the %s is NULL", run ? "callback" : "run");
    if (sync_add(&run->callback_state, CALLBACK_CLAIM) / CALLBACK_CLAIM > 1)
        return status_new(WEIR_INVALID_ARGUMENT, "the run already has a callback");
    run->callback = callback;
    run->callback_context = context;
    bool is_lost = job_is_lost(&run->job);
    if (!is_lost && !(sync_add(&run->callback_state, CALLBACK_SET) & CALLBACK_ENDED))
        return NULL;

    if (!is_lost)
        job_wait_for(&run->job, INT64_MAX); /* Its last thread is about to say so. */
    run_retain(run);
    callback(context, run);
    weir_run_release(run);
    return NULL;
}

void weir_run_cancel(weir_run *run)
{
    if (run)
        sync_store(&run->is_cancelled, true);
}

weir_status run_cancellation(void)
{
    return status_new(WEIR_CANCELLED, "the run was cancelled");
}

/* ---- Waiting ------------------------------------------------------------------------------ */

static weir_status prepare_to_wait(const weir_run *run)
{
    if (job_is_lost(&run->job))
        return job_loss();
    uint64_t call = host_code_operator_call();
    if (call && run->parent_call != call)
        return status_new(WEIR_UNSUPPORTED,
                          "a custom operator may wait only for runs on plain tensors that it "
                          "submitted itself, since any other might be waiting for it");
    return host_code_prepare_to_wait();
}

static weir_status take_result(weir_run *run)
{
    sync_store_release(&run->was_waited, true); /* Passes the outputs on to weir_run_output. */
    return status_copy(run->status);
}

weir_status weir_run_wait(weir_run *run)
{
    if (!job_has_finished(&run->job)) {
        TRY(prepare_to_wait(run));
        int64_t start = trace_clock();
        TRY(job_wait(&run->job));
        trace_since(WEIR_SPAN_WAIT, start, run->job.trace_number);
    }
    return take_result(run);
}

weir_status weir_run_wait_for(weir_run *run, int64_t nanoseconds)
{
    if (job_is_lost(&run->job))
        return job_loss();
    int64_t start = 0;
    if (nanoseconds > 0 && !job_has_finished(&run->job)) {
        TRY(prepare_to_wait(run));
        start = trace_clock();
    }
    bool has_finished = job_wait_for(&run->job, nanoseconds);
    trace_since(WEIR_SPAN_WAIT, start, run->job.trace_number);
    if (!has_finished)
        return status_new(WEIR_TIMED_OUT, "the run did not finish in time");
    return take_result(run);
}

weir_tensor *weir_run_output(const weir_run *run, size_t index)
{
    bool exists = index < run->output_count && sync_load_acquire(&run->was_waited);
    return exists ? run->outputs[index] : NULL;
}

/* ---- Work outside any pool ---------------------------------------------------------------- */

static void free_run(weir_run *run)
{
    free(run);
}

weir_status pending_create(weir_run **out_run)
{
    static const run_kind pending_run = {.recycle = free_run};
    weir_run *run = *out_run = malloc(sizeof *run);
    if (!run)
        return status_out_of_memory();
    *run = (weir_run){.job = JOB(NULL), .kind = &pending_run};
    run_count_references(run, true);
    return NULL;
}

bool pending_is_cancelled(const weir_run *run)
{
    return sync_load(&run->is_cancelled);
}

void pending_finish(weir_run *run, weir_status status)
{
    run_end(run, status);
    run_close(run);
}
