/* The fused RNN operator, as a loop for each layer and direction.
 *
 * Its parameters are one vector: for each layer and direction the input's weights, the state's and
 * any projection's, and after all those, in the same order, the input's and the state's biases. */
#include "frontend/mxnet/node.h"

enum { RNN_RELU, RNN_TANH, LSTM, GRU };
enum { MAX_LAYERS = 1024, MAX_WIDTH = 1 << 20 };

typedef struct network {
    ir_graph *graph;
    int mode, state_count;
    int64_t layers, directions;
    int64_t width, gates_width;
    int64_t hidden_width; /* the width after the projection */
    bool projects;
    const ir_node *parameters;
    int64_t next_weight, next_bias;
} network;

/* One direction of one layer. The matrices are [from, to]. */
typedef struct cell {
    const ir_node *input_weights, *state_weights, *projection, *input_bias, *state_bias;
} cell;

static const ir_node *take_vector(const network *n, int64_t *offset, int64_t size)
{
    ir_graph *g = n->graph;
    const expr *start = ir_size(g, *offset);
    *offset += size;
    return nn_slice_axis(g, n->parameters, 0, start, ir_size(g, size), 1);
}

static const ir_node *take_matrix(network *n, int64_t from, int64_t to)
{
    ir_graph *g = n->graph;
    const ir_node *flat = take_vector(n, &n->next_weight, from * to);
    const expr *rows = ir_size(g, to);
    return nn_move_axis(g, ir_reshape(g, flat, 2, (const expr *[]){rows, ir_size(g, from)}), 0, 1);
}

static cell take_cell(network *n, int64_t input_width)
{
    cell c = {.input_weights = take_matrix(n, input_width, n->gates_width)};
    c.state_weights = take_matrix(n, n->hidden_width, n->gates_width);
    c.projection = n->projects ? take_matrix(n, n->width, n->hidden_width) : NULL;
    c.input_bias = take_vector(n, &n->next_bias, n->gates_width);
    c.state_bias = take_vector(n, &n->next_bias, n->gates_width);
    return c;
}

static const ir_node *gate(const network *n, const ir_node *gates, int index)
{
    const expr *start = ir_size(n->graph, index * n->width);
    return nn_slice_axis(n->graph, gates, 1, start, ir_size(n->graph, n->width), 1);
}

/* Replaces the states, given the input's share of the gates. */
static void step(const network *n, const cell *c, const ir_node *fed, const ir_node **states)
{
    ir_graph *g = n->graph;
    const ir_node *echo =
        nn_binary(g, IR_ADD, ir_matmul(g, states[0], c->state_weights), c->state_bias);
    const ir_node *sums = ir_binary(g, IR_ADD, echo, fed);
    if (n->mode < LSTM) {
        states[0] = n->mode == RNN_RELU ? nn_relu(g, sums) : ir_unary(g, IR_TANH, sums);
        return;
    }
    const ir_node *first = ir_unary(g, IR_LOGISTIC, gate(n, sums, 0));
    const ir_node *keep = ir_unary(g, IR_LOGISTIC, gate(n, sums, 1));
    const ir_node *kept = ir_binary(g, IR_MUL, keep, states[n->mode == LSTM]);
    if (n->mode == GRU) {
        const ir_node *recalled = ir_binary(g, IR_MUL, first, gate(n, echo, 2));
        const ir_node *fresh =
            ir_unary(g, IR_TANH, ir_binary(g, IR_ADD, recalled, gate(n, fed, 2)));
        fresh = ir_binary(g, IR_MUL, nn_scalar_with(g, IR_SUB, 1, keep), fresh);
        states[0] = ir_binary(g, IR_ADD, kept, fresh);
        return;
    }
    const ir_node *fresh = ir_binary(g, IR_MUL, first, ir_unary(g, IR_TANH, gate(n, sums, 2)));
    states[1] = ir_binary(g, IR_ADD, kept, fresh);
    const ir_node *shown = ir_unary(g, IR_LOGISTIC, gate(n, sums, 3));
    states[0] = ir_binary(g, IR_MUL, shown, ir_unary(g, IR_TANH, states[1]));
    if (c->projection)
        states[0] = ir_matmul(g, states[0], c->projection);
}

/* Returns the hidden state of every step, and replaces `states` with the last ones. */
static const ir_node *run_cell(const network *n, const cell *c, const ir_node *x, bool backward,
                               const ir_node **states)
{
    ir_graph *g = n->graph;
    const ir_node *fed = nn_binary(g, IR_ADD, nn_matmul(g, x, c->input_weights), c->input_bias);
    const ir_region *region = ir_begin_loop(g);
    if (ir_failed(g))
        return x;
    const ir_node *values[3], *results[3];
    for (int i = 0; i < n->state_count; i++)
        values[i] = ir_carry(g, states[i], 0);
    const expr *time = region->iteration;
    if (backward)
        time = expr_sub(g->exprs, expr_offset(g->exprs, x->dims[0], -1), time);
    step(n, c, nn_pick(g, fed, 0, time), values);
    values[n->state_count] = values[0];
    ir_end_loop(g, x->dims[0], false, values, 1, results);
    if (ir_failed(g))
        return x;
    for (int i = 0; i < n->state_count; i++)
        states[i] = results[i];
    return backward ? nn_reverse(g, results[n->state_count], 0) : results[n->state_count];
}

