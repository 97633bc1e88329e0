/* Submits runs, waits for them, and recycles them. */
#include "runtime/block.h"
#include "runtime/loaded.h"

#include <stdlib.h>

static void release_tensors(weir_tensor **tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        weir_tensor_release(tensors[i]);
        tensors[i] = NULL;
    }
}

/* After its tensors, a run has room for a number for each of them. */
static weir_status retain_outputs(weir_run *run, weir_tensor *const *outputs)
{
    size_t count = weir_program_output_count(run->program);
    for (size_t i = 0; i < count; i++) {
        run->outputs[i] = outputs[i];
        if (outputs[i])
            weir_tensor_retain(outputs[i]);
    }
    return signature_check_outputs(run, (size_t *)(run->outputs + count));
}

/* The run has one reference, and borrows everything but `outputs`, which may be NULL. */
static weir_status make_run(weir_pool **pool, weir_program *program, weir_tensor *const *inputs,
                            size_t input_count, weir_tensor *const *outputs, weir_run **out_run)
{
    if (!program)
        return status_new(WEIR_INVALID_ARGUMENT, "the program is NULL");
    TRY(signature_check(program, inputs, input_count));
    TRY(pool_resolve(pool));

    size_t tensor_count = input_count + weir_program_output_count(program);
    weir_run *run = shelf_take(&program->spare_runs);
    if (!run)
        run = allocate_lines(sizeof *run + tensor_count * (sizeof(weir_tensor *) + sizeof(size_t)));
    if (!run)
        return status_out_of_memory();
    *run = (weir_run){.job.start.run = execute_run,
                      .program = program,
                      .references = {1},
                      .outputs = run->inputs + input_count};
    for (size_t i = 0; i < input_count; i++)
        run->inputs[i] = inputs[i];
    weir_status status = outputs ? retain_outputs(run, outputs) : NULL;
    if (status)
        weir_run_release(run);
    else
        *out_run = run;
    return status;
}

/* Gives the run a second reference, for the thread that will finish it. Since that one may be the
 * last, the run can no longer rely on its caller for the program and the pool. */
static void share_run(weir_run *run, weir_pool *pool)
{
    weir_program_retain(run->program);
    pool_hold(pool);
    run->is_shared = true;
    sync_store(&run->references, 2);
}

void weir_run_release(weir_run *run)
{
    if (!run || (run->is_shared && !sync_count_down(&run->references)))
        return;
    weir_program *program = run->program;
    weir_pool *pool = run->job.pool;
    bool was_shared = run->is_shared;
    release_tensors(run->outputs, weir_program_output_count(program));
    weir_status_free(run->status);
    if (!shelf_put(&program->spare_runs, run))
        free(run);
    if (was_shared) {
        pool_drop(pool);
        weir_program_release(program);
    }
}

/* ---- Finishing ---------------------------------------------------------------------------- */

/* Each is added to a run's callback_state once, which releases and acquires. Whoever adds the
 * later of SET and ENDED calls the callback. */
enum { CALLBACK_SET = 1, CALLBACK_ENDED = 2, CALLBACK_CLAIM = 4 };

/* The pool in which this thread holds a seat while it runs a callback. */
static _Thread_local const weir_pool *pool_of_callback;

static void call_back(job *j)
{
    weir_run *run = (weir_run *)j;
    const weir_pool *outer = pool_of_callback;
    pool_of_callback = j->pool;
    run->callback(run->callback_context, run);
    pool_of_callback = outer;
}

void run_finish(weir_run *run, const seat *s, weir_status status)
{
    run->status = status;
    if (status)
        release_tensors(run->outputs, weir_program_output_count(run->program));
    bool has_callback = false;
    if (!run->is_call) {
        release_tensors(run->inputs, weir_program_input_count(run->program));
        has_callback = sync_add(&run->callback_state, CALLBACK_ENDED) & CALLBACK_SET;
    } else if (!seat_awaits(s, &run->job)) {
        share_run(run, run->job.pool);
    }

    bool is_shared = run->is_shared;
    job_finish(&run->job, has_callback ? call_back : NULL);
    if (is_shared)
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
    sync_add(&run->references, 1);
    callback(context, run);
    weir_run_release(run);
    return NULL;
}

/* ---- Submitting and waiting --------------------------------------------------------------- */

static weir_status submit(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                          size_t input_count, weir_tensor *const *outputs, weir_run **out_run)
{
    TRY(make_run(&pool, program, inputs, input_count, outputs, out_run));
    for (size_t i = 0; i < input_count; i++)
        weir_tensor_retain(inputs[i]);
    share_run(*out_run, pool);
    pool_submit(pool, &(*out_run)->job);
    return NULL;
}

