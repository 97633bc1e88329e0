/* One result of a reduction, or of a product too thin to tile, as a loop that a team shares. */
#include "codegen/cuda/factors.h"
#include "codegen/cuda/threads.h"
#include "codegen/math.h"
#include "codegen/total.h"
#include "passes/estimate.h"

typedef struct {
    const ir_node *node;
    const ir_position *at;
    running_total total;
    bool owns_lanes;
} reduction;

/* The lanes and threads that have no term contribute nothing, not even a NaN. */
static kir_value where_counted(gpu_kernel *c, const reduction *r, kir_value is_real, kir_value x)
{
    kir_builder *k = &c->l.k;
    kir_value counts = kir_both(k, is_real, r->owns_lanes ? c->l.lanes.mask : KIR_NO_VALUE);
    if (!counts)
        return x;
    return kir_select(k, counts, x, math_identity(k, r->total.combine, kir_type_of(k, x)));
}

static void add_element(gpu_kernel *c, const expr *index, kir_value is_real, void *context)
{
    const reduction *r = context;
    const ir_node *x = r->node->inputs[0];
    uint32_t reduced = r->node->reduce.axes;
    const expr *axes[WEIR_MAX_RANK] = {0};
    for (int axis = 0, kept = 0; axis < x->rank; axis++)
        axes[axis] = reduced >> axis & 1 ? NULL : r->at->axes[kept++];
    ir_position at = gpu_merged_position(c->l.g, x, axes, reduced, index);
    total_add(&c->l.k, &r->total, where_counted(c, r, is_real, lower_value_at(&c->l, x, &at)));
}

static void add_product(gpu_kernel *c, const expr *index, kir_value is_real, void *context)
{
    const reduction *r = context;
    lowering *l = &c->l;
    kir_value values[2];
    for (factor_side side = FACTOR_LEFT; side <= FACTOR_RIGHT; side++) {
        factor f = factor_of(l->g, r->node, side, r->at->axes, index);
        kir_value value = lower_value_where(l, factor_is_real(l, &f), f.node, &f.at);
        values[side] = where_counted(c, r, is_real, value);
    }
    total_add_product(&l->k, &r->total, values[FACTOR_LEFT], values[FACTOR_RIGHT]);
}

kir_value gpu_reduce(lowering *l, const ir_node *node, const ir_position *at)
{
    gpu_kernel *c = (gpu_kernel *)l;
    kir_builder *k = &l->k;
    const expr *extent = terms_per_result(l->g, node);
    ir_op combine = node->op == IR_REDUCE ? node->reduce.combine : IR_ADD;
    bool is_varying = l->lanes.count > 1 && lower_position_is_varying(l, node, at);

    /* Vectors along the terms pay only where neighbouring threads are not neighbouring results. */
    int loop_lanes = 1;
    if (l->lanes.count == 1 && c->has_adjacent_terms)
        loop_lanes = c->is_probe ? c->most_lanes : gpu_lanes_for(l->g, extent, c->most_lanes);
    reduction r = {node, at, .owns_lanes = loop_lanes > 1};
    weir_dtype dtype = math_register_dtype(node->dtype);
    kir_type type = kir_vector(dtype, is_varying ? l->lanes.count : loop_lanes);
    r.total = total_begin(k, combine, type, (double)extent->high / loop_lanes / c->team.size);

    gpu_team_loop(c, extent, loop_lanes, node->op == IR_REDUCE ? add_element : add_product, &r);
    kir_value total = total_get(k, &r.total);
    if (r.owns_lanes)
        total = lower_across_lanes(l, combine, total);
    return math_cast(k, dtype, node->dtype, gpu_across_team(c, combine, total));
}
