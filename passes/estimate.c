/* Estimates of sizes and work. */
#include "passes/estimate.h"

#include "ir/expr_terms.h"

enum { TYPICAL_SIZE = 128 };

typedef struct {
    arena *arena;
    int64_t guess;
    map values;
} guesses;

static void guess_symbol(void *context, const expr *symbol)
{
    guesses *guessed = context;
    int64_t value = clamp_i64(guessed->guess, symbol->low, symbol->high);
    map_put_pointer(guessed->arena, &guessed->values, symbol,
                    ARENA_COPY(guessed->arena, int64_t, &value, 1));
}

int64_t estimate_size(arena *scratch, const expr *e)
{
    return estimate_size_with(scratch, e, TYPICAL_SIZE);
}

int64_t estimate_size_with(arena *scratch, const expr *e, int64_t guess)
{
    int64_t value = e->value;
    if (!expr_is_constant(e)) {
        guesses guessed = {.arena = arena_new(scratch), .guess = guess};
        expr_visit_symbols(guessed.arena, e, guess_symbol, &guessed);
        if (!expr_evaluate(e, &guessed.values, &value))
            value = INT32_MAX;
        arena_free(guessed.arena);
    }
    return max_i64(value, 0);
}

bool gather_repeats_lines(const ir_graph *g, const ir_node *node)
{
    if (node->op != IR_GATHER || node->axis == node->rank - 1)
        return false;
    const ir_node *places = node->inputs[1];
    return places->op == IR_BROADCAST && expr_is(places->inputs[0]->dims[node->rank - 1], 1) &&
           estimate_size(g->arena, node->dims[node->axis]) >
               estimate_size(g->arena, node->inputs[0]->dims[node->axis]);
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

const expr *terms_per_result(const ir_graph *g, const ir_node *node)
{
    const ir_node *x = node->inputs[0];
    const expr *count = ir_size(g, 1);
    if (node->op == IR_REDUCE) {
        for (int axis = 0; axis < x->rank; axis++)
            if (node->reduce.axes >> axis & 1)
                count = expr_mul(g->exprs, count, x->dims[axis]);
        return count;
    }
    count = x->dims[x->rank - 1];
    if (node->op == IR_MATMUL)
        return count;
    count = expr_div(g->exprs, count, ir_size(g, node->product.groups));
    for (int axis = 0; axis < node->rank - 2; axis++)
        count = expr_scale(g->exprs, count, node->product.axes[axis].taps);
    return count;
}

static const expr *estimate_flops(const ir_graph *g, const fusion_group *group)
{
    expr_pool *p = g->exprs;
    const expr *total = ir_size(g, 0);
    for (size_t i = 0; i < group->members.count; i++) {
        const ir_node *node = group->members.items[i];
        const expr *count = ir_element_count(g, node->op == IR_REDUCE ? node->inputs[0] : node);
        if (ir_op_family(node->op) == IR_ANCHOR)
            count = expr_mul(p, count, expr_scale(p, terms_per_result(g, node), 2));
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

static const expr *estimate_bytes(const ir_graph *g, const fusion_group *group)
{
    expr_pool *p = g->exprs;
    const expr *total =
        expr_scale(p, ir_element_count(g, group->value), (int64_t)dtype_size(group->value->dtype));
    for (size_t i = 0; i < group->reads.count; i++) {
        const ir_node *read = group->reads.items[i];
        if (group->transformed_weights && read == group->anchor->inputs[1])
            continue; /* only for patches that are not finite */
        total = expr_add(
            p, total,
            expr_scale(p, elements_read(g, group, read), (int64_t)dtype_size(read->dtype)));
    }
    return total;
}

/* A formula that only informs is no reason to refuse a graph: if it is too large, it is 0. */
static const expr *estimate_or_zero(const ir_graph *g, const fusion_group *group,
                                    const expr *estimate(const ir_graph *, const fusion_group *))
{
    bool failed_before = expr_take_overflow(g->exprs);
    const expr *e = estimate(g, group);
    if (expr_take_overflow(g->exprs))
        e = ir_size(g, 0);
    if (failed_before)
        expr_overflowed(g->exprs);
    return e;
}

void estimate_work(const ir_graph *g, task *t)
{
    t->flops = estimate_or_zero(g, t->group, estimate_flops);
    t->bytes = estimate_or_zero(g, t->group, estimate_bytes);
}
