/* Cache blocking for matrix products.
 *
 * A block of rows stays in L2 while the panels pass, and each panel stays in L1 or L2 while the
 * block's rows pass. When k is too deep for that, it is cut into slices, and the sums of a few
 * panels wait in scratch between slices. */
#include "codegen/cpu/codes.h"
#include "codegen/cpu/fetcher.h"
#include "codegen/cpu/row_product.h"
#include "codegen/cpu/strips.h"
#include "codegen/cpu/tile.h"

enum {
    SINGLE_ROW_SUMS = 8, /* enough independent chains to fill two FMA pipes */
    DEEP_PANEL_BYTES = 32 << 10,
    FEW_ROW_TILES = 32,
    FEWEST_TILES = 5, /* in a block: below this, streaming the panels is the limit */
    MOST_TILES = 32,
    BUNDLE_BYTES = 512, /* across the panels that are packed, or whose sums wait, together */
    SWEEP_BUNDLES = 4,  /* that share a slice of the rows, when a run gives both operands */
};

/* ---- One row: as fast as the weights can be read ------------------------------------------ */

/* In a loop, every other pass goes backward, and so starts with the weights that are still in
 * cache. */
static const expr *for_tiles_to_and_fro(cpu_kernel *c, const expr *count)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const expr *tile = cpu_for_tiles(c, count), *pass = group_iteration(l->group);
    if (!pass)
        return tile;
    kir_value forward = lower_index(l, tile), first = kir_argument(k, KIR_FIRST_TILE, 0);
    kir_value last = kir_with(k, IR_SUB, kir_argument(k, KIR_END_TILE, 0), 1);
    kir_value backward = kir_binary(k, IR_SUB, kir_binary(k, IR_ADD, first, last), forward);
    kir_value is_even = kir_with(k, IR_EQ, kir_with(k, IR_AND, lower_index(l, pass), 1), 0);
    return lower_symbol(l, kir_select(k, is_even, forward, backward), count);
}

/* Opens the loops over the panels that go together, and returns their batch. A tile is `count` of
 * them. If that gives few and long tiles it is half as many, though a lone half reads more slowly.
 */
static const expr *for_panels(const product *s, int count, index_range *out_panels)
{
    cpu_kernel *c = s->c;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const expr *batch, *end = s->panels;
    if (count > 1 && !group_iteration(l->group) && s->panels->high / count < FEW_ROW_TILES &&
        product_depth(s)->low >= DEEP_PANEL_BYTES / product_row_bytes(s)) {
        const expr *halves = expr_ceil_div(p, s->panels, ir_size(l->g, count / 2));
        index_range tiles = cpu_tile_range(c, expr_mul(p, s->batches, halves));
        batch = cpu_for_spans(c, &tiles, s->batches, halves);
        kir_value start = lower_index(l, expr_scale(p, tiles.first, count / 2));
        end = expr_min(p, expr_scale(p, tiles.end, count / 2), end);
        out_panels->first =
            lower_symbol(l, kir_for(&l->k, start, lower_index(l, end), count), s->panels);
    } else {
        const expr *dims[] = {s->batches, expr_ceil_div(p, s->panels, ir_size(l->g, count))};
        const expr *indices[2], *one = ir_size(l->g, 1);
        lower_split_index(l, for_tiles_to_and_fro(c, expr_product(p, dims, 2)), dims, 2, indices);
        cpu_for_range(c, ir_size(l->g, 0), one, one);
        batch = indices[0];
        out_panels->first = expr_scale(p, indices[1], count);
    }
    out_panels->end = expr_min(p, expr_offset(p, out_panels->first, count), end);
    return batch;
}

