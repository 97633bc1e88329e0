/* Operators that resize an image, or read it at computed coordinates. */
#include "frontend/mxnet/ops/filter.h"
#include "ir/nn_sample.h"

#include <math.h>

/* ---- Resizing ----------------------------------------------------------------------------- */

/* "bilinear" is a transposed convolution of each channel, with weights that may have been learned.
 */
static const ir_node *learned_upsampling(mx_node *node, const ir_node *x, int64_t scale)
{
    ir_graph *g = node->graph;
    const expr *pad = ir_size(g, scale / 2);
    nn_window w = {2 * scale - scale % 2, scale, 1, pad, pad};
    mx_filter f = {.count = 2, .windows = {w, w}};
    mx_input_at(node, 1, "the weight");
    if (ir_failed(g))
        return x;
    const ir_node *weights = mx_filter_weights(node, &f, 1, 1, 1);
    return nn_conv_transpose(g, x, weights, NULL, f.windows, mx_attr_count(node, "num_filter", 0));
}

/* Every input is brought to the size that "scale" gives the first. */
static const ir_node *upsampling(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int64_t scale = mx_attr_count(node, "scale", 0);
    bool sums = mx_attr_choice(node, "multi_input_mode", "concat sum", 0);
    mx_attr_ignore(node, "num_filter");
    if (mx_attr_choice(node, "sample_type", "nearest bilinear", -1))
        return learned_upsampling(node, x, scale);
    const ir_node **images = node->inputs;
    for (int i = 0; i < node->input_count && mx_has_rank(node, images[i], "an input", 4, 4); i++) {
        const expr *times = ir_size(g, scale);
        if (i > 0)
            times = expr_div(g->exprs, images[0]->dims[2],
                             expr_max(g->exprs, images[i]->dims[2], ir_size(g, 1)));
        images[i] = nn_repeat(g, nn_repeat(g, images[i], 3, times, true), 2, times, true);
        if (i > 0 && sums)
            images[0] = ir_binary(g, IR_ADD, images[0], images[i]);
    }
    return ir_concat(g, images, sums ? 1 : node->input_count, 1);
}

/* size * scale in f32, truncated. */
static const expr *scaled_size(mx_node *node, const expr *size, const char *scale_name)
{
    enum { GRAIN = 1024 }; /* a multiple of 1 / GRAIN needs no floats */
    ir_graph *g = node->graph;
    double scale = mx_attr_float(node, scale_name, 0), grains = scale * GRAIN;
    if (!(scale > 0 && scale <= INT16_MAX)) {
        mx_invalid(node, "\"%s\" must be above 0, and at most %d", scale_name, INT16_MAX);
        return size;
    }
    if (grains == floor(grains))
        return expr_div(g->exprs, expr_scale(g->exprs, size, (int64_t)grains), ir_size(g, GRAIN));
    const ir_node *product = nn_with_scalar(g, IR_MUL, nn_size_value(g, WEIR_F32, size), scale);
    return ir_bind(g, ir_cast(g, product, WEIR_I64), 0, INT64_MAX);
}

static const expr *resized_size(mx_node *node, const expr *size, int index)
{
    enum { SIZE, LIKE, ODD_SCALE, EVEN_DOWN, EVEN_UP, ODD_DOWN, ODD_UP };
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const char *scale_name = index ? "scale_width" : "scale_height";
    int mode = mx_attr_choice(
        node, "mode", "size like odd_scale to_even_down to_even_up to_odd_down to_odd_up", SIZE);
    if (mode == SIZE && mx_attr(node, "scale_height"))
        return scaled_size(node, size, scale_name);
    if (mode == SIZE)
        return ir_size(g, mx_attr_count(node, index ? "width" : "height", 1));
    if (mode == LIKE) {
        const ir_node *like = mx_input_at(node, 1, "\"like\"");
        return mx_has_rank(node, like, "\"like\"", 4, 4) ? like->dims[2 + index] : size;
    }
    const expr *odd = expr_mod(p, size, ir_size(g, 2));
    if (mode == ODD_SCALE)
        return expr_add(p, scaled_size(node, expr_sub(p, size, odd), scale_name), odd);
    const expr *change = mode <= EVEN_UP ? odd : expr_sub(p, ir_size(g, 1), odd);
    return mode == EVEN_UP || mode == ODD_UP ? expr_add(p, size, change)
                                             : expr_sub(p, size, change);
}

