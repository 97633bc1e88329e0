/* Lays levels, scales and zero points out as one stream of words for each panel. */
#include "passes/codes.h"

#include "ir/nn.h"
#include "passes/layout.h"
#include "passes/levels.h"

enum {
    FEWEST_WEIGHTS = 1 << 16, /* fewer stay in cache as floats, which need no decoding */
    SMALLEST_BLOCK = 16,
    LARGEST_BLOCK = 1024,
};

typedef struct {
    int64_t size;
    const ir_node *scales, *zeros; /* [blocks, n]; the second may be NULL */
} blocks;

static bool try_blocks(ir_graph *g, const quantized *parts, int64_t size, blocks *out_blocks)
{
    *out_blocks = (blocks){size, levels_blocks(g, parts->scale, size),
                           parts->zero ? levels_blocks(g, parts->zero, size) : NULL};
    return out_blocks->scales && (out_blocks->zeros || !parts->zero);
}

/* The whole depth, or else the largest power of two, that has one scale and zero point. */
static bool find_blocks(ir_graph *g, const quantized *parts, blocks *out_blocks)
{
    int64_t depth = parts->levels->dims[0]->value;
    bool found = depth <= INT32_MAX / 2 && try_blocks(g, parts, depth, out_blocks);
    for (int64_t size = LARGEST_BLOCK; !found && size >= SMALLEST_BLOCK; size /= 2)
        found = size < depth && try_blocks(g, parts, size, out_blocks);
    return found;
}

/* Joins neighbours along axis 0 until they fill an i32. */
static const ir_node *into_words(ir_graph *g, const ir_node *x, int bits)
{
    for (; bits < 32 && !ir_failed(g); bits *= 2) {
        const expr *half = ir_size(g, x->dims[0]->value / 2);
        weir_dtype dtype = bits < 8 ? WEIR_U8 : WEIR_I32;
        const ir_node *even = ir_cast(g, nn_slice_axis(g, x, 0, ir_size(g, 0), half, 2), dtype);
        const ir_node *odd = ir_cast(g, nn_slice_axis(g, x, 0, ir_size(g, 1), half, 2), dtype);
        x = ir_binary(g, IR_OR, even, nn_with_scalar(g, IR_SHL, odd, bits));
    }
    return x;
}

static const ir_node *pad_to(ir_graph *g, const ir_node *x, int axis, int64_t size)
{
    return nn_pad_axis(g, x, axis, ir_scalar(g, x->dtype, 0), ir_size(g, 0),
                       expr_sub(g->exprs, ir_size(g, size), x->dims[axis]));
}

const ir_node *keep_weights_coded(ir_graph *g, const layout_options *layout, const ir_node *anchor)
{
    const ir_node *weights = anchor->inputs[1];
    quantized parts;
    blocks found;
    if (anchor->op != IR_MATMUL || anchor->dtype != WEIR_F32 || anchor->rank != 2 ||
        !layout_packs_matmul(weights) || ir_element_count(g, weights)->value < FEWEST_WEIGHTS ||
        !levels_find(g, weights, &parts) || !parts.scale || !find_blocks(g, &parts, &found))
        return NULL;

    /* A code is a level less `centre`. If that can be the zero point, none need be stored. */
    level_range levels = levels_range(parts.levels), zero = levels_zero_range(g, &parts);
    int bits = levels.high - levels.low < 16 ? 4 : 8;
    int64_t half = 1 << (bits - 1);
    bool has_zeros =
        zero.low != zero.high || levels.low - zero.low < -half || levels.high - zero.low >= half;
    int64_t centre = has_zeros ? levels.low + half : zero.low, count = found.scales->dims[0]->value;
    ir_codes codes = {(int32_t)align_up((size_t)found.size, (size_t)(32 / bits)), (uint8_t)bits,
                      has_zeros};

    const ir_node *x = nn_binary(g, IR_SUB, ir_bitcast(g, parts.levels, WEIR_U8),
                                 ir_integer(g, WEIR_U8, centre & UINT8_MAX));
    if (bits == 4)
        x = nn_with_scalar(g, IR_AND, x, 15);
    x = into_words(g, pad_to(g, x, 0, count * codes.block), bits);

    const ir_node *pieces[3] = {ir_bitcast(g, found.scales, WEIR_I32)};
    if (has_zeros) {
        const ir_node *zeros = found.zeros ? found.zeros : ir_full_like(g, pieces[0], 0);
        zeros = nn_with_scalar(g, IR_ADD, zeros, (double)(parts.offset - centre));
        pieces[1] = ir_bitcast(g, ir_cast(g, zeros, WEIR_F32), WEIR_I32);
    }
    pieces[1 + has_zeros] = x;
    const expr *n = weights->dims[1];
    for (int i = 0; i < 2 + has_zeros; i++) {
        int64_t rows = i <= has_zeros ? 1 : codes.block / ir_codes_in_word(codes);
        pieces[i] =
            ir_reshape(g, pieces[i], 3, (const expr *[]){ir_size(g, count), ir_size(g, rows), n});
    }
    const ir_node *words = nn_merge_axes(g, ir_concat(g, pieces, 2 + has_zeros, 1), 0, 2);
    if (ir_failed(g))
        return words;
    words = layout_panels(g, words, 0, layout_panel_width(layout, WEIR_F32, n));
    return ir_matmul_coded(g, pad_to(g, anchor->inputs[0], 1, count * codes.block), words, n,
                           codes);
}

const ir_node *keep_table_coded(ir_graph *g, const ir_node *table, const ir_node *indices, int axis)
{
    quantized parts;
    if (!table->constant || ir_element_count(g, table)->value < FEWEST_WEIGHTS ||
        !levels_find(g, table, &parts) || !parts.scale)
        return NULL;
    const ir_node *x = ir_cast(g, ir_gather(g, parts.levels, indices, axis), WEIR_I32);
    if (parts.zero)
        x = ir_binary(g, IR_SUB, x, ir_gather(g, parts.zero, indices, axis));
    x = ir_cast(g, nn_with_scalar(g, IR_SUB, x, (double)parts.offset), WEIR_F32);
    return ir_binary(g, IR_MUL, x, ir_gather(g, parts.scale, indices, axis));
}
