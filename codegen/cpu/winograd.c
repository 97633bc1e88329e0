/* Convolution by Winograd's method, as passes/winograd.h describes it.
 *
 * A block of patches is transformed into scratch, multiplied there at each point, and
 * transformed back on its way to the epilogue. The transforms mix neighbouring pixels, so a patch
 * whose result is not finite is computed again directly: NaN and infinity reach only the outputs
 * whose taps see them. A pair of i16 takes the place of a float. */
#include "passes/winograd.h"

#include "codegen/cpu/strips.h"
#include "codegen/cpu/tile.h"
#include "codegen/cpu/winograd_transform.h"

enum {
    BUNDLE_BYTES = 256, /* across the panels that pass while one point's inputs are in L1 */
    FEWEST_TILES = 3,
    MOST_TILES = 8,
};

typedef struct {
    product s;
    winograd_axis axes[2]; /* down and across */
    int64_t points;
    const expr *group;
    block_share share;
    const expr *grid[3];     /* the patches: batch, down and across */
    int64_t channels, depth; /* the second counts each three of taps */
    int64_t bundle;
    tile_heights heights;
    /* inputs[point][patch][depth] and sums[panel][point][patch][column], a cache line apart from
     * one point to the next so that they fall in different cache sets. */
    kir_value inputs, sums;
    int64_t input_pitch, sum_pitch;
    kir_value table, zeros, pixels, entries;
} winograd;

/* ---- One line of a patch ------------------------------------------------------------------ */

/* Where its vectors are, and where its results go. */
typedef struct {
    int points;
    kir_value from[WINOGRAD_LARGE], to[WINOGRAD_LARGE];
    bool is_output;
    weir_dtype dtype;
    int scale;        /* of integer results, if it is time to remove that */
    kir_value poison; /* a variable that becomes NaN if a result is not finite; optional */
} line;

static void transform_vectors(cpu_kernel *c, const expr *channel, void *context)
{
    const line *at = context;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    kir_value given[WINOGRAD_LARGE] = {0}, results[WINOGRAD_LARGE] = {0};
    for (int i = 0; i < at->points; i++)
        given[i] = lower_load(l, at->dtype, at->from[i], channel, false);
    winograd_transform(k, at->points, at->is_output, given, results);
    for (int i = 0; i < at->points - (at->is_output ? 2 : 0); i++) {
        if (at->scale)
            results[i] = winograd_unscale(k, results[i], at->scale);
        lower_store(l, at->dtype, at->to[i], channel, results[i]);
        if (!at->poison)
            continue;
        kir_value zero = kir_bits(k, kir_type_of(k, results[i]), 0);
        kir_set(k, at->poison, kir_fma(k, zero, results[i], kir_get(k, at->poison)));
    }
}

static const expr *for_each(const winograd *w, int64_t count)
{
    const ir_graph *g = w->s.c->l.g;
    return cpu_for_range(w->s.c, ir_size(g, 0), ir_size(g, count), ir_size(g, count));
}

/* Opens a loop over `count` lines of a patch that run along `axis`, with `pitch` floats between
 * points, and points `at` to the line in place. */
static const expr *for_lines(const winograd *w, kir_value patch, int64_t pitch, int axis,
                             int64_t count, line *at)
{
    lowering *l = &w->s.c->l;
    const expr *i = for_each(w, count);
    const int64_t size = sizeof(float), steps[] = {w->axes[1].points * pitch * size, pitch * size};
    kir_value start = lower_address(l, patch, i, steps[!axis]);
    at->points = w->axes[axis].points;
    for (int j = 0; j < at->points; j++)
        at->from[j] = at->to[j] = kir_offset(&l->k, start, j * steps[axis]);
    return i;
}

static void end_lines(const winograd *w, int64_t length, line *at)
{
    at->dtype = (at->is_output ? w->s.anchor : w->s.anchor->inputs[0])->dtype;
    int step = (int)(sizeof(float) / dtype_size(at->dtype));
    cpu_vector_loop(w->s.c, ir_size(w->s.c->l.g, length * step), w->s.vector.lanes * step,
                    transform_vectors, at);
    kir_end(&w->s.c->l.k);
}

/* ---- One patch ---------------------------------------------------------------------------- */

static bool has_both_axes(const winograd *w)
{
    return w->axes[0].points > 1 && w->axes[1].points > 1;
}

/* Gives its image, and its first output along each axis. With a dilation, patches interleave. */
static void place_patch(const winograd *w, const expr *number, const expr *out_corner[3])
{
    lowering *l = &w->s.c->l;
    expr_pool *p = l->g->exprs;
    lower_split_index(l, number, w->grid, 3, out_corner);
    for (int i = 0; i < 2; i++) {
        const expr *index = out_corner[i + 1], *dilation = ir_size(l->g, w->axes[i].dilation);
        const expr *first =
            expr_scale(p, expr_div(p, index, dilation), w->axes[i].outputs * w->axes[i].dilation);
        out_corner[i + 1] = expr_add(p, first, expr_mod(p, index, dilation));
    }
}

