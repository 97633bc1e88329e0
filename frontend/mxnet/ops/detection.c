/* Operators on boxes, which lie along the last axis as two corners, or as a centre and a size. */
#include "frontend/mxnet/node.h"
#include "ir/nn_sample.h"
#include "ir/nn_select.h"

#include <math.h>

enum { CORNERS, CENTRED };

/* Two halves of the last axis, each (x, y). */
typedef struct box {
    const ir_node *first, *second;
} box;

static const ir_node *columns(ir_graph *g, const ir_node *x, int64_t start, int64_t count)
{
    const expr *first = ir_size(g, start);
    return nn_slice_axis(g, x, x->rank - 1, first, ir_size(g, count), 1);
}

static box split_box(ir_graph *g, const ir_node *x, int64_t start)
{
    const ir_node *first = columns(g, x, start, 2);
    return (box){first, columns(g, x, start + 2, 2)};
}

static const ir_node *join_box(ir_graph *g, box b)
{
    return ir_failed(g)
               ? b.first
               : ir_concat(g, (const ir_node *[]){b.first, b.second}, 2, b.first->rank - 1);
}

static box converted(ir_graph *g, box b, int from, int to)
{
    if (from == to)
        return b;
    if (to == CENTRED) {
        const ir_node *centre =
            nn_with_scalar(g, IR_MUL, ir_binary(g, IR_ADD, b.first, b.second), 0.5);
        return (box){centre, ir_binary(g, IR_SUB, b.second, b.first)};
    }
    const ir_node *half = nn_with_scalar(g, IR_MUL, b.second, 0.5);
    const ir_node *low = ir_binary(g, IR_SUB, b.first, half);
    return (box){low, ir_binary(g, IR_ADD, b.first, half)};
}

static int format_of(mx_node *node, const char *name, int otherwise)
{
    return mx_attr_choice(node, name, "corner center", otherwise);
}

static const ir_node *as_boxes(mx_node *node, const ir_node *x, const char *what, int low, int high)
{
    if (mx_has_rank(node, x, what, low, high))
        ir_require(node->graph, IR_EQUAL, x->dims[x->rank - 1], ir_size(node->graph, 4),
                   "each of %s has {a} coordinates, but must have {b}", what);
    return x;
}

static const ir_node *vector_of(ir_graph *g, const double *values, int64_t count, weir_dtype dtype)
{
    return ir_cast(g, ir_const(g, WEIR_F64, 1, &count, values), dtype);
}

/* Whole rows of [batch, n, width], at places of [batch, count]. */
static const ir_node *take_rows(ir_graph *g, const ir_node *x, const ir_node *places)
{
    if (ir_failed(g))
        return x;
    const expr *dims[] = {x->dims[0], places->dims[1], x->dims[2]};
    return ir_gather(g, x, ir_broadcast(g, nn_unsqueeze(g, places, 1u << 2), 3, dims), 1);
}

/* ---- Anchors ------------------------------------------------------------------------------ */

