/* The schedule for a map whose last axis is very short, as when an image's colours are put last.
 * Each place along that axis is computed with the lanes along the axis before, and the vectors are
 * then dealt together. */
#include "codegen/cpu/loops.h"

#include "codegen/math.h"

enum { MOST_WAYS = 8, CHUNK_VECTORS = 32 };

bool cpu_can_interleave(const fusion_group *group)
{
    const ir_node *node = group->value;
    if (node->rank < 2 || node != group->target || group_has_member(group, IR_REDUCE))
        return false;
    const expr *ways = node->dims[node->rank - 1];
    return expr_is_constant(ways) && ways->value > 1 && ways->value <= MOST_WAYS;
}

static void deal_vectors(cpu_kernel *c, const expr *index, void *context)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const ir_graph *g = l->g;
    const ir_node *node = l->group->value;
    const expr **axes = context;
    int last = node->rank - 1, ways = (int)node->dims[last]->value, lanes = l->lanes.count;
    kir_value values[MOST_WAYS];
    axes[last - 1] = index;
    for (int way = 0; way < ways; way++) {
        axes[last] = ir_size(g, way);
        ir_position at = ir_position_at(g, node, axes);
        values[way] =
            kir_splat(k, math_to_memory(k, node->dtype, lower_value_at(l, node, &at)), lanes);
    }

    axes[last - 1] = expr_sub(g->exprs, lower_expand(l, index), l->lanes.lane);
    axes[last] = ir_size(g, 0);
    int64_t size = (int64_t)dtype_size(node->dtype);
    kir_value first =
        lower_address(l, lower_buffer(l, node), ir_position_at(g, node, axes).flat, size);
    for (int part = 0; part < ways; part++) {
        int sources[KIR_MOST_PERMUTED];
        uint32_t takers[MOST_WAYS] = {0};
        for (int lane = 0; lane < lanes; lane++) {
            sources[lane] = (part * lanes + lane) / ways;
            takers[(part * lanes + lane) % ways] |= 1u << lane;
        }
        kir_value dealt = KIR_NO_VALUE;
        for (int way = 0; way < ways; way++)
            dealt = kir_blend(k, takers[way], kir_permute(k, values[way], sources), dealt);
        kir_value mask = l->lanes.mask ? kir_permute(k, l->lanes.mask, sources) : KIR_NO_VALUE;
        kir_store(k, kir_offset(k, first, (int64_t)part * lanes * size), dealt, mask);
    }
}

void cpu_schedule_interleave(cpu_kernel *c)
{
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const ir_node *node = l->group->value;
    int line = node->rank - 2;
    int lanes = (int)min_i64(c->target->vector_bytes / (int)sizeof(float), KIR_MOST_PERMUTED);
    const expr *dims[WEIR_MAX_RANK], *axes[WEIR_MAX_RANK];
    for (int axis = 0; axis < line; axis++)
        dims[axis] = node->dims[axis];
    dims[line] = expr_ceil_div(p, node->dims[line], ir_size(l->g, (int64_t)CHUNK_VECTORS * lanes));
    lower_split_index(l, cpu_for_tiles(c, expr_product(p, dims, line + 1)), dims, line + 1, axes);
    cpu_vector_chunk(c, node->dims[line], lanes, axes[line], CHUNK_VECTORS, deal_vectors,
                     (void *)axes);
    kir_end(&l->k);
}
