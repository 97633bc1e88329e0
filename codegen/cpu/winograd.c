/* 3x3 convolution by Winograd's method, as passes/winograd.h describes it.
 *
 * A block of patches is transformed into scratch, multiplied there at each point, and
 * transformed back on its way to the epilogue. The transforms mix neighbouring pixels, so a patch
 * whose result is not finite is computed again directly: NaN and infinity reach only the outputs
 * whose taps see them. */
#include "passes/winograd.h"

#include "codegen/cpu/tile.h"

enum {
    BUNDLE_BYTES = 256, /* across the panels that pass while one point's inputs are in L1 */
    FEWEST_TILES = 3,
    MOST_TILES = 8,
};

typedef struct {
    product s;
    int in, out; /* the sides of a patch */
    int64_t points;
    const expr *group;
    const expr *grid[3]; /* the patches: batch, down and across */
    int64_t channels, bundle;
    tile_heights heights;
    /* inputs[point][patch][channel] and sums[panel][point][patch][column], a cache line apart from
     * one point to the next so that they fall in different cache sets. */
    kir_value inputs, sums;
    int64_t input_pitch, sum_pitch;
    kir_value table, zeros, pixels, entries;
} winograd;

/* ---- One axis of each transform ----------------------------------------------------------- */

static kir_value add_scaled(kir_builder *k, kir_value base, double factor, kir_value x)
{
    return kir_fma(k, kir_number(k, kir_type_of(k, x), factor), x, base);
}

/* Point p takes the coefficients of the polynomial whose roots are the other finite points. */
static void transform_input(kir_builder *k, const kir_value *d, kir_value *out)
{
    const double a = WINOGRAD_NEAR, b = WINOGRAD_FAR;
    for (int end = 0; end < 2; end++)
        out[end ? WINOGRAD_LARGE - 1 : 0] = add_scaled(
            k, add_scaled(k, d[4 + end], -(a * a + b * b), d[2 + end]), a * a * b * b, d[end]);
    for (int pair = 0; pair < 2; pair++) {
        double own = pair ? b : a, other = pair ? a : b;
        kir_value even = add_scaled(k, d[4], -other * other, d[2]);
        kir_value odd = add_scaled(k, d[3], -other * other, d[1]);
        out[1 + 2 * pair] = add_scaled(k, even, own, odd);
        out[2 + 2 * pair] = add_scaled(k, even, -own, odd);
    }
}

/* Output i is the sum of each point's product times the point to the power i. */
static void transform_output(kir_builder *k, const kir_value *m, kir_value *out)
{
    const double a = WINOGRAD_NEAR, b = WINOGRAD_FAR;
    kir_value near_even = kir_binary(k, IR_ADD, m[1], m[2]),
              near_odd = kir_binary(k, IR_SUB, m[1], m[2]);
    kir_value far_even = kir_binary(k, IR_ADD, m[3], m[4]),
              far_odd = kir_binary(k, IR_SUB, m[3], m[4]);
    out[0] = kir_binary(k, IR_ADD, kir_binary(k, IR_ADD, m[0], near_even), far_even);
    out[1] = add_scaled(k, kir_with(k, IR_MUL, near_odd, a), b, far_odd);
    out[2] = add_scaled(k, kir_with(k, IR_MUL, near_even, a * a), b * b, far_even);
    out[3] = add_scaled(k, add_scaled(k, m[5], a * a * a, near_odd), b * b * b, far_odd);
}

static void transform_small_input(kir_builder *k, const kir_value *d, kir_value *out)
{
    out[0] = kir_binary(k, IR_SUB, d[2], d[0]);
    out[1] = kir_binary(k, IR_ADD, d[2], d[1]);
    out[2] = kir_binary(k, IR_SUB, d[2], d[1]);
    out[3] = kir_binary(k, IR_SUB, d[3], d[1]);
}

static void transform_small_output(kir_builder *k, const kir_value *m, kir_value *out)
{
    out[0] = kir_binary(k, IR_ADD, m[0], kir_binary(k, IR_ADD, m[1], m[2]));
    out[1] = kir_binary(k, IR_ADD, m[3], kir_binary(k, IR_SUB, m[1], m[2]));
}

