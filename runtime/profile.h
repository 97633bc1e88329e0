/* Times each kernel launch of a program. */
#ifndef WEIR_RUNTIME_PROFILE_H
#define WEIR_RUNTIME_PROFILE_H

#include <weir/runtime.h>

typedef struct profile_row {
    const char *kernel; /* the kind of schedule; both texts live as long as the program */
    const char *origin; /* the source node */
    int64_t calls;
    int64_t nanoseconds; /* from its first tile's start to its last tile's end */
    int64_t flops, bytes;
} profile_row;

size_t profile_row_count(const weir_program *program);

/* Runs the program once, discards its outputs, and adds to `rows`, which start zeroed. */
weir_status profile_call(weir_pool *pool, weir_program *program, weir_tensor *const *inputs,
                         size_t input_count, profile_row *rows);

#endif
