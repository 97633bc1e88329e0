/* Rewrites products for dot instructions. Bytes are the fastest, but take the levels as they are,
 * so zero points must be made up for. Pairs of i16 take any level less its zero point. */
#include "passes/narrow_products.h"

#include "ir/nn.h"
#include "ir/position.h"
#include "ir/rewrite.h"
#include "passes/codes.h"
#include "passes/layout.h"
#include "passes/levels.h"
#include "passes/requantize.h"

#include <math.h>

enum {
    LARGEST_PRODUCT = UINT8_MAX * UINT8_MAX,
    EXACT_IN_I32 = INT32_MAX / LARGEST_PRODUCT, /* terms of a sum */
    EXACT_IN_F32 = (1 << 24) / LARGEST_PRODUCT,
};

typedef struct {
    ir_graph *g;
    const ir_node *anchor;
    quantized left, right;
    /* The axes along which a parameter must not vary, if it is to be applied to the sums. */
    uint32_t left_axes, right_axes;
    const expr *depth;
} narrowing;

static bool is_depthwise(const ir_node *anchor, const ir_node *weights)
{
    return anchor->op == IR_CONV &&
           layout_is_depthwise(weights, anchor->product.axes, anchor->product.groups);
}

static const ir_node *widen(ir_graph *g, const ir_node *anchor, const ir_node *left,
                            const ir_node *right, const ir_conv_axis *axes)
{
    return anchor->op == IR_MATMUL
               ? ir_matmul_widening(g, left, right, NULL)
               : ir_conv_widening(g, left, right, axes, anchor->product.groups, NULL);
}

/* ---- Pairs -------------------------------------------------------------------------------- */

/* In i16 throughout, so that it shares no wide value with other users of the levels. */
static const ir_node *differences(ir_graph *g, const quantized *parts, uint32_t axes)
{
    const ir_node *x = ir_cast(g, parts->levels, WEIR_I16);
    if (levels_are_centred(g, parts))
        return x;
    const ir_node *zero = levels_zero(g, parts, axes);
    if (!zero)
        zero = nn_with_scalar(g, IR_ADD, parts->zero, (double)parts->offset);
    return nn_binary(g, IR_SUB, x, ir_cast(g, zero, WEIR_I16));
}

static const ir_node *sum_pairs(const narrowing *n)
{
    ir_graph *g = n->g;
    quantized left = levels_as(g, n->left, WEIR_U8);
    bool takes_bytes = is_depthwise(n->anchor, n->right.levels) && levels_are_centred(g, &left);
    return widen(g, n->anchor, takes_bytes ? left.levels : differences(g, &n->left, n->left_axes),
                 differences(g, &n->right, n->right_axes), n->anchor->product.axes);
}

/* ---- Bytes -------------------------------------------------------------------------------- */

static const ir_node *sum_levels(ir_graph *g, const ir_node *levels, uint32_t axes)
{
    return nn_unsqueeze(g, ir_reduce(g, ir_cast(g, levels, WEIR_I32), IR_ADD, axes), axes);
}

/* Moves a convolution's padding into its input, as the level that stands for 0. NULL if it cannot.
 */
static const ir_node *pad_with(ir_graph *g, const ir_node *x, const ir_node *zero,
                               ir_conv_axis *axes)
{
    const expr *low[WEIR_MAX_RANK], *high[WEIR_MAX_RANK], *none = ir_size(g, 0);
    low[0] = high[0] = low[x->rank - 1] = high[x->rank - 1] = none;
    for (int axis = 1; axis < x->rank - 1; axis++) {
        ir_conv_axis *slide = &axes[axis - 1];
        if (slide->input_dilation != 1 || slide->low->low < 0 || slide->high->low < 0)
            return NULL;
        low[axis] = slide->low;
        high[axis] = slide->high;
        slide->low = slide->high = none;
    }
    return ir_pad(g, x, ir_reshape(g, ir_cast(g, zero, x->dtype), 0, NULL), low, high);
}

/* sum((a - y) * (b - z)) => sum(a * b) - z * sum(a) - y * (sum(b) - depth * z), which holds in
 * wrapping arithmetic. NULL where pairs are the better way. */
static const ir_node *sum_bytes(const narrowing *n)
{
    ir_graph *g = n->g;
    bool is_conv = n->anchor->op == IR_CONV;
    quantized a = levels_as(g, n->left, WEIR_U8), b = levels_as(g, n->right, WEIR_I8);
    bool has_y = !levels_are_centred(g, &a), has_z = !levels_are_centred(g, &b);
    const ir_node *y = levels_zero(g, &a, n->left_axes), *z = levels_zero(g, &b, n->right_axes);
    if (!y || !z || is_depthwise(n->anchor, b.levels) || (is_conv && has_z))
        return NULL;

    ir_conv_axis axes[IR_MAX_SPATIAL] = {0};
    for (int i = 0; is_conv && i < n->anchor->rank - 2; i++)
        axes[i] = n->anchor->product.axes[i];
    const ir_node *left = is_conv && has_y ? pad_with(g, a.levels, y, axes) : a.levels;
    if (!left)
        return NULL;

    const ir_node *sums = widen(g, n->anchor, left, b.levels, axes);
    if (has_z)
        sums = nn_binary(g, IR_SUB, sums,
                         nn_binary(g, IR_MUL, sum_levels(g, a.levels, n->left_axes), z));
    if (!has_y)
        return sums;
    const ir_node *columns = sum_levels(g, b.levels, n->right_axes);
    if (has_z)
        columns = nn_binary(g, IR_SUB, columns,
                            nn_binary(g, IR_MUL, z, ir_integer(g, WEIR_I32, n->depth->value)));
    return nn_binary(g, IR_SUB, sums, nn_binary(g, IR_MUL, columns, y));
}

