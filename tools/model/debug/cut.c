/* Copies what lies between some values and those that are already known, as a graph of its own.
 * Its sizes stay symbolic, so that it compiles as it does in the whole model. */
#include "tools/model/debug/outline.h"

#include "ir/build.h"
#include "runtime/operators/builtin.h"

#include <stdlib.h>
#include <string.h>

/* ---- Tensors ------------------------------------------------------------------------------ */

typedef struct held_tensors {
    size_t count;
    weir_tensor *items[];
} held_tensors;

static void release_tensors(void *context)
{
    held_tensors *held = context;
    for (size_t i = 0; i < held->count; i++)
        weir_tensor_release(held->items[i]);
}

weir_tensor **tensors_new(arena *a, size_t count)
{
    held_tensors *held = arena_alloc(a, count + 1, sizeof(weir_tensor *));
    held->count = count;
    arena_defer(a, release_tensors, held);
    return held->items;
}

void tensor_put(weir_tensor **place, weir_tensor *tensor)
{
    if (tensor)
        weir_tensor_retain(tensor);
    weir_tensor_release(*place);
    *place = tensor;
}

/* ---- Finding the nodes -------------------------------------------------------------------- */

typedef struct cutter {
    arena *arena;
    outline *o;
    const cut_request *request;
    ir_node_list pending;
    ir_node_list steps; /* to copy, or to take as inputs */
    VEC(const expr *) free_symbols;
    map seen; /* expressions */
    bool is_random;

    cut *cut;
    map input_names, declared_sizes;
    map made; /* a product as it was computed, before any copy or reference took its place */
} cutter;

static bool is_open(const cutter *c, const ir_node *node)
{
    return build_encloses(node->region, c->request->first->region);
}

static bool is_computed_here(const cutter *c, const ir_node *node)
{
    const unit *owner = c->o->nodes[node->id].owner, *first = c->request->first;
    return owner && owner->region == first->region && owner->number >= first->number;
}

static bool is_known(const cutter *c, const ir_node *node)
{
    if (!is_open(c, node) || is_computed_here(c, node))
        return false;
    return c->request->known ? c->request->known[node->id] != NULL
                             : node->op == IR_INPUT || c->o->nodes[node->id].owner;
}

static void need_node(cutter *c, const ir_node *node)
{
    uint32_t *visit = &c->o->nodes[node->id].visit;
    if (*visit != c->o->visit_count)
        VEC_PUSH(c->arena, &c->pending, node);
    *visit = c->o->visit_count;
}

/* Recurses as deep as an expression, which EXPR_MAX_DEPTH bounds. */
static void need_expr(void *context, const expr *e)
{
    cutter *c = context;
    if (expr_is_constant(e) || map_get_pointer(&c->seen, e))
        return;
    map_put_pointer(c->arena, &c->seen, e, e);
    for (int i = 0; i < e->count; i++)
        need_expr(c, e->operands[i]);
    if (e->kind != EXPR_SYMBOL)
        return;
    const int64_t *giver = map_get_pointer(&c->o->givers, e);
    const ir_node *definition = ir_symbol_definition(c->o->graph, e);
    if (giver && *giver < c->request->first->number)
        VEC_PUSH(c->arena, &c->free_symbols, e);
    else if (definition)
        need_node(c, definition);
}

static void need_checks(cutter *c, const ir_check_list *checks)
{
    for (size_t i = 0; checks && i < checks->count; i++) {
        need_expr(c, checks->items[i]->a);
        need_expr(c, checks->items[i]->b);
    }
}

static bool is_random(const ir_node *node)
{
    const ir_callee *callee = node->op == IR_CALL ? node->call.callee : NULL;
    return callee && !strcmp(callee->domain, BUILTIN_DOMAIN) &&
           (!strcmp(callee->name, "seed") || !strcmp(callee->name, "ticket"));
}

