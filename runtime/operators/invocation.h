/* What a called function is given, by a run or by the compiler. */
#ifndef WEIR_RUNTIME_OPERATORS_INVOCATION_H
#define WEIR_RUNTIME_OPERATORS_INVOCATION_H

#include "runtime/base/dtype.h"
#include "runtime/base/status.h"
#include "runtime/base/sync.h"

#include <weir/operator.h>

/* Attributes by which the compiler says how to call a custom operator, which does not see them.
 * All are i64. docs/ir.md describes them. */
#define RESERVED_PREFIX "weir."
#define RESERVED_ABSENT "weir.absent" /* [n]: inputs that stand for none */
#define RESERVED_REPORT                                                        \
    "weir.report" /* [n, 2]: the output and axis whose size each of the last n \
                     results, which are i64 scalars, is given */
#define RESERVED_MEASURE "weir.measure" /* only the shape rule runs, and sets this many outputs */
#define RESERVED_KEEPS "weir.keeps"     /* the inputs have blocks of their own */

/* What a shape rule says of one output. */
typedef struct output_shape {
    weir_dtype dtype; /* 0 until it is set */
    int rank;
    uint32_t bounded_axes;
    int64_t dims[WEIR_MAX_RANK];
} output_shape;

struct weir_invocation {
    const struct weir_invocation_methods *methods; /* first, for weir/operator.h */
    const char *domain, *name;
    const weir_array *inputs, *outputs;
    const weir_attribute *attributes;
    size_t input_count, output_count, attribute_count;

    /* These are NULL in the compiler. `share_input` is NULL on a GPU too, and may leave
     * *out_tensor NULL. */
    atomic_word *ticket_count;
    weir_status (*share_input)(const weir_invocation *call, size_t index, weir_tensor **out_tensor);
    const struct workspace *workspace;
    uint32_t first_operand; /* row */

    /* While a custom operator's function runs. */
    output_shape *shapes; /* in a shape rule, and otherwise NULL */
    size_t shape_room;
    weir_status misuse; /* the first */
};

extern const struct weir_invocation_methods invocation_methods;

/* For an array that exists, whose count therefore fits. */
static inline int64_t view_element_count(const weir_array *a)
{
    uint64_t count = 1;
    for (int axis = 0; axis < a->rank; axis++)
        count *= (uint64_t)a->dims[axis];
    return (int64_t)count;
}

/* ---- attribute.c -------------------------------------------------------------------------- */

/* The bytes that the elements of an attribute take, or SIZE_MAX if that is more than `limit`, or
 * if its type or dims are impossible. */
size_t attribute_byte_count(const weir_array *value, size_t limit);

/* NULL if there is none of that name. */
const weir_array *attribute_find(const weir_attribute *attributes, size_t count, const char *name);

bool attribute_is_reserved(const char *name);

typedef struct reserved_list {
    const int64_t *items;
    size_t count;
} reserved_list;

/* Empty if there is none, or it is not i64. */
reserved_list attribute_reserved(const weir_invocation *call, const char *name);

#endif
