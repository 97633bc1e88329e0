/* Finds the two elements that each term of a matmul or convolution multiplies. */
#ifndef WEIR_CODEGEN_CUDA_FACTORS_H
#define WEIR_CODEGEN_CUDA_FACTORS_H

#include "codegen/lower.h"

typedef enum factor_side { FACTOR_LEFT, FACTOR_RIGHT } factor_side;

/* An anchor as a batch of matrix products. A convolution has one for each group, a row for each
 * pixel of its result, and a term for each channel under each tap. */
typedef struct product_shape {
    const expr *batch, *rows, *columns, *depth;
} product_shape;

product_shape product_shape_of(const ir_graph *g, const ir_node *anchor);

/* The position in the anchor's result. */
ir_position product_result_at(const ir_graph *g, const ir_node *anchor, const expr *batch,
                              const expr *row, const expr *column);

typedef struct factor {
    const ir_node *node; /* the anchor's operand */
    ir_position at;
    /* The element is a zero of the padding unless each index is in [0, limit). */
    struct {
        const expr *index, *limit;
    } bounds[2 * IR_MAX_SPATIAL];
    int bound_count;
} factor;

/* For term number `term` of the result whose indices are `axes`. */
factor factor_of(const ir_graph *g, const ir_node *anchor, factor_side side,
                 const expr *const *axes, const expr *term);

/* False in the padding; KIR_NO_VALUE if it is never there. */
kir_value factor_is_real(lowering *l, const factor *f);

#endif
