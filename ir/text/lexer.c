/* Cuts IR text into tokens, without regard to the locale. */
#include "ir/text/lexer.h"

#include "ir/text.h"

#include <string.h>

lexer lexer_start(const char *text, size_t size)
{
    if (!size)
        text = "";
    size_t mark = size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3) ? 3 : 0;
    return (lexer){.next = text + mark, .end = text + size, .line = 1, .column = 1};
}

static char peek(const lexer *l)
{
    return l->next < l->end ? *l->next : '\0';
}

static bool continues_character(char c)
{
    return (c & 0xc0) == 0x80;
}

static void step(lexer *l)
{
    char c = *l->next++;
    if (c == '\n' || (c == '\r' && peek(l) != '\n')) {
        l->line++;
        l->column = 1;
    } else if (!continues_character(c)) {
        l->column++;
    }
}

static bool at_line_end(const lexer *l)
{
    return l->next == l->end || *l->next == '\n' || *l->next == '\r';
}

static void skip_spacing(lexer *l)
{
    for (char c; (c = peek(l)) == '#' || c == ' ' || (c >= '\t' && c <= '\r');)
        do
            step(l);
        while (c == '#' && !at_line_end(l));
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static void skip_word(lexer *l)
{
    while (is_letter(peek(l)) || is_digit(peek(l)) || peek(l) == '.')
        step(l);
}

static token_kind skip_string(lexer *l)
{
    while (!at_line_end(l)) {
        char c = *l->next;
        step(l);
        if (c == '"')
            return TOKEN_STRING;
        if (c == '\\' && !at_line_end(l))
            step(l);
    }
    return TOKEN_UNCLOSED;
}

static token_kind skip_token(lexer *l)
{
    if (l->next == l->end)
        return TOKEN_END;
    char first = *l->next;
    step(l);
    if (first == '"')
        return skip_string(l);
    if (is_letter(first) || first == '%' || first == '$') {
        skip_word(l);
        return is_letter(first) ? TOKEN_WORD : TOKEN_TEMPORARY;
    }
    if (is_digit(first)) {
        skip_word(l);
        if ((l->next[-1] == 'e' || l->next[-1] == 'E') && (peek(l) == '-' || peek(l) == '+')) {
            step(l);
            skip_word(l);
        }
        return TOKEN_NUMBER;
    }
    if ((first == '=' || first == '<') && peek(l) == '=')
        step(l);
    return TOKEN_MARK;
}

token lexer_next(lexer *l)
{
    skip_spacing(l);
    token t = {.text = l->next, .line = l->line, .column = l->column};
    t.kind = skip_token(l);
    t.size = (size_t)(l->next - t.text);
    return t;
}

bool token_is(token t, const char *text)
{
    return t.size == strlen(text) && !memcmp(t.text, text, t.size);
}

bool ir_is_text(const void *bytes, size_t size)
{
    lexer l = lexer_start(bytes, size);
    return token_is(lexer_next(&l), "weir") && lexer_next(&l).kind == TOKEN_NUMBER;
}
