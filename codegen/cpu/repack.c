/* Copies part of a matmul's right operand into panels, when it is not known until run time. */
#include "codegen/cpu/product.h"

enum { MAX_SQUARE = 16 };

typedef struct {
    const product *s;
    const product_part *part;
    const expr *batch;
    kir_value scratch;
    const expr *panel, *row;         /* being filled */
    const expr *columns[MAX_SQUARE]; /* of the square being transposed */
    const expr *first_column;        /* the same, within the panel */
} packer;

const expr *product_packing_rows(const product *s, const expr *depth)
{
    /* Transposing writes whole squares. The extra row keeps panels off each other's cache sets. */
    return expr_offset(s->c->l.g->exprs, depth, s->vector.lanes + 1);
}

/* The offset in scratch of an element of the current panel. */
static const expr *packed_offset(const packer *pack, const expr *row, const expr *column)
{
    expr_pool *p = pack->s->c->l.g->exprs;
    const expr *before = expr_mul(p, expr_sub(p, pack->panel, pack->part->first_panel),
                                  product_packing_rows(pack->s, pack->part->depth));
    return expr_add(p, expr_scale(p, expr_add(p, before, row), pack->s->width), column);
}

static kir_value load_right(const packer *pack, const expr *row, const expr *column)
{
    lowering *l = &pack->s->c->l;
    const ir_node *right = pack->s->anchor->inputs[1];
    row = expr_add(l->g->exprs, pack->part->first_depth, row);
    ir_position at = product_position(pack->s, right, pack->batch, row, column);
    return lower_value_at(l, right, &at);
}

static void copy_vector(cpu_kernel *c, const expr *column, void *context)
{
    const packer *pack = context;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    kir_value elements = load_right(pack, pack->row, column);
    column = expr_sub(p, column, expr_scale(p, pack->panel, pack->s->width));
    l->lanes.mask = KIR_NO_VALUE; /* columns past the end are multiplied, but never used */
    lower_store(l, pack->s->anchor->dtype, pack->scratch, packed_offset(pack, pack->row, column),
                elements);
}

/* Goes along a row through every panel, which is the order that the operand lies in. */
static void copy_row(cpu_kernel *c, const expr *row, void *context)
{
    packer *pack = context;
    const product *s = pack->s;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    pack->row = row;
    pack->panel = cpu_for_range(c, pack->part->first_panel, pack->part->end_panel, s->panels);

    /* Stale scratch could hold subnormals, which are slow to multiply. */
    bool may_be_partial = !expr_is_constant(s->n) || s->n->value % s->width;
    for (int64_t column = s->vector.lanes; may_be_partial && column < s->width;
         column += s->vector.lanes)
        kir_store(k,
                  lower_address(l, pack->scratch, packed_offset(pack, row, ir_size(l->g, column)),
                                s->element_bytes),
                  kir_bits(k, s->vector, 0), KIR_NO_VALUE);
    cpu_vector_chunk(c, s->n, s->vector.lanes, pack->panel, s->width / s->vector.lanes, copy_vector,
                     pack);
    kir_end(k);
}

static void transpose_square(cpu_kernel *c, const expr *rows, void *context)
{
    const packer *pack = context;
    const product *s = pack->s;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    int lanes = s->vector.lanes;

    kir_value square[MAX_SQUARE];
    for (int i = 0; i < lanes; i++)
        square[i] = kir_splat(k, load_right(pack, rows, pack->columns[i]), lanes);
    kir_transpose(k, square, lanes);

    const expr *top = expr_sub(l->g->exprs, lower_expand(l, rows), l->lanes.lane);
    kir_value corner = lower_address(l, pack->scratch, packed_offset(pack, top, pack->first_column),
                                     s->element_bytes);
    for (int i = 0; i < lanes; i++)
        kir_store(k, kir_offset(k, corner, i * product_row_bytes(s)), square[i], KIR_NO_VALUE);
}

static void transpose_columns(packer *pack)
{
    const product *s = pack->s;
    cpu_kernel *c = s->c;
    const ir_graph *g = c->l.g;
    expr_pool *p = g->exprs;
    int lanes = s->vector.lanes;
    const expr *vectors = ir_size(g, s->width / lanes);
    pack->panel = cpu_for_range(c, pack->part->first_panel, pack->part->end_panel, s->panels);
    pack->first_column = expr_scale(p, cpu_for_range(c, ir_size(g, 0), vectors, vectors), lanes);

    const expr *start = expr_add(p, expr_scale(p, pack->panel, s->width), pack->first_column);
    for (int i = 0; i < lanes; i++)
        pack->columns[i] = lower_named(
            &c->l, expr_min(p, expr_offset(p, start, i), expr_offset(p, s->n, -1)), s->n);
    cpu_vector_loop(c, pack->part->depth, lanes, transpose_square, pack);
    kir_end(&c->l.k);
    kir_end(&c->l.k);
}

void product_pack(const product *s, const expr *batch, const product_part *part, kir_value scratch)
{
    const ir_node *right = s->anchor->inputs[1];
    packer pack = {.s = s, .part = part, .batch = batch, .scratch = scratch};
    const expr *down = product_stride(s, right, right->rank - 2);
    if (down && expr_is(down, 1) && s->vector.lanes <= MAX_SQUARE)
        transpose_columns(&pack);
    else
        cpu_repeat(s->c, part->depth, copy_row, &pack);
}