static weir_status check_output_array(const weir_program *program, weir_tensor *const *outputs,
                                      size_t count)
{
    size_t wanted = program ? weir_program_output_count(program) : count;
    if (count != wanted)
        return status_new(WEIR_INVALID_ARGUMENT, "the program gives %zu output%s, not %zu", wanted,
                          wanted == 1 ? "" : "s", count);
    if (count && !outputs)
        return status_new(WEIR_INVALID_ARGUMENT, "the array for the outputs is NULL");
    return NULL;
}

weir_status weir_submit(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                        size_t input_count, weir_run **out_run)
{
    *out_run = NULL;
    return submit(pool, program, inputs, input_count, NULL, out_run);
}

weir_status weir_submit_into(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                             size_t input_count, weir_tensor *const *outputs, size_t output_count,
                             weir_run **out_run)
{
    *out_run = NULL;
    TRY(check_output_array(program, outputs, output_count));
    return submit(pool, program, inputs, input_count, outputs, out_run);
}

/* Every thread of a pool might be in a callback, and then none would do the awaited work. */
static weir_status check_may_wait(const weir_pool *pool)
{
    if (pool != pool_of_callback)
        return NULL;
    return status_new(WEIR_UNSUPPORTED, "a completion callback cannot wait for a run in its own "
                                        "pool; submit the run, and give it a callback");
}

static weir_status check_not_lost(const weir_run *run)
{
    if (!job_is_lost(&run->job))
        return NULL;
    return status_new(WEIR_UNSUPPORTED,
                      "the run was in flight when the process forked; submit it again");
}

static weir_status take_result(weir_run *run)
{
    sync_store_release(&run->was_waited, true); /* Passes the outputs on to weir_run_output. */
    return status_copy(run->status);
}

weir_status weir_run_wait(weir_run *run)
{
    if (!job_has_finished(&run->job)) {
        TRY(check_not_lost(run));
        TRY(check_may_wait(run->job.pool));
        job_wait(&run->job);
    }
    return take_result(run);
}

weir_status weir_run_wait_for(weir_run *run, int64_t nanoseconds)
{
    TRY(check_not_lost(run));
    if (!job_wait_for(&run->job, nanoseconds))
        return status_new(WEIR_TIMED_OUT, "the run did not finish in time");
    return take_result(run);
}

weir_tensor *weir_run_output(const weir_run *run, size_t index)
{
    bool exists = index < weir_program_output_count(run->program);
    return exists && sync_load_acquire(&run->was_waited) ? run->outputs[index] : NULL;
}

/* ---- Calling ------------------------------------------------------------------------------ */

/* On success, stores in `out_outputs` those that were not `given`. Either may be NULL, and so may
 * `profile`. */
static weir_status call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                        size_t input_count, weir_tensor *const *given, weir_tensor **out_outputs,
                        profile_row *profile)
{
    weir_run *run = NULL;
    TRY(make_run(&pool, program, inputs, input_count, given, &run));
    run->is_call = true;
    run->profile = profile;
    run->status = check_may_wait(pool);
    if (!run->status)
        pool_call(pool, &run->job);

    weir_status status = run->status;
    run->status = NULL;
    for (size_t i = 0; i < weir_program_output_count(program); i++) {
        if (!status && out_outputs && !(given && given[i]))
            out_outputs[i] = run->outputs[i];
        else
            weir_tensor_release(run->outputs[i]);
        run->outputs[i] = NULL;
    }
    weir_run_release(run);
    return status;
}

weir_status weir_call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                      size_t input_count, weir_tensor **out_outputs, size_t output_count)
{
    /* The outputs are written last, so that a caller may pass one array as both. */
    weir_status status = check_output_array(program, out_outputs, output_count);
    if (!status)
        status = call(pool, program, inputs, input_count, NULL, out_outputs, NULL);
    for (size_t i = 0; status && out_outputs && i < output_count; i++)
        out_outputs[i] = NULL;
    return status;
}

weir_status weir_call_into(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                           size_t input_count, weir_tensor **outputs, size_t output_count)
{
    TRY(check_output_array(program, outputs, output_count));
    return call(pool, program, inputs, input_count, outputs, outputs, NULL);
}

size_t profile_row_count(const weir_program *program)
{
    return program->e.rows[FORMAT_LAUNCHES];
}

weir_status profile_call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                         size_t input_count, profile_row *rows)
{
    const executable *e = &program->e;
    for (size_t i = 0; i < e->rows[FORMAT_STEPS]; i++) {
        const format_step *step = &e->steps[i];
        if (step->kind == FORMAT_STEP_LAUNCH) {
            rows[step->row].kernel = e->strings + e->kernels[e->launches[step->row].kernel].name;
            rows[step->row].origin = e->strings + step->origin;
        }
    }
    return call(pool, program, inputs, input_count, NULL, NULL, rows);
}
