/* Schedules a graph's groups. The layers of a deep model repeat, so a group that is the same as an
 * earlier one, but for the buffers that it names, takes that one's schedule. */
#include "codegen/kernels.h"

#include "codegen/cpu/schedule.h"
#include "codegen/cuda/schedule.h"
#include "ir/build.h"
#include "passes/attention.h"
#include "passes/winograd.h"

typedef struct scheduler {
    arena *arena;
    ir_graph *g;
    any_target target;
    kernel_set kernels;
    scheduled_graph result;
    buffer key;        /* of the group in hand; its arena is freed with the scheduler */
    uint32_t *numbers; /* by node id: its place in the key, for the nodes of that group */
    map first_tasks;   /* key -> the format_range of the tasks of the first group with it */
} scheduler;

/* ---- Keys: all that a schedule can see of its group ----------------------------------------- */

static void add_word(buffer *key, size_t word)
{
    buffer_append(key, &(uint32_t){(uint32_t)word}, sizeof(uint32_t));
}

static void add_expr(void *key, const expr *e)
{
    add_word(key, e ? e->id : UINT32_MAX);
}

static void add_type(buffer *key, const ir_node *node)
{
    add_word(key, node->op);
    add_word(key, node->dtype);
    add_word(key, (size_t)node->rank);
    for (int axis = 0; axis < node->rank; axis++)
        add_expr(key, node->dims[axis]);
}

static void add_operation(buffer *key, const ir_node *node)
{
    add_type(key, node);
    ir_visit_exprs(node, add_expr, key);
    build_add_attributes(key, node);
}

static void add_reference(scheduler *s, const ir_node *node)
{
    add_word(&s->key, node ? s->numbers[node->id] : UINT32_MAX);
}

static void add_member(scheduler *s, const ir_node *node)
{
    add_operation(&s->key, node);
    const void *immediate = ir_splat_value(node);
    add_word(&s->key, immediate ? 0 : (size_t)node->input_count);
    if (immediate)
        buffer_append(&s->key, immediate, dtype_size(node->dtype));
    for (int i = 0; i < node->input_count && !immediate; i++)
        add_reference(s, node->inputs[i]);
}

static void make_key(scheduler *s, const fusion_group *group)
{
    buffer *key = &s->key;
    key->size = 0;
    const size_t head[] = {group->kind,
                           group->target == group->value,
                           (size_t)group->winograd_points,
                           group->attention.clears_blind_rows,
                           group->attention.clears_nan,
                           group->reads.count,
                           group->members.count,
                           group->row_values.count,
                           group->placements.count};
    buffer_append(key, head, sizeof head);

    uint32_t number = 0;
    for (size_t i = 0; i < group->reads.count; i++) {
        const ir_node *read = group->reads.items[i];
        add_type(key, read);
        if (read != group->transformed_weights || !read->constant) /* else newer than `numbers` */
            s->numbers[read->id] = number++;
    }
    for (size_t i = 0; i < group->members.count; i++) {
        add_member(s, group->members.items[i]);
        s->numbers[group->members.items[i]->id] = number++;
    }
    for (size_t i = 0; i < group->row_values.count; i++)
        add_reference(s, group->row_values.items[i]);
    for (size_t i = 0; i < group->placements.count; i++) {
        add_operation(key, group->placements.items[i].node);
        add_expr(key, group->placements.items[i].offset);
    }
    add_reference(s, group->value);
    add_reference(s, group->anchor);
    add_reference(s, group->attention.first_product);
    add_reference(s, group->attention.scores);
    add_expr(key, group->row_size);
    add_expr(key, group_iteration(group));
}

/* ---- Scheduling --------------------------------------------------------------------------- */

