/* DequantizePacked: the blocks in which GGUF files hold weights.
 *
 * Every value here is [blocks, n]. Each decoder names its fields by their bytes in a block. */
#include "frontend/onnx/node.h"

#include "ir/quantize.h"

#include <string.h>

typedef struct blocks {
    ir_graph *graph;
    const ir_node *bytes;
} blocks;

/* ---- Fields --------------------------------------------------------------------------------- */

static const ir_node *bytes_at(blocks b, int start, int count)
{
    return nn_slice_axis(b.graph, b.bytes, 1, ir_size(b.graph, start), ir_size(b.graph, count), 1);
}

static const ir_node *signed_at(blocks b, int start, int count)
{
    return ir_bitcast(b.graph, bytes_at(b, start, count), WEIR_I8);
}

static const ir_node *float_at(blocks b, int start, weir_dtype dtype)
{
    const ir_node *word = nn_pack_bits(b.graph, bytes_at(b, start, (int)dtype_size(dtype)), 8,
                                       dtype == WEIR_F16 ? WEIR_U16 : WEIR_U32);
    return ir_cast(b.graph, ir_bitcast(b.graph, word, dtype), WEIR_F32);
}

static const ir_node *half_at(blocks b, int start)
{
    return float_at(b, start, WEIR_F16);
}

/* Codes of `bits`. Each run of `run` bytes gives the lowest field of all of them, then the next. */
static const ir_node *planes(blocks b, int start, int count, int bits, int run)
{
    ir_graph *g = b.graph;
    const expr *split[] = {ir_size(g, count / run), ir_size(g, run)};
    const ir_node *runs = nn_reshape_axes(g, bytes_at(b, start, count), 1, 1, split, 2);
    return nn_merge_axes(g, nn_move_axis(g, nn_bit_fields(g, runs, bits, 8 / bits), 3, 2), 1, 3);
}

/* `low`, under codes from other planes. */
static const ir_node *topped(blocks b, const ir_node *low, int shift, int start, int count,
                             int bits, int run)
{
    const ir_node *high =
        nn_with_scalar(b.graph, IR_SHL, planes(b, start, count, bits, run), shift);
    return ir_binary(b.graph, IR_OR, low, high);
}

static const ir_node *less(blocks b, const ir_node *codes, int zero)
{
    return nn_with_scalar(b.graph, IR_SUB, ir_cast(b.graph, codes, WEIR_F32), zero);
}

static const ir_node *looked_up(blocks b, const ir_node *codes, const int8_t levels[16])
{
    const ir_node *table = ir_const(b.graph, WEIR_I8, 1, (const int64_t[]){16}, levels);
    return nn_take(b.graph, table, ir_cast(b.graph, codes, WEIR_I32), 0);
}

/* x op factors in f32, where each of the fewer factors serves a run of `x`. */
static const ir_node *by_runs(blocks b, ir_op op, const ir_node *x, const ir_node *factors)
{
    ir_graph *g = b.graph;
    if (ir_failed(g))
        return x;
    factors = nn_repeat(g, factors, 1, expr_div(g->exprs, x->dims[1], factors->dims[1]), true);
    return ir_binary(g, op, ir_cast(g, x, WEIR_F32), factors);
}

/* Times the f16 at `start`. */
static const ir_node *scaled(blocks b, const ir_node *x, int start)
{
    return by_runs(b, IR_MUL, x, half_at(b, start));
}

static const ir_node *scaled_and_raised(blocks b, const ir_node *codes)
{
    const ir_node *x = scaled(b, codes, 0);
    return by_runs(b, IR_ADD, x, half_at(b, 2));
}

/* codes * scales - minimums, where the two f16s at `start` scale those in turn. */
static const ir_node *scaled_and_lowered(blocks b, const ir_node *codes, const ir_node *scales,
                                         const ir_node *minimums, int start)
{
    const ir_node *x = by_runs(b, IR_MUL, codes, scaled(b, scales, start));
    return by_runs(b, IR_SUB, x, scaled(b, minimums, start + 2));
}

/* ---- Formats with one scale ----------------------------------------------------------------- */

static const int8_t UNEVEN_LEVELS[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                       1,    13,   25,  38,  53,  69,  89,  113};

static const ir_node *q1_0(blocks b)
{
    return scaled(b, less(b, nn_with_scalar(b.graph, IR_SHL, planes(b, 2, 16, 1, 1), 1), 1), 0);
}

static const ir_node *q2_0(blocks b)
{
    return scaled(b, less(b, planes(b, 2, 16, 2, 1), 1), 0);
}

static const ir_node *q4_0(blocks b)
{
    return scaled(b, less(b, planes(b, 2, 16, 4, 16), 8), 0);
}

static const ir_node *q4_1(blocks b)
{
    return scaled_and_raised(b, planes(b, 4, 16, 4, 16));
}

