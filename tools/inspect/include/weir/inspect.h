/* Shows what a model is, and what the compiler makes of it. All of this header is in libweir.
 *
 * The structures below are the JSON document of docs/inspect-json.md, member for member. They live
 * as long as their inspection, and later releases may add members at their ends. One entry refers
 * to another by its `id`, which is its place in its list, or by WEIR_NO_ID. Names are as the model
 * has them, and may hold any bytes but NUL. Counts stop at INT64_MAX. */
#ifndef WEIR_INSPECT_H
#define WEIR_INSPECT_H

#include <weir/compile.h>
#include <weir/import.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_NO_ID (-1)

typedef struct weir_ids {
    const int32_t *items;
    size_t count;
} weir_ids;

typedef struct weir_inspected_pair {
    const char *name, *value;
} weir_inspected_pair;

typedef struct weir_inspected_pairs {
    const weir_inspected_pair *items;
    size_t count;
} weir_inspected_pairs;

/* ---- Graphs ------------------------------------------------------------------------------- */

typedef struct weir_inspected_value {
    int32_t id;
    const char *name;
    const char *role; /* "input", "constant", "computed", or "argument" of a region */
    const char *type; /* such as "f32[batch, 3]"; NULL if it is not known */
    int32_t producer; /* a node; for an argument, the region's owner */
    weir_ids readers; /* nodes */
    int64_t parameters;
    bool is_output;
} weir_inspected_value;

typedef struct weir_inspected_node {
    int32_t id;
    const char *name, *op;
    const char *domain; /* "" for the format's own operators */
    int32_t parent;     /* the node whose branch, body or function holds it */
    const char *region; /* which of those, such as "then_branch"; NULL with no parent */
    weir_ids inputs;    /* values; WEIR_NO_ID for one that is left out */
    weir_ids outputs;   /* likewise */
    weir_ids yields;    /* the values that its regions give back */
    weir_inspected_pairs attributes;
    int64_t parameters, multiply_adds, flops; /* not counting its regions */
    const char *fate;                         /* such as "computed" or "constant" */
    const char *stage; /* at which it was merged or removed; otherwise NULL */
    weir_ids steps;    /* those that it went into */
    int32_t source;    /* in the graph of a pass, the source node */
} weir_inspected_node;

/* A node follows those that it reads, and its regions follow it at once. */
typedef struct weir_inspected_graph {
    const weir_inspected_node *const *nodes;
    size_t node_count;
    const weir_inspected_value *const *values;
    size_t value_count;
} weir_inspected_graph;

/* ---- The plan ----------------------------------------------------------------------------- */

/* Why fusion stopped at a step's result. */
typedef struct weir_inspected_refusal {
    const char *reason;  /* a fixed word, such as "shared" */
    const char *message; /* for people */
    int32_t node;        /* the source node that it could not join, if there is one */
} weir_inspected_refusal;

/* Its id is also the `step` of a profile or trace of the same compile. */
typedef struct weir_inspected_step {
    int32_t id;
    const char *kind;   /* "kernel", "call", "bind", "if" or "loop" */
    const char *name;   /* that of `node`, or else of the input or output that it copies */
    int32_t node;       /* the source node that it is named after */
    weir_ids nodes;     /* every source node that went into it */
    int32_t kernel;     /* its code, which other steps may share */
    const char *group;  /* "anchor", "attention", "row", "map" or "serial"; may be NULL */
    const char *ops;    /* the primitives that it computes, such as "conv add max"; may be NULL */
    const char *type;   /* of its result; may be NULL */
    int32_t parent;     /* the "if" or "loop" step that runs it */
    const char *region; /* "then", "else" or "body"; NULL with no parent */
    int32_t plan;       /* the steps of one plan may run at the same time */
    weir_ids predecessors, successors; /* steps of the same plan */
    weir_ids reads, writes;            /* buffers */
    int64_t calls;                     /* in one run */
    int64_t flops, bytes, tiles;       /* of one call */
    bool is_estimate;                  /* data decides one of those four */
    bool is_critical;
    const weir_inspected_refusal *const *refusals;
    size_t refusal_count;
} weir_inspected_step;

typedef struct weir_inspected_kernel {
    int32_t id;
    const char *schedule; /* such as "winograd" */
    weir_ids steps;
} weir_inspected_kernel;

typedef struct weir_inspected_buffer {
    int32_t id;
    const char *kind; /* "input", "output", "constant", "arena" or "owned" */
    const char *name; /* of its port, or of the step that writes it; may be NULL */
    const char *type; /* may be NULL */
    int64_t bytes;
    int32_t plan;              /* that gives it memory */
    int64_t offset;            /* in that plan's arena; -1 for other kinds */
    weir_ids writers, readers; /* steps */
} weir_inspected_buffer;

/* ---- The whole ---------------------------------------------------------------------------- */

typedef struct weir_inspected_blocker {
    int32_t node;
    const char *message;
} weir_inspected_blocker;

typedef struct weir_inspected_operator {
    const char *op, *domain;
    int64_t count, parameters, multiply_adds, flops;
} weir_inspected_operator;

