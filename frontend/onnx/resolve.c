/* Matches every node to an operator or a function before any is imported, so that one error can
 * list all that is missing. */
#include "frontend/onnx/microsoft/microsoft.h"
#include "frontend/onnx/ml/ml.h"
#include "frontend/onnx/ops/custom.h"
#include "runtime/base/quote.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_NODES = 4000000 }; /* with functions inlined */

extern const onnx_op onnx_deform_ops[], onnx_gguf_ops[], onnx_optimizer_ops[], onnx_packed_ops[],
    onnx_preview_ops[], onnx_random_ops[], onnx_streaming_ops[], onnx_ngram_ops[],
    onnx_select_ops[];

static const onnx_op *const standard_tables[] = {
    onnx_activation_ops, onnx_arithmetic_ops, onnx_control_ops,   onnx_filter_ops,
    onnx_index_ops,      onnx_norm_ops,       onnx_product_ops,   onnx_recurrent_ops,
    onnx_reduce_ops,     onnx_shape_ops,      onnx_slice_ops,     onnx_source_ops,
    onnx_attention_ops,  onnx_quantize_ops,   onnx_resize_ops,    onnx_sample_ops,
    onnx_signal_ops,     onnx_ngram_ops,      onnx_deform_ops,    onnx_gguf_ops,
    onnx_packed_ops,     onnx_random_ops,     onnx_streaming_ops, microsoft_default_domain_ops,
    onnx_select_ops,     onnx_sequence_ops,
};

static const onnx_op *const microsoft_tables[] = {
    microsoft_attention_ops,   microsoft_block_ops, microsoft_fused_ops,
    microsoft_group_query_ops, microsoft_norm_ops,  microsoft_rotary_ops,
    microsoft_quantized_ops,
};

static const onnx_op *const ml_tables[] = {ml_feature_ops, ml_label_ops, ml_linear_ops,
                                           ml_tree_ops};

typedef struct op_set {
    const char *name;
    int newest_opset;
    const onnx_op *const *tables;
    size_t table_count;
} op_set;

