/* The public life of a graph: making, reading, writing and freeing it. */
#include "ir/text.h"

#include <stdlib.h>
#include <string.h>
#include <weir/graph.h>

typedef struct creation {
    arena *shared;
    const char *text; /* NULL for an empty graph */
    size_t size;
    ir_graph *g;
} creation;

static weir_status fill_graph(void *context)
{
    creation *c = context;
    c->g = ir_graph_new(c->shared, NULL);
    if (c->text)
        ir_parse(c->g, c->text, c->size);
    return weir_graph_status(c->g);
}

static weir_status create(const char *text, size_t size, weir_graph **out_graph)
{
    if (!out_graph)
        return status_new(WEIR_INVALID_ARGUMENT, "out_graph is NULL");
    creation c = {.shared = arena_new_root(), .text = text, .size = size};
    weir_status status = c.shared ? arena_guard(fill_graph, &c) : status_out_of_memory();
    if (status)
        arena_free(c.shared);
    *out_graph = status ? NULL : c.g;
    return status;
}

weir_status weir_graph_create(weir_graph **out_graph)
{
    return create(NULL, 0, out_graph);
}

weir_status weir_graph_parse(const char *text, size_t size, weir_graph **out_graph)
{
    if (text || !out_graph)
        return create(text, size, out_graph);
    *out_graph = NULL;
    return status_new(WEIR_INVALID_ARGUMENT, "the text is NULL");
}

void weir_graph_free(weir_graph *graph)
{
    if (graph)
        arena_free(graph->shared);
}

weir_status weir_graph_status(const weir_graph *graph)
{
    if (!graph)
        return status_new(WEIR_INVALID_ARGUMENT, "the graph is NULL");
    return ir_failed(graph) ? status_copy(graph->error) : NULL;
}

weir_value weir_graph_input(const weir_graph *graph, size_t index, const char **out_name)
{
    if (!graph || ir_failed(graph) || index >= graph->inputs.count)
        return NULL;
    if (out_name)
        *out_name = graph->inputs.items[index]->name;
    return (weir_value)graph->inputs.items[index];
}

weir_value weir_graph_output(const weir_graph *graph, size_t index, const char **out_name)
{
    if (!graph || ir_failed(graph) || index >= graph->outputs.count)
        return NULL;
    if (out_name)
        *out_name = graph->outputs.items[index].name;
    return (weir_value)graph->outputs.items[index].value;
}

typedef struct printing {
    buffer text;
    const ir_graph *g;
} printing;

static weir_status print_graph(void *context)
{
    printing *p = context;
    ir_print(&p->text, p->g, IR_PRINT_EXACT);
    return NULL;
}

weir_status weir_graph_print(const weir_graph *graph, char **out_text)
{
    if (!out_text)
        return status_new(WEIR_INVALID_ARGUMENT, "out_text is NULL");
    *out_text = NULL;
    TRY(weir_graph_status(graph));

    printing p = {.text.arena = arena_new_root(), .g = graph};
    weir_status status = p.text.arena ? arena_guard(print_graph, &p) : status_out_of_memory();
    if (!status && !(*out_text = strdup(buffer_text(&p.text))))
        status = status_out_of_memory();
    arena_free(p.text.arena);
    return status;
}
