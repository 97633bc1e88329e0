/* Opens the driver when it is first needed, and words its errors. */
#include "runtime/cuda/driver.h"

#include "runtime/base/fork.h"
#include "runtime/base/resident.h"
#include "runtime/base/sync.h"
#include "runtime/devices.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

cuda_driver driver;

static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static atomic_word gpu_count; /* 0 until the driver is open */
static bool has_started, is_lost;

static void forget_driver_in_child(void)
{
    is_lost = has_started;
    pthread_mutex_init(&opening, NULL);
}

AT_LOAD static void add_fork_handler(void)
{
    pthread_atfork(NULL, NULL, forget_driver_in_child);
}

bool driver_is_lost(void)
{
    return is_lost;
}

weir_status driver_loss(void)
{
    return status_new(WEIR_UNSUPPORTED,
                      "CUDA cannot be used in a forked child of a process that has used it\n"
                      "  fork before the first use, or start the child afresh (\"spawn\")");
}

weir_status driver_check(cu_result result, const char *action)
{
    if (!result)
        return NULL;
    const char *text = NULL;
    driver.cuGetErrorString(result, &text);
    return status_new(result == CU_OUT_OF_MEMORY ? WEIR_OUT_OF_MEMORY : WEIR_SYSTEM_ERROR,
                      "CUDA cannot %s: %s (error %d)", action, text ? text : "unknown error",
                      result);
}

static weir_status find_functions(void)
{
    const char *path = secure_getenv("WEIR_CUDA_DRIVER");
    path = path && *path ? path : "libcuda.so.1";
    library_opener *open_library = resident_find_dlopen();
    void *library = open_library ? open_library(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library)
        return status_new(WEIR_UNSUPPORTED,
                          "CUDA needs NVIDIA's driver, which cannot be loaded: %s",
                          open_library ? dlerror() : "this program is linked statically");

#define LIST_SYMBOL(name, version, parameters) #name #version "\0"
    char *member = (char *)&driver;
    for (const char *symbol = CUDA_DRIVER_FUNCTIONS(LIST_SYMBOL); *symbol;
         symbol += strlen(symbol) + 1, member += sizeof(void *)) {
        void *function = dlsym(library, symbol);
        if (!function)
            return status_new(WEIR_UNSUPPORTED,
                              "Weir needs a driver for CUDA 12.0 or later, but %s has no %s", path,
                              symbol);
        memcpy(member, (const void *)&function, sizeof function);
    }
    return NULL;
}

/* A failure is not remembered, so a later call may find a driver. */
static weir_status start(void)
{
    TRY(find_functions());
    has_started = true;
    int count = 0;
    cu_result result = driver.cuInit(0);
    if (!result)
        result = driver.cuDeviceGetCount(&count);
    has_started = count > 0;
    if (result == CU_NOT_INITIALIZED && fork_generation) /* Another library had started it. */
        return driver_loss();
    if (result != CU_NO_DEVICE)
        TRY(driver_check(result, "start"));
    if (count <= 0)
        return status_new(WEIR_UNSUPPORTED, "NVIDIA's driver finds no GPU");
    sync_store_release(&gpu_count, (uint64_t)min_i64(count, MAX_GPUS));
    return NULL;
}

weir_status driver_open(int *out_gpu_count)
{
    if (is_lost)
        return driver_loss();
    weir_status status = NULL;
    if (!sync_load_acquire(&gpu_count)) {
        resident_stay_loaded(); /* The driver's threads will call back. */
        pthread_mutex_lock(&opening);
        status = sync_load(&gpu_count) ? NULL : start();
        pthread_mutex_unlock(&opening);
    }
    *out_gpu_count = (int)sync_load(&gpu_count);
    return status;
}

int weir_gpu_count(void)
{
    int count = 0;
    weir_status_free(driver_open(&count));
    return count;
}

weir_status cuda_architectures(uint32_t out_architectures[MAX_GPUS], size_t *out_count)
{
    *out_count = 0;
    int count = 0;
    TRY(driver_open(&count));
    for (int ordinal = 0; ordinal < count; ordinal++) {
        int handle = 0, major = 0, minor = 0;
        cu_result result = driver.cuDeviceGet(&handle, ordinal);
        if (!result)
            result = driver.cuDeviceGetAttribute(&major, CU_CAPABILITY_MAJOR, handle);
        if (!result)
            result = driver.cuDeviceGetAttribute(&minor, CU_CAPABILITY_MINOR, handle);
        TRY(driver_check(result, "describe a GPU"));
        out_architectures[ordinal] = (uint32_t)(major * 10 + minor);
    }
    *out_count = (size_t)count;
    return NULL;
}
