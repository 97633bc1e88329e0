/* Operators on sequences and optionals. */
#include "frontend/onnx/loop.h"

/* ---- Sequences ---------------------------------------------------------------------------- */

static onnx_sequence *sequence_input(onnx_node *node, int index)
{
    onnx_value value = onnx_unwrap(node, node->values[index]);
    if (!value.sequence)
        onnx_invalid(node, "input %d is a tensor, but must be a sequence", index);
    return value.sequence ? value.sequence : sequence_empty(node, WEIR_F32);
}

static void sequence_output(onnx_node *node, int index, onnx_sequence *s)
{
    if (index < node->output_count)
        node->results[index].sequence = s;
}

static const expr *position_input(onnx_node *node, int index, const expr *otherwise)
{
    const ir_node *position = onnx_scalar_input(node, index, "position");
    return position ? onnx_integer(node, position) : otherwise;
}

static void import_empty(onnx_node *node)
{
    sequence_output(node, 0, sequence_empty(node, onnx_attr_dtype(node, "dtype", WEIR_F32)));
}

static void import_construct(onnx_node *node)
{
    if (onnx_has_inputs_from(node, 0))
        sequence_output(node, 0, sequence_of(node, node->inputs, (size_t)node->input_count));
}

static void import_length(onnx_node *node)
{
    onnx_output(node, 0, nn_size_value(node->graph, WEIR_I64, sequence_input(node, 0)->length));
}

static void import_at(onnx_node *node)
{
    onnx_sequence *s = sequence_input(node, 0);
    onnx_output(node, 0, sequence_at(node, s, position_input(node, 1, NULL)));
}

static void import_insert(onnx_node *node)
{
    onnx_sequence *s = sequence_input(node, 0);
    const expr *position = position_input(node, 2, s->length);
    sequence_output(node, 0, sequence_insert(node, s, position, onnx_input(node, 1)));
}

static void import_erase(onnx_node *node)
{
    onnx_sequence *s = sequence_input(node, 0);
    const expr *position = position_input(node, 1, ir_size(node->graph, -1));
    sequence_output(node, 0, sequence_erase(node, s, position));
}

static void import_concat(onnx_node *node)
{
    ir_graph *g = node->graph;
    onnx_sequence *s = sequence_input(node, 0);
    bool new_axis = onnx_attr_flag(node, "new_axis", false);
    ir_require(g, IR_AT_MOST, ir_size(g, 1), s->length, "the sequence is empty");
    int64_t given = onnx_attr_required(node, "axis", INT64_MIN, INT64_MAX);
    int axis = nn_axis(g, given, s->type.rank + new_axis);
    if (!ir_failed(g))
        onnx_output(node, 0,
                    new_axis ? nn_move_axis(g, sequence_stack(node, s), 0, axis)
                             : sequence_concat(node, s, axis));
}

/* ---- SplitToSequence ---------------------------------------------------------------------- */

static onnx_sequence *split_listed(onnx_node *node, const ir_node *x, int axis,
                                   const expr *const *sizes, size_t count)
{
    ir_graph *g = node->graph;
    onnx_sequence *s = sequence_empty(node, x->dtype);
    const expr **parts = ARENA_ARRAY(node->arena, const expr *, count);
    const expr *start = ir_size(g, 0), *total = start;
    for (size_t i = 0; i < count; i++) {
        parts[i] = onnx_dim_from(node, sizes[i], "split");
        total = expr_add(g->exprs, total, parts[i]);
    }
    ir_require(g, IR_EQUAL, total, x->dims[axis],
               "the parts add up to {a}, but the axis has size {b}");
    for (size_t i = 0; i < count; i++) {
        s = sequence_append(node, s, nn_slice_axis(g, x, axis, start, parts[i], 1));
        start = expr_add(g->exprs, start, parts[i]);
    }
    return s;
}

/* Into pieces of `size`, and a last one of what is left. */
static onnx_sequence *split_evenly(onnx_node *node, const ir_node *x, int axis, const expr *size)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    const expr *whole = x->dims[axis], *one = ir_size(g, 1);
    ir_require(g, IR_AT_MOST, one, size, "\"split\" is {b}, but must be positive");
    size = onnx_dim_from(node, expr_max(p, size, one), "split");
    const expr *count = expr_ceil_div(p, whole, size);
    if (expr_mul(p, count, size) == whole) {
        const ir_node *pieces = nn_reshape_axes(g, x, axis, 1, (const expr *[]){count, size}, 2);
        return sequence_unstack(node, nn_move_axis(g, pieces, axis, 0));
    }
    if (expr_is_constant(count) && count->value <= SEQUENCE_MOST_LISTED) {
        const expr **sizes = ARENA_ARRAY(node->arena, const expr *, (size_t)count->value);
        for (int64_t i = 0; i < count->value; i++)
            sizes[i] = i + 1 < count->value ? size : expr_sub(p, whole, expr_scale(p, size, i));
        return split_listed(node, x, axis, sizes, (size_t)count->value);
    }
    const ir_node *most = nn_size_value(g, WEIR_I64, size);
    const ir_node *starts = nn_binary(g, IR_MUL, ir_iota(g, count), most);
    const ir_node *left = nn_binary(g, IR_SUB, nn_size_value(g, WEIR_I64, whole), starts);
    return sequence_split(node, x, axis, nn_binary(g, IR_MIN, left, most));
}

