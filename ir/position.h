/* Where an element lies: movement ops as arithmetic on symbolic indices. */
#ifndef WEIR_IR_POSITION_H
#define WEIR_IR_POSITION_H

#include "ir/graph.h"

/* One element of a tensor, in both forms, so that a reshape of a buffer never divides. */
typedef struct ir_position {
    const expr *flat; /* row-major */
    const expr *axes[WEIR_MAX_RANK];
} ir_position;

/* Splits a row-major offset into one index for each dim. */
void ir_unflatten(const ir_graph *g, const expr *flat, const expr *const *dims, int count,
                  const expr **out_axes);

ir_position ir_position_at(const ir_graph *g, const ir_node *node, const expr *const *axes);
ir_position ir_position_from_flat(const ir_graph *g, const ir_node *node, const expr *flat);

/* Whether each element of `node` is one element of its first operand. */
bool ir_is_view(const ir_node *node);

/* The operand's element that a view or pad shows `at`; of a pad, it may be out of range. */
ir_position ir_position_in_operand(const ir_graph *g, const ir_node *node, const ir_position *at);

/* The same element of `to`, which has as many as `from`. */
ir_position ir_position_reshaped(const ir_graph *g, const ir_node *from, const ir_node *to,
                                 const ir_position *at);

/* Where a reshape or transpose puts its operand's element. */
ir_position ir_position_in_result(const ir_graph *g, const ir_node *node, const ir_position *at);

/* Finds e = base + stride * symbol, with the symbol in neither. */
bool ir_split_linear(const ir_graph *g, const expr *e, const expr *symbol, const expr **out_base,
                     const expr **out_stride);

#endif
