/* The inside of a tensor, and the reuse of tensors that their users have released. */
#ifndef WEIR_RUNTIME_TENSOR_H
#define WEIR_RUNTIME_TENSOR_H

#include "runtime/base/sync.h"
#include "runtime/block.h"

struct weir_tensor {
    atomic_word references;
    weir_dtype dtype;
    int rank;
    void *data; /* never NULL */
    size_t byte_count;
    block storage;                  /* empty if the data is the caller's */
    void (*release)(void *context); /* of the caller's data; may be NULL */
    void *context;
    int64_t dims[];
};

/* The last few tensors that one output produced. It keeps a reference to each, so one whose count
 * is back at 1 can be handed out again. Zeroed means empty. One thread uses it at a time. */
typedef struct tensor_cache {
    weir_tensor *tensors[4];
    unsigned next_victim;
} tensor_cache;

/* Like weir_tensor_create. Every call on one cache passes the same type and rank. */
weir_status tensor_cache_take(tensor_cache *cache, weir_dtype dtype, int rank, const int64_t *dims,
                              weir_tensor **out_tensor);

/* Has the caller hold `taken` in place of `old`, which may be NULL. If `taken` came from `cache`,
 * `old` takes its place there, so that updates of many values in turn allocate nothing. */
void tensor_cache_trade(tensor_cache *cache, weir_tensor *taken, weir_tensor *old);

void tensor_cache_clear(tensor_cache *cache);

#endif
