/* Describes a program's inputs and outputs, and checks tensors against them. */
#include "runtime/loaded.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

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

/* Such as "f32[batch, 3]". One that does not fit is cut short. */
typedef struct {
    char text[512];
    size_t length;
} type_text;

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

static type_text describe_tensor(const weir_tensor *tensor)
{
    char numbers[WEIR_MAX_RANK][24];
    const char *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) {
        snprintf(numbers[axis], sizeof numbers[axis], "%" PRId64, tensor->dims[axis]);
        dims[axis] = numbers[axis];
    }
    return describe(tensor->dtype, tensor->rank, dims);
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

static weir_status wrong_type(const weir_port *port, const weir_tensor *tensor)
{
    type_text wanted = describe_port(port);
    type_text found = tensor ? describe_tensor(tensor) : (type_text){.text = "NULL"};
    return status_new(WEIR_INVALID_ARGUMENT, "input \"%s\" is %s, but must be %s",
                      weir_port_name(port), found.text, wanted.text);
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