/* Packing a matrix would cost more than the one pass that reads it. */
static const expr *schedule_row_in_place(product s)
{
    lowering *l = &s.c->l;
    expr_pool *p = l->g->exprs;
    s.width = min_i64((s.n->high - 1) / s.vector.lanes + 1, SINGLE_ROW_SUMS) * s.vector.lanes;
    s.panels = expr_ceil_div(p, s.n, ir_size(l->g, s.width));
    kir_value entry = lower_scratch(l, ir_size(l->g, KIR_POINTER_BYTES));
    kir_value sums = lower_scratch(l, ir_size(l->g, product_row_bytes(&s)));

    const expr *dims[] = {s.batches, s.panels}, *indices[2], *zero = ir_size(l->g, 0);
    lower_split_index(l, cpu_for_tiles(s.c, expr_product(p, dims, 2)), dims, 2, indices);
    product_locate_row(&s, indices[0], zero, entry);
    product_multiply_row(&s, indices[0], kir_load_pointer(&l->k, entry), indices[1], sums);
    product_finish_row(&s, indices[0], zero, indices[1], sums);
    kir_end(&l->k);
    return l->task.tile_count;
}

static const expr *schedule_single_row(const product *s)
{
    if (!s->anchor->product.panel)
        return schedule_row_in_place(*s);
    cpu_kernel *c = s->c;
    lowering *l = &c->l;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    register_tile t = tile_of(s);
    t.panel_count =
        (int)clamp_i64(SINGLE_ROW_SUMS / (s->width / s->vector.lanes), 1, s->panels->high);
    t.entries = lower_scratch(l, ir_size(g, s->runs * KIR_POINTER_BYTES));
    t.sums = lower_scratch(l, ir_size(g, t.panel_count * product_row_bytes(s)));

    index_range panels;
    const expr *batch = for_panels(s, t.panel_count, &panels), *first = panels.first;
    const expr *zero = ir_size(g, 0);
    product_locate_row(s, batch, zero, t.entries);
    for (int i = 0; i < t.panel_count; i++)
        t.panels[i] = product_packed_panel(
            s, batch, expr_min(p, expr_offset(p, first, i), expr_offset(p, panels.end, -1)));
    (s->anchor->product.codes.bits ? codes_multiply_row : tile_multiply)(&t);

    const expr *panel = cpu_for_range(c, first, panels.end, s->panels);
    product_finish_row(s, batch, zero, panel,
                       lower_address(l, t.sums, expr_sub(p, panel, first), product_row_bytes(s)));
    kir_end(&l->k);
    kir_end(&l->k);
    kir_end(&l->k);
    return l->task.tile_count;
}

/* ---- Blocks of rows ----------------------------------------------------------------------- */

typedef struct {
    const product *s;
    tile_heights heights;
    const expr *block_rows;
    const expr *slice_depth, *slices;
    int64_t bundle;    /* how many panels are packed together; 0 if each goes alone */
    int64_t sweep;     /* how many have their sums wait together: whole bundles */
    row_copies copies; /* if its scratch is set */
    kir_value table, sums, packing;
} blocking;

/* What the loops have chosen so far. */
typedef struct {
    const blocking *b;
    block_share share;
    index_range sweep;
    product_part part; /* the bundle */
    const expr *slice, *panel;
    index_range rows; /* of the block, in that panel */
    fetcher left, right;
} place;

/* The bytes that one more row adds to a block. A convolution's rows overlap. */
static const expr *bytes_for_each_row(const product *s, const expr *length)
{
    int64_t runs = 1;
    for (int axis = 0; axis < s->tap_axes; axis++)
        runs *= min_i64(s->anchor->product.axes[axis].taps, s->anchor->product.axes[axis].stride);
    expr_pool *p = s->c->l.g->exprs;
    return expr_offset(p, expr_scale(p, length, runs * s->element_bytes),
                       s->runs * KIR_POINTER_BYTES);
}

