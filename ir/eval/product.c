/* Evaluates matmul and conv, plain or packed, as one dot product after another. */
#include "ir/eval/node.h"
#include "ir/eval/scalar.h"

#include <string.h>

/* total + the sum of products along one axis of each operand. See ir_depth_step for `step`. */
static scalar add_dot(scalar total, const array *a, const int64_t *a_index, int a_axis,
                      const array *b, const int64_t *b_index, int b_axis, int64_t step)
{
    const char *left = array_at(a, a_index), *right = array_at(b, b_index);
    int64_t left_step = a->strides[a_axis], right_step = b->strides[b_axis];
    weir_dtype dtype = a->dtype;
    if (dtype == WEIR_F32) {
        for (int64_t k = 0; k < b->dims[b_axis]; k++) {
            float x, y;
            memcpy(&x, left + k * left_step, sizeof x);
            memcpy(&y, right + k * right_step, sizeof y);
            total.real += (double)x * y;
        }
        return total;
    }
    for (int64_t k = 0; k < b->dims[b_axis] * step; k++) {
        const char *factor = right + k / step * right_step + k % step * b->strides[b->rank - 1];
        scalar product = scalar_apply(IR_MUL, dtype, scalar_load(dtype, left + k * left_step),
                                      scalar_load(b->dtype, factor));
        total = scalar_apply(IR_ADD, dtype, total, product);
    }
    return total;
}

/* The same for a row of `a` and a column of codes, whose first word is at `b_index`. */
static scalar coded_dot(ir_codes codes, const array *a, const int64_t *a_index, const array *b,
                        const int64_t *b_index)
{
    const char *left = array_at(a, a_index), *column = array_at(b, b_index);
    int64_t each = ir_codes_in_word(codes), step = b->strides[1];
    scalar total = {.real = 0};
    for (int64_t k = 0; k < a->dims[1]; k++) {
        const char *block = column + k / codes.block * ir_words_in_block(codes) * step;
        float x, scale, zero = 0;
        uint32_t word;
        memcpy(&x, left + k * a->strides[1], sizeof x);
        memcpy(&scale, block, sizeof scale);
        memcpy(&zero, block + step, codes.has_zeros ? sizeof zero : 0);
        memcpy(&word, block + (1 + codes.has_zeros + k % codes.block / each) * step, sizeof word);
        int32_t code = (int32_t)(word << (each - 1 - k % each) * codes.bits) >> (32 - codes.bits);
        total.real += (double)x * (((float)code - zero) * scale);
    }
    return total;
}

enum { STRIP = 16 };

static inline void add_strided_strip(double *totals, const char *left, int64_t left_step,
                                     const char *right, const int64_t *right_steps, int64_t depth)
{
    double sums[STRIP];
    memcpy(sums, totals, sizeof sums);
    for (int64_t k = 0; k < depth; k++) {
        float x, y[STRIP];
        memcpy(&x, left + k * left_step, sizeof x);
        for (int i = 0; i < STRIP; i++)
            memcpy(&y[i], right + k * right_steps[0] + i * right_steps[1], sizeof *y);
        for (int i = 0; i < STRIP; i++)
            sums[i] += (double)x * y[i];
    }
    memcpy(totals, sums, sizeof sums);
}

/* The same sums as add_dot for neighbouring f32 columns, in a form that compilers vectorise. This
 * is the path that transforms weights, and that checks a whole model. */
static void add_strip(double *totals, const array *a, const int64_t *a_index, const array *b,
                      const int64_t *b_index)
{
    const char *left = array_at(a, a_index), *right = array_at(b, b_index);
    int64_t left_step = a->strides[a->rank - 1], depth = b->dims[b->rank - 2];
    const int64_t *steps = &b->strides[b->rank - 2];
    if (steps[1] == sizeof(float))
        add_strided_strip(totals, left, left_step, right, (int64_t[]){steps[0], sizeof(float)},
                          depth);
    else
        add_strided_strip(totals, left, left_step, right, steps, depth);
}

static void store_strip(const double *totals, const array *out, const int64_t *index)
{
    char *first = array_at(out, index);
    for (int i = 0; i < STRIP; i++)
        memcpy(first + i * out->strides[out->rank - 1], &(float){(float)totals[i]}, sizeof(float));
}

