/* What an operator's importer works with: one node's inputs, attributes and outputs.
 *
 * Importers carry no error plumbing, since a failure sticks to the graph. But a failed step gives a
 * rank-0 poison value, so test ir_failed before indexing the dims of anything computed. An importer
 * runs for each guess at the inputs, so it fails on any rank that MXNet would refuse. */
#ifndef WEIR_FRONTEND_MXNET_NODE_H
#define WEIR_FRONTEND_MXNET_NODE_H

#include "frontend/mxnet/model.h"
#include "ir/nn.h"

#include <limits.h>

typedef struct mx_node {
    ir_graph *graph;
    arena *arena;
    mx_walk *walk;
    mx_record *record;
    const mx_op *op;
    bool is_numpy; /* its name starts with "_np", so it has NumPy's scalars, bools and shapes */
    const ir_node **inputs;
    int input_count;
    VEC(const ir_node *) outputs;
    bool *attribute_was_read; /* one that the importer does not read is refused */
    const char *origin;
} mx_node;

enum { MX_ANY = INT_MAX };

typedef enum mx_flag {
    MX_WIDENS = 1,         /* f16 and bf16 inputs become f32, and the results are rounded back */
    MX_LOSS = 2,           /* the second input is a label, which only training reads */
    MX_HAS_STATISTICS = 4, /* as its last two inputs, which the oldest files leave out */
} mx_flag;

struct mx_op {
    const char *names; /* with spaces between */
    struct {
        int min, max;
    } inputs;

    /* Returns the first output. `x` is the first input, if there is one. */
    const ir_node *(*import)(mx_node *node, const ir_node *x);
    unsigned flags;
    uint8_t weights; /* a bit for each input that is learned */

    /* For importers that serve several rows. */
    ir_op primitive;
    int variant;
    const ir_node *(*function)(ir_graph *g, const ir_node *x);

    /* With spaces between. Otherwise they are "output", or "output0" and so on. */
    const char *output_names;
};

/* Each ends with a row that has no names. */
extern const mx_op mx_activation_ops[], mx_arithmetic_ops[], mx_detection_ops[], mx_filter_ops[],
    mx_index_ops[], mx_loss_ops[], mx_norm_ops[], mx_product_ops[], mx_recurrent_ops[],
    mx_reduce_ops[], mx_sample_ops[], mx_shape_ops[], mx_slice_ops[], mx_source_ops[];

#define MX_CUSTOM_DOMAIN "mxnet"
extern const mx_op mx_custom_op;

/* ---- Failing ------------------------------------------------------------------------------ */

#define mx_invalid(node, ...) ir_fail((node)->graph, WEIR_INVALID_ARGUMENT, __VA_ARGS__)
#define mx_unsupported(node, ...) ir_fail((node)->graph, WEIR_UNSUPPORTED, __VA_ARGS__)

/* Each gives false if it fails, or the graph has failed. `what` names the thing for the user. */
bool mx_has_rank(mx_node *node, const ir_node *x, const char *what, int low, int high);
bool mx_has_count(mx_node *node, size_t count, const char *what, size_t expected);

/* Requires that `x` has these dims, and returns it with the very same ones. */
const ir_node *mx_with_dims(mx_node *node, const ir_node *x, const char *what, int rank,
                            const expr *const *dims);

/* ---- Attributes, which are all text. "None" is as good as leaving one out. ----------------- */

/* An entry of "None" in a list. Any other integer is brought within 2^53 of zero. */
#define MX_NONE INT64_MIN

typedef struct mx_ints {
    const int64_t *items;
    size_t count;
} mx_ints;

typedef struct mx_floats {
    const double *items;
    size_t count;
} mx_floats;

/* NULL if the node has none. */
const char *mx_attr(mx_node *node, const char *name);

int64_t mx_attr_int(mx_node *node, const char *name, int64_t otherwise);
double mx_attr_float(mx_node *node, const char *name, double otherwise);
bool mx_attr_flag(mx_node *node, const char *name, bool otherwise);
weir_dtype mx_attr_dtype(mx_node *node, const char *name, weir_dtype otherwise);

/* From 1 to INT32_MAX, even after a failure. If `otherwise` is 0, it must be there. */
int64_t mx_attr_count(mx_node *node, const char *name, int64_t otherwise);

/* Made to count from the start. */
int mx_attr_axis(mx_node *node, const char *name, int64_t otherwise, int rank);

/* Such as "(3L, 3L)", "[1,None]" or "2". Empty if the node has none. */
mx_ints mx_attr_ints(mx_node *node, const char *name);
mx_floats mx_attr_floats(mx_node *node, const char *name);

/* The same, with at most one entry for each axis that a tensor may have. */
mx_ints mx_attr_axes(mx_node *node, const char *name);

/* Entry `index` of a list of `count`, from `low` to INT32_MAX. An empty list gives `otherwise`, or
 * fails if that is below `low`. */
int64_t mx_attr_entry(mx_node *node, const char *name, int count, int index, int64_t low,
                      int64_t otherwise);

/* Which of the space-separated `choices` it is. If `otherwise` is negative, it must be there. */
int mx_attr_choice(mx_node *node, const char *name, const char *choices, int otherwise);

/* Accepts the space-separated attributes, which cannot change the result. */
void mx_attr_ignore(mx_node *node, const char *names);

void mx_refuse_unread(mx_node *node);

/* ---- Inputs and outputs ------------------------------------------------------------------- */

/* Fails, and gives the poison value, if the node has too few. */
const ir_node *mx_input_at(mx_node *node, int index, const char *what);

/* Adds one after the first. */
void mx_add_output(mx_node *node, const ir_node *value);

/* Offers a name, such as "batch", for an input's size, if `dim` is one. */
void mx_name_size(mx_node *node, const expr *dim, const char *role);

/* ---- Shared by importers ------------------------------------------------------------------ */

/* NULL unless the model is to be trained, and this walk is the real one. */
static inline import_training *mx_training(const mx_node *node)
{
    const import_job *job = node->walk->model->job;
    return node->graph == job->graph ? job->training : NULL;
}

/* `x`, except in training mode. Along `shared_axes`, elements are dropped together. */
const ir_node *mx_dropout(mx_node *node, const ir_node *x, double rate, uint32_t shared_axes);

const ir_node *mx_identity(mx_node *node, const ir_node *x);

/* Applies the row's `function`, or else its `primitive`. */
const ir_node *mx_unary(mx_node *node, const ir_node *x);

/* Halves go away from zero. */
const ir_node *mx_round(ir_graph *g, const ir_node *x);

#endif
