/* Prints a graph or the plan for Graphviz. Names appear only inside quoted labels. */
#include "tools/inspect/print/print.h"

#include <inttypes.h>

enum { LONGEST_LINE = 60, MOST_LINES = 12 }; /* of a label */

#define FILL_PLAIN "#f4f4f5"
#define FILL_FADED "#ffffff"
#define FILL_PRODUCT "#dbeafe"
#define FILL_PORT "#dcfce7"
#define FILL_ALERT "#fecaca"
#define CRITICAL ", color=\"#dc2626\", penwidth=2"

/* Graphviz gives a meaning to backslashes and to entities, and its SVG has no room for U+FFFE or
 * U+FFFF. A long line keeps both its ends. */
static void add_line(buffer *label, const char *safe_text)
{
    size_t length = strlen(safe_text);
    if (label->size)
        buffer_printf(label, "\\n");
    for (size_t i = 0; i < length; i++) {
        const char *c = &safe_text[i];
        bool starts_character = (*c & 0xc0) != 0x80;
        if (i >= LONGEST_LINE / 3 && length - i > LONGEST_LINE && starts_character) {
            buffer_printf(label, "...");
            for (i = length - 2 * LONGEST_LINE / 3; (safe_text[i] & 0xc0) == 0x80;)
                i++;
            c = &safe_text[i];
        }
        if (*c == '&') {
            buffer_printf(label, "&amp;");
        } else if (strncmp(c, "\xef\xbf\xbe", 3) == 0 || strncmp(c, "\xef\xbf\xbf", 3) == 0) {
            buffer_printf(label, "\xef\xbf\xbd");
            i += 2;
        } else {
            buffer_printf(label, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        }
    }
}

static void add_name(buffer *label, const char *name)
{
    if (name && *name)
        add_line(label, quote_bare(label->arena, name));
}

static void put_box(const view *v, char kind, int32_t id, const buffer *label, const char *fill,
                    const char *more)
{
    buffer_printf(v->out, "  %c%" PRId32 " [label=\"%s\", fillcolor=\"%s\"%s];\n", kind, id,
                  buffer_text(label), fill, more);
}

static void put_edge(const view *v, char from_kind, int32_t from, char to_kind, int32_t to,
                     const char *text, const char *more)
{
    buffer label = {.arena = v->arena};
    add_name(&label, text);
    buffer_printf(v->out, "  %c%" PRId32 " -> %c%" PRId32 " [label=\"%s\"%s];\n", from_kind, from,
                  to_kind, to, buffer_text(&label), more);
}

/* ---- Regions ------------------------------------------------------------------------------ */

/* The clusters that are open. Entries must come in order, each followed by those inside it. */
typedef struct cluster {
    int32_t owner;
    const char *region;
} cluster;

typedef VEC(cluster) cluster_stack;

static void close_cluster(const view *v, cluster_stack *open)
{
    open->count--;
    buffer_printf(v->out, "  }\n");
}

static bool is_open(const cluster_stack *open, int32_t owner, const char *region)
{
    for (size_t i = 0; i < open->count; i++)
        if (open->items[i].owner == owner && is_word(open->items[i].region, region))
            return true;
    return false;
}

/* `outer` owns the region that holds `owner`, or is WEIR_NO_ID. */
static void enter_region(const view *v, cluster_stack *open, int32_t owner, const char *region,
                         int32_t outer)
{
    bool was_open = owner == WEIR_NO_ID || is_open(open, owner, region);
    while (open->count && open->items[open->count - 1].owner != (was_open ? owner : outer))
        close_cluster(v, open);
    if (was_open)
        return;
    buffer label = {.arena = v->arena};
    add_name(&label, region);
    buffer_printf(v->out, "  subgraph cluster_%zu {\n  label=\"%s\";\n", v->out->size,
                  buffer_text(&label));
    VEC_PUSH(v->arena, open, (cluster){owner, region});
}

/* ---- Graphs ------------------------------------------------------------------------------- */

/* Constants would be most of the boxes, so they are only lines of their readers' labels. */
static bool is_drawn(const view *v, int32_t id)
{
    return is_shown(v->in_graph.nodes, id) &&
           (!is_word(v->graph->nodes[id].fate, "constant") || v->graph->nodes[id].yields.count ||
            (v->named && v->graph == &v->in->source && v->named[id]));
}

static bool is_constant(const view *v, const weir_inspected_value *value)
{
    return is_word(value->role, "constant") ||
           (value->producer != WEIR_NO_ID &&
            is_word(v->graph->nodes[value->producer].fate, "constant"));
}

static void put_node(const view *v, const weir_inspected_node *node)
{
    buffer label = {.arena = v->arena};
    add_line(&label, op_text(v->arena, node->domain, node->op));
    add_name(&label,
             node->source == WEIR_NO_ID ? node->name : v->m->source->nodes[node->source]->name);
    for (size_t i = 0; i < node->inputs.count && i < MOST_LINES; i++)
        if (node->inputs.items[i] != WEIR_NO_ID &&
            is_constant(v, &v->graph->values[node->inputs.items[i]]))
            add_name(&label, v->graph->values[node->inputs.items[i]].type);
    if (v->graph == &v->in->source)
        add_line(&label, fate_text(v->arena, node));
    bool is_named =
        v->named && is_shown(v->named, v->graph == &v->in->source ? node->id : node->source);
    const char *fill = is_word(node->fate, "blocked")    ? FILL_ALERT
                       : node->multiply_adds             ? FILL_PRODUCT
                       : is_word(node->fate, "computed") ? FILL_PLAIN
                                                         : FILL_FADED;
    put_box(v, 'n', node->id, &label, fill, is_named ? ", penwidth=3" : "");
}

static void put_edges(const view *v, const weir_inspected_node *node, weir_ids values,
                      const char *more)
{
    for (size_t i = 0; i < values.count; i++) {
        const weir_inspected_value *value =
            values.items[i] == WEIR_NO_ID ? NULL : &v->graph->values[values.items[i]];
        if (value && is_word(value->role, "input"))
            put_edge(v, 'v', value->id, 'n', node->id, NULL, more);
        else if (value && is_drawn(v, value->producer))
            put_edge(v, 'n', value->producer, 'n', node->id, value->type, more);
    }
}

static void put_port(const view *v, const weir_inspected_value *value, bool is_output)
{
    buffer label = {.arena = v->arena};
    add_name(&label, value->name);
    add_name(&label, value->type);
    put_box(v, is_output ? 'o' : 'v', value->id, &label, FILL_PORT, "");
    if (is_output && is_word(value->role, "input"))
        put_edge(v, 'v', value->id, 'o', value->id, NULL, "");
    else if (is_output && is_drawn(v, value->producer))
        put_edge(v, 'n', value->producer, 'o', value->id, NULL, "");
}

static void put_graph(const view *v)
{
    const stage_graph *g = v->graph;
    cluster_stack open = {0};
    for (size_t i = 0; i < g->public.node_count; i++) {
        const weir_inspected_node *node = &g->nodes[i];
        if (!is_drawn(v, node->id))
            continue;
        enter_region(v, &open, node->parent, node->region,
                     node->parent == WEIR_NO_ID ? WEIR_NO_ID : g->nodes[node->parent].parent);
        put_node(v, node);
    }
    enter_region(v, &open, WEIR_NO_ID, NULL, WEIR_NO_ID);
    for (size_t i = 0; i < g->public.value_count; i++) {
        if (is_shown(v->in_graph.values, (int32_t)i) && is_word(g->values[i].role, "input"))
            put_port(v, &g->values[i], false);
        if (is_shown(v->in_graph.values, (int32_t)i) && g->values[i].is_output)
            put_port(v, &g->values[i], true);
    }
    for (size_t i = 0; i < g->public.node_count; i++) {
        if (!is_drawn(v, (int32_t)i))
            continue;
        put_edges(v, &g->nodes[i], g->nodes[i].inputs, "");
        put_edges(v, &g->nodes[i], g->nodes[i].yields, ", style=dashed");
    }
}

/* ---- The plan ----------------------------------------------------------------------------- */

static void put_step(const view *v, const weir_inspected_step *step)
{
    arena *a = v->arena;
    bool is_fusion = is_word(v->stage, "fusion") && step->nodes.count;
    buffer label = {.arena = a};
    add_line(&label, arena_printf(a, "step %" PRId32 ": %s", step->id, step_text(a, v->m, step)));
    for (size_t i = 0; is_fusion && i < step->nodes.count && i < MOST_LINES; i++) {
        const weir_inspected_node *node = v->m->source->nodes[step->nodes.items[i]];
        add_name(&label, arena_printf(a, "%s %s", node->op, node->name));
    }
    if (is_fusion && step->nodes.count > MOST_LINES)
        add_line(&label, arena_printf(a, "and %zu more", step->nodes.count - MOST_LINES));
    if (!is_fusion)
        add_name(&label, step->name);
    bool is_tasks = is_word(v->stage, "tasks");
    if (is_tasks && step->bytes)
        add_line(&label, arena_printf(a, "%s, %s", count_text(a, step->flops, "FLOP"),
                                      bytes_text(a, step->bytes)));
    bool is_product = is_word(step->group, "anchor") || is_word(step->group, "attention");
    put_box(v, 's', step->id, &label, is_product ? FILL_PRODUCT : FILL_PLAIN,
            is_tasks && step->is_critical ? CRITICAL : "");
}

/* A step that waits for none is joined to what starts its plan. */
static void put_dependencies(const view *v, const weir_inspected_step *step)
{
    for (size_t i = 0; i < step->predecessors.count; i++) {
        const weir_inspected_step *earlier = v->m->steps[step->predecessors.items[i]];
        if (is_shown(v->steps, earlier->id))
            put_edge(v, 's', earlier->id, 's', step->id, NULL,
                     earlier->is_critical && step->is_critical ? CRITICAL : "");
    }
    if (!step->predecessors.count && step->parent != WEIR_NO_ID)
        put_edge(v, 's', step->parent, 's', step->id, NULL, ", style=dashed");
}

/* Through a box of its own, unless one step writes it, when each edge gives that step's refusal. */
static void put_buffer(const view *v, const weir_inspected_buffer *b)
{
    bool is_fusion = is_word(v->stage, "fusion"),
         is_port = is_word(b->kind, "input") || is_word(b->kind, "output");
    const weir_inspected_step *writer = b->writers.count ? v->m->steps[b->writers.items[0]] : NULL;
    const char *reason =
        is_fusion && writer && writer->refusal_count ? writer->refusals[0]->reason : NULL;
    bool has_box = !is_fusion || is_port || b->writers.count != 1;
    if (has_box) {
        buffer label = {.arena = v->arena};
        add_name(&label, is_port ? b->name : NULL);
        add_name(&label, b->type);
        add_line(&label, b->offset < 0 ? bytes_text(v->arena, b->bytes)
                                       : arena_printf(v->arena, "%s at %" PRId64,
                                                      bytes_text(v->arena, b->bytes), b->offset));
        put_box(v, 'b', b->id, &label, is_port ? FILL_PORT : FILL_FADED, ", style=filled");
    }
    for (size_t i = 0; i < b->writers.count && has_box; i++)
        if (is_shown(v->steps, b->writers.items[i]))
            put_edge(v, 's', b->writers.items[i], 'b', b->id, reason, "");
    for (size_t i = 0; i < b->readers.count; i++)
        if (is_shown(v->steps, b->readers.items[i]) &&
            (has_box || is_shown(v->steps, b->writers.items[0])))
            put_edge(v, has_box ? 'b' : 's', has_box ? b->id : b->writers.items[0], 's',
                     b->readers.items[i], has_box ? NULL : reason, "");
}

static void put_plan(const view *v)
{
    const weir_inspected_model *m = v->m;
    cluster_stack open = {0};
    for (size_t i = 0; i < m->step_count; i++) {
        const weir_inspected_step *step = m->steps[v->in->step_order.items[i]];
        if (!is_shown(v->steps, step->id))
            continue;
        enter_region(v, &open, step->parent, step->region,
                     step->parent == WEIR_NO_ID ? WEIR_NO_ID : m->steps[step->parent]->parent);
        put_step(v, step);
    }
    enter_region(v, &open, WEIR_NO_ID, NULL, WEIR_NO_ID);
    bool is_tasks = is_word(v->stage, "tasks");
    for (size_t i = 0; i < m->step_count && is_tasks; i++)
        if (is_shown(v->steps, (int32_t)i))
            put_dependencies(v, m->steps[i]);
    for (size_t i = 0; i < m->buffer_count && !is_tasks; i++)
        if (is_shown(v->buffers, (int32_t)i) && !is_word(m->buffers[i]->kind, "constant"))
            put_buffer(v, m->buffers[i]);
}

weir_status print_dot(const view *v)
{
    if (is_code_stage(v->stage))
        return status_new(WEIR_INVALID_ARGUMENT,
                          "the stage \"%s\" is code, so it has no dot format", v->stage);
    buffer_printf(v->out,
                  "digraph %s {\n"
                  "  graph [fontname=Helvetica, fontsize=10, color=\"#a1a1aa\", style=rounded, "
                  "ranksep=0.3];\n"
                  "  node [fontname=Helvetica, fontsize=10, color=\"#71717a\", shape=box, "
                  "style=\"filled,rounded\"];\n"
                  "  edge [fontname=Helvetica, fontsize=9, color=\"#71717a\", arrowsize=0.6];\n",
                  v->stage);
    (is_word(v->stage, "summary") || is_graph_stage(v->in, v->stage) ? put_graph : put_plan)(v);
    buffer_printf(v->out, "}\n");
    return NULL;
}
