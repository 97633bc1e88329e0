/* Starts and stops traces, and records their spans.
 *
 * A thread claims a few slots at a time and fills them alone, so threads share nothing for most
 * spans. They are read only after the trace has stopped, which waits for writers to leave. */
#include "runtime/trace/internal.h"
#include "runtime/workspace.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { DEFAULT_BYTES = 32 << 20, SLOTS_PER_CLAIM = 32, DOOR_COUNT = 32 };

atomic_pointer recording_trace;
atomic_word trace_counts_cycles;

/* How many threads are writing to it, spread over several lines. */
static struct {
    OWN_LINE atomic_word inside;
} doors[DOOR_COUNT];

static _Thread_local struct {
    atomic_word *door;
    uint32_t serial; /* of the trace that the rest is for */
    int id;
    trace_slot *next, *end;
} writer;

/* ---- Recording ---------------------------------------------------------------------------- */

/* NULL if there is no room. */
static trace_slot *claim(weir_trace *trace, uint64_t count, bool at_back)
{
    trace_slot *slots = trace->memory.bytes;
    for (;;) {
        uint64_t used = sync_load(&trace->used), front = used & UINT32_MAX, back = used >> 32;
        if (front + back + count > trace->slot_count)
            return NULL;
        if (sync_replace(&trace->used, used, used + (at_back ? count << 32 : count)))
            return at_back ? slots + trace->slot_count - back - count : slots + front;
    }
}

static void *claim_bytes(weir_trace *trace, size_t size)
{
    return claim(trace, size / sizeof(trace_slot) + 1, true);
}

static void introduce_thread(weir_trace *trace)
{
    writer.serial = trace->serial;
    writer.id = gettid();
    writer.next = writer.end = NULL;
    traced_thread *thread = claim_bytes(trace, sizeof *thread);
    if (!thread)
        return;
    thread->id = writer.id;
    prctl(PR_GET_NAME, thread->name);
    thread->next = sync_swap_pointer(&trace->threads, thread);
}

static void copy_texts(weir_trace *trace, const executable *e, program_texts *texts)
{
    size_t count = e->rows[FORMAT_STEPS], size = e->rows[FORMAT_STRINGS];
    step_texts *steps = claim_bytes(trace, count * sizeof *steps + size);
    if (!steps)
        return;
    for (size_t i = 0; i < count; i++)
        if (e->steps[i].kind == FORMAT_STEP_LAUNCH || e->steps[i].kind == FORMAT_STEP_CALL)
            steps[i] = (step_texts){executable_step_name(e, &e->steps[i]), e->steps[i].origin};
    *texts = (program_texts){steps, memcpy(steps + count, e->strings, size)};
}

/* Whoever registers the program copies its strings. No other thread need wait for that. */
static const program_texts *texts_of(weir_trace *trace, weir_program *program)
{
    trace_slot *slots = trace->memory.bytes;
    for (;;) {
        uint64_t known = sync_load(&program->traced_texts);
        if (known >> 32 == trace->serial)
            return (program_texts *)&slots[known & UINT32_MAX];
        program_texts *texts = claim_bytes(trace, sizeof *texts);
        if (!texts)
            return NULL;
        uint64_t place = (uint64_t)((trace_slot *)texts - slots);
        if (!sync_replace(&program->traced_texts, known, (uint64_t)trace->serial << 32 | place))
            continue;
        copy_texts(trace, &program->e, texts);
    }
}

static void store(weir_trace *trace, trace_slot *entry, weir_program *program)
{
    if (writer.serial != trace->serial)
        introduce_thread(trace);
    if (writer.next == writer.end && (writer.next = claim(trace, SLOTS_PER_CLAIM, false)))
        writer.end = writer.next + SLOTS_PER_CLAIM;
    if (!writer.next) {
        writer.end = NULL;
        sync_add(&trace->lost, 1);
        return;
    }
    entry->span.thread = writer.id;
    entry->texts = program ? texts_of(trace, program) : NULL;
    *writer.next++ = *entry;
    /* The thread's next atomic step would wait for a store that goes to memory. */
    __builtin_prefetch((char *)writer.next + CACHE_LINE, 1);
    __builtin_prefetch((char *)writer.next + (size_t)2 * CACHE_LINE, 1);
}

