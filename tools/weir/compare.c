/* Compares an output with its expected value. */
#include "tools/weir/compare.h"

#include "tools/weir/arrays.h"
#include "tools/weir/text.h"

#include <math.h>
#include <string.h>

#define MISMATCH(...) status_new(WEIR_INVALID_ARGUMENT, __VA_ARGS__)

typedef struct tolerance {
    double relative, absolute;
    double floor; /* allowed to every element, from the output's largest magnitude */
} tolerance;

/* The default joins two rules: ONNX's, element by element, and one for deep networks, where an
 * element near zero carries the rounding of the large terms that cancelled in it. */
static tolerance choose_tolerance(const arguments *args, weir_dtype dtype, double scale)
{
    if (args->rtol != NOT_GIVEN || args->atol != NOT_GIVEN || args->scale_tol != NOT_GIVEN)
        return (tolerance){fmax(args->rtol, 0), fmax(args->atol, 0),
                           fmax(args->scale_tol, 0) * scale};
    /* 1e-3 is about one unit in the last place of an f16; bf16 gets one of its own. */
    return (tolerance){dtype == WEIR_BF16 ? 0x1p-7 : 1e-3, 1e-7, 1e-4 * scale};
}

static double largest_finite_magnitude(const weir_tensor *tensor)
{
    double largest = 0;
    for (size_t i = 0, count = element_count(tensor); i < count; i++) {
        double magnitude = fabs(element_value(tensor, i));
        if (isfinite(magnitude) && magnitude > largest)
            largest = magnitude;
    }
    return largest;
}

/* 0 for equal elements, NaNs among them; infinite where no tolerance can apply. */
static double difference_at(const weir_tensor *got, const weir_tensor *expected, size_t index)
{
    weir_dtype dtype = weir_tensor_dtype(got);
    if (!memcmp(element_address(got, index), element_address(expected, index), dtype_size(dtype)))
        return 0;
    double x = element_value(got, index), y = element_value(expected, index);
    if (!dtype_is_float(dtype) && !dtype_is_narrow(dtype))
        return fmax(fabs(x - y), 1); /* large integers may round to the same double */
    if (isnan(x) && isnan(y))
        return 0;
    if (x == y)
        return 0;
    return isfinite(x) && isfinite(y) ? fabs(x - y) : INFINITY;
}

static double allowance(tolerance t, double expected)
{
    return isfinite(expected) ? fmax(t.absolute + t.relative * fabs(expected), t.floor) : 0;
}

static const char *position_text(arena *a, const weir_tensor *tensor, size_t index)
{
    int64_t position[WEIR_MAX_RANK];
    for (int axis = weir_tensor_rank(tensor) - 1; axis >= 0; axis--) {
        position[axis] = (int64_t)index % weir_tensor_dims(tensor)[axis];
        index /= (size_t)weir_tensor_dims(tensor)[axis];
    }
    return quote_shape(a, weir_tensor_rank(tensor), position);
}

static weir_status compare_tensors(arena *a, const arguments *args, const weir_tensor *got,
                                   const weir_tensor *expected, double *worst_error)
{
    if (!same_type_and_shape(got, expected))
        return MISMATCH("got %s, expected %s", quote_type(a, got), quote_type(a, expected));

    weir_dtype dtype = weir_tensor_dtype(got);
    double scale = largest_finite_magnitude(expected);
    tolerance t = dtype_is_float(dtype) ? choose_tolerance(args, dtype, scale) : (tolerance){0};
    size_t count = element_count(got), wrong = 0, worst = 0;
    double worst_excess = 0;
    for (size_t i = 0; i < count; i++) {
        double difference = difference_at(got, expected, i);
        double excess = difference - allowance(t, element_value(expected, i));
        if (scale > 0 && difference > *worst_error * scale)
            *worst_error = difference / scale;
        wrong += excess > 0;
        if (excess > worst_excess) {
            worst_excess = excess;
            worst = i;
        }
    }
    if (!wrong)
        return NULL;

    int digits = dtype == WEIR_F64 ? 17 : 9;
    double allowed = allowance(t, element_value(expected, worst));
    return MISMATCH("%zu of %s wrong; the worst is at %s: got %s, expected %s%s", wrong,
                    counted(a, count, "element"), position_text(a, got, worst),
                    element_text(a, got, worst, digits), element_text(a, expected, worst, digits),
                    allowed > 0 ? arena_printf(a, " within %.2g", allowed) : "");
}

static const char *extent_text(arena *a, const port_value *v)
{
    return v->is_absent ? "no value" : counted(a, v->tensors.count, "tensor");
}

weir_status compare_values(arena *a, const arguments *args, const port_value *got,
                           const port_value *expected, double *worst_error)
{
    if (got->is_absent != expected->is_absent || got->tensors.count != expected->tensors.count)
        return MISMATCH("got %s, expected %s", extent_text(a, got), extent_text(a, expected));
    for (size_t i = 0; i < got->tensors.count; i++) {
        weir_status status = compare_tensors(a, args, got->tensors.items[i],
                                             expected->tensors.items[i], worst_error);
        TRY(got->is_sequence ? status_context(status, "in tensor %zu of the sequence", i) : status);
    }
    return NULL;
}
