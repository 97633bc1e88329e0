/* What the parts of the stand-in driver share. One lock guards all of it. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_STATE_H
#define WEIR_TESTS_CUDA_STAND_IN_STATE_H

#include "runtime/cuda/driver.h"
#include "tests/cuda/stand_in/controls.h"
#include "tests/cuda/stand_in/gpu.h"

#include <pthread.h>

#define EXPORTED __attribute__((visibility("default")))

/* Each function is defined under its plain name, and exported under that of its version. */
#define DECLARE(name, version, parameters) \
    EXPORTED cu_result name parameters __asm__(#name #version);
CUDA_DRIVER_FUNCTIONS(DECLARE)

#define NUMBER(name, version, parameters) CALL_##name,
typedef enum { CUDA_DRIVER_FUNCTIONS(NUMBER) CALL_COUNT } call;

/* As numbered in cuda.h. */
enum {
    INVALID_VALUE = 1,
    INVALID_DEVICE = 101,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY_FOR_GPU = 209,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    ILLEGAL_ADDRESS = 700,
    LAUNCH_FAILED = 719,
    NOT_PERMITTED = 800,
};

enum { MAX_DEVICES = 8 };

/* A device, and its primary context. */
struct CUctx_st {
    int ordinal, architecture;
    cu_result ruin; /* what every call gives once a kernel has faulted */
    size_t used_bytes;
    cu_stream legacy_stream;
};

typedef struct {
    pthread_mutex_t lock;
    struct CUctx_st devices[MAX_DEVICES];
    int device_count; /* 0 until cuInit */
    stand_in_counts counts;
    int failing_kernel, dropped_wait, dropped_synchronize, dropped_barrier;
    bool is_held;
    size_t memory_limit;
    uint64_t seed;
} driver_state;

extern driver_state state;
extern _Thread_local bool is_in_callback;

#define CHECK(expression)                  \
    do {                                   \
        cu_result failure_ = (expression); \
        if (failure_)                      \
            return failure_;               \
    } while (0)

typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } call_needs;

/* Begins a function of the driver, which holds the lock until it returns. */
#define ENTER(name, needs)                                                        \
    __attribute__((cleanup(leave))) cu_result entry_ = enter(CALL_##name, needs); \
    CHECK(entry_)

cu_result enter(call function, call_needs needs);
void leave(cu_result *entry);

/* Aborts, or if the test expects it, gives `result`. */
__attribute__((format(printf, 2, 3))) cu_result violation(cu_result result, const char *format,
                                                          ...);

/* The calling thread's, or NULL. */
cu_context current_context(void);

/* Whether a control's `nth` has come. */
static inline bool counts_down(int *nth)
{
    return *nth < 0 || (*nth && --*nth == 0);
}

uint64_t next_random(void);

/* For grid.is_barrier_dropped. */
bool is_barrier_dropped(const gpu_kernel *kernel, int line);

/* Like realloc, but it cannot fail. */
void *resized(void *block, size_t bytes);

/* Zeroed, and never freed, so that using a handle after its end can be told. */
void *handle_new(size_t bytes);

#endif
