/* Makes the steps, finds what each reads, and puts each in the first stage where it can run. */
#include "passes/stages.h"

#include "passes/isolate.h"
#include "runtime/operators/invocation.h"

#include <assert.h>

typedef struct stager {
    arena *arena;
    const ir_graph *g;
    staged_graph staged;
    step **step_of;     /* by the id of a bind, `if`, loop or call */
    bool *is_checked;   /* by the same: whether its region checks a size that it sets */
    check_list *checks; /* by region */
    size_t *floors;     /* by region: no further step goes in an earlier stage */
    map definitions;    /* expression -> the node_list that sets its symbols */
} stager;

/* ---- What a step waits for ---------------------------------------------------------------- */

typedef struct definition_search {
    stager *s;
    node_list *found;
} definition_search;

static void add_definition(void *context, const expr *symbol)
{
    definition_search *search = context;
    const ir_node *definition = ir_symbol_definition(search->s->g, symbol);
    if (definition)
        VEC_PUSH(search->s->arena, search->found, definition);
}

static const node_list *definitions_of(stager *s, const expr *e)
{
    definition_search search = {s, map_get_pointer(&s->definitions, e)};
    if (!search.found) {
        search.found = ARENA_NEW(s->arena, node_list);
        expr_visit_symbols(s->arena, e, add_definition, &search);
        map_put_pointer(s->arena, &s->definitions, e, search.found);
    }
    return search.found;
}

/* The `if` or loop in `outer` that has `inner` inside it; NULL if they are the same region. */
static step *enclosing_step(const stager *s, const ir_region *inner, const ir_region *outer)
{
    const ir_node *owner = NULL;
    for (; inner && inner != outer; inner = inner->parent)
        owner = inner->owner;
    return owner ? s->step_of[owner->id] : NULL;
}

static void delay(size_t *stage_index, size_t earliest)
{
    if (*stage_index < earliest)
        *stage_index = earliest;
}

/* Notes that `region` uses `e`, which may delay the steps around the region. Returns the region's
 * first stage that knows `e`. */
static size_t use_size(stager *s, const ir_region *region, const expr *e)
{
    size_t earliest = 0;
    const node_list *definitions = definitions_of(s, e);
    for (size_t i = 0; i < definitions->count; i++) {
        const step *setter = s->step_of[definitions->items[i]->id];
        step *around = enclosing_step(s, region, setter->node->region);
        if (around != setter) /* a loop sets its symbols before its body starts */
            delay(around ? &around->stage : &earliest, setter->stage + 1);
    }
    return earliest;
}

static size_t use_dims(stager *s, const ir_region *region, const ir_node *node)
{
    size_t earliest = 0;
    for (int axis = 0; axis < node->rank; axis++)
        delay(&earliest, use_size(s, region, node->dims[axis]));
    return earliest;
}

static storage *storage_for(stager *s, const ir_node *value)
{
    const ir_node *node = ir_storage(value);
    storage **known = &s->staged.storage[node->id];
    if (!*known) {
        *known = ARENA_NEW(s->arena, storage);
        **known = (storage){.node = node, .kind = FORMAT_BUFFER_ARENA, .row = FORMAT_NONE};
        if (node->constant)
            (*known)->kind = FORMAT_BUFFER_CONSTANT;
        else if (node->op == IR_CARRIED || (node->op == IR_RESULT && !ir_is_call_result(node)))
            (*known)->kind = FORMAT_BUFFER_OWNED;
    }
    return *known;
}

/* Notes that `reader`, or else a move at the end of `region`, reads `value`. */
static void use_value(stager *s, const ir_region *region, step *reader, const ir_node *value)
{
    storage *source = storage_for(s, value);
    if (!source->writers.count)
        return;
    if (region != source->node->region)
        reader = enclosing_step(s, region, source->node->region);
    if (reader) {
        VEC_PUSH(s->arena, &source->readers, reader);
        delay(&reader->stage, source->last_stage);
    } else {
        source->outlives_stage = true;
    }
}

/* ---- Placing the steps -------------------------------------------------------------------- */

static stage *stage_at(stager *s, const ir_region *region, size_t index)
{
    stage_list *stages = &s->staged.regions[region_number(region)];
    while (stages->count <= index)
        VEC_PUSH(s->arena, stages, (stage){0});
    return &stages->items[index];
}

static void place_step(stager *s, step *placed)
{
    delay(&placed->stage, s->floors[region_number(placed->node->region)]);
    step_list *steps = &stage_at(s, placed->node->region, placed->stage)->steps;
    placed->position = (uint32_t)steps->count;
    VEC_PUSH(s->arena, steps, placed);
}

static void add_writer(stager *s, const ir_node *target, step *writer)
{
    storage *written = storage_for(s, target);
    if (written->kind == FORMAT_BUFFER_CONSTANT) /* one too large to keep in the executable */
        written->kind = FORMAT_BUFFER_ARENA;
    VEC_PUSH(s->arena, &written->writers, writer);
    delay(&written->last_stage, writer->stage);
}

