/* What the planner needs to know of a kernel and the group that it computes. */
#ifndef WEIR_PASSES_TASK_H
#define WEIR_PASSES_TASK_H

#include "passes/fuse.h"

/* The kernel's buffers are the group's target and then its reads. It writes no part of the target
 * but its own, and the target shares memory with none of the reads. A group may have several tasks,
 * such as versions for different sizes, of which all but one have no tiles. */
typedef struct task {
    const fusion_group *group;
    uint32_t kernel; /* equal kernels have one number */
    bool is_sequel;  /* it goes on from what the task before it wrote */
    VEC(const expr *) dims;
    VEC(const char *) faults; /* the origin of each */
    const expr *tile_count, *scratch_bytes, *flops, *bytes;
} task;

#endif
