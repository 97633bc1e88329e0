/* Names the profile's rows for what a CUDA run does besides its launches, and times the GPU. */
#include "runtime/cuda/internal.h"

#include <stdlib.h>

typedef struct span {
    cu_event start, end;
    size_t row;
} span;

size_t cuda_profile_row_count(const executable *e)
{
    return ROW_CALLS + ROWS_PER_CALL * e->rows[FORMAT_CALLS];
}

static void name(weir_profile_row *row, const char *kind, const char *origin)
{
    row->kernel = kind;
    row->origin = origin;
}

void cuda_name_profile_rows(const executable *e, weir_profile_row *rows)
{
    name(&rows[timing_row(e, ROW_INPUTS)], "upload", "the inputs");
    name(&rows[timing_row(e, ROW_OUTPUTS)], "download", "the outputs");
    name(&rows[timing_row(e, ROW_VALUES)], "download", "sizes and conditions");
    for (size_t row = timing_row(e, ROW_CALLS); row < timing_row(e, cuda_profile_row_count(e));)
        name(&rows[row++], "host", "");
    for (const format_step *step = e->steps; step < e->steps + e->rows[FORMAT_STEPS]; step++) {
        if (step->kind != FORMAT_STEP_CALL)
            continue;
        weir_profile_row *first = &rows[timing_call_row(e, step->row, 0)];
        name(first + ROW_OPERANDS, "download", e->strings + step->origin);
        name(first + ROW_FUNCTION, "host", e->strings + step->origin);
        name(first + ROW_RESULTS, "upload", e->strings + step->origin);
        for (size_t i = 0; i < ROWS_PER_CALL; i++)
            first[i].step = step - e->steps;
    }
}

weir_status timing_start(cuda_run *r, size_t row)
{
    if (!r->run->profile)
        return NULL;
    r->queued += !r->queued;
    if (r->span_count == r->span_room) {
        span *grown = realloc(r->spans, (2 * r->span_room + 16) * sizeof *grown);
        if (!grown)
            return status_out_of_memory();
        r->spans = grown;
        r->span_room = 2 * r->span_room + 16;
    }
    span *s = &r->spans[r->span_count++];
    *s = (span){.row = row};
    cu_result result = driver.cuEventCreate(&s->start, 0);
    if (!result)
        result = driver.cuEventCreate(&s->end, 0);
    if (!result)
        result = driver.cuEventRecord(s->start, r->lane->stream);
    return driver_check(result, "record an event");
}

weir_status timing_stop(cuda_run *r)
{
    if (!r->run->profile)
        return NULL;
    return driver_check(driver.cuEventRecord(r->spans[r->span_count - 1].end, r->lane->stream),
                        "record an event");
}

void timing_collect(cuda_run *r)
{
    for (size_t i = 0; i < r->span_count; i++) {
        const span *s = &r->spans[i];
        float milliseconds = 0;
        if (!r->status)
            r->status = driver_check(driver.cuEventElapsedTime(&milliseconds, s->start, s->end),
                                     "time a kernel");
        r->run->profile[s->row].nanoseconds += (int64_t)(milliseconds * 1e6);
        if (s->start)
            driver.cuEventDestroy(s->start);
        if (s->end)
            driver.cuEventDestroy(s->end);
    }
    r->span_count = 0;
}
