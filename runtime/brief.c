/* Recognises brief runs by the sizes of their inputs, and does them. With no branch, loop, call or
 * computed size in the program, those sizes fix the work. */
#include "runtime/brief.h"

#include "runtime/base/float_mode.h"
#include "runtime/execute.h"
#include "runtime/launch.h"

enum { BRIEF_NS = 2000, STEP_NS = 10, SCRATCH_BYTES = 4096 };

static uint64_t hash_shapes(const weir_run *run)
{
    uint64_t hash = 1;
    for (weir_tensor *const *input = run->inputs; input < run->outputs; input++)
        for (int axis = 0; axis < (*input)->rank; axis++)
            hash = (hash + (uint64_t)(*input)->dims[axis]) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return hash | 1;
}

static atomic_word *place_of(weir_program *program, uint64_t hash)
{
    return &program->brief_shapes[(hash >> 32) % COUNT_OF(program->brief_shapes)];
}

void brief_consider(const plan_state *plan)
{
    const workspace *w = plan->workspace;
    uint32_t step_count = plan->row->steps.count;
    if (plan->work + (int64_t)step_count * STEP_NS > BRIEF_NS || w->e->rows[FORMAT_PLANS] > 1 ||
        w->e->rows[FORMAT_LAUNCHES] != step_count)
        return;
    for (uint32_t i = 0; i < step_count; i++) {
        const format_launch *launch = launch_of(&plan->steps[i]);
        if (w->registers[launch->scratch_bytes] > SCRATCH_BYTES ||
            !w->registers[launch->bytes]) /* Then there is no estimate. */
            return;
    }
    uint64_t hash = hash_shapes(w->run);
    atomic_word *place = place_of(w->run->program, hash);
    if (sync_load(place) != hash)
        sync_store(place, hash);
}

bool brief_is_known(const weir_run *run)
{
    uint64_t hash = hash_shapes(run);
    return sync_load(place_of(run->program, hash)) == hash;
}

static weir_status run_steps(step_state *step, const step_state *end)
{
    _Alignas(FORMAT_ALIGNMENT) char room[SCRATCH_BYTES];
    block large = {0}; /* only if two hashes collide */
    weir_status status = NULL;
    for (; !status && step < end; step++) {
        status = launch_prepare(step);
        bool fits = step->scratch_bytes <= SCRATCH_BYTES;
        if (!status && !fits)
            status = block_resize(&large, (size_t)step->scratch_bytes, 0);
        if (!status && step->tile_count)
            status = launch_compute(step, fits ? room : large.bytes, 0, step->tile_count);
    }
    if (large.bytes)
        block_free(&large);
    return status;
}

__attribute__((noinline)) static weir_status trace_steps(step_state *step, const step_state *end)
{
    for (; step < end; step++) {
        int64_t start = trace_now();
        weir_status status = run_steps(step, step + 1);
        trace_step(step, start, step->tile_count, -1);
        TRY(status);
    }
    return NULL;
}

weir_status brief_run(weir_run *run)
{
    workspace *w;
    TRY(execute_take_workspace(run, &w));
    weir_status status = execute_prepare(w->plans);
    if (!status) {
        unsigned mode = host_reset_float_mode();
        step_state *first = w->plans->steps, *end = first + w->plans->row->steps.count;
        status = run->is_watched ? trace_steps(first, end) : run_steps(first, end);
        host_restore_float_mode(mode);
    }
    return execute_leave_workspace(w, status);
}
