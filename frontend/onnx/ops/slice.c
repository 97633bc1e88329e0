/* Operators that cut or extend axes. */
#include "frontend/onnx/node.h"

#include "ir/nn_sample.h"
#include "runtime/format.h"

/* Exporters write "to the end" as some number at least this large. */
#define FAR INT64_C(1000000000)

/* ---- Slice and Split ---------------------------------------------------------------------- */

/* A start or end, counted from the start of an axis of `size`. It may still lie outside. */
static const expr *position(onnx_node *node, const expr *given, const expr *size)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    if (expr_is_constant(given) && (given->value >= FAR || given->value <= -FAR)) {
        bool is_high = given->value > 0;
        int64_t reach = is_high ? given->value : -(given->value + 1);
        if (reach >= FORMAT_MAX_SIZE)
            return is_high ? size : ir_size(g, -1);
        if (!expr_is_constant(size)) {
            import_assume(node->job, IR_AT_MOST, size, ir_size(g, reach),
                          "an axis of {a} elements is too long for a slice that ends at {b}");
            return is_high ? size : ir_size(g, -1);
        }
    }
    if (given->low == INT64_MIN && given->high == INT64_MAX) { /* sums with it could overflow */
        given = expr_min(p, given, ir_size(g, FORMAT_MAX_SIZE));
        given = expr_max(p, given, ir_size(g, -FORMAT_MAX_SIZE - 1));
    }
    return expr_if_negative(p, given, expr_add(p, given, size), given);
}

typedef struct small_run {
    ir_graph *graph;
    map sizes; /* for expr_evaluate */
    bool depends_on_data;
} small_run;

static void take_small_size(void *context, const expr *symbol)
{
    small_run *run = context;
    arena *a = run->graph->arena;
    int64_t size = clamp_i64(2, symbol->low, symbol->high);
    map_put_pointer(a, &run->sizes, symbol, ARENA_COPY(a, int64_t, &size, 1));
    run->depends_on_data |= ir_symbol_definition(run->graph, symbol) != NULL;
}

/* Cutting a table, such as one of positions, to the length of an input. That is assumed to fit,
 * since clamping would leave a dim that nothing else in the model has. The counter of a loop of
 * known length is no such input. Nor is an end that even small inputs put past the table, or one
 * that comes from data, which no other compile would know any better. */
static bool cuts_table(ir_graph *g, const ir_node *x, int axis, const expr *end)
{
    if (!x->constant || x->dims[axis]->value <= 1 || expr_is_constant(end) || end->low < 0 ||
        (g->region && end->high < INT32_MAX))
        return false;
    small_run run = {.graph = g};
    int64_t small_end;
    expr_visit_symbols(g->arena, end, take_small_size, &run);
    return !run.depends_on_data && expr_evaluate(end, &run.sizes, &small_end) &&
           small_end <= x->dims[axis]->value;
}

static const ir_node *slice_axis(onnx_node *node, const ir_node *x, int axis, const expr *first,
                                 const expr *last, int64_t step, bool is_table)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const expr *size = x->dims[axis], *zero = ir_size(g, 0), *distance;
    const expr *start = expr_max(p, position(node, first, size), zero),
               *end = position(node, last, size);
    step = clamp_i64(step, -FORMAT_MAX_SIZE, FORMAT_MAX_SIZE);
    if (step < 0) {
        start = expr_min(p, start, expr_offset(p, size, -1));
        distance = expr_sub(p, start, expr_max(p, end, ir_size(g, -1)));
    } else if (is_table) {
        import_assume(node->job, IR_AT_MOST, end, size,
                      "cannot take {a} entries from a table of {b}");
        distance = expr_sub(p, end, start);
    } else {
        distance = expr_sub(p, expr_min(p, end, size), start);
    }
    const expr *stride = ir_size(g, step < 0 ? -step : step);
    const expr *count = expr_ceil_div(p, expr_max(p, distance, zero), stride);
    return nn_slice_axis(g, x, axis, count == zero ? zero : start, count,
                         count->high > 1 ? step : 1);
}

static void import_slice(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *y = x;
    onnx_ints listed = onnx_fixed_operand(node, 3, "axes");
    onnx_ints steps = onnx_fixed_operand(node, 4, "steps");
    onnx_exprs starts = onnx_sizes_operand(node, 1, "starts");
    onnx_exprs ends = onnx_sizes_operand(node, 2, "ends");
    if (!starts.given)
        onnx_invalid(node, "\"starts\" is missing");
    if (steps.given)
        onnx_has_count(node, steps.count, "steps", starts.count);
    onnx_has_count(node, ends.count, "ends", starts.count);
    int axes[WEIR_MAX_RANK];
    onnx_listed_axes(node, listed, starts.count, x->rank, axes);
    for (size_t i = 0; i < starts.count && !ir_failed(g); i++) {
        int64_t step = steps.given ? steps.items[i] : 1;
        bool is_table = cuts_table(g, x, axes[i], ends.items[i]);
        y = step ? slice_axis(node, y, axes[i], starts.items[i], ends.items[i], step, is_table)
                 : onnx_invalid(node, "a step is 0");
    }
    onnx_output(node, 0, y);
}

