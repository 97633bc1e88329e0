/* Class labels. Tensors hold neither strings nor maps, so a string label is its class's index and
 * ZipMap's maps are the rows of its input. The graph's metadata holds the labels as JSON lists:
 * "labels.OUTPUT" for the first kind of output, and "keys.OUTPUT" for the second. */
#include "frontend/onnx/ml/ml.h"

#include <inttypes.h>
#include <string.h>

const ir_node *ml_attr_labels(onnx_node *node)
{
    ir_graph *g = node->graph;
    const onnx_attribute *strings = onnx_attr(node, "classlabels_strings", ONNX_STRINGS);
    onnx_ints ints = onnx_attr_ints(node, "classlabels_ints");
    onnx_ints longs = onnx_attr_ints(node, "classlabels_int64s");
    if (strings && strings->strings.count)
        return ir_iota(g, ir_size(g, (int64_t)strings->strings.count));
    if (!ints.count && !longs.count)
        return onnx_invalid(node, "the node has no class labels");
    return ml_integers(g, ints.count ? ints : longs);
}

static void import_zip_map(onnx_node *node)
{
    const ir_node *labels = ml_attr_labels(node), *rows = ml_rows(node, WEIR_F32);
    if (!ir_failed(node->graph))
        onnx_output(node, 0,
                    onnx_with_dims(node, rows, "the input", 2,
                                   (const expr *[]){rows->dims[0], labels->dims[0]}));
}

const onnx_op ml_label_ops[] = {
    {"ZipMap", 1, {1, 1}, .import = import_zip_map},
    {0},
};

/* ---- Metadata ----------------------------------------------------------------------------- */

static bool is_zip_map(const onnx_node_proto *node)
{
    return strcmp(node->op_type, "ZipMap") == 0;
}

/* The node's string labels, or else its integer ones; NULL if it has neither. */
static const onnx_attribute *find_labels(const onnx_node_proto *node)
{
    const onnx_attribute *found = NULL;
    for (size_t i = 0; i < node->attributes.count; i++) {
        const onnx_attribute *attribute = &node->attributes.items[i];
        if (strcmp(attribute->name, "classlabels_strings") == 0 &&
            (attribute->strings.count || attribute->reference))
            return attribute;
        if (strcmp(attribute->name, "classlabels_int64s") == 0)
            found = attribute;
    }
    return found;
}

bool ml_output_needs_labels(const onnx_node_proto *node)
{
    if (node->function || !node->outputs.count || strcmp(node->domain, "ai.onnx.ml") != 0)
        return false;
    const onnx_attribute *labels = find_labels(node);
    return labels && (is_zip_map(node) || labels->type == ONNX_STRINGS);
}

static void append_json_string(buffer *json, const char *text)
{
    buffer_append(json, "\"", 1);
    for (; *text; text++) {
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
            buffer_printf(json, "\\u%04x", (unsigned)*text);
        else
            buffer_append(json, text, 1);
    }
    buffer_append(json, "\"", 1);
}

static const char *as_json(arena *a, const onnx_attribute *labels)
{
    buffer json = {.arena = a};
    size_t count = labels->strings.count ? labels->strings.count : labels->ints.count;
    buffer_append(&json, "[", 1);
    for (size_t i = 0; i < count; i++) {
        buffer_append(&json, ", ", i ? 2 : 0);
        if (labels->strings.count)
            append_json_string(&json, labels->strings.items[i]);
        else
            buffer_printf(&json, "%" PRId64, labels->ints.items[i]);
    }
    buffer_append(&json, "]", 1);
    return buffer_text(&json);
}

static const onnx_node_proto *source_of(const map *sources, const char *name)
{
    return map_get(sources, name, strlen(name));
}

static void refuse_uses(ir_graph *g, const map *sources, const onnx_node_proto *user,
                        const onnx_names *names)
{
    for (size_t i = 0; i < names->count; i++) {
        const onnx_node_proto *source = source_of(sources, names->items[i]);
        if (source)
            ir_fail(g, WEIR_UNSUPPORTED,
                    "node \"%s\" (%s) computes on the %s of node \"%s\", which may only be an "
                    "output; convert the model with %s",
                    onnx_node_label(user), user->op_type,
                    is_zip_map(source) ? "maps" : "string labels", onnx_node_label(source),
                    is_zip_map(source) ? "the option zipmap=False" : "integer class labels");
    }
}

static bool passes_on(const onnx_node_proto *node)
{
    return !node->domain[0] && strcmp(node->op_type, "Identity") == 0 && node->inputs.count == 1 &&
           node->outputs.count == 1;
}

void ml_describe_outputs(ir_graph *g, const onnx_graph *main_graph)
{
    map sources = {0};
    for (size_t i = 0; i < main_graph->nodes.count; i++) {
        const onnx_node_proto *node = &main_graph->nodes.items[i];
        const onnx_node_proto *source = ml_output_needs_labels(node) ? node : NULL;
        if (passes_on(node))
            source = source_of(&sources, node->inputs.items[0]);
        else
            refuse_uses(g, &sources, node, &node->inputs);
        for (size_t j = 0; j < node->attributes.count; j++)
            if (node->attributes.items[j].graph)
                refuse_uses(g, &sources, node, &node->attributes.items[j].graph->captures);
        const char *name = source ? node->outputs.items[0] : "";
        if (name[0])
            map_put(g->arena, &sources, name, strlen(name), source);
    }
    for (size_t i = 0; i < main_graph->outputs.count; i++) {
        const char *name = main_graph->outputs.items[i].name;
        const onnx_node_proto *source = source_of(&sources, name);
        if (!source)
            continue;
        ir_metadata entry = {
            .key = arena_printf(g->shared, "%s.%s", is_zip_map(source) ? "keys" : "labels", name)};
        entry.value = as_json(g->shared, find_labels(source));
        VEC_PUSH(g->arena, &g->metadata, entry);
    }
}
