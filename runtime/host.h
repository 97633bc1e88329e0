/* The clock, the floating-point mode and the CPU quota of this machine. */
#ifndef WEIR_RUNTIME_HOST_H
#define WEIR_RUNTIME_HOST_H

#include <stdint.h>
#include <time.h>
#include <xmmintrin.h>

static inline int64_t host_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Makes this thread round to nearest, keep subnormals and trap nothing. Returns the old mode. */
static inline unsigned host_reset_float_mode(void)
{
    enum { STICKY_FLAGS = 0x3f, DEFAULT_MODE = 0x1f80 };
    unsigned mode = _mm_getcsr();
    if ((mode & ~(unsigned)STICKY_FLAGS) != DEFAULT_MODE)
        _mm_setcsr(DEFAULT_MODE);
    return mode;
}

static inline void host_restore_float_mode(unsigned mode)
{
    if (_mm_getcsr() != mode)
        _mm_setcsr(mode);
}

/* The CPUs, rounded up, that the tightest cgroup around this process allows; INT_MAX if none sets
 * a quota. `root` is put before every path, and is "" outside tests. */
int host_cpu_quota(const char *root);

#endif
