/* Lists a model's nodes and values before the import, which may never reach some of them. */
#include "frontend/onnx/survey.h"

#include "frontend/onnx/elements.h"
#include "ir/build.h"
#include "ir/text/literal.h"
#include "runtime/base/hash.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_LISTED = 8 }; /* elements of an attribute */

typedef struct name_scope {
    const struct name_scope *parent;
    map values; /* int32_t by name */
} name_scope;

typedef struct surveyor {
    import_record *record;
    arena *arena;
    bool is_resolved;
} surveyor;

/* Where a graph lies. */
typedef struct place {
    record_node *owner;
    const char *region;
    const record_node *call; /* of the function that it is in */
    int depth;
} place;

/* ---- Attributes --------------------------------------------------------------------------- */

static weir_dtype dtype_of(const onnx_tensor *tensor)
{
    weir_dtype dtype;
    weir_status lack = onnx_dtype(tensor->type, &dtype);
    weir_status_free(lack);
    return lack ? 0 : dtype;
}

/* A long list ends with a hash, so that it still differs from any other. */
static void write_elements(buffer *out, weir_dtype dtype, const void *elements, size_t count)
{
    for (size_t i = 0; i < count && i < MOST_LISTED; i++) {
        buffer_printf(out, "%s", i ? ", " : "");
        if (!write_element(out, dtype, (const char *)elements + i * dtype_size(dtype)))
            buffer_printf(out, "nan");
    }
    if (count > MOST_LISTED)
        buffer_printf(out, ", ... %zu in all, #%08" PRIx32, count,
                      (uint32_t)hash_block(elements, count * dtype_size(dtype)));
}

static void write_strings(buffer *out, const onnx_names *strings)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < strings->count; i++) {
        if (i < MOST_LISTED)
            buffer_printf(out, "%s\"%s\"", i ? ", " : "", strings->items[i]);
        hash = 31 * hash + hash_block(strings->items[i], strlen(strings->items[i]));
    }
    if (strings->count > MOST_LISTED)
        buffer_printf(out, ", ... %zu in all, #%08" PRIx32, strings->count, (uint32_t)hash);
}

static void write_tensor(buffer *out, const onnx_tensor *tensor)
{
    weir_dtype dtype = dtype_of(tensor);
    int64_t count = 1;
    buffer_printf(out, "%s[", dtype ? weir_dtype_name(dtype) : "?");
    for (size_t axis = 0; axis < tensor->dims.count; axis++) {
        buffer_printf(out, "%s%" PRId64, axis ? ", " : "", tensor->dims.items[axis]);
        count = saturating_mul(count, max_i64(tensor->dims.items[axis], 0));
    }
    buffer_printf(out, "]");
    if (count > MOST_LISTED || tensor->values)
        return;
    const void *elements;
    weir_status damage = onnx_elements(out->arena, tensor, NULL, &elements);
    weir_status_free(damage);
    if (damage)
        return;
    buffer_printf(out, "(");
    write_elements(out, dtype, elements, (size_t)count);
    buffer_printf(out, ")");
}

static const char *attribute_text(arena *a, const onnx_attribute *attribute)
{
    if (attribute->reference)
        return arena_printf(a, "@%s", attribute->reference);
    buffer text = {.arena = a};
    if (attribute->tensor)
        write_tensor(&text, attribute->tensor);
    write_elements(&text, WEIR_F32, attribute->floats.items, attribute->floats.count);
    write_elements(&text, WEIR_I64, attribute->ints.items, attribute->ints.count);
    write_strings(&text, &attribute->strings);
    bool is_list = attribute->type >= ONNX_FLOATS && attribute->type <= ONNX_STRINGS;
    return is_list ? arena_printf(a, "[%s]", buffer_text(&text)) : buffer_text(&text);
}

/* ---- Values ------------------------------------------------------------------------------- */

static void bind_name(const surveyor *s, name_scope *scope, const char *name, int32_t value)
{
    map_put(s->arena, &scope->values, name, strlen(name), ARENA_COPY(s->arena, int32_t, &value, 1));
}

static int32_t define(const surveyor *s, name_scope *scope, const char *name, record_role role,
                      const record_node *producer)
{
    if (!name[0])
        return RECORD_NONE;
    int32_t value =
        record_add_value(s->record, name, role, producer ? producer->index : RECORD_NONE);
    bind_name(s, scope, name, value);
    return value;
}

