/* Builds use lists, which the graph itself does without. */
#include "passes/uses.h"

const node_uses *find_uses(arena *a, const ir_graph *g)
{
    const bool *live = ir_find_live(a, g);
    node_uses *uses = ARENA_ARRAY(a, node_uses, g->nodes.count);
    for (size_t i = 0; i < g->outputs.count; i++)
        uses[g->outputs.items[i].value->id].escapes = true;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const ir_node *node = g->nodes.items[id];
        uses[id].live = live[id];
        for (int i = 0; live[id] && i < node->input_count; i++) {
            node_uses *operand = &uses[node->inputs[i]->id];
            VEC_PUSH(a, &operand->users, node);
            operand->escapes |= ir_op_family(node->op) == IR_STRUCTURE;
        }
    }
    return uses;
}
