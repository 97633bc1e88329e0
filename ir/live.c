/* Finds the nodes that a graph's outputs and checks need. */
#include "ir/build.h"

typedef VEC(const ir_check *) check_list;

typedef struct {
    const ir_graph *g;
    arena *scratch;
    bool *live;
    VEC(const ir_node *) pending;
    check_list *checks; /* by region id */
    map seen;           /* expressions */
} search;

static void need_node(search *s, const ir_node *node)
{
    if (!node || s->live[node->id])
        return;
    s->live[node->id] = true;
    VEC_PUSH(s->scratch, &s->pending, node);
}

static void need_expr(void *context, const expr *e)
{
    search *s = context;
    if (!s->g->interner->symbols.count || expr_is_constant(e) || map_get_pointer(&s->seen, e))
        return;
    map_put_pointer(s->scratch, &s->seen, e, e);
    if (e->kind == EXPR_SYMBOL)
        need_node(s, ir_symbol_definition(s->g, e));
    for (int i = 0; i < e->count; i++)
        need_expr(s, e->operands[i]);
}

static void need_check(search *s, const ir_check *check)
{
    need_expr(s, check->a);
    need_expr(s, check->b);
}

static void follow(search *s, const ir_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        need_node(s, node->inputs[i]);
    ir_visit_exprs(node, need_expr, s);
    for (int i = 0; i < build_result_count(node); i++)
        need_node(s, s->g->nodes.items[node->id + 1 + i]);

    int region_count = node->op == IR_IF ? 2 : node->op == IR_LOOP;
    for (int i = 0; i < region_count; i++) {
        const check_list *checks = &s->checks[node->control.regions[i]->id];
        for (size_t j = 0; j < checks->count; j++)
            need_check(s, checks->items[j]);
    }
}

bool *ir_find_live(arena *a, const ir_graph *g)
{
    search s = {.g = g, .live = ARENA_ARRAY(a, bool, g->nodes.count)};
    if (ir_failed(g))
        return s.live;
    s.scratch = arena_new(a);
    s.checks = ARENA_ARRAY(s.scratch, check_list, g->regions.count);
    for (size_t i = 0; i < g->checks.count; i++) {
        const ir_check *check = &g->checks.items[i];
        if (check->region)
            VEC_PUSH(s.scratch, &s.checks[check->region->id], check);
        else
            need_check(&s, check);
    }
    for (size_t i = 0; i < g->inputs.count; i++)
        need_node(&s, g->inputs.items[i]);
    for (size_t i = 0; i < g->outputs.count; i++)
        need_node(&s, g->outputs.items[i].value);
    while (s.pending.count)
        follow(&s, s.pending.items[--s.pending.count]);
    arena_free(s.scratch);
    return s.live;
}