/* Each pixel has every size at the first ratio, and then the first size at every other ratio. */
static const ir_node *multibox_prior(mx_node *node, const ir_node *x)
{
    static const double one[] = {1}, halves[] = {0.5, 0.5}, unset[] = {-1, -1};
    ir_graph *g = node->graph;
    mx_floats sizes = mx_attr_floats(node, "sizes"), ratios = mx_attr_floats(node, "ratios");
    mx_floats steps = mx_attr_floats(node, "steps"), offsets = mx_attr_floats(node, "offsets");
    sizes = sizes.count ? sizes : (mx_floats){one, 1};
    ratios = ratios.count ? ratios : (mx_floats){one, 1};
    steps = steps.count ? steps : (mx_floats){unset, 2};
    offsets = offsets.count ? offsets : (mx_floats){halves, 2};
    if (!mx_has_count(node, steps.count, "steps", 2) ||
        !mx_has_count(node, offsets.count, "offsets", 2) ||
        !mx_has_rank(node, x, "the input", 4, 4))
        return x;

    size_t count = sizes.count + ratios.count - 1;
    double *extents = ARENA_ARRAY(node->arena, double, count);
    const ir_node *corners[4];
    for (int i = 0; i < 2; i++) { /* down, then across */
        for (size_t k = 0; k < count; k++) {
            double ratio = sqrt(ratios.items[k < sizes.count ? 0 : k - sizes.count + 1]);
            extents[k] = sizes.items[k < sizes.count ? k : 0] * (i ? ratio : 1 / ratio) / 2;
        }
        const ir_node *half = vector_of(g, extents, (int64_t)count, x->dtype);
        const ir_node *length = nn_size_value(g, x->dtype, x->dims[2 + i]);
        if (i)
            half = nn_binary(g, IR_DIV,
                             nn_binary(g, IR_MUL, half, nn_size_value(g, x->dtype, x->dims[2])),
                             length);
        const ir_node *centre = nn_with_scalar(
            g, IR_ADD, nn_positions(g, x->dtype, x->dims[2 + i], i, 3), offsets.items[i]);
        centre = steps.items[0] > 0 && steps.items[1] > 0
                     ? nn_with_scalar(g, IR_MUL, centre, steps.items[i])
                     : nn_binary(g, IR_DIV, centre, length);
        corners[1 - i] = nn_unsqueeze(g, nn_binary(g, IR_SUB, centre, half), 1u << 3);
        corners[3 - i] = nn_unsqueeze(g, nn_binary(g, IR_ADD, centre, half), 1u << 3);
    }
    nn_broadcast_together(g, corners, 4);
    const ir_node *y = nn_unsqueeze(g, nn_merge_axes(g, ir_concat(g, corners, 4, 3), 0, 3), 1);
    return mx_attr_flag(node, "clip", false) ? nn_clamp(g, y, 0, 1) : y;
}

/* The corners of anchors of [1, n, 4], moved and grown by deltas of [batch, n, 4]. */
static const ir_node *decode(mx_node *node, const ir_node *deltas, const ir_node *anchors,
                             int format, const double *scales, double most_growth)
{
    ir_graph *g = node->graph;
    if (ir_failed(g))
        return deltas;
    const expr *dims[] = {ir_size(g, 1), deltas->dims[1], deltas->dims[2]};
    box anchor = converted(g, split_box(g, mx_with_dims(node, anchors, "the anchors", 3, dims), 0),
                           format, CENTRED);
    box delta =
        split_box(g, nn_binary(g, IR_MUL, deltas, vector_of(g, scales, 4, deltas->dtype)), 0);
    if (most_growth > 0)
        delta.second = nn_with_scalar(g, IR_MIN, delta.second, most_growth);
    box moved = {.first = nn_binary(g, IR_ADD, nn_binary(g, IR_MUL, delta.first, anchor.second),
                                    anchor.first)};
    moved.second = nn_binary(g, IR_MUL, ir_unary(g, IR_EXP, delta.second), anchor.second);
    return join_box(g, converted(g, moved, CENTRED, CORNERS));
}

static const ir_node *box_decode(mx_node *node, const ir_node *x)
{
    static const char *const names[] = {"std0", "std1", "std2", "std3"};
    double scales[4];
    for (int i = 0; i < 4; i++)
        scales[i] = mx_attr_float(node, names[i], 1);
    int format = format_of(node, "format", CENTRED);
    double most_growth = mx_attr_float(node, "clip", -1);
    return decode(node, as_boxes(node, x, "the deltas", 3, 3), node->inputs[1], format, scales,
                  most_growth);
}

/* ---- Overlaps ----------------------------------------------------------------------------- */

