/* Loops and reductions that a team of threads shares. */
#include "codegen/cuda/threads.h"

#include "codegen/math.h"

enum {
    MAX_UNROLLED_TRIPS = 9,
    MAX_UNROLLED_CODE = 1500,
    FEWEST_TRIPS = 3, /* so that each thread has several loads in flight */
    MOST_THREADS = 1024,
    LONGEST_FOR_A_WARP = 1024, /* of the extents that only a run knows */
};

const expr *gpu_member(const gpu_kernel *c)
{
    const ir_graph *g = c->l.g;
    return expr_mod(g->exprs, expr_div(g->exprs, c->thread, ir_size(g, c->team.spacing)),
                    ir_size(g, c->team.size));
}

const expr *gpu_team_number(const gpu_kernel *c)
{
    const ir_graph *g = c->l.g;
    expr_pool *p = g->exprs;
    gpu_team team = c->team;
    const expr *group = expr_div(p, c->thread, ir_size(g, (int64_t)team.size * team.spacing));
    return expr_add(p, expr_scale(p, group, team.spacing),
                    expr_mod(p, c->thread, ir_size(g, team.spacing)));
}

typedef struct {
    const expr *extent;
    int lanes;
    gpu_body *body;
    void *context;
} team_loop;

static void run_vector(gpu_kernel *c, const team_loop *loop, const expr *vector, kir_value is_real)
{
    lane_state outer = c->l.lanes;
    gpu_team team = c->team;
    c->team = (gpu_team){1, 1};
    loop->body(c, loop->lanes > 1 ? gpu_enter_lanes(c, loop->extent, vector, loop->lanes) : vector,
               is_real, loop->context);
    c->team = team;
    c->l.lanes = outer;
}

void gpu_team_loop(gpu_kernel *c, const expr *extent, int lanes, gpu_body *body, void *context)
{
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    team_loop loop = {extent, lanes, body, context};
    const expr *vectors = expr_ceil_div(p, extent, ir_size(l->g, lanes));
    const expr *member = lower_named(l, gpu_member(c), ir_size(l->g, c->team.size));
    int64_t most_trips = l->k.kernel.code.count < MAX_UNROLLED_CODE ? MAX_UNROLLED_TRIPS : 1;
    if (expr_is_constant(vectors) && vectors->value <= most_trips * c->team.size) {
        for (int64_t first = 0; first < vectors->value; first += c->team.size) {
            kir_value is_real;
            const expr *vector = gpu_clamped(c, expr_offset(p, member, first), vectors, &is_real);
            run_vector(c, &loop, vector, is_real);
        }
        return;
    }
    kir_value first = lower_index(l, member);
    kir_value vector = kir_for(&l->k, first, lower_index(l, vectors), c->team.size);
    run_vector(c, &loop, lower_symbol(l, vector, vectors), KIR_NO_VALUE);
    kir_end(&l->k);
}

/* Each thread holds the result of its warp's members. */
static kir_value across_warps(gpu_kernel *c, ir_op combine, kir_value x)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    kir_type type = kir_type_of(k, x),
             stored = kir_vector(math_memory_dtype(type.dtype), type.lanes);
    int bytes = (int)dtype_size(type.dtype) * type.lanes;
    kir_value results = gpu_shared(c, c->thread_count * bytes);
    kir_value own = lower_address(l, results, c->thread, bytes);
    kir_store_aligned(k, own, math_to_memory(k, type.dtype, x), KIR_NO_VALUE);
    kir_barrier(k);

    const expr *leader = expr_sub(p, c->thread, expr_scale(p, gpu_member(c), c->team.spacing));
    kir_value first = lower_address(l, results, leader, bytes);
    for (int thread = 0; thread < c->team.size * c->team.spacing; thread += KIR_WARP) {
        kir_value part = kir_offset(k, first, (int64_t)thread * bytes);
        part =
            math_from_memory(k, type.dtype, kir_load_aligned(k, stored, part, KIR_NO_VALUE, false));
        x = thread ? math_binary(k, combine, type.dtype, x, part) : part;
    }
    return x;
}

kir_value gpu_across_team(gpu_kernel *c, ir_op combine, kir_value x)
{
    kir_builder *k = &c->l.k;
    int span = c->team.size * c->team.spacing;
    kir_value thread = kir_with(k, IR_AND, lower_index(&c->l, c->thread), KIR_WARP - 1);
    for (int distance = c->team.spacing; distance < min_i64(span, KIR_WARP); distance *= 2) {
        kir_value other = kir_shuffle(k, x, kir_with(k, IR_XOR, thread, distance));
        x = math_binary(k, combine, kir_type_of(k, x).dtype, x, other);
    }
    return span > KIR_WARP ? across_warps(c, combine, x) : x;
}

static gpu_team_version team_for(int64_t vectors, const expr *when)
{
    int size = 1;
    while (size < GPU_THREADS && (int64_t)size * 2 * FEWEST_TRIPS <= vectors)
        size *= 2;
    while (size < MOST_THREADS && (int64_t)size * MAX_UNROLLED_TRIPS < vectors)
        size *= 2;
    return (gpu_team_version){{size, 1}, (int)max_i64(size, GPU_THREADS), when};
}

void gpu_choose_teams(const gpu_scheduler *s, const expr *extent, const expr *when,
                      gpu_team_version out_versions[GPU_TEAM_VERSIONS])
{
    const ir_graph *g = s->g;
    if (expr_is_constant(extent)) {
        int lanes = gpu_lanes_for(g, extent, gpu_most_lanes(s));
        out_versions[0] = team_for(ceil_div(extent->value, lanes), when);
        out_versions[1] = (gpu_team_version){.when = ir_size(g, 0)};
        return;
    }
    const expr *is_short = gpu_at_most(g, extent, ir_size(g, LONGEST_FOR_A_WARP));
    out_versions[0] = (gpu_team_version){{KIR_WARP, 1}, GPU_THREADS, gpu_both(g, when, is_short)};
    out_versions[1] =
        (gpu_team_version){{GPU_THREADS, 1}, GPU_THREADS, gpu_both(g, when, gpu_not(g, is_short))};
}
