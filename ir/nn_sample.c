/* Composites that read a tensor at computed coordinates. */
#include "ir/nn_sample.h"

#include <math.h>

const ir_node *nn_positions(ir_graph *g, weir_dtype dtype, const expr *size, int axis, int rank)
{
    const ir_node *positions = ir_cast(g, ir_iota(g, size), dtype);
    return nn_unsqueeze(g, positions, nn_axis_range(0, rank) & ~(1u << axis));
}

const ir_node *nn_clamped_index(ir_graph *g, const ir_node *at, const expr *size)
{
    const ir_node *last = nn_size_value(g, WEIR_I64, expr_offset(g->exprs, size, -1));
    return nn_binary(g, IR_MIN, nn_relu(g, ir_cast(g, at, WEIR_I64)), last);
}

const ir_node *nn_filter_weight(ir_graph *g, const ir_node *offset, bool cubic, double a)
{
    const ir_node *d = ir_unary(g, IR_ABS, offset);
    if (!cubic)
        return nn_relu(g, nn_scalar_with(g, IR_SUB, 1, d));
    const ir_node *slope = nn_with_scalar(g, IR_SUB, nn_with_scalar(g, IR_MUL, d, a + 2), a + 3);
    const ir_node *near =
        nn_with_scalar(g, IR_ADD, ir_binary(g, IR_MUL, slope, nn_power(g, d, 2)), 1);
    const ir_node *fade = nn_power(g, nn_relu(g, nn_scalar_with(g, IR_SUB, 2, d)), 2);
    const ir_node *dip = nn_with_scalar(g, IR_MUL, nn_with_scalar(g, IR_SUB, d, 1), a);
    return ir_select(g, nn_with_scalar(g, IR_LE, d, 1), near, ir_binary(g, IR_MUL, dip, fade));
}

const ir_node *nn_pad_from_self(ir_graph *g, const ir_node *x, int axis, nn_fold mode,
                                const expr *low, const expr *high)
{
    expr_pool *p = g->exprs;
    if (ir_failed(g) || (expr_is(low, 0) && expr_is(high, 0)))
        return x;
    const expr *size = x->dims[axis], *last = expr_offset(p, size, -1);
    const ir_node *places = ir_iota(g, expr_add(p, expr_add(p, size, low), high));
    places = nn_binary(g, IR_SUB, places, nn_size_value(g, WEIR_I64, low));
    if (mode == NN_EDGE) {
        places = nn_binary(g, IR_MIN, nn_relu(g, places), nn_size_value(g, WEIR_I64, last));
    } else if (mode == NN_WRAP) { /* a negative remainder counts from the end */
        places = nn_binary(g, IR_REM, places, nn_size_value(g, WEIR_I64, size));
    } else {
        const ir_node *period = nn_size_value(g, WEIR_I64, expr_scale(p, last, 2));
        places = nn_binary(g, IR_REM, ir_unary(g, IR_ABS, places), period);
        places = ir_binary(g, IR_MIN, places, nn_binary(g, IR_SUB, period, places));
    }
    return nn_take(g, x, places, axis);
}

/* ---- Grids -------------------------------------------------------------------------------- */

typedef struct grid_sampler {
    ir_graph *graph;
    nn_sampling how;
    const ir_node *image;                       /* with its own dims */
    const ir_node *pixels;                      /* [batch, channels, pixels] */
    const ir_node *coordinates[IR_MAX_SPATIAL]; /* each [batch, 1, points], in pixels */
} grid_sampler;

/* From [-1, 1] to pixels. */
static const ir_node *unnormalized(const grid_sampler *s, const ir_node *at, const expr *size)
{
    ir_graph *g = s->graph;
    const ir_node *span =
        nn_size_value(g, at->dtype, expr_offset(g->exprs, size, -s->how.align_corners));
    at = nn_binary(g, IR_MUL, nn_with_scalar(g, IR_ADD, at, 1), span);
    return nn_with_scalar(g, IR_MUL, s->how.align_corners ? at : nn_with_scalar(g, IR_SUB, at, 1),
                          0.5);
}

/* Mirrors a whole coordinate about the image's edges, or about the centres of its edge pixels. */
static const ir_node *reflected(const grid_sampler *s, const ir_node *at, const expr *size)
{
    ir_graph *g = s->graph;
    double margin = s->how.align_corners ? 0 : 0.5;
    const expr *span =
        expr_max(g->exprs, expr_offset(g->exprs, size, -s->how.align_corners), ir_size(g, 1));
    const ir_node *period = nn_size_value(g, at->dtype, expr_scale(g->exprs, span, 2));
    at = nn_binary(g, IR_REM, ir_unary(g, IR_ABS, nn_with_scalar(g, IR_ADD, at, margin)), period);
    return nn_with_scalar(g, IR_SUB, ir_binary(g, IR_MIN, at, nn_binary(g, IR_SUB, period, at)),
                          margin);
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
    const ir_node *base = ir_unary(g, s->how.mode == NN_NEAREST ? IR_ROUND : IR_FLOOR, at);
    place = nn_binary(g, IR_MUL, place, nn_size_value(g, WEIR_I64, size));
    int reach = s->how.mode == NN_CUBIC ? 2 : s->how.mode == NN_LINEAR;
    for (int offset = reach ? 1 - reach : 0; offset <= reach; offset++) {
        const ir_node *tap = nn_with_scalar(g, IR_ADD, base, offset);
        const ir_node *index = nn_clamped_index(
            g, s->how.padding == NN_REFLECTION ? reflected(s, tap, size) : tap, size);
        const ir_node *value = sample_from(s, axis + 1, nn_binary(g, IR_ADD, place, index));
        if (s->how.padding == NN_ZEROS)
            value =
                nn_select(g, ir_binary(g, IR_EQ, ir_cast(g, index, at->dtype), tap), value, zero);
        if (reach)
            value =
                nn_binary(g, IR_MUL, value,
                          nn_filter_weight(g, ir_binary(g, IR_SUB, tap, at), reach == 2, -0.75));
        sum = sum ? ir_binary(g, IR_ADD, sum, value) : value;
    }
    return sum;
}

