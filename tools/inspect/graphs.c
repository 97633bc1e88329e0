/* Gives a model's graph, and that of each pass, one public form. */
#include "ir/build.h"
#include "ir/schedule.h"
#include "ir/text.h"
#include "tools/inspect/inspection.h"

const char *type_text_of(weir_inspection *in, const ir_node *node)
{
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < node->rank; axis++)
        dims[axis] = node->dims[axis];
    bool is_imported = in->imported && node->id < in->imported->nodes.count &&
                       in->imported->nodes.items[node->id] == node;
    for (int axis = 0; axis < node->rank && is_imported && in->fixed_sizes.count; axis++)
        dims[axis] = expr_substitute(in->exprs, dims[axis], &in->fixed_sizes);
    return ir_type_text(&(ir_graph){.arena = in->arena},
                        &(ir_node){.dtype = node->dtype, .rank = node->rank, .dims = dims});
}

int32_t source_of(const weir_inspection *in, const char *origin)
{
    const record_node *node = map_get_pointer(&in->record.nodes_by_origin, origin);
    return node ? node->index : WEIR_NO_ID;
}

/* ---- From a record ------------------------------------------------------------------------ */

static weir_inspected_value describe_value(weir_inspection *in, const record_value *value)
{
    static const char *const roles[] = {[RECORD_INPUT] = "input",
                                        [RECORD_CONSTANT] = "constant",
                                        [RECORD_COMPUTED] = "computed",
                                        [RECORD_ARGUMENT] = "argument"};
    bool is_exposed =
        value->role == RECORD_CONSTANT && value->tensor && value->tensor->op == IR_INPUT;
    return (weir_inspected_value){.name = value->name,
                                  .role = roles[is_exposed ? RECORD_INPUT : value->role],
                                  .type =
                                      value->tensor ? type_text_of(in, value->tensor) : value->type,
                                  .producer = value->producer,
                                  .parameters = is_exposed ? 0 : value->parameters,
                                  .is_output = value->is_output};
}

static weir_ids as_ids(const record_indices *indices)
{
    return (weir_ids){indices->items, indices->count};
}

static weir_inspected_node describe_node(arena *a, const record_node *node)
{
    weir_inspected_pair *attributes = ARENA_ARRAY(a, weir_inspected_pair, node->attributes.count);
    for (size_t i = 0; i < node->attributes.count; i++)
        attributes[i] =
            (weir_inspected_pair){node->attributes.items[i].key, node->attributes.items[i].value};
    return (weir_inspected_node){.id = node->index,
                                 .name = node->name,
                                 .op = node->op,
                                 .domain = node->domain,
                                 .parent = node->parent,
                                 .region = node->region,
                                 .inputs = as_ids(&node->inputs),
                                 .outputs = as_ids(&node->outputs),
                                 .yields = as_ids(&node->yields),
                                 .attributes = {attributes, node->attributes.count},
                                 .fate = "unknown",
                                 .source = WEIR_NO_ID};
}

static void note_reads(arena *a, stage_graph *graph, weir_inspected_node *node)
{
    for (size_t i = 0; i < node->inputs.count; i++) {
        if (node->inputs.items[i] == WEIR_NO_ID)
            continue;
        weir_inspected_value *value = &graph->values[node->inputs.items[i]];
        if (!value->readers.count)
            node->parameters = saturating_add(node->parameters, value->parameters);
        ids_add(a, &value->readers, node->id);
    }
}

void graph_from_record(weir_inspection *in, const import_record *r, stage_graph *out_graph)
{
    arena *a = in->arena;
    out_graph->nodes = ARENA_ARRAY(a, weir_inspected_node, r->nodes.count);
    out_graph->values = ARENA_ARRAY(a, weir_inspected_value, r->values.count);
    for (size_t i = 0; i < r->values.count; i++) {
        out_graph->values[i] = describe_value(in, r->values.items[i]);
        out_graph->values[i].id = (int32_t)i;
    }
    for (size_t i = 0; i < r->nodes.count; i++) {
        out_graph->nodes[i] = describe_node(a, r->nodes.items[i]);
        note_reads(a, out_graph, &out_graph->nodes[i]);
    }
    out_graph->public = (weir_inspected_graph){
        LIST_ADDRESSES(a, out_graph->nodes, r->nodes.count), r->nodes.count,
        LIST_ADDRESSES(a, out_graph->values, r->values.count), r->values.count};
}

