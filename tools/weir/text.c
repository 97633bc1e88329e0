/* Turns names and numbers into text that is safe to print. */
#include "tools/weir/text.h"

#include "runtime/base/dtype.h"
#include "tools/weir/arrays.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool text_equals(const char *bytes, size_t length, const char *word)
{
    return word && strlen(word) == length && memcmp(bytes, word, length) == 0;
}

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
    return code >= 0xa0 || (code >= 0x20 && code < 0x7f);
}

const char *escaped(arena *a, const char *text)
{
    buffer out = {.arena = a};
    while (*text) {
        const char *start = text;
        if (is_printable(next_character(&text)))
            buffer_append(&out, start, (size_t)(text - start));
        else
            for (; start < text; start++)
                buffer_printf(&out, "\\x%02x", (unsigned char)*start);
    }
    return buffer_text(&out);
}

const char *quoted(arena *a, const char *text)
{
    return arena_printf(a, "\"%s\"", escaped(a, text));
}

const char *json_string(arena *a, const char *text)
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

enum { LONGEST_SUGGESTION = 63 };

/* Counts insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static int edit_distance(const char *x, int x_length, const char *y, int y_length)
{
    uint8_t cost[LONGEST_SUGGESTION + 1][LONGEST_SUGGESTION + 1] = {{0}};
    for (int i = 0; i <= x_length; i++) {
        for (int j = 0; j <= y_length; j++) {
            int64_t best = i + j;
            if (i && j) {
                bool differs = tolower((unsigned char)x[i - 1]) != tolower((unsigned char)y[j - 1]);
                best = min_i64(cost[i - 1][j], cost[i][j - 1]) + 1;
                best = min_i64(best, cost[i - 1][j - 1] + differs);
            }
            if (i > 1 && j > 1 && x[i - 1] == y[j - 2] && x[i - 2] == y[j - 1])
                best = min_i64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[x_length][y_length];
}

const char *suggestion(arena *a, const char *word, const char *const *choices, size_t count)
{
    size_t length = strlen(word), letters = length - strspn(word, "-");
    const char *nearest = NULL;
    int least = (int)min_i64((int64_t)letters / 3, 3) + 1;
    for (size_t i = 0; i < count && length <= LONGEST_SUGGESTION; i++) {
        size_t choice_length = strlen(choices[i]);
        if (choice_length > LONGEST_SUGGESTION)
            continue;
        int distance = edit_distance(word, (int)length, choices[i], (int)choice_length);
        if (distance >= least && !nearest && letters >= 3 &&
            (starts_with(choices[i], word) || starts_with(word, choices[i])))
            nearest = choices[i];
        if (distance < least) {
            least = distance;
            nearest = choices[i];
        }
    }
    return nearest ? arena_printf(a, "; did you mean %s?", quoted(a, nearest)) : "";
}

const char *counted(arena *a, size_t count, const char *noun)
{
    return arena_printf(a, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

const char *shape_text(arena *a, int rank, const int64_t *dims)
{
    buffer out = {.arena = a};
    for (int axis = 0; axis < rank; axis++)
        buffer_printf(&out, "%s%" PRId64, axis ? ", " : "", dims[axis]);
    return arena_printf(a, "[%s]", buffer_text(&out));
}

const char *tensor_type_text(arena *a, const weir_tensor *tensor)
{
    return arena_printf(a, "%s%s", weir_dtype_name(weir_tensor_dtype(tensor)),
                        shape_text(a, weir_tensor_rank(tensor), weir_tensor_dims(tensor)));
}

const char *element_text(arena *a, const weir_tensor *tensor, size_t index, int digits)
{
    weir_dtype dtype = weir_tensor_dtype(tensor);
    if (dtype_is_float(dtype) || dtype_is_narrow(dtype)) {
        double value = element_value(tensor, index);
        return isnan(value) ? "nan" : arena_printf(a, "%.*g", digits, value);
    }
    int64_t value = dtype_load_integer(dtype, element_address(tensor, index));
    if (dtype == WEIR_BOOL)
        return value ? "true" : "false";
    return dtype == WEIR_U64 ? arena_printf(a, "%" PRIu64, (uint64_t)value)
                             : arena_printf(a, "%" PRId64, value);
}

const char *duration_text(arena *a, double seconds)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    size_t unit = 0;
    for (; seconds < 0.9995 && unit + 1 < COUNT_OF(units); unit++)
        seconds *= 1000;
    return arena_printf(a, "%.*f %s", (seconds < 9.995) + (seconds < 99.95), seconds, units[unit]);
}
