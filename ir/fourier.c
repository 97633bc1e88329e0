/* A short transform is a product with a matrix. A long one is factored into short ones (Cooley and
 * Tukey), or if it has no factors is made a convolution of a length that has (Bluestein).
 *
 * Signals here are [batch, samples, parts], and no step divides by the length. */
#include "ir/fourier.h"

#include "ir/nn.h"

#include <math.h>

enum {
    LONGEST_WHOLE = 512, /* up to which one matrix product beats several passes */
    LARGEST_RADIX = 32,
};

/* ---- Complex numbers, along the last axis --------------------------------------------------- */

static const ir_node *stack_pair(ir_graph *g, const ir_node *a, const ir_node *b, int axis)
{
    const ir_node *pair[2];
    pair[0] = nn_unsqueeze(g, a, 1u << axis);
    pair[1] = nn_unsqueeze(g, b, 1u << axis);
    return ir_concat(g, pair, 2, axis);
}

static const ir_node *leading(ir_graph *g, const ir_node *x, int axis, const expr *size)
{
    return nn_slice_axis(g, x, axis, ir_size(g, 0), size, 1);
}

static const ir_node *extended(ir_graph *g, const ir_node *x, int axis, const expr *size)
{
    if (ir_failed(g))
        return x;
    const expr *dims[] = {size}, *missing = expr_sub(g->exprs, size, x->dims[axis]);
    x = nn_pad_axis(g, x, axis, ir_scalar(g, x->dtype, 0), ir_size(g, 0), missing);
    return nn_reshape_axes(g, x, axis, 1, dims, 1);
}

static const ir_node *angles_of(ir_graph *g, const ir_node *steps, const expr *period)
{
    steps = ir_cast(g, nn_binary(g, IR_REM, steps, nn_size_value(g, WEIR_I64, period)), WEIR_F64);
    return nn_with_scalar(
        g, IR_MUL, nn_binary(g, IR_DIV, steps, nn_size_value(g, WEIR_F64, period)), 2 * M_PI);
}

const ir_node *nn_fourier_angles(ir_graph *g, const expr *rows, const expr *columns,
                                 const expr *period)
{
    const ir_node *row = nn_unsqueeze(g, ir_iota(g, rows), 1u << 1);
    return angles_of(g, nn_binary(g, IR_MUL, row, ir_iota(g, columns)), period);
}

/* exp(-i angle), or for the inverse exp(i angle). */
static const ir_node *phasors(ir_graph *g, const ir_node *angle, bool inverse, weir_dtype dtype)
{
    const ir_node *cosine = ir_unary(g, IR_COS, angle), *sine = ir_unary(g, IR_SIN, angle);
    sine = inverse ? sine : ir_unary(g, IR_NEG, sine);
    return ir_cast(g, stack_pair(g, cosine, sine, angle->rank), dtype);
}

static const ir_node *times_i(ir_graph *g, const ir_node *z)
{
    const ir_node *signs = ir_const(g, WEIR_I8, 1, (const int64_t[]){2}, (const int8_t[]){-1, 1});
    signs = ir_cast(g, signs, z->dtype);
    return ir_failed(g) ? z : nn_binary(g, IR_MUL, nn_reverse(g, z, z->rank - 1), signs);
}

static const ir_node *complex_product(ir_graph *g, const ir_node *a, const ir_node *b)
{
    if (ir_failed(g))
        return a;
    const ir_node *real = leading(g, a, a->rank - 1, ir_size(g, 1));
    const ir_node *imaginary = nn_slice_axis(g, a, a->rank - 1, ir_size(g, 1), ir_size(g, 1), 1);
    real = nn_binary(g, IR_MUL, real, b);
    return ir_binary(g, IR_ADD, real, nn_binary(g, IR_MUL, imaginary, times_i(g, b)));
}

/* ---- Transforms ----------------------------------------------------------------------------- */

