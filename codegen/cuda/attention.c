/* The schedule for attention. A block has some queries, and walks the keys a tile at a time: it
 * multiplies, weighs the scores against the highest so far, and adds the weighted values to sums
 * that it rescales whenever that rises. So neither the scores nor the weights reach global memory.
 */
#include "codegen/cuda/tile.h"

#include "codegen/math.h"
#include "codegen/softmax.h"

#include <math.h>

enum {
    FEW_QUERIES = 16,
    MANY_QUERIES = 64,
    MOST_KEYS = 64,
    DEPTH_MULTIPLE = 16,
    MOST_LANES = 4,
};

typedef struct {
    const attention_parts *parts;
    bool has_tensor_cores;
    int queries, keys; /* of a tile */
    factor_tile scoring[2], mixing[2];
    const expr *key_count, *batch, *first_query;
    /* Shared memory. */
    kir_value scales, query_memory, key_memory, value_memory, scores, weights;
    int tile_start;
    /* Variables, of the team that has one query. */
    kir_value highest, total;
} attention;

/* ---- Tiles -------------------------------------------------------------------------------- */

static tile_sums begin_sums(gpu_kernel *c, const attention *a, const factor_tile factors[2])
{
    if (!a->has_tensor_cores)
        return sums_begin(c, factors, false, FEW_QUERIES, c->thread_count / FEW_QUERIES);
    int grid_rows = a->queries / FEW_QUERIES;
    return sums_begin(c, factors, true, grid_rows, c->thread_count / KIR_WARP / grid_rows);
}

/* Returns the bytes of shared memory that it needs, but for the scales. */
static int lay_out(gpu_kernel *c, attention *a)
{
    const ir_graph *g = c->l.g;
    const ir_node *first = a->parts->first_product, *second = c->l.group->anchor;
    int depth = (int)align_up((size_t)product_shape_of(g, first).depth->value, DEPTH_MULTIPLE);
    int width = a->has_tensor_cores && a->queries == FEW_QUERIES ? 4 * FEW_QUERIES : FEW_QUERIES;
    while (width < product_shape_of(g, second).columns->value)
        width *= 2;
    a->scoring[0] = tile_for_factor(c, first, FACTOR_LEFT, a->queries, depth);
    a->scoring[1] = tile_for_factor(c, first, FACTOR_RIGHT, a->keys, depth);
    a->mixing[0] = tile_layout(FACTOR_LEFT, second->dtype, a->queries, a->keys, true);
    a->mixing[1] = tile_for_factor(c, second, FACTOR_RIGHT, width, a->keys);
    return tile_bytes(&a->scoring[0]) + tile_bytes(&a->scoring[1]) + tile_bytes(&a->mixing[0]) +
           tile_bytes(&a->mixing[1]) + a->queries * sums_pitch(a->keys) * (int)sizeof(float);
}

static void allocate(gpu_kernel *c, attention *a)
{
    a->scales = gpu_shared(c, a->queries * (int)sizeof(float));
    a->tile_start = c->shared_bytes;
    a->keys = MOST_KEYS;
    while (a->tile_start + lay_out(c, a) > GPU_SHARED_BYTES)
        a->keys /= 2;
    a->query_memory = gpu_shared(c, tile_bytes(&a->scoring[0]));
    a->key_memory = gpu_shared(c, tile_bytes(&a->scoring[1]));
    a->weights = gpu_shared(c, tile_bytes(&a->mixing[0]));
    a->value_memory = gpu_shared(c, tile_bytes(&a->mixing[1]));
    a->scores = gpu_shared(c, a->queries * sums_pitch(a->keys) * (int)sizeof(float));
}

static void copy_keys(gpu_kernel *c, const attention *a, const expr *first_key)
{
    tile_place place = {a->parts->first_product, a->batch, {a->first_query, first_key}};
    tile_copy(c, &a->scoring[1], &place, ir_size(c->l.g, 0), a->key_memory);
}

/* ---- Weighing ----------------------------------------------------------------------------- */