static void choose_slices(blocking *b)
{
    const product *s = b->s;
    const ir_graph *g = s->c->l.g;
    expr_pool *p = g->exprs;
    int64_t fills_cache = s->c->target->l2_bytes / product_row_bytes(s);
    bool is_packed = product_is_packed(s), is_plain = !s->anchor->product.panel;

    /* A convolution's taps already revisit its rows, and waiting sums cost more than they save
     * until a packed panel takes a good part of L2. */
    b->slice_depth = s->run_length;
    b->slices = ir_size(g, 1);
    int64_t deepest = fills_cache / (is_packed ? 16 : is_plain ? 64 : 32);
    if (s->runs == 1 && s->run_length->high > fills_cache / (is_packed ? 4 : 32)) {
        b->slices = expr_max(p, expr_ceil_div(p, s->run_length, ir_size(g, deepest)), b->slices);
        b->slice_depth =
            expr_scale(p, expr_ceil_div(p, s->run_length, expr_scale(p, b->slices, 16)), 16);
    }
    if (!is_packed || !expr_is(b->slices, 1))
        b->bundle = clamp_i64(BUNDLE_BYTES / product_row_bytes(s), 1, s->panels->high);
    b->sweep = is_plain ? min_i64(SWEEP_BUNDLES * b->bundle, s->panels->high) : b->bundle;
}

static blocking choose_blocking(const product *s)
{
    lowering *l = &s->c->l;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    blocking b = {.s = s, .heights = tile_heights_for(s, s->m)};
    choose_slices(&b);

    /* Packing at run time is paid again for each block, so those blocks are larger. */
    bool is_packed = product_is_packed(s);
    int64_t room = s->c->target->l2_bytes / (is_packed ? 4 : 2) / b.heights.tall;
    const expr *fitting = expr_div(p, ir_size(g, room), bytes_for_each_row(s, b.slice_depth));
    const expr *most = expr_min(p, expr_max(p, fitting, ir_size(g, FEWEST_TILES)),
                                ir_size(g, s->anchor->product.panel ? MOST_TILES : 2 * MOST_TILES));
    b.block_rows = tile_block_rows(s, b.heights, s->m, most);

    const expr *waiting =
        expr_is(b.slices, 1) ? ir_size(g, b.heights.tall) : expr_scale(p, b.block_rows, b.sweep);
    b.table = lower_scratch(l, expr_scale(p, b.block_rows, s->runs * KIR_POINTER_BYTES));
    b.sums = lower_scratch(l, expr_scale(p, waiting, product_row_bytes(s)));
    if (!is_packed)
        b.packing = lower_scratch(l, expr_scale(p, product_packing_rows(s, b.slice_depth),
                                                b.bundle * product_row_bytes(s)));
    product_plan_copies(s, b.block_rows, b.slice_depth, &b.copies);
    return b;
}

static const expr *first_row_of(const place *at)
{
    lowering *l = &at->b->s->c->l;
    return lower_named(l, expr_add(l->g->exprs, at->share.first_row, at->share.rows.first),
                       at->b->s->m);
}

/* Fills the table of addresses. Rows past the end repeat the last, and are never stored. */
static void locate_rows(const place *at)
{
    const product *s = at->b->s;
    lowering *l = &s->c->l;
    expr_pool *p = l->g->exprs;
    index_range rows = at->share.rows;
    const expr *count = expr_sub(p, rows.end, rows.first),
               *tall = ir_size(l->g, at->b->heights.tall);
    const expr *padded = expr_mul(p, expr_ceil_div(p, count, tall), tall);
    kir_value table = lower_address(l, at->b->table, rows.first, s->runs * KIR_POINTER_BYTES);
    if (at->b->copies.scratch)
        product_locate_copies(&at->b->copies, count, padded, table);
    else
        product_locate_rows(s, at->share.batch, first_row_of(at), count, padded, table);
}

