/* Writes down everything about a graph that its executable depends on. */
#ifndef WEIR_IR_DESCRIBE_H
#define WEIR_IR_DESCRIBE_H

#include "ir/graph.h"

typedef struct ir_span {
    const char *bytes;
    size_t size;
} ir_span;

/* Two graphs that agree in both members compile to the same program. Two that were built by the
 * same steps agree, in any process. */
typedef struct ir_description {
    buffer structure;
    VEC(ir_span) weights; /* the large constants, which are left where they are */
} ir_description;

/* It only reads the graph, which has not failed. */
ir_description ir_describe(arena *a, const ir_graph *g);

#endif
