/* Operators that read an image at computed coordinates. */
#include "frontend/onnx/node.h"

#include <math.h>

/* ---- GridSample --------------------------------------------------------------------------- */

enum { LINEAR, NEAREST, CUBIC };
enum { ZEROS, BORDER, REFLECTION };

typedef struct grid_sampler {
    ir_graph *graph;
    int mode, padding;
    bool align_corners;
    const ir_node *image;                       /* with its own dims */
    const ir_node *pixels;                      /* [batch, channels, pixels] */
    const ir_node *coordinates[IR_MAX_SPATIAL]; /* each [batch, 1, points], in pixels */
} grid_sampler;

/* From [-1, 1] to pixels. */
static const ir_node *unnormalized(const grid_sampler *s, const ir_node *at, const expr *size)
{
    ir_graph *g = s->graph;
    const ir_node *span =
        nn_size_value(g, at->dtype, expr_offset(g->exprs, size, -s->align_corners));
    at = nn_binary(g, IR_MUL, nn_with_scalar(g, IR_ADD, at, 1), span);
    return nn_with_scalar(g, IR_MUL, s->align_corners ? at : nn_with_scalar(g, IR_SUB, at, 1), 0.5);
}

/* Mirrors a whole coordinate about the image's edges, or about the centres of its edge pixels. */
static const ir_node *reflected(const grid_sampler *s, const ir_node *at, const expr *size)
{
    ir_graph *g = s->graph;
    double margin = s->align_corners ? 0 : 0.5;
    const expr *span =
        expr_max(g->exprs, expr_offset(g->exprs, size, -s->align_corners), ir_size(g, 1));
    const ir_node *period = nn_size_value(g, at->dtype, expr_scale(g->exprs, span, 2));
    at = nn_binary(g, IR_REM, ir_unary(g, IR_ABS, nn_with_scalar(g, IR_ADD, at, margin)), period);
    return nn_with_scalar(g, IR_SUB, ir_binary(g, IR_MIN, at, nn_binary(g, IR_SUB, period, at)),
                          margin);
}

static const ir_node *clamped_index(ir_graph *g, const ir_node *at, const expr *size)
{
    const ir_node *last = nn_size_value(g, WEIR_I64, expr_offset(g->exprs, size, -1));
    return nn_binary(g, IR_MIN, nn_relu(g, ir_cast(g, at, WEIR_I64)), last);
}

/* Filters along each spatial axis from `axis` on, given the place that the earlier ones chose. */
static const ir_node *sample_from(const grid_sampler *s, int axis, const ir_node *place)
{
    ir_graph *g = s->graph;
    if (ir_failed(g))
        return place;
    if (axis >= s->image->rank) {
        const expr *dims[] = {s->pixels->dims[0], s->pixels->dims[1], place->dims[2]};
        return ir_gather(g, s->pixels, ir_broadcast(g, place, 3, dims), 2);
    }
    const expr *size = s->image->dims[axis];
    const ir_node *at = s->coordinates[axis - 2], *sum = NULL, *zero = ir_scalar(g, at->dtype, 0);
    const ir_node *base = ir_unary(g, s->mode == NEAREST ? IR_ROUND : IR_FLOOR, at);
    place = nn_binary(g, IR_MUL, place, nn_size_value(g, WEIR_I64, size));
    int reach = s->mode == CUBIC ? 2 : s->mode == LINEAR;
    for (int offset = reach ? 1 - reach : 0; offset <= reach; offset++) {
        const ir_node *tap = nn_with_scalar(g, IR_ADD, base, offset);
        const ir_node *index =
            clamped_index(g, s->padding == REFLECTION ? reflected(s, tap, size) : tap, size);
        const ir_node *value = sample_from(s, axis + 1, nn_binary(g, IR_ADD, place, index));
        if (s->padding == ZEROS)
            value =
                nn_select(g, ir_binary(g, IR_EQ, ir_cast(g, index, at->dtype), tap), value, zero);
        if (reach)
            value =
                nn_binary(g, IR_MUL, value,
                          onnx_filter_weight(g, ir_binary(g, IR_SUB, tap, at), reach == 2, -0.75));
        sum = sum ? ir_binary(g, IR_ADD, sum, value) : value;
    }
    return sum;
}

