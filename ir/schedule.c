/* Sorts live nodes and checks into their regions. */
#include "ir/schedule.h"

#include "ir/build.h"

typedef struct definition_search {
    const ir_graph *g;
    const ir_region *region;
    const ir_node *latest;
} definition_search;

static void note_definition(void *context, const expr *symbol)
{
    definition_search *search = context;
    const ir_node *node = ir_symbol_definition(search->g, symbol);
    if (node && node->region == search->region &&
        (!search->latest || search->latest->id < node->id))
        search->latest = node;
}

const ir_node *ir_last_definition(arena *a, const ir_graph *g, const ir_check *check)
{
    definition_search search = {.g = g, .region = check->region};
    if (g->interner->symbols.count) {
        expr_visit_symbols(a, check->a, note_definition, &search);
        expr_visit_symbols(a, check->b, note_definition, &search);
    }
    return search.latest;
}

ir_schedule ir_schedule_graph(arena *a, const ir_graph *g)
{
    ir_schedule s = {.regions = ARENA_ARRAY(a, ir_region_schedule, g->regions.count + 1),
                     .nodes = ARENA_ARRAY(a, ir_node_schedule, g->nodes.count)};
    const bool *live = ir_find_live(a, g);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const ir_node *node = g->nodes.items[id];
        if (node->op == IR_RESULT)
            VEC_PUSH(a, &s.nodes[node->inputs[0]->id].results, node);
        if (live[id])
            VEC_PUSH(a, &ir_schedule_of(&s, node->region)->nodes, node);
    }
    for (size_t i = 0; i < g->checks.count; i++) {
        const ir_check *check = &g->checks.items[i];
        if (build_is_checked_outside(g, check))
            continue;
        const ir_node *latest = ir_last_definition(a, g, check);
        ir_check_list *list =
            latest ? &s.nodes[latest->id].checks : &ir_schedule_of(&s, check->region)->checks;
        VEC_PUSH(a, list, check);
    }
    return s;
}
