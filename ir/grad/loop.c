/* The gradient of a loop: one loop stacks what each iteration was given, and another goes backward.
 *
 * Values whose sizes vary cannot be stacked. Then each backward iteration runs the loop again up to
 * its own, which takes quadratic time. */
#include "ir/grad/regions.h"
#include "ir/position.h"

/* A slice of a value from outside that moves along one axis with the iteration. Its gradients are
 * stacked, since adding each to zeros as large as that value would take quadratic time too. */
typedef struct {
    const ir_node *slice;
    int axis;
    const expr *first;
    int64_t step;
} moving_slice;

typedef struct {
    region_copy copy;
    const ir_node *loop;
    const ir_region *body;
    int carried_count, result_count;
    VEC(moving_slice) slices;
} reversal;

static uint32_t varying_axes(const ir_node *carried)
{
    uint32_t axes = 0;
    for (int axis = 0; axis < carried->rank; axis++)
        axes |= (uint32_t)(carried->dims[axis] != carried->inputs[0]->dims[axis]) << axis;
    return axes;
}

/* ---- Forward again ------------------------------------------------------------------------ */

/* Gives the carried values after `trips` iterations, and then, if `stacks`, each one's history. */
static const ir_node **run_again(const reversal *r, const expr *trips, bool stacks)
{
    sweep *s = r->copy.s;
    ir_graph *g = s->g;
    int count = r->carried_count;
    const ir_node **values = ARENA_ARRAY(s->arena, const ir_node *, 2 * (size_t)count);
    const expr *iteration = ir_begin_loop(g)->iteration;
    map stand_ins = {0};
    for (int i = 0; i < count; i++) {
        const ir_node *carried = r->loop->inputs[i];
        values[i] = r->loop->inputs[count + i];
        values[count + i] = ir_carry(g, carried->inputs[0], varying_axes(carried));
        map_put_pointer(s->arena, &stand_ins, carried, values[count + i]);
    }
    ir_replay(g, r->body, (ir_replay_plan){&stand_ins, iteration, NULL, NULL}, values, count);
    const ir_node **results = ARENA_ARRAY(s->arena, const ir_node *, 2 * (size_t)count);
    ir_end_loop(g, trips, false, values, stacks ? count : 0, results);
    return results;
}

/* NULL if they cannot be stacked. */
static const ir_node **stack_carried_values(const reversal *r)
{
    for (int i = 0; i < r->carried_count; i++)
        if (varying_axes(r->loop->inputs[i]) || r->loop->inputs[i]->rank == WEIR_MAX_RANK)
            return NULL;
    return run_again(r, r->loop->control.iterations_run, true) + r->carried_count;
}

/* ---- Slices that move --------------------------------------------------------------------- */

typedef struct {
    const reversal *r;
    bool is_invariant;
} invariance;

static void note_symbol(void *context, const expr *symbol)
{
    invariance *found = context;
    const build_symbol *known = map_get_pointer(&found->r->copy.s->g->interner->symbols, symbol);
    /* A carried value's varying size is known after the loop too, as its last. */
    found->is_invariant &= !known || (known->definition != found->r->loop &&
                                      !build_encloses(found->r->body, known->scope));
}

static bool is_invariant(const reversal *r, const expr *e)
{
    invariance found = {r, true};
    expr_visit_symbols(r->copy.s->arena, e, note_symbol, &found);
    return found.is_invariant;
}

static bool find_motion(const reversal *r, const ir_node *slice, moving_slice *out_motion)
{
    *out_motion = (moving_slice){.slice = slice};
    for (int axis = 0; axis < slice->rank; axis++) {
        const expr *first = slice->slice.starts[axis], *step;
        if (!is_invariant(r, slice->dims[axis]))
            return false;
        if (is_invariant(r, first))
            continue;
        if (out_motion->step || !expr_is(slice->dims[axis], 1) ||
            !ir_split_linear(r->copy.s->g, first, r->body->iteration, &first, &step) ||
            !expr_is_constant(step) || !is_invariant(r, first))
            return false;
        *out_motion = (moving_slice){slice, axis, first, step->value};
    }
    return out_motion->step && slice->rank < WEIR_MAX_RANK;
}

static const ir_node *watch_moving_slices(ir_rewriter *rewriter, const ir_node *node,
                                          const ir_node *const *inputs)
{
    reversal *r = rewriter->context;
    moving_slice motion;
    if (node->op != IR_SLICE || node->region != r->body ||
        !grad_wants(r->copy.s, node->inputs[0]) || !find_motion(r, node, &motion))
        return region_check_repeatable(rewriter, node, inputs);
    VEC_PUSH(r->copy.s->arena, &r->slices, motion);
    return region_watch(&r->copy, node, ir_copy_node(rewriter, node, node->inputs));
}

