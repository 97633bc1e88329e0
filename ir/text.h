/* The graph IR as text, which docs/ir.md describes. */
#ifndef WEIR_IR_TEXT_H
#define WEIR_IR_TEXT_H

#include "ir/graph.h"

/* Whether a file that starts with these bytes means to be IR text, of any version. */
bool ir_is_text(const void *bytes, size_t size);

/* Builds the text's graph in the empty graph `g`, which keeps no pointer into the text. An error
 * sticks to `g`, and gives the line and column. Runs under arena_guard. */
void ir_parse(ir_graph *g, const char *text, size_t size);

typedef enum ir_print_style {
    IR_PRINT_EXACT,
    IR_PRINT_BRIEF, /* for people: large constants and origins are left out, so it may not parse */
} ir_print_style;

/* Appends the live part of a graph that has not failed. It only reads the graph. */
void ir_print(buffer *out, const ir_graph *g, ir_print_style style);

/* Where a node stands in printed text. */
typedef struct ir_listed {
    const char *name; /* of its value; NULL if it has none, or is not live */
    size_t line;      /* the offset at which its statement starts; 0 if it has none */
} ir_listed;

/* Prints briefly, and gives an entry for each node, by id. They live in the buffer's arena. */
const ir_listed *ir_print_listed(buffer *out, const ir_graph *g);

#endif
