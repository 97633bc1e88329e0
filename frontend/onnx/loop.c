/* Finds the simplest form in which a loop's body can be built, by trying. */
#include "frontend/onnx/loop.h"

#include "frontend/onnx/layout.h"

enum {
    /* A loop that may fold is unrolled within both of these. One that cannot be built otherwise is
     * unrolled up to SEQUENCE_MOST_LISTED times. */
    MOST_FOLDED_TRIPS = 32,
    MOST_FOLDED_NODES = 4096,
    /* How many iterations a value may take to settle on its rank. */
    MOST_SETTLING_TRIPS = 2,
};

typedef struct slot_form {
    uint32_t varying_axes;
    bool ragged; /* what is appended has no one shape, so the sequence is carried after all */
} slot_form;

/* What must be known before a body is built, but shows only once it has been. The form only grows,
 * and stays with the node, so nested loops do not multiply their tries. */
typedef struct loop_form {
    bool conditional, must_unroll;
    slot_form *slots;
} loop_form;

/* One `loop` node in the making. */
typedef struct builder {
    onnx_loop *loop;
    onnx_node *node;
    loop_form *form;
    int64_t first; /* the number of iterations that were unrolled */
    const expr *mark, *iteration;
    onnx_layout *layouts;
    layout_tensors carried, next; /* the condition, if any; then as the layouts say */
    onnx_value *values;           /* as the body leaves them */
    bool changes_rank;
} builder;

onnx_loop loop_new(onnx_node *node, const onnx_graph *body, size_t carried_count,
                   size_t gathered_count, loop_role role)
{
    size_t count = carried_count + gathered_count;
    onnx_loop loop = {node,
                      body,
                      .count = count,
                      .values = ARENA_ARRAY(node->arena, onnx_value, count),
                      .roles = ARENA_ARRAY(node->arena, loop_role, count),
                      .form = &node->proto->loop_form};
    for (size_t i = carried_count; i < count; i++) {
        loop.values[i].sequence = sequence_empty(node, WEIR_F32);
        loop.roles[i] = role;
    }
    return loop;
}

onnx_value *loop_import_body(const onnx_loop *loop, const onnx_value *inputs, size_t first_output,
                             size_t carried_count, onnx_value *values)
{
    onnx_node *node = loop->node;
    onnx_value *outputs = onnx_import_body(node, loop->body, inputs);
    for (size_t i = 0; i < loop->count; i++) {
        onnx_value output = outputs[first_output + i];
        if (i < carried_count)
            values[i] = output;
        else
            values[i].sequence = sequence_append(node, values[i].sequence,
                                                 onnx_as_tensor(node, output, "a body's output"));
    }
    return outputs;
}

/* ---- As a `loop` node --------------------------------------------------------------------- */

static bool is_carried(const builder *b, size_t slot)
{
    return b->loop->roles[slot] == LOOP_CARRIED || b->form->slots[slot].ragged;
}

static uint32_t varying_axes(const builder *b, size_t slot, const ir_node *initial)
{
    uint32_t axes = b->layouts[slot].kind == LAYOUT_PACKED ? 1 : b->form->slots[slot].varying_axes;
    return axes & nn_axis_range(0, initial->rank);
}

/* What depends on the iteration is settled by fixing the number of iterations. */
static void link_to_extent(const builder *b, const expr *symbol)
{
    const onnx_loop *loop = b->loop;
    import_link(b->node->job, symbol, loop->trip_count, loop->condition);
}

/* Opens the loop, and sets the values to what its body sees. */
static void open_loop(builder *b)
{
    onnx_node *node = b->node;
    ir_graph *g = node->graph;
    const onnx_loop *loop = b->loop;
    layout_tensors initial = {0};
    if (b->form->conditional)
        VEC_PUSH(node->arena, &initial,
                 loop->condition ? loop->condition : ir_scalar(g, WEIR_BOOL, 1));
    for (size_t i = 0; i < loop->count; i++)
        if (is_carried(b, i))
            layout_flatten(node, &b->layouts[i], loop->values[i], &initial);

    b->iteration = ir_begin_loop(g)->iteration;
    link_to_extent(b, b->iteration);
    b->carried = (layout_tensors){0};
    if (b->form->conditional)
        VEC_PUSH(node->arena, &b->carried, ir_carry(g, initial.items[0], 0));
    for (size_t i = 0; i < loop->count; i++) {
        if (!is_carried(b, i)) {
            b->values[i] = (onnx_value){.sequence = sequence_empty(node, WEIR_F32)};
            continue;
        }
        size_t start = b->carried.count, end = start + layout_count(&b->layouts[i]);
        for (size_t j = start; j < end; j++) {
            const ir_node *x = initial.items[j];
            const ir_node *carried = ir_carry(g, x, varying_axes(b, i, x));
            for (int axis = 0; axis < carried->rank; axis++)
                if (carried->dims[axis] != x->dims[axis])
                    link_to_extent(b, carried->dims[axis]);
            VEC_PUSH(node->arena, &b->carried, carried);
        }
        b->values[i] =
            layout_gather(node, &b->layouts[i], start < end ? b->carried.items + start : NULL);
    }
}

