/* Depthwise convolution: channels in the lanes, and a few neighbouring pixels sharing their loads.
 *
 * A tile is one line of the output along the last spatial axis. Pixels whose taps are all inside
 * the line go in blocks, and the few at its ends go one by one, testing each tap. */
#include "codegen/cpu/dots.h"
#include "codegen/cpu/taps.h"

enum {
    ENTRY_BYTES = 2 * KIR_POINTER_BYTES, /* the addresses of one input line and of its weights */
    MIN_BLOCK = 4,
    MAX_BLOCK = 8,
    LONE_LINE_CHANNELS = 64, /* a 1-D convolution has few lines, so its tiles split the channels */
};

typedef struct {
    const ir_node *conv;
    const ir_conv_axis *slide; /* along the line */
    int64_t channels, element_bytes;
    const expr *pixel[WEIR_MAX_RANK]; /* the line's first */
    kir_value table, line_count;      /* the input lines that are not padding; a variable */
    const expr *column;               /* the first pixel being computed */
    int block;                        /* how many are */
    bool tests_taps;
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
    int64_t weight_bytes =
        d->slide->taps * d->channels * (int64_t)dtype_size(d->conv->inputs[1]->dtype);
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

/* Goes by input pixel, so that each is loaded once and only the weights stay in registers. */
static void add_line(lowering *l, const depthwise *d, kir_value entry, const expr *channel,
                     const kir_value *sums)
{
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    const ir_conv_axis *slide = d->slide;
    kir_value line = kir_load_pointer(k, entry);
    kir_value weights = kir_load_pointer(k, kir_offset(k, entry, KIR_POINTER_BYTES));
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
        const expr *column = expr_offset(p, first, step);
        kir_value inside =
            d->tests_taps ? lower_within(l, column, d->conv->inputs[0]->dims[d->conv->rank - 2])
                          : KIR_NO_VALUE;
        if (inside)
            kir_if(k, inside);
        kir_value weight = load_channels(l, d, 1, weights, ir_size(l->g, next_tap[i]++), channel);
        kir_value x = load_channels(l, d, 0, line, column, channel);
        kir_set(k, sums[i], cpu_multiply_add(k, d->conv, x, weight, kir_get(k, sums[i])));
        if (inside)
            kir_end(k);
    }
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
    kir_value zero = kir_i64(k, 0), line = kir_for(k, zero, kir_get(k, d->line_count), 1);
    add_line(l, d, kir_advance(k, d->table, line, ENTRY_BYTES), channel, sums);
    kir_end(k);

    depthwise here = *d;
    here.pixel[conv->rank - 1] = channel;
    for (int i = 0; i < d->block; i++) {
        here.pixel[conv->rank - 2] = expr_offset(g->exprs, d->column, i);
        lower_pin(l, conv, kir_get(k, sums[i]));
        ir_position at =
            ir_position_from_flat(g, l->group->value, ir_position_at(g, conv, here.pixel).flat);
        lower_result_at(l, &at);
    }
}

/* The block that covers `count` pixels with the least work, the last block overlapping. */
static int choose_block(const cpu_kernel *c, const ir_conv_axis *slide, const expr *count)
{
    if (!expr_is_constant(count) || count->value < MIN_BLOCK)
        return expr_is_constant(count) ? (int)max_i64(count->value, 1) : MIN_BLOCK;
    int64_t room = clamp_i64(c->target->vector_registers - slide->taps - 2, MIN_BLOCK, MAX_BLOCK);
    int64_t best = MIN_BLOCK;
    for (int64_t block = MIN_BLOCK; block <= min_i64(room, count->value); block++)
        if (ceil_div(count->value, block) * (block + 1) <=
            ceil_div(count->value, best) * (best + 1))
            best = block;
    return (int)best;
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
                   .channels = conv->product.groups,
                   .element_bytes = (int64_t)dtype_size(conv->dtype)};
    k->kernel.keeps_sizes = true; /* the distance between pixels is part of every address */
    d.table = lower_scratch(l, ir_size(g, cpu_tap_count(conv, line_axis - 1) * ENTRY_BYTES));

    int lanes = c->target->vector_bytes / (int)max_i64(d.element_bytes, sizeof(float));
    int64_t chunk_vectors = ceil_div(line_axis == 1 ? LONE_LINE_CHANNELS : d.channels, lanes);
    const expr *channels = ir_size(g, d.channels), *zero = ir_size(g, 0), *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < line_axis; axis++)
        dims[axis] = conv->dims[axis];
    dims[line_axis] = ir_size(g, ceil_div(d.channels, chunk_vectors * lanes));
    lower_split_index(&c->l, cpu_for_tiles(c, expr_product(p, dims, line_axis + 1)), dims,
                      line_axis + 1, d.pixel);
    const expr *chunk = d.pixel[line_axis];
    d.line_count = kir_variable(k, kir_i64(k, 0));
    cpu_for_each_tap(c, conv, d.pixel, line_axis - 1, list_line, &d);

    /* The `inner` pixels from `start` on have every tap inside. */
    const expr *length = conv->dims[line_axis], *stride = ir_size(g, slide->stride);
    const expr *start = expr_ceil_div(p, expr_max(p, slide->low, zero), stride);
    const expr *slack = expr_offset(p, expr_add(p, conv->inputs[0]->dims[line_axis], slide->low),
                                    -((slide->taps - 1) * slide->dilation + 1));
    const expr *inner =
        expr_sub(p, expr_min(p, expr_offset(p, expr_div(p, slack, stride), 1), length), start);
    d.block = choose_block(c, slide, inner);
    const expr *last_block = expr_offset(p, inner, -d.block);
    inner = expr_if_negative(p, last_block, zero, inner);

    kir_value first = kir_i64(k, 0);
    if (!expr_is(inner, 0)) {
        kir_value offset = kir_for(k, first, lower_index(l, inner), d.block);
        offset = kir_binary(k, IR_MIN, offset, lower_index(l, last_block));
        d.column = lower_symbol(l, kir_binary(k, IR_ADD, offset, lower_index(l, start)),
                                expr_max(p, expr_offset(p, length, 1 - d.block), zero));
        cpu_vector_chunk(c, channels, lanes, chunk, chunk_vectors, compute_pixels, &d);
        kir_end(k);
    }

    kir_value edge = kir_for(k, first, lower_index(l, expr_sub(p, length, inner)), 1);
    kir_value is_before = kir_binary(k, IR_LT, edge, lower_index(l, start));
    kir_value skipped = kir_select(k, is_before, first, lower_index(l, inner));
    d.column = lower_symbol(l, kir_binary(k, IR_ADD, edge, skipped), length);
    d.block = 1;
    d.tests_taps = true;
    cpu_vector_chunk(c, channels, lanes, chunk, chunk_vectors, compute_pixels, &d);
    kir_end(k);
    kir_end(k);
}
