/* Calls the kernel of a step. */
#ifndef WEIR_RUNTIME_LAUNCH_H
#define WEIR_RUNTIME_LAUNCH_H

#include "runtime/workspace.h"

static inline const format_launch *launch_of(const step_state *step)
{
    return &step->plan->workspace->e->launches[step->row->row];
}

/* The slow path of launch_prepare. */
weir_status launch_gather(step_state *step);

/* Puts the kernel's arguments and number of tiles in the step, unless they are there. */
static inline weir_status launch_prepare(step_state *step)
{
    return step->layout == step->plan->layout ? NULL : launch_gather(step);
}

/* `scratch` has step->scratch_bytes. */
weir_status launch_compute(const step_state *step, void *scratch, int64_t first_tile,
                           int64_t end_tile);

/* Rough nanoseconds on one thread. */
int64_t launch_estimate(const step_state *step);

/* For a launch that has been prepared. */
effort launch_effort(const step_state *step);

/* The error for the launch's fault of that `number`. */
weir_status launch_fault(const step_state *step, int64_t number, int64_t index, int64_t size);

/* Adds all but its time to the run's profile. */
void launch_count_in_profile(const step_state *step);

/* Adds a launch that has just finished to its run's profile. */
void launch_add_to_profile(const step_state *step);

#endif
