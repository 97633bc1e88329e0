/* An MXNet model, and the stages that take it from its files to a graph. Each stage fails on the
 * job's graph, and expects that no earlier one has. */
#ifndef WEIR_FRONTEND_MXNET_MODEL_H
#define WEIR_FRONTEND_MXNET_MODEL_H

#include "frontend/job.h"
#include "runtime/files/arrays.h"

enum { MX_MAX_OUTPUTS = 1 << 14 }; /* of one node */

typedef struct mx_op mx_op;

/* A size that the file leaves out: of an input, or of `_zeros` that MXNet would fit to its use. */
typedef struct mx_size {
    int64_t value; /* -1 while it is open */
    const char *name;
    const char *role; /* a better name, such as "height"; may be NULL */
    enum { MX_BLANK, MX_OF_INPUT, MX_NAMED_BY_USER } standing; /* the higher of two equals stays */
    struct mx_size *same_as;
} mx_size;

/* One output of a node. */
typedef struct mx_entry {
    size_t node, output;
} mx_entry;

typedef VEC(mx_entry) mx_entries;

typedef struct mx_attribute {
    const char *name, *value;
} mx_attribute;

/* A node of the symbol: an operator, or a variable. */
typedef struct mx_record {
    const char *name;
    const char *op_name; /* NULL for a variable */
    VEC(mx_attribute) attributes;
    mx_entries inputs; /* variables, or earlier operators */

    size_t outputs_used; /* one more than the last that is needed; 0 if the node is not */
    bool is_weight;
    const mx_op *op;
    const named_array *array; /* dense; NULL for an input */
    mx_size *sizes;           /* WEIR_MAX_RANK of them, or NULL if it has left none out */
} mx_record;

typedef struct mx_input {
    mx_record *variable;
    weir_dtype dtype;
    int rank; /* -1 until it is known */
    bool is_ambiguous;
} mx_input;

typedef struct mx_model {
    import_job *job;
    arena *arena;    /* lasts for the whole import */
    int64_t version; /* 10901 for 1.9.1 */
    VEC(mx_record) records;
    mx_entries heads;
    VEC(mx_input) inputs;
} mx_model;

/* symbol.c: fills in the version, the heads and the first half of each record. */
void mx_read_symbol(mx_model *model);

/* NULL if the record has no such attribute. */
const char *mx_record_attribute(const mx_record *record, const char *name);

/* resolve.c: finds what the heads need, and its operators. */
void mx_resolve(mx_model *model);

/* weights.c: gives each variable its array, or else lists it among the inputs. */
void mx_bind_variables(mx_model *model);

/* infer.c: gives each input a type, a rank and its sizes. */
void mx_infer_inputs(mx_model *model);

/* One pass over the operators, for real or to try out a guess at the inputs. */
typedef struct mx_walk {
    mx_model *model;
    ir_graph *graph;
    arena *arena;
    struct mx_node **nodes; /* by record */
    map sizes_by_symbol;
    size_t reached;      /* the record that failed, or else their number */
    int stretched_ranks; /* how often broadcasting gave new axes to a computed value */
} mx_walk;

/* walk.c: builds the model from a value for each input, and adds the graph's outputs. */
void mx_walk_model(mx_walk *walk, const ir_node *const *inputs);

/* survey.c: fills the job's record from a resolved model. The walk may not have begun. */
void mx_survey(const mx_model *model, const mx_walk *walk);

mx_size *mx_size_root(mx_size *size);

/* In the walk's graph. */
const expr *mx_size_expr(mx_walk *walk, mx_size *size);

#endif
