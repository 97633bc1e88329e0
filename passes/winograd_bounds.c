/* Bounds a convolution's input by how it was made from bytes, and its weights by their values. */
#include "passes/winograd_bounds.h"

#include "ir/eval.h"
#include "ir/position.h"
#include "passes/levels.h"
#include "passes/winograd.h"

#include <stdlib.h>

enum { MAX_VIEWS = 16, MAX_DEPTH = 6 };

/* Whatever may not fit in i16 may also have wrapped, so nothing is known of it. */
static const level_range UNKNOWN = {INT32_MIN, INT32_MAX};

static level_range if_it_fits(int64_t low, int64_t high)
{
    return low >= INT16_MIN && high <= INT16_MAX ? (level_range){low, high} : UNKNOWN;
}

static level_range range_of(const ir_node *x, int depth)
{
    for (int i = 0; i < MAX_VIEWS && ir_is_view(x); i++)
        x = x->inputs[0];
    bool is_byte = x->dtype == WEIR_U8 || x->dtype == WEIR_I8;
    if (!depth || !(is_byte || x->dtype == WEIR_I16 || x->dtype == WEIR_I32))
        return UNKNOWN;
    const void *element = ir_splat_value(x);
    if (element) {
        int64_t value = dtype_load_integer(x->dtype, element);
        return if_it_fits(value, value);
    }
    if (is_byte)
        return levels_range(x);
    if (x->op == IR_CAST)
        return range_of(x->inputs[0], depth - 1);
    if (x->op != IR_ADD && x->op != IR_SUB && x->op != IR_PAD)
        return UNKNOWN;

    level_range a = range_of(x->inputs[0], depth - 1), b = range_of(x->inputs[1], depth - 1);
    return x->op == IR_ADD   ? if_it_fits(a.low + b.low, a.high + b.high)
           : x->op == IR_SUB ? if_it_fits(a.low - b.high, a.high - b.low)
                             : if_it_fits(min_i64(a.low, b.low), max_i64(a.high, b.high));
}

conv_bounds winograd_bounds_of(ir_graph *g, const ir_node *conv)
{
    level_range x = range_of(conv->inputs[0], MAX_DEPTH);
    int64_t below = -min_i64(x.low, 0), above = max_i64(x.high, 0); /* padding is 0 */
    conv_bounds bounds = {.input = max_i64(below, above)};
    if (bounds.input > INT16_MAX)
        return bounds;

    const ir_node *weights = conv->inputs[1];
    arena *scratch = arena_new(g->arena);
    int64_t count = ir_element_count(g, weights)->value;
    int16_t *values = ARENA_ARRAY(scratch, int16_t, (size_t)count);
    ir_fail_with(g, ir_evaluate_constant(scratch, weights, values));

    /* A panel is rows of pairs, with a pair for each filter. */
    int64_t row = weights->dims[weights->rank - 1]->value;
    int64_t panel = expr_product(g->exprs, weights->dims + 2, weights->rank - 2)->value;
    for (int64_t start = 0; start < count; start += panel) {
        for (int64_t column = start; column < start + row; column += 2) {
            int64_t total = 0, size = 0;
            for (int64_t i = column; i < start + panel; i += row) {
                total += values[i] + values[i + 1];
                size += abs(values[i]) + abs(values[i + 1]);
                bounds.weight = max_i64(bounds.weight, max_i64(abs(values[i]), abs(values[i + 1])));
            }
            int64_t positive = (size + total) / 2, negative = size - positive;
            bounds.sum = max_i64(bounds.sum, max_i64(positive * above + negative * below,
                                                     positive * below + negative * above));
        }
    }
    arena_free(scratch);
    return bounds;
}

bool winograd_is_exact(conv_bounds bounds, int points, int axis_count)
{
    /* Along an axis: the largest total of the magnitudes in a row of each transform. */
    bool is_large = points == WINOGRAD_LARGE;
    for (int axis = 0; axis < axis_count; axis++) {
        bounds.input *= is_large ? 10 : 2;
        bounds.weight *= is_large ? 12 : 3;
        bounds.sum <<= __builtin_ctz(winograd_scale(points));
    }
    return bounds.input <= INT16_MAX && bounds.weight <= INT16_MAX && bounds.sum <= INT32_MAX;
}
