/* Plans a run: its steps, their edges, their memory and the arithmetic of their sizes. */
#ifndef WEIR_PASSES_PLAN_H
#define WEIR_PASSES_PLAN_H

#include "passes/premises.h"
#include "passes/tables.h"
#include "passes/task.h"

/* Fills every table but the kernels, imports and code. `g` is isolated, and `tasks` are in the
 * order of its fusion's groups. */
weir_status plan(tables *t, const ir_graph *g, const premises *given, const task *tasks,
                 size_t task_count);

#endif