static void import_split(onnx_node *node)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const ir_node *x = onnx_input(node, 0);
    int axis = onnx_attr_axis(node, 0, x->rank), count = node->output_count;
    onnx_exprs sizes = onnx_sizes_operand(node, 1, "split");
    if (count == 0 || onnx_attr_int(node, "num_outputs", count) != count)
        onnx_invalid(node, "\"num_outputs\" must be the number of outputs, which is %d", count);
    if (sizes.count)
        onnx_has_count(node, sizes.count, "split", (size_t)count);
    if (ir_failed(g))
        return;

    const expr *whole = x->dims[axis], *start = ir_size(g, 0);
    const expr *share = expr_ceil_div(p, whole, ir_size(g, count));
    const expr **parts = ARENA_ARRAY(node->arena, const expr *, (size_t)count), *total = start;
    for (int i = 0; i < count; i++) {
        bool is_short = node->opset >= 18 && i == count - 1;
        parts[i] = sizes.count ? sizes.items[i] : is_short ? expr_sub(p, whole, total) : share;
        parts[i] = onnx_dim_from(node, parts[i], "split");
        total = expr_add(p, total, parts[i]);
    }
    ir_require(g, IR_EQUAL, total, whole, "the parts add up to {a}, but the axis has size {b}");
    for (int i = 0; i < count; i++) {
        onnx_output(node, i, nn_slice_axis(g, x, axis, start, parts[i], 1));
        start = expr_add(p, start, parts[i]);
    }
}

/* ---- Pad ---------------------------------------------------------------------------------- */

enum { CONSTANT }; /* the other modes are numbered as in nn_fold */

static const ir_node *crop_axis(onnx_node *node, const ir_node *x, int axis, const expr *low,
                                const expr *high)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    if (ir_failed(g))
        return x;
    const expr *zero = ir_size(g, 0), *start = expr_sub(p, zero, expr_min(p, low, zero));
    const expr *size = expr_add(p, expr_sub(p, x->dims[axis], start), expr_min(p, high, zero));
    return nn_slice_axis(g, x, axis, start, onnx_dim_from(node, size, "the padded shape"), 1);
}

/* Negative amounts crop. */
static const ir_node *pad_axis(onnx_node *node, const ir_node *x, int axis, int mode,
                               const ir_node *fill, const expr *low, const expr *high)
{
    ir_graph *g = node->graph;
    const expr *before = expr_max(g->exprs, low, ir_size(g, 0));
    const expr *after = expr_max(g->exprs, high, ir_size(g, 0));
    if (mode == CONSTANT)
        return crop_axis(node, nn_pad_axis(g, x, axis, fill, before, after), axis, low, high);
    return nn_pad_from_self(g, crop_axis(node, x, axis, low, high), axis, (nn_fold)mode, before,
                            after);
}

static void import_pad(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *fill = onnx_input(node, 2);
    int mode = onnx_attr_choice(node, "mode", "constant reflect edge wrap");
    if (fill && !expr_is(ir_element_count(g, fill), 0))
        fill = onnx_scalar_input(node, 2, "constant_value");
    else
        fill = ir_scalar(g, x->dtype, onnx_attr_float(node, "value", 0));
    onnx_ints listed = onnx_fixed_operand(node, 3, "axes");
    onnx_exprs pads = onnx_sizes_operand(node, 1, node->opset == 1 ? "paddings" : "pads");
    size_t count = listed.given ? listed.count : (size_t)x->rank;
    int axes[WEIR_MAX_RANK];
    if (!onnx_has_count(node, pads.count, "pads", 2 * count) ||
        !onnx_listed_axes(node, listed, count, x->rank, axes))
        return;
    for (size_t i = 0; i < count; i++)
        x = pad_axis(node, x, axes[i], mode, fill, pads.items[i], pads.items[count + i]);
    onnx_output(node, 0, x);
}

static void import_center_crop_pad(onnx_node *node)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const ir_node *x = onnx_input(node, 0), *fill = ir_scalar(g, x->dtype, 0);
    const expr *shape[WEIR_MAX_RANK], *zero = ir_size(g, 0), *two = ir_size(g, 2);
    int axes[WEIR_MAX_RANK], count = onnx_shape_operand(node, 1, "shape", shape);
    onnx_listed_axes(node, onnx_attr_ints(node, "axes"), (size_t)count, x->rank, axes);
    for (int i = 0; i < count && !ir_failed(g); i++) {
        const expr *size = x->dims[axes[i]],
                   *missing = expr_max(p, expr_sub(p, shape[i], size), zero);
        const expr *excess = expr_max(p, expr_sub(p, size, shape[i]), zero);
        const expr *low = expr_div(p, missing, two);
        x = nn_pad_axis(g, x, axes[i], fill, low, expr_ceil_div(p, missing, two));
        x = nn_slice_axis(g, x, axes[i], expr_div(p, excess, two), shape[i], 1);
    }
    onnx_output(node, 0, x);
}

/* clang-format off */
const onnx_op onnx_slice_ops[] = {
    /* name         since  inputs */
    {"CenterCropPad", 18, {2, 2}, .import = import_center_crop_pad},
    {"Pad",           1,  {1, 4}, .import = import_pad},
    {"Slice",         1,  {1, 5}, .import = import_slice},
    {"Split",         1,  {1, 2}, .import = import_split},
    {0},
};
/* clang-format on */
