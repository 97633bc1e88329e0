/* A GPU's context and memory. What is made for a GPU lasts as long as the process. */
#ifndef WEIR_RUNTIME_CUDA_GPU_H
#define WEIR_RUNTIME_CUDA_GPU_H

#include "runtime/block.h"
#include "runtime/cuda/driver.h"
#include "runtime/devices.h"

#include <pthread.h>

typedef struct gpu gpu;

/* A stream with pinned memory for its copies. One run holds it at a time, and leaves it drained. */
typedef struct lane {
    gpu *gpu;
    struct lane_group *group;
    struct lane *next;
    cu_stream stream;
    char *staging;
    size_t staged_bytes; /* in use until the stream is next drained */
} lane;

/* Lanes bound the runs that hold working memory, as seats do on the CPU. */
enum { LANES_PER_GROUP = 8 };

typedef struct lane_group {
    pthread_mutex_t lock;
    lane *idle;
    struct lane_waiter *first, *last;
    lane lanes[LANES_PER_GROUP];
} lane_group;

struct gpu {
    int device;
    cu_context context; /* the primary one, which other libraries share */
    cu_pool pool;
    cu_stream disposal; /* for freeing memory that no lane is using */

    /* Apart, so that a thread that waits for the GPU itself never depends on a pool. */
    lane_group for_callers, for_pools;
};

/* Such as 90 for sm_90. Fails if there is no such GPU, but makes no context. */
weir_status gpu_architecture(int device, uint32_t *out_architecture);

weir_status gpu_open(int device, gpu **out_gpu);

/* Of a device that has been opened. */
gpu *gpu_of(int device);

/* Every call of the driver lies between these two, which nest, and leave the thread as it was. */
typedef int gpu_visit;
weir_status gpu_enter(const gpu *g, gpu_visit *out_visit);
void gpu_leave(gpu_visit visit);

/* For tidying up, which is skipped if the driver may not be called. */
bool gpu_try_enter(const gpu *g, gpu_visit *out_visit);

/* Buffers hold device addresses as pointers, which the host never follows. */
static inline cu_address gpu_address(const void *pointer)
{
    return (uintptr_t)pointer;
}

/* block_resize, in the order of the lane's stream. block_free frees it once that is drained. */
weir_status gpu_resize(const lane *l, block *b, size_t size, size_t kept);

/* From any GPU to any. */
weir_status gpu_copy(const lane *l, void *to, int to_device, const void *from, int from_device,
                     size_t bytes);

#endif
