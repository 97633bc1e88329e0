/* The steps of one plan as a graph: its edges, and an order for one thread. */
#ifndef WEIR_PASSES_ORDER_H
#define WEIR_PASSES_ORDER_H

#include "passes/task.h"

typedef struct step step;
typedef VEC(step *) step_list;

struct step {
    const ir_node *node; /* the task's target, or else a bind, `if` or loop */
    const task *task;
    size_t stage;      /* of its region */
    uint32_t position; /* in its stage; after that of each predecessor */
    step_list predecessors;
    /* When it could run, given threads without limit, counted in kernels. An edge from a step that
     * finishes by the time that another starts makes no path longer. */
    int64_t start, finish;
};

/* Makes each of `later` wait for all of `earlier`, with a number of edges linear in the two. */
void order_after(arena *a, const step_list *earlier, const step_list *later);

/* Sets the times, and sorts the steps so that each value is computed just before it is needed. */
void order_depth_first(arena *a, step_list *steps);

/* Drops repeated edges, and those between nearby steps that other edges imply. */
void order_reduce(arena *a, const step_list *steps);

#endif