/* Each `fit_` adds to `next`, or gives false if it had to make the form grow instead. */

static bool fit_carried(builder *b, size_t slot)
{
    onnx_node *node = b->node;
    onnx_layout *layout = &b->layouts[slot];
    onnx_value value = b->values[slot];
    if (!layout_admits(layout, value)) {
        b->changes_rank = true;
        onnx_needs_size(node, b->iteration,
                        "a value enters the body with %d axes and leaves as %s, so the number of "
                        "iterations must be a small constant",
                        layout->type.rank, ir_type_text(node->graph, value.tensor));
    }
    if (layout_widen(node, layout, value, b->mark) || ir_failed(node->graph))
        return false;
    layout_flatten(node, layout, value, &b->next);
    return true;
}

static bool fit_dims(builder *b)
{
    bool fits = true;
    size_t j = b->form->conditional;
    for (size_t slot = 0; slot < b->loop->count; slot++) {
        size_t end = j + (is_carried(b, slot) ? layout_count(&b->layouts[slot]) : 0);
        for (; j < end && j < b->next.count; j++) {
            const ir_node *before = b->carried.items[j], *after = b->next.items[j];
            for (int axis = 0; axis < before->rank; axis++) {
                if (before->dims[axis] != after->dims[axis] &&
                    before->dims[axis] == before->inputs[0]->dims[axis]) {
                    b->form->slots[slot].varying_axes |= 1u << axis;
                    fits = false;
                }
            }
        }
    }
    return fits;
}

/* The values that the loop's symbols start with. */
static map first_iteration(const builder *b)
{
    ir_graph *g = b->node->graph;
    map first = {0};
    map_put_pointer(b->node->arena, &first, b->iteration, ir_size(g, 0));
    for (size_t i = 0; i < b->carried.count; i++) {
        const ir_node *carried = b->carried.items[i], *initial = carried->inputs[0];
        for (int axis = 0; axis < carried->rank; axis++)
            if (carried->dims[axis] != initial->dims[axis])
                map_put_pointer(b->node->arena, &first, carried->dims[axis], initial->dims[axis]);
    }
    return first;
}

/* Tensors that must share a shape have that of the first, which may be known outside the loop. */
static const ir_node *as_in_first_iteration(const builder *b, const ir_node *x)
{
    ir_graph *g = b->node->graph;
    map first = first_iteration(b);
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        dims[axis] = expr_substitute(g->exprs, x->dims[axis], &first);
    for (int axis = 0; axis < x->rank; axis++)
        if (!layout_is_outer(b->node, b->mark, dims[axis]))
            return x;
    return onnx_with_dims(b->node, x, "a scan output", x->rank, dims);
}

static bool fit_gathered(builder *b, size_t slot, layout_tensors *stacked)
{
    onnx_node *node = b->node;
    onnx_sequence *added = b->values[slot].sequence;
    bool fits = sequence_items(added) && sequence_is_uniform(&added->type);
    const ir_node *x = NULL;
    if (fits)
        x = expr_is(added->length, 1) ? sequence_items(added)[0] : sequence_stack(node, added);
    if (fits && b->loop->roles[slot] == LOOP_STACKED && !ir_failed(node->graph))
        x = as_in_first_iteration(b, x);
    for (int axis = 0; fits && axis < x->rank; axis++)
        fits = layout_is_outer(node, b->mark, x->dims[axis]);
    b->form->slots[slot].ragged = !fits;
    VEC_PUSH(node->arena, stacked, x);
    return fits;
}