static const ir_node *q5_0(blocks b)
{
    return scaled(b, less(b, topped(b, planes(b, 6, 16, 4, 16), 4, 2, 4, 1, 1), 16), 0);
}

static const ir_node *q5_1(blocks b)
{
    return scaled_and_raised(b, topped(b, planes(b, 8, 16, 4, 16), 4, 4, 4, 1, 1));
}

static const ir_node *q8_0(blocks b)
{
    return scaled(b, signed_at(b, 2, 32), 0);
}

static const ir_node *q8_1(blocks b)
{
    return scaled(b, signed_at(b, 4, 32), 0);
}

static const ir_node *q8_k(blocks b)
{
    const ir_node *codes = signed_at(b, 4, 256);
    return by_runs(b, IR_MUL, codes, float_at(b, 0, WEIR_F32));
}

static const ir_node *iq4_nl(blocks b)
{
    return scaled(b, looked_up(b, planes(b, 2, 16, 4, 16), UNEVEN_LEVELS), 0);
}

/* A byte is a fraction of 256, whose digits in base 3 are the codes. */
static const ir_node *tq1_0(blocks b)
{
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    static const struct {
        int start, count, digits;
    } runs[] = {{0, 32, 5}, {32, 16, 5}, {48, 4, 4}};
    ir_graph *g = b.graph;
    const ir_node *pieces[COUNT_OF(runs)];
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        const ir_node *run = nn_unsqueeze(g, bytes_at(b, runs[i].start, runs[i].count), 1u << 1);
        const ir_node *shifts = ir_const(g, WEIR_U8, 2, (int64_t[]){runs[i].digits, 1}, powers);
        pieces[i] = nn_merge_axes(g, nn_binary(g, IR_MUL, run, shifts), 1, 2);
    }
    const ir_node *fractions = ir_cast(g, ir_concat(g, pieces, COUNT_OF(runs), 1), WEIR_I32);
    const ir_node *codes = nn_with_scalar(g, IR_SHR, nn_with_scalar(g, IR_MUL, fractions, 3), 8);
    return scaled(b, less(b, codes, 1), 52);
}

static const ir_node *tq2_0(blocks b)
{
    return scaled(b, less(b, planes(b, 0, 64, 2, 32), 1), 64);
}

/* ---- 4-bit floats, whose scales are never NaN ------------------------------------------------ */