/* `program` may be NULL. */
static void record(trace_slot *entry, weir_program *program)
{
    static atomic_word writer_count;
    if (!trace_is_on())
        return;
    if (!writer.door)
        writer.door = &doors[sync_add(&writer_count, 1) % DOOR_COUNT].inside;
    sync_add(writer.door, 1);
    sync_fence_after_update(); /* (A) pairs with (B): we see no trace, or its stopper sees us. */
    weir_trace *trace = sync_load_pointer_acquire(&recording_trace);
    if (trace)
        store(trace, entry, program);
    sync_add(writer.door, -1); /* Releases the slot to the stopper. */
}

static trace_slot entry_of(weir_span_kind kind, int64_t start, uint32_t run)
{
    return (trace_slot){.span = {kind, .seat = pool_current_seat(), .victim = -1, .start = start,
                                 .end = trace_now(), .run = run ? (int64_t)run : -1, .step = -1,
                                 .tiles = -1}};
}

void trace_span(weir_span_kind kind, int64_t start, uint32_t run)
{
    trace_slot entry = entry_of(kind, start, run);
    record(&entry, NULL);
}

void trace_step(const step_state *step, int64_t start, int64_t tile_count, int victim)
{
    const workspace *w = step->plan->workspace;
    bool is_launch = step->kernel != NULL;
    trace_slot entry = entry_of(is_launch ? WEIR_SPAN_KERNEL : WEIR_SPAN_OPERATOR, start,
                                w->run->job.trace_number);
    entry.span.step = step - w->steps;
    entry.span.tiles = tile_count;
    entry.span.victim = victim;
    record(&entry, w->run->program);
}

void trace_steal(int victim)
{
    trace_slot entry = entry_of(WEIR_SPAN_STEAL, 0, 0);
    entry.span.start = entry.span.end;
    entry.span.victim = victim;
    record(&entry, NULL);
}

uint32_t trace_admit(weir_run *run)
{
    static atomic_word run_count;
    run->is_watched = true;
    run->traced_at = trace_now();
    return run->job.trace_number = (uint32_t)((sync_add(&run_count, 1) - 1) % UINT32_MAX + 1);
}

void trace_run_start(weir_run *run)
{
    trace_slot entry = entry_of(WEIR_SPAN_QUEUED, run->traced_at, run->job.trace_number);
    run->traced_at = entry.span.end;
    if (run->job.is_accepted)
        record(&entry, NULL);
}

void trace_run_end(const weir_run *run)
{
    trace_span(WEIR_SPAN_RUN, run->traced_at, run->job.trace_number);
}

/* ---- Starting and stopping ---------------------------------------------------------------- */

static void forget_trace_in_child(void)
{
    sync_store_pointer(&recording_trace, NULL);
    for (size_t i = 0; i < DOOR_COUNT; i++)
        if (sync_load(&doors[i].inside))
            sync_store(&doors[i].inside, 0);
}

AT_LOAD static void add_fork_handler(void)
{
    pthread_atfork(NULL, NULL, forget_trace_in_child);
}

static void free_trace(weir_trace *trace)
{
    mapping_close(&trace->memory);
    free(trace);
}

