/* What a called function is given, by a run or by the compiler. */
#ifndef WEIR_RUNTIME_OPERATORS_INVOCATION_H
#define WEIR_RUNTIME_OPERATORS_INVOCATION_H

#include "runtime/base/dtype.h"
#include "runtime/base/status.h"

#include <weir/operator.h>

struct weir_invocation {
    const char *domain, *name;
    const weir_array *inputs, *outputs;
    const weir_attribute *attributes;
    size_t input_count, output_count, attribute_count;
};

/* For an array that exists, whose count therefore fits. */
static inline int64_t view_element_count(const weir_array *a)
{
    uint64_t count = 1;
    for (int axis = 0; axis < a->rank; axis++)
        count *= (uint64_t)a->dims[axis];
    return (int64_t)count;
}

/* The bytes that the elements of an attribute take, or SIZE_MAX if that is more than `limit`, or
 * if its type or dims are impossible. */
size_t attribute_byte_count(const weir_array *value, size_t limit);

/* NULL if there is none of that name. */
const weir_array *attribute_find(const weir_attribute *attributes, size_t count, const char *name);

#endif