static int32_t look_up(const name_scope *scope, const char *name)
{
    const int32_t *found = NULL;
    for (; scope && !found; scope = scope->parent)
        found = map_get(&scope->values, name, strlen(name));
    return found ? *found : RECORD_NONE;
}

static void store(const surveyor *s, int32_t value, const onnx_tensor *tensor)
{
    if (value != RECORD_NONE)
        record_store(s->record, value, dtype_of(tensor), tensor->dims.count, tensor->dims.items);
}

static void declare_type(const surveyor *s, int32_t value, const onnx_value_info *info)
{
    if (value == RECORD_NONE || !info || !info->is_tensor)
        return;
    buffer text = {.arena = s->record->arena};
    weir_dtype dtype = dtype_of(&(onnx_tensor){.type = info->type});
    buffer_printf(&text, "%s[%s", dtype ? weir_dtype_name(dtype) : "?",
                  info->has_shape ? "" : "...");
    for (size_t axis = 0; axis < info->dims.count; axis++) {
        onnx_dim dim = info->dims.items[axis];
        buffer_printf(&text, "%s", axis ? ", " : "");
        if (dim.size >= 0)
            buffer_printf(&text, "%" PRId64, dim.size);
        else
            buffer_printf(&text, "%s", dim.name[0] ? dim.name : "?");
    }
    buffer_printf(&text, "]");
    record_value *declared = s->record->values.items[value];
    if (!declared->type)
        declared->type = info->is_sequence ? "sequence" : text.bytes;
}

static void store_constant(const surveyor *s, const onnx_node_proto *proto, int32_t value)
{
    if (value == RECORD_NONE || proto->domain[0] || strcmp(proto->op_type, "Constant") != 0)
        return;
    for (size_t i = 0; i < proto->attributes.count; i++) {
        const onnx_attribute *attribute = &proto->attributes.items[i];
        if (attribute->tensor)
            store(s, value, attribute->tensor);
        else if (attribute->type == ONNX_FLOATS)
            record_store(s->record, value, WEIR_F32, 1,
                         &(int64_t){(int64_t)attribute->floats.count});
    }
}

/* ---- Nodes -------------------------------------------------------------------------------- */

typedef struct entry_key {
    const record_node *call;
    const onnx_node_proto *proto;
} entry_key;

static void survey_graph(const surveyor *s, const onnx_graph *graph, name_scope *scope, place at);

/* A graph that is passed to a function is listed once, under the call. */
static void survey_regions(const surveyor *s, const onnx_node_proto *proto, record_node *node,
                           const name_scope *scope, place at)
{
    for (size_t i = 0; i < proto->attributes.count; i++) {
        const onnx_attribute *attribute = &proto->attributes.items[i];
        if (attribute->graph)
            survey_graph(s, attribute->graph, &(name_scope){.parent = scope},
                         (place){node, attribute->name, at.call, at.depth + 1});
    }
    if (!proto->function || !s->is_resolved)
        return;
    const onnx_graph *body = &proto->function->body;
    name_scope arguments = {0};
    for (size_t i = 0; i < body->inputs.count; i++)
        bind_name(s, &arguments, body->inputs.items[i].name,
                  i < node->inputs.count ? node->inputs.items[i] : RECORD_NONE);
    survey_graph(s, body, &arguments, (place){node, "function", node, at.depth + 1});
}

static void survey_node(const surveyor *s, const onnx_node_proto *proto, name_scope *scope,
                        place at)
{
    import_record *r = s->record;
    record_node *node = record_add_node(r, onnx_node_label(proto), proto->op_type, proto->domain,
                                        at.owner ? at.owner->index : RECORD_NONE, at.region);
    map_put(r->arena, &r->nodes_by_key, &(entry_key){at.call, proto}, sizeof(entry_key), node);
    for (size_t i = 0; i < proto->inputs.count; i++)
        VEC_PUSH(r->arena, &node->inputs, look_up(scope, proto->inputs.items[i]));
    for (size_t i = 0; i < proto->attributes.count; i++)
        if (!proto->attributes.items[i].graph)
            record_add_attribute(r, node, proto->attributes.items[i].name,
                                 attribute_text(s->arena, &proto->attributes.items[i]));
    if (s->is_resolved && !proto->op && !proto->function)
        record_lack_of_operator(r, node);
    if (at.depth <= ONNX_MAX_NESTING)
        survey_regions(s, proto, node, scope, at);
    for (size_t i = 0; i < proto->outputs.count; i++)
        VEC_PUSH(r->arena, &node->outputs,
                 define(s, scope, proto->outputs.items[i], RECORD_COMPUTED, node));
    if (node->outputs.count)
        store_constant(s, proto, node->outputs.items[0]);
}