/* ---- Rules -------------------------------------------------------------------------------- */

static bool has_weights(const ir_node *anchor, const ir_node *right)
{
    return anchor->op == IR_CONV ? right->constant : layout_packs_matmul(right);
}

static bool describe(ir_graph *g, const ir_node *anchor, narrowing *n)
{
    int last = anchor->rank - 1;
    if (last >= WEIR_MAX_RANK - 2) /* packing adds axes */
        return false;
    bool is_conv = anchor->op == IR_CONV;
    const ir_node *right = anchor->inputs[1];
    *n = (narrowing){.g = g,
                     .anchor = anchor,
                     .left_axes = nn_axis_range(is_conv ? 0 : last, last + 1),
                     .right_axes = nn_axis_range(is_conv ? 0 : last - 1, last),
                     .depth = is_conv ? expr_product(g->exprs, right->dims, last)
                                      : right->dims[last - 1]};
    return levels_find(g, anchor->inputs[0], &n->left) && levels_find(g, right, &n->right);
}

/* product(a * s, b * t) => product(a, b) * (s * t), for levels a and b. */
static const ir_node *multiply_levels(ir_graph *g, const layout_options *layout,
                                      const ir_node *anchor)
{
    narrowing n;
    if (!describe(g, anchor, &n))
        return NULL;
    bool is_float = anchor->dtype == WEIR_F32;
    if (!has_weights(anchor, n.right.levels) || !n.right.levels->constant ||
        (n.right.zero && !n.right.zero->constant)) {
        if (is_float || n.depth->high > EXACT_IN_F32)
            return NULL;
        /* Multiplying i32 is slower than this, and no more exact. */
        const ir_node *factors[] = {ir_cast(g, anchor->inputs[0], WEIR_F32),
                                    ir_cast(g, anchor->inputs[1], WEIR_F32)};
        return anchor->op == IR_MATMUL ? ir_cast(g, ir_rebuild(g, anchor, factors), WEIR_I32)
                                       : NULL;
    }

    const ir_node *one = ir_scalar(g, WEIR_F32, 1);
    const ir_node *s = n.left.scale ? levels_parameter(g, n.left.scale, n.left_axes) : one;
    const ir_node *t = n.right.scale ? levels_parameter(g, n.right.scale, n.right_axes) : one;
    if (!s || !t || (is_float && n.depth->high > EXACT_IN_I32))
        return NULL;
    const ir_node *sums = layout->has_byte_dots ? sum_bytes(&n) : NULL;
    sums = ir_cast(g, sums ? sums : sum_pairs(&n), anchor->dtype);
    return n.left.scale || n.right.scale ? nn_binary(g, IR_MUL, sums, nn_binary(g, IR_MUL, s, t))
                                         : sums;
}

/* i32(levels) => i32(levels + 128 as u8) - 128, for i8 that were just rounded from floats. Products
 * need them so, and if every user does, they are stored once. */
static const ir_node *read_unsigned(ir_graph *g, const ir_node *levels)
{
    const ir_node *source = levels;
    while (ir_is_view(source))
        source = source->inputs[0];
    if (source->op != IR_CAST || !dtype_is_float(source->inputs[0]->dtype))
        return NULL;
    quantized parts = levels_as(g, (quantized){.levels = levels}, WEIR_U8);
    return nn_with_scalar(g, IR_SUB, ir_cast(g, parts.levels, WEIR_I32), (double)parts.offset);
}

/* Whether each of these windows over `pad` has some of its operand in it. */
static bool reach_operand(const ir_node *windows, const ir_node *pad)
{
    uint32_t reached = 0;
    for (const ir_node *w = windows; w != pad; w = w->inputs[0]) {
        int axis = w->window.axis;
        int64_t size = w->dims[w->rank - 1]->value;
        if (axis >= pad->rank || w->window.dilation != 1 || reached >> axis & 1)
            return false;
        int64_t low = pad->pad.low[axis]->high, high = pad->pad.high[axis]->high;
        if (low >= size || high >= size - (pad->inputs[0]->dims[axis]->low ? 0 : low))
            return false;
        reached |= 1u << axis;
    }
    for (int axis = 0; axis < pad->rank; axis++)
        if (!(reached >> axis & 1) && pad->dims[axis] != pad->inputs[0]->dims[axis])
            return false;
    return true;
}

