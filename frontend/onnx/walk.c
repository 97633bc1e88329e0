/* Walks a model: its inputs, then each node through its operator's importer, then its outputs. */
#include "frontend/onnx/walk.h"

#include "frontend/onnx/ports.h"
#include "frontend/onnx/sequence.h"
#include "frontend/onnx/sparse.h"
#include "frontend/onnx/survey.h"
#include "runtime/releases.h"

#include <string.h>

/* Limits on the nodes imported from subgraphs, each of which may be imported many times. */
enum { MOST_TO_UNROLL_BY_CHOICE = 50000, MOST_UNROLLED = 200000, MOST_IN_SUBGRAPHS = 4000000 };

typedef struct importer {
    import_job *job;
    ir_graph *graph;
    arena *arena;
    onnx_files files;
    int depth;
    size_t subgraph_node_count;
    int64_t unrolled_node_count;

    /* For a job with a record. */
    int open_subgraphs;
    record_node *failed_node; /* the innermost */
    bool failure_is_known;    /* it only follows from a blocker that the record has */
} importer;

/* An initializer becomes a value when it is first used. With neither, an input was left out. */
typedef struct binding {
    onnx_value value;
    const onnx_tensor *initializer;
    bool is_lost; /* its node failed, and the walk went on */
} binding;

typedef struct onnx_scope {
    importer *importer;
    const struct onnx_scope *parent;
    const onnx_node *call;    /* of the function whose body this is in, if any */
    const char *outer_origin; /* of the outermost such call */
    map bindings;
} onnx_scope;

static onnx_value *import_body(onnx_scope *scope, const onnx_graph *body);

static const ir_node *fail_again(importer *im)
{
    im->failure_is_known |= !ir_failed(im->graph);
    return ir_fail(im->graph, WEIR_UNSUPPORTED, "the node needs one that cannot be imported");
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
    const ir_node *value = training_value(im->job->training, tensor);
    if (value)
        return value;
    weir_status status = tensor->values ? onnx_sparse_value(im->arena, tensor, &im->files, &value)
                                        : onnx_tensor_value(tensor, &im->files, &value);
    if (status && tensor->name[0])
        status = status_context(status, "in tensor \"%s\"", tensor->name);
    return status ? ir_fail_with(g, status) : value;
}

const ir_node *onnx_constant(onnx_node *node, const onnx_tensor *tensor)
{
    return load_constant(node->scope->importer, tensor);
}

static binding *find_binding(const onnx_scope *scope, const char *name)
{
    binding *found = NULL;
    for (; scope && !found; scope = scope->parent)
        found = map_get(&scope->bindings, name, strlen(name));
    return found;
}

static onnx_value look_up(const onnx_scope *scope, const char *name)
{
    importer *im = scope->importer;
    if (!name[0])
        return (onnx_value){0};
    binding *found = find_binding(scope, name);
    if (!found)
        return (onnx_value){.tensor =
                                ir_fail(im->graph, WEIR_BAD_FILE,
                                        "no input, initializer or node defines \"%s\"", name)};
    if (found->is_lost)
        return (onnx_value){.tensor = fail_again(im)};
    if (!found->initializer)
        return found->value;
    onnx_value value = {.tensor = load_constant(im, found->initializer)};
    bool is_nested = scope->parent || scope->call;
    if (!ir_failed(im->graph)) /* a failure may yet be retracted */
        *found = (binding){.value = value};
    ir_add_name(im->graph,
                (ir_name){name, value.tensor, .is_nested = is_nested, .is_stored = true});
    return value;
}

static void define_initializers(onnx_scope *scope, const onnx_graph *body)
{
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
        if (own->reference && (!call || (source && source->graph && !source->home)))
            onnx_unsupported(node, "attribute \"%s\" cannot refer to \"%s\"", own->name,
                             own->reference);
        if (source) {
            onnx_attribute attribute = *source;
            attribute.name = own->name;
            if (!own->reference)
                attribute.home = node->scope;
            VEC_PUSH(node->arena, &node->attributes, attribute);
        }
    }
    node->attribute_was_read = ARENA_ARRAY(node->arena, bool, node->attributes.count);
}

