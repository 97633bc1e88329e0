/* What the gradients of branches and loops share. Nothing inside a region outlives it, so each
 * computes the region's contents again, from watched stand-ins, and differentiates that. */
#ifndef WEIR_IR_GRAD_REGIONS_H
#define WEIR_IR_GRAD_REGIONS_H

#include "ir/grad/sweep.h"
#include "ir/rewrite.h"

typedef struct region_copy {
    sweep *s;
    map stand_ins;
    ir_node_list variables; /* the stand-ins that are watched, in order */
} region_copy;

/* Has `value` stand in for `node`, as the next variable. */
const ir_node *region_watch(region_copy *copy, const ir_node *node, const ir_node *value);

/* A visitor for ir_replay that refuses what would not give the same values again. */
const ir_node *region_check_repeatable(ir_rewriter *r, const ir_node *node,
                                       const ir_node *const *inputs);

#endif
