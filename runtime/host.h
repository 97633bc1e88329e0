/* The clock and the CPU quota of this machine. */
#ifndef WEIR_RUNTIME_HOST_H
#define WEIR_RUNTIME_HOST_H

#include <stdint.h>
#include <time.h>

static inline int64_t host_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* The CPUs, rounded up, that the tightest cgroup around this process allows; INT_MAX if none sets
 * a quota. `root` is put before every path, and is "" outside tests. */
int host_cpu_quota(const char *root);

#endif
