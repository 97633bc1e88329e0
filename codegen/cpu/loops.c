/* Scalar loops, vector loops with a masked tail, and nests of them. */
#include "codegen/cpu/loops.h"

#include "passes/estimate.h"

enum { MAX_UNROLLED_TRIPS = 3, MAX_UNROLLED_CODE = 2000, MAX_LANES = 64 };

/* Notes how often the block that has just been opened typically runs. */
static void note_trips(cpu_kernel *c, double trips)
{
    kir_builder *k = &c->l.k;
    kir_value opener = (kir_value)(k->kernel.code.count - 1);
    map_put(k->arena, &c->trips, &opener, sizeof opener, ARENA_COPY(k->arena, double, &trips, 1));
}

kir_value cpu_for(cpu_kernel *c, kir_value first, kir_value end, const expr *trips)
{
    kir_value counter = kir_for(&c->l.k, first, end, 1);
    note_trips(c, (double)estimate_size(c->l.k.arena, trips));
    return counter;
}

const expr *cpu_for_tiles(cpu_kernel *c, const expr *count)
{
    kir_builder *k = &c->l.k;
    c->l.task.tile_count = count;
    kir_value first = kir_argument(k, KIR_FIRST_TILE, 0), end = kir_argument(k, KIR_END_TILE, 0);
    return lower_symbol(&c->l, cpu_for(c, first, end, count), count);
}

const expr *cpu_for_range(cpu_kernel *c, const expr *first, const expr *end, const expr *limit)
{
    lowering *l = &c->l;
    kir_value start = lower_index(l, first);
    return lower_symbol(l, kir_for(&l->k, start, lower_index(l, end), 1), limit);
}

index_range cpu_tile_range(cpu_kernel *c, const expr *count)
{
    lowering *l = &c->l;
    l->task.tile_count = count;
    index_range tiles = {.first = lower_symbol(l, kir_argument(&l->k, KIR_FIRST_TILE, 0), count)};
    tiles.end =
        lower_symbol(l, kir_argument(&l->k, KIR_END_TILE, 0), expr_offset(l->g->exprs, count, 1));
    return tiles;
}

const expr *cpu_for_spans(cpu_kernel *c, index_range *tiles, const expr *count, const expr *size)
{
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const expr *zero = ir_size(l->g, 0);
    if (expr_is(count, 1))
        return cpu_for_range(c, zero, count, count);
    const expr *first = expr_div(p, tiles->first, size);
    const expr *span = cpu_for_range(c, first, expr_ceil_div(p, tiles->end, size), count);
    const expr *before = expr_mul(p, span, size);
    tiles->first = lower_named(l, expr_max(p, expr_sub(p, tiles->first, before), zero), size);
    tiles->end =
        lower_named(l, expr_min(p, expr_sub(p, tiles->end, before), size), expr_offset(p, size, 1));
    return span;
}

kir_value cpu_zeros(cpu_kernel *c, int64_t bytes)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    int step = c->target->vector_bytes;
    const expr *size = ir_size(l->g, (int64_t)align_up((size_t)bytes, (size_t)step));
    kir_value zeros = lower_scratch(l, size), first = kir_i64(k, 0);
    kir_value place = kir_advance(k, zeros, kir_for(k, first, lower_index(l, size), step), 1);
    kir_store(k, place, kir_bits(k, kir_vector(WEIR_I32, step / 4), 0), KIR_NO_VALUE);
    kir_end(k);
    return zeros;
}

void cpu_repeat(cpu_kernel *c, const expr *extent, index_body *body, void *context)
{
    lowering *l = &c->l;
    bool has_room = l->k.kernel.code.count < MAX_UNROLLED_CODE;
    if (expr_is_constant(extent) && extent->value <= (has_room ? MAX_UNROLLED_TRIPS : 1)) {
        for (int64_t i = 0; i < extent->value; i++)
            body(c, ir_size(l->g, i), context);
        return;
    }
    kir_value zero = kir_i64(&l->k, 0);
    body(c, lower_symbol(l, cpu_for(c, zero, lower_index(l, extent), extent), extent), context);
    kir_end(&l->k);
}

