/* Reads UTF-8, and escapes what must not be printed. */
#include "runtime/base/quote.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Reads one character. A byte that starts no valid UTF-8 is read alone, and gives -1. */
static int32_t next_character(const char **cursor)
{
    static const int32_t least[] = {0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)(*cursor)++;
    if (bytes[0] < 0x80)
        return bytes[0];
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return -1;

    int more = 1 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    int32_t code = bytes[0] & (0x3f >> more);
    for (int i = 1; i <= more; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return -1;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return -1;
    *cursor += more;
    return code;
}

static bool is_printable(int32_t code)
{
    bool moves_text = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return (code >= 0xa0 && !moves_text) || (code >= 0x20 && code < 0x7f);
}

char *quote_into(char *out, const char *text)
{
    while (*text) {
        const char *start = text;
        bool is_kept = is_printable(next_character(&text));
        for (; start < text; start++) {
            if (is_kept)
                *out++ = *start;
            else
                out += snprintf(out, QUOTE_GROWTH + 1, "\\x%02x", (unsigned char)*start);
        }
    }
    *out = 0;
    return out;
}

const char *quote_bare(arena *a, const char *text)
{
    char *out = ARENA_ARRAY(a, char, strlen(text) * QUOTE_GROWTH + 1);
    quote_into(out, text);
    return out;
}

const char *quote_name(arena *a, const char *text)
{
    return arena_printf(a, "\"%s\"", quote_bare(a, text));
}

const char *quote_json(arena *a, const char *text)
{
    buffer out = {.arena = a};
    buffer_append(&out, "\"", 1);
    while (*text) {
        const char *start = text;
        int32_t code = next_character(&text);
        if (code == '"' || code == '\\')
            buffer_printf(&out, "\\%c", code);
        else if (is_printable(code))
            buffer_append(&out, start, (size_t)(text - start));
        else
            buffer_printf(&out, "\\u%04x", code < 0 ? 0xfffd : code);
    }
    buffer_append(&out, "\"", 1);
    return buffer_text(&out);
}

const char *quote_shape(arena *a, int rank, const int64_t *dims)
{
    buffer out = {.arena = a};
    for (int axis = 0; axis < rank; axis++)
        buffer_printf(&out, "%s%" PRId64, axis ? ", " : "", dims[axis]);
    return arena_printf(a, "[%s]", buffer_text(&out));
}

const char *quote_type(arena *a, const weir_tensor *tensor)
{
    return arena_printf(a, "%s%s", weir_dtype_name(weir_tensor_dtype(tensor)),
                        quote_shape(a, weir_tensor_rank(tensor), weir_tensor_dims(tensor)));
}

bool text_is_utf8(const char *text)
{
    while (*text)
        if (next_character(&text) < 0)
            return false;
    return true;
}
