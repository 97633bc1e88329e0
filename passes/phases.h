/* Takes the zeros out of transposed convolutions. */
#ifndef WEIR_PASSES_PHASES_H
#define WEIR_PASSES_PHASES_H

#include "ir/rewrite.h"

/* A rule for a `conv` node; NULL if it does not apply. */
const ir_node *split_into_phases(ir_rewriter *r, const ir_node *conv, const ir_node *const *inputs);

#endif
