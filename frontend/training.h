/* An import for training: some of the tensors that a model stores become inputs, norms follow their
 * batches, and random numbers come from a key of the caller's. */
#ifndef WEIR_FRONTEND_TRAINING_H
#define WEIR_FRONTEND_TRAINING_H

#include "ir/graph.h"

typedef enum stored_role { STORED_FROZEN, STORED_WEIGHT, STORED_STATISTIC } stored_role;

/* How a model's operators use a tensor. */
enum {
    USED_BY_LAYER = 1,     /* as a weight or bias */
    USED_AS_SETTING = 2,   /* such as a bound, a scale or an initial state */
    USED_AS_STATISTIC = 4, /* of a batch norm */
};

/* A tensor of a model's files. It lives as long as the imported graph. */
typedef struct stored_tensor {
    const char *name;        /* no other has it */
    const char *stored_name; /* as the file has it; NULL if it cannot be trained, only copied */
    weir_dtype dtype;
    int rank;
    const int64_t *dims;
    const void *data; /* at any alignment. Only an import that chooses sets these two. */
    size_t byte_count;
    unsigned uses;

    /* ONNX: the bytes of its message, and of the one that it replaces when it is written. */
    size_t start, end, replaced_start, replaced_end;
    bool is_external;

    stored_role role;
    const ir_node *input; /* unless it is frozen. It is f32 if the file has f16 or bf16. */
    const ir_node *value; /* the input, in the file's type */
    const ir_node *next;  /* of a statistic that a batch moves */
    const void *partner;  /* the other statistic of its norm */
} stored_tensor;

static inline bool stored_is_learned(const stored_tensor *s)
{
    return s->role == STORED_WEIGHT || s->next;
}

typedef struct import_training {
    /* Another import's tensors, whose roles these take. Without them, this import chooses. */
    const struct import_training *chosen;
    const char *const *trainable; /* names and wildcard patterns; none means every parameter */
    size_t trainable_count;
    bool is_training_mode;
    bool wants_losses; /* the model's loss layers read their labels, and add to `loss` */
    const ir_node *(*make_key)(ir_graph *g); /* NULL leaves random numbers as they are */

    /* Set by the import. */
    enum { STORED_NOWHERE, STORED_IN_ONNX, STORED_IN_PARAMS } format;
    VEC(stored_tensor *) tensors;
    map by_name, by_source, by_value;
    const ir_node *key;
    int64_t draw_count;
    const ir_node *loss;
} import_training;

/* Lists a copy of `tensor`, which its reader knows by the address `source`. */
stored_tensor *training_store(import_training *t, ir_graph *g, const void *source,
                              stored_tensor tensor);

/* Gives each listed tensor its role, and adds the inputs. */
void training_begin(import_training *t, ir_graph *g);

/* NULL if `t` is, or if that tensor stays a constant. */
const ir_node *training_value(const import_training *t, const void *source);

/* A key for one draw. */
const ir_node *training_key(import_training *t, ir_graph *g);

/* The element of `x` along `axis` that each i64 label names, or 0 where `counts` is false. Any
 * other label that is out of range, or negative, fails the run. */
const ir_node *training_pick_labels(ir_graph *g, const ir_node *x, int axis, const ir_node *labels,
                                    const ir_node *counts);

/* The operands of a batch norm, which are vectors along axis 1 of `x`. */
typedef struct batch_norm_operands {
    const ir_node *x, *scale, *bias, *mean, *variance;
    double epsilon, momentum; /* the latter is the share of the old statistics that stays */
} batch_norm_operands;

/* Normalises by the batch and moves the statistics toward it. A norm whose own weights are all
 * frozen uses its statistics instead, as all do outside training mode. */
const ir_node *training_batch_norm(import_training *t, ir_graph *g, batch_norm_operands n);

#endif
