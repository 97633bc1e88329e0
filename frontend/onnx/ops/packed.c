/* Pack and Unpack: codes in a stream of bits, alone or several to a number. */
#include "frontend/onnx/node.h"

#include "ir/quantize.h"

enum { LARGEST_GROUP = 62 };

/* `size` codes are the digits of a number of `bits`. */
typedef struct grouping {
    int64_t radix;
    int size, bits;
    const ir_node *powers; /* u64[size] */
} grouping;

static grouping read_grouping(onnx_node *node)
{
    grouping group = {.size = 1};
    if (onnx_attr(node, "bits", ONNX_INT)) {
        group.radix = (int64_t)1 << onnx_attr_required(node, "bits", 1, 8);
    } else {
        group.radix = onnx_attr_required(node, "radix", 2, 256);
        group.size = (int)onnx_attr_required(node, "group_size", 1, LARGEST_GROUP);
    }
    int64_t powers[LARGEST_GROUP + 1] = {1};
    for (int i = 0; i < group.size; i++)
        if (__builtin_mul_overflow(powers[i], group.radix, &powers[i + 1]))
            onnx_invalid(node, "\"radix\" to the power of \"group_size\" must be below 2^63");
    group.bits =
        ir_failed(node->graph) ? 1 : 64 - __builtin_clzll((uint64_t)powers[group.size] - 1);
    group.powers = ir_const(node->graph, WEIR_U64, 1, (const int64_t[]){group.size}, powers);
    return group;
}

static bool is_storage(onnx_node *node, weir_dtype dtype)
{
    if (dtype != WEIR_U8 && dtype != WEIR_U32)
        onnx_invalid(node, "packed words must be u8 or u32, not %s", weir_dtype_name(dtype));
    return !ir_failed(node->graph);
}

static void import_pack(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    grouping group = read_grouping(node);
    int axis = onnx_attr_axis(node, -1, x->rank), last = x->rank - 1;
    weir_dtype dtype = onnx_attr_dtype(node, "output_type", WEIR_U8);
    if (!is_storage(node, dtype))
        return;
    const expr *count = x->dims[axis], *size = ir_size(g, group.size);
    x = nn_move_axis(g, x, axis, last);
    if (group.size > 1) {
        const expr *split[] = {expr_ceil_div(g->exprs, count, size), size};
        const expr *missing = expr_sub(g->exprs, expr_product(g->exprs, split, 2), count);
        x = nn_pad_axis(g, x, last, ir_integer(g, x->dtype, 0), ir_size(g, 0), missing);
        x = nn_reshape_axes(g, ir_cast(g, x, WEIR_U64), last, 1, split, 2);
        x = ir_reduce(g, nn_binary(g, IR_MUL, x, group.powers), IR_ADD, 1u << (last + 1));
    }
    onnx_output(node, 0, nn_move_axis(g, nn_pack_bits(g, x, group.bits, dtype), last, axis));
}

static void import_unpack(onnx_node *node)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const ir_node *x = onnx_input(node, 0);
    grouping group = read_grouping(node);
    int axis = onnx_attr_axis(node, -1, x->rank), last = x->rank - 1;
    const expr *count = onnx_dim_from(node, onnx_integer(node, onnx_input(node, 1)), "count");
    if (!is_storage(node, x->dtype))
        return;
    const expr *groups = expr_ceil_div(p, count, ir_size(g, group.size));
    ir_require(
        g, IR_EQUAL, x->dims[axis],
        expr_ceil_div(p, expr_scale(p, groups, group.bits), ir_size(g, dtype_bits(x->dtype))),
        "a row has {a} words, but \"count\" calls for {b}");
    x = nn_move_axis(g, x, axis, last);
    if (x->dtype == WEIR_U32)
        x = nn_merge_axes(g, ir_cast(g, nn_bit_fields(g, x, 8, 4), WEIR_U8), last, 2);
    x = nn_unpack_bits(g, x, group.bits, groups);
    if (group.size > 1) {
        x = nn_unsqueeze(g, ir_cast(g, x, WEIR_U64), 1u << (last + 1));
        x = nn_with_scalar(g, IR_REM, nn_binary(g, IR_DIV, x, group.powers), (double)group.radix);
        x = nn_slice_axis(g, nn_merge_axes(g, x, last, 2), last, ir_size(g, 0), count, 1);
    }
    onnx_output(node, 0, nn_move_axis(g, ir_cast(g, x, WEIR_U8), last, axis));
}

/* clang-format off */
const onnx_op onnx_packed_ops[] = {
    /* name  since  inputs */
    {"Pack",   29, {1, 1}, .import = import_pack},
    {"Unpack", 29, {2, 2}, .import = import_unpack},
    {0},
};
/* clang-format on */
