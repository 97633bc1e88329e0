/* Quantises and dequantises, and packs and unpacks codes. */
#include "ir/quantize.h"

#include "ir/narrow.h"

/* ---- Levels ------------------------------------------------------------------------------- */

const ir_node *nn_to_levels(ir_graph *g, const ir_node *scaled, const ir_node *zero_point,
                            weir_dtype dtype, bool saturates)
{
    const narrow_format *format = dtype_narrow_format(dtype);
    if (!format && !dtype_is_integer(dtype))
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot quantise to %s", weir_dtype_name(dtype));
    bool to_floats = dtype_is_narrow_float(dtype);
    const ir_node *levels = nn_widen(g, scaled);
    if (!to_floats)
        levels = ir_unary(g, IR_ROUND, levels);
    if (zero_point)
        levels = nn_binary(g, IR_ADD, levels, ir_cast(g, zero_point, levels->dtype));
    if (to_floats)
        return narrow_encode(g, levels, dtype, (narrow_rounding){.saturates = saturates});
    if (format)
        levels = nn_clamp(g, levels, format->kind == NARROW_SIGNED ? -format->largest - 1 : 0,
                          format->largest);
    return ir_cast(g, levels, dtype);
}

const ir_node *nn_from_levels(ir_graph *g, const ir_node *levels, const ir_node *zero_point)
{
    if (!dtype_is_integer(levels->dtype) && !dtype_is_narrow(levels->dtype))
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "%s is not quantised", ir_type_text(g, levels));
    levels = narrow_decode(g, levels);
    zero_point = zero_point ? narrow_decode(g, zero_point) : NULL;
    bool floats =
        dtype_is_float(levels->dtype) || (zero_point && dtype_is_float(zero_point->dtype));
    levels = ir_cast(g, levels, floats ? WEIR_F32 : WEIR_I32);
    if (!zero_point)
        return levels;
    return ir_binary(g, IR_SUB, levels,
                     nn_broadcast_like(g, ir_cast(g, zero_point, levels->dtype), levels));
}

const ir_node *nn_quantize(ir_graph *g, const ir_node *x, const ir_node *scale,
                           const ir_node *zero_point, weir_dtype dtype)
{
    x = nn_widen(g, x);
    return nn_to_levels(g, nn_binary(g, IR_DIV, x, ir_cast(g, scale, x->dtype)), zero_point, dtype,
                        true);
}

const ir_node *nn_dequantize(ir_graph *g, const ir_node *levels, const ir_node *scale,
                             const ir_node *zero_point)
{
    scale = nn_widen(g, narrow_decode(g, scale));
    const ir_node *steps = ir_cast(g, nn_from_levels(g, levels, zero_point), scale->dtype);
    return ir_binary(g, IR_MUL, steps, nn_broadcast_like(g, scale, steps));
}

const ir_node *nn_quantize_dynamic(ir_graph *g, const ir_node *x, const ir_node **out_scale,
                                   const ir_node **out_zero_point)
{
    uint32_t all = nn_axis_range(0, x->rank);
    const ir_node *low = nn_with_scalar(g, IR_MIN, ir_reduce(g, x, IR_MIN, all), 0);
    const ir_node *range = ir_binary(g, IR_SUB, nn_relu(g, ir_reduce(g, x, IR_MAX, all)), low);
    const ir_node *step = nn_with_scalar(g, IR_DIV, range, 255), *one = ir_full_like(g, step, 1);
    *out_scale = ir_select(g, nn_with_scalar(g, IR_EQ, range, 0), one, step);
    *out_zero_point = nn_quantize(g, ir_unary(g, IR_NEG, low), *out_scale, NULL, WEIR_U8);
    return nn_quantize(g, x, *out_scale, *out_zero_point, WEIR_U8);
}

/* ---- Packed codes ------------------------------------------------------------------------- */

/* dtype[count]: 0, bits, 2 * bits, ... */
static const ir_node *field_starts(ir_graph *g, weir_dtype dtype, int bits, const expr *count)
{
    return ir_cast(g, nn_with_scalar(g, IR_MUL, ir_iota(g, count), bits), dtype);
}

