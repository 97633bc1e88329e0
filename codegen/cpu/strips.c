/* Finds the rows and panels of a range of tiles. */
#include "codegen/cpu/strips.h"

static const expr *row_at(const block_share *share, const expr *strip)
{
    lowering *l = &share->grid.c->l;
    expr_pool *p = l->g->exprs;
    const expr *row = expr_min(p, expr_scale(p, strip, share->grid.strip_rows), share->row_count);
    return lower_named(l, row, expr_offset(p, share->grid.block_rows, 1));
}

static index_range rows_of_strips(const block_share *share, const expr *first, const expr *end)
{
    index_range rows = {.first = row_at(share, first)};
    rows.end = row_at(share, end);
    return rows;
}

/* `tiles` count from the block's first. */
static void find_extent(block_share *share, index_range tiles, const expr *strips)
{
    const strip_grid *grid = &share->grid;
    lowering *l = &grid->c->l;
    expr_pool *p = l->g->exprs;
    const expr *zero = ir_size(l->g, 0), *first[2], *last[2];
    const expr *dims[] = {grid->goes_across ? strips : grid->panels,
                          grid->goes_across ? grid->panels : strips};
    lower_split_index(l, tiles.first, dims, 2, first);
    const expr *last_tile = expr_offset(p, tiles.end, -1);
    lower_split_index(l, lower_named(l, last_tile, expr_product(p, dims, 2)), dims, 2, last);
    share->first_line = first[0];
    share->last_line = last[0];
    share->start = first[1];
    share->end = expr_offset(p, last[1], 1);

    const expr *turns = expr_sub(p, last[0], first[0]);
    index_range lines = {first[0], expr_offset(p, last[0], 1)}, along = {0};
    along.first = expr_if_zero(p, turns, share->start, zero);
    along.end = expr_if_zero(p, turns, share->end, dims[1]);
    index_range used = grid->goes_across ? lines : along;
    share->panels = grid->goes_across ? along : lines;
    share->rows = rows_of_strips(share, used.first, used.end);

    share->gap = (index_range){zero, zero};
    if (!grid->goes_across) {
        const expr *resumed = expr_if_zero(p, expr_offset(p, turns, -1), share->start, zero);
        share->gap.first = expr_scale(p, share->end, grid->strip_rows);
        share->gap.end = expr_scale(p, resumed, grid->strip_rows);
    }
}

block_share strips_begin(const strip_grid *grid)
{
    cpu_kernel *c = grid->c;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const expr *height = ir_size(l->g, grid->strip_rows);
    const expr *batch_tiles = expr_mul(p, expr_ceil_div(p, grid->rows, height), grid->panels);
    const expr *block_tiles = expr_mul(p, expr_div(p, grid->block_rows, height), grid->panels);
    const expr *blocks = expr_ceil_div(p, grid->rows, grid->block_rows);
    index_range tiles = cpu_tile_range(c, expr_mul(p, grid->batches, batch_tiles));

    block_share share = {.grid = *grid};
    if (grid->has_batches_in_blocks)
        block_tiles = expr_mul(p, block_tiles, grid->batches);
    else
        share.batch = cpu_for_spans(c, &tiles, grid->batches, batch_tiles);
    const expr *block = cpu_for_spans(c, &tiles, blocks, block_tiles);
    share.first_row = lower_named(l, expr_mul(p, block, grid->block_rows),
                                  expr_is(blocks, 1) ? blocks : grid->rows);
    share.row_count = expr_min(p, grid->block_rows, expr_sub(p, grid->rows, share.first_row));

    const expr *strips = expr_ceil_div(p, share.row_count, height);
    if (strips->has_index) {
        const expr *most = expr_div(p, grid->block_rows, height);
        strips = expr_offset(p, lower_named(l, expr_offset(p, strips, -1), most), 1);
    }
    if (grid->has_batches_in_blocks)
        share.batch = cpu_for_spans(c, &tiles, grid->batches, expr_mul(p, strips, grid->panels));
    find_extent(&share, tiles, strips);
    return share;
}

void strips_end(const block_share *share)
{
    kir_end(&share->grid.c->l.k);
    kir_end(&share->grid.c->l.k);
}

index_range strips_rows_of(const block_share *share, const expr *panel)
{
    const ir_graph *g = share->grid.c->l.g;
    expr_pool *p = g->exprs;
    const expr *first, *end, *from = share->first_line, *to = share->last_line;
    if (share->grid.goes_across) {
        first =
            expr_if_negative(p, expr_sub(p, panel, share->start), expr_offset(p, from, 1), from);
        end = expr_if_negative(p, expr_sub(p, panel, share->end), expr_offset(p, to, 1), to);
    } else {
        const expr *all = expr_div(p, share->grid.block_rows, ir_size(g, share->grid.strip_rows));
        first = expr_if_zero(p, expr_sub(p, panel, from), share->start, ir_size(g, 0));
        end = expr_if_zero(p, expr_sub(p, panel, to), share->end, all);
    }
    return rows_of_strips(share, first, end);
}