/* Of the pixel that is `steps` taps from the corner. */
static kir_value input_address(const winograd *w, const expr *const corner[3],
                               const expr *const steps[2])
{
    lowering *l = &w->s.c->l;
    expr_pool *p = l->g->exprs;
    const ir_node *x = w->s.anchor->inputs[0];
    const expr *pixel = corner[0];
    kir_value inside = KIR_NO_VALUE;
    for (int i = 0; i < 2; i++) {
        const winograd_axis *axis = &w->axes[i];
        const expr *place = expr_add(p, corner[i + 1], expr_scale(p, steps[i], axis->dilation));
        place = expr_sub(p, place, axis->low);
        inside = kir_both(&l->k, inside, lower_within(l, place, axis->input_size));
        pixel = expr_add(p, expr_mul(p, pixel, axis->input_size), place);
    }
    const expr *offset =
        expr_scale(p, expr_add(p, expr_mul(p, pixel, w->s.batches), w->group), w->channels);
    kir_value address = lower_address(l, lower_buffer(l, ir_storage(x)), offset, sizeof(float));
    return inside ? kir_select(&l->k, inside, address, w->zeros) : address;
}

static void gather_patch(const winograd *w, const expr *number, kir_value patch)
{
    lowering *l = &w->s.c->l;
    expr_pool *p = l->g->exprs;
    const expr *corner[3], *threes[2], *three = for_each(w, w->depth / w->channels);
    place_patch(w, number, corner);
    const expr *counts[] = {ir_size(l->g, w->axes[0].threes), ir_size(l->g, w->axes[1].threes)};
    lower_split_index(l, three, counts, 2, threes);
    patch = lower_address(l, patch, three, w->channels * (int64_t)sizeof(float));

    line at = {0};
    int axis = w->axes[0].points == 1;
    const expr *other = for_lines(w, patch, w->input_pitch, axis, w->axes[!axis].points, &at);
    for (int i = 0; i < at.points; i++) {
        const expr *steps[2];
        steps[axis] = expr_offset(p, expr_scale(p, threes[axis], WINOGRAD_TAPS), i);
        steps[!axis] = expr_add(p, expr_scale(p, threes[!axis], WINOGRAD_TAPS), other);
        at.from[i] = input_address(w, corner, steps);
    }
    end_lines(w, w->channels, &at);

    if (has_both_axes(w)) {
        for_lines(w, patch, w->input_pitch, 1, w->axes[0].points, &at);
        end_lines(w, w->channels, &at);
    }
    kir_end(&l->k);
}

/* Leaves the results in w->pixels, and returns whether any is not finite, if they are floats. */
static kir_value untransform_patch(const winograd *w, kir_value patch)
{
    lowering *l = &w->s.c->l;
    kir_builder *k = &l->k;
    int64_t row_bytes = product_row_bytes(&w->s);
    line at = {.is_output = true};
    if (has_both_axes(w)) {
        for_lines(w, patch, w->sum_pitch, 0, w->axes[1].points, &at);
        end_lines(w, w->s.width, &at);
    }

    if (w->s.anchor->product.widens)
        at.scale = winograd_scale(w->axes[0].points) * winograd_scale(w->axes[1].points);
    else
        at.poison = kir_variable(k, kir_bits(k, w->s.vector, 0));
    int axis = w->axes[1].points > 1, outputs = w->axes[axis].outputs;
    const expr *other = for_lines(w, patch, w->sum_pitch, axis, w->axes[!axis].outputs, &at);
    for (int i = 0; i < outputs; i++)
        at.to[i] =
            kir_offset(k, lower_address(l, w->pixels, other, outputs * row_bytes), i * row_bytes);
    end_lines(w, w->s.width, &at);
    if (!at.poison)
        return KIR_NO_VALUE;
    kir_value poison = kir_get(k, at.poison);
    return kir_any(k, kir_not(k, kir_binary(k, IR_EQ, poison, poison)));
}

