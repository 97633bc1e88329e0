/* Prints each model that imports as IR text and a NUL, to seed the target that reads text. */
#include "ir/text.h"

#include <stdio.h>
#include <weir/import.h>

static weir_status print(void *context)
{
    const ir_graph *g = context;
    buffer text = {.arena = g->arena};
    ir_print(&text, g, IR_PRINT_EXACT);
    fwrite(text.bytes, 1, text.size + 1, stdout);
    return NULL;
}

int main(int count, char **paths)
{
    for (int i = 1; i < count; i++) {
        weir_graph *graph;
        weir_status status = weir_import(paths[i], &graph);
        weir_status_free(status ? status : arena_guard(print, graph));
        weir_graph_free(graph);
    }
    return 0;
}