const ir_node *nn_grid_sample(ir_graph *g, const ir_node *x, const ir_node *points, nn_sampling how)
{
    int count = x->rank - 2;
    grid_sampler s = {g, how, .image = x, .pixels = nn_merge_axes(g, x, 2, count)};
    points = nn_unsqueeze(g, points, 1u << 1);
    for (int i = 0; i < count; i++)
        s.coordinates[i] =
            unnormalized(&s, nn_pick(g, points, 3, ir_size(g, count - 1 - i)), x->dims[2 + i]);
    return sample_from(&s, 2, ir_integer(g, WEIR_I64, 0));
}

/* ---- Regions ------------------------------------------------------------------------------ */

/* Samples are laid out as [regions, rows, samples in a row, columns, samples in a column]. */
enum { SAMPLE_RANK = 5 };

/* The two neighbours of each sample along one axis. One that does not count has no weight. */
typedef struct region_axis {
    const ir_node *places[2], *weights[2];
    const ir_node *count; /* of samples in each of a region's bins */
    const ir_node *used;  /* whether a sample is among those */
} region_axis;

static const ir_node *region_edge(ir_graph *g, const nn_roi_bins *how, const ir_node *regions,
                                  int index)
{
    const ir_node *edge = nn_pick(g, regions, 1, ir_size(g, index));
    edge = nn_with_scalar(g, IR_MUL, edge, how->scale);
    return nn_unsqueeze(g, nn_with_scalar(g, IR_SUB, edge, how->centred ? 0.5 : 0),
                        nn_axis_range(1, SAMPLE_RANK));
}

/* Regions may take different numbers of samples, so every bin has room for the most. */
static const ir_node *sample_coordinates(ir_graph *g, const nn_roi_bins *how,
                                         const ir_node *regions, int axis, region_axis *out)
{
    int64_t ratio = how->samples, bins = how->counts[axis];
    const ir_node *start = region_edge(g, how, regions, 1 - axis);
    const ir_node *length = ir_binary(g, IR_SUB, region_edge(g, how, regions, 3 - axis), start);
    const ir_node *bin = nn_with_scalar(
        g, IR_DIV, how->centred ? length : nn_with_scalar(g, IR_MAX, length, 1), (double)bins);
    out->count = ratio > 0 ? ir_full_like(g, bin, (double)ratio) : nn_relu(g, nn_ceil(g, bin));
    const expr *room = ir_size(g, ratio);
    if (ratio <= 0) {
        const ir_node *most =
            ir_reduce(g, ir_cast(g, out->count, WEIR_I64), IR_MAX, nn_axis_range(0, SAMPLE_RANK));
        room = ir_bind(g, nn_with_scalar(g, IR_MAX, most, 1), 1, INT64_MAX);
    }
    const ir_node *which = nn_positions(g, bin->dtype, room, 2 + 2 * axis, SAMPLE_RANK);
    out->used = nn_binary(g, IR_LT, which, out->count);
    const ir_node *within = nn_binary(g, IR_MUL, nn_with_scalar(g, IR_ADD, which, 0.5), bin);
    within = nn_binary(g, IR_DIV, within, nn_with_scalar(g, IR_MAX, out->count, 1));
    const ir_node *before =
        nn_positions(g, bin->dtype, ir_size(g, bins), 1 + 2 * axis, SAMPLE_RANK);
    return nn_binary(g, IR_ADD, nn_binary(g, IR_ADD, start, nn_binary(g, IR_MUL, before, bin)),
                     within);
}

static region_axis region_samples(ir_graph *g, const nn_roi_bins *how, const ir_node *regions,
                                  int axis, const expr *size)
{
    region_axis result;
    const ir_node *at = sample_coordinates(g, how, regions, axis, &result);
    const ir_node *near = ir_binary(g, IR_AND, nn_scalar_with(g, IR_LE, -1, at),
                                    nn_binary(g, IR_LE, at, nn_size_value(g, at->dtype, size)));
    const ir_node *counts = nn_binary(g, IR_AND, near, result.used),
                  *zero = ir_scalar(g, at->dtype, 0);
    at = nn_binary(g, IR_MIN, nn_relu(g, at),
                   nn_size_value(g, at->dtype, expr_offset(g->exprs, size, -1)));
    for (int side = 0; side < 2; side++) {
        const ir_node *tap = nn_with_scalar(g, IR_ADD, ir_unary(g, IR_FLOOR, at), side);
        result.places[side] = nn_clamped_index(g, tap, size);
        result.weights[side] = nn_select(
            g, counts, nn_filter_weight(g, ir_binary(g, IR_SUB, tap, at), false, 0), zero);
    }
    return result;
}

const ir_node *nn_roi_align(ir_graph *g, const ir_node *x, const ir_node *regions,
                            const ir_node *images, const nn_roi_bins *bins)
{
    if (ir_failed(g))
        return x;
    ir_op combine = bins->combine;
    region_axis rows = region_samples(g, bins, regions, 0, x->dims[2]);
    region_axis columns = region_samples(g, bins, regions, 1, x->dims[3]);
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
