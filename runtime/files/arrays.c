/* Expands the arrays of a tensor file. */
#include "runtime/files/arrays.h"

#include "runtime/base/dtype.h"

#include <string.h>

static size_t index_at(const void *indices, size_t position)
{
    return (size_t)dtype_load_integer(WEIR_I64, (const char *)indices + position * sizeof(int64_t));
}

void array_copy_dense(const named_array *array, void *destination)
{
    if (array->byte_count == 0)
        return;
    const sparse_index *sparse = array->sparse;
    if (!sparse) {
        memcpy(destination, array->data, array->byte_count);
        return;
    }

    char *to = memset(destination, 0, array->byte_count);
    const char *from = array->data;
    size_t rows = (size_t)array->dims[0], row_bytes = array->byte_count / rows;
    if (!sparse->row_starts) {
        for (size_t i = 0; i < (size_t)sparse->count; i++)
            memcpy(to + index_at(sparse->indices, i) * row_bytes, from + i * row_bytes, row_bytes);
        return;
    }
    size_t size = dtype_size(array->dtype);
    for (size_t row = 0, i = 0; row < rows; row++, to += row_bytes)
        for (size_t end = index_at(sparse->row_starts, row + 1); i < end; i++)
            memcpy(to + index_at(sparse->indices, i) * size, from + i * size, size);
}
