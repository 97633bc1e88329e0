/* Resize and Upsample, one axis at a time. Coordinates are f32, as other runtimes have them, since
 * their rounding decides which neighbour is the nearest. */
#include "frontend/onnx/node.h"

#include "ir/nn_sample.h"
#include "runtime/format.h"

#include <math.h>

enum { NEAREST, LINEAR, CUBIC };
enum { HALF_PIXEL, SYMMETRIC, PYTORCH, ALIGN_CORNERS, ASYMMETRIC, TF_HALF_PIXEL, CROP };
enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, TOWARD_COARSER };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

typedef struct resizer {
    onnx_node *node;
    ir_graph *graph;
    int mode, transform, rounding;
    bool antialias, exclude_outside;
    float cubic_coefficient, outside_value;
} resizer;

/* The tensors are f32 scalars. */
typedef struct resized_axis {
    int axis;
    const expr *from, *to;
    const ir_node *scale;
    const ir_node *extent;                /* the new size before it is rounded */
    const ir_node *crop_start, *crop_end; /* may be NULL */
} resized_axis;

/* Upsample, and Resize before opset 11, take only a mode and scales. */
static bool has_options(const onnx_node *node)
{
    return node->op->since >= 11;
}

static const ir_node *as_f32(ir_graph *g, const expr *size)
{
    return nn_size_value(g, WEIR_F32, size);
}

static const ir_node *entry(ir_graph *g, const ir_node *list, size_t index)
{
    return ir_cast(g, nn_pick(g, list, 0, ir_size(g, (int64_t)index)), WEIR_F32);
}

/* ---- Coordinates -------------------------------------------------------------------------- */

static const ir_node *if_several(ir_graph *g, const resized_axis *a, const ir_node *then,
                                 const ir_node *otherwise)
{
    return nn_select(g, nn_with_scalar(g, IR_LE, a->extent, 1), otherwise, then);
}

static const ir_node *corner_coordinates(ir_graph *g, const resized_axis *a, const ir_node *places)
{
    const ir_node *last = as_f32(g, expr_offset(g->exprs, a->from, -1));
    const ir_node *gaps = nn_with_scalar(g, IR_SUB, a->extent, 1);
    if (a->crop_start)
        places = nn_binary(g, IR_MUL, places, ir_binary(g, IR_SUB, a->crop_end, a->crop_start));
    const ir_node *spread = nn_binary(g, IR_DIV, nn_binary(g, IR_MUL, places, last), gaps);
    if (!a->crop_start)
        return if_several(g, a, spread, ir_scalar(g, WEIR_F32, 0));
    const ir_node *middle =
        nn_with_scalar(g, IR_MUL, ir_binary(g, IR_ADD, a->crop_start, a->crop_end), 0.5);
    spread = nn_binary(g, IR_ADD, spread, ir_binary(g, IR_MUL, a->crop_start, last));
    return if_several(g, a, spread, ir_binary(g, IR_MUL, middle, last));
}

/* Where each element of the result lies along the input's axis. */
static const ir_node *source_coordinates(const resizer *r, const resized_axis *a)
{
    ir_graph *g = r->graph;
    const ir_node *places = ir_cast(g, ir_iota(g, a->to), WEIR_F32);
    if (r->transform == ALIGN_CORNERS || r->transform == CROP)
        return corner_coordinates(g, a, places);
    if (r->transform == ASYMMETRIC)
        return nn_binary(g, IR_DIV, places, a->scale);
    const ir_node *centres = nn_binary(g, IR_DIV, nn_with_scalar(g, IR_ADD, places, 0.5), a->scale);
    if (r->transform == TF_HALF_PIXEL)
        return centres;
    if (r->transform == SYMMETRIC) {
        const ir_node *lost =
            nn_scalar_with(g, IR_SUB, 1, ir_binary(g, IR_DIV, as_f32(g, a->to), a->extent));
        const ir_node *half = nn_with_scalar(g, IR_MUL, as_f32(g, a->from), 0.5);
        centres = nn_binary(g, IR_ADD, centres, ir_binary(g, IR_MUL, half, lost));
    }
    const ir_node *coordinates = nn_with_scalar(g, IR_SUB, centres, 0.5);
    if (r->transform != PYTORCH)
        return coordinates;
    const ir_node *alone = nn_with_scalar(g, IR_EQ, as_f32(g, a->to), 1);
    return nn_select(g, alone, ir_scalar(g, WEIR_F32, 0), coordinates);
}