/* Vector number `vector` of the tile's scores for the team's query; -infinity past the last key. */
static kir_value final_scores(gpu_kernel *c, const attention *a, const expr *first_key,
                              const expr *vector, int lanes)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    const ir_node *product = a->parts->first_product;
    const expr *offset = expr_add(p, expr_scale(p, gpu_team_number(c), sums_pitch(a->keys)),
                                  expr_scale(p, vector, lanes));
    kir_type type = kir_vector(WEIR_F32, lanes);
    kir_value address = lower_address(l, a->scores, offset, sizeof(float)), is_real;
    kir_value raw = kir_load_aligned(k, type, address, KIR_NO_VALUE, false);
    lower_pin(l, product, math_cast(k, WEIR_F32, product->dtype, raw));

    const expr *query_count = product_shape_of(g, product).rows, *width = ir_size(g, lanes);
    const expr *query = expr_add(p, a->first_query, gpu_team_number(c));
    query = lower_named(l, gpu_clamped(c, query, query_count, NULL), query_count);
    vector = gpu_clamped(c, expr_add(p, expr_div(p, first_key, width), vector),
                         expr_ceil_div(p, a->key_count, width), &is_real);
    const expr *key = gpu_enter_lanes(c, a->key_count, vector, lanes);
    ir_position at = product_result_at(g, product, a->batch, query, key);
    at = ir_position_reshaped(g, product, a->parts->scores, &at);
    kir_value scores = kir_splat(k, lower_value_at(l, a->parts->scores, &at), lanes);
    is_real = kir_both(k, is_real, l->lanes.mask);
    l->lanes = (lane_state){.count = 1};
    return is_real ? kir_select(k, is_real, scores, kir_number(k, type, -INFINITY)) : scores;
}

static void store_scale(gpu_kernel *c, const attention *a, kir_value scale)
{
    kir_value is_leader = lower_within(&c->l, gpu_member(c), ir_size(c->l.g, 1));
    gpu_begin_if(c, is_leader);
    lower_store(&c->l, WEIR_F32, a->scales, gpu_team_number(c), scale);
    gpu_end_if(c, is_leader);
}

/* Turns the tile's scores into weights, and leaves the scale for what has been summed so far. */
static void weigh(gpu_kernel *c, const attention *a, const expr *first_key)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    int share = a->keys / c->team.size;
    int lanes = gpu_lanes_for(l->g, a->key_count, (int)min_i64(share, MOST_LANES));
    kir_value scores[MOST_KEYS], before = kir_get(k, a->highest), highest = before;
    const expr *vectors[MOST_KEYS];
    for (int i = 0; i < share / lanes; i++) {
        vectors[i] = expr_offset(p, gpu_member(c), (int64_t)i * c->team.size);
        scores[i] = final_scores(c, a, first_key, vectors[i], lanes);
        highest = kir_binary(k, IR_MAX, highest, scores[i]); /* a NaN shows in its weight anyway */
    }
    highest = gpu_across_team(c, IR_MAX, lower_across_lanes(l, IR_MAX, highest));
    kir_set(k, a->highest, highest);

    kir_value sum = kir_bits(k, kir_type_of(k, highest), 0);
    weir_dtype dtype = a->mixing[0].dtype;
    for (int i = 0; i < share / lanes; i++) {
        kir_value weights = softmax_weight(k, scores[i], highest);
        sum = kir_binary(k, IR_ADD, sum, weights);
        const expr *offset = expr_add(p, expr_scale(p, gpu_team_number(c), a->mixing[0].pitch),
                                      expr_scale(p, vectors[i], lanes));
        kir_value address = lower_address(l, a->weights, offset, (int64_t)dtype_size(dtype));
        kir_store_aligned(k, address,
                          math_to_memory(k, dtype, math_cast(k, WEIR_F32, dtype, weights)),
                          KIR_NO_VALUE);
    }
    kir_value scale = softmax_weight(k, before, highest);
    sum = lower_across_lanes(l, IR_ADD, sum);
    kir_set(k, a->total, kir_fma(k, kir_get(k, a->total), scale, sum));
    store_scale(c, a, scale);
}

/* ---- The kernel --------------------------------------------------------------------------- */