static const ir_node *grid_sample(onnx_node *node, const ir_node *x)
{
    static const int modes[] = {LINEAR, LINEAR, NEAREST, CUBIC, CUBIC};
    ir_graph *g = node->graph;
    const ir_node *grid = onnx_input(node, 1);
    grid_sampler s = {g, .image = x};
    s.mode = modes[onnx_attr_choice(node, "mode", "linear bilinear nearest cubic bicubic")];
    s.padding = onnx_attr_choice(node, "padding_mode", "zeros border reflection");
    s.align_corners = onnx_attr_flag(node, "align_corners", false);
    if (!onnx_has_rank(node, x, "the input", 3, 2 + IR_MAX_SPATIAL) ||
        !onnx_has_rank(node, grid, "the grid", x->rank, x->rank))
        return x;

    int count = x->rank - 2;
    weir_dtype dtype = dtype_is_float(x->dtype) ? x->dtype : WEIR_F64;
    const expr *dims[] = {x->dims[0], expr_product(g->exprs, grid->dims + 1, count),
                          ir_size(g, count)};
    const ir_node *points =
        onnx_with_dims(node, nn_merge_axes(g, grid, 1, count), "the flattened grid", 3, dims);
    points = nn_unsqueeze(g, ir_cast(g, points, dtype), 1u << 1);
    for (int i = 0; i < count; i++)
        s.coordinates[i] =
            unnormalized(&s, nn_pick(g, points, 3, ir_size(g, count - 1 - i)), x->dims[2 + i]);
    s.pixels = nn_merge_axes(g, ir_cast(g, x, dtype), 2, count);
    return nn_reshape_axes(g, sample_from(&s, 2, ir_integer(g, WEIR_I64, 0)), 2, 1, grid->dims + 1,
                           count);
}

static const ir_node *affine_grid(onnx_node *node, const ir_node *theta)
{
    ir_graph *g = node->graph;
    bool align_corners = onnx_attr_flag(node, "align_corners", false);
    const expr *size[WEIR_MAX_RANK];
    int count = onnx_shape_operand(node, 1, "size", size) - 2;
    if (count != 2 && count != 3)
        return onnx_invalid(node, "\"size\" must have 4 or 5 values");
    const expr *dims[] = {size[0], ir_size(g, count), ir_size(g, count + 1)};
    theta = nn_unsqueeze(g, onnx_with_dims(node, theta, "\"theta\"", 3, dims),
                         nn_axis_range(1, 1 + count));
    const ir_node *grid = nn_pick(g, theta, count + 2, ir_size(g, count));
    for (int i = 0; i < count; i++) {
        const expr *length = size[2 + i];
        const expr *span =
            expr_max(g->exprs, expr_offset(g->exprs, length, -align_corners), ir_size(g, 1));
        const ir_node *at = onnx_positions(g, theta->dtype, length, 1 + i, count + 2);
        at = nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, at, 2), !align_corners);
        at = nn_with_scalar(g, IR_SUB, nn_binary(g, IR_DIV, at, nn_size_value(g, at->dtype, span)),
                            1);
        const ir_node *column = nn_pick(g, theta, count + 2, ir_size(g, count - 1 - i));
        grid = nn_binary(g, IR_ADD, grid, nn_binary(g, IR_MUL, at, column));
    }
    return grid;
}

/* ---- RoiAlign ----------------------------------------------------------------------------- */

/* Samples are laid out as [regions, rows, samples in a row, columns, samples in a column]. */
enum { SAMPLE_RANK = 5 };

/* The two neighbours of each sample along one axis. One that does not count has no weight. */
typedef struct region_axis {
    const ir_node *places[2], *weights[2];
    const ir_node *count; /* of samples in each of a region's bins */
    const ir_node *used;  /* whether a sample is among those */
} region_axis;