/* The first `written` bins and parts of a transform of `length`, of which `x` is the start. */
static const ir_node *by_matrix(ir_graph *g, const ir_node *x, const expr *length,
                                const expr *const written[2], bool inverse)
{
    if (ir_failed(g))
        return x;
    const ir_node *from_real =
        phasors(g, nn_fourier_angles(g, x->dims[1], written[0], length), inverse, x->dtype);
    const ir_node *matrix = stack_pair(g, from_real, times_i(g, from_real), 1);
    matrix = leading(g, leading(g, matrix, 1, x->dims[2]), 3, written[1]);
    matrix = nn_merge_axes(g, nn_merge_axes(g, matrix, 2, 2), 0, 2);
    return nn_reshape_axes(g, nn_matmul(g, nn_merge_axes(g, x, 1, 2), matrix), 1, 1, written, 2);
}

typedef const ir_node *transform(ir_graph *g, const ir_node *x, bool inverse);

static const ir_node *whole(ir_graph *g, const ir_node *x, bool inverse)
{
    return ir_failed(g)
               ? x
               : by_matrix(g, x, x->dims[1], (const expr *[]){x->dims[1], ir_size(g, 2)}, inverse);
}

/* Swaps the middle axes of [batch, a, b, parts], and transforms along `a`. */
static const ir_node *along_columns(ir_graph *g, const ir_node *x, transform *f, bool inverse)
{
    if (ir_failed(g))
        return x;
    const ir_node *y = f(g, nn_merge_axes(g, nn_move_axis(g, x, 1, 2), 0, 2), inverse);
    return nn_reshape_axes(g, y, 0, 1, (const expr *[]){x->dims[0], x->dims[2]}, 2);
}

/* For a length of radix * rest, given a transform for `rest`. */
static const ir_node *by_factors(ir_graph *g, const ir_node *x, const expr *radix, const expr *rest,
                                 transform *of_rest, bool inverse)
{
    const expr *length = expr_mul(g->exprs, radix, rest);
    x = nn_reshape_axes(g, x, 1, 1, (const expr *[]){radix, rest}, 2);
    x = along_columns(g, x, whole, inverse);
    x = complex_product(g, x,
                        phasors(g, nn_fourier_angles(g, rest, radix, length), inverse, x->dtype));
    x = along_columns(g, x, of_rest, inverse);
    return nn_merge_axes(g, nn_move_axis(g, x, 1, 2), 1, 2);
}

static transform any_length;

/* Of a length that is the square of `side`, or is fixed if that is NULL. */
static const ir_node *convenient(ir_graph *g, const ir_node *x, const expr *side, bool inverse)
{
    return side ? by_factors(g, x, side, side, whole, inverse) : any_length(g, x, inverse);
}

/* exp(-i pi place^2 / length), or its conjugate. */
static const ir_node *chirp(ir_graph *g, const ir_node *places, const expr *length, bool conjugate,
                            weir_dtype dtype)
{
    const ir_node *squares = ir_binary(g, IR_MUL, places, places);
    return phasors(g, angles_of(g, squares, expr_scale(g->exprs, length, 2)), conjugate, dtype);
}

/* Since 2jk = j^2 + k^2 - (k - j)^2, a transform is a convolution between two chirps, which may be
 * a circular one of any length from 2 * length - 1 up. */
static const ir_node *by_convolution(ir_graph *g, const ir_node *x, bool inverse)
{
    const expr *length = x->dims[1], *side = NULL, *room;
    if (expr_is_constant(length)) {
        room = ir_size(g, (int64_t)1 << (65 - __builtin_clzll((uint64_t)length->value)));
    } else {
        const ir_node *twice = nn_size_value(g, WEIR_F64, expr_scale(g->exprs, length, 2));
        const ir_node *root = nn_with_scalar(g, IR_ADD, ir_unary(g, IR_SQRT, twice), 1);
        side = ir_bind(g, ir_cast(g, root, WEIR_I64), 1, 1 << 25);
        room = expr_mul(g->exprs, side, side);
    }
    const ir_node *places = ir_iota(g, room);
    const ir_node *from_end = nn_binary(g, IR_SUB, nn_size_value(g, WEIR_I64, room), places);
    const ir_node *filter =
        chirp(g, ir_binary(g, IR_MIN, places, from_end), length, !inverse, x->dtype);
    filter = convenient(g, nn_unsqueeze(g, filter, 1), side, false);
    filter = nn_binary(g, IR_DIV, filter, nn_size_value(g, x->dtype, room));

    const ir_node *outer = chirp(g, ir_iota(g, length), length, inverse, x->dtype);
    x = extended(g, complex_product(g, extended(g, x, 2, ir_size(g, 2)), outer), 1, room);
    x = convenient(g, complex_product(g, convenient(g, x, side, false), filter), side, true);
    return complex_product(g, leading(g, x, 1, length), outer);
}