static const ir_node *interpolate(ir_graph *g, const ir_node *x, int axis, const expr *to,
                                  bool align_corners)
{
    expr_pool *p = g->exprs;
    const expr *from = x->dims[axis];
    if (from == to)
        return x;
    const expr *span = expr_if_negative(p, expr_offset(p, to, -2), ir_size(g, 0),
                                        expr_offset(p, from, -align_corners));
    const expr *gaps = expr_max(p, expr_offset(p, to, -align_corners), ir_size(g, 1));
    const ir_node *step = nn_size_value(g, WEIR_F32, span);
    step = ir_binary(g, IR_DIV, step, nn_size_value(g, WEIR_F32, gaps));
    double shift = align_corners ? 0 : 0.5;
    const ir_node *at = nn_with_scalar(g, IR_ADD, nn_positions(g, WEIR_F32, to, 0, 1), shift);
    at = nn_relu(g, nn_with_scalar(g, IR_SUB, nn_binary(g, IR_MUL, at, step), shift));

    const ir_node *y = NULL, *below = ir_unary(g, IR_FLOOR, at);
    for (int side = 0; side < 2; side++) {
        const ir_node *place = nn_with_scalar(g, IR_ADD, below, side);
        const ir_node *weight = nn_filter_weight(g, ir_binary(g, IR_SUB, place, at), false, 0);
        const ir_node *tap = nn_take(g, x, nn_clamped_index(g, place, from), axis);
        tap = ir_binary(g, IR_MUL, tap,
                        nn_broadcast_along(g, ir_cast(g, weight, x->dtype), axis, tap));
        y = y ? ir_binary(g, IR_ADD, y, tap) : tap;
    }
    return y;
}

static const ir_node *bilinear_resize(mx_node *node, const ir_node *x)
{
    bool align_corners = mx_attr_flag(node, "align_corners", true);
    mx_attr_ignore(node, "height width scale_height scale_width");
    for (int i = 1; i >= 0 && mx_has_rank(node, x, "the input", 4, 4); i--)
        x = interpolate(node->graph, x, 2 + i, resized_size(node, x->dims[2 + i], i),
                        align_corners);
    return x;
}

/* ---- Grids, which are [batch, (x, y), height, width] --------------------------------------- */

static const ir_node *sample_grid(mx_node *node, const ir_node *x, const ir_node *grid)
{
    ir_graph *g = node->graph;
    if (!mx_has_rank(node, x, "the input", 4, 4) || !mx_has_rank(node, grid, "the grid", 4, 4))
        return x;
    const expr *dims[] = {x->dims[0], ir_size(g, 2), grid->dims[2], grid->dims[3]};
    const ir_node *points = nn_merge_axes(g, mx_with_dims(node, grid, "the grid", 4, dims), 2, 2);
    points = nn_move_axis(g, points, 1, 2);
    return nn_reshape_axes(g,
                           nn_grid_sample(g, x, points, (nn_sampling){NN_LINEAR, NN_ZEROS, true}),
                           2, 1, dims + 2, 2);
}

/* From pixels to [-1, 1]. */
static const ir_node *normalized(ir_graph *g, const ir_node *at, const expr *size,
                                 bool align_corners)
{
    at = nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, at, 2), !align_corners);
    at = nn_binary(g, IR_DIV, at,
                   nn_size_value(g, at->dtype, expr_offset(g->exprs, size, -align_corners)));
    return nn_with_scalar(g, IR_SUB, at, 1);
}

static const ir_node *affine_grid(mx_node *node, const ir_node *theta)
{
    ir_graph *g = node->graph;
    if (!mx_has_rank(node, theta, "the transform", 2, 2))
        return theta;
    const expr *two = ir_size(g, 2);
    theta = mx_with_dims(node, theta, "the transform", 2,
                         (const expr *[]){theta->dims[0], ir_size(g, 6)});
    theta = nn_reshape_axes(g, theta, 1, 1, (const expr *[]){two, ir_size(g, 3)}, 2);
    theta = nn_unsqueeze(g, theta, nn_axis_range(2, 4));
    const ir_node *grid = nn_pick(g, theta, 4, two);
    for (int i = 0; i < 2; i++) {
        const expr *size = ir_size(g, mx_attr_entry(node, "target_shape", 2, i, 2, 0));
        const ir_node *at =
            normalized(g, nn_positions(g, theta->dtype, size, 2 + i, 4), size, true);
        grid = nn_binary(g, IR_ADD, grid,
                         nn_binary(g, IR_MUL, at, nn_pick(g, theta, 4, ir_size(g, 1 - i))));
    }
    return grid;
}

