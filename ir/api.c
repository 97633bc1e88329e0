/* The public graph builder. */
#include "ir/graph.h"

#include <weir/graph.h>

typedef struct creation {
    arena *shared;
    ir_graph *g;
} creation;

static weir_status create_graph(void *context)
{
    creation *c = context;
    c->g = ir_graph_new(c->shared, NULL);
    return NULL;
}

weir_status weir_graph_create(weir_graph **out_graph)
{
    if (!out_graph)
        return status_new(WEIR_INVALID_ARGUMENT, "weir_graph_create: out_graph is NULL");
    creation c = {.shared = arena_new_root()};
    weir_status status = c.shared ? arena_guard(create_graph, &c) : status_out_of_memory();
    if (status)
        arena_free(c.shared);
    *out_graph = c.g;
    return status;
}

void weir_graph_free(weir_graph *graph)
{
    if (graph)
        arena_free(graph->shared);
}
