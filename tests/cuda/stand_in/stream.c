/* Streams, events and the thread that plays the GPUs.
 *
 * Work runs only when a blocked thread or a callback needs it, and then the newest callback goes
 * first. So whatever lacks a wait or a synchronisation tends to find its data missing. */
#include "tests/cuda/stand_in/stream.h"

#include <fenv.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

/* The names that cuda.h has for default streams, besides NULL. */
#define LEGACY_STREAM ((cu_stream)1)
#define THREAD_STREAM ((cu_stream)2)

struct CUevent_st {
    cu_context context;
    unsigned flags;
    bool is_destroyed;
    moment when;
    history before;
    double milliseconds;
};

static cu_stream *streams;
static size_t stream_count;
static uint64_t promise_count;
static pthread_cond_t is_needed = PTHREAD_COND_INITIALIZER, has_run = PTHREAD_COND_INITIALIZER;

/* ---- Order -------------------------------------------------------------------------------- */

bool is_past(moment when)
{
    return !when.stream || when.stream->finished >= when.count;
}

bool stream_follows(cu_stream stream, moment when)
{
    return is_past(when) || when.stream == stream ||
           (when.stream->number < stream->before.size &&
            stream->before.counts[when.stream->number] >= when.count);
}

void history_merge(history *into, moment when, const history *before)
{
    into->counts = resized(into->counts, stream_count * sizeof *into->counts);
    while (into->size < stream_count)
        into->counts[into->size++] = 0;
    for (size_t i = 0; i < before->size; i++)
        if (into->counts[i] < before->counts[i])
            into->counts[i] = before->counts[i];
    if (when.stream && into->counts[when.stream->number] < when.count)
        into->counts[when.stream->number] = when.count;
}

moment stream_push(cu_stream stream, work *w)
{
    *(stream->first ? &stream->last->next : &stream->first) = w;
    stream->last = w;
    return (moment){stream, ++stream->queued};
}

void stream_wait(cu_stream stream, moment when, const history *before)
{
    if (stream_follows(stream, when))
        return;
    history_merge(&stream->before, when, before);
    work *wait = resized(NULL, sizeof *wait);
    *wait = (work){.after = when};
    stream_push(stream, wait);
}

/* ---- The thread --------------------------------------------------------------------------- */

static cu_stream neediest(void)
{
    cu_stream best = NULL;
    for (size_t i = 0; i < stream_count; i++) {
        cu_stream s = streams[i];
        if (s->finished < s->awaited)
            return s;
        if (!state.is_held && s->finished < s->promised && (!best || s->promise > best->promise))
            best = s;
    }
    return best;
}

static void run_one(cu_stream stream)
{
    while (!is_past(stream->first->after))
        stream = stream->first->after.stream;
    work *w = stream->first;
    if (w->run)
        w->run(w, stream);
    stream->first = w->next;
    free(w);
    if (++stream->finished <= stream->awaited)
        pthread_cond_broadcast(&has_run);
}

/* Gives the host a chance to queue something that ought to wait, or to touch what it should not. */
static void dawdle(void)
{
    pthread_mutex_unlock(&state.lock);
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
    pthread_mutex_lock(&state.lock);
}

static void *play(__attribute__((unused)) void *nothing)
{
    fesetenv(FE_DFL_ENV);
    pthread_mutex_lock(&state.lock);
    for (;;) {
        for (cu_stream stream; (stream = neediest());)
            run_one(stream);
        pthread_cond_wait(&is_needed, &state.lock);
        cu_stream first = neediest();
        if (first && first->finished >= first->awaited)
            dawdle();
    }
    return NULL;
}

