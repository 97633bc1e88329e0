/* Copies the live part of a graph through the constructors, one region at a time.
 *
 * A region is copied when its owner is reached. Whatever decides whether it runs is known by then,
 * so a branch that fixed sizes rule out is never checked against those sizes. */
#include "ir/rewrite.h"

#include "ir/build.h"
#include "ir/schedule.h"

#include <assert.h>

/* A node, or else a check. */
typedef struct {
    const ir_node *node;
    const ir_check *check;
} step;

typedef VEC(step) step_list;

typedef struct {
    ir_rewriter public;
    ir_visitor *visit;
    bool keeps_symbols;
    arena *scratch;
    /* A replay copies only the nodes and regions from these on, and shares those outside. */
    uint32_t first_node, first_region;
    const ir_node **mapped; /* see slot_of */
    step_list *steps;       /* see steps_of */
    const map *stand_ins;
    map replacements; /* source symbol -> expression */
    map mapped_exprs;
} copier;

static step_list *steps_of(const copier *c, const ir_region *region)
{
    return &c->steps[region ? region->id + 1 - c->first_region : 0];
}

static const ir_node **slot_of(const copier *c, const ir_node *node)
{
    return &c->mapped[node->id - c->first_node];
}

const ir_node *ir_mapped(const ir_rewriter *r, const ir_node *node)
{
    const copier *c = (const copier *)r;
    const ir_node *copy = node->id >= c->first_node ? *slot_of(c, node) : NULL;
    if (copy || !c->stand_ins)
        return copy;
    copy = map_get_pointer(c->stand_ins, node);
    return copy ? copy : node;
}

const expr *ir_mapped_expr(ir_rewriter *r, const expr *e)
{
    copier *c = (copier *)r;
    if (!c->replacements.count || expr_is_constant(e))
        return e;
    const expr *result = map_get_pointer(&c->mapped_exprs, e);
    if (!result) {
        result = expr_substitute(r->g->exprs, e, &c->replacements);
        map_put_pointer(c->scratch, &c->mapped_exprs, e, result);
    }
    return result;
}

static void replace(copier *c, const expr *symbol, const expr *value)
{
    if (symbol != value)
        map_put_pointer(c->scratch, &c->replacements, symbol, value);
}

/* ---- One node ----------------------------------------------------------------------------- */

static const ir_node *rebuild_leaf(ir_graph *g, const ir_node *like)
{
    if (like->op == IR_INPUT)
        return like;
    if (like->op == IR_IOTA)
        return ir_iota(g, like->dims[0]);
    int64_t sizes[WEIR_MAX_RANK];
    for (int axis = 0; axis < like->rank; axis++)
        sizes[axis] = like->dims[axis]->value;
    return like->op == IR_DIMS ? ir_dims(g, like->dtype, like->rank, sizes, like->values)
                               : ir_const_borrowed(g, like->dtype, like->rank, sizes, like->data);
}

static const ir_node *rebuild_anchor(ir_graph *g, const ir_node *like, const ir_node *const *x)
{
    const expr *columns = like->dims[like->rank - 1];
    if (like->product.codes.bits)
        return ir_matmul_coded(g, x[0], x[1], columns, like->product.codes);
    if (like->product.widens) {
        columns = like->product.panel ? columns : NULL;
        return like->op == IR_MATMUL ? ir_matmul_widening(g, x[0], x[1], columns)
                                     : ir_conv_widening(g, x[0], x[1], like->product.axes,
                                                        like->product.groups, columns);
    }
    if (like->op == IR_MATMUL)
        return like->product.panel ? ir_matmul_packed(g, x[0], x[1], columns)
                                   : ir_matmul(g, x[0], x[1]);
    return like->product.panel
               ? ir_conv_packed(g, x[0], x[1], like->product.axes, like->product.groups, columns)
               : ir_conv(g, x[0], x[1], like->product.axes, like->product.groups);
}