static const ir_node *area(ir_graph *g, const ir_node *low, const ir_node *high)
{
    const ir_node *sides = nn_relu(g, nn_binary(g, IR_SUB, high, low));
    return ir_failed(g) ? sides : ir_reduce(g, sides, IR_MUL, 1u << (sides->rank - 1));
}

/* Of each box of one input with each of the other. */
static const ir_node *box_iou(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int format = format_of(node, "format", CORNERS);
    const ir_node *other = as_boxes(node, node->inputs[1], "the second boxes", 2, WEIR_MAX_RANK);
    x = nn_unsqueeze(g, as_boxes(node, x, "the first boxes", 2, WEIR_MAX_RANK),
                     nn_axis_range(x->rank - 1, x->rank + other->rank - 2));
    box a = converted(g, split_box(g, x, 0), format, CORNERS);
    box b = converted(g, split_box(g, other, 0), format, CORNERS);
    const ir_node *low = nn_binary(g, IR_MAX, a.first, b.first);
    const ir_node *shared = area(g, low, nn_binary(g, IR_MIN, a.second, b.second));
    const ir_node *total = area(g, a.first, a.second);
    total = ir_binary(g, IR_SUB, nn_binary(g, IR_ADD, total, area(g, b.first, b.second)), shared);
    const ir_node *ratio = ir_binary(g, IR_DIV, shared, total);
    return ir_select(g, nn_with_scalar(g, IR_LE, shared, 0), shared, ratio);
}

/* For [batch, n, ...] of each, the [batch, n] places of the boxes kept, and then -1s. */
static const ir_node *survivors(ir_graph *g, const ir_node *corners, const ir_node *scores,
                                const ir_node *classes, float most_overlap)
{
    nn_boxes problem = {corners, .scores = nn_move_axis(g, scores, 2, 1)};
    problem.groups = classes ? nn_squeeze(g, classes, 1u << 2) : NULL;
    problem.most_overlap = ir_scalar(g, WEIR_F32, most_overlap);
    problem.least_score = ir_scalar(g, WEIR_F32, -INFINITY);
    return nn_squeeze(g, nn_rank_boxes(g, &problem), 1u << 1);
}

/* MXNet converts only a box whose first coordinate is not negative, to leave the padding alone. */
static const ir_node *reformatted(ir_graph *g, const ir_node *rows, int64_t start, int from, int to)
{
    if (from == to || ir_failed(g))
        return rows;
    const ir_node *pieces[3] = {columns(g, rows, 0, start),
                                join_box(g, converted(g, split_box(g, rows, start), from, to))};
    const expr *end = ir_size(g, start + 4);
    pieces[2] = nn_slice_axis(g, rows, 2, end, expr_sub(g->exprs, rows->dims[2], end), 1);
    const ir_node *stays = nn_with_scalar(g, IR_LT, columns(g, rows, start, 1), 0);
    return nn_select(g, stays, rows, ir_concat(g, pieces, 3, 2));
}