static const ir_node *region_edge(onnx_node *node, const ir_node *regions, int index, bool centred)
{
    ir_graph *g = node->graph;
    const ir_node *edge = nn_pick(g, regions, 1, ir_size(g, index));
    edge = nn_with_scalar(g, IR_MUL, edge, onnx_attr_float(node, "spatial_scale", 1));
    return nn_unsqueeze(g, nn_with_scalar(g, IR_SUB, edge, centred ? 0.5 : 0),
                        nn_axis_range(1, SAMPLE_RANK));
}

/* Regions may take different numbers of samples, so every bin has room for the most. */
static const ir_node *sample_coordinates(onnx_node *node, const ir_node *regions, int axis,
                                         region_axis *out)
{
    ir_graph *g = node->graph;
    bool centred = node->opset >= 16 && !onnx_attr_choice(node, "coordinate_transformation_mode",
                                                          "half_pixel output_half_pixel");
    int64_t ratio = onnx_attr_int(node, "sampling_ratio", 0);
    int64_t bins = onnx_attr_int(node, axis ? "output_width" : "output_height", 1);
    const ir_node *start = region_edge(node, regions, 1 - axis, centred);
    const ir_node *length =
        ir_binary(g, IR_SUB, region_edge(node, regions, 3 - axis, centred), start);
    const ir_node *bin = nn_with_scalar(
        g, IR_DIV, centred ? length : nn_with_scalar(g, IR_MAX, length, 1), (double)bins);
    out->count = ratio > 0 ? ir_full_like(g, bin, (double)ratio) : nn_relu(g, nn_ceil(g, bin));
    const expr *room = ir_size(g, ratio);
    if (ratio <= 0) {
        const ir_node *most =
            ir_reduce(g, ir_cast(g, out->count, WEIR_I64), IR_MAX, nn_axis_range(0, SAMPLE_RANK));
        room = ir_bind(g, nn_with_scalar(g, IR_MAX, most, 1), 1, INT64_MAX);
    }
    const ir_node *which = onnx_positions(g, bin->dtype, room, 2 + 2 * axis, SAMPLE_RANK);
    out->used = nn_binary(g, IR_LT, which, out->count);
    const ir_node *within = nn_binary(g, IR_MUL, nn_with_scalar(g, IR_ADD, which, 0.5), bin);
    within = nn_binary(g, IR_DIV, within, nn_with_scalar(g, IR_MAX, out->count, 1));
    const ir_node *before =
        onnx_positions(g, bin->dtype, ir_size(g, bins), 1 + 2 * axis, SAMPLE_RANK);
    return nn_binary(g, IR_ADD, nn_binary(g, IR_ADD, start, nn_binary(g, IR_MUL, before, bin)),
                     within);
}

static region_axis region_samples(onnx_node *node, const ir_node *regions, int axis,
                                  const expr *size)
{
    ir_graph *g = node->graph;
    region_axis result;
    const ir_node *at = sample_coordinates(node, regions, axis, &result);
    const ir_node *near = ir_binary(g, IR_AND, nn_scalar_with(g, IR_LE, -1, at),
                                    nn_binary(g, IR_LE, at, nn_size_value(g, at->dtype, size)));
    const ir_node *counts = nn_binary(g, IR_AND, near, result.used),
                  *zero = ir_scalar(g, at->dtype, 0);
    at = nn_binary(g, IR_MIN, nn_relu(g, at),
                   nn_size_value(g, at->dtype, expr_offset(g->exprs, size, -1)));
    for (int side = 0; side < 2; side++) {
        const ir_node *tap = nn_with_scalar(g, IR_ADD, ir_unary(g, IR_FLOOR, at), side);
        result.places[side] = clamped_index(g, tap, size);
        result.weights[side] = nn_select(
            g, counts, onnx_filter_weight(g, ir_binary(g, IR_SUB, tap, at), false, 0), zero);
    }
    return result;
}

