/* Who reads each live node, for the passes that must look forward. */
#ifndef WEIR_PASSES_USES_H
#define WEIR_PASSES_USES_H

#include "passes/fuse.h"

typedef struct node_uses {
    bool live;
    bool escapes;    /* it is an output, or an operand of a structure node */
    node_list users; /* in order, once for each operand */
} node_uses;

/* By node id. */
const node_uses *find_uses(arena *a, const ir_graph *g);

static inline bool has_one_use(const node_uses *uses, const ir_node *node)
{
    return !uses[node->id].escapes && uses[node->id].users.count == 1;
}

#endif
