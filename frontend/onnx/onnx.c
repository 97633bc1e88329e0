/* Walks a model: its inputs, then each node through its operator's importer, then its outputs. */
#include "frontend/onnx/onnx.h"

#include "frontend/onnx/elements.h"
#include "frontend/onnx/node.h"
#include "frontend/onnx/ports.h"

#include <string.h>

typedef struct importer {
    import_job *job;
    ir_graph *graph;
    arena *arena;
    onnx_files files;
    int depth;
} importer;

/* An initializer becomes a value when it is first used. With neither, an input was left out. */
typedef struct binding {
    const ir_node *value;
    const onnx_tensor *initializer;
} binding;

typedef struct onnx_scope {
    importer *importer;
    const struct onnx_scope *parent;
    const onnx_node *call;    /* of the function whose body this is in, if any */
    const char *outer_origin; /* of the outermost such call */
    map bindings;
} onnx_scope;

static void import_body(onnx_scope *scope, const onnx_graph *body, const ir_node **out_outputs);

/* Consumes `status`. */
static const ir_node *fail_with(ir_graph *g, weir_status status)
{
    const ir_node *poison = ir_fail(g, weir_status_code(status), "%s", weir_status_message(status));
    weir_status_free(status);
    return poison;
}

/* ---- Names -------------------------------------------------------------------------------- */

static void define(onnx_scope *scope, const char *name, binding meaning)
{
    arena *a = scope->importer->arena;
    map_put(a, &scope->bindings, name, strlen(name), ARENA_COPY(a, binding, &meaning, 1));
}

static const ir_node *load_constant(importer *im, const onnx_tensor *tensor)
{
    ir_graph *g = im->graph;
    const ir_node *value = NULL;
    weir_status status = onnx_tensor_value(tensor, &im->files, &value);
    if (status && tensor->name[0])
        status = status_context(status, "in tensor \"%s\"", tensor->name);
    return status ? fail_with(g, status) : value;
}

const ir_node *onnx_constant(onnx_node *node, const onnx_tensor *tensor)
{
    return load_constant(node->scope->importer, tensor);
}

/* NULL for what was left out. */
static const ir_node *look_up(const onnx_scope *scope, const char *name)
{
    importer *im = scope->importer;
    if (!name[0])
        return NULL;
    for (; scope; scope = scope->parent) {
        binding *found = map_get(&scope->bindings, name, strlen(name));
        if (found && !found->value && found->initializer)
            found->value = load_constant(im, found->initializer);
        if (found)
            return found->value;
    }
    return ir_fail(im->graph, WEIR_BAD_FILE, "no input, initializer or node defines \"%s\"", name);
}

static void define_initializers(onnx_scope *scope, const onnx_graph *body)
{
    if (body->has_sparse_initializer)
        ir_fail(scope->importer->graph, WEIR_UNSUPPORTED, "sparse initializers are not supported");
    for (size_t i = 0; i < body->initializers.count; i++) {
        const onnx_tensor *tensor = body->initializers.items[i];
        define(scope, tensor->name, (binding){.initializer = tensor});
    }
}

/* ---- Nodes -------------------------------------------------------------------------------- */

static const onnx_attribute *find_attribute(const onnx_attributes *attributes, const char *name)
{
    for (size_t i = 0; i < attributes->count; i++)
        if (strcmp(attributes->items[i].name, name) == 0)
            return &attributes->items[i];
    return NULL;
}

/* A reference to an attribute that the call does not have, and that has no default, drops out. */
static void gather_attributes(onnx_node *node)
{
    const onnx_node *call = node->scope->call;
    for (size_t i = 0; i < node->proto->attributes.count; i++) {
        const onnx_attribute *own = &node->proto->attributes.items[i], *source = own;
        if (own->reference && call) {
            source = find_attribute(&call->attributes, own->reference);
            if (!source)
                source = find_attribute(&call->proto->function->defaults, own->reference);
        }
        if (own->reference && (!call || (source && source->graph)))
            onnx_unsupported(node, "attribute \"%s\" cannot refer to \"%s\"", own->name,
                             own->reference);
        if (source) {
            onnx_attribute attribute = *source;
            attribute.name = own->name;
            VEC_PUSH(node->arena, &node->attributes, attribute);
        }
    }
    node->attribute_was_read = ARENA_ARRAY(node->arena, bool, node->attributes.count);
}

