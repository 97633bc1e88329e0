/* Finds and measures the attributes of a call. */
#include "runtime/format.h"
#include "runtime/operators/invocation.h"

#include <string.h>

static size_t text_byte_count(const char *text, uint64_t count, size_t limit)
{
    size_t size = 0;
    for (; count > 0 && size < limit; count--)
        size += strnlen(text + size, limit - size) + 1;
    return count == 0 && size <= limit ? size : SIZE_MAX;
}

size_t attribute_byte_count(const weir_array *value, size_t limit)
{
    uint64_t unit = value->dtype == WEIR_TEXT ? 1 : dtype_size(value->dtype), size = unit;
    int most_axes = value->dtype == WEIR_TEXT ? 1 : WEIR_MAX_RANK;
    if (!unit || value->rank < 0 || value->rank > most_axes || (value->rank && !value->dims))
        return SIZE_MAX;
    for (int axis = 0; axis < value->rank; axis++)
        if (value->dims[axis] < 0 || value->dims[axis] > FORMAT_MAX_SIZE ||
            __builtin_mul_overflow(size, (uint64_t)value->dims[axis], &size))
            return SIZE_MAX;
    if (size > limit || (size && !value->data))
        return SIZE_MAX;
    return value->dtype == WEIR_TEXT ? text_byte_count(value->data, size, limit) : size;
}

const weir_array *attribute_find(const weir_attribute *attributes, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (!strcmp(attributes[i].name, name))
            return &attributes[i].value;
    return NULL;
}

bool attribute_is_reserved(const char *name)
{
    return !strncmp(name, RESERVED_PREFIX, sizeof RESERVED_PREFIX - 1);
}

reserved_list attribute_reserved(const weir_invocation *call, const char *name)
{
    const weir_array *value = attribute_find(call->attributes, call->attribute_count, name);
    if (!value || value->dtype != WEIR_I64)
        return (reserved_list){0};
    return (reserved_list){value->data, (size_t)view_element_count(value)};
}