static const ir_node *nearest_places(const resizer *r, const resized_axis *a, const ir_node *at)
{
    ir_graph *g = r->graph;
    if (r->rounding == PREFER_FLOOR)
        return nn_ceil(g, nn_with_scalar(g, IR_SUB, at, 0.5));
    if (r->rounding == PREFER_CEIL)
        return ir_unary(g, IR_FLOOR, nn_with_scalar(g, IR_ADD, at, 0.5));
    const ir_node *up = nn_ceil(g, at), *down = ir_unary(g, IR_FLOOR, at);
    if (r->rounding == TOWARD_COARSER)
        return nn_select(g, nn_with_scalar(g, IR_LT, a->scale, 1), up, down);
    return r->rounding == CEIL ? up : down;
}

/* ---- One axis ----------------------------------------------------------------------------- */

static const ir_node *take_clamped(ir_graph *g, const ir_node *x, const resized_axis *a,
                                   const ir_node *places)
{
    return nn_take(g, x, nn_clamped_index(g, places, a->from), a->axis);
}

static const ir_node *lies_inside(ir_graph *g, const resized_axis *a, const ir_node *at)
{
    const ir_node *below = nn_binary(g, IR_LE, at, as_f32(g, expr_offset(g->exprs, a->from, -1)));
    return ir_binary(g, IR_AND, below, nn_scalar_with(g, IR_LE, 0, at));
}

/* The weight of the elements at `places` for a sample at `at`, whose filter is widened by
 * 1 / `squeeze` unless that is NULL. */
static const ir_node *tap_weights(const resizer *r, const resized_axis *a, const ir_node *places,
                                  const ir_node *at, const ir_node *squeeze)
{
    ir_graph *g = r->graph;
    const ir_node *offsets = nn_binary(g, IR_SUB, places, at);
    if (squeeze)
        offsets = nn_binary(g, IR_MUL, offsets, squeeze);
    const ir_node *weights = nn_filter_weight(g, offsets, r->mode == CUBIC, r->cubic_coefficient);
    if (!r->exclude_outside)
        return weights;
    const ir_node *zero = ir_scalar(g, WEIR_F32, 0);
    return nn_select(g, lies_inside(g, a, places), weights, zero);
}

/* Two or four taps, written out so that they fuse as a map. */
static const ir_node *interpolate(const resizer *r, const ir_node *x, const resized_axis *a,
                                  const ir_node *at)
{
    ir_graph *g = r->graph;
    int count = r->mode == CUBIC ? 4 : 2;
    const ir_node *places[4], *weights[4], *total = NULL, *y = NULL;
    for (int i = 0, first = 1 - count / 2; i < count; i++) {
        places[i] = nn_with_scalar(g, IR_ADD, ir_unary(g, IR_FLOOR, at), first + i);
        weights[i] = tap_weights(r, a, places[i], at, NULL);
        total = total ? ir_binary(g, IR_ADD, total, weights[i]) : weights[i];
    }
    for (int i = 0; i < count; i++) {
        const ir_node *weight = weights[i], *tap = take_clamped(g, x, a, places[i]);
        if (r->exclude_outside)
            weight = ir_binary(g, IR_DIV, weight, total);
        tap = ir_binary(g, IR_MUL, tap,
                        nn_broadcast_along(g, ir_cast(g, weight, x->dtype), a->axis, tap));
        y = y ? ir_binary(g, IR_ADD, y, tap) : tap;
    }
    return y;
}

/* The filter widens as the axis shrinks, so its taps are an axis whose size follows the scale. */
static const ir_node *antialias(const resizer *r, const ir_node *x, const resized_axis *a,
                                const ir_node *at)
{
    ir_graph *g = r->graph;
    /* A scale below this leaves no element, and must not ask for endless taps. */
    const ir_node *least = nn_scalar_with(g, IR_DIV, 0.25, as_f32(g, a->from));
    const ir_node *squeeze = nn_with_scalar(g, IR_MIN, ir_binary(g, IR_MAX, a->scale, least), 1);
    const ir_node *reach = nn_ceil(g, nn_scalar_with(g, IR_DIV, r->mode == CUBIC ? 2 : 1, squeeze));
    const ir_node *whole = nn_with_scalar(g, IR_MAX, ir_cast(g, reach, WEIR_I64), 1);
    const expr *count = expr_scale(g->exprs, ir_bind(g, whole, 1, 8 * FORMAT_MAX_SIZE), 2);

    at = nn_unsqueeze(g, at, 1u << 1);
    const ir_node *before = nn_binary(g, IR_SUB, ir_unary(g, IR_FLOOR, at), reach);
    const ir_node *steps = nn_with_scalar(g, IR_ADD, ir_cast(g, ir_iota(g, count), WEIR_F32), 1);
    const ir_node *places = nn_binary(g, IR_ADD, before, steps);
    const ir_node *weights = tap_weights(r, a, places, at, squeeze);
    const ir_node *totals = nn_unsqueeze(g, ir_reduce(g, weights, IR_ADD, 1u << 1), 1u << 1);
    weights = ir_cast(g, nn_binary(g, IR_DIV, weights, totals), x->dtype);
    weights = nn_unsqueeze(g, weights, nn_axis_range(2, x->rank + 1 - a->axis));
    const ir_node *taps = nn_binary(g, IR_MUL, take_clamped(g, x, a, places), weights);
    return ir_reduce(g, taps, IR_ADD, 1u << (a->axis + 1));
}