void evaluate_matmul(const ir_node *node, const array *inputs, const array *out)
{
    const array *a = &inputs[0], *b = &inputs[1];
    int row = out->rank - 2, column = out->rank - 1;
    int64_t panel = node->product.panel, step = ir_depth_step(node), index[WEIR_MAX_RANK] = {0};
    bool has_strips = !panel && a->dtype == WEIR_F32;
    do {
        int64_t in_a[WEIR_MAX_RANK], in_b[WEIR_MAX_RANK] = {0};
        memcpy(in_a, index, sizeof in_a);
        in_a[column] = 0;
        memcpy(in_b, index, (size_t)row * sizeof *index);
        in_b[row] = panel ? index[column] / panel : 0;
        in_b[b->rank - 1] = panel ? index[column] % panel * step : index[column];

        if (has_strips && out->dims[column] - index[column] >= STRIP) {
            double totals[STRIP] = {0};
            add_strip(totals, a, in_a, b, in_b);
            store_strip(totals, out, index);
            index[column] += STRIP - 1;
            continue;
        }
        scalar zero = scalar_identity(IR_ADD, out->dtype);
        scalar_store(out->dtype, array_at(out, index),
                     node->product.codes.bits
                         ? coded_dot(node->product.codes, a, in_a, b, in_b)
                         : add_dot(zero, a, in_a, column, b, in_b, b->rank - 2, step));
    } while (next_index(index, out->dims, out->rank));
}

/* Sets the spatial indices of the input element under `tap`. False if that is an added zero. */
static bool locate_tap(const ir_node *node, const array *x, const int64_t *lows,
                       const int64_t *index, const int64_t *tap, int64_t *in_x)
{
    for (int i = 0; i < x->rank - 2; i++) {
        const ir_conv_axis *axis = &node->product.axes[i];
        int64_t place = index[i + 1] * axis->stride + tap[i] * axis->dilation - lows[i];
        in_x[i + 1] = place / axis->input_dilation;
        if (place < 0 || place % axis->input_dilation || in_x[i + 1] >= x->dims[i + 1])
            return false;
    }
    return true;
}

/* With `strip`, adds to that for as many filters instead. */
static scalar convolve_at(const ir_node *node, const array *inputs, const int64_t *lows,
                          int64_t group_filters, const int64_t *index, double *strip)
{
    const array *x = &inputs[0], *weights = &inputs[1];
    scalar total = scalar_identity(IR_ADD, x->dtype);
    if (array_is_empty(weights))
        return total;

    int last = x->rank - 1, depth = weights->rank - 2;
    int64_t panel = node->product.panel, filter = index[last], group = filter / group_filters;
    int64_t in_x[WEIR_MAX_RANK] = {index[0]}, in_weights[WEIR_MAX_RANK] = {0};
    int64_t step = ir_depth_step(node);
    in_x[last] = group * weights->dims[depth] * step;
    in_weights[depth + 1] = panel ? filter % group_filters % panel * step : filter;
    if (panel) {
        in_weights[0] = group;
        in_weights[1] = filter % group_filters / panel;
    }

    int first_tap = panel ? 2 : 0;
    int64_t *tap = in_weights + first_tap;
    do {
        if (!locate_tap(node, x, lows, index, tap, in_x))
            continue;
        if (strip)
            add_strip(strip, x, in_x, weights, in_weights);
        else
            total = add_dot(total, x, in_x, last, weights, in_weights, depth, step);
    } while (next_index(tap, weights->dims + first_tap, x->rank - 2));
    return total;
}

weir_status evaluate_conv(const evaluator *e, const ir_node *node, const array *inputs,
                          const array *out)
{
    int64_t lows[IR_MAX_SPATIAL] = {0}, index[WEIR_MAX_RANK] = {0};
    for (int i = 0; i < out->rank - 2; i++)
        TRY(evaluate_expr(e, node->product.axes[i].low, &lows[i]));

    int64_t group_filters = out->dims[out->rank - 1] / node->product.groups;
    int64_t *filter = &index[out->rank - 1];
    bool has_strips = !node->product.panel && inputs[0].dtype == WEIR_F32;
    do {
        if (has_strips && group_filters - *filter % group_filters >= STRIP) {
            double totals[STRIP] = {0};
            convolve_at(node, inputs, lows, group_filters, index, totals);
            store_strip(totals, out, index);
            *filter += STRIP - 1;
            continue;
        }
        scalar_store(out->dtype, array_at(out, index),
                     convolve_at(node, inputs, lows, group_filters, index, NULL));
    } while (next_index(index, out->dims, out->rank));
    return NULL;
}
