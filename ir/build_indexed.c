/* Constructors of the ops that index or combine elements along an axis. */
#include "ir/build.h"

/* `indices`, with the dims of `x` off the axis. */
static const ir_node *align_indices(ir_graph *g, const ir_node *x, const ir_node *indices, int axis,
                                    const char *action)
{
    if (!build_accepts_axis(g, x, axis, action))
        return build_poison(g);
    if ((indices->dtype != WEIR_I32 && indices->dtype != WEIR_I64) || indices->rank != x->rank)
        return BUILD_INVALID(g, "cannot %s %s by %s: the indices must be i32 or i64, of rank %d",
                             action, ir_type_text(g, x), ir_type_text(g, indices), x->rank);
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++)
        dims[i] = (i == axis ? indices : x)->dims[i];
    return build_conform(g, indices, dims, "match up", x);
}

/* The one index in every element, if it is known. */
static const expr *uniform_index(ir_graph *g, const ir_node *indices)
{
    const ir_node *source = ir_storage(indices);
    if (source->op == IR_BROADCAST)
        source = source->inputs[0];
    const expr *const *values = build_known_shape(g, source);
    int64_t count = values ? build_fixed_count(source) : 0;
    for (int64_t i = 1; i < count; i++)
        if (values[i] != values[0])
            return NULL;
    return count ? values[0] : NULL;
}

/* gather(x, splat(i)) => broadcast(slice(x, i)). An index that must be out of range stays in its
 * gather, which fails only if it runs. */
static const ir_node *gather_one_index(ir_graph *g, const ir_node *x, const ir_node *indices,
                                       int axis)
{
    expr_pool *p = g->exprs;
    const expr *index = uniform_index(g, indices), *size = x->dims[axis];
    if (!index)
        return NULL;
    const expr *start = expr_if_negative(p, index, expr_add(p, index, size), index);
    const expr *needed = expr_max(p, expr_offset(p, index, 1), expr_scale(p, index, -1));
    const expr *beyond = expr_offset(p, size, 1);
    if (expr_take_overflow(p) || expr_proves_at_most(p, beyond, needed))
        return NULL;
    if (!expr_proves_at_most(p, needed, size)) {
        if (indices->dims[axis]->low < 1)
            return NULL;
        buffer text = {.arena = g->arena};
        expr_print(&text, index);
        ir_require(g, IR_AT_MOST, needed, size,
                   "index %s is out of range for axis %d of %s, whose size is {b}",
                   buffer_text(&text), axis, ir_type_text(g, x));
    }

    const expr *starts[WEIR_MAX_RANK], *sizes[WEIR_MAX_RANK];
    int64_t steps[WEIR_MAX_RANK];
    for (int i = 0; i < x->rank; i++) {
        starts[i] = i == axis ? start : ir_size(g, 0);
        sizes[i] = i == axis ? ir_size(g, 1) : x->dims[i];
        steps[i] = 1;
    }
    return ir_broadcast(g, ir_slice(g, x, starts, sizes, steps), x->rank, indices->dims);
}

const ir_node *ir_gather(ir_graph *g, const ir_node *x, const ir_node *indices, int axis)
{
    const ir_node *inputs[] = {x, indices};
    if (!build_accepts(g, inputs, 2))
        return build_poison(g);
    inputs[1] = align_indices(g, x, indices, axis, "gather from");
    if (ir_failed(g))
        return build_poison(g);
    const ir_node *slice = gather_one_index(g, x, inputs[1], axis);
    if (slice)
        return slice;
    return build_node(g, (ir_node){.op = IR_GATHER,
                                   .dtype = x->dtype,
                                   .rank = x->rank,
                                   .dims = inputs[1]->dims,
                                   .input_count = 2,
                                   .inputs = inputs,
                                   .axis = axis});
}

static bool accepts_combiner(ir_graph *g, const ir_node *x, ir_op combine, const char *action)
{
    bool orders = combine == IR_MIN || combine == IR_MAX;
    if (!orders && combine != IR_ADD && combine != IR_MUL)
        BUILD_INVALID(g, "can only %s with add, mul, min or max", action);
    else if (dtype_is_narrow(x->dtype))
        BUILD_INVALID(g, "cannot %s %s: cast it to a wider type first", action, ir_type_text(g, x));
    else if (!orders && x->dtype == WEIR_BOOL)
        BUILD_INVALID(g, "cannot %s %s with %s: it takes integers or floats", action,
                      ir_type_text(g, x), ir_op_name(combine));
    return !ir_failed(g);
}

