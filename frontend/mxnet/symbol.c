/* Reads a symbol's JSON, as any version of MXNet has written it. */
#include "frontend/mxnet/model.h"
#include "frontend/mxnet/mxnet.h"

#include <json-c/json_object_iterator.h>
#include <json-c/json_tokener.h>
#include <json-c/json_util.h>
#include <string.h>

/* Real symbols take a few hundred KB. As a tree, JSON takes tens of times its own size. */
enum { MAX_BYTES = 128 << 20, MAX_DEPTH = 64, OLDEST_VERSION = 800 };

static size_t bom_length(const void *bytes, size_t size)
{
    return size >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

static size_t skip_spaces(const char *text, size_t size, size_t at)
{
    while (at < size && text[at] && strchr(" \t\r\n", text[at]))
        at++;
    return at;
}

bool mxnet_is_symbol(const void *bytes, size_t size)
{
    const char *text = bytes;
    size_t at = skip_spaces(text, size, bom_length(bytes, size));
    if (at == size || text[at] != '{')
        return false;
    at = skip_spaces(text, size, at + 1);
    return at == size || (text[at] >= ' ' && !memchr(text, 0, size < 16 ? size : 16));
}

/* ---- JSON --------------------------------------------------------------------------------- */

static void free_tokener(void *tokener)
{
    json_tokener_free(tokener);
}

static void free_tree(void *tree)
{
    json_object_put(tree);
}

static void fail_at(ir_graph *g, const char *text, size_t offset, const char *cause)
{
    size_t line = 1, column = 1;
    for (size_t i = 0; i < offset; i++) {
        line += text[i] == '\n';
        column = text[i] == '\n' ? 1 : column + ((text[i] & 0xc0) != 0x80);
    }
    ir_fail(g, WEIR_BAD_FILE, "the JSON is broken at line %zu, column %zu: %s", line, column,
            cause);
}

static json_object *parse_json(ir_graph *g, arena *a, const char *text, size_t size)
{
    if (size > MAX_BYTES) {
        ir_fail(g, WEIR_UNSUPPORTED, "the symbol has %zu bytes, but the limit is %d MiB", size,
                MAX_BYTES >> 20);
        return NULL;
    }
    json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener)
        arena_exhausted();
    arena_defer(a, free_tokener, tokener);
    json_object *tree = json_tokener_parse_ex(tokener, text, (int)size);
    arena_defer(a, free_tree, tree);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    if (error == json_tokener_success && !tree) /* which is how json-c 0.16 tells of it */
        arena_exhausted();
    if (error == json_tokener_continue)
        fail_at(g, text, size, "the file is cut short");
    else if (error != json_tokener_success)
        fail_at(g, text, end, json_tokener_error_desc(error));
    else if (skip_spaces(text, size, end) < size)
        fail_at(g, text, end, "there is more after the symbol");
    return tree;
}

/* ---- The symbol --------------------------------------------------------------------------- */

/* NULL if it is absent, or of another type, which fails. */
static json_object *member(const mx_model *model, json_object *object, const char *key,
                           json_type type, bool is_required)
{
    json_object *value = NULL;
    json_object_object_get_ex(object, key, &value);
    if (json_object_is_type(value, type))
        return value;
    if (value || is_required)
        ir_fail(model->job->graph, WEIR_BAD_FILE, "\"%s\" must be a JSON %s", key,
                json_type_to_name(type));
    return NULL;
}

static const char *text_of(const mx_model *model, json_object *value)
{
    const char *text = value ? json_object_get_string(value) : "";
    if (!text)
        arena_exhausted();
    return arena_printf(model->arena, "%s", text);
}