/* ---- From primitives ---------------------------------------------------------------------- */

typedef struct lister {
    import_record *record;
    arena *scratch;
    const ir_graph *g;
    ir_schedule schedule;
    const char *listing;
    const ir_listed *listed;
    int32_t *values;      /* by id */
    node_list primitives; /* by node of the record */
    VEC(size_t) lines;    /* likewise */
} lister;

static int32_t add_value(const lister *l, const ir_node *node, record_role role, int32_t producer)
{
    import_record *r = l->record;
    const char *name = node->op == IR_INPUT ? node->name : l->listed[node->id].name;
    int32_t value = l->values[node->id] = record_add_value(r, name ? name : "", role, producer);
    r->values.items[value]->tensor = node;
    if (node->op == IR_CONST) {
        int64_t dims[WEIR_MAX_RANK];
        for (int axis = 0; axis < node->rank; axis++)
            dims[axis] = node->dims[axis]->value;
        record_store(r, value, node->dtype, (size_t)node->rank, dims);
    }
    return value;
}

static void add_uses(const lister *l, record_indices *uses, const ir_node *const *nodes, int count)
{
    for (int i = 0; i < count; i++)
        VEC_PUSH(l->record->arena, uses, l->values[nodes[i]->id]);
}

/* Without its indent, or the comment that gives its type. */
static const char *statement_of(const lister *l, const ir_node *node)
{
    const char *start = l->listing + l->listed[node->id].line;
    start += strspn(start, " ");
    size_t length = strcspn(start, "\n");
    const char *comment = node->op == IR_CALL ? NULL : memmem(start, length, ")  # ", 5);
    return arena_printf(l->scratch, "%.*s", (int)(comment ? (size_t)(comment + 1 - start) : length),
                        start);
}

static void list_region(lister *l, const ir_region *region, int32_t parent, const char *name);

static void list_loop(lister *l, const ir_node *loop, record_node *entry)
{
    int count = loop->control.carried_count;
    for (int i = 0; i < count; i++) {
        add_uses(l, &entry->inputs, loop->inputs[i]->inputs, 1);
        add_value(l, loop->inputs[i], RECORD_ARGUMENT, entry->index);
    }
    list_region(l, loop->control.regions[0], entry->index, "body");
    add_uses(l, &entry->yields, loop->inputs + count, loop->input_count - count);
}

static void list_node(lister *l, const ir_node *node, int32_t parent, const char *region)
{
    import_record *r = l->record;
    int result_count = build_result_count(node);
    const char *name = l->listed[result_count ? ir_result(l->g, node, 0)->id : node->id].name;
    const char *op = node->op == IR_CALL ? node->call.callee->name : ir_op_name(node->op);
    record_node *entry =
        record_add_node(r, name ? name : op, op,
                        node->op == IR_CALL ? node->call.callee->domain : "", parent, region);
    entry->was_imported = true;
    VEC_PUSH(l->scratch, &l->primitives, node);
    VEC_PUSH(r->arena, &l->lines, l->listed[node->id].line);
    if (l->listed[node->id].line)
        record_add_attribute(r, entry, "statement", statement_of(l, node));

    if (node->op == IR_LOOP)
        list_loop(l, node, entry);
    else
        add_uses(l, &entry->inputs, node->inputs, node->op == IR_IF ? 1 : node->input_count);
    if (node->op == IR_IF) {
        list_region(l, node->control.regions[true], entry->index, "then");
        list_region(l, node->control.regions[false], entry->index, "else");
        add_uses(l, &entry->yields, node->inputs + 1, node->input_count - 1);
    }
    for (int i = 0; i < result_count; i++)
        VEC_PUSH(r->arena, &entry->outputs,
                 add_value(l, ir_result(l->g, node, i), RECORD_COMPUTED, entry->index));
    if (ir_op_family(node->op) != IR_STRUCTURE)
        VEC_PUSH(r->arena, &entry->outputs, add_value(l, node, RECORD_COMPUTED, entry->index));
}

