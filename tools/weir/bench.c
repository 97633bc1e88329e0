/* `weir bench`: times a model. */
#include "tools/weir/bench.h"

#include "runtime/releases.h"
#include "tools/weir/commands.h"
#include "tools/weir/console.h"
#include "tools/weir/inputs.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* Whichever is reached first ends a phase. */
typedef struct budget {
    int64_t runs;
    double seconds;
} budget;

typedef VEC(float) sample_list;

/* By default the samples are few enough not to show in the peak memory. */
static budget timing_budget(const arguments *args)
{
    if (!args->runs && args->seconds == NOT_GIVEN)
        return (budget){100000, 2};
    return (budget){args->runs ? args->runs : 100000000,
                    args->seconds == NOT_GIVEN ? INFINITY : args->seconds};
}

static budget warmup_budget(const arguments *args)
{
    budget timing = timing_budget(args);
    return args->warmup == NOT_GIVEN ? (budget){timing.runs, fmin(timing.seconds, 0.2)}
                                     : (budget){args->warmup, INFINITY};
}

/* A sample includes freeing the outputs, which a caller pays for too. */
static weir_status time_runs(arena *a, const measurements *result, const char *stage, budget limit,
                             sample_list *samples)
{
    const model *m = result->model;
    weir_tensor **outputs = ARENA_ARRAY(a, weir_tensor *, m->output_count);
    double deadline = clock_seconds() + limit.seconds;
    for (int64_t run = 0; run < limit.runs; run++) {
        progress_show(NULL, stage, (size_t)run, isinf(limit.seconds) ? (size_t)limit.runs : 0);
        double start = clock_seconds();
        TRY(weir_call(m->pool, m->program, result->inputs, m->input_count, outputs,
                      m->output_count));
        for (size_t i = 0; i < m->output_count; i++)
            weir_tensor_release(outputs[i]);
        double end = clock_seconds();
        VEC_PUSH(a, samples, (float)(end - start));
        if (end >= deadline)
            break;
    }
    return NULL;
}

/* The peak resident size. getrusage is second best: it also counts what ran before exec. */
static int64_t peak_bytes(void)
{
    int64_t kibibytes = 0;
    FILE *file = fopen("/proc/self/status", "r");
    if (file) {
        for (char line[256]; fgets(line, sizeof line, file);)
            if (starts_with(line, "VmHWM:"))
                kibibytes = strtoll(line + strlen("VmHWM:"), NULL, 10);
        fclose(file);
    }
    struct rusage usage;
    if (!kibibytes && getrusage(RUSAGE_SELF, &usage) == 0)
        kibibytes = usage.ru_maxrss;
    return kibibytes * 1024;
}

static int compare_samples(const void *x, const void *y)
{
    float first = *(const float *)x, second = *(const float *)y;
    return (first > second) - (first < second);
}

/* The smallest sample that `percent` of them do not exceed. */
static double percentile(const sample_list *sorted, int percent)
{
    return sorted->items[max_i64(ceil_div((int64_t)sorted->count * percent, 100), 1) - 1];
}

static weir_status measure_latency(arena *a, const arguments *args, measurements *result)
{
    sample_list samples = {0};
    TRY(time_runs(a, result, "warming up, run", warmup_budget(args), &samples));
    result->warmup_runs = (int64_t)samples.count;
    samples.count = 0;
    TRY(time_runs(a, result, "timing, run", timing_budget(args), &samples));
    result->runs = (int64_t)samples.count;
    result->peak_bytes = peak_bytes();

    assert(samples.count);
    qsort(samples.items, samples.count, sizeof(float), compare_samples);
    result->min = percentile(&samples, 0);
    result->p50 = percentile(&samples, 50);
    result->p90 = percentile(&samples, 90);
    result->p99 = percentile(&samples, 99);
    result->max = percentile(&samples, 100);
    for (size_t i = 0; i < samples.count; i++)
        result->mean += samples.items[i];
    result->mean /= (double)samples.count;
    return NULL;
}

static int slowest_first(const void *x, const void *y)
{
    int64_t first = ((const weir_profile_row *)x)->nanoseconds;
    int64_t second = ((const weir_profile_row *)y)->nanoseconds;
    return (first < second) - (first > second);
}

/* Separate from the timed runs, which the clock reads would slow. */
static weir_status measure_kernels(arena *a, const arguments *args, measurements *result)
{
    const model *m = result->model;
    weir_profile *profile;
    TRY(weir_profile_create(m->program, &profile));
    arena_defer(a, free_profile, profile);
    size_t count = weir_profile_row_count(profile);
    weir_profile_row *rows = ARENA_ARRAY(a, weir_profile_row, count);
    double deadline = clock_seconds() + timing_budget(args).seconds / 2;
    do {
        progress_show(NULL, "profiling, run", (size_t)result->profiled_runs, 0);
        TRY(weir_profile_call(m->pool, profile, result->inputs, m->input_count));
    } while (++result->profiled_runs < result->runs && clock_seconds() < deadline);

    for (size_t i = 0; i < count; i++)
        if (weir_profile_row_at(profile, i)->calls)
            rows[result->kernel_count++] = *weir_profile_row_at(profile, i);
    qsort(rows, result->kernel_count, sizeof *rows, slowest_first);
    result->kernels = rows;
    return NULL;
}

/* Likewise separate, and few enough that a viewer opens the file at once. */
static weir_status trace_runs(arena *a, const arguments *args, measurements *result)
{
    enum { MOST_RUNS = 100 };
    budget limit = {min_i64(result->runs, MOST_RUNS), fmin(timing_budget(args).seconds, 1)};
    sample_list samples = {0};
    weir_trace *trace;
    TRY(weir_trace_start(0, &trace));
    arena_defer(a, free_trace, trace);
    TRY(time_runs(a, result, "tracing, run", limit, &samples));
    result->trace_path = args->trace;
    result->traced_runs = (int64_t)samples.count;
    result->span_count = weir_trace_span_count(trace);
    result->lost_span_count = weir_trace_lost_count(trace);
    return weir_trace_save(trace, args->trace);
}

/* With no inputs there can be only the program that serves every run. */
static weir_status prepare(arena *a, const arguments *args, array_list *given, measurements *result)
{
    model *m = result->model;
    TRY(inputs_read(a, m, given));
    result->inputs_are_generated = !given->count && !args->input_files.count;
    if (!result->inputs_are_generated)
        TRY(inputs_match(a, m, given));
    double start = clock_seconds();
    TRY(model_prepare(a, m, given, &result->inputs));
    result->opening += clock_seconds() - start;
    return result->inputs_are_generated ? inputs_generate(a, m, &result->inputs) : NULL;
}

weir_status command_bench(arena *a, const arguments *args)
{
    measurements result = {0};
    weir_pool *pool;
    TRY(open_pool(a, args, &pool));
    const char *file = model_file(a, args->paths.items[0]);
    if (args->trace)
        TRY(check_destination(a, args->trace, file));
    double start = clock_seconds();
    TRY(model_open(a, args, file, pool, &result.model));
    result.opening = clock_seconds() - start;

    array_list given;
    TRY(prepare(a, args, &given, &result));
    weir_status status;
    do
        status = status_context(measure_latency(a, args, &result), "while running %s", file);
    while (model_retry(a, result.model, &given, &result.inputs, &status));
    TRY(status);
    if (args->trace)
        TRY(trace_runs(a, args, &result));
    if (args->profile)
        TRY(measure_kernels(a, args, &result));
    progress_clear();
    (args->json ? print_bench_json : print_bench_text)(a, &result);
    return NULL;
}
