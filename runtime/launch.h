/* Calls the kernel of a step. */
#ifndef WEIR_RUNTIME_LAUNCH_H
#define WEIR_RUNTIME_LAUNCH_H

#include "runtime/workspace.h"

/* Even a store of the same value would take the line from the caches of the other threads. */
#define STORE_IF_CHANGED(place, value) \
    do {                               \
        if ((place) != (value))        \
            (place) = (value);         \
    } while (0)

static inline const format_launch *launch_of(const step_state *step)
{
    return &step->plan->workspace->e->launches[step->row->row];
}

/* Puts the kernel's arguments in the step, and gives its number of tiles. */
weir_status launch_prepare(step_state *step, int64_t *out_tile_count);

/* `scratch` has step->scratch_bytes. */
weir_status launch_compute(const step_state *step, void *scratch, int64_t first_tile,
                           int64_t end_tile);

/* Rough nanoseconds on one thread. */
int64_t launch_estimate(const step_state *step);

/* Adds a launch that has just finished to its run's profile. */
void launch_add_to_profile(const step_state *step);

#endif
