/* Gathers a kernel's arguments, calls it, and explains its faults. */
#include "runtime/launch.h"

#include "runtime/base/clock.h"
#include "runtime/sizes.h"

#include <inttypes.h>

/* A core's rough speed. Estimates need only be right within a small factor. */
enum { FLOPS_PER_NS = 64, BYTES_PER_NS = 32 };

weir_status launch_gather(step_state *step)
{
    const workspace *w = step->plan->workspace;
    const format_launch *launch = launch_of(step);
    int64_t tile_count = w->registers[launch->tile_count];
    int64_t scratch_bytes = w->registers[launch->scratch_bytes];
    weir_status status = sizes_check(tile_count, "a kernel's tile count");
    if (status || (status = sizes_check(scratch_bytes, "a kernel's scratch size")))
        return status_origin(status, w->e, step->row->origin);
    STORE_IF_CHANGED(step->scratch_bytes, scratch_bytes);
    STORE_IF_CHANGED(step->tile_count, tile_count);
    const uint32_t *indices = w->e->indices;
    bool stays = step->plan == w->plans; /* Only the first plan keeps its sizes. */
    for (uint32_t i = 0; i < launch->buffers.count; i++) {
        uint32_t buffer = indices[launch->buffers.first + i], kind = w->e->buffers[buffer].kind;
        stays &= kind == FORMAT_BUFFER_ARENA || kind == FORMAT_BUFFER_CONSTANT;
        STORE_IF_CHANGED(step->buffers[i], w->buffers[buffer]);
    }
    for (uint32_t i = 0; i < launch->dims.count; i++)
        STORE_IF_CHANGED(step->dims[i], w->registers[indices[launch->dims.first + i]]);
    if (stays)
        step->layout = step->plan->layout;
    return NULL;
}

weir_status launch_fault(const step_state *step, int64_t number, int64_t index, int64_t size)
{
    const executable *e = step->plan->workspace->e;
    format_range faults = launch_of(step)->faults;
    if (number < 0 || number >= faults.count)
        return status_origin(
            status_new(WEIR_INTERNAL, "a kernel gave the unknown fault %" PRId64, number + 1), e,
            step->row->origin);
    weir_status status =
        status_new(WEIR_OUT_OF_RANGE,
                   "index %" PRId64 " is out of range for an axis of size %" PRId64, index, size);
    return status_origin(status, e, e->indices[faults.first + (uint32_t)number]);
}

#ifdef __clang__
/* This check reads the bytes before a function, and a kernel may start its mapping. */
__attribute__((no_sanitize("function")))
#endif
weir_status
launch_compute(const step_state *step, void *scratch, int64_t first_tile, int64_t end_tile)
{
    int32_t code = step->kernel(step->buffers, step->dims, first_tile, end_tile, scratch);
    const int64_t *found = scratch;
    return code ? launch_fault(step, (int64_t)code - 1, found[0], found[1]) : NULL;
}

int64_t launch_estimate(const step_state *step)
{
    const workspace *w = step->plan->workspace;
    const format_launch *launch = launch_of(step);
    int64_t work =
        w->registers[launch->flops] / FLOPS_PER_NS + w->registers[launch->bytes] / BYTES_PER_NS;
    return clamp_i64(work, 0, INT32_MAX);
}

/* Scratch lasts for one call, so a kernel that packs or transforms an operand there does so anew.
 */
effort launch_effort(const step_state *step)
{
    return (effort){step->work, step->plan->work, step->scratch_bytes / BYTES_PER_NS};
}

static void add_saturating(int64_t *total, int64_t amount)
{
    if (__builtin_add_overflow(*total, amount, total))
        *total = INT64_MAX;
}

void launch_count_in_profile(const step_state *step)
{
    const workspace *w = step->plan->workspace;
    weir_profile_row *row = &w->run->profile[step->row->row];
    row->calls++;
    add_saturating(&row->flops, w->registers[launch_of(step)->flops]);
    add_saturating(&row->bytes, w->registers[launch_of(step)->bytes]);
}

void launch_add_to_profile(const step_state *step)
{
    weir_profile_row *row = &step->plan->workspace->run->profile[step->row->row];
    row->nanoseconds += host_nanoseconds() - step->started_at;
    launch_count_in_profile(step);
}
