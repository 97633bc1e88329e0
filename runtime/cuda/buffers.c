/* Gives a run's buffers device memory, and moves values between them and the host. A tensor that
 * kernels cannot use where it is goes through the owned block of its port's buffer. */
#include "runtime/base/dtype.h"
#include "runtime/cuda/internal.h"
#include "runtime/execute.h"
#include "runtime/sizes.h"

#include <stdlib.h>
#include <string.h>

/* ---- The workspace ------------------------------------------------------------------------ */

static weir_status extend_workspace(cuda_run *r)
{
    workspace *w = r->w;
    const size_t *rows = w->e->rows;
    size_t transfer_room = 1 + rows[FORMAT_INPUTS] + rows[FORMAT_OUTPUTS] + rows[FORMAT_OPERANDS];
    size_t host_count = rows[FORMAT_CALLS] ? rows[FORMAT_BUFFERS] : 0;
    cuda_workspace *c = w->cuda = calloc(1, sizeof *c + rows[FORMAT_STEPS] * sizeof(segment *) +
                                                host_count * (sizeof(block) + sizeof(void *)) +
                                                transfer_room * sizeof(transfer));
    if (!c)
        return status_out_of_memory();
    c->segments = (segment **)(c + 1);
    c->host_copies = (block *)(c->segments + rows[FORMAT_STEPS]);
    c->host_buffers = (void **)(c->host_copies + host_count);
    c->transfers = (transfer *)(c->host_buffers + host_count);

    TRY(gpu_resize(r->lane, &c->fault, 2 * (size_t)FORMAT_ALIGNMENT, 0));
    w->nothing = c->fault.bytes + FORMAT_ALIGNMENT;
    for (size_t i = 0; i < rows[FORMAT_BUFFERS]; i++)
        w->buffers[i] = w->e->buffers[i].kind == FORMAT_BUFFER_CONSTANT
                            ? r->code->weights.bytes + r->code->weight_offsets[i]
                            : w->nothing;
    return driver_check(
        driver.cuMemsetD8Async(gpu_address(c->fault.bytes), 0, c->fault.size, r->lane->stream),
        "clear memory");
}

void cuda_workspace_free(workspace *w)
{
    cuda_workspace *c = w->cuda;
    gpu_visit visit = 0;
    bool has_driver = c->fault.bytes && gpu_try_enter(gpu_of(c->fault.gpu), &visit);
    for (size_t i = 0; i < w->e->rows[FORMAT_STEPS]; i++)
        segment_free(c->segments[i], has_driver);
    if (has_driver)
        gpu_leave(visit);
    for (size_t i = 0; w->e->rows[FORMAT_CALLS] && i < w->e->rows[FORMAT_BUFFERS]; i++)
        block_free(&c->host_copies[i]);
    block_free(&c->fault);
    free(c);
}

weir_status cuda_resize(const workspace *w, block *b, size_t size, size_t kept)
{
    return gpu_resize(w->cuda->run->lane, b, size, kept);
}

weir_status cuda_copy(const workspace *w, void *to, const void *from, size_t bytes)
{
    cuda_run *r = w->cuda->run;
    r->queued++;
    return gpu_copy(r->lane, to, r->code->gpu->device, from, r->code->gpu->device, bytes);
}

/* ---- Transfers ---------------------------------------------------------------------------- */

static void add_transfer(cuda_run *r, size_t row, uint32_t buffer, void *host, size_t bytes,
                         bool is_download)
{
    if (bytes == 0)
        return;
    if (r->run->profile) {
        r->run->profile[row].calls += r->transfer_count == 0;
        r->run->profile[row].bytes += (int64_t)bytes;
    }
    r->transfer_row = row;
    r->w->cuda->transfers[r->transfer_count++] = (transfer){
        .host = host, .device = r->w->buffers[buffer], .bytes = bytes, .is_download = is_download};
}

/* The buffer's bytes if the host has them already, or NULL. */
static void *find_on_host(const cuda_run *r, uint32_t buffer)
{
    const format_buffer *b = &r->w->e->buffers[buffer];
    if (b->kind == FORMAT_BUFFER_CONSTANT)
        return (void *)(r->w->e->constants + b->place);
    const weir_tensor *input = b->kind == FORMAT_BUFFER_INPUT ? r->run->inputs[b->place] : NULL;
    return input && input->device == DEVICE_CPU ? input->data : NULL;
}

void buffers_read_value(cuda_run *r, uint32_t buffer, size_t bytes)
{
    r->value = 0;
    const void *known = find_on_host(r, buffer);
    if (known)
        memcpy(&r->value, known, bytes);
    else
        add_transfer(r, timing_row(r->w->e, ROW_VALUES), buffer, &r->value, bytes, true);
}

/* ---- Inputs and outputs ------------------------------------------------------------------- */

static bool is_usable(const cuda_run *r, const weir_tensor *tensor)
{
    return tensor->device == r->code->gpu->device && tensor->byte_count &&
           (uintptr_t)tensor->data % FORMAT_DEVICE_ALIGNMENT == 0;
}

static weir_status place_port(cuda_run *r, uint32_t buffer, const weir_tensor *tensor)
{
    TRY(tensor_await(r->lane, tensor));
    block *spare = &r->w->owned[buffer];
    if (!is_usable(r, tensor))
        TRY(gpu_resize(r->lane, spare, tensor->byte_count, 0));
    r->w->buffers[buffer] = is_usable(r, tensor) ? tensor->data : spare->bytes;
    return NULL;
}

