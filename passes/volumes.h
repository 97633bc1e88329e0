/* Turns 3-D convolutions into 2-D ones, which can take Winograd's method. */
#ifndef WEIR_PASSES_VOLUMES_H
#define WEIR_PASSES_VOLUMES_H

#include "ir/graph.h"

typedef struct conv_operands {
    const ir_node *x, *weights;
    ir_conv_axis axes[IR_MAX_SPATIAL];
    int64_t groups;
} conv_operands;

/* Whether each output along these axes reads only the input at its own place. */
bool conv_is_pointwise(const ir_conv_axis *axes, int count);

/* Operands whose result has the same elements in the same order; `conv` itself if none gain. */
conv_operands flatten_volume(ir_graph *g, conv_operands conv, int64_t vector_bytes);

#endif