static const ir_node *roi_align(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    ir_op combine = onnx_attr_choice(node, "mode", "avg max") ? IR_MAX : IR_ADD;
    const ir_node *images = ir_cast(g, onnx_input(node, 2), WEIR_I64);
    if (!onnx_has_rank(node, x, "the input", 4, 4) ||
        !onnx_has_rank(node, images, "\"batch_indices\"", 1, 1))
        return x;
    const expr *dims[] = {images->dims[0], ir_size(g, 4)};
    const ir_node *regions =
        onnx_with_dims(node, ir_cast(g, onnx_input(node, 1), x->dtype), "\"rois\"", 2, dims);
    region_axis rows = region_samples(node, regions, 0, x->dims[2]);
    region_axis columns = region_samples(node, regions, 1, x->dims[3]);
    images = nn_unsqueeze(g, images, nn_axis_range(1, SAMPLE_RANK));
    const ir_node *top = nn_binary(g, IR_MUL, images, nn_size_value(g, WEIR_I64, x->dims[2]));

    const ir_node *pixels = nn_merge_axes(g, nn_move_axis(g, x, 1, 0), 1, 3), *samples = NULL;
    for (int corner = 0; corner < 4; corner++) {
        const ir_node *place = nn_binary(g, IR_ADD, top, rows.places[corner / 2]);
        place = nn_binary(g, IR_MUL, place, nn_size_value(g, WEIR_I64, x->dims[3]));
        const ir_node *value =
            nn_take(g, pixels, nn_binary(g, IR_ADD, place, columns.places[corner % 2]), 1);
        value =
            nn_binary(g, IR_MUL, value,
                      nn_binary(g, IR_MUL, rows.weights[corner / 2], columns.weights[corner % 2]));
        samples = samples ? ir_binary(g, combine, samples, value) : value;
    }
    const ir_node *count = ir_binary(g, IR_MUL, rows.count, columns.count);
    if (combine == IR_MAX) {
        const ir_node *unused = nn_not(g, nn_binary(g, IR_AND, rows.used, columns.used));
        unused = nn_binary(g, IR_AND, unused, nn_scalar_with(g, IR_LT, 0, count));
        samples = nn_select(g, unused, ir_scalar(g, x->dtype, -INFINITY), samples);
    } else {
        samples = nn_binary(g, IR_DIV, samples, nn_with_scalar(g, IR_MAX, count, 1));
    }
    return nn_move_axis(g, ir_reduce(g, samples, combine, 1u << 3 | 1u << 5), 0, 1);
}

/* ---- MaxRoiPool --------------------------------------------------------------------------- */

/* In whole pixels, with halves rounded away from zero. */
static const ir_node *whole_edge(onnx_node *node, const ir_node *regions, int index)
{
    ir_graph *g = node->graph;
    const ir_node *edge = region_edge(node, regions, index, false);
    const ir_node *size = ir_unary(g, IR_ABS, edge), *whole = ir_unary(g, IR_FLOOR, size);
    const ir_node *goes_up = nn_scalar_with(g, IR_LE, 0.5, ir_binary(g, IR_SUB, size, whole));
    size = ir_binary(g, IR_ADD, whole, ir_cast(g, goes_up, whole->dtype));
    const ir_node *negated = ir_unary(g, IR_NEG, size);
    return ir_select(g, nn_with_scalar(g, IR_LT, edge, 0), negated, size);
}

/* The pixels of each bin along one axis. A bin that is shorter than the longest repeats its last
 * one. Clears *is_filled for a bin that lies outside the image. */
