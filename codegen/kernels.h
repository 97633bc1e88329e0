/* Turns every fusion group into a task, and the tasks' code into the fewest kernels. */
#ifndef WEIR_CODEGEN_KERNELS_H
#define WEIR_CODEGEN_KERNELS_H

#include "codegen/options.h"
#include "codegen/share.h"
#include "codegen/target.h"

typedef struct scheduled_graph {
    VEC(task) tasks; /* at least one for each group, in their order */
    kernel_list kernels;
    size_t schedules_built; /* fewer than the tasks, when groups repeat */
} scheduled_graph;

/* Fuses `g` and schedules its groups. `model_bytes` is for fuse, and `options` is only told of the
 * progress. */
weir_status schedule_graph(arena *a, ir_graph *g, double model_bytes, any_target target,
                           const weir_options *options, scheduled_graph *out_scheduled);

#endif
