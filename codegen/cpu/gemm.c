/* The register tile of a matrix product, and the cache blocking around it.
 *
 * A tile of the kernel is one panel against one block of rows. The block stays in L2 while the
 * panels pass, and each panel stays in L1, or L2 if it is deep, while the block's rows pass. Every
 * result is one chain of multiply-adds in order of k, whichever path computes it. */
#include "codegen/cpu/product.h"

#include <stdlib.h>

enum {
    POINTER_BYTES = 8,
    CACHE_LINE = 64,
    MAX_ROWS = 8, /* each takes a general register */
    MAX_SUMS = 32,
    SINGLE_ROW_SUMS = 8, /* enough independent chains to fill two FMA pipes */
};

static int64_t knob(const char *name, int64_t value)
{
    const char *text = getenv(name);
    return text ? atol(text) : value;
}

/* Sums for `rows` rows of each of `panel_count` panels. */
typedef struct {
    const product *s;
    int rows, panel_count, vectors;
    kir_value entries; /* the run addresses of the first row, then of the next */
    kir_value panels[SINGLE_ROW_SUMS];
    kir_value prefetch, prefetch_step; /* a variable that walks the next panel, if any */
    kir_value sums[MAX_SUMS];
} register_tile;

static kir_value offset_by(kir_builder *k, kir_value pointer, int64_t count, int64_t element_bytes)
{
    return kir_advance(k, pointer, kir_i64(k, count), element_bytes);
}

/* Adds `count` steps of k, starting at step `first` of the runs and panels. */
static void multiply_steps(const register_tile *t, const kir_value *runs, const kir_value *panels,
                           kir_value first, int64_t count)
{
    const product *s = t->s;
    kir_builder *k = &s->c->l.k;
    int64_t size = s->element_bytes;
    int across = t->panel_count * t->vectors;
    kir_value stride = lower_index(&s->c->l, s->run_stride);
    kir_value start = kir_binary(k, IR_MUL, first, stride);

    for (int64_t step = 0; step < count; step++) {
        kir_value right[MAX_SUMS] = {0};
        for (int i = 0; i < across; i++) {
            kir_value line = kir_advance(k, panels[i / t->vectors], first, s->width * size);
            int64_t offset = step * s->width + (int64_t)(i % t->vectors) * s->vector.lanes;
            right[i] =
                kir_load(k, s->vector, offset_by(k, line, offset, size), KIR_NO_VALUE, false);
        }
        for (int row = 0; row < t->rows; row++) {
            kir_value address = kir_advance(k, kir_advance(k, runs[row], start, size),
                                            kir_with(k, IR_MUL, stride, (double)step), size);
            kir_value left =
                kir_load(k, kir_vector(s->vector.dtype, 1), address, KIR_NO_VALUE, false);
            for (int i = 0; i < across; i++) {
                kir_value sum = t->sums[row * across + i];
                kir_set(k, sum, kir_fma(k, left, right[i], kir_get(k, sum)));
            }
        }
    }
}

static int64_t steps_for_each_iteration(const product *s)
{
    const expr *length = s->run_length;
    bool in_threes = expr_is_constant(length) && length->value % 4 && length->value % 3 == 0;
    return in_threes ? 3 : knob("UNROLL", 4);
}

static int64_t prefetches_for_each_iteration(const product *s)
{
    return ceil_div(s->width * s->element_bytes, 2 * (int64_t)CACHE_LINE);
}

static void multiply_run(const register_tile *t, kir_value run)
{
    const product *s = t->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;

    kir_value runs[MAX_ROWS] = {0}, panels[SINGLE_ROW_SUMS] = {0};
    kir_value entry = kir_advance(k, t->entries, run, POINTER_BYTES);
    for (int row = 0; row < t->rows; row++)
        runs[row] =
            kir_load(k, kir_vector(KIR_POINTER, 1),
                     offset_by(k, entry, row * s->runs, POINTER_BYTES), KIR_NO_VALUE, false);
    kir_value length = lower_index(l, s->run_length), depth = kir_binary(k, IR_MUL, run, length);
    for (int i = 0; i < t->panel_count; i++)
        panels[i] = kir_advance(k, t->panels[i], depth, s->width * s->element_bytes);

    int64_t steps = steps_for_each_iteration(s);
    const expr *left_over = expr_mod(p, s->run_length, ir_size(l->g, steps));
    kir_value unrolled = lower_index(l, expr_sub(p, s->run_length, left_over));
    multiply_steps(t, runs, panels, kir_for(k, kir_i64(k, 0), unrolled, steps), steps);
    for (int64_t i = 0; t->prefetch && i < prefetches_for_each_iteration(s); i++) {
        kir_value address = kir_get(k, t->prefetch);
        kir_prefetch(k, address, 2);
        kir_set(k, t->prefetch, kir_advance(k, address, t->prefetch_step, 1));
    }
    kir_end(k);

    if (expr_is_constant(left_over)) {
        multiply_steps(t, runs, panels, unrolled, left_over->value);
    } else {
        multiply_steps(t, runs, panels, kir_for(k, unrolled, length, 1), 1);
        kir_end(k);
    }
}

