/* Prints a graph as text: a line for each node, or all that is known of one. */
#include "tools/inspect/print/print.h"

static const char *value_name(const view *v, int32_t id)
{
    return id == WEIR_NO_ID ? "_" : quote_bare(v->arena, v->graph->values[id].name);
}

static const char *value_type(const view *v, int32_t id)
{
    const char *type = id == WEIR_NO_ID ? "_" : v->graph->values[id].type;
    return type ? quote_bare(v->arena, type) : "?";
}

static void put_values(const view *v, weir_ids ids, const char *text_of(const view *, int32_t))
{
    for (size_t i = 0; i < ids.count; i++)
        buffer_printf(v->out, "%s%s", i ? ", " : "", text_of(v, ids.items[i]));
}

/* ---- A model's own nodes ------------------------------------------------------------------ */

static void print_node(const view *v, const weir_inspected_node *node, int indent)
{
    arena *a = v->arena;
    buffer_printf(v->out, "%*s", indent, "");
    put_values(v, node->outputs, value_name);
    buffer_printf(v->out, "%s%s(", node->outputs.count ? " = " : "",
                  op_text(a, node->domain, node->op));
    put_values(v, node->inputs, value_name);
    for (size_t i = 0; i < node->attributes.count; i++)
        buffer_printf(v->out, "%s%s = %s", i || node->inputs.count ? ", " : "",
                      quote_bare(a, node->attributes.items[i].name),
                      quote_bare(a, node->attributes.items[i].value));
    buffer_printf(v->out, ")\n%*s# %s: ", indent + 4, "", quote_name(a, node->name));
    put_values(v, node->outputs, value_type);
    if (node->flops)
        buffer_printf(v->out, "; %s", count_text(a, node->flops, "FLOP"));
    buffer_printf(v->out, "; %s\n", fate_text(a, node));
    if (node->yields.count) {
        buffer_printf(v->out, "%*s# yields ", indent + 4, "");
        put_values(v, node->yields, value_name);
        buffer_printf(v->out, "\n");
    }
}

static void print_ports(const view *v, bool are_outputs)
{
    for (int32_t id = 0; (size_t)id < v->graph->public.value_count; id++) {
        const weir_inspected_value *value = &v->graph->values[id];
        if (is_shown(v->in_graph.values, id) &&
            (are_outputs ? value->is_output : is_word(value->role, "input")))
            buffer_printf(v->out, "%s %s: %s\n", are_outputs ? "output" : "input",
                          value_name(v, id), value_type(v, id));
    }
}

static void print_nodes(const view *v)
{
    size_t count = v->graph->public.node_count;
    int *indents = ARENA_ARRAY(v->arena, int, count);
    const char **open_regions = ARENA_ARRAY(v->arena, const char *, count);
    print_ports(v, false);
    for (size_t i = 0; i < count; i++) {
        const weir_inspected_node *node = &v->graph->nodes[i];
        if (!is_shown(v->in_graph.nodes, node->id))
            continue;
        if (node->parent != WEIR_NO_ID) {
            indents[i] = indents[node->parent] + 8;
            if (!is_word(open_regions[node->parent], node->region))
                buffer_printf(v->out, "%*s%s:\n", indents[i] - 4, "",
                              quote_bare(v->arena, node->region));
            open_regions[node->parent] = node->region;
        }
        print_node(v, node, indents[i]);
    }
    print_ports(v, true);
}

/* ---- Primitives --------------------------------------------------------------------------- */

/* In the source, the comment tells a node's fate. In the graph of a pass, one line before each run
 * of primitives names the node that they came from. */
static void print_statement(const view *v, const weir_inspected_node *node, const char *line,
                            int32_t *source)
{
    const char *text = quote_bare(v->arena, line);
    if (v->graph == &v->in->source) {
        buffer_printf(v->out, "%s%s%s\n", text, strstr(line, ")  # ") ? "; " : "  # ",
                      fate_text(v->arena, node));
        return;
    }
    if (node->source != *source && node->source != WEIR_NO_ID) {
        const weir_inspected_node *named = v->m->source->nodes[ *source = node->source];
        buffer_printf(v->out, "%*s# %s %s\n", (int)strspn(line, " "), "",
                      op_text(v->arena, named->domain, named->op),
                      quote_name(v->arena, named->name));
    }
    buffer_printf(v->out, "%s\n", text);
}

