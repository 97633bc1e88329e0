/* Makes workspaces, and gives memory to the buffers in them. */
#include "runtime/workspace.h"

#include "runtime/cuda/hooks.h"
#include "runtime/operators/step.h"
#include "runtime/sizes.h"

#include <stdlib.h>
#include <string.h>

enum { RUNS_PER_TRIM = 64 };

static const _Alignas(FORMAT_ALIGNMENT) char no_bytes[FORMAT_ALIGNMENT];

static void point_at_owned(workspace *w, size_t buffer)
{
    w->buffers[buffer] = w->owned[buffer].bytes ? w->owned[buffer].bytes : w->nothing;
}

static weir_status resize(const workspace *w, block *b, size_t size, size_t kept)
{
    return w->cuda ? cuda_resize(w, b, size, kept) : block_resize(b, size, kept);
}

/* ---- Making ------------------------------------------------------------------------------- */

/* Hands out parts of one allocation. With no memory yet, it only measures them. */
typedef struct {
    char *memory;
    size_t used;
} carver;

static void *carve(carver *c, size_t count, size_t size, size_t alignment)
{
    size_t start = align_up(c->used, alignment);
    c->used = start + count * size;
    return c->memory ? c->memory + start : NULL;
}

#define CARVE_LINES(c, type, count) ((type *)carve(c, count, sizeof(type), CACHE_LINE))
#define CARVE(c, type, count) ((type *)carve(c, count, sizeof(type), _Alignof(type)))

static workspace *lay_out(const executable *e, carver *c)
{
    workspace *place = CARVE_LINES(c, workspace, 1);
    workspace w = {.e = e, .nothing = (void *)no_bytes};
    w.registers = CARVE_LINES(c, int64_t, e->rows[FORMAT_REGISTERS]);
    if (e->rows[FORMAT_PLANS] > 1)
        w.saved_registers = CARVE(c, int64_t, e->rows[FORMAT_REGISTERS]);
    w.buffers = CARVE(c, void *, e->rows[FORMAT_BUFFERS]);
    w.owned = CARVE(c, block, e->rows[FORMAT_BUFFERS]);
    w.outputs = CARVE(c, tensor_cache, e->rows[FORMAT_OUTPUTS]);
    w.calls = CARVE(c, struct call_state *, e->rows[FORMAT_CALLS]);
    w.plans = CARVE_LINES(c, plan_state, e->rows[FORMAT_PLANS]);
    w.steps = CARVE_LINES(c, step_state, e->rows[FORMAT_STEPS]);
    for (size_t i = 0; i < e->rows[FORMAT_STEPS]; i++) {
        if (e->steps[i].kind != FORMAT_STEP_LAUNCH)
            continue;
        const format_launch *launch = &e->launches[e->steps[i].row];
        void **buffers = CARVE_LINES(c, void *, launch->buffers.count);
        int64_t *dims = CARVE(c, int64_t, launch->dims.count);
        if (place)
            w.steps[i] = (step_state){.buffers = buffers, .dims = dims};
    }
    if (place)
        *place = w;
    return place;
}

static bool precedes_next(const executable *e, uint32_t step)
{
    format_range successors = e->steps[step].successors;
    for (uint32_t i = 0; i < successors.count; i++)
        if (e->indices[successors.first + i] == step + 1)
            return true;
    return false;
}

static void set_up_plan(workspace *w, const weir_program *program, size_t index)
{
    const executable *e = w->e;
    const format_plan *row = &e->plans[index];
    plan_state *plan = &w->plans[index];
    *plan = (plan_state){
        .workspace = w, .row = row, .steps = &w->steps[row->steps.first], .is_chain = true};
    for (uint32_t i = 0; i < row->steps.count; i++) {
        step_state *step = &plan->steps[i];
        step->row = &e->steps[row->steps.first + i];
        step->plan = plan;
        step->pending.value = step->row->predecessor_count;
        plan->sink_count += step->row->successors.count == 0;
        bool leads_to_next = precedes_next(e, row->steps.first + i);
        step->is_last = i + 1 == row->steps.count;
        plan->is_chain &= step->is_last || leads_to_next;
        step->leads_only_to_next = leads_to_next && step->row->successors.count == 1 &&
                                   step->row[1].predecessor_count == 1;
        if (step->row->kind == FORMAT_STEP_LAUNCH && !program->cuda) {
            const format_kernel *kernel = &e->kernels[e->launches[step->row->row].kernel];
            step->kernel = (format_kernel_function *)((char *)program->code.bytes + kernel->offset);
        }
    }
}

