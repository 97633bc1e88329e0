/* The schedule for attention. A block is a few queries of one head: their scores are computed into
 * scratch, turned into weights there, and multiplied by the values while they are still in cache.
 * The division by each row's total waits for the result, which is shorter than the row. */
#include "codegen/cpu/row_product.h"
#include "codegen/cpu/tile.h"
#include "codegen/softmax.h"

#include <math.h>

enum { MOST_QUERIES = 48, NARROWEST_PANEL = 16 };

typedef struct {
    product scoring, mixing;
    const expr *batch, *first_query;
    const expr *pitch; /* between rows of scores, in elements */
    kir_value scores, scales, sums;
    bool zero_clears;
    const expr *panel; /* of the values, being multiplied */
} attention;

static const expr *for_all(cpu_kernel *c, const expr *count)
{
    return cpu_for_range(c, ir_size(c->l.g, 0), count, count);
}

/* ---- Weighing ----------------------------------------------------------------------------- */

typedef struct {
    const attention *a;
    const expr *row, *query; /* in the block, and among all */
    int lanes;
    kir_value memory;
    kir_value variable, highest;
} weighing;

/* A row fills whole panels, so it needs no mask. */
static kir_value access_row(lowering *l, const weighing *w, const expr *key, kir_value stored)
{
    kir_value mask = l->lanes.mask, loaded = KIR_NO_VALUE;
    l->lanes.mask = KIR_NO_VALUE;
    if (stored)
        lower_store(l, WEIR_F32, w->memory, key, stored);
    else
        loaded = lower_load(l, WEIR_F32, w->memory, key, false);
    l->lanes.mask = mask;
    return loaded;
}

static void finish_scores(cpu_kernel *c, const expr *key, void *context)
{
    const weighing *w = context;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const attention_parts *parts = &l->group->attention;
    kir_value product_value = access_row(l, w, key, KIR_NO_VALUE);
    lower_pin(l, parts->first_product, product_value);
    ir_position at =
        product_position(&w->a->scoring, parts->first_product, w->a->batch, w->query, key);
    at = ir_position_reshaped(l->g, parts->first_product, parts->scores, &at);
    kir_value scores = lower_value_at(l, parts->scores, &at);
    if (l->lanes.mask)
        scores =
            kir_select(k, l->lanes.mask, scores, kir_number(k, kir_vector(WEIR_F32, 1), -INFINITY));
    if (scores != product_value)
        access_row(l, w, key, scores);
    /* This may pass over a NaN, which shows in its weight anyway. */
    kir_set(k, w->variable, kir_binary(k, IR_MAX, scores, kir_get(k, w->variable)));
}

static void weigh_scores(cpu_kernel *c, const expr *key, void *context)
{
    const weighing *w = context;
    kir_builder *k = &c->l.k;
    kir_value weights = softmax_weight(k, access_row(&c->l, w, key, KIR_NO_VALUE), w->highest);
    access_row(&c->l, w, key, weights);
    kir_set(k, w->variable, kir_binary(k, IR_ADD, kir_get(k, w->variable), weights));
}

/* Opens the loop over the block's rows. Two registers at once overlap the chains of a polynomial.
 */
static weighing for_rows(const attention *a, const expr *count, double initial)
{
    const product *s = &a->scoring;
    lowering *l = &s->c->l;
    expr_pool *p = l->g->exprs;
    weighing w = {a, for_all(s->c, count), .lanes = s->vector.lanes};
    w.lanes *= s->width % (2 * (int64_t)w.lanes) ? 1 : 2;
    w.query = lower_named(l, expr_add(p, a->first_query, w.row), s->m);
    w.memory = lower_address(l, a->scores, expr_mul(p, w.row, a->pitch), sizeof(float));
    w.variable = kir_variable(&l->k, kir_number(&l->k, kir_vector(WEIR_F32, w.lanes), initial));
    return w;
}

/* Each pass goes over all the rows, so that none waits for its own highest score. */
static void weigh(attention *a, const expr *row_count)
{
    cpu_kernel *c = a->scoring.c;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    weighing w = for_rows(a, row_count, -INFINITY);
    cpu_vector_loop(c, a->scoring.n, w.lanes, finish_scores, &w);
    kir_value highest = kir_get(k, w.variable);
    for (int half = w.lanes / 2; half; half /= 2) {
        kir_value low = kir_extract(k, highest, 0, half);
        highest = kir_binary(k, IR_MAX, low, kir_extract(k, highest, half, half));
    }
    lower_store(l, WEIR_F32, a->scales, w.row, highest);
    kir_end(k);

    w = for_rows(a, row_count, 0);
    w.highest = lower_load(l, WEIR_F32, a->scales, w.row, false);
    const expr *vectors = expr_ceil_div(p, a->scoring.n, ir_size(l->g, w.lanes));
    cpu_vector_loop(c, expr_scale(p, vectors, w.lanes), w.lanes, weigh_scores, &w);
    kir_value total = lower_across_lanes(l, IR_ADD, kir_get(k, w.variable));
    lower_store(l, WEIR_F32, a->scales, w.row, softmax_scale(l, total, &a->zero_clears));
    kir_end(k);
}