const ir_node *ir_rebuild(ir_graph *g, const ir_node *like, const ir_node *const *inputs)
{
    const ir_node *const *x = inputs;
    ir_op op = like->op;
    if (!build_accepts(g, inputs, like->input_count))
        return build_poison(g);
    bool per_axis = op == IR_TRANSPOSE || op == IR_SLICE || op == IR_PAD || op == IR_CONV;
    if (ir_op_family(op) == IR_STRUCTURE || (per_axis && x[0]->rank != like->rank))
        return ir_fail(g, WEIR_INTERNAL, "cannot rebuild %s on other inputs", ir_op_name(op));

    switch (op) {
    case IR_SELECT:
        return ir_select(g, x[0], x[1], x[2]);
    case IR_CAST:
        return ir_cast(g, x[0], like->dtype);
    case IR_BITCAST:
        return ir_bitcast(g, x[0], like->dtype);
    case IR_COPY:
        return ir_copy(g, x[0]);
    case IR_RESHAPE:
        return ir_reshape(g, x[0], like->rank, like->dims);
    case IR_TRANSPOSE:
        return ir_transpose(g, x[0], like->perm);
    case IR_BROADCAST:
        return ir_broadcast(g, x[0], like->rank, like->dims);
    case IR_SLICE:
        return ir_slice(g, x[0], like->slice.starts, like->dims, like->slice.steps);
    case IR_WINDOW:
        return ir_window(g, x[0], like->window.axis, like->dims[like->rank - 1]->value,
                         like->window.stride, like->window.dilation);
    case IR_PAD:
        return ir_pad(g, x[0], x[1], like->pad.low, like->pad.high);
    case IR_CONCAT:
        return ir_concat(g, x, like->input_count, like->axis);
    case IR_GATHER:
        return ir_gather(g, x[0], x[1], like->axis);
    case IR_SCATTER:
        return ir_scatter(g, x[0], x[1], x[2], like->along.axis, like->along.combine);
    case IR_REDUCE:
        return ir_reduce(g, x[0], like->reduce.combine, like->reduce.axes);
    case IR_ARGREDUCE:
        return ir_argreduce(g, x[0], like->along.combine, like->along.axis, like->along.last);
    case IR_CUMULATE:
        return ir_cumulate(g, x[0], like->along.combine, like->along.axis);
    case IR_MATMUL:
    case IR_CONV:
        return like->input_count == 3 ? ir_conv_transformed(g, rebuild_anchor(g, like, x), x[2])
                                      : rebuild_anchor(g, like, x);
    default:
        if (ir_op_family(op) == IR_LEAF)
            return rebuild_leaf(g, like);
        return like->input_count == 1 ? ir_unary(g, op, x[0]) : ir_binary(g, op, x[0], x[1]);
    }
}

static const expr *const *mapped_exprs(copier *c, const expr *const *list, int64_t count)
{
    if (!c->replacements.count)
        return list;
    const expr **mapped = ARENA_ARRAY(c->scratch, const expr *, count);
    for (int64_t i = 0; i < count; i++)
        mapped[i] = ir_mapped_expr(&c->public, list[i]);
    return mapped;
}

static const ir_node **mapped_nodes(copier *c, const ir_node *const *nodes, int count)
{
    const ir_node **mapped = ARENA_ARRAY(c->scratch, const ir_node *, count);
    for (int i = 0; i < count; i++)
        mapped[i] = ir_mapped(&c->public, nodes[i]);
    return mapped;
}

const ir_node *ir_copy_node(ir_rewriter *r, const ir_node *node, const ir_node *const *inputs)
{
    copier *c = (copier *)r;
    ir_node like = *node;
    ir_conv_axis axes[IR_MAX_SPATIAL];
    like.dims = mapped_exprs(c, node->dims, node->rank);
    switch (node->op) {
    case IR_DIMS:
        like.values = mapped_exprs(c, node->values, build_fixed_count(node));
        break;
    case IR_SLICE:
        like.slice.starts = mapped_exprs(c, node->slice.starts, node->rank);
        break;
    case IR_PAD:
        like.pad.low = mapped_exprs(c, node->pad.low, node->rank);
        like.pad.high = mapped_exprs(c, node->pad.high, node->rank);
        break;
    case IR_CONV:
        like.product.axes = axes;
        for (int i = 0; i < node->rank - 2; i++) {
            axes[i] = node->product.axes[i];
            axes[i].low = ir_mapped_expr(r, axes[i].low);
            axes[i].high = ir_mapped_expr(r, axes[i].high);
        }
        break;
    case IR_INPUT:
        return ir_input(r->g, node->name, node->dtype, node->rank, like.dims);
    default:
        break;
    }
    return ir_rebuild(r->g, &like, inputs);
}

