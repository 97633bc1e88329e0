/* The schedule for groups whose results are independent. A thread, or a team if there is a long
 * reduction, computes one vector of them. Trial kernels show along which axes memory lies. */
#include "codegen/cuda/threads.h"

#include "ir/nn.h"
#include "passes/estimate.h"

enum {
    SECTOR_LANES = 8, /* of f32, in the least that memory gives */
    FEWEST_TERMS_FOR_A_TEAM = 32,
    LONG_COLUMN = 2048,
};

typedef struct {
    int first, end, lanes; /* the lanes lie along the axes [first, end), merged */
    gpu_team team;
    int thread_count;
    bool has_adjacent_terms, is_probe;
} map_plan;

typedef struct {
    gpu_scheduler *s;
    const char *name;
    const ir_node *node; /* what is computed */
    gpu_store *store;
} map_job;

/* ---- Building ----------------------------------------------------------------------------- */

/* A few rows of a matrix product read the same weights, so they should do so at the same time. */
static const expr *rows_together(gpu_kernel *c, const expr *item)
{
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const ir_node *anchor = l->group->anchor;
    if (!anchor || anchor->op != IR_MATMUL || !anchor->product.panel || anchor->rank != 2)
        return item;
    const expr *dims[] = {anchor->dims[1], anchor->dims[0]}, *parts[2];
    lower_split_index(l, item, dims, 2, parts);
    return expr_add(p, expr_mul(p, parts[1], dims[0]), parts[0]);
}

static gpu_kernel *build(const map_job *job, map_plan plan)
{
    const ir_graph *g = job->s->g;
    expr_pool *p = g->exprs;
    const ir_node *node = job->node;
    gpu_kernel *c = gpu_begin(job->s, job->name, plan.thread_count);
    lowering *l = &c->l;
    c->team = plan.team;
    c->has_adjacent_terms = plan.has_adjacent_terms;
    c->is_probe = plan.is_probe;

    const expr *extent = expr_product(p, node->dims + plan.first, plan.end - plan.first);
    const expr *dims[] = {expr_product(p, node->dims, plan.first),
                          expr_ceil_div(p, extent, ir_size(g, plan.lanes)),
                          expr_product(p, node->dims + plan.end, node->rank - plan.end)};
    const expr *count = expr_product(p, dims, 3), *parts[3], *axes[WEIR_MAX_RANK] = {0};
    int64_t teams = plan.thread_count / plan.team.size;
    const expr *block = gpu_blocks(c, expr_ceil_div(p, count, ir_size(g, teams)));
    const expr *item = expr_add(p, expr_scale(p, block, teams), gpu_team_number(c));
    kir_value stores;
    item = gpu_clamped(c, item, count, &stores);
    item = lower_named(l, item, count);
    lower_split_index(l, plan.has_adjacent_terms ? rows_together(c, item) : item, dims, 3, parts);

    ir_unflatten(g, parts[0], node->dims, plan.first, axes);
    ir_unflatten(g, parts[2], node->dims + plan.end, node->rank - plan.end, axes + plan.end);
    const expr *index = gpu_enter_lanes(c, extent, parts[1], plan.lanes);
    ir_position at = gpu_merged_position(g, node, axes, nn_axis_range(plan.first, plan.end), index);
    at.flat = expr_add(p, expr_mul(p, expr_add(p, expr_mul(p, parts[0], extent), index), dims[2]),
                       parts[2]);
    if (plan.team.size > 1) {
        lower_value_at(l, node, &at);
        stores = kir_both(&l->k, stores, lower_within(l, gpu_member(c), ir_size(g, 1)));
    }
    gpu_begin_if(c, stores);
    job->store(l, &at);
    gpu_end_if(c, stores);
    return c;
}

/* ---- Choosing ----------------------------------------------------------------------------- */

typedef struct {
    int gathers, vector_loads;
    bool stores_vectors;
} access_count;

static access_count probe(const map_job *job, map_plan plan)
{
    plan.is_probe = true;
    const kir_builder *k = &build(job, plan)->l.k;
    access_count count = {0};
    for (size_t i = 0; i < k->kernel.code.count; i++) {
        const kir_instruction *in = &k->kernel.code.items[i];
        count.gathers += in->op == KIR_GATHER;
        count.vector_loads += in->op == KIR_LOAD && in->type.lanes > 1;
        count.stores_vectors |= in->op == KIR_STORE && kir_type_of(k, in->b).lanes > 1;
    }
    arena_free(k->arena);
    return count;
}

static map_plan scalar_plan(const map_job *job)
{
    return (map_plan){0, job->node->rank, 1, {1, 1}, GPU_THREADS, false, false};
}