static void add_slice_gradient(sweep *s, const moving_slice *motion, const ir_node *stack)
{
    ir_graph *g = s->g;
    const ir_node *slice = motion->slice, *x = slice->inputs[0];
    const ir_node *dx = nn_squeeze(g, nn_reverse(g, stack, 0), 2u << motion->axis);
    dx = nn_move_axis(g, dx, 0, motion->axis);
    for (int axis = 0; axis < x->rank; axis++) {
        bool moves = axis == motion->axis;
        dx = nn_spread(g, dx, axis, moves ? motion->first : slice->slice.starts[axis],
                       moves ? motion->step : slice->slice.steps[axis], x->dims[axis]);
    }
    grad_add(s, x, dx);
}

/* ---- Backward ----------------------------------------------------------------------------- */

/* Builds one iteration again. Returns the gradients of the variables: the carried floats, then the
 * captures, then the moving slices. */
static const ir_node **reverse_iteration(reversal *r, const expr *iteration,
                                         const ir_node **history, ir_node_list captures,
                                         const ir_node **seeds)
{
    sweep *s = r->copy.s;
    ir_graph *g = s->g;
    const ir_node **given = history ? NULL : run_again(r, iteration, false);
    for (int i = 0; i < r->carried_count && !ir_failed(g); i++) {
        const ir_node *value = given ? given[i] : nn_pick(g, history[i], 0, iteration);
        if (dtype_is_float(value->dtype))
            region_watch(&r->copy, r->loop->inputs[i], value);
        else
            map_put_pointer(s->arena, &r->copy.stand_ins, r->loop->inputs[i], value);
    }
    for (size_t i = 0; i < captures.count; i++)
        region_watch(&r->copy, captures.items[i], captures.items[i]);
    for (int i = r->carried_count; i < r->result_count; i++)
        seeds[i] = seeds[i] ? nn_pick(g, seeds[i], 0, iteration) : NULL;

    const ir_node **values =
        ARENA_COPY(s->arena, const ir_node *, r->loop->inputs + r->carried_count, r->result_count);
    ir_replay(g, r->body, (ir_replay_plan){&r->copy.stand_ins, iteration, watch_moving_slices, r},
              values, r->result_count);
    const ir_node_list *variables = &r->copy.variables;
    const ir_node **gradients = ARENA_ARRAY(s->arena, const ir_node *, variables->count);
    grad_sweep(g, values, seeds, (size_t)r->result_count, variables->items, variables->count,
               gradients);
    return gradients;
}

void grad_loop(sweep *s, const ir_node *loop)
{
    ir_graph *g = s->g;
    reversal r = {{.s = s},
                  loop,
                  loop->control.regions[0],
                  loop->control.carried_count,
                  build_result_count(loop),
                  {0}};
    const ir_node **seeds = grad_of_results(s, loop), **history = stack_carried_values(&r);
    ir_node_list captures = grad_captures(s, loop);
    ir_node_list yields = {0}, targets = {0}; /* and whose gradient each is in the end */
    for (int i = 0; i < r.carried_count; i++)
        if (dtype_is_float(loop->inputs[i]->dtype))
            seeds[i] = grad_or_zeros(g, seeds[i], ir_result(g, loop, i));
    const ir_node **zeros = ARENA_ARRAY(s->arena, const ir_node *, captures.count);
    for (size_t i = 0; i < captures.count; i++)
        zeros[i] = ir_full_like(g, captures.items[i], 0);

    const expr *trips = loop->control.iterations_run, *done = ir_begin_loop(g)->iteration;
    for (int i = 0; i < r.carried_count; i++) {
        if (seeds[i]) {
            seeds[i] = ir_carry(g, seeds[i], varying_axes(loop->inputs[i]));
            VEC_PUSH(s->arena, &targets, loop->inputs[i]->inputs[0]);
        }
    }
    const expr *iteration = expr_sub(g->exprs, expr_offset(g->exprs, trips, -1), done);
    const ir_node **gradients = reverse_iteration(&r, iteration, history, captures, seeds);
    size_t floats = targets.count, first_slice = floats + captures.count;
    r.slices.count = 0; /* until it is known which have a gradient */
    for (size_t i = 0; i < r.copy.variables.count && !ir_failed(g); i++) {
        if (i < floats) {
            VEC_PUSH(s->arena, &yields, grad_or_zeros(g, gradients[i], r.copy.variables.items[i]));
        } else if (gradients[i] && i >= first_slice) {
            VEC_PUSH(s->arena, &yields, gradients[i]);
            r.slices.items[r.slices.count++] = r.slices.items[i - first_slice];
        } else if (gradients[i]) {
            VEC_PUSH(s->arena, &yields,
                     ir_binary(g, IR_ADD, ir_carry(g, zeros[i - floats], 0), gradients[i]));
            VEC_PUSH(s->arena, &targets, captures.items[i - floats]);
        }
    }

    const ir_node **results =
        ARENA_ARRAY(s->arena, const ir_node *, targets.count + r.slices.count);
    ir_end_loop(g, trips, false, yields.items, (int)r.slices.count, results);
    for (size_t i = 0; i < targets.count; i++)
        grad_add(s, targets.items[i], results[i]);
    for (size_t i = 0; i < r.slices.count && !ir_failed(g); i++)
        add_slice_gradient(s, &r.slices.items[i], results[targets.count + i]);
}