static void survey_graph(const surveyor *s, const onnx_graph *graph, name_scope *scope, place at)
{
    import_record *r = s->record;
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const onnx_tensor *tensor = graph->initializers.items[i];
        store(s, define(s, scope, tensor->name, RECORD_CONSTANT, NULL), tensor);
    }
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const char *name = graph->inputs.items[i].name;
        if (!map_get(&scope->values, name, strlen(name)))
            declare_type(
                s, define(s, scope, name, at.owner ? RECORD_ARGUMENT : RECORD_INPUT, at.owner),
                &graph->inputs.items[i]);
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const onnx_node_proto *proto = &graph->nodes.items[i];
        survey_node(s, proto, scope, at);
        for (size_t k = 0; k < proto->outputs.count; k++) {
            const char *name = proto->outputs.items[k];
            declare_type(s, look_up(scope, name), map_get(&graph->value_infos, name, strlen(name)));
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        int32_t value = look_up(scope, graph->outputs.items[i].name);
        declare_type(s, value, &graph->outputs.items[i]);
        if (value != RECORD_NONE && at.owner)
            VEC_PUSH(r->arena, &at.owner->yields, value);
        else if (value != RECORD_NONE)
            r->values.items[value]->is_output = true;
    }
}

void onnx_survey(import_record *r, arena *scratch, onnx_model *model, bool is_resolved)
{
    r->format = "onnx";
    onnx_index_value_infos(scratch, model->graph);
    survey_graph(&(surveyor){r, scratch, is_resolved}, model->graph, &(name_scope){0}, (place){0});
}

/* ---- During the import -------------------------------------------------------------------- */

void onnx_survey_begin(onnx_node *node, const onnx_node *call)
{
    import_record *r = node->job->record;
    entry_key key = {call ? call->entry : NULL, node->proto};
    node->entry = map_get(&r->nodes_by_key, &key, sizeof key);
    record_origin(r, node->graph->origin, node->entry);
}

static void note_tensor(const onnx_node *node, int32_t index, onnx_value value)
{
    if (index == RECORD_NONE)
        return;
    record_value *noted = node->job->record->values.items[index];
    noted->tensor = value.tensor;
    if (value.sequence)
        noted->type = "sequence";
}

void onnx_survey_end(const onnx_node *node)
{
    record_node *entry = node->entry;
    if (!entry || ir_failed(node->graph))
        return;
    entry->was_imported = true;
    for (size_t i = 0; i < entry->inputs.count; i++)
        note_tensor(node, entry->inputs.items[i], node->values[i]);
    for (size_t i = 0; i < entry->outputs.count; i++)
        note_tensor(node, entry->outputs.items[i],
                    node->outputs[i] ? (onnx_value){.tensor = node->outputs[i]} : node->results[i]);
}

/* Integers may be sizes, and a size that only the declaration names may truly be fixed. Without
 * that knowledge, later nodes would fail that are sound. */
const ir_node *onnx_declared_value(ir_graph *g, const onnx_graph *graph, const char *name)
{
    const onnx_value_info *info = map_get(&graph->value_infos, name, strlen(name));
    if (!info || !info->has_shape || info->is_sequence || info->is_optional ||
        info->dims.count > WEIR_MAX_RANK)
        return NULL;
    weir_dtype dtype = dtype_of(&(onnx_tensor){.type = info->type});
    const expr *dims[WEIR_MAX_RANK];
    for (size_t axis = 0; axis < info->dims.count; axis++) {
        onnx_dim dim = info->dims.items[axis];
        dims[axis] = dim.size > 0 ? ir_size(g, dim.size)
                                  : map_get(&g->interner->named_dims, dim.name, strlen(dim.name));
        if (!dims[axis])
            return NULL;
    }
    return dtype_is_float(dtype) ? ir_input(g, name, dtype, (int)info->dims.count, dims) : NULL;
}
