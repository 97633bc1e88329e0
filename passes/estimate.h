/* Estimates of sizes and work, for choices that affect speed but never results. */
#ifndef WEIR_PASSES_ESTIMATE_H
#define WEIR_PASSES_ESTIMATE_H

#include "passes/fuse.h"

/* The value of `e` when its symbols have a typical size; never negative. */
int64_t estimate_size(arena *scratch, const expr *e);

/* About how many vector instructions a node takes for each vector of its result. */
int estimate_instructions(const ir_node *node);

/* A multiply-add counts as two operations, and any other arithmetic as one. */
const expr *estimate_flops(const ir_graph *g, const fusion_group *group);

/* The memory that a group reads and writes, each byte counted once. */
const expr *estimate_bytes(const ir_graph *g, const fusion_group *group);

#endif