static const int8_t TWICE_E2M1[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static const ir_node *mxfp4(blocks b)
{
    ir_graph *g = b.graph;
    const ir_node *levels = looked_up(b, planes(b, 1, 16, 4, 16), TWICE_E2M1);
    const ir_node *exponent = nn_with_scalar(g, IR_ADD, ir_cast(g, bytes_at(b, 0, 1), WEIR_I64),
                                             1023 - 128); /* of half the scale, in f64 */
    const ir_node *scale = ir_bitcast(g, nn_with_scalar(g, IR_SHL, exponent, 52), WEIR_F64);
    return by_runs(b, IR_MUL, levels, ir_cast(g, scale, WEIR_F32));
}

static const ir_node *nvfp4(blocks b)
{
    enum { NOT_A_NUMBER = 0x7f, TOP_HALVED = 240 };
    ir_graph *g = b.graph;
    const ir_node *levels = looked_up(b, planes(b, 4, 32, 4, 8), TWICE_E2M1);
    const ir_node *bytes = bytes_at(b, 0, 4), *codes = nn_with_scalar(g, IR_AND, bytes, 0x7f);
    const ir_node *scale = ir_cast(g, ir_bitcast(g, codes, WEIR_F8E4M3FN), WEIR_F32);
    const ir_node *top = nn_with_scalar(
        g, IR_MUL, ir_cast(g, nn_with_scalar(g, IR_SHR, bytes, 7), WEIR_F32), TOP_HALVED);
    scale = nn_with_scalar(g, IR_MUL, scale, 0.5);
    return by_runs(b, IR_MUL, levels,
                   ir_select(g, nn_with_scalar(g, IR_EQ, codes, NOT_A_NUMBER), top, scale));
}

/* ---- Formats whose scales are quantised too ---------------------------------------------------
 */

static const ir_node *q2_k(blocks b)
{
    const ir_node *codes = planes(b, 16, 64, 2, 32), *both = bytes_at(b, 0, 16);
    const ir_node *scales = nn_with_scalar(b.graph, IR_AND, both, 15);
    return scaled_and_lowered(b, codes, scales, nn_with_scalar(b.graph, IR_SHR, both, 4), 80);
}

static const ir_node *q3_k(blocks b)
{
    const ir_node *levels = less(b, topped(b, planes(b, 32, 64, 2, 32), 2, 0, 32, 1, 32), 4);
    const ir_node *scales = less(b, topped(b, planes(b, 96, 8, 4, 8), 4, 104, 4, 2, 4), 32);
    return by_runs(b, IR_MUL, levels, scaled(b, scales, 108));
}

/* Eight scales and eight minimums of 6 bits: four of each have a byte, whose spare bits top the
 * nibbles of the other four. */
static const ir_node *with_six_bit_factors(blocks b, const ir_node *codes)
{
    ir_graph *g = b.graph;
    const ir_node *factors[2];
    for (int i = 0; i < 2; i++) {
        const ir_node *own = bytes_at(b, 4 + 4 * i, 4), *halves[2];
        const ir_node *spare = nn_with_scalar(g, IR_SHL, nn_with_scalar(g, IR_SHR, own, 6), 4);
        const ir_node *nibbles = nn_with_scalar(g, IR_SHR, bytes_at(b, 12, 4), 4 * i);
        halves[0] = nn_with_scalar(g, IR_AND, own, 63);
        halves[1] = ir_binary(g, IR_OR, spare, nn_with_scalar(g, IR_AND, nibbles, 15));
        factors[i] = ir_concat(g, halves, 2, 1);
    }
    return scaled_and_lowered(b, codes, factors[0], factors[1], 0);
}

static const ir_node *q4_k(blocks b)
{
    return with_six_bit_factors(b, planes(b, 16, 128, 4, 32));
}

static const ir_node *q5_k(blocks b)
{
    return with_six_bit_factors(b, topped(b, planes(b, 48, 128, 4, 32), 4, 16, 32, 1, 32));
}

static const ir_node *q6_k(blocks b)
{
    const ir_node *levels = less(b, topped(b, planes(b, 0, 128, 4, 64), 4, 128, 64, 2, 32), 32);
    return by_runs(b, IR_MUL, levels, scaled(b, signed_at(b, 192, 16), 208));
}

static const ir_node *iq4_xs(blocks b)
{
    const ir_node *levels = looked_up(b, planes(b, 8, 128, 4, 16), UNEVEN_LEVELS);
    const ir_node *scales = less(b, topped(b, planes(b, 4, 4, 4, 1), 4, 2, 2, 2, 1), 32);
    return by_runs(b, IR_MUL, levels, scaled(b, scales, 0));
}

/* ---- The operator --------------------------------------------------------------------------- */

typedef struct block_format {
    const char *name;
    int elements, bytes;
    const ir_node *(*decode)(blocks b);
} block_format;

/* The seven of 1 to 3 bits that index codebooks are left out. */
static const block_format formats[] = {
    {"gguf:q1_0", 128, 18, q1_0},    {"gguf:q2_0", 64, 18, q2_0},
    {"gguf:q4_0", 32, 18, q4_0},     {"gguf:q4_1", 32, 20, q4_1},
    {"gguf:q5_0", 32, 22, q5_0},     {"gguf:q5_1", 32, 24, q5_1},
    {"gguf:q8_0", 32, 34, q8_0},     {"gguf:q8_1", 32, 36, q8_1},
    {"gguf:q2_k", 256, 84, q2_k},    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},   {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},   {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:iq4_nl", 32, 18, iq4_nl}, {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},  {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:mxfp4", 32, 17, mxfp4},   {"gguf:nvfp4", 64, 36, nvfp4},
};

static const block_format *read_format(onnx_node *node)
{
    const char *name = onnx_attr_string(node, "format", "");
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (strcmp(name, formats[i].name) == 0)
            return &formats[i];
    onnx_unsupported(node, "format \"%s\" is not supported", name);
    return formats;
}

static void import_dequantize_packed(onnx_node *node)
{
    ir_graph *g = node->graph;
    const block_format *format = read_format(node);
    const ir_node *x = onnx_input(node, 0);
    weir_dtype dtype = onnx_attr_dtype(node, "output_dtype", WEIR_F32);
    const expr *dims[WEIR_MAX_RANK];
    int rank = onnx_shape_operand(node, 1, "shape", dims);
    if (!rank || dims[rank - 1]->value % format->elements)
        onnx_invalid(node, "the last size in \"shape\" must be a multiple of %d", format->elements);
    if (x->dtype != WEIR_U8 || x->rank != 1)
        onnx_invalid(node, "the input is %s, but must be a vector of u8", ir_type_text(g, x));
    if (ir_failed(g))
        return;
    const expr *split[] = {
        expr_div(g->exprs, expr_product(g->exprs, dims, rank), ir_size(g, format->elements)),
        ir_size(g, format->bytes)};
    ir_require(g, IR_EQUAL, x->dims[0], expr_product(g->exprs, split, 2),
               "the input has {a} bytes, but \"shape\" calls for {b}");
    const ir_node *y = format->decode((blocks){g, ir_reshape(g, x, 2, split)});
    onnx_output(node, 0, ir_cast(g, ir_reshape(g, y, rank, dims), dtype));
}

/* clang-format off */
const onnx_op onnx_gguf_ops[] = {
    /* name            since  inputs */
    {"DequantizePacked", 29, {1, 1}, .import = import_dequantize_packed},
    {0},
};
/* clang-format on */