/* One line of a patch: where its vectors are, and where its results go. */
typedef struct {
    const winograd *w;
    kir_value from[WINOGRAD_LARGE], to[WINOGRAD_LARGE];
    bool is_output;
    kir_value poison; /* a variable that becomes NaN if a result is not finite; optional */
} line;

static void transform_vectors(cpu_kernel *c, const expr *channel, void *context)
{
    const line *at = context;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const winograd *w = at->w;
    kir_value given[WINOGRAD_LARGE] = {0}, results[WINOGRAD_LARGE] = {0};
    for (int i = 0; i < w->in; i++)
        given[i] = lower_load(l, WEIR_F32, at->from[i], channel, false);
    if (w->in == WINOGRAD_SMALL)
        (at->is_output ? transform_small_output : transform_small_input)(k, given, results);
    else
        (at->is_output ? transform_output : transform_input)(k, given, results);
    for (int i = 0; i < (at->is_output ? w->out : w->in); i++) {
        lower_store(l, WEIR_F32, at->to[i], channel, results[i]);
        if (at->poison)
            kir_set(k, at->poison, add_scaled(k, kir_get(k, at->poison), 0, results[i]));
    }
}

/* Opens a loop over `count` lines of a patch, `pitch` floats between points, and points `at` to the
 * line in place: a column if `step` is a side, and a row if it is 1. */
static const expr *for_lines(cpu_kernel *c, kir_value patch, int64_t pitch, int64_t count,
                             int64_t step, line *at)
{
    const expr *extent = ir_size(c->l.g, count),
               *i = cpu_for_range(c, ir_size(c->l.g, 0), extent, extent);
    int64_t point_bytes = pitch * (int64_t)sizeof(float);
    kir_value start = lower_address(&c->l, patch, i, at->w->in / step * point_bytes);
    for (int j = 0; j < at->w->in; j++)
        at->from[j] = at->to[j] = kir_offset(&c->l.k, start, j * step * point_bytes);
    return i;
}

static void end_lines(const winograd *w, int64_t length, line *at)
{
    cpu_vector_loop(w->s.c, ir_size(w->s.c->l.g, length), w->s.vector.lanes, transform_vectors, at);
    kir_end(&w->s.c->l.k);
}

/* ---- One patch ---------------------------------------------------------------------------- */

static void gather_patch(const winograd *w, const expr *number, kir_value patch)
{
    cpu_kernel *c = w->s.c;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const ir_node *x = w->s.anchor->inputs[0];
    const ir_conv_axis *slides = w->s.anchor->product.axes;
    const expr *corner[3];
    lower_split_index(&c->l, number, w->grid, 3, corner);

    line at = {.w = w};
    const expr *across = for_lines(c, patch, w->input_pitch, w->in, w->in, &at);
    const expr *pixel[4] = {corner[0], NULL, NULL, expr_scale(p, w->group, w->channels)};
    pixel[2] = expr_add(p, expr_scale(p, corner[2], w->out), expr_sub(p, across, slides[1].low));
    for (int down = 0; down < w->in; down++) {
        pixel[1] =
            expr_sub(p, expr_offset(p, expr_scale(p, corner[1], w->out), down), slides[0].low);
        kir_value inside = lower_within(l, pixel[1], x->dims[1]);
        inside = kir_both(&l->k, inside, lower_within(l, pixel[2], x->dims[2]));
        kir_value address = lower_address(l, lower_buffer(l, ir_storage(x)),
                                          ir_position_at(l->g, x, pixel).flat, sizeof(float));
        at.from[down] = inside ? kir_select(&l->k, inside, address, w->zeros) : address;
    }
    end_lines(w, w->channels, &at);

    for_lines(c, patch, w->input_pitch, w->in, 1, &at);
    end_lines(w, w->channels, &at);
}

