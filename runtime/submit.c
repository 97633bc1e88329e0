/* Starts runs of a program on plain tensors, and recycles them. */
#include "runtime/brief.h"
#include "runtime/cuda/hooks.h"
#include "runtime/execute.h"
#include "runtime/trace/profile.h"

#include <stdlib.h>

static task *finish_submitted(weir_run *run, seat *s, weir_status status)
{
    (void)s;
    tensors_release(run->inputs, weir_program_input_count(run->program));
    run_end(run, status);
    run_close(run);
    return NULL;
}

/* A call borrows all that it can from its caller, who usually is the thread that finishes it. */
static task *finish_call(weir_run *run, seat *s, weir_status status)
{
    run->status = status;
    if (seat_awaits(s, &run->job)) {
        job_finish(&run->job);
        job_retire(&run->job);
    } else {
        run_count_references(run, true);
        run_hold(run, NULL);
        job_finish(&run->job);
        run_close(run);
    }
    return NULL;
}

static void shelve(weir_run *run)
{
    if (!shelf_put(&run->program->spare_runs, run))
        free(run);
}

static const run_kind submitted_run = {.finish = finish_submitted, .recycle = shelve};
static const run_kind called_run = {.finish = finish_call, .recycle = shelve};

/* After its tensors, a run has room for a number for each of them. */
static weir_status retain_outputs(weir_run *run, weir_tensor *const *outputs)
{
    size_t count = run->output_count;
    for (size_t i = 0; i < count; i++) {
        run->outputs[i] = outputs[i];
        if (outputs[i])
            weir_tensor_retain(outputs[i]);
    }
    return signature_check_outputs(run, (size_t *)(run->outputs + count));
}

/* The run has one reference, and borrows everything but `outputs`, which may be NULL. */
static weir_status make_run(const run_kind *kind, weir_pool **pool, weir_program *program,
                            weir_tensor *const *inputs, size_t input_count,
                            weir_tensor *const *outputs, weir_run **out_run)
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
    weir_tensor **tensors = (weir_tensor **)(run + 1);
    *run = (weir_run){.job = JOB(execute_run),
                      .kind = kind,
                      .program = program,
                      .inputs = tensors,
                      .outputs = tensors + input_count,
                      .output_count = tensor_count - input_count};
    for (size_t i = 0; i < input_count; i++)
        run->inputs[i] = inputs[i];
    weir_status status = outputs ? retain_outputs(run, outputs) : NULL;
    if (status)
        weir_run_release(run);
    else
        *out_run = run;
    return status;
}

/* ---- Submitting --------------------------------------------------------------------------- */

static weir_status submit(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                          size_t input_count, weir_tensor *const *outputs, weir_run **out_run)
{
    int64_t start = trace_clock();
    backlog *b;
    TRY(backlog_enter(-1, &b));
    TRY(make_run(&submitted_run, &pool, program, inputs, input_count, outputs, out_run));
    weir_run *run = *out_run;
    size_t bytes = 0;
    for (size_t i = 0; i < input_count; i++) {
        weir_tensor_retain(inputs[i]);
        bytes += inputs[i]->byte_count;
    }
    run->debt = backlog_charge(b, bytes, weir_pool_thread_count(pool));
    run->parent_call = host_code_operator_call();
    run_count_references(run, true);
    run_hold(run, pool);
    uint32_t number = start ? trace_admit(run) : 0;
    pool_submit(pool, &run->job);
    trace_since(WEIR_SPAN_SUBMIT, start, number);
    return NULL;
}

weir_status check_output_array(const weir_program *program, const void *outputs, size_t count)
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

/* ---- Calling ------------------------------------------------------------------------------ */

static inline weir_status see_call_through(weir_pool *pool, weir_run *run)
{
    return run->program->cuda                     ? cuda_call(pool, run)
           : !run->profile && brief_is_known(run) ? brief_run(run)
                                                  : pool_call(pool, &run->job);
}

__attribute__((noinline)) static weir_status trace_call(weir_pool *pool, weir_run *run)
{
    uint32_t number = trace_admit(run);
    int64_t start = run->traced_at;
    weir_status status = see_call_through(pool, run);
    trace_span(WEIR_SPAN_CALL, start, number);
    return status;
}

/* On success, stores in `out_outputs` those that were not `given`. Either may be NULL, and so may
 * `profile`. */
static weir_status call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                        size_t input_count, weir_tensor *const *given, weir_tensor **out_outputs,
                        weir_profile_row *profile)
{
    weir_run *run = NULL;
    TRY(make_run(&called_run, &pool, program, inputs, input_count, given, &run));
    run->profile = profile;
    run->is_watched = profile != NULL;
    weir_status status = trace_is_on() ? trace_call(pool, run) : see_call_through(pool, run);
    if (!status) {
        status = run->status;
        run->status = NULL;
    }
    for (size_t i = 0; i < run->output_count; i++) {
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

weir_status weir_profile_call(weir_pool *pool, weir_profile *profile, weir_tensor *const *inputs,
                              size_t input_count)
{
    if (!profile)
        return status_new(WEIR_INVALID_ARGUMENT, "the profile is NULL");
    return call(pool, profile->program, inputs, input_count, NULL, NULL, profile->rows);
}
