/* Checks a graph's structure, and derives each node's type again through the constructors. */
#include "ir/build.h"
#include "ir/rewrite.h"

typedef struct {
    const ir_graph *g;
    arena *arena;
    ir_graph *trial; /* holds an opaque stand-in for each node, and what is rebuilt on them */
    const ir_node **stand_ins;
    map input_sizes;
    map checked;         /* region and expression */
    const ir_node *user; /* of the expressions being checked; NULL for a check */
    const ir_region *region;
    bool all_fixed;
    const char *problem; /* the first found */
} verifier;

static bool expect(verifier *v, bool holds, const char *problem)
{
    if (!holds && !v->problem)
        v->problem = problem;
    return !v->problem;
}

static bool is_member(const ir_graph *g, const ir_node *node)
{
    return node && node->id < g->nodes.count && g->nodes.items[node->id] == node;
}

static bool is_own_region(const ir_graph *g, const ir_region *region)
{
    return !region || (region->id < g->regions.count && g->regions.items[region->id] == region);
}

/* ---- Symbols ------------------------------------------------------------------------------ */

static void verify_symbol(verifier *v, const expr *symbol)
{
    const build_symbol *known = map_get_pointer(&v->g->interner->symbols, symbol);
    if (!known) {
        expect(v, map_get_pointer(&v->input_sizes, symbol), "it uses a size that nothing defines");
        return;
    }
    const ir_node *definition = known->definition;
    if (!expect(v, is_member(v->g, definition), "it uses a size whose definition is missing") ||
        !expect(v, build_encloses(known->scope, v->region), "it uses a size from another region"))
        return;
    bool in_body =
        definition->op == IR_LOOP && build_encloses(definition->control.regions[0], v->region);
    expect(v, !v->user || definition->id <= v->user->id || in_body,
           "it uses a size before its definition");
}

/* Nodes are visited in order, so an expression that was usable in a region still is. */
static void verify_expr(void *context, const expr *e)
{
    verifier *v = context;
    const void *key[] = {v->region, e};
    if (expr_is_constant(e))
        return;
    v->all_fixed = false;
    if (map_get(&v->checked, (const void *)key, sizeof key))
        return;
    map_put(v->arena, &v->checked, (const void *)key, sizeof key, e);
    if (e->kind == EXPR_SYMBOL)
        verify_symbol(v, e);
    for (int i = 0; i < e->count; i++)
        verify_expr(v, e->operands[i]);
}

/* ---- Structure ---------------------------------------------------------------------------- */

static bool same_type(const ir_node *a, const ir_node *b)
{
    return a->dtype == b->dtype && ir_same_dims(a, b);
}

static bool is_scalar(const ir_node *node, weir_dtype dtype)
{
    return node->dtype == dtype && node->rank == 0;
}

/* The region in which input `i` of `node` must be visible. */
static const ir_region *input_region(const ir_node *node, int i)
{
    if (node->op == IR_IF && i > 0)
        return node->control.regions[i > build_result_count(node)];
    if (node->op == IR_CARRIED && node->region)
        return node->region->parent;
    return node->op == IR_LOOP ? node->control.regions[0] : node->region;
}

static bool has_its_arity(const ir_node *node)
{
    int count = node->input_count;
    switch (node->op) {
    case IR_CONCAT:
        return count >= 2;
    case IR_CALL:
        return node->call.result_count > 0;
    case IR_IF:
        return count % 2 == 1;
    case IR_LOOP:
        return node->control.carried_count >= 0 && count >= 2 * node->control.carried_count;
    case IR_SELECT:
    case IR_SCATTER:
        return count == 3;
    case IR_PAD:
    case IR_GATHER:
    case IR_MATMUL:
        return count == 2;
    case IR_CONV:
        return count == 2 || count == 3;
    default:
        if (node->op >= IR_SURROGATE && node->op <= IR_EQ)
            return count == 2;
        return count == (ir_op_family(node->op) != IR_LEAF);
    }
}

static void verify_owner(verifier *v, const ir_node *node)
{
    for (int i = 0; i < (node->op == IR_IF ? 2 : node->op == IR_LOOP); i++) {
        const ir_region *region = node->control.regions[i];
        expect(v,
               region && is_own_region(v->g, region) && region->owner == node &&
                   region->parent == node->region && !region->iteration == (node->op == IR_IF),
               "one of its regions is not its own");
    }
    for (int i = 0; i < build_result_count(node); i++) {
        size_t id = (size_t)node->id + 1 + i;
        const ir_node *result = id < v->g->nodes.count ? v->g->nodes.items[id] : node;
        expect(v,
               result->op == IR_RESULT && result->index == i && result->input_count == 1 &&
                   result->inputs[0] == node && result->region == node->region,
               "its results do not follow it");
    }
}

