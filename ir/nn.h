/* Composites of the primitives, shared by every frontend and the public builder.
 *
 * They fail as the constructors of ir/graph.h do. Once the graph has failed, they are still safe
 * to call, but the rank of what they return means nothing.
 * An `axis` is in range (see nn_axis), and `axes` has one bit for each axis. Those that take
 * several steps compute f16 and bf16 in f32, and round once. */
#ifndef WEIR_IR_NN_H
#define WEIR_IR_NN_H

#include "ir/graph.h"

/* ---- Axes --------------------------------------------------------------------------------- */

/* `axis`, counted from the end if it is negative. Fails, and gives 0, if it is out of range. */
int nn_axis(ir_graph *g, int64_t axis, int rank);

/* The bits of such axes. Fails if one is named twice. */
uint32_t nn_axes(ir_graph *g, const int64_t *axes, size_t count, int rank);

/* The bits of the axes in [first, end). */
static inline uint32_t nn_axis_range(int first, int end)
{
    return first >= 0 && end > 0 && first < end && end < 32 ? (1u << end) - (1u << first) : 0;
}

/* Fails, and gives false, if the graph has failed or `rank` is more than WEIR_MAX_RANK. */
bool nn_rank_fits(ir_graph *g, int64_t rank);

/* ---- Movement ----------------------------------------------------------------------------- */

/* Removes axes of size 1; inserts them so that they are `axes` of the result. */
const ir_node *nn_squeeze(ir_graph *g, const ir_node *x, uint32_t axes);
const ir_node *nn_unsqueeze(ir_graph *g, const ir_node *x, uint32_t axes);

/* Reshapes the `count` axes from `first` into `new_count` axes of the given dims. */
const ir_node *nn_reshape_axes(ir_graph *g, const ir_node *x, int first, int count,
                               const expr *const *dims, int new_count);

/* Reshapes the `count` axes from `first` into one, of size 1 if `count` is 0. */
const ir_node *nn_merge_axes(ir_graph *g, const ir_node *x, int first, int count);

/* Transposes so that axis `from` becomes axis `to`, and the others keep their order. */
const ir_node *nn_move_axis(ir_graph *g, const ir_node *x, int from, int to);

/* ir_slice and ir_pad along one axis. */
const ir_node *nn_slice_axis(ir_graph *g, const ir_node *x, int axis, const expr *start,
                             const expr *size, int64_t step);
const ir_node *nn_pad_axis(ir_graph *g, const ir_node *x, int axis, const ir_node *fill,
                           const expr *low, const expr *high);

/* Element `index` along `axis`, which is dropped. The caller guarantees that it exists. */
const ir_node *nn_pick(ir_graph *g, const ir_node *x, int axis, const expr *index);

const ir_node *nn_reverse(ir_graph *g, const ir_node *x, int axis);

/* Repeats `axis` whole, as NumPy's tile does, or with `each` every element in its place. */
const ir_node *nn_repeat(ir_graph *g, const ir_node *x, int axis, const expr *count, bool each);

/* The reverse of slicing one axis: `x` with its elements `step` apart from `start`, among zeros. */
const ir_node *nn_spread(ir_graph *g, const ir_node *x, int axis, const expr *start, int64_t step,
                         const expr *length);

/* The reverse of ir_window: sums the taps, along the last axis, into the places that they cover. */
const ir_node *nn_overlap_add(ir_graph *g, const ir_node *x, int axis, int64_t stride,
                              int64_t dilation, const expr *length);

/* NumPy's take: the axes of `indices` replace `axis`. Indices are as for ir_gather. */
const ir_node *nn_take(ir_graph *g, const ir_node *x, const ir_node *indices, int axis);

/* The value of an expression, as a rank-0 tensor of any type. */
const ir_node *nn_size_value(ir_graph *g, weir_dtype dtype, const expr *value);

/* ---- Broadcasting ------------------------------------------------------------------------- */

const ir_node *nn_broadcast_like(ir_graph *g, const ir_node *x, const ir_node *like);

/* Broadcasts a vector so that it runs along `axis` of `like`. */
const ir_node *nn_broadcast_along(ir_graph *g, const ir_node *vector, int axis,
                                  const ir_node *like);

/* Broadcasts the result of reducing `axes` of `like` back to the dims of `like`. */
const ir_node *nn_broadcast_reduced(ir_graph *g, const ir_node *reduced, uint32_t axes,
                                    const ir_node *like);

/* The dims that NumPy gives to two shapes together. Returns their rank. `out_dims` may be `a`. */
int nn_broadcast_dims(ir_graph *g, const expr *const *a, int a_rank, const expr *const *b,
                      int b_rank, const expr **out_dims);

/* Replaces each value with its NumPy broadcast against all of them. */
void nn_broadcast_together(ir_graph *g, const ir_node **values, int count);

/* ---- Elementwise, with NumPy's broadcasting ----------------------------------------------- */

const ir_node *nn_binary(ir_graph *g, ir_op op, const ir_node *a, const ir_node *b);
const ir_node *nn_select(ir_graph *g, const ir_node *condition, const ir_node *then,
                         const ir_node *otherwise);

