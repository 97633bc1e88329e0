/* Depthwise convolution: channels in the lanes, and a few neighbouring pixels sharing their loads.
 * Groups narrower than a vector go the same way, each channel of a group in turn being spread over
 * that group's lanes.
 *
 * A line of the output, along the last spatial axis, is taken in blocks of pixels. A block at
 * either end reads zeros where it meets the padding. A tile is some channels of one line, or in a
 * 1-D convolution, which has few lines, of one block. */
#include "codegen/cpu/dots.h"
#include "codegen/cpu/taps.h"

enum {
    ENTRY_BYTES = 2 * KIR_POINTER_BYTES, /* the addresses of one input line and of its weights */
    MIN_BLOCK = 4,
    MAX_BLOCK = 8,
    TILE_CHANNELS = 64,
};

typedef struct {
    const ir_node *conv;
    const ir_conv_axis *slide; /* along the line */
    int64_t channels, element_bytes;
    int group_size;
    const expr *pixel[WEIR_MAX_RANK]; /* the line's first */
    kir_value table, line_count;      /* the input lines that are not padding; a variable */
    const expr *column;               /* the first pixel being computed */
    int block;                        /* how many are */
    kir_value zeros;                  /* one pixel of them */
    kir_value is_inner;               /* whether the block's taps are all inside the line */
    bool has_inner, has_ends;         /* whether that may be true, and false */
} depthwise;

static void list_line(cpu_kernel *c, const conv_tap *tap, void *context)
{
    const depthwise *d = context;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    kir_value x = lower_buffer(l, ir_storage(d->conv->inputs[0]));
    kir_value weights = lower_buffer(l, ir_storage(d->conv->inputs[1]));
    kir_value count = kir_get(k, d->line_count),
              entry = kir_advance(k, d->table, count, ENTRY_BYTES);
    int64_t input_bytes = (int64_t)dtype_size(d->conv->inputs[0]->dtype);
    int64_t weight_bytes = d->slide->taps * d->group_size * d->channels *
                           (int64_t)dtype_size(d->conv->inputs[1]->dtype);
    kir_store(k, entry, kir_advance(k, x, lower_index(l, tap->offset), input_bytes), KIR_NO_VALUE);
    kir_value line = kir_advance(k, weights, lower_index(l, tap->number), weight_bytes);
    kir_store(k, kir_offset(k, entry, KIR_POINTER_BYTES), line, KIR_NO_VALUE);

    /* A line in the padding is written over by the next. */
    kir_value added = tap->is_inside ? kir_convert(k, tap->is_inside, WEIR_I64) : kir_i64(k, 1);
    kir_set(k, d->line_count, kir_binary(k, IR_ADD, count, added));
}

static kir_value load_channels(lowering *l, const depthwise *d, int operand, kir_value memory,
                               const expr *pixel, const expr *channel)
{
    const expr *offset =
        expr_add(l->g->exprs, expr_scale(l->g->exprs, pixel, d->channels), channel);
    /* Widened with zeros, a weight cancels the upper half of its lane in a dot product. */
    weir_dtype dtype =
        d->conv->product.widens && operand ? WEIR_U16 : d->conv->inputs[operand]->dtype;
    kir_value loaded = lower_load(l, dtype, memory, offset, true);
    return d->conv->product.widens ? kir_convert(&l->k, loaded, WEIR_I32) : loaded;
}

static kir_value load_pixel(lowering *l, const depthwise *d, kir_value line, const expr *column,
                            const expr *channel, bool may_be_padding)
{
    const ir_node *x = d->conv->inputs[0];
    kir_value inside =
        may_be_padding ? lower_within(l, column, x->dims[x->rank - 2]) : KIR_NO_VALUE;
    if (!inside)
        return load_channels(l, d, 0, line, column, channel);
    kir_value pixel = lower_address(l, line, column, d->channels * (int64_t)dtype_size(x->dtype));
    return load_channels(l, d, 0, kir_select(&l->k, inside, pixel, d->zeros), ir_size(l->g, 0),
                         channel);
}

static kir_value spread_over_groups(kir_builder *k, const depthwise *d, kir_value x, int member)
{
    if (d->group_size == 1)
        return x;
    int sources[KIR_MOST_PERMUTED];
    for (int lane = 0; lane < KIR_MOST_PERMUTED; lane++)
        sources[lane] = lane / d->group_size * d->group_size + member;
    return kir_permute(k, x, sources);
}