static size_t length_of(json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

/* -1 unless the array has an integer there. */
static int64_t integer_at(json_object *array, size_t index)
{
    json_object *item = index < length_of(array) ? json_object_array_get_idx(array, index) : NULL;
    return json_object_is_type(item, json_type_int) ? json_object_get_int64(item) : -1;
}

/* Each is [node, output], and from MXNet 0.9 on has a version too, which only training changes. */
static mx_entries read_entries(const mx_model *model, json_object *object, const char *key,
                               size_t node_limit)
{
    ir_graph *g = model->job->graph;
    json_object *list = member(model, object, key, json_type_array, true);
    mx_entries entries = {0};
    for (size_t i = 0; i < length_of(list) && !ir_failed(g); i++) {
        json_object *entry = json_object_array_get_idx(list, i);
        int64_t node = integer_at(entry, 0), output = integer_at(entry, 1);
        if (node < 0 || output < 0 || output >= MX_MAX_OUTPUTS || length_of(entry) > 3)
            ir_fail(g, WEIR_BAD_FILE, "entry %zu of \"%s\" is not [node, output, version]", i, key);
        else if ((size_t)node >= node_limit)
            ir_fail(g, WEIR_BAD_FILE,
                    "entry %zu of \"%s\" names node %zu, but only %zu come before it", i, key,
                    (size_t)node, node_limit);
        VEC_PUSH(model->arena, &entries, (mx_entry){(size_t)node, (size_t)output});
    }
    return entries;
}

static void read_attributes(const mx_model *model, json_object *attributes, mx_record *record)
{
    if (!attributes)
        return;
    struct json_object_iterator at = json_object_iter_begin(attributes);
    struct json_object_iterator end = json_object_iter_end(attributes);
    for (; !json_object_iter_equal(&at, &end); json_object_iter_next(&at)) {
        const char *name = arena_printf(model->arena, "%s", json_object_iter_peek_name(&at));
        json_object *value = json_object_iter_peek_value(&at);
        VEC_PUSH(model->arena, &record->attributes,
                 (mx_attribute){name, value ? text_of(model, value) : "None"});
    }
}

static mx_record read_record(const mx_model *model, json_object *node, size_t index)
{
    /* The key changed in MXNet 0.9, and again in 1.0. */
    static const char *const attribute_keys[] = {"param", "attr", "attrs"};
    mx_record record = {0};
    record.op_name = text_of(model, member(model, node, "op", json_type_string, true));
    record.name = text_of(model, member(model, node, "name", json_type_string, true));
    record.inputs = read_entries(model, node, "inputs", index);
    for (size_t i = 0; i < COUNT_OF(attribute_keys); i++)
        read_attributes(model, member(model, node, attribute_keys[i], json_type_object, false),
                        &record);
    if (strcmp(record.op_name, "null") == 0) {
        record.op_name = NULL;
        record.inputs.count = 0;
    }
    return record;
}

static void read_tree(mx_model *model, json_object *tree)
{
    ir_graph *g = model->job->graph;
    if (!json_object_object_get_ex(tree, "nodes", NULL)) {
        ir_fail(g, WEIR_BAD_FILE, "the file is JSON, but not an MXNet symbol: it has no \"nodes\"");
        return;
    }
    json_object *attributes = member(model, tree, "attrs", json_type_object, false);
    json_object *version = member(model, attributes, "mxnet_version", json_type_array, false);
    model->version = max_i64(integer_at(version, 1), OLDEST_VERSION);

    json_object *nodes = member(model, tree, "nodes", json_type_array, true);
    for (size_t i = 0; i < length_of(nodes) && !ir_failed(g); i++) {
        VEC_PUSH(model->arena, &model->records,
                 read_record(model, json_object_array_get_idx(nodes, i), i));
        g->error = status_context(g->error, "in node %zu", i);
    }
    model->heads = read_entries(model, tree, "heads", model->records.count);
    if (!model->heads.count)
        ir_fail(g, WEIR_BAD_FILE, "the symbol has no outputs");
}

void mx_read_symbol(mx_model *model)
{
    const import_job *job = model->job;
    arena *scratch = arena_new(model->arena);
    size_t skipped = bom_length(job->bytes, job->size);
    json_object *tree =
        parse_json(job->graph, scratch, (const char *)job->bytes + skipped, job->size - skipped);
    if (!ir_failed(job->graph))
        read_tree(model, tree);
    arena_free(scratch);
}

const char *mx_record_attribute(const mx_record *record, const char *name)
{
    for (size_t i = 0; i < record->attributes.count; i++)
        if (strcmp(record->attributes.items[i].name, name) == 0)
            return record->attributes.items[i].value;
    return NULL;
}