static const ir_node *grid_generator(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    if (!mx_attr_choice(node, "transform_type", "affine warp", -1))
        return affine_grid(node, x);
    mx_attr_ignore(node, "target_shape");
    if (!mx_has_rank(node, x, "the flow", 4, 4))
        return x;
    ir_require(g, IR_EQUAL, x->dims[1], ir_size(g, 2),
               "the flow has {a} channels, but must have {b}");
    const ir_node *planes[2];
    for (int i = 0; i < 2; i++) {
        const expr *size = x->dims[3 - i], *channel = ir_size(g, i);
        const ir_node *flow = nn_slice_axis(g, x, 1, channel, ir_size(g, 1), 1);
        const ir_node *at = nn_binary(g, IR_ADD, flow, nn_positions(g, x->dtype, size, 3 - i, 4));
        planes[i] = normalized(g, at, size, true);
    }
    return ir_concat(g, planes, 2, 1);
}

static const ir_node *bilinear_sampler(mx_node *node, const ir_node *x)
{
    return sample_grid(node, x, node->inputs[1]);
}

static const ir_node *spatial_transformer(mx_node *node, const ir_node *x)
{
    mx_attr_choice(node, "transform_type", "affine", -1);
    mx_attr_choice(node, "sampler_type", "bilinear", -1);
    return sample_grid(node, x, affine_grid(node, node->inputs[1]));
}

/* ---- Deformable convolution --------------------------------------------------------------- */

/* What each tap reads, as [batch * sets, channels / sets, taps * positions]. `offsets` is
 * [batch * sets, tap rows, tap columns, (y, x), rows, columns]. The first version reads nothing
 * past the image, where the modulated one fades to zero. */
static const ir_node *deformed_taps(ir_graph *g, const ir_node *x, const ir_node *offsets,
                                    const mx_filter *f, bool fades)
{
    const ir_node *coordinates[2], *inside = NULL;
    for (int i = 0; i < 2; i++) {
        const nn_window *w = &f->windows[i];
        const ir_node *tap = nn_positions(g, x->dtype, offsets->dims[1 + i], 1 + i, 5);
        tap = nn_with_scalar(g, IR_MUL, tap, (double)w->dilation);
        const ir_node *at = nn_positions(g, x->dtype, offsets->dims[4 + i], 3 + i, 5);
        at = nn_with_scalar(g, IR_SUB, nn_with_scalar(g, IR_MUL, at, (double)w->stride),
                            (double)w->low->value);
        at = nn_binary(g, IR_ADD, at, tap);
        at =
            nn_merge_axes(g, nn_binary(g, IR_ADD, at, nn_pick(g, offsets, 3, ir_size(g, i))), 1, 4);
        const ir_node *fits = nn_binary(g, IR_LT, at, nn_size_value(g, x->dtype, x->dims[2 + i]));
        fits = ir_binary(g, IR_AND, fits, nn_scalar_with(g, IR_LE, 0, at));
        inside = inside ? ir_binary(g, IR_AND, inside, fits) : fits;
        coordinates[1 - i] = nn_unsqueeze(g, normalized(g, at, x->dims[2 + i], false), 1u << 2);
    }
    const ir_node *y =
        nn_grid_sample(g, x, ir_concat(g, coordinates, 2, 2),
                       (nn_sampling){NN_LINEAR, fades ? NN_ZEROS : NN_BORDER, false});
    inside = nn_unsqueeze(g, inside, 1u << 1);
    return fades ? y : nn_select(g, inside, y, ir_scalar(g, x->dtype, 0));
}

