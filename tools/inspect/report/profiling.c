/* Takes each step's median time over some runs, and the spans of one typical run. */
#include "tools/inspect/report/profiling.h"

#include "runtime/base/clock.h"
#include "runtime/base/map.h"
#include "runtime/base/quote.h"
#include "runtime/releases.h"
#include "tools/inspect/report/host_limits.h"
#include "tools/inspect/report/median.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <weir/trace.h>

enum { MOST_RUNS = 51, RUNS_NANOSECONDS = 500000000 };
enum { MOST_TRACES = 5, TRACES_NANOSECONDS = 200000000 };
enum { TRACE_BYTES = 4 << 20 }; /* about 56,000 spans, which a page still draws smoothly */

static weir_status check_sizes(arena *a, const weir_inspected_model *model,
                               const profiled_call *call)
{
    map sizes = {0};
    for (size_t i = 0; i < model->size_count; i++)
        map_put(a, &sizes, model->sizes[i].name, strlen(model->sizes[i].name), &model->sizes[i]);
    for (size_t i = 0; i < call->input_count; i++) {
        const weir_port *port = weir_program_input(call->program, i);
        for (int axis = 0; axis < weir_port_rank(port); axis++) {
            const char *name = weir_port_dim_name(port, axis);
            const weir_dim *assumed = name ? map_get(&sizes, name, strlen(name)) : NULL;
            int64_t size = weir_tensor_dims(call->inputs[i])[axis];
            if (assumed && assumed->size != size)
                return status_new(
                    WEIR_INVALID_ARGUMENT,
                    "input %s sets %s = %" PRId64 ", but the inspection counts at %" PRId64
                    ": inspect the model at the sizes to profile",
                    quote_name(a, weir_port_name(port)), quote_bare(a, name), size, assumed->size);
        }
    }
    return NULL;
}

static weir_status check_steps(const weir_inspected_model *model, const weir_profile *profile)
{
    size_t unmatched = 0;
    for (size_t i = 0; i < model->step_count; i++)
        unmatched += model->steps[i]->kernel != WEIR_NO_ID;
    bool matches = true;
    for (size_t i = 0; matches && i < weir_profile_row_count(profile); i++) {
        const weir_profile_row *row = weir_profile_row_at(profile, i);
        matches = row->step < (int64_t)model->step_count;
        int32_t kernel = matches && row->step >= 0 ? model->steps[row->step]->kernel : WEIR_NO_ID;
        if (kernel != WEIR_NO_ID && strcmp(row->kernel, model->kernels[kernel]->schedule) == 0)
            unmatched--;
    }
    if (matches && !unmatched)
        return NULL;
    return status_new(WEIR_INVALID_ARGUMENT,
                      "the program to profile has other steps than the inspection: compile the "
                      "same model with the same options");
}

static weir_status call_once(arena *a, const profiled_call *call)
{
    size_t count = weir_program_output_count(call->program);
    weir_tensor **outputs = ARENA_ARRAY(a, weir_tensor *, count);
    TRY(weir_call(call->pool, call->program, call->inputs, call->input_count, outputs, count));
    for (size_t i = 0; i < count; i++)
        weir_tensor_release(outputs[i]);
    return NULL;
}

static weir_status write_steps(buffer *json, const profiled_call *call, weir_profile *profile)
{
    size_t row_count = weir_profile_row_count(profile), runs = 0;
    double(*samples)[MOST_RUNS] = arena_alloc(json->arena, row_count, sizeof *samples);
    int64_t *totals = ARENA_ARRAY(json->arena, int64_t, row_count);
    double run_times[MOST_RUNS];
    int64_t first = host_nanoseconds();
    do {
        int64_t start = host_nanoseconds();
        TRY(weir_profile_call(call->pool, profile, call->inputs, call->input_count));
        run_times[runs] = (double)(host_nanoseconds() - start);
        for (size_t i = 0; i < row_count; i++) {
            int64_t total = weir_profile_row_at(profile, i)->nanoseconds;
            samples[i][runs] = (double)(total - totals[i]);
            totals[i] = total;
        }
    } while (++runs < MOST_RUNS && host_nanoseconds() - first < RUNS_NANOSECONDS);

    buffer_printf(json, "\"threads\":%d,\"runs\":%zu,\"time\":%.0f,\"steps\":[",
                  weir_pool_thread_count(call->pool), runs, median_of(run_times, runs));
    const char *comma = "";
    for (size_t i = 0; i < row_count; i++) {
        const weir_profile_row *row = weir_profile_row_at(profile, i);
        if (row->step < 0)
            continue;
        buffer_printf(json,
                      "%s{\"step\":%" PRId64 ",\"time\":%.0f,\"calls\":%" PRId64
                      ",\"flops\":%" PRId64 ",\"bytes\":%" PRId64 "}",
                      comma, row->step, median_of(samples[i], runs),
                      ceil_div(row->calls, (int64_t)runs), row->flops / (int64_t)runs,
                      row->bytes / (int64_t)runs);
        comma = ",";
    }
    buffer_printf(json, "]");
    return NULL;
}

