/* The register tile: a few rows of one matrix against a panel or two of another. */
#ifndef WEIR_CODEGEN_CPU_TILE_H
#define WEIR_CODEGEN_CPU_TILE_H

#include "codegen/cpu/product.h"

enum { TILE_MAX_PANELS = 8 };

/* Every sum is one chain of multiply-adds in order of k, whatever the tile's shape. */
typedef struct register_tile {
    const product *s;
    int rows, panel_count;
    /* Row r has `runs` runs of `length` elements. Run i starts `skip` elements after the address
     * in entries[r * runs + i]. */
    kir_value entries;
    int64_t runs;
    const expr *length, *skip;
    kir_value panels[TILE_MAX_PANELS];
    /* Where the sums go, one panel's width after another. Passing through memory costs little, and
     * lets one small loop run the epilogue for every shape of tile. */
    kir_value sums;
    const expr *sum_pitch; /* if set, the elements from one row of sums to the next */
    kir_value resumes;  /* whether to go on from the sums that are there; KIR_NO_VALUE for never */
    kir_value upcoming; /* as much again of the right operand, to fetch meanwhile; optional */
    const expr *fetching_rows; /* whose tiles set the pace of that; by default, its own */
} register_tile;

/* One row, and one panel that the caller has yet to set, of the whole product. */
register_tile tile_of(const product *s);

void tile_multiply(const register_tile *t);

/* Rows are covered by tall tiles and then a few low ones, so that little is computed in vain. */
typedef struct tile_heights {
    int tall, low;
} tile_heights;

tile_heights tile_heights_for(const product *s, const expr *rows);

/* The size of the equal blocks that `rows` divide into, each at most `most_tiles` tall tiles. */
const expr *tile_block_rows(const product *s, tile_heights heights, const expr *rows,
                            const expr *most_tiles);

/* Called after each tile with the number of its first row, how many rows count, and their sums. */
typedef void tile_finisher(const void *context, kir_value first, kir_value count, kir_value sums);

/* Multiplies `rows` rows, whose entries fill a whole number of tall tiles. Each tile's sums follow
 * the last's if `keeps_sums`, and otherwise replace them. `finish` may be NULL. */
void tile_multiply_rows(register_tile t, tile_heights heights, const expr *rows, bool keeps_sums,
                        tile_finisher *finish, const void *context);

#endif
