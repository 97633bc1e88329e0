/* Operators that rearrange or repeat all of their input's elements. */
#include "frontend/onnx/node.h"

/* What one entry of Reshape's shape means, if it is not -1. `same` is the input's dim, if any. */
static const expr *reshaped_dim(onnx_node *node, const expr *size, const expr *same,
                                bool allow_zero)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    if (allow_zero || size == same || size->low > 0)
        return size;
    if (!same) {
        if (expr_is(size, 0))
            onnx_invalid(node, "\"shape\" has a 0 for an axis that the input does not have");
        return size;
    }
    if (size->low < 0 || expr_is(size, 0))
        return expr_if_zero(p, size, same, size);

    /* This is computed from other sizes, and is 0 only if some tensor is empty. Asking that the
     * two readings of a 0 then agree keeps the condition out of every later dim. */
    import_assume(node->job, IR_EQUAL, expr_if_zero(p, size, same, ir_size(g, 0)), ir_size(g, 0),
                  "a size in \"shape\" came to 0, which would stand for the input's size {a}");
    return size;
}

static void import_reshape(onnx_node *node)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const ir_node *x = onnx_input(node, 0);
    bool allow_zero = onnx_attr_flag(node, "allowzero", false);
    onnx_exprs shape = onnx_sizes_operand(node, 1, "shape");
    if (!shape.given)
        onnx_invalid(node, "\"shape\" is missing");
    if (!nn_rank_fits(g, (int64_t)shape.count))
        return;

    int rank = (int)shape.count;
    const expr *dims[WEIR_MAX_RANK], *stated = ir_size(g, 1), *open_count = ir_size(g, 0);
    const expr *zero = ir_size(g, 0), *one = ir_size(g, 1);
    for (int axis = 0; axis < rank; axis++) {
        const expr *size = shape.items[axis], *same = axis < x->rank ? x->dims[axis] : NULL;
        ir_require(g, IR_AT_MOST, ir_size(g, -1), size, "\"shape\" holds the negative size {b}");
        dims[axis] = expr_if_negative(p, size, one, reshaped_dim(node, size, same, allow_zero));
        dims[axis] = onnx_dim_from(node, dims[axis], "shape");
        stated = expr_mul(p, stated, dims[axis]);
        open_count = expr_add(p, open_count, expr_if_negative(p, size, one, zero));
    }
    ir_require(g, IR_AT_MOST, open_count, one,
               "\"shape\" has -1 for {a} axes, but may for only one");
    const expr *rest = expr_is(stated, 0) ? zero : expr_div(p, ir_element_count(g, x), stated);
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = expr_if_negative(p, shape.items[axis], rest, dims[axis]);
    onnx_output(node, 0, ir_reshape(g, x, rank, dims));
}

static void import_flatten(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    int64_t given = onnx_attr_int(node, "axis", 1);
    int axis = given == x->rank ? x->rank : nn_axis(g, given, x->rank);
    onnx_output(node, 0, nn_merge_axes(g, nn_merge_axes(g, x, axis, x->rank - axis), 0, axis));
}

static void import_squeeze(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    onnx_ints given = onnx_fixed_operand(node, 1, "axes");
    uint32_t axes = nn_axes(g, given.items, given.count, x->rank);
    for (int axis = 0; axis < x->rank && !given.count; axis++) {
        static const char message[] = "whether an axis has size 1 decides the rank";
        const expr *zero = ir_size(g, 0), *beyond_one = expr_offset(g->exprs, x->dims[axis], -1);
        const expr *is_one = expr_if_zero(g->exprs, beyond_one, ir_size(g, 1), zero);
        const expr *likely = import_guess(node->job, is_one, message);
        if (!likely)
            import_assume(node->job, IR_EQUAL, is_one, zero, message);
        axes |= (uint32_t)(likely && likely != zero) << axis;
    }
    onnx_output(node, 0, nn_squeeze(g, x, axes));
}

static void import_unsqueeze(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    onnx_ints axes = onnx_fixed_operand(node, 1, "axes");
    if (!axes.given)
        onnx_invalid(node, "\"axes\" is missing");
    if (nn_rank_fits(g, x->rank + (int64_t)axes.count))
        onnx_output(
            node, 0,
            nn_unsqueeze(g, x, nn_axes(g, axes.items, axes.count, x->rank + (int)axes.count)));
}

static void import_transpose(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    onnx_ints given = onnx_attr_ints(node, "perm");
    if (given.given && !onnx_has_count(node, given.count, "perm", (size_t)x->rank))
        return;
    int perm[WEIR_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        perm[axis] = given.given ? nn_axis(g, given.items[axis], x->rank) : x->rank - 1 - axis;
    onnx_output(node, 0, ir_transpose(g, x, perm));
}

static void import_concat(onnx_node *node)
{
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]) {
            onnx_invalid(node, "input %d is missing", i);
            return;
        }
    }
    if (node->opset >= 4 && !onnx_attr(node, "axis", ONNX_INT))
        onnx_invalid(node, "attribute \"axis\" is missing");
    int axis = onnx_attr_axis(node, 1, node->inputs[0]->rank);
    onnx_output(node, 0, ir_concat(node->graph, node->inputs, node->input_count, axis));
}