/* Opens the loop and imports its body. False if the form was too simple for it. */
static bool try_body(builder *b)
{
    onnx_node *node = b->node;
    ir_graph *g = node->graph;
    const onnx_loop *loop = b->loop;
    open_loop(b);
    if (ir_failed(g))
        return false;
    const ir_node *condition =
        loop->step(loop, expr_offset(g->exprs, b->iteration, b->first), b->values);
    if (ir_failed(g))
        return false;

    bool fits = b->form->conditional || !loop->condition ||
                (ir_is_splat(loop->condition, 1) && ir_is_splat(condition, 1));
    b->next = (layout_tensors){0};
    if (b->form->conditional)
        VEC_PUSH(node->arena, &b->next, condition ? condition : ir_scalar(g, WEIR_BOOL, 1));
    layout_tensors stacked = {0};
    bool same_layouts = true;
    for (size_t i = 0; i < loop->count; i++)
        if (is_carried(b, i))
            same_layouts &= fit_carried(b, i);
    same_layouts = same_layouts && !ir_failed(g) && fit_dims(b);
    for (size_t i = 0; i < loop->count && !ir_failed(g); i++)
        if (!is_carried(b, i))
            same_layouts &= fit_gathered(b, i, &stacked);
    for (size_t i = 0; i < stacked.count; i++)
        VEC_PUSH(node->arena, &b->next, stacked.items[i]);
    b->form->conditional |= !fits;
    return fits && same_layouts;
}

static void close_loop(const builder *b)
{
    onnx_node *node = b->node;
    ir_graph *g = node->graph;
    onnx_loop *loop = b->loop;
    const expr *trips = ir_size(g, INT64_MAX);
    if (loop->trip_count)
        trips =
            expr_max(g->exprs, expr_offset(g->exprs, loop->trip_count, -b->first), ir_size(g, 0));
    else if (!b->form->conditional)
        onnx_invalid(node,
                     "the loop never ends: it has no \"M\", and its condition is always true");
    const ir_node **results = ARENA_ARRAY(node->arena, const ir_node *, b->next.count);
    ir_end_loop(g, trips, b->form->conditional, b->next.items,
                (int)(b->next.count - b->carried.count), results);

    const ir_node **carried = results + b->form->conditional,
                  **stacked = results + b->carried.count;
    for (size_t i = 0; i < loop->count && !ir_failed(g); i++) {
        if (is_carried(b, i)) {
            b->values[i] = layout_gather(node, &b->layouts[i], carried);
            carried += layout_count(&b->layouts[i]);
        } else {
            const ir_node *all = *stacked++;
            all = nn_merge_axes(g, all, 0, expr_is(b->values[i].sequence->length, 1) ? 1 : 2);
            b->values[i].sequence =
                sequence_chain(node, loop->values[i].sequence, sequence_unstack(node, all));
        }
    }
    for (size_t i = 0; i < loop->count && !ir_failed(g); i++)
        loop->values[i] = b->values[i];
}

/* Builds the iterations from `b->first` on. A failure leaves the loop's values as they were. */
static void build(builder *b)
{
    onnx_node *node = b->node;
    ir_graph *g = node->graph;
    const onnx_loop *loop = b->loop;
    for (size_t i = 0; i < loop->body->captures.count; i++) {
        onnx_sequence *list = onnx_captured_list(node, loop->body, i);
        if (list) /* in case the body indexes it: once, rather than in each iteration */
            sequence_pack(node, list, 0);
    }
    b->mark = layout_mark(g);
    b->values = ARENA_ARRAY(node->arena, onnx_value, loop->count);
    b->layouts = ARENA_ARRAY(node->arena, onnx_layout, loop->count);
    for (size_t i = 0; i < loop->count; i++)
        layout_widen(node, &b->layouts[i], loop->values[i], b->mark);

    onnx_attempt attempt = onnx_begin_attempt(node);
    while (!try_body(b) && !ir_failed(g))
        onnx_retract(node, &attempt);
    if (!ir_failed(g))
        close_loop(b);
    g->region = attempt.region;
}

/* ---- Unrolled ----------------------------------------------------------------------------- */

typedef enum prospect { ENDS, MAY_GO_ON, GOES_ON } prospect;

static prospect prospect_after(const onnx_loop *loop, int64_t done)
{
    const double *condition =
        loop->condition ? onnx_known_floats(loop->node, loop->condition) : &(const double){1};
    const expr *trips = loop->trip_count;
    if ((condition && *condition == 0) || (trips && trips->high <= done))
        return ENDS;
    return condition && (!trips || expr_is_constant(trips)) ? GOES_ON : MAY_GO_ON;
}

/* Whether the loop has a limit within `most`, or none to speak of, so that its condition decides.
 */
static bool may_end_within(const onnx_loop *loop, int64_t most)
{
    const expr *trips = loop->trip_count;
    return !trips || trips->high <= most || (loop->condition && trips->low >= INT32_MAX);
}

static int64_t count_nodes(const onnx_graph *body)
{
    int64_t count = 1 + (int64_t)body->nodes.count;
    for (size_t i = 0; i < body->nodes.count; i++) {
        const onnx_attributes *attributes = &body->nodes.items[i].attributes;
        for (size_t j = 0; j < attributes->count; j++)
            count += attributes->items[j].graph ? count_nodes(attributes->items[j].graph) : 0;
    }
    return count;
}

