/* Threefry (Salmon et al., 2011) needs only 32-bit additions, shifts and xors, which every vector
 * unit has. Philox would need the high halves of products. */
#include "ir/random.h"

#include "ir/nn.h"

#include <math.h>

/* ---- Keys --------------------------------------------------------------------------------- */

static const ir_node *with_bits(ir_graph *g, ir_op op, const ir_node *x, uint64_t bits)
{
    return nn_binary(g, op, x, ir_integer(g, x->dtype, (int64_t)bits));
}

static const ir_node *xor_shifted(ir_graph *g, const ir_node *x, int shift)
{
    return ir_binary(g, IR_XOR, x, nn_with_scalar(g, IR_SHR, x, shift));
}

/* Output number `integer` of SplitMix64, started at `key`. */
const ir_node *random_derive(ir_graph *g, const ir_node *key, const ir_node *integer)
{
    const ir_node *count = with_bits(g, IR_ADD, ir_cast(g, integer, WEIR_U64), 1);
    const ir_node *x = ir_binary(g, IR_ADD, key, with_bits(g, IR_MUL, count, 0x9e3779b97f4a7c15));
    x = with_bits(g, IR_MUL, xor_shifted(g, x, 30), 0xbf58476d1ce4e5b9);
    x = with_bits(g, IR_MUL, xor_shifted(g, x, 27), 0x94d049bb133111eb);
    return xor_shifted(g, x, 31);
}

const ir_node *random_stream(ir_graph *g, const ir_node *key, int64_t stream)
{
    key = random_derive(g, key, ir_integer(g, WEIR_I64, stream));
    for (const ir_region *region = g->region; region; region = region->parent)
        if (region->iteration)
            key = random_derive(g, key, nn_size_value(g, WEIR_I64, region->iteration));
    return key;
}

/* ---- Bits --------------------------------------------------------------------------------- */

static void split_words(ir_graph *g, const ir_node *x, const ir_node **out_words)
{
    out_words[0] = ir_cast(g, x, WEIR_U32);
    out_words[1] = ir_cast(g, nn_with_scalar(g, IR_SHR, x, 32), WEIR_U32);
}

static const ir_node *rotated(ir_graph *g, const ir_node *x, int left)
{
    const ir_node *high = nn_with_scalar(g, IR_SHL, x, left);
    return ir_binary(g, IR_OR, high, nn_with_scalar(g, IR_SHR, x, 32 - left));
}

void random_words(ir_graph *g, const ir_node *key, int rank, const expr *const *dims,
                  const ir_node *out_words[2])
{
    enum { ROUNDS = 20, PER_INJECTION = 4, PARITY = 0x1bd11bda };
    static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
    const ir_node *keys[3], **x = out_words;
    split_words(g, key, keys);
    keys[2] = with_bits(g, IR_XOR, ir_binary(g, IR_XOR, keys[0], keys[1]), PARITY);
    const ir_node *places = ir_iota(g, expr_product(g->exprs, dims, rank));
    split_words(g, ir_reshape(g, places, rank, dims), x);

    for (int round = 0;; round++) {
        if (round % PER_INJECTION == 0) {
            int count = round / PER_INJECTION;
            x[0] = nn_binary(g, IR_ADD, x[0], keys[count % 3]);
            x[1] =
                nn_binary(g, IR_ADD, x[1], nn_with_scalar(g, IR_ADD, keys[(count + 1) % 3], count));
        }
        if (round == ROUNDS)
            return;
        x[0] = ir_binary(g, IR_ADD, x[0], x[1]);
        x[1] = ir_binary(g, IR_XOR, rotated(g, x[1], rotations[round % 8]), x[0]);
    }
}

/* The top `bits` of a word, 31 at most, over 2 to the `power`. */
static const ir_node *fraction(ir_graph *g, const ir_node *word, int bits, int power,
                               weir_dtype dtype)
{
    const ir_node *top = ir_bitcast(g, nn_with_scalar(g, IR_SHR, word, 32 - bits), WEIR_I32);
    return nn_with_scalar(g, IR_MUL, ir_cast(g, top, dtype), ldexp(1, -power));
}

/* ---- Distributions ------------------------------------------------------------------------ */

static bool accepts_float(ir_graph *g, weir_dtype dtype)
{
    if (!dtype_is_float(dtype))
        ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot draw %s: the type must be a float",
                weir_dtype_name(dtype));
    return !ir_failed(g);
}