static void finish_row(const attention *a, const expr *row, kir_value sums)
{
    const product *s = &a->mixing;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    kir_value scale = lower_load(l, WEIR_F32, a->scales, row, false);
    for (int64_t column = 0; column < s->width; column += s->vector.lanes) {
        kir_value address = kir_offset(k, sums, column * s->element_bytes);
        kir_value sum = kir_load(k, s->vector, address, KIR_NO_VALUE, false);
        kir_store(k, address, softmax_apply_scale(k, sum, scale, a->zero_clears), KIR_NO_VALUE);
    }
    const expr *query = lower_named(l, expr_add(l->g->exprs, a->first_query, row), s->m);
    product_finish_row(s, a->batch, query, a->panel, sums);
}

/* ---- One query, as in decoding ------------------------------------------------------------ */

static const expr *schedule_single_query(attention a)
{
    cpu_kernel *c = a.scoring.c;
    lowering *l = &c->l;
    const expr *zero = ir_size(l->g, 0);
    a.first_query = zero;
    a.batch = cpu_for_tiles(c, a.scoring.batches);
    product_locate_row(&a.scoring, a.batch, zero, a.sums);
    kir_value query = kir_load_pointer(&l->k, a.sums);
    const expr *panel = for_all(c, a.scoring.panels);
    product_multiply_row(&a.scoring, a.batch, query, panel,
                         lower_address(l, a.scores, panel, product_row_bytes(&a.scoring)));
    kir_end(&l->k);
    weigh(&a, ir_size(l->g, 1));
    a.panel = for_all(c, a.mixing.panels);
    product_multiply_row(&a.mixing, a.batch, a.scores, a.panel, a.sums);
    finish_row(&a, zero, a.sums);
    kir_end(&l->k);
    kir_end(&l->k);
    return a.scoring.batches;
}

/* ---- Blocks of queries -------------------------------------------------------------------- */

/* One of the two products, with a whole head of its right operand packed. */
typedef struct {
    const product *s;
    tile_heights heights;
    kir_value table, packing;
} stage;

static stage begin_stage(const product *s, tile_heights heights, int64_t most_rows)
{
    lowering *l = &s->c->l;
    expr_pool *p = l->g->exprs;
    const expr *rows = expr_mul(p, s->panels, product_packing_rows(s, s->run_length));
    stage begun = {s, heights, lower_scratch(l, ir_size(l->g, most_rows * KIR_POINTER_BYTES)), 0};
    begun.packing = lower_scratch(l, expr_scale(p, rows, product_row_bytes(s)));
    return begun;
}

static void pack_head(const stage *t, const expr *batch)
{
    const expr *zero = ir_size(t->s->c->l.g, 0);
    product_pack(t->s, batch, &(product_part){zero, t->s->panels, zero, t->s->run_length},
                 t->packing);
}

static register_tile tile_for(const stage *t, const expr *panel)
{
    lowering *l = &t->s->c->l;
    register_tile tile = tile_of(t->s);
    const expr *rows = product_packing_rows(t->s, t->s->run_length);
    tile.entries = t->table;
    tile.panels[0] =
        lower_address(l, t->packing, expr_mul(l->g->exprs, panel, rows), product_row_bytes(t->s));
    return tile;
}

static void finish_rows(const void *context, kir_value first, kir_value count, kir_value sums)
{
    const attention *a = context;
    lowering *l = &a->mixing.c->l;
    kir_builder *k = &l->k;
    kir_value zero = kir_i64(k, 0), i = kir_for(k, zero, count, 1);
    const expr *row = lower_symbol(l, kir_binary(k, IR_ADD, first, i), a->mixing.m);
    finish_row(a, row, kir_advance(k, sums, i, product_row_bytes(&a->mixing)));
    kir_end(k);
}

static void run_block(attention *a, const stage stages[2], const expr *rows, const expr *block_rows)
{
    cpu_kernel *c = a->scoring.c;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;

    /* Rows past the end repeat the last, and are never stored. */
    const expr *i = for_all(c, block_rows);
    const expr *row = lower_named(l, expr_min(p, i, expr_offset(p, rows, -1)), block_rows);
    const expr *query = lower_named(l, expr_add(p, a->first_query, row), a->scoring.m);
    product_locate_row(&a->scoring, a->batch, query,
                       lower_address(l, stages[0].table, i, KIR_POINTER_BYTES));
    kir_value weights = lower_address(l, a->scores, expr_mul(p, row, a->pitch), sizeof(float));
    kir_store(k, lower_address(l, stages[1].table, i, KIR_POINTER_BYTES), weights, KIR_NO_VALUE);
    kir_end(k);

    const expr *panel = for_all(c, a->scoring.panels);
    register_tile tile = tile_for(&stages[0], panel);
    tile.sums = lower_address(l, a->scores, panel, product_row_bytes(&a->scoring));
    tile.sum_pitch = a->pitch;
    tile_multiply_rows(tile, stages[0].heights, rows, true, NULL, NULL);
    kir_end(k);

    weigh(a, rows);

    a->panel = for_all(c, a->mixing.panels);
    tile = tile_for(&stages[1], a->panel);
    tile.sums = a->sums;
    tile_multiply_rows(tile, stages[1].heights, rows, false, finish_rows, a);
    kir_end(k);
}

