/* Links source nodes and steps, through the origin that each primitive keeps from pass to pass, and
 * says what became of the nodes that are in no step. */
#include "ir/position.h"
#include "tools/inspect/inspection.h"

enum { MOST_VIEWS = 128 }; /* that are looked through */

/* Equal primitives are one, with the origin of the first node to ask. That matters little for real
 * work, but every Relu asks for the same zeros. */
static bool is_literal(const ir_node *node)
{
    for (int i = 0; i < MOST_VIEWS && ir_is_view(node) && !node->constant; i++)
        node = node->inputs[0];
    return node->constant || node->op == IR_IOTA || node->op == IR_DIMS;
}

static bool is_work(const ir_node *node)
{
    return !ir_is_view(node) && !is_literal(node) && node->op != IR_INPUT;
}

void note_stage(void *inspection, const char *stage, const ir_graph *g)
{
    weir_inspection *in = inspection;
    VEC_PUSH(in->arena, &in->stages, stage);
    in->graph_stage_count++;
    arena *scratch = arena_new(in->arena);
    const bool *live = ir_find_live(scratch, g);
    for (size_t id = 0; id < g->nodes.count; id++) {
        const ir_node *node = g->nodes.items[id];
        int32_t source = live[id] ? source_of(in, node->origin) : WEIR_NO_ID;
        if (source == WEIR_NO_ID)
            continue;
        node_history *history = &in->histories[source];
        history->does_work |= g == in->imported && is_work(node);
        history->has_literal |= g == in->imported && is_literal(node) && !node->constant;
        if (node->constant)
            history->last_seen_constant = in->stages.count;
        else if (!is_literal(node))
            history->last_seen = in->stages.count;
    }
    arena_free(scratch);
}

/* ---- Steps -------------------------------------------------------------------------------- */

static void link_pair(weir_inspection *in, int32_t step, int32_t node)
{
    if (node != WEIR_NO_ID)
        ids_add(in->arena, &in->source.nodes[node].steps, step);
}

/* A node that does work also has views, which its neighbours may share. Those count only in a step
 * that does nothing but move data. */
static void link_member(weir_inspection *in, int32_t step, const ir_node *member, bool only_moves)
{
    int32_t source = source_of(in, member->origin);
    if (source != WEIR_NO_ID && !is_literal(member) &&
        (!ir_is_view(member) || !in->histories[source].does_work ||
         (only_moves && member->op != IR_RESHAPE)))
        link_pair(in, step, source);
}

static void describe_group(weir_inspection *in, weir_inspected_step *step,
                           const fusion_group *group)
{
    static const char *const kinds[] = {[GROUP_MAP] = "map",
                                        [GROUP_ROW] = "row",
                                        [GROUP_ANCHOR] = "anchor",
                                        [GROUP_SERIAL] = "serial",
                                        [GROUP_ATTENTION] = "attention"};
    bool only_moves = true;
    for (size_t i = 0; i < group->members.count; i++)
        only_moves &= !is_work(group->members.items[i]);
    buffer ops = {.arena = in->arena};
    for (size_t i = 0; i < group->members.count + group->placements.count; i++) {
        const ir_node *node = i < group->members.count
                                  ? group->members.items[i]
                                  : group->placements.items[i - group->members.count].node;
        link_member(in, step->id, node, only_moves);
        bool is_plain = node->op == IR_RESHAPE || node->op == IR_BROADCAST || is_literal(node);
        if (!is_plain || (node == group->value && !ops.size))
            buffer_printf(&ops, "%s%s", ops.size ? " " : "", ir_op_name(node->op));
    }
    step->group = kinds[group->kind];
    step->ops = buffer_text(&ops);
    step->type = type_text_of(in, group->value);
}

static void link_step(weir_inspection *in, weir_inspected_step *step)
{
    table_step source = in->tables->steps.items[step->id];
    step->node = source_of(in, source.task ? source.task->group->origin : source.node->origin);
    link_pair(in, step->id, step->node);
    if (step->node != WEIR_NO_ID)
        step->name = in->source.nodes[step->node].name;
    if (source.task)
        describe_group(in, step, source.task->group);
}

static void describe_buffer(weir_inspection *in, weir_inspected_buffer *b)
{
    if (!b->type)
        b->type = type_text_of(in, in->tables->buffer_nodes.items[b->id]);
    if (!b->name && b->writers.count)
        b->name = in->steps[b->writers.items[0]].name;
}

/* ---- Fates -------------------------------------------------------------------------------- */

static const ir_node *tensor_of(const weir_inspection *in, int32_t value)
{
    return value == WEIR_NO_ID ? NULL : in->record.values.items[value]->tensor;
}

/* "constant" or "size" if the import knew all its results; otherwise NULL. */
static const char *folded_fate(const weir_inspection *in, const weir_inspected_node *node)
{
    const char *fate = NULL;
    for (size_t i = 0; i < node->outputs.count; i++) {
        if (node->outputs.items[i] == WEIR_NO_ID)
            continue;
        const ir_node *tensor = tensor_of(in, node->outputs.items[i]);
        if (!tensor || (!tensor->constant && tensor->op != IR_DIMS))
            return NULL;
        fate = !tensor->constant ? "size" : fate ? fate : "constant";
    }
    return fate;
}