/* Linux keeps time by the counter only if it runs evenly, and alike on every CPU. */
static void choose_clock(void)
{
    char name[8] = "";
    int descriptor = open("/sys/devices/system/clocksource/clocksource0/current_clocksource",
                          O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    if (read(descriptor, name, sizeof name - 1) > 0 && strcmp(name, "tsc\n") == 0)
        sync_store(&trace_counts_cycles, true);
    close(descriptor);
}

/* The closest of a few pairs of readings, since the thread may be preempted between two. */
static instant this_instant(void)
{
    instant best = {0};
    for (int64_t i = 0, least = INT64_MAX; i < 3; i++) {
        int64_t before = trace_now(), nanoseconds = host_nanoseconds(), after = trace_now();
        if (after - before < least)
            best = (instant){before + (after - before) / 2, nanoseconds};
        least = min_i64(least, after - before);
    }
    return best;
}

static int64_t nanoseconds_at(int64_t time, instant start, instant end)
{
    double rate =
        (double)(end.nanoseconds - start.nanoseconds) / (double)max_i64(end.time - start.time, 1);
    return start.nanoseconds + (int64_t)((double)max_i64(time - start.time, 0) * rate);
}

/* A page fault would show in the trace as a slow step. Memory past the default is left to them. */
static void touch_pages(mapping memory)
{
    enum { PAGE_BYTES = 4096 };
    volatile char *bytes = memory.bytes;
    for (size_t at = 0; at < memory.size && at < DEFAULT_BYTES; at += PAGE_BYTES)
        bytes[at] = 0;
}

weir_status weir_trace_start(size_t max_bytes, weir_trace **out_trace)
{
    static atomic_word trace_count;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_clock);
    *out_trace = NULL;
    weir_trace *trace = allocate_lines(sizeof *trace);
    if (!trace)
        return status_out_of_memory();
    size_t slot_count = (max_bytes ? max_bytes : DEFAULT_BYTES) / sizeof(trace_slot);
    trace->slot_count = slot_count < INT32_MAX ? (uint32_t)slot_count : INT32_MAX;
    trace->serial = (uint32_t)sync_add(&trace_count, 1);
    trace->generation = fork_generation;
    weir_status status = mapping_allocate(trace->slot_count * sizeof(trace_slot), &trace->memory);
    if (!status)
        touch_pages(trace->memory);
    trace->start = this_instant();
    if (!status && !sync_replace_pointer(&recording_trace, NULL, trace))
        status = status_new(WEIR_INVALID_ARGUMENT, "another trace is recording; stop it first");
    if (status)
        free_trace(trace);
    else
        *out_trace = trace;
    return status;
}

/* Says whether there are spans to read. Those of the parent of a fork may be half written. */
static bool end_recording(weir_trace *trace)
{
    if (trace->has_stopped)
        return false;
    trace->has_stopped = true;
    if (trace->generation != fork_generation) {
        sync_store_pointer(&trace->threads, NULL);
        sync_store(&trace->lost, 0);
        return false;
    }
    sync_replace_pointer(&recording_trace, trace, NULL);
    sync_fence_after_update(); /* (B) */
    for (size_t i = 0; i < DOOR_COUNT; i++)
        while (sync_load_acquire(&doors[i].inside))
            sched_yield();
    return true;
}

/* A span comes before those that it encloses. */
static int earliest_first(const void *x, const void *y)
{
    const weir_span *a = x, *b = y;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : (a->end < b->end) - (a->end > b->end);
}

void weir_trace_stop(weir_trace *trace)
{
    if (!trace || !end_recording(trace))
        return;
    trace_slot *slots = trace->memory.bytes;
    instant end = this_instant();
    for (size_t i = 0, used = sync_load(&trace->used) & UINT32_MAX; i < used; i++) {
        trace_slot entry = slots[i];
        weir_span *span = &entry.span;
        if (!span->kind || span->end < trace->start.time)
            continue;
        const step_texts *steps = entry.texts ? entry.texts->steps : NULL;
        span->kernel = steps ? entry.texts->strings + steps[span->step].kernel : "";
        span->origin = steps ? entry.texts->strings + steps[span->step].origin : "";
        span->start = nanoseconds_at(span->start, trace->start, end);
        span->end = max_i64(span->start, nanoseconds_at(span->end, trace->start, end));
        slots[trace->span_count++] = entry;
    }
    if (trace->span_count)
        qsort(slots, trace->span_count, sizeof *slots, earliest_first);
}

void weir_trace_free(weir_trace *trace)
{
    if (!trace)
        return;
    end_recording(trace);
    free_trace(trace);
}

size_t weir_trace_span_count(weir_trace *trace)
{
    weir_trace_stop(trace);
    return trace->span_count;
}

size_t weir_trace_lost_count(weir_trace *trace)
{
    weir_trace_stop(trace);
    return sync_load(&trace->lost);
}

const weir_span *weir_trace_span(weir_trace *trace, size_t index)
{
    const trace_slot *slots = trace->memory.bytes;
    return index < weir_trace_span_count(trace) ? &slots[index].span : NULL;
}
