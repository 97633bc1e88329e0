/* Walks a matrix's cache lines in the order that they lie in. */
#include "codegen/cpu/fetcher.h"

static const expr *size_of(const fetcher *f, int axis)
{
    return f->operand->dims[f->operand->rank - 2 + axis];
}

fetcher fetcher_start(const product *s, const ir_node *operand, const expr *batch,
                      const expr *steps)
{
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    const expr *down = product_stride(s, operand, operand->rank - 2);
    fetcher f = {s, operand, .along = !(down && expr_is(down, 1))};
    f.batch = lower_named(l, expr_min(p, batch, expr_offset(p, s->batches, -1)), s->batches);
    for (int axis = 0; axis < 2; axis++)
        f.place[axis] = kir_variable(k, kir_i64(k, 0));
    const expr *line = ir_size(l->g, CPU_CACHE_LINE / s->element_bytes);
    const expr *lines =
        expr_mul(p, expr_ceil_div(p, size_of(&f, f.along), line), size_of(&f, !f.along));
    f.count =
        lower_index(l, expr_if_zero(p, steps, steps,
                                    expr_ceil_div(p, lines, expr_max(p, steps, ir_size(l->g, 1)))));
    return f;
}

void fetcher_step(const fetcher *f)
{
    if (!f->operand)
        return;
    const product *s = f->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    kir_value zero = kir_i64(k, 0), place[2];
    const expr *index[2];
    kir_for(k, zero, f->count, 1);
    for (int axis = 0; axis < 2; axis++) {
        place[axis] = kir_get(k, f->place[axis]);
        index[axis] = lower_symbol(l, place[axis], size_of(f, axis));
    }
    ir_position at = product_position(s, f->operand, f->batch, index[0], index[1]);
    kir_value memory = lower_buffer(l, lower_resolve_view(l, f->operand, &at));
    kir_prefetch(k, lower_address(l, memory, at.flat, s->element_bytes), 2);

    kir_value next =
        kir_binary(k, IR_ADD, place[f->along], kir_i64(k, CPU_CACHE_LINE / s->element_bytes));
    kir_value stays = kir_binary(k, IR_LT, next, lower_index(l, size_of(f, f->along)));
    kir_value below = kir_with(k, IR_ADD, place[!f->along], 1);
    kir_set(k, f->place[f->along], kir_select(k, stays, next, zero));
    kir_value wraps = kir_binary(k, IR_EQ, below, lower_index(l, size_of(f, !f->along)));
    kir_set(k, f->place[!f->along],
            kir_select(k, kir_binary(k, IR_OR, stays, wraps), place[!f->along], below));
    kir_end(k);
}
