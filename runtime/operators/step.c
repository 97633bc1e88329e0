/* Turns the rows of a `call` step into an invocation, and runs its function. */
#include "runtime/operators/step.h"

#include "runtime/operators/builtin.h"
#include "runtime/operators/custom.h"
#include "runtime/releases.h"
#include "runtime/sizes.h"
#include "runtime/workspace.h"

#include <stdlib.h>
#include <string.h>

enum { BUILTIN_NS_PER_ELEMENT = 2, OPERATOR_NS = 100000 /* a guess that favours sharing */ };

/* The attributes, the operands and their dims follow it in its allocation. */
struct call_state {
    weir_invocation call;
    const builtin *function;
    rule_memo memo;
    weir_array *operands;
    int64_t *dims;
};

bool call_step_is_builtin(const executable *e, uint32_t row)
{
    return !strcmp(e->strings + e->calls[row].domain, BUILTIN_DOMAIN);
}

weir_status call_steps_check(const executable *e)
{
    const builtin *function;
    for (uint32_t row = 0; row < e->rows[FORMAT_CALLS]; row++)
        if (call_step_is_builtin(e, row))
            TRY(builtin_find(e->strings + e->calls[row].name, &function));
    return NULL;
}

int64_t call_step_estimate(const workspace *w, uint32_t row)
{
    const executable *e = w->e;
    if (!call_step_is_builtin(e, row))
        return OPERATOR_NS;
    format_range operands = e->calls[row].operands;
    int64_t total = 0;
    for (uint32_t i = 0; i < operands.count; i++) {
        format_range dims = e->operands[operands.first + i].dims;
        int64_t work = BUILTIN_NS_PER_ELEMENT;
        for (uint32_t axis = 0; axis < dims.count; axis++) {
            int64_t size = clamp_i64(w->registers[e->indices[dims.first + axis]], 0, INT32_MAX);
            work = min_i64(work * size, INT32_MAX);
        }
        total = min_i64(total + work, INT32_MAX);
    }
    return total;
}

/* ---- Inputs that outlive the call ---------------------------------------------------------- */

/* Takes a reference to whatever owns the memory. An arena's is reused at once, so it has none. */
static weir_status share_input(const weir_invocation *call, size_t index, weir_tensor **out_tensor)
{
    const workspace *w = call->workspace;
    uint32_t row = w->e->operands[call->first_operand + index].buffer;
    const format_buffer *buffer = &w->e->buffers[row];
    void *owner = NULL;
    void (*release)(void *) = NULL;
    if (buffer->kind == FORMAT_BUFFER_INPUT || buffer->kind == FORMAT_BUFFER_OUTPUT) {
        owner = buffer->kind == FORMAT_BUFFER_INPUT ? w->run->inputs[buffer->place]
                                                    : w->run->outputs[buffer->place];
        weir_tensor_retain(owner);
        release = release_tensor;
    } else if (buffer->kind == FORMAT_BUFFER_CONSTANT && !w->run->program->borrows_bytes) {
        owner = w->run->program;
        weir_program_retain(owner);
        release = release_program;
    } else if (buffer->kind == FORMAT_BUFFER_OWNED && w->owned[row].bytes) {
        owner = block_lend(&w->owned[row]);
        release = block_loan_end;
    }
    if (!owner)
        return NULL;
    const weir_array *x = &call->inputs[index];
    weir_status status =
        weir_tensor_adopt(x->dtype, x->rank, x->dims, x->data, release, owner, out_tensor);
    if (status)
        release(owner);
    return status;
}

/* ---- Running ------------------------------------------------------------------------------- */

static call_state *make_state(const workspace *w, const format_call *row)
{
    const executable *e = w->e;
    size_t dim_count = 0;
    for (uint32_t i = 0; i < row->operands.count; i++)
        dim_count += e->operands[row->operands.first + i].dims.count;
    call_state *state =
        calloc(1, sizeof *state + row->attributes.count * sizeof(weir_attribute) +
                      row->operands.count * sizeof(weir_array) + dim_count * sizeof(int64_t));
    if (!state)
        return NULL;
    weir_attribute *attributes = (weir_attribute *)(state + 1);
    for (uint32_t i = 0; i < row->attributes.count; i++)
        attributes[i] = executable_attribute(e, row->attributes.first + i);
    state->operands = (weir_array *)(attributes + row->attributes.count);
    state->dims = (int64_t *)(state->operands + row->operands.count);
    state->call = (weir_invocation){.domain = e->strings + row->domain,
                                    .name = e->strings + row->name,
                                    .inputs = state->operands,
                                    .outputs = state->operands + row->input_count,
                                    .attributes = attributes,
                                    .input_count = row->input_count,
                                    .output_count = row->operands.count - row->input_count,
                                    .attribute_count = row->attributes.count,
                                    .ticket_count = &w->run->program->ticket_count,
                                    .share_input = w->cuda ? NULL : share_input,
                                    .workspace = w,
                                    .first_operand = row->operands.first};
    return state;
}

void call_state_free(call_state *state)
{
    if (state)
        free(state->memo.shapes);
    free(state);
}

static weir_status locate_operands(const workspace *w, const format_call *row, call_state *state)
{
    int64_t *dims = state->dims;
    for (uint32_t i = 0; i < row->operands.count; i++) {
        const format_operand *operand = &w->e->operands[row->operands.first + i];
        state->operands[i] = (weir_array){(weir_dtype)operand->dtype, (int)operand->dims.count,
                                          dims, w->buffers[operand->buffer]};
        for (uint32_t axis = 0; axis < operand->dims.count; axis++) {
            int64_t size = w->registers[w->e->indices[operand->dims.first + axis]];
            TRY(sizes_check(size, "the size of an axis"));
            if (*dims != size)
                state->memo.op = NULL;
            *dims++ = size;
        }
    }
    return NULL;
}

weir_status call_step_run(workspace *w, uint32_t row)
{
    if (!w->calls[row])
        w->calls[row] = make_state(w, &w->e->calls[row]);
    call_state *state = w->calls[row];
    if (!state)
        return status_out_of_memory();
    TRY(locate_operands(w, &w->e->calls[row], state));
    if (!call_step_is_builtin(w->e, row))
        return custom_run(&state->call, &state->memo);
    if (!state->function)
        TRY(builtin_find(state->call.name, &state->function));
    return builtin_run(state->function, &state->call);
}
