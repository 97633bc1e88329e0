/* Finds attention among fusion groups: a matmul, a softmax of its rows, and a matmul of those. */
#ifndef WEIR_PASSES_ATTENTION_H
#define WEIR_PASSES_ATTENTION_H

#include "passes/fuse.h"

/* The most that a head's queries, or its values, may have. The number is fixed when compiling. */
enum { ATTENTION_MAX_HEAD_SIZE = 128 };

/* Replaces each such three with one GROUP_ATTENTION, if nothing else needs what lies between. */
void merge_attention(arena *a, const ir_graph *g, fusion *fused);

#endif
