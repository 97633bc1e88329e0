/* Builds a graph of tensor operations. */
#ifndef WEIR_GRAPH_H
#define WEIR_GRAPH_H

#include <weir/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One thread at a time may change a graph; any number may read or compile it. */
typedef struct weir_graph weir_graph;

/* The caller frees *out_graph. */
WEIR_API weir_status weir_graph_create(weir_graph **out_graph);
WEIR_API void weir_graph_free(weir_graph *graph);

/* Reads IR text. The caller frees *out_graph. Errors give the line and column. */
WEIR_API weir_status weir_graph_parse(const char *text, size_t size, weir_graph **out_graph);

/* Writes IR text that parses to the same graph. The caller frees *out_text with free(). */
WEIR_API weir_status weir_graph_print(const weir_graph *graph, char **out_text);

#ifdef __cplusplus
}
#endif

#endif
