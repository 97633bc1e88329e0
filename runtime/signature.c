/* Describes a program's inputs and outputs, and checks tensors against them. */
#include "runtime/loaded.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t weir_program_input_count(const weir_program *program)
{
    return program->e.rows[FORMAT_INPUTS];
}

size_t weir_program_output_count(const weir_program *program)
{
    return program->e.rows[FORMAT_OUTPUTS];
}

const weir_port *weir_program_input(const weir_program *program, size_t index)
{
    return index < weir_program_input_count(program) ? &program->ports[index] : NULL;
}

const weir_port *weir_program_output(const weir_program *program, size_t index)
{
    return index < weir_program_output_count(program)
               ? &program->ports[weir_program_input_count(program) + index]
               : NULL;
}

const char *weir_port_name(const weir_port *port)
{
    return port->e->strings + port->row->name;
}

weir_dtype weir_port_dtype(const weir_port *port)
{
    return (weir_dtype)port->row->dtype;
}

int weir_port_rank(const weir_port *port)
{
    return (int)port->row->dims.count;
}

static const format_dim *dim_of(const weir_port *port, int axis)
{
    bool exists = axis >= 0 && axis < weir_port_rank(port);
    return exists ? &port->e->dims[port->row->dims.first + (uint32_t)axis] : NULL;
}

int64_t weir_port_dim(const weir_port *port, int axis)
{
    const format_dim *dim = dim_of(port, axis);
    return dim && dim->is_fixed ? port->e->registers[dim->size] : -1;
}

const char *weir_port_dim_name(const weir_port *port, int axis)
{
    const format_dim *dim = dim_of(port, axis);
    return dim ? port->e->strings + dim->name : NULL;
}

weir_status signature_load(weir_program *program)
{
    const executable *e = &program->e;
    size_t input_count = e->rows[FORMAT_INPUTS], output_count = e->rows[FORMAT_OUTPUTS];
    program->ports = calloc(input_count + output_count + 1, sizeof(weir_port));
    input_axis *setters = calloc(e->rows[FORMAT_REGISTERS], sizeof *setters);
    if (!program->ports || !setters) {
        free(setters);
        return status_out_of_memory();
    }

    /* Backwards, so that the first axis to name a register is the last to be recorded. */
    for (uint32_t input = (uint32_t)input_count; input-- > 0;)
        for (uint32_t axis = e->inputs[input].dims.count; axis-- > 0;)
            setters[e->dims[e->inputs[input].dims.first + axis].size] = (input_axis){input, axis};
    for (size_t i = 0; i < input_count; i++) {
        weir_port *port = &program->ports[i];
        *port = (weir_port){.e = e, .row = &e->inputs[i]};
        for (uint32_t axis = 0; axis < port->row->dims.count; axis++)
            port->setters[axis] = setters[e->dims[port->row->dims.first + axis].size];
    }
    for (size_t i = 0; i < output_count; i++)
        program->ports[input_count + i] = (weir_port){.e = e, .row = &e->outputs[i]};
    free(setters);
    return NULL;
}

/* ---- Checking ----------------------------------------------------------------------------- */

static void append(type_text *t, const char *text)
{
    while (*text && t->length + 1 < sizeof t->text)
        t->text[t->length++] = *text++;
}

static type_text describe(weir_dtype dtype, int rank, const char *const *dims)
{
    type_text t = {0};
    append(&t, weir_dtype_name(dtype));
    append(&t, "[");
    for (int axis = 0; axis < rank; axis++) {
        append(&t, axis ? ", " : "");
        append(&t, dims[axis]);
    }
    append(&t, "]");
    return t;
}

static type_text describe_sizes(weir_dtype dtype, int rank, const int64_t *sizes)
{
    char numbers[WEIR_MAX_RANK][24];
    const char *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        snprintf(numbers[axis], sizeof numbers[axis], "%" PRId64, sizes[axis]);
        dims[axis] = numbers[axis];
    }
    return describe(dtype, rank, dims);
}

type_text describe_tensor(const weir_tensor *tensor)
{
    return describe_sizes(tensor->dtype, tensor->rank, tensor->dims);
}

