/* Parses ONNX's messages. The field numbers are those of onnx.proto; other fields are skipped. */
#include "frontend/onnx/model.h"

#include <inttypes.h>
#include <string.h>

static void parse_graph(arena *a, pb_cursor message, onnx_graph *graph);

static const char *parse_string(arena *a, const pb_field *field)
{
    pb_cursor bytes = pb_bytes(field);
    char *text = ARENA_ARRAY(a, char, pb_size(&bytes) + 1);
    memcpy(text, pb_data(&bytes), pb_size(&bytes));
    return text;
}

/* Names are compared as C strings, so one that a NUL would cut short could alias another. */
static const char *parse_name(arena *a, const pb_field *field)
{
    const char *name = parse_string(a, field);
    if (strlen(name) != pb_size(&field->payload))
        pb_fail(&field->payload, "a name contains a NUL byte");
    return name;
}

static const char *parse_domain(arena *a, const pb_field *field)
{
    const char *domain = parse_name(a, field);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

/* ---- Tensors and types -------------------------------------------------------------------- */

static void parse_external_entry(arena *a, pb_cursor message, onnx_tensor *tensor)
{
    const char *key = "", *value = "";
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            key = parse_name(a, &f);
        else if (f.number == 2)
            value = parse_name(a, &f);
    }
    if (strcmp(key, "location") == 0)
        tensor->location = value;
    else if (strcmp(key, "offset") == 0)
        tensor->offset = value;
    else if (strcmp(key, "length") == 0)
        tensor->length = value;
}

onnx_tensor *onnx_parse_tensor(arena *a, pb_cursor message)
{
    onnx_tensor *tensor = ARENA_NEW(a, onnx_tensor);
    *tensor = (onnx_tensor){.name = "", .message = message};
    uint64_t bits;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            for (pb_cursor c = pb_numbers(&f, PB_VARINT); pb_next_number(&c, PB_VARINT, &bits);)
                VEC_PUSH(a, &tensor->dims, (int64_t)bits);
        else if (f.number == 2)
            tensor->type = pb_integer(&f);
        else if (f.number == 8)
            tensor->name = parse_name(a, &f);
        else if (f.number == 9)
            tensor->raw = pb_bytes(&f);
        else if (f.number == 13)
            parse_external_entry(a, pb_message(&f), tensor);
        else if (f.number == 14)
            tensor->external = pb_integer(&f) == 1;
    }
    return tensor;
}

static onnx_tensor *parse_sparse_tensor(arena *a, pb_cursor message)
{
    onnx_tensor *tensor = ARENA_NEW(a, onnx_tensor);
    *tensor = (onnx_tensor){.name = "", .message = message};
    uint64_t bits;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            tensor->values = onnx_parse_tensor(a, pb_message(&f));
        else if (f.number == 2)
            tensor->indices = onnx_parse_tensor(a, pb_message(&f));
        else if (f.number == 3)
            for (pb_cursor c = pb_numbers(&f, PB_VARINT); pb_next_number(&c, PB_VARINT, &bits);)
                VEC_PUSH(a, &tensor->dims, (int64_t)bits);
    }
    if (tensor->values) {
        tensor->name = tensor->values->name;
        tensor->type = tensor->values->type;
    }
    return tensor;
}

static onnx_dim parse_dim(arena *a, pb_cursor message)
{
    onnx_dim dim = {.size = -1, .name = ""};
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            dim.size = pb_integer(&f);
        else if (f.number == 2)
            dim.name = parse_name(a, &f);
    }
    return dim;
}

static void parse_tensor_type(arena *a, pb_cursor message, onnx_value_info *info)
{
    info->is_tensor = true;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1) {
            info->type = pb_integer(&f);
        } else if (f.number == 2) {
            info->has_shape = true;
            pb_cursor shape = pb_message(&f);
            for (pb_field dim; pb_next(&shape, &dim);)
                if (dim.number == 1)
                    VEC_PUSH(a, &info->dims, parse_dim(a, pb_message(&dim)));
        }
    }
}

