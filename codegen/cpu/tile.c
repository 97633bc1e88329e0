/* The inner loops of every matrix product. */
#include "codegen/cpu/tile.h"

#include "codegen/cpu/dots.h"

enum {
    MAX_ROWS = 8, /* each takes a general register */
    MAX_SUMS = 32,
};

/* A cursor over the memory that the next product will need, moved a little in each iteration. */
typedef struct {
    kir_value cursor, step;
    int64_t count; /* fetches in each iteration */
} prefetcher;

static int vectors_across(const product *s)
{
    return (int)(s->width / s->vector.lanes);
}

register_tile tile_of(const product *s)
{
    return (register_tile){.s = s,
                           .rows = 1,
                           .panel_count = 1,
                           .runs = s->runs,
                           .length = s->run_length,
                           .skip = ir_size(s->c->l.g, 0)};
}

/* NEON multiplies by any lane of a register, so one load serves a row for several steps. */
static bool steps_share_a_load(const product *s, int64_t count)
{
    return s->c->target->arch == FORMAT_ARCH_AARCH64 && !s->anchor->product.widens &&
           expr_is(s->run_stride, 1) && count == s->vector.lanes;
}

/* Adds `count` steps of k, starting at step `first` of the runs and panels. */
static void multiply_steps(const register_tile *t, const kir_value *runs, const kir_value *panels,
                           const kir_value *sums, kir_value first, int64_t count)
{
    const product *s = t->s;
    kir_builder *k = &s->c->l.k;
    int64_t size = s->element_bytes;
    int vectors = vectors_across(s), across = t->panel_count * vectors;
    kir_value stride = lower_index(&s->c->l, s->run_stride);
    kir_value start = kir_binary(k, IR_MUL, first, stride), lefts[MAX_ROWS] = {0};
    bool is_shared = steps_share_a_load(s, count);
    for (int row = 0; is_shared && row < t->rows; row++)
        lefts[row] =
            kir_load(k, s->vector, kir_advance(k, runs[row], start, size), KIR_NO_VALUE, false);

    for (int64_t step = 0; step < count; step++) {
        kir_value right[MAX_SUMS] = {0};
        for (int i = 0; i < across; i++) {
            kir_value line = kir_advance(k, panels[i / vectors], first, s->width * size);
            int64_t offset = step * s->width + (int64_t)(i % vectors) * s->vector.lanes;
            right[i] =
                kir_load(k, s->vector, kir_offset(k, line, offset * size), KIR_NO_VALUE, false);
        }
        for (int row = 0; row < t->rows; row++) {
            kir_value run = kir_advance(k, runs[row], start, size);
            kir_value address =
                kir_advance(k, run, kir_with(k, IR_MUL, stride, (double)step), size);
            kir_value left = is_shared ? kir_extract(k, lefts[row], (int)step, 1)
                                       : kir_load(k, kir_vector(s->vector.dtype, 1), address,
                                                  KIR_NO_VALUE, false);
            for (int i = 0; i < across; i++) {
                kir_value sum = sums[row * across + i];
                kir_set(k, sum, cpu_multiply_add(k, s->anchor, left, right[i], kir_get(k, sum)));
            }
        }
    }
}

static int64_t steps_for_each_iteration(const register_tile *t)
{
    /* Where products and sums are separate instructions, LLVM would regroup the sums, and spill. */
    if (t->s->anchor->product.widens &&
        !target_dot_extension(t->s->c->target, t->s->anchor->inputs[1]->dtype))
        return 1;
    const expr *length = t->length;
    return expr_is_constant(length) && length->value % 4 && length->value % 3 == 0 ? 3 : 4;
}

static kir_value start_of_run(const register_tile *t, kir_value entry, int row)
{
    kir_builder *k = &t->s->c->l.k;
    return kir_load_pointer(k, kir_offset(k, entry, row * t->runs * KIR_POINTER_BYTES));
}

static kir_value reads_any_pixel(const register_tile *t, kir_value entry)
{
    kir_builder *k = &t->s->c->l.k;
    kir_value is_all_zeros = KIR_NO_VALUE;
    for (int row = 0; row < t->rows; row++)
        is_all_zeros = kir_both(k, is_all_zeros,
                                kir_binary(k, IR_EQ, start_of_run(t, entry, row), t->s->zeros));
    return kir_not(k, is_all_zeros);
}