typedef struct traced_run {
    weir_trace *trace;
    int64_t start, duration;
} traced_run;

static weir_status trace_once(arena *a, const profiled_call *call, traced_run *out_run)
{
    TRY(weir_trace_start(TRACE_BYTES, &out_run->trace));
    arena_defer(a, free_trace, out_run->trace);
    out_run->start = host_nanoseconds();
    TRY(call_once(a, call));
    out_run->duration = host_nanoseconds() - out_run->start;
    weir_trace_stop(out_run->trace);
    return NULL;
}

/* A trace also holds what other threads submit meanwhile. This thread works on its own run first.
 */
static int64_t own_run(weir_trace *trace)
{
    int thread = gettid();
    for (size_t i = 0; i < weir_trace_span_count(trace); i++) {
        const weir_span *span = weir_trace_span(trace, i);
        if (span->thread == thread && span->run >= 0)
            return span->run;
    }
    return -1;
}

static void write_spans(buffer *json, const traced_run *traced)
{
    int64_t run = own_run(traced->trace), last_end = 0;
    const char *comma = "";
    buffer_printf(json, ",\"spans\":[");
    for (size_t i = 0; i < weir_trace_span_count(traced->trace); i++) {
        const weir_span *span = weir_trace_span(traced->trace, i);
        bool is_work = span->kind == WEIR_SPAN_KERNEL || span->kind == WEIR_SPAN_OPERATOR;
        if (!is_work || span->run != run || span->step < 0)
            continue;
        buffer_printf(json,
                      "%s{\"worker\":%d,\"victim\":%d,\"step\":%" PRId64 ",\"start\":%" PRId64
                      ",\"end\":%" PRId64 "}",
                      comma, span->seat < 0 ? 0 : span->seat, span->victim, span->step,
                      span->start - traced->start, span->end - traced->start);
        comma = ",";
        last_end = max_i64(last_end, span->end - traced->start);
    }
    bool is_cut_short = weir_trace_lost_count(traced->trace) > 0;
    buffer_printf(json, "],\"span_time\":%" PRId64 ",\"is_cut_short\":%s",
                  is_cut_short ? last_end : traced->duration, is_cut_short ? "true" : "false");
}

static weir_status write_typical_run(buffer *json, const profiled_call *call)
{
    traced_run runs[MOST_TRACES];
    double durations[MOST_TRACES];
    size_t count = 0;
    do {
        TRY(trace_once(json->arena, call, &runs[count]));
        durations[count] = (double)runs[count].duration;
    } while (++count < MOST_TRACES && host_nanoseconds() - runs[0].start < TRACES_NANOSECONDS);

    double median = median_of(durations, count);
    size_t typical = 0;
    while (typical + 1 < count && (double)runs[typical].duration != median)
        typical++;
    write_spans(json, &runs[typical]);
    return NULL;
}

/* Rates have exponents, since printf's decimal point follows the host's locale. */
static weir_status write_limits(buffer *json, const profiled_call *call)
{
    if (strcmp(weir_program_device(call->program), "cpu") != 0)
        return NULL;
    host_limits limits;
    TRY(host_limits_measure(json->arena, weir_pool_thread_count(call->pool), &limits));
    buffer_printf(json,
                  ",\"limits\":{\"peak\":%.0fe-9,\"cache\":%.0fe-9,\"memory\":%.0fe-9,"
                  "\"cache_bytes\":%" PRId64 "}",
                  1e9 * limits.peak, 1e9 * limits.cache_bandwidth, 1e9 * limits.memory_bandwidth,
                  limits.cache_bytes);
    return NULL;
}

weir_status profiling_write(buffer *json, const weir_inspected_model *model,
                            const profiled_call *call)
{
    weir_profile *profile;
    TRY(weir_profile_create(call->program, &profile));
    arena_defer(json->arena, free_profile, profile);
    TRY(check_steps(model, profile));
    TRY(call_once(json->arena, call)); /* which warms up, and checks the inputs' ranks */
    TRY(check_sizes(json->arena, model, call));

    buffer_printf(json, "{");
    TRY(write_steps(json, call, profile));
    TRY(write_typical_run(json, call));
    TRY(write_limits(json, call));
    buffer_printf(json, "}");
    return NULL;
}
