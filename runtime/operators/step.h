/* Runs one `call` step of a plan, to its end, on the current thread. */
#ifndef WEIR_RUNTIME_OPERATORS_STEP_H
#define WEIR_RUNTIME_OPERATORS_STEP_H

#include "runtime/executable.h"

struct workspace;

/* What a workspace keeps for one row of the calls. */
typedef struct call_state call_state;

void call_state_free(call_state *state);

/* Fails if the program calls a built-in function that this runtime lacks. */
weir_status call_steps_check(const executable *e);

/* A built-in only computes. A user's operator may also block, or use the pool. */
bool call_step_is_builtin(const executable *e, uint32_t row);

/* Rough nanoseconds on one thread, once the plan's sizes are known. */
int64_t call_step_estimate(const struct workspace *w, uint32_t row);

/* The caller adds the step's origin to a failure. */
weir_status call_step_run(struct workspace *w, uint32_t row);

#endif
