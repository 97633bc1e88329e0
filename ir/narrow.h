/* Casts to and from the narrow types, as integer arithmetic on their bits.
 *
 * The primitives only move these types and reinterpret them as u8, so neither the evaluator nor a
 * code generator knows their formats. ir_cast comes here. */
#ifndef WEIR_IR_NARROW_H
#define WEIR_IR_NARROW_H

#include "ir/graph.h"

typedef enum narrow_direction { NARROW_NEAREST, NARROW_UP, NARROW_DOWN } narrow_direction;

typedef struct narrow_rounding {
    /* What is out of range gives the closest number, not an infinity or NaN. A float that has
     * neither always saturates, and an integer always wraps. */
    bool saturates;
    /* Of f8e8m0, whose ties go up. Other floats round to nearest even. */
    narrow_direction direction;
} narrow_rounding;

/* The exact value of a narrow `x`, as f32, i8 or u8. Any other `x` is returned as it is. */
const ir_node *narrow_decode(ir_graph *g, const ir_node *x);

/* `x`, of any type, rounded once to the narrow `dtype`. NaN gives a zero if there is no NaN, and
 * f8e8m0 drops the sign. */
const ir_node *narrow_encode(ir_graph *g, const ir_node *x, weir_dtype dtype,
                             narrow_rounding rounding);

#endif