static bool is_known_to_shrink(const resizer *r, const resized_axis *a)
{
    const double *scale = onnx_known_floats(r->node, a->scale);
    return scale && *scale < 1;
}

static const ir_node *sample_at(const resizer *r, const ir_node *x, const resized_axis *a,
                                const ir_node *at)
{
    if (r->mode == NEAREST)
        return take_clamped(r->graph, x, a, nearest_places(r, a, at));
    const double *scale = onnx_known_floats(r->node, a->scale);
    bool may_shrink = !scale || *scale < 1;
    return (r->antialias && may_shrink ? antialias : interpolate)(r, x, a, at);
}

/* How many times each element repeats, if that is all that happens to the axis; otherwise 0. */
static int64_t repeat_count(const resizer *r, const resized_axis *a)
{
    expr_pool *p = r->graph->exprs;
    const double *scale = onnx_known_floats(r->node, a->scale);
    if (!scale || !(*scale >= 1 && *scale <= INT32_MAX) || *scale != floor(*scale) ||
        a->to != expr_scale(p, a->from, (int64_t)*scale) || r->transform == CROP)
        return 0;
    bool centred = r->transform <= PYTORCH && r->rounding <= PREFER_CEIL;
    bool floored =
        r->transform == ASYMMETRIC && (r->rounding == FLOOR || r->rounding == TOWARD_COARSER);
    return *scale == 1 || (r->mode == NEAREST && (centred || floored)) ? (int64_t)*scale : 0;
}

static const ir_node *resize_axis(const resizer *r, const ir_node *x, const resized_axis *a)
{
    ir_graph *g = r->graph;
    int64_t repeats = repeat_count(r, a);
    if (repeats)
        return nn_repeat(g, x, a->axis, ir_size(g, repeats), true);
    const ir_node *at = source_coordinates(r, a);
    const ir_node *y = sample_at(r, x, a, at);
    if (r->transform != CROP)
        return y;
    const ir_node *inside = nn_broadcast_along(g, lies_inside(g, a, at), a->axis, y);
    return ir_select(g, inside, y, ir_full_like(g, y, r->outside_value));
}

/* ---- Sizes and scales --------------------------------------------------------------------- */

/* Sets the scale, and the size that it gives once `bias` is added and the fraction dropped. */
static void set_scale(const resizer *r, resized_axis *a, const ir_node *scale, double bias)
{
    enum { GRAIN = 1024 }; /* a multiple of 1 / GRAIN gives a size that needs no floats */
    ir_graph *g = r->graph;
    a->scale = scale;
    a->extent = ir_binary(g, IR_MUL, as_f32(g, a->from), scale);
    const double *known = onnx_known_floats(r->node, scale);
    if (known && !(*known > 0))
        onnx_invalid(r->node, "the scale of axis %d must be positive", a->axis);
    if (known && bias == 0 && *known > 0 && *known <= INT32_MAX &&
        *known * GRAIN == floor(*known * GRAIN)) {
        const expr *grains = expr_scale(g->exprs, a->from, (int64_t)(*known * GRAIN));
        a->to = expr_div(g->exprs, grains, ir_size(g, GRAIN));
        return;
    }
    const ir_node *size = ir_cast(g, nn_with_scalar(g, IR_ADD, a->extent, bias), WEIR_I64);
    a->to = onnx_dim_from(r->node, onnx_integer(r->node, size), "the resized shape");
}

static void read_sizes(const resizer *r, resized_axis *axes, size_t count, int policy)
{
    ir_graph *g = r->graph;
    const expr *sizes[WEIR_MAX_RANK];
    if (!onnx_has_count(r->node, (size_t)onnx_shape_operand(r->node, 3, "sizes", sizes), "sizes",
                        count))
        return;
    const ir_node *common = NULL;
    for (size_t i = 0; i < count; i++) {
        resized_axis *a = &axes[i];
        const expr *ratio = expr_is(a->from, 0) ? a->from : expr_div(g->exprs, sizes[i], a->from);
        bool is_multiple =
            expr_is_constant(ratio) && expr_mul(g->exprs, ratio, a->from) == sizes[i];
        a->to = sizes[i];
        a->extent = as_f32(g, a->to);
        a->scale =
            is_multiple ? as_f32(g, ratio) : ir_binary(g, IR_DIV, a->extent, as_f32(g, a->from));
        common = common ? ir_binary(g, policy == NOT_LARGER ? IR_MIN : IR_MAX, common, a->scale)
                        : a->scale;
    }
    for (size_t i = 0; i < count && policy != STRETCH; i++)
        set_scale(r, &axes[i], common, 0.5);
}