static const ir_node *visit_node(copier *c, const ir_node *node)
{
    ir_graph *g = c->public.g;
    const ir_node *const *inputs = mapped_nodes(c, node->inputs, node->input_count);
    const ir_node *result = NULL;
    if (c->visit && node->op != IR_INPUT)
        result = c->visit(&c->public, node, inputs);
    if (!result)
        result = ir_copy_node(&c->public, node, inputs);
    if (!c->keeps_symbols || !build_accepts(g, &result, 1))
        return result;
    if (result->dtype != node->dtype || result->rank != node->rank)
        return ir_fail(g, WEIR_INTERNAL, "a pass turned %s of %s into %s", ir_op_name(node->op),
                       ir_type_text(g, node), ir_type_text(g, result));
    /* Sizes can be equal and yet reach different forms by different routes. */
    return build_conform(g, result, node->dims, "equate", node);
}

/* ---- Structure ---------------------------------------------------------------------------- */

static void copy_region(copier *c, const ir_region *region);

static const ir_node *const *results_of(const copier *c, const ir_node *owner)
{
    return &c->public.source->nodes.items[owner->id + 1];
}

/* Gives each symbol that `owner` defines among the dims of `node` its counterpart in `copy`. */
static void replace_dims(copier *c, const ir_node *owner, const ir_node *node, const ir_node *copy)
{
    for (int axis = 0; axis < node->rank && !ir_failed(c->public.g); axis++)
        if (ir_symbol_definition(c->public.source, node->dims[axis]) == owner)
            replace(c, node->dims[axis], copy->dims[axis]);
}

static void copy_bind(copier *c, const ir_node *bind)
{
    ir_graph *g = c->public.g;
    const ir_node *value = ir_mapped(&c->public, bind->inputs[0]);
    const expr *symbol = bind->symbol;
    if (c->keeps_symbols)
        *slot_of(c, bind) = ir_symbol_definition(g, build_bind(g, value, symbol));
    else
        replace(c, symbol, ir_bind(g, value, symbol->low, symbol->high));
    if (!*slot_of(c, bind))
        *slot_of(c, bind) = value;
}

static void copy_call(copier *c, const ir_node *call)
{
    int count = call->call.result_count;
    const ir_node *const *inputs = mapped_nodes(c, call->inputs, call->input_count);
    if (c->visit && count == 1 && (slot_of(c, call)[1] = c->visit(&c->public, call, inputs)))
        return;
    ir_type *types = ARENA_ARRAY(c->scratch, ir_type, count);
    for (int i = 0; i < count; i++) {
        const ir_node *result = results_of(c, call)[i];
        types[i] =
            (ir_type){result->dtype, result->rank, mapped_exprs(c, result->dims, result->rank)};
    }
    ir_call(c->public.g, call->call.callee, inputs, call->input_count, types, count,
            slot_of(c, call) + 1);
}

