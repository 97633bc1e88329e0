/* Compares tensors, and counts what is in them. */
#include "tools/model/debug/gap.h"

#include "runtime/tensor.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Attention masks add -1e4 or less, which says nothing of the size of the scores. */
static const double MASK_LEVEL = -5000;

void box_add(box *b, const weir_tensor *tensor, size_t index)
{
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        int64_t place = (int64_t)index % tensor->dims[axis];
        index /= (size_t)tensor->dims[axis];
        b->low[axis] = b->count ? min_i64(b->low[axis], place) : place;
        b->high[axis] = max_i64(b->high[axis], place);
    }
    b->count++;
}

const char *box_text(arena *a, const box *b, const weir_tensor *tensor)
{
    buffer text = {.arena = a};
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t low = b->low[axis], end = b->high[axis] + 1;
        buffer_printf(&text, "%s", axis ? ", " : "");
        if (end == low + 1)
            buffer_printf(&text, "%" PRId64, low);
        else if (end - low == tensor->dims[axis])
            buffer_printf(&text, ":");
        else
            buffer_printf(&text, "%" PRId64 ":%" PRId64, low, end);
    }
    return arena_printf(a, "[%s]", buffer_text(&text));
}

double tensor_element(const weir_tensor *tensor, size_t index)
{
    if (tensor->dtype == WEIR_F32)
        return ((const float *)tensor->data)[index];
    return dtype_load_double(tensor->dtype,
                             (const char *)tensor->data + index * dtype_size(tensor->dtype));
}

static size_t count_of(const weir_tensor *tensor)
{
    return tensor->byte_count / dtype_size(tensor->dtype);
}

census census_of(const weir_tensor *tensor)
{
    census c = {count_of(tensor), .least = INFINITY, .most = -INFINITY};
    for (size_t i = 0; i < c.count; i++) {
        double value = tensor_element(tensor, i);
        if (!isfinite(value)) {
            ++*(isnan(value) ? &c.nan_count : &c.infinite_count);
            continue;
        }
        c.least = value < c.least ? value : c.least;
        c.most = value > c.most ? value : c.most;
    }
    return c;
}

static double scale_of(const weir_tensor *tensor)
{
    double scale = 0;
    for (size_t i = 0, count = count_of(tensor); i < count; i++) {
        double value = tensor_element(tensor, i);
        if (value > MASK_LEVEL && value < INFINITY && fabs(value) > scale)
            scale = fabs(value);
    }
    return scale;
}

/* Below this, a type's steps get no finer. */
static double least_normal(weir_dtype dtype)
{
    return dtype == WEIR_F16 ? 0x1p-14 : dtype == WEIR_F64 ? 0x1p-1022 : 0x1p-126;
}

/* Integers past 2^53 may differ, and yet round to the same double. */
static bool is_same_integer(const weir_tensor *x, const weir_tensor *y, size_t index)
{
    return dtype_size(x->dtype) < 8 || x->dtype != y->dtype || x->dtype == WEIR_F64 ||
           ((const int64_t *)x->data)[index] == ((const int64_t *)y->data)[index];
}

gap gap_between(const weir_tensor *got, const weir_tensor *expected, double tolerance)
{
    gap g = {.is_misfit = got->rank != expected->rank ||
                          memcmp(got->dims, expected->dims, (size_t)got->rank * sizeof(int64_t))};
    if (g.is_misfit ||
        (got->dtype == expected->dtype && !memcmp(got->data, expected->data, got->byte_count)))
        return g;

    bool is_exact = !dtype_is_float(got->dtype);
    /* How far a NaN spreads differs between engines: 0 * NaN in padding, max(NaN, 0). */
    bool share_nans = census_of(expected).nan_count && census_of(got).nan_count;
    double scale = scale_of(expected), least = least_normal(got->dtype), squares = 0;
    for (size_t i = 0, count = count_of(got); i < count; i++) {
        double x = tensor_element(got, i), y = tensor_element(expected, i);
        if ((x == y && (!is_exact || is_same_integer(got, expected, i))) ||
            (share_nans && (isnan(x) || isnan(y))))
            continue;
        if (!isfinite(x) || !isfinite(y)) {
            g.worst = g.is_infinite ? g.worst : i;
            g.is_infinite = true;
            box_add(&g.wrong, got, i);
            continue;
        }
        double size = fabs(y) > scale ? fabs(y) : scale;
        size = size > 0 ? size : fabs(x);
        double error = fabs(x - y) / (size > least ? size : least);
        if (is_exact || error > tolerance)
            box_add(&g.wrong, got, i);
        if (!g.is_infinite && (error > g.error || (is_exact && g.wrong.count == 1)))
            g.worst = i;
        g.error = error > g.error ? error : g.error;
        squares += error * error;
    }
    g.norm = sqrt(squares);
    return g;
}