/* With no more bits than the type holds, so that nothing rounds up to 1. */
const ir_node *random_uniform(ir_graph *g, const ir_node *key, weir_dtype dtype, int rank,
                              const expr *const *dims)
{
    const ir_node *words[2];
    accepts_float(g, dtype);
    random_words(g, key, rank, dims, words);
    if (dtype == WEIR_F64) {
        const ir_node *high = fraction(g, words[0], 27, 27, dtype);
        return ir_binary(g, IR_ADD, high, fraction(g, words[1], 26, 53, dtype));
    }
    int bits = dtype == WEIR_BF16 ? 8 : dtype == WEIR_F16 ? 11 : 24;
    return ir_cast(g, fraction(g, words[0], bits, bits, WEIR_F32), dtype);
}

/* Box and Muller's transform. It reaches 6.6 deviations in f32, and 8.5 in f64. */
const ir_node *random_normal(ir_graph *g, const ir_node *key, weir_dtype dtype, int rank,
                             const expr *const *dims)
{
    const ir_node *uniform[2];
    accepts_float(g, dtype);
    if (dtype == WEIR_F64) {
        for (int i = 0; i < 2; i++)
            uniform[i] = random_uniform(g, random_derive(g, key, ir_integer(g, WEIR_I64, i)), dtype,
                                        rank, dims);
        uniform[0] = nn_scalar_with(g, IR_SUB, 1, uniform[0]);
    } else {
        random_words(g, key, rank, dims, uniform);
        uniform[0] = nn_with_scalar(g, IR_ADD, fraction(g, uniform[0], 31, 31, WEIR_F32), 0x1p-32);
        uniform[1] = fraction(g, uniform[1], 24, 24, WEIR_F32);
    }
    const ir_node *square = nn_with_scalar(g, IR_MUL, ir_unary(g, IR_LOG, uniform[0]), -2);
    const ir_node *cosine = ir_unary(g, IR_COS, nn_with_scalar(g, IR_MUL, uniform[1], 2 * M_PI));
    return ir_cast(g, ir_binary(g, IR_MUL, ir_unary(g, IR_SQRT, square), cosine), dtype);
}

const ir_node *random_bernoulli(ir_graph *g, const ir_node *key, const ir_node *chance)
{
    chance = nn_widen(g, chance);
    return ir_binary(g, IR_LT, random_uniform(g, key, chance->dtype, chance->rank, chance->dims),
                     chance);
}

/* Counts the running totals that a uniform share of the whole has reached. */
const ir_node *random_choice(ir_graph *g, const ir_node *key, const ir_node *weights,
                             const expr *count)
{
    if (weights->rank != 2)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot choose by %s: it must have rank 2",
                       ir_type_text(g, weights));
    ir_require(g, IR_AT_MOST, ir_size(g, 1), weights->dims[1], "there is nothing to choose from");
    const expr *dims[] = {weights->dims[0], count};
    const ir_node *totals = ir_cumulate(g, ir_cast(g, weights, WEIR_F64), IR_ADD, 1);
    const ir_node *whole = nn_unsqueeze(g, ir_reduce(g, totals, IR_MAX, 1u << 1), 1u << 1);
    const ir_node *share = nn_binary(g, IR_MUL, random_uniform(g, key, WEIR_F64, 2, dims), whole);
    const expr *inner =
        expr_max(g->exprs, expr_offset(g->exprs, weights->dims[1], -1), ir_size(g, 0));
    totals = nn_unsqueeze(g, nn_slice_axis(g, totals, 1, ir_size(g, 0), inner, 1), 1u << 1);
    const ir_node *reached = nn_binary(g, IR_LE, totals, nn_unsqueeze(g, share, 1u << 2));
    return ir_reduce(g, ir_cast(g, reached, WEIR_I64), IR_ADD, 1u << 2);
}

const ir_node *random_dropout(ir_graph *g, const ir_node *key, const ir_node *x,
                              const ir_node *ratio, const ir_node **out_kept)
{
    const ir_node *wide = nn_widen(g, x);
    const ir_node *chance = nn_scalar_with(g, IR_SUB, 1, ir_cast(g, ratio, wide->dtype));
    *out_kept = random_bernoulli(g, key, nn_broadcast_like(g, chance, x));
    const ir_node *scaled = nn_binary(g, IR_MUL, wide, nn_scalar_with(g, IR_DIV, 1, chance));
    return ir_cast(g, ir_select(g, *out_kept, scaled, ir_full_like(g, scaled, 0)), x->dtype);
}