static void finish_patch(const winograd *w, const expr *number, const expr *panel, kir_value patch)
{
    const product *s = &w->s;
    cpu_kernel *c = s->c;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    kir_value is_poisoned = untransform_patch(w, patch);

    const expr *corner[3], *zero = ir_size(l->g, 0), *within = zero;
    place_patch(w, number, corner);
    const expr *row = corner[0];
    for (const winograd_axis *axis = w->axes; axis < w->axes + 2; axis++) {
        const expr *first = corner[axis - w->axes + 1], *most = ir_size(l->g, axis->outputs);
        const expr *left =
            expr_ceil_div(p, expr_sub(p, axis->output_size, first), ir_size(l->g, axis->dilation));
        const expr *i = cpu_for_range(c, zero, expr_min(p, most, left), most);
        row = expr_add(p, expr_mul(p, row, axis->output_size),
                       expr_add(p, first, expr_scale(p, i, axis->dilation)));
        within = expr_add(p, expr_scale(p, within, axis->outputs), i);
    }
    row = lower_named(l, row, s->m);

    register_tile t = tile_of(s);
    t.entries = w->entries;
    t.sums = lower_address(l, w->pixels, within, product_row_bytes(s));
    if (is_poisoned) {
        kir_if(k, is_poisoned);
        t.panels[0] = product_packed_panel(s, w->group, panel);
        product_locate_row(s, w->group, row, t.entries);
        tile_multiply(&t);
        kir_end(k);
    }

    product_finish_row(s, w->group, row, panel, t.sums);
    kir_end(k);
    kir_end(k);
}

/* ---- One block ---------------------------------------------------------------------------- */

static void multiply_points(const winograd *w, const expr *first, const expr *end)
{
    const product *s = &w->s;
    cpu_kernel *c = s->c;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const expr *points = ir_size(l->g, w->points),
               *point = cpu_for_range(c, ir_size(l->g, 0), points, points);
    const expr *panel = cpu_for_range(c, first, end, s->panels),
               *in_bundle = expr_sub(p, panel, first);

    register_tile t = tile_of(s);
    index_range rows = strips_rows_of(&w->share, panel);
    t.entries = lower_address(l, w->table, rows.first, KIR_POINTER_BYTES);
    t.runs = 1;
    t.length = ir_size(l->g, w->depth);
    t.skip = expr_scale(p, point, w->input_pitch);
    t.sums = lower_address(l, w->sums, expr_add(p, expr_scale(p, in_bundle, w->points), point),
                           w->sum_pitch * (int64_t)sizeof(float));
    t.sums = lower_address(l, t.sums, rows.first, product_row_bytes(s));

    /* Next comes the next panel, or the bundle's first at the next point, or the next bundle. */
    int64_t bytes = w->depth * product_row_bytes(s);
    const expr *wrapped = expr_if_zero(p, expr_offset(p, point, 1 - w->points), ir_size(l->g, 1),
                                       expr_offset(p, expr_scale(p, in_bundle, -w->points), 1));
    const expr *ahead =
        expr_if_zero(p, expr_offset(p, expr_sub(p, end, panel), -1), wrapped, points);
    const expr *number = expr_add(p, expr_mul(p, w->group, s->panels), panel);
    t.panels[0] = lower_address(l, lower_buffer(l, l->group->transformed_weights),
                                expr_add(p, expr_scale(p, number, w->points), point), bytes);
    t.upcoming = lower_address(l, t.panels[0], ahead, bytes);
    t.fetching_rows = expr_sub(p, w->share.rows.end, w->share.rows.first);
    const expr *count = expr_max(p, expr_sub(p, rows.end, rows.first), ir_size(l->g, 0));
    tile_multiply_rows(t, w->heights, count, true, NULL, NULL);
    kir_end(&l->k);
    kir_end(&l->k);
}

static const expr *patch_number(const winograd *w, const expr *row)
{
    lowering *l = &w->s.c->l;
    return lower_named(l, expr_add(l->g->exprs, w->share.first_row, row), w->share.grid.rows);
}

/* Rows past the end repeat the last, and are never stored. */
static void gather_block(const winograd *w)
{
    cpu_kernel *c = w->s.c;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const block_share *share = &w->share;
    const expr *zero = ir_size(l->g, 0), *most = share->grid.block_rows;
    int64_t patch_bytes = w->depth * (int64_t)sizeof(float);
    const expr *i = cpu_for_range(c, zero, most, most),
               *last = expr_offset(p, share->row_count, -1);
    kir_value patch = lower_address(l, w->inputs, expr_min(p, i, last), patch_bytes);
    kir_store(&l->k, lower_address(l, w->table, i, KIR_POINTER_BYTES), patch, KIR_NO_VALUE);
    kir_end(&l->k);

    const expr *skipped = expr_max(p, expr_sub(p, share->gap.end, share->gap.first), zero);
    i = cpu_for_range(c, share->rows.first, expr_sub(p, share->rows.end, skipped), most);
    i = expr_add(p, i, expr_if_negative(p, expr_sub(p, i, share->gap.first), zero, skipped));
    const expr *number = patch_number(w, i);
    gather_patch(w, number, lower_address(l, w->inputs, i, patch_bytes));
    kir_end(&l->k);
}