static void multiply_run(const register_tile *t, const prefetcher *ahead, const kir_value *sums,
                         kir_value run)
{
    const product *s = t->s;
    lowering *l = &s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;

    kir_value runs[MAX_ROWS] = {0}, panels[TILE_MAX_PANELS] = {0};
    kir_value entry = kir_advance(k, t->entries, run, KIR_POINTER_BYTES);
    kir_value skip = lower_index(l, expr_mul(p, t->skip, s->run_stride));
    for (int row = 0; row < t->rows; row++)
        runs[row] = kir_advance(k, start_of_run(t, entry, row), skip, s->element_bytes);
    if (s->is_often_padding)
        kir_if(k, reads_any_pixel(t, entry));
    kir_value length = lower_index(l, t->length), depth = kir_binary(k, IR_MUL, run, length);
    /* If LLVM saw the outer loops in these, it would give the inner one a second counter. */
    for (int i = 0; i < t->panel_count; i++)
        panels[i] = kir_origin(k, kir_advance(k, t->panels[i], depth, product_row_bytes(s)));

    int64_t steps = steps_for_each_iteration(t);
    const expr *left_over = expr_mod(p, t->length, ir_size(l->g, steps));
    kir_value unrolled = lower_index(l, expr_sub(p, t->length, left_over));
    kir_value first = kir_for(k, kir_i64(k, 0), unrolled, steps);
    /* LLVM moves no load past a prefetch, so with these last it would load early, and spill. */
    for (int64_t i = 0; i < ahead->count; i++) {
        kir_value address = kir_get(k, ahead->cursor);
        kir_prefetch(k, address, 2);
        kir_set(k, ahead->cursor, kir_advance(k, address, ahead->step, 1));
    }
    multiply_steps(t, runs, panels, sums, first, steps);
    kir_end(k);

    if (expr_is_constant(left_over)) {
        multiply_steps(t, runs, panels, sums, unrolled, left_over->value);
    } else {
        multiply_steps(t, runs, panels, sums, kir_for(k, unrolled, length, 1), 1);
        kir_end(k);
    }
    if (s->is_often_padding)
        kir_end(k);
}

static kir_value row_of_sums(const register_tile *t, kir_value row)
{
    lowering *l = &t->s->c->l;
    if (!t->sum_pitch)
        return kir_advance(&l->k, t->sums, row, product_row_bytes(t->s));
    row = kir_binary(&l->k, IR_MUL, row, lower_index(l, t->sum_pitch));
    return kir_advance(&l->k, t->sums, row, t->s->element_bytes);
}

static kir_value place_of_sum(const register_tile *t, int i)
{
    kir_builder *k = &t->s->c->l.k;
    int row = t->sum_pitch ? i / vectors_across(t->s) : 0;
    int64_t within = i - row * vectors_across(t->s);
    return kir_offset(k, row ? row_of_sums(t, kir_i64(k, row)) : t->sums,
                      within * t->s->vector.lanes * t->s->element_bytes);
}

static void multiply(const register_tile *t, const prefetcher *ahead)
{
    const product *s = t->s;
    kir_builder *k = &s->c->l.k;
    int count = t->rows * t->panel_count * vectors_across(s);
    kir_value sums[MAX_SUMS] = {0};
    for (int i = 0; i < count; i++)
        sums[i] = kir_variable(k, kir_bits(k, s->vector, 0));
    if (t->resumes) {
        kir_if(k, t->resumes);
        for (int i = 0; i < count; i++)
            kir_set(k, sums[i], kir_load(k, s->vector, place_of_sum(t, i), KIR_NO_VALUE, false));
        kir_end(k);
    }

    kir_value zero = kir_i64(k, 0);
    multiply_run(t, ahead, sums, t->runs > 1 ? kir_for(k, zero, kir_i64(k, t->runs), 1) : zero);
    if (t->runs > 1)
        kir_end(k);

    for (int i = 0; i < count; i++) {
        kir_value sum = kir_get(k, sums[i]);
        kir_store(k, place_of_sum(t, i), sum, KIR_NO_VALUE);
    }
}

void tile_multiply(const register_tile *t)
{
    multiply(t, &(prefetcher){0});
}

