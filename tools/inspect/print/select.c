/* Narrows a view to the neighbourhood of some source nodes. */
#include "tools/inspect/print/print.h"

typedef struct search {
    arena *arena;
    const stage_graph *graph;
    bool *nodes;
    weir_ids found; /* nodes, nearest first */
} search;

static void reach_node(search *s, int32_t id)
{
    if (id != WEIR_NO_ID && !s->nodes[id]) {
        s->nodes[id] = true;
        ids_push(s->arena, &s->found, id);
    }
}

static void reach_nodes(search *s, weir_ids ids)
{
    for (size_t i = 0; i < ids.count; i++)
        reach_node(s, ids.items[i]);
}

static void reach_neighbours(search *s, const weir_inspected_node *node)
{
    const weir_inspected_value *values = s->graph->values;
    for (size_t i = 0; i < node->inputs.count; i++)
        if (node->inputs.items[i] != WEIR_NO_ID)
            reach_node(s, values[node->inputs.items[i]].producer);
    for (size_t i = 0; i < node->outputs.count; i++)
        if (node->outputs.items[i] != WEIR_NO_ID)
            reach_nodes(s, values[node->outputs.items[i]].readers);
}

/* A name may also be that of a value, which stands for its producer, or else for its readers. */
static void find_named_nodes(search *s, const char *name)
{
    const stage_graph *g = s->graph;
    for (size_t i = 0; i < g->public.node_count; i++)
        if (is_word(g->nodes[i].name, name))
            reach_node(s, g->nodes[i].id);
    bool is_of_node = s->found.count;
    for (size_t i = 0; i < g->public.value_count && !is_of_node; i++) {
        if (!is_word(g->values[i].name, name))
            continue;
        reach_node(s, g->values[i].producer);
        if (g->values[i].producer == WEIR_NO_ID)
            reach_nodes(s, g->values[i].readers);
    }
}

static weir_status no_such_node(const view *v, const char *name)
{
    enum { MOST_LISTED = 5 };
    buffer near = {.arena = v->arena};
    for (size_t i = 0, listed = 0; i < v->m->source->node_count && listed < MOST_LISTED; i++) {
        const weir_inspected_node *node = v->m->source->nodes[i];
        if (strcasestr(node->name, name) || strcasecmp(node->op, name) == 0)
            buffer_printf(&near, "%s\"%s\"", listed++ ? ", " : "", node->name);
    }
    weir_status status =
        status_new(WEIR_INVALID_ARGUMENT, "the model has no node or value named \"%s\"", name);
    return near.size ? status_context(status, "the nearest are %s", near.bytes) : status;
}

static void mark(bool *flags, weir_ids ids)
{
    for (size_t i = 0; i < ids.count; i++)
        if (ids.items[i] != WEIR_NO_ID)
            flags[ids.items[i]] = true;
}

/* Adds what encloses the nodes, so that each stays in its place, and then their values. */
static shown_graph complete(arena *a, const stage_graph *g, bool *nodes)
{
    bool *values = ARENA_ARRAY(a, bool, g->public.value_count);
    for (size_t i = g->public.node_count; i-- > 0;) {
        const weir_inspected_node *node = &g->nodes[i];
        if (!nodes[i])
            continue;
        mark(nodes, (weir_ids){&node->parent, 1});
        mark(values, node->inputs);
        mark(values, node->outputs);
        mark(values, node->yields);
    }
    return (shown_graph){nodes, values};
}

static void select_plan(view *v, const bool *nodes)
{
    const weir_inspected_model *m = v->m;
    bool *steps = ARENA_ARRAY(v->arena, bool, m->step_count);
    bool *kernels = ARENA_ARRAY(v->arena, bool, m->kernel_count);
    bool *buffers = ARENA_ARRAY(v->arena, bool, m->buffer_count);
    for (size_t i = 0; i < m->source->node_count; i++)
        if (nodes[i])
            mark(steps, m->source->nodes[i]->steps);
    for (size_t i = v->in->step_order.count; i-- > 0;) {
        const weir_inspected_step *step = m->steps[v->in->step_order.items[i]];
        if (!steps[step->id])
            continue;
        mark(steps, (weir_ids){&step->parent, 1});
        mark(kernels, (weir_ids){&step->kernel, 1});
        mark(buffers, step->reads);
        mark(buffers, step->writes);
    }
    v->steps = steps;
    v->kernels = kernels;
    v->buffers = buffers;
}

weir_status select_neighbourhood(view *v, const char *name, int radius)
{
    if (!name)
        return NULL;
    const stage_graph *source = &v->in->source;
    size_t count = source->public.node_count;
    search s = {v->arena, source, .nodes = ARENA_ARRAY(v->arena, bool, count)};
    find_named_nodes(&s, name);
    if (!s.found.count)
        return no_such_node(v, name);
    v->named = ARENA_COPY(v->arena, bool, s.nodes, count);
    for (size_t i = 0; i < count; i++) /* a node comes with all that is inside it */
        if (is_shown(s.nodes, source->nodes[i].parent))
            reach_node(&s, source->nodes[i].id);
    for (size_t next = 0; radius > 0 && next < s.found.count; radius--)
        for (size_t end = s.found.count; next < end; next++)
            reach_neighbours(&s, &source->nodes[s.found.items[next]]);

    select_plan(v, s.nodes);
    bool *primitives = ARENA_ARRAY(v->arena, bool, v->graph->public.node_count);
    for (size_t i = 0; i < v->graph->public.node_count; i++)
        primitives[i] = is_shown(s.nodes, v->graph->nodes[i].source);
    v->in_source = complete(v->arena, source, s.nodes);
    v->in_graph = v->graph == source ? v->in_source : complete(v->arena, v->graph, primitives);
    return NULL;
}
