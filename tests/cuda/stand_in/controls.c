/* The way into each function of the driver, and the tests' controls over them. */
#include "tests/cuda/stand_in/state.h"
#include "tests/cuda/stand_in/stream.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_MEMORY ((size_t)16 << 30)
#define NAME(name, version, parameters) #name,

enum { MAX_BARRIERS = 1024 };

driver_state state = {.lock = PTHREAD_MUTEX_INITIALIZER, .memory_limit = DEFAULT_MEMORY};
_Thread_local bool is_in_callback;

static const char *const names[] = {CUDA_DRIVER_FUNCTIONS(NAME)};
static _Thread_local const char *place = "a kernel";
static int64_t call_counts[CALL_COUNT];
static struct {
    int nth;
    cu_result result;
} failures[CALL_COUNT];
static struct {
    const gpu_kernel *kernel;
    int line;
} barriers[MAX_BARRIERS];
static bool is_tolerant, is_forked;
static char last_message[1024];

static void lock(void)
{
    pthread_mutex_lock(&state.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&state.lock);
}

static void unlock_in_child(void)
{
    is_forked = state.device_count > 0;
    unlock();
}

__attribute__((constructor)) static void start(void)
{
    const char *seed = getenv("WEIR_STAND_IN_SEED");
    state.seed = seed ? strtoull(seed, NULL, 10) : 0;
    pthread_atfork(lock, unlock, unlock_in_child);
}

cu_result violation(cu_result result, const char *format, ...)
{
    int length = snprintf(last_message, sizeof last_message, "%s: ", place);
    va_list values;
    va_start(values, format);
    vsnprintf(last_message + length, sizeof last_message - length, format, values);
    va_end(values);
    if (!is_tolerant) {
        fprintf(stderr, "stand-in driver: violation in %s\n", last_message);
        abort();
    }
    state.counts.violations++;
    return result;
}

cu_result enter(call function, call_needs needs)
{
    lock();
    place = names[function];
    call_counts[function]++;
    if (is_forked)
        return violation(CU_NOT_INITIALIZED, "called in a forked child");
    if (is_in_callback)
        return violation(NOT_PERMITTED, "called in a stream's callback");
    if (needs != NEEDS_NOTHING && !state.device_count)
        return violation(CU_NOT_INITIALIZED, "called before cuInit");
    if (needs == NEEDS_CONTEXT && !current_context())
        return violation(INVALID_CONTEXT, "the thread has no current context");
    if (counts_down(&failures[function].nth))
        return failures[function].result;
    return needs == NEEDS_CONTEXT ? current_context()->ruin : 0;
}

void leave(__attribute__((unused)) cu_result *entry)
{
    place = "a kernel";
    unlock();
}

/* SplitMix64. */
uint64_t next_random(void)
{
    uint64_t z = state.seed += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

bool is_barrier_dropped(const gpu_kernel *kernel, int line)
{
    lock();
    int i = 0;
    while (i < state.counts.barriers && (barriers[i].kernel != kernel || barriers[i].line != line))
        i++;
    if (i == state.counts.barriers && i < MAX_BARRIERS) {
        barriers[i].kernel = kernel;
        barriers[i].line = line;
        state.counts.barriers++;
    }
    bool is_dropped = state.dropped_barrier < 0 || i + 1 == state.dropped_barrier;
    unlock();
    return is_dropped;
}

void *resized(void *block, size_t bytes)
{
    void *grown = realloc(block, bytes ? bytes : 1);
    if (!grown)
        abort();
    return grown;
}

void *handle_new(size_t bytes)
{
    static void *newest; /* a list, to show the leak checker that they are kept on purpose */
    void **link = memset(resized(NULL, sizeof *link + bytes), 0, sizeof *link + bytes);
    *link = newest;
    newest = link;
    return link + 1;
}

/* ---- The table ---------------------------------------------------------------------------- */

#define LOCKED(...) \
    lock();         \
    __VA_ARGS__;    \
    unlock()

static call call_named(const char *name)
{
    for (call function = 0; function < CALL_COUNT; function++)
        if (strcmp(names[function], name) == 0)
            return function;
    fprintf(stderr, "stand-in driver: there is no function %s\n", name);
    abort();
}

static stand_in_counts counts(void)
{
    LOCKED(stand_in_counts now = state.counts);
    return now;
}

static int64_t calls(const char *function)
{
    LOCKED(int64_t count = call_counts[call_named(function)]);
    return count;
}

static void fail_call(const char *name, int nth, int result)
{
    call function = call_named(name);
    LOCKED(failures[function].nth = nth, failures[function].result = result);
}

static void fail_kernel(int nth)
{
    LOCKED(state.failing_kernel = nth);
}

static void drop_wait(int nth)
{
    LOCKED(state.dropped_wait = nth);
}

static void drop_synchronize(int nth)
{
    LOCKED(state.dropped_synchronize = nth);
}

static void drop_barrier(int nth)
{
    LOCKED(state.dropped_barrier = nth, state.counts.barriers = 0);
}

static void hold(bool is_held)
{
    LOCKED(state.is_held = is_held, streams_wake());
}

static void limit_memory(size_t bytes)
{
    LOCKED(state.memory_limit = bytes);
}

static void seed(uint64_t value)
{
    LOCKED(state.seed = value);
}

static void tolerate(void)
{
    LOCKED(is_tolerant = true);
}

static const char *last_violation(void)
{
    return last_message;
}

static void reset(void)
{
    lock();
    streams_drain();
    memset(failures, 0, sizeof failures);
    state.failing_kernel = state.dropped_wait = state.dropped_synchronize = state.dropped_barrier =
        0;
    state.memory_limit = DEFAULT_MEMORY;
    state.is_held = is_tolerant = false;
    for (int i = 0; i < state.device_count; i++)
        state.devices[i].ruin = 0;
    unlock();
}

EXPORTED const stand_in_controls stand_in_table = {
    counts,       calls, fail_call, fail_kernel,    drop_wait, drop_synchronize, drop_barrier, hold,
    limit_memory, seed,  tolerate,  last_violation, reset};
