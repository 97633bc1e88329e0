/* What the benchmarks in C share. */
#ifndef WEIR_TOOLS_BENCH_COMMON_H
#define WEIR_TOOLS_BENCH_COMMON_H

#include <stdio.h>
#include <stdlib.h>
#include <weir/runtime.h>

_Noreturn static inline void fail(weir_status status)
{
    fprintf(stderr, "error: %s\n", weir_status_message(status));
    exit(1);
}

static inline void check(weir_status status)
{
    if (status)
        fail(status);
}

static inline int compare_times(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Leaves them sorted. */
static inline double median(double *times, size_t count)
{
    qsort(times, count, sizeof *times, compare_times);
    return times[count / 2];
}

#endif
