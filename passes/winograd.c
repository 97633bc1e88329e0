/* When Winograd's method pays, and its transform of the weights. */
#include "passes/winograd.h"

enum {
    TAPS = 3,
    FEWEST_CHANNELS = 32, /* on either side: below this the transforms take the time saved */
    FEWEST_PIXELS = 100,  /* below this, reading four times the weights takes it */
    /* Wide layers are mostly the small last ones, and their transformed weights are tens of
     * megabytes. So they must be known to have a large image, and the widest are left alone. */
    WIDE = 256 * 256,
    WIDEST = 512 * 512,
    FEWEST_PIXELS_IF_WIDE = 400,
};

static bool is_plain_3x3(const ir_node *conv)
{
    if (conv->op != IR_CONV || conv->inputs[0]->dtype != WEIR_F32 || conv->rank != 4 ||
        !conv->product.panel || conv->product.groups != 1)
        return false;
    for (int axis = 0; axis < 2; axis++) {
        const ir_conv_axis *slide = &conv->product.axes[axis];
        if (slide->taps != TAPS || slide->stride != 1 || slide->dilation != 1 ||
            slide->input_dilation != 1)
            return false;
    }
    return true;
}

/* The batch has no say, so that an image's result does not depend on its company. */
static bool pays(const ir_node *conv)
{
    const expr *height = conv->dims[1], *width = conv->dims[2];
    int64_t channels = winograd_channels(conv), filters = conv->dims[3]->value;
    if (min_i64(channels, filters) < FEWEST_CHANNELS ||
        min_i64(height->high, width->high) < WINOGRAD_OUTPUT)
        return false;
    if (!expr_is_constant(height) || !expr_is_constant(width))
        return channels * filters <= WIDE;
    int64_t fewest = channels * filters > WIDE ? FEWEST_PIXELS_IF_WIDE : FEWEST_PIXELS;
    return channels * filters <= WIDEST && height->value * width->value >= fewest;
}

/* The weight of a tap at a point: its power of the point, over the point's distances to the rest.
 */
static double filter_coefficient(int point, int tap)
{
    static const double points[] = {0, WINOGRAD_NEAR, -WINOGRAD_NEAR, WINOGRAD_FAR, -WINOGRAD_FAR};
    if (point == COUNT_OF(points))
        return tap == TAPS - 1;
    double coefficient = tap == 0 ? 1 : tap == 1 ? points[point] : points[point] * points[point];
    for (int other = 0; other < (int)COUNT_OF(points); other++)
        if (other != point)
            coefficient /= points[point] - points[other];
    return coefficient;
}

void choose_winograd(arena *a, ir_graph *g, fusion_group *group)
{
    const ir_node *conv = group->anchor;
    if (!group->has_stored_weights || !is_plain_3x3(conv) || !pays(conv))
        return;

    enum { POINTS = WINOGRAD_INPUT * WINOGRAD_INPUT, ALL_TAPS = TAPS * TAPS };
    float both_axes[POINTS][ALL_TAPS];
    for (int point = 0; point < POINTS; point++)
        for (int tap = 0; tap < ALL_TAPS; tap++)
            both_axes[point][tap] = (float)(filter_coefficient(point / WINOGRAD_INPUT, tap / TAPS) *
                                            filter_coefficient(point % WINOGRAD_INPUT, tap % TAPS));

    const ir_node *weights = conv->inputs[1];
    const expr *panels = weights->dims[1], *taps = ir_size(g, ALL_TAPS);
    const expr *columns = ir_size(g, winograd_channels(conv) * conv->product.panel);
    const ir_node *transform =
        ir_const(g, WEIR_F32, 2, (const int64_t[]){POINTS, ALL_TAPS}, both_axes);
    transform = ir_broadcast(g, transform, 3, (const expr *[]){panels, ir_size(g, POINTS), taps});
    weights = ir_reshape(g, weights, 3, (const expr *[]){panels, taps, columns});
    group->transformed_weights = ir_matmul(g, transform, weights);
    VEC_PUSH(a, &group->reads, group->transformed_weights);
}