/* The factor to take off next; 1 if there is none that a matrix suits. */
static int64_t choose_radix(int64_t length)
{
    int64_t radix = min_i64(LARGEST_RADIX, (int64_t)sqrt((double)length));
    while (length % radix)
        radix--;
    for (int64_t large = LARGEST_RADIX; radix == 1 && large <= LONGEST_WHOLE; large++)
        if (length % large == 0)
            radix = large;
    return radix;
}

static const ir_node *any_length(ir_graph *g, const ir_node *x, bool inverse)
{
    if (ir_failed(g))
        return x;
    if (!expr_is_constant(x->dims[1]))
        return by_convolution(g, x, inverse);
    int64_t length = x->dims[1]->value;
    int64_t radix = length <= 2 * (int64_t)LARGEST_RADIX ? length : choose_radix(length);
    if (radix == length)
        return whole(g, x, inverse);
    if (radix == 1)
        return by_convolution(g, x, inverse);
    return by_factors(g, x, ir_size(g, radix), ir_size(g, length / radix), any_length, inverse);
}

/* In a one-sided spectrum, each bin but the first and the middle one also stands for its mirror. */
static const ir_node *with_mirrors(ir_graph *g, const ir_node *x, const expr *length)
{
    if (ir_failed(g))
        return x;
    const ir_node *twice = nn_with_scalar(g, IR_MUL, ir_iota(g, x->dims[1]), 2);
    const ir_node *paired =
        ir_cast(g, nn_binary(g, IR_REM, twice, nn_size_value(g, WEIR_I64, length)), WEIR_BOOL);
    const ir_node *weights = nn_with_scalar(g, IR_ADD, ir_cast(g, paired, x->dtype), 1);
    return ir_binary(g, IR_MUL, x, nn_broadcast_along(g, weights, 1, x));
}

const ir_node *nn_fourier(ir_graph *g, const ir_node *x, const expr *length, bool inverse,
                          bool one_sided)
{
    expr_pool *p = g->exprs;
    if (!dtype_is_float(x->dtype) || x->rank < 2)
        return ir_fail(g, WEIR_INVALID_ARGUMENT,
                       "cannot transform %s: it must be floats, of rank 2 or more",
                       ir_type_text(g, x));
    int axis = x->rank - 2;
    const expr *parts = x->dims[axis + 1];
    ir_require(g, IR_AT_MOST, ir_size(g, 1), parts, "the last axis has size {b}, not 1 or 2");
    ir_require(g, IR_AT_MOST, parts, ir_size(g, 2), "the last axis has size {a}, not 1 or 2");
    const expr *half = expr_offset(p, expr_div(p, length, ir_size(g, 2)), 1);
    bool to_real = inverse && one_sided;
    const expr *written[] = {one_sided && !inverse ? half : length, ir_size(g, to_real ? 1 : 2)};

    const ir_node *y = leading(g, x, axis, expr_min(p, x->dims[axis], to_real ? half : length));
    y = nn_widen(g, nn_merge_axes(g, y, 0, axis));
    if (!expr_is_constant(length)) /* so that the convolution's roundings do not show */
        y = ir_cast(g, y, WEIR_F64);
    if (to_real)
        y = with_mirrors(g, y, length);
    if (length->high <= LONGEST_WHOLE) {
        y = by_matrix(g, y, length, written, inverse);
    } else {
        y = any_length(g, extended(g, y, 1, length), inverse);
        y = leading(g, leading(g, y, 1, written[0]), 2, written[1]);
    }
    if (inverse)
        y = nn_binary(g, IR_DIV, y, nn_size_value(g, y->dtype, length));
    return nn_reshape_axes(g, ir_cast(g, y, x->dtype), 0, 1, x->dims, axis);
}
