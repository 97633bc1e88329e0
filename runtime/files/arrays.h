/* The named arrays of a tensor file, as views of the file's bytes. */
#ifndef WEIR_RUNTIME_FILES_ARRAYS_H
#define WEIR_RUNTIME_FILES_ARRAYS_H

#include "runtime/base/arena.h"

/* The most arrays that a file may hold. */
#define FILE_MAX_ARRAYS (1 << 20)

/* Says where the stored elements of a sparse array belong. Indices are i64, at any alignment, and
 * the reader has checked that they are in range. */
typedef struct sparse_index {
    int64_t count;          /* of stored rows, or with `row_starts`, of stored elements */
    const void *indices;    /* the row of each, or with `row_starts`, the column */
    const void *row_starts; /* dims[0] + 1 positions in `indices`, or NULL */
} sparse_index;

typedef struct named_array {
    const char *name; /* NULL in a file without names */
    weir_dtype dtype;
    int rank;
    const int64_t *dims;
    size_t byte_count;          /* when dense */
    const void *data;           /* in the file, at any alignment */
    const sparse_index *sparse; /* NULL if `data` holds every element, in row-major order */
} named_array;

typedef VEC(named_array) array_list;

/* Writes all `byte_count` bytes of the array, sparse or not. */
void array_copy_dense(const named_array *array, void *destination);

#endif