/* The most of the last axes along which every tensor is contiguous or constant, if any. */
static bool find_last_axes(const map_job *job, map_plan *out_plan)
{
    const ir_node *node = job->node;
    int most = gpu_most_lanes(job->s);
    for (map_plan plan = scalar_plan(job); plan.first < node->rank; plan.first++) {
        const ir_graph *g = job->s->g;
        const expr *extent = expr_product(g->exprs, node->dims + plan.first, plan.end - plan.first);
        plan.lanes = gpu_lanes_for(g, extent, most);
        if (plan.lanes == 1 || expr_is(node->dims[plan.first], 1))
            continue;
        access_count count = probe(job, plan);
        if (!count.gathers && count.stores_vectors) {
            *out_plan = plan;
            return true;
        }
    }
    return false;
}

/* In a transpose, each thread reads whole sectors along the input's last axes, while neighbouring
 * threads write neighbouring results. */
static map_plan plan_lanes(const map_job *job)
{
    map_plan best = scalar_plan(job), plan = best;
    if (find_last_axes(job, &best) || !group_has_member(job->s->group, IR_TRANSPOSE))
        return best;
    const ir_node *node = job->node;
    int most_loads = 0;
    plan.lanes = SECTOR_LANES;
    for (plan.end = node->rank - 1; plan.end > 0; plan.end--) {
        for (plan.first = 0; plan.first < plan.end; plan.first++) {
            const expr *extent =
                expr_product(job->s->g->exprs, node->dims + plan.first, plan.end - plan.first);
            if (extent->high < SECTOR_LANES || expr_is(node->dims[plan.first], 1) ||
                expr_is(node->dims[plan.end - 1], 1))
                continue;
            int loads = probe(job, plan).vector_loads;
            if (loads > most_loads) {
                most_loads = loads;
                best = plan;
            }
        }
    }
    return best;
}

static const ir_node *longest_reduction(const gpu_scheduler *s)
{
    const ir_node *longest = s->group->anchor;
    int64_t most = -1;
    for (size_t i = 0; i < s->group->members.count; i++) {
        const ir_node *node = s->group->members.items[i];
        int64_t terms =
            node->op == IR_REDUCE ? estimate_size(s->arena, terms_per_result(s->g, node)) : -1;
        if (terms > most) {
            most = terms;
            longest = node;
        }
    }
    return longest;
}

/* Neighbouring threads have neighbouring results, and so a team's members lie far apart. */
static map_plan plan_columns(const map_job *job, const expr *terms)
{
    map_plan plan = plan_lanes(job);
    int64_t columns =
        ceil_div(min_i64(ir_element_count(job->s->g, job->node)->high, INT32_MAX), plan.lanes);
    plan.thread_count = terms->low >= LONG_COLUMN ? 2 * GPU_THREADS : GPU_THREADS;
    int width = plan.lanes > 1 ? KIR_WARP / 4 : KIR_WARP / 2;
    while (width / 2 >= columns && width > 1)
        width /= 2;
    while (plan.team.size * width < plan.thread_count && plan.team.size * 4 <= terms->high)
        plan.team.size *= 2;
    plan.team.spacing = width;
    return plan;
}

static bool has_adjacent_terms(const map_job *job, const ir_node *reduction)
{
    map_plan plan = scalar_plan(job);
    plan.team.size = KIR_WARP;
    plan.has_adjacent_terms = true;
    access_count count = probe(job, plan);
    if (!count.gathers || ir_element_count(job->s->g, job->node)->high <= 1)
        return true;
    return reduction->op == IR_REDUCE && count.vector_loads;
}

void gpu_schedule_map(gpu_scheduler *s, const expr *when)
{
    const fusion_group *group = s->group;
    const ir_node *reduction = longest_reduction(s);
    map_job job = {s, reduction ? ir_op_name(reduction->op) : "map", group->value, lower_result_at};
    const expr *terms = reduction ? terms_per_result(s->g, reduction) : ir_size(s->g, 0);
    bool is_grouped =
        group->anchor && group->anchor->op == IR_CONV && group->anchor->product.groups > 1;
    if (!reduction || terms->high < FEWEST_TERMS_FOR_A_TEAM || is_grouped) {
        gpu_finish(s, build(&job, plan_lanes(&job)), when);
    } else if (!has_adjacent_terms(&job, reduction)) {
        gpu_finish(s, build(&job, plan_columns(&job, terms)), when);
    } else {
        gpu_team_version versions[GPU_TEAM_VERSIONS];
        gpu_choose_teams(s, terms, when, versions);
        for (const gpu_team_version *v = versions; v < versions + GPU_TEAM_VERSIONS; v++) {
            map_plan plan = {0, job.node->rank, 1, v->team, v->thread_count, true, false};
            if (!expr_is(v->when, 0))
                gpu_finish(s, build(&job, plan), v->when);
        }
    }
}

gpu_kernel *gpu_build_map(gpu_scheduler *s, const char *name, gpu_store *store)
{
    map_job job = {s, name, s->group->value, store};
    return build(&job, plan_lanes(&job));
}
