/* Runs a program for the report's times, timeline and roofline. */
#ifndef WEIR_TOOLS_INSPECT_REPORT_PROFILING_H
#define WEIR_TOOLS_INSPECT_REPORT_PROFILING_H

#include "runtime/base/buffer.h"

#include <weir/inspect.h>

/* The arguments of weir_call. */
typedef struct profiled_call {
    weir_pool *pool;
    weir_program *program;
    weir_tensor *const *inputs;
    size_t input_count;
} profiled_call;

/* Appends the JSON object that page/data.js knows as `profile`. Its times are in nanoseconds. */
weir_status profiling_write(buffer *json, const weir_inspected_model *model,
                            const profiled_call *call);

#endif
