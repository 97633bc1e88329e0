/* Sequences of tensors. One whose tensors are each known is a list, and leaves nothing in the
 * graph. Any other is packed into tensors, so that it runs on every target.
 *
 * These fail as importers do, and after a failure give a sequence that is safe to use. */
#ifndef WEIR_FRONTEND_ONNX_SEQUENCE_H
#define WEIR_FRONTEND_ONNX_SEQUENCE_H

#include "frontend/onnx/node.h"

/* Loops are unrolled, and sequences listed, up to this length. */
enum { SEQUENCE_MOST_LISTED = 1024 };

/* What is known of all the tensors of a sequence. */
typedef struct sequence_type {
    weir_dtype dtype;
    int rank;                        /* the highest; -1 if there are no tensors */
    const expr *dims[WEIR_MAX_RANK]; /* NULL where they may differ */
} sequence_type;

typedef struct sequence_packing {
    const ir_node *data;   /* the tensors' elements, end to end */
    const ir_node *shapes; /* i64[length, rank], with -1 for an axis that a tensor lacks */
    const ir_node *starts; /* i64[length + 1]: where each lies in `data` */
} sequence_packing;

struct onnx_sequence {
    sequence_type type;
    const expr *length;
    struct sequence_list *list; /* NULL unless it is one; may go on past `length` */
    sequence_packing packing;   /* a list gets one when it first needs it */
};

/* ---- Types -------------------------------------------------------------------------------- */

sequence_type sequence_type_of(const ir_node *x);

/* Widens `type` to cover `other` too. */
void sequence_type_join(onnx_node *node, sequence_type *type, const sequence_type *other);

/* Whether all the tensors have one known shape. */
bool sequence_is_uniform(const sequence_type *type);

/* ---- Making ------------------------------------------------------------------------------- */

onnx_sequence *sequence_of(onnx_node *node, const ir_node *const *items, size_t count);
onnx_sequence *sequence_empty(onnx_node *node, weir_dtype dtype);

/* The caller vouches that they agree. */
onnx_sequence *sequence_packed(onnx_node *node, const sequence_type *type, const ir_node *data,
                               const ir_node *shapes);

/* The slices of `x` along axis 0, which they lack. */
onnx_sequence *sequence_unstack(onnx_node *node, const ir_node *x);

/* Pieces of `x` along `axis`, of the i64 vector `sizes`, which must add up to that axis. */
onnx_sequence *sequence_split(onnx_node *node, const ir_node *x, int axis, const ir_node *sizes);

/* ---- Changing: each gives a new sequence. A negative position counts from the end. -------- */

onnx_sequence *sequence_append(onnx_node *node, onnx_sequence *s, const ir_node *x);
onnx_sequence *sequence_insert(onnx_node *node, onnx_sequence *s, const expr *position,
                               const ir_node *x);
onnx_sequence *sequence_erase(onnx_node *node, onnx_sequence *s, const expr *position);
onnx_sequence *sequence_chain(onnx_node *node, onnx_sequence *first, onnx_sequence *second);

/* ---- Reading ------------------------------------------------------------------------------ */

/* The `length` tensors of a list; otherwise NULL. */
const ir_node *const *sequence_items(const onnx_sequence *s);

/* With `shapes` padded to `rank` columns, if that is more. */
sequence_packing sequence_pack(onnx_node *node, onnx_sequence *s, int rank);

const ir_node *sequence_at(onnx_node *node, onnx_sequence *s, const expr *position);

/* Joins the tensors along `axis`, or along a new axis 0. */
const ir_node *sequence_concat(onnx_node *node, onnx_sequence *s, int axis);
const ir_node *sequence_stack(onnx_node *node, onnx_sequence *s);

#endif
