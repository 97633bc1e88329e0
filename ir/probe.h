/* Learns symbolic shapes from a shape rule that knows only numbers, by trying it on many. */
#ifndef WEIR_IR_PROBE_H
#define WEIR_IR_PROBE_H

#include "ir/graph.h"

typedef struct probed_output {
    weir_dtype dtype;
    int rank;
    uint32_t bounded_axes;
    /* A number, or a dim of an input, if every trial agreed; otherwise NULL. It is a guess. */
    const expr *dims[WEIR_MAX_RANK];
} probed_output;

typedef struct probed_outputs {
    probed_output *items;
    size_t count; /* at least the number wanted, unless the graph has failed */
} probed_outputs;

probed_outputs ir_probe_rule(ir_graph *g, arena *scratch, const weir_operator *op,
                             const ir_callee *callee, const ir_node *const *inputs,
                             size_t input_count, size_t wanted);

#endif
