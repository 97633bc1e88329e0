/* Prints names, and sizes in a form that does not depend on the order in which they were made. */
#include "ir/text/literal.h"
#include "ir/text/printer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_SIZE = 72 }; /* characters of an expression; a longer one gets a name */

const char *printer_quoted(printer *p, const char *string)
{
    buffer text = {.arena = p->arena};
    write_string(&text, string);
    return text.bytes;
}

const char *printer_name(printer *p, const char *name)
{
    lexer l = lexer_start(name, strlen(name));
    token t = lexer_next(&l);
    bool is_word = t.kind == TOKEN_WORD && token_is(t, name);
    return is_word && !token_is(t, "if") && !token_is(t, "loop") ? name : printer_quoted(p, name);
}

const char *printer_remember_size(printer *p, const expr *e, const char *text)
{
    map_put_pointer(p->arena, &p->sizes, e, text);
    VEC_PUSH(p->arena, &p->size_order, e);
    return text;
}

const char *printer_new_size_name(printer *p)
{
    return arena_printf(p->arena, "$%zu", p->size_count++);
}

const char *printer_define_size(printer *p, const expr *e, const char *definition)
{
    const char *name = printer_new_size_name(p);
    buffer_printf(p->out, "%*ssize %s = %s\n", 4 * p->depth, "", name, definition);
    return printer_remember_size(p, e, name);
}

static const char *factor_text(printer *p, const expr *e)
{
    const char *text = printer_size(p, e);
    bool binds_loosely = e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT || e->kind == EXPR_DIV;
    return binds_loosely ? arena_printf(p->arena, "(%s)", text) : text;
}

typedef struct term {
    const char *text;
    int64_t coefficient;
} term;

static int compare_terms(const void *first, const void *second)
{
    const term *a = first, *b = second;
    int by_sign = (a->coefficient < 0) - (b->coefficient < 0);
    return by_sign ? by_sign : strcmp(a->text, b->text);
}

/* The operands, sorted by their text if their order means nothing. */
static term *operand_terms(printer *p, const expr *e)
{
    term *terms = ARENA_ARRAY(p->arena, term, (size_t)e->count);
    for (int i = 0; i < e->count; i++) {
        const expr *operand = e->operands[i];
        terms[i].coefficient = e->kind == EXPR_SUM ? e->coefficients[i] : 1;
        bool is_factor = e->kind == EXPR_PRODUCT || e->kind == EXPR_DIV ||
                         (e->kind == EXPR_SUM && operand->kind == EXPR_DIV);
        terms[i].text = is_factor ? factor_text(p, operand) : printer_size(p, operand);
    }
    if (e->kind != EXPR_DIV && e->kind != EXPR_MOD && e->kind != EXPR_IF_ZERO &&
        e->kind != EXPR_IF_NEGATIVE)
        qsort(terms, (size_t)e->count, sizeof *terms, compare_terms);
    return terms;
}

static void write_term(buffer *out, term t)
{
    if (out->size) {
        bool subtracts = t.coefficient < 0 && t.coefficient != INT64_MIN;
        buffer_printf(out, subtracts ? " - " : " + ");
        t.coefficient = subtracts ? -t.coefficient : t.coefficient;
    }
    if (t.text && (t.coefficient == 1 || t.coefficient == -1))
        buffer_printf(out, "%s%s", t.coefficient < 0 ? "-" : "", t.text);
    else
        buffer_printf(out, "%" PRId64 "%s%s", t.coefficient, t.text ? "*" : "",
                      t.text ? t.text : "");
}

/* Recurses no deeper than EXPR_MAX_DEPTH. */
const char *printer_size(printer *p, const expr *e)
{
    static const char *const functions[] = {
        [EXPR_MOD] = "mod",         [EXPR_MIN] = "min",
        [EXPR_MAX] = "max",         [EXPR_BROADCAST] = "broadcast",
        [EXPR_IF_ZERO] = "if_zero", [EXPR_IF_NEGATIVE] = "if_negative"};
    const char *known = map_get_pointer(&p->sizes, e);
    if (known)
        return known;
    if (e->kind == EXPR_SYMBOL)
        return printer_remember_size(p, e, printer_name(p, e->name));

    buffer text = {.arena = p->arena};
    const term *terms = operand_terms(p, e);
    if (e->kind == EXPR_CONSTANT || e->kind == EXPR_SUM) {
        for (int i = 0; i < e->count; i++)
            write_term(&text, terms[i]);
        if (e->value || !e->count)
            write_term(&text, (term){.coefficient = e->value});
    } else if (functions[e->kind]) {
        buffer_printf(&text, "%s(", functions[e->kind]);
        for (int i = 0; i < e->count; i++)
            buffer_printf(&text, "%s%s", terms[i].text, i + 1 < e->count ? ", " : ")");
    } else {
        const char *sign = e->kind == EXPR_DIV ? " / " : "*";
        for (int i = 0; i < e->count; i++)
            buffer_printf(&text, "%s%s", i ? sign : "", terms[i].text);
    }
    return (text.size > LONGEST_SIZE ? printer_define_size : printer_remember_size)(p, e,
                                                                                    text.bytes);
}