static void finish_rows(const void *context, kir_value first, kir_value count, kir_value sums)
{
    const place *at = context;
    const product *s = at->b->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    const expr *slices_left =
        expr_offset(l->g->exprs, expr_sub(l->g->exprs, at->b->slices, at->slice), -1);
    kir_value zero = kir_i64(k, 0);
    fetcher_step(&at->left);
    fetcher_step(&at->right);
    if (!expr_is(slices_left, 0))
        count = kir_select(k, kir_with(k, IR_EQ, lower_index(l, slices_left), 0), count, zero);

    const expr *first_row = expr_add(l->g->exprs, at->share.first_row, at->rows.first);
    kir_value top = kir_binary(k, IR_ADD, lower_index(l, first_row), first);
    kir_value i = kir_for(k, zero, count, 1);
    const expr *row = lower_symbol(l, kir_binary(k, IR_ADD, top, i), s->m);
    product_finish_row(s, at->share.batch, row, at->panel,
                       kir_advance(k, sums, i, product_row_bytes(s)));
    kir_end(k);
}

/* A packed panel is followed by the next of its bundle, or else by the bundle's next slice, or else
 * by whatever lies after it. */
static kir_value upcoming_weights(const place *at, kir_value panel)
{
    const blocking *b = at->b;
    lowering *l = &b->s->c->l;
    expr_pool *p = l->g->exprs;
    const expr *depth = product_depth(b->s), *distance = depth;
    if (!expr_is(b->slices, 1)) {
        const expr *back = expr_mul(p, expr_sub(p, at->part.first_panel, at->panel), depth);
        const expr *after = expr_if_zero(p, expr_offset(p, expr_sub(p, b->slices, at->slice), -1),
                                         at->part.depth, expr_add(p, back, at->part.depth));
        distance = expr_if_zero(p, expr_offset(p, expr_sub(p, at->part.end_panel, at->panel), -1),
                                after, depth);
    }
    return lower_address(l, panel, distance, product_row_bytes(b->s));
}

static void multiply_panel(const place *at)
{
    const blocking *b = at->b;
    const product *s = b->s;
    lowering *l = &s->c->l;
    expr_pool *p = l->g->exprs;
    int64_t row_bytes = product_row_bytes(s);
    const expr *in_bundle = expr_sub(p, at->panel, at->part.first_panel);

    register_tile t = tile_of(b->copies.scratch ? &b->copies.product : s);
    t.entries = lower_address(l, b->table, at->rows.first, s->runs * KIR_POINTER_BYTES);
    if (!b->copies.scratch)
        t.skip = at->part.first_depth;
    t.length = at->part.depth;
    t.sums = b->sums;
    bool is_sliced = !expr_is(b->slices, 1);
    if (is_sliced) {
        const expr *in_sweep = expr_sub(p, at->panel, at->sweep.first);
        t.sums = lower_address(l, b->sums, expr_mul(p, in_sweep, b->block_rows), row_bytes);
        t.resumes = kir_not(&l->k, kir_with(&l->k, IR_EQ, lower_index(l, at->slice), 0));
    }
    if (b->packing) {
        t.panels[0] = lower_address(
            l, b->packing, expr_mul(p, in_bundle, product_packing_rows(s, t.length)), row_bytes);
    } else {
        t.panels[0] = lower_address(l, product_packed_panel(s, at->share.batch, at->panel), t.skip,
                                    row_bytes);
        t.upcoming = upcoming_weights(at, t.panels[0]);
        t.fetching_rows = expr_sub(p, at->share.rows.end, at->share.rows.first);
    }
    const expr *rows = expr_sub(p, at->rows.end, at->rows.first);
    tile_multiply_rows(t, b->heights, rows, is_sliced, finish_rows, at);
}

/* In a batch of small products, as in attention, each fetches the operands of the next. */
static void start_fetching(place *at)
{
    const product *s = at->b->s;
    const ir_graph *g = s->c->l.g;
    expr_pool *p = g->exprs;
    if (s->anchor->product.panel || s->batches->high <= 1)
        return;
    const expr *elements = expr_mul(p, s->run_length, expr_add(p, s->m, s->n));
    const expr *spare =
        expr_sub(p, ir_size(g, s->c->target->l2_bytes / 2 / s->element_bytes), elements);
    if (spare->high < 0)
        return;
    const expr *steps = expr_mul(p, expr_ceil_div(p, s->m, ir_size(g, at->b->heights.tall)),
                                 expr_mul(p, s->panels, at->b->slices));
    steps = expr_if_negative(p, spare, ir_size(g, 0), steps);
    const expr *next = expr_offset(p, at->share.batch, 1);
    at->left = fetcher_start(s, s->anchor->inputs[0], next, steps);
    at->right = fetcher_start(s, s->anchor->inputs[1], next, steps);
}

