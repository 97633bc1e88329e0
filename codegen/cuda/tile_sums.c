/* Multiplies tiles that are in shared memory: thread by thread, or on tensor cores. */
#include "codegen/cuda/tile.h"

#include "codegen/math.h"
#include "codegen/softmax.h"

/* A fragment is what one thread of a warp holds of a matrix. The PTX manual gives their layouts. */
enum {
    FRAGMENT_ROWS = 16,
    FRAGMENT_COLUMNS = 8,
    FRAGMENT_LANES = 4,
    FRAGMENT_DEPTH_BYTES = 32,
    HALF = 8, /* of a fragment's rows; also the rows of one matrix that ldmatrix loads */
    QUAD = 4, /* threads that share a row */
};

bool tile_has_tensor_cores(const cuda_target *target, weir_dtype dtype)
{
    return dtype_is_half(dtype) || (dtype == WEIR_F32 && target->allows_tf32);
}

static int element_bytes(const tile_sums *sums)
{
    return (int)dtype_size(sums->factors[0].dtype);
}

static weir_dtype sum_dtype(const tile_sums *sums)
{
    return math_register_dtype(sums->factors[0].dtype);
}

static kir_value *variable_at(const tile_sums *sums, int row, int column)
{
    return &sums->variables[row * sums->counts[1] + column];
}

/* (thread / below) % count */
static const expr *thread_digit(const gpu_kernel *c, int below, int count)
{
    const ir_graph *g = c->l.g;
    return expr_mod(g->exprs, expr_div(g->exprs, c->thread, ir_size(g, below)), ir_size(g, count));
}

tile_sums sums_begin(gpu_kernel *c, const factor_tile factors[2], bool has_tensor_cores,
                     int grid_rows, int grid_columns)
{
    kir_builder *k = &c->l.k;
    int unit = has_tensor_cores ? KIR_WARP : 1;
    tile_sums sums = {
        {factors[0], factors[1]}, has_tensor_cores, .grid = {grid_rows, grid_columns}};
    sums.slice_count = c->thread_count / (unit * grid_rows * grid_columns);
    sums.cell[1] = thread_digit(c, unit, grid_columns);
    sums.cell[0] = thread_digit(c, unit * grid_columns, grid_rows);
    sums.slice = thread_digit(c, unit * grid_columns * grid_rows, sums.slice_count);
    sums.counts[0] = factors[0].lines / grid_rows / (has_tensor_cores ? FRAGMENT_ROWS : 1);
    sums.counts[1] = factors[1].lines / grid_columns / (has_tensor_cores ? FRAGMENT_COLUMNS : 1);

    int count = sums.counts[0] * sums.counts[1];
    sums.variables = ARENA_ARRAY(k->arena, kir_value, (size_t)count);
    kir_type type = kir_vector(sum_dtype(&sums), has_tensor_cores ? FRAGMENT_LANES : 1);
    for (int i = 0; i < count; i++)
        sums.variables[i] = kir_variable(k, kir_bits(k, type, 0));
    return sums;
}

/* ---- Which lines are whose ---------------------------------------------------------------- */

/* How many neighbouring lines a thread has, so as to load them at once. */
static int run_length(const tile_sums *sums, factor_side side)
{
    if (sums->factors[side].is_depth_last)
        return 1;
    return (int)min_i64(sums->counts[side], GPU_VECTOR_BYTES / element_bytes(sums));
}

/* Of this thread or warp. */
static const expr *first_line(const gpu_kernel *c, const tile_sums *sums, factor_side side)
{
    int step = sums->has_tensor_cores ? sums->factors[side].lines / sums->grid[side]
                                      : run_length(sums, side);
    return expr_scale(c->l.g->exprs, sums->cell[side], step);
}

/* How far after that its sum, or its fragment, number `i` starts. */
static int line_offset(const tile_sums *sums, factor_side side, int i)
{
    if (sums->has_tensor_cores)
        return i * (side == FACTOR_LEFT ? FRAGMENT_ROWS : FRAGMENT_COLUMNS);
    int run = run_length(sums, side);
    return i / run * run * sums->grid[side] + i % run;
}

/* The first row and column of the thread's sums. */
static const expr *first_sum(const gpu_kernel *c, const tile_sums *sums, factor_side side)
{
    expr_pool *p = c->l.g->exprs;
    const expr *line = first_line(c, sums, side);
    if (!sums->has_tensor_cores)
        return line;
    return expr_add(p, line,
                    side == FACTOR_LEFT ? thread_digit(c, QUAD, HALF)
                                        : expr_scale(p, thread_digit(c, 1, QUAD), 2));
}

static int line_stride(const factor_tile *tile)
{
    return tile->is_depth_last ? tile->pitch : 1;
}

static int term_stride(const factor_tile *tile)
{
    return tile->is_depth_last ? 1 : tile->pitch;
}

