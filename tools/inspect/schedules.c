/* Adds up a plan's steps by their kind of schedule. */
#include "tools/inspect/inspection.h"

#include <stdlib.h>

void schedule_total_add(schedule_total *total, const schedule_total *more)
{
    total->kernels += more->kernels;
    total->steps += more->steps;
    total->flops = saturating_add(total->flops, more->flops);
    total->bytes = saturating_add(total->bytes, more->bytes);
    total->cost += more->cost;
}

static int costliest_first(const void *first, const void *second)
{
    const schedule_total *a = first, *b = second;
    return a->cost != b->cost ? (a->cost < b->cost) - (a->cost > b->cost)
                              : strcmp(a->schedule, b->schedule);
}

schedule_totals total_by_schedule(arena *a, const weir_inspected_model *m)
{
    schedule_totals totals = {ARENA_ARRAY(a, schedule_total, m->step_count), 0, m->step_count};
    map places = {0};
    for (size_t i = 0; i < m->step_count; i++) {
        const weir_inspected_step *step = m->steps[i];
        const weir_inspected_kernel *kernel =
            step->kernel == WEIR_NO_ID ? NULL : m->kernels[step->kernel];
        const char *name = kernel ? kernel->schedule : step->kind;
        const size_t *place = find_named(&places, name);
        if (!place) {
            place = ARENA_COPY(a, size_t, &totals.count, 1);
            map_put(a, &places, name, strlen(name), place);
            totals.items[totals.count++].schedule = name;
        }
        schedule_total_add(&totals.items[*place],
                           &(schedule_total){name, kernel && kernel->steps.items[0] == step->id, 1,
                                             saturating_mul(step->flops, step->calls),
                                             saturating_mul(step->bytes, step->calls),
                                             step_cost(step)});
    }
    qsort(totals.items, totals.count, sizeof *totals.items, costliest_first);
    return totals;
}
