/* A block's tile of a product: its factors in shared memory, its sums in registers. */
#ifndef WEIR_CODEGEN_CUDA_TILE_H
#define WEIR_CODEGEN_CUDA_TILE_H

#include "codegen/cuda/factors.h"
#include "codegen/cuda/threads.h"

/* Which part of a product a block has. */
typedef struct tile_place {
    const ir_node *anchor;
    const expr *batch;
    const expr *first[2]; /* row and column, by factor_side */
} tile_place;

/* ---- Factors in shared memory ------------------------------------------------------------- */

/* Some terms of one factor. Its `lines` are rows of the left one, or columns of the right. It lies
 * as it does in global memory, so that copying it needs no registers. */
typedef struct factor_tile {
    factor_side side;
    weir_dtype dtype;
    int lines, depth;
    bool is_depth_last;
    int pitch; /* in elements, padded so that the rows that a warp reads are in different banks */
    int copy_width; /* the elements that one copy moves */
} factor_tile;

factor_tile tile_layout(factor_side side, weir_dtype dtype, int lines, int depth,
                        bool is_depth_last);

/* The layout that suits an anchor's operand. */
factor_tile tile_for_factor(gpu_kernel *c, const ir_node *anchor, factor_side side, int lines,
                            int depth);

static inline int tile_bytes(const factor_tile *tile)
{
    return (tile->is_depth_last ? tile->lines : tile->depth) * tile->pitch *
           (int)dtype_size(tile->dtype);
}

/* Has the block start copying the terms from `first_term` to `memory`. Those past the last are
 * zeros, and lines past the last repeat others. With KIR_NO_VALUE for `memory`, it only works out
 * the indices, so that a loop which follows finds them done. */
void tile_copy(gpu_kernel *c, const factor_tile *tile, const tile_place *place,
               const expr *first_term, kir_value memory);

/* ---- Sums in registers -------------------------------------------------------------------- */

/* The block's threads, or its warps on tensor cores, form a grid over the tile. If there are more,
 * they form several grids, each with its own slice of the depth and its own sums. */
typedef struct tile_sums {
    factor_tile factors[2];
    bool has_tensor_cores;
    int grid[2]; /* rows and columns */
    int slice_count;
    const expr *slice, *cell[2]; /* of this thread or warp */
    int counts[2];               /* of its sums, or of its fragments */
    kir_value *variables;
} tile_sums;

bool tile_has_tensor_cores(const cuda_target *target, weir_dtype dtype);

/* Starts at zero. */
tile_sums sums_begin(gpu_kernel *c, const factor_tile factors[2], bool has_tensor_cores,
                     int grid_rows, int grid_columns);

void sums_add_products(gpu_kernel *c, const tile_sums *sums, kir_value left, kir_value right);

/* Multiplies each row by its f32 at `scales`. If `zero_clears`, 0 also clears a NaN. */
void sums_scale_rows(gpu_kernel *c, const tile_sums *sums, kir_value scales, bool zero_clears);

/* Stores them in shared memory, as [slice][row][sums_pitch], whence any thread can take them. */
void sums_spill(gpu_kernel *c, const tile_sums *sums, kir_value memory);

static inline int sums_pitch(int columns)
{
    return columns + 8;
}

int sums_bytes(const tile_sums *sums);

/* Finishes the group from sums that all threads have spilled: runs its epilogue, and stores. */
void tile_store(gpu_kernel *c, const tile_sums *sums, const tile_place *place, kir_value memory);

#endif
