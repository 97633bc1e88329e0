/* Makes, counts and recycles tensors. */
#include "runtime/tensor.h"

#include "runtime/base/dtype.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/hooks.h"
#include "runtime/format.h"

#include <inttypes.h>
#include <stdlib.h>

/* A cache keeps no larger tensor, so that releasing one gives its memory back at once. */
enum { MAX_CACHED_BYTES = 256 << 20 };

static weir_status count_bytes(weir_dtype dtype, int rank, const int64_t *dims, size_t *out_bytes)
{
    int64_t bytes = (int64_t)dtype_size(dtype);
    if (bytes == 0)
        return status_new(WEIR_INVALID_ARGUMENT, "%d is not an element type", (int)dtype);
    if (rank < 0 || rank > WEIR_MAX_RANK)
        return status_new(WEIR_INVALID_ARGUMENT, "a tensor has 0 to %d axes, not %d", WEIR_MAX_RANK,
                          rank);
    if (rank > 0 && !dims)
        return status_new(WEIR_INVALID_ARGUMENT, "the sizes of a tensor with %d axes are NULL",
                          rank);

    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0)
            return status_new(WEIR_INVALID_ARGUMENT, "axis %d has the negative size %" PRId64, axis,
                              dims[axis]);
        if (dims[axis] > FORMAT_MAX_SIZE)
            return status_new(WEIR_UNSUPPORTED, "axis %d has size %" PRId64 "; the limit is 2^48",
                              axis, dims[axis]);
        if (__builtin_mul_overflow(bytes, dims[axis], &bytes))
            bytes = INT64_MAX; /* A later axis may still be 0. */
    }
    if (bytes > FORMAT_MAX_SIZE)
        return status_new(WEIR_UNSUPPORTED, "the tensor exceeds the limit of 2^48 bytes");
    *out_bytes = (size_t)bytes;
    return NULL;
}

static void set_dims(weir_tensor *tensor, const int64_t *dims, size_t byte_count)
{
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->dims[axis] = dims[axis];
    tensor->byte_count = byte_count;
}

static int device_of(const lane *l)
{
    return l ? l->gpu->device : DEVICE_CPU;
}

/* Allocates the elements too if `data` is NULL. */
static weir_status make_tensor(const lane *l, weir_dtype dtype, int rank, const int64_t *dims,
                               size_t byte_count, void *data, weir_tensor **out_tensor)
{
    weir_tensor *tensor = malloc(sizeof *tensor + (size_t)rank * sizeof *dims);
    if (!tensor)
        return status_out_of_memory();
    *tensor =
        (weir_tensor){.references = {1}, .dtype = dtype, .rank = rank, .device = device_of(l)};
    set_dims(tensor, dims, byte_count);
    weir_status status = data ? NULL
                         : l  ? gpu_resize(l, &tensor->storage, byte_count, 0)
                              : block_resize(&tensor->storage, byte_count, 0);
    if (status) {
        free(tensor);
        return status;
    }
    tensor->data = data ? data : tensor->storage.bytes;
    *out_tensor = tensor;
    return NULL;
}

weir_status tensor_create_on(const lane *l, weir_dtype dtype, int rank, const int64_t *dims,
                             weir_tensor **out_tensor)
{
    *out_tensor = NULL;
    size_t byte_count = 0;
    TRY(count_bytes(dtype, rank, dims, &byte_count));
    return make_tensor(l, dtype, rank, dims, byte_count, NULL, out_tensor);
}

weir_status weir_tensor_create(weir_dtype dtype, int rank, const int64_t *dims,
                               weir_tensor **out_tensor)
{
    return tensor_create_on(NULL, dtype, rank, dims, out_tensor);
}

weir_status weir_tensor_wrap(weir_dtype dtype, int rank, const int64_t *dims, void *data,
                             weir_tensor **out_tensor)
{
    *out_tensor = NULL;
    size_t byte_count = 0;
    TRY(count_bytes(dtype, rank, dims, &byte_count));
    if (!data && byte_count > 0)
        return status_new(WEIR_INVALID_ARGUMENT, "the data of a tensor of %zu bytes is NULL",
                          byte_count);
    if ((uintptr_t)data % dtype_size(dtype) != 0)
        return status_new(WEIR_INVALID_ARGUMENT, "%s data must be aligned to %zu bytes",
                          weir_dtype_name(dtype), dtype_size(dtype));
    return make_tensor(NULL, dtype, rank, dims, byte_count, data, out_tensor);
}

