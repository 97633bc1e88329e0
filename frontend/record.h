/* A model's own nodes and values, and what the import made of each. Only an inspection asks for
 * one. Its lists refer to each other by index, or by RECORD_NONE. */
#ifndef WEIR_FRONTEND_RECORD_H
#define WEIR_FRONTEND_RECORD_H

#include "ir/graph.h"

enum { RECORD_NONE = -1 };

typedef VEC(int32_t) record_indices;

typedef enum record_role {
    RECORD_INPUT,
    RECORD_CONSTANT, /* stored in the file */
    RECORD_COMPUTED,
    RECORD_ARGUMENT, /* of a subgraph */
} record_role;

typedef struct record_value {
    const char *name;
    record_role role;
    int32_t producer;      /* of an argument, the subgraph's owner */
    const ir_node *tensor; /* from the latest time that it was imported; may be NULL */
    const char *type;      /* as the file has it, for want of a tensor; may be NULL */
    int64_t parameters, parameter_bytes;
    bool is_output;
} record_value;

typedef struct record_node {
    int32_t index, parent;
    const char *name, *op, *domain, *region;
    record_indices inputs, outputs, yields;
    VEC(ir_metadata) attributes;
    bool was_imported; /* at least once, without failing */
    bool is_blocked;
} record_node;

typedef struct record_blocker {
    int32_t node;
    const char *message;
    bool needs_input; /* see import_need_value */
} record_blocker;

/* Start one as {.arena = a}. All its texts are copies. */
typedef struct import_record {
    arena *arena;
    const char *format;       /* set once the file has been parsed */
    ir_graph *graph;          /* the caller frees it, even after a failure */
    VEC(record_node *) nodes; /* in order, each followed by those of its regions */
    VEC(record_value *) values;
    VEC(record_blocker) blockers;
    map nodes_by_origin; /* by the text's address, which passes keep */
    map nodes_by_key;    /* for the format's reader */
} import_record;

/* `region` is NULL, and `parent` RECORD_NONE, at the top level. */
record_node *record_add_node(import_record *r, const char *name, const char *op, const char *domain,
                             int32_t parent, const char *region);
int32_t record_add_value(import_record *r, const char *name, record_role role, int32_t producer);
void record_add_attribute(import_record *r, record_node *node, const char *name, const char *value);

/* Makes a value a stored tensor, and counts its parameters. `dtype` is 0 if Weir lacks it. */
void record_store(import_record *r, int32_t value, weir_dtype dtype, size_t rank,
                  const int64_t *dims);

/* `node` may be NULL. The lines of the message that name it are left out. */
void record_block(import_record *r, record_node *node, const char *message, bool needs_input);
void record_lack_of_operator(import_record *r, record_node *node);

static inline void record_origin(import_record *r, const char *origin, const record_node *node)
{
    map_put_pointer(r->arena, &r->nodes_by_origin, origin, node);
}

#endif