static type_text describe_port(const weir_port *port)
{
    const char *dims[WEIR_MAX_RANK];
    int rank = weir_port_rank(port);
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = weir_port_dim_name(port, axis);
    return describe(weir_port_dtype(port), rank, dims);
}

static weir_status wrong_count(const weir_program *program, size_t given)
{
    enum { MOST_LISTED = 16 };
    size_t count = weir_program_input_count(program);
    weir_status status = status_new(WEIR_INVALID_ARGUMENT, "the program takes %zu input%s, not %zu",
                                    count, count == 1 ? "" : "s", given);
    for (size_t i = 0; i < count && i < MOST_LISTED; i++) {
        type_text wanted = describe_port(&program->ports[i]);
        status = status_context(status, "input \"%s\" is %s", weir_port_name(&program->ports[i]),
                                wanted.text);
    }
    return count > MOST_LISTED ? status_context(status, "and %zu more", count - MOST_LISTED)
                               : status;
}

static const char *role(const weir_port *port)
{
    return port->e->buffers[port->row->buffer].kind == FORMAT_BUFFER_INPUT ? "input" : "output";
}

static weir_status wrong_type(const weir_port *port, const weir_tensor *tensor)
{
    type_text wanted = describe_port(port);
    type_text found = tensor ? describe_tensor(tensor) : (type_text){.text = "NULL"};
    return status_new(WEIR_INVALID_ARGUMENT, "%s \"%s\" is %s, but must be %s", role(port),
                      weir_port_name(port), found.text, wanted.text);
}

static bool is_out_of_reach(const weir_program *program, const weir_tensor *tensor)
{
    return tensor->device != DEVICE_CPU && !program->cuda;
}

static weir_status wrong_device(const weir_port *port, const weir_tensor *tensor)
{
    return status_new(WEIR_INVALID_ARGUMENT,
                      "%s \"%s\" is on %s, but the program runs on the CPU; copy it to the CPU",
                      role(port), weir_port_name(port), device_name(tensor->device));
}

static weir_status conflict(const weir_program *program, weir_tensor *const *inputs, size_t input,
                            int axis)
{
    const weir_port *port = &program->ports[input];
    input_axis setter = port->setters[axis];
    if (setter.input == input)
        return wrong_type(port, inputs[input]);

    const weir_port *other = &program->ports[setter.input];
    type_text found = describe_tensor(inputs[input]);
    type_text wanted = describe_port(port), other_wanted = describe_port(other);
    weir_status status = status_new(
        WEIR_INVALID_ARGUMENT, "input \"%s\" is %s, but input \"%s\" already set %s = %" PRId64,
        weir_port_name(port), found.text, weir_port_name(other), weir_port_dim_name(port, axis),
        inputs[setter.input]->dims[setter.axis]);
    return status_context(status, "\"%s\" must be %s and \"%s\" must be %s", weir_port_name(other),
                          other_wanted.text, weir_port_name(port), wanted.text);
}

weir_status signature_check(const weir_program *program, weir_tensor *const *inputs,
                            size_t input_count)
{
    const executable *e = &program->e;
    if (input_count != e->rows[FORMAT_INPUTS])
        return wrong_count(program, input_count);
    for (size_t i = 0; i < input_count; i++) {
        const weir_port *port = &program->ports[i];
        const weir_tensor *tensor = inputs ? inputs[i] : NULL;
        if (!tensor || tensor->dtype != weir_port_dtype(port) ||
            tensor->rank != weir_port_rank(port))
            return wrong_type(port, tensor);
        if (is_out_of_reach(program, tensor))
            return wrong_device(port, tensor);

        const format_dim *dims = &e->dims[port->row->dims.first];
        for (int axis = 0; axis < tensor->rank; axis++) {
            input_axis setter = port->setters[axis];
            if (dims[axis].is_fixed && tensor->dims[axis] != e->registers[dims[axis].size])
                return wrong_type(port, tensor);
            if (tensor->dims[axis] != inputs[setter.input]->dims[setter.axis])
                return conflict(program, inputs, i, axis);
        }
    }
    return NULL;
}

