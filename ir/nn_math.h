/* Elementwise functions that the frontends share. Unlike those of ir/nn.h, they compute in the type
 * that they are given, so widen f16 and bf16 first. */
#ifndef WEIR_IR_NN_MATH_H
#define WEIR_IR_NN_MATH_H

#include "ir/nn.h"

const ir_node *nn_sign(ir_graph *g, const ir_node *x);
const ir_node *nn_tan(ir_graph *g, const ir_node *x);
const ir_node *nn_asin(ir_graph *g, const ir_node *x);
const ir_node *nn_acos(ir_graph *g, const ir_node *x);
const ir_node *nn_atan(ir_graph *g, const ir_node *x);
const ir_node *nn_cosh(ir_graph *g, const ir_node *x);
const ir_node *nn_sinh(ir_graph *g, const ir_node *x);
const ir_node *nn_asinh(ir_graph *g, const ir_node *x);
const ir_node *nn_acosh(ir_graph *g, const ir_node *x);
const ir_node *nn_atanh(ir_graph *g, const ir_node *x);
const ir_node *nn_mish(ir_graph *g, const ir_node *x);
const ir_node *nn_softsign(ir_graph *g, const ir_node *x);

/* The remainder that has the divisor's sign. The operands broadcast. */
const ir_node *nn_floored_remainder(ir_graph *g, const ir_node *a, const ir_node *b);

/* x < 0 ? then : x. */
const ir_node *nn_where_negative(ir_graph *g, const ir_node *x, const ir_node *then);

const ir_node *nn_elu(ir_graph *g, const ir_node *x, double alpha);
const ir_node *nn_leaky_relu(ir_graph *g, const ir_node *x, double alpha);
const ir_node *nn_hard_sigmoid(ir_graph *g, const ir_node *x, double alpha, double beta);

#endif
