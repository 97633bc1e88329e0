/* Everything that changes during a run: registers, buffers, counters and arenas. A program keeps
 * its workspaces for later runs, so once sizes have settled a run allocates nothing. */
#ifndef WEIR_RUNTIME_WORKSPACE_H
#define WEIR_RUNTIME_WORKSPACE_H

#include "runtime/loaded.h"
#include "runtime/tensor.h"

/* Even a store of the same value would take the line from the caches of the other threads. */
#define STORE_IF_CHANGED(place, value) \
    do {                               \
        if ((place) != (value))        \
            (place) = (value);         \
    } while (0)

typedef struct workspace workspace;
typedef struct plan_state plan_state;

typedef struct step_state {
    /* Every thread that computes a launch's tiles reads this part, so it is rarely written. */
    OWN_LINE tiled_task tiled; /* first, so that a task is also its step */
    format_kernel_function *kernel;
    void **buffers;
    int64_t *dims;
    int64_t scratch_bytes, tile_count;
    uint64_t
        layout;   /* its plan's when the five above were set, or 0 if they change with each run */
    int64_t work; /* estimated nanoseconds on one thread */
    bool is_last; /* of its plan */
    bool leads_only_to_next; /* and the next waits for no other */

    const format_step *row;
    plan_state *plan;
    atomic_word pending; /* predecessors that have not finished; whoever ends it rearms it */
    weir_status failure;
    int64_t started_at; /* for the profile */
    bool choice;        /* of a branch */
} step_state;

struct plan_state {
    OWN_LINE task task; /* first; starts the plan, and later ends it */
    workspace *workspace;
    const format_plan *row;
    step_state *steps;
    step_state *parent; /* the branch or loop, or NULL at the top level */
    block arena;
    const char *placed_in; /* the arena's memory, when its buffers were last given their places */
    uint64_t layout;       /* rises whenever that or the sizes change */
    int64_t work;
    uint32_t sink_count; /* steps with no successor */
    bool is_chain;       /* no two steps can overlap */
    bool is_wide;        /* enough work could overlap to be worth counting dependencies */
    bool is_in_order;    /* this time it runs straight down its steps */
    atomic_word pending_sinks;
    atomic_word first_failed; /* the earliest step that failed, or UINT64_MAX */
};

struct workspace {
    const executable *e;
    weir_run *run;
    int64_t *registers;
    int64_t *saved_registers; /* as the first plan left them; NULL if there is no other plan */
    void **buffers;           /* none is NULL */
    void *nothing;            /* what a buffer points to while it has no memory */
    block *owned;             /* by buffer */
    tensor_cache *outputs;
    plan_state *plans;
    step_state *steps;
    struct call_state **calls; /* by row; each is made when it first runs */
    bool is_sized;             /* the first plan's sizes are right for the inputs' */
    bool is_spoilt;            /* it is not to be used again */
    unsigned run_count;
    struct cuda_workspace *cuda; /* if set, the buffers are on a GPU */
    atomic_word has_failed;
};

/* Takes a workspace, or makes one whose steps are copies of `step_task`, and binds the inputs. */
weir_status workspace_acquire(weir_run *run, const tiled_task *step_task,
                              workspace **out_workspace);

/* Returns it to the program. */
void workspace_release(workspace *w);

void workspace_free(workspace *w);

/* Computes the plan's sizes unless they are known, which *out_are_new tells, and gives memory to
 * its buffers. */
weir_status workspace_prepare(workspace *w, plan_state *plan, bool *out_are_new);

weir_status workspace_move(workspace *w, format_range moves);

#endif