/* A sequence or an optional has its element's type in field 1. Other nestings are no tensors. */
static void parse_type(arena *a, pb_cursor message, onnx_value_info *info)
{
    enum { TENSOR = 1, SEQUENCE = 4, SPARSE_TENSOR = 8, OPTIONAL = 9 };
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == TENSOR || f.number == SPARSE_TENSOR) {
            parse_tensor_type(a, pb_message(&f), info);
        } else if (!info->is_sequence &&
                   (f.number == SEQUENCE || (f.number == OPTIONAL && !info->is_optional))) {
            info->is_sequence = f.number == SEQUENCE;
            info->is_optional |= f.number == OPTIONAL;
            pb_cursor wrapper = pb_message(&f);
            for (pb_field element; pb_next(&wrapper, &element);)
                if (element.number == 1)
                    parse_type(a, pb_message(&element), info);
        }
    }
}

static onnx_value_info parse_value_info(arena *a, pb_cursor message)
{
    onnx_value_info info = {.name = ""};
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            info.name = parse_name(a, &f);
        else if (f.number == 2)
            parse_type(a, pb_message(&f), &info);
    }
    return info;
}

/* ---- Nodes and graphs --------------------------------------------------------------------- */

static float float_from_bits(uint64_t bits)
{
    uint32_t low = (uint32_t)bits;
    float value;
    memcpy(&value, &low, sizeof value);
    return value;
}

/* Fields 2 to 9 hold the values of types 1 to 8. */
static void parse_attribute_value(arena *a, const pb_field *f, onnx_attribute *attribute)
{
    uint64_t bits;
    switch (f->number - 1) {
    case ONNX_FLOAT:
    case ONNX_FLOATS:
        for (pb_cursor c = pb_numbers(f, PB_FIXED32); pb_next_number(&c, PB_FIXED32, &bits);)
            VEC_PUSH(a, &attribute->floats, float_from_bits(bits));
        break;
    case ONNX_INT:
    case ONNX_INTS:
        for (pb_cursor c = pb_numbers(f, PB_VARINT); pb_next_number(&c, PB_VARINT, &bits);)
            VEC_PUSH(a, &attribute->ints, (int64_t)bits);
        break;
    case ONNX_STRING:
    case ONNX_STRINGS:
        VEC_PUSH(a, &attribute->strings, parse_string(a, f));
        break;
    case ONNX_TENSOR:
        attribute->tensor = onnx_parse_tensor(a, pb_message(f));
        break;
    case ONNX_GRAPH:
        attribute->graph = ARENA_NEW(a, onnx_graph);
        parse_graph(a, pb_message(f), attribute->graph);
        break;
    default:
        return;
    }
    if (!attribute->type) /* the oldest files do not state it */
        attribute->type = f->number - 1;
}

static onnx_attribute parse_attribute(arena *a, pb_cursor message)
{
    onnx_attribute attribute = {.name = ""};
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            attribute.name = parse_name(a, &f);
        else if (f.number == 20)
            attribute.type = pb_integer(&f);
        else if (f.number == 21 && pb_size(&f.payload))
            attribute.reference = parse_name(a, &f);
        else if (f.number == 22)
            attribute.tensor = parse_sparse_tensor(a, pb_message(&f));
        else
            parse_attribute_value(a, &f, &attribute);
    }
    return attribute;
}

static onnx_node_proto parse_node(arena *a, pb_cursor message)
{
    onnx_node_proto node = {.name = "", .op_type = "", .domain = "", .overload = ""};
    node.message = message;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            VEC_PUSH(a, &node.inputs, parse_name(a, &f));
        else if (f.number == 2)
            VEC_PUSH(a, &node.outputs, parse_name(a, &f));
        else if (f.number == 3)
            node.name = parse_string(a, &f);
        else if (f.number == 4)
            node.op_type = parse_name(a, &f);
        else if (f.number == 5)
            VEC_PUSH(a, &node.attributes, parse_attribute(a, pb_message(&f)));
        else if (f.number == 7)
            node.domain = parse_domain(a, &f);
        else if (f.number == 8)
            node.overload = parse_name(a, &f);
    }
    return node;
}

const char *onnx_node_label(const onnx_node_proto *node)
{
    return node->name[0] || !node->outputs.count ? node->name : node->outputs.items[0];
}

