/* Queues of work, which is put off for as long as nothing can tell. */
#ifndef WEIR_TESTS_CUDA_STAND_IN_STREAM_H
#define WEIR_TESTS_CUDA_STAND_IN_STREAM_H

#include "tests/cuda/stand_in/state.h"

/* The end of a stream's first `count` works. A zeroed one is long past. */
typedef struct {
    cu_stream stream;
    uint64_t count;
} moment;

/* For each stream by its number, how many of its works are known to come first. */
typedef struct {
    uint64_t *counts;
    size_t size;
} history;

/* The start of a larger struct from malloc, which is freed once it has run. */
typedef struct work {
    /* Called with the lock, on the thread that plays the GPUs, even in a ruined context. */
    void (*run)(struct work *self, cu_stream stream);
    moment after;
    struct work *next;
} work;

struct CUstream_st {
    cu_context context;
    unsigned flags;
    size_t number;
    work *first, *last;
    uint64_t queued, finished;
    uint64_t awaited;           /* by a blocked thread */
    uint64_t promised, promise; /* up to the last callback, and how new that is */
    history before;
};

void streams_start(void);
void streams_wake(void);

/* Waits for all that is queued. */
void streams_drain(void);

/* Replaces the names of the default streams with streams. */
void stream_resolve(cu_stream *stream);

/* The same for a stream that is about to get work, which orders it with the legacy stream. */
cu_result stream_open(cu_stream *stream);

moment stream_push(cu_stream stream, work *w);

/* Has later work wait for `when`. */
void stream_wait(cu_stream stream, moment when, const history *before);

void history_merge(history *into, moment when, const history *before);

bool is_past(moment when);

/* Whether work that is pushed now is sure to follow `when`. */
bool stream_follows(cu_stream stream, moment when);

#endif
