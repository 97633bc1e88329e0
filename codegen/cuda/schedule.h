/* Turns a fusion group into kernels for a GPU. */
#ifndef WEIR_CODEGEN_CUDA_SCHEDULE_H
#define WEIR_CODEGEN_CUDA_SCHEDULE_H

#include "codegen/lower.h"
#include "codegen/target.h"

typedef VEC(const lowering *) lowering_list;

/* At least one kernel and its task, in `a`. Where the best schedule depends on sizes that only a
 * run knows, there is a version for each case, and a run's sizes give tiles to one of them. */
lowering_list gpu_schedule(arena *a, const ir_graph *g, const fusion_group *group,
                           const cuda_target *target);

#endif
