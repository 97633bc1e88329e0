/* The plain serial order of a graph's live nodes and checks, region by region. */
#ifndef WEIR_IR_SCHEDULE_H
#define WEIR_IR_SCHEDULE_H

#include "ir/graph.h"

typedef VEC(const ir_node *) ir_node_list;
typedef VEC(const ir_check *) ir_check_list;

/* Each check comes as soon as its symbols are known, and so before any node that relies on it. */
typedef struct ir_region_schedule {
    ir_check_list checks; /* on entry */
    ir_node_list nodes;
} ir_region_schedule;

typedef struct ir_node_schedule {
    ir_check_list checks; /* right after the node */
    ir_node_list results; /* of an `if` or a `loop` */
} ir_node_schedule;

typedef struct ir_schedule {
    ir_region_schedule *regions; /* see ir_schedule_of */
    ir_node_schedule *nodes;     /* by id */
} ir_schedule;

/* The last node of the check's region that defines one of its symbols, or NULL if none does. */
const ir_node *ir_last_definition(arena *a, const ir_graph *g, const ir_check *check);

ir_schedule ir_schedule_graph(arena *a, const ir_graph *g);

static inline ir_region_schedule *ir_schedule_of(const ir_schedule *s, const ir_region *region)
{
    return &s->regions[region ? region->id + 1 : 0];
}

#endif
