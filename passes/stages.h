/* Divides each region's work into stages, by when its sizes become known. A stage becomes one
 * plan of the executable. */
#ifndef WEIR_PASSES_STAGES_H
#define WEIR_PASSES_STAGES_H

#include "passes/order.h"
#include "passes/task.h"
#include "runtime/format.h"

/* The memory of one node. */
typedef struct storage {
    const ir_node *node;
    const ir_node *output; /* the graph's output that it holds, if any */
    format_buffer_kind kind;
    /* Steps of the node's region, where an `if` or loop stands for all that is inside it. Where
     * kernels write it, only those of the stage that first writes it. */
    step_list writers, readers;
    size_t last_stage;   /* of any writer */
    bool outlives_stage; /* a later stage or a move uses it */
    uint32_t slot;       /* of an arena buffer */
    uint64_t place;      /* the input's or output's number, or the offset in the slot */
    uint32_t row;        /* of the executable's buffers; FORMAT_NONE until it has one */
} storage;

typedef VEC(storage *) storage_list;
typedef VEC(const ir_check *) check_list;

typedef struct stage {
    step_list steps;      /* with the edges that their data needs, all of which point back */
    storage_list buffers; /* those that its kernels are the first to write */
    check_list checks;
} stage;

typedef VEC(stage) stage_list;

typedef struct staged_graph {
    storage **storage;   /* by node id */
    stage_list *regions; /* by region_number */
} staged_graph;

static inline size_t region_number(const ir_region *region)
{
    return region ? region->id + 1 : 0;
}

static inline storage *storage_of(const staged_graph *staged, const ir_node *value)
{
    return staged->storage[ir_storage(value)->id];
}

static inline const expr *byte_count(const ir_graph *g, const ir_node *node)
{
    return expr_scale(g->exprs, ir_element_count(g, node), (int64_t)dtype_size(node->dtype));
}

/* `g` is isolated, and `tasks` are in the order of its fusion's groups. A region that can run has
 * at least one stage, and its last knows the dims of all that it yields. */
staged_graph divide_into_stages(arena *a, const ir_graph *g, const task *tasks, size_t task_count);

#endif