/* Several registers at once hide latency, until the body is big enough to run out of them. */
static int registers_at_once(const fusion_group *group)
{
    int work = 0;
    for (size_t i = 0; i < group->members.count; i++)
        work += estimate_instructions(group->members.items[i]);
    return work <= 12 ? 4 : work <= 120 ? 2 : 1;
}

int cpu_lanes_for(const cpu_kernel *c, const expr *extent)
{
    int native = c->target->vector_bytes / (int)sizeof(float);
    int lanes = (int)min_i64((int64_t)native * registers_at_once(c->l.group), MAX_LANES);
    if (c->choice.lanes == LANES_NARROW)
        lanes = native;
    if (!expr_is_constant(extent))
        return (int)min_i64(lanes, max_i64(native, 16));
    while (lanes > native && extent->value % lanes && extent->value < 8 * (int64_t)lanes)
        lanes /= 2;
    while (lanes > 1 && extent->value <= lanes / 2)
        lanes /= 2;
    return lanes;
}

static void run_vector(cpu_kernel *c, const expr *extent, kir_value vector, int lanes, bool partial,
                       index_body *body, void *context)
{
    lane_state outer = c->l.lanes;
    const expr *index = lower_enter_lanes(&c->l, extent, vector, lanes, partial);
    /* Without AVX-512, a masked store takes dozens of cycles, so plain ones do instead. */
    if (partial && expr_is_constant(extent) && c->target->vector_bytes < 64) {
        c->l.lanes.tail.mask = c->l.lanes.mask;
        c->l.lanes.tail.count = (int)(extent->value % lanes);
    }
    body(c, index, context);
    c->l.lanes = outer;
}

/* Vectors [first, end), where `end` is at most the number of vectors, the partial one included. */
static void run_vectors(cpu_kernel *c, const expr *extent, int lanes, const expr *first,
                        const expr *end, const expr *trips, index_body *body, void *context)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    const expr *width = ir_size(l->g, lanes), *whole = expr_div(p, extent, width);
    const expr *whole_end = expr_min(p, end, whole), *count = expr_sub(p, whole_end, first);

    kir_value start = lower_index(l, first);
    if (expr_is(count, 1)) {
        run_vector(c, extent, start, lanes, false, body, context);
    } else if (count->high > 0) {
        kir_value vector = cpu_for(c, start, lower_index(l, whole_end), trips);
        run_vector(c, extent, vector, lanes, false, body, context);
        kir_end(k);
    }

    if (expr_is(expr_mod(p, extent, width), 0))
        return;
    kir_value last = lower_index(l, whole);
    kir_if(k, kir_binary(k, IR_LT, last, lower_index(l, end)));
    note_trips(c, (double)(estimate_size(k->arena, trips) + 1) /
                      (double)(estimate_size(k->arena, whole) + 1));
    run_vector(c, extent, last, lanes, true, body, context);
    kir_end(k);
}

void cpu_vector_loop(cpu_kernel *c, const expr *extent, int lanes, index_body *body, void *context)
{
    const ir_graph *g = c->l.g;
    if (lanes == 1) {
        lane_state outer = c->l.lanes;
        c->l.lanes = (lane_state){.count = 1};
        cpu_repeat(c, extent, body, context);
        c->l.lanes = outer;
        return;
    }
    const expr *width = ir_size(g, lanes);
    run_vectors(c, extent, lanes, ir_size(g, 0), expr_ceil_div(g->exprs, extent, width),
                expr_div(g->exprs, extent, width), body, context);
}

