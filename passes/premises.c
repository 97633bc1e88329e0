/* Finds the least value of each input size by trying them in turn, which needs no algebra. */
#include "passes/premises.h"

#include "ir/rewrite.h"

/* How many parts of expressions may be evaluated for sizes that fail. Stopping early only leaves a
 * bound lower than it could be. */
enum { EFFORT = 1 << 18 };

typedef struct symbol_census {
    const ir_graph *g;
    const expr *only; /* or the latest, if there are several */
    bool has_several, has_computed;
} symbol_census;

static void count_symbol(void *context, const expr *symbol)
{
    symbol_census *census = context;
    census->has_several |= census->only && census->only != symbol;
    census->has_computed |= ir_symbol_definition(census->g, symbol) != NULL;
    census->only = symbol;
}

static bool fails(const ir_check *check, const map *values)
{
    int64_t a, b;
    return expr_evaluate(check->a, values, &a) && expr_evaluate(check->b, values, &b) && a > b;
}

/* Returns whether the check moved the symbol's entry in `least`. */
static bool raise_past_failures(const ir_check *check, const expr *symbol, const map *least,
                                int64_t *effort)
{
    int64_t *size = map_get_pointer(least, symbol);
    if (!size || check->relation != IR_AT_MOST)
        return false;
    int64_t first = *size;
    for (; *effort > 0 && *size < symbol->high && fails(check, least); ++*size)
        *effort -= (int64_t)check->a->tree_size + check->b->tree_size;
    return *size > first;
}

/* Keeps every check up to the last that counts, so that a run still meets the same one first. */
static void find_premises(arena *scratch, const ir_graph *g, const map *least, premises *found)
{
    int64_t effort = EFFORT;
    size_t kept = 0;
    for (size_t i = 0; i < g->checks.count; i++) {
        const ir_check *check = &g->checks.items[i];
        symbol_census census = {.g = g};
        expr_visit_symbols(scratch, check->a, count_symbol, &census);
        expr_visit_symbols(scratch, check->b, count_symbol, &census);
        if (check->region || census.has_computed)
            continue;
        VEC_PUSH(g->shared, &found->checks, *check);
        if (!census.has_several && raise_past_failures(check, census.only, least, &effort))
            kept = found->checks.count;
    }
    found->checks.count = kept;
}

ir_graph *pass_raise_sizes(ir_graph *g, premises *out_premises)
{
    *out_premises = (premises){0};
    arena *scratch = arena_new(g->shared);
    map least = {0}, replacements = {0};
    VEC(const expr *) symbols = {0};
    for (size_t i = 0; i < g->inputs.count; i++)
        for (int axis = 0; axis < g->inputs.items[i]->rank; axis++) {
            const expr *size = g->inputs.items[i]->dims[axis];
            if (expr_is_constant(size) || map_get_pointer(&least, size))
                continue;
            map_put_pointer(scratch, &least, size, ARENA_COPY(scratch, int64_t, &size->low, 1));
            VEC_PUSH(scratch, &symbols, size);
        }
    find_premises(scratch, g, &least, out_premises);

    for (size_t i = 0; i < symbols.count; i++) {
        const expr *given = symbols.items[i];
        int64_t low = *(const int64_t *)map_get_pointer(&least, given);
        if (low == given->low)
            continue;
        const expr *raised = expr_symbol(g->exprs, given->name, low, given->high);
        VEC_PUSH(g->shared, &out_premises->sizes, (raised_size){given, raised});
        map_put_pointer(scratch, &replacements, given, raised);
    }
    ir_graph *result = replacements.count ? ir_clone_renaming(g->shared, g, &replacements) : g;
    arena_free(scratch);
    return result;
}
