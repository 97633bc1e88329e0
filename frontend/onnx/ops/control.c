/* If, Loop and Scan. */
#include "frontend/onnx/node.h"

static const ir_node **new_values(onnx_node *node, size_t count)
{
    return ARENA_ARRAY(node->arena, const ir_node *, count);
}

/* NULL, after failing, unless the subgraph is there and has such ports. */
static const onnx_graph *subgraph(onnx_node *node, const char *name, int input_count,
                                  int least_output_count)
{
    const onnx_attribute *found = onnx_attr(node, name, ONNX_GRAPH);
    if (!found)
        onnx_invalid(node, "attribute \"%s\" is missing", name);
    else if (found->graph->inputs.count != (size_t)input_count)
        onnx_invalid(node, "\"%s\" has %zu inputs, but must have %d", name,
                     found->graph->inputs.count, input_count);
    else if (found->graph->outputs.count < (size_t)least_output_count)
        onnx_invalid(node, "\"%s\" has %zu outputs, but must have %d", name,
                     found->graph->outputs.count, least_output_count);
    return found && !ir_failed(node->graph) ? found->graph : NULL;
}

static const ir_node **import_branch(onnx_node *node, const onnx_graph *branch)
{
    const ir_node **values = new_values(node, branch->outputs.count);
    onnx_import_subgraph(node, branch, NULL, values);
    return values;
}

static void import_if(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *condition = onnx_scalar_input(node, 0, "cond");
    const onnx_graph *then = subgraph(node, "then_branch", 0, node->output_count);
    const onnx_graph *otherwise = subgraph(node, "else_branch", 0, node->output_count);
    if (!then || !otherwise)
        return;

    /* A dead branch need not even make sense for these shapes. */
    const double *known = onnx_known_floats(node, condition);
    if (known) {
        const ir_node **values = import_branch(node, *known != 0 ? then : otherwise);
        for (int i = 0; i < node->output_count; i++)
            onnx_output(node, i, values[i]);
        return;
    }
    const ir_region *then_region = ir_begin_branch(g);
    const ir_node **then_values = import_branch(node, then);
    ir_end_branch(g);
    const ir_region *otherwise_region = ir_begin_branch(g);
    const ir_node **otherwise_values = import_branch(node, otherwise);
    ir_end_branch(g);
    for (int i = 0; i < node->output_count; i++)
        if (then_values[i]->rank != otherwise_values[i]->rank)
            onnx_needs_value(node, condition,
                             "result %d is %s in one branch and %s in the other, so the condition "
                             "must be a constant",
                             i, ir_type_text(g, then_values[i]),
                             ir_type_text(g, otherwise_values[i]));
    ir_if(g, condition, then_region, then_values, otherwise_region, otherwise_values,
          node->output_count, node->outputs);
}

/* ---- Loop --------------------------------------------------------------------------------- */

/* What must be known before a body is built, but shows only once it has been. An import starts from
 * the simplest form and tries again until nothing changes. The form only grows, and stays with the
 * node, so nested loops do not multiply their tries. */
typedef struct onnx_loop_form {
    bool conditional;
    uint32_t *varying_axes; /* of each carried value */
} onnx_loop_form;

typedef struct loop {
    const onnx_graph *body;
    int carried_count;
    const ir_node *condition; /* NULL if the loop just counts */
    onnx_loop_form *form;
} loop;

/* Some exporters declare the counter and the condition as vectors of one element. */
static const ir_node *as_declared(ir_graph *g, const ir_node *scalar, const onnx_value_info *port)
{
    return port->dims.count == 1 ? nn_unsqueeze(g, scalar, 1) : scalar;
}

static bool grow_form(const loop *l, const ir_node *const *carried, const ir_node *const *values)
{
    onnx_loop_form *form = l->form;
    bool grown = l->condition && !form->conditional &&
                 !(ir_is_splat(l->condition, 1) && ir_is_splat(values[0], 1));
    form->conditional |= grown;
    for (int i = 0; i < l->carried_count; i++) {
        const ir_node *before = carried[i], *after = values[1 + i];
        for (int axis = 0; axis < before->rank && before->rank == after->rank; axis++) {
            if (before->dims[axis] != after->dims[axis] && !(form->varying_axes[i] >> axis & 1)) {
                form->varying_axes[i] |= 1u << axis;
                grown = true;
            }
        }
    }
    return grown;
}

/* Opens the loop and imports its body. False if the form was too simple for it. */
static bool try_body(onnx_node *node, const loop *l, const ir_node **out_values)
{
    ir_graph *g = node->graph;
    const ir_node **arguments = new_values(node, l->body->inputs.count);
    const ir_region *region = ir_begin_loop(g);
    if (ir_failed(g))
        return false;
    if (l->form->conditional)
        ir_carry(g, l->condition ? l->condition : ir_scalar(g, WEIR_BOOL, 1), 0);
    const ir_node *counter = nn_size_value(g, WEIR_I64, region->iteration);
    arguments[0] = as_declared(g, counter, &l->body->inputs.items[0]);
    arguments[1] = as_declared(g, ir_scalar(g, WEIR_BOOL, 1), &l->body->inputs.items[1]);
    for (int i = 0; i < l->carried_count; i++) {
        const ir_node *initial = node->inputs[2 + i];
        uint32_t varying = l->form->varying_axes[i] & nn_axis_range(0, initial->rank);
        arguments[2 + i] = ir_carry(g, initial, varying);
    }
    onnx_import_subgraph(node, l->body, arguments, out_values);
    out_values[0] =
        l->condition ? ir_reshape(g, out_values[0], 0, NULL) : ir_scalar(g, WEIR_BOOL, 1);
    return !grow_form(l, arguments + 2, out_values);
}

