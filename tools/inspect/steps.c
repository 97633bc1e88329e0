/* Reads the steps, kernels and buffers out of an executable's tables, by running its arithmetic of
 * sizes as a run would, though with no data. */
#include "runtime/sizes.h"
#include "tools/inspect/inspection.h"

#include <stdio.h>

typedef struct reader {
    weir_inspection *in;
    const executable *e;
    int64_t *registers;
    bool *is_guessed; /* by register: data decides it */
} reader;

/* How a region's steps come to run. */
typedef struct setting {
    int32_t parent;
    const char *region;
    int64_t calls;
    bool is_estimate;
    int depth;
} setting;

static int64_t count_in(const reader *r, uint32_t reg)
{
    return max_i64(r->registers[reg], 0);
}

static void guess(const reader *r, uint32_t reg, int64_t value)
{
    r->registers[reg] = value;
    r->is_guessed[reg] = r->in->model.is_estimate = true;
}

static void add_access(const reader *r, weir_inspected_step *step, uint32_t row, bool is_write)
{
    weir_inspected_buffer *b = &r->in->buffers[row];
    weir_ids *steps = is_write ? &b->writers : &b->readers;
    size_t count = steps->count;
    ids_add(r->in->arena, steps, step->id);
    if (steps->count > count)
        ids_push(r->in->arena, is_write ? &step->writes : &step->reads, b->id);
}

/* ---- Steps -------------------------------------------------------------------------------- */

static void read_launch(const reader *r, weir_inspected_step *step, const format_launch *launch)
{
    weir_inspection *in = r->in;
    step->kernel = (int32_t)launch->kernel;
    ids_push(in->arena, &in->kernels[launch->kernel].steps, step->id);
    for (uint32_t i = 0; i < launch->buffers.count; i++)
        add_access(r, step, r->e->indices[launch->buffers.first + i], i == 0);
    step->is_estimate |= r->is_guessed[launch->tile_count] || r->is_guessed[launch->flops] ||
                         r->is_guessed[launch->bytes];
    step->tiles = count_in(r, launch->tile_count);
    if (!step->tiles)
        return;
    step->flops = count_in(r, launch->flops);
    step->bytes = count_in(r, launch->bytes);
    in->model.scratch_bytes = max_i64(in->model.scratch_bytes, count_in(r, launch->scratch_bytes));
}

static void read_call(const reader *r, weir_inspected_step *step, const format_call *call)
{
    step->ops = r->e->strings + call->name;
    for (uint32_t i = 0; i < call->operands.count; i++) {
        uint32_t row = r->e->operands[call->operands.first + i].buffer;
        add_access(r, step, row, i >= call->input_count);
        step->bytes = saturating_add(step->bytes, r->in->buffers[row].bytes);
    }
}

static void read_moves(const reader *r, weir_inspected_step *step, format_range moves,
                       int64_t turns)
{
    for (uint32_t i = 0; i < moves.count; i++) {
        const format_move *move = &r->e->moves[moves.first + i];
        if (move->kind == FORMAT_MOVE_REGISTER) {
            guess(r, move->to, r->registers[move->from]);
        } else if (move->kind != FORMAT_MOVE_CLEAR) {
            add_access(r, step, move->from, false);
            add_access(r, step, move->to, true);
            int64_t *bytes = &r->in->buffers[move->to].bytes;
            int64_t moved = move->kind == FORMAT_MOVE_SWAP ? r->in->buffers[move->from].bytes
                                                           : count_in(r, move->bytes);
            *bytes = max_i64(*bytes,
                             saturating_mul(moved, move->kind == FORMAT_MOVE_APPEND ? turns : 1));
        }
    }
}

static weir_status read_plans(const reader *r, uint32_t first, setting how);

static weir_status read_branch(const reader *r, weir_inspected_step *step,
                               const format_branch *branch, setting how)
{
    r->in->model.is_estimate = true;
    add_access(r, step, branch->condition, false);
    for (int side = 1; side >= 0; side--) {
        TRY(read_plans(
            r, branch->plans[side],
            (setting){step->id, side ? "then" : "else", how.calls, true, how.depth + 1}));
        read_moves(r, step, branch->moves[side], 1);
    }
    return NULL;
}

