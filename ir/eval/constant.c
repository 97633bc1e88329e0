/* Evaluates one constant node. Nodes are known by address, since the root may be in no graph. */
#include "ir/eval.h"

#include "ir/eval/node.h"

typedef struct step {
    const ir_node *node;
    int inputs_seen;
    size_t uses_left;
    array value;
} step;

typedef VEC(step *) step_list;

/* Lists what `root` needs, each node after its inputs, and counts the uses of each. */
static step_list order_steps(arena *a, const ir_node *root, map *steps)
{
    step_list ordered = {0}, path = {0};
    VEC_PUSH(a, &path, ARENA_NEW(a, step));
    path.items[0]->node = root;
    while (path.count) {
        step *top = path.items[path.count - 1];
        if (top->inputs_seen == top->node->input_count) {
            VEC_PUSH(a, &ordered, top);
            path.count--;
            continue;
        }
        const ir_node *input = top->node->inputs[top->inputs_seen++];
        step *next = map_get_pointer(steps, input);
        if (!next) {
            next = ARENA_NEW(a, step);
            next->node = input;
            map_put_pointer(a, steps, input, next);
            VEC_PUSH(a, &path, next);
        }
        next->uses_left++;
    }
    return ordered;
}

static weir_status evaluate_tree(arena *a, const ir_node *root, void *out_data)
{
    evaluator *e = evaluator_new(a);
    map steps = {0};
    step_list ordered = order_steps(a, root, &steps);
    VEC(array) inputs = {0};
    for (size_t s = 0; s < ordered.count; s++) {
        const ir_node *node = ordered.items[s]->node;
        inputs.count = 0;
        for (int i = 0; i < node->input_count; i++)
            VEC_PUSH(a, &inputs, ((step *)map_get_pointer(&steps, node->inputs[i]))->value);

        TRY(in_origin(evaluate_node(e, node, inputs.items, node == root ? out_data : NULL,
                                    &ordered.items[s]->value),
                      node->origin));

        for (int i = 0; i < node->input_count; i++) {
            step *input = map_get_pointer(&steps, node->inputs[i]);
            if (--input->uses_left == 0)
                array_release(&input->value);
        }
    }
    return NULL;
}

enum { FEW_INPUTS = 4 };

static bool reads_few_literals(const ir_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (i == FEW_INPUTS || node->inputs[i]->op != IR_CONST)
            return false;
    return true;
}

/* Nearly every fold that a constructor asks for, and it allocates nothing. */
static weir_status evaluate_on_literals(const ir_node *node, void *out_data)
{
    evaluator e = {0};
    array inputs[FEW_INPUTS], result;
    for (int i = 0; i < node->input_count; i++)
        TRY(evaluate_node(&e, node->inputs[i], NULL, NULL, &inputs[i]));
    return in_origin(evaluate_node(&e, node, inputs, out_data, &result), node->origin);
}

weir_status ir_evaluate_constant(arena *scratch, const ir_node *node, void *out_data)
{
    node = ir_storage(node);
    if (reads_few_literals(node))
        return evaluate_on_literals(node, out_data);

    arena *a = arena_new(scratch);
    weir_status status = evaluate_tree(a, node, out_data);
    arena_free(a);
    return status;
}