/* Whether `dim` is the `usual` one, or else a symbol of `owner`. */
static bool is_usual_or_own(const verifier *v, const expr *dim, const expr *usual,
                            const ir_node *owner)
{
    return dim == usual || (owner && ir_symbol_definition(v->g, dim) == owner);
}

static void verify_if(verifier *v, const ir_node *node)
{
    int count = build_result_count(node);
    expect(v, is_scalar(node->inputs[0], WEIR_BOOL), "its condition is not a bool scalar");
    for (int i = 0; i < 2 * count; i++) {
        const ir_node *value = node->inputs[1 + i];
        const ir_node *result = v->g->nodes.items[node->id + 1 + i % count];
        bool agrees = value->dtype == result->dtype && value->rank == result->rank;
        for (int axis = 0; agrees && axis < value->rank; axis++)
            agrees = is_usual_or_own(v, result->dims[axis], value->dims[axis], node);
        expect(v, agrees, "a branch's value does not match its result");
    }
}

static void verify_loop(verifier *v, const ir_node *node)
{
    const ir_region *body = node->control.regions[0];
    int carried_count = node->control.carried_count;
    if (!expect(v, body->carried.count == (size_t)carried_count, "it miscounts its carried values"))
        return;
    expect(v,
           !node->control.conditional || (carried_count && is_scalar(node->inputs[0], WEIR_BOOL)),
           "its condition is not a bool scalar");
    for (int i = 0; i < build_result_count(node); i++) {
        const ir_node *value = node->inputs[carried_count + i];
        const ir_node *result = v->g->nodes.items[node->id + 1 + i];
        int stacked = i >= carried_count;
        bool agrees = value->dtype == result->dtype && value->rank + stacked == result->rank &&
                      (stacked ? result->dims[0] == node->control.iterations_run
                               : node->inputs[i] == body->carried.items[i] &&
                                     same_type(result, node->inputs[i]));
        for (int axis = 0; agrees && axis < value->rank; axis++)
            agrees = is_usual_or_own(v, result->dims[axis + stacked], value->dims[axis],
                                     stacked ? NULL : node);
        expect(v, agrees, "a value of its body does not match its result");
    }
}

static void verify_carried(verifier *v, const ir_node *node)
{
    const ir_node *initial = node->inputs[0];
    const ir_region *body = node->region;
    if (!expect(v,
                body && (size_t)node->index < body->carried.count &&
                    body->carried.items[node->index] == node,
                "its loop does not carry it"))
        return;
    bool agrees = node->dtype == initial->dtype && node->rank == initial->rank;
    for (int axis = 0; agrees && axis < node->rank; axis++)
        agrees = is_usual_or_own(v, node->dims[axis], initial->dims[axis], body->owner);
    expect(v, agrees, "it does not match its initial value");
}

static void verify_structure(verifier *v, const ir_node *node)
{
    switch (node->op) {
    case IR_BIND:
        expect(v, is_scalar(node->inputs[0], WEIR_I64), "its operand is not an i64 scalar");
        expect(v, ir_symbol_definition(v->g, node->symbol) == node, "its symbol is another's");
        break;
    case IR_IF:
        verify_if(v, node);
        break;
    case IR_LOOP:
        verify_loop(v, node);
        break;
    case IR_CALL:
        break;
    case IR_CARRIED:
        verify_carried(v, node);
        break;
    default:
        expect(v,
               node->index >= 0 && node->index < build_result_count(node->inputs[0]) &&
                   node->id == node->inputs[0]->id + 1 + node->index,
               "it does not follow an if, loop or call");
    }
}

/* ---- Types -------------------------------------------------------------------------------- */