static workspace *make_workspace(const weir_program *program, const tiled_task *step_task)
{
    const executable *e = &program->e;
    carver c = {0};
    lay_out(e, &c);
    c = (carver){.memory = allocate_lines(c.used)};
    if (!c.memory)
        return NULL;
    workspace *w = lay_out(e, &c);
    for (size_t i = 0; i < e->rows[FORMAT_BUFFERS]; i++) {
        bool is_constant = e->buffers[i].kind == FORMAT_BUFFER_CONSTANT;
        w->buffers[i] = is_constant ? (void *)(e->constants + e->buffers[i].place) : w->nothing;
    }
    for (size_t i = 0; i < e->rows[FORMAT_PLANS]; i++)
        set_up_plan(w, program, i);
    for (size_t i = 0; i < e->rows[FORMAT_STEPS]; i++)
        w->steps[i].tiled = *step_task;
    return w;
}

static void for_each_block(workspace *w, void (*action)(block *b))
{
    for (size_t i = 0; i < w->e->rows[FORMAT_PLANS]; i++)
        action(&w->plans[i].arena);
    for (size_t i = 0; i < w->e->rows[FORMAT_BUFFERS]; i++) {
        if (w->owned[i].bytes) {
            action(&w->owned[i]);
            point_at_owned(w, i);
        }
    }
}

void workspace_free(workspace *w)
{
    if (w->cuda)
        cuda_workspace_free(w);
    for_each_block(w, block_free);
    for (size_t i = 0; i < w->e->rows[FORMAT_OUTPUTS]; i++)
        tensor_cache_clear(&w->outputs[i]);
    for (size_t i = 0; i < w->e->rows[FORMAT_CALLS]; i++)
        call_state_free(w->calls[i]);
    free(w);
}

/* ---- Starting and ending a run ------------------------------------------------------------ */

/* Puts the inputs' sizes in their registers, and says whether those held them already. */
static bool bind_inputs(workspace *w)
{
    const executable *e = w->e;
    bool are_same = true;
    for (size_t i = 0; i < e->rows[FORMAT_INPUTS]; i++) {
        const weir_tensor *tensor = w->run->inputs[i];
        const format_dim *dims = &e->dims[e->inputs[i].dims.first];
        w->buffers[e->inputs[i].buffer] = tensor->data;
        for (int axis = 0; axis < tensor->rank; axis++) {
            are_same &= w->registers[dims[axis].size] == tensor->dims[axis];
            w->registers[dims[axis].size] = tensor->dims[axis];
        }
    }
    return are_same;
}

static void copy_registers(const workspace *w, int64_t *to, const int64_t *from)
{
    if (to && from)
        memcpy(to, from, w->e->rows[FORMAT_REGISTERS] * sizeof *to);
}

weir_status workspace_acquire(weir_run *run, const tiled_task *step_task, workspace **out_workspace)
{
    workspace *w = shelf_take(&run->program->spare_workspaces);
    if (!w)
        w = make_workspace(run->program, step_task);
    if (!w)
        return status_out_of_memory();
    w->run = run;
    sync_store(&w->has_failed, false);
    if (w->is_sized) {
        copy_registers(w, w->registers, w->saved_registers);
        w->is_sized = bind_inputs(w);
    }
    if (!w->is_sized) {
        copy_registers(w, w->registers, w->e->registers);
        bind_inputs(w);
    }
    *out_workspace = w;
    return NULL;
}

void workspace_release(workspace *w)
{
    if (++w->run_count % RUNS_PER_TRIM == 0)
        for_each_block(w, block_trim);
    if (w->is_spoilt || !shelf_put(&w->run->program->spare_workspaces, w))
        workspace_free(w);
}

/* ---- Buffers ------------------------------------------------------------------------------ */

static weir_status resize_owned(workspace *w, uint32_t buffer, int64_t size, size_t kept)
{
    TRY(sizes_check(size, "a buffer's size"));
    weir_status status = resize(w, &w->owned[buffer], (size_t)size, kept);
    point_at_owned(w, buffer);
    return status;
}

