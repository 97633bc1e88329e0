/* When Winograd's method pays, and its transform of the weights. */
#include "passes/winograd.h"

#include "passes/winograd_bounds.h"

#include <math.h>

enum {
    /* In all groups. A narrower input would gain too, but keeps an error relative to each output.
     */
    FEWEST_INPUT_CHANNELS = 32,
    FEWEST_LANES = 8,
    WIDER_IF_ONE_AXIS = 4, /* which saves less, so needs this many times the channels */
    MOST_TAPS = 49,
    MOST_PERCENT = 70, /* of the direct products */
    /* With fewer pixels, reading the larger weights takes the time saved. */
    FEWEST_PIXELS = 25,
    FEWEST_PIXELS_IF_LARGE = 100,
    /* In transformed weights. Wide layers are mostly the small last ones, and theirs are tens of
     * megabytes. So the large patch needs them known to have a large image. */
    WIDE = 36 * 256 * 256,
    WIDEST = 36 * 512 * 512,
    FEWEST_PIXELS_IF_WIDE = 400,
    /* A patch spans its outputs times the dilation, which an image of unknown size may not fill. */
    MOST_DILATION_IN_IMAGES = 2,
    MOST_DILATION = 16,
};

winograd_axis winograd_axis_of(const ir_graph *g, const ir_node *conv, int axis, int points)
{
    int index = axis + conv->rank - 4;
    if (index < 0)
        return (winograd_axis){1, 1, 1, 1, 1, ir_size(g, 0), ir_size(g, 1), ir_size(g, 1)};
    const ir_conv_axis *slide = &conv->product.axes[index];
    bool is_plain = slide->taps == 1;
    return (winograd_axis){is_plain ? 1 : points,
                           is_plain ? 1 : points - 2,
                           (int)ceil_div(slide->taps, WINOGRAD_TAPS),
                           slide->taps,
                           is_plain ? 1 : slide->dilation,
                           slide->low,
                           conv->inputs[0]->dims[index + 1],
                           conv->dims[index + 1]};
}

/* With less than a vector, the transforms take the time saved. */
bool winograd_is_wide(const ir_node *x, int64_t channels, int64_t vector_bytes)
{
    return x->dims[x->rank - 1]->value >= FEWEST_INPUT_CHANNELS &&
           channels >= max_i64(vector_bytes / (int64_t)sizeof(float), FEWEST_LANES);
}

static bool is_candidate(const ir_node *conv, int64_t vector_bytes)
{
    if (conv->op != IR_CONV ||
        conv->inputs[0]->dtype != (conv->product.widens ? WEIR_I16 : WEIR_F32) || conv->rank > 4 ||
        !conv->product.panel)
        return false;
    int long_axes = 0;
    int64_t taps = 1, filters = conv->dims[conv->rank - 1]->value / conv->product.groups;
    for (int axis = 0; axis < conv->rank - 2; axis++) {
        const ir_conv_axis *slide = &conv->product.axes[axis];
        taps *= min_i64(slide->taps, MOST_TAPS + 1);
        long_axes += slide->taps > 1;
        if (slide->stride != 1 || slide->input_dilation != 1 || slide->dilation > MOST_DILATION)
            return false;
    }
    int64_t channels = min_i64(winograd_channels(conv), filters);
    return taps <= MOST_TAPS &&
           winograd_is_wide(conv->inputs[0],
                            long_axes == 2 ? channels : channels / WIDER_IF_ONE_AXIS, vector_bytes);
}

/* The batch has no say, so that an image's result does not depend on its company. */
static bool pays(const ir_graph *g, const ir_node *conv, int points)
{
    double percent = 100, pixels = 1;
    double weights = (double)winograd_channels(conv) * (double)conv->dims[conv->rank - 1]->value;
    bool is_known = true;
    for (int i = 0; i < 2; i++) {
        winograd_axis axis = winograd_axis_of(g, conv, i, points);
        int64_t size = axis.output_size->high, span = axis.outputs * axis.dilation;
        bool is_fixed = expr_is_constant(axis.output_size);
        if (size < 1 || (!is_fixed && conv->rank == 4 && axis.dilation > MOST_DILATION_IN_IMAGES))
            return false;
        percent *= (double)(axis.points * axis.threes) / (double)(axis.outputs * axis.taps);
        if (is_fixed)
            percent *= (double)(ceil_div(size, span) * span) / (double)size;
        pixels *= (double)size;
        weights *= axis.points * axis.threes;
        is_known &= is_fixed;
    }
    if (percent > MOST_PERCENT || weights > WIDEST)
        return false;
    if (points == WINOGRAD_SMALL)
        return pixels >= FEWEST_PIXELS;
    return weights > WIDE ? is_known && pixels >= FEWEST_PIXELS_IF_WIDE
                          : pixels >= FEWEST_PIXELS_IF_LARGE;
}

/* The weight of a tap at a point: its power of the point, over the point's distances to the rest.
 */
