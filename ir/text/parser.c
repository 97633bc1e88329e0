/* The IR text parser's tokens, errors, names and smallest phrases. */
#include "ir/text/parser.h"

#include <inttypes.h>
#include <string.h>

void parser_locate(parser *p, token t)
{
    if (ir_failed(p->g))
        return;
    p->place = t;
    if (!p->states_origins)
        p->g->origin = arena_printf(p->g->shared, "line %zu, column %zu", t.line, t.column);
}

const ir_node *parser_fail(parser *p, token t, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = ir_failed(p->g) ? "" : arena_printf_v(p->arena, format, arguments);
    va_end(arguments);
    parser_locate(p, t);
    p->token = (token){.text = ""};
    return ir_fail(p->g, WEIR_BAD_FILE, "%s", message);
}

static const char *describe(parser *p, token t)
{
    enum { MOST_SHOWN = 40 };
    if (t.kind == TOKEN_END)
        return "the end of the text";
    if (t.kind == TOKEN_UNCLOSED)
        return "a string with no closing quote";
    if (t.kind == TOKEN_STRING)
        return "a string";
    if (*t.text < ' ' || *t.text > '~')
        return arena_printf(p->arena, "the byte 0x%02x", (unsigned char)*t.text);
    return arena_printf(p->arena, "`%.*s`", t.size < MOST_SHOWN ? (int)t.size : MOST_SHOWN, t.text);
}

const ir_node *parser_reject(parser *p, const char *wanted)
{
    return parser_fail(p, p->token, "expected %s, but found %s", wanted, describe(p, p->token));
}

token parser_take(parser *p)
{
    token taken = p->token;
    p->token = ir_failed(p->g) ? (token){.text = ""} : lexer_next(&p->lexer);
    return taken;
}

token parser_peek_second(const parser *p)
{
    lexer ahead = p->lexer;
    return lexer_next(&ahead);
}

bool parser_accept(parser *p, const char *text)
{
    if (ir_failed(p->g) || !token_is(p->token, text))
        return false;
    parser_take(p);
    return true;
}

void parser_expect(parser *p, const char *text)
{
    if (!parser_accept(p, text))
        parser_reject(p, arena_printf(p->arena, "`%s`", text));
}

bool parser_more_items(parser *p, size_t count, const char *closing)
{
    if (parser_accept(p, closing))
        return false;
    if (count && !parser_accept(p, ","))
        parser_reject(p, arena_printf(p->arena, "`,` or `%s`", closing));
    return !ir_failed(p->g);
}

bool parser_descend(parser *p)
{
    if (p->nesting == TEXT_MAX_NESTING) {
        parser_locate(p, p->token);
        ir_fail(p->g, WEIR_UNSUPPORTED, "the text is nested more than %d deep", TEXT_MAX_NESTING);
    }
    p->nesting += !ir_failed(p->g);
    return !ir_failed(p->g);
}

/* ---- Names -------------------------------------------------------------------------------- */

const char *parse_string(parser *p)
{
    token t = p->token;
    const char *string = t.kind == TOKEN_STRING ? read_string(p->g->shared, t) : NULL;
    if (t.kind != TOKEN_STRING)
        parser_reject(p, "a string");
    else if (!string)
        parser_fail(p, t, "a string's escapes are \\\", \\\\ and \\x01 to \\xff");
    parser_take(p);
    return string ? string : "";
}

name parse_name(parser *p)
{
    if (p->token.kind == TOKEN_STRING)
        return (name){.text = parse_string(p)};
    if (p->token.kind != TOKEN_WORD && p->token.kind != TOKEN_TEMPORARY)
        parser_reject(p, "a name");
    token t = parser_take(p);
    return (name){memcpy(arena_alloc(p->arena, t.size + 1, 1), t.text, t.size),
                  t.kind == TOKEN_TEMPORARY};
}

const void *scope_find(const scope *s, name n)
{
    return map_get(&s->meanings[n.temporary], n.text, strlen(n.text) + 1);
}

static void set_meaning(parser *p, scope *s, name n, const void *meaning)
{
    map_put(p->arena, &s->meanings[n.temporary], n.text, strlen(n.text) + 1, meaning);
}

void scope_define(parser *p, scope *s, name n, const void *meaning)
{
    VEC_PUSH(p->arena, &s->history, (struct shadowed){n, scope_find(s, n)});
    set_meaning(p, s, n, meaning);
}

void scope_rewind(parser *p, scope *s, size_t history_count)
{
    while (s->history.count > history_count) {
        struct shadowed earlier = s->history.items[--s->history.count];
        set_meaning(p, s, earlier.name, earlier.meaning);
    }
}

/* ---- Numbers, axes and types -------------------------------------------------------------- */

void parse_element(parser *p, weir_dtype dtype, void *out_element)
{
    bool negated = parser_accept(p, "-");
    if (!read_element(dtype, negated, p->token, out_element))
        parser_reject(p, arena_printf(p->arena, "a value of type %s", weir_dtype_name(dtype)));
    parser_take(p);
}

int64_t parse_integer(parser *p)
{
    int64_t value = 0;
    parse_element(p, WEIR_I64, &value);
    return value;
}

integer_list parse_integers(parser *p)
{
    integer_list list = {0};
    parser_expect(p, "[");
    while (parser_more_items(p, (size_t)list.count, "]")) {
        if (list.count == WEIR_MAX_RANK)
            parser_fail(p, p->token, "a tensor has at most %d axes", WEIR_MAX_RANK);
        else
            list.items[list.count++] = parse_integer(p);
    }
    return list;
}

int parse_axis(parser *p, const ir_node *x)
{
    token t = p->token;
    int64_t axis = parse_integer(p);
    if (axis >= 0 && axis < x->rank)
        return (int)axis;
    parser_fail(p, t, "%s has no axis %" PRId64, ir_type_text(p->g, x), axis);
    return 0;
}

uint32_t parse_axes(parser *p, const ir_node *x)
{
    uint32_t axes = 0;
    parser_expect(p, "[");
    while (parser_more_items(p, axes, "]")) {
        token t = p->token;
        int axis = parse_axis(p, x);
        if (axes >> axis & 1)
            parser_fail(p, t, "axis %d is named twice", axis);
        axes |= 1u << axis;
    }
    return axes;
}

weir_dtype parse_dtype(parser *p)
{
    weir_dtype dtype = dtype_from_name(p->token.text, p->token.size);
    if (!dtype)
        parser_reject(p, "an element type, such as f32");
    parser_take(p);
    return dtype ? dtype : WEIR_F32;
}
