/* The schedule for row groups: a team takes each row, with one pass for each reduction and one to
 * store. A row of known length stays in registers between them. */
#include "codegen/cuda/threads.h"

typedef struct {
    const expr *row;
    kir_value is_real;
} row_place;

static void store_element(gpu_kernel *c, const expr *index, kir_value is_real, void *context)
{
    const row_place *place = context;
    lowering *l = &c->l;
    const ir_graph *g = l->g;
    const ir_node *node = l->group->value;
    const expr *flat =
        expr_add(g->exprs, expr_mul(g->exprs, place->row, l->group->row_size), index);
    ir_position at = ir_position_from_flat(g, node, flat);
    int first = group_first_row_axis(g, l->group);
    if (first >= 0) {
        ir_unflatten(g, place->row, node->dims, first, at.axes);
        ir_unflatten(g, index, node->dims + first, node->rank - first, at.axes + first);
    }
    kir_value stores = kir_both(&l->k, place->is_real, is_real);
    gpu_begin_if(c, stores);
    lower_result_at(l, &at);
    gpu_end_if(c, stores);
}

static gpu_kernel *build(const gpu_scheduler *s, const gpu_team_version *version)
{
    const ir_graph *g = s->g;
    expr_pool *p = g->exprs;
    const fusion_group *group = s->group;
    gpu_kernel *c = gpu_begin(s, "rows", version->thread_count);
    lowering *l = &c->l;
    c->team = version->team;
    c->has_adjacent_terms = true;

    const expr *rows = expr_div(p, ir_element_count(g, group->value), group->row_size);
    int64_t teams = c->thread_count / c->team.size;
    const expr *block = gpu_blocks(c, expr_ceil_div(p, rows, ir_size(g, teams)));
    row_place place;
    place.row = gpu_clamped(c, expr_add(p, expr_scale(p, block, teams), gpu_team_number(c)), rows,
                            &place.is_real);
    place.row = lower_named(l, place.row, rows);

    for (size_t i = 0; i < group->row_values.count; i++) {
        const ir_node *node = group->row_values.items[i];
        ir_position at = ir_position_from_flat(g, node, place.row);
        lower_pin(l, node, lower_value_at(l, node, &at));
    }
    gpu_team_loop(c, group->row_size, gpu_lanes_for(g, group->row_size, c->most_lanes),
                  store_element, &place);
    return c;
}

void gpu_schedule_rows(gpu_scheduler *s)
{
    gpu_team_version versions[GPU_TEAM_VERSIONS];
    gpu_choose_teams(s, s->group->row_size, ir_size(s->g, 1), versions);
    for (const gpu_team_version *v = versions; v < versions + GPU_TEAM_VERSIONS; v++)
        if (!expr_is(v->when, 0))
            gpu_finish(s, build(s, v), v->when);
}
