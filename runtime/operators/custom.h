/* Runs a custom operator's shape rule and computation, and holds it to what was compiled. */
#ifndef WEIR_RUNTIME_OPERATORS_CUSTOM_H
#define WEIR_RUNTIME_OPERATORS_CUSTOM_H

#include "runtime/operators/invocation.h"

/* Fills `out_shapes`, which has `room` for at least the call's outputs, and counts those set. The
 * call's inputs have no data. */
weir_status custom_ask_rule(const weir_operator *op, const weir_invocation *call,
                            output_shape *out_shapes, size_t room, size_t *out_count);

/* The rule's last answer for one call, which holds until its inputs' sizes change. Zeroed is empty.
 */
typedef struct rule_memo {
    const weir_operator *op; /* whose rule answered; NULL to ask again */
    output_shape *shapes;    /* the owner frees it with free */
} rule_memo;

/* Runs a `call` as its reserved attributes say, with whichever operator now has its name. */
weir_status custom_run(const weir_invocation *call, rule_memo *memo);

#endif
