/* Evaluates elementwise nodes, a row at a time. */
#include "ir/eval/integer_rows.h"
#include "ir/eval/node.h"
#include "ir/eval/scalar.h"

#include <string.h>

static inline char *element(const array_row *row, int operand, int64_t i)
{
    return row->data[operand] + i * row->steps[operand];
}

static void select_row(const void *node, const array_row *row)
{
    size_t size = dtype_size(((const ir_node *)node)->dtype);
    for (int64_t i = 0; i < row->length; i++)
        memcpy(element(row, 0, i), element(row, *element(row, 1, i) ? 2 : 3, i), size);
}

static void scalar_row(const void *context, const array_row *row)
{
    const ir_node *node = context;
    weir_dtype from = node->inputs[0]->dtype;
    for (int64_t i = 0; i < row->length; i++) {
        scalar a = scalar_load(from, element(row, 1, i));
        scalar b = node->input_count > 1 ? scalar_load(from, element(row, 2, i)) : a;
        scalar_store(node->dtype, element(row, 0, i),
                     node->op == IR_CAST ? scalar_cast(from, node->dtype, a)
                                         : scalar_apply(node->op, from, a, b));
    }
}

static inline void f32_loop(ir_op op, array_row row)
{
    for (int64_t i = 0; i < row.length; i++) {
        float a, b;
        memcpy(&a, element(&row, 1, i), sizeof a);
        memcpy(&b, element(&row, 2, i), sizeof b);
        float result = op == IR_ADD ? a + b : op == IR_SUB ? a - b : op == IR_MUL ? a * b : a / b;
        memcpy(element(&row, 0, i), &result, sizeof result);
    }
}

/* Scales and shifts are folded into whole weight tensors, so each of these has its own loop. */
static void f32_arithmetic_row(const void *node, const array_row *row)
{
    ir_op op = ((const ir_node *)node)->op;
    if (op == IR_ADD)
        f32_loop(IR_ADD, *row);
    else if (op == IR_SUB)
        f32_loop(IR_SUB, *row);
    else if (op == IR_MUL)
        f32_loop(IR_MUL, *row);
    else
        f32_loop(IR_DIV, *row);
}

void evaluate_elementwise(const ir_node *node, const array *inputs, const array *out)
{
    const array *operands[ARRAY_MAX_OPERANDS] = {out};
    for (int i = 0; i < node->input_count; i++)
        operands[i + 1] = &inputs[i];

    ir_op op = node->op;
    array_row_function *visit = op == IR_SELECT ? select_row : integer_row_function(node);
    if (node->dtype == WEIR_F32 && (op == IR_ADD || op == IR_SUB || op == IR_MUL || op == IR_DIV))
        visit = f32_arithmetic_row;
    array_for_each_row(operands, node->input_count + 1, visit ? visit : scalar_row, node);
}
