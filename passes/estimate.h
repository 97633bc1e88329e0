/* Estimates of sizes and work, for choices that affect speed but never results. */
#ifndef WEIR_PASSES_ESTIMATE_H
#define WEIR_PASSES_ESTIMATE_H

#include "passes/task.h"

/* The value of `e` when its symbols have a typical size; never negative. */
int64_t estimate_size(arena *scratch, const expr *e);

/* The same when each symbol is as near to `guess` as its bounds allow. */
int64_t estimate_size_with(arena *scratch, const expr *e, int64_t guess);

/* How many elements or products each result of a reduction or anchor combines. */
const expr *terms_per_result(const ir_graph *g, const ir_node *node);

/* About how many vector instructions a node takes for each vector of its result. */
int estimate_instructions(const ir_node *node);

/* Sets the task's `flops`, where a multiply-add counts as two and any other arithmetic as one, and
 * its `bytes`: the memory that its group reads and writes, each byte counted once. */
void estimate_work(const ir_graph *g, task *t);

/* Whether it is a gather of whole lines along the last axis, and likely of more than there are. */
bool gather_repeats_lines(const ir_graph *g, const ir_node *node);

#endif