/* The rows that are kept, best first, and then rows of -1. */
static const ir_node *box_nms(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    int64_t start = mx_attr_entry(node, "coord_start", 1, 0, 0, 2);
    int64_t score_at = mx_attr_entry(node, "score_index", 1, 0, 0, 1);
    int64_t class_at = mx_attr_entry(node, "id_index", 1, 0, INT32_MIN, -1);
    int64_t most = mx_attr_int(node, "topk", -1);
    int from = format_of(node, "in_format", CORNERS), to = format_of(node, "out_format", CORNERS);
    double background = mx_attr_float(node, "background_id", -1);
    double least_score = mx_attr_float(node, "valid_thresh", 0);
    double most_overlap = mx_attr_float(node, "overlap_thresh", 0.5);
    bool by_class = !mx_attr_flag(node, "force_suppress", false) && class_at >= 0;
    if (!mx_has_rank(node, x, "the input", 2, WEIR_MAX_RANK) || most == 0)
        return x;
    ir_require(g, IR_AT_MOST, ir_size(g, max_i64(start + 4, max_i64(score_at, class_at) + 1)),
               x->dims[x->rank - 1], "a row must have at least {a} entries, but has {b}");
    const ir_node *rows = nn_merge_axes(g, x, 0, x->rank - 2),
                  *scores = columns(g, rows, score_at, 1);
    const ir_node *is_valid = nn_scalar_with(g, IR_LT, least_score, scores);
    if (class_at >= 0) {
        const ir_node *is_background =
            nn_with_scalar(g, IR_EQ, columns(g, rows, class_at, 1), background);
        is_valid = ir_binary(g, IR_AND, is_valid, nn_not(g, is_background));
    }
    scores = nn_select(g, is_valid, scores, ir_scalar(g, x->dtype, -INFINITY));
    if (ir_failed(g))
        return x;

    const expr *count = rows->dims[1],
               *entering = most < 0 ? count : expr_min(g->exprs, count, ir_size(g, most));
    if (entering != count) {
        const ir_node *best = nn_top_k(g, nn_squeeze(g, scores, 1u << 2), 1, entering, true);
        rows = take_rows(g, rows, best);
        scores = take_rows(g, scores, best);
    }
    const ir_node *corners = join_box(g, converted(g, split_box(g, rows, start), from, CORNERS));
    const ir_node *classes = by_class ? ir_cast(g, columns(g, rows, class_at, 1), WEIR_I32) : NULL;
    const ir_node *places = survivors(g, corners, scores, classes, (float)most_overlap);
    const ir_node *blank = ir_scalar(g, x->dtype, -1);
    const ir_node *y = reformatted(g, take_rows(g, rows, places), start, from, to);
    y = nn_select(g, nn_unsqueeze(g, nn_with_scalar(g, IR_LT, places, 0), 1u << 2), blank, y);
    const expr *rest = expr_max(g->exprs, expr_sub(g->exprs, count, entering), ir_size(g, 0));
    return ir_reshape(g, nn_pad_axis(g, y, 1, blank, ir_size(g, 0), rest), x->rank, x->dims);
}

/* [batch, n, (class, score, corners)] for each anchor's best class, the background aside. */
static const ir_node *best_detections(mx_node *node, const ir_node *x)
{
    static const double usual_scales[] = {0.1, 0.1, 0.2, 0.2};
    ir_graph *g = node->graph;
    mx_floats scales = mx_attr_floats(node, "variances");
    mx_attr_choice(node, "background_id", "0", 0);
    if (!mx_has_count(node, scales.count, "variances", scales.count ? 4 : 0) ||
        !mx_has_rank(node, x, "the probabilities", 3, 3) ||
        !mx_has_rank(node, node->inputs[1], "the deltas", 2, 2))
        return x;
    const expr *dims[] = {x->dims[0], x->dims[2], ir_size(g, 4)}, *one = ir_size(g, 1);
    ir_require(g, IR_AT_MOST, ir_size(g, 2), x->dims[1],
               "there must be a class besides the background");
    ir_require(g, IR_EQUAL, node->inputs[1]->dims[0], dims[0], "the batches of {a} and {b} differ");
    const ir_node *objects = nn_slice_axis(g, x, 1, one, expr_offset(g->exprs, x->dims[1], -1), 1),
                  *pieces[3];
    pieces[0] =
        nn_unsqueeze(g, ir_cast(g, ir_argreduce(g, objects, IR_MAX, 1, false), x->dtype), 1u << 2);
    pieces[1] = nn_unsqueeze(g, ir_reduce(g, objects, IR_MAX, 1u << 1), 1u << 2);
    pieces[2] = decode(node, ir_reshape(g, node->inputs[1], 3, dims), node->inputs[2], CORNERS,
                       scales.count ? scales.items : usual_scales, 0);
    if (mx_attr_flag(node, "clip", true))
        pieces[2] = nn_clamp(g, pieces[2], 0, 1);
    return ir_concat(g, pieces, 3, 2);
}

