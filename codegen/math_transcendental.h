/* exp, log, log1p, sin, cos, tanh, erf, logistic and atan2. */
#ifndef WEIR_CODEGEN_MATH_TRANSCENDENTAL_H
#define WEIR_CODEGEN_MATH_TRANSCENDENTAL_H

#include "ir/kernel.h"

/* Of an f32 or f64. A lane's result never depends on the other lanes, or on their number. */
kir_value transcendental(kir_builder *k, ir_op op, kir_value x);
kir_value transcendental_atan2(kir_builder *k, kir_value y, kir_value x);

#endif
