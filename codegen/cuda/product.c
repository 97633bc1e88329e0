/* The schedule for matrix products, and for convolutions as the same. Each block has a tile of the
 * result, and multiplies one step of the depth while the next few are on their way. */
#include "codegen/cuda/tile.h"

#include "codegen/math.h"
#include "passes/estimate.h"
#include "passes/layout.h"

enum {
    FEWEST_TILED = 5, /* rows, columns or terms: with fewer, memory is the limit */
    MOST_STEPS_HELD = 4,
    STEP_MEMORY = 84 << 10,
    HUGE_SIZE = 4096,
};

typedef struct tile_shape {
    int rows, columns, depth_bytes;
    int thread_count, grid_rows, grid_columns;
    int cost; /* of an element, relative to the others: a small tile loads more for each product */
} tile_shape;

enum { SHAPE_COUNT = 6, SMALL_SHAPE = 4 };

/* The small ones divide the depth among their threads, for products with too few tiles to fill a
 * GPU. The costs come from counting loads, not from timing. */
static const tile_shape thread_shapes[SHAPE_COUNT] = {
    {128, 128, 64, 256, 16, 16, 10}, {128, 64, 64, 256, 16, 16, 12}, {128, 32, 128, 256, 16, 8, 14},
    {64, 64, 128, 256, 8, 16, 13},   {32, 32, 256, 256, 8, 8, 19},   {16, 32, 512, 256, 4, 8, 24},
};
static const tile_shape tensor_shapes[SHAPE_COUNT] = {
    {128, 128, 64, 128, 2, 2, 10}, {128, 64, 64, 128, 2, 2, 14}, {128, 32, 128, 128, 4, 1, 22},
    {64, 64, 128, 128, 2, 2, 18},  {32, 32, 256, 128, 1, 1, 34}, {16, 32, 256, 128, 1, 1, 50},
};

/* ---- The kernel --------------------------------------------------------------------------- */

static const expr *tiles_along(const ir_graph *g, const expr *extent, int size)
{
    return expr_ceil_div(g->exprs, extent, ir_size(g, size));
}

/* The tiles that run together share lines of the larger factor, which then comes from memory once.
 */
static tile_place place_block(gpu_kernel *c, const tile_shape *tile)
{
    lowering *l = &c->l;
    const ir_graph *g = l->g;
    const ir_node *anchor = l->group->anchor;
    product_shape shape = product_shape_of(g, anchor);
    bool has_more_rows =
        estimate_size(l->k.arena, shape.rows) >= estimate_size(l->k.arena, shape.columns);
    int row_place = has_more_rows ? 1 : 2, column_place = has_more_rows ? 2 : 1;
    const expr *dims[3] = {shape.batch}, *indices[3];
    dims[row_place] = tiles_along(g, shape.rows, tile->rows);
    dims[column_place] = tiles_along(g, shape.columns, tile->columns);
    lower_split_index(l, gpu_blocks(c, expr_product(g->exprs, dims, 3)), dims, 3, indices);
    return (tile_place){anchor,
                        indices[0],
                        {expr_scale(g->exprs, indices[row_place], tile->rows),
                         expr_scale(g->exprs, indices[column_place], tile->columns)}};
}

typedef struct {
    tile_place place;
    tile_sums sums;
    kir_value memory;
    int slot_count, slot_bytes;
} pipeline;

static kir_value slot_for(gpu_kernel *c, const pipeline *line, const expr *step, factor_side side)
{
    lowering *l = &c->l;
    const expr *slot = expr_mod(l->g->exprs, step, ir_size(l->g, line->slot_count));
    kir_value left = lower_address(l, line->memory, slot, line->slot_bytes);
    return kir_offset(&l->k, left, side == FACTOR_LEFT ? 0 : tile_bytes(&line->sums.factors[0]));
}

static void start_copies(gpu_kernel *c, const pipeline *line, const expr *step)
{
    const factor_tile *factors = line->sums.factors;
    const expr *first_term = expr_scale(c->l.g->exprs, step, factors[0].depth);
    for (factor_side side = FACTOR_LEFT; side <= FACTOR_RIGHT; side++)
        tile_copy(c, &factors[side], &line->place, first_term, slot_for(c, line, step, side));
    kir_copy_commit(&c->l.k);
}

static const expr *for_steps(gpu_kernel *c, const expr *count)
{
    lowering *l = &c->l;
    kir_value zero = kir_i64(&l->k, 0);
    return lower_symbol(l, kir_for(&l->k, zero, lower_index(l, count), 1), count);
}

static void run_pipeline(gpu_kernel *c, const pipeline *line, const expr *steps)
{
    kir_builder *k = &c->l.k;
    const ir_graph *g = c->l.g;
    int ahead = line->slot_count - 1;
    for (factor_side side = FACTOR_LEFT; side <= FACTOR_RIGHT; side++)
        tile_copy(c, &line->sums.factors[side], &line->place, ir_size(g, 0), KIR_NO_VALUE);
    start_copies(c, line, for_steps(c, ir_size(g, ahead)));
    kir_end(k);

    /* The barrier shows this step's copies to all, and frees the slot of the step before. */
    const expr *step = for_steps(c, steps);
    kir_copy_wait(k, ahead - 1);
    kir_barrier(k);
    start_copies(c, line, expr_offset(g->exprs, step, ahead));
    kir_value left = slot_for(c, line, step, FACTOR_LEFT);
    sums_add_products(c, &line->sums, left, slot_for(c, line, step, FACTOR_RIGHT));
    kir_end(k);
    kir_copy_wait(k, 0);
    kir_barrier(k);
}

