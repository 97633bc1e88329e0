/* What the parts of the IR text parser share.
 *
 * The first error sticks to the graph, and from then on the text seems to have ended. So every
 * function returns something safe to use, and no caller needs to check. */
#ifndef WEIR_IR_TEXT_PARSER_H
#define WEIR_IR_TEXT_PARSER_H

#include "ir/graph.h"
#include "ir/text/literal.h"

/* Of calls, parentheses and blocks together. */
enum { TEXT_MAX_NESTING = 200 };

typedef struct name {
    const char *text;
    bool temporary;
} name;

/* Names, of which those given inside a block end with it. */
typedef struct scope {
    map meanings[2]; /* by `temporary` */
    VEC(struct shadowed {
        name name;
        const void *meaning;
    })
    history;
} scope;

typedef struct parser {
    ir_graph *g;
    arena *arena; /* ends with the parse */
    lexer lexer;
    token token; /* the next to be taken */
    token place; /* what an error would be about */
    int nesting;
    bool states_origins; /* until the text does, a node's origin is its place */
    scope values, sizes;
} parser;

/* Lists of at most one item for each axis. */
typedef struct size_list {
    int count;
    const expr *items[WEIR_MAX_RANK];
} size_list;

typedef struct integer_list {
    int count;
    int64_t items[WEIR_MAX_RANK];
} integer_list;

typedef VEC(const ir_node *) value_list;

/* ---- parser.c ----------------------------------------------------------------------------- */

/* Makes `t` the place of the nodes and errors that follow. */
void parser_locate(parser *p, token t);
const ir_node *parser_fail(parser *p, token t, const char *format, ...) PRINTF_LIKE(3, 4);

/* Fails with "expected <wanted>", and says what the next token is instead. */
const ir_node *parser_reject(parser *p, const char *wanted);

token parser_take(parser *p);
token parser_peek_second(const parser *p);
bool parser_accept(parser *p, const char *text);
void parser_expect(parser *p, const char *text);

/* Whether another item follows the `count` already read, up to and including `closing`. */
bool parser_more_items(parser *p, size_t count, const char *closing);

/* False, having failed, if that is too deep. Otherwise the caller lowers `nesting` again. */
bool parser_descend(parser *p);

const char *parse_string(parser *p);
name parse_name(parser *p);
void scope_define(parser *p, scope *s, name n, const void *meaning);
const void *scope_find(const scope *s, name n);
void scope_rewind(parser *p, scope *s, size_t history_count);

void parse_element(parser *p, weir_dtype dtype, void *out_element);
int64_t parse_integer(parser *p);
integer_list parse_integers(parser *p);
int parse_axis(parser *p, const ir_node *x);
uint32_t parse_axes(parser *p, const ir_node *x);
weir_dtype parse_dtype(parser *p);

/* ---- parse_size.c, parse_value.c and parse_call.c ----------------------------------------- */

const expr *parse_size(parser *p);
size_list parse_sizes(parser *p);
const ir_node *parse_value(parser *p);

/* A constant's type and elements, as no node. */
weir_array parse_literal(parser *p);

/* From the word `call` on. */
void parse_host_call(parser *p, size_t count, const ir_node **out_results);

#endif