/* Leaves the results in w->pixels, and returns whether any is not finite. */
static kir_value untransform_patch(const winograd *w, kir_value patch)
{
    cpu_kernel *c = w->s.c;
    kir_builder *k = &c->l.k;
    int64_t row_bytes = product_row_bytes(&w->s);
    line at = {.w = w, .is_output = true};
    for_lines(c, patch, w->sum_pitch, w->in, w->in, &at);
    end_lines(w, w->s.width, &at);

    at.poison = kir_variable(k, kir_bits(k, w->s.vector, 0));
    const expr *down = for_lines(c, patch, w->sum_pitch, w->out, 1, &at);
    for (int i = 0; i < w->out; i++)
        at.to[i] =
            kir_offset(k, lower_address(&c->l, w->pixels, down, w->out * row_bytes), i * row_bytes);
    end_lines(w, w->s.width, &at);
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

    const expr *corner[3], *zero = ir_size(l->g, 0), *side = ir_size(l->g, w->out), *within = zero;
    lower_split_index(&c->l, number, w->grid, 3, corner);
    const expr *row = corner[0];
    for (int axis = 1; axis <= 2; axis++) {
        const expr *size = s->anchor->dims[axis], *first = expr_scale(p, corner[axis], w->out);
        const expr *i = cpu_for_range(c, zero, expr_min(p, side, expr_sub(p, size, first)), side);
        row = expr_add(p, expr_mul(p, row, size), expr_add(p, first, i));
        within = expr_add(p, expr_scale(p, within, w->out), i);
    }
    row = lower_named(&c->l, row, s->m);

    register_tile t = tile_of(s);
    t.entries = w->entries;
    t.sums = lower_address(l, w->pixels, within, product_row_bytes(s));
    kir_if(k, is_poisoned);
    t.panels[0] = product_packed_panel(s, w->group, panel);
    product_locate_row(s, w->group, row, t.entries);
    tile_multiply(&t);
    kir_end(k);

    product_finish_row(s, w->group, row, panel, t.sums);
    kir_end(k);
    kir_end(k);
}

/* ---- One block ---------------------------------------------------------------------------- */

static void multiply_points(const winograd *w, const expr *rows, const expr *first, const expr *end)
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
    t.entries = w->table;
    t.runs = 1;
    t.length = ir_size(l->g, w->channels);
    t.skip = expr_scale(p, point, w->input_pitch);
    t.sums = lower_address(l, w->sums, expr_add(p, expr_scale(p, in_bundle, w->points), point),
                           w->sum_pitch * (int64_t)sizeof(float));

    /* Next comes the next panel, or the bundle's first at the next point, or the next bundle. */
    int64_t bytes = w->channels * product_row_bytes(s);
    const expr *wrapped = expr_if_zero(p, expr_offset(p, point, 1 - w->points), ir_size(l->g, 1),
                                       expr_offset(p, expr_scale(p, in_bundle, -w->points), 1));
    const expr *ahead =
        expr_if_zero(p, expr_offset(p, expr_sub(p, end, panel), -1), wrapped, points);
    const expr *number = expr_add(p, expr_mul(p, w->group, s->panels), panel);
    t.panels[0] = lower_address(l, lower_buffer(l, l->group->transformed_weights),
                                expr_add(p, expr_scale(p, number, w->points), point), bytes);
    t.upcoming = lower_address(l, t.panels[0], ahead, bytes);
    tile_multiply_rows(t, w->heights, rows, true, NULL, NULL);
    kir_end(&l->k);
    kir_end(&l->k);
}