static const expr *offset_in(const ir_graph *g, const factor_tile *tile, const expr *line,
                             const expr *term)
{
    return expr_add(g->exprs, expr_scale(g->exprs, line, line_stride(tile)),
                    expr_scale(g->exprs, term, term_stride(tile)));
}

/* ---- Thread by thread --------------------------------------------------------------------- */

/* Loads `depth` terms of each of the thread's lines, as [line][term]. */
static const kir_value *load_lines(gpu_kernel *c, const tile_sums *sums, factor_side side,
                                   kir_value first, int depth)
{
    kir_builder *k = &c->l.k;
    const factor_tile *tile = &sums->factors[side];
    int run = run_length(sums, side), term_run = tile->is_depth_last ? depth : 1;
    kir_value *values = ARENA_ARRAY(k->arena, kir_value, (size_t)sums->counts[side] * depth);
    for (int term = 0; term < depth; term += term_run) {
        for (int i = 0; i < sums->counts[side]; i += run) {
            int64_t offset =
                line_offset(sums, side, i) * line_stride(tile) + term * term_stride(tile);
            kir_value address = kir_offset(k, first, offset * element_bytes(sums));
            kir_type type = kir_vector(tile->dtype, run * term_run);
            kir_value vector = kir_load_aligned(k, type, address, KIR_NO_VALUE, false);
            for (int lane = 0; lane < type.lanes; lane++)
                values[(i + lane % run) * depth + term + lane % term_run] =
                    kir_extract(k, vector, lane, 1);
        }
    }
    return values;
}

static void multiply_by_thread(gpu_kernel *c, const tile_sums *sums, const kir_value firsts[2],
                               int depth)
{
    kir_builder *k = &c->l.k;
    const kir_value *left = load_lines(c, sums, FACTOR_LEFT, firsts[0], depth);
    const kir_value *right = load_lines(c, sums, FACTOR_RIGHT, firsts[1], depth);
    for (int row = 0; row < sums->counts[0]; row++) {
        for (int column = 0; column < sums->counts[1]; column++) {
            kir_value variable = *variable_at(sums, row, column), sum = kir_get(k, variable);
            for (int term = 0; term < depth; term++)
                sum = kir_fma(k, left[row * depth + term], right[column * depth + term], sum);
            kir_set(k, variable, sum);
        }
    }
}

/* ---- On tensor cores ---------------------------------------------------------------------- */

/* Of four matrices of 8 lines by 16 bytes, the left factor wants both halves of its lines first,
 * and the right one both halves of its depth, which make the fragments of two products. */
static const expr *matrix_offset(const ir_graph *g, const factor_tile *tile, const expr *matrix,
                                 const expr *line, const expr *term)
{
    expr_pool *p = g->exprs;
    const expr *two = ir_size(g, 2),
               *halves[] = {expr_mod(p, matrix, two), expr_div(p, matrix, two)};
    int half_depth = GPU_VECTOR_BYTES / (int)dtype_size(tile->dtype);
    return offset_in(g, tile, expr_add(p, expr_scale(p, halves[tile->side], HALF), line),
                     expr_add(p, expr_scale(p, halves[!tile->side], half_depth), term));
}

/* The thread's part of the 16 lines that start at `first`. */
static kir_value load_fragment(gpu_kernel *c, const factor_tile *tile, kir_value first)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const expr *zero = ir_size(l->g, 0);
    bool is_half = dtype_is_half(tile->dtype);
    kir_value bits;
    if (is_half || tile->is_depth_last) {
        const expr *row = thread_digit(c, 1, HALF);
        const expr *offset =
            matrix_offset(l->g, tile, thread_digit(c, HALF, FRAGMENT_LANES),
                          tile->is_depth_last ? row : zero, tile->is_depth_last ? zero : row);
        kir_value address = lower_address(l, first, offset, (int64_t)dtype_size(tile->dtype));
        bits = kir_load_matrices(k, address, !tile->is_depth_last);
    } else { /* ldmatrix transposes only 16-bit elements */
        const expr *lane = lower_symbol(l, kir_lane(k, kir_vector(WEIR_I64, FRAGMENT_LANES)),
                                        ir_size(l->g, FRAGMENT_LANES));
        const expr *offset =
            matrix_offset(l->g, tile, lane, thread_digit(c, QUAD, HALF), thread_digit(c, 1, QUAD));
        bits = kir_gather(k, WEIR_U32, first, lower_index(l, offset), KIR_NO_VALUE, false);
    }
    return is_half ? bits : kir_narrow(k, KIR_TF32, kir_bitcast(k, bits, WEIR_F32));
}