typedef struct weir_inspected_model {
    const char *path;   /* NULL if it is not a file */
    const char *format; /* "onnx", "mxnet", "ir" or "weir" */
    const char *target; /* NULL if it cannot be compiled */
    weir_inspected_pairs metadata;
    weir_inspected_pairs inputs, outputs; /* each one's name and type */

    /* What each open size of the inputs is taken to be, wherever something is counted. */
    const weir_dim *sizes;
    size_t size_count;
    const char *size_error; /* why a run would refuse those; otherwise NULL */

    int64_t parameters, parameter_bytes, multiply_adds, flops;
    const char *flops_formula; /* in the open sizes; NULL if it has no short one */
    int64_t weight_bytes, arena_bytes, scratch_bytes;
    double parallelism; /* all the steps' work over that of the critical path */
    bool is_estimate;   /* data decides a size, a branch or the length of a loop */

    const weir_inspected_operator *const *operators; /* the most work first */
    size_t operator_count;
    const weir_inspected_blocker *const *blockers; /* none if it compiles */
    size_t blocker_count;
    const weir_inspected_graph *source;
    const weir_inspected_step *const *steps;
    size_t step_count;
    const weir_inspected_kernel *const *kernels;
    size_t kernel_count;
    const weir_inspected_buffer *const *buffers;
    size_t buffer_count;
} weir_inspected_model;

/* ---- Inspecting --------------------------------------------------------------------------- */

/* For one thread at a time, though any number may read the structures that it has given. */
typedef struct weir_inspection weir_inspection;

/* Reads a model as weir_import_with does, or a `.weir` file, and plans it as weir_compile would,
 * but generates no code and computes no weights. Either set of options may be NULL. The caller
 * frees *out_inspection, and until then the model's files must not be written over.
 *
 * Counts take each open size of the inputs from `sizes`, which leaves it open in the compile. One
 * that is not there is 1 on a first axis and 64 on any other.
 *
 * Errors: only if the file cannot be parsed, or an argument is wrong. A model that cannot be
 *   compiled has blockers instead. */
WEIR_API weir_status weir_inspect(const char *path, const weir_import_options *import_options,
                                  const weir_options *options, const weir_dim *sizes,
                                  size_t size_count, weir_inspection **out_inspection);

/* The same for a model in memory, or a graph, which must stay unchanged until it is freed. */
WEIR_API weir_status weir_inspect_memory(const void *bytes, size_t size,
                                         const weir_import_options *import_options,
                                         const weir_options *options, const weir_dim *sizes,
                                         size_t size_count, weir_inspection **out_inspection);
WEIR_API weir_status weir_inspect_graph(const weir_graph *graph, const weir_options *options,
                                        const weir_dim *sizes, size_t size_count,
                                        weir_inspection **out_inspection);

/* Its structures and code go with it, but not the texts that the caller frees. */
WEIR_API void weir_inspection_free(weir_inspection *inspection);

/* The root of the structures above. */
WEIR_API const weir_inspected_model *weir_inspection_model(const weir_inspection *inspection);

/* The stages that this model has for its target, in the compiler's order; NULL past the last. */
WEIR_API const char *weir_inspection_stage(const weir_inspection *inspection, size_t index);

/* The graph at a stage that is one: "source", "imported", or the name of a pass. */
WEIR_API weir_status weir_inspection_graph(weir_inspection *inspection, const char *stage,
                                           const weir_inspected_graph **out_graph);

/* A kernel at a stage that is code: "kernel", "llvm", "assembly", "cuda" or "ptx". The text lives
 * as long as the inspection. */
WEIR_API weir_status weir_inspection_code(weir_inspection *inspection, int32_t kernel,
                                          const char *stage, const char **out_text);

/* Writes a stage, or the summary for NULL, as "text", "json" or "dot". Unless `node` is NULL, it
 * keeps only what lies within `radius` edges of the source nodes of that name; a negative radius is
 * 1, or 0 for code. The text is UTF-8, whatever the names hold, and the caller frees *out_text with
 * free(). */
WEIR_API weir_status weir_inspection_render(weir_inspection *inspection, const char *stage,
                                            const char *node, int radius, const char *format,
                                            char **out_text);

/* Makes the page of docs/report.md. It is UTF-8, and the caller frees *out_html with free().
 *
 * Unless `program` is NULL, this also runs it on `pool` for about a second, measures the host's
 * limits, and adds the profile to the page. The program must be the inspected model compiled with
 * the same options, and the inputs must have the inspection's sizes.
 *
 * Errors: WEIR_UNSUPPORTED if Weir was built without dagre. WEIR_INVALID_ARGUMENT if the program or
 *   inputs do not match the inspection, or a trace is recording. Any error of a run. */
WEIR_API weir_status weir_inspection_report(weir_inspection *inspection, weir_pool *pool,
                                            weir_program *program, weir_tensor *const *inputs,
                                            size_t input_count, char **out_html);

/* Compares two models, or two compiles of one, as "text" or "json". It reads the weights of both.
 * *out_count, unless NULL, is the number of differences, and the caller frees *out_text with
 * free(). */
WEIR_API weir_status weir_diff(const weir_inspection *a, const weir_inspection *b,
                               const char *format, char **out_text, size_t *out_count);

#ifdef __cplusplus
}
#endif

#endif
