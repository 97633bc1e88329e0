/* What it costs the evaluator to compute a constant node. Work is counted in bytes written or
 * reduced, and one for each multiply-add; as a double, it cannot overflow. */
#ifndef WEIR_IR_EVAL_COST_H
#define WEIR_IR_EVAL_COST_H

#include "ir/graph.h"

double constant_bytes(const ir_node *node);

/* Given its operands. Nothing, for a view that only changes strides. */
double constant_work(const ir_node *node);

/* Whether a constant is quick enough to compute while the graph is being built: a small one may be
 * made from enormous ones. If not, the caller treats it as known only in a run. */
bool constant_is_affordable(arena *scratch, const ir_node *node);

#endif
