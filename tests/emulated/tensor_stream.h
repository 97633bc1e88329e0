/* Tensors in a stream: as int64_t the type, the rank and the dims, and then the elements. */
#ifndef WEIR_TESTS_EMULATED_TENSOR_STREAM_H
#define WEIR_TESTS_EMULATED_TENSOR_STREAM_H

#include <stdbool.h>
#include <stdio.h>
#include <weir/runtime.h>

/* A failure shows in ferror. */
static inline void stream_write(FILE *stream, const weir_tensor *tensor)
{
    int64_t type[] = {weir_tensor_dtype(tensor), weir_tensor_rank(tensor)};
    fwrite(type, sizeof type, 1, stream);
    fwrite(weir_tensor_dims(tensor), sizeof(int64_t), (size_t)type[1], stream);
    fwrite(weir_tensor_data(tensor), 1, weir_tensor_byte_count(tensor), stream);
}

static inline bool stream_read_bytes(FILE *stream, void *bytes, size_t size)
{
    return !feof(stream) && !ferror(stream) && fread(bytes, 1, size, stream) == size;
}

/* NULL unless the stream holds a whole tensor. */
static inline weir_tensor *stream_read(FILE *stream)
{
    int64_t type[2], dims[WEIR_MAX_RANK];
    if (!stream_read_bytes(stream, type, sizeof type) || (uint64_t)type[1] > WEIR_MAX_RANK ||
        !stream_read_bytes(stream, dims, (size_t)type[1] * sizeof *dims))
        return NULL;
    weir_tensor *tensor;
    weir_status_free(weir_tensor_create((weir_dtype)type[0], (int)type[1], dims, &tensor));
    if (tensor &&
        stream_read_bytes(stream, weir_tensor_data(tensor), weir_tensor_byte_count(tensor)))
        return tensor;
    weir_tensor_release(tensor);
    return NULL;
}

#endif
