/* Compares words, and turns numbers into text. */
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
    return nearest ? arena_printf(a, "; did you mean %s?", quote_name(a, nearest)) : "";
}

const char *counted(arena *a, size_t count, const char *noun)
{
    return arena_printf(a, "%zu %s%s", count, noun, count == 1 ? "" : "s");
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