/* Gives the class -1 to each of the sorted rows that has no score or is suppressed. */
static const ir_node *mark_suppressed(ir_graph *g, const ir_node *rows, const ir_node *competes,
                                      bool by_class, double least_overlap)
{
    const ir_node *classes = columns(g, rows, 0, 1), *scores = columns(g, rows, 1, 1);
    scores = nn_select(g, competes, scores, ir_scalar(g, rows->dtype, -INFINITY));
    const ir_node *places = survivors(g, columns(g, rows, 2, 4), scores, by_class ? classes : NULL,
                                      nextafterf((float)least_overlap, 0));
    const ir_node *is_place = ir_cast(g, nn_scalar_with(g, IR_LE, 0, places), WEIR_I32);
    const ir_node *is_kept =
        ir_scatter(g, ir_full_like(g, is_place, 0), places, is_place, 1, IR_MAX);
    is_kept = nn_unsqueeze(g, ir_cast(g, is_kept, WEIR_BOOL), 1u << 2);
    const ir_node *pieces[2] = {nn_select(g, is_kept, classes, ir_scalar(g, rows->dtype, -1))};
    pieces[1] = columns(g, rows, 1, 5);
    return ir_concat(g, pieces, 2, 2);
}

/* The detections that pass "threshold" come first, and then rows of -1. As in MXNet, only the first
 * "nms_topk" rows are sorted, and the others stay in the anchors' order. */
static const ir_node *multibox_detection(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    double least_overlap = mx_attr_float(node, "nms_threshold", 0.5);
    bool by_class = !mx_attr_flag(node, "force_suppress", false);
    int64_t most = mx_attr_int(node, "nms_topk", -1);
    const ir_node *all = best_detections(node, x), *scores = columns(g, all, 1, 1);
    const ir_node *is_valid =
        nn_scalar_with(g, IR_LE, mx_attr_float(node, "threshold", 0.01), scores);
    const ir_node *order =
        nn_argsort(g, nn_squeeze(g, ir_cast(g, is_valid, WEIR_I32), 1u << 2), 1, true);
    const ir_node *competes = is_valid = take_rows(g, is_valid, order);
    if (ir_failed(g))
        return x;
    bool suppresses = least_overlap > 0 && least_overlap <= 1;
    if (suppresses) {
        const ir_node *sorted = nn_argsort(g, nn_squeeze(g, scores, 1u << 2), 1, true);
        const ir_node *place = nn_positions(g, WEIR_I64, x->dims[2], 1, 2);
        const ir_node *is_early = nn_with_scalar(g, IR_LT, place, most > 0 ? (double)most : 0x1p53);
        order = nn_select(g, is_early, sorted, order);
        competes = nn_binary(g, IR_AND, is_valid, nn_unsqueeze(g, is_early, 1u << 2));
    }
    const ir_node *rows = take_rows(g, all, order);
    if (suppresses)
        rows = mark_suppressed(g, rows, competes, by_class, least_overlap);
    return nn_select(g, is_valid, rows, ir_scalar(g, x->dtype, -1));
}

/* clang-format off */
const mx_op mx_detection_ops[] = {
    {"_contrib_box_decode",        {2, 2}, box_decode, .flags = MX_WIDENS},
    {"_contrib_box_iou",           {2, 2}, box_iou, .flags = MX_WIDENS},
    {"_contrib_box_nms _contrib_box_non_maximum_suppression",
                                   {1, 1}, box_nms, MX_WIDENS, .output_names = "output0"},
    {"_contrib_MultiBoxDetection MultiBoxDetection", {3, 3}, multibox_detection, .flags = MX_WIDENS},
    {"_contrib_MultiBoxPrior MultiBoxPrior",         {1, 1}, multibox_prior, .flags = MX_WIDENS},
    {0},
};
/* clang-format on */
