/* The clock, the floating-point mode and the CPU quota of this machine. */
#ifndef WEIR_RUNTIME_HOST_H
#define WEIR_RUNTIME_HOST_H

#include <stdint.h>
#include <time.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

static inline int64_t host_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

#ifdef __x86_64__

/* MXCSR also holds the flags of past exceptions, which are no part of the mode. */
enum { DEFAULT_FLOAT_MODE = 0x1f80, FLOAT_FLAGS = 0x3f };

static inline unsigned host_float_mode(void)
{
    return _mm_getcsr();
}

static inline void host_set_float_mode(unsigned mode)
{
    _mm_setcsr(mode);
}

#else

enum { DEFAULT_FLOAT_MODE = 0, FLOAT_FLAGS = 0 };

static inline unsigned host_float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return (unsigned)mode;
}

static inline void host_set_float_mode(unsigned mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)mode) : "memory");
}

#endif

/* Makes this thread round to nearest, keep subnormals and trap nothing. Returns the old mode. */
static inline unsigned host_reset_float_mode(void)
{
    unsigned mode = host_float_mode();
    if ((mode & ~(unsigned)FLOAT_FLAGS) != DEFAULT_FLOAT_MODE)
        host_set_float_mode(DEFAULT_FLOAT_MODE);
    return mode;
}

static inline void host_restore_float_mode(unsigned mode)
{
    if (host_float_mode() != mode)
        host_set_float_mode(mode);
}

/* The CPUs, rounded up, that the tightest cgroup around this process allows; INT_MAX if none sets
 * a quota. `root` is put before every path, and is "" outside tests. */
int host_cpu_quota(const char *root);

#endif
