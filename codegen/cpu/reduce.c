/* A reduction as a loop inside a kernel: across lanes if the caller has not taken them. */
#include "codegen/cpu/loops.h"

#include "codegen/math.h"

/* Adding small terms to a large total loses them, so a long sum goes in batches of this many. */
enum { BATCH = 256 };

typedef struct {
    const ir_node *node;
    kir_value total;          /* variables */
    kir_value earlier, steps; /* of a long sum: the total of whole batches, and its progress */
    bool owns_lanes;
} reduction;

static void close_batch(kir_builder *k, const reduction *r)
{
    kir_value steps = kir_with(k, IR_ADD, kir_get(k, r->steps), 1);
    kir_set(k, r->steps, steps);
    kir_if(k, kir_with(k, IR_EQ, kir_with(k, IR_AND, steps, BATCH - 1), 0));
    kir_value batch = kir_get(k, r->total);
    kir_set(k, r->earlier, kir_binary(k, IR_ADD, kir_get(k, r->earlier), batch));
    kir_set(k, r->total, math_identity(k, IR_ADD, kir_type_of(k, batch)));
    kir_end(k);
}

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
    weir_dtype dtype = math_register_dtype(r->node->dtype);
    kir_set(k, r->total, math_binary(k, combine, dtype, kir_get(k, r->total), element));
    if (r->steps)
        close_batch(k, r);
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
    r.total = kir_variable(k, math_identity(k, combine, kir_vector(dtype, lanes)));
    double terms = r.owns_lanes ? 1.0 / lanes : 1;
    for (int axis = 0; axis < x->rank; axis++)
        terms *= nest.axes[axis] ? 1 : (double)x->dims[axis]->high;
    if (combine == IR_ADD && dtype_is_float(dtype) && terms > 2 * BATCH) {
        r.earlier = kir_variable(k, kir_get(k, r.total));
        r.steps = kir_variable(k, kir_i64(k, 0));
    }

    cpu_run_nest(c, &nest, accumulate, &r);
    kir_value total = kir_get(k, r.total);
    if (r.earlier)
        total = kir_binary(k, IR_ADD, kir_get(k, r.earlier), total);
    if (r.owns_lanes)
        total = lower_across_lanes(l, combine, total);
    return math_cast(k, dtype, node->dtype, total);
}