/* Closes the open loop as one that never runs, and that neither a result nor a check keeps live. */
static void abandon_loop(onnx_node *node, size_t earlier_check_count)
{
    ir_graph *g = node->graph;
    const ir_region *body = g->region;
    const ir_node **unused = new_values(node, body->carried.count);
    ir_end_loop(g, ir_size(g, 0), false, body->carried.items, 0, unused);
    g->checks.count = earlier_check_count;
}

static onnx_loop_form *form_of(onnx_node *node)
{
    onnx_node_proto *proto = node->proto;
    if (!proto->loop_form) {
        proto->loop_form = ARENA_NEW(node->arena, onnx_loop_form);
        proto->loop_form->varying_axes = ARENA_ARRAY(node->arena, uint32_t, proto->inputs.count);
    }
    return proto->loop_form;
}

static bool has_inputs_from(onnx_node *node, int first)
{
    for (int i = first; i < node->input_count; i++)
        if (!node->inputs[i])
            onnx_invalid(node, "input %d is missing", i);
    return !ir_failed(node->graph);
}

static void import_loop(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *limit = onnx_scalar_input(node, 0, "M");
    loop l = {.carried_count = (int)max_i64(node->input_count - 2, 0), .form = form_of(node)};
    int result_count = (int)max_i64(node->output_count, l.carried_count);
    l.body = subgraph(node, "body", 2 + l.carried_count, 1 + result_count);
    l.condition = onnx_scalar_input(node, 1, "cond");
    if (!l.condition && !limit)
        l.condition = ir_scalar(g, WEIR_BOOL, 1);
    if (!l.body || !has_inputs_from(node, 2))
        return;
    const expr *trip_count = limit ? expr_max(g->exprs, onnx_integer(node, limit), ir_size(g, 0))
                                   : ir_size(g, INT64_MAX);

    size_t check_count = g->checks.count;
    const ir_node **values = new_values(node, l.body->outputs.count);
    while (!try_body(node, &l, values)) {
        abandon_loop(node, check_count);
        if (ir_failed(g))
            return;
    }
    bool conditional = l.form->conditional;
    if (!limit && !conditional)
        onnx_invalid(node,
                     "the loop never ends: it has no \"M\", and its condition is always true");
    const ir_node **results = new_values(node, 1 + (size_t)result_count);
    ir_end_loop(g, trip_count, conditional, values + !conditional, result_count - l.carried_count,
                results + !conditional);
    for (int i = 0; i < result_count && !ir_failed(g); i++)
        onnx_output(node, i, results[1 + i]);
}

/* ---- Scan --------------------------------------------------------------------------------- */

static int64_t scan_setting(onnx_node *node, const char *name, int count, int index)
{
    onnx_ints list = onnx_attr_ints(node, name);
    bool listed = list.given && onnx_has_count(node, list.count, name, (size_t)count);
    return listed ? list.items[index] : 0;
}

/* Scanned input `index` of `count`, turned so that it is read forward along axis 0. */
static const ir_node *scan_input(onnx_node *node, int count, int index)
{
    ir_graph *g = node->graph;
    const ir_node *x = node->inputs[node->input_count - count + index];
    int axis = nn_axis(g, scan_setting(node, "scan_input_axes", count, index), x->rank);
    x = nn_move_axis(g, x, axis, 0);
    return scan_setting(node, "scan_input_directions", count, index) ? nn_reverse(g, x, 0) : x;
}

static const ir_node *scan_output(onnx_node *node, const ir_node *stacked, int count, int index)
{
    ir_graph *g = node->graph;
    if (scan_setting(node, "scan_output_directions", count, index))
        stacked = nn_reverse(g, stacked, 0);
    int64_t axis = scan_setting(node, "scan_output_axes", count, index);
    return nn_move_axis(g, stacked, 0, nn_axis(g, axis, stacked->rank));
}

static void import_scan(onnx_node *node)
{
    ir_graph *g = node->graph;
    int scanned = (int)onnx_attr_required(node, "num_scan_inputs", 1, node->input_count);
    int states = node->input_count - scanned;
    const onnx_graph *body =
        subgraph(node, "body", node->input_count, (int)max_i64(node->output_count, states));
    if (!body || !has_inputs_from(node, 0))
        return;
    const ir_node **arguments = new_values(node, body->inputs.count);
    for (int i = 0; i < scanned; i++)
        arguments[states + i] = scan_input(node, scanned, i);
    if (ir_failed(g))
        return;
    const expr *length = arguments[states]->dims[0];
    for (int i = states; i < node->input_count; i++)
        ir_require(g, IR_EQUAL, length, arguments[i]->dims[0],
                   "scanned inputs have lengths {a} and {b}");

    const ir_region *region = ir_begin_loop(g);
    if (ir_failed(g))
        return;
    for (int i = 0; i < node->input_count; i++)
        arguments[i] = i < states ? ir_carry(g, node->inputs[i], 0)
                                  : nn_pick(g, arguments[i], 0, region->iteration);
    int stacked = (int)body->outputs.count - states;
    const ir_node **values = new_values(node, body->outputs.count),
                  **results = new_values(node, body->outputs.count);
    onnx_import_subgraph(node, body, arguments, values);
    ir_end_loop(g, length, false, values, stacked, results);
    for (int i = 0; i < states + stacked && !ir_failed(g); i++)
        onnx_output(node, i,
                    i < states ? results[i] : scan_output(node, results[i], stacked, i - states));
}

/* clang-format off */
const onnx_op onnx_control_ops[] = {
    /* name  since  inputs */
    {"If",     1, {1, 1}, .import = import_if},
    {"Loop",   1, {0, ONNX_ANY}, .import = import_loop},
    {"Scan",   9, {1, ONNX_ANY}, .import = import_scan},
    {0},
};
/* clang-format on */