void cpu_vector_chunks(cpu_kernel *c, const expr *extent, int lanes, index_range chunks,
                       int64_t chunk_vectors, index_body *body, void *context)
{
    const ir_graph *g = c->l.g;
    expr_pool *p = g->exprs;
    if (extent->high <= chunk_vectors * lanes) {
        cpu_vector_loop(c, extent, lanes, body, context);
        return;
    }
    const expr *vectors = expr_ceil_div(p, extent, ir_size(g, lanes));
    const expr *first = expr_scale(p, chunks.first, chunk_vectors);
    const expr *end = expr_min(p, expr_scale(p, chunks.end, chunk_vectors), vectors);
    run_vectors(c, extent, lanes, first, end, expr_min(p, ir_size(g, chunk_vectors), vectors), body,
                context);
}

void cpu_vector_chunk(cpu_kernel *c, const expr *extent, int lanes, const expr *chunk,
                      int64_t chunk_vectors, index_body *body, void *context)
{
    index_range chunks = {chunk, expr_offset(c->l.g->exprs, chunk, 1)};
    cpu_vector_chunks(c, extent, lanes, chunks, chunk_vectors, body, context);
}

ir_position cpu_merged_position(const cpu_kernel *c, const ir_node *node, const expr *const *axes,
                                int first_merged, const expr *index)
{
    const ir_graph *g = c->l.g;
    const expr *start[WEIR_MAX_RANK] = {0};
    for (int axis = 0; axis < node->rank; axis++)
        start[axis] = axis < first_merged ? axes[axis] : ir_size(g, 0);
    ir_position at = ir_position_at(g, node, start);
    at.flat = expr_add(g->exprs, at.flat, index);
    ir_unflatten(g, index, node->dims + first_merged, node->rank - first_merged,
                 at.axes + first_merged);
    return at;
}

void cpu_plan_nest(const cpu_kernel *c, loop_nest *nest, bool may_vectorise)
{
    const ir_node *node = nest->node;
    int first = node->rank;
    for (int merged = 0; may_vectorise && first > 0 && merged < c->choice.merged_axes; first--) {
        bool is_one = expr_is(node->dims[first - 1], 1);
        if (nest->axes[first - 1] && !is_one)
            break;
        merged += !is_one;
    }
    nest->extent = expr_product(c->l.g->exprs, node->dims + first, node->rank - first);
    nest->lanes = cpu_lanes_for(c, nest->extent);
    nest->first_merged = expr_is(nest->extent, 1) ? node->rank : first;
}

typedef struct {
    loop_nest nest;
    int axis;
    position_body *body;
    void *context;
} nest_walk;

static void run_innermost(cpu_kernel *c, const expr *index, void *context)
{
    const nest_walk *walk = context;
    const loop_nest *nest = &walk->nest;
    ir_position at = cpu_merged_position(c, nest->node, nest->axes, nest->first_merged, index);
    walk->body(c, &at, walk->context);
}

/* Gives `index` to the walk's current axis, and goes on to the next that has none. */
static void descend(cpu_kernel *c, const expr *index, void *context)
{
    nest_walk walk = *(const nest_walk *)context;
    loop_nest *nest = &walk.nest;
    if (index)
        nest->axes[walk.axis] = index;
    while (walk.axis < nest->first_merged && nest->axes[walk.axis])
        walk.axis++;

    if (walk.axis < nest->first_merged)
        cpu_repeat(c, nest->node->dims[walk.axis], descend, &walk);
    else if (nest->first_merged < nest->node->rank)
        cpu_vector_loop(c, nest->extent, nest->lanes, run_innermost, &walk);
    else
        run_innermost(c, ir_size(c->l.g, 0), &walk);
}

void cpu_run_nest(cpu_kernel *c, const loop_nest *nest, position_body *body, void *context)
{
    descend(c, NULL, &(nest_walk){*nest, 0, body, context});
}

void cpu_store_result(cpu_kernel *c, const ir_position *at, void *context)
{
    (void)context;
    lower_result_at(&c->l, at);
}