static void parse_graph(arena *a, pb_cursor message, onnx_graph *graph)
{
    graph->message = message;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            VEC_PUSH(a, &graph->nodes, parse_node(a, pb_message(&f)));
        else if (f.number == 5)
            VEC_PUSH(a, &graph->initializers, onnx_parse_tensor(a, pb_message(&f)));
        else if (f.number == 11)
            VEC_PUSH(a, &graph->inputs, parse_value_info(a, pb_message(&f)));
        else if (f.number == 12)
            VEC_PUSH(a, &graph->outputs, parse_value_info(a, pb_message(&f)));
        else if (f.number == 15)
            VEC_PUSH(a, &graph->initializers, parse_sparse_tensor(a, pb_message(&f)));
        else if (f.number == 2)
            graph->name = parse_string(a, &f);
        else if (f.number == 10)
            graph->description = parse_string(a, &f);
    }
}

void onnx_index_value_infos(arena *a, onnx_graph *graph)
{
    pb_cursor message = graph->message;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number != 13)
            continue;
        onnx_value_info info = parse_value_info(a, pb_message(&f));
        map_put(a, &graph->value_infos, info.name, strlen(info.name),
                ARENA_COPY(a, onnx_value_info, &info, 1));
    }
}

/* ---- Functions and models ----------------------------------------------------------------- */

static void parse_opset(arena *a, pb_cursor message, onnx_opsets *opsets, int64_t *default_version)
{
    const char *domain = "";
    int64_t version = 0;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            domain = parse_domain(a, &f);
        else if (f.number == 2)
            version = pb_integer(&f);
    }
    VEC_PUSH(a, opsets, (onnx_opset){domain, version});
    if (!domain[0])
        *default_version = version;
}

static onnx_function *parse_function(arena *a, pb_cursor message)
{
    onnx_function *function = ARENA_NEW(a, onnx_function);
    *function = (onnx_function){.name = "", .domain = "", .overload = ""};
    onnx_graph *body = &function->body;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            function->name = parse_name(a, &f);
        else if (f.number == 4)
            VEC_PUSH(a, &body->inputs, (onnx_value_info){.name = parse_name(a, &f)});
        else if (f.number == 5)
            VEC_PUSH(a, &body->outputs, (onnx_value_info){.name = parse_name(a, &f)});
        else if (f.number == 7)
            VEC_PUSH(a, &body->nodes, parse_node(a, pb_message(&f)));
        else if (f.number == 9)
            parse_opset(a, pb_message(&f), &function->opsets, &function->opset);
        else if (f.number == 10)
            function->domain = parse_domain(a, &f);
        else if (f.number == 11)
            VEC_PUSH(a, &function->defaults, parse_attribute(a, pb_message(&f)));
        else if (f.number == 13)
            function->overload = parse_name(a, &f);
    }
    return function;
}

static onnx_property parse_property(arena *a, pb_cursor message)
{
    onnx_property property = {"", ""};
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1)
            property.key = parse_string(a, &f);
        else if (f.number == 2)
            property.value = parse_string(a, &f);
    }
    return property;
}

static void parse_metadata(arena *a, const pb_field *f, onnx_model *model)
{
    if (f->number == 2)
        model->producer = parse_string(a, f);
    else if (f->number == 4)
        model->domain = parse_string(a, f);
    else if (f->number == 5)
        model->version = arena_printf(a, "%" PRId64, pb_integer(f));
    else if (f->number == 6)
        model->description = parse_string(a, f);
    else if (f->number == 14)
        VEC_PUSH(a, &model->properties, parse_property(a, pb_message(f)));
}

onnx_model *onnx_parse_model(arena *a, pb_cursor message)
{
    onnx_model *model = ARENA_NEW(a, onnx_model);
    uint64_t ir_version = 0;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number == 1 && f.wire == PB_VARINT) {
            ir_version = f.bits;
        } else if (f.number == 7) {
            if (!model->graph)
                model->graph = ARENA_NEW(a, onnx_graph);
            parse_graph(a, pb_message(&f), model->graph);
        } else if (f.number == 8) {
            parse_opset(a, pb_message(&f), &model->opsets, &model->opset);
        } else if (f.number == 2 && f.wire == PB_VARINT && !model->graph) {
            model->is_tensor = true;
            break;
        } else if (f.number == 25) {
            VEC_PUSH(a, &model->functions, parse_function(a, pb_message(&f)));
        } else {
            parse_metadata(a, &f, model);
        }
    }
    if ((ir_version == 1 || ir_version == 2) && !model->opset) /* these predate opsets */
        VEC_PUSH(a, &model->opsets, (onnx_opset){"", model->opset = 1});
    return model;
}
