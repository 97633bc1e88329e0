/* Fourier transforms, their windows, and the mel filters. */
#include "frontend/onnx/node.h"

#include "ir/fourier.h"
#include "ir/nn_sample.h"

#include <math.h>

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
        nn_fourier(g, nn_move_axis(g, x, axis, x->rank - 2), length, inverse, one_sided);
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
    const ir_node *starts = nn_binary(g, IR_MUL, nn_positions(g, WEIR_I64, count, 0, 2),
                                      nn_size_value(g, WEIR_I64, step));
    const ir_node *frames = nn_take(g, x, nn_binary(g, IR_ADD, starts, ir_iota(g, length)), 1);
    if (window)
        frames =
            ir_binary(g, IR_MUL, frames, nn_broadcast_along(g, nn_widen(g, window), 2, frames));
    return nn_fourier(g, frames, length, false, onnx_attr_flag(node, "onesided", true));
}

/* The sum of terms[k] * cos(2 pi k n / period). */
static void output_window(onnx_node *node, const double *terms, int count)
{
    ir_graph *g = node->graph;
    const expr *size = size_input(node, 0, "size");
    const expr *period =
        expr_offset(g->exprs, size, onnx_attr_flag(node, "periodic", true) ? 0 : -1);
    const ir_node *waves =
        ir_unary(g, IR_COS, nn_fourier_angles(g, size, ir_size(g, count), period));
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

/* ---- MelWeightMatrix ------------------------------------------------------------------------ */

/* The mel scale, but for a factor that cancels. */
static const ir_node *to_mels(onnx_node *node, int index, const char *name)
{
    ir_graph *g = node->graph;
    const ir_node *hertz = ir_cast(g, onnx_scalar_input(node, index, name), WEIR_F64);
    return ir_unary(g, IR_LOG1P, nn_with_scalar(g, IR_DIV, hertz, 700));
}

/* f64[count]: the bins at even steps in mels, from the lower edge to a step below the upper. */
static const ir_node *mel_corners(onnx_node *node, const expr *count, const expr *length)
{
    ir_graph *g = node->graph;
    const ir_node *low = to_mels(node, 3, "lower_edge_hertz");
    const ir_node *step = ir_binary(g, IR_SUB, to_mels(node, 4, "upper_edge_hertz"), low);
    step = ir_binary(g, IR_DIV, step, nn_size_value(g, WEIR_F64, count));
    const ir_node *mels = nn_binary(
        g, IR_ADD, nn_binary(g, IR_MUL, nn_positions(g, WEIR_F64, count, 0, 1), step), low);
    const ir_node *x =
        nn_with_scalar(g, IR_MUL, nn_with_scalar(g, IR_SUB, ir_unary(g, IR_EXP, mels), 1), 700);
    x = nn_binary(g, IR_MUL, x, nn_size_value(g, WEIR_F64, expr_offset(g->exprs, length, 1)));
    const ir_node *rate = ir_cast(g, onnx_scalar_input(node, 2, "sample_rate"), WEIR_F64);
    return ir_unary(g, IR_FLOOR, nn_binary(g, IR_DIV, x, rate));
}

/* Each filter is a triangle, which is 1 at its centre even if a side has no width. */
static void import_mel_weights(onnx_node *node)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const expr *count = size_input(node, 0, "num_mel_bins"),
               *length = size_input(node, 1, "dft_length");
    const ir_node *corners = mel_corners(node, expr_offset(p, count, 2), length);
    const ir_node *centre = nn_slice_axis(g, corners, 0, ir_size(g, 1), count, 1), *sides[2];
    const ir_node *bins =
        nn_positions(g, WEIR_F64, expr_offset(p, expr_div(p, length, ir_size(g, 2)), 1), 0, 2);
    for (int64_t i = 0; i < 2; i++) {
        const ir_node *foot = nn_slice_axis(g, corners, 0, ir_size(g, 2 * i), count, 1);
        const ir_node *width = ir_binary(g, IR_SUB, centre, foot);
        sides[i] = nn_binary(g, IR_DIV, nn_binary(g, IR_SUB, bins, foot), width);
        sides[i] = nn_select(g, ir_cast(g, width, WEIR_BOOL), nn_relu(g, sides[i]),
                             ir_scalar(g, WEIR_F64, 0));
    }
    const ir_node *y = ir_select(g, nn_binary(g, IR_LT, bins, centre), sides[0], sides[1]);
    const ir_node *peak = nn_binary(g, IR_EQ, bins, centre);
    y = ir_select(g, peak, ir_full_like(g, y, 1), y);
    onnx_output(node, 0, ir_cast(g, y, onnx_attr_dtype(node, "output_datatype", WEIR_F32)));
}

/* clang-format off */
const onnx_op onnx_signal_ops[] = {
    /* name           since  inputs */
    {"BlackmanWindow",  17, {1, 1}, .import = import_blackman},
    {"DFT",             17, {1, 3}, onnx_import_formula, .formula = dft},
    {"HammingWindow",   17, {1, 1}, .import = import_hamming},
    {"HannWindow",      17, {1, 1}, .import = import_hann},
    {"MelWeightMatrix", 17, {5, 5}, .import = import_mel_weights},
    {"STFT",            17, {2, 4}, onnx_import_formula, .formula = stft},
    {0},
};
/* clang-format on */
