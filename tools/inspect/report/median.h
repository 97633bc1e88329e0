/* The middle of some measurements, which a few disturbed ones do not move. */
#ifndef WEIR_TOOLS_INSPECT_REPORT_MEDIAN_H
#define WEIR_TOOLS_INSPECT_REPORT_MEDIAN_H

#include <stdlib.h>

static inline int compare_samples(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Sorts them. There must be at least one. */
static inline double median_of(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[(count - 1) / 2];
}

#endif