static weir_status read_loop(const reader *r, weir_inspected_step *step, const format_loop *loop,
                             setting how)
{
    bool is_guessed = loop->condition != FORMAT_NONE || r->is_guessed[loop->trip_count];
    int64_t turns = is_guessed ? 1 : count_in(r, loop->trip_count);
    r->in->model.is_estimate |= is_guessed;
    read_moves(r, step, loop->enter, 1);
    r->registers[loop->iteration] = 0;
    r->is_guessed[loop->iteration] = true;
    TRY(read_plans(r, loop->body,
                   (setting){step->id, "body", saturating_mul(how.calls, turns),
                             how.is_estimate || is_guessed, how.depth + 1}));
    read_moves(r, step, loop->repeat, turns);
    r->registers[loop->iteration] = turns;
    return NULL;
}

static weir_status read_step(const reader *r, uint32_t row, uint32_t plan, setting how)
{
    static const char *const kinds[] = {[FORMAT_STEP_LAUNCH] = "kernel",
                                        [FORMAT_STEP_BIND] = "bind",
                                        [FORMAT_STEP_IF] = "if",
                                        [FORMAT_STEP_LOOP] = "loop",
                                        [FORMAT_STEP_CALL] = "call"};
    const executable *e = r->e;
    arena *a = r->in->arena;
    const format_step *source = &e->steps[row];
    weir_inspected_step *step = &r->in->steps[row];
    *step = (weir_inspected_step){.id = (int32_t)row,
                                  .kind = kinds[source->kind],
                                  .name = name_in_origin(a, e->strings + source->origin),
                                  .node = WEIR_NO_ID,
                                  .kernel = WEIR_NO_ID,
                                  .parent = how.parent,
                                  .region = how.region,
                                  .plan = (int32_t)plan,
                                  .predecessors = step->predecessors,
                                  .calls = how.calls,
                                  .is_estimate = how.is_estimate};
    ids_push(a, &r->in->step_order, step->id);
    for (uint32_t i = 0; i < source->successors.count; i++) {
        uint32_t successor = e->indices[source->successors.first + i];
        ids_push(a, &step->successors, (int32_t)successor);
        ids_push(a, &r->in->steps[successor].predecessors, step->id);
    }

    switch ((format_step_kind)source->kind) {
    case FORMAT_STEP_LAUNCH:
        read_launch(r, step, &e->launches[source->row]);
        break;
    case FORMAT_STEP_CALL:
        read_call(r, step, &e->calls[source->row]);
        break;
    case FORMAT_STEP_BIND:
        add_access(r, step, e->binds[source->row].buffer, false);
        guess(r, e->binds[source->row].result, 1);
        break;
    case FORMAT_STEP_IF:
        return read_branch(r, step, &e->branches[source->row], how);
    case FORMAT_STEP_LOOP:
        return read_loop(r, step, &e->loops[source->row], how);
    }
    return NULL;
}

/* ---- Plans -------------------------------------------------------------------------------- */

static void compute_sizes(const reader *r, uint32_t index)
{
    const format_plan *plan = &r->e->plans[index];
    for (uint32_t i = 0; i < plan->instructions.count; i++) {
        const format_instruction *step = &r->e->instructions[plan->instructions.first + i];
        r->is_guessed[step->result] = r->is_guessed[step->a] || r->is_guessed[step->b] ||
                                      (step->opcode >= FORMAT_IF_ZERO && r->is_guessed[step->c]);
    }
    weir_status refusal = sizes_compute(r->e, plan, r->registers);
    char message[1024] = "";
    if (refusal && index == 0) /* the checks of later plans may be about guesses */
        snprintf(message, sizeof message, "%s", weir_status_message(refusal));
    weir_status_free(refusal);
    if (message[0])
        r->in->model.size_error = arena_printf(r->in->arena, "%s", message);
}

static void size_buffer(const reader *r, size_t row)
{
    const format_buffer *source = &r->e->buffers[row];
    weir_inspected_buffer *b = &r->in->buffers[row];
    if (source->bytes != FORMAT_NONE)
        b->bytes = count_in(r, source->bytes);
    if (source->kind == FORMAT_BUFFER_ARENA)
        b->offset = count_in(r, (uint32_t)source->place);
}

static void start_plan(const reader *r, uint32_t index)
{
    const format_plan *plan = &r->e->plans[index];
    weir_inspected_model *m = &r->in->model;
    compute_sizes(r, index);
    m->arena_bytes = saturating_add(m->arena_bytes, count_in(r, plan->arena_bytes));
    for (size_t row = 0; index == 0 && row < r->e->rows[FORMAT_BUFFERS]; row++) {
        size_buffer(r, row); /* which is final for inputs and constants */
        if (r->e->buffers[row].kind == FORMAT_BUFFER_CONSTANT)
            m->weight_bytes = saturating_add(m->weight_bytes, r->in->buffers[row].bytes);
    }
    for (uint32_t row = plan->buffers.first; row - plan->buffers.first < plan->buffers.count;
         row++) {
        size_buffer(r, row);
        r->in->buffers[row].plan = (int32_t)index;
    }
}