static void copy_if(copier *c, const ir_node *node)
{
    ir_graph *g = c->public.g;
    const ir_node *condition = ir_mapped(&c->public, node->inputs[0]);
    const ir_node **results = slot_of(c, node) + 1;
    int count = build_result_count(node);
    const ir_node *const *sources[] = {node->inputs + 1, node->inputs + 1 + count};

    if (!c->keeps_symbols && ir_splat_value(condition)) {
        bool taken = !ir_is_splat(condition, 0);
        copy_region(c, node->control.regions[taken]);
        for (int i = 0; i < count; i++)
            results[i] = ir_mapped(&c->public, sources[taken][i]);
    } else {
        const ir_region *regions[2];
        const ir_node *const *values[2];
        for (int side = 1; side >= 0; side--) {
            regions[side] = ir_begin_branch(g);
            copy_region(c, node->control.regions[side]);
            values[side] = mapped_nodes(c, sources[side], count);
            ir_end_branch(g);
        }
        g->origin = node->origin;
        build_if(g, condition, regions, values, count,
                 c->keeps_symbols ? results_of(c, node) : NULL, results);
        *slot_of(c, node) = regions[0]->owner;
    }
    for (int i = 0; i < count; i++)
        replace_dims(c, node, results_of(c, node)[i], results[i]);
}

/* A loop that never runs gives its initial values, and stacks nothing. */
static void skip_loop(copier *c, const ir_node *loop)
{
    ir_graph *g = c->public.g;
    if (loop->control.conditional)
        replace(c, loop->control.iterations_run, ir_size(g, 0));
    for (int i = 0; i < build_result_count(loop); i++) {
        const ir_node *result = results_of(c, loop)[i];
        if (i < loop->control.carried_count) {
            *slot_of(c, result) = ir_mapped(&c->public, loop->inputs[i]->inputs[0]);
            replace_dims(c, loop, result, ir_mapped(&c->public, result));
        } else {
            *slot_of(c, result) = ir_broadcast(g, ir_integer(g, result->dtype, 0), result->rank,
                                               mapped_exprs(c, result->dims, result->rank));
        }
    }
}

static void copy_carried(copier *c, const ir_node *loop, const ir_node *carried)
{
    const ir_node *initial = carried->inputs[0];
    uint32_t varying_axes = 0;
    for (int axis = 0; axis < carried->rank; axis++)
        varying_axes |= (uint32_t)(carried->dims[axis] != initial->dims[axis]) << axis;
    c->public.g->origin = carried->origin;
    *slot_of(c, carried) = build_carry(c->public.g, ir_mapped(&c->public, initial), varying_axes,
                                       c->keeps_symbols ? carried->dims : NULL);
    replace_dims(c, loop, carried, ir_mapped(&c->public, carried));
}

static void copy_loop(copier *c, const ir_node *loop)
{
    ir_graph *g = c->public.g;
    const expr *trip_count = ir_mapped_expr(&c->public, loop->control.trip_count);
    if (!c->keeps_symbols && trip_count->high <= 0) {
        skip_loop(c, loop);
        return;
    }
    const ir_region *body = loop->control.regions[0];
    const ir_region *copy = build_begin_loop(g, c->keeps_symbols ? body->iteration : NULL);
    replace(c, body->iteration, copy->iteration);
    int carried_count = loop->control.carried_count, count = build_result_count(loop);
    for (int i = 0; i < carried_count; i++)
        copy_carried(c, loop, loop->inputs[i]);
    copy_region(c, body);

    g->origin = loop->origin;
    build_end_loop(g, trip_count, loop->control.conditional,
                   mapped_nodes(c, loop->inputs + carried_count, count), count - carried_count,
                   c->keeps_symbols ? loop->control.iterations_run : NULL, slot_of(c, loop) + 1);
    *slot_of(c, loop) = copy->owner;
    if (copy->owner && loop->control.conditional)
        replace(c, loop->control.iterations_run, copy->owner->control.iterations_run);
}

static void copy_step(copier *c, step s)
{
    ir_graph *g = c->public.g;
    assert(s.node || s.check);
    g->origin = s.node ? s.node->origin : s.check->origin;
    if (!s.node) {
        const expr *a = ir_mapped_expr(&c->public, s.check->a);
        const expr *b = ir_mapped_expr(&c->public, s.check->b);
        ir_require(g, s.check->relation, a, b, "%s", s.check->message);
    } else if (s.node->op == IR_BIND) {
        copy_bind(c, s.node);
    } else if (s.node->op == IR_CALL) {
        copy_call(c, s.node);
    } else if (s.node->op == IR_IF) {
        copy_if(c, s.node);
    } else if (s.node->op == IR_LOOP) {
        copy_loop(c, s.node);
    } else if (ir_op_family(s.node->op) != IR_STRUCTURE) {
        *slot_of(c, s.node) = visit_node(c, s.node);
    }
}

