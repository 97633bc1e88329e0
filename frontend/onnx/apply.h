/* Lets one importer call on the importer of a standard operator, in its newest version. */
#ifndef WEIR_FRONTEND_ONNX_APPLY_H
#define WEIR_FRONTEND_ONNX_APPLY_H

#include "frontend/onnx/node.h"

typedef struct onnx_operands {
    const ir_node **items; /* NULL where one is left out */
    int count;
} onnx_operands;

#define ONNX_OPERANDS(...)                             \
    ((onnx_operands){(const ir_node *[]){__VA_ARGS__}, \
                     (int)COUNT_OF(((const ir_node *[]){__VA_ARGS__}))})

/* An attribute of type ONNX_INT or ONNX_FLOAT. */
typedef struct onnx_setting {
    const char *name;
    onnx_attribute_type type;
    double value;
} onnx_setting;

#define ONNX_SETTINGS(...) ((const onnx_setting[]){__VA_ARGS__, {0}})
#define ONNX_NO_SETTINGS ((const onnx_setting[]){{0}})
#define ONNX_OWN_ATTRIBUTES ((const onnx_setting *)NULL)

/* The last row of an operator that is sure to have one. */
const onnx_op *onnx_standard_op(const char *name, int *out_opset);

/* A node of operator `name` that stands in for `node`, with room for `output_count` outputs.
 * Its attributes are `settings`, or with ONNX_OWN_ATTRIBUTES those of `node`. */
onnx_node onnx_stand_in(onnx_node *node, const char *name, onnx_operands operands,
                        const onnx_setting *settings, int output_count);

/* Imports such a node. Its outputs are then set, if only to poison. */
void onnx_import_stand_in(onnx_node *stand_in);

/* Both steps, for one output. */
const ir_node *onnx_apply(onnx_node *node, const char *name, onnx_operands operands,
                          const onnx_setting *settings);

#endif