static weir_status read_plans(const reader *r, uint32_t first, setting how)
{
    if (how.depth > IR_MAX_REGION_DEPTH)
        return status_new(WEIR_UNSUPPORTED, "branches and loops nest more than %d deep",
                          IR_MAX_REGION_DEPTH);
    for (uint32_t index = first; index != FORMAT_NONE; index = r->e->plans[index].next) {
        start_plan(r, index);
        format_range steps = r->e->plans[index].steps;
        for (uint32_t i = 0; i < steps.count; i++)
            TRY(read_step(r, steps.first + i, index, how));
    }
    return NULL;
}

/* ---- The whole ---------------------------------------------------------------------------- */

static weir_inspected_pairs read_ports(const reader *r, const format_port *ports, size_t count)
{
    const executable *e = r->e;
    weir_inspected_pair *texts = ARENA_ARRAY(r->in->arena, weir_inspected_pair, count);
    for (size_t i = 0; i < count; i++) {
        buffer type = {.arena = r->in->arena};
        buffer_printf(&type, "%s[", weir_dtype_name((weir_dtype)ports[i].dtype));
        for (uint32_t axis = 0; axis < ports[i].dims.count; axis++) {
            const format_dim *dim = &e->dims[ports[i].dims.first + axis];
            buffer_printf(&type, "%s%s", axis ? ", " : "", e->strings + dim->name);
            if (ports == e->inputs && !dim->is_fixed)
                r->registers[dim->size] = assume_size(r->in, e->strings + dim->name, (int)axis);
        }
        buffer_printf(&type, "]");
        texts[i] = (weir_inspected_pair){e->strings + ports[i].name, type.bytes};
        r->in->buffers[ports[i].buffer].name = texts[i].name;
        r->in->buffers[ports[i].buffer].type = texts[i].value;
    }
    return (weir_inspected_pairs){texts, count};
}

static void make_lists(weir_inspection *in)
{
    static const char *const kinds[] = {[FORMAT_BUFFER_INPUT] = "input",
                                        [FORMAT_BUFFER_OUTPUT] = "output",
                                        [FORMAT_BUFFER_CONSTANT] = "constant",
                                        [FORMAT_BUFFER_ARENA] = "arena",
                                        [FORMAT_BUFFER_OWNED] = "owned"};
    arena *a = in->arena;
    const executable *e = &in->e;
    weir_inspected_model *m = &in->model;
    in->steps = ARENA_ARRAY(a, weir_inspected_step, m->step_count = e->rows[FORMAT_STEPS]);
    in->kernels = ARENA_ARRAY(a, weir_inspected_kernel, m->kernel_count = e->rows[FORMAT_KERNELS]);
    in->buffers = ARENA_ARRAY(a, weir_inspected_buffer, m->buffer_count = e->rows[FORMAT_BUFFERS]);
    m->steps = LIST_ADDRESSES(a, in->steps, m->step_count);
    m->kernels = LIST_ADDRESSES(a, in->kernels, m->kernel_count);
    m->buffers = LIST_ADDRESSES(a, in->buffers, m->buffer_count);
    for (size_t i = 0; i < m->kernel_count; i++)
        in->kernels[i] =
            (weir_inspected_kernel){(int32_t)i, .schedule = e->strings + e->kernels[i].name};
    for (size_t i = 0; i < m->buffer_count; i++)
        in->buffers[i] = (weir_inspected_buffer){(int32_t)i, kinds[e->buffers[i].kind],
                                                 .plan = WEIR_NO_ID, .offset = -1};
}

weir_status read_plan(weir_inspection *in)
{
    const executable *e = &in->e;
    size_t register_count = e->rows[FORMAT_REGISTERS];
    reader r = {in, e, ARENA_COPY(in->arena, int64_t, e->registers, register_count),
                ARENA_ARRAY(in->arena, bool, register_count)};
    make_lists(in);
    in->model.inputs = read_ports(&r, e->inputs, e->rows[FORMAT_INPUTS]);
    in->model.outputs = read_ports(&r, e->outputs, e->rows[FORMAT_OUTPUTS]);
    TRY(read_plans(&r, 0, (setting){WEIR_NO_ID, .calls = 1}));
    find_critical_path(in);
    VEC_PUSH(in->arena, &in->stages, "fusion");
    VEC_PUSH(in->arena, &in->stages, "tasks");
    VEC_PUSH(in->arena, &in->stages, "memory");
    return NULL;
}
