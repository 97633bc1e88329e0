/* Adds, sorts and prunes the edges between steps, in near-linear time. */
#include "passes/order.h"

#include <assert.h>
#include <stdlib.h>

enum {
    FAN_LIMIT = 16,        /* between two larger sets, edges pass through one step */
    CONTROL_LENGTH = 1024, /* an `if` or loop is taken to last as long as this many kernels */
    WINDOW = 64,           /* how far back a step knows all of its ancestors */
};

static void add_edge(arena *a, step *from, step *to)
{
    assert(from->position < to->position);
    VEC_PUSH(a, &to->predecessors, from);
}

void order_after(arena *a, const step_list *earlier, const step_list *later)
{
    step *funnel = NULL;
    if (earlier->count > FAN_LIMIT && later->count > FAN_LIMIT)
        for (size_t i = 0; i < later->count; i++)
            if (!funnel || later->items[i]->position < funnel->position)
                funnel = later->items[i];

    for (size_t i = 0; i < later->count; i++) {
        step *to = later->items[i];
        if (funnel && to != funnel)
            add_edge(a, funnel, to);
        else
            for (size_t j = 0; j < earlier->count; j++)
                add_edge(a, earlier->items[j], to);
    }
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int soonest_first(const void *left, const void *right)
{
    const step *a = *(step *const *)left, *b = *(step *const *)right;
    return a->finish != b->finish ? compare(a->finish, b->finish)
                                  : compare(a->position, b->position);
}

static int latest_first(const void *left, const void *right)
{
    const step *a = *(step *const *)left, *b = *(step *const *)right;
    return a->finish != b->finish ? compare(b->finish, a->finish)
                                  : compare(a->position, b->position);
}

static int nearest_first(const void *left, const void *right)
{
    return compare((*(step *const *)right)->position, (*(step *const *)left)->position);
}

static void sort(step_list *steps, int (*by)(const void *, const void *))
{
    if (steps->count > 1)
        qsort((void *)steps->items, steps->count, sizeof(step *), by);
}

/* Sets the times, and returns the steps that nothing waits for. */
static step_list time_steps(arena *a, const step_list *steps)
{
    bool *awaited = ARENA_ARRAY(a, bool, steps->count);
    for (size_t i = 0; i < steps->count; i++) {
        step *s = steps->items[i];
        for (size_t j = 0; j < s->predecessors.count; j++) {
            s->start = max_i64(s->start, s->predecessors.items[j]->finish);
            awaited[s->predecessors.items[j]->position] = true;
        }
        s->finish =
            s->start +
            (s->task || s->node->op == IR_BIND || s->node->op == IR_CALL ? 1 : CONTROL_LENGTH);
    }
    step_list sinks = {0};
    for (size_t i = 0; i < steps->count; i++)
        if (!awaited[i])
            VEC_PUSH(a, &sinks, steps->items[i]);
    return sinks;
}

/* Moves each step as late as those that wait for it allow, as the order does. */
static void take_up_slack(arena *a, const step_list *steps)
{
    int64_t *deadlines = ARENA_ARRAY(a, int64_t, steps->count); /* 0 for a sink */
    for (size_t i = steps->count; i-- > 0;) {
        step *s = steps->items[i];
        int64_t slack = deadlines[i] ? deadlines[i] - s->finish : 0;
        s->start += slack;
        s->finish += slack;
        for (size_t j = 0; j < s->predecessors.count; j++) {
            int64_t *deadline = &deadlines[s->predecessors.items[j]->position];
            *deadline = *deadline ? min_i64(*deadline, s->start) : s->start;
        }
    }
}

/* A post-order walk back from the sinks. It takes the longest chain into a step first, so that the
 * short ones need not be kept meanwhile, and early sinks first, so that they keep nothing alive. */
void order_depth_first(arena *a, step_list *steps)
{
    step_list sinks = time_steps(a, steps), path = {0}, sorted = {0};
    sort(&sinks, soonest_first);
    for (size_t i = 0; i < steps->count; i++)
        sort(&steps->items[i]->predecessors, latest_first);

    size_t *edges_walked = ARENA_ARRAY(a, size_t, steps->count);
    bool *reached = ARENA_ARRAY(a, bool, steps->count);
    for (size_t i = 0; i < sinks.count; i++) {
        VEC_PUSH(a, &path, sinks.items[i]);
        while (path.count) {
            step *s = path.items[path.count - 1];
            if (edges_walked[s->position] == s->predecessors.count) {
                VEC_PUSH(a, &sorted, s);
                path.count--;
                continue;
            }
            step *predecessor = s->predecessors.items[edges_walked[s->position]++];
            if (!reached[predecessor->position])
                VEC_PUSH(a, &path, predecessor);
            reached[predecessor->position] = true;
        }
    }
    for (size_t i = 0; i < sorted.count; i++)
        sorted.items[i]->position = (uint32_t)i;
    *steps = sorted;
    take_up_slack(a, steps);
}

void order_reduce(arena *a, const step_list *steps)
{
    /* Bit d is set if the step d places back is this one or an ancestor. */
    uint64_t *ancestors = ARENA_ARRAY(a, uint64_t, steps->count);
    for (size_t i = 0; i < steps->count; i++) {
        step_list *edges = &steps->items[i]->predecessors;
        sort(edges, nearest_first);
        ancestors[i] = 1;
        size_t kept = 0;
        for (size_t j = 0; j < edges->count; j++) {
            step *from = edges->items[j];
            size_t distance = i - from->position;
            if (distance < WINDOW ? ancestors[i] >> distance & 1
                                  : kept && edges->items[kept - 1] == from)
                continue;
            if (distance < WINDOW)
                ancestors[i] |= ancestors[from->position] << distance;
            edges->items[kept++] = from;
        }
        edges->count = kept;
    }
}
