/* Runs a program on a pool. */
#ifndef WEIR_RUNTIME_EXECUTE_H
#define WEIR_RUNTIME_EXECUTE_H

#include "runtime/workspace.h"

/* The first task of a run's job. */
task *execute_run(task *start, seat *s);

/* What comes before and after the steps. The last consumes `status`, and returns the run's. */
weir_status execute_take_workspace(weir_run *run, workspace **out_workspace);
weir_status execute_prepare(plan_state *plan);
weir_status execute_leave_workspace(workspace *w, weir_status status);

#endif