/* The values arrive while the scores are computed, and the next keys while they are weighed. */
static void walk_keys(gpu_kernel *c, const attention *a, const tile_place *place,
                      const tile_sums *result)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    const expr *zero = ir_size(l->g, 0);
    const expr *steps = expr_ceil_div(p, a->key_count, ir_size(l->g, a->keys));
    tile_place queries = {a->parts->first_product, a->batch, {a->first_query, zero}};
    tile_copy(c, &a->scoring[0], &queries, zero, a->query_memory);
    copy_keys(c, a, zero);
    kir_copy_commit(k);

    kir_value start = kir_i64(k, 0);
    const expr *step = lower_symbol(l, kir_for(k, start, lower_index(l, steps), 1), steps);
    const expr *first_key = expr_scale(p, step, a->keys);
    kir_copy_wait(k, 0);
    kir_barrier(k);
    tile_copy(c, &a->mixing[1], place, first_key, a->value_memory);
    kir_copy_commit(k);
    tile_sums scores = begin_sums(c, a, a->scoring);
    sums_add_products(c, &scores, a->query_memory, a->key_memory);
    sums_spill(c, &scores, a->scores);
    kir_barrier(k);

    kir_if(k, lower_within(l, expr_offset(p, step, 1), steps));
    copy_keys(c, a, expr_offset(p, first_key, a->keys));
    kir_end(k);
    kir_copy_commit(k);
    weigh(c, a, first_key);
    kir_copy_wait(k, 1);
    kir_barrier(k);
    sums_scale_rows(c, result, a->scales, false);
    sums_add_products(c, result, a->weights, a->value_memory);
    kir_end(k);
    kir_barrier(k);
}

static void normalize(gpu_kernel *c, const attention *a, const tile_sums *result)
{
    bool zero_clears;
    kir_value total = gpu_across_team(c, IR_ADD, kir_get(&c->l.k, a->total));
    store_scale(c, a, softmax_scale(&c->l, total, &zero_clears));
    kir_barrier(&c->l.k);
    sums_scale_rows(c, result, a->scales, zero_clears);
}

static const expr *query_tiles(const ir_graph *g, const ir_node *anchor, int queries)
{
    return expr_ceil_div(g->exprs, product_shape_of(g, anchor).rows, ir_size(g, queries));
}

static gpu_kernel *build(const gpu_scheduler *s, int queries)
{
    const ir_graph *g = s->g;
    const ir_node *anchor = s->group->anchor;
    product_shape shape = product_shape_of(g, anchor);
    attention a = {&s->group->attention, tile_has_tensor_cores(s->target, anchor->dtype), queries,
                   .key_count = shape.depth};
    gpu_kernel *c = gpu_begin(s, "attention", a.has_tensor_cores ? 4 * KIR_WARP : GPU_THREADS);
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    c->team = (gpu_team){c->thread_count / queries, 1};
    const expr *dims[] = {shape.batch, query_tiles(g, anchor, queries)}, *indices[2];
    lower_split_index(l, gpu_blocks(c, expr_product(g->exprs, dims, 2)), dims, 2, indices);
    a.batch = indices[0];
    a.first_query = expr_scale(g->exprs, indices[1], queries);
    allocate(c, &a);

    kir_type f32 = kir_vector(WEIR_F32, 1);
    a.highest = kir_variable(k, kir_number(k, f32, -INFINITY));
    a.total = kir_variable(k, kir_number(k, f32, 0));
    tile_place place = {anchor, a.batch, {a.first_query, ir_size(g, 0)}};
    tile_sums result = begin_sums(c, &a, a.mixing);
    kir_value has_keys = lower_within(l, ir_size(g, 0), a.key_count);
    gpu_begin_if(c, has_keys);
    walk_keys(c, &a, &place, &result);
    gpu_end_if(c, has_keys);
    normalize(c, &a, &result);

    c->shared_bytes = (int)max_i64(c->shared_bytes, a.tile_start + sums_bytes(&result));
    sums_spill(c, &result, a.query_memory);
    kir_barrier(k);
    tile_store(c, &result, &place, a.query_memory);
    return c;
}

/* The larger tile loads each key for more queries, if there are enough of those to fill the GPU. */
void gpu_schedule_attention(gpu_scheduler *s)
{
    const ir_graph *g = s->g;
    const ir_node *anchor = s->group->anchor;
    product_shape shape = product_shape_of(g, anchor);
    const expr *blocks = expr_mul(g->exprs, shape.batch, query_tiles(g, anchor, MANY_QUERIES));
    const expr *has_many = gpu_both(g, gpu_at_most(g, ir_size(g, GPU_PROCESSORS / 2), blocks),
                                    gpu_at_most(g, ir_size(g, MANY_QUERIES / 2 + 1), shape.rows));
    if (!expr_is(has_many, 0))
        gpu_finish(s, build(s, MANY_QUERIES), has_many);
    if (!expr_is(has_many, 1))
        gpu_finish(s, build(s, FEW_QUERIES), gpu_not(g, has_many));
}