static weir_status make_output(workspace *w, size_t index, int64_t bytes)
{
    const executable *e = w->e;
    const format_port *port = &e->outputs[index];
    int64_t dims[WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < port->dims.count; axis++)
        dims[axis] = w->registers[e->dims[port->dims.first + axis].size];

    weir_tensor **tensor = &w->run->outputs[index];
    weir_status status = NULL;
    if (*tensor)
        TRY(signature_check_output_dims(w->run, index, dims));
    else
        status = tensor_cache_take(&w->outputs[index], w->cuda ? cuda_output_lane(w, index) : NULL,
                                   (weir_dtype)port->dtype, (int)port->dims.count, dims, tensor);
    if (!status && (uint64_t)bytes > (*tensor)->byte_count)
        status = status_new(WEIR_INTERNAL, "the buffer is larger than its tensor");
    if (!status && w->cuda)
        status = cuda_place_output(w, index);
    else if (!status)
        w->buffers[port->buffer] = (*tensor)->data;
    return status ? status_context(status, "in output \"%s\"", e->strings + port->name) : NULL;
}

static weir_status place_buffer(workspace *w, const block *arena, uint32_t index)
{
    const format_buffer *buffer = &w->e->buffers[index];
    if (buffer->bytes == FORMAT_NONE)
        return NULL;
    int64_t bytes = w->registers[buffer->bytes];
    if (buffer->kind == FORMAT_BUFFER_OUTPUT)
        return make_output(w, buffer->place, bytes);
    if (buffer->kind == FORMAT_BUFFER_OWNED)
        return resize_owned(w, index, bytes, w->owned[index].size);

    TRY(sizes_check(bytes, "a buffer's size"));
    uint64_t offset = (uint64_t)w->registers[buffer->place];
    if (offset > arena->size || (uint64_t)bytes > arena->size - offset)
        return status_new(WEIR_INTERNAL, "buffer %u lies outside its arena", index);
    w->buffers[index] = arena->bytes + offset;
    return NULL;
}

weir_status workspace_prepare(workspace *w, plan_state *plan, bool *out_are_new)
{
    const format_plan *row = plan->row;
    bool is_first = plan == w->plans;
    *out_are_new = !is_first || !w->is_sized;
    if (*out_are_new)
        TRY(sizes_compute(w->e, row, w->registers));

    TRY(sizes_check(w->registers[row->arena_bytes], "the size of the working memory"));
    TRY(resize(w, &plan->arena, (size_t)w->registers[row->arena_bytes], 0));
    bool has_moved = *out_are_new || plan->arena.bytes != plan->placed_in;
    if (has_moved) {
        plan->placed_in = NULL;
        plan->layout++;
    }
    for (uint32_t i = row->buffers.first; i < row->buffers.first + row->buffers.count; i++)
        if (has_moved || w->e->buffers[i].kind != FORMAT_BUFFER_ARENA)
            TRY(place_buffer(w, &plan->arena, i));
    plan->placed_in = plan->arena.bytes;

    if (is_first && !w->is_sized) {
        copy_registers(w, w->saved_registers, w->registers);
        w->is_sized = true;
    }
    return NULL;
}

/* ---- Moves -------------------------------------------------------------------------------- */

static weir_status copy_after(workspace *w, const format_move *move, size_t kept)
{
    int64_t bytes = w->registers[move->bytes];
    TRY(sizes_check(bytes, "a buffer's size"));
    TRY(resize_owned(w, move->to, (int64_t)kept + bytes, kept));
    char *end = (char *)w->buffers[move->to] + kept;
    if (w->cuda)
        return cuda_copy(w, end, w->buffers[move->from], (size_t)bytes);
    memcpy(end, w->buffers[move->from], (size_t)bytes);
    return NULL;
}

static void swap_owned(workspace *w, uint32_t a, uint32_t b)
{
    block was_a = w->owned[a];
    w->owned[a] = w->owned[b];
    w->owned[b] = was_a;
    point_at_owned(w, a);
    point_at_owned(w, b);
}

weir_status workspace_move(workspace *w, format_range moves)
{
    for (uint32_t i = 0; i < moves.count; i++) {
        const format_move *move = &w->e->moves[moves.first + i];
        switch ((format_move_kind)move->kind) {
        case FORMAT_MOVE_REGISTER:
            w->registers[move->to] = w->registers[move->from];
            break;
        case FORMAT_MOVE_COPY:
            TRY(copy_after(w, move, 0));
            break;
        case FORMAT_MOVE_SWAP:
            swap_owned(w, move->from, move->to);
            break;
        case FORMAT_MOVE_CLEAR:
            w->owned[move->to].size = 0;
            break;
        case FORMAT_MOVE_APPEND:
            TRY(copy_after(w, move, w->owned[move->to].size));
            break;
        }
    }
    return NULL;
}
