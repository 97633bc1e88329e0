/* Measures where the time goes: totals for each step of a program, or a timeline of every thread.
 * All of this header is in libweir_rt.
 *
 * Weir owns the two structs here, and later releases may add members at their ends. */
#ifndef WEIR_TRACE_H
#define WEIR_TRACE_H

#include <weir/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Profiles ----------------------------------------------------------------------------- */

/* Totals over some runs of one program. One thread at a time may use it. */
typedef struct weir_profile weir_profile;

/* A kernel's launch or an operator's call. On a GPU, also a copy to or from it. */
typedef struct weir_profile_row {
    int64_t step;         /* its place among the program's steps, or -1 for a copy of no step */
    const char *kernel;   /* the kind of schedule, such as "matmul", or the operator's name */
    const char *origin;   /* the source node */
    int64_t calls;        /* more than the runs inside a loop, and 0 in a branch never taken */
    int64_t nanoseconds;  /* from its first tile's start to its last tile's end */
    int64_t flops, bytes; /* the compiler's count, at the sizes that ran */
} weir_profile_row;

/* Retains `program`. The caller frees *out_profile. */
WEIR_API weir_status weir_profile_create(weir_program *program, weir_profile **out_profile);
WEIR_API void weir_profile_free(weir_profile *profile);

/* Runs the program once as weir_call does, discards its outputs, and adds to the totals. */
WEIR_API weir_status weir_profile_call(weir_pool *pool, weir_profile *profile,
                                       weir_tensor *const *inputs, size_t input_count);

/* The program decides it, so runs do not change it. */
WEIR_API size_t weir_profile_row_count(const weir_profile *profile);

/* NULL if `index` is out of range. It lives as long as the profile. */
WEIR_API const weir_profile_row *weir_profile_row_at(const weir_profile *profile, size_t index);

/* ---- Traces ------------------------------------------------------------------------------- */

/* What all threads did for the runs submitted while it recorded. One thread at a time may use it.
 */
typedef struct weir_trace weir_trace;

/* Later releases may add kinds. */
typedef enum weir_span_kind {
    WEIR_SPAN_KERNEL = 1,    /* one thread computed tiles of one launch */
    WEIR_SPAN_OPERATOR = 2,  /* a built-in function or a custom operator */
    WEIR_SPAN_STEAL = 3,     /* an instant: the thread took a step from another seat */
    WEIR_SPAN_CALL = 4,      /* in weir_call */
    WEIR_SPAN_SUBMIT = 5,    /* in weir_submit or weir_enqueue */
    WEIR_SPAN_WAIT = 6,      /* waiting for a run, which may include working on it */
    WEIR_SPAN_HELD_BACK = 7, /* a submitter had too many unfinished runs */
    WEIR_SPAN_SLEEP = 8,     /* a worker or a waiting caller had nothing to do */

    /* These two describe a run rather than a thread, and overlap the others freely. */
    WEIR_SPAN_QUEUED = 9, /* from its submission to its start */
    WEIR_SPAN_RUN = 10,   /* from its start to its end */
} weir_span_kind;

/* A number that does not apply is -1, and a text is empty. A brief run has no seat. */
typedef struct weir_span {
    weir_span_kind kind;
    int thread;         /* the operating system's number */
    int seat;           /* which of its pool's threads it was acting as, from 0 */
    int victim;         /* the seat whose step or tiles it stole */
    int64_t start, end; /* nanoseconds of CLOCK_MONOTONIC */
    int64_t run;        /* the same for all spans of one run */
    int64_t step;       /* with the two texts, as in weir_profile_row */
    int64_t tiles;
    const char *kernel, *origin;
} weir_span;

/* Starts recording into at most `max_bytes` of memory, or 32 MiB for 0, which holds 400,000 spans.
 * What does not fit is only counted. The caller frees *out_trace.
 *
 * Errors: WEIR_INVALID_ARGUMENT if another trace is recording. A forked child starts with none, and
 *   there an inherited one is empty. */
WEIR_API weir_status weir_trace_start(size_t max_bytes, weir_trace **out_trace);

/* Ends the recording, as each of the functions below also does. Runs in flight go on. */
WEIR_API void weir_trace_stop(weir_trace *trace);

/* Its spans go with it. */
WEIR_API void weir_trace_free(weir_trace *trace);

/* Writes JSON in the Trace Event Format, which Perfetto opens. A failure leaves `path` as it was.
 */
WEIR_API weir_status weir_trace_save(weir_trace *trace, const char *path);

/* How many spans were kept. */
WEIR_API size_t weir_trace_span_count(weir_trace *trace);

/* How many spans did not fit. */
WEIR_API size_t weir_trace_lost_count(weir_trace *trace);

/* In the order of their starts; NULL if `index` is out of range. It lives as long as the trace, and
 * does not depend on any program. */
WEIR_API const weir_span *weir_trace_span(weir_trace *trace, size_t index);

#ifdef __cplusplus
}
#endif

#endif
