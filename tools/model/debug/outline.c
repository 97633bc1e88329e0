/* Sorts a graph's names into units, and finds how long each unit's products are needed. */
#include "tools/model/debug/outline.h"

#include <string.h>

/* ---- Sizes -------------------------------------------------------------------------------- */

static void *entry_of(arena *a, map *m, const expr *symbol, int64_t first_value)
{
    int64_t *entry = map_get_pointer(m, symbol);
    if (!entry)
        map_put_pointer(a, m, symbol, entry = ARENA_COPY(a, int64_t, &first_value, 1));
    return entry;
}

static void set_giver(outline *o, const expr *symbol, uint32_t giver)
{
    int64_t *first = entry_of(o->arena, &o->givers, symbol, giver);
    *first = min_i64(*first, giver);
}

void outline_set_size(outline *o, const expr *symbol, int64_t size, uint32_t giver)
{
    set_giver(o, symbol, giver);
    *(int64_t *)entry_of(o->arena, &o->sizes, symbol, 0) = size;
}

void outline_learn_sizes(outline *o, const ir_node *node, const weir_tensor *tensor, uint32_t giver)
{
    for (int axis = 0; axis < node->rank; axis++) {
        if (node->dims[axis]->kind == EXPR_SYMBOL && tensor)
            outline_set_size(o, node->dims[axis], weir_tensor_dims(tensor)[axis], giver);
        else if (node->dims[axis]->kind == EXPR_SYMBOL)
            set_giver(o, node->dims[axis], giver);
    }
}

/* False too if a size depends on data, and so is not yet known. */
static bool fits(const outline *o, const ir_node *node, const weir_tensor *tensor)
{
    bool is_same =
        weir_tensor_dtype(tensor) == node->dtype && weir_tensor_rank(tensor) == node->rank;
    int64_t size;
    for (int axis = 0; is_same && axis < node->rank; axis++)
        is_same = expr_evaluate(node->dims[axis], &o->sizes, &size) &&
                  size == weir_tensor_dims(tensor)[axis];
    return is_same;
}

/* ---- Units -------------------------------------------------------------------------------- */

typedef struct planner {
    outline *o;
    arena *scratch;
    map references; /* by name */
    map finals;     /* by name: the last ir_name of the main graph */
    const bool *live, *is_long_constant;
    uint32_t unit_count;
} planner;

static weir_tensor *reference_of(const planner *p, const ir_name *name)
{
    size_t length = strlen(name->text);
    return name->value && map_get(&p->finals, name->text, length) == name
               ? map_get(&p->references, name->text, length)
               : NULL;
}

/* Each user computes a constant anew, so a long chain of them is broken now and then. */
static const bool *find_long_constants(arena *a, const outline *o)
{
    enum { LONGEST_CHAIN = 32 };
    const ir_graph *g = o->graph;
    bool *is_long = ARENA_ARRAY(a, bool, g->nodes.count);
    int64_t *lengths = ARENA_ARRAY(a, int64_t, g->nodes.count);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const ir_node *node = g->nodes.items[id];
        for (int i = 0; node->constant && i < node->input_count; i++)
            lengths[id] = max_i64(lengths[id], lengths[node->inputs[i]->id] + 1);
        is_long[id] = lengths[id] > LONGEST_CHAIN && o->nodes[id].name;
        lengths[id] *= !is_long[id];
    }
    return is_long;
}

/* Other constants, and sizes, stay where passes can see them, as in the whole model. */
static bool can_be_input(const planner *p, const ir_node *value)
{
    return (!value->constant || p->is_long_constant[value->id]) && value->op != IR_DIMS &&
           value->op != IR_INPUT && value->op != IR_CARRIED;
}

static void add_product(planner *p, unit *u, product made, bool is_always_wanted)
{
    outline *o = p->o;
    node_facts *facts = &o->nodes[made.value->id];
    bool owns = !facts->owner && made.value->region == u->region && can_be_input(p, made.value);
    made.is_alias = facts->owner && facts->owner != u;
    if (owns)
        facts->owner = u;
    if (owns && made.reference && fits(o, made.value, made.reference)) {
        o->trusted[made.value->id] = made.reference;
        o->trusted_count++;
    }
    if (owns || made.reference || is_always_wanted)
        VEC_PUSH(o->arena, &u->products, made);
}

static unit *begin_unit(planner *p, const char *origin, const ir_region *region)
{
    unit u = {++p->unit_count, origin ? origin : "", .region = region};
    return ARENA_COPY(p->o->arena, unit, &u, 1);
}

static void end_unit(outline *o, const unit *u)
{
    VEC_PUSH(o->arena, (unit_list *)outline_units(o, u->region), u);
}

static void add_named_units(planner *p)
{
    outline *o = p->o;
    const ir_name *name = o->graph->names.items, *end = name + o->graph->names.count;
    while (name < end) {
        unit *u = begin_unit(p, name->origin, name->region);
        u->names = name;
        do {
            if (name->value && p->live[name->value->id])
                add_product(p, u,
                            (product){name->text, name->value, .reference = reference_of(p, name)},
                            false);
        } while (++name < end && name->origin == u->origin && name->region == u->region);
        u->names_end = name;
        if (u->products.count)
            end_unit(o, u);
    }
}