/* Whether an operator's importer reads that input from `values`, since it need not be a tensor. */
static bool takes_any_value(const onnx_node_proto *proto, int index)
{
    static const struct {
        const char *name;
        int first, last;
    } takers[] = {
        {"ConcatFromSequence", 0, 0}, {"Identity", 0, 0},           {"Loop", 2, ONNX_ANY},
        {"Optional", 0, 0},           {"OptionalGetElement", 0, 0}, {"OptionalHasElement", 0, 0},
        {"SequenceAt", 0, 0},         {"SequenceErase", 0, 0},      {"SequenceInsert", 0, 0},
        {"SequenceLength", 0, 0},     {"SequenceMap", 0, ONNX_ANY},
    };
    for (size_t i = 0; i < COUNT_OF(takers) && !proto->domain[0]; i++)
        if (strcmp(takers[i].name, proto->op_type) == 0)
            return index >= takers[i].first && index <= takers[i].last;
    return false;
}

static void apply_operator(onnx_node *node)
{
    const onnx_op *op = node->op;
    for (int i = 0; i < node->input_count; i++) {
        onnx_value value = node->values[i];
        if (!value.sequence && !value.present)
            node->inputs[i] = value.tensor;
        else if (!takes_any_value(node->proto, i))
            node->inputs[i] = onnx_as_tensor(node, value, arena_printf(node->arena, "input %d", i));
    }
    for (int i = 0; i < op->inputs.min; i++)
        if (i >= node->input_count || !onnx_is_given(node->values[i]))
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
        define(&scope, body->inputs.items[i].name,
               (binding){.value = (int)i < node->input_count ? node->values[i] : (onnx_value){0}});
    const onnx_value *results = import_body(&scope, body);
    for (size_t i = 0; i < body->outputs.count && (int)i < node->output_count; i++)
        node->results[i] = results[i];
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
        .values = ARENA_ARRAY(a, onnx_value, proto->inputs.count),
        .results = ARENA_ARRAY(a, onnx_value, proto->outputs.count),
        .output_count = (int)proto->outputs.count,
        .scope = scope,
    };
    for (size_t i = 0; i < proto->inputs.count; i++) {
        node.values[i] = look_up(scope, proto->inputs.items[i]);
        if (onnx_is_given(node.values[i]))
            node.input_count = (int)i + 1;
    }
    if (node.job->record)
        onnx_survey_begin(&node, scope->call);
    gather_attributes(&node);
    if (proto->op)
        apply_operator(&node);
    else if (proto->function)
        call_function(&node);
    else
        fail_again(scope->importer);

    for (int i = 0; i < node.output_count; i++) {
        const char *name = proto->outputs.items[i];
        onnx_value value =
            node.outputs[i] ? (onnx_value){.tensor = node.outputs[i]} : node.results[i];
        if (name[0] && !onnx_is_given(value))
            onnx_unsupported(&node, "output %d, \"%s\", is not supported here", i, name);
        define(scope, name, (binding){.value = value});
        ir_add_name(g, (ir_name){name, value.present ? NULL : value.tensor,
                                 .is_nested = scope->parent || scope->call});
    }
    if (expr_take_overflow(g->exprs))
        onnx_unsupported(&node, "a size is too large or too complex");
    onnx_survey_end(&node);
    importer *im = scope->importer;
    im->failed_node = !ir_failed(g) ? NULL : im->failed_node ? im->failed_node : node.entry;
    im->failure_is_known &= ir_failed(g);
}

/* ---- Going on after a failure ------------------------------------------------------------- */

static size_t need_count(const import_job *job)
{
    return job->needed_sizes.count + job->needed_values.count;
}

/* Moves the graph's error to the record, if there is one and nothing is left half built. */
static bool recover(importer *im, size_t earlier_needs)
{
    ir_graph *g = im->graph;
    if (!ir_failed(g) || !im->job->record || im->open_subgraphs ||
        weir_status_code(g->error) == WEIR_OUT_OF_MEMORY ||
        im->subgraph_node_count > MOST_IN_SUBGRAPHS || im->unrolled_node_count > MOST_UNROLLED)
        return false;
    if (!im->failure_is_known)
        record_block(im->job->record, im->failed_node, weir_status_message(g->error),
                     need_count(im->job) > earlier_needs);
    weir_status_free(g->error);
    g->error = NULL;
    g->region = NULL;
    im->failed_node = NULL;
    im->failure_is_known = false;
    return true;
}