weir_status weir_tensor_adopt(weir_dtype dtype, int rank, const int64_t *dims, void *data,
                              void (*release)(void *context), void *context,
                              weir_tensor **out_tensor)
{
    TRY(weir_tensor_wrap(dtype, rank, dims, data, out_tensor));
    (*out_tensor)->release = release;
    (*out_tensor)->context = context;
    return NULL;
}

void weir_tensor_retain(weir_tensor *tensor)
{
    sync_add(&tensor->references, 1);
}

void weir_tensor_release(weir_tensor *tensor)
{
    if (tensor && sync_count_down(&tensor->references)) {
        if (tensor->arrival)
            cuda_tensor_forget(tensor);
        if (tensor->release)
            tensor->release(tensor->context);
        block_free(&tensor->storage);
        free(tensor);
    }
}

weir_dtype weir_tensor_dtype(const weir_tensor *tensor)
{
    return tensor->dtype;
}

int weir_tensor_rank(const weir_tensor *tensor)
{
    return tensor->rank;
}

const int64_t *weir_tensor_dims(const weir_tensor *tensor)
{
    return tensor->dims;
}

size_t weir_tensor_byte_count(const weir_tensor *tensor)
{
    return tensor->byte_count;
}

void *weir_tensor_data(const weir_tensor *tensor)
{
    return tensor->data;
}

const char *weir_tensor_device(const weir_tensor *tensor)
{
    return device_name(tensor->device);
}

/* ---- Recycling ---------------------------------------------------------------------------- */

/* The first place that is empty or holds an unused tensor; failing that, each place in turn. */
static weir_tensor **choose_place(tensor_cache *cache, bool *out_is_reusable)
{
    for (size_t i = 0; i < COUNT_OF(cache->tensors); i++) {
        weir_tensor *tensor = cache->tensors[i];
        /* Acquire, pairs with the last user's release: its reads come before our writes. */
        *out_is_reusable = tensor && sync_load_acquire(&tensor->references) == 1;
        if (!tensor || *out_is_reusable)
            return &cache->tensors[i];
    }
    return &cache->tensors[cache->next_victim++ % COUNT_OF(cache->tensors)];
}

weir_status tensor_cache_take(tensor_cache *cache, const lane *l, weir_dtype dtype, int rank,
                              const int64_t *dims, weir_tensor **out_tensor)
{
    size_t byte_count = 0;
    TRY(count_bytes(dtype, rank, dims, &byte_count));
    if (byte_count > MAX_CACHED_BYTES)
        return make_tensor(l, dtype, rank, dims, byte_count, NULL, out_tensor);

    bool is_reusable;
    weir_tensor **place = choose_place(cache, &is_reusable);
    if (is_reusable && (*place)->device == device_of(l) && !sync_load(&(*place)->was_lent) &&
        byte_count <= (*place)->storage.capacity &&
        !block_is_wasteful((*place)->storage.capacity, byte_count)) {
        set_dims(*place, dims, byte_count);
    } else {
        /* An output that grows a little with each run, as a KV cache does, would otherwise pay for
         * new pages every time. */
        size_t had = is_reusable ? (*place)->storage.capacity : 0, roomy = had + had / 4;
        bool is_growing = had < byte_count && byte_count < roomy && roomy <= MAX_CACHED_BYTES;
        weir_tensor_release(*place);
        *place = NULL;
        TRY(make_tensor(l, dtype, rank, dims, is_growing ? roomy : byte_count, NULL, place));
        (*place)->byte_count = byte_count;
    }
    sync_store(&(*place)->references, 2); /* No other thread can reach it yet. */
    *out_tensor = *place;
    return NULL;
}

void tensor_cache_trade(tensor_cache *cache, weir_tensor *taken, weir_tensor *old)
{
    bool fits = cache && old && old->storage.bytes && !old->release &&
                old->storage.capacity <= MAX_CACHED_BYTES && old->dtype == taken->dtype &&
                old->rank == taken->rank;
    for (size_t i = 0; fits && i < COUNT_OF(cache->tensors); i++) {
        if (cache->tensors[i] == taken) {
            cache->tensors[i] = old;
            return;
        }
    }
    weir_tensor_retain(taken);
    weir_tensor_release(old);
}

void tensor_cache_clear(tensor_cache *cache)
{
    for (size_t i = 0; i < COUNT_OF(cache->tensors); i++)
        weir_tensor_release(cache->tensors[i]);
    *cache = (tensor_cache){0};
}
