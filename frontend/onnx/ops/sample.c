/* Operators that read an image at computed coordinates. */
#include "frontend/onnx/node.h"

#include "ir/nn_sample.h"

/* ---- Grids -------------------------------------------------------------------------------- */

static const ir_node *grid_sample(onnx_node *node, const ir_node *x)
{
    static const int modes[] = {NN_LINEAR, NN_LINEAR, NN_NEAREST, NN_CUBIC, NN_CUBIC};
    ir_graph *g = node->graph;
    const ir_node *grid = onnx_input(node, 1);
    nn_sampling how;
    how.mode = modes[onnx_attr_choice(node, "mode", "linear bilinear nearest cubic bicubic")];
    how.padding = onnx_attr_choice(node, "padding_mode", "zeros border reflection");
    how.align_corners = onnx_attr_flag(node, "align_corners", false);
    if (!onnx_has_rank(node, x, "the input", 3, 2 + IR_MAX_SPATIAL) ||
        !onnx_has_rank(node, grid, "the grid", x->rank, x->rank))
        return x;

    int count = x->rank - 2;
    weir_dtype dtype = dtype_is_float(x->dtype) ? x->dtype : WEIR_F64;
    const expr *dims[] = {x->dims[0], expr_product(g->exprs, grid->dims + 1, count),
                          ir_size(g, count)};
    const ir_node *points =
        onnx_with_dims(node, nn_merge_axes(g, grid, 1, count), "the flattened grid", 3, dims);
    points = ir_cast(g, points, dtype);
    const ir_node *samples = nn_grid_sample(g, ir_cast(g, x, dtype), points, how);
    return nn_reshape_axes(g, samples, 2, 1, grid->dims + 1, count);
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
        const ir_node *at = nn_positions(g, theta->dtype, length, 1 + i, count + 2);
        at = nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, at, 2), !align_corners);
        at = nn_with_scalar(g, IR_SUB, nn_binary(g, IR_DIV, at, nn_size_value(g, at->dtype, span)),
                            1);
        const ir_node *column = nn_pick(g, theta, count + 2, ir_size(g, count - 1 - i));
        grid = nn_binary(g, IR_ADD, grid, nn_binary(g, IR_MUL, at, column));
    }
    return grid;
}

/* ---- RoiAlign ----------------------------------------------------------------------------- */

static const ir_node *roi_align(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    nn_roi_bins bins;
    bins.combine = onnx_attr_choice(node, "mode", "avg max") ? IR_MAX : IR_ADD;
    bins.counts[0] = onnx_attr_int(node, "output_height", 1);
    bins.counts[1] = onnx_attr_int(node, "output_width", 1);
    bins.samples = onnx_attr_int(node, "sampling_ratio", 0);
    bins.scale = onnx_attr_float(node, "spatial_scale", 1);
    bins.centred = node->opset >= 16 && !onnx_attr_choice(node, "coordinate_transformation_mode",
                                                          "half_pixel output_half_pixel");
    const ir_node *images = ir_cast(g, onnx_input(node, 2), WEIR_I64);
    if (!onnx_has_rank(node, x, "the input", 4, 4) ||
        !onnx_has_rank(node, images, "\"batch_indices\"", 1, 1))
        return x;
    const expr *dims[] = {images->dims[0], ir_size(g, 4)};
    const ir_node *regions =
        onnx_with_dims(node, ir_cast(g, onnx_input(node, 1), x->dtype), "\"rois\"", 2, dims);
    return nn_roi_align(g, x, regions, images, &bins);
}

/* ---- MaxRoiPool --------------------------------------------------------------------------- */

/* Samples are laid out as [regions, rows, samples in a row, columns, samples in a column]. */
enum { SAMPLE_RANK = 5 };

/* In whole pixels, with halves rounded away from zero. */
static const ir_node *whole_edge(onnx_node *node, const ir_node *regions, int index)
{
    ir_graph *g = node->graph;
    const ir_node *edge = nn_pick(g, regions, 1, ir_size(g, index));
    edge = nn_with_scalar(g, IR_MUL, edge, onnx_attr_float(node, "spatial_scale", 1));
    edge = nn_unsqueeze(g, edge, nn_axis_range(1, SAMPLE_RANK));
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
    const ir_node *which = nn_positions(g, bin->dtype, ir_size(g, bins), 1 + 2 * axis, SAMPLE_RANK);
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
    const ir_node *places =
        nn_binary(g, IR_ADD, edges[0], nn_positions(g, WEIR_I64, room, 2 + 2 * axis, SAMPLE_RANK));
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