/* The queries in one of the kernel's tiles, which are whole register tiles of both products. */
static int64_t strip_rows(const tile_heights heights[2])
{
    int64_t rows = heights[0].tall;
    while (rows % heights[1].tall)
        rows += heights[0].tall;
    return rows;
}

static const expr *schedule_blocks(attention a, const tile_heights heights[2],
                                   const expr *block_rows)
{
    cpu_kernel *c = a.scoring.c;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    stage stages[2];
    stages[0] = begin_stage(&a.scoring, heights[0], block_rows->high);
    stages[1] = begin_stage(&a.mixing, heights[1], block_rows->high);
    int64_t unit = strip_rows(heights);
    const expr *queries = a.scoring.m, *strips = expr_ceil_div(p, queries, ir_size(l->g, unit));
    index_range tiles = cpu_tile_range(c, expr_mul(p, a.scoring.batches, strips));
    a.batch = cpu_for_spans(c, &tiles, a.scoring.batches, strips);
    pack_head(&stages[0], a.batch);
    pack_head(&stages[1], a.batch);

    const expr *first = expr_scale(p, tiles.first, unit), *beyond = expr_offset(p, queries, 1);
    const expr *end = lower_named(l, expr_min(p, expr_scale(p, tiles.end, unit), queries), beyond);
    const expr *blocks = expr_ceil_div(p, expr_sub(p, end, first), block_rows);
    const expr *block =
        cpu_for_range(c, ir_size(l->g, 0), blocks, expr_ceil_div(p, queries, block_rows));
    a.first_query = lower_named(l, expr_add(p, first, expr_mul(p, block, block_rows)), queries);
    run_block(&a, stages, expr_min(p, block_rows, expr_sub(p, end, a.first_query)), block_rows);
    kir_end(&l->k);
    kir_end(&l->k);
    return l->task.tile_count;
}

/* Whole strips, whose scores take at most a quarter of L2. */
static const expr *choose_block_rows(const attention *a, const tile_heights heights[2])
{
    const cpu_kernel *c = a->scoring.c;
    const ir_graph *g = c->l.g;
    expr_pool *p = g->exprs;
    int64_t unit = strip_rows(heights);
    const expr *room = ir_size(g, c->target->l2_bytes / 4 / (int64_t)sizeof(float) / unit);
    const expr *units = expr_min(p, expr_div(p, room, a->pitch), ir_size(g, MOST_QUERIES / unit));
    return expr_scale(p, expr_max(p, units, ir_size(g, ceil_div(MOST_QUERIES / 2, unit))), unit);
}

void cpu_schedule_attention(cpu_kernel *c)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    attention a = {.scoring = product_describe_anchor(c, l->group->attention.first_product)};
    a.mixing = product_describe(c);
    if (!expr_is_constant(a.scoring.n)) { /* there may be few keys */
        int64_t narrow = max_i64(2 * (int64_t)a.scoring.vector.lanes, NARROWEST_PANEL);
        a.scoring.width = min_i64(a.scoring.width, narrow);
        a.scoring.panels = expr_ceil_div(p, a.scoring.n, ir_size(g, a.scoring.width));
    }
    /* The extra line keeps rows off each other's cache sets. */
    a.pitch = expr_offset(p, expr_scale(p, a.scoring.panels, a.scoring.width),
                          CPU_CACHE_LINE / sizeof(float));

    const expr *queries = a.scoring.m;
    const tile_heights heights[] = {tile_heights_for(&a.scoring, queries),
                                    tile_heights_for(&a.mixing, queries)};
    const expr *block_rows = choose_block_rows(&a, heights);
    a.scores = lower_scratch(l, expr_scale(p, expr_mul(p, block_rows, a.pitch), sizeof(float)));
    a.scales = lower_scratch(l, expr_scale(p, block_rows, sizeof(float)));
    a.sums = lower_scratch(l, ir_size(g, heights[1].tall * product_row_bytes(&a.mixing)));
    if (expr_is(queries, 1)) {
        l->task.tile_count = schedule_single_query(a);
    } else if (queries->low > 1) {
        l->task.tile_count = schedule_blocks(a, heights, block_rows);
    } else {
        kir_if(k, kir_with(k, IR_EQ, lower_index(l, queries), 1));
        const expr *single_tiles = schedule_single_query(a);
        kir_else(k);
        const expr *block_tiles = schedule_blocks(a, heights, block_rows);
        kir_end(k);
        l->task.tile_count =
            expr_if_zero(p, expr_offset(p, queries, -1), single_tiles, block_tiles);
    }
}
