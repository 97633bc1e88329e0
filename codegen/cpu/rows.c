/* The schedule for row groups: one pass over the row for each reduction, and one to store. */
#include "codegen/cpu/loops.h"

#include "passes/estimate.h"

/* Keeping a value costs a store and a load, so cheaper ones are computed again. */
enum { MAX_RECOMPUTED_WORK = 2 };

typedef struct {
    size_t pass;      /* the first to compute it */
    int work;         /* to compute it from buffers and caches */
    row_cache *cache; /* if a later pass reloads it */
} row_member;

typedef struct {
    cpu_kernel *c;
    const expr *row_start;
    map members; /* node -> row_member */
} row_plan;

/* Returns the work that pass number `pass` does for `node`, a value as large as the group's. */
static int plan_caches(row_plan *plan, const ir_node *node, size_t pass)
{
    lowering *l = &plan->c->l;
    arena *a = l->k.arena;
    if (node != l->group->target && lower_buffer(l, node))
        return 1;
    if (node->op == IR_RESHAPE)
        return plan_caches(plan, node->inputs[0], pass);
    if (ir_op_family(node->op) != IR_ELEMENTWISE)
        return node->op == IR_BROADCAST ? 0 : MAX_RECOMPUTED_WORK;

    row_member *member = map_get_pointer(&plan->members, node);
    if (!member) {
        member = ARENA_NEW(a, row_member);
        *member = (row_member){pass, estimate_instructions(node), NULL};
        for (int i = 0; i < node->input_count; i++)
            member->work += plan_caches(plan, node->inputs[i], pass);
        member->work = (int)min_i64(member->work, MAX_RECOMPUTED_WORK + 1);
        map_put_pointer(a, &plan->members, node, member);
    }
    if (member->pass < pass && !member->cache && member->work > MAX_RECOMPUTED_WORK) {
        const expr *bytes =
            expr_scale(l->g->exprs, l->group->row_size, (int64_t)dtype_size(node->dtype));
        member->cache = ARENA_NEW(a, row_cache);
        *member->cache = (row_cache){lower_scratch(l, bytes), plan->row_start, false};
        map_put_pointer(a, &l->caches, node, member->cache);
    }
    return member->cache ? 1 : member->work;
}

static void finish_pass(const row_plan *plan, size_t pass)
{
    const node_list *members = &plan->c->l.group->members;
    for (size_t i = 0; i < members->count; i++) {
        const row_member *member = map_get_pointer(&plan->members, members->items[i]);
        if (member && member->cache && member->pass == pass)
            member->cache->filled = true;
    }
}

static void fetch_lines(lowering *l, const ir_node *node, const expr *first)
{
    int64_t size = (int64_t)dtype_size(node->dtype);
    if (ir_element_count(l->g, node) != ir_element_count(l->g, l->group->value))
        return;
    kir_value start = lower_address(l, lower_buffer(l, node), first, size);
    for (int64_t byte = 0; byte < l->lanes.count * size; byte += CPU_CACHE_LINE)
        kir_prefetch(&l->k, kir_offset(&l->k, start, byte), 2);
}

/* Only the first and last passes over a row touch memory, so the one before the last keeps it busy:
 * with the next row of each operand, and this row of the target. */
static void fetch_ahead(cpu_kernel *c, const ir_position *at, void *context)
{
    (void)context;
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    if (l->lanes.mask || l->lanes.count == 1)
        return;
    const expr *first = expr_sub(p, lower_expand(l, at->flat), l->lanes.lane);
    if (lower_is_varying(l, first))
        return;
    for (size_t i = 0; i < l->group->reads.count; i++)
        fetch_lines(l, l->group->reads.items[i], expr_add(p, first, l->group->row_size));
    fetch_lines(l, l->group->target, first);
}

static void store_from_flat(cpu_kernel *c, const expr *index, void *context)
{
    lowering *l = &c->l;
    const row_plan *plan = context;
    ir_position at =
        ir_position_from_flat(l->g, l->group->value, expr_add(l->g->exprs, plan->row_start, index));
    lower_result_at(l, &at);
}

void cpu_schedule_rows(cpu_kernel *c)
{
    lowering *l = &c->l;
    const ir_graph *g = l->g;
    const fusion_group *group = l->group;
    const node_list *row_values = &group->row_values;
    const expr *row =
        cpu_for_tiles(c, expr_div(g->exprs, ir_element_count(g, group->value), group->row_size));

    /* Computing the outer indices here keeps their divisions out of the passes. */
    loop_nest nest = {.node = group->value};
    int first = group_first_row_axis(g, group);
    ir_unflatten(g, row, group->value->dims, (int)max_i64(first, 0), nest.axes);
    for (int axis = 0; axis < first; axis++)
        lower_index(l, nest.axes[axis]);

    row_plan plan = {c, expr_mul(g->exprs, row, group->row_size), {0}};
    const ir_node *last_reduction = NULL;
    for (size_t pass = 0; pass < row_values->count; pass++) {
        if (row_values->items[pass]->op == IR_REDUCE) {
            last_reduction = row_values->items[pass];
            plan_caches(&plan, last_reduction->inputs[0], pass);
        }
    }
    plan_caches(&plan, group->value, row_values->count);

    for (size_t pass = 0; pass < row_values->count; pass++) {
        const ir_node *node = row_values->items[pass];
        ir_position at = ir_position_from_flat(g, node, row);
        c->meanwhile = node == last_reduction ? fetch_ahead : NULL;
        lower_pin(l, node, lower_value_at(l, node, &at));
        c->meanwhile = NULL;
        finish_pass(&plan, pass);
    }

    if (first < 0) {
        cpu_vector_loop(c, group->row_size, cpu_lanes_for(c, group->row_size), store_from_flat,
                        &plan);
    } else {
        cpu_plan_nest(c, &nest, true);
        cpu_run_nest(c, &nest, cpu_store_result, NULL);
    }
    kir_end(&l->k);
}
