/* Divides a graph into groups, each of which becomes one kernel. */
#ifndef WEIR_PASSES_FUSE_H
#define WEIR_PASSES_FUSE_H

#include "ir/graph.h"

typedef VEC(const ir_node *) node_list;

typedef enum group_kind {
    GROUP_MAP,       /* each element on its own, any reduction being a loop inside it */
    GROUP_ROW,       /* reductions along the last axes, and the maps around them */
    GROUP_ANCHOR,    /* a matmul or convolution, and its epilogue */
    GROUP_SERIAL,    /* a scatter or cumulate, which walks its axis in order */
    GROUP_ATTENTION, /* two matmuls and the softmax between them; see passes/attention.h */
} group_kind;

/* Why a group's target has memory, rather than being computed where it is read. */
typedef enum fusion_refusal {
    REFUSAL_NONE,
    REFUSAL_NEEDS_MEMORY, /* it is an output, or an operand of an anchor or a structure node */
    REFUSAL_ENDS_EPILOGUE,
    REFUSAL_LIMIT, /* on a kernel's size */
    REFUSAL_LAST_AXIS,
    REFUSAL_REPEATED,
    REFUSAL_REGION,
    REFUSAL_CONCAT,
    REFUSAL_REDUCTION,
    REFUSAL_SERIAL,
} fusion_refusal;

/* Why a softmax that a matmul reads is not part of an attention group. */
typedef enum attention_refusal {
    ATTENTION_NOT_REFUSED,
    ATTENTION_WEIGHTS_NEEDED,
    ATTENTION_HEAD_SIZE,
    ATTENTION_NO_SCORES, /* no matmul gives them to it alone, element for element */
} attention_refusal;

/* The group's anchor is softmax(scores) by the values. */
typedef struct attention_parts {
    const ir_node *first_product; /* the queries by the keys */
    const ir_node *scores;        /* f32, each from the same element of that */
    bool clears_blind_rows;       /* weights are 0 where every score of a row is -infinity */
    bool clears_nan;              /* or wherever they would be NaN */
} attention_parts;

/* One step from a computed value toward the buffer that holds it. */
typedef struct group_placement {
    const ir_node *node; /* a reshape, transpose or concat */
    const expr *offset;  /* of a concat's piece, along its axis */
} group_placement;

typedef struct fusion_group {
    group_kind kind;
    const ir_region *region;
    const ir_node *value;  /* what it computes */
    const ir_node *target; /* whose buffer it writes; several groups each write part of a concat */
    VEC(group_placement) placements;    /* from `value` to `target` */
    node_list members;                  /* the nodes that it computes, in order */
    node_list reads;                    /* the nodes whose buffers it loads; never a reshape */
    const ir_node *anchor;              /* of an anchor group */
    bool has_stored_weights;            /* the executable holds the anchor's right operand */
    const ir_node *transformed_weights; /* a read; see passes/winograd.h */
    int winograd_points;                /* along an axis */
    const expr *row_size;               /* of a row group */
    node_list row_values; /* of a row group: the members with one value a row, in order */
    attention_parts attention;
    const char *origin;
    fusion_refusal refusal; /* these two only inform */
    attention_refusal attention_refusal;
} fusion_group;

static inline bool group_has_member(const fusion_group *group, ir_op op)
{
    for (size_t i = 0; i < group->members.count; i++)
        if (group->members.items[i]->op == op)
            return true;
    return false;
}

/* The counter of the loop whose body has this anchor group, if there is one. */
static inline const expr *group_iteration(const fusion_group *group)
{
    return group->anchor && group->region ? group->region->iteration : NULL;
}

/* The first axis of a row of a row group's value; -1 if rows are not whole axes of it. */
static inline int group_first_row_axis(const ir_graph *g, const fusion_group *group)
{
    const ir_node *node = group->value;
    int first = node->rank;
    while (first >= 0 &&
           expr_product(g->exprs, node->dims + first, node->rank - first) != group->row_size)
        first--;
    return first;
}

/* A node has a buffer if it is an input, a group's target, `carried`, a `result`, or a constant
 * that a group or a structure node reads. The storage of each output, and of each operand of a
 * structure node, is such a node. */
typedef struct fusion {
    VEC(fusion_group *) groups; /* by their targets' ids, so each follows those that it reads */
} fusion;

/* For `model_bytes`, see passes/constants.h. */
fusion fuse(arena *a, const ir_graph *g, double model_bytes);

#endif