static network read_network(mx_node *node)
{
    network n = {node->graph, .parameters = node->inputs[1]};
    n.mode = mx_attr_choice(node, "mode", "rnn_relu rnn_tanh lstm gru", -1);
    n.state_count = n.mode == LSTM ? 2 : 1;
    n.layers = mx_attr_count(node, "num_layers", 0);
    n.directions = mx_attr_flag(node, "bidirectional", false) ? 2 : 1;
    n.width = mx_attr_count(node, "state_size", 0);
    n.gates_width = n.width * (n.mode == LSTM ? 4 : n.mode == GRU ? 3 : 1);
    n.projects = n.mode == LSTM && mx_attr(node, "projection_size");
    n.hidden_width = n.projects ? mx_attr_count(node, "projection_size", 0) : n.width;
    mx_attr_ignore(node, "p pkeep_ lstm_q_ lstm_state_clip_nan");
    if (mx_attr_flag(node, "use_sequence_length", false))
        mx_unsupported(node,
                       "\"use_sequence_length\" is not supported, as MXNet has it only on GPUs");
    if (n.layers > MAX_LAYERS || n.width > MAX_WIDTH || n.hidden_width > MAX_WIDTH)
        mx_unsupported(node, "the limits are %d layers, and a width of %d", MAX_LAYERS, MAX_WIDTH);
    return n;
}

/* The width of the input, which the number of parameters gives away. Sets where the biases start.
 */
static int64_t measure_parameters(mx_node *node, network *n)
{
    if (!mx_has_rank(node, n->parameters, "\"parameters\"", 1, 1))
        return 0;
    int64_t cells = n->layers * n->directions;
    int64_t biases = cells * 2 * n->gates_width;
    int64_t own = cells * n->hidden_width * (n->gates_width + (n->projects ? n->width : 0));
    int64_t between = (cells - n->directions) * n->directions * n->hidden_width * n->gates_width;
    const expr *count = n->parameters->dims[0];
    int64_t first = expr_is_constant(count) ? count->value - biases - own - between : 0;
    if (first <= 0 || first % (n->directions * n->gates_width))
        mx_invalid(node, "\"parameters\" is %s, which suits no width of input",
                   ir_type_text(node->graph, n->parameters));
    n->next_bias = first + own + between;
    return first / (n->directions * n->gates_width);
}

static const ir_node *recurrent(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    network n = read_network(node);
    int64_t input_width = measure_parameters(node, &n), cells = n.layers * n.directions;
    if (!mx_has_rank(node, x, "the input", 3, 3))
        return x;
    mx_name_size(node, x->dims[0], "steps");
    mx_name_size(node, x->dims[1], "batch");
    const ir_node *initial[2], **last[2];
    for (int i = 0; i < n.state_count; i++) {
        const expr *count = ir_size(g, cells);
        const expr *dims[] = {count, x->dims[1], ir_size(g, i ? n.width : n.hidden_width)};
        initial[i] = mx_with_dims(node, mx_input_at(node, 2 + i, "a state"), "a state", 3, dims);
        last[i] = ARENA_ARRAY(node->arena, const ir_node *, (size_t)cells);
    }

    const ir_node *outputs[2];
    for (int64_t index = 0; index < cells; index++) {
        int64_t direction = index % n.directions;
        cell c = take_cell(&n, index < n.directions ? input_width : n.directions * n.hidden_width);
        const ir_node *states[2];
        for (int i = 0; i < n.state_count; i++)
            states[i] = nn_pick(g, initial[i], 0, ir_size(g, index));
        outputs[direction] = run_cell(&n, &c, x, direction == 1, states);
        for (int i = 0; i < n.state_count; i++)
            last[i][index] = nn_unsqueeze(g, states[i], 1);
        if (direction == n.directions - 1)
            x = ir_concat(g, outputs, (int)n.directions, 2);
        if (direction == n.directions - 1 && index < cells - 1)
            x = mx_dropout(node, x, mx_attr_float(node, "p", 0), 0);
    }
    for (int i = 0; i < n.state_count && mx_attr_flag(node, "state_outputs", false); i++)
        mx_add_output(node, ir_concat(g, last[i], (int)cells, 0));
    return x;
}

const mx_op mx_recurrent_ops[] = {
    {"RNN",
     {3, 5},
     recurrent,
     MX_WIDENS,
     .weights = 2,
     .output_names = "output state_output statecell_output"},
    {0},
};
