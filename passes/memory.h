/* Shares a plan's arena among its buffers, safely under any order that the edges allow. */
#ifndef WEIR_PASSES_MEMORY_H
#define WEIR_PASSES_MEMORY_H

#include "passes/stages.h"

/* A part of the arena as large as the largest of these, each a multiple of FORMAT_ALIGNMENT. */
typedef VEC(const expr *) slot_sizes;
typedef VEC(slot_sizes) slot_list;

/* Sets the slot and place of each arena buffer of a stage that order_depth_first has sorted. Where
 * two share memory, it adds edges from the users of the older to the writers of the newer. The
 * slots lie end to end. */
slot_list plan_memory(arena *a, const ir_graph *g, const stage *planned);

#endif
