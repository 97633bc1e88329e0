/* reduce([outer, n, inner], 1) => reduce(reduce([outer, pieces, n / pieces, inner], 2), 1) */
#include "passes/split.h"

#include "ir/nn.h"
#include "ir/rewrite.h"

enum {
    PIECES = 256,
    FEW_ROWS = 32,
    LONG_ROW = 1 << 16,
    FEW_COLUMNS = 1024,
    LONG_COLUMN = 1 << 13,
};

/* A length that only a run knows is split only if there is one result, since a second kernel costs
 * the short rows of a softmax more than it saves. */
static bool pays(const expr *outer, const expr *length, const expr *inner)
{
    if (!expr_is_constant(outer) || !expr_is_constant(inner) || !outer->value || !inner->value)
        return false;
    if (!expr_is_constant(length))
        return outer->value == 1 && inner->value == 1 && length->high >= LONG_ROW;
    if (inner->value == 1)
        return outer->value <= FEW_ROWS && length->value >= LONG_ROW;
    return outer->value * inner->value <= FEW_COLUMNS && length->value >= LONG_COLUMN;
}

static const ir_node *identity_for(ir_graph *g, const ir_node *reduce, weir_dtype dtype)
{
    return ir_reduce(g, ir_const(g, dtype, 1, (int64_t[]){0}, ""), reduce->reduce.combine, 1);
}

static const ir_node *split_reduction(ir_rewriter *r, const ir_node *node,
                                      const ir_node *const *inputs)
{
    if (node->op != IR_REDUCE || node->constant)
        return NULL;
    ir_graph *g = r->g;
    expr_pool *p = g->exprs;
    const ir_node *x = inputs[0];
    uint32_t axes = node->reduce.axes;
    int first = __builtin_ctz(axes), end = first + __builtin_popcount(axes);
    const expr *outer = expr_product(p, x->dims, first);
    const expr *length = expr_product(p, x->dims + first, end - first);
    const expr *inner = expr_product(p, x->dims + end, x->rank - end);
    if (axes >> end || !pays(outer, length, inner))
        return NULL;

    /* Pieces start on whole vectors. */
    const expr *piece = expr_scale(p, expr_ceil_div(p, length, ir_size(g, 8 * PIECES)), 8);
    const expr *zero = ir_size(g, 0), *padding = expr_sub(p, expr_scale(p, piece, PIECES), length);
    x = ir_reshape(g, nn_widen(g, x), 3, (const expr *[]){outer, length, inner});
    x = ir_pad(g, x, identity_for(g, node, x->dtype), (const expr *[]){zero, zero, zero},
               (const expr *[]){zero, expr_max(p, padding, zero), zero});
    x = ir_reshape(g, x, 4, (const expr *[]){outer, ir_size(g, PIECES), piece, inner});
    x = ir_reduce(g, ir_reduce(g, x, node->reduce.combine, 1u << 2), node->reduce.combine, 1u << 1);
    return ir_reshape(g, ir_cast(g, x, node->dtype), node->rank, node->dims);
}

ir_graph *pass_split_reductions(const ir_graph *source)
{
    return ir_rewrite(source, split_reduction, NULL);
}