static weir_status bring_input(cuda_run *r, uint32_t buffer, const weir_tensor *tensor)
{
    TRY(place_port(r, buffer, tensor));
    r->has_device_input |= tensor->device != DEVICE_CPU;
    if (tensor->device == DEVICE_CPU)
        add_transfer(r, timing_row(r->w->e, ROW_INPUTS), buffer, tensor->data, tensor->byte_count,
                     false);
    else if (!is_usable(r, tensor))
        return gpu_copy(r->lane, r->w->buffers[buffer], r->code->gpu->device, tensor->data,
                        tensor->device, tensor->byte_count);
    return NULL;
}

weir_status buffers_begin(cuda_run *r)
{
    TRY(execute_take_workspace(r->run, &r->w));
    workspace *w = r->w;
    weir_status status = w->cuda ? NULL : extend_workspace(r);
    w->is_spoilt = status != NULL;
    TRY(status);
    w->cuda->run = r;
    for (size_t i = 0; i < w->e->rows[FORMAT_INPUTS]; i++)
        TRY(status_context(bring_input(r, w->e->inputs[i].buffer, r->run->inputs[i]),
                           "in input \"%s\"", w->e->strings + w->e->inputs[i].name));
    return NULL;
}

lane *cuda_output_lane(const workspace *w, size_t index)
{
    const cuda_run *r = w->cuda->run;
    const run_kind *kind = r->run->kind;
    int wanted = kind->output_device ? kind->output_device(r->run, index) : DEVICE_ANY;
    return (wanted == DEVICE_ANY ? r->has_device_input : wanted != DEVICE_CPU) ? r->lane : NULL;
}

weir_status cuda_place_output(workspace *w, size_t index)
{
    return place_port(w->cuda->run, w->e->outputs[index].buffer, w->run->outputs[index]);
}

weir_status buffers_deliver_outputs(cuda_run *r)
{
    const executable *e = r->w->e;
    for (size_t i = 0; i < e->rows[FORMAT_OUTPUTS]; i++) {
        const weir_tensor *tensor = r->run->outputs[i];
        uint32_t buffer = e->outputs[i].buffer;
        if (tensor->device == DEVICE_CPU)
            add_transfer(r, timing_row(e, ROW_OUTPUTS), buffer, tensor->data, tensor->byte_count,
                         true);
        else if (!is_usable(r, tensor))
            TRY(gpu_copy(r->lane, tensor->data, tensor->device, r->w->buffers[buffer],
                         r->code->gpu->device, tensor->byte_count));
    }
    return NULL;
}

/* ---- The operands of calls ---------------------------------------------------------------- */

static weir_status measure(const workspace *w, const format_operand *operand, size_t *out_bytes)
{
    int64_t bytes = (int64_t)dtype_size((weir_dtype)operand->dtype);
    for (uint32_t axis = 0; axis < operand->dims.count; axis++) {
        int64_t size = w->registers[w->e->indices[operand->dims.first + axis]];
        TRY(sizes_check(size, "the size of an axis"));
        if (__builtin_mul_overflow(bytes, size, &bytes))
            bytes = INT64_MAX; /* A later axis may still be 0. */
    }
    *out_bytes = (size_t)bytes;
    return sizes_check(bytes, "a buffer's size");
}

/* An operand that is named twice may be given new memory, so all have theirs before any moves. */
static weir_status make_host_copies(cuda_run *r, const format_call *call)
{
    cuda_workspace *c = r->w->cuda;
    for (uint32_t i = 0; i < call->operands.count; i++) {
        const format_operand *operand = &r->w->e->operands[call->operands.first + i];
        size_t bytes = 0;
        TRY(measure(r->w, operand, &bytes));
        void *known = find_on_host(r, operand->buffer);
        block *copy = &c->host_copies[operand->buffer];
        if (!known)
            TRY(block_resize(copy, bytes, 0));
        c->host_buffers[operand->buffer] = known ? known : copy->bytes;
    }
    return NULL;
}

static weir_status move_operands(cuda_run *r, uint32_t row, bool are_inputs)
{
    const executable *e = r->w->e;
    const format_call *call = &e->calls[row];
    uint32_t end = are_inputs ? call->input_count : call->operands.count;
    for (uint32_t i = are_inputs ? 0 : call->input_count; i < end; i++) {
        const format_operand *operand = &e->operands[call->operands.first + i];
        size_t bytes = 0;
        TRY(measure(r->w, operand, &bytes));
        if (!find_on_host(r, operand->buffer))
            add_transfer(r, timing_call_row(e, row, are_inputs ? ROW_OPERANDS : ROW_RESULTS),
                         operand->buffer, r->w->cuda->host_buffers[operand->buffer], bytes,
                         are_inputs);
    }
    return NULL;
}

weir_status buffers_fetch_operands(cuda_run *r, uint32_t call)
{
    TRY(make_host_copies(r, &r->w->e->calls[call]));
    return move_operands(r, call, true);
}

weir_status buffers_store_results(cuda_run *r, uint32_t call)
{
    return move_operands(r, call, false);
}