static const op_set domains[] = {
    {"", 29, standard_tables, COUNT_OF(standard_tables)},
    {"ai.onnx.ml", 5, ml_tables, COUNT_OF(ml_tables)},
    {"ai.onnx.preview", 1, (const onnx_op *const[]){onnx_preview_ops}, 1},
    {"ai.onnx.preview.training", 1, (const onnx_op *const[]){onnx_optimizer_ops}, 1},
    {"com.microsoft", 1, microsoft_tables, COUNT_OF(microsoft_tables)},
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

static weir_status resolve_graph(resolver *r, onnx_graph *graph, const onnx_opsets *opsets,
                                 int depth, int64_t *node_count);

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

const onnx_op *onnx_standard_op(const char *name, int *out_opset)
{
    const onnx_op *found = NULL;
    for (size_t i = 0; i < COUNT_OF(standard_tables); i++)
        for (const onnx_op *op = standard_tables[i]; op->name; op++)
            if (op->name[0] == name[0] && strcmp(op->name, name) == 0)
                found = op;
    *out_opset = domains[0].newest_opset;
    return found;
}

static buffer make_key(arena *a, const char *domain, const char *name, const char *overload)
{
    buffer key = {.arena = a};
    buffer_printf(&key, "%s%c%s%c%s", domain, 0, name, 0, overload);
    return key;
}

static void note_missing(resolver *r, const onnx_node_proto *node)
{
    buffer key = make_key(r->arena, node->domain, node->op_type, node->overload);
    missing_op *entry = map_get(&r->missing_by_key, key.bytes, key.size);
    if (!entry) {
        entry = ARENA_NEW(r->arena, missing_op);
        entry->example = node;
        map_put(r->arena, &r->missing_by_key, key.bytes, key.size, entry);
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
    TRY(resolve_graph(r, &function->body, &function->opsets, depth, &c->node_count));
    c->state = RESOLVED;
    return NULL;
}

/* 0 if none is stated. */
static int64_t stated_opset(const onnx_opsets *opsets, const char *domain)
{
    int64_t opset = 0;
    for (size_t i = 0; i < opsets->count; i++)
        if (strcmp(opsets->items[i].domain, domain) == 0)
            opset = opsets->items[i].version;
    return opset;
}

/* Tools that add another domain's nodes often forget its opset, which is then the newest. */
static weir_status find_opset(const resolver *r, const op_set *d, const onnx_opsets *opsets,
                              int *out_opset)
{
    int64_t opset = stated_opset(opsets, d->name);
    if (!opset)
        opset = stated_opset(&r->model->opsets, d->name);
    if (opset < 1 && !d->name[0])
        return status_new(WEIR_BAD_FILE,
                          "the model does not say which ONNX opset it uses; it may be truncated");
    if (opset > d->newest_opset)
        return status_new(WEIR_UNSUPPORTED,
                          "the model uses opset %" PRId64 "%s%s, but the newest supported is %d",
                          opset, d->name[0] ? " of " : "", d->name, d->newest_opset);
    *out_opset = opset < 1 ? d->newest_opset : (int)opset;
    return NULL;
}

static weir_status find_builtin(const resolver *r, onnx_node_proto *node, const onnx_opsets *opsets)
{
    for (size_t i = 0; i < COUNT_OF(domains); i++) {
        if (strcmp(node->domain, domains[i].name) == 0) {
            TRY(find_opset(r, &domains[i], opsets, &node->opset));
            node->op = find_op(&r->versions[i], node->op_type, node->opset);
        }
    }
    return NULL;
}

static callee *find_callee(const resolver *r, const onnx_node_proto *node)
{
    if (!r->callees.count)
        return NULL;
    buffer key = make_key(r->arena, node->domain, node->op_type, node->overload);
    return map_get(&r->callees, key.bytes, key.size);
}

/* A standard operator comes before a function of its name, and another domain's comes after.
 * A custom operator comes before all but a standard one. */
static weir_status resolve_node(resolver *r, onnx_node_proto *node, const onnx_opsets *opsets,
                                int depth, int64_t *node_count)
{
    callee *c = find_callee(r, node);
    if (!c || !node->domain[0])
        TRY(find_builtin(r, node, opsets));
    if (node->op && depth > 0 && ml_output_needs_labels(node))
        return status_new(
            WEIR_UNSUPPORTED,
            "node \"%s\" (%s) gives strings or maps, which only the main graph may do",
            onnx_node_label(node), node->op_type);
    const onnx_op *custom = onnx_custom_op(node->domain, node->op_type);
    if (custom && (!node->op || node->domain[0])) {
        node->op = custom;
        node->opset = (int)clamp_i64(stated_opset(opsets, node->domain), 1, INT_MAX);
    }
    if (node->op)
        return NULL;
    if (!c) {
        note_missing(r, node);
        return NULL;
    }
    TRY(resolve_callee(r, c, depth + 1));
    node->function = c->function;
    *node_count += c->node_count;
    return NULL;
}

static weir_status resolve_graph(resolver *r, onnx_graph *graph, const onnx_opsets *opsets,
                                 int depth, int64_t *node_count)
{
    if (depth > ONNX_MAX_NESTING)
        return status_new(WEIR_UNSUPPORTED, "subgraphs and functions nest more than %d deep",
                          ONNX_MAX_NESTING);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        onnx_node_proto *node = &graph->nodes.items[i];
        TRY(resolve_node(r, node, opsets, depth, node_count));
        for (size_t j = 0; j < node->attributes.count; j++) {
            onnx_graph *subgraph = node->attributes.items[j].graph;
            if (subgraph)
                TRY(resolve_graph(r, subgraph, opsets, depth + 1, node_count));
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
    bool is_for_one_cpu = false;
    for (size_t i = 0; i < r->missing.count; i++) {
        const missing_op *entry = r->missing.items[i];
        const onnx_node_proto *node = entry->example;
        const char *op = quote_bare(r->arena, node->op_type);
        if (node->domain[0])
            buffer_printf(&text, "\n    %s (%s)", op, quote_bare(r->arena, node->domain));
        else
            buffer_printf(&text, "\n    %s (ai.onnx, opset %d)", op, node->opset);
        buffer_printf(&text, ": %zu node%s %s", entry->count,
                      entry->count == 1 ? "," : "s, such as",
                      quote_name(r->arena, onnx_node_label(node)));
        is_for_one_cpu |= strcmp(node->domain, "com.microsoft.nchwc") == 0;
    }
    if (is_for_one_cpu)
        buffer_printf(&text, "\n  ONNX Runtime laid this model out for one CPU; use the original, "
                             "or save it at the level ORT_ENABLE_EXTENDED");
    return status_verbatim(WEIR_UNSUPPORTED, buffer_text(&text));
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
    TRY(resolve_graph(&r, model->graph, &model->opsets, 0, &node_count));
    model->is_resolved = true;
    return r.missing.count ? report_missing(&r) : NULL;
}
