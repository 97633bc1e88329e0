/* What each elementwise primitive means, on one element. */
#ifndef WEIR_IR_EVAL_SCALAR_H
#define WEIR_IR_EVAL_SCALAR_H

#include "ir/graph.h"

/* A float of any type as a double, or an integer or bool extended by its signedness. Arithmetic
 * stays this wide: rounding and wrapping wait for scalar_store. */
typedef union scalar {
    double real;
    int64_t integer;
} scalar;

scalar scalar_load(weir_dtype dtype, const void *element);
void scalar_store(weir_dtype dtype, void *element, scalar value);

/* `dtype` is that of the operands. A unary op ignores `b`. */
scalar scalar_apply(ir_op op, weir_dtype dtype, scalar a, scalar b);

scalar scalar_cast(weir_dtype from, weir_dtype to, scalar value);

/* Of add, mul, min or max. */
scalar scalar_identity(ir_op combine, weir_dtype dtype);

#endif
