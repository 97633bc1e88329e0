/* What an operator's importer works with: one node's inputs, attributes and outputs.
 *
 * Importers carry no error plumbing, since a failure sticks to the graph. But a failed step gives a
 * rank-0 poison value, so test ir_failed before indexing the dims of anything computed. */
#ifndef WEIR_FRONTEND_ONNX_NODE_H
#define WEIR_FRONTEND_ONNX_NODE_H

#include "frontend/job.h"
#include "frontend/onnx/model.h"
#include "ir/nn.h"

#include <limits.h>

typedef struct onnx_sequence onnx_sequence;

/* A tensor or a sequence, or an optional one. With no member set, an input was left out. */
typedef struct onnx_value {
    const ir_node *tensor;
    onnx_sequence *sequence;
    const ir_node
        *present; /* of an optional: a bool scalar. If it is false, the rest may be NULL. */
} onnx_value;

static inline bool onnx_is_given(onnx_value value)
{
    return value.tensor || value.sequence || value.present;
}

typedef struct onnx_node {
    ir_graph *graph;
    arena *arena; /* lasts for the whole import */
    import_job *job;
    onnx_node_proto *proto;
    const onnx_op *op;
    int opset;
    const ir_node **inputs, **outputs; /* NULL where there is no tensor */
    onnx_value *values, *results;      /* the same, for operators that take more than tensors */
    int input_count, output_count;
    onnx_attributes attributes; /* with references to a function's attributes filled in */
    bool *attribute_was_read;   /* one that the importer does not read is refused */
    struct onnx_scope *scope;
    record_node *entry; /* NULL unless the job has a record */
} onnx_node;

enum { ONNX_ANY = INT_MAX };

/* A node takes the last row of its name whose `since` does not exceed its opset. */
struct onnx_op {
    const char *name;
    int since;
    struct {
        int min, max; /* the first `min` inputs are never NULL */
    } inputs;
    void (*import)(onnx_node *node);

    /* For importers that serve several rows. */
    ir_op primitive;
    const ir_node *(*formula)(onnx_node *node, const ir_node *x);
};

/* Each ends with a row that has no name. */
extern const onnx_op onnx_activation_ops[], onnx_arithmetic_ops[], onnx_attention_ops[],
    onnx_control_ops[], onnx_filter_ops[], onnx_index_ops[], onnx_norm_ops[], onnx_product_ops[],
    onnx_quantize_ops[], onnx_recurrent_ops[], onnx_reduce_ops[], onnx_resize_ops[],
    onnx_sample_ops[], onnx_shape_ops[], onnx_signal_ops[], onnx_slice_ops[], onnx_source_ops[],
    onnx_sequence_ops[];

typedef struct onnx_ints {
    const int64_t *items;
    size_t count;
    bool given;
} onnx_ints;

typedef struct onnx_exprs {
    const expr *const *items;
    size_t count;
    bool given;
} onnx_exprs;

/* ---- Failing ------------------------------------------------------------------------------ */

#define onnx_invalid(node, ...) ir_fail((node)->graph, WEIR_INVALID_ARGUMENT, __VA_ARGS__)
#define onnx_unsupported(node, ...) ir_fail((node)->graph, WEIR_UNSUPPORTED, __VA_ARGS__)

/* onnx_unsupported, for a tensor or a size that had to be a constant. The inputs that decide it are
 * reported, so that the model can be imported again with those fixed. */
#define onnx_needs_value(node, value, ...) \
    (import_need_value((node)->job, value), onnx_unsupported(node, __VA_ARGS__))
#define onnx_needs_size(node, size, ...) \
    (import_need_size((node)->job, size), onnx_unsupported(node, __VA_ARGS__))

/* Each gives false if it fails, or the graph has failed. `what` names the thing for the user. */
bool onnx_has_rank(onnx_node *node, const ir_node *x, const char *what, int low, int high);
bool onnx_has_count(onnx_node *node, size_t count, const char *what, size_t expected);

/* Requires that `x` has these dims, and returns it with the very same ones. */
const ir_node *onnx_with_dims(onnx_node *node, const ir_node *x, const char *what, int rank,
                              const expr *const *dims);

/* ---- Attributes --------------------------------------------------------------------------- */

/* NULL if the node has none. Fails if it has another type. */
const onnx_attribute *onnx_attr(onnx_node *node, const char *name, onnx_attribute_type type);