const ir_node *ir_scatter(ir_graph *g, const ir_node *x, const ir_node *indices,
                          const ir_node *updates, int axis, ir_op combine)
{
    const ir_node *inputs[] = {x, indices, updates};
    if (!build_accepts(g, inputs, 3) ||
        (combine != IR_COPY && !accepts_combiner(g, x, combine, "scatter into")))
        return build_poison(g);
    if (updates->dtype != x->dtype || updates->rank != x->rank)
        return BUILD_INVALID(g, "cannot scatter %s into %s: their element types or ranks differ",
                             ir_type_text(g, updates), ir_type_text(g, x));
    inputs[1] = align_indices(g, x, indices, axis, "scatter into");
    inputs[2] = build_conform(g, updates, inputs[1]->dims, "scatter with indices and updates of",
                              inputs[1]);
    if (!ir_failed(g) && expr_is(inputs[1]->dims[axis], 0))
        return x;
    return build_node(g, (ir_node){.op = IR_SCATTER,
                                   .dtype = x->dtype,
                                   .rank = x->rank,
                                   .dims = x->dims,
                                   .input_count = 3,
                                   .inputs = inputs,
                                   .along = {combine, axis, false}});
}

/* Returns the rank that is left. */
static int drop_axes(const ir_node *x, uint32_t axes, const expr **out_dims)
{
    int rank = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (!(axes >> axis & 1))
            out_dims[rank++] = x->dims[axis];
    return rank;
}

const ir_node *ir_reduce(ir_graph *g, const ir_node *x, ir_op combine, uint32_t axes)
{
    if (!build_accepts(g, &x, 1) || !accepts_combiner(g, x, combine, "reduce") ||
        (axes && !build_accepts_axis(g, x, 31 - __builtin_clz(axes), "reduce")))
        return build_poison(g);
    const expr *dims[WEIR_MAX_RANK];
    int rank = drop_axes(x, axes, dims);
    bool combines = false;
    for (int axis = 0; axis < x->rank; axis++)
        combines |= (axes >> axis & 1) && !expr_is(x->dims[axis], 1);
    if (!combines)
        return ir_reshape(g, x, rank, dims);
    return build_node(g, (ir_node){.op = IR_REDUCE,
                                   .dtype = x->dtype,
                                   .rank = rank,
                                   .dims = dims,
                                   .input_count = 1,
                                   .inputs = &x,
                                   .reduce = {combine, axes}});
}

const ir_node *ir_argreduce(ir_graph *g, const ir_node *x, ir_op combine, int axis, bool last)
{
    if (!build_accepts(g, &x, 1) || !build_accepts_axis(g, x, axis, "search"))
        return build_poison(g);
    if (combine != IR_MIN && combine != IR_MAX)
        return BUILD_INVALID(g, "can only search for the place of a min or max");
    const expr *dims[WEIR_MAX_RANK];
    int rank = drop_axes(x, 1u << axis, dims);
    return build_node(g, (ir_node){.op = IR_ARGREDUCE,
                                   .dtype = WEIR_I64,
                                   .rank = rank,
                                   .dims = dims,
                                   .input_count = 1,
                                   .inputs = &x,
                                   .along = {combine, axis, last}});
}

const ir_node *ir_cumulate(ir_graph *g, const ir_node *x, ir_op combine, int axis)
{
    if (!build_accepts(g, &x, 1) || !accepts_combiner(g, x, combine, "accumulate") ||
        !build_accepts_axis(g, x, axis, "accumulate"))
        return build_poison(g);
    if (x->dims[axis]->high <= 1)
        return x;
    return build_node(g, (ir_node){.op = IR_CUMULATE,
                                   .dtype = x->dtype,
                                   .rank = x->rank,
                                   .dims = x->dims,
                                   .input_count = 1,
                                   .inputs = &x,
                                   .along = {combine, axis, false}});
}
