/* Puts tensors in the order that kernels read fastest. */
#ifndef WEIR_PASSES_LAYOUT_H
#define WEIR_PASSES_LAYOUT_H

#include "passes/optimize.h"

/* Moves transposes toward the outputs, so that those around convolutions meet and cancel. */
ir_graph *pass_sink_transposes(const ir_graph *source);

/* Gives each anchor the form that its schedule takes: f32 for the 16-bit floats, a matmul for a
 * pointwise convolution, and weights in panels, but for those of a depthwise convolution. For a
 * GPU, 16-bit floats stay, and a constant's panels are one column wide, so its depth is contiguous.
 */
ir_graph *pass_pack_weights(const ir_graph *source, const layout_options *layout);

/* [outer..., inner..., n] => [outer..., ceil(n / width), inner..., width], padded with zeros. */
const ir_node *layout_panels(ir_graph *g, const ir_node *x, int outer_rank, int64_t width);

/* Whether a matmul with this right operand gets panels, and whether a convolution does without. */
bool layout_packs_matmul(const ir_node *right);
bool layout_is_depthwise(const ir_node *weights, const ir_conv_axis *axes, int64_t groups);

/* On a GPU, a convolution with fewer filters in a group is not worth tiling. */
enum { LAYOUT_FEWEST_TILED_FILTERS = 8 };

/* The width of the panels for a product with `n` columns. */
int64_t layout_panel_width(const layout_options *layout, weir_dtype dtype, const expr *n);

#endif
