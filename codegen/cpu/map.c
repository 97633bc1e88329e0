/* Schedules for groups whose elements, or lines along one axis, are independent. */
#include "codegen/cpu/loops.h"

#include "codegen/math.h"
#include "passes/estimate.h"

/* About how many elements a tile reads: enough to hide the cost of finding its place. */
enum { TILE_WORK = 2048 };

typedef struct {
    const ir_node *node;
    const expr *axes[WEIR_MAX_RANK];
    int first_merged;
    position_body *body;
} map_walk;

static void run_element(cpu_kernel *c, const expr *index, void *context)
{
    const map_walk *walk = context;
    ir_position at = cpu_merged_position(c, walk->node, walk->axes, walk->first_merged, index);
    walk->body(c, &at, NULL);
}

static int64_t work_for_each(const cpu_kernel *c, const expr *count)
{
    const lowering *l = &c->l;
    int64_t most = 1;
    for (size_t i = 0; i < l->group->members.count; i++) {
        const ir_node *node = l->group->members.items[i];
        node = node->op == IR_REDUCE ? node->inputs[0] : node;
        most = max_i64(most, estimate_size(l->k.arena, ir_element_count(l->g, node)));
    }
    return max_i64(1, most / max_i64(1, estimate_size(l->k.arena, count)));
}

/* Runs `body` at each position of the group's value that is 0 along `whole_axis`, unless that is
 * -1. A tile is a few short lines of the merged last axes, or one chunk of a long line. */
static void run_map(cpu_kernel *c, int whole_axis, position_body *body)
{
    lowering *l = &c->l;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    const ir_node *node = l->group->value;

    loop_nest nest = {.node = node};
    if (whole_axis >= 0)
        nest.axes[whole_axis] = ir_size(g, 0);
    cpu_plan_nest(c, &nest, whole_axis < 0 || !expr_is(node->dims[whole_axis], 1));
    int first = nest.first_merged, lanes = c->choice.lanes == LANES_INSIDE ? 1 : nest.lanes;

    /* The tile's index splits into the outer axes, the last in steps of `lines`, and a chunk. */
    const expr *dims[WEIR_MAX_RANK + 1];
    for (int axis = 0; axis < first; axis++)
        dims[axis] = axis == whole_axis ? ir_size(g, 1) : node->dims[axis];
    const expr *count = expr_mul(p, expr_product(p, dims, first), nest.extent);
    int64_t vectors = max_i64(1, TILE_WORK / work_for_each(c, count) / lanes);
    dims[first] = expr_ceil_div(p, nest.extent, ir_size(g, vectors * lanes));

    int line_axis = first - 1;
    while (line_axis > 0 && expr_is(dims[line_axis], 1))
        line_axis--;
    int64_t lines = line_axis < 0 ? 1 : max_i64(1, vectors * lanes / nest.extent->high);
    const expr *line_count = lines > 1 ? dims[line_axis] : NULL;
    if (line_count)
        dims[line_axis] = expr_ceil_div(p, line_count, ir_size(g, lines));

    const expr *indices[WEIR_MAX_RANK + 1];
    lower_split_index(&c->l, cpu_for_tiles(c, expr_product(p, dims, first + 1)), dims, first + 1,
                      indices);
    if (line_count) {
        const expr *start = expr_scale(p, indices[line_axis], lines);
        const expr *end = expr_min(p, expr_offset(p, start, lines), line_count);
        const expr *trips = expr_ceil_div(p, line_count, dims[line_axis]);
        kir_value first_line = lower_index(l, start);
        indices[line_axis] =
            lower_symbol(l, cpu_for(c, first_line, lower_index(l, end), trips), line_count);
    }

    map_walk walk = {.node = node, .first_merged = first, .body = body};
    for (int axis = 0; axis < first; axis++)
        walk.axes[axis] = indices[axis];
    cpu_vector_chunk(c, nest.extent, lanes, indices[first], vectors, run_element, &walk);
    if (line_count)
        kir_end(&l->k);
    kir_end(&l->k);
}

void cpu_schedule_map(cpu_kernel *c)
{
    run_map(c, -1, cpu_store_result);
}

/* Runs `body` along the serial axis of `node`, through the position `at` of the group's value. */
static void run_line(cpu_kernel *c, const ir_node *node, const ir_position *at, bool in_any_order,
                     position_body *body, void *context)
{
    loop_nest nest = {.node = node};
    for (int axis = 0; axis < node->rank; axis++)
        nest.axes[axis] = axis == c->l.group->value->along.axis ? NULL : at->axes[axis];
    cpu_plan_nest(c, &nest, in_any_order && c->l.lanes.count == 1);
    cpu_run_nest(c, &nest, body, context);
}

static void cumulate_element(cpu_kernel *c, const ir_position *at, void *context)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const ir_node *node = l->group->value;
    kir_value total = *(const kir_value *)context, element = lower_value_at(l, node->inputs[0], at);
    weir_dtype dtype = math_register_dtype(node->dtype);
    kir_value next = math_binary(k, node->along.combine, dtype, kir_get(k, total), element);
    kir_set(k, total, next);
    lower_store_target(l, at->flat, math_cast(k, dtype, node->dtype, next));
}

static void cumulate_line(cpu_kernel *c, const ir_position *at, void *context)
{
    (void)context;
    kir_builder *k = &c->l.k;
    const ir_node *node = c->l.group->value;
    kir_type type = kir_vector(math_register_dtype(node->dtype), c->l.lanes.count);
    kir_value total = kir_variable(k, math_identity(k, node->along.combine, type));
    run_line(c, node, at, false, cumulate_element, &total);
}

static void copy_element(cpu_kernel *c, const ir_position *at, void *context)
{
    (void)context;
    lower_store_target(&c->l, at->flat, lower_value_at(&c->l, c->l.group->value->inputs[0], at));
}

static void scatter_element(cpu_kernel *c, const ir_position *at, void *context)
{
    (void)context;
    lowering *l = &c->l;
    const ir_node *node = l->group->value;
    int axis = node->along.axis;
    ir_position chosen = *at;
    chosen.axes[axis] = lower_checked_index(l, node, at, node->dims[axis]);
    const expr *offset = ir_position_at(l->g, node, chosen.axes).flat;

    kir_value update = lower_value_at(l, node->inputs[2], at);
    if (node->along.combine != IR_COPY) {
        kir_value old = lower_load(l, node->dtype, lower_buffer(l, node), offset, false);
        update = math_binary(&l->k, node->along.combine, node->dtype, old, update);
    }
    lower_store_target(l, offset, update);
}

static void scatter_line(cpu_kernel *c, const ir_position *at, void *context)
{
    const ir_node *node = c->l.group->value;
    run_line(c, node, at, true, copy_element, context);
    run_line(c, node->inputs[2], at, false, scatter_element, context);
}

void cpu_schedule_serial(cpu_kernel *c)
{
    const ir_node *node = c->l.group->value;
    run_map(c, node->along.axis, node->op == IR_SCATTER ? scatter_line : cumulate_line);
}
