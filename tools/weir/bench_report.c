/* Prints what `weir bench` measured, for people or as JSON. */
#include "tools/weir/bench.h"
#include "tools/weir/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* One kernel's figures, for an average run of the model. */
typedef struct kernel_figures {
    double seconds, share, calls, gflops, gigabytes_per_second;
} kernel_figures;

static int64_t kernel_nanoseconds(const measurements *result)
{
    int64_t total = 0;
    for (size_t i = 0; i < result->kernel_count; i++)
        total += result->kernels[i].nanoseconds;
    return max_i64(total, 1);
}

static kernel_figures figures_of(const measurements *result, const weir_profile_row *row,
                                 int64_t total)
{
    double nanoseconds = (double)max_i64(row->nanoseconds, 1), runs = (double)result->profiled_runs;
    return (kernel_figures){1e-9 * nanoseconds / runs, (double)row->nanoseconds / (double)total,
                            (double)row->calls / runs, (double)row->flops / nanoseconds,
                            (double)row->bytes / nanoseconds};
}

static const char *input_name(const measurements *result, size_t index)
{
    return weir_port_name(weir_program_input(result->model->program, index));
}

static void print_kernel_table(arena *a, const measurements *result)
{
    printf("\n%9s %6s %6s %8s %7s  %-12s %s\n", "time", "share", "calls", "GFLOP/s", "GB/s",
           "kernel", "origin");
    int64_t total = kernel_nanoseconds(result);
    for (size_t i = 0; i < result->kernel_count; i++) {
        const weir_profile_row *row = &result->kernels[i];
        kernel_figures f = figures_of(result, row, total);
        printf("%9s %5.1f%% %6.0f %8.1f %7.1f  %-12s %s\n", duration_text(a, f.seconds),
               100 * f.share, f.calls, f.gflops, f.gigabytes_per_second, quote_bare(a, row->kernel),
               quote_bare(a, row->origin));
    }
    printf("%9s in %s, the mean of %s\n",
           duration_text(a, 1e-9 * (double)total / (double)result->profiled_runs),
           counted(a, result->kernel_count, "kernel"),
           counted(a, (size_t)result->profiled_runs, "run"));
}

void print_bench_text(arena *a, const measurements *result)
{
    const model *m = result->model;
    printf("model        %s\n", quote_bare(a, m->path));
    for (size_t i = 0; i < m->input_count; i++)
        printf("%-12s %s: %s%s\n", i ? "" : "inputs", quote_bare(a, input_name(result, i)),
               quote_type(a, result->inputs[i]), result->inputs_are_generated ? ", generated" : "");
    if (strcmp(weir_program_device(m->program), "cpu") != 0)
        printf("device       %s, with inputs and outputs copied\n",
               weir_program_device(m->program));
    printf("threads      %d\n", weir_pool_thread_count(m->pool));
    printf("%-12s %s%s\n", m->source ? "compile" : "load", duration_text(a, result->opening),
           m->was_cached ? ", a cache hit" : "");
    printf("runs         %" PRId64 ", after %" PRId64 " to warm up\n", result->runs,
           result->warmup_runs);
    printf("latency      p50 %s, p90 %s, p99 %s\n", duration_text(a, result->p50),
           duration_text(a, result->p90), duration_text(a, result->p99));
    printf("             min %s, mean %s, max %s\n", duration_text(a, result->min),
           duration_text(a, result->mean), duration_text(a, result->max));
    printf("peak memory  %.1f MiB\n", (double)result->peak_bytes / (1 << 20));
    if (result->trace_path)
        printf("trace        %s: %s in %s%s\n", quote_bare(a, result->trace_path),
               counted(a, result->span_count, "span"),
               counted(a, (size_t)result->traced_runs, "run"),
               result->lost_span_count
                   ? arena_printf(a, ", and %zu more did not fit", result->lost_span_count)
                   : "");
    if (result->kernels)
        print_kernel_table(a, result);
}

static void print_json_inputs(arena *a, const measurements *result)
{
    printf("  \"inputs\": [");
    for (size_t i = 0; i < result->model->input_count; i++) {
        const weir_tensor *tensor = result->inputs[i];
        printf("%s\n    {\"name\": %s, \"dtype\": \"%s\", \"shape\": %s}", i ? "," : "",
               quote_json(a, input_name(result, i)), weir_dtype_name(weir_tensor_dtype(tensor)),
               quote_shape(a, weir_tensor_rank(tensor), weir_tensor_dims(tensor)));
    }
    printf("\n  ],\n  \"inputs_generated\": %s,\n",
           result->inputs_are_generated ? "true" : "false");
}

static void print_json_kernels(arena *a, const measurements *result)
{
    printf(",\n  \"kernels\": [");
    int64_t total = kernel_nanoseconds(result);
    for (size_t i = 0; i < result->kernel_count; i++) {
        const weir_profile_row *row = &result->kernels[i];
        kernel_figures f = figures_of(result, row, total);
        printf("%s\n    {\"kernel\": %s, \"origin\": %s, \"calls\": %.9g, \"time_ms\": %.6g, "
               "\"share\": %.6g, \"gflop_per_s\": %.6g, \"gb_per_s\": %.6g}",
               i ? "," : "", quote_json(a, row->kernel), quote_json(a, row->origin), f.calls,
               1e3 * f.seconds, f.share, f.gflops, f.gigabytes_per_second);
    }
    printf("\n  ]");
}

void print_bench_json(arena *a, const measurements *result)
{
    const model *m = result->model;
    printf("{\n  \"model\": %s,\n", quote_json(a, m->path));
    print_json_inputs(a, result);
    printf("  \"device\": \"%s\",\n", weir_program_device(m->program));
    printf("  \"threads\": %d,\n", weir_pool_thread_count(m->pool));
    printf("  \"compile_ms\": %.6g,\n", 1e3 * result->opening);
    printf("  \"cache_hit\": %s,\n", m->was_cached ? "true" : "false");
    printf("  \"warmup_runs\": %" PRId64 ",\n  \"runs\": %" PRId64 ",\n", result->warmup_runs,
           result->runs);
    printf("  \"latency_ms\": {\"min\": %.6g, \"p50\": %.6g, \"p90\": %.6g, \"p99\": %.6g, "
           "\"max\": %.6g, \"mean\": %.6g},\n",
           1e3 * result->min, 1e3 * result->p50, 1e3 * result->p90, 1e3 * result->p99,
           1e3 * result->max, 1e3 * result->mean);
    printf("  \"peak_memory_bytes\": %" PRId64, result->peak_bytes);
    if (result->trace_path)
        printf(",\n  \"trace\": {\"runs\": %" PRId64 ", \"spans\": %zu, \"lost_spans\": %zu}",
               result->traced_runs, result->span_count, result->lost_span_count);
    if (result->kernels)
        print_json_kernels(a, result);
    puts("\n}");
}
