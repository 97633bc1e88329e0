/* Lists a model's initializers with the ways that each is used, which tell parameters from the
 * rest, and its other external tensors, which must go wherever the model is written. */
#include "frontend/onnx/stored.h"

#include "frontend/onnx/elements.h"
#include "frontend/onnx/walk.h"

#include <string.h>

enum {
    /* What reaches both through products alone is a frequency, as in rotary embeddings. */
    REACHES_SINE = 1 << 8,
    REACHES_COSINE = 1 << 9,
    IS_ANGLE = REACHES_SINE | REACHES_COSINE,
    ADDED_TO_PRODUCT = 1 << 10,
};

#define ALL (~0u)
#define REST (~1u)

/* The first three have a bit for each input. */
typedef struct use_rule {
    const char *names; /* between spaces */
    unsigned layer, setting, statistic;
    unsigned passes; /* the uses of its outputs that count for its inputs too */
} use_rule;

static const use_rule use_rules[] = {
    {" Identity Cast Reshape Transpose Squeeze Unsqueeze Flatten Expand Slice Split Concat Tile ",
     .passes = ALL},
    {" Mul MatMul Einsum ", .passes = IS_ANGLE},
    {" Sub Div ", .setting = 2}, /* an image's mean and deviation */
    {" Conv ConvTranspose Gemm PRelu LayerNormalization InstanceNormalization GroupNormalization "
     "RMSNormalization ",
     .layer = REST},
    {" BatchNormalization ", .layer = 6, .statistic = 24},
    {" LSTM GRU RNN ", .layer = 14 | 128, .setting = 32 | 64},
    {" Resize Upsample Clip Pad Pow Dropout Trilu CastLike NegativeLogLikelihoodLoss "
     "SoftmaxCrossEntropyLoss RotaryEmbedding QuantizeLinear MatMulNBits ",
     .setting = REST},
    {" Range OneHot NonMaxSuppression DequantizeLinear QLinearConv QLinearMatMul Equal Less "
     "LessOrEqual Greater GreaterOrEqual ",
     .setting = ALL},
};

typedef struct lister {
    import_job *job;
    arena *arena;
    onnx_files files;
    map rules;    /* by operator */
    map uses;     /* by graph: a map from each name to its uses */
    map replaced; /* by initializer: the node that it stands for */
} lister;

/* ---- Uses --------------------------------------------------------------------------------- */

static unsigned uses_of(const map *uses, const char *name)
{
    const unsigned *found = map_get(uses, name, strlen(name));
    return found ? *found : 0;
}

static void add_uses(lister *l, map *uses, const char *name, unsigned more)
{
    more |= uses_of(uses, name);
    if (more && name[0])
        map_put(l->arena, uses, name, strlen(name), ARENA_COPY(l->arena, unsigned, &more, 1));
}

static void index_rules(lister *l)
{
    for (size_t i = 0; i < COUNT_OF(use_rules); i++)
        for (const char *name = use_rules[i].names + 1; *name; name += strcspn(name, " ") + 1)
            map_put(l->arena, &l->rules, name, strcspn(name, " "), &use_rules[i]);
}

static void add_operator_uses(lister *l, map *uses, const onnx_node_proto *node)
{
    const use_rule *rule = map_get(&l->rules, node->op_type, strlen(node->op_type));
    unsigned shared = !strcmp(node->op_type, "Sin")   ? REACHES_SINE
                      : !strcmp(node->op_type, "Cos") ? REACHES_COSINE
                                                      : 0;
    for (size_t i = 0; rule && i < node->outputs.count; i++)
        shared |= uses_of(uses, node->outputs.items[i]) & rule->passes;
    for (size_t i = 0; i < node->inputs.count; i++) {
        unsigned bit = rule ? 1u << min_i64((int64_t)i, 31) : 0;
        add_uses(l, uses, node->inputs.items[i],
                 shared | (bit && bit & rule->layer ? USED_BY_LAYER : 0) |
                     (bit && bit & rule->setting ? USED_AS_SETTING : 0) |
                     (bit && bit & rule->statistic ? USED_AS_STATISTIC : 0));
    }
}

/* The bias of a layer with one output would otherwise pass for a scalar. */
static void mark_biases(lister *l, map *uses, const onnx_graph *graph)
{
    map products = {0};
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const onnx_node_proto *node = &graph->nodes.items[i];
        if (!strcmp(node->op_type, "MatMul") && node->outputs.count)
            add_uses(l, &products, node->outputs.items[0], 1);
        for (size_t k = 0; k < 2 && node->inputs.count == 2 && !strcmp(node->op_type, "Add"); k++)
            if (uses_of(&products, node->inputs.items[k]))
                add_uses(l, uses, node->inputs.items[1 - k], ADDED_TO_PRODUCT);
    }
}

/* The walk refuses whatever nests deeper than this goes. */
static const map *find_uses(lister *l, const onnx_graph *graph, int depth)
{
    map *uses = map_get_pointer(&l->uses, graph);
    if (uses)
        return uses;
    uses = ARENA_NEW(l->arena, map);
    map_put_pointer(l->arena, &l->uses, graph, uses);
    for (size_t i = graph->nodes.count; i-- > 0 && depth <= ONNX_MAX_NESTING;) {
        const onnx_node_proto *node = &graph->nodes.items[i];
        const onnx_graph *body = node->function ? &node->function->body : NULL;
        if (!body)
            add_operator_uses(l, uses, node);
        for (size_t k = 0; body && k < node->inputs.count && k < body->inputs.count; k++)
            add_uses(l, uses, node->inputs.items[k],
                     uses_of(find_uses(l, body, depth + 1), body->inputs.items[k].name));
        for (size_t k = 0; k < node->attributes.count; k++) {
            const onnx_graph *inner = node->attributes.items[k].graph;
            for (size_t c = 0; inner && c < inner->captures.count; c++)
                add_uses(l, uses, inner->captures.items[c],
                         uses_of(find_uses(l, inner, depth + 1), inner->captures.items[c]));
        }
    }
    mark_biases(l, uses, graph);
    return uses;
}

