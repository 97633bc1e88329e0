/* The losses. Each is a mean, and says of how many terms, so that batches of any sizes combine. */
#include "ir/grad.h"
#include "ir/nn.h"
#include "tools/train/build.h"

#include <string.h>

enum { IGNORED_LABEL = -100 };

static const ir_node *chosen_output(ir_graph *g, const char *name)
{
    for (size_t i = 0; i < g->outputs.count; i++) {
        ir_output output = g->outputs.items[i];
        if (name && strcmp(output.name, name) != 0)
            continue;
        if (dtype_is_float(output.value->dtype))
            return output.value;
        return ir_fail(g, WEIR_INVALID_ARGUMENT, "output \"%s\" is %s, but a loss needs floats",
                       output.name, ir_type_text(g, output.value));
    }
    return ir_fail(g, WEIR_INVALID_ARGUMENT, "the model has no output named \"%s\"",
                   name ? name : "");
}

/* An input has only numbers and names for sizes, so any other gets a name and a check. */
static const ir_node *add_target(ir_graph *g, weir_dtype dtype, const ir_node *like)
{
    map sizes = {0};
    for (size_t i = 0; i < g->inputs.count; i++)
        for (int axis = 0; axis < g->inputs.items[i]->rank; axis++)
            map_put_pointer(g->arena, &sizes, g->inputs.items[i]->dims[axis], g);
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < like->rank; axis++) {
        const expr *size = dims[axis] = like->dims[axis];
        if (!expr_is_constant(size) && !map_get_pointer(&sizes, size))
            dims[axis] = ir_named_dim(g, arena_printf(g->arena, "target_dim%d", axis));
        ir_require(g, IR_EQUAL, dims[axis], size,
                   "axis %d of the target has size {a}, but must have size {b}", axis);
    }
    return ir_reshape(g, ir_input(g, "target", dtype, like->rank, dims), like->rank, like->dims);
}

static const ir_node *beneath_shapes(const ir_node *x)
{
    while (x->op == IR_BROADCAST || x->op == IR_RESHAPE || x->op == IR_CAST)
        x = x->inputs[0];
    return x;
}

/* Many models end in a softmax. A second one would let them learn, but badly, and say nothing. */
static const ir_node *scores_behind(ir_graph *g, const ir_node *y, int axis)
{
    const ir_node *product = ir_producer(beneath_shapes(y), IR_MUL);
    for (int i = 0; i < 2 && product && ir_same_dims(product, y); i++) {
        const ir_node *powers = ir_producer(product->inputs[i], IR_EXP);
        const ir_node *inverse = ir_producer(beneath_shapes(product->inputs[1 - i]), IR_DIV);
        const ir_node *sum = inverse ? ir_producer(inverse->inputs[1], IR_REDUCE) : NULL;
        if (powers && sum && ir_is_splat(inverse->inputs[0], 1) && sum->inputs[0] == powers &&
            sum->reduce.combine == IR_ADD && sum->reduce.axes == 1u << axis)
            return powers->inputs[0];
    }
    return nn_widen(g, y);
}

static void set_mean(ir_graph *g, const ir_node *terms, const ir_node *count, findings *f)
{
    const ir_node *sum = ir_reduce(g, terms, IR_ADD, nn_axis_range(0, terms->rank));
    count = count ? count : nn_size_value(g, WEIR_I64, ir_element_count(g, terms));
    f->count = ir_cast(g, count, WEIR_F32);
    f->loss =
        ir_binary(g, IR_DIV, sum, ir_cast(g, nn_with_scalar(g, IR_MAX, count, 1), sum->dtype));
}

static void cross_entropy(ir_graph *g, const ir_node *y, int class_axis, findings *f)
{
    int axis = nn_axis(g, class_axis, y->rank);
    if (ir_failed(g))
        return;
    const ir_node *x = scores_behind(g, y, axis);
    const ir_node *most = ir_stop_gradient(g, ir_reduce(g, x, IR_MAX, 1u << axis));
    const ir_node *labels = add_target(g, WEIR_I64, most);
    const ir_node *counts = nn_not(g, nn_with_scalar(g, IR_EQ, labels, IGNORED_LABEL));
    x = ir_binary(g, IR_SUB, x, nn_broadcast_reduced(g, most, 1u << axis, x));
    const ir_node *total =
        ir_unary(g, IR_LOG, ir_reduce(g, ir_unary(g, IR_EXP, x), IR_ADD, 1u << axis));
    total = ir_select(g, counts, total, ir_full_like(g, total, 0));
    g->origin = "the labels of the loss";
    const ir_node *picked = training_pick_labels(g, x, axis, labels, counts);
    g->origin = "the loss";
    set_mean(g, ir_binary(g, IR_SUB, total, picked),
             ir_reduce(g, ir_cast(g, counts, WEIR_I64), IR_ADD, nn_axis_range(0, counts->rank)), f);
}

static void mean_squared_error(ir_graph *g, const ir_node *y, findings *f)
{
    const ir_node *target = add_target(g, y->dtype, y);
    const ir_node *error = ir_binary(g, IR_SUB, nn_widen(g, y), nn_widen(g, target));
    set_mean(g, ir_binary(g, IR_MUL, error, error), NULL, f);
}

static const ir_node *example_count(ir_graph *g, const ir_node *x)
{
    return nn_size_value(g, WEIR_F32, x && x->rank ? x->dims[0] : ir_size(g, 1));
}

static void callers_loss(ir_graph *g, const weir_trainer_options *options, const ir_node *example,
                         findings *f)
{
    size_t first_target = g->inputs.count;
    const ir_node *loss = (const ir_node *)options->build_loss(options->loss_context, g);
    if (!loss || loss->id >= g->nodes.count || g->nodes.items[loss->id] != loss)
        loss = ir_fail(g, WEIR_INVALID_ARGUMENT, "the loss function gave no value of its graph");
    if (loss->rank || !dtype_is_float(loss->dtype))
        ir_fail(g, WEIR_INVALID_ARGUMENT, "the loss is %s, but must be a float scalar",
                ir_type_text(g, loss));
    bool has_target = g->inputs.count > first_target && g->inputs.items[first_target]->rank;
    f->loss = nn_widen(g, loss);
    f->count = example_count(g, has_target ? g->inputs.items[first_target] : example);
}

void build_loss(ir_graph *g, const weir_trainer_options *options, const ir_node *example,
                const ir_node *layers, findings *out_findings)
{
    findings *f = out_findings;
    g->origin = "the loss";
    f->loss = f->count = ir_scalar(g, WEIR_F32, 0);
    if (options->build_loss) {
        callers_loss(g, options, example, f);
    } else if (layers) { /* MXNet's Module divides their gradients by the batch's size too. */
        set_mean(g, layers, example_count(g, example), f);
    } else if (options->loss == WEIR_LOSS_OUTPUT) {
        set_mean(g, nn_widen(g, chosen_output(g, options->output)), NULL, f);
        f->count = example_count(g, example);
    } else if (options->loss == WEIR_LOSS_MEAN_SQUARED_ERROR) {
        mean_squared_error(g, chosen_output(g, options->output), f);
    } else {
        cross_entropy(g, chosen_output(g, options->output), options->class_axis, f);
    }
    g->origin = NULL;
}
