/* Estimates the evaluator's work from shapes alone. */
#include "ir/eval/cost.h"

enum { WORK_PER_OPERAND = 256, IMPORT_BUDGET = 32 << 20 };

static double element_count(const ir_node *node)
{
    double count = 1;
    for (int axis = 0; axis < node->rank; axis++)
        count *= (double)node->dims[axis]->value;
    return count;
}

double constant_bytes(const ir_node *node)
{
    return element_count(node) * (double)dtype_size(node->dtype);
}

static double multiply_adds(const ir_node *anchor)
{
    const ir_node *left = anchor->inputs[0];
    double count = element_count(anchor) * (double)left->dims[left->rank - 1]->value;
    for (int axis = 0; anchor->op == IR_CONV && axis < anchor->rank - 2; axis++)
        count *= (double)anchor->product.axes[axis].taps;
    return anchor->op == IR_CONV ? count / (double)anchor->product.groups : count;
}

double constant_work(const ir_node *node)
{
    switch (node->op) {
    case IR_CONST:
    case IR_BROADCAST:
    case IR_WINDOW:
    case IR_SLICE:
    case IR_TRANSPOSE:
        return 0;
    case IR_REDUCE:
    case IR_ARGREDUCE:
    case IR_SCATTER:
        return constant_bytes(node) + constant_bytes(node->inputs[node->input_count - 1]);
    case IR_MATMUL:
    case IR_CONV:
        return constant_bytes(node) + multiply_adds(node);
    default:
        return constant_bytes(node);
    }
}

bool constant_is_affordable(arena *scratch, const ir_node *node)
{
    if (node->op == IR_CONST)
        return true;
    double budget = IMPORT_BUDGET;
    arena *a = arena_new(scratch);
    VEC(const ir_node *) pending = {0};
    map seen = {0};
    VEC_PUSH(a, &pending, node);
    while (pending.count && budget >= 0) {
        node = pending.items[--pending.count];
        budget -= constant_work(node) + (double)node->input_count * WORK_PER_OPERAND;
        for (int i = 0; i < node->input_count && budget >= 0; i++) {
            if (!map_get_pointer(&seen, node->inputs[i])) {
                map_put_pointer(a, &seen, node->inputs[i], node);
                VEC_PUSH(a, &pending, node->inputs[i]);
            }
        }
    }
    arena_free(a);
    return budget >= 0;
}
