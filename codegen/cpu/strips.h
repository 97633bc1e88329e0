/* Numbers a product's tiles, so that they are small enough for many threads to share, while a long
 * range of them is still computed in large blocks.
 *
 * A tile is one strip of rows, as tall as the register tile, against one panel. Within a block of
 * strips the tiles go down each panel in turn, or else across each strip. Either way, any range of
 * them has consecutive rows in each panel. */
#ifndef WEIR_CODEGEN_CPU_STRIPS_H
#define WEIR_CODEGEN_CPU_STRIPS_H

#include "codegen/cpu/loops.h"

typedef struct strip_grid {
    cpu_kernel *c;
    int64_t strip_rows;
    const expr *rows, *block_rows, *panels; /* a block is whole strips */
    const expr *batches;
    bool has_batches_in_blocks; /* or else each batch has all its blocks together */
    bool goes_across;
} strip_grid;

/* One call's part of one block. Rows count from the block's first. */
typedef struct block_share {
    strip_grid grid;
    const expr *batch, *first_row, *row_count;
    index_range panels;
    index_range rows; /* from the first that any panel has to the last */
    index_range gap;  /* those of them that none has; it may end before it starts */

    /* A line is a panel, or a strip if the tiles go across. */
    const expr *first_line, *last_line;
    const expr *start, *end; /* of the tiles: within the first line, and within the last */
} block_share;

/* Opens the loops over the blocks that this call has a part of, and sets the count of tiles. */
block_share strips_begin(const strip_grid *grid);
void strips_end(const block_share *share);

/* The rows of a panel that are this call's. There may be none, if the tiles go across. */
index_range strips_rows_of(const block_share *share, const expr *panel);

#endif