/* Leaves the sums in `out_sums`, one panel's width after another. Passing through memory costs
 * little, and lets one small loop run the epilogue for every shape of tile. */
static void multiply(register_tile t, kir_value out_sums)
{
    const product *s = t.s;
    kir_builder *k = &s->c->l.k;
    int count = t.rows * t.panel_count * t.vectors;
    for (int i = 0; i < count; i++)
        t.sums[i] = kir_variable(k, kir_bits(k, s->vector, 0));

    kir_value zero = kir_i64(k, 0);
    multiply_run(&t, s->runs > 1 ? kir_for(k, zero, kir_i64(k, s->runs), 1) : zero);
    if (s->runs > 1)
        kir_end(k);

    for (int i = 0; i < count; i++)
        kir_store(k, offset_by(k, out_sums, i, s->vector.lanes * s->element_bytes),
                  kir_get(k, t.sums[i]), KIR_NO_VALUE);
}

/* Opens a loop over [first, end), and returns its index as a symbol below `limit`. */
static const expr *for_range(const product *s, const expr *first, const expr *end,
                             const expr *limit)
{
    lowering *l = &s->c->l;
    kir_value start = lower_index(l, first);
    return lower_symbol(l, kir_for(&l->k, start, lower_index(l, end), 1), limit);
}

/* The same value as a plain symbol, which the caller knows to be below `limit`. */
static const expr *named(const product *s, const expr *e, const expr *limit)
{
    return lower_symbol(&s->c->l, lower_index(&s->c->l, e), limit);
}

static kir_value row_of(const product *s, kir_value table, const expr *row, int64_t row_bytes)
{
    return kir_advance(&s->c->l.k, table, lower_index(&s->c->l, row), row_bytes);
}

/* ---- One row: as fast as the weights can be read ------------------------------------------ */

static const expr *schedule_single_row(const product *s)
{
    lowering *l = &s->c->l;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    register_tile t = {.s = s, .rows = 1, .vectors = (int)(s->width / s->vector.lanes)};
    t.panel_count = (int)clamp_i64(knob("GEMV", SINGLE_ROW_SUMS) / t.vectors, 1, s->panels->high);
    t.entries = lower_scratch(l, ir_size(g, s->runs * POINTER_BYTES));
    int64_t row_bytes = s->width * s->element_bytes;
    kir_value sums = lower_scratch(l, ir_size(g, t.panel_count * row_bytes));

    const expr *zero = ir_size(g, 0), *indices[2];
    const expr *dims[] = {s->batches, expr_ceil_div(p, s->panels, ir_size(g, t.panel_count))};
    const expr *count = expr_product(p, dims, 2);
    cpu_split_index(s->c, cpu_for_tiles(s->c, count), dims, 2, indices);
    const expr *batch = indices[0], *first = expr_scale(p, indices[1], t.panel_count);
    product_locate_row(s, batch, zero, t.entries);
    for (int i = 0; i < t.panel_count; i++) {
        const expr *panel = expr_min(p, expr_offset(p, first, i), expr_offset(p, s->panels, -1));
        t.panels[i] = product_panel(s, batch, panel, KIR_NO_VALUE);
    }
    multiply(t, sums);

    const expr *end = expr_min(p, expr_offset(p, first, t.panel_count), s->panels);
    const expr *panel = for_range(s, first, end, s->panels);
    product_finish_row(s, batch, zero, panel,
                       row_of(s, sums, expr_sub(p, panel, first), row_bytes));
    kir_end(&l->k);
    kir_end(&l->k);
    return count;
}

/* ---- Blocks of rows ----------------------------------------------------------------------- */

