/* The state of printing one graph. Texts live in its arena. */
#ifndef WEIR_IR_TEXT_PRINTER_H
#define WEIR_IR_TEXT_PRINTER_H

#include "ir/schedule.h"
#include "ir/text.h"

typedef struct printer {
    arena *arena;
    const ir_graph *g;
    ir_schedule schedule;
    ir_print_style style;
    buffer *out;
    buffer line; /* the statement being written, which definitions of sizes may yet precede */
    int depth;
    const char **values; /* the name of each node */
    size_t value_count, size_count;
    map sizes;                    /* the text of each expression */
    VEC(const expr *) size_order; /* in which they got it */
    const char *origin;
    bool stated_origin;
    ir_listed *listed;      /* by id; may be NULL */
    const ir_node *subject; /* of the next line to end */
} printer;

const char *printer_quoted(printer *p, const char *string);

/* Bare if it is a word, and otherwise quoted. */
const char *printer_name(printer *p, const char *name);

/* A long expression is first defined on a line of its own, and then goes by its name. */
const char *printer_size(printer *p, const expr *e);

const char *printer_new_size_name(printer *p);

/* Each gives `e` a text from now on: that one, or a new name for the definition. */
const char *printer_remember_size(printer *p, const expr *e, const char *text);
const char *printer_define_size(printer *p, const expr *e, const char *definition);

#endif
