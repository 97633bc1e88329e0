/* Finds the chain of steps that would take longest, however many threads there were, if no step
 * were itself shared among them. */
#include "tools/inspect/inspection.h"

enum { FLOPS_PER_BYTE = 2 }; /* that take as long, as the runtime reckons when it shares work */

typedef struct timing {
    double regions[2]; /* the length of each branch, or of the body */
    double finish;     /* from the start of its plan */
    int32_t latest;    /* of its predecessors */
} timing;

double step_cost(const weir_inspected_step *step)
{
    return (double)step->calls * ((double)step->flops + FLOPS_PER_BYTE * (double)step->bytes);
}

static int side_of(const weir_inspected_step *step)
{
    return is_word(step->region, "else");
}

static int longer_side(const timing *t)
{
    return t->regions[1] > t->regions[0];
}

/* Returns the step that finishes last. */
static int32_t time_plan(const weir_inspection *in, format_range steps, timing *timings)
{
    int32_t last = (int32_t)steps.first;
    for (uint32_t row = steps.first; row - steps.first < steps.count; row++) {
        const weir_inspected_step *step = &in->steps[row];
        timing *t = &timings[row];
        t->latest = WEIR_NO_ID;
        for (size_t i = 0; i < step->predecessors.count; i++) {
            int32_t other = step->predecessors.items[i];
            if (t->latest == WEIR_NO_ID || timings[other].finish > timings[t->latest].finish)
                t->latest = other;
        }
        t->finish = (t->latest == WEIR_NO_ID ? 0 : timings[t->latest].finish) + step_cost(step) +
                    t->regions[longer_side(t)];
        if (t->finish >= timings[last].finish)
            last = step->id;
    }
    return last;
}

void find_critical_path(weir_inspection *in)
{
    arena *scratch = arena_new(in->arena);
    timing *timings = ARENA_ARRAY(scratch, timing, in->model.step_count);
    weir_ids ends = {0}; /* of the plans, inner ones first */
    double length = 0, total = 0;

    /* Backward, a plan's first step comes after everything in its regions. */
    for (size_t i = in->step_order.count; i-- > 0;) {
        const weir_inspected_step *first = &in->steps[in->step_order.items[i]];
        format_range steps = in->e.plans[first->plan].steps;
        if ((uint32_t)first->id != steps.first)
            continue;
        int32_t last = time_plan(in, steps, timings);
        ids_push(scratch, &ends, last);
        *(first->parent == WEIR_NO_ID ? &length
                                      : &timings[first->parent].regions[side_of(first)]) +=
            timings[last].finish;
    }
    for (size_t i = ends.count; i-- > 0;) {
        const weir_inspected_step *last = &in->steps[ends.items[i]];
        if (last->parent != WEIR_NO_ID && (!in->steps[last->parent].is_critical ||
                                           longer_side(&timings[last->parent]) != side_of(last)))
            continue;
        for (int32_t id = last->id; id != WEIR_NO_ID; id = timings[id].latest)
            in->steps[id].is_critical = true;
    }

    /* Only one side of a branch runs. */
    bool *runs = ARENA_ARRAY(scratch, bool, in->model.step_count);
    for (size_t i = 0; i < in->step_order.count; i++) {
        const weir_inspected_step *step = &in->steps[in->step_order.items[i]];
        runs[step->id] =
            step->parent == WEIR_NO_ID ||
            (runs[step->parent] && longer_side(&timings[step->parent]) == side_of(step));
        total += runs[step->id] ? step_cost(step) : 0;
    }
    in->model.parallelism = length > 0 ? total / length : 1;
    arena_free(scratch);
}