static gpu_kernel *build(const gpu_scheduler *s, const tile_shape *tile)
{
    const ir_node *anchor = s->group->anchor;
    gpu_kernel *c = gpu_begin(s, ir_op_name(anchor->op), tile->thread_count);
    int depth = tile->depth_bytes / (int)dtype_size(anchor->dtype);
    pipeline line = {.place = place_block(c, tile)};
    factor_tile factors[2] = {tile_for_factor(c, anchor, FACTOR_LEFT, tile->rows, depth)};
    factors[1] = tile_for_factor(c, anchor, FACTOR_RIGHT, tile->columns, depth);
    line.sums = sums_begin(c, factors, tile_has_tensor_cores(s->target, anchor->dtype),
                           tile->grid_rows, tile->grid_columns);

    const expr *steps = tiles_along(s->g, product_shape_of(s->g, anchor).depth, depth);
    line.slot_bytes = tile_bytes(&factors[0]) + tile_bytes(&factors[1]);
    line.slot_count =
        (int)clamp_i64(min_i64(STEP_MEMORY / line.slot_bytes, steps->high), 2, MOST_STEPS_HELD);
    line.memory = gpu_shared(
        c, (int)max_i64((int64_t)line.slot_count * line.slot_bytes, sums_bytes(&line.sums)));
    run_pipeline(c, &line, steps);
    sums_spill(c, &line.sums, line.memory);
    kir_barrier(&c->l.k);
    tile_store(c, &line.sums, &line.place, line.memory);
    return c;
}

/* ---- Choosing a tile ---------------------------------------------------------------------- */

/* That of the busiest processor. */
static const expr *time_for(const ir_graph *g, product_shape shape, const tile_shape *tile)
{
    const expr *counts[] = {shape.batch, tiles_along(g, shape.rows, tile->rows),
                            tiles_along(g, shape.columns, tile->columns)};
    const expr *rounds = tiles_along(g, expr_product(g->exprs, counts, 3), GPU_PROCESSORS);
    return expr_scale(g->exprs, rounds, (int64_t)tile->rows * tile->columns / 512 * tile->cost);
}

/* When every size that only a run knows is about `guess`. */
static const tile_shape *best_tile(const gpu_scheduler *s, const tile_shape *first,
                                   const tile_shape *end, int64_t guess)
{
    product_shape shape = product_shape_of(s->g, s->group->anchor);
    const tile_shape *best = first;
    int64_t least = INT64_MAX;
    for (const tile_shape *tile = first; tile < end; tile++) {
        int64_t time = estimate_size_with(s->arena, time_for(s->g, shape, tile), guess);
        if (time < least) {
            least = time;
            best = tile;
        }
    }
    return least ? best : end - 1; /* a guess that leaves nothing to do stands for a small size */
}

static void schedule_tiles(gpu_scheduler *s, const expr *when)
{
    const ir_graph *g = s->g;
    const ir_node *anchor = s->group->anchor;
    const tile_shape *shapes =
        tile_has_tensor_cores(s->target, anchor->dtype) ? tensor_shapes : thread_shapes;
    /* The sums of 8-byte elements are too many for registers in the larger ones. */
    const tile_shape *first = dtype_size(anchor->dtype) == 8 ? shapes + SMALL_SHAPE - 1 : shapes;
    const tile_shape *large = best_tile(s, first, shapes + SHAPE_COUNT, HUGE_SIZE);
    const tile_shape *small = best_tile(s, first, shapes + SHAPE_COUNT, 1);
    if (small != large && small > shapes + SMALL_SHAPE) /* it must serve middling sizes too */
        small = shapes + SMALL_SHAPE;
    if (small == large) {
        gpu_finish(s, build(s, large), when);
        return;
    }
    product_shape shape = product_shape_of(g, anchor);
    const expr *is_large = gpu_at_most(g, time_for(g, shape, large), time_for(g, shape, small));
    gpu_finish(s, build(s, large), gpu_both(g, when, is_large));
    gpu_finish(s, build(s, small), gpu_both(g, when, gpu_not(g, is_large)));
}

void gpu_schedule_product(gpu_scheduler *s)
{
    const ir_graph *g = s->g;
    const ir_node *anchor = s->group->anchor;
    product_shape shape = product_shape_of(g, anchor);
    bool is_conv = anchor->op == IR_CONV;
    bool has_tiles = dtype_size(math_register_dtype(anchor->dtype)) >= 4 &&
                     shape.depth->high >= FEWEST_TILED &&
                     shape.columns->high >= (is_conv ? LAYOUT_FEWEST_TILED_FILTERS : FEWEST_TILED);
    const expr *is_tiled = ir_size(g, has_tiles);
    /* An image is seldom so small, and a version for it would cost every layer a compile. */
    if (estimate_size_with(s->arena, shape.rows, is_conv ? HUGE_SIZE : 1) < FEWEST_TILED)
        is_tiled = gpu_both(g, is_tiled, gpu_at_most(g, ir_size(g, FEWEST_TILED), shape.rows));
    if (!expr_is(is_tiled, 1))
        gpu_schedule_map(s, gpu_not(g, is_tiled));
    if (!expr_is(is_tiled, 0))
        schedule_tiles(s, is_tiled);
}
