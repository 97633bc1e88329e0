/* Matches every node to an operator or a function before any is imported, so that one error can
 * list all that is missing. */
#include "frontend/onnx/node.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_NODES = 4000000 }; /* with functions inlined */

static const onnx_op *const standard_tables[] = {
    onnx_activation_ops, onnx_arithmetic_ops, onnx_control_ops, onnx_filter_ops,
    onnx_index_ops,      onnx_norm_ops,       onnx_product_ops, onnx_recurrent_ops,
    onnx_reduce_ops,     onnx_shape_ops,      onnx_slice_ops,   onnx_source_ops,
    onnx_attention_ops,  onnx_quantize_ops,   onnx_resize_ops,  onnx_sample_ops,
    onnx_signal_ops,
};

typedef struct op_set {
    const char *name;
    int newest_opset;
    const onnx_op *const *tables;
    size_t table_count;
} op_set;

static const op_set domains[] = {
    {"", 29, standard_tables, COUNT_OF(standard_tables)},
};

/* The rows of one name, the last first. */
typedef struct version {
    const onnx_op *op;
    const struct version *earlier;
} version;

typedef struct callee {
    onnx_function *function;
    enum { UNSEEN, OPEN, RESOLVED } state;
    int64_t node_count;
} callee;

typedef struct missing_op {
    const onnx_node_proto *example;
    size_t count;
} missing_op;

typedef struct resolver {
    arena *arena;
    const onnx_model *model;
    map versions[COUNT_OF(domains)]; /* by the operator's name */
    map callees, missing_by_key;
    VEC(const missing_op *) missing;
} resolver;

static weir_status resolve_graph(resolver *r, onnx_graph *graph, int64_t opset, int depth,
                                 int64_t *node_count);

static void index_domain(arena *a, const op_set *d, map *versions)
{
    for (size_t i = 0; i < d->table_count; i++) {
        for (const onnx_op *op = d->tables[i]; op->name; op++) {
            size_t length = strlen(op->name);
            version row = {op, map_get(versions, op->name, length)};
            map_put(a, versions, op->name, length, ARENA_COPY(a, version, &row, 1));
        }
    }
}

static const onnx_op *find_op(const map *versions, const char *name, int opset)
{
    const version *row = map_get(versions, name, strlen(name));
    while (row && row->op->since > opset)
        row = row->earlier;
    return row ? row->op : NULL;
}

static buffer make_key(arena *a, const char *domain, const char *name, const char *overload)
{
    buffer key = {.arena = a};
    buffer_printf(&key, "%s%c%s%c%s", domain, 0, name, 0, overload);
    return key;
}

static void note_missing(resolver *r, const onnx_node_proto *node, const buffer *key)
{
    missing_op *entry = map_get(&r->missing_by_key, key->bytes, key->size);
    if (!entry) {
        entry = ARENA_NEW(r->arena, missing_op);
        entry->example = node;
        map_put(r->arena, &r->missing_by_key, key->bytes, key->size, entry);
        VEC_PUSH(r->arena, &r->missing, entry);
    }
    entry->count++;
}

static weir_status resolve_callee(resolver *r, callee *c, int depth)
{
    onnx_function *function = c->function;
    if (c->state == OPEN)
        return status_new(WEIR_BAD_FILE, "function \"%s\" calls itself", function->name);
    if (c->state == RESOLVED)
        return NULL;
    c->state = OPEN;
    TRY(status_context(onnx_sort(r->arena, &function->body), "in function \"%s\"", function->name));
    int64_t opset = function->opset ? function->opset : r->model->opset;
    TRY(resolve_graph(r, &function->body, opset, depth, &c->node_count));
    c->state = RESOLVED;
    return NULL;
}

static weir_status check_opset(const op_set *d, int64_t opset)
{
    if (opset < 1)
        return status_new(WEIR_BAD_FILE,
                          "the model does not say which ONNX opset it uses; it may be truncated");
    if (opset > d->newest_opset)
        return status_new(WEIR_UNSUPPORTED,
                          "the model uses opset %" PRId64 ", but the newest supported is %d", opset,
                          d->newest_opset);
    return NULL;
}

static weir_status resolve_node(resolver *r, onnx_node_proto *node, int64_t opset, int depth,
                                int64_t *node_count)
{
    for (size_t i = 0; i < COUNT_OF(domains); i++) {
        if (strcmp(node->domain, domains[i].name) != 0)
            continue;
        TRY(check_opset(&domains[i], opset));
        node->opset = (int)opset;
        node->op = find_op(&r->versions[i], node->op_type, node->opset);
        if (node->op)
            return NULL;
    }
    buffer key = make_key(r->arena, node->domain, node->op_type, node->overload);
    callee *c = map_get(&r->callees, key.bytes, key.size);
    if (!c) {
        note_missing(r, node, &key);
        return NULL;
    }
    TRY(resolve_callee(r, c, depth + 1));
    node->function = c->function;
    *node_count += c->node_count;
    return NULL;
}

static weir_status resolve_graph(resolver *r, onnx_graph *graph, int64_t opset, int depth,
                                 int64_t *node_count)
{
    if (depth > ONNX_MAX_NESTING)
        return status_new(WEIR_UNSUPPORTED, "subgraphs and functions nest more than %d deep",
                          ONNX_MAX_NESTING);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        onnx_node_proto *node = &graph->nodes.items[i];
        TRY(resolve_node(r, node, opset, depth, node_count));
        for (size_t j = 0; j < node->attributes.count; j++) {
            onnx_graph *subgraph = node->attributes.items[j].graph;
            if (subgraph)
                TRY(resolve_graph(r, subgraph, opset, depth + 1, node_count));
        }
        if (++*node_count > MAX_NODES)
            return status_new(WEIR_UNSUPPORTED,
                              "the model has more than %d nodes once its functions are inlined",
                              MAX_NODES);
    }
    return NULL;
}

static weir_status report_missing(const resolver *r)
{
    buffer text = {.arena = r->arena};
    buffer_printf(&text, "the model uses %zu unsupported operator%s:", r->missing.count,
                  r->missing.count == 1 ? "" : "s");
    for (size_t i = 0; i < r->missing.count; i++) {
        const missing_op *entry = r->missing.items[i];
        const onnx_node_proto *node = entry->example;
        if (node->domain[0])
            buffer_printf(&text, "\n    %s (%s)", node->op_type, node->domain);
        else
            buffer_printf(&text, "\n    %s (ai.onnx, opset %d)", node->op_type, node->opset);
        buffer_printf(&text, ": %zu node%s \"%s\"", entry->count,
                      entry->count == 1 ? "," : "s, such as", onnx_node_label(node));
    }
    return status_new(WEIR_UNSUPPORTED, "%s", buffer_text(&text));
}

weir_status onnx_resolve(arena *a, onnx_model *model)
{
    resolver r = {.arena = a, .model = model};
    for (size_t i = 0; i < COUNT_OF(domains); i++)
        index_domain(a, &domains[i], &r.versions[i]);
    for (size_t i = 0; i < model->functions.count; i++) {
        callee *c = ARENA_NEW(a, callee);
        c->function = model->functions.items[i];
        buffer key = make_key(a, c->function->domain, c->function->name, c->function->overload);
        map_put(a, &r.callees, key.bytes, key.size, c);
    }
    int64_t node_count = 0;
    TRY(onnx_sort(a, model->graph));
    TRY(resolve_graph(&r, model->graph, model->opset, 0, &node_count));
    return r.missing.count ? report_missing(&r) : NULL;
}