static void finish_bundle(const winograd *w, const expr *first, const expr *end)
{
    cpu_kernel *c = w->s.c;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const block_share *share = &w->share;
    const expr *i = cpu_for_range(c, share->rows.first, share->rows.end, share->grid.block_rows);
    const expr *number = patch_number(w, i), *panel = cpu_for_range(c, first, end, w->s.panels);
    index_range rows = strips_rows_of(share, panel);
    kir_value row = lower_index(l, i);
    kir_value has_begun = kir_binary(&l->k, IR_LE, lower_index(l, rows.first), row);
    kir_if(&l->k,
           kir_both(&l->k, has_begun, kir_binary(&l->k, IR_LT, row, lower_index(l, rows.end))));
    const expr *offset =
        expr_add(p, expr_scale(p, expr_sub(p, panel, first), w->points * w->sum_pitch),
                 expr_scale(p, i, w->s.width));
    finish_patch(w, number, panel, lower_address(l, w->sums, offset, sizeof(float)));
    kir_end(&l->k);
    kir_end(&l->k);
    kir_end(&l->k);
}

/* Sets aside scratch, and returns the most patches that a block may hold. */
static int64_t allocate(winograd *w, const expr *patches)
{
    const product *s = &w->s;
    lowering *l = &s->c->l;
    const int64_t size = sizeof(float), spacing = CPU_CACHE_LINE / size;
    int64_t tall = w->heights.tall,
            fitting = s->c->target->l2_bytes / 2 / (w->points * w->depth * size);
    int64_t most = tall * min_i64(clamp_i64(fitting / tall, FEWEST_TILES, MOST_TILES),
                                  ceil_div(patches->high, tall));

    w->input_pitch = (int64_t)align_up((size_t)(most * w->depth), (size_t)spacing) + spacing;
    w->sum_pitch = most * s->width + spacing;
    w->inputs = lower_scratch(l, ir_size(l->g, w->points * w->input_pitch * size));
    w->sums = lower_scratch(l, ir_size(l->g, w->bundle * w->points * w->sum_pitch * size));
    w->table = lower_scratch(l, ir_size(l->g, most * KIR_POINTER_BYTES));
    int64_t outputs = (int64_t)w->axes[0].outputs * w->axes[1].outputs;
    w->pixels = lower_scratch(l, ir_size(l->g, outputs * product_row_bytes(s)));
    w->entries = lower_scratch(l, ir_size(l->g, s->runs * KIR_POINTER_BYTES));
    w->zeros = s->zeros ? s->zeros : cpu_zeros(s->c, w->channels * size);
    return most;
}

void cpu_schedule_winograd(cpu_kernel *c)
{
    lowering *l = &c->l;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    winograd w = {.s = product_describe(c), .points = 1};
    const ir_node *conv = w.s.anchor;
    w.grid[0] = conv->dims[0];
    w.depth = w.channels = winograd_channels(conv);
    for (int i = 0; i < 2; i++) {
        winograd_axis axis = w.axes[i] = winograd_axis_of(g, conv, i, l->group->winograd_points);
        const expr *span = ir_size(g, axis.outputs * axis.dilation);
        w.grid[i + 1] = expr_scale(p, expr_ceil_div(p, axis.output_size, span), axis.dilation);
        w.points *= axis.points;
        w.depth *= axis.threes;
    }
    w.bundle = clamp_i64(BUNDLE_BYTES / product_row_bytes(&w.s), 1, w.s.panels->value);
    const expr *patches = expr_product(p, w.grid, 3);
    w.heights = tile_heights_for(&w.s, patches);
    int64_t most = allocate(&w, patches);

    const expr *block_rows =
        tile_block_rows(&w.s, w.heights, patches, ir_size(g, most / w.heights.tall));
    /* A call transforms each strip that it touches, so a few panels keep a strip's tiles together.
     * Many would have every thread read all the weights. */
    w.share = strips_begin(&(strip_grid){c, w.heights.tall, patches, block_rows, w.s.panels,
                                         w.s.batches, .has_batches_in_blocks = true,
                                         .goes_across = w.s.panels->value == w.bundle});
    w.group = w.share.batch;
    gather_block(&w);

    kir_value start = lower_index(l, w.share.panels.first);
    kir_value panel = kir_for(&l->k, start, lower_index(l, w.share.panels.end), w.bundle);
    const expr *first = lower_symbol(l, panel, w.s.panels);
    const expr *end = expr_min(p, expr_offset(p, first, w.bundle), w.share.panels.end);
    multiply_points(&w, first, end);
    finish_bundle(&w, first, end);
    kir_end(&l->k);
    strips_end(&w.share);
}
