/* How a value crosses the edge of a branch or loop, where the IR takes only tensors. A layout is
 * widened until it covers every value that may arrive there. */
#ifndef WEIR_FRONTEND_ONNX_LAYOUT_H
#define WEIR_FRONTEND_ONNX_LAYOUT_H

#include "frontend/onnx/sequence.h"

/* Zeroed, it covers nothing. */
typedef struct onnx_layout {
    enum { LAYOUT_NOTHING, LAYOUT_TENSOR, LAYOUT_LIST, LAYOUT_PACKED } kind;
    bool optional; /* then the last tensor says whether the others mean anything */
    sequence_type type;
    const onnx_sequence *list; /* one of the lists, which all have its length and ranks */
} onnx_layout;

typedef VEC(const ir_node *) layout_tensors;

/* Call this before opening a region. What the region alone knows is then told by layout_is_outer.
 */
const expr *layout_mark(ir_graph *g);
bool layout_is_outer(onnx_node *node, const expr *mark, const expr *size);

/* False for a tensor of another rank than the layout's, which no widening can cover. */
bool layout_admits(const onnx_layout *layout, onnx_value value);

/* Returns whether values would now be flattened differently. */
bool layout_widen(onnx_node *node, onnx_layout *layout, onnx_value value, const expr *mark);

size_t layout_count(const onnx_layout *layout);
void layout_flatten(onnx_node *node, const onnx_layout *layout, onnx_value value,
                    layout_tensors *tensors);
onnx_value layout_gather(onnx_node *node, const onnx_layout *layout, const ir_node *const *tensors);

#endif
