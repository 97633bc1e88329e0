/* What the planner needs to know of a kernel and the group that it computes. */
#ifndef WEIR_PASSES_TASK_H
#define WEIR_PASSES_TASK_H

#include "passes/fuse.h"

/* The kernel's buffers are the group's target and then its reads. It writes no part of the target
 * but its own, and the target shares memory with none of the reads. */
typedef struct task {
    const fusion_group *group;
    uint32_t kernel; /* equal kernels have one number */
    VEC(const expr *) dims;
    VEC(const char *) faults; /* the origin of each */
    const expr *tile_count, *scratch_bytes, *flops, *bytes;
} task;

#endif
