/* Hands a `Custom` node to the custom operator that is registered for its "op_type". */
#include "frontend/mxnet/node.h"
#include "ir/operator.h"

#include <string.h>

/* The attributes are text, as MXNet gives them to a CustomOpProp. */
static const ir_node *custom(mx_node *node, __attribute__((unused)) const ir_node *x)
{
    const mx_record *record = node->record;
    weir_attribute *attributes = ARENA_ARRAY(node->arena, weir_attribute, record->attributes.count);
    ir_callee callee = {MX_CUSTOM_DOMAIN, mx_record_attribute(record, "op_type"), attributes, 0};
    for (size_t i = 0; i < record->attributes.count; i++) {
        mx_attribute given = record->attributes.items[i];
        node->attribute_was_read[i] = true;
        if (strcmp(given.name, "op_type") != 0 && strncmp(given.name, "__", 2) != 0)
            attributes[callee.attribute_count++] =
                (weir_attribute){given.name, {WEIR_TEXT, .data = (void *)given.value}};
    }
    const ir_node **results = ARENA_ARRAY(node->arena, const ir_node *, record->outputs_used);
    ir_operate(node->graph, &callee, node->inputs, (size_t)node->input_count, record->outputs_used,
               results);
    for (size_t i = 1; i < record->outputs_used; i++)
        mx_add_output(node, results[i]);
    return results[0];
}

const mx_op mx_custom_op = {"Custom", {0, MX_ANY}, .import = custom};