static void apply_operator(onnx_node *node)
{
    const onnx_op *op = node->op;
    for (int i = 0; i < op->inputs.min; i++)
        if (!onnx_input(node, i))
            onnx_invalid(node, "input %d is missing: %s needs %d", i, op->name, op->inputs.min);
    if (node->input_count > op->inputs.max)
        onnx_invalid(node, "the node has %d inputs, but %s takes at most %d", node->input_count,
                     op->name, op->inputs.max);
    if (ir_failed(node->graph))
        return;

    op->import(node);
    onnx_attr_ignore(node, "consumed_inputs"); /* a hint about memory, before opset 6 */
    for (size_t i = 0; i < node->attributes.count; i++) {
        const char *name = node->attributes.items[i].name;
        if (!node->attribute_was_read[i] && name[0] != '_') /* tools leave notes under such names */
            onnx_unsupported(node, "attribute \"%s\" is not supported here", name);
    }
}

static void call_function(onnx_node *node)
{
    const onnx_graph *body = &node->proto->function->body;
    if ((size_t)node->input_count > body->inputs.count) {
        onnx_invalid(node, "the node has %d inputs, but the function takes %zu", node->input_count,
                     body->inputs.count);
        return;
    }
    const char *outer = node->scope->outer_origin;
    onnx_scope scope = {node->scope->importer, .call = node,
                        .outer_origin = outer ? outer : node->graph->origin};
    for (size_t i = 0; i < body->inputs.count; i++)
        define(&scope, body->inputs.items[i].name, (binding){.value = onnx_input(node, (int)i)});
    const ir_node **results = ARENA_ARRAY(node->arena, const ir_node *, body->outputs.count);
    import_body(&scope, body, results);
    for (size_t i = 0; i < body->outputs.count; i++)
        onnx_output(node, (int)i, results[i]);
}

static const char *describe(const onnx_scope *scope, const onnx_node_proto *proto)
{
    arena *a = scope->importer->graph->shared;
    const char *label = onnx_node_label(proto);
    const char *origin =
        proto->op
            ? arena_printf(a, "node \"%s\" (%s, opset %d)", label, proto->op_type, proto->opset)
            : arena_printf(a, "node \"%s\" (function %s)", label, proto->op_type);
    return scope->outer_origin ? arena_printf(a, "%s of %s", origin, scope->outer_origin) : origin;
}

static void import_node(onnx_scope *scope, onnx_node_proto *proto)
{
    ir_graph *g = scope->importer->graph;
    arena *a = scope->importer->arena;
    g->origin = describe(scope, proto);
    onnx_node node = {
        .graph = g,
        .arena = a,
        .job = scope->importer->job,
        .proto = proto,
        .op = proto->op,
        .opset = proto->opset,
        .inputs = ARENA_ARRAY(a, const ir_node *, proto->inputs.count),
        .outputs = ARENA_ARRAY(a, const ir_node *, proto->outputs.count),
        .output_count = (int)proto->outputs.count,
        .scope = scope,
    };
    for (size_t i = 0; i < proto->inputs.count; i++) {
        node.inputs[i] = look_up(scope, proto->inputs.items[i]);
        if (node.inputs[i])
            node.input_count = (int)i + 1;
    }
    gather_attributes(&node);
    if (proto->op)
        apply_operator(&node);
    else
        call_function(&node);

    for (int i = 0; i < node.output_count; i++) {
        const char *name = proto->outputs.items[i];
        if (name[0] && !node.outputs[i])
            onnx_unsupported(&node, "output %d, \"%s\", is not supported here", i, name);
        define(scope, name, (binding){.value = node.outputs[i]});
    }
    if (expr_take_overflow(g->exprs))
        onnx_unsupported(&node, "a size is too large or too complex");
}

/* ---- Graphs ------------------------------------------------------------------------------- */

static void import_body(onnx_scope *scope, const onnx_graph *body, const ir_node **out_outputs)
{
    importer *im = scope->importer;
    ir_graph *g = im->graph;
    const char *origin = g->origin;
    if (im->depth++ > ONNX_MAX_NESTING)
        ir_fail(g, WEIR_UNSUPPORTED, "subgraphs and functions nest more than %d deep",
                ONNX_MAX_NESTING);
    for (size_t i = 0; i < body->nodes.count && !ir_failed(g); i++)
        import_node(scope, &body->nodes.items[i]);
    im->depth--;
    g->origin = origin;

    for (size_t i = 0; i < body->outputs.count; i++) {
        const char *name = body->outputs.items[i].name;
        const ir_node *value = ir_failed(g) ? NULL : look_up(scope, name);
        out_outputs[i] =
            value ? value : ir_fail(g, WEIR_BAD_FILE, "output %zu, \"%s\", has no value", i, name);
    }
}

