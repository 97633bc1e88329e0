/* Reads the matrix once, along whichever axis it lies. */
#include "codegen/cpu/row_product.h"

enum { MAX_SUMS = 16 };

typedef struct {
    const product *s;
    const expr *batch;
    kir_value row;
    const expr *columns[MAX_SUMS];
    kir_value totals[MAX_SUMS]; /* variables */
} row_walk;

static void begin_totals(row_walk *walk, int count)
{
    kir_builder *k = &walk->s->c->l.k;
    for (int i = 0; i < count; i++)
        walk->totals[i] = kir_variable(k, kir_bits(k, walk->s->vector, 0));
}

static void add_term(const row_walk *walk, int i, const expr *term)
{
    const product *s = walk->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    const ir_node *matrix = s->anchor->inputs[1];
    kir_value left = lower_load(l, s->anchor->dtype, walk->row,
                                expr_mul(l->g->exprs, term, s->run_stride), false);
    ir_position at = product_position(s, matrix, walk->batch, term, walk->columns[i]);
    kir_value right = lower_value_at(l, matrix, &at), total = kir_get(k, walk->totals[i]);
    kir_value next = kir_fma(k, left, right, total);
    kir_set(k, walk->totals[i], l->lanes.mask ? kir_select(k, l->lanes.mask, next, total) : next);
}

static void add_to_each_column(cpu_kernel *c, const expr *terms, void *context)
{
    (void)c;
    const row_walk *walk = context;
    for (int i = 0; i < walk->s->vector.lanes; i++)
        add_term(walk, i, terms);
}

/* A vector of terms for each of a vector's worth of columns. Those past the end repeat the last. */
static void multiply_down_columns(row_walk *walk, const expr *panel, kir_value sums)
{
    const product *s = walk->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    int lanes = s->vector.lanes;
    const expr *count = ir_size(l->g, s->width / lanes);
    const expr *within = expr_scale(p, cpu_for_range(s->c, ir_size(l->g, 0), count, count), lanes);
    const expr *first = expr_add(p, expr_scale(p, panel, s->width), within);
    for (int i = 0; i < lanes; i++)
        walk->columns[i] =
            lower_named(l, expr_min(p, expr_offset(p, first, i), expr_offset(p, s->n, -1)), s->n);
    begin_totals(walk, lanes);
    cpu_vector_loop(s->c, s->run_length, lanes, add_to_each_column, walk);

    kir_value totals[MAX_SUMS];
    for (int i = 0; i < lanes; i++)
        totals[i] = kir_get(k, walk->totals[i]);
    kir_value address = lower_address(l, sums, within, s->element_bytes);
    kir_store(k, address, kir_sum_each(k, totals, lanes), KIR_NO_VALUE);
    kir_end(k);
}

/* Vectors past the end repeat the last. */
static void multiply_along_rows(row_walk *walk, const expr *panel, kir_value sums)
{
    const product *s = walk->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    int lanes = s->vector.lanes, count = (int)(s->width / lanes);
    const expr *width = ir_size(l->g, lanes);
    const expr *last = expr_offset(p, expr_ceil_div(p, s->n, width), -1);
    lane_state states[MAX_SUMS];
    for (int i = 0; i < count; i++) {
        const expr *vector = expr_min(p, expr_offset(p, expr_scale(p, panel, count), i), last);
        walk->columns[i] = lower_enter_lanes(l, s->n, lower_index(l, vector), lanes,
                                             !expr_is(expr_mod(p, s->n, width), 0));
        states[i] = l->lanes;
    }
    begin_totals(walk, count);
    const expr *term = cpu_for_range(s->c, ir_size(l->g, 0), s->run_length, s->run_length);
    for (int i = 0; i < count; i++) {
        l->lanes = states[i];
        add_term(walk, i, term);
    }
    kir_end(k);
    l->lanes = (lane_state){.count = 1};
    for (int i = 0; i < count; i++) {
        kir_value address = kir_offset(k, sums, (int64_t)i * lanes * s->element_bytes);
        kir_store(k, address, kir_get(k, walk->totals[i]), KIR_NO_VALUE);
    }
}

void product_multiply_row(const product *s, const expr *batch, kir_value row, const expr *panel,
                          kir_value sums)
{
    const ir_node *matrix = s->anchor->inputs[1];
    const expr *down = product_stride(s, matrix, matrix->rank - 2);
    row_walk walk = {.s = s, .batch = batch, .row = row};
    if (down && expr_is(down, 1) && s->vector.lanes <= MAX_SUMS)
        multiply_down_columns(&walk, panel, sums);
    else
        multiply_along_rows(&walk, panel, sums);
}
