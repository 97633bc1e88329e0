/* The evaluator's tensors: strided views of memory at any alignment. */
#ifndef WEIR_IR_EVAL_ARRAY_H
#define WEIR_IR_EVAL_ARRAY_H

#include "runtime/base/dtype.h"

typedef struct array {
    weir_dtype dtype;
    int rank;
    int64_t dims[WEIR_MAX_RANK];
    int64_t strides[WEIR_MAX_RANK]; /* in bytes; may be zero or negative */
    char *data;                     /* the element whose indices are all 0 */
    struct storage *storage;        /* NULL if the memory is borrowed */
} array;

/* Sets row-major strides. False if the size in bytes is too large to address. */
bool array_make_dense(array *a);

bool array_is_empty(const array *a);

static inline char *array_at(const array *a, const int64_t *index)
{
    int64_t offset = 0;
    for (int axis = 0; axis < a->rank; axis++)
        offset += index[axis] * a->strides[axis];
    return a->data + offset;
}

/* Steps a row-major index. After the last one it returns false, and the index is zeros again. */
static inline bool next_index(int64_t *index, const int64_t *dims, int rank)
{
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (++index[axis] < dims[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

/* `size` elements of `axis`, from `start`. */
array array_narrow(const array *a, int axis, int64_t start, int64_t size);

/* The axes whose bits are set, with the others held at index 0. */
array array_keep_axes(const array *a, uint32_t axes);

/* Sets the strides with which `to` reads the elements of `from` in order, if there are any such.
 * The two have the same number of elements, and are not empty. */
bool array_restride(const array *from, array *to);

enum { ARRAY_MAX_OPERANDS = 4 };

/* A run of corresponding elements: operand 0 is written and the others are read. */
typedef struct array_row {
    int64_t length;
    char *data[ARRAY_MAX_OPERANDS];
    int64_t steps[ARRAY_MAX_OPERANDS];
} array_row;

typedef void array_row_function(const void *context, const array_row *row);

/* Covers arrays of the same dims with rows, in an order that suits the cache. */
void array_for_each_row(const array *const *operands, int count, array_row_function *visit,
                        const void *context);

void array_copy(const array *to, const array *from);
void array_fill(const array *to, char *element);

#endif