/* The taps are gathered, and then make a convolution of size 1. */
static const ir_node *deformable_convolution(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    int weight_index = node->op->inputs.min - 1;
    mx_filter f;
    x = mx_read_filter(node, x, &f);
    mx_attr_ignore(node, "im2col_step");
    mx_attr_choice(node, "layout", "NCHW", 0);
    int64_t filters = mx_attr_count(node, "num_filter", 0);
    const expr *sets = ir_size(g, mx_attr_count(node, "num_deformable_group", 1));
    mx_has_rank(node, x, "the input", 4, 4);
    const ir_node *cells = nn_windows(g, x, ir_scalar(g, x->dtype, 0), f.windows, false);
    const ir_node *weights = mx_filter_weights(node, &f, weight_index, 0, filters);
    if (ir_failed(g))
        return x;

    const expr *batch = expr_mul(p, x->dims[0], sets), *one = ir_size(g, 1), *zero = ir_size(g, 0);
    const expr *taps = expr_mul(p, cells->dims[4], cells->dims[5]);
    const expr *dims[] = {x->dims[0], expr_scale(p, expr_mul(p, sets, taps), 2), cells->dims[2],
                          cells->dims[3]};
    const expr *split[] = {batch, cells->dims[4], cells->dims[5], ir_size(g, 2)};
    const ir_node *offsets = mx_with_dims(node, node->inputs[1], "the offset", 4, dims);
    offsets = nn_reshape_axes(g, offsets, 0, 2, split, 4);
    const ir_node *y =
        nn_reshape_axes(g, x, 0, 2, (const expr *[]){batch, expr_div(p, x->dims[1], sets)}, 2);
    if (ir_failed(g))
        return y;
    y = deformed_taps(g, y, offsets, &f, weight_index == 3);
    if (weight_index == 3 && !ir_failed(g)) {
        dims[1] = expr_mul(p, sets, taps);
        const ir_node *mask = mx_with_dims(node, node->inputs[2], "the mask", 4, dims);
        y = nn_binary(g, IR_MUL, y,
                      ir_reshape(g, mask, 3, (const expr *[]){batch, one, y->dims[2]}));
    }
    dims[1] = expr_mul(p, x->dims[1], taps);
    y = ir_reshape(g, y, 4, dims);
    weights = nn_unsqueeze(g, nn_merge_axes(g, weights, 1, 3), nn_axis_range(2, 4));
    nn_window point = {1, 1, 1, zero, zero};
    const ir_node *bias = mx_bias(node, weight_index + 1, filters, true);
    return nn_conv(g, y, weights, bias, (nn_window[]){point, point},
                   mx_attr_count(node, "num_group", 1));
}

/* ---- Regions, which are [count, (image, x1, y1, x2, y2)] ------------------------------------ */

static const ir_node *read_regions(mx_node *node, const ir_node *x, nn_roi_bins *out_bins)
{
    const ir_node *regions = node->inputs[1];
    *out_bins = (nn_roi_bins){.scale = mx_attr_float(node, "spatial_scale", 1), .combine = IR_ADD};
    for (int i = 0; i < 2; i++)
        out_bins->counts[i] = mx_attr_entry(node, "pooled_size", 2, i, 1, 0);
    if (!mx_has_rank(node, x, "the input", 4, 4) || !mx_has_rank(node, regions, "\"rois\"", 2, 2))
        return regions;
    return mx_with_dims(node, regions, "\"rois\"", 2,
                        (const expr *[]){regions->dims[0], ir_size(node->graph, 5)});
}

/* A region whose image is negative is padding, and gives zeros. */
static const ir_node *roi_align(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    nn_roi_bins bins;
    const ir_node *regions = read_regions(node, x, &bins);
    bins.samples = mx_attr_entry(node, "sample_ratio", 1, 0, INT32_MIN, -1);
    bins.centred = mx_attr_flag(node, "aligned", false);
    if (mx_attr_flag(node, "position_sensitive", false))
        return mx_unsupported(node, "\"position_sensitive\" is not supported");
    const expr *first = ir_size(g, 1);
    const ir_node *images = ir_cast(g, nn_pick(g, regions, 1, ir_size(g, 0)), WEIR_I64);
    const ir_node *corners = nn_slice_axis(g, regions, 1, first, ir_size(g, 4), 1);
    const ir_node *y = nn_roi_align(g, x, corners, nn_relu(g, images), &bins);
    const ir_node *is_padding =
        nn_unsqueeze(g, nn_with_scalar(g, IR_LT, images, 0), nn_axis_range(1, 4));
    return nn_select(g, is_padding, ir_scalar(g, x->dtype, 0), y);
}

/* The pixels of each bin along one axis, as part of [regions, rows, pixels in a row, columns,
 * pixels in a column]. Every bin has room for the longest, and repeats its last pixel to fill that.
 */
