/* Gives products of narrow values to a CPU's dot instructions. */
#ifndef WEIR_PASSES_NARROW_PRODUCTS_H
#define WEIR_PASSES_NARROW_PRODUCTS_H

#include "passes/optimize.h"

/* A product of 8-bit levels by constant ones becomes a widening one, whose sums are exact, with the
 * scales applied afterwards. Weights alone stay in their codes. If the layout says so, other
 * products by constants round their factors to bf16. Returns `source` itself if there is nothing to
 * do. */
ir_graph *pass_narrow_products(ir_graph *source, const layout_options *layout);

#endif