static onnx_sequence *split_as_given(onnx_node *node, const ir_node *x, int axis)
{
    enum { MOST_BOUND = 16 };
    ir_graph *g = node->graph;
    const ir_node *sizes = ir_cast(g, onnx_input(node, 1), WEIR_I64);
    if (!onnx_has_rank(node, sizes, "\"split\"", 1, 1))
        return NULL;
    const expr *count = sizes->dims[0];
    if (expr_is_constant(count) &&
        (count->value <= MOST_BOUND ||
         (count->value <= SEQUENCE_MOST_LISTED && ir_known_integers(g, sizes)))) {
        onnx_exprs listed = onnx_sizes_operand(node, 1, "split");
        return split_listed(node, x, axis, listed.items, listed.count);
    }
    ir_require(g, IR_AT_MOST, ir_size(g, 0), onnx_integer(node, ir_reduce(g, sizes, IR_MIN, 1)),
               "\"split\" holds the negative size {b}");
    ir_require(g, IR_EQUAL, onnx_integer(node, ir_reduce(g, sizes, IR_ADD, 1)), x->dims[axis],
               "the parts add up to {a}, but the axis has size {b}");
    return sequence_split(node, x, axis, sizes);
}

static void import_split(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, 0), *split = onnx_input(node, 1);
    int axis = onnx_attr_axis(node, 0, x->rank);
    bool keeps_axis = onnx_attr_flag(node, "keepdims", true);
    if (ir_failed(g))
        return;
    /* The specification ignores "keepdims" if there is a "split", but PyTorch writes `unbind` with
     * a split of 1, and ONNX Runtime then drops the axis. */
    if (split && !split->rank && !keeps_axis && !split->constant)
        onnx_needs_value(node, split, "\"split\" must be a constant, since \"keepdims\" is 0");
    else if (!keeps_axis && (!split || (!split->rank && ir_is_splat(split, 1))))
        sequence_output(node, 0, sequence_unstack(node, nn_move_axis(g, x, axis, 0)));
    else if (!split || !split->rank)
        sequence_output(node, 0,
                        split_evenly(node, x, axis, position_input(node, 1, ir_size(g, 1))));
    else
        sequence_output(node, 0, split_as_given(node, x, axis));
}

/* ---- SequenceMap -------------------------------------------------------------------------- */

static const ir_node *step_map(const onnx_loop *loop, const expr *iteration, onnx_value *values)
{
    onnx_node *node = loop->node;
    onnx_value *inputs = ARENA_COPY(node->arena, onnx_value, node->values, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        if (inputs[i].sequence)
            inputs[i] = (onnx_value){.tensor = sequence_at(node, inputs[i].sequence, iteration)};
    loop_import_body(loop, inputs, 0, 0, values);
    return NULL;
}

static void import_map(onnx_node *node)
{
    const onnx_graph *body = onnx_subgraph(node, "body", node->input_count, node->output_count);
    if (!body || !onnx_has_inputs_from(node, 0))
        return;
    onnx_loop loop = loop_new(node, body, 0, (size_t)node->output_count, LOOP_APPENDED);
    loop.step = step_map;
    loop.trip_count = sequence_input(node, 0)->length;
    loop.folds = true;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->values[i].sequence)
            continue;
        onnx_sequence *s = sequence_input(node, i);
        ir_require(node->graph, IR_EQUAL, loop.trip_count, s->length,
                   "the sequences have lengths {a} and {b}");
        sequence_pack(node, s, 0); /* once, rather than in each iteration */
    }
    loop_run(&loop);
    for (int i = 0; i < node->output_count; i++)
        node->results[i] = loop.values[i];
}

/* ---- Optionals ---------------------------------------------------------------------------- */

static void give(onnx_node *node, onnx_value value)
{
    if (node->output_count)
        node->results[0] = value;
}

static void import_identity(onnx_node *node)
{
    if (node->inputs[0])
        onnx_output(node, 0, node->inputs[0]);
    else
        give(node, node->values[0]);
}

/* An absent one takes its type from wherever it meets a present one. */
static void import_optional(onnx_node *node)
{
    onnx_attr_ignore(node, "type");
    onnx_value value = node->input_count ? onnx_unwrap(node, node->values[0]) : (onnx_value){0};
    value.present = ir_scalar(node->graph, WEIR_BOOL, node->input_count);
    give(node, value);
}

static void import_has_element(onnx_node *node)
{
    const ir_node *present = node->input_count ? node->values[0].present : NULL;
    onnx_output(node, 0, present ? present : ir_scalar(node->graph, WEIR_BOOL, node->input_count));
}

static void import_get_element(onnx_node *node)
{
    give(node, onnx_unwrap(node, node->values[0]));
}

/* clang-format off */
const onnx_op onnx_sequence_ops[] = {
    /* name              since  inputs */
    {"ConcatFromSequence", 11, {1, 1}, .import = import_concat},
    {"Identity",           1,  {1, 1}, .import = import_identity},
    {"Optional",           15, {0, 1}, .import = import_optional},
    {"OptionalGetElement", 15, {1, 1}, .import = import_get_element},
    {"OptionalHasElement", 15, {0, 1}, .import = import_has_element},
    {"SequenceAt",         11, {2, 2}, .import = import_at},
    {"SequenceConstruct",  11, {1, ONNX_ANY}, .import = import_construct},
    {"SequenceEmpty",      11, {0, 0}, .import = import_empty},
    {"SequenceErase",      11, {1, 2}, .import = import_erase},
    {"SequenceInsert",     11, {2, 3}, .import = import_insert},
    {"SequenceLength",     11, {1, 1}, .import = import_length},
    {"SequenceMap",        17, {1, ONNX_ANY}, .import = import_map},
    {"SplitToSequence",    11, {1, 2}, .import = import_split},
    {0},
};
/* clang-format on */