static double filter_coefficient(winograd_axis axis, bool is_whole, int point, int three, int tap)
{
    double near = is_whole || axis.points == WINOGRAD_SMALL ? 1 : WINOGRAD_NEAR;
    double far = is_whole ? 2 : WINOGRAD_FAR, scale = is_whole ? winograd_scale(axis.points) : 1;
    const double points[] = {0, near, -near, far, -far};
    tap -= three * WINOGRAD_TAPS;
    if (tap < 0 || tap >= WINOGRAD_TAPS)
        return 0;
    if (point == axis.points - 1)
        return axis.points > 1 && tap < WINOGRAD_TAPS - 1  ? 0
               : is_whole && axis.points == WINOGRAD_LARGE ? scale / 2
                                                           : scale;
    double coefficient = tap == 0 ? 1 : tap == 1 ? points[point] : points[point] * points[point];
    for (int other = 0; other < axis.points - 1; other++)
        if (other != point)
            coefficient /= points[point] - points[other];
    return is_whole ? round(coefficient * scale) : coefficient;
}

/* [point and three, tap] */
static const ir_node *filter_transform(ir_graph *g, winograd_axis down, winograd_axis across,
                                       bool is_whole)
{
    int threes = down.threes * across.threes, rows = down.points * across.points * threes;
    int taps = (int)(down.taps * across.taps);
    float *elements = ARENA_ARRAY(g->arena, float, (size_t)rows *(size_t)taps);
    for (int i = 0; i < rows * taps; i++) {
        int point = i / taps / threes, three = i / taps % threes, tap = i % taps;
        double vertical = filter_coefficient(down, is_whole, point / across.points,
                                             three / across.threes, tap / (int)across.taps);
        elements[i] =
            (float)(vertical * filter_coefficient(across, is_whole, point % across.points,
                                                  three % across.threes, tap % (int)across.taps));
    }
    return ir_const(g, WEIR_F32, 2, (const int64_t[]){rows, taps}, elements);
}

/* The largest patch that pays, or 0. */
static int choose_points(ir_graph *g, const ir_node *conv)
{
    int axis_count = 0;
    for (int axis = 0; axis < conv->rank - 2; axis++)
        axis_count += conv->product.axes[axis].taps > 1;
    conv_bounds bounds = {0};
    if (conv->product.widens && (pays(g, conv, WINOGRAD_LARGE) || pays(g, conv, WINOGRAD_SMALL)))
        bounds = winograd_bounds_of(g, conv);
    for (int points = WINOGRAD_LARGE; points >= WINOGRAD_SMALL; points -= 2)
        if (pays(g, conv, points) && winograd_is_exact(bounds, points, axis_count))
            return points;
    return 0;
}

/* Floats keep the plain weights too, for patches that are not finite. Integers have none. */
static void read_transformed_weights(arena *a, fusion_group *group)
{
    const ir_node *weights = group->anchor->inputs[1];
    bool is_needed = !group->anchor->product.widens;
    for (size_t i = 0; i < group->members.count; i++) {
        const ir_node *member = group->members.items[i];
        for (int j = 0; j < member->input_count && member != group->anchor; j++)
            is_needed |= member->inputs[j] == weights;
    }
    for (size_t i = 0; i < group->reads.count && !is_needed; i++) {
        if (group->reads.items[i] == weights) {
            group->reads.items[i] = group->transformed_weights;
            return;
        }
    }
    VEC_PUSH(a, &group->reads, group->transformed_weights);
}

static const ir_node *transform_weights(ir_graph *g, const ir_node *conv, int points)
{
    const ir_node *weights = conv->inputs[1];
    const ir_node *transform =
        filter_transform(g, winograd_axis_of(g, conv, 0, points),
                         winograd_axis_of(g, conv, 1, points), conv->product.widens);
    const expr *panels = expr_product(g->exprs, weights->dims, 2), *taps = transform->dims[1];
    const expr *columns = expr_product(g->exprs, weights->dims + weights->rank - 2, 2);
    transform = ir_broadcast(g, transform, 3, (const expr *[]){panels, transform->dims[0], taps});
    weights = ir_reshape(g, weights, 3, (const expr *[]){panels, taps, columns});
    return ir_cast(g, ir_matmul(g, transform, ir_cast(g, weights, WEIR_F32)), weights->dtype);
}

const ir_node *winograd_for_each_run(ir_graph *g, const ir_node *conv, int64_t vector_bytes)
{
    bool may =
        is_candidate(conv, vector_bytes) && !conv->product.widens && !conv->inputs[1]->constant;
    int points = may ? choose_points(g, conv) : 0;
    return points ? ir_conv_transformed(g, conv, transform_weights(g, conv, points)) : conv;
}

void choose_winograd(arena *a, ir_graph *g, fusion_group *group, int64_t vector_bytes)
{
    const ir_node *conv = group->anchor;
    if (!conv)
        return;
    if (conv->input_count == 3) {
        group->winograd_points = choose_points(g, conv);
        group->transformed_weights = ir_storage(conv->inputs[2]);
        return;
    }
    bool may = group->has_stored_weights && is_candidate(conv, vector_bytes);
    group->winograd_points = may ? choose_points(g, conv) : 0;
    if (!group->winograd_points)
        return;
    group->transformed_weights = transform_weights(g, conv, group->winograd_points);
    read_transformed_weights(a, group);
}
