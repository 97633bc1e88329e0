/* Keeps sorting on a GPU. */
#ifndef WEIR_PASSES_MERGE_SORT_H
#define WEIR_PASSES_MERGE_SORT_H

#include "ir/graph.h"

/* Replaces each call of the built-in `sort`, which the host would run, with primitives. */
ir_graph *pass_expand_sorts(const ir_graph *source);

#endif