static void copy_region(copier *c, const ir_region *region)
{
    const step_list *steps = steps_of(c, region);
    for (size_t i = 0; i < steps->count && !ir_failed(c->public.g); i++)
        copy_step(c, steps->items[i]);
}

/* ---- The order of the copy ---------------------------------------------------------------- */

/* Each check goes as early as its symbols allow, so that its message is the one that is kept, or
 * shown, rather than that of a constructor further on. */
static void order_steps(copier *c, const bool *wanted, size_t node_count, const ir_check *checks,
                        size_t check_count)
{
    const ir_graph *source = c->public.source;
    step_list *followers = ARENA_ARRAY(c->scratch, step_list, node_count);
    for (size_t i = 0; i < check_count; i++) {
        const ir_check *check = &checks[i];
        const ir_node *latest = ir_last_definition(c->scratch, source, check);
        step_list *list =
            latest ? &followers[latest->id - c->first_node] : steps_of(c, check->region);
        VEC_PUSH(c->scratch, list, (step){.check = check});
    }
    for (size_t place = 0; place < node_count; place++) {
        const ir_node *node = source->nodes.items[c->first_node + place];
        if (!wanted[place])
            continue;
        step_list *list = steps_of(c, node->region);
        VEC_PUSH(c->scratch, list, (step){.node = node});
        for (size_t i = 0; i < followers[place].count; i++)
            VEC_PUSH(c->scratch, list, followers[place].items[i]);
    }
}

static const uint32_t *count_uses(arena *a, const ir_graph *g, const bool *live)
{
    uint32_t *uses = ARENA_ARRAY(a, uint32_t, g->nodes.count);
    for (size_t id = 0; id < g->nodes.count; id++)
        for (int i = 0; live[id] && i < g->nodes.items[id]->input_count; i++)
            uses[g->nodes.items[id]->inputs[i]->id]++;
    for (size_t i = 0; i < g->outputs.count; i++)
        uses[g->outputs.items[i].value->id]++;
    return uses;
}

static void replace_input_sizes(copier *c, const map *sizes, const map *symbols)
{
    const ir_graph *source = c->public.source;
    for (size_t i = 0; i < source->inputs.count; i++) {
        const ir_node *input = source->inputs.items[i];
        for (int axis = 0; axis < input->rank; axis++) {
            const int64_t *size = sizes ? map_get_pointer(sizes, input->dims[axis]) : NULL;
            const expr *symbol = symbols ? map_get_pointer(symbols, input->dims[axis]) : NULL;
            if (size || symbol)
                replace(c, input->dims[axis], size ? ir_size(c->public.g, *size) : symbol);
        }
    }
}

static void prepare(copier *c, arena *scratch)
{
    const ir_graph *source = c->public.source;
    c->scratch = scratch;
    c->mapped = ARENA_ARRAY(c->scratch, const ir_node *, source->nodes.count);
    c->steps = ARENA_ARRAY(c->scratch, step_list, source->regions.count + 1);
    const bool *live = ir_find_live(c->scratch, source);
    c->public.uses = count_uses(c->scratch, source, live);
    order_steps(c, live, source->nodes.count, source->checks.items, source->checks.count);
}

static ir_graph *copy_graph(copier *c, const map *sizes, const map *symbols)
{
    const ir_graph *source = c->public.source;
    ir_graph *g = c->public.g;
    if (ir_failed(source)) {
        g->error = status_copy(source->error);
        return g;
    }
    if (source->region) {
        BUILD_INVALID(g, "a branch or loop was begun, but never ended");
        return g;
    }
    g->interner->symbol_count = c->keeps_symbols ? source->interner->symbol_count : 0;
    prepare(c, arena_new(g->arena));
    replace_input_sizes(c, sizes, symbols);

    copy_region(c, NULL);
    g->origin = NULL;
    for (size_t i = 0; i < source->outputs.count; i++) {
        const ir_output *output = &source->outputs.items[i];
        ir_add_output(g, output->name, ir_mapped(&c->public, output->value));
    }
    arena_free(c->scratch);
    return g;
}

