/* What operators with a filter or a weight have in common. */
#ifndef WEIR_FRONTEND_MXNET_OPS_FILTER_H
#define WEIR_FRONTEND_MXNET_OPS_FILTER_H

#include "frontend/mxnet/node.h"

typedef struct mx_filter {
    int count; /* of spatial axes */
    bool channels_last;
    nn_window windows[IR_MAX_SPATIAL];
} mx_filter;

/* Reads "kernel", "stride", "dilate", "pad" and "layout". Returns `x` with its channels first. */
const ir_node *mx_read_filter(mx_node *node, const ir_node *x, mx_filter *out);

/* Input `index`, with its taps last. It must have `filters` along `filter_axis`, which is 0 or 1.
 */
const ir_node *mx_filter_weights(mx_node *node, const mx_filter *f, int index, int filter_axis,
                                 int64_t filters);

/* Input `index`, a vector of `size`; NULL with "no_bias", whose default is `!is_usual`. */
const ir_node *mx_bias(mx_node *node, int index, int64_t size, bool is_usual);

#endif
