/* Compares two inspections. Whatever comes in twos here is of the first, and then of the second. */
#ifndef WEIR_TOOLS_INSPECT_DIFF_DIFF_H
#define WEIR_TOOLS_INSPECT_DIFF_DIFF_H

#include "tools/inspect/inspection.h"

typedef enum { UNIT_TEXT, UNIT_COUNT, UNIT_BYTES } difference_unit;

typedef struct difference {
    const char *section, *name;
    difference_unit unit;
    const char *texts[2]; /* NULL on a side that lacks the thing */
    int64_t counts[2];
} difference;

typedef struct comparison {
    arena *arena;
    const weir_inspection *sides[2];
    int32_t *partners[2];        /* by source node: its like on the other side, or WEIR_NO_ID */
    VEC(difference) differences; /* those of a section are together */
} comparison;

/* A node that only holds a stored tensor, which is compared as a weight of its readers. */
static inline bool holds_weight(const weir_inspection *in, const weir_inspected_node *node)
{
    return node->outputs.count == 1 && node->outputs.items[0] != WEIR_NO_ID &&
           is_word(in->source.values[node->outputs.items[0]].role, "constant");
}

/* match.c: fills `partners`, which start with none. */
void match_nodes(comparison *c);

/* compare.c */
weir_status compare(comparison *c);

#endif
