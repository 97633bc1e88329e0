/* Reads a model file into a graph. */
#ifndef WEIR_IMPORT_H
#define WEIR_IMPORT_H

#include <weir/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads an ONNX model or Weir's IR text, telling which by its contents. The caller frees
 * *out_graph with weir_graph_free.
 *
 * Weights are mapped rather than copied, so the model's files must not be written over until the
 * graph is freed. External data must lie inside the model's folder. */
WEIR_API weir_status weir_import(const char *path, weir_graph **out_graph);

/* The same for a model in memory, which must stay unchanged until the graph is freed. It has no
 * folder, so external data is refused. */
WEIR_API weir_status weir_import_memory(const void *bytes, size_t size, weir_graph **out_graph);

/* What a model's file says of it: returns the key of entry `index` and sets *out_value, or returns
 * NULL past the last. Both live as long as the graph. The keys are "producer", "domain", "version",
 * "description", "graph_name" and "graph_description", each only if the file has it, and
 * "custom.KEY" for each KEY of the author's own. */
WEIR_API const char *weir_graph_metadata(const weir_graph *graph, size_t index,
                                         const char **out_value);

#ifdef __cplusplus
}
#endif

#endif
