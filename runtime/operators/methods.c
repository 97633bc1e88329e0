/* What a custom operator can ask of its invocation: the inline functions of weir/operator.h. */
#include "runtime/format.h"
#include "runtime/operators/invocation.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The operator's own words, by which Python also finds the exception behind them. */
PRINTF_LIKE(1, 0) static weir_status fail(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        return status_out_of_memory();
    weir_status status = status_verbatim(WEIR_OPERATOR_FAILED, text);
    free(text);
    return status;
}

PRINTF_LIKE(2, 3) static void note_misuse(weir_invocation *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!call->misuse)
        call->misuse = status_new_v(WEIR_OPERATOR_FAILED, format, arguments);
    va_end(arguments);
}

/* ---- Operands ----------------------------------------------------------------------------- */

static size_t input_count(const weir_invocation *call)
{
    return call->input_count;
}

static size_t output_count(const weir_invocation *call)
{
    return call->output_count;
}

static const weir_array *input(const weir_invocation *call, size_t index)
{
    reserved_list absent = attribute_reserved(call, RESERVED_ABSENT);
    for (size_t i = 0; i < absent.count; i++)
        if ((size_t)absent.items[i] == index)
            return NULL;
    return index < call->input_count ? &call->inputs[index] : NULL;
}

static const weir_array *output(const weir_invocation *call, size_t index)
{
    return !call->shapes && index < call->output_count ? &call->outputs[index] : NULL;
}

static weir_status keep_input(weir_invocation *call, size_t index, weir_tensor **out_tensor)
{
    *out_tensor = NULL;
    const weir_array *x = input(call, index);
    if (!x || call->shapes)
        return status_new(WEIR_OPERATOR_FAILED, "input %zu has no data to keep", index);
    if (call->share_input)
        TRY(call->share_input(call, index, out_tensor));
    if (*out_tensor)
        return NULL;
    TRY(weir_tensor_create(x->dtype, x->rank, x->dims, out_tensor));
    memcpy(weir_tensor_data(*out_tensor), x->data, weir_tensor_byte_count(*out_tensor));
    return NULL;
}

/* ---- Attributes --------------------------------------------------------------------------- */

static const weir_attribute *attribute_at(const weir_invocation *call, size_t index)
{
    for (size_t i = 0; i < call->attribute_count; i++)
        if (!attribute_is_reserved(call->attributes[i].name) && index-- == 0)
            return &call->attributes[i];
    return NULL;
}

static const weir_array *attribute(const weir_invocation *call, const char *name)
{
    return attribute_is_reserved(name)
               ? NULL
               : attribute_find(call->attributes, call->attribute_count, name);
}

static bool is_whole(weir_dtype dtype)
{
    return dtype_is_integer(dtype) || dtype == WEIR_BOOL;
}

static bool is_number(weir_dtype dtype)
{
    return dtype != WEIR_TEXT;
}

static bool is_text(weir_dtype dtype)
{
    return dtype == WEIR_TEXT;
}

static const weir_array *lone_element(weir_invocation *call, const char *name,
                                      bool (*suits)(weir_dtype), const char *wanted)
{
    const weir_array *value = attribute(call, name);
    if (!value || (suits(value->dtype) && view_element_count(value) == 1))
        return value;
    note_misuse(call, "attribute \"%s\" must be one %s", name, wanted);
    return NULL;
}

static int64_t integer(weir_invocation *call, const char *name, int64_t otherwise)
{
    const weir_array *value = lone_element(call, name, is_whole, "integer");
    return value ? dtype_load_integer(value->dtype, value->data) : otherwise;
}

static double real(weir_invocation *call, const char *name, double otherwise)
{
    const weir_array *value = lone_element(call, name, is_number, "number");
    return value ? dtype_load_double(value->dtype, value->data) : otherwise;
}

static const char *text(weir_invocation *call, const char *name, const char *otherwise)
{
    const weir_array *value = lone_element(call, name, is_text, "string");
    return value ? value->data : otherwise;
}

/* ---- Shapes ------------------------------------------------------------------------------- */

static void set_output(weir_invocation *call, size_t index, weir_dtype dtype, int rank,
                       const int64_t *dims)
{
    if (!call->shapes)
        note_misuse(call, "only a shape rule may set an output's type");
    else if (index >= call->shape_room)
        note_misuse(call, "the shape rule sets output %zu, but may set only %zu", index,
                    call->shape_room);
    else if (!dtype_size(dtype) || rank < 0 || rank > WEIR_MAX_RANK || (rank && !dims))
        note_misuse(call, "the shape rule gives output %zu an impossible type or rank", index);
    if (call->misuse || !call->shapes || (rank && !dims))
        return;
    output_shape *shape = &call->shapes[index];
    *shape = (output_shape){.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        shape->dims[axis] = dims[axis];
        if (dims[axis] < 0 || dims[axis] > FORMAT_MAX_SIZE)
            note_misuse(call, "the shape rule gives axis %d of output %zu the size %" PRId64, axis,
                        index, dims[axis]);
    }
}

static void bound_axis(weir_invocation *call, size_t index, int axis)
{
    if (call->shapes && index < call->shape_room && axis >= 0 && axis < call->shapes[index].rank)
        call->shapes[index].bounded_axes |= 1u << axis;
    else
        note_misuse(call, "axis %d of output %zu is bounded, but no shape rule has just set it",
                    axis, index);
}

/* The results that take the sizes follow the outputs. */
static void shrink_axis(weir_invocation *call, size_t index, int axis, int64_t size)
{
    reserved_list report = attribute_reserved(call, RESERVED_REPORT);
    for (size_t i = 0; !call->shapes && i < report.count / 2; i++) {
        if ((size_t)report.items[2 * i] != index || report.items[2 * i + 1] != axis)
            continue;
        int64_t bound = call->outputs[index].dims[axis];
        if (size < 0 || size > bound)
            note_misuse(call,
                        "axis %d of output %zu has the size %" PRId64 ", but its bound is %" PRId64,
                        axis, index, size, bound);
        *(int64_t *)call->outputs[call->output_count + i].data = size;
        return;
    }
    note_misuse(call,
                "axis %d of output %zu has the size %" PRId64
                ", but the shape rule gave it another, and not as a bound",
                axis, index, size);
}

const struct weir_invocation_methods invocation_methods = {
    input_count, output_count, input,      output,     attribute_at, attribute,  integer,
    real,        text,         set_output, bound_axis, shrink_axis,  keep_input, fail,
};
