/* Pairs the nodes of two models. Exporters number their names, and an edit shifts every later one,
 * so a name alone is the last resort. */
#include "tools/inspect/diff/diff.h"

#include <inttypes.h>

typedef struct matcher {
    comparison *c;
    buffer key;
} matcher;

/* The first side's nodes that have one key. */
typedef struct candidates {
    weir_ids nodes;
    size_t taken;
} candidates;

typedef void key_maker(matcher *m, int side, const weir_inspected_node *node);

static const stage_graph *graph_of(const matcher *m, int side)
{
    return &m->c->sides[side]->source;
}

static bool is_free(const matcher *m, int side, int32_t node)
{
    return node != WEIR_NO_ID && m->c->partners[side][node] == WEIR_NO_ID &&
           !holds_weight(m->c->sides[side], &graph_of(m, side)->nodes[node]);
}

static void pair(const matcher *m, int32_t first, int32_t second)
{
    m->c->partners[0][first] = second;
    m->c->partners[1][second] = first;
}

/* ---- Keys --------------------------------------------------------------------------------- */

static void add_text(matcher *m, const char *text)
{
    buffer_append(&m->key, text, strlen(text) + 1);
}

static void key_by_name(matcher *m, __attribute__((unused)) int side,
                        const weir_inspected_node *node)
{
    add_text(m, node->name);
}

static void key_by_all_names(matcher *m, int side, const weir_inspected_node *node)
{
    add_text(m, node->op);
    add_text(m, node->name);
    for (size_t i = 0; i < node->inputs.count; i++)
        if (node->inputs.items[i] != WEIR_NO_ID)
            add_text(m, graph_of(m, side)->values[node->inputs.items[i]].name);
}

/* A node is known on both sides by its id on the first. */
static void add_node(matcher *m, int side, int32_t node)
{
    bool is_lost = side && node != WEIR_NO_ID && m->c->partners[1][node] == WEIR_NO_ID;
    buffer_printf(&m->key, "%s%" PRId32 ",", is_lost ? "?" : "",
                  side && node != WEIR_NO_ID ? m->c->partners[1][node] : node);
}

static void key_by_producers(matcher *m, int side, const weir_inspected_node *node)
{
    add_text(m, node->op);
    add_node(m, side, node->parent);
    add_text(m, node->region ? node->region : "");
    for (size_t i = 0; i < node->inputs.count; i++) {
        if (node->inputs.items[i] == WEIR_NO_ID)
            continue;
        const weir_inspected_value *value = &graph_of(m, side)->values[node->inputs.items[i]];
        add_text(m, value->role);
        if (!is_word(value->role, "constant"))
            add_node(m, side, value->producer);
    }
}

/* ---- Rounds ------------------------------------------------------------------------------- */

/* Nodes with equal keys pair off in their order. */
static void match_by(matcher *m, key_maker *make_key)
{
    arena *a = m->c->arena;
    map by_key = {0};
    for (int side = 0; side < 2; side++) {
        for (int32_t id = 0; (size_t)id < graph_of(m, side)->public.node_count; id++) {
            if (!is_free(m, side, id))
                continue;
            m->key.size = 0;
            make_key(m, side, &graph_of(m, side)->nodes[id]);
            candidates *found = map_get(&by_key, m->key.bytes, m->key.size);
            if (!side && !found)
                map_put(a, &by_key, m->key.bytes, m->key.size, found = ARENA_NEW(a, candidates));
            if (!side)
                ids_push(a, &found->nodes, id);
            else if (found && found->taken < found->nodes.count)
                pair(m, found->nodes.items[found->taken++], id);
        }
    }
}

static void match_producers(const matcher *m, weir_ids first, weir_ids second)
{
    for (size_t i = 0; i < first.count && i < second.count; i++) {
        if (first.items[i] == WEIR_NO_ID || second.items[i] == WEIR_NO_ID)
            continue;
        int32_t a = graph_of(m, 0)->values[first.items[i]].producer;
        int32_t b = graph_of(m, 1)->values[second.items[i]].producer;
        if (is_free(m, 0, a) && is_free(m, 1, b) &&
            is_word(graph_of(m, 0)->nodes[a].op, graph_of(m, 1)->nodes[b].op))
            pair(m, a, b);
    }
}

static void match_backward(const matcher *m)
{
    weir_ids outputs[2] = {{0}};
    for (int side = 0; side < 2; side++)
        for (int32_t id = 0; (size_t)id < graph_of(m, side)->public.value_count; id++)
            if (graph_of(m, side)->values[id].is_output)
                ids_push(m->c->arena, &outputs[side], id);
    match_producers(m, outputs[0], outputs[1]);
    for (size_t id = graph_of(m, 0)->public.node_count; id-- > 0;) {
        int32_t partner = m->c->partners[0][id];
        if (partner != WEIR_NO_ID)
            match_producers(m, graph_of(m, 0)->nodes[id].inputs,
                            graph_of(m, 1)->nodes[partner].inputs);
    }
}

void match_nodes(comparison *c)
{
    matcher m = {c, {.arena = c->arena}};
    bool has_names = !is_word(c->sides[0]->model.format, "ir"); /* a primitive has only a number */
    if (has_names)
        match_by(&m, key_by_all_names);
    match_by(&m, key_by_producers);
    match_backward(&m);
    if (has_names)
        match_by(&m, key_by_name);
    match_by(&m, key_by_producers);
}