static void multiply_on_tensor_cores(gpu_kernel *c, const tile_sums *sums,
                                     const kir_value firsts[2])
{
    kir_builder *k = &c->l.k;
    kir_value *fragments[2];
    for (factor_side side = FACTOR_LEFT; side <= FACTOR_RIGHT; side++) {
        const factor_tile *tile = &sums->factors[side];
        int count = tile->lines / sums->grid[side] / FRAGMENT_ROWS;
        int64_t step = (int64_t)FRAGMENT_ROWS * line_stride(tile) * element_bytes(sums);
        fragments[side] = ARENA_ARRAY(k->arena, kir_value, (size_t)count);
        for (int i = 0; i < count; i++)
            fragments[side][i] = load_fragment(c, tile, kir_offset(k, firsts[side], i * step));
    }
    kir_format format = kir_format_of(sums->factors[0].dtype);
    for (int row = 0; row < sums->counts[0]; row++) {
        for (int column = 0; column < sums->counts[1]; column++) {
            kir_value right = kir_extract(k, fragments[1][column / 2], column % 2 * 2, 2);
            kir_value variable = *variable_at(sums, row, column);
            kir_set(k, variable,
                    kir_mma(k, format, fragments[0][row], right, kir_get(k, variable)));
        }
    }
}

void sums_add_products(gpu_kernel *c, const tile_sums *sums, kir_value left, kir_value right)
{
    lowering *l = &c->l;
    int size = element_bytes(sums), slice_depth = sums->factors[0].depth / sums->slice_count;
    int depth = (sums->has_tensor_cores ? FRAGMENT_DEPTH_BYTES : GPU_VECTOR_BYTES) / size;
    const expr *first_term = expr_scale(l->g->exprs, sums->slice, slice_depth);
    kir_value firsts[] = {left, right};
    for (factor_side side = FACTOR_LEFT; side <= FACTOR_RIGHT; side++) {
        const expr *offset =
            offset_in(l->g, &sums->factors[side], first_line(c, sums, side), first_term);
        firsts[side] = lower_address(l, firsts[side], offset, size);
    }

    kir_value step = kir_for_unrolled(&l->k, slice_depth / depth);
    for (factor_side side = FACTOR_LEFT; side <= FACTOR_RIGHT; side++)
        firsts[side] = kir_advance(&l->k, firsts[side], step,
                                   (int64_t)depth * term_stride(&sums->factors[side]) * size);
    if (sums->has_tensor_cores)
        multiply_on_tensor_cores(c, sums, firsts);
    else
        multiply_by_thread(c, sums, firsts, depth);
    kir_end(&l->k);
}

/* ---- Afterwards. A fragment has two columns of one row, then the same 8 rows on. ----------- */

void sums_scale_rows(gpu_kernel *c, const tile_sums *sums, kir_value scales, bool zero_clears)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    kir_value first = lower_address(l, scales, first_sum(c, sums, FACTOR_LEFT), sizeof(float));
    kir_value lane = kir_lane(k, kir_vector(WEIR_I64, kir_type_of(k, sums->variables[0]).lanes));
    kir_value rows = kir_with(k, IR_MUL, kir_with(k, IR_SHR, lane, 1), HALF);
    for (int row = 0; row < sums->counts[0]; row++) {
        kir_value places = kir_with(k, IR_ADD, rows, line_offset(sums, FACTOR_LEFT, row));
        kir_value scale = kir_gather(k, WEIR_F32, first, places, KIR_NO_VALUE, false);
        for (int column = 0; column < sums->counts[1]; column++) {
            kir_value variable = *variable_at(sums, row, column);
            kir_set(k, variable, softmax_apply_scale(k, kir_get(k, variable), scale, zero_clears));
        }
    }
}

int sums_bytes(const tile_sums *sums)
{
    return sums->slice_count * sums->factors[0].lines * sums_pitch(sums->factors[1].lines) *
           (int)dtype_size(sum_dtype(sums));
}

void sums_spill(gpu_kernel *c, const tile_sums *sums, kir_value memory)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    int64_t size = (int64_t)dtype_size(sum_dtype(sums)), pitch = sums_pitch(sums->factors[1].lines);
    const expr *first_row = expr_add(p, expr_scale(p, sums->slice, sums->factors[0].lines),
                                     first_sum(c, sums, FACTOR_LEFT));
    const expr *start =
        expr_add(p, expr_scale(p, first_row, pitch), first_sum(c, sums, FACTOR_RIGHT));
    kir_value first = lower_address(l, memory, start, size);
    int parts = sums->has_tensor_cores ? 2 : 1;
    for (int row = 0; row < sums->counts[0]; row++) {
        for (int column = 0; column < sums->counts[1]; column++) {
            kir_value sum = kir_get(k, *variable_at(sums, row, column));
            for (int part = 0; part < parts; part++) {
                int64_t offset = (line_offset(sums, FACTOR_LEFT, row) + part * HALF) * pitch +
                                 line_offset(sums, FACTOR_RIGHT, column);
                kir_value address = kir_offset(k, first, offset * size);
                kir_store_aligned(k, address, kir_extract(k, sum, part * 2, parts), KIR_NO_VALUE);
            }
        }
    }
}
