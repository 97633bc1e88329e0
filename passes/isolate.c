/* Inserts the copies that outputs and yielded values need. It works in place, because a rewrite
 * replaces a value for all of its users, and a copy is for one. */
#include "passes/isolate.h"

#include "ir/build.h"

bool loop_changes(const ir_node *loop, int index)
{
    const ir_node *carried = loop->inputs[index];
    const ir_node *next = ir_storage(loop->inputs[loop->control.carried_count + index]);
    return next != carried && next != ir_storage(carried->inputs[0]);
}

typedef struct isolator {
    ir_graph *g;
    arena *scratch;
    map taken; /* the storage that something already leaves in */
} isolator;

static const ir_node *copy_in(ir_graph *g, const ir_region *region, const ir_node *value)
{
    g->region = region;
    g->origin = value->origin;
    const ir_node *copy = ir_copy(g, value);
    g->region = NULL;
    g->origin = NULL;
    return copy;
}

static const ir_node *own(isolator *s, const ir_region *region, const ir_node *value)
{
    const ir_node *storage = ir_storage(value);
    bool computed = ir_is_call_result(storage) || (!storage->constant && storage->op != IR_INPUT &&
                                                   ir_op_family(storage->op) != IR_STRUCTURE);
    if (!computed || storage->region != region || map_get_pointer(&s->taken, storage))
        return copy_in(s->g, region, value);
    map_put_pointer(s->scratch, &s->taken, storage, storage);
    return value;
}

static void isolate_yields(isolator *s, ir_node *owner)
{
    const ir_node **inputs =
        ARENA_COPY(s->g->arena, const ir_node *, (const void *)owner->inputs, owner->input_count);
    if (owner->op == IR_IF) {
        int count = (owner->input_count - 1) / 2;
        for (int i = 0; i < 2 * count; i++)
            inputs[1 + i] = own(s, owner->control.regions[i / count], inputs[1 + i]);
    } else {
        int count = owner->control.carried_count;
        for (int i = 0; i < count; i++)
            if (loop_changes(owner, i))
                inputs[count + i] = own(s, owner->control.regions[0], inputs[count + i]);
    }
    owner->inputs = inputs;
}

typedef struct late_size_search {
    const ir_graph *g;
    const ir_node *storage;
    bool found;
} late_size_search;

static void find_late_size(void *context, const expr *symbol)
{
    late_size_search *search = context;
    const ir_node *definition = ir_symbol_definition(search->g, symbol);
    search->found |= definition && definition->id > search->storage->id;
}

/* An output's tensor is made before it is written, so its dims must not wait for its elements, as
 * those of reshape(x, [bind(f(x))]) do. */
static bool is_shaped_late(isolator *s, const ir_node *value)
{
    late_size_search search = {s->g, ir_storage(value), false};
    for (int axis = 0; axis < value->rank && value != search.storage; axis++)
        expr_visit_symbols(s->scratch, value->dims[axis], find_late_size, &search);
    return search.found;
}

void isolate(ir_graph *g)
{
    isolator s = {.g = g, .scratch = arena_new(g->arena)};
    const bool *live = ir_find_live(s.scratch, g);

    /* Listing the nodes afresh puts each copy just before the node that yields it. */
    size_t count = g->nodes.count;
    ir_node **nodes = ARENA_COPY(s.scratch, ir_node *, (const void *)g->nodes.items, count);
    g->nodes.count = 0;
    g->interner->nodes = (map){0}; /* its keys hold the old ids */
    for (size_t i = 0; i < count; i++) {
        if (live[i] && (nodes[i]->op == IR_IF || nodes[i]->op == IR_LOOP))
            isolate_yields(&s, nodes[i]);
        nodes[i]->id = (uint32_t)g->nodes.count;
        VEC_PUSH(g->arena, &g->nodes, nodes[i]);
    }

    for (size_t i = 0; i < g->outputs.count; i++) {
        const ir_node *value = g->outputs.items[i].value;
        g->outputs.items[i].value =
            is_shaped_late(&s, value) ? copy_in(g, NULL, value) : own(&s, NULL, value);
    }
    arena_free(s.scratch);
}
