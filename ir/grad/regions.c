/* Finds what a region takes from outside, and differentiates branches. */
#include "ir/grad/regions.h"

#include "runtime/operators/builtin.h"

#include <string.h>

ir_node_list grad_captures(const sweep *s, const ir_node *owner)
{
    const ir_region *const *regions = owner->control.regions;
    const ir_region *other = regions[owner->op == IR_IF];
    ir_node_list found = {0};
    map seen = {0};
    for (uint32_t id = (uint32_t)min_i64(regions[0]->first_node, other->first_node);
         id <= owner->id; id++) {
        const ir_node *node = s->g->nodes.items[id];
        bool is_inside = node == owner || build_encloses(regions[0], node->region) ||
                         build_encloses(other, node->region);
        for (int i = 0; is_inside && i < node->input_count; i++) {
            const ir_node *input = node->inputs[i];
            if (grad_wants(s, input) && !map_get_pointer(&seen, input)) {
                map_put_pointer(s->arena, &seen, input, input);
                VEC_PUSH(s->arena, &found, input);
            }
        }
    }
    return found;
}

const ir_node *region_watch(region_copy *copy, const ir_node *node, const ir_node *value)
{
    value = ir_watch(copy->s->g, value);
    map_put_pointer(copy->s->arena, &copy->stand_ins, node, value);
    VEC_PUSH(copy->s->arena, &copy->variables, value);
    return value;
}

const ir_node *region_check_repeatable(ir_rewriter *r, const ir_node *node,
                                       const ir_node *const *inputs)
{
    (void)inputs;
    const ir_callee *callee = node->op == IR_CALL ? node->call.callee : NULL;
    if (callee && !strcmp(callee->domain, BUILTIN_DOMAIN) && !strcmp(callee->name, "seed"))
        return ir_fail(r->g, WEIR_UNSUPPORTED,
                       "a branch or loop that draws unseeded random numbers has no gradient");
    return NULL;
}

void grad_branch(sweep *s, const ir_node *branch)
{
    ir_graph *g = s->g;
    int count = build_result_count(branch);
    const ir_node **seeds = grad_of_results(s, branch), **gradients[2];
    ir_node_list captures = grad_captures(s, branch);
    const ir_region *regions[2];
    for (int side = 0; side < 2; side++) {
        regions[side] = ir_begin_branch(g);
        region_copy copy = {.s = s};
        for (size_t i = 0; i < captures.count; i++)
            region_watch(&copy, captures.items[i], captures.items[i]);
        const ir_node **values =
            ARENA_COPY(s->arena, const ir_node *, branch->inputs + 1 + (side ? count : 0), count);
        ir_replay(g, branch->control.regions[side],
                  (ir_replay_plan){&copy.stand_ins, .visit = region_check_repeatable}, values,
                  count);

        gradients[side] = ARENA_ARRAY(s->arena, const ir_node *, captures.count);
        grad_sweep(g, values, seeds, (size_t)count, copy.variables.items, captures.count,
                   gradients[side]);
        for (size_t i = 0; i < captures.count; i++)
            gradients[side][i] = grad_or_zeros(g, gradients[side][i], captures.items[i]);
        ir_end_branch(g);
    }
    const ir_node **results = ARENA_ARRAY(s->arena, const ir_node *, captures.count);
    ir_if(g, branch->inputs[0], regions[1], gradients[1], regions[0], gradients[0],
          (int)captures.count, results);
    for (size_t i = 0; i < captures.count; i++)
        grad_add(s, captures.items[i], results[i]);
}