/* `x` op `value`, and `value` op `x`. */
const ir_node *nn_with_scalar(ir_graph *g, ir_op op, const ir_node *x, double value);
const ir_node *nn_scalar_with(ir_graph *g, ir_op op, double value, const ir_node *x);

/* Of bools. */
const ir_node *nn_not(ir_graph *g, const ir_node *x);

/* Casts f16 and bf16 to f32, and leaves other types alone. */
const ir_node *nn_widen(ir_graph *g, const ir_node *x);

const ir_node *nn_ceil(ir_graph *g, const ir_node *x);
const ir_node *nn_power(ir_graph *g, const ir_node *x, double exponent);
const ir_node *nn_clamp(ir_graph *g, const ir_node *x, double low, double high);
const ir_node *nn_relu(ir_graph *g, const ir_node *x);
const ir_node *nn_softplus(ir_graph *g, const ir_node *x);

/* The exact form, or the approximation by tanh. */
const ir_node *nn_gelu(ir_graph *g, const ir_node *x, bool approximate);

/* ---- Reductions and norms ----------------------------------------------------------------- */

/* Drops `axes`. */
const ir_node *nn_mean(ir_graph *g, const ir_node *x, uint32_t axes);

const ir_node *nn_softmax(ir_graph *g, const ir_node *x, int axis);
const ir_node *nn_log_softmax(ir_graph *g, const ir_node *x, int axis);

/* (x - mean) / sqrt(variance + epsilon) over `axes`, in the type that nn_widen gives. Each `out_`
 * may be NULL, and drops `axes`. */
const ir_node *nn_standardize(ir_graph *g, const ir_node *x, uint32_t axes, double epsilon,
                              const ir_node **out_mean, const ir_node **out_inverse_deviation);

/* The same over each of `groups` runs of channels, which are axis 1, with all later axes. */
const ir_node *nn_standardize_groups(ir_graph *g, const ir_node *x, int64_t groups, double epsilon);

/* A vector with a value for each such group, repeated to the dims of `like`. */
const ir_node *nn_broadcast_groups(ir_graph *g, const ir_node *values, int64_t groups,
                                   const ir_node *like);

/* x * scale + bias, where each broadcasts to `x`, is cast to its type, and may be NULL. */
const ir_node *nn_affine(ir_graph *g, const ir_node *x, const ir_node *scale, const ir_node *bias);

/* Over the axes from `axis` on. `scale` and `bias` are as for nn_affine. */
const ir_node *nn_layer_norm(ir_graph *g, const ir_node *x, const ir_node *scale,
                             const ir_node *bias, int axis, double epsilon);
const ir_node *nn_rms_norm(ir_graph *g, const ir_node *x, const ir_node *scale, int axis,
                           double epsilon);

/* With given statistics. The last four operands are vectors along axis 1. */
const ir_node *nn_batch_norm(ir_graph *g, const ir_node *x, const ir_node *scale,
                             const ir_node *bias, const ir_node *mean, const ir_node *variance,
                             double epsilon);

/* ---- Products and pools ------------------------------------------------------------------- */

/* NumPy's matmul: batch axes broadcast, and either operand may be a vector. */
const ir_node *nn_matmul(ir_graph *g, const ir_node *a, const ir_node *b);

/* How a filter or pool slides along one spatial axis. */
typedef struct nn_window {
    int64_t size; /* of a pool; a filter's comes from its weights */
    int64_t stride, dilation;
    const expr *low, *high; /* padding */
} nn_window;

/* Channels first: [batch, channels, spatial...] by [filters, channels / groups, taps...], with a
 * window for each spatial axis. `bias` is a vector or NULL. */
const ir_node *nn_conv(ir_graph *g, const ir_node *x, const ir_node *weights, const ir_node *bias,
                       const nn_window *windows, int64_t groups);

/* The same by [channels, filters / groups, taps...]. Padding is taken off the result, which a
 * negative one extends. */
const ir_node *nn_conv_transpose(ir_graph *g, const ir_node *x, const ir_node *weights,
                                 const ir_node *bias, const nn_window *windows, int64_t groups);

/* The windows of [batch, channels, spatial...] padded with `fill`, as
 * [batch, channels, positions..., taps...]. With `round_up`, a last partial window counts if it
 * starts before the high padding. */
const ir_node *nn_windows(ir_graph *g, const ir_node *x, const ir_node *fill,
                          const nn_window *windows, bool round_up);

/* Over those windows. The average divides by the number of elements that lie in `x`, or with
 * `count_padding` by the number that lie in `x` or its padding. */
const ir_node *nn_max_pool(ir_graph *g, const ir_node *x, const nn_window *windows, bool round_up);
const ir_node *nn_sum_pool(ir_graph *g, const ir_node *x, const nn_window *windows, bool round_up);
const ir_node *nn_average_pool(ir_graph *g, const ir_node *x, const nn_window *windows,
                               bool round_up, bool count_padding);

#endif