/* Exporters pass an empty tensor for an input that they mean to leave out. */
static const ir_node *list_input(onnx_node *node, int index, const char *what, size_t count)
{
    const ir_node *list = onnx_input(node, index);
    if (!list || expr_is(ir_element_count(node->graph, list), 0))
        return NULL;
    const expr *size = ir_size(node->graph, (int64_t)count);
    return onnx_with_dims(node, list, what, 1, &size);
}

static const ir_node *read_scales(onnx_node *node, size_t count)
{
    const onnx_attribute *listed = onnx_attr(node, "scales", ONNX_FLOATS);
    if (!listed)
        return list_input(node, has_options(node) ? 2 : 1, "\"scales\"", count);
    int64_t size = (int64_t)listed->floats.count;
    onnx_has_count(node, listed->floats.count, "scales", count);
    return ir_const(node->graph, WEIR_F32, 1, &size, listed->floats.items);
}

static size_t read_axes(const resizer *r, const ir_node *x, resized_axis *out_axes)
{
    onnx_node *node = r->node;
    ir_graph *g = r->graph;
    onnx_ints listed = onnx_attr_ints(node, "axes");
    int policy =
        onnx_attr_choice(node, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    size_t count = listed.given ? listed.count : (size_t)x->rank;
    int axes[WEIR_MAX_RANK];
    if (!onnx_listed_axes(node, listed, count, x->rank, axes))
        return 0;
    const ir_node *scales = read_scales(node, count);
    const ir_node *crop = r->transform == CROP ? list_input(node, 1, "\"roi\"", 2 * count) : NULL;
    for (size_t i = 0; i < count; i++) {
        out_axes[i] = (resized_axis){.axis = axes[i], .from = x->dims[axes[i]]};
        if (crop) {
            out_axes[i].crop_start = entry(g, crop, i);
            out_axes[i].crop_end = entry(g, crop, count + i);
        }
        if (scales)
            set_scale(r, &out_axes[i], entry(g, scales, i), 0);
    }
    if (!scales == !list_input(node, 3, "\"sizes\"", count))
        onnx_invalid(node, "just one of \"scales\" and \"sizes\" must be given");
    if (!scales)
        read_sizes(r, out_axes, count, policy);
    return ir_failed(g) ? 0 : count;
}

static void import_resize(onnx_node *node)
{
    ir_graph *g = node->graph;
    resizer r = {node, g, .transform = ASYMMETRIC, .rounding = TOWARD_COARSER};
    r.mode = onnx_attr_choice(node, "mode", "nearest linear cubic bilinear");
    r.mode = r.mode > CUBIC ? LINEAR : r.mode;
    if (has_options(node)) {
        r.transform =
            onnx_attr_choice(node, "coordinate_transformation_mode",
                             "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
                             "asymmetric tf_half_pixel_for_nn tf_crop_and_resize");
        r.rounding = onnx_attr_choice(node, "nearest_mode",
                                      "round_prefer_floor round_prefer_ceil floor ceil");
        r.antialias = onnx_attr_flag(node, "antialias", false);
        r.exclude_outside = onnx_attr_flag(node, "exclude_outside", false);
        r.cubic_coefficient = onnx_attr_float(node, "cubic_coeff_a", -0.75f);
        r.outside_value = onnx_attr_float(node, "extrapolation_value", 0);
    }
    const ir_node *x = onnx_input(node, 0), *y = x;
    bool rounds = r.mode != NEAREST && !dtype_is_float(x->dtype);
    if (r.mode != NEAREST)
        y = rounds ? ir_cast(g, x, WEIR_F64) : nn_widen(g, x);

    /* The last axis has the slowest gather, so it goes after the others shrink or before they grow.
     */
    resized_axis axes[WEIR_MAX_RANK];
    size_t count = read_axes(&r, x, axes);
    for (size_t i = 0; i < count && !ir_failed(g); i++)
        y = is_known_to_shrink(&r, &axes[i]) ? resize_axis(&r, y, &axes[i]) : y;
    for (size_t i = count; i-- > 0 && !ir_failed(g);)
        y = is_known_to_shrink(&r, &axes[i]) ? y : resize_axis(&r, y, &axes[i]);
    onnx_output(node, 0, ir_cast(g, rounds ? ir_unary(g, IR_ROUND, y) : y, x->dtype));
}

/* clang-format off */
const onnx_op onnx_resize_ops[] = {
    /* name    since  inputs */
    {"Resize",   10, {2, 2}, .import = import_resize},
    {"Resize",   11, {1, 4}, .import = import_resize},
    {"Upsample", 7,  {1, 2}, .import = import_resize},
    {0},
};
/* clang-format on */
