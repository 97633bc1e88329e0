/* Weights of 2, 4 or 8 bits, with a scale for each block of them. */
#include "frontend/onnx/microsoft/microsoft.h"

#include "ir/quantize.h"

#include <inttypes.h>

static int read_bits(onnx_node *node)
{
    int64_t bits = onnx_attr_int(node, "bits", 4);
    if (bits == 2 || bits == 4 || bits == 8)
        return (int)bits;
    onnx_unsupported(node, "\"bits\" is %" PRId64 ", but must be 2, 4 or 8", bits);
    return 8;
}

/* Drops the padding after the first `size` entries of `axis`. */
static const ir_node *trim(ir_graph *g, const ir_node *x, int axis, const expr *size)
{
    if (ir_failed(g))
        return x;
    ir_require(g, IR_AT_MOST, size, x->dims[axis], "{a} values are needed, but there are {b}");
    return nn_slice_axis(g, x, axis, ir_size(g, 0), size, 1);
}

/* `x`, given flat or not, as that many rows. */
static const ir_node *as_rows(ir_graph *g, const ir_node *x, const expr *rows)
{
    return ir_reshape(g, x, 2,
                      (const expr *[]){rows, expr_div(g->exprs, ir_element_count(g, x), rows)});
}

/* From a value for each block along `axis` to one for each of its `size` places. */
static const ir_node *spread(ir_graph *g, const ir_node *blocks, int axis, const expr *block_size,
                             const expr *size)
{
    if (ir_failed(g))
        return blocks;
    ir_require(g, IR_EQUAL, blocks->dims[axis], expr_ceil_div(g->exprs, size, block_size),
               "there are scales or zero points for {a} blocks, but the weights have {b}");
    return trim(g, nn_repeat(g, blocks, axis, block_size, true), axis, size);
}

/* "accuracy_level" allows A to be rounded, and does not demand it. */
static void import_matmul_bits(onnx_node *node)
{
    enum { A, B, SCALES, ZEROS, GROUPS, BIAS };
    ir_graph *g = node->graph;
    int bits = read_bits(node);
    const expr *depth = ir_size(g, onnx_attr_required(node, "K", 1, INT32_MAX));
    const expr *width = ir_size(g, onnx_attr_required(node, "N", 1, INT32_MAX));
    const expr *block = ir_size(g, onnx_attr_required(node, "block_size", 1, INT32_MAX));
    const expr *blocks = expr_ceil_div(g->exprs, depth, block);
    onnx_attr_ignore(node, "accuracy_level");
    if (onnx_attr_flag(node, "weight_prepacked", false))
        onnx_unsupported(node, "weights that are packed for a GPU are not supported");

    const ir_node *levels = nn_unpack_bits(g, as_rows(g, node->inputs[B], width), bits, depth);
    const ir_node *scales = ir_reshape(g, node->inputs[SCALES], 2, (const expr *[]){width, blocks});
    const ir_node *zeros = onnx_input(node, ZEROS), *groups = onnx_input(node, GROUPS);
    zeros = zeros ? as_rows(g, zeros, width) : ir_full_like(g, scales, 1 << (bits - 1));
    if (!dtype_is_float(zeros->dtype))
        zeros = nn_unpack_bits(g, zeros, bits, blocks);
    if (groups && onnx_has_rank(node, groups, "\"g_idx\"", 1, 1))
        groups = trim(g, groups, 0, depth);
    scales = groups ? nn_take(g, scales, groups, 1) : spread(g, scales, 1, block, depth);
    zeros = groups ? nn_take(g, zeros, groups, 1) : spread(g, zeros, 1, block, depth);
    const ir_node *weights =
        ir_cast(g, nn_dequantize(g, levels, scales, zeros), node->inputs[A]->dtype);
    const ir_node *y = nn_matmul(g, node->inputs[A], nn_move_axis(g, weights, 0, 1));
    onnx_output(node, 0, microsoft_add_bias(g, y, onnx_input(node, BIAS)));
}

/* Gathers first, so the table stays packed. Bytes are packed along their last axis. */
static void import_gather_blocks(onnx_node *node)
{
    enum { DATA, INDICES, SCALES, ZEROS };
    ir_graph *g = node->graph;
    const ir_node *data = node->inputs[DATA], *indices = node->inputs[INDICES];
    const ir_node *scales = node->inputs[SCALES], *zeros = onnx_input(node, ZEROS);
    int rank = data->rank, bits = read_bits(node);
    int gathered = nn_axis(g, onnx_attr_int(node, "gather_axis", 0), rank);
    int blocked = nn_axis(g, onnx_attr_int(node, "quantize_axis", 1), rank);
    const expr *block = ir_size(g, onnx_attr(node, "block_size", ONNX_INT)
                                       ? onnx_attr_required(node, "block_size", 1, INT32_MAX)
                                       : 128);
    bool is_packed = data->dtype == WEIR_U8 && bits < 8;
    if (is_packed && (blocked != rank - 1 || gathered == blocked))
        onnx_unsupported(node, "packed bytes must be quantised along their last axis, and gathered "
                               "along another");
    if (!onnx_has_rank(node, scales, "\"scales\"", rank, rank) ||
        (zeros && !onnx_has_rank(node, zeros, "\"zero_points\"", rank, rank)))
        return;

    const ir_node *levels = nn_take(g, data, indices, gathered);
    if (is_packed && !ir_failed(g))
        levels =
            nn_unpack_bits(g, levels, bits, expr_scale(g->exprs, data->dims[rank - 1], 8 / bits));
    if (!zeros)
        zeros = ir_full_like(g, scales, data->dtype == WEIR_U8 ? 1 << (bits - 1) : 0);
    else if (is_packed)
        zeros = nn_unpack_bits(g, zeros, bits, scales->dims[blocked]);
    const ir_node *parameters[] = {zeros, scales};
    int axis = blocked < gathered ? blocked : blocked + indices->rank - 1;
    for (int i = 0; i < 2 && !ir_failed(g); i++) {
        if (blocked == gathered)
            parameters[i] = spread(g, parameters[i], blocked, block, data->dims[blocked]);
        parameters[i] = nn_take(g, parameters[i], indices, gathered);
        if (blocked != gathered)
            parameters[i] = spread(g, parameters[i], axis, block, levels->dims[axis]);
    }
    onnx_output(node, 0,
                ir_cast(g, nn_dequantize(g, levels, parameters[1], parameters[0]), scales->dtype));
}

/* clang-format off */
const onnx_op microsoft_block_ops[] = {
    /* name                 since  inputs */
    {"GatherBlockQuantized", 1, {3, 4}, .import = import_gather_blocks},
    {"MatMulNBits",          1, {3, 6}, .import = import_matmul_bits},
    {0},
};
/* clang-format on */