static void verify_type(verifier *v, const ir_node *node)
{
    const ir_node **inputs = ARENA_ARRAY(v->arena, const ir_node *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = v->stand_ins[node->inputs[i]->id];
    const ir_node *again = ir_rebuild(v->trial, node, inputs);
    if (!expect(v, !ir_failed(v->trial), weir_status_message(v->trial->error)) ||
        !expect(v, same_type(again, node), "its type is not what its operands give"))
        return;
    for (int i = 0; i < node->input_count; i++)
        expect(v, again->op == node->op && i < again->input_count && again->inputs[i] == inputs[i],
               "it is not in canonical form, or the dims of its operands differ");
    expect(v, node->op != IR_RESHAPE || node->inputs[0]->op != IR_RESHAPE, "it reshapes a reshape");
}

static void verify_links(verifier *v, const ir_node *node)
{
    const ir_region *region = node->region;
    expect(v, !region || !region->owner || region->owner->id > node->id,
           "it comes after the owner of its region");
    bool constant = v->all_fixed && node->op != IR_DIMS && !build_is_unique(node->op);
    for (int i = 0; i < node->input_count; i++) {
        const ir_node *input = node->inputs[i];
        if (!expect(v, is_member(v->g, input) && input->id < node->id,
                    "an operand does not come before it"))
            return;
        expect(v, build_encloses(input->region, input_region(node, i)),
               "an operand is in another region");
        expect(v, ir_has_results(input) == (node->op == IR_RESULT),
               "only a result may use an if, loop or call");
        constant &= input->constant;
    }
    expect(v, node->constant == constant, "it is wrong about being constant");
    expect(v, !region || (!node->constant && node->op != IR_INPUT), "it must be at the top level");
}

static void verify_node(verifier *v, const ir_node *node, size_t id)
{
    expect(v, node->id == id, "its id is not its place");
    expect(v, dtype_size(node->dtype) && node->rank >= 0 && node->rank <= WEIR_MAX_RANK,
           "its element type or rank is invalid");
    expect(v, is_own_region(v->g, node->region), "its region is not the graph's");
    if (!expect(v, has_its_arity(node), "it has the wrong number of operands"))
        return;
    if (ir_has_results(node))
        verify_owner(v, node);
    if (v->problem)
        return;

    v->user = node;
    v->region = node->region;
    v->all_fixed = true;
    ir_visit_exprs(node, verify_expr, v);
    verify_links(v, node);
    if (v->problem)
        return;
    (ir_op_family(node->op) == IR_STRUCTURE ? verify_structure : verify_type)(v, node);
    ir_node stand_in = {
        .op = IR_INPUT, .dtype = node->dtype, .rank = node->rank, .dims = node->dims};
    v->stand_ins[id] = build_append(v->trial, &stand_in);
}

/* ---- The graph ---------------------------------------------------------------------------- */

static void verify_inputs(verifier *v)
{
    const ir_graph *g = v->g;
    size_t count = 0;
    for (size_t id = 0; id < g->nodes.count; id++) {
        const ir_node *node = g->nodes.items[id];
        if (node->op != IR_INPUT)
            continue;
        expect(v, count < g->inputs.count && g->inputs.items[count] == node,
               "an input is not in the list of inputs");
        count++;
        for (int axis = 0; axis < node->rank; axis++)
            map_put_pointer(v->arena, &v->input_sizes, node->dims[axis], node);
    }
    expect(v, count == g->inputs.count, "the list of inputs has other nodes");
}

static void verify_regions(verifier *v)
{
    expect(v, !v->g->region, "a region is still open");
    for (size_t id = 0; id < v->g->regions.count; id++) {
        const ir_region *region = v->g->regions.items[id];
        expect(v,
               region->id == id && is_own_region(v->g, region->parent) &&
                   (!region->parent || region->parent->id < id),
               "the regions are out of order");
    }
}

static void verify_roots(verifier *v)
{
    const ir_graph *g = v->g;
    for (size_t i = 0; i < g->outputs.count; i++) {
        const ir_node *value = g->outputs.items[i].value;
        expect(v, is_member(g, value) && !value->region && !ir_has_results(value),
               "an output is not a value of the top level");
    }
    v->user = NULL;
    for (size_t i = 0; i < g->checks.count; i++) {
        const ir_check *check = &g->checks.items[i];
        v->region = check->region;
        if (!expect(v, is_own_region(g, check->region) && check->message, "a check is malformed"))
            return;
        verify_expr(v, check->a);
        verify_expr(v, check->b);
    }
}

static weir_status verify_graph(void *context)
{
    verifier *v = context;
    const ir_graph *g = v->g;
    v->trial = ir_graph_new(v->arena, g->exprs);
    ir_begin_branch(v->trial); /* Constructors are at their most lenient in a region. */
    v->stand_ins = ARENA_ARRAY(v->arena, const ir_node *, g->nodes.count);
    verify_regions(v);
    verify_inputs(v);
    for (size_t id = 0; id < g->nodes.count && !v->problem; id++) {
        const ir_node *node = g->nodes.items[id];
        verify_node(v, node, id);
        if (!v->problem)
            continue;
        weir_status status = status_new(WEIR_INTERNAL, "node %zu (%s) is invalid: %s", id,
                                        ir_op_name(node->op), v->problem);
        return node->origin ? status_context(status, "in %s", node->origin) : status;
    }
    verify_roots(v);
    return v->problem ? status_new(WEIR_INTERNAL, "the graph is invalid: %s", v->problem) : NULL;
}

weir_status ir_verify(const ir_graph *g)
{
    if (ir_failed(g))
        return status_copy(g->error);
    verifier v = {.g = g, .arena = arena_new_root()};
    if (!v.arena)
        return status_out_of_memory();
    weir_status status = arena_guard(verify_graph, &v);
    arena_free(v.arena);
    return status;
}
