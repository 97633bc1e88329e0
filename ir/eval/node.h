/* Evaluates one node from the values of its inputs. */
#ifndef WEIR_IR_EVAL_NODE_H
#define WEIR_IR_EVAL_NODE_H

#include "ir/eval/array.h"
#include "ir/graph.h"

typedef struct evaluator {
    map symbols;              /* as for expr_evaluate */
    struct storage *storages; /* all that are still referenced */
} evaluator;

/* Its memory lasts no longer than `a`. */
evaluator *evaluator_new(arena *a);

/* Gives a dense array uninitialised memory, with one reference. */
void evaluator_allocate(evaluator *e, array *a);

array array_retain(const array *a);

/* Does nothing the second time. */
void array_release(array *a);

weir_status evaluate_expr(const evaluator *e, const expr *x, int64_t *out_value);

/* A dense array with the node's type and present dims, and no memory. */
weir_status evaluate_type(const evaluator *e, const ir_node *node, array *out);

/* For any node but an input or a structure node. If `destination` is given the elements go there,
 * row-major, and nothing is allocated; otherwise the caller releases `out`. */
weir_status evaluate_node(evaluator *e, const ir_node *node, const array *inputs, void *destination,
                          array *out);

/* Fills `results`, which are dense. */
weir_status evaluate_call(evaluator *e, arena *scratch, const ir_node *node, const array *inputs,
                          const array *results);

static inline weir_status in_origin(weir_status status, const char *origin)
{
    return status && origin ? status_context(status, "in %s", origin) : status;
}

/* The error for sizes that break a promise made to a constructor. */
weir_status evaluate_misfit(const ir_node *node);

/* Each of these fills `out`, which is dense and not empty. */
void evaluate_elementwise(const ir_node *node, const array *inputs, const array *out);
weir_status evaluate_indexed(const ir_node *node, const array *inputs, const array *out);
void evaluate_matmul(const ir_node *node, const array *inputs, const array *out);
weir_status evaluate_conv(const evaluator *e, const ir_node *node, const array *inputs,
                          const array *out);

#endif
