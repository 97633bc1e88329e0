/* The inside of a tensor, and the reuse of tensors that their users have released. */
#ifndef WEIR_RUNTIME_TENSOR_H
#define WEIR_RUNTIME_TENSOR_H

#include "runtime/base/sync.h"
#include "runtime/block.h"
#include "runtime/devices.h"

struct lane;

struct weir_tensor {
    atomic_word references;
    weir_dtype dtype;
    int rank;
    void *data; /* never NULL */
    size_t byte_count;
    block storage;                  /* empty if the data is the caller's */
    void (*release)(void *context); /* of the caller's data; may be NULL */
    void *context;
    int device;
    struct CUevent_st *arrival; /* after which another library's elements are there; may be NULL */
    atomic_word was_lent;       /* to another library's stream, which may outlast its reference */
    int64_t dims[];
};

/* Like weir_tensor_create. With a lane it is on that GPU, once the lane's stream is drained. */
weir_status tensor_create_on(const struct lane *l, weir_dtype dtype, int rank, const int64_t *dims,
                             weir_tensor **out_tensor);

/* Copies the tensor, or only retains it if it is on `device`, or that is DEVICE_ANY. */
weir_status tensor_to_device(const weir_tensor *tensor, int device, weir_tensor **out_tensor);

/* The last few tensors that one output produced. It keeps a reference to each, so one whose count
 * is back at 1 can be handed out again. Zeroed means empty. One thread uses it at a time. */
typedef struct tensor_cache {
    weir_tensor *tensors[4];
    unsigned next_victim;
} tensor_cache;

/* Like tensor_create_on. Every call on one cache passes the same type and rank. */
weir_status tensor_cache_take(tensor_cache *cache, const struct lane *l, weir_dtype dtype, int rank,
                              const int64_t *dims, weir_tensor **out_tensor);

/* Has the caller hold `taken` in place of `old`, which may be NULL. If `taken` came from `cache`,
 * `old` takes its place there, so that updates of many values in turn allocate nothing. */
void tensor_cache_trade(tensor_cache *cache, weir_tensor *taken, weir_tensor *old);

void tensor_cache_clear(tensor_cache *cache);

#endif
