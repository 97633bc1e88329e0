/* Discrete Fourier transforms. They fail as the composites of ir/nn.h do. */
#ifndef WEIR_IR_FOURIER_H
#define WEIR_IR_FOURIER_H

#include "ir/graph.h"

/* Transforms [..., samples, 1 or 2], which is cut or extended with zeros to `length`, and whose
 * last axis has a real part and perhaps an imaginary one. A one-sided spectrum has length / 2 + 1
 * bins, and its inverse is real. The work is O(n log n) for a fixed length, and otherwise O(n sqrt
 * n). */
const ir_node *nn_fourier(ir_graph *g, const ir_node *x, const expr *length, bool inverse,
                          bool one_sided);

/* f64[rows, columns]: 2 pi * row * column / period, reduced exactly to one turn first. */
const ir_node *nn_fourier_angles(ir_graph *g, const expr *rows, const expr *columns,
                                 const expr *period);

#endif