static void follow(cutter *c, const ir_node *node)
{
    const outline *o = c->o;
    if (is_open(c, node))
        VEC_PUSH(c->arena, &c->steps, node);
    if (is_known(c, node)) {
        for (int axis = 0; axis < node->rank; axis++)
            need_expr(c, node->dims[axis]);
        return;
    }
    c->is_random |= is_random(node);
    for (int i = 0; i < node->input_count; i++)
        need_node(c, node->inputs[i]);
    for (int i = 0; i < build_result_count(node); i++)
        ir_visit_exprs(ir_result(o->graph, node, i), need_expr, c);
    ir_visit_exprs(node, need_expr, c);
    need_checks(c, &o->schedule.nodes[node->id].checks);
    for (int i = 0; i < (node->op == IR_IF ? 2 : node->op == IR_LOOP); i++) {
        const ir_region_schedule *region = ir_schedule_of(&o->schedule, node->control.regions[i]);
        need_checks(c, &region->checks);
        for (size_t k = 0; k < region->nodes.count; k++)
            need_node(c, region->nodes.items[k]);
    }
}

static int by_id(const void *x, const void *y)
{
    uint32_t a = (*(const ir_node *const *)x)->id, b = (*(const ir_node *const *)y)->id;
    return (a > b) - (a < b);
}

static cutter find_steps(arena *a, outline *o, const cut_request *request)
{
    cutter c = {a, o, .request = request};
    o->visit_count++;
    for (size_t i = 0; i < request->product_count; i++)
        need_node(&c, request->products[i].value);
    if (request->size)
        need_expr(&c, request->size);
    need_checks(&c, request->checks);
    while (c.pending.count)
        follow(&c, c.pending.items[--c.pending.count]);
    if (c.steps.count)
        qsort((void *)c.steps.items, c.steps.count, sizeof(ir_node *), by_id);
    return c;
}

ir_node_list cut_find_needs(arena *a, outline *o, const cut_request *request)
{
    cutter c = find_steps(a, o, request);
    ir_node_list needs = {0};
    for (size_t i = 0; i < c.steps.count; i++)
        if (is_known(&c, c.steps.items[i]))
            VEC_PUSH(a, &needs, c.steps.items[i]);
    return needs;
}

/* ---- Copying them ------------------------------------------------------------------------- */

/* With no '#', which would make it part of a sequence or an optional. */
static char *port_name(arena *a, const char *name)
{
    char *copy = arena_printf(a, "%s", name[0] ? name : "value");
    for (char *mark = copy; (mark = strchr(mark, '#'));)
        *mark = '_';
    return copy;
}

static const ir_node *add_input(cutter *c, cut_input source, const char *name, ir_type type)
{
    ir_graph *g = c->cut->graph;
    name = port_name(c->arena, name);
    while (map_get(&c->input_names, name, strlen(name)))
        name = arena_printf(c->arena, "%s_%zu", name, g->inputs.count);
    map_put(c->arena, &c->input_names, name, strlen(name), name);
    for (int axis = 0; axis < type.rank; axis++)
        map_put_pointer(c->arena, &c->declared_sizes, type.dims[axis], type.dims[axis]);
    VEC_PUSH(g->shared, &c->cut->inputs, source);
    g->origin = NULL;
    return ir_input(g, name, type.dtype, type.rank, type.dims);
}

static const expr *own_symbol(const cutter *c, const expr *size)
{
    return ir_named_dim(c->cut->graph, arena_printf(c->arena, "weir.size%u", size->id));
}

/* An input's sizes are numbers and names, so any other gets a name, and a reshape. */
static const ir_node *take_as_input(cutter *c, const ir_node *node, bool is_reference)
{
    ir_graph *g = c->cut->graph;
    const expr *dims[WEIR_MAX_RANK], *declared[WEIR_MAX_RANK];
    for (int axis = 0; axis < node->rank; axis++) {
        const expr *dim = dims[axis] = ir_mapped_expr(c->o->copier, node->dims[axis]);
        bool is_plain =
            expr_is_constant(dim) || (dim->kind == EXPR_SYMBOL && !ir_symbol_definition(g, dim));
        declared[axis] = is_plain ? dim : own_symbol(c, node->dims[axis]);
    }
    const ir_name *given = c->o->nodes[node->id].name;
    const char *name = node->op == IR_INPUT ? node->name : given ? given->text : "";
    const ir_node *input = add_input(c, (cut_input){node, .is_reference = is_reference}, name,
                                     (ir_type){node->dtype, node->rank, declared});
    return ir_reshape(g, input, node->rank, dims);
}

