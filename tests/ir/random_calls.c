/* Random steps that call the runtime's built-in functions, which only exact values may reach. */
#include "ir/nn_select.h"
#include "tests/ir/random_builder.h"

sample step_sort(builder *b, sample x)
{
    if (!x.node->rank || x.error)
        return x;
    int axis = (int)draw(b, 0, x.node->rank - 1);
    const ir_node *places = nn_argsort(b->g, x.node, axis, chance(b, 50));
    return moved(x, ir_gather(b->g, x.node, places, axis));
}

sample step_unique(builder *b, sample x)
{
    if (!x.node->rank || x.error)
        return x;
    int axis = (int)draw(b, 0, x.node->rank - 1);
    nn_distinct found = nn_unique(b->g, x.node, axis, chance(b, 50));
    if (!expr_is_constant(found.firsts->dims[0]))
        note_range(b, found.firsts->dims[0], 0, most_of(b, x.node->dims[axis]));
    VEC_PUSH(b->g->shared, &b->pool, (sample){found.counts, INFINITY, 0});
    VEC_PUSH(b->g->shared, &b->pool, (sample){found.groups, INFINITY, 0});
    return moved(x, nn_take(b->g, x.node, found.firsts, axis));
}
