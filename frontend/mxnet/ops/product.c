/* Matrix products, and the fused ones of attention. */
#include "frontend/mxnet/ops/filter.h"

static const ir_node *transposed_if(ir_graph *g, const ir_node *x, bool condition)
{
    return condition ? nn_move_axis(g, x, x->rank - 1, x->rank - 2) : x;
}

static const ir_node *fully_connected(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *weights = node->inputs[1];
    int64_t width = mx_attr_count(node, "num_hidden", 0);
    if (!mx_has_rank(node, x, "the input", 1, WEIR_MAX_RANK) ||
        !mx_has_rank(node, weights, "the weight", 2, 2))
        return x;
    if (mx_attr_flag(node, "flatten", true)) {
        mx_name_size(node, x->dims[0], "batch");
        x = nn_merge_axes(g, x, 1, x->rank - 1);
    }
    weights = mx_with_dims(node, weights, "the weight", 2,
                           (const expr *[]){ir_size(g, width), weights->dims[1]});
    const ir_node *y = nn_matmul(g, x, transposed_if(g, weights, true));
    const ir_node *bias = mx_bias(node, 2, width, true);
    return bias ? nn_binary(g, IR_ADD, y, bias) : y;
}

/* The last axis of `a` with the first of `b`. */
static const ir_node *contract(ir_graph *g, const ir_node *a, const ir_node *b)
{
    if (ir_failed(g))
        return a;
    const ir_node *y = nn_matmul(g, a, nn_merge_axes(g, b, 1, b->rank - 1));
    return nn_reshape_axes(g, y, a->rank - 1, 1, b->dims + 1, b->rank - 1);
}

/* To transpose here is to take the axis at the other end. */
static const ir_node *dot(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *other = node->inputs[1];
    mx_attr_ignore(node, "forward_stype");
    if (!mx_has_rank(node, x, "the first operand", 1, WEIR_MAX_RANK) ||
        !mx_has_rank(node, other, "the second operand", 1, WEIR_MAX_RANK))
        return x;
    if (mx_attr_flag(node, "transpose_a", false))
        x = nn_move_axis(g, x, 0, x->rank - 1);
    if (node->is_numpy && other->rank > 2)
        other = nn_move_axis(g, other, other->rank - 2, 0);
    else if (mx_attr_flag(node, "transpose_b", false))
        other = nn_move_axis(g, other, other->rank - 1, 0);
    return contract(g, x, other);
}

static const ir_node *batch_dot(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    mx_attr_ignore(node, "forward_stype");
    if (!mx_has_rank(node, x, "the first operand", 3, WEIR_MAX_RANK) ||
        !mx_has_rank(node, node->inputs[1], "the second operand", x->rank, x->rank))
        return x;
    x = transposed_if(g, x, mx_attr_flag(node, "transpose_a", false));
    return ir_matmul(g, x,
                     transposed_if(g, node->inputs[1], mx_attr_flag(node, "transpose_b", false)));
}

static const ir_node *matmul(mx_node *node, const ir_node *x)
{
    return nn_matmul(node->graph, x, node->inputs[1]);
}

static const ir_node *gemm2(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    mx_attr_choice(node, "axis", "-2", 0);
    if (!mx_has_rank(node, x, "the first operand", 2, WEIR_MAX_RANK) ||
        !mx_has_rank(node, node->inputs[1], "the second operand", x->rank, x->rank))
        return x;
    x = transposed_if(g, x, mx_attr_flag(node, "transpose_a", false));
    x = ir_matmul(g, x,
                  transposed_if(g, node->inputs[1], mx_attr_flag(node, "transpose_b", false)));
    return nn_with_scalar(g, IR_MUL, x, mx_attr_float(node, "alpha", 1));
}

/* ---- Attention ---------------------------------------------------------------------------- */

static const ir_node *over_root_of_width(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    if (!mx_has_rank(node, x, "the input", 1, WEIR_MAX_RANK))
        return x;
    const ir_node *width = nn_size_value(g, x->dtype, x->dims[x->rank - 1]);
    return nn_binary(g, IR_DIV, x, ir_unary(g, IR_SQRT, width));
}

/* From [steps, batch, heads * count * width], part `index` as [batch * heads, steps, width]. */
static const ir_node *projection(mx_node *node, const ir_node *x, int count, int index)
{
    ir_graph *g = node->graph;
    int64_t heads = mx_attr_count(node, "heads", 0);
    if (!mx_has_rank(node, x, "a projection", 3, 3))
        return x;
    const expr *dims[] = {x->dims[0], expr_scale(g->exprs, x->dims[1], heads), ir_size(g, count),
                          expr_div(g->exprs, x->dims[2], ir_size(g, heads * count))};
    return nn_move_axis(g, nn_pick(g, ir_reshape(g, x, 4, dims), 2, ir_size(g, index)), 0, 1);
}

/* Queries, keys and values lie in one input, or else the queries lie apart. */
static const ir_node *attention_scores(mx_node *node, const ir_node *x)
{
    bool are_apart = node->input_count == 2;
    const ir_node *queries = over_root_of_width(node, projection(node, x, are_apart ? 1 : 3, 0));
    const ir_node *keys = projection(node, node->inputs[are_apart], are_apart ? 2 : 3, !are_apart);
    return ir_matmul(node->graph, queries, transposed_if(node->graph, keys, true));
}

static const ir_node *attended_values(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int count = node->op->variant;
    const ir_node *y = ir_matmul(g, node->inputs[1], projection(node, x, count, count - 1));
    if (ir_failed(g))
        return y;
    const expr *dims[] = {y->dims[1], x->dims[1],
                          expr_div(g->exprs, x->dims[2], ir_size(g, count))};
    return ir_reshape(g, nn_move_axis(g, y, 0, 1), 3, dims);
}

/* clang-format off */
const mx_op mx_product_ops[] = {
    {"batch_dot",             {2, 2}, .import = batch_dot},
    {"dot _np_dot _npi_dot",  {2, 2}, .import = dot},
    {"FullyConnected",        {2, 3}, fully_connected, .weights = 6},
    {"_linalg_gemm2",         {2, 2}, .import = gemm2},
    {"_npi_matmul",           {2, 2}, matmul, .output_names = "out"},
    {"_contrib_div_sqrt_dim", {1, 1}, over_root_of_width, .flags = MX_WIDENS},
    {"_contrib_interleaved_matmul_encdec_qk",      {2, 2}, .import = attention_scores},
    {"_contrib_interleaved_matmul_encdec_valatt",  {2, 2}, attended_values, .variant = 2},
    {"_contrib_interleaved_matmul_selfatt_qk",     {1, 1}, .import = attention_scores},
    {"_contrib_interleaved_matmul_selfatt_valatt", {2, 2}, attended_values, .variant = 3},
    {0},
};
/* clang-format on */