static const expr *stand_in_for(const cutter *c, const expr *symbol)
{
    if (ir_symbol_definition(c->o->graph, symbol))
        return own_symbol(c, symbol);
    for (const fixed_dim *dim = c->o->options->dims; dim; dim = dim->next)
        if (strcmp(dim->name, symbol->name) == 0)
            return ir_size(c->cut->graph, dim->size);
    return symbol;
}

static void declare_free_symbols(cutter *c)
{
    for (size_t i = 0; i < c->free_symbols.count; i++) {
        const expr *symbol = c->free_symbols.items[i];
        const expr *dims[] = {ir_size(c->cut->graph, 0), stand_in_for(c, symbol)};
        if (!expr_is_constant(dims[1]) && !map_get_pointer(&c->declared_sizes, dims[1]))
            add_input(c, (cut_input){.symbol = symbol}, dims[1]->name,
                      (ir_type){WEIR_BOOL, 2, dims});
    }
}

static void copy_checks(const cutter *c, const ir_check_list *checks)
{
    for (size_t i = 0; checks && i < checks->count; i++)
        ir_copier_check(c->o->copier, checks->items[i]);
}

static void copy_step(cutter *c, const ir_node *node)
{
    outline *o = c->o;
    ir_graph *g = c->cut->graph;
    if (is_known(c, node)) {
        ir_copier_set(o->copier, node, take_as_input(c, node, false));
        return;
    }
    VEC_PUSH(g->shared, &c->cut->nodes, node);
    ir_copier_node(o->copier, node);
    copy_checks(c, &o->schedule.nodes[node->id].checks);
    if (!c->request->isolates || !is_computed_here(c, node) || ir_failed(g))
        return;
    const ir_node *made = ir_copy(g, ir_mapped(o->copier, node));
    map_put_pointer(c->arena, &c->made, node, made);
    bool is_replaced = c->request->trusts && o->trusted[node->id];
    ir_copier_set(o->copier, node, is_replaced ? take_as_input(c, node, true) : made);
}

cut *cut_make(arena *a, outline *o, const cut_request *request)
{
    cutter c = find_steps(arena_new(a), o, request);
    ir_graph *g = ir_graph_new(a, o->graph->exprs);
    c.cut = ARENA_COPY(a, cut, &((cut){g, .is_random = c.is_random}), 1);
    ir_copier_begin(o->copier, c.arena, g);
    for (size_t i = 0; i < c.free_symbols.count; i++)
        ir_copier_replace(o->copier, c.free_symbols.items[i],
                          stand_in_for(&c, c.free_symbols.items[i]));
    copy_checks(&c, request->checks);
    for (size_t i = 0; i < c.steps.count && !ir_failed(g); i++)
        copy_step(&c, c.steps.items[i]);
    declare_free_symbols(&c);

    g->origin = NULL;
    for (size_t i = 0; i < request->product_count && !ir_failed(g); i++) {
        const product *p = &request->products[i];
        const ir_node *made = p->is_alias ? NULL : map_get_pointer(&c.made, p->value);
        ir_add_output(g, port_name(c.arena, p->name), made ? made : ir_mapped(o->copier, p->value));
    }
    if (request->size && !ir_failed(g)) {
        const expr *size = ir_mapped_expr(o->copier, request->size);
        ir_add_output(g, "size", ir_dims(g, WEIR_I64, 0, NULL, &size));
    }
    arena_free(c.arena);
    return c.cut;
}

weir_tensor **cut_feed(arena *a, const outline *o, const cut *c, weir_tensor *const *known)
{
    weir_tensor **feeds = tensors_new(a, c->inputs.count);
    for (size_t i = 0; i < c->inputs.count; i++) {
        const cut_input *input = &c->inputs.items[i];
        if (input->value) {
            tensor_put(&feeds[i], (input->is_reference ? o->trusted : known)[input->value->id]);
            continue;
        }
        int64_t dims[] = {0, 0};
        expr_evaluate(input->symbol, &o->sizes, &dims[1]);
        weir_status status = weir_tensor_create(WEIR_BOOL, 2, dims, &feeds[i]);
        weir_status_free(status);
        if (status)
            arena_exhausted();
    }
    return feeds;
}