ir_graph *ir_rewrite(const ir_graph *source, ir_visitor *visit, void *context)
{
    ir_graph *g = build_graph(source->shared, source->exprs);
    copier c = {.public = {source, g, NULL, context}, .visit = visit, .keeps_symbols = true};
    return copy_graph(&c, NULL, NULL);
}

ir_graph *ir_clone(arena *shared, const ir_graph *source, const map *sizes)
{
    copier c = {.public = {.source = source, .g = ir_graph_new(shared, source->exprs)}};
    return copy_graph(&c, sizes, NULL);
}

ir_graph *ir_clone_renaming(arena *shared, const ir_graph *source, const map *symbols)
{
    copier c = {.public = {.source = source, .g = ir_graph_new(shared, source->exprs)}};
    return copy_graph(&c, NULL, symbols);
}

void ir_replay(ir_graph *g, const ir_region *region, ir_replay_plan plan, const ir_node **values,
               int count)
{
    copier c = {.public = {.source = g, .g = g, .context = plan.context},
                .visit = plan.visit,
                .scratch = arena_new(g->arena),
                .first_node = region->first_node,
                .first_region = region->id,
                .stand_ins = plan.stand_ins};
    size_t node_count = region->owner->id - c.first_node;
    c.mapped = ARENA_ARRAY(c.scratch, const ir_node *, node_count);
    c.steps = ARENA_ARRAY(c.scratch, step_list, region->end_region - region->id + 1);
    bool *wanted = ARENA_ARRAY(c.scratch, bool, node_count);
    for (size_t i = 0; i < node_count; i++)
        wanted[i] = build_encloses(region, g->nodes.items[c.first_node + i]->region);
    VEC(ir_check) checks = {0};
    for (size_t i = region->first_check; i < region->end_check; i++)
        if (build_encloses(region, g->checks.items[i].region))
            VEC_PUSH(c.scratch, &checks, g->checks.items[i]);
    order_steps(&c, wanted, node_count, checks.items, checks.count);

    if (region->iteration)
        replace(&c, region->iteration, plan.iteration);
    for (size_t i = 0; i < region->carried.count; i++) {
        const ir_node *carried = region->carried.items[i];
        replace_dims(&c, region->owner, carried, ir_mapped(&c.public, carried));
    }
    const char *origin = g->origin;
    copy_region(&c, region);
    g->origin = origin;
    for (int i = 0; i < count; i++)
        values[i] = ir_failed(g) ? build_poison(g) : ir_mapped(&c.public, values[i]);
    arena_free(c.scratch);
}

/* ---- Copying parts ------------------------------------------------------------------------ */

ir_rewriter *ir_copier_new(arena *a, const ir_graph *source)
{
    copier *c = ARENA_NEW(a, copier);
    c->public.source = source;
    prepare(c, a);
    return &c->public;
}

void ir_copier_begin(ir_rewriter *r, arena *scratch, ir_graph *g)
{
    copier *c = (copier *)r;
    r->g = g;
    c->scratch = scratch;
    c->replacements = c->mapped_exprs = (map){0};
}

void ir_copier_set(ir_rewriter *r, const ir_node *node, const ir_node *copy)
{
    ((copier *)r)->mapped[node->id] = copy;
}

void ir_copier_replace(ir_rewriter *r, const expr *symbol, const expr *value)
{
    replace((copier *)r, symbol, value);
}

void ir_copier_node(ir_rewriter *r, const ir_node *node)
{
    copy_step((copier *)r, (step){.node = node});
}

void ir_copier_check(ir_rewriter *r, const ir_check *check)
{
    copy_step((copier *)r, (step){.check = check});
}