/* ---- The caller's outputs ----------------------------------------------------------------- */

static bool may_fit(const weir_port *port, const weir_tensor *tensor)
{
    bool fits = tensor->dtype == weir_port_dtype(port) && tensor->rank == weir_port_rank(port);
    for (int axis = 0; fits && axis < tensor->rank; axis++)
        fits = weir_port_dim(port, axis) < 0 || weir_port_dim(port, axis) == tensor->dims[axis];
    return fits;
}

static uintptr_t start_of(const weir_tensor *tensor)
{
    return (uintptr_t)tensor->data;
}

static uintptr_t end_of(const weir_tensor *tensor)
{
    return start_of(tensor) + tensor->byte_count;
}

/* Shell's sort, since qsort may allocate. */
static void sort_by_start(weir_tensor *const *tensors, size_t *order, size_t count)
{
    for (size_t gap = count; gap > 1;) {
        gap = gap / 3 + (gap < 3);
        for (size_t i = gap; i < count; i++) {
            size_t moved = order[i], j = i;
            for (; j >= gap && start_of(tensors[order[j - gap]]) > start_of(tensors[moved]);
                 j -= gap)
                order[j] = order[j - gap];
            order[j] = moved;
        }
    }
}

static weir_status overlap(const weir_program *program, size_t a, size_t b)
{
    const weir_port *earlier = &program->ports[a < b ? a : b];
    const weir_port *later = &program->ports[a < b ? b : a];
    return status_new(WEIR_INVALID_ARGUMENT,
                      "output \"%s\" overlaps %s \"%s\"; each output needs memory of its own",
                      weir_port_name(later), role(earlier), weir_port_name(earlier));
}

/* In order of address, a tensor that overlaps any before it overlaps the one that ends last. Only
 * inputs may overlap each other, so it is enough to track that one for each kind. */
static weir_status check_apart(const weir_run *run, size_t *order, size_t count)
{
    weir_tensor *const *tensors = run->inputs;
    sort_by_start(tensors, order, count);
    struct {
        uintptr_t end;
        size_t index;
    } last[2] = {0}; /* of the inputs, and of the outputs */
    for (size_t i = 0; i < count; i++) {
        const weir_tensor *tensor = tensors[order[i]];
        bool is_output = order[i] >= weir_program_input_count(run->program);
        for (int kind = !is_output; kind < 2; kind++)
            if (start_of(tensor) < last[kind].end)
                return overlap(run->program, last[kind].index, order[i]);
        if (end_of(tensor) > last[is_output].end) {
            last[is_output].end = end_of(tensor);
            last[is_output].index = order[i];
        }
    }
    return NULL;
}

weir_status signature_check_outputs(const weir_run *run, size_t *order)
{
    const weir_program *program = run->program;
    size_t input_count = weir_program_input_count(program), count = 0;
    for (size_t i = 0; i < input_count + weir_program_output_count(program); i++) {
        const weir_tensor *tensor = run->inputs[i];
        if (i >= input_count && tensor && !may_fit(&program->ports[i], tensor))
            return wrong_type(&program->ports[i], tensor);
        if (tensor && is_out_of_reach(program, tensor))
            return wrong_device(&program->ports[i], tensor);
        if (tensor && tensor->byte_count)
            order[count++] = i;
    }
    return check_apart(run, order, count);
}

weir_status signature_check_output_dims(const weir_run *run, size_t index, const int64_t *dims)
{
    const weir_tensor *tensor = run->outputs[index];
    if (memcmp(tensor->dims, dims, (size_t)tensor->rank * sizeof *dims) == 0)
        return NULL;
    type_text found = describe_tensor(tensor);
    type_text wanted = describe_sizes(tensor->dtype, tensor->rank, dims);
    return status_new(WEIR_INVALID_ARGUMENT, "output \"%s\" is %s, but these inputs give %s",
                      weir_port_name(weir_program_output(run->program, index)), found.text,
                      wanted.text);
}
