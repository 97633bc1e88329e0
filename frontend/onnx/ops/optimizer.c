/* The optimisers of ai.onnx.preview.training. Their inputs are the rate, the count of steps, and
 * then lists of one length: the parameters, their gradients, and each kind of state. */
#include "frontend/onnx/node.h"

enum { MOST_STATES = 2 };

/* Replaces each state with the next, and returns the new parameter. */
typedef const ir_node *update_rule(onnx_node *node, const ir_node *x, const ir_node *gradient,
                                   const ir_node **states);

static const ir_node *rate(onnx_node *node)
{
    return ir_cast(node->graph, onnx_scalar_input(node, 0, "R"), WEIR_F64);
}

static const ir_node *steps_taken(onnx_node *node)
{
    return ir_cast(node->graph, onnx_scalar_input(node, 1, "T"), WEIR_F64);
}

static const ir_node *is_past_first_step(onnx_node *node)
{
    return nn_scalar_with(node->graph, IR_LT, 0, steps_taken(node));
}

/* keep * old + gain * fresh */
static const ir_node *blend(ir_graph *g, double keep, const ir_node *old, double gain,
                            const ir_node *fresh)
{
    const ir_node *kept = nn_with_scalar(g, IR_MUL, old, keep);
    return nn_binary(g, IR_ADD, kept, nn_with_scalar(g, IR_MUL, fresh, gain));
}

static const ir_node *descend(ir_graph *g, const ir_node *x, const ir_node *step_size,
                              const ir_node *direction)
{
    return nn_binary(g, IR_SUB, x,
                     nn_binary(g, IR_MUL, ir_cast(g, step_size, x->dtype), direction));
}

static const ir_node *over_root(onnx_node *node, const ir_node *x, const ir_node *squares)
{
    ir_graph *g = node->graph;
    float epsilon = onnx_attr_float(node, "epsilon", 1e-6f);
    return nn_binary(g, IR_DIV, x,
                     nn_with_scalar(g, IR_ADD, ir_unary(g, IR_SQRT, squares), epsilon));
}

static const ir_node *adagrad(onnx_node *node, const ir_node *x, const ir_node *gradient,
                              const ir_node **states)
{
    ir_graph *g = node->graph;
    const ir_node *decay =
        nn_with_scalar(g, IR_MUL, steps_taken(node), onnx_attr_float(node, "decay_factor", 0));
    decay = nn_with_scalar(g, IR_ADD, decay, 1);
    const ir_node *step_size = ir_binary(g, IR_DIV, rate(node), decay);
    states[0] = nn_binary(g, IR_ADD, states[0], nn_power(g, gradient, 2));
    return descend(g, x, step_size, over_root(node, gradient, states[0]));
}

/* 1 - factor ^ steps */
static const ir_node *share_seen(onnx_node *node, double factor)
{
    ir_graph *g = node->graph;
    return nn_scalar_with(g, IR_SUB, 1, nn_scalar_with(g, IR_POW, factor, steps_taken(node)));
}

static const ir_node *adam(onnx_node *node, const ir_node *x, const ir_node *gradient,
                           const ir_node **states)
{
    ir_graph *g = node->graph;
    double alpha = onnx_attr_float(node, "alpha", 0.9f),
           beta = onnx_attr_float(node, "beta", 0.999f);
    states[0] = blend(g, alpha, states[0], 1 - alpha, gradient);
    states[1] = blend(g, beta, states[1], 1 - beta, nn_power(g, gradient, 2));
    const ir_node *plain = rate(node);
    const ir_node *unbiased = ir_binary(g, IR_MUL, plain, nn_power(g, share_seen(node, beta), 0.5));
    unbiased = ir_binary(g, IR_DIV, unbiased, share_seen(node, alpha));
    const ir_node *step_size = ir_select(g, is_past_first_step(node), unbiased, plain);
    x = descend(g, x, step_size, over_root(node, states[0], states[1]));
    return nn_with_scalar(g, IR_MUL, x, 1.0 - onnx_attr_float(node, "norm_coefficient_post", 0));
}

static const ir_node *momentum(onnx_node *node, const ir_node *x, const ir_node *gradient,
                               const ir_node **states)
{
    ir_graph *g = node->graph;
    double alpha = onnx_attr_float(node, "alpha", 0);
    const ir_node *damped = nn_with_scalar(g, IR_MUL, gradient, onnx_attr_float(node, "beta", 1));
    states[0] =
        blend(g, alpha, states[0], 1, nn_select(g, is_past_first_step(node), damped, gradient));
    const ir_node *direction = onnx_attr_choice(node, "mode", "standard nesterov")
                                   ? blend(g, alpha, states[0], 1, gradient)
                                   : states[0];
    return descend(g, x, rate(node), direction);
}

static void update_each(onnx_node *node, int state_count, update_rule *rule)
{
    ir_graph *g = node->graph;
    int lists = 2 + state_count, count = (node->input_count - 2) / lists;
    bool complete = node->input_count == 2 + lists * count;
    for (int i = 0; i < node->input_count; i++)
        complete &= node->inputs[i] != NULL;
    if (!complete)
        onnx_invalid(node, "after \"R\" and \"T\" there must be %d inputs for each parameter",
                     lists);
    float decay = onnx_attr_float(node, "norm_coefficient", 0);
    for (int i = 0; i < count && !ir_failed(g); i++) {
        const ir_node *x = node->inputs[2 + i], *states[MOST_STATES];
        for (int s = 0; s < state_count; s++)
            states[s] = node->inputs[2 + (2 + s) * count + i];
        onnx_output(node, i,
                    rule(node, x, blend(g, decay, x, 1, node->inputs[2 + count + i]), states));
        for (int s = 0; s < state_count; s++)
            onnx_output(node, (1 + s) * count + i, states[s]);
    }
}

static void import_adagrad(onnx_node *node)
{
    update_each(node, 1, adagrad);
}

static void import_adam(onnx_node *node)
{
    update_each(node, 2, adam);
}

static void import_momentum(onnx_node *node)
{
    update_each(node, 1, momentum);
}

/* clang-format off */
const onnx_op onnx_optimizer_ops[] = {
    /* name   since  inputs */
    {"Adagrad",  1, {5, ONNX_ANY}, .import = import_adagrad},
    {"Adam",     1, {6, ONNX_ANY}, .import = import_adam},
    {"Momentum", 1, {5, ONNX_ANY}, .import = import_momentum},
    {0},
};
/* clang-format on */