/* Opens a loop over `panels`, `count` at a time, or all at once if that is 0. */
static index_range for_some(const product *s, index_range panels, int64_t count)
{
    lowering *l = &s->c->l;
    if (!count)
        return panels;
    kir_value start = lower_index(l, panels.first);
    const expr *first =
        lower_symbol(l, kir_for(&l->k, start, lower_index(l, panels.end), count), s->panels);
    return (index_range){first,
                         expr_min(l->g->exprs, expr_offset(l->g->exprs, first, count), panels.end)};
}

static void multiply_slice(place at, const expr *slice)
{
    const blocking *b = at.b;
    cpu_kernel *c = b->s->c;
    expr_pool *p = c->l.g->exprs;
    at.slice = slice;
    at.part.first_depth = expr_mul(p, slice, b->slice_depth);
    at.part.depth = expr_min(p, b->slice_depth, expr_sub(p, b->s->run_length, at.part.first_depth));
    if (!expr_is(b->slices, 1))
        at.part.depth = expr_max(p, at.part.depth, ir_size(c->l.g, 0));
    if (b->copies.scratch)
        product_copy_rows(&b->copies, at.share.batch, first_row_of(&at),
                          expr_sub(p, at.share.rows.end, at.share.rows.first), &at.part);

    index_range bundle = for_some(b->s, at.sweep, b->sweep > b->bundle ? b->bundle : 0);
    at.part.first_panel = bundle.first;
    at.part.end_panel = bundle.end;
    if (b->packing)
        (b->s->anchor->product.codes.bits ? codes_unpack : product_pack)(b->s, at.share.batch,
                                                                         &at.part, b->packing);
    at.panel = cpu_for_range(c, bundle.first, bundle.end, b->s->panels);
    at.rows = strips_rows_of(&at.share, at.panel);
    multiply_panel(&at);
    kir_end(&c->l.k);
    if (b->sweep > b->bundle)
        kir_end(&c->l.k);
}

static const expr *schedule_blocks(const product *s)
{
    cpu_kernel *c = s->c;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    blocking b = choose_blocking(s);
    strip_grid grid = {c, b.heights.tall, s->m, b.block_rows, s->panels, .batches = s->batches};
    place at = {.b = &b, .share = strips_begin(&grid)};
    locate_rows(&at);
    start_fetching(&at);

    at.sweep = for_some(s, at.share.panels, b.sweep);
    if (expr_is(b.slices, 1)) {
        multiply_slice(at, ir_size(l->g, 0));
    } else {
        multiply_slice(at, cpu_for_range(c, ir_size(l->g, 0), b.slices, b.slices));
        kir_end(k);
    }
    if (b.sweep)
        kir_end(k);
    strips_end(&at.share);
    return l->task.tile_count;
}

void cpu_schedule_product(cpu_kernel *c)
{
    lowering *l = &c->l;
    product s = product_describe(c);
    bool is_packed = s.anchor->product.panel;
    bool has_row_path = is_packed || (s.anchor->dtype == WEIR_F32 && s.n->high > 1);
    bool may_be_one_row = has_row_path && s.anchor->op == IR_MATMUL && s.m->low <= 1 &&
                          (is_packed || expr_is(s.batches, 1));
    if (expr_is(s.m, 1) && has_row_path) {
        l->task.tile_count = schedule_single_row(&s);
    } else if (!may_be_one_row || expr_is_constant(s.m)) {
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