typedef struct {
    const product *s;
    int vectors;
    /* A block is covered by tall tiles and then a few short ones, so little is computed in vain. */
    int tall, low;
    const expr *block_rows, *blocks;
    kir_value table, sums, packing;
} blocking;

/* The bytes that one more row adds to a block. A convolution's rows overlap. */
static const expr *bytes_for_each_row(const product *s)
{
    const ir_node *anchor = s->anchor;
    int64_t runs = 1;
    for (int axis = 0; axis < s->tap_axes; axis++)
        runs *= min_i64(anchor->product.axes[axis].taps, anchor->product.axes[axis].stride);
    expr_pool *p = s->c->l.g->exprs;
    return expr_offset(p, expr_scale(p, s->run_length, runs * s->element_bytes),
                       s->runs * POINTER_BYTES);
}

static blocking choose_blocking(const product *s)
{
    lowering *l = &s->c->l;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    const cpu_target *target = s->c->target;
    blocking b = {.s = s, .vectors = (int)(s->width / s->vector.lanes)};
    b.tall = (int)clamp_i64(target->tile_rows * target->tile_vectors / b.vectors, 2, MAX_ROWS);
    b.tall = (int)clamp_i64(s->m->high, 1, b.tall);
    b.low = (int)ceil_div(2 * (int64_t)b.tall, 3);
    if (expr_is_constant(s->m) && s->m->value % b.tall == 0)
        b.low = b.tall;

    /* Blocks are equal, so that the last is not left with too few rows to pay for the panels. */
    const expr *fitting = expr_div(p, ir_size(g, knob("ABYTES", target->l2_bytes / 3) / b.tall),
                                   bytes_for_each_row(s));
    const expr *most = expr_min(p, expr_max(p, fitting, ir_size(g, knob("MINT", 10))),
                                ir_size(g, knob("MAXT", 40)));
    const expr *tiles = expr_ceil_div(p, s->m, ir_size(g, b.tall));
    const expr *blocks = expr_max(p, expr_ceil_div(p, tiles, most), ir_size(g, 1));
    b.block_rows =
        expr_scale(p, expr_max(p, expr_ceil_div(p, tiles, blocks), ir_size(g, 1)), b.tall);
    b.blocks = expr_ceil_div(p, s->m, b.block_rows);

    b.table = lower_scratch(l, expr_scale(p, b.block_rows, s->runs * POINTER_BYTES));
    b.sums = lower_scratch(l, ir_size(g, b.tall * s->width * s->element_bytes));
    b.packing = lower_scratch(l, product_packing_bytes(s));
    return b;
}

typedef struct {
    const expr *batch, *first_row;
    kir_value rows, tiles, tall_tiles;
} block;

/* Fills the table of addresses. Rows past the end repeat the last, and are never stored. */
static block locate_block(const blocking *b, const expr *number)
{
    const product *s = b->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    const expr *dims[] = {s->batches, b->blocks}, *indices[2];
    cpu_split_index(s->c, number, dims, 2, indices);

    block found = {.batch = indices[0],
                   .first_row = named(s, expr_mul(p, indices[1], b->block_rows), s->m)};
    const expr *rows = expr_min(p, b->block_rows, expr_sub(p, s->m, found.first_row));
    const expr *tiles = expr_ceil_div(p, rows, ir_size(l->g, b->tall));
    const expr *covered = expr_scale(p, tiles, b->tall);
    found.rows = lower_index(l, rows);
    found.tiles = found.tall_tiles = lower_index(l, tiles);
    if (b->low < b->tall) {
        const expr *low_tiles =
            expr_div(p, expr_sub(p, covered, rows), ir_size(l->g, b->tall - b->low));
        found.tall_tiles =
            lower_index(l, expr_max(p, expr_sub(p, tiles, low_tiles), ir_size(l->g, 0)));
    }

    const expr *i = for_range(s, ir_size(l->g, 0), covered, b->block_rows);
    const expr *row = expr_min(p, expr_add(p, found.first_row, i), expr_offset(p, s->m, -1));
    product_locate_row(s, found.batch, named(s, row, s->m),
                       row_of(s, b->table, i, s->runs * POINTER_BYTES));
    kir_end(k);
    return found;
}

/* Weights come from memory or L3, so the next panel is fetched a little in each iteration of this
 * one. Returns how many bytes apart the fetches are. */
