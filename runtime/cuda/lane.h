/* Shares out a GPU's lanes, and copies between the host and the GPU through them. */
#ifndef WEIR_RUNTIME_CUDA_LANE_H
#define WEIR_RUNTIME_CUDA_LANE_H

#include "runtime/cuda/gpu.h"
#include "runtime/format.h"

typedef struct lane_waiter {
    struct lane_waiter *next;
    void (*wake)(void *context, lane *l); /* on the thread that gives the lane up */
    void *context;
} lane_waiter;

/* An idle lane, or else NULL, and the waiter is woken in its turn, perhaps before this returns. */
lane *lane_take(lane_group *group, lane_waiter *waiter, bool goes_first);

/* Sleeps until one of the callers' lanes is idle. */
lane *lane_await(gpu *g);

void lane_give(lane *l);

/* Within a visit, before any other use: makes the stream and its pinned memory if they are new. */
weir_status lane_prepare(lane *l);

/* Pinned memory to which the holder may copy a fault. */
format_fault *lane_fault(const lane *l);

typedef struct transfer {
    char *host, *device;
    size_t bytes; /* that are left */
    bool is_download;
    const char *staging; /* where the next `staged_bytes` of a download will arrive */
    size_t staged_bytes;
} transfer;

/* Queues as much as the pinned memory holds. If *out_must_wait, then drain the stream, call
 * lane_collect, and call this again. Otherwise the host's part is done. */
weir_status lane_transfer(lane *l, transfer *transfers, size_t count, bool *out_must_wait);

/* Follows each draining of the stream. */
void lane_collect(lane *l, transfer *transfers, size_t count);

/* Both of those, waiting on this thread as often as needed. The last upload may be in flight. */
weir_status lane_transfer_all(lane *l, transfer t);

/* Calls work(l, context) in a visit with a caller's lane, and waits for what it queued. */
weir_status lane_do(gpu *g, weir_status (*work)(lane *l, void *context), void *context);

#endif