static const ir_node *low_bits(ir_graph *g, const ir_node *x, int bits)
{
    return nn_binary(g, IR_AND, x, ir_integer(g, x->dtype, (int64_t)(UINT64_MAX >> (64 - bits))));
}

const ir_node *nn_bit_fields(ir_graph *g, const ir_node *x, int bits, int count)
{
    const ir_node *starts = field_starts(g, x->dtype, bits, ir_size(g, count));
    return low_bits(g, nn_binary(g, IR_SHR, nn_unsqueeze(g, x, 1u << x->rank), starts), bits);
}

/* Codes that may straddle bytes. A byte past the last is only ever asked for unused bits. */
static const ir_node *gather_codes(ir_graph *g, const ir_node *bytes, int bits, const expr *count)
{
    int axis = bytes->rank - 1;
    weir_dtype dtype = bits <= 8 ? WEIR_U8 : WEIR_U64;
    const ir_node *starts = field_starts(g, WEIR_I64, bits, count);
    const ir_node *first = nn_with_scalar(g, IR_SHR, starts, 3);
    const ir_node *skipped = ir_cast(g, nn_with_scalar(g, IR_AND, starts, 7), dtype);
    const ir_node *last = nn_size_value(g, WEIR_I64, expr_offset(g->exprs, bytes->dims[axis], -1));
    const ir_node *codes =
        nn_binary(g, IR_SHR, ir_cast(g, nn_take(g, bytes, first, axis), dtype), skipped);
    for (int i = 1; 8 * i < bits + 7; i++) {
        const ir_node *place = nn_binary(g, IR_MIN, nn_with_scalar(g, IR_ADD, first, i), last);
        const ir_node *byte = ir_cast(g, nn_take(g, bytes, place, axis), dtype);
        codes = ir_binary(g, IR_OR, codes,
                          nn_binary(g, IR_SHL, byte, nn_scalar_with(g, IR_SUB, 8 * i, skipped)));
    }
    return low_bits(g, codes, bits);
}

const ir_node *nn_unpack_bits(ir_graph *g, const ir_node *bytes, int bits, const expr *count)
{
    if (bytes->dtype != WEIR_U8 || !bytes->rank)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot unpack %s: it must be rows of u8",
                       ir_type_text(g, bytes));
    int axis = bytes->rank - 1;
    ir_require(g, IR_AT_MOST, expr_scale(g->exprs, count, bits),
               expr_scale(g->exprs, bytes->dims[axis], 8),
               "the codes take {a} bits, but a row has {b}");
    if (8 % bits)
        return gather_codes(g, bytes, bits, count);
    if (bits < 8)
        bytes = nn_merge_axes(g, nn_bit_fields(g, bytes, bits, 8 / bits), axis, 2);
    return nn_slice_axis(g, bytes, axis, ir_size(g, 0), count, 1);
}

const ir_node *nn_pack_bits(ir_graph *g, const ir_node *codes, int bits, weir_dtype dtype)
{
    if (!codes->rank)
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "cannot pack %s: it must have an axis",
                       ir_type_text(g, codes));
    int axis = codes->rank - 1;
    if (dtype_bits(dtype) % bits) { /* as single bits, which straddle nothing */
        codes = nn_merge_axes(g, nn_bit_fields(g, codes, 1, bits), axis, 2);
        bits = 1;
    }
    if (ir_failed(g))
        return codes;
    const expr *count = codes->dims[axis], *each = ir_size(g, dtype_bits(dtype) / bits);
    const expr *split[] = {expr_ceil_div(g->exprs, count, each), each};
    const expr *missing = expr_sub(g->exprs, expr_product(g->exprs, split, 2), count);
    codes = ir_cast(g, codes, dtype);
    codes = nn_pad_axis(g, codes, axis, ir_integer(g, dtype, 0), ir_size(g, 0), missing);
    codes = nn_reshape_axes(g, codes, axis, 1, split, 2);
    codes = nn_binary(g, IR_SHL, codes, field_starts(g, dtype, bits, each));
    return ir_reduce(g, codes, IR_ADD, 1u << (axis + 1));
}