static void need(const weir_inspection *in, arena *a, weir_ids values, bool *is_needed,
                 weir_ids *pending)
{
    for (size_t i = 0; i < values.count; i++) {
        int32_t node = values.items[i] == WEIR_NO_ID ? WEIR_NO_ID
                                                     : in->source.values[values.items[i]].producer;
        if (node != WEIR_NO_ID && !is_needed[node]) {
            is_needed[node] = true;
            ids_push(a, pending, node);
        }
    }
}

/* By node: whether an output needs its elements, and not only its shape. */
static const bool *find_needed(const weir_inspection *in, arena *a)
{
    bool *is_needed = ARENA_ARRAY(a, bool, in->source.public.node_count);
    weir_ids pending = {0};
    for (int32_t id = 0; (size_t)id < in->source.public.value_count; id++)
        if (in->source.values[id].is_output)
            need(in, a, (weir_ids){&id, 1}, is_needed, &pending);
    for (size_t i = 0; i < pending.count; i++) {
        const weir_inspected_node *node = &in->source.nodes[pending.items[i]];
        if (folded_fate(in, node))
            continue;
        need(in, a, node->inputs, is_needed, &pending);
        need(in, a, node->yields, is_needed, &pending);
    }
    return is_needed;
}

/* The step of an earlier node that computes the very same. */
static int32_t step_of_twin(const weir_inspection *in, const weir_inspected_node *node)
{
    const ir_node *result = node->outputs.count ? tensor_of(in, node->outputs.items[0]) : NULL;
    for (size_t i = 0; i < node->inputs.count; i++)
        if (tensor_of(in, node->inputs.items[i]) == result)
            return WEIR_NO_ID;
    int32_t id = result ? source_of(in, result->origin) : WEIR_NO_ID;
    if (id == WEIR_NO_ID || id == node->id)
        return WEIR_NO_ID;
    const weir_inspected_node *twin = &in->source.nodes[id];
    return twin->steps.count && is_word(twin->op, node->op) ? twin->steps.items[0] : WEIR_NO_ID;
}

/* `onward` has, for each later node, its first step or else the first that reads its results. */
static int32_t first_step_after(const weir_inspection *in, const weir_inspected_node *node,
                                const int32_t *onward)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        int32_t value = node->outputs.items[i];
        weir_ids readers = value == WEIR_NO_ID ? (weir_ids){0} : in->source.values[value].readers;
        for (size_t k = 0; k < readers.count; k++)
            if (readers.items[k] > node->id && onward[readers.items[k]] != WEIR_NO_ID)
                return onward[readers.items[k]];
    }
    return WEIR_NO_ID;
}

/* For a node that is needed, but whose primitives are in no step. Where a pass took work away, it
 * did so in rewriting a reader, which took that work on. */
static void explain_absence(weir_inspection *in, weir_inspected_node *node, int32_t next_step)
{
    const node_history *history = &in->histories[node->id];
    bool is_made_in_place = !history->last_seen && history->has_literal;
    node->stage = history->last_seen ? in->stages.items[history->last_seen]
                  : is_made_in_place ? "fusion"
                                     : "imported";
    bool was_fixed = is_word(node->stage, "sizes");
    int32_t step = is_made_in_place || (history->does_work && !was_fixed) ? next_step
                   : history->last_seen                                   ? WEIR_NO_ID
                                                                          : step_of_twin(in, node);
    if (step != WEIR_NO_ID)
        link_pair(in, step, node->id);
    node->fate = step != WEIR_NO_ID                                              ? "merged"
                 : was_fixed && history->last_seen_constant > history->last_seen ? "constant"
                                                                                 : "removed";
}

static void settle_fates(weir_inspection *in, arena *scratch)
{
    size_t count = in->source.public.node_count;
    const bool *is_needed = find_needed(in, scratch);
    bool *holds_steps = ARENA_ARRAY(scratch, bool, count);
    int32_t *onward = ARENA_ARRAY(scratch, int32_t, count);
    for (size_t i = count; i-- > 0;) {
        weir_inspected_node *node = &in->source.nodes[i];
        const char *folded = folded_fate(in, node);
        onward[i] = node->steps.count ? node->steps.items[0]
                    : folded          ? WEIR_NO_ID
                                      : first_step_after(in, node, onward);
        if (node->steps.count || holds_steps[i] || folded)
            node->fate = node->steps.count ? "computed" : holds_steps[i] ? "inlined" : folded;
        else if (!is_needed[i] || !in->record.nodes.items[i]->was_imported)
            node->fate = "unused";
        else
            explain_absence(in, node, onward[i]);
        if (node->parent != WEIR_NO_ID)
            holds_steps[node->parent] |= node->steps.count || holds_steps[i];
    }
}

void link_nodes(weir_inspection *in)
{
    size_t count = in->source.public.node_count;
    for (size_t i = 0; i < count && !in->tables; i++) {
        const record_node *entry = in->record.nodes.items[i];
        in->source.nodes[i].fate = entry->is_blocked     ? "blocked"
                                   : entry->was_imported ? "imported"
                                                         : "unknown";
    }
    if (!in->tables)
        return;
    for (size_t i = 0; i < in->model.step_count; i++)
        link_step(in, &in->steps[i]);
    for (size_t i = 0; i < in->model.buffer_count; i++)
        describe_buffer(in, &in->buffers[i]);
    arena *scratch = arena_new(in->arena);
    settle_fates(in, scratch);
    arena_free(scratch);
    for (size_t i = 0; i < count; i++) {
        weir_ids steps = in->source.nodes[i].steps;
        for (size_t k = 0; k < steps.count; k++)
            ids_push(in->arena, &in->steps[steps.items[k]].nodes, (int32_t)i);
    }
}
