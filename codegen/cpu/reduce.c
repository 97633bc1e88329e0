/* A reduction as a loop inside a kernel: across lanes if the caller has not taken them. */
#include "codegen/cpu/loops.h"

#include "codegen/math.h"

typedef struct {
    const ir_node *node;
    kir_value best, place; /* variables; `place` is an argreduce's */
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
    weir_dtype dtype = math_register_dtype(r->node->dtype);
    kir_set(k, r->best, math_binary(k, combine, dtype, kir_get(k, r->best), element));
}

static kir_value is_nan(kir_builder *k, kir_value x)
{
    return kir_not(k, kir_binary(k, IR_EQ, x, x));
}

static void compete(cpu_kernel *c, const ir_position *at, void *context)
{
    const reduction *r = context;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const ir_node *x = r->node->inputs[0];
    kir_value element = lower_value_at(l, x, at), best = kir_get(k, r->best);

    bool is_max = r->node->along.combine == IR_MAX, last = r->node->along.last;
    kir_value wins = math_binary(k, last ? IR_LE : IR_LT, math_register_dtype(x->dtype),
                                 is_max ? best : element, is_max ? element : best);
    if (dtype_is_float(x->dtype)) {
        kir_value nan_wins = is_nan(k, element);
        if (!last)
            nan_wins = kir_binary(k, IR_AND, nan_wins, kir_not(k, is_nan(k, best)));
        wins = kir_binary(k, IR_OR, wins, nan_wins);
    }
    kir_value index = lower_index(l, at->axes[r->node->along.axis]);
    kir_set(k, r->place, kir_select(k, wins, index, kir_get(k, r->place)));
    kir_set(k, r->best, kir_select(k, wins, element, best));
}

kir_value cpu_reduce(lowering *l, const ir_node *node, const ir_position *at)
{
    cpu_kernel *c = (cpu_kernel *)l;
    kir_builder *k = &l->k;
    const ir_node *x = node->inputs[0];
    bool finds_place = node->op == IR_ARGREDUCE;
    uint32_t reduced = finds_place ? 1u << node->along.axis : node->reduce.axes;
    ir_op combine = finds_place ? node->along.combine : node->reduce.combine;

    loop_nest nest = {.node = x};
    for (int axis = 0, kept = 0; axis < x->rank; axis++)
        nest.axes[axis] = reduced >> axis & 1 ? NULL : at->axes[kept++];
    bool is_varying = lower_position_is_varying(l, node, at);
    cpu_plan_nest(c, &nest, !is_varying && !finds_place);

    reduction r = {.node = node, .owns_lanes = nest.first_merged < x->rank};
    int lanes = r.owns_lanes ? nest.lanes : is_varying ? l->lanes.count : 1;
    weir_dtype dtype = math_register_dtype(x->dtype);
    r.best = kir_variable(k, math_identity(k, combine, kir_vector(dtype, lanes)));
    if (finds_place) {
        r.place = kir_variable(k, kir_bits(k, kir_vector(WEIR_I64, lanes), 0));
        cpu_run_nest(c, &nest, compete, &r);
        return kir_get(k, r.place);
    }

    cpu_run_nest(c, &nest, accumulate, &r);
    kir_value total = kir_get(k, r.best);
    if (r.owns_lanes)
        total = lower_across_lanes(l, combine, total);
    return math_cast(k, dtype, node->dtype, total);
}