static void add_yields(planner *p, const ir_region *region)
{
    const ir_node *owner = region->owner;
    int first = 1, count = (owner->input_count - 1) / 2;
    if (owner->op == IR_LOOP) {
        first = owner->control.carried_count;
        count = owner->input_count - first;
    } else if (region == owner->control.regions[true]) {
        first += count;
    }
    unit *u = begin_unit(p, owner->origin, region);
    for (int i = 0; i < count; i++)
        add_product(p, u, (product){"", .value = owner->inputs[first + i]}, true);
    end_unit(p->o, u);
}

static void add_outputs(planner *p)
{
    const ir_graph *g = p->o->graph;
    unit *u = begin_unit(p, "the outputs", NULL);
    for (const ir_output *out = g->outputs.items; out != VEC_END(&g->outputs); out++) {
        weir_tensor *reference = map_get(&p->references, out->name, strlen(out->name));
        add_product(p, u, (product){out->name, out->value, .reference = reference}, true);
    }
    end_unit(p->o, u);
}

static void find_last_users(planner *p)
{
    outline *o = p->o;
    const unit_list *units = outline_units(o, NULL);
    for (size_t i = 0; i < units->count; i++) {
        const unit *u = units->items[i];
        arena *a = arena_new(p->scratch);
        cut_request request = cut_request_of(u, NULL);
        ir_node_list needs = cut_find_needs(a, o, &request);
        for (size_t k = 0; k < needs.count; k++)
            o->nodes[needs.items[k]->id].last_user = u->number;
        for (size_t k = 0; k < u->products.count; k++)
            outline_learn_sizes(o, u->products.items[k].value, NULL, u->number);
        arena_free(a);
    }
}

static void match_references(planner *p, const weir_feed *references, size_t count)
{
    const ir_graph *g = p->o->graph;
    map outputs = {0};
    for (const ir_name *name = g->names.items; name != VEC_END(&g->names); name++)
        if (!name->is_nested && name->value)
            map_put(p->scratch, &p->finals, name->text, strlen(name->text), name);
    for (const ir_output *out = g->outputs.items; out != VEC_END(&g->outputs); out++)
        map_put(p->scratch, &outputs, out->name, strlen(out->name), out);
    for (size_t i = 0; i < count; i++) {
        const char *name = references[i].name;
        size_t length = strlen(name);
        map_put(p->scratch, &p->references, name, length, references[i].tensor);
        p->o->matched_count += map_get(&p->finals, name, length) || map_get(&outputs, name, length);
    }
}

/* A value that has a reference is checked even if folding has left no output that needs it. */
static void schedule_with_references(planner *p, ir_graph *g)
{
    outline *o = p->o;
    size_t output_count = g->outputs.count;
    for (const ir_name *name = g->names.items; name != VEC_END(&g->names); name++)
        if (reference_of(p, name))
            ir_add_output(g, name->text, name->value);
    p->live = ir_find_live(p->scratch, g);
    o->schedule = ir_schedule_graph(o->arena, g);
    o->copier = ir_copier_new(o->arena, g);
    g->outputs.count = output_count;
}

outline *outline_new(arena *a, ir_graph *g, const weir_options *options, weir_tensor *const *inputs,
                     const weir_feed *references, size_t reference_count)
{
    outline *o = ARENA_NEW(a, outline);
    *o = (outline){a,
                   g,
                   options,
                   .nodes = ARENA_ARRAY(a, node_facts, g->nodes.count),
                   .regions = ARENA_ARRAY(a, unit_list, g->regions.count + 1),
                   .inputs = ARENA_ARRAY(a, weir_tensor *, g->nodes.count),
                   .trusted = ARENA_ARRAY(a, weir_tensor *, g->nodes.count)};
    for (size_t i = 0; i < g->inputs.count; i++) {
        const ir_node *input = g->inputs.items[i];
        o->inputs[input->id] = o->trusted[input->id] = inputs[i];
        outline_learn_sizes(o, input, inputs[i], 0);
    }
    planner p = {o, .scratch = arena_new(a)};
    match_references(&p, references, reference_count);
    schedule_with_references(&p, g);
    for (size_t i = g->names.count; i-- > 0;)
        if (g->names.items[i].value)
            o->nodes[g->names.items[i].value->id].name = &g->names.items[i];
    p.is_long_constant = find_long_constants(p.scratch, o);
    add_named_units(&p);
    for (size_t i = 0; i < g->regions.count; i++)
        if (g->regions.items[i]->owner && p.live[g->regions.items[i]->owner->id])
            add_yields(&p, g->regions.items[i]);
    add_outputs(&p);
    find_last_users(&p);
    arena_free(p.scratch);
    return o;
}