static void lose_value(onnx_scope *scope, const onnx_graph *body, const char *name)
{
    importer *im = scope->importer;
    const ir_node *stand_in = onnx_declared_value(im->graph, body, name);
    im->failure_is_known = ir_failed(im->graph);
    bool is_lost = recover(im, 0) || !stand_in;
    define(scope, name, (binding){.value.tensor = stand_in, .is_lost = is_lost});
}

/* ---- Graphs ------------------------------------------------------------------------------- */

static onnx_value *import_body(onnx_scope *scope, const onnx_graph *body)
{
    importer *im = scope->importer;
    ir_graph *g = im->graph;
    const char *origin = g->origin;
    if (im->depth++ > ONNX_MAX_NESTING)
        ir_fail(g, WEIR_UNSUPPORTED, "subgraphs and functions nest more than %d deep",
                ONNX_MAX_NESTING);
    im->subgraph_node_count += scope->parent || scope->call ? 1 + body->nodes.count : 0;
    if (im->subgraph_node_count > MOST_IN_SUBGRAPHS)
        ir_fail(g, WEIR_UNSUPPORTED,
                "the model has more than %d nodes once its loops are unrolled and its functions "
                "inlined",
                MOST_IN_SUBGRAPHS);
    for (size_t i = 0; i < body->nodes.count && !ir_failed(g); i++) {
        onnx_node_proto *proto = &body->nodes.items[i];
        size_t needs = need_count(im->job);
        import_node(scope, proto);
        if (recover(im, needs))
            for (size_t k = 0; k < proto->outputs.count; k++)
                lose_value(scope, body, proto->outputs.items[k]);
    }
    im->depth--;
    g->origin = origin;

    onnx_value *outputs = ARENA_ARRAY(im->arena, onnx_value, body->outputs.count);
    for (size_t i = 0; i < body->outputs.count; i++) {
        const char *name = body->outputs.items[i].name;
        if (!ir_failed(g))
            outputs[i] = look_up(scope, name);
        if (!onnx_is_given(outputs[i]))
            outputs[i].tensor =
                ir_fail(g, WEIR_BAD_FILE, "output %zu, \"%s\", has no value", i, name);
    }
    return outputs;
}

void onnx_walk(import_job *job, arena *a, const onnx_graph *body)
{
    ir_graph *g = job->graph;
    importer im = {job, g, a, .files = {.graph = g, .model_path = job->path}};
    onnx_scope scope = {.importer = &im};
    onnx_node whole = {g, a, job, .scope = &scope};
    define_initializers(&scope, body);
    for (size_t i = 0; i < body->inputs.count && !ir_failed(g); i++) {
        const onnx_value_info *input = &body->inputs.items[i];
        g->origin = arena_printf(g->shared, "input \"%s\"", input->name);
        onnx_value value = onnx_import_input(&whole, input);
        if (recover(&im, 0))
            define(&scope, input->name, (binding){.is_lost = true});
        else if (onnx_is_given(value))
            define(&scope, input->name, (binding){.value = value});
    }
    g->origin = NULL;
    const onnx_value *outputs = import_body(&scope, body);
    if (job->record && job->record->blockers.count)
        fail_again(&im);
    onnx_import_outputs(&whole, body, outputs);
}

/* ---- Subgraphs ---------------------------------------------------------------------------- */

static bool is_initializer(const onnx_graph *graph, const char *name)
{
    for (size_t i = 0; i < graph->initializers.count; i++)
        if (strcmp(graph->initializers.items[i]->name, name) == 0)
            return true;
    return false;
}

