/* Algebra beyond the constructors' local folding. */
#ifndef WEIR_PASSES_SIMPLIFY_H
#define WEIR_PASSES_SIMPLIFY_H

#include "ir/graph.h"

ir_graph *pass_simplify(const ir_graph *source);

#endif
