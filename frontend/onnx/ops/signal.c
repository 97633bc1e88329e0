/* Fourier transforms, as products with a matrix of twiddle factors, and their windows. */
#include "frontend/onnx/node.h"

#include <math.h>

/* f64[rows, columns]: 2 pi * row * column / length, reduced exactly to one turn first. */
static const ir_node *angles(ir_graph *g, const expr *rows, const expr *columns, const expr *length)
{
    const ir_node *steps =
        nn_binary(g, IR_MUL, onnx_positions(g, WEIR_I64, rows, 0, 2), ir_iota(g, columns));
    steps = ir_cast(g, nn_binary(g, IR_REM, steps, nn_size_value(g, WEIR_I64, length)), WEIR_F64);
    return nn_with_scalar(
        g, IR_MUL, nn_binary(g, IR_DIV, steps, nn_size_value(g, WEIR_F64, length)), 2 * M_PI);
}

static const ir_node *stack_pair(ir_graph *g, const ir_node *a, const ir_node *b, int axis)
{
    const ir_node *pair[2];
    pair[0] = nn_unsqueeze(g, a, 1u << axis);
    pair[1] = nn_unsqueeze(g, b, 1u << axis);
    return ir_concat(g, pair, 2, axis);
}

/* In a one-sided spectrum, each bin but the first and the middle one also stands for its mirror. */
static const ir_node *mirror_weights(ir_graph *g, const expr *bins, const expr *length)
{
    const ir_node *twice = nn_with_scalar(g, IR_MUL, onnx_positions(g, WEIR_I64, bins, 0, 4), 2);
    const ir_node *paired =
        ir_cast(g, nn_binary(g, IR_REM, twice, nn_size_value(g, WEIR_I64, length)), WEIR_BOOL);
    return nn_with_scalar(g, IR_ADD, ir_cast(g, paired, WEIR_F64), 1);
}

/* Transforms [..., samples, 1 or 2], cut or extended with zeros to `length`. */
static const ir_node *transform(onnx_node *node, const ir_node *x, const expr *length, bool inverse,
                                bool one_sided)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    if (ir_failed(g))
        return x;
    int axis = x->rank - 2;
    const expr *parts = x->dims[axis + 1], *zero = ir_size(g, 0);
    ir_require(g, IR_AT_MOST, ir_size(g, 1), parts, "the last axis has size {b}, not 1 or 2");
    ir_require(g, IR_AT_MOST, parts, ir_size(g, 2), "the last axis has size {a}, not 1 or 2");
    const expr *half = expr_offset(p, expr_div(p, length, ir_size(g, 2)), 1);
    bool to_real = inverse && one_sided;
    const expr *read = expr_min(p, x->dims[axis], to_real ? half : length);
    const expr *written[] = {one_sided && !inverse ? half : length, ir_size(g, to_real ? 1 : 2)};

    const ir_node *angle = angles(g, read, written[0], length);
    const ir_node *cosine = ir_unary(g, IR_COS, angle), *sine = ir_unary(g, IR_SIN, angle);
    const ir_node *negated = ir_unary(g, IR_NEG, sine);
    const ir_node *from_real = stack_pair(g, cosine, inverse ? sine : negated, 2);
    const ir_node *matrix =
        stack_pair(g, from_real, stack_pair(g, inverse ? negated : sine, cosine, 2), 1);
    matrix = nn_slice_axis(g, nn_slice_axis(g, matrix, 1, zero, parts, 1), 3, zero, written[1], 1);
    if (to_real)
        matrix = nn_binary(g, IR_MUL, matrix, mirror_weights(g, read, length));
    if (inverse)
        matrix = nn_binary(g, IR_DIV, matrix, nn_size_value(g, WEIR_F64, length));
    matrix = nn_merge_axes(g, nn_merge_axes(g, ir_cast(g, matrix, x->dtype), 2, 2), 0, 2);
    const ir_node *rows = nn_merge_axes(g, nn_slice_axis(g, x, axis, zero, read, 1), axis, 2);
    return nn_reshape_axes(g, nn_matmul(g, rows, matrix), axis, 1, written, 2);
}

static int64_t fixed_scalar(onnx_node *node, int index, const char *name, int64_t otherwise)
{
    if (!onnx_input(node, index))
        return otherwise;
    onnx_ints given = onnx_fixed_operand(node, index, name);
    return onnx_has_count(node, given.count, name, 1) ? given.items[0] : otherwise;
}

static const expr *size_input(onnx_node *node, int index, const char *name)
{
    return onnx_dim_from(node, onnx_integer(node, onnx_input(node, index)), name);
}