/* PyTorch's exporter stores equal parameters once, such as the ones of each new norm, and makes the
 * others with Identity. They must learn apart, so each becomes an initializer again. */
static void untie(lister *l, onnx_graph *graph)
{
    map tensors = {0};
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const onnx_tensor *tensor = graph->initializers.items[i];
        map_put(l->arena, &tensors, tensor->name, strlen(tensor->name), tensor);
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        map_put(l->arena, &tensors, graph->inputs.items[i].name,
                strlen(graph->inputs.items[i].name), NULL);
    size_t kept = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const onnx_node_proto *node = &graph->nodes.items[i];
        bool is_copy = node->op && !strcmp(node->op_type, "Identity") && node->inputs.count == 1 &&
                       node->outputs.count == 1;
        const char *name = is_copy ? node->inputs.items[0] : "";
        const onnx_tensor *source = is_copy ? map_get(&tensors, name, strlen(name)) : NULL;
        if (!source || source->values || !dtype_is_float((weir_dtype)source->type)) {
            graph->nodes.items[kept++] = *node;
            continue;
        }
        onnx_tensor *copy = ARENA_COPY(l->arena, onnx_tensor, source, 1);
        copy->name = node->outputs.items[0];
        map_put_pointer(l->arena, &l->replaced, copy,
                        ARENA_COPY(l->arena, pb_cursor, &node->message, 1));
        VEC_PUSH(l->arena, &graph->initializers, copy);
    }
    graph->nodes.count = kept;
}

/* ---- Listing ------------------------------------------------------------------------------ */

static unsigned settled_uses(const map *uses, const onnx_tensor *tensor)
{
    unsigned found = uses_of(uses, tensor->name);
    if ((found & IS_ANGLE) == IS_ANGLE)
        found |= USED_AS_SETTING;
    if (found & ADDED_TO_PRODUCT && tensor->dims.count == 1)
        found |= USED_BY_LAYER;
    return found & (USED_BY_LAYER | USED_AS_SETTING | USED_AS_STATISTIC);
}

/* `uses` is NULL unless it is an initializer. */
static void list_tensor(lister *l, const onnx_tensor *tensor, const map *uses)
{
    ir_graph *g = l->job->graph;
    import_training *training = l->job->training;
    if (!tensor || ir_failed(g))
        return;
    if (tensor->values) {
        list_tensor(l, tensor->values, NULL);
        list_tensor(l, tensor->indices, NULL);
        return;
    }
    stored_tensor s = {.start = tensor->message.at, .end = tensor->message.end};
    weir_status status = onnx_dtype(tensor->type, &s.dtype);
    if (!tensor->external && (!uses || status)) {
        weir_status_free(status);
        return;
    }
    bool needs_data = !training->chosen && (tensor->external || dtype_is_float(s.dtype));
    if (!status && needs_data)
        status = onnx_stored_bytes(g->shared, tensor, &l->files, &s.data, &s.byte_count);
    if (status) {
        ir_fail_with(g, status_context(status, "in tensor \"%s\"", tensor->name));
        return;
    }
    const pb_cursor *node = map_get_pointer(&l->replaced, tensor);
    s.replaced_start = node ? node->at : s.start;
    s.replaced_end = node ? node->end : s.end;
    s.is_external = tensor->external;
    s.name = s.stored_name = uses ? tensor->name : NULL;
    s.uses = uses ? settled_uses(uses, tensor) : 0;
    s.rank = (int)min_i64((int64_t)tensor->dims.count, WEIR_MAX_RANK);
    s.dims = tensor->dims.items;
    training_store(training, g, tensor, s);
}

static void list_graph(lister *l, const onnx_graph *graph);

/* The parser has limited the depth. */
static void list_attributes(lister *l, const onnx_attributes *attributes)
{
    for (size_t i = 0; i < attributes->count; i++) {
        list_tensor(l, attributes->items[i].tensor, NULL);
        if (attributes->items[i].graph)
            list_graph(l, attributes->items[i].graph);
    }
}

static void list_graph(lister *l, const onnx_graph *graph)
{
    for (size_t i = 0; i < graph->initializers.count; i++)
        list_tensor(l, graph->initializers.items[i], find_uses(l, graph, 0));
    for (size_t i = 0; i < graph->nodes.count; i++)
        list_attributes(l, &graph->nodes.items[i].attributes);
}

void onnx_list_stored(import_job *job, arena *scratch, onnx_model *model)
{
    lister l = {job, scratch, .files = {.graph = job->graph, .model_path = job->path}};
    job->training->format = STORED_IN_ONNX;
    index_rules(&l);
    if (model->producer && !strcmp(model->producer, "pytorch"))
        untie(&l, model->graph);
    list_graph(&l, model->graph);
    for (size_t i = 0; i < model->functions.count; i++) {
        list_graph(&l, &model->functions.items[i]->body);
        list_attributes(&l, &model->functions.items[i]->defaults);
    }
    if (!ir_failed(job->graph))
        training_begin(job->training, job->graph);
}