void streams_start(void)
{
    sigset_t all, old;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_t thread;
    if (pthread_create(&thread, NULL, play, NULL) != 0)
        abort();
    pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

void streams_wake(void)
{
    pthread_cond_signal(&is_needed);
}

static void drain(cu_stream stream)
{
    moment end = {stream, stream->awaited = stream->queued};
    streams_wake();
    while (!is_past(end))
        pthread_cond_wait(&has_run, &state.lock);
}

void streams_drain(void)
{
    for (size_t i = 0; i < stream_count; i++)
        drain(streams[i]);
}

/* ---- Streams ------------------------------------------------------------------------------ */

static cu_stream stream_new(unsigned flags)
{
    cu_stream stream = handle_new(sizeof *stream);
    *stream =
        (struct CUstream_st){.context = current_context(), .flags = flags, .number = stream_count};
    streams = resized(streams, (stream_count + 1) * sizeof *streams);
    streams[stream_count++] = stream;
    return stream;
}

void stream_resolve(cu_stream *stream)
{
    static _Thread_local cu_stream own[MAX_DEVICES];
    if (*stream && *stream != LEGACY_STREAM && *stream != THREAD_STREAM)
        return;
    cu_context context = current_context();
    cu_stream *named = *stream == THREAD_STREAM ? &own[context->ordinal] : &context->legacy_stream;
    if (!*named)
        *named = stream_new(0);
    *stream = *named;
}

cu_result stream_open(cu_stream *stream)
{
    stream_resolve(stream);
    cu_stream self = *stream, legacy = self->context->legacy_stream;
    if (self->context != current_context())
        return violation(INVALID_CONTEXT, "the stream is of device %d, but %d is current",
                         self->context->ordinal, current_context()->ordinal);
    for (size_t i = 0; i < stream_count && !(self->flags & CU_NON_BLOCKING); i++) {
        cu_stream other = streams[i];
        if (other->context == self->context && !(other->flags & CU_NON_BLOCKING) &&
            (self == legacy || other == legacy))
            stream_wait(self, (moment){other, other->queued}, &other->before);
    }
    return 0;
}

cu_result cuStreamCreate(cu_stream *out_stream, unsigned flags)
{
    ENTER(cuStreamCreate, NEEDS_CONTEXT);
    if (flags > CU_NON_BLOCKING)
        return violation(INVALID_VALUE, "there are no flags %u", flags);
    *out_stream = stream_new(flags);
    state.counts.streams++;
    return 0;
}

cu_result cuStreamGetFlags(cu_stream stream, unsigned *out_flags)
{
    ENTER(cuStreamGetFlags, NEEDS_CONTEXT);
    stream_resolve(&stream);
    *out_flags = stream->flags;
    return 0;
}

cu_result cuStreamSynchronize(cu_stream stream)
{
    ENTER(cuStreamSynchronize, NEEDS_CONTEXT);
    CHECK(stream_open(&stream));
    if (!counts_down(&state.dropped_synchronize))
        drain(stream);
    return stream->context->ruin;
}

typedef struct {
    work work;
    cu_callback *function;
    cu_stream name;
    void *context;
} callback;

static void run_callback(work *self, cu_stream stream)
{
    callback *c = (callback *)self;
    cu_result result = stream->context->ruin;
    pthread_mutex_unlock(&state.lock);
    is_in_callback = true;
    c->function(c->name, result, c->context);
    is_in_callback = false;
    pthread_mutex_lock(&state.lock);
}

cu_result cuStreamAddCallback(cu_stream stream, cu_callback *function, void *context,
                              unsigned flags)
{
    ENTER(cuStreamAddCallback, NEEDS_CONTEXT);
    if (flags)
        return violation(INVALID_VALUE, "the flags must be 0");
    cu_stream name = stream;
    CHECK(stream_open(&stream));
    callback *c = resized(NULL, sizeof *c);
    *c = (callback){{.run = run_callback}, function, name, context};
    stream->promised = stream_push(stream, &c->work).count;
    stream->promise = ++promise_count;
    streams_wake();
    return 0;
}

/* ---- Events ------------------------------------------------------------------------------- */

static cu_result check_event(cu_event event)
{
    return event && !event->is_destroyed ? 0
                                         : violation(INVALID_HANDLE, "the event does not exist");
}

cu_result cuEventCreate(cu_event *out_event, unsigned flags)
{
    ENTER(cuEventCreate, NEEDS_CONTEXT);
    *out_event = handle_new(sizeof **out_event);
    **out_event = (struct CUevent_st){.context = current_context(), .flags = flags};
    state.counts.events++;
    return 0;
}

cu_result cuEventDestroy(cu_event event)
{
    ENTER(cuEventDestroy, NEEDS_CONTEXT);
    CHECK(check_event(event));
    free(event->before.counts);
    *event = (struct CUevent_st){.is_destroyed = true};
    state.counts.events--;
    return 0;
}

typedef struct {
    work work;
    cu_event event;
} stamp;

static void run_stamp(work *self, __attribute__((unused)) cu_stream stream)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    ((stamp *)self)->event->milliseconds = time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

cu_result cuEventRecord(cu_event event, cu_stream stream)
{
    ENTER(cuEventRecord, NEEDS_CONTEXT);
    CHECK(check_event(event));
    CHECK(stream_open(&stream));
    if (event->context != stream->context)
        return violation(INVALID_HANDLE, "the event and the stream are of different devices");
    stamp *s = resized(NULL, sizeof *s);
    *s = (stamp){{.run = run_stamp}, event};
    event->when = stream_push(stream, &s->work);
    event->before.size = 0;
    history_merge(&event->before, event->when, &stream->before);
    return 0;
}

cu_result cuStreamWaitEvent(cu_stream stream, cu_event event, unsigned flags)
{
    ENTER(cuStreamWaitEvent, NEEDS_CONTEXT);
    CHECK(check_event(event));
    CHECK(stream_open(&stream));
    if (flags)
        return violation(INVALID_VALUE, "the flags must be 0 outside a capture");
    if (!counts_down(&state.dropped_wait))
        stream_wait(stream, event->when, &event->before);
    return 0;
}

cu_result cuEventElapsedTime(float *out_milliseconds, cu_event start, cu_event end)
{
    ENTER(cuEventElapsedTime, NEEDS_CONTEXT);
    CHECK(check_event(start));
    CHECK(check_event(end));
    if ((start->flags | end->flags) & CU_WITHOUT_TIMING || !start->when.stream || !end->when.stream)
        return violation(INVALID_HANDLE, "an event keeps no time, or was never recorded");
    if (!is_past(start->when) || !is_past(end->when))
        return NOT_READY;
    *out_milliseconds = (float)(end->milliseconds - start->milliseconds);
    return 0;
}
