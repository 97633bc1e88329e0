/* A reduction as a loop inside a kernel: across lanes if the caller has not taken them. */
#include "codegen/cpu/loops.h"

#include "codegen/math.h"
#include "codegen/total.h"

typedef struct {
    const ir_node *node;
    running_total total;
    bool owns_lanes;
} reduction;

static void accumulate(cpu_kernel *c, const ir_position *at, void *context)
{
    const reduction *r = context;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    ir_op combine = r->node->reduce.combine;
    kir_value element = lower_value_at(l, r->node->inputs[0], at);
    if (r->owns_lanes && c->meanwhile)
        c->meanwhile(c, at, NULL);
    if (r->owns_lanes && l->lanes.mask)
        element = kir_select(k, l->lanes.mask, element,
                             math_identity(k, combine, kir_type_of(k, element)));
    total_add(k, &r->total, element);
}

kir_value cpu_reduce(lowering *l, const ir_node *node, const ir_position *at)
{
    cpu_kernel *c = (cpu_kernel *)l;
    kir_builder *k = &l->k;
    const ir_node *x = node->inputs[0];
    ir_op combine = node->reduce.combine;

    loop_nest nest = {.node = x};
    for (int axis = 0, kept = 0; axis < x->rank; axis++)
        nest.axes[axis] = node->reduce.axes >> axis & 1 ? NULL : at->axes[kept++];
    bool is_varying = lower_position_is_varying(l, node, at);
    cpu_plan_nest(c, &nest, !is_varying);

    reduction r = {.node = node, .owns_lanes = nest.first_merged < x->rank};
    int lanes = r.owns_lanes ? nest.lanes : is_varying ? l->lanes.count : 1;
    weir_dtype dtype = math_register_dtype(x->dtype);
    double terms = r.owns_lanes ? 1.0 / lanes : 1;
    for (int axis = 0; axis < x->rank; axis++)
        terms *= nest.axes[axis] ? 1 : (double)x->dims[axis]->high;
    r.total = total_begin(k, combine, kir_vector(dtype, lanes), terms);

    cpu_run_nest(c, &nest, accumulate, &r);
    kir_value total = total_get(k, &r.total);
    if (r.owns_lanes)
        total = lower_across_lanes(l, combine, total);
    return math_cast(k, dtype, node->dtype, total);
}