tile_heights tile_heights_for(const product *s, const expr *rows)
{
    const cpu_target *target = s->c->target;
    /* Beside the sums live a row of the panel and two elements of the left operand. */
    int64_t vectors = vectors_across(s);
    int64_t sums = min_i64((int64_t)target->tile_rows * target->tile_vectors,
                           target->vector_registers - vectors - 2);
    int64_t tall = clamp_i64(sums / vectors, 2, MAX_ROWS);
    tall = clamp_i64(rows->high, 1, tall);
    bool is_whole = expr_is_constant(rows) && rows->value % tall == 0;
    return (tile_heights){(int)tall, (int)(is_whole ? tall : ceil_div(2 * tall, 3))};
}

const expr *tile_block_rows(const product *s, tile_heights heights, const expr *rows,
                            const expr *most_tiles)
{
    const ir_graph *g = s->c->l.g;
    expr_pool *p = g->exprs;
    const expr *one = ir_size(g, 1), *tiles = expr_ceil_div(p, rows, ir_size(g, heights.tall));
    const expr *blocks = expr_max(p, expr_ceil_div(p, tiles, most_tiles), one);
    return expr_scale(p, expr_max(p, expr_ceil_div(p, tiles, blocks), one), heights.tall);
}

/* Weights come from memory or L3, and the first tile to read a panel would wait for all of it.
 * So each tile fetches its share of the next, at a pace that lets two cover it, or a lone one. With
 * 128-bit vectors the loop is short of issue slots instead, so there it takes four. */
static prefetcher start_prefetching(const register_tile *t, int tile_rows)
{
    if (!t->upcoming)
        return (prefetcher){0};
    lowering *l = &t->s->c->l;
    expr_pool *p = l->g->exprs;
    int64_t bytes = steps_for_each_iteration(t) * product_row_bytes(t->s);
    int64_t vector_bytes = t->s->vector.lanes * (int64_t)dtype_size(t->s->vector.dtype);
    const expr *tiles = expr_ceil_div(p, t->fetching_rows, ir_size(l->g, tile_rows));
    int64_t pace = vector_bytes > 16 ? clamp_i64(tiles->high, 1, 2) : 4;
    int64_t count = ceil_div(bytes, CPU_CACHE_LINE * pace);
    const expr *share =
        expr_ceil_div(p, ir_size(l->g, bytes / count), expr_max(p, tiles, ir_size(l->g, 1)));
    kir_value step = lower_index(l, expr_min(p, share, ir_size(l->g, CPU_CACHE_LINE)));
    return (prefetcher){kir_variable(&l->k, t->upcoming), step, count};
}

void tile_multiply_rows(register_tile t, tile_heights heights, const expr *rows, bool keeps_sums,
                        tile_finisher *finish, const void *context)
{
    lowering *l = &t.s->c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    bool has_low = heights.low < heights.tall;
    const expr *tiles = expr_ceil_div(p, rows, ir_size(l->g, heights.tall));
    const expr *spare = expr_sub(p, expr_scale(p, tiles, heights.tall), rows);
    const expr *low_tiles =
        has_low ? expr_div(p, spare, ir_size(l->g, heights.tall - heights.low)) : ir_size(l->g, 0);
    kir_value tall_tiles = lower_index(l, expr_sub(p, tiles, low_tiles)),
              row_count = lower_index(l, rows);
    t.fetching_rows = t.fetching_rows ? t.fetching_rows : rows;
    prefetcher ahead = start_prefetching(&t, heights.tall);

    kir_value zero = kir_i64(k, 0), next_row = kir_variable(k, zero);
    kir_value tile = kir_for(k, zero, lower_index(l, tiles), 1), first = kir_get(k, next_row);
    kir_value is_tall = kir_binary(k, IR_LT, tile, tall_tiles);
    t.entries = kir_advance(k, t.entries, first, t.runs * KIR_POINTER_BYTES);
    if (keeps_sums)
        t.sums = row_of_sums(&t, first);

    if (has_low)
        kir_if(k, is_tall);
    t.rows = heights.tall;
    multiply(&t, &ahead);
    if (has_low) {
        kir_else(k);
        t.rows = heights.low;
        multiply(&t, &ahead);
        kir_end(k);
    }

    kir_value height = kir_select(k, is_tall, kir_i64(k, heights.tall), kir_i64(k, heights.low));
    kir_set(k, next_row, kir_binary(k, IR_ADD, first, height));
    if (finish)
        finish(context, first,
               kir_binary(k, IR_MIN, height, kir_binary(k, IR_SUB, row_count, first)), t.sums);
    kir_end(k);
}