/* The first stage that can give memory to what a kernel or call writes. */
static size_t use_target(stager *s, const ir_region *region, const ir_node *target)
{
    size_t earliest = use_dims(s, region, target);
    const ir_node *output = storage_for(s, target)->output;
    if (output)
        delay(&earliest, use_dims(s, region, output));
    return earliest;
}

static void place_task(stager *s, const task *t)
{
    const fusion_group *group = t->group;
    const ir_region *region = group->target->region;
    step *launch = ARENA_NEW(s->arena, step);
    *launch = (step){.node = group->target, .task = t};

    const expr *counts[] = {t->tile_count, t->scratch_bytes, t->flops, t->bytes};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        delay(&launch->stage, use_size(s, region, counts[i]));
    for (size_t i = 0; i < t->dims.count; i++)
        delay(&launch->stage, use_size(s, region, t->dims.items[i]));
    for (size_t i = 0; i < group->reads.count; i++)
        use_value(s, region, launch, group->reads.items[i]);
    delay(&launch->stage, use_target(s, region, group->target));

    storage *written = storage_for(s, group->target);
    if (t->is_sequel)
        delay(&launch->stage, written->last_stage);
    place_step(s, launch);
    step *before = t->is_sequel ? written->writers.items[written->writers.count - 1] : NULL;
    if (before && before->stage == launch->stage)
        VEC_PUSH(s->arena, &launch->predecessors, before);
    add_writer(s, group->target, launch);
}

static void use_yield(stager *s, const ir_region *region, const ir_node *value)
{
    use_value(s, region, NULL, value);
    stage_at(s, region, use_dims(s, region, value));
}

static void use_loop_operands(stager *s, step *loop)
{
    const ir_node *node = loop->node;
    delay(&loop->stage, use_size(s, node->region, node->control.trip_count));
    stage_at(s, node->control.regions[0], 0);
    for (int i = 0; i < node->control.carried_count; i++) {
        const ir_node *initial = node->inputs[i]->inputs[0];
        storage_for(s, node->inputs[i]);
        use_value(s, node->region, loop, initial);
        delay(&loop->stage, use_dims(s, node->region, initial));
    }
    for (int i = node->control.carried_count; i < node->input_count; i++)
        use_yield(s, node->control.regions[0], node->inputs[i]);
}

static void use_branch_values(stager *s, const ir_node *node)
{
    int count = (node->input_count - 1) / 2;
    for (int side = 0; side < 2; side++) {
        stage_at(s, node->control.regions[side], 0);
        for (int i = 0; i < count; i++)
            use_yield(s, node->control.regions[side], node->inputs[1 + side * count + i]);
    }
}

static void use_call_operands(stager *s, step *call)
{
    const ir_node *node = call->node;
    for (int i = 0; i < node->input_count; i++) {
        use_value(s, node->region, call, node->inputs[i]);
        delay(&call->stage, use_dims(s, node->region, node->inputs[i]));
    }
    for (int i = 0; i < node->call.result_count; i++)
        delay(&call->stage, use_target(s, node->region, ir_result(s->g, node, i)));
}

static void place_checks(stager *s, const ir_region *region)
{
    const check_list *checks = &s->checks[region_number(region)];
    for (size_t i = 0; i < checks->count; i++) {
        const ir_check *check = checks->items[i];
        size_t index = use_size(s, region, check->a);
        delay(&index, use_size(s, region, check->b));
        stage *tester = stage_at(s, region, index);
        VEC_PUSH(s->arena, &tester->checks, check);
    }
}

static void place_structure(stager *s, step *placed)
{
    const ir_node *node = placed->node;
    if (node->op == IR_LOOP) {
        use_loop_operands(s, placed);
        place_checks(s, node->control.regions[0]);
    } else if (node->op == IR_CALL) {
        use_call_operands(s, placed);
    } else {
        use_value(s, node->region, placed, node->inputs[0]);
    }
    if (node->op == IR_IF) {
        use_branch_values(s, node);
        place_checks(s, node->control.regions[0]);
        place_checks(s, node->control.regions[1]);
    }
    place_step(s, placed);

    /* A kernel can rely on a check without naming its symbols, as when reshapes by way of them
     * have folded. It does come after their definitions, so all that comes after waits. */
    if (s->is_checked[node->id])
        delay(&s->floors[region_number(node->region)], placed->stage + 1);
}

/* ---- Before and after --------------------------------------------------------------------- */

static void mark_checked(stager *s, const ir_check *check, const expr *e)
{
    const node_list *definitions = definitions_of(s, e);
    for (size_t i = 0; i < definitions->count; i++)
        if (definitions->items[i]->region == check->region)
            s->is_checked[definitions->items[i]->id] = true;
}

static void sort_checks(stager *s)
{
    for (size_t i = 0; i < s->g->checks.count; i++) {
        const ir_check *check = &s->g->checks.items[i];
        VEC_PUSH(s->arena, &s->checks[region_number(check->region)], check);
        mark_checked(s, check, check->a);
        mark_checked(s, check, check->b);
    }
}

