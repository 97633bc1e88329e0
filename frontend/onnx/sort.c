/* Orders each graph's nodes by their needs, which include what their subgraphs capture. */
#include "frontend/onnx/model.h"
#include "runtime/base/map.h"

#include <string.h>

typedef struct vertex {
    const onnx_node_proto *node;
    onnx_names needs;
    size_t next_need;
    enum { UNSEEN, OPEN, PLACED } state;
    struct vertex *needed_by; /* the search's stack */
} vertex;

typedef struct sorter {
    arena *arena;
    onnx_graph *graph;
    map producers;
    vertex given; /* stands for inputs, initializers and captures */
    onnx_node_proto *sorted;
    size_t sorted_count;
} sorter;

static void define_given(sorter *s, const char *name)
{
    map_put(s->arena, &s->producers, name, strlen(name), &s->given);
}

/* A name that the graph does not define becomes a capture. */
static vertex *find_producer(sorter *s, const char *name)
{
    vertex *producer = name[0] ? map_get(&s->producers, name, strlen(name)) : &s->given;
    if (producer)
        return producer;
    VEC_PUSH(s->arena, &s->graph->captures, name);
    define_given(s, name);
    return &s->given;
}

static weir_status add_vertex(sorter *s, const onnx_node_proto *node, vertex *v)
{
    v->node = node;
    for (size_t i = 0; i < node->inputs.count; i++)
        VEC_PUSH(s->arena, &v->needs, node->inputs.items[i]);
    for (size_t i = 0; i < node->attributes.count; i++) {
        onnx_graph *subgraph = node->attributes.items[i].graph;
        if (!subgraph)
            continue;
        TRY(onnx_sort(s->arena, subgraph));
        for (size_t j = 0; j < subgraph->captures.count; j++)
            VEC_PUSH(s->arena, &v->needs, subgraph->captures.items[j]);
    }
    for (size_t i = 0; i < node->outputs.count; i++) {
        const char *name = node->outputs.items[i];
        if (name[0] && map_get(&s->producers, name, strlen(name)))
            return status_new(WEIR_BAD_FILE, "\"%s\" is defined twice\n  in node \"%s\" (%s)", name,
                              onnx_node_label(node), node->op_type);
        map_put(s->arena, &s->producers, name, strlen(name), v);
    }
    return NULL;
}

/* Depth first, without recursion, since a chain of nodes may be very long. */
static weir_status place(sorter *s, vertex *v)
{
    while (v && v->state != PLACED) {
        v->state = OPEN;
        if (v->next_need == v->needs.count) {
            v->state = PLACED;
            s->sorted[s->sorted_count++] = *v->node;
            v = v->needed_by;
            continue;
        }
        const char *name = v->needs.items[v->next_need++];
        vertex *producer = find_producer(s, name);
        if (producer->state == OPEN)
            return status_new(WEIR_BAD_FILE,
                              "the graph has a cycle: \"%s\" depends on itself\n"
                              "  in node \"%s\" (%s)",
                              name, onnx_node_label(v->node), v->node->op_type);
        if (producer->state == UNSEEN) {
            producer->needed_by = v;
            v = producer;
        }
    }
    return NULL;
}

weir_status onnx_sort(arena *a, onnx_graph *graph)
{
    size_t count = graph->nodes.count;
    sorter s = {a, graph, .given.state = PLACED, .sorted = ARENA_ARRAY(a, onnx_node_proto, count)};
    for (size_t i = 0; i < graph->inputs.count; i++)
        define_given(&s, graph->inputs.items[i].name);
    for (size_t i = 0; i < graph->initializers.count; i++)
        define_given(&s, graph->initializers.items[i]->name);

    vertex *vertices = ARENA_ARRAY(a, vertex, count);
    for (size_t i = 0; i < count; i++)
        TRY(add_vertex(&s, &graph->nodes.items[i], &vertices[i]));
    for (size_t i = 0; i < count; i++)
        TRY(place(&s, &vertices[i]));
    for (size_t i = 0; i < graph->outputs.count; i++)
        find_producer(&s, graph->outputs.items[i].name);
    graph->nodes.items = s.sorted;
    graph->nodes.capacity = count;
    return NULL;
}
