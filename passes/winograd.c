/* When Winograd's method pays, and its transform of the weights. */
#include "passes/winograd.h"

enum {
    TAPS = 3,
    FEWEST_CHANNELS = 32, /* on either side: below this the transforms take the time saved */
    /* With fewer pixels, reading the larger weights takes it. */
    FEWEST_PIXELS = 25,
    FEWEST_PIXELS_IF_LARGE = 100,
    /* Wide layers are mostly the small last ones, and their transformed weights are tens of
     * megabytes. So the large patch needs them known to have a large image. */
    WIDE = 256 * 256,
    WIDEST_IF_LARGE = 512 * 512,
    WIDEST = 512 * 1024,
    FEWEST_PIXELS_IF_WIDE = 400,
};

static bool is_plain_3x3(const ir_node *conv)
{
    if (conv->op != IR_CONV || conv->dtype != WEIR_F32 || conv->rank != 4 || !conv->product.panel ||
        conv->product.widens)
        return false;
    for (int axis = 0; axis < 2; axis++) {
        const ir_conv_axis *slide = &conv->product.axes[axis];
        if (slide->taps != TAPS || slide->stride != 1 || slide->dilation != 1 ||
            slide->input_dilation != 1)
            return false;
    }
    return true;
}

/* That of the patch which pays, or 0. The batch has no say, so that an image's result does not
 * depend on its company. */
static int choose_side(const ir_node *conv)
{
    const expr *height = conv->dims[1], *width = conv->dims[2];
    int64_t channels = winograd_channels(conv), weights = channels * conv->dims[3]->value;
    if (min_i64(channels, conv->dims[3]->value / conv->product.groups) < FEWEST_CHANNELS ||
        weights > WIDEST || min_i64(height->high, width->high) < WINOGRAD_LARGE - 2)
        return 0;
    if (!expr_is_constant(height) || !expr_is_constant(width))
        return weights <= WIDE ? WINOGRAD_LARGE : WINOGRAD_SMALL;
    int64_t pixels = height->value * width->value;
    if (weights <= WIDEST_IF_LARGE &&
        pixels >= (weights > WIDE ? FEWEST_PIXELS_IF_WIDE : FEWEST_PIXELS_IF_LARGE))
        return WINOGRAD_LARGE;
    return pixels >= FEWEST_PIXELS ? WINOGRAD_SMALL : 0;
}

/* The weight of a tap at a point: its power of the point, over the point's distances to the rest.
 */
static double filter_coefficient(int side, int point, int tap)
{
    double near = side == WINOGRAD_SMALL ? 1 : WINOGRAD_NEAR;
    const double points[] = {0, near, -near, WINOGRAD_FAR, -WINOGRAD_FAR};
    if (point == side - 1)
        return tap == TAPS - 1;
    double coefficient = tap == 0 ? 1 : tap == 1 ? points[point] : points[point] * points[point];
    for (int other = 0; other < side - 1; other++)
        if (other != point)
            coefficient /= points[point] - points[other];
    return coefficient;
}

void choose_winograd(arena *a, ir_graph *g, fusion_group *group)
{
    const ir_node *conv = group->anchor;
    int side = group->has_stored_weights && is_plain_3x3(conv) ? choose_side(conv) : 0;
    if (!side)
        return;

    enum { ALL_TAPS = TAPS * TAPS };
    int points = side * side;
    float both_axes[WINOGRAD_LARGE * WINOGRAD_LARGE][ALL_TAPS];
    for (int point = 0; point < points; point++)
        for (int tap = 0; tap < ALL_TAPS; tap++)
            both_axes[point][tap] = (float)(filter_coefficient(side, point / side, tap / TAPS) *
                                            filter_coefficient(side, point % side, tap % TAPS));

    const ir_node *weights = conv->inputs[1];
    const expr *panels = expr_product(g->exprs, weights->dims, 2), *taps = ir_size(g, ALL_TAPS);
    const expr *columns = ir_size(g, winograd_channels(conv) * conv->product.panel);
    const ir_node *transform =
        ir_const(g, WEIR_F32, 2, (const int64_t[]){points, ALL_TAPS}, both_axes);
    transform = ir_broadcast(g, transform, 3, (const expr *[]){panels, ir_size(g, points), taps});
    weights = ir_reshape(g, weights, 3, (const expr *[]){panels, taps, columns});
    group->transformed_weights = ir_matmul(g, transform, weights);
    VEC_PUSH(a, &group->reads, group->transformed_weights);
}
