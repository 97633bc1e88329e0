/* Scan, and its first form, which has a batch axis. */
#include "frontend/onnx/loop.h"

#include <string.h>

typedef struct scan {
    const onnx_graph *body;
    int state_count, input_count, output_count; /* the last two without the states */
    const ir_node **inputs;                     /* read along axis 0 */
    const ir_node *lengths;                     /* of each batch entry, or NULL */
} scan;

static int64_t setting(onnx_node *node, const char *name, int count, int index)
{
    onnx_ints list = onnx_attr_ints(node, name);
    bool listed = list.given && onnx_has_count(node, list.count, name, (size_t)count);
    return listed ? list.items[index] : 0;
}

/* The states are the node's inputs from `first` on. False after a failure. */
static bool read_scan(onnx_node *node, int first, scan *out)
{
    int given = (int)max_i64(node->input_count - first, 0);
    int scanned = (int)onnx_attr_required(node, "num_scan_inputs", 1, given);
    int states = given - scanned;
    const onnx_graph *body =
        onnx_subgraph(node, "body", given, (int)max_i64(node->output_count, states));
    if (!body || !onnx_has_inputs_from(node, first))
        return false;
    *out = (scan){body, states, scanned, (int)body->outputs.count - states,
                  .inputs = ARENA_COPY(node->arena, const ir_node *, node->inputs + first + states,
                                       (size_t)scanned)};
    return true;
}

static const expr *common_size(onnx_node *node, const ir_node *const *inputs, int count, int axis)
{
    for (int i = 0; i < count && onnx_has_rank(node, inputs[i], "an input", axis + 1, INT_MAX); i++)
        ir_require(node->graph, IR_EQUAL, inputs[0]->dims[axis], inputs[i]->dims[axis],
                   "scanned inputs have lengths {a} and {b}");
    return ir_failed(node->graph) ? ir_size(node->graph, 0) : inputs[0]->dims[axis];
}

static const ir_node *step_scan(const onnx_loop *loop, const expr *iteration, onnx_value *values)
{
    const scan *s = loop->context;
    onnx_node *node = loop->node;
    size_t states = (size_t)s->state_count;
    onnx_value *inputs = ARENA_ARRAY(node->arena, onnx_value, states + (size_t)s->input_count);
    memcpy(inputs, values, states * sizeof *values);
    for (int i = 0; i < s->input_count; i++)
        inputs[states + i].tensor = nn_pick(node->graph, s->inputs[i], 0, iteration);
    loop_import_body(loop, inputs, 0, states, values);
    return NULL;
}

/* Returns the last states, then the outputs, stacked along axis 0. */
static const ir_node **run_scan(onnx_node *node, const scan *s, const ir_node *const *states)
{
    onnx_loop loop =
        loop_new(node, s->body, (size_t)s->state_count, (size_t)s->output_count, LOOP_STACKED);
    loop.step = step_scan;
    loop.context = s;
    loop.trip_count = common_size(node, s->inputs, s->input_count, 0);
    for (int i = 0; i < s->state_count; i++)
        loop.values[i].tensor = states[i];
    loop_run(&loop);
    const ir_node **results = ARENA_ARRAY(node->arena, const ir_node *, loop.count);
    for (int i = 0; i < (int)loop.count; i++)
        results[i] = i < s->state_count ? onnx_as_tensor(node, loop.values[i], "a state")
                                        : sequence_stack(node, loop.values[i].sequence);
    return results;
}

void onnx_import_scan(onnx_node *node)
{
    ir_graph *g = node->graph;
    scan s;
    if (!read_scan(node, 0, &s))
        return;
    for (int i = 0; i < s.input_count; i++) {
        const ir_node *x = s.inputs[i];
        int axis = nn_axis(g, setting(node, "scan_input_axes", s.input_count, i), x->rank);
        x = nn_move_axis(g, x, axis, 0);
        bool backward = setting(node, "scan_input_directions", s.input_count, i);
        s.inputs[i] = backward ? nn_reverse(g, x, 0) : x;
    }
    const ir_node **results = run_scan(node, &s, node->inputs);
    for (int i = 0; i < s.state_count; i++)
        onnx_output(node, i, results[i]);

    onnx_attr_ignore(node, "scan_output_directions"); /* in case there are no outputs */
    onnx_attr_ignore(node, "scan_output_axes");
    for (int i = 0; i < s.output_count; i++) {
        const ir_node *y = results[s.state_count + i];
        if (setting(node, "scan_output_directions", s.output_count, i))
            y = nn_reverse(g, y, 0);
        int axis = nn_axis(g, setting(node, "scan_output_axes", s.output_count, i), y->rank);
        onnx_output(node, s.state_count + i, nn_move_axis(g, y, 0, axis));
    }
}

/* Scans one batch entry. Its outputs are padded with zeros to the longest length. */
static const ir_node *step_batch(const onnx_loop *loop, const expr *entry, onnx_value *values)
{
    onnx_node *node = loop->node;
    ir_graph *g = node->graph;
    const scan *batch = loop->context;
    const expr *longest = batch->inputs[0]->dims[1], *length = longest, *zero = ir_size(g, 0);
    if (batch->lengths) {
        length = onnx_integer(node, nn_pick(g, batch->lengths, 0, entry));
        length = onnx_dim_from(node, length, "sequence_lens");
        ir_require(g, IR_AT_MOST, length, longest, "a length is {a}, but the inputs hold only {b}");
    }
    scan s = *batch;
    s.inputs = ARENA_ARRAY(node->arena, const ir_node *, (size_t)s.input_count);
    for (int i = 0; i < s.input_count; i++) {
        const ir_node *x =
            nn_slice_axis(g, nn_pick(g, batch->inputs[i], 0, entry), 0, zero, length, 1);
        s.inputs[i] = setting(node, "directions", s.input_count, i) ? nn_reverse(g, x, 0) : x;
    }
    const ir_node **states = ARENA_ARRAY(node->arena, const ir_node *, (size_t)s.state_count);
    for (int i = 0; i < s.state_count; i++)
        states[i] = nn_pick(g, node->inputs[1 + i], 0, entry);

    const ir_node **results = run_scan(node, &s, states);
    for (int i = 0; i < (int)loop->count && !ir_failed(g); i++) {
        const ir_node *y = results[i];
        if (i >= s.state_count) {
            y = nn_pad_axis(g, y, 0, ir_integer(g, y->dtype, 0), zero,
                            expr_sub(g->exprs, longest, y->dims[0]));
        }
        values[i].sequence = sequence_append(node, values[i].sequence, y);
    }
    return NULL;
}

void onnx_import_batched_scan(onnx_node *node)
{
    scan s;
    if (!read_scan(node, 1, &s))
        return;
    onnx_loop loop =
        loop_new(node, s.body, 0, (size_t)s.state_count + (size_t)s.output_count, LOOP_STACKED);
    loop.step = step_batch;
    loop.context = &s;
    loop.form = &(struct loop_form *){NULL}; /* the node's own is the inner loop's */
    loop.trip_count = common_size(node, node->inputs + 1, node->input_count - 1, 0);
    loop.folds = expr_is(loop.trip_count, 1);
    common_size(node, s.inputs, s.input_count, 1);
    if (node->inputs[0])
        s.lengths = onnx_with_dims(node, node->inputs[0], "sequence_lens", 1, &loop.trip_count);
    loop_run(&loop);
    for (int i = 0; i < (int)loop.count; i++)
        onnx_output(node, i, sequence_stack(node, loop.values[i].sequence));
}
