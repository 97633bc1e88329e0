/* Turns numbers into text. */
#include "tools/weir/text.h"

#include "runtime/base/dtype.h"
#include "tools/weir/arrays.h"

#include <inttypes.h>
#include <math.h>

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
