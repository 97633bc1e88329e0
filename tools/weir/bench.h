/* What `weir bench` measures, and its two reports. Times are in seconds. */
#ifndef WEIR_TOOLS_WEIR_BENCH_H
#define WEIR_TOOLS_WEIR_BENCH_H

#include "tools/weir/model.h"

#include <weir/trace.h>

typedef struct measurements {
    model *model;
    weir_tensor **inputs;
    bool inputs_are_generated;
    double opening; /* importing and compiling, or loading */
    int64_t warmup_runs, runs;
    double min, p50, p90, p99, max, mean;
    int64_t peak_bytes;

    /* With --profile: totals over `profiled_runs`, slowest first, less kernels that never ran. */
    weir_profile_row *kernels;
    size_t kernel_count;
    int64_t profiled_runs;

    /* With --trace. */
    const char *trace_path;
    int64_t traced_runs;
    size_t span_count, lost_span_count;
} measurements;

void print_bench_text(arena *a, const measurements *result);
void print_bench_json(arena *a, const measurements *result);

#endif
