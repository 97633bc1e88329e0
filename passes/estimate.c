/* Estimates of sizes and work. */
#include "passes/estimate.h"

enum { TYPICAL_SIZE = 128 };

typedef struct {
    arena *arena;
    map values;
} guesses;

static void guess_symbol(void *context, const expr *symbol)
{
    guesses *guessed = context;
    int64_t value = clamp_i64(TYPICAL_SIZE, symbol->low, symbol->high);
    map_put_pointer(guessed->arena, &guessed->values, symbol,
                    ARENA_COPY(guessed->arena, int64_t, &value, 1));
}

int64_t estimate_size(arena *scratch, const expr *e)
{
    int64_t value = e->value;
    if (!expr_is_constant(e)) {
        guesses guessed = {.arena = arena_new(scratch)};
        expr_visit_symbols(guessed.arena, e, guess_symbol, &guessed);
        if (!expr_evaluate(e, &guessed.values, &value))
            value = INT32_MAX;
        arena_free(guessed.arena);
    }
    return max_i64(value, 0);
}

int estimate_instructions(const ir_node *node)
{
    switch (node->op) {
    case IR_EXP:
    case IR_LOG:
    case IR_LOG1P:
    case IR_SIN:
    case IR_COS:
    case IR_TANH:
    case IR_ERF:
    case IR_LOGISTIC:
        return 16;
    case IR_POW:
    case IR_ATAN2:
    case IR_REM:
        return 128;
    case IR_DIV:
    case IR_SQRT:
    case IR_GATHER:
        return 4;
    default:
        return ir_op_family(node->op) == IR_LEAF || ir_op_family(node->op) == IR_MOVEMENT ? 0 : 1;
    }
}

/* How many products each result of an anchor sums. */
static const expr *anchor_depth(const ir_graph *g, const ir_node *anchor)
{
    const ir_node *left = anchor->inputs[0];
    const expr *depth = left->dims[left->rank - 1];
    if (anchor->op == IR_MATMUL)
        return depth;
    depth = expr_div(g->exprs, depth, ir_size(g, anchor->product.groups));
    for (int axis = 0; axis < anchor->rank - 2; axis++)
        depth = expr_scale(g->exprs, depth, anchor->product.axes[axis].taps);
    return depth;
}

const expr *estimate_flops(const ir_graph *g, const fusion_group *group)
{
    expr_pool *p = g->exprs;
    const expr *total = ir_size(g, 0);
    for (size_t i = 0; i < group->members.count; i++) {
        const ir_node *node = group->members.items[i];
        const expr *count = ir_element_count(g, node->op == IR_REDUCE ? node->inputs[0] : node);
        if (node == group->anchor)
            count = expr_mul(p, count, expr_scale(p, anchor_depth(g, node), 2));
        if (estimate_instructions(node) && node->op != IR_GATHER && node->op != IR_COPY)
            total = expr_add(p, total, count);
    }
    return total;
}

/* A gather or slice reads no more than it gives. */
static const expr *elements_read(const ir_graph *g, const fusion_group *group, const ir_node *read)
{
    const expr *count = ir_element_count(g, read);
    for (size_t i = 0; i < group->members.count; i++) {
        const ir_node *node = group->members.items[i];
        if (node->op != IR_GATHER && node->op != IR_SLICE)
            continue;
        const ir_node *source = node->inputs[0];
        while (source != read && ir_op_family(source->op) == IR_MOVEMENT)
            source = source->inputs[0];
        if (source == read)
            return expr_min(g->exprs, count, ir_element_count(g, node));
    }
    return count;
}

const expr *estimate_bytes(const ir_graph *g, const fusion_group *group)
{
    expr_pool *p = g->exprs;
    const expr *total =
        expr_scale(p, ir_element_count(g, group->value), (int64_t)dtype_size(group->value->dtype));
    for (size_t i = 0; i < group->reads.count; i++) {
        const ir_node *read = group->reads.items[i];
        total = expr_add(
            p, total,
            expr_scale(p, elements_read(g, group, read), (int64_t)dtype_size(read->dtype)));
    }
    return total;
}