static kir_value prefetch_step(const blocking *b, const block *rows)
{
    const product *s = b->s;
    kir_builder *k = &s->c->l.k;
    int64_t bytes = steps_for_each_iteration(s) * s->width * s->element_bytes /
                    prefetches_for_each_iteration(s);
    kir_value share =
        kir_binary(k, IR_DIV, kir_with(k, IR_ADD, rows->tiles, (double)(bytes - 1)), rows->tiles);
    return kir_with(k, IR_MIN, share, CACHE_LINE);
}

static void multiply_block(const blocking *b, const block *rows, const expr *panel, kir_value step)
{
    const product *s = b->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    int64_t row_bytes = s->width * s->element_bytes;
    register_tile t = {
        .s = s, .rows = b->tall, .panel_count = 1, .vectors = b->vectors, .prefetch_step = step};
    t.panels[0] = product_panel(s, rows->batch, panel, b->packing);
    if (s->anchor->product.panel && knob("PREFETCH", 1))
        t.prefetch = kir_variable(k, row_of(s, t.panels[0], product_depth(s), row_bytes));

    kir_value zero = kir_i64(k, 0), next_row = kir_variable(k, zero);
    kir_value tile = kir_for(k, zero, rows->tiles, 1), first = kir_get(k, next_row);
    t.entries = kir_advance(k, b->table, first, s->runs * POINTER_BYTES);
    kir_value is_tall = kir_binary(k, IR_LT, tile, rows->tall_tiles);
    if (b->low < b->tall)
        kir_if(k, is_tall);
    multiply(t, b->sums);
    if (b->low < b->tall) {
        kir_else(k);
        t.rows = b->low;
        multiply(t, b->sums);
        kir_end(k);
    }

    kir_value height = kir_select(k, is_tall, kir_i64(k, b->tall), kir_i64(k, b->low));
    kir_set(k, next_row, kir_binary(k, IR_ADD, first, height));
    kir_value count = kir_binary(k, IR_MIN, height, kir_binary(k, IR_SUB, rows->rows, first));
    kir_value top = kir_binary(k, IR_ADD, lower_index(l, rows->first_row), first);
    kir_value i = kir_for(k, zero, count, 1);
    product_finish_row(s, rows->batch, lower_symbol(l, kir_binary(k, IR_ADD, top, i), s->m), panel,
                       kir_advance(k, b->sums, i, row_bytes));
    kir_end(k);
    kir_end(k);
}

static const expr *schedule_blocks(const product *s)
{
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    blocking b = choose_blocking(s);
    const expr *all_blocks = expr_mul(p, s->batches, b.blocks),
               *count = expr_mul(p, all_blocks, s->panels);
    const expr *beyond = expr_offset(p, count, 1);
    const expr *first_tile = lower_symbol(l, kir_argument(k, KIR_FIRST_TILE, 0), beyond);
    const expr *end_tile = lower_symbol(l, kir_argument(k, KIR_END_TILE, 0), beyond);

    const expr *number = for_range(s, expr_div(p, first_tile, s->panels),
                                   expr_ceil_div(p, end_tile, s->panels), all_blocks);
    block rows = locate_block(&b, number);
    kir_value step = prefetch_step(&b, &rows);
    const expr *before = expr_mul(p, number, s->panels);
    const expr *panel = for_range(s, expr_max(p, expr_sub(p, first_tile, before), ir_size(l->g, 0)),
                                  expr_min(p, expr_sub(p, end_tile, before), s->panels), s->panels);
    multiply_block(&b, &rows, panel, step);
    kir_end(k);
    kir_end(k);
    return count;
}

void cpu_schedule_product(cpu_kernel *c)
{
    lowering *l = &c->l;
    product s = product_describe(c);
    bool may_be_one_row = s.anchor->op == IR_MATMUL && s.anchor->product.panel && s.m->low <= 1;
    if (expr_is(s.m, 1) && s.anchor->product.panel) {
        l->task.tile_count = schedule_single_row(&s);
    } else if (!may_be_one_row) {
        l->task.tile_count = schedule_blocks(&s);
    } else {
        kir_if(&l->k, kir_with(&l->k, IR_EQ, lower_index(l, s.m), 1));
        const expr *single_row_tiles = schedule_single_row(&s);
        kir_else(&l->k);
        const expr *block_tiles = schedule_blocks(&s);
        kir_end(&l->k);
        l->task.tile_count = expr_if_zero(l->g->exprs, expr_offset(l->g->exprs, s.m, -1),
                                          single_row_tiles, block_tiles);
    }
}
