/* What the rest of the runtime tells the trace that is recording. Nothing here takes a lock or
 * allocates, and all may be called when none is. */
#ifndef WEIR_RUNTIME_TRACE_TRACE_H
#define WEIR_RUNTIME_TRACE_TRACE_H

#include "runtime/base/clock.h"
#include "runtime/base/sync.h"

#include <weir/trace.h>

struct step_state;

extern __attribute__((visibility("hidden"))) atomic_pointer recording_trace;

static inline bool trace_is_on(void)
{
    return __builtin_expect(sync_load_pointer(&recording_trace) != NULL, 0);
}

/* Whether times are the CPU's own counter, which stopping converts. The clock costs three times as
 * much, since it waits for the instructions before it. Every trace of a process chooses the same.
 */
extern __attribute__((visibility("hidden"))) atomic_word trace_counts_cycles;

/* Never 0. */
static inline int64_t trace_now(void)
{
#ifdef __x86_64__
    if (sync_load(&trace_counts_cycles))
        return (int64_t)__builtin_ia32_rdtsc();
#endif
    return host_nanoseconds();
}

/* The start of a span, or 0 if no trace is recording. */
static inline int64_t trace_clock(void)
{
    return trace_is_on() ? trace_now() : 0;
}

/* Each records a span of this thread that ends now. `run` is a job's trace_number, and may be 0. */
void trace_span(weir_span_kind kind, int64_t start, uint32_t run);
void trace_step(const struct step_state *step, int64_t start, int64_t tile_count, int victim);
void trace_steal(int victim);

/* Does nothing unless trace_clock gave a start. */
static inline void trace_since(weir_span_kind kind, int64_t start, uint32_t run)
{
    if (start)
        trace_span(kind, start, run);
}

/* Makes a run that no other thread can yet see a traced one, and returns its number. */
uint32_t trace_admit(weir_run *run);

/* For a traced run, as it takes its workspace and as it leaves it. */
void trace_run_start(weir_run *run);
void trace_run_end(const weir_run *run);

#endif