static void finish_bundle(const winograd *w, const expr *first_patch, const expr *rows,
                          const expr *first, const expr *end)
{
    cpu_kernel *c = w->s.c;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const expr *i = cpu_for_range(c, ir_size(l->g, 0), rows, rows);
    const expr *number =
        lower_named(&c->l, expr_add(p, first_patch, i), expr_product(p, w->grid, 3));
    const expr *panel = cpu_for_range(c, first, end, w->s.panels);
    const expr *offset =
        expr_add(p, expr_scale(p, expr_sub(p, panel, first), w->points * w->sum_pitch),
                 expr_scale(p, i, w->s.width));
    finish_patch(w, number, panel, lower_address(l, w->sums, offset, sizeof(float)));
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
            fitting = s->c->target->l2_bytes / 2 / (w->points * w->channels * size);
    int64_t most = tall * min_i64(clamp_i64(fitting / tall, FEWEST_TILES, MOST_TILES),
                                  ceil_div(patches->high, tall));

    w->input_pitch = (int64_t)align_up((size_t)(most * w->channels), (size_t)spacing) + spacing;
    w->sum_pitch = most * s->width + spacing;
    w->inputs = lower_scratch(l, ir_size(l->g, w->points * w->input_pitch * size));
    w->sums = lower_scratch(l, ir_size(l->g, w->bundle * w->points * w->sum_pitch * size));
    w->table = lower_scratch(l, ir_size(l->g, most * KIR_POINTER_BYTES));
    w->pixels = lower_scratch(l, ir_size(l->g, (int64_t)w->out * w->out * product_row_bytes(s)));
    w->entries = lower_scratch(l, ir_size(l->g, s->runs * KIR_POINTER_BYTES));
    w->zeros = s->zeros ? s->zeros : cpu_zeros(s->c, w->channels * size);
    return most;
}

void cpu_schedule_winograd(cpu_kernel *c)
{
    lowering *l = &c->l;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    winograd w = {.s = product_describe(c), .in = winograd_side(l->group)};
    w.out = w.in - 2;
    w.points = (int64_t)w.in * w.in;
    const ir_node *conv = w.s.anchor;
    const expr *side = ir_size(g, w.out), *zero = ir_size(g, 0);
    w.grid[0] = conv->dims[0];
    w.grid[1] = expr_ceil_div(p, conv->dims[1], side);
    w.grid[2] = expr_ceil_div(p, conv->dims[2], side);
    w.channels = winograd_channels(conv);
    w.bundle = clamp_i64(BUNDLE_BYTES / product_row_bytes(&w.s), 1, w.s.panels->value);
    const expr *patches = expr_product(p, w.grid, 3);
    w.heights = tile_heights_for(&w.s, patches);
    int64_t most = allocate(&w, patches);

    const expr *block_rows =
        tile_block_rows(&w.s, w.heights, patches, ir_size(g, most / w.heights.tall));
    const expr *blocks = expr_ceil_div(p, patches, block_rows), *first, *end;
    const expr *bundles = ir_size(g, ceil_div(w.s.panels->value, w.bundle));
    const expr *dims[] = {blocks, w.s.batches}, *all_blocks = expr_product(p, dims, 2), *indices[2];
    lower_split_index(l, cpu_for_tile_rows(c, all_blocks, bundles, &first, &end), dims, 2, indices);
    w.group = indices[1];
    const expr *first_patch = lower_named(l, expr_mul(p, indices[0], block_rows), patches);
    const expr *rows = expr_min(p, block_rows, expr_sub(p, patches, first_patch));

    /* Rows past the end repeat the last, and are never stored. */
    int64_t patch_bytes = w.channels * (int64_t)sizeof(float);
    const expr *i = cpu_for_range(c, zero, block_rows, block_rows);
    kir_value patch =
        lower_address(l, w.inputs, expr_min(p, i, expr_offset(p, rows, -1)), patch_bytes);
    kir_store(&l->k, lower_address(l, w.table, i, KIR_POINTER_BYTES), patch, KIR_NO_VALUE);
    kir_end(&l->k);
    i = cpu_for_range(c, zero, rows, block_rows);
    const expr *number = lower_named(&c->l, expr_add(p, first_patch, i), patches);
    gather_patch(&w, number, lower_address(l, w.inputs, i, patch_bytes));
    kir_end(&l->k);

    const expr *first_panel = expr_scale(p, cpu_for_range(c, first, end, bundles), w.bundle);
    const expr *end_panel = expr_min(p, expr_offset(p, first_panel, w.bundle), w.s.panels);
    multiply_points(&w, rows, first_panel, end_panel);
    finish_bundle(&w, first_patch, rows, first_panel, end_panel);
    kir_end(&l->k);
    kir_end(&l->k);
    l->task.tile_count = expr_mul(p, all_blocks, bundles);
}