/* Goes by input pixel, so that each is loaded once and only the weights stay in registers. */
static void add_line(lowering *l, const depthwise *d, const kir_value pointers[2], int member,
                     const expr *channel, const kir_value *sums, bool is_at_end)
{
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    const ir_conv_axis *slide = d->slide;
    const expr *first = expr_sub(p, expr_scale(p, d->column, slide->stride), slide->low);

    int64_t next_tap[MAX_BLOCK] = {0};
    for (int64_t left = d->block * slide->taps; left > 0; left--) {
        int i = -1;
        int64_t step = INT64_MAX;
        for (int other = 0; other < d->block; other++) {
            int64_t other_step = other * slide->stride + next_tap[other] * slide->dilation;
            if (next_tap[other] < slide->taps && other_step < step) {
                i = other;
                step = other_step;
            }
        }
        const expr *row = ir_size(l->g, next_tap[i]++ * d->group_size + member);
        kir_value weight = load_channels(l, d, 1, pointers[1], row, channel);
        kir_value x =
            load_pixel(l, d, pointers[0], expr_offset(p, first, step), channel, is_at_end);
        x = spread_over_groups(k, d, x, member);
        kir_set(k, sums[i], cpu_multiply_add(k, d->conv, x, weight, kir_get(k, sums[i])));
    }
}

static void add_lines(lowering *l, const depthwise *d, const expr *channel, const kir_value *sums,
                      bool is_at_end)
{
    kir_builder *k = &l->k;
    kir_value zero = kir_i64(k, 0), line = kir_for(k, zero, kir_get(k, d->line_count), 1);
    kir_value entry = kir_advance(k, d->table, line, ENTRY_BYTES);
    kir_value pointers[2] = {kir_load_pointer(k, entry)};
    pointers[1] = kir_load_pointer(k, kir_offset(k, entry, KIR_POINTER_BYTES));
    for (int member = 0; member < d->group_size; member++)
        add_line(l, d, pointers, member, channel, sums, is_at_end);
    kir_end(k);
}

static void compute_pixels(cpu_kernel *c, const expr *channel, void *context)
{
    const depthwise *d = context;
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const ir_graph *g = l->g;
    const ir_node *conv = d->conv;

    kir_value sums[MAX_BLOCK] = {0};
    for (int i = 0; i < d->block; i++)
        sums[i] = kir_variable(k, kir_bits(k, kir_vector(conv->dtype, l->lanes.count), 0));
    bool has_both = d->has_inner && d->has_ends;
    if (has_both)
        kir_if(k, d->is_inner);
    add_lines(l, d, channel, sums, !d->has_inner);
    if (has_both) {
        kir_else(k);
        add_lines(l, d, channel, sums, true);
        kir_end(k);
    }

    depthwise here = *d;
    here.pixel[conv->rank - 1] = channel;
    for (int i = 0; i < d->block; i++) {
        const expr *column = expr_offset(g->exprs, d->column, i),
                   *length = conv->dims[conv->rank - 2];
        kir_value exists = length->low < d->block ? lower_within(l, column, length) : KIR_NO_VALUE;
        if (exists)
            kir_if(k, exists);
        here.pixel[conv->rank - 2] = exists ? lower_named(l, column, length) : column;
        lower_pin(l, conv, kir_get(k, sums[i]));
        ir_position at =
            ir_position_from_flat(g, l->group->value, ir_position_at(g, conv, here.pixel).flat);
        lower_result_at(l, &at);
        if (exists)
            kir_end(k);
    }
}

/* The block that covers `count` pixels with the least work, the last block overlapping. */
static int choose_block(const cpu_kernel *c, const depthwise *d, const expr *count)
{
    /* With groups, the pixels that a block reads stay in registers too. */
    int64_t each = d->group_size == 1 ? 1 : 1 + d->slide->stride;
    int64_t room =
        clamp_i64((c->target->vector_registers - d->slide->taps - 2) / each, MIN_BLOCK, MAX_BLOCK);
    if (count->high <= room || !expr_is_constant(count))
        return (int)clamp_i64(count->high, 1, room);
    int64_t best = MIN_BLOCK;
    for (int64_t block = MIN_BLOCK; block <= room; block++)
        if (ceil_div(count->value, block) * (block + 1) <=
            ceil_div(count->value, best) * (best + 1))
            best = block;
    return (int)best;
}

