/* Copies part of a matmul's left operand into scratch, when that is transposed. Read in place, each
 * step of a tile would take another cache line, and often of the same set. The rows stay side by
 * side, a vector of them at a time. */
#include "codegen/cpu/product.h"

enum { FEWEST_PANELS = 2 }; /* to read each copy */

bool product_plan_copies(const product *s, const expr *rows, const expr *depth,
                         row_copies *out_copies)
{
    lowering *l = &s->c->l;
    expr_pool *p = l->g->exprs;
    const ir_node *left = s->anchor->inputs[0];
    if (s->anchor->op != IR_MATMUL || s->anchor->product.panel || s->panels->high < FEWEST_PANELS)
        return false;
    const expr *down = product_stride(s, left, left->rank - 2);
    if (!down || !expr_is(down, 1) || expr_is(s->run_stride, 1))
        return false;

    int64_t lanes = s->vector.lanes, spacing = ceil_div(CPU_CACHE_LINE, lanes * s->element_bytes);
    *out_copies = (row_copies){.product = *s, .pitch = expr_offset(p, depth, spacing)};
    out_copies->product.run_stride = ir_size(l->g, lanes);
    const expr *count = expr_mul(p, expr_offset(p, rows, lanes), out_copies->pitch);
    out_copies->scratch = lower_scratch(l, expr_scale(p, count, s->element_bytes));
    return true;
}

static const expr *offset_of(const row_copies *copies, const expr *row, const expr *column)
{
    expr_pool *p = copies->product.c->l.g->exprs;
    const expr *lanes = copies->product.run_stride;
    const expr *line = expr_add(p, expr_mul(p, expr_div(p, row, lanes), copies->pitch), column);
    return expr_add(p, expr_mul(p, line, lanes), expr_mod(p, row, lanes));
}

void product_locate_copies(const row_copies *copies, const expr *count, const expr *padded_count,
                           kir_value table)
{
    const product *s = &copies->product;
    lowering *l = &s->c->l;
    expr_pool *p = l->g->exprs;
    const expr *zero = ir_size(l->g, 0), *i = cpu_for_range(s->c, zero, padded_count, padded_count);
    const expr *row = lower_named(l, expr_min(p, i, expr_offset(p, count, -1)), s->m);
    kir_store(&l->k, lower_address(l, table, i, KIR_POINTER_BYTES),
              lower_address(l, copies->scratch, offset_of(copies, row, zero), s->element_bytes),
              KIR_NO_VALUE);
    kir_end(&l->k);
}

typedef struct {
    const row_copies *copies;
    const expr *batch, *first_row, *first_column, *column;
} copier;

static void copy_vector(cpu_kernel *c, const expr *row, void *context)
{
    const copier *at = context;
    const product *s = &at->copies->product;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const ir_node *left = s->anchor->inputs[0];
    ir_position from = product_position(s, left, at->batch, expr_add(p, at->first_row, row),
                                        expr_add(p, at->first_column, at->column));
    kir_value elements = lower_value_at(l, left, &from);
    l->lanes.mask = KIR_NO_VALUE; /* there is room for whole vectors */
    lower_store(l, left->dtype, at->copies->scratch,
                offset_of(at->copies, lower_expand(l, row), at->column), elements);
}

void product_copy_rows(const row_copies *copies, const expr *batch, const expr *first,
                       const expr *count, const product_part *part)
{
    const product *s = &copies->product;
    copier at = {copies, batch, first, part->first_depth,
                 cpu_for_range(s->c, ir_size(s->c->l.g, 0), part->depth, s->run_length)};
    cpu_vector_loop(s->c, count, s->vector.lanes, copy_vector, &at);
    kir_end(&s->c->l.k);
}