/* Moves a task out of its scratch arena and pool. */
static task keep_task(const scheduler *s, const expr_pool *scratch_pool, const task *t)
{
    task kept = *t;
    kept.dims.items = ARENA_ARRAY(s->arena, const expr *, t->dims.count);
    kept.dims.capacity = t->dims.count;
    for (size_t i = 0; i < t->dims.count; i++)
        kept.dims.items[i] = expr_export(s->g->exprs, scratch_pool, t->dims.items[i]);
    const expr **counts[] = {&kept.tile_count, &kept.scratch_bytes, &kept.flops, &kept.bytes};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        *counts[i] = expr_export(s->g->exprs, scratch_pool, *counts[i]);
    kept.faults.items =
        ARENA_COPY(s->arena, const char *, (const void *)t->faults.items, t->faults.count);
    kept.faults.capacity = t->faults.count;
    return kept;
}

static void add_task(scheduler *s, const ir_graph *view, const kir_kernel *kernel, const task *t)
{
    kernel_set_add(&s->kernels, kernel, t->dims.count);
    VEC_PUSH(s->arena, &s->result.tasks, keep_task(s, view->exprs, t));
}

/* Scheduling takes far more memory than its result, most of it for index expressions. So each group
 * has an arena and a pool of its own. */
static void build_schedule(scheduler *s, const fusion_group *group)
{
    arena *scratch = arena_new(s->arena);
    ir_graph view = *s->g;
    view.exprs = expr_pool_new(scratch, s->g->exprs);
    if (s->target.cpu) {
        task t = {0};
        kir_kernel kernel = cpu_schedule(scratch, &view, group, s->target.cpu, &t);
        add_task(s, &view, &kernel, &t);
    } else {
        lowering_list versions = gpu_schedule(scratch, &view, group, s->target.cuda);
        for (size_t i = 0; i < versions.count; i++)
            add_task(s, &view, &versions.items[i]->k.kernel, &versions.items[i]->task);
    }
    if (expr_take_overflow(view.exprs) || expr_take_overflow(s->g->exprs))
        ir_fail(s->g, WEIR_UNSUPPORTED,
                "the sizes are too large or too complex to index; fixing some of them may help");
    arena_free(scratch);
    s->result.schedules_built++;
}

static void repeat_tasks(scheduler *s, const fusion_group *group, format_range earlier)
{
    for (size_t i = earlier.first; i < earlier.first + earlier.count; i++) {
        kernel_set_repeat(&s->kernels, i);
        task t = s->result.tasks.items[i];
        t.group = group;
        VEC_PUSH(s->arena, &s->result.tasks, t);
    }
}

static void schedule_group(scheduler *s, const fusion_group *group)
{
    make_key(s, group);
    const format_range *earlier = map_get(&s->first_tasks, s->key.bytes, s->key.size);
    if (earlier) {
        repeat_tasks(s, group, *earlier);
        return;
    }
    format_range built = {(uint32_t)s->result.tasks.count, 0};
    build_schedule(s, group);
    for (size_t i = built.first; i < s->result.tasks.count; i++, built.count++)
        if (s->result.tasks.items[i].faults.count)
            return; /* a fault names a node of its own group */
    map_put(s->key.arena, &s->first_tasks, s->key.bytes, s->key.size,
            ARENA_COPY(s->key.arena, format_range, &built, 1));
}

weir_status schedule_graph(arena *a, ir_graph *g, double model_bytes, any_target target,
                           const weir_options *options, scheduled_graph *out_scheduled)
{
    fusion fused = fuse(a, g, model_bytes);
    merge_attention(a, g, &fused);
    arena *scratch = arena_new(a);
    scheduler s = {.arena = a,
                   .g = g,
                   .target = target,
                   .kernels.arena = a,
                   .key.arena = scratch,
                   .numbers = ARENA_ARRAY(scratch, uint32_t, g->nodes.count)};
    for (size_t i = 0; i < fused.groups.count; i++) {
        fusion_group *group = fused.groups.items[i];
        g->origin = group->origin;
        if (target.cpu)
            choose_winograd(a, g, group, target.cpu->vector_bytes);
        schedule_group(&s, group);
        TRY(status_copy(g->error));
        options_report(options, "scheduling", i + 1, fused.groups.count);
    }
    arena_free(scratch);
    s.result.kernels = kernel_set_finish(&s.kernels, g, s.result.tasks.items);
    *out_scheduled = s.result;
    return NULL;
}