static void mark_ports(stager *s)
{
    for (size_t i = 0; i < s->g->inputs.count; i++) {
        storage *input = storage_for(s, s->g->inputs.items[i]);
        input->kind = FORMAT_BUFFER_INPUT;
        input->place = i;
    }
    for (size_t i = 0; i < s->g->outputs.count; i++) {
        storage *output = storage_for(s, s->g->outputs.items[i].value);
        output->kind = FORMAT_BUFFER_OUTPUT;
        output->place = i;
        output->output = s->g->outputs.items[i].value;
    }
}

/* An operator that keeps an input then holds only that block, which nothing overwrites. */
static void give_inputs_own_blocks(stager *s, const ir_node *call)
{
    const ir_callee *callee = call->call.callee;
    if (!attribute_find(callee->attributes, callee->attribute_count, RESERVED_KEEPS))
        return;
    for (int i = 0; i < call->input_count; i++) {
        storage *input = storage_for(s, call->inputs[i]);
        if (input->kind == FORMAT_BUFFER_ARENA)
            input->kind = FORMAT_BUFFER_OWNED;
    }
}

static void add_structure_step(stager *s, const ir_node *node)
{
    s->step_of[node->id] = ARENA_NEW(s->arena, step);
    s->step_of[node->id]->node = node;
    if (node->op == IR_CALL)
        give_inputs_own_blocks(s, node);

    /* What a kernel yields leaves by a swap of blocks. */
    for (int i = 1; node->op == IR_IF && i < node->input_count; i++)
        storage_for(s, node->inputs[i])->kind = FORMAT_BUFFER_OWNED;
    for (int i = 0; node->op == IR_LOOP && i < node->control.carried_count; i++)
        if (loop_changes(node, i))
            storage_for(s, node->inputs[node->control.carried_count + i])->kind =
                FORMAT_BUFFER_OWNED;
}

/* An `if` or loop is listed once for each reader inside it, and this drops such runs. */
static step_list steps_in_stage(arena *a, const step_list *steps, size_t stage_index)
{
    step_list found = {0};
    for (size_t i = 0; i < steps->count; i++)
        if (steps->items[i]->stage == stage_index && (!i || steps->items[i] != steps->items[i - 1]))
            VEC_PUSH(a, &found, steps->items[i]);
    return found;
}

/* Orders the readers after the writers, and gives the buffer to the stage that makes it. */
static void settle_storage(stager *s, storage *written)
{
    step_list writers = steps_in_stage(s->arena, &written->writers, written->last_stage);
    step_list readers = steps_in_stage(s->arena, &written->readers, written->last_stage);
    order_after(s->arena, &writers, &readers);
    if (written->node->op == IR_RESULT && !ir_is_call_result(written->node))
        return;

    size_t first = written->last_stage, last = written->last_stage;
    for (size_t i = 0; i < written->writers.count; i++)
        if (written->writers.items[i]->stage < first)
            first = written->writers.items[i]->stage;
    for (size_t i = 0; i < written->readers.count; i++)
        delay(&last, written->readers.items[i]->stage);
    written->outlives_stage |= first != last;
    written->writers = steps_in_stage(s->arena, &written->writers, first);
    written->readers = steps_in_stage(s->arena, &written->readers, first);
    stage *maker = stage_at(s, written->node->region, first);
    VEC_PUSH(s->arena, &maker->buffers, written);
}

staged_graph divide_into_stages(arena *a, const ir_graph *g, const task *tasks, size_t task_count)
{
    size_t node_count = g->nodes.count, region_count = g->regions.count + 1;
    stager s = {
        .arena = a,
        .g = g,
        .staged.storage = ARENA_ARRAY(a, storage *, node_count),
        .staged.regions = ARENA_ARRAY(a, stage_list, region_count),
        .step_of = ARENA_ARRAY(a, step *, node_count),
        .is_checked = ARENA_ARRAY(a, bool, node_count),
        .checks = ARENA_ARRAY(a, check_list, region_count),
        .floors = ARENA_ARRAY(a, size_t, region_count),
    };
    const bool *live = ir_find_live(a, g);
    mark_ports(&s);
    sort_checks(&s);
    for (size_t id = 0; id < node_count; id++) {
        const ir_node *node = g->nodes.items[id];
        if (live[id] && (node->op == IR_BIND || ir_has_results(node)))
            add_structure_step(&s, node);
    }

    /* By id, so that all that a step waits for, and all that is inside it, is already placed. */
    size_t next_task = 0;
    for (size_t id = 0; id < node_count; id++) {
        const ir_node *node = g->nodes.items[id];
        while (next_task < task_count && tasks[next_task].group->target == node)
            place_task(&s, &tasks[next_task++]);
        if (s.step_of[id])
            place_structure(&s, s.step_of[id]);
        if (node->op == IR_RESULT && live[id])
            add_writer(&s, node, s.step_of[node->inputs[0]->id]);
    }
    assert(next_task == task_count);
    stage_at(&s, NULL, 0);
    place_checks(&s, NULL);

    for (size_t id = 0; id < node_count; id++)
        if (s.staged.storage[id] && s.staged.storage[id]->writers.count)
            settle_storage(&s, s.staged.storage[id]);
    return s.staged;
}