void onnx_import_subgraph(onnx_node *node, const onnx_graph *subgraph, const ir_node *const *inputs,
                          const ir_node **out_outputs)
{
    const onnx_scope *outer = node->scope;
    onnx_scope scope = {outer->importer, outer, outer->call, .outer_origin = outer->outer_origin};
    define_initializers(&scope, subgraph);
    for (size_t i = 0; i < subgraph->inputs.count; i++)
        define(&scope, subgraph->inputs.items[i].name, (binding){.value = inputs[i]});
    import_body(&scope, subgraph, out_outputs);
}

static void import_inputs(onnx_scope *scope, const onnx_graph *body)
{
    import_job *job = scope->importer->job;
    ir_graph *g = job->graph;
    for (size_t i = 0; i < body->inputs.count && !ir_failed(g); i++) {
        const onnx_value_info *input = &body->inputs.items[i];
        g->origin = arena_printf(g->shared, "input \"%s\"", input->name);
        const ir_node *value = onnx_import_input(job, input);
        if (value)
            define(scope, input->name, (binding){.value = value});
    }
    g->origin = NULL;
}

static void import_main_graph(importer *im, const onnx_graph *body)
{
    onnx_scope scope = {.importer = im};
    define_initializers(&scope, body);
    import_inputs(&scope, body);
    const ir_node **outputs = ARENA_ARRAY(im->arena, const ir_node *, body->outputs.count);
    import_body(&scope, body, outputs);
    for (size_t i = 0; i < body->outputs.count; i++)
        ir_add_output(im->graph, body->outputs.items[i].name, outputs[i]);
}

static void add_metadata(ir_graph *g, const char *prefix, const char *key, const char *value)
{
    if (value)
        VEC_PUSH(g->arena, &g->metadata,
                 (ir_metadata){arena_printf(g->shared, "%s%s", prefix, key),
                               arena_printf(g->shared, "%s", value)});
}

static void import_metadata(ir_graph *g, const onnx_model *model)
{
    add_metadata(g, "", "producer", model->producer);
    add_metadata(g, "", "domain", model->domain);
    add_metadata(g, "", "version", model->version);
    add_metadata(g, "", "description", model->description);
    add_metadata(g, "graph_", "name", model->graph->name);
    add_metadata(g, "graph_", "description", model->graph->description);
    for (size_t i = 0; i < model->properties.count; i++)
        add_metadata(g, "custom.", model->properties.items[i].key,
                     model->properties.items[i].value);
}

static void free_source_error(void *source)
{
    weir_status_free(((pb_source *)source)->error);
}

static weir_status read_model(arena *a, const void *bytes, size_t size, onnx_model **out_model)
{
    pb_source *source = ARENA_NEW(a, pb_source);
    *source = (pb_source){.bytes = bytes, .size = size};
    arena_defer(a, free_source_error, source);
    onnx_model *model = *out_model = onnx_parse_model(a, pb_open(source));

    if (model->is_tensor)
        return status_new(WEIR_BAD_FILE, "not an ONNX model: the file looks like a single tensor");

    /* Writers put the IR version first, so a file that starts otherwise was never a model. */
    bool starts_as_model = size > 0 && source->bytes[0] == (1 << 3 | PB_VARINT);
    if (!starts_as_model && (source->error || !model->graph))
        return status_new(WEIR_BAD_FILE, "not an ONNX model or Weir IR text");
    TRY(status_copy(source->error));
    if (!model->graph)
        return status_new(WEIR_BAD_FILE,
                          "the file has no graph: it is truncated at byte %zu, "
                          "or is not an ONNX model",
                          size);
    if (!model->graph->outputs.count)
        return status_new(WEIR_BAD_FILE, "the model has no outputs");
    return NULL;
}

void onnx_import(import_job *job)
{
    ir_graph *g = job->graph;
    importer im = {job, g, arena_new(g->shared), .files = {.graph = g, .model_path = job->path}};
    onnx_model *model;
    weir_status status = read_model(im.arena, job->bytes, job->size, &model);
    if (!status && job->options->params)
        status = status_new(WEIR_INVALID_ARGUMENT, "an ONNX model has no parameters file");
    if (!status) {
        onnx_declare_ports(job, im.arena, model->graph);
        import_metadata(g, model);
    }
    if (!status && !job->only_declares)
        status = onnx_resolve(im.arena, model);
    if (status)
        fail_with(g, status);
    else if (!job->only_declares)
        import_main_graph(&im, model->graph);
    arena_free(im.arena);
}