static const ir_node *dft(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    bool inverse = onnx_attr_flag(node, "inverse", false),
         one_sided = onnx_attr_flag(node, "onesided", false);
    int64_t given =
        node->opset < 20 ? onnx_attr_int(node, "axis", 1) : fixed_scalar(node, 2, "axis", -2);
    int axis = nn_axis(g, given, x->rank);
    if (axis == x->rank - 1)
        onnx_invalid(node,
                     "the last axis holds real and imaginary parts, and cannot be transformed");
    if (ir_failed(g))
        return x;
    const expr *length = x->dims[axis];
    if (onnx_input(node, 1))
        length = size_input(node, 1, "dft_length");
    else if (inverse && one_sided)
        length = onnx_dim_from(node, expr_scale(g->exprs, expr_offset(g->exprs, length, -1), 2),
                               "dft_length");
    const ir_node *y =
        transform(node, nn_move_axis(g, x, axis, x->rank - 2), length, inverse, one_sided);
    return nn_move_axis(g, y, x->rank - 2, axis);
}

static const ir_node *stft(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *window = onnx_input(node, 2);
    if (x->rank == 2) /* PyTorch leaves out the axis of a real signal's one part */
        x = nn_unsqueeze(g, x, 1u << 2);
    if (!onnx_has_rank(node, x, "the signal", 3, 3) ||
        (window && !onnx_has_rank(node, window, "the window", 1, 1)))
        return x;
    const expr *length = onnx_input(node, 3) ? size_input(node, 3, "frame_length")
                         : window            ? window->dims[0]
                                             : x->dims[1];
    const expr *step = size_input(node, 1, "frame_step");
    ir_require(g, IR_AT_MOST, ir_size(g, 1), step, "\"frame_step\" is {b}, but must be positive");
    ir_require(g, IR_AT_MOST, length, x->dims[1], "a frame of {a} is longer than the signal's {b}");

    const expr *count =
        expr_offset(g->exprs, expr_div(g->exprs, expr_sub(g->exprs, x->dims[1], length), step), 1);
    const ir_node *starts = nn_binary(g, IR_MUL, onnx_positions(g, WEIR_I64, count, 0, 2),
                                      nn_size_value(g, WEIR_I64, step));
    const ir_node *frames = nn_take(g, x, nn_binary(g, IR_ADD, starts, ir_iota(g, length)), 1);
    if (window)
        frames =
            ir_binary(g, IR_MUL, frames, nn_broadcast_along(g, nn_widen(g, window), 2, frames));
    return transform(node, frames, length, false, onnx_attr_flag(node, "onesided", true));
}

/* The sum of terms[k] * cos(2 pi k n / period). */
static void output_window(onnx_node *node, const double *terms, int count)
{
    ir_graph *g = node->graph;
    const expr *size = size_input(node, 0, "size");
    const expr *period =
        expr_offset(g->exprs, size, onnx_attr_flag(node, "periodic", true) ? 0 : -1);
    const ir_node *waves = ir_unary(g, IR_COS, angles(g, size, ir_size(g, count), period));
    const ir_node *weights = ir_const(g, WEIR_F64, 1, (const int64_t[]){count}, terms);
    const ir_node *sum = ir_reduce(g, nn_binary(g, IR_MUL, waves, weights), IR_ADD, 1u << 1);
    onnx_output(node, 0, ir_cast(g, sum, onnx_attr_dtype(node, "output_datatype", WEIR_F32)));
}

static void import_blackman(onnx_node *node)
{
    output_window(node, (const double[]){0.42, -0.5, 0.08}, 3);
}

static void import_hamming(onnx_node *node)
{
    bool rounded = node->opset >= 29;
    double alpha = onnx_attr_float(node, "alpha", rounded ? 0.54f : 25.0f / 46);
    double beta = onnx_attr_float(node, "beta", rounded ? 0.46f : 21.0f / 46);
    output_window(node, (const double[]){alpha, -beta}, 2);
}

static void import_hann(onnx_node *node)
{
    output_window(node, (const double[]){0.5, -0.5}, 2);
}

/* clang-format off */
const onnx_op onnx_signal_ops[] = {
    /* name          since  inputs */
    {"BlackmanWindow", 17, {1, 1}, .import = import_blackman},
    {"DFT",            17, {1, 3}, onnx_import_formula, .formula = dft},
    {"HammingWindow",  17, {1, 1}, .import = import_hamming},
    {"HannWindow",     17, {1, 1}, .import = import_hann},
    {"STFT",           17, {2, 4}, onnx_import_formula, .formula = stft},
    {0},
};
/* clang-format on */
