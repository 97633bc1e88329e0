/* Random steps whose work or sizes depend on values: bind, if and loop. */
#include "tests/ir/random_builder.h"

enum { MOST_DEPTH = 2, MOST_TRIPS = 4 };

/* A size in [0, most] that only the run knows. */
static const expr *bind_count(builder *b, int64_t most)
{
    const expr *size = ir_size(b->g, most);
    const ir_node *mask = new_leaf(b, WEIR_BOOL, 1, &size, (filling){0}, 0).node;
    const ir_node *count = ir_reduce(b->g, ir_cast(b->g, mask, WEIR_I32), IR_ADD, 1);
    const expr *symbol = ir_bind(b->g, count, 0, most);
    note_range(b, symbol, 0, most);
    return symbol;
}

sample step_bind(builder *b, sample x)
{
    if (!x.node->rank)
        return x;
    int axis = (int)draw(b, 0, x.node->rank - 1);
    const expr *size = x.node->dims[axis];
    const expr *count =
        expr_min(b->g->exprs, size, bind_count(b, min_i64(most_of(b, size), 70) + 1));
    return moved(x, nn_slice_axis(b->g, x.node, axis, ir_size(b->g, 0), count, 1));
}

/* ---- If ----------------------------------------------------------------------------------- */

static const ir_node *draw_condition(builder *b, sample x)
{
    if (x.node->rank && chance(b, 30)) {
        const expr *size = x.node->dims[draw(b, 0, x.node->rank - 1)];
        return nn_with_scalar(b->g, IR_LT, nn_size_value(b->g, WEIR_I64, size), 4);
    }
    return new_leaf(b, WEIR_BOOL, 0, NULL, (filling){0}, 5).node;
}

static sample branch_on(builder *b, sample x, bool keeps_dims)
{
    if (b->depth == MOST_DEPTH)
        return x;
    ir_graph *g = b->g;
    const ir_node *condition = draw_condition(b, x), *values[2][2], *results[2];
    const ir_region *branches[2];
    sample either = x;
    size_t visible = b->pool.count;
    b->depth++;
    for (int side = 0; side < 2; side++) {
        branches[side] = ir_begin_branch(g);
        sample y = chance(b, 85) ? steps_in_place(b, x, 2) : x;
        sample other = draw_partner(b, x, false);
        if (!keeps_dims && chance(b, 60))
            y = chance(b, 25) ? step_bind(b, y) : step_slice(b, y);
        values[side][0] = y.node;
        values[side][1] = other.node;
        either = merged(merged(either, y, NULL), other, NULL);
        ir_end_branch(g);
        b->pool.count = visible;
    }
    b->depth--;

    int count = (int)draw(b, 1, 2);
    ir_if(g, condition, branches[1], values[1], branches[0], values[0], count, results);
    for (int axis = 0; axis < x.node->rank && !ir_failed(g); axis++)
        note_range(b, results[0]->dims[axis], 0, most_of(b, x.node->dims[axis]));
    if (count == 2)
        VEC_PUSH(g->shared, &b->pool, moved(either, results[1]));
    return moved(either, results[0]);
}

sample step_if_in_place(builder *b, sample x)
{
    return branch_on(b, x, true);
}

sample step_if(builder *b, sample x)
{
    return branch_on(b, x, false);
}

/* ---- Loop --------------------------------------------------------------------------------- */

static const expr *draw_trip_count(builder *b)
{
    if (chance(b, 20))
        return bind_count(b, MOST_TRIPS);
    if (chance(b, 50))
        return ir_size(b->g, draw(b, 0, MOST_TRIPS));
    return expr_min(b->g->exprs, draw_old_dim(b, MOST_ELEMENTS), ir_size(b->g, MOST_TRIPS));
}

/* The next carried value, shrunk to within the estimates that were assumed of this one, so that
 * they hold for any number of iterations. */
static sample iterate(builder *b, sample carried, const expr *iteration)
{
    sample y = steps_in_place(b, carried, 2);
    weir_dtype dtype = y.node->dtype;
    if (takes_arithmetic(y) && chance(b, 50))
        y = combine(b, IR_SUB, y, (sample){nn_size_value(b->g, dtype, iteration), MOST_TRIPS, 0});
    if (!is_bounded(y))
        return y;
    y = confine(b, y, fmin(carried.bound, y.bound * carried.error / 2 / y.error));
    return moved(carried, y.node);
}

/* Whether to go on after this iteration, by a table that the run is given. */
static const ir_node *draw_continuation(builder *b, const expr *iteration)
{
    const expr *size = ir_size(b->g, MOST_TRIPS);
    const ir_node *table = new_leaf(b, WEIR_I8, 1, &size, (filling){0}, 0).node;
    return nn_with_scalar(b->g, IR_LT, nn_pick(b->g, table, 0, iteration), 4);
}

typedef enum { LOOP_CARRIES, LOOP_STACKS, LOOP_GROWS } loop_kind;

static sample loop_over(builder *b, sample x, loop_kind kind)
{
    if (b->depth == MOST_DEPTH)
        return x;
    ir_graph *g = b->g;
    const expr *trip_count = draw_trip_count(b);
    bool conditional = chance(b, 35);
    const ir_node *start = ir_scalar(g, WEIR_BOOL, 1), *values[3], *results[3];
    if (conditional && chance(b, 30))
        start = draw_condition(b, x);
    if (is_bounded(x))
        x = (sample){x.node, fmax(x.bound, 2), fmax(x.error, 64 * dtype_epsilon(x.node->dtype))};

    size_t visible = b->pool.count;
    b->depth++;
    const expr *iteration = ir_begin_loop(g)->iteration;
    if (conditional)
        ir_carry(g, start, 0);
    const ir_node *carried = ir_carry(g, x.node, 0);
    int count = 0, axis = kind == LOOP_GROWS ? (int)draw(b, 0, x.node->rank - 1) : 0;
    const ir_node *history = kind == LOOP_GROWS ? ir_carry(g, x.node, 1u << axis) : NULL;

    if (conditional)
        values[count++] = draw_continuation(b, iteration);
    const ir_node *next = values[count++] = iterate(b, moved(x, carried), iteration).node;
    if (kind == LOOP_GROWS)
        values[count++] = ir_concat(g, (const ir_node *[]){history, next}, 2, axis);
    if (kind == LOOP_STACKS)
        values[count++] = chance(b, 70) ? next : carried;
    ir_end_loop(g, trip_count, conditional, values, kind == LOOP_STACKS, results);
    b->depth--;
    b->pool.count = visible;

    if (kind != LOOP_CARRIES && !ir_failed(g)) {
        int64_t most =
            kind == LOOP_GROWS ? (MOST_TRIPS + 1) * most_of(b, x.node->dims[axis]) : MOST_TRIPS;
        note_range(b, results[count - 1]->dims[axis], 0, most);
        if (chance(b, 50))
            VEC_PUSH(g->shared, &b->pool, moved(x, results[count - 2]));
    }
    return moved(x, results[count - 1]);
}

sample step_loop_in_place(builder *b, sample x)
{
    return loop_over(b, x, LOOP_CARRIES);
}

sample step_loop(builder *b, sample x)
{
    if (most_elements(b, x.node, ~0u) * MOST_TRIPS > MOST_ELEMENTS || x.node->rank > 5)
        return loop_over(b, x, LOOP_CARRIES);
    return loop_over(b, x, x.node->rank && chance(b, 40) ? LOOP_GROWS : LOOP_STACKS);
}
