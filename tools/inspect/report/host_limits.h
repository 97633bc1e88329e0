/* Measures the roofs of a roofline. */
#ifndef WEIR_TOOLS_INSPECT_REPORT_HOST_LIMITS_H
#define WEIR_TOOLS_INSPECT_REPORT_HOST_LIMITS_H

#include "runtime/base/arena.h"

/* Rates are for all the threads together, in each nanosecond. */
typedef struct host_limits {
    double peak;             /* f32 operations */
    double cache_bandwidth;  /* bytes read from the second level */
    double memory_bandwidth; /* bytes read from beyond the last */
    int64_t cache_bytes;     /* the size of the last level */
} host_limits;

/* Keeps `thread_count` threads busy for about a quarter of a second. */
weir_status host_limits_measure(arena *a, int thread_count, host_limits *out_limits);

#endif