static const ir_node *bin_places(onnx_node *node, const ir_node *regions, int axis, int64_t bins,
                                 const expr *size, const ir_node **is_filled)
{
    ir_graph *g = node->graph;
    const ir_node *start = whole_edge(node, regions, 2 - axis);
    const ir_node *length = ir_binary(g, IR_SUB, whole_edge(node, regions, 4 - axis), start);
    length = nn_with_scalar(g, IR_MAX, nn_with_scalar(g, IR_ADD, length, 1), 1);
    const ir_node *bin = nn_with_scalar(g, IR_DIV, length, (double)bins);
    const ir_node *which =
        onnx_positions(g, bin->dtype, ir_size(g, bins), 1 + 2 * axis, SAMPLE_RANK);
    const ir_node *limit = nn_size_value(g, WEIR_I64, size), *edges[2];
    for (int side = 0; side < 2; side++) {
        const ir_node *at = nn_binary(g, IR_MUL, nn_with_scalar(g, IR_ADD, which, side), bin);
        at = nn_binary(g, IR_ADD, side ? nn_ceil(g, at) : ir_unary(g, IR_FLOOR, at), start);
        edges[side] = nn_binary(g, IR_MIN, nn_relu(g, ir_cast(g, at, WEIR_I64)), limit);
    }
    *is_filled = nn_binary(g, IR_AND, *is_filled, ir_binary(g, IR_LT, edges[0], edges[1]));
    const ir_node *longest = ir_reduce(g, ir_binary(g, IR_SUB, edges[1], edges[0]), IR_MAX,
                                       nn_axis_range(0, SAMPLE_RANK));
    const expr *room = ir_bind(g, nn_with_scalar(g, IR_MAX, longest, 1), 1, INT64_MAX);
    const ir_node *places = nn_binary(g, IR_ADD, edges[0],
                                      onnx_positions(g, WEIR_I64, room, 2 + 2 * axis, SAMPLE_RANK));
    return nn_relu(g, nn_binary(g, IR_MIN, places, nn_with_scalar(g, IR_SUB, edges[1], 1)));
}

static const ir_node *max_roi_pool(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *regions = ir_cast(g, onnx_input(node, 1), x->dtype);
    onnx_ints bins = onnx_attr_ints(node, "pooled_shape");
    if (!onnx_has_rank(node, x, "the input", 4, 4) ||
        !onnx_has_rank(node, regions, "\"rois\"", 2, 2) ||
        !onnx_has_count(node, bins.count, "pooled_shape", 2))
        return x;
    if (bins.items[0] < 1 || bins.items[1] < 1)
        return onnx_invalid(node, "\"pooled_shape\" must hold positive sizes");
    const expr *dims[] = {regions->dims[0], ir_size(g, 5)};
    regions = onnx_with_dims(node, regions, "\"rois\"", 2, dims);

    const ir_node *place = ir_cast(g, nn_pick(g, regions, 1, ir_size(g, 0)), WEIR_I64);
    place = nn_unsqueeze(g, place, nn_axis_range(1, SAMPLE_RANK));
    const ir_node *is_filled = ir_scalar(g, WEIR_BOOL, 1);
    for (int axis = 0; axis < 2; axis++) {
        const expr *size = x->dims[2 + axis];
        place = nn_binary(g, IR_MUL, place, nn_size_value(g, WEIR_I64, size));
        place = nn_binary(g, IR_ADD, place,
                          bin_places(node, regions, axis, bins.items[axis], size, &is_filled));
    }
    const ir_node *samples = nn_take(g, nn_merge_axes(g, nn_move_axis(g, x, 1, 0), 1, 3), place, 1);
    samples = nn_select(g, is_filled, samples, ir_scalar(g, x->dtype, 0));
    return nn_move_axis(g, ir_reduce(g, samples, IR_MAX, 1u << 3 | 1u << 5), 0, 1);
}

/* clang-format off */
const onnx_op onnx_sample_ops[] = {
    /* name      since  inputs */
    {"AffineGrid", 20, {2, 2}, onnx_import_formula, .formula = affine_grid},
    {"GridSample", 16, {2, 2}, onnx_import_formula, .formula = grid_sample},
    {"MaxRoiPool", 1,  {2, 2}, onnx_import_formula, .formula = max_roi_pool},
    {"RoiAlign",   10, {3, 3}, onnx_import_formula, .formula = roi_align},
    {0},
};
/* clang-format on */
