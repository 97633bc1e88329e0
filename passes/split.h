/* Shares long reductions among a CPU's threads or a GPU's blocks, which cannot wait for each other
 * within a kernel. */
#ifndef WEIR_PASSES_SPLIT_H
#define WEIR_PASSES_SPLIT_H

#include "ir/graph.h"

/* Turns each reduction that has many terms and few results into one of pieces, and one of those. */
ir_graph *pass_split_reductions(const ir_graph *source, bool is_for_gpu);

#endif
