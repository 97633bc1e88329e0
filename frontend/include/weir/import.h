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

#ifdef __cplusplus
}
#endif

#endif
