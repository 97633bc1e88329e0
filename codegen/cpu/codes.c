/* Decodes the words that ir_codes describes, a vector of columns at a time. */
#include "codegen/cpu/codes.h"

enum { MAX_VECTORS = 16, MAX_CODES = 8, FETCH_AHEAD = 2048 };

/* Gives the weights in word `number` of the block at `block`. */
static void decode_word(const product *s, kir_value block, kir_value number, kir_value *out_weights)
{
    kir_builder *k = &s->c->l.k;
    ir_codes codes = s->anchor->product.codes;
    int64_t row_bytes = product_row_bytes(s), count = ir_codes_in_word(codes);
    kir_value scale = kir_load(k, s->vector, block, KIR_NO_VALUE, true);
    kir_value zero = codes.has_zeros ? kir_load(k, s->vector, kir_offset(k, block, row_bytes),
                                                KIR_NO_VALUE, true)
                                     : KIR_NO_VALUE;
    kir_value address =
        kir_offset(k, kir_advance(k, block, number, row_bytes), (1 + codes.has_zeros) * row_bytes);
    kir_value word =
        kir_load(k, kir_vector(WEIR_I32, s->vector.lanes), address, KIR_NO_VALUE, true);
    kir_prefetch(k, kir_offset(k, address, FETCH_AHEAD), 1);
    for (int64_t i = 0; i < count; i++) {
        kir_value code = kir_with(k, IR_SHL, word, (double)((count - 1 - i) * codes.bits));
        code = kir_convert(k, kir_with(k, IR_SHR, code, 32 - codes.bits), WEIR_F32);
        out_weights[i] =
            kir_binary(k, IR_MUL, zero ? kir_binary(k, IR_SUB, code, zero) : code, scale);
    }
}

static int64_t block_bytes(const product *s)
{
    return ir_words_in_block(s->anchor->product.codes) * product_row_bytes(s);
}

void codes_multiply_row(const register_tile *t)
{
    const product *s = t->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    ir_codes codes = s->anchor->product.codes;
    int64_t count = ir_codes_in_word(codes), vector_bytes = s->vector.lanes * s->element_bytes;
    int vectors = (int)(s->width / s->vector.lanes), across = t->panel_count * vectors;
    kir_value sums[MAX_VECTORS] = {0}, weights[MAX_CODES] = {0};
    for (int i = 0; i < across; i++)
        sums[i] = kir_variable(k, kir_bits(k, s->vector, 0));

    kir_value zero = kir_i64(k, 0), row = kir_load_pointer(k, t->entries);
    kir_value stride = lower_index(l, expr_scale(l->g->exprs, s->run_stride, s->element_bytes));
    kir_value block = kir_for(k, zero, kir_i64(k, s->run_length->value / codes.block), 1);
    kir_value word = kir_for(k, zero, kir_i64(k, codes.block / count), 1);
    kir_value first = kir_binary(k, IR_ADD, kir_with(k, IR_MUL, block, codes.block),
                                 kir_with(k, IR_MUL, word, (double)count));
    row = kir_advance(k, row, kir_binary(k, IR_MUL, first, stride), 1);
    for (int i = 0; i < across; i++) {
        kir_value start = kir_advance(k, t->panels[i / vectors], block, block_bytes(s));
        decode_word(s, kir_offset(k, start, i % vectors * vector_bytes), word, weights);
        for (int64_t j = 0; j < count; j++) {
            kir_value address = kir_advance(k, row, kir_with(k, IR_MUL, stride, (double)j), 1);
            kir_value left = kir_load(k, kir_vector(WEIR_F32, 1), address, KIR_NO_VALUE, true);
            kir_set(k, sums[i], kir_fma(k, left, weights[j], kir_get(k, sums[i])));
        }
    }
    kir_end(k);
    kir_end(k);
    for (int i = 0; i < across; i++)
        kir_store(k, kir_offset(k, t->sums, i * vector_bytes), kir_get(k, sums[i]), KIR_NO_VALUE);
}

void codes_unpack(const product *s, const expr *batch, const product_part *part, kir_value scratch)
{
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    ir_codes codes = s->anchor->product.codes;
    int64_t count = ir_codes_in_word(codes), row_bytes = product_row_bytes(s);
    const expr *panel = cpu_for_range(s->c, part->first_panel, part->end_panel, s->panels);
    const expr *before =
        expr_mul(p, expr_sub(p, panel, part->first_panel), product_packing_rows(s, part->depth));
    kir_value source = product_packed_panel(s, batch, panel);
    kir_value target = lower_address(l, scratch, before, row_bytes), zero = kir_i64(k, 0);

    const expr *row =
        lower_symbol(l, kir_for(k, zero, lower_index(l, part->depth), count), s->run_length);
    const expr *depth = lower_named(l, expr_add(p, part->first_depth, row), s->run_length);
    const expr *block = ir_size(l->g, codes.block);
    kir_value word = lower_index(l, expr_div(p, expr_mod(p, depth, block), ir_size(l->g, count)));
    source = lower_address(l, source, expr_div(p, depth, block), block_bytes(s));
    target = lower_address(l, target, row, row_bytes);
    for (int64_t offset = 0; offset < row_bytes; offset += s->vector.lanes * s->element_bytes) {
        kir_value weights[MAX_CODES] = {0};
        decode_word(s, kir_offset(k, source, offset), word, weights);
        for (int64_t j = 0; j < count; j++)
            kir_store(k, kir_offset(k, target, j * row_bytes + offset), weights[j], KIR_NO_VALUE);
    }
    kir_end(k);
    kir_end(k);
}
