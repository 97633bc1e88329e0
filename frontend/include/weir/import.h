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

/* ---- Importing with options --------------------------------------------------------------- */

/* What to make of a model's inputs. Threads may share one that none of them changes. Names are
 * copied, a later setting replaces an earlier one, and an import fails on a name that it lacks. */
typedef struct weir_import_options weir_import_options;

/* They start empty, which leaves the model as it is. The caller frees *out_options. */
WEIR_API weir_status weir_import_options_create(weir_import_options **out_options);
WEIR_API void weir_import_options_free(weir_import_options *options);

/* Makes an input a constant, so that it leaves the signature. The value is copied. */
WEIR_API weir_status weir_import_options_pin(weir_import_options *options, const char *input,
                                             const weir_tensor *value);

/* Puts an input that has a default into the signature. Otherwise it is a constant. */
WEIR_API weir_status weir_import_options_expose(weir_import_options *options, const char *input);

/* Replaces the shape that the file states for an input, if it states one. A size of -1 with no
 * name stays as the file has it, or else is open. */
WEIR_API weir_status weir_import_options_set_shape(weir_import_options *options, const char *input,
                                                   int rank, const weir_dim *dims);

/* The type of an input whose file states none, as in MXNet. */
WEIR_API weir_status weir_import_options_set_dtype(weir_import_options *options, const char *input,
                                                   weir_dtype dtype);

/* The parameters of an MXNet model. The default is the `.params` file beside it. */
WEIR_API weir_status weir_import_options_set_params(weir_import_options *options, const char *path);

/* Makes any tensor that the file names an output too, after the model's own and earlier taps. One
 * inside a branch or loop, or a sequence, fails the import with WEIR_UNSUPPORTED. */
WEIR_API weir_status weir_import_options_tap(weir_import_options *options, const char *tensor);

/* The inputs and outputs that a model declares, as tensors, whatever the options make of them. */
typedef struct weir_interface weir_interface;

/* weir_import and weir_import_memory, with `options`, which may be NULL.
 *
 * Unless `out_interface` is NULL, the caller frees *out_interface. It is set after a failure too,
 * if the file could be parsed, and then tells what the import needs. If `out_graph` is NULL, only
 * the declarations are read. */
WEIR_API weir_status weir_import_with(const char *path, const weir_import_options *options,
                                      weir_graph **out_graph, weir_interface **out_interface);
WEIR_API weir_status weir_import_memory_with(const void *bytes, size_t size,
                                             const weir_import_options *options,
                                             weir_graph **out_graph,
                                             weir_interface **out_interface);

/* Later releases may add flags. */
typedef enum weir_declared_flag {
    WEIR_HAS_DEFAULT = 1,

    /* A vector of the elements of a sequence's tensors, end to end. The next entry, NAME#shapes,
     * is i64[length, rank]: the shape of each, followed by -1s if it has fewer axes than that. */
    WEIR_SEQUENCE = 2,

    /* After its entry, or its two, comes the bool scalar NAME#present. If that is false, they hold
     * anything that fits their shapes. */
    WEIR_OPTIONAL = 4,

    /* After a failed import: pin this input, or set its shape to numbers, and try again. After one
     * that succeeded: do so if weir_status_needs_specialising says so of a run. */
    WEIR_NEEDS_VALUE = 8,
    WEIR_NEEDS_SHAPE = 16,

    /* The file states neither type nor shape: these are guesses, which the options may replace. */
    WEIR_INFERRED = 32,
} weir_declared_flag;

/* Whether a run failed only because its inputs broke an assumption that the import made. */
WEIR_API bool weir_status_needs_specialising(weir_status status);

/* It lives as long as its interface. Later releases may add members at the end. */
typedef struct weir_declared {
    const char *name;
    unsigned flags;       /* of weir_declared_flag */
    weir_dtype dtype;     /* 0 if the file does not say, or Weir has no such type */
    int rank;             /* -1 if the file does not say */
    const weir_dim *dims; /* an open size is -1, and in an input has a name */
    uint32_t needed_axes; /* with WEIR_NEEDS_SHAPE, a bit for each size that must be a number */
} weir_declared;

/* In the order of a program's ports; NULL past the last. */
WEIR_API const weir_declared *weir_interface_input(const weir_interface *interface, size_t index);
WEIR_API const weir_declared *weir_interface_output(const weir_interface *interface, size_t index);

/* As weir_graph_metadata. */
WEIR_API const char *weir_interface_metadata(const weir_interface *interface, size_t index,
                                             const char **out_value);

/* All that it gave goes with it. */
WEIR_API void weir_interface_free(weir_interface *interface);

#ifdef __cplusplus
}
#endif

#endif
