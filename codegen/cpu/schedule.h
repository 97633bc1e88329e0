/* Builds the loops of a CPU kernel for one fusion group. */
#ifndef WEIR_CODEGEN_CPU_SCHEDULE_H
#define WEIR_CODEGEN_CPU_SCHEDULE_H

#include "codegen/target.h"
#include "ir/kernel.h"
#include "passes/task.h"

/* Fills `out_task`, all but its kernel number. Both results live in `a`, with expressions in the
 * graph's pool. */
kir_kernel cpu_schedule(arena *a, const ir_graph *g, const fusion_group *group,
                        const cpu_target *target, task *out_task);

#endif
