/* Writes a trace in the Trace Event Format. */
#include "runtime/base/quote.h"
#include "runtime/trace/internal.h"

#include <inttypes.h>
#include <unistd.h>

enum { FORMAT_OF_TRACE = 1, SPANS_PER_WRITE = 1024 };

typedef struct saving {
    weir_trace *trace;
    arena *arena;
    buffer text;
    int process;
    int error;
    staged_file file;
} saving;

/* Leaves the event open. Times are microseconds, printed as integers so that no locale matters. */
static void begin_event(saving *s, const weir_span *span, char phase, int64_t time)
{
    buffer_printf(&s->text, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRId64 ".%03" PRId64,
                  phase, s->process, span->thread, time / 1000, time % 1000);
}

static void write_linked(saving *s, const weir_span *span, char phase, int64_t time,
                         const char *name)
{
    begin_event(s, span, phase, time);
    bool is_flow = phase == 's' || phase == 'f';
    buffer_printf(&s->text, ",\"cat\":\"%s\",\"name\":\"%s\",", name, name);
    if (is_flow)
        buffer_printf(&s->text, "\"id\":%" PRId64 "}", span->run);
    else
        buffer_printf(&s->text,
                      "\"id2\":{\"local\":\"%" PRId64 "\"},\"args\":{\"run\":%" PRId64 "}}",
                      span->run, span->run);
}

static void write_arguments(saving *s, const weir_span *span)
{
    static const char names[][12] = {"run", "step", "seat", "tiles", "stolen_from"};
    const int64_t values[] = {span->run, span->step, span->seat, span->tiles, span->victim};
    buffer_printf(&s->text, ",\"args\":{");
    for (size_t i = 0, written = 0; i < COUNT_OF(names); i++)
        if (values[i] >= 0)
            buffer_printf(&s->text, "%s\"%s\":%" PRId64, written++ ? "," : "", names[i], values[i]);
    buffer_printf(&s->text, "}}");
}

static void write_span(saving *s, const weir_span *span)
{
    static const char kinds[][10] = {"",     "kernel",    "operator", "steal",  "call", "submit",
                                     "wait", "held back", "sleep",    "queued", "run"};
    const char *kind = kinds[span->kind];
    if (span->kind == WEIR_SPAN_QUEUED || span->kind == WEIR_SPAN_RUN) {
        write_linked(s, span, 'b', span->start, kind);
        write_linked(s, span, 'e', span->end, kind);
        if (span->kind == WEIR_SPAN_QUEUED) /* The arrow ends at the thread's next span. */
            write_linked(s, span, 'f', span->end, "start");
        return;
    }
    arena *a = s->text.arena;
    const char *name = span->kernel[0] ? arena_printf(a, "%s%s%s", span->kernel,
                                                      span->origin[0] ? " " : "", span->origin)
                                       : kind;
    int64_t duration = span->end - span->start;
    begin_event(s, span, 'X', span->start);
    buffer_printf(&s->text, ",\"dur\":%" PRId64 ".%03" PRId64 ",\"cat\":\"%s\",\"name\":%s",
                  duration / 1000, duration % 1000, kind, quote_json(a, name));
    write_arguments(s, span);
    if (span->kind == WEIR_SPAN_CALL || span->kind == WEIR_SPAN_SUBMIT)
        write_linked(s, span, 's', span->start, "start");
}

static void write_heading(saving *s)
{
    buffer_printf(
        &s->text,
        "{\"otherData\":{\"format\":%d,\"lost_spans\":%zu},\"displayTimeUnit\":\"ns\","
        "\"traceEvents\":[\n"
        "{\"ph\":\"M\",\"pid\":%d,\"name\":\"process_name\",\"args\":{\"name\":\"Weir\"}}",
        FORMAT_OF_TRACE, weir_trace_lost_count(s->trace), s->process);
    for (const traced_thread *t = sync_load_pointer(&s->trace->threads); t; t = t->next)
        buffer_printf(&s->text,
                      ",\n{\"ph\":\"M\",\"pid\":%d,\"tid\":%d,\"name\":\"thread_name\","
                      "\"args\":{\"name\":%s}}",
                      s->process, t->id, quote_json(s->text.arena, t->name));
}

static weir_status write_trace(void *context)
{
    saving *s = context;
    size_t count = weir_trace_span_count(s->trace);
    for (size_t first = 0; first <= count && !s->error; first += SPANS_PER_WRITE) {
        s->text = (buffer){.arena = arena_new(s->arena)};
        if (first == 0)
            write_heading(s);
        for (size_t i = first; i < count && i < first + SPANS_PER_WRITE; i++)
            write_span(s, weir_trace_span(s->trace, i));
        if (first + SPANS_PER_WRITE > count)
            buffer_printf(&s->text, "\n]}\n");
        s->error = file_write_all(s->file.descriptor, s->text.bytes, s->text.size);
        arena_free(s->text.arena);
    }
    return NULL;
}

weir_status weir_trace_save(weir_trace *trace, const char *path)
{
    if (!trace || !path)
        return status_new(WEIR_INVALID_ARGUMENT, "the %s is NULL", trace ? "path" : "trace");
    weir_trace_stop(trace);
    saving s = {trace, arena_new_root(), .process = getpid()};
    if (!s.arena)
        return status_out_of_memory();
    s.error = staged_open(&s.file, path);
    weir_status status = arena_guard(write_trace, &s);
    if (!status && !s.error)
        s.error = staged_commit(&s.file);
    staged_close(&s.file);
    arena_free(s.arena);
    return s.error ? status_from_errno(s.error, "cannot write %s", path) : status;
}
