/* Marks the nodes that depend on the variables, and then applies their rules from last to first. */
#include "ir/grad/sweep.h"

typedef enum {
    INDEPENDENT,
    DEPENDENT,
    /* An integer made from the bits of a dependent float. Its slope is not 0, but unknown. */
    OPAQUE,
} dependence;

typedef struct sweep_node {
    dependence dependence;
    gradient total;
} sweep_node;

static sweep_node *state_of(const sweep *s, const ir_node *node)
{
    return node->id >= s->first && node->id < s->end ? &s->states[node->id - s->first] : NULL;
}

static dependence dependence_of(const sweep *s, const ir_node *node)
{
    const sweep_node *state = state_of(s, node);
    return state ? state->dependence : INDEPENDENT;
}

bool grad_wants(const sweep *s, const ir_node *node)
{
    return dependence_of(s, node) == DEPENDENT;
}

/* ---- Forward: what depends on the variables ----------------------------------------------- */

static bool has_operand(const sweep *s, const ir_node *node, dependence kind)
{
    for (int i = node->op == IR_SURROGATE; i < node->input_count; i++)
        if (dependence_of(s, node->inputs[i]) == kind)
            return true;
    return false;
}

static dependence find_dependence(const sweep *s, const ir_node *node)
{
    if (node->op == IR_IF || node->op == IR_LOOP)
        return grad_captures(s, node).count ? DEPENDENT : INDEPENDENT;
    if (node->op == IR_FLOOR || node->op == IR_ROUND)
        return INDEPENDENT;
    bool is_float = dtype_is_float(node->dtype), is_bitcast = node->op == IR_BITCAST;
    bool follows = has_operand(s, node, DEPENDENT);
    if (is_float || node->op == IR_CALL)
        return follows || (is_bitcast && has_operand(s, node, OPAQUE)) ? DEPENDENT : INDEPENDENT;
    return (is_bitcast && follows) || (node->dtype != WEIR_BOOL && has_operand(s, node, OPAQUE))
               ? OPAQUE
               : INDEPENDENT;
}

/* ---- Backward ----------------------------------------------------------------------------- */

void grad_add_masked(sweep *s, const ir_node *node, gradient part)
{
    ir_graph *g = s->g;
    if (!grad_wants(s, node) || !part.value || ir_failed(g))
        return;
    part.value = ir_reshape(g, part.value, node->rank, node->dims);
    gradient *total = &state_of(s, node)->total;
    if (total->value) {
        part.value = ir_binary(g, IR_ADD, total->value, part.value);
        part.mask = total->mask && part.mask ? ir_binary(g, IR_OR, total->mask, part.mask) : NULL;
    }
    *total = part;
}

void grad_add(sweep *s, const ir_node *node, const ir_node *value)
{
    grad_add_masked(s, node, (gradient){value, NULL});
}

const ir_node **grad_of_results(const sweep *s, const ir_node *owner)
{
    int count = build_result_count(owner);
    const ir_node **gradients = ARENA_ARRAY(s->arena, const ir_node *, count);
    for (int i = 0; i < count; i++) {
        const sweep_node *state = state_of(s, ir_result(s->g, owner, i));
        gradients[i] = state ? state->total.value : NULL;
    }
    return gradients;
}

static void apply_rule(sweep *s, const ir_node *node, gradient dy)
{
    switch (ir_op_family(node->op)) {
    case IR_ELEMENTWISE:
        grad_elementwise(s, node, dy);
        break;
    case IR_MOVEMENT:
        grad_movement(s, node, dy.value);
        break;
    case IR_INDEXED:
        grad_indexed(s, node, dy.value);
        break;
    case IR_ANCHOR:
        grad_product(s, node, dy.value);
        break;
    default:
        if (node->op == IR_RESULT) /* which only tells its owner that there is work */
            state_of(s, node->inputs[0])->total = dy;
        else if (ir_has_results(node))
            (node->op == IR_IF     ? grad_branch
             : node->op == IR_LOOP ? grad_loop
                                   : grad_call)(s, node);
    }
}

static void walk_backward(sweep *s)
{
    ir_graph *g = s->g;
    const char *outer = g->origin, *forward = NULL;
    for (uint32_t id = s->end; id-- > s->first && !ir_failed(g);) {
        const ir_node *node = g->nodes.items[id];
        gradient dy = state_of(s, node)->total;
        if (!dy.value)
            continue;
        if (node->origin != forward || g->origin == outer) {
            forward = node->origin;
            g->origin = forward && *forward ? arena_printf(g->shared, "the gradient of %s", forward)
                                            : outer;
        }
        apply_rule(s, node, dy);
    }
    g->origin = outer;
}

void grad_sweep(ir_graph *g, const ir_node *const *ys, const ir_node *const *seeds, size_t y_count,
                const ir_node *const *xs, size_t x_count, const ir_node **out_gradients)
{
    sweep s = {.g = g, .arena = arena_new(g->arena), .end = (uint32_t)g->nodes.count};
    s.first = s.end;
    for (size_t i = 0; i < x_count && !ir_failed(g); i++)
        s.first = xs[i]->id < s.first ? xs[i]->id : s.first;
    s.states = ARENA_ARRAY(s.arena, sweep_node, s.end - s.first);
    for (size_t i = 0; i < x_count && !ir_failed(g); i++)
        state_of(&s, xs[i])->dependence = DEPENDENT;
    for (uint32_t id = s.first; id < s.end; id++) {
        const ir_node *node = g->nodes.items[id];
        if (node->region == g->region && !grad_wants(&s, node))
            state_of(&s, node)->dependence = find_dependence(&s, node);
    }

    for (size_t i = 0; i < y_count; i++)
        grad_add(&s, ys[i], seeds[i]);
    walk_backward(&s);
    for (size_t i = 0; i < x_count; i++)
        out_gradients[i] = ir_failed(g) ? NULL : state_of(&s, xs[i])->total.value;
    arena_free(s.arena);
}

void ir_gradient(ir_graph *g, const ir_node *y, const ir_node *const *xs, size_t count,
                 const ir_node **out_gradients)
{
    for (size_t i = 0; i < count && build_accepts(g, &xs[i], 1); i++) {
        if (!dtype_is_float(xs[i]->dtype))
            BUILD_INVALID(g, "cannot take a gradient with respect to %s: it must be floats",
                          ir_type_text(g, xs[i]));
        if (xs[i]->op != IR_INPUT && xs[i]->op != IR_SURROGATE)
            BUILD_INVALID(g,
                          "cannot take a gradient with respect to value %zu: it must be an input, "
                          "or be watched before it is used",
                          i + 1);
    }
    const ir_node *seed = ir_full_like(g, y, 1);
    const ir_node **found = ARENA_ARRAY(g->arena, const ir_node *, count);
    if (build_accepts(g, &y, 1))
        grad_sweep(g, &y, &seed, 1, xs, count, found);
    for (size_t i = 0; i < count; i++)
        out_gradients[i] = ir_failed(g) ? build_poison(g) : grad_or_zeros(g, found[i], xs[i]);
}
