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

/* The run borrows everything, and has one reference. */
static weir_status make_run(weir_pool **pool, weir_program *program, weir_tensor *const *inputs,
                            size_t input_count, weir_run **out_run)
{
    if (!program)
        return status_new(WEIR_INVALID_ARGUMENT, "the program is NULL");
    TRY(signature_check(program, inputs, input_count));
    TRY(pool_resolve(pool));

    size_t tensor_count = input_count + weir_program_output_count(program);
    weir_run *run = shelf_take(&program->spare_runs);
    if (!run)
        run = allocate_lines(sizeof *run + tensor_count * sizeof(weir_tensor *));
    if (!run)
        return status_out_of_memory();
    *run = (weir_run){.job.start.run = execute_run,
                      .program = program,
                      .references = {1},
                      .outputs = run->inputs + input_count};
    for (size_t i = 0; i < input_count; i++)
        run->inputs[i] = inputs[i];
    *out_run = run;
    return NULL;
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

void run_finish(weir_run *run, const seat *s, weir_status status)
{
    run->status = status;
    if (status)
        release_tensors(run->outputs, weir_program_output_count(run->program));
    if (!run->is_call)
        release_tensors(run->inputs, weir_program_input_count(run->program));
    else if (!seat_awaits(s, &run->job))
        share_run(run, run->job.pool);

    bool is_shared = run->is_shared;
    job_finish(&run->job);
    if (is_shared)
        weir_run_release(run);
}

weir_status weir_submit(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                        size_t input_count, weir_run **out_run)
{
    *out_run = NULL;
    TRY(make_run(&pool, program, inputs, input_count, out_run));
    for (size_t i = 0; i < input_count; i++)
        weir_tensor_retain(inputs[i]);
    share_run(*out_run, pool);
    pool_submit(pool, &(*out_run)->job);
    return NULL;
}

weir_status weir_run_wait(weir_run *run)
{
    if (!job_wait(&run->job))
        return status_new(WEIR_UNSUPPORTED,
                          "the run was in flight when the process forked; submit it again");
    sync_store_release(&run->was_waited, true); /* Passes the outputs on to weir_run_output. */
    return status_copy(run->status);
}

weir_tensor *weir_run_output(const weir_run *run, size_t index)
{
    bool exists = index < weir_program_output_count(run->program);
    return exists && sync_load_acquire(&run->was_waited) ? run->outputs[index] : NULL;
}

/* `out_outputs` and `profile` may each be NULL. */
static weir_status call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                        size_t input_count, weir_tensor **out_outputs, profile_row *profile)
{
    weir_run *run = NULL;
    TRY(make_run(&pool, program, inputs, input_count, &run));
    run->is_call = true;
    run->profile = profile;
    pool_call(pool, &run->job);

    weir_status status = run->status;
    run->status = NULL;
    for (size_t i = 0; out_outputs && i < weir_program_output_count(program); i++) {
        out_outputs[i] = run->outputs[i];
        run->outputs[i] = NULL;
    }
    weir_run_release(run);
    return status;
}

weir_status weir_call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                      size_t input_count, weir_tensor **out_outputs, size_t output_count)
{
    /* The outputs are written last, so that a caller may pass one array as both. */
    size_t wanted = program ? weir_program_output_count(program) : output_count;
    weir_status status;
    if (output_count != wanted)
        status = status_new(WEIR_INVALID_ARGUMENT, "the program gives %zu output%s, not %zu",
                            wanted, wanted == 1 ? "" : "s", output_count);
    else if (output_count && !out_outputs)
        status = status_new(WEIR_INVALID_ARGUMENT, "the array for the outputs is NULL");
    else
        status = call(pool, program, inputs, input_count, out_outputs, NULL);
    for (size_t i = 0; status && out_outputs && i < output_count; i++)
        out_outputs[i] = NULL;
    return status;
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
    return call(pool, program, inputs, input_count, NULL, rows);
}