/* Opens the loop over the blocks that cover these pixels of the line. */
static void for_blocks(cpu_kernel *c, depthwise *d, index_range pixels)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    const ir_conv_axis *slide = d->slide;
    int axis = d->conv->rank - 2;
    const expr *length = d->conv->dims[axis], *zero = ir_size(l->g, 0);
    const expr *last = expr_max(p, expr_offset(p, length, -d->block), zero);
    kir_value start = lower_index(l, pixels.first);
    kir_value first = kir_for(k, start, lower_index(l, pixels.end), d->block);
    first = kir_binary(k, IR_MIN, first, lower_index(l, last));
    d->column = lower_symbol(l, first, expr_offset(p, last, 1));

    /* An inner block starts at one of this many input pixels. */
    int64_t span = (d->block - 1) * slide->stride + (slide->taps - 1) * slide->dilation;
    const expr *starts = expr_max(p, expr_offset(p, d->conv->inputs[0]->dims[axis], -span), zero);
    d->is_inner =
        lower_within(l, expr_sub(p, expr_scale(p, d->column, slide->stride), slide->low), starts);
    d->has_ends = d->is_inner;
    d->has_inner = !d->has_ends || length->high > 2 * (int64_t)d->block;
}

void cpu_schedule_depthwise(cpu_kernel *c)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    const ir_node *conv = l->group->anchor;
    int line_axis = conv->rank - 2;
    const ir_conv_axis *slide = &conv->product.axes[line_axis - 1];
    depthwise d = {.conv = conv,
                   .slide = slide,
                   .channels = conv->dims[conv->rank - 1]->value,
                   .element_bytes = (int64_t)dtype_size(conv->dtype)};
    d.group_size = (int)(d.channels / conv->product.groups);
    k->kernel.keeps_sizes = true; /* the distance between pixels is part of every address */
    d.table = lower_scratch(l, ir_size(g, cpu_tap_count(conv, line_axis - 1) * ENTRY_BYTES));

    int lanes = c->target->vector_bytes / (int)max_i64(d.element_bytes, sizeof(float));
    int64_t chunk_vectors = ceil_div(TILE_CHANNELS, lanes);
    const expr *channels = ir_size(g, d.channels), *length = conv->dims[line_axis];
    const expr *dims[WEIR_MAX_RANK], *chunk_count = ir_size(g, ceil_div(d.channels, TILE_CHANNELS));
    for (int axis = 0; axis < line_axis; axis++)
        dims[axis] = conv->dims[axis];
    d.block = choose_block(c, &d, length);
    d.zeros = cpu_zeros(c, d.channels * (int64_t)dtype_size(conv->inputs[0]->dtype));

    /* The last block may overlap the one before, so those two are one tile. */
    bool is_lone = line_axis == 1;
    const expr *blocks = expr_max(p, expr_div(p, length, ir_size(g, d.block)), ir_size(g, 1));
    const expr *span = is_lone ? blocks : chunk_count;
    dims[line_axis] = is_lone ? chunk_count : ir_size(g, 1);
    const expr *spans = expr_product(p, dims, line_axis + 1);
    index_range tiles = cpu_tile_range(c, expr_mul(p, spans, span));
    lower_split_index(l, cpu_for_spans(c, &tiles, spans, span), dims, line_axis + 1, d.pixel);
    index_range chunks = tiles, pixels = {ir_size(g, 0), length};
    if (is_lone) {
        chunks = (index_range){d.pixel[line_axis], expr_offset(p, d.pixel[line_axis], 1)};
        pixels.first = expr_scale(p, tiles.first, d.block);
        pixels.end = expr_if_zero(p, expr_sub(p, tiles.end, blocks), length,
                                  expr_scale(p, tiles.end, d.block));
    }
    d.line_count = kir_variable(k, kir_i64(k, 0));
    cpu_for_each_tap(c, conv, d.pixel, line_axis - 1, list_line, &d);

    for_blocks(c, &d, pixels);
    cpu_vector_chunks(c, channels, lanes, chunks, chunk_vectors, compute_pixels, &d);
    kir_end(k);
    kir_end(k);
}