static void peel(onnx_loop *loop, int64_t *done)
{
    onnx_count_unrolled(loop->node, count_nodes(loop->body));
    loop->condition = loop->step(loop, ir_size(loop->node->graph, (*done)++), loop->values);
}

static bool can_unroll(const onnx_loop *loop, int64_t done, int64_t most)
{
    return done < most && may_end_within(loop, most) && prospect_after(loop, done) == GOES_ON;
}

static void unroll(onnx_loop *loop, int64_t *done, int64_t most)
{
    while (!ir_failed(loop->node->graph) && can_unroll(loop, *done, most))
        peel(loop, done);
}

static void assume_another_iteration(const onnx_loop *loop, int64_t done)
{
    static const char message[] = "the loop ended before a value that it carries had its last rank";
    onnx_node *node = loop->node;
    ir_graph *g = node->graph;
    if (loop->trip_count)
        import_assume(node->job, IR_AT_MOST, ir_size(g, done + 1), loop->trip_count, message);
    if (loop->condition)
        import_assume(node->job, IR_EQUAL, onnx_integer(node, loop->condition), ir_size(g, 1),
                      message);
}

/* With no iterations, only a look at the body can tell the shape of what would be stacked. */
static void stack_nothing(onnx_loop *loop)
{
    onnx_node *node = loop->node;
    ir_graph *g = node->graph;
    if (!loop->count || loop->roles[loop->count - 1] != LOOP_STACKED)
        return;
    onnx_attempt attempt = onnx_begin_attempt(node);
    builder b = {loop, node, .mark = layout_mark(g)};
    b.iteration = ir_begin_loop(g)->iteration;
    b.values = ARENA_COPY(node->arena, onnx_value, loop->values, loop->count);
    loop->step(loop, b.iteration, b.values);
    map first = first_iteration(&b);
    g->region = attempt.region;
    if (!ir_failed(g))
        onnx_retract(node, &attempt);

    for (size_t i = 0; i < loop->count && !ir_failed(g); i++) {
        if (loop->roles[i] != LOOP_STACKED)
            continue;
        const sequence_type *type = &b.values[i].sequence->type;
        const expr *dims[WEIR_MAX_RANK + 1] = {ir_size(g, 0)};
        for (int axis = 0; axis < type->rank; axis++) {
            const expr *dim = expr_substitute(g->exprs, type->dims[axis], &first);
            dims[axis + 1] = layout_is_outer(node, b.mark, dim) ? dim : dims[0];
        }
        const ir_node *none = ir_broadcast(g, ir_integer(g, type->dtype, 0), type->rank + 1, dims);
        loop->values[i].sequence = sequence_unstack(node, none);
    }
}

static loop_form *form_of(const onnx_loop *loop)
{
    if (!*loop->form) {
        *loop->form = ARENA_NEW(loop->node->arena, loop_form);
        (*loop->form)->slots = ARENA_ARRAY(loop->node->arena, slot_form, loop->count);
    }
    return *loop->form;
}

void loop_run(onnx_loop *loop)
{
    onnx_node *node = loop->node;
    ir_graph *g = node->graph;
    loop_form *form = form_of(loop);
    int64_t done = 0;
    if (form->must_unroll)
        unroll(loop, &done, SEQUENCE_MOST_LISTED);
    else if (loop->folds && onnx_may_unroll(node))
        unroll(loop, &done,
               min_i64(MOST_FOLDED_TRIPS, MOST_FOLDED_NODES / count_nodes(loop->body)));

    if (!done && !ir_failed(g) && prospect_after(loop, 0) == ENDS)
        stack_nothing(loop);
    while (!ir_failed(g) && prospect_after(loop, done) != ENDS) {
        onnx_attempt attempt = onnx_begin_attempt(node);
        builder b = {loop, node, form, .first = done};
        build(&b);
        if (!ir_failed(g))
            return;

        /* What the body cannot do for every iteration at once, it may do for each in turn. */
        weir_status error = onnx_suspend_error(node);
        if (can_unroll(loop, done, SEQUENCE_MOST_LISTED)) {
            form->must_unroll = true;
            onnx_retract(node, &attempt);
            unroll(loop, &done, SEQUENCE_MOST_LISTED);
        } else if (b.changes_rank && done < MOST_SETTLING_TRIPS) {
            onnx_retract(node, &attempt);
            assume_another_iteration(loop, done);
            peel(loop, &done);
        } else {
            onnx_resume_error(node, error);
        }
    }
}