static void print_listing(const view *v)
{
    const stage_graph *g = v->graph;
    size_t next = 0, count = g->public.node_count;
    int32_t source = WEIR_NO_ID;
    for (const char *start = g->listing, *end; (end = strchr(start, '\n')); start = end + 1) {
        const char *line = arena_printf(v->arena, "%.*s", (int)(end - start), start);
        size_t offset = (size_t)(start - g->listing);
        while (next < count && g->lines[next] < offset)
            next++;
        bool is_node = offset && next < count && g->lines[next] == offset;
        if (is_node && is_shown(v->in_graph.nodes, (int32_t)next))
            print_statement(v, &g->nodes[next], line, &source);
        else if (!v->named)
            buffer_printf(v->out, "%s\n", quote_bare(v->arena, line));
    }
}

void print_graph(const view *v)
{
    (v->graph->listing ? print_listing : print_nodes)(v);
}

/* ---- One node ----------------------------------------------------------------------------- */

static void print_uses(const view *v, const char *label, weir_ids values, bool are_outputs)
{
    enum { MOST_READERS = 4 };
    for (size_t i = 0; i < values.count; i++) {
        int32_t id = values.items[i];
        if (id == WEIR_NO_ID)
            continue;
        const weir_inspected_value *value = &v->graph->values[id];
        buffer_printf(v->out, "%-12s%s: %s", label, value_name(v, id), value_type(v, id));
        label = "";
        weir_ids others = are_outputs ? value->readers
                                      : (weir_ids){&value->producer, value->producer != WEIR_NO_ID};
        for (size_t k = 0; k < others.count && k < MOST_READERS; k++)
            buffer_printf(v->out, ", %s%s",
                          k             ? ""
                          : are_outputs ? "to "
                                        : "from ",
                          quote_name(v->arena, v->graph->nodes[others.items[k]].name));
        if (others.count > MOST_READERS)
            buffer_printf(v->out, " and %zu more", others.count - MOST_READERS);
        buffer_printf(v->out, "\n");
    }
}

void print_node_details(const view *v, const weir_inspected_node *node)
{
    arena *a = v->arena;
    buffer_printf(v->out, "%-12s%s %s\n", "node", op_text(a, node->domain, node->op),
                  quote_name(a, node->name));
    if (node->parent != WEIR_NO_ID)
        buffer_printf(v->out, "%-12s%s of %s\n", "inside", quote_bare(a, node->region),
                      quote_name(a, v->graph->nodes[node->parent].name));
    print_uses(v, "inputs", node->inputs, false);
    print_uses(v, "outputs", node->outputs, true);
    for (size_t i = 0; i < node->attributes.count; i++)
        buffer_printf(v->out, "%-12s%s = %s\n", i ? "" : "attributes",
                      quote_bare(a, node->attributes.items[i].name),
                      quote_bare(a, node->attributes.items[i].value));
    if (node->parameters)
        buffer_printf(v->out, "%-12s%s\n", "parameters", count_text(a, node->parameters, ""));
    if (node->flops)
        buffer_printf(v->out, "%-12s%s, %s of the model's\n", "work",
                      count_text(a, node->flops, "FLOP"),
                      share_text(a, (double)node->flops, (double)v->m->flops));
    buffer_printf(v->out, "%-12s%s\n", "fate", fate_text(a, node));
    for (size_t i = 0; is_word(node->fate, "blocked") && i < v->m->blocker_count; i++)
        if (v->m->blockers[i]->node == node->id)
            buffer_printf(v->out, "%-12s%s\n", "", message_text(a, v->m->blockers[i]->message, 12));
}
