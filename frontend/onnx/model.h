/* An ONNX file's messages, parsed into an arena. Tensors' elements stay in the file. */
#ifndef WEIR_FRONTEND_ONNX_MODEL_H
#define WEIR_FRONTEND_ONNX_MODEL_H

#include "frontend/protobuf.h"
#include "runtime/base/map.h"

typedef struct onnx_graph onnx_graph;
typedef struct onnx_function onnx_function;
typedef struct onnx_op onnx_op;
typedef VEC(const char *) onnx_names;

typedef struct onnx_tensor {
    const char *name;
    int64_t type;
    VEC(int64_t) dims;
    pb_cursor message; /* read again for elements in the typed fields */
    pb_cursor raw;     /* has no source unless the elements are there */
    bool external;
    const char *location, *offset, *length; /* of external data; each may be NULL */

    /* A sparse tensor has only these, a name, a type and dims. `indices` may be NULL. */
    const struct onnx_tensor *values, *indices;
} onnx_tensor;

/* Numbered as in the file. */
typedef enum onnx_attribute_type {
    ONNX_FLOAT = 1,
    ONNX_INT = 2,
    ONNX_STRING = 3,
    ONNX_TENSOR = 4,
    ONNX_GRAPH = 5,
    ONNX_FLOATS = 6,
    ONNX_INTS = 7,
    ONNX_STRINGS = 8,
    ONNX_SPARSE_TENSOR = 11,
} onnx_attribute_type;

/* A single number or string is a list of one. */
typedef struct onnx_attribute {
    const char *name;
    const char *reference; /* if not NULL, the enclosing function's attribute that this is */
    int64_t type;
    VEC(float) floats;
    VEC(int64_t) ints;
    onnx_names strings;
    const onnx_tensor *tensor;
    onnx_graph *graph;
    const struct onnx_scope *home; /* where a graph that is passed to a function was written */
} onnx_attribute;

typedef VEC(onnx_attribute) onnx_attributes;

typedef struct onnx_node_proto {
    const char *name, *op_type, *domain, *overload;
    onnx_names inputs, outputs; /* an empty name leaves one out */
    onnx_attributes attributes;
    pb_cursor message;

    /* Set by onnx_resolve: one of `op` and `function`. */
    const onnx_op *op;
    const onnx_function *function;
    int opset;

    struct loop_form *loop_form; /* what earlier imports of a Loop have learnt */
    bool else_failed;   /* of an If: that branch could not be built, so it is now tried first */
    int64_t draw_count; /* how many times a seeded random node has been imported */
} onnx_node_proto;

typedef struct onnx_dim {
    int64_t size;     /* negative if there is none */
    const char *name; /* may be empty */
} onnx_dim;

/* The type and dims are those of the tensors inside any sequence or optional. */
typedef struct onnx_value_info {
    const char *name;
    bool is_tensor, has_shape;
    bool is_optional, is_sequence; /* with both, an optional sequence */
    int64_t type;
    VEC(onnx_dim) dims;
    size_t port; /* set by onnx_declare_ports: its first entry in the interface */
} onnx_value_info;

struct onnx_graph {
    VEC(onnx_node_proto) nodes;
    VEC(onnx_value_info) inputs, outputs;
    VEC(const onnx_tensor *) initializers;
    const char *name, *description; /* each may be NULL */
    onnx_names captures; /* set by onnx_sort: the names that it uses but does not define */
    pb_cursor message;
    map value_infos; /* by name; set by onnx_index_value_infos */
};

typedef struct onnx_opset {
    const char *domain;
    int64_t version;
} onnx_opset;

typedef VEC(onnx_opset) onnx_opsets;

struct onnx_function {
    const char *name, *domain, *overload;
    int64_t opset; /* of the default domain; 0 if there is none */
    onnx_opsets opsets;
    onnx_graph body;
    onnx_attributes defaults;
};

typedef struct onnx_property {
    const char *key, *value;
} onnx_property;

typedef struct onnx_model {
    int64_t opset; /* of the default domain; 0 if there is none */
    onnx_opsets opsets;
    onnx_graph *graph;
    VEC(onnx_function *) functions;
    bool is_tensor; /* the file starts as a TensorProto does, so the rest was not read */
    const char *producer, *domain, *version, *description; /* each may be NULL */
    VEC(onnx_property) properties;
    bool is_resolved; /* but for any operators that are not supported */
} onnx_model;

/* A fault sticks to the cursor's source. The default domain is always "". */
onnx_model *onnx_parse_model(arena *a, pb_cursor message);
onnx_tensor *onnx_parse_tensor(arena *a, pb_cursor message);

/* Reads the types that a graph declares for its inner values, which an import has no use for. */
void onnx_index_value_infos(arena *a, onnx_graph *graph);

/* Puts the nodes of a graph and of its subgraphs after those that they need, and otherwise keeps
 * their order. Fails on a cycle, or a name that is defined twice. */
weir_status onnx_sort(arena *a, onnx_graph *graph);

/* Finds the operator or function for each node that the main graph reaches, and sorts those nodes.
 * The error lists every operator that is not supported. */
weir_status onnx_resolve(arena *a, onnx_model *model);

/* How deep subgraphs and function calls may nest, together. */
enum { ONNX_MAX_NESTING = 100 };

/* Its name, or else that of its first output. */
const char *onnx_node_label(const onnx_node_proto *node);

#endif