int64_t onnx_attr_int(onnx_node *node, const char *name, int64_t otherwise);
bool onnx_attr_flag(onnx_node *node, const char *name, bool otherwise);
float onnx_attr_float(onnx_node *node, const char *name, float otherwise);
const char *onnx_attr_string(onnx_node *node, const char *name, const char *otherwise);
onnx_ints onnx_attr_ints(onnx_node *node, const char *name);
weir_dtype onnx_attr_dtype(onnx_node *node, const char *name, weir_dtype otherwise);

/* The "axis" attribute, made to count from the start. */
int onnx_attr_axis(onnx_node *node, int64_t otherwise, int rank);

/* Which of the space-separated `choices` a string is; the first if the node has no such string. */
int onnx_attr_choice(onnx_node *node, const char *name, const char *choices);

/* An integer without a default, in [low, high]. Gives `low` if it fails. */
int64_t onnx_attr_required(onnx_node *node, const char *name, int64_t low, int64_t high);

/* Accepts an attribute that cannot change the result. */
void onnx_attr_ignore(onnx_node *node, const char *name);

/* ---- Inputs and outputs ------------------------------------------------------------------- */

/* NULL if it is left out. */
static inline const ir_node *onnx_input(const onnx_node *node, int index)
{
    return index < node->input_count ? node->inputs[index] : NULL;
}

/* The same, as a rank-0 value, given that it must have one element. */
const ir_node *onnx_scalar_input(onnx_node *node, int index, const char *what);

/* Integers that were the attribute `name` in older opsets, and are input `index` in newer ones.
 * Those that decide axes or rank must be fixed; sizes may be computed as the model runs. */
onnx_ints onnx_fixed_operand(onnx_node *node, int index, const char *name);
onnx_exprs onnx_sizes_operand(onnx_node *node, int index, const char *name);

/* Which axis each of `count` entries is for: those listed, or else the first ones. */
bool onnx_listed_axes(onnx_node *node, onnx_ints listed, size_t count, int rank, int *out_axes);

/* The value of a one-element integer or bool tensor, known now or read as the model runs. */
const expr *onnx_integer(onnx_node *node, const ir_node *value);

/* Requires that `size` can be a dim, and returns it with bounds that say so. */
const expr *onnx_dim_from(onnx_node *node, const expr *size, const char *what);

/* The elements of a small constant; otherwise NULL. */
const double *onnx_known_floats(onnx_node *node, const ir_node *value);

/* The elements of a small float tensor that is computed from sizes and whole numbers, on the
 * assumption that it is exact; otherwise NULL. */
const expr *const *onnx_whole_numbers(onnx_node *node, const ir_node *x);

/* The dims of a shape operand. Returns their rank, which is 0 after a failure. */
int onnx_shape_operand(onnx_node *node, int index, const char *name, const expr **out_dims);

/* Fails, and gives false, if one of them is left out. */
bool onnx_has_inputs_from(onnx_node *node, int first);

/* What an optional holds, which is required to be there; any other value as it is. After a failure,
 * a poison tensor. */
onnx_value onnx_unwrap(onnx_node *node, onnx_value value);
const ir_node *onnx_as_tensor(onnx_node *node, onnx_value value, const char *what);

bool onnx_wants_output(const onnx_node *node, int index);

/* Does nothing if the node has fewer outputs. */
void onnx_output(onnx_node *node, int index, const ir_node *value);

/* An importer that gives its first input to the row's formula, in f32 if it is f16 or bf16. */
void onnx_import_formula(onnx_node *node);

/* ---- Shared by importers ------------------------------------------------------------------ */

const ir_node *onnx_constant(onnx_node *node, const onnx_tensor *tensor);

/* Imports a subgraph of tensors that sees the node's scope. There is a value for each port. */
void onnx_import_subgraph(onnx_node *node, const onnx_graph *subgraph, const ir_node *const *inputs,
                          const ir_node **out_outputs);

/* An activation that recurrent cells can also name. */
const ir_node *onnx_thresholded_relu(ir_graph *g, const ir_node *x, double alpha);

/* Conv's work, on any operands. */
const ir_node *onnx_conv(onnx_node *node, const ir_node *x, const ir_node *weights,
                         const ir_node *bias);

#endif
