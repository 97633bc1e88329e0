/* Runs a body again and again: unrolled where that lets it fold away, and otherwise as a `loop`. */
#ifndef WEIR_FRONTEND_ONNX_LOOP_H
#define WEIR_FRONTEND_ONNX_LOOP_H

#include "frontend/onnx/sequence.h"
#include "frontend/onnx/walk.h"

typedef enum loop_role {
    LOOP_CARRIED,
    LOOP_APPENDED, /* a sequence that the body only appends to, and so need not be carried */
    LOOP_STACKED,  /* the same, of tensors that must all have one shape */
} loop_role;

typedef struct onnx_loop onnx_loop;
struct onnx_loop {
    onnx_node *node;
    const onnx_graph *body;
    const expr *trip_count;   /* NULL if there is no limit */
    const ir_node *condition; /* NULL if the loop just counts */
    bool folds;               /* whether unrolling a few iterations is likely to pay */
    size_t count;
    onnx_value *values; /* the initial ones, which become the last */
    loop_role *roles;
    struct loop_form **form; /* what earlier imports of this loop have learnt; starts as NULL */

    /* Imports one iteration, which replaces each of `values`. Returns the next condition, if the
     * loop has one. It may be called for an iteration more than once. */
    const ir_node *(*step)(const onnx_loop *loop, const expr *iteration, onnx_value *values);
    const void *context;
};

/* A loop of `carried_count` values that the caller fills in, then of `gathered_count` sequences
 * that start empty and have the given role. */
onnx_loop loop_new(onnx_node *node, const onnx_graph *body, size_t carried_count,
                   size_t gathered_count, loop_role role);

/* For a step: imports the body, and gives its outputs from `first_output` on to `values`. Those
 * after the first `carried_count` are appended. Returns all the outputs. */
onnx_value *loop_import_body(const onnx_loop *loop, const onnx_value *inputs, size_t first_output,
                             size_t carried_count, onnx_value *values);

void loop_run(onnx_loop *loop);

/* Importers, in ops/scan.c. */
void onnx_import_scan(onnx_node *node);
void onnx_import_batched_scan(onnx_node *node);

#endif
