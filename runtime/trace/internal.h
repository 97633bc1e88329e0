/* The inside of a trace. */
#ifndef WEIR_RUNTIME_TRACE_INTERNAL_H
#define WEIR_RUNTIME_TRACE_INTERNAL_H

#include "runtime/base/file.h"
#include "runtime/trace/trace.h"

typedef struct step_texts {
    uint32_t kernel, origin;
} step_texts;

/* A trace has its own copy of each program's strings, so that it keeps no weights alive. */
typedef struct program_texts {
    const step_texts *steps; /* NULL if they did not fit */
    const char *strings;
} program_texts;

typedef struct traced_thread {
    const struct traced_thread *next;
    int id;
    char name[16];
} traced_thread;

/* The unit of a trace's memory. */
typedef struct trace_slot {
    weir_span span;             /* of kind 0 if the slot was not used */
    const program_texts *texts; /* from which stopping fills in the span's */
} trace_slot;

typedef struct instant {
    int64_t time; /* of trace_now */
    int64_t nanoseconds;
} instant;

struct weir_trace {
    mapping memory; /* spans from the front, and all else from the back */
    uint32_t slot_count;
    uint32_t serial, generation;
    instant start;
    bool has_stopped;
    size_t span_count;         /* once it has */
    OWN_LINE atomic_word used; /* slots: those at the back << 32 | those at the front */
    atomic_word lost;
    atomic_pointer threads;
};

#endif