static const ir_node *bin_pixels(ir_graph *g, const ir_node *regions, const nn_roi_bins *bins,
                                 int i, const expr *size, const ir_node **out_is_empty)
{
    const ir_node *edges[2], *limits[2];
    for (int side = 0; side < 2; side++) {
        const ir_node *edge = nn_pick(g, regions, 1, ir_size(g, 2 - i + 2 * side));
        edges[side] = nn_unsqueeze(g, mx_round(g, nn_with_scalar(g, IR_MUL, edge, bins->scale)),
                                   nn_axis_range(1, 5));
    }
    const ir_node *length =
        nn_with_scalar(g, IR_ADD, nn_relu(g, ir_binary(g, IR_SUB, edges[1], edges[0])), 1);
    const ir_node *step = nn_with_scalar(g, IR_DIV, length, (double)bins->counts[i]);
    const ir_node *bin = nn_positions(g, step->dtype, ir_size(g, bins->counts[i]), 1 + 2 * i, 5);
    for (int side = 0; side < 2; side++) {
        const ir_node *at = nn_binary(g, IR_MUL, nn_with_scalar(g, IR_ADD, bin, side), step);
        at = nn_binary(g, IR_ADD, side ? nn_ceil(g, at) : ir_unary(g, IR_FLOOR, at), edges[0]);
        limits[side] = nn_clamped_index(g, at, expr_offset(g->exprs, size, 1));
    }
    *out_is_empty = ir_binary(g, IR_LE, limits[1], limits[0]);
    const ir_node *longest =
        ir_reduce(g, ir_binary(g, IR_SUB, limits[1], limits[0]), IR_MAX, nn_axis_range(0, 5));
    const expr *room = ir_bind(g, nn_with_scalar(g, IR_MAX, longest, 1), 1, INT64_MAX);
    const ir_node *places =
        nn_binary(g, IR_ADD, limits[0], nn_positions(g, WEIR_I64, room, 2 + 2 * i, 5));
    return nn_relu(g, nn_binary(g, IR_MIN, places, nn_with_scalar(g, IR_SUB, limits[1], 1)));
}

static const ir_node *roi_pooling(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    nn_roi_bins bins;
    const ir_node *regions = read_regions(node, x, &bins);
    if (ir_failed(g))
        return x;
    const ir_node *images = ir_cast(g, nn_pick(g, regions, 1, ir_size(g, 0)), WEIR_I64);
    images = nn_unsqueeze(g, images, nn_axis_range(1, 5));
    const ir_node *place = nn_clamped_index(g, images, x->dims[0]);
    const ir_node *is_blank = nn_not(g, ir_binary(g, IR_EQ, place, images));
    for (int i = 0; i < 2; i++) {
        const ir_node *is_empty,
            *pixels = bin_pixels(g, regions, &bins, i, x->dims[2 + i], &is_empty);
        place = nn_binary(g, IR_MUL, place, nn_size_value(g, WEIR_I64, x->dims[2 + i]));
        place = nn_binary(g, IR_ADD, place, pixels);
        is_blank = nn_binary(g, IR_OR, is_blank, is_empty);
    }
    const ir_node *y = nn_take(g, nn_merge_axes(g, nn_move_axis(g, x, 1, 0), 1, 3), place, 1);
    y = ir_reduce(g, y, IR_MAX, 1u << 3 | 1u << 5);
    is_blank = nn_squeeze(g, is_blank, 1u << 2 | 1u << 4);
    return nn_move_axis(g, nn_select(g, is_blank, ir_scalar(g, x->dtype, 0), y), 0, 1);
}

/* clang-format off */
const mx_op mx_sample_ops[] = {
    {"_contrib_BilinearResize2D", {1, 2},      bilinear_resize, .flags = MX_WIDENS},
    {"_contrib_ROIAlign",         {2, 2},      roi_align, .flags = MX_WIDENS},
    {"BilinearSampler",           {2, 2},      bilinear_sampler, .flags = MX_WIDENS},
    {"GridGenerator",             {1, 1},      grid_generator, .flags = MX_WIDENS},
    {"ROIPooling",                {2, 2},      roi_pooling, .flags = MX_WIDENS},
    {"SpatialTransformer",        {2, 2},      spatial_transformer, .flags = MX_WIDENS},
    {"UpSampling",                {1, MX_ANY}, .import = upsampling},
    {"_contrib_DeformableConvolution DeformableConvolution",
                                  {3, 4},      deformable_convolution, MX_WIDENS, .weights = 12},
    {"_contrib_ModulatedDeformableConvolution ModulatedDeformableConvolution",
                                  {4, 5},      deformable_convolution, MX_WIDENS, .weights = 24},
    {0},
};
/* clang-format on */
