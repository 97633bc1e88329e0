/* Opens each GPU once, guards the calls of the driver, and allocates device memory. */
#include "runtime/cuda/gpu.h"

#include "runtime/cuda/hooks.h"

#include <stdlib.h>
#include <time.h>

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static atomic_pointer gpus[MAX_GPUS];

/* ---- Visits ------------------------------------------------------------------------------- */

static atomic_word visit_count, is_exiting;

/* The driver takes itself apart after this, so the threads that are in it get a second to leave.
 * (A) A visitor counts itself and then reads the flag; (B) this does the reverse. */
static void close_at_exit(void)
{
    sync_add(&is_exiting, 1);
    sync_fence_after_update(); /* (B) */
    for (int i = 0; i < 1000 && !driver_is_lost() && sync_load_acquire(&visit_count); i++)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

weir_status gpu_enter(const gpu *g, gpu_visit *out_visit)
{
    *out_visit = CU_CAPTURE_RELAXED;
    if (driver_is_lost())
        return driver_loss();
    sync_add(&visit_count, 1);
    sync_fence_after_update(); /* (A) */
    weir_status status =
        sync_load(&is_exiting)
            ? status_new(WEIR_CANCELLED, "CUDA cannot be used, since the process is exiting")
            : driver_check(driver.cuCtxPushCurrent(g->context), "use the GPU");
    if (status)
        sync_add(&visit_count, -1);
    else
        driver.cuThreadExchangeStreamCaptureMode(out_visit);
    return status;
}

bool gpu_try_enter(const gpu *g, gpu_visit *out_visit)
{
    weir_status status = gpu_enter(g, out_visit);
    weir_status_free(status);
    return !status;
}

void gpu_leave(gpu_visit visit)
{
    cu_context ours;
    driver.cuThreadExchangeStreamCaptureMode(&visit);
    driver.cuCtxPopCurrent(&ours);
    sync_add(&visit_count, -1);
}

/* ---- Opening ------------------------------------------------------------------------------ */

weir_status gpu_architecture(int device, uint32_t *out_architecture)
{
    uint32_t architectures[MAX_GPUS];
    size_t count;
    TRY(cuda_architectures(architectures, &count));
    if ((size_t)(device - DEVICE_CUDA) >= count)
        return status_new(WEIR_UNSUPPORTED, "there is no %s: this machine has %zu GPU%s",
                          device_name(device), count, count == 1 ? "" : "s");
    *out_architecture = architectures[device - DEVICE_CUDA];
    return NULL;
}

/* The pool is Weir's own, so that its setting does not change another library's. */
static cu_result furnish(gpu *g, int handle)
{
    size_t total_bytes = 0;
    cu_result result = driver.cuDeviceTotalMem(&total_bytes, handle);
    cu_pool_properties properties = {.allocation_type = CU_ALLOCATION_PINNED,
                                     .location_type = CU_LOCATION_DEVICE,
                                     .location_id = g->device - DEVICE_CUDA};
    if (!result && !g->pool)
        result = driver.cuMemPoolCreate(&g->pool, &properties);
    uint64_t kept_bytes = total_bytes / 4;
    if (!result)
        result = driver.cuMemPoolSetAttribute(g->pool, CU_RELEASE_THRESHOLD, &kept_bytes);
    return result ? result : driver.cuStreamCreate(&g->disposal, CU_NON_BLOCKING);
}

/* After a failure, the next attempt goes on from what `g` has. */
static weir_status set_up(gpu *g)
{
    int handle = 0, has_pools = 0;
    cu_result result = driver.cuDeviceGet(&handle, g->device - DEVICE_CUDA);
    if (!result)
        result = driver.cuDeviceGetAttribute(&has_pools, CU_HAS_MEMORY_POOLS, handle);
    if (!result && !has_pools)
        return status_new(WEIR_UNSUPPORTED, "the GPU has no stream-ordered memory pools");
    if (!result && !g->context)
        result = driver.cuDevicePrimaryCtxRetain(&g->context, handle);
    TRY(driver_check(result, "open the GPU"));
    gpu_visit visit;
    TRY(gpu_enter(g, &visit));
    result = furnish(g, handle);
    gpu_leave(visit);
    return driver_check(result, "open the GPU");
}

static void make_lanes(gpu *g, lane_group *group)
{
    pthread_mutex_init(&group->lock, NULL);
    for (lane *l = group->lanes; l < group->lanes + LANES_PER_GROUP; l++) {
        *l = (lane){.gpu = g, .group = group, .next = group->idle};
        group->idle = l;
    }
}

static weir_status open_once(int device)
{
    static gpu *attempts[MAX_GPUS];
    static bool has_exit_handler;
    if (gpu_of(device))
        return NULL;
    gpu **g = &attempts[device - DEVICE_CUDA];
    if (!*g && !(*g = calloc(1, sizeof **g)))
        return status_out_of_memory();
    (*g)->device = device;
    TRY(status_context(set_up(*g), "on %s", device_name(device)));
    make_lanes(*g, &(*g)->for_callers);
    make_lanes(*g, &(*g)->for_pools);
    /* After the driver's own handlers, so that it runs before them. */
    has_exit_handler = has_exit_handler || atexit(close_at_exit) == 0;
    sync_swap_pointer(&gpus[device - DEVICE_CUDA], *g);
    return NULL;
}

gpu *gpu_of(int device)
{
    return sync_load_pointer_acquire(&gpus[device - DEVICE_CUDA]);
}

weir_status gpu_open(int device, gpu **out_gpu)
{
    if (driver_is_lost())
        return driver_loss();
    if ((*out_gpu = gpu_of(device)))
        return NULL;
    uint32_t architecture;
    TRY(gpu_architecture(device, &architecture));
    pthread_mutex_lock(&opening);
    weir_status status = open_once(device);
    pthread_mutex_unlock(&opening);
    *out_gpu = gpu_of(device);
    return status;
}

/* ---- Memory ------------------------------------------------------------------------------- */

static weir_status allocate(const lane *l, size_t size, size_t roomy, block *out_block)
{
    cu_address address = 0;
    size_t capacity = roomy > size ? roomy : size;
    cu_result result = driver.cuMemAllocFromPoolAsync(&address, capacity, l->gpu->pool, l->stream);
    if (result == CU_OUT_OF_MEMORY && capacity > size)
        result = driver.cuMemAllocFromPoolAsync(&address, capacity = size, l->gpu->pool, l->stream);
    if (result == CU_OUT_OF_MEMORY)
        return status_new(WEIR_OUT_OF_MEMORY, "%s is out of memory: it has no room for %zu bytes",
                          device_name(l->gpu->device), size);
    TRY(driver_check(result, "allocate memory"));
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    *out_block = (block){(char *)(uintptr_t)address, .capacity = capacity, .gpu = l->gpu->device};
    return NULL;
}

static void free_in_order(const lane *l, block *b)
{
    if (b->bytes)
        driver.cuMemFreeAsync(gpu_address(b->bytes), l->stream);
    *b = (block){0};
}

weir_status gpu_resize(const lane *l, block *b, size_t size, size_t kept)
{
    if (size > b->capacity || !b->bytes) {
        size_t roomy = b->capacity + b->capacity / 2;
        if (kept == 0)
            free_in_order(l, b);
        block grown = {0};
        TRY(allocate(l, size ? size : 1, roomy, &grown));
        weir_status status = gpu_copy(l, grown.bytes, grown.gpu, b->bytes, grown.gpu, kept);
        free_in_order(l, status ? &grown : b);
        TRY(status);
        *b = grown;
    }
    b->size = size;
    b->peak = size > b->peak ? size : b->peak;
    return NULL;
}

void cuda_free(int device, void *bytes)
{
    const gpu *g = gpu_of(device);
    gpu_visit visit;
    if (!gpu_try_enter(g, &visit))
        return;
    driver.cuMemFreeAsync(gpu_address(bytes), g->disposal);
    gpu_leave(visit);
}

weir_status gpu_copy(const lane *l, void *to, int to_device, const void *from, int from_device,
                     size_t bytes)
{
    if (bytes == 0)
        return NULL;
    cu_result result =
        to_device == from_device
            ? driver.cuMemcpyDtoDAsync(gpu_address(to), gpu_address(from), bytes, l->stream)
            : driver.cuMemcpyPeerAsync(gpu_address(to), gpu_of(to_device)->context,
                                       gpu_address(from), gpu_of(from_device)->context, bytes,
                                       l->stream);
    return driver_check(result, "copy device memory");
}