const onnx_graph *onnx_subgraph(onnx_node *node, const char *name, int input_count,
                                int least_output_count)
{
    const onnx_attribute *found = onnx_attr(node, name, ONNX_GRAPH);
    if (!found) {
        onnx_invalid(node, "attribute \"%s\" is missing", name);
        return NULL;
    }
    /* Up to IR version 3, initializers were listed as inputs too. */
    onnx_graph *graph = found->graph;
    size_t kept = 0;
    if (graph->inputs.count > (size_t)input_count) {
        for (size_t i = 0; i < graph->inputs.count; i++)
            if (!is_initializer(graph, graph->inputs.items[i].name))
                graph->inputs.items[kept++] = graph->inputs.items[i];
        graph->inputs.count = kept;
    }
    if (graph->inputs.count != (size_t)input_count)
        onnx_invalid(node, "\"%s\" has %zu inputs, but must have %d", name, graph->inputs.count,
                     input_count);
    if (graph->outputs.count < (size_t)least_output_count)
        onnx_invalid(node, "\"%s\" has %zu outputs, but must have %d", name, graph->outputs.count,
                     least_output_count);
    return ir_failed(node->graph) ? NULL : graph;
}

static const onnx_scope *home_of(const onnx_node *node, const onnx_graph *subgraph)
{
    for (size_t i = 0; i < node->attributes.count; i++)
        if (node->attributes.items[i].graph == subgraph)
            return node->attributes.items[i].home;
    return node->scope;
}

onnx_value *onnx_import_body(onnx_node *node, const onnx_graph *subgraph, const onnx_value *inputs)
{
    const onnx_scope *home = home_of(node, subgraph);
    onnx_scope scope = {home->importer, home, home->call, .outer_origin = home->outer_origin};
    define_initializers(&scope, subgraph);
    for (size_t i = 0; i < subgraph->inputs.count; i++)
        define(&scope, subgraph->inputs.items[i].name, (binding){.value = inputs[i]});
    scope.importer->open_subgraphs++;
    onnx_value *outputs = import_body(&scope, subgraph);
    scope.importer->open_subgraphs--;
    return outputs;
}

void onnx_import_subgraph(onnx_node *node, const onnx_graph *subgraph, const ir_node *const *inputs,
                          const ir_node **out_outputs)
{
    onnx_value *values = ARENA_ARRAY(node->arena, onnx_value, subgraph->inputs.count);
    for (size_t i = 0; i < subgraph->inputs.count; i++)
        values[i].tensor = inputs[i];
    values = onnx_import_body(node, subgraph, values);
    for (size_t i = 0; i < subgraph->outputs.count; i++)
        out_outputs[i] = onnx_as_tensor(node, values[i], "a subgraph's output");
}

onnx_sequence *onnx_captured_list(onnx_node *node, const onnx_graph *subgraph, size_t index)
{
    const binding *found = find_binding(home_of(node, subgraph), subgraph->captures.items[index]);
    onnx_sequence *s = found ? found->value.sequence : NULL;
    return s && sequence_items(s) ? s : NULL;
}

bool onnx_may_unroll(const onnx_node *node)
{
    return node->scope->importer->subgraph_node_count < MOST_TO_UNROLL_BY_CHOICE;
}

void onnx_count_unrolled(onnx_node *node, int64_t node_count)
{
    importer *im = node->scope->importer;
    im->unrolled_node_count += node_count;
    if (im->unrolled_node_count > MOST_UNROLLED)
        onnx_unsupported(node, "the model's loops must be unrolled to more than %d nodes",
                         MOST_UNROLLED);
}

/* ---- Attempts ----------------------------------------------------------------------------- */

onnx_attempt onnx_begin_attempt(const onnx_node *node)
{
    const ir_graph *g = node->graph;
    return (onnx_attempt){g->region, g->checks.count, node->job->needed_sizes.count,
                          node->job->needed_values.count};
}

void onnx_retract(onnx_node *node, const onnx_attempt *attempt)
{
    ir_graph *g = node->graph;
    g->region = attempt->region;
    size_t kept = attempt->check_count;
    for (size_t i = kept; i < g->checks.count; i++)
        if (g->checks.items[i].region == g->region) /* the graph will not add it a second time */
            g->checks.items[kept++] = g->checks.items[i];
    g->checks.count = kept;
    node->job->needed_sizes.count = attempt->needed_size_count;
    node->job->needed_values.count = attempt->needed_value_count;
}

weir_status onnx_suspend_error(onnx_node *node)
{
    weir_status error = node->graph->error;
    node->graph->error = NULL;
    arena_defer(node->arena, free_status, error);
    return error;
}

void onnx_resume_error(onnx_node *node, weir_status error)
{
    if (!ir_failed(node->graph))
        node->graph->error = status_copy(error);
}