static void import_expand(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    const expr *dims[WEIR_MAX_RANK], *shape[WEIR_MAX_RANK];
    int shape_rank = onnx_shape_operand(node, 1, "shape", shape);
    int rank = nn_broadcast_dims(g, x->dims, x->rank, shape, shape_rank, dims);
    for (int i = 0; i < shape_rank; i++) {
        const expr *size = dims[rank - shape_rank + i];
        const expr *stretched =
            expr_if_zero(g->exprs, expr_offset(g->exprs, shape[i], -1), size, shape[i]);
        if (shape[i] != size)
            ir_require(g, IR_EQUAL, stretched, size, "cannot expand an axis of size {b} to {a}");
    }
    onnx_output(node, 0, ir_broadcast(g, x, rank, dims));
}

static void import_tile(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0);
    const expr *repeats[WEIR_MAX_RANK];
    int rank = onnx_shape_operand(node, 1, "repeats", repeats);
    if (!onnx_has_count(node, (size_t)rank, "repeats", (size_t)x->rank))
        return;
    for (int axis = 0; axis < rank; axis++)
        x = nn_repeat(g, x, axis, repeats[axis], false);
    onnx_output(node, 0, x);
}

/* Reshapes [batch, channels, rows, columns] to six axes, permutes those, and merges them again. */
static void move_blocks(onnx_node *node, const expr *const *split, const int *perm,
                        const expr *const *merged)
{
    ir_graph *g = node->graph;
    const ir_node *blocks = ir_reshape(g, onnx_input(node, 0), 6, split);
    onnx_output(node, 0, ir_reshape(g, ir_transpose(g, blocks, perm), 4, merged));
}

static void import_depth_to_space(onnx_node *node)
{
    expr_pool *p = node->graph->exprs;
    const expr *block = expr_constant(p, onnx_attr_required(node, "blocksize", 1, INT32_MAX));
    bool channels_first = onnx_attr_choice(node, "mode", "DCR CRD");
    if (!onnx_has_rank(node, onnx_input(node, 0), "the input", 4, 4))
        return;
    const expr *const *d = onnx_input(node, 0)->dims;
    const expr *channels = expr_div(p, d[1], expr_mul(p, block, block));
    const expr *merged[] = {d[0], channels, expr_mul(p, d[2], block), expr_mul(p, d[3], block)};
    if (channels_first)
        move_blocks(node, (const expr *[]){d[0], channels, block, block, d[2], d[3]},
                    (int[]){0, 1, 4, 2, 5, 3}, merged);
    else
        move_blocks(node, (const expr *[]){d[0], block, block, channels, d[2], d[3]},
                    (int[]){0, 3, 4, 1, 5, 2}, merged);
}

static void import_space_to_depth(onnx_node *node)
{
    static const int perms[][6] = {{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}};
    expr_pool *p = node->graph->exprs;
    const expr *block = expr_constant(p, onnx_attr_required(node, "blocksize", 1, INT32_MAX));
    if (!onnx_has_rank(node, onnx_input(node, 0), "the input", 4, 4))
        return;
    const expr *const *d = onnx_input(node, 0)->dims;
    const expr *rows = expr_div(p, d[2], block), *columns = expr_div(p, d[3], block);
    const expr *merged[] = {d[0], expr_mul(p, d[1], expr_mul(p, block, block)), rows, columns};
    move_blocks(node, (const expr *[]){d[0], d[1], rows, block, columns, block},
                perms[onnx_attr_choice(node, "mode", "DCR CRD")], merged);
}

/* clang-format off */
const onnx_op onnx_shape_ops[] = {
    /* name        since  inputs */
    {"Concat",       1, {1, ONNX_ANY}, .import = import_concat},
    {"DepthToSpace", 1, {1, 1}, .import = import_depth_to_space},
    {"Expand",       8, {2, 2}, .import = import_expand},
    {"Flatten",      1, {1, 1}, .import = import_flatten},
    {"Reshape",      1, {1, 2}, .import = import_reshape},
    {"SpaceToDepth", 1, {1, 1}, .import = import_space_to_depth},
    {"Squeeze",      1, {1, 2}, .import = import_squeeze},
    {"Tile",         6, {2, 2}, .import = import_tile},
    {"Transpose",    1, {1, 1}, .import = import_transpose},
    {"Unsqueeze",    1, {1, 2}, .import = import_unsqueeze},
    {0},
};
/* clang-format on */