/* max_pool(levels * s) => max_pool(levels) * s, for s > 0, so that only bytes are stored. */
static const ir_node *pool_levels(ir_graph *g, const ir_node *reduce, const ir_node *windows)
{
    const ir_node *chain[IR_MAX_SPATIAL + 1], *x = windows;
    int count = 0;
    for (; x->op == IR_WINDOW && count < IR_MAX_SPATIAL; x = x->inputs[0])
        chain[count++] = x;
    if (reduce->reduce.axes != nn_axis_range(x->rank, windows->rank))
        return NULL;
    const ir_node *pad = ir_producer(x, IR_PAD);
    quantized parts;
    if ((pad && !(ir_is_splat(pad->inputs[1], -INFINITY) && reach_operand(windows, pad))) ||
        !levels_find(g, pad ? pad->inputs[0] : x, &parts) || !parts.scale || parts.zero)
        return NULL;
    const void *element = ir_splat_value(parts.scale);
    double scale = element ? dtype_load_double(WEIR_F32, element) : 0;
    if (!(scale > 0 && isfinite(scale)))
        return NULL;

    x = parts.levels;
    if (pad)
        x = ir_pad(g, x, ir_scalar(g, x->dtype, -INFINITY), pad->pad.low, pad->pad.high);
    while (count-- > 0)
        x = ir_rebuild(g, chain[count], &x);
    x = ir_cast(g, ir_reduce(g, x, IR_MAX, reduce->reduce.axes), WEIR_I32);
    x = ir_cast(g, nn_with_scalar(g, IR_SUB, x, (double)parts.offset), WEIR_F32);
    return nn_with_scalar(g, IR_MUL, x, scale);
}

/* product(a, b) => product(bf16(a), bf16(b)), for weights b. */
static const ir_node *round_factors(ir_graph *g, const ir_node *anchor)
{
    const ir_node *left = anchor->inputs[0], *right = anchor->inputs[1];
    if ((anchor->dtype != WEIR_F32 && anchor->dtype != WEIR_BF16) || !has_weights(anchor, right) ||
        is_depthwise(anchor, right) || anchor->rank > WEIR_MAX_RANK - 2)
        return NULL;
    const ir_node *sums = widen(g, anchor, ir_cast(g, left, WEIR_BF16),
                                ir_cast(g, right, WEIR_BF16), anchor->product.axes);
    return ir_cast(g, sums, anchor->dtype);
}

static const ir_node *narrow_node(ir_rewriter *r, const ir_node *node, const ir_node *const *inputs)
{
    ir_graph *g = r->g;
    const layout_options *layout = r->context;
    if (node->constant)
        return NULL;
    if (layout->has_pair_dots && node->op == IR_CAST && node->dtype == WEIR_I32 &&
        inputs[0]->dtype == WEIR_I8 && !expr_is(ir_element_count(g, inputs[0]), 1))
        return read_unsigned(g, inputs[0]);
    if (node->op == IR_REDUCE && node->reduce.combine == IR_MAX && inputs[0]->op == IR_WINDOW)
        return pool_levels(g, node, inputs[0]);
    if (node->op == IR_ROUND && node->inputs[0]->op == IR_DIV) {
        bool is_alone = r->uses[node->inputs[0]->inputs[0]->id] == 1;
        const ir_node *scaled = requantize_quotient(g, inputs[0], is_alone);
        return scaled ? ir_unary(g, IR_ROUND, scaled) : NULL;
    }
    if (node->op == IR_GATHER)
        return keep_table_coded(g, inputs[0], inputs[1], node->axis);
    if (ir_op_family(node->op) != IR_ANCHOR || node->product.panel)
        return NULL;

    const ir_node *anchor = ir_copy_node(r, node, inputs);
    if (anchor->op != node->op || ir_failed(g))
        return anchor;
    const ir_node *narrow = layout->has_pair_dots ? multiply_levels(g, layout, anchor) : NULL;
    if (!narrow)
        narrow = keep_weights_coded(g, layout, anchor);
    if (!narrow && layout->rounds_to_bf16)
        narrow = round_factors(g, anchor);
    return narrow ? ir_reshape(g, narrow, anchor->rank, anchor->dims) : anchor;
}

ir_graph *pass_narrow_products(ir_graph *source, const layout_options *layout)
{
    bool has_narrow = layout->rounds_to_bf16, has_users = false;
    for (size_t id = 0; id < source->nodes.count; id++) {
        const ir_node *node = source->nodes.items[id];
        has_narrow |= node->dtype == WEIR_U8 || node->dtype == WEIR_I8;
        has_users |=
            ir_op_family(node->op) == IR_ANCHOR || node->op == IR_GATHER || node->op == IR_WINDOW;
    }
    layout_options options = *layout;
    return has_users && has_narrow ? ir_rewrite(source, narrow_node, &options) : source;
}
