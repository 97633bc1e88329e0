/* Parses tensors and shapes. Spaces do not matter, and parentheses do as well as brackets. */
#include "tools/weir/literal.h"

#include "tools/weir/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define BAD_LITERAL(...) status_new(WEIR_INVALID_ARGUMENT, __VA_ARGS__)
#define SPACES " \t\r\n"

static bool accept(const char **cursor, const char *choices)
{
    *cursor += strspn(*cursor, SPACES);
    bool is_there = **cursor && strchr(choices, **cursor);
    *cursor += is_there;
    return is_there;
}

/* Up to the next of `stops`, less the spaces around it. */
static const char *read_word(arena *a, const char **cursor, const char *stops)
{
    const char *start = *cursor + strspn(*cursor, SPACES);
    size_t length = strcspn(start, stops);
    *cursor = start + length;
    while (length && strchr(SPACES, start[length - 1]))
        length--;
    return arena_printf(a, "%.*s", (int)length, start);
}

/* ---- Elements ----------------------------------------------------------------------------- */

static bool parse_integer(const char *word, weir_dtype dtype, void *out_element)
{
    char *end;
    errno = 0;
    bool is_signed = dtype_is_signed_integer(dtype);
    int64_t number = is_signed ? strtoll(word, &end, 10) : (int64_t)strtoull(word, &end, 10);
    memcpy(out_element, &number, dtype_size(dtype));
    return end != word && !*end && !errno && (is_signed || *word != '-') &&
           dtype_load_integer(dtype, out_element) == number;
}

static bool parse_float(const char *word, weir_dtype dtype, void *out_element)
{
    char *end;
    double number = strtod(word, &end);
    return end != word && !*end && element_store(dtype, number, out_element) &&
           isfinite(number) == isfinite(dtype_load_double(dtype, out_element));
}

static bool parse_element(const char *word, weir_dtype dtype, void *out_element)
{
    if (dtype != WEIR_BOOL)
        return (dtype_is_integer(dtype) ? parse_integer : parse_float)(word, dtype, out_element);
    bool is_true = strcasecmp(word, "true") == 0 || strcmp(word, "1") == 0;
    *(uint8_t *)out_element = is_true;
    return is_true || strcasecmp(word, "false") == 0 || strcmp(word, "0") == 0;
}

bool literal_is_tensor(const char *text)
{
    text += strspn(text, SPACES);
    char *end;
    (void)strtod(text, &end);
    if (end == text)
        end += strncasecmp(text, "true", 4) == 0 ? 4 : strncasecmp(text, "false", 5) == 0 ? 5 : 0;
    return end == text ? *text == '[' || *text == '(' : strchr("," SPACES, *end) != NULL;
}

/* ---- Tensors ------------------------------------------------------------------------------ */

typedef struct tensor_parser {
    const char *cursor;
    array_type type; /* a size is -1 until a list at that depth has ended */
    buffer elements;
} tensor_parser;

static weir_status read_element(tensor_parser *p)
{
    arena *a = p->elements.arena;
    const char *word = read_word(a, &p->cursor, ",[]()");
    uint64_t element;
    if (!parse_element(word, p->type.dtype, &element))
        return BAD_LITERAL("%s is not a value of type %s", quote_name(a, word),
                           weir_dtype_name(p->type.dtype));
    buffer_append(&p->elements, &element, dtype_size(p->type.dtype));
    return NULL;
}

static weir_status read_item(tensor_parser *p, int depth)
{
    if (depth == p->type.rank)
        return read_element(p);
    if (!accept(&p->cursor, "[("))
        return BAD_LITERAL("the lists do not all nest to one depth");
    int64_t count = 0;
    for (bool more = true; !accept(&p->cursor, "])"); more = accept(&p->cursor, ","), count++) {
        if (!more || !*p->cursor)
            return BAD_LITERAL("a comma or a closing bracket is missing");
        TRY(read_item(p, depth + 1));
    }
    if (p->type.dims[depth] >= 0 && p->type.dims[depth] != count)
        return BAD_LITERAL("the lists at one depth differ in length");
    p->type.dims[depth] = count;
    return NULL;
}

weir_status literal_tensor(arena *a, const char *text, const port_info *p, weir_tensor **out_tensor)
{
    if (!dtype_size(p->dtype))
        return BAD_LITERAL("the type of input %s is not known, so its value must be in a file",
                           quote_name(a, p->name));
    const char *start = text;
    bool is_bare = !accept(&start, "[(");
    if (is_bare && (strchr(text, ',') || p->rank > 0))
        text = arena_printf(a, "[%s]", text);

    tensor_parser parser = {text, {.dtype = p->dtype}, {.arena = a}};
    for (start = text; accept(&start, "[(");)
        TRY(array_type_add_axis(&parser.type, -1));
    TRY(read_item(&parser, 0));
    if (parser.cursor[strspn(parser.cursor, SPACES)])
        return BAD_LITERAL("%s follows the end of the value", quote_name(a, parser.cursor));
    return tensor_from_bytes(a, &parser.type, parser.elements.bytes, parser.elements.size,
                             out_tensor);
}

/* ---- Shapes ------------------------------------------------------------------------------- */

static weir_status parse_dim(arena *a, const char *word, weir_dim *out_dim)
{
    *out_dim = (weir_dim){-1, NULL};
    if (strcmp(word, "?") == 0 || strcmp(word, "-1") == 0 || strcmp(word, "None") == 0)
        return NULL;
    if (isalpha((unsigned char)*word) || *word == '_')
        out_dim->name = word;
    else if (!parse_integer(word, WEIR_I64, &out_dim->size) || out_dim->size < 0)
        return BAD_LITERAL("%s is not a size, a name or \"?\"", quote_name(a, word));
    return NULL;
}

weir_status literal_shape(arena *a, const char *text, port_info *out_port)
{
    weir_dim *dims = ARENA_ARRAY(a, weir_dim, WEIR_MAX_RANK);
    *out_port = (port_info){.dims = dims};
    if (strpbrk(text, "[(")) {
        const char *type = read_word(a, &text, "[(");
        out_port->dtype = dtype_from_name(type, strlen(type));
        if (*type && !out_port->dtype)
            return BAD_LITERAL("%s is not a type, such as f32 or i64", quote_name(a, type));
    }
    bool is_bracketed = accept(&text, "[(");
    bool is_product = !text[strspn(text, "0123456789x?])" SPACES)] && *text != 'x';
    const char *stops = is_product ? "x])" : ",])";
    for (bool more = true; is_bracketed ? !accept(&text, "])") : more;) {
        if (!more)
            return BAD_LITERAL("a comma or a closing bracket is missing");
        if (out_port->rank == WEIR_MAX_RANK)
            return status_new(WEIR_UNSUPPORTED, "the shape has more than %d axes", WEIR_MAX_RANK);
        TRY(parse_dim(a, read_word(a, &text, stops), &dims[out_port->rank++]));
        more = accept(&text, is_product ? "x" : ",");
    }
    if (text[strspn(text, SPACES)])
        return BAD_LITERAL("%s follows the end of the shape", quote_name(a, text));
    return NULL;
}
