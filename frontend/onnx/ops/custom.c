/* Hands a node's inputs and attributes to the custom operator of its name. */
#include "frontend/onnx/ops/custom.h"

#include "ir/eval.h"
#include "ir/operator.h"
#include "runtime/operators/registry.h"

#include <string.h>

static weir_array list_of(arena *a, weir_dtype dtype, bool is_list, size_t count, const void *items)
{
    int64_t length = (int64_t)count;
    return (weir_array){dtype, is_list || count != 1, ARENA_COPY(a, int64_t, &length, 1),
                        (void *)items};
}

static weir_array texts_of(arena *a, const onnx_attribute *attribute)
{
    buffer texts = {.arena = a};
    for (size_t i = 0; i < attribute->strings.count; i++)
        buffer_append(&texts, attribute->strings.items[i], strlen(attribute->strings.items[i]) + 1);
    return list_of(a, WEIR_TEXT, attribute->type == ONNX_STRINGS, attribute->strings.count,
                   texts.bytes);
}

static weir_array elements_of(onnx_node *node, arena *a, const ir_node *constant)
{
    if (ir_failed(node->graph))
        return (weir_array){0};
    int64_t *dims = ARENA_ARRAY(a, int64_t, (size_t)constant->rank);
    for (int axis = 0; axis < constant->rank; axis++)
        dims[axis] = constant->dims[axis]->value;
    void *data = arena_alloc(a, (size_t)ir_element_count(node->graph, constant)->value,
                             dtype_size(constant->dtype));
    ir_fail_with(node->graph, ir_evaluate_constant(a, constant, data));
    return (weir_array){constant->dtype, constant->rank, dims, data};
}

static weir_array value_of(onnx_node *node, arena *a, const onnx_attribute *attribute)
{
    int64_t type = attribute->type;
    if (type == ONNX_FLOAT || type == ONNX_FLOATS)
        return list_of(a, WEIR_F32, type == ONNX_FLOATS, attribute->floats.count,
                       attribute->floats.items);
    if (type == ONNX_INT || type == ONNX_INTS)
        return list_of(a, WEIR_I64, type == ONNX_INTS, attribute->ints.count,
                       attribute->ints.items);
    if (type == ONNX_STRING || type == ONNX_STRINGS)
        return texts_of(a, attribute);
    if (type == ONNX_TENSOR && attribute->tensor)
        return elements_of(node, a, onnx_constant(node, attribute->tensor));
    onnx_unsupported(node,
                     "a custom operator cannot take attribute \"%s\", which is not numbers, "
                     "strings or a tensor",
                     attribute->name);
    return (weir_array){0};
}

static void import_custom(onnx_node *node)
{
    arena *a = arena_new(node->arena);
    weir_attribute *attributes = ARENA_ARRAY(a, weir_attribute, node->attributes.count);
    for (size_t i = 0; i < node->attributes.count; i++) {
        const onnx_attribute *given = &node->attributes.items[i];
        attributes[i] = (weir_attribute){given->name, value_of(node, a, given)};
        node->attribute_was_read[i] = true;
    }
    ir_callee callee = {node->proto->domain, node->proto->op_type, attributes,
                        node->attributes.count};
    const ir_node **results = ARENA_ARRAY(a, const ir_node *, (size_t)node->output_count);
    ir_operate(node->graph, &callee, node->inputs, (size_t)node->input_count,
               (size_t)node->output_count, results);
    for (int i = 0; i < node->output_count; i++)
        onnx_output(node, i, results[i]);
    arena_free(a);
}

const onnx_op *onnx_custom_op(const char *domain, const char *name)
{
    static const onnx_op row = {"a custom operator", 1, {0, ONNX_ANY}, .import = import_custom};
    return registry_find(domain, name) ? &row : NULL;
}
