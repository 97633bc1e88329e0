/* Computes and checks the sizes of a plan. */
#ifndef WEIR_RUNTIME_SIZES_H
#define WEIR_RUNTIME_SIZES_H

#include "runtime/executable.h"

/* Runs the plan's instructions, and then tests its checks. */
weir_status sizes_compute(const executable *e, const format_plan *plan, int64_t *registers);

/* The error for a `size` that is negative or beyond FORMAT_MAX_SIZE. */
__attribute__((returns_nonnull)) weir_status sizes_refuse(int64_t size, const char *what);

/* `what` is such as "a buffer's size". */
static inline weir_status sizes_check(int64_t size, const char *what)
{
    return size >= 0 && size <= FORMAT_MAX_SIZE ? NULL : sizes_refuse(size, what);
}

/* Adds the source node named by a string of the executable, unless that is empty. */
weir_status status_origin(weir_status status, const executable *e, uint32_t origin);

#endif
