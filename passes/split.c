/* reduce([outer, n, inner], 1) => reduce(reduce([outer, pieces, n / pieces, inner], 2), 1) */
#include "passes/split.h"

#include "ir/nn.h"
#include "ir/rewrite.h"
#include "passes/estimate.h"

/* A reduction of neighbouring axes, [first, end). */
typedef struct {
    int first, end;
    const expr *outer, *length, *inner;
} extents;

/* ---- On a GPU: always the same number of pieces, with padding ----------------------------- */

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

static const ir_node *split_for_gpu(ir_graph *g, const ir_node *node, const ir_node *x, extents e)
{
    expr_pool *p = g->exprs;
    if (!pays(e.outer, e.length, e.inner))
        return NULL;

    /* Pieces start on whole vectors. */
    const expr *piece = expr_scale(p, expr_ceil_div(p, e.length, ir_size(g, 8 * PIECES)), 8);
    const expr *zero = ir_size(g, 0),
               *padding = expr_sub(p, expr_scale(p, piece, PIECES), e.length);
    x = ir_reshape(g, nn_widen(g, x), 3, (const expr *[]){e.outer, e.length, e.inner});
    x = ir_pad(g, x, identity_for(g, node, x->dtype), (const expr *[]){zero, zero, zero},
               (const expr *[]){zero, expr_max(p, padding, zero), zero});
    x = ir_reshape(g, x, 4, (const expr *[]){e.outer, ir_size(g, PIECES), piece, e.inner});
    return ir_reduce(g, x, node->reduce.combine, 1u << 2);
}

/* ---- On a CPU: only whole pieces, since padding would slow a lone thread ------------------ */

enum {
    FEW_CPU_COLUMNS = 512, /* a tile takes up to 32 */
    FEWEST_ELEMENTS = 1 << 15,
    LONGEST_LONE_ROW = 1 << 18, /* a softmax over a vocabulary stays one kernel */
    SHORTEST_PIECE = 256,       /* in elements */
    SMALL_SIZE = 16,            /* what a size that only a run knows is taken to be, in a piece */
    MOST_CPU_PIECES = 128,
    FEWEST_CPU_PIECES = 8,
};

/* A batch of unknown size counts as one. */
static bool has_few_tiles(extents e)
{
    if (!expr_is_constant(e.inner) || e.inner->value < 1)
        return false;
    if (e.inner->value == 1)
        return expr_is(e.outer, 1);
    int64_t outer = expr_is_constant(e.outer) ? e.outer->value : e.first == 1 ? 1 : INT64_MAX;
    return outer <= FEW_CPU_COLUMNS / e.inner->value;
}

/* How many pieces a known length makes, or 0. */
static int64_t count_pieces(extents e)
{
    int64_t length = e.length->value, most = length / ceil_div(SHORTEST_PIECE, e.inner->value);
    for (int64_t count = min_i64(most, MOST_CPU_PIECES); count >= FEWEST_CPU_PIECES; count--)
        if (length % count == 0)
            return count;
    return 0;
}

static const ir_node *split_for_cpu(ir_graph *g, const ir_node *node, const ir_node *x, extents e)
{
    expr_pool *p = g->exprs;
    if (!has_few_tiles(e) || e.length->high < FEWEST_ELEMENTS / e.inner->value)
        return NULL;

    if (expr_is_constant(e.length)) {
        bool is_lone_row = e.inner->value == 1 && e.length == x->dims[x->rank - 1];
        int64_t count = count_pieces(e);
        if (!count || (is_lone_row && e.length->value <= LONGEST_LONE_ROW))
            return NULL;
        const expr *piece = ir_size(g, e.length->value / count);
        x = ir_reshape(g, x, 4, (const expr *[]){e.outer, ir_size(g, count), piece, e.inner});
        return ir_reduce(g, nn_widen(g, x), node->reduce.combine, 1u << 2);
    }

    /* A piece is the fewest of the last axes that are long enough. */
    for (int cut = e.end - 1; cut > e.first; cut--) {
        const expr *count = expr_product(p, x->dims + e.first, cut - e.first);
        const expr *piece = expr_product(p, x->dims + cut, x->rank - cut);
        if (estimate_size_with(g->arena, piece, SMALL_SIZE) < SHORTEST_PIECE)
            continue;
        if (count->high < FEWEST_CPU_PIECES || count == e.length)
            return NULL;
        x = ir_reduce(g, nn_widen(g, x), node->reduce.combine, nn_axis_range(cut, e.end));
        return ir_reshape(g, x, 3, (const expr *[]){e.outer, count, e.inner});
    }
    return NULL;
}

/* ---- The pass ----------------------------------------------------------------------------- */

static const ir_node *split_reduction(ir_rewriter *r, const ir_node *node,
                                      const ir_node *const *inputs)
{
    if (node->op != IR_REDUCE || node->constant)
        return NULL;
    ir_graph *g = r->g;
    const ir_node *x = inputs[0];
    uint32_t axes = node->reduce.axes;
    extents e = {.first = __builtin_ctz(axes)};
    e.end = e.first + __builtin_popcount(axes);
    if (axes >> e.end)
        return NULL;
    e.outer = expr_product(g->exprs, x->dims, e.first);
    e.length = expr_product(g->exprs, x->dims + e.first, e.end - e.first);
    e.inner = expr_product(g->exprs, x->dims + e.end, x->rank - e.end);

    x = (*(const bool *)r->context ? split_for_gpu : split_for_cpu)(g, node, x, e);
    if (!x)
        return NULL;
    x = ir_reduce(g, x, node->reduce.combine, 1u << 1);
    return ir_reshape(g, ir_cast(g, x, node->dtype), node->rank, node->dims);
}

ir_graph *pass_split_reductions(const ir_graph *source, bool is_for_gpu)
{
    return ir_rewrite(source, split_reduction, &is_for_gpu);
}
