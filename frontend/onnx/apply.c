/* Imports nodes that are in no file, on behalf of one that is. */
#include "frontend/onnx/apply.h"

static onnx_attribute as_attribute(arena *a, const onnx_setting *setting)
{
    onnx_attribute attribute = {.name = setting->name, .type = setting->type};
    if (setting->type == ONNX_INT)
        VEC_PUSH(a, &attribute.ints, (int64_t)setting->value);
    else
        VEC_PUSH(a, &attribute.floats, (float)setting->value);
    return attribute;
}

onnx_node onnx_stand_in(onnx_node *node, const char *name, onnx_operands operands,
                        const onnx_setting *settings, int output_count)
{
    arena *a = node->arena;
    onnx_node other = *node;
    other.op = onnx_standard_op(name, &other.opset);
    other.proto = ARENA_NEW(a, onnx_node_proto);
    *other.proto = (onnx_node_proto){.name = node->proto->name, .op_type = name, .domain = ""};

    other.inputs = operands.items;
    other.input_count = operands.count;
    while (other.input_count && !operands.items[other.input_count - 1])
        other.input_count--;
    for (int i = 0; i < other.input_count; i++)
        VEC_PUSH(a, &other.proto->inputs, operands.items[i] ? "operand" : "");
    other.outputs = ARENA_ARRAY(a, const ir_node *, (size_t)output_count);
    other.output_count = output_count;
    for (int i = 0; i < output_count; i++)
        VEC_PUSH(a, &other.proto->outputs, "result");

    if (settings) {
        other.attributes = (onnx_attributes){0};
        for (; settings->name; settings++)
            VEC_PUSH(a, &other.attributes, as_attribute(a, settings));
        other.attribute_was_read = ARENA_ARRAY(a, bool, other.attributes.count);
    }
    return other;
}

void onnx_import_stand_in(onnx_node *stand_in)
{
    for (int i = 0; i < stand_in->op->inputs.min; i++)
        if (!onnx_input(stand_in, i))
            onnx_invalid(stand_in, "an input that the operator needs is missing");
    if (!ir_failed(stand_in->graph))
        stand_in->op->import(stand_in);
    for (int i = 0; i < stand_in->output_count; i++)
        if (!stand_in->outputs[i])
            stand_in->outputs[i] = onnx_unsupported(stand_in, "output %d is not supported here", i);
}

const ir_node *onnx_apply(onnx_node *node, const char *name, onnx_operands operands,
                          const onnx_setting *settings)
{
    onnx_node other = onnx_stand_in(node, name, operands, settings, 1);
    onnx_import_stand_in(&other);
    return other.outputs[0];
}
