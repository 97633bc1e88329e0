/* Compares words, and turns numbers into text. */
#include "tools/weir/text.h"

#include "runtime/base/dtype.h"
#include "tools/weir/arrays.h"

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
