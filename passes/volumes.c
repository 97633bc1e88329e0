/* The depth of a volume joins the batch, or else its planes become lines. */
#include "passes/volumes.h"

#include "ir/nn.h"
#include "passes/winograd.h"

enum {
    DEPTH = 1, /* of [batch, depth, height, width, channels] */
    VOLUME_RANK = 5,
    MOST_STACKED_TAPS = 3, /* each is one more copy of the input */
};

bool conv_is_pointwise(const ir_conv_axis *axes, int count)
{
    for (int i = 0; i < count; i++)
        if (axes[i].taps != 1 || axes[i].stride != 1 || axes[i].input_dilation != 1 ||
            !expr_is(axes[i].low, 0) || !expr_is(axes[i].high, 0))
            return false;
    return true;
}

static bool gains_by_stacking(const conv_operands *conv, int64_t vector_bytes)
{
    const ir_conv_axis *depth = conv->axes;
    for (const ir_conv_axis *axis = depth + 1; axis <= depth + 2; axis++)
        if (axis->taps != WINOGRAD_TAPS || axis->stride != 1 || axis->input_dilation != 1)
            return false;
    return conv->groups == 1 && depth->taps <= MOST_STACKED_TAPS && depth->input_dilation == 1 &&
           depth->low->low >= 0 && depth->high->low >= 0 &&
           winograd_is_wide(conv->x, conv->weights->dims[4]->value, vector_bytes);
}

/* Lays the planes under each output's taps side by side in the channels. */
static void stack_planes(ir_graph *g, conv_operands *conv)
{
    const ir_conv_axis *depth = conv->axes;
    const ir_node *x = conv->x, *zero = ir_scalar(g, x->dtype, 0);
    x = nn_pad_axis(g, x, DEPTH, zero, depth->low, depth->high);
    x = ir_window(g, x, DEPTH, depth->taps, depth->stride, depth->dilation);
    conv->x = nn_merge_axes(g, nn_move_axis(g, x, 5, 4), 4, 2);
    conv->weights = nn_merge_axes(g, nn_move_axis(g, conv->weights, 0, 2), 2, 2);
}

conv_operands flatten_volume(ir_graph *g, conv_operands conv, int64_t vector_bytes)
{
    if (conv.x->rank != VOLUME_RANK || conv.x->dtype != WEIR_F32 || !conv.weights->constant)
        return conv;
    if (conv_is_pointwise(conv.axes + 1, 2)) {
        conv.x = nn_merge_axes(g, conv.x, DEPTH + 1, 2);
        conv.weights = nn_merge_axes(g, conv.weights, 1, 2);
        return conv;
    }
    if (conv_is_pointwise(conv.axes, 1))
        conv.weights = nn_merge_axes(g, conv.weights, 0, 2);
    else if (gains_by_stacking(&conv, vector_bytes))
        stack_planes(g, &conv);
    else
        return conv;
    conv.x = nn_merge_axes(g, conv.x, 0, 2);
    conv.axes[0] = conv.axes[1];
    conv.axes[1] = conv.axes[2];
    return conv;
}