/* Recurses no deeper than IR_MAX_REGION_DEPTH. */
static void list_region(lister *l, const ir_region *region, int32_t parent, const char *name)
{
    const ir_node_list *nodes = &ir_schedule_of(&l->schedule, region)->nodes;
    for (size_t i = 0; i < nodes->count; i++) {
        ir_op op = nodes->items[i]->op;
        if (op != IR_INPUT && op != IR_CARRIED && op != IR_RESULT)
            list_node(l, nodes->items[i], parent, name);
    }
}

/* Returns the primitive of each node, in `scratch`. */
static node_list graph_from_primitives(weir_inspection *in, arena *scratch, const ir_graph *g,
                                       import_record *r, stage_graph *out_graph)
{
    buffer listing = {.arena = in->arena};
    lister l = {r,
                scratch,
                g,
                ir_schedule_graph(scratch, g),
                .listed = ir_print_listed(&listing, g),
                .values = ARENA_ARRAY(scratch, int32_t, g->nodes.count)};
    l.listing = listing.bytes;
    for (size_t i = 0; i < g->inputs.count; i++)
        add_value(&l, g->inputs.items[i], RECORD_INPUT, RECORD_NONE);
    list_region(&l, NULL, RECORD_NONE, NULL);
    for (size_t i = 0; i < g->outputs.count; i++)
        r->values.items[l.values[g->outputs.items[i].value->id]]->is_output = true;
    graph_from_record(in, r, out_graph);
    out_graph->listing = l.listing;
    out_graph->lines = l.lines.items;
    return l.primitives;
}

/* Many primitives may have one origin, so each gets a copy, by whose address it is known. */
void source_from_primitives(weir_inspection *in)
{
    arena *scratch = arena_new(in->arena);
    in->record.format = "ir";
    node_list primitives =
        graph_from_primitives(in, scratch, in->imported, &in->record, &in->source);
    for (size_t i = 0; i < primitives.count; i++) {
        ir_node *node = (ir_node *)primitives.items[i];
        node->origin = arena_printf(in->arena, "%s", node->origin ? node->origin : "");
        record_origin(&in->record, node->origin, in->record.nodes.items[i]);
    }
    arena_free(scratch);
}

/* ---- The graph of a pass ------------------------------------------------------------------ */

typedef struct capture {
    weir_inspection *in;
    const char *stage;
    stage_graph *graph;
} capture;

static void capture_graph(void *context, const char *stage, const ir_graph *g)
{
    capture *c = context;
    if (!is_word(stage, c->stage))
        return;
    weir_inspection *in = c->in;
    arena *scratch = arena_new(in->arena);
    c->graph = ARENA_NEW(in->arena, stage_graph);
    node_list primitives =
        graph_from_primitives(in, scratch, g, &(import_record){.arena = in->arena}, c->graph);
    const node_work *work = count_work(in, scratch, g);
    for (size_t i = 0; i < primitives.count; i++) {
        const ir_node *primitive = primitives.items[i];
        weir_inspected_node *node = &c->graph->nodes[i];
        node->multiply_adds = work[primitive->id].multiply_adds;
        node->flops = work[primitive->id].flops;
        node->fate = primitive->constant        ? "constant"
                     : primitive->op == IR_DIMS ? "size"
                                                : "computed";
        node->source = source_of(in, primitive->origin);
    }
    arena_free(scratch);
}

/* The passes free each graph as they go, so they are run again. */
weir_status graph_at_stage(weir_inspection *in, const char *stage, const stage_graph **out_graph)
{
    *out_graph = &in->source;
    if (is_word(stage, "source") || (*out_graph = find_named(&in->graphs, stage)))
        return NULL;
    capture c = {in, stage, NULL};
    capture_graph(&c, "imported", in->imported);
    if (!c.graph) {
        compilation again = in->compilation;
        again.arena = arena_new(in->arena);
        again.watcher = &(pass_watcher){capture_graph, &c};
        weir_status status = compile_passes(&again);
        arena_free(again.arena);
        if (!c.graph)
            return status;
        weir_status_free(status); /* of a later pass */
    }
    map_put(in->arena, &in->graphs, stage, strlen(stage), *out_graph = c.graph);
    return NULL;
}
