/* RNN, GRU and LSTM, as a loop for each direction. The inputs' share of every gate is one product
 * before the loop, so a step multiplies only the hidden state. */
#include "frontend/onnx/node.h"

#include "ir/nn_math.h"

enum { X, W, R, BIAS, LENGTHS, INITIAL_HIDDEN, INITIAL_MEMORY, PEEPHOLES };
enum { MAX_STATES = 2, MAX_ACTIVATIONS = 3 };

typedef enum activation_kind {
    SIGMOID,
    TANH,
    RELU,
    SOFTSIGN,
    SOFTPLUS,
    LEAKY_RELU, /* from here on they take alpha */
    THRESHOLDED_RELU,
    ELU,
    HARD_SIGMOID, /* from here on they take beta too */
    AFFINE,
    SCALED_TANH,
} activation_kind;

typedef struct activation {
    activation_kind kind;
    float alpha, beta;
} activation;

/* One direction of a layer. */
typedef struct cell {
    onnx_node *node;
    ir_graph *graph;
    const expr *width;         /* of the hidden state */
    const ir_node *recurrence; /* [width, gates * width] */
    const ir_node *late_bias;  /* what a GRU adds before it applies its reset gate; may be NULL */
    const ir_node *peepholes;  /* may be NULL */
    const activation *activations;
} cell;

typedef struct cell_kind {
    int gate_count, state_count, activation_count;
    activation_kind default_activations[MAX_ACTIVATIONS];
    /* Replaces the states, given the inputs' share of the gates. */
    void (*step)(const cell *c, const ir_node *gates, const ir_node **states);
} cell_kind;

typedef struct layer {
    const cell_kind *kind;
    const ir_node *operands[PEEPHOLES + 1]; /* time first, and widened; NULL if left out */
    const expr *steps, *batch, *width;
    int direction_count;
    activation activations[2 * MAX_ACTIVATIONS];
} layer;

/* ---- Activations -------------------------------------------------------------------------- */

static const ir_node *activate(ir_graph *g, activation a, const ir_node *x)
{
    switch (a.kind) {
    case SIGMOID:
        return ir_unary(g, IR_LOGISTIC, x);
    case TANH:
        return ir_unary(g, IR_TANH, x);
    case RELU:
        return nn_relu(g, x);
    case SOFTSIGN:
        return nn_softsign(g, x);
    case SOFTPLUS:
        return nn_softplus(g, x);
    case LEAKY_RELU:
        return nn_leaky_relu(g, x, a.alpha);
    case THRESHOLDED_RELU:
        return onnx_thresholded_relu(g, x, a.alpha);
    case ELU:
        return nn_elu(g, x, a.alpha);
    case HARD_SIGMOID:
        return nn_hard_sigmoid(g, x, a.alpha, a.beta);
    case AFFINE:
        return nn_with_scalar(g, IR_ADD, nn_with_scalar(g, IR_MUL, x, a.alpha), a.beta);
    case SCALED_TANH:
        break;
    }
    return nn_with_scalar(g, IR_MUL, ir_unary(g, IR_TANH, nn_with_scalar(g, IR_MUL, x, a.beta)),
                          a.alpha);
}

/* Compares as ASCII, whatever the locale. `lower` holds only lower-case letters. */
static bool equals_in_any_case(const char *text, const char *lower)
{
    while (*lower && (*text | 0x20) == *lower) {
        text++;
        lower++;
    }
    return !*text && !*lower;
}

static activation named_activation(onnx_node *node, const char *name)
{
    static const struct {
        const char *name;
        activation defaults;
    } known[] = {
        {"sigmoid", {.kind = SIGMOID}},
        {"tanh", {.kind = TANH}},
        {"relu", {.kind = RELU}},
        {"softsign", {.kind = SOFTSIGN}},
        {"softplus", {.kind = SOFTPLUS}},
        {"leakyrelu", {LEAKY_RELU, .alpha = 0.01f}},
        {"thresholdedrelu", {THRESHOLDED_RELU, .alpha = 1}},
        {"elu", {ELU, .alpha = 1}},
        {"hardsigmoid", {HARD_SIGMOID, 0.2f, 0.5f}},
        {"affine", {AFFINE, 1, 0}},
        {"scaledtanh", {SCALED_TANH, 1, 1}},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (equals_in_any_case(name, known[i].name))
            return known[i].defaults;
    onnx_unsupported(node, "activation \"%s\" is not supported", name);
    return known[0].defaults;
}

/* Each activation that has an alpha or a beta takes the next from that list. */
static void read_activations(onnx_node *node, layer *l)
{
    const onnx_attribute *names = onnx_attr(node, "activations", ONNX_STRINGS);
    const onnx_attribute *alphas = onnx_attr(node, "activation_alpha", ONNX_FLOATS);
    const onnx_attribute *betas = onnx_attr(node, "activation_beta", ONNX_FLOATS);
    int each = l->kind->activation_count, count = each * l->direction_count;
    if (names && names->strings.count < (size_t)count &&
        !onnx_has_count(node, names->strings.count, "activations", (size_t)count))
        return;
    size_t next_alpha = 0, next_beta = 0;
    for (int i = 0; i < count; i++) {
        activation *a = &l->activations[i];
        *a = names ? named_activation(node, names->strings.items[i])
                   : (activation){.kind = l->kind->default_activations[i % each]};
        if (a->kind >= LEAKY_RELU && alphas && next_alpha < alphas->floats.count)
            a->alpha = alphas->floats.items[next_alpha++];
        if (a->kind >= HARD_SIGMOID && betas && next_beta < betas->floats.count)
            a->beta = betas->floats.items[next_beta++];
    }
}

/* ---- Cells -------------------------------------------------------------------------------- */

/* `count` gates' worth of the last axis, from gate `first`. */
static const ir_node *part(const cell *c, const ir_node *all, int first, int count)
{
    expr_pool *p = c->graph->exprs;
    return nn_slice_axis(c->graph, all, all->rank - 1, expr_scale(p, c->width, first),
                         expr_scale(p, c->width, count), 1);
}

static const ir_node *gate(const cell *c, int activation_index, const ir_node *x)
{
    if (onnx_attr(c->node, "clip", ONNX_FLOAT)) {
        float limit = onnx_attr_float(c->node, "clip", 0);
        x = nn_clamp(c->graph, x, -limit, limit);
    }
    return activate(c->graph, c->activations[activation_index], x);
}

/* A quantised layer's row has a formula, which rounds whatever the weights multiply. */
static const ir_node *weigh(const cell *c, const ir_node *x, const ir_node *weights)
{
    onnx_node *node = c->node;
    return ir_matmul(c->graph, node->op->formula ? node->op->formula(node, x) : x, weights);
}

static const ir_node *plus_echo(const cell *c, const ir_node *gates, const ir_node *hidden)
{
    return ir_binary(c->graph, IR_ADD, weigh(c, hidden, c->recurrence), gates);
}

static void rnn_step(const cell *c, const ir_node *gates, const ir_node **states)
{
    states[0] = gate(c, 0, plus_echo(c, gates, states[0]));
}

static void gru_step(const cell *c, const ir_node *gates, const ir_node **states)
{
    ir_graph *g = c->graph;
    bool resets_product = onnx_attr_flag(c->node, "linear_before_reset", false);
    const ir_node *hidden = states[0];
    const ir_node *echo = ir_matmul(g, hidden, part(c, c->recurrence, 0, resets_product ? 3 : 2));
    const ir_node *opened[2];
    for (int i = 0; i < 2; i++)
        opened[i] = gate(c, 0, ir_binary(g, IR_ADD, part(c, echo, i, 1), part(c, gates, i, 1)));
    const ir_node *update = opened[0], *reset = opened[1], *recalled;
    if (resets_product) {
        recalled = part(c, echo, 2, 1);
        if (c->late_bias)
            recalled = nn_binary(g, IR_ADD, recalled, c->late_bias);
        recalled = ir_binary(g, IR_MUL, reset, recalled);
    } else {
        const ir_node *weights = part(c, c->recurrence, 2, 1);
        recalled = ir_matmul(g, ir_binary(g, IR_MUL, reset, hidden), weights);
    }
    const ir_node *fresh = gate(c, 1, ir_binary(g, IR_ADD, recalled, part(c, gates, 2, 1)));
    const ir_node *admitted = ir_binary(g, IR_MUL, nn_scalar_with(g, IR_SUB, 1, update), fresh);
    states[0] = ir_binary(g, IR_ADD, admitted, ir_binary(g, IR_MUL, update, hidden));
}

static const ir_node *lstm_gate(const cell *c, const ir_node *gates, int index,
                                const ir_node *memory)
{
    ir_graph *g = c->graph;
    const ir_node *x = part(c, gates, index, 1);
    if (c->peepholes)
        x = ir_binary(g, IR_ADD, x, nn_binary(g, IR_MUL, memory, part(c, c->peepholes, index, 1)));
    return gate(c, 0, x);
}

static void lstm_step(const cell *c, const ir_node *gates, const ir_node **states)
{
    enum { INPUT, OUTPUT, FORGET, CANDIDATE };
    ir_graph *g = c->graph;
    gates = plus_echo(c, gates, states[0]);
    const ir_node *input = lstm_gate(c, gates, INPUT, states[1]);
    const ir_node *forget = onnx_attr_flag(c->node, "input_forget", false)
                                ? nn_scalar_with(g, IR_SUB, 1, input)
                                : lstm_gate(c, gates, FORGET, states[1]);
    const ir_node *admitted = ir_binary(g, IR_MUL, input, gate(c, 1, part(c, gates, CANDIDATE, 1)));
    states[1] = ir_binary(g, IR_ADD, ir_binary(g, IR_MUL, forget, states[1]), admitted);
    const ir_node *output = lstm_gate(c, gates, OUTPUT, states[1]);
    states[0] = ir_binary(g, IR_MUL, output, activate(g, c->activations[2], states[1]));
}

/* ---- Layers ------------------------------------------------------------------------------- */

/* One direction's share of an operand; NULL if it is left out. */
static const ir_node *share(ir_graph *g, const layer *l, int operand, int direction)
{
    const ir_node *all = l->operands[operand];
    return all ? nn_pick(g, all, 0, ir_size(g, direction)) : NULL;
}

/* [steps, batch, gates * width], with every bias that can be added this early. */
static const ir_node *project_inputs(const layer *l, cell *c, int direction)
{
    ir_graph *g = c->graph;
    int count = l->kind->gate_count;
    const ir_node *weights = nn_move_axis(g, share(g, l, W, direction), 0, 1);
    const ir_node *gates = weigh(c, nn_merge_axes(g, l->operands[X], 0, 2), weights);
    const ir_node *biases = share(g, l, BIAS, direction);
    if (biases) {
        const ir_node *recurrent = part(c, biases, count, count);
        if (l->kind->step == gru_step && onnx_attr_flag(c->node, "linear_before_reset", false)) {
            const ir_node *zero = ir_scalar(g, biases->dtype, 0);
            c->late_bias = part(c, recurrent, 2, 1);
            recurrent = nn_pad_axis(g, part(c, recurrent, 0, 2), 0, zero, ir_size(g, 0), l->width);
        }
        gates =
            nn_binary(g, IR_ADD, gates, ir_binary(g, IR_ADD, part(c, biases, 0, count), recurrent));
    }
    return nn_reshape_axes(g, gates, 0, 1, (const expr *[]){l->steps, l->batch}, 2);
}

/* Gives the last states, then the hidden state of every step. */
static void run_direction(onnx_node *node, const layer *l, int direction, bool backward,
                          const ir_node **out_results)
{
    ir_graph *g = node->graph;
    int state_count = l->kind->state_count;
    cell c = {node, g, l->width, nn_move_axis(g, share(g, l, R, direction), 0, 1),
              .activations = &l->activations[direction * l->kind->activation_count]};
    c.peepholes = share(g, l, PEEPHOLES, direction);
    const ir_node *gates = project_inputs(l, &c, direction), *zero = ir_scalar(g, gates->dtype, 0);
    const ir_node *before[MAX_STATES], *after[MAX_STATES + 1];
    for (int i = 0; i < state_count; i++) {
        const ir_node *given = share(g, l, INITIAL_HIDDEN + i, direction);
        before[i] = given ? given : ir_broadcast(g, zero, 2, (const expr *[]){l->batch, l->width});
    }

    const ir_region *region = ir_begin_loop(g);
    if (ir_failed(g))
        return;
    for (int i = 0; i < state_count; i++)
        before[i] = after[i] = ir_carry(g, before[i], 0);
    const expr *time = region->iteration;
    if (backward)
        time = expr_sub(g->exprs, expr_offset(g->exprs, l->steps, -1), time);
    l->kind->step(&c, nn_pick(g, gates, 0, time), after);
    after[state_count] = after[0];
    if (l->operands[LENGTHS]) { /* past its length, a sequence keeps its state and gives zeros */
        const ir_node *lengths = nn_unsqueeze(g, l->operands[LENGTHS], 1u << 1);
        const ir_node *live = nn_binary(g, IR_LT, nn_size_value(g, lengths->dtype, time), lengths);
        for (int i = 0; i <= state_count; i++)
            after[i] = nn_select(g, live, after[i], i < state_count ? before[i] : zero);
    }
    ir_end_loop(g, l->steps, false, after, 1, out_results);
    for (int i = 0; i < state_count && l->operands[LENGTHS]; i++) {
        /* As in ONNX Runtime, an empty sequence ends in zeros, and not in its initial state. */
        const ir_node *lengths = nn_unsqueeze(g, l->operands[LENGTHS], 1u << 1);
        out_results[i] = nn_select(g, nn_scalar_with(g, IR_LT, 0, lengths), out_results[i], zero);
    }
    if (backward)
        out_results[state_count] = nn_reverse(g, out_results[state_count], 0);
}

static bool read_operands(onnx_node *node, layer *l, bool batch_first)
{
    ir_graph *g = node->graph;
    expr_pool *p = g->exprs;
    if (!onnx_has_rank(node, node->inputs[X], "X", 3, 3) ||
        !onnx_has_rank(node, node->inputs[R], "R", 3, 3))
        return false;
    const ir_node *x = node->inputs[X];
    l->steps = x->dims[batch_first];
    l->batch = x->dims[!batch_first];
    l->width = onnx_attr(node, "hidden_size", ONNX_INT)
                   ? ir_size(g, onnx_attr_required(node, "hidden_size", 1, INT32_MAX))
                   : node->inputs[R]->dims[2];
    const expr *directions = ir_size(g, l->direction_count);
    const expr *gates = expr_scale(p, l->width, l->kind->gate_count);
    const struct {
        const char *name;
        int rank;
        const expr *dims[3];
    } shapes[] = {
        [X] = {"X", 3, {l->steps, l->batch, x->dims[2]}},
        [W] = {"W", 3, {directions, gates, x->dims[2]}},
        [R] = {"R", 3, {directions, gates, l->width}},
        [BIAS] = {"B", 2, {directions, expr_scale(p, gates, 2)}},
        [LENGTHS] = {"sequence_lens", 1, {l->batch}},
        [INITIAL_HIDDEN] = {"initial_h", 3, {directions, l->batch, l->width}},
        [INITIAL_MEMORY] = {"initial_c", 3, {directions, l->batch, l->width}},
        [PEEPHOLES] = {"P", 2, {directions, expr_scale(p, l->width, 3)}},
    };
    for (int i = 0; i < node->input_count; i++) {
        const ir_node *operand = node->inputs[i];
        if (!operand)
            continue;
        if (batch_first && operand->rank == 3 && i != W && i != R)
            operand = nn_move_axis(g, operand, 0, 1);
        l->operands[i] = onnx_with_dims(node, nn_widen(g, operand), shapes[i].name, shapes[i].rank,
                                        shapes[i].dims);
    }
    return !ir_failed(g);
}

static void import_layer(onnx_node *node, const cell_kind *kind)
{
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    ir_graph *g = node->graph;
    int direction = onnx_attr_choice(node, "direction", "forward reverse bidirectional");
    bool batch_first = onnx_attr_flag(node, "layout", false);
    onnx_attr_ignore(node, "output_sequence"); /* the node's outputs say as much */
    layer l = {.kind = kind, .direction_count = direction == BIDIRECTIONAL ? 2 : 1};
    read_activations(node, &l);
    if (!read_operands(node, &l, batch_first))
        return;

    const ir_node *results[2][MAX_STATES + 1] = {0};
    for (int d = 0; d < l.direction_count; d++)
        run_direction(node, &l, d, direction == REVERSE || d == 1, results[d]);
    for (int i = 0; i <= kind->state_count && !ir_failed(g); i++) {
        bool is_sequence = i == kind->state_count;
        int axis = is_sequence;
        const ir_node *pieces[2];
        for (int d = 0; d < l.direction_count; d++)
            pieces[d] = nn_unsqueeze(g, results[d][i], 1u << axis);
        const ir_node *y = ir_concat(g, pieces, l.direction_count, axis);
        if (batch_first)
            y = nn_move_axis(g, y, axis + 1, 0);
        onnx_output(node, is_sequence ? 0 : 1 + i, ir_cast(g, y, node->inputs[X]->dtype));
    }
}

static void import_rnn(onnx_node *node)
{
    import_layer(node, &(cell_kind){1, 1, 1, {TANH}, rnn_step});
}

static void import_gru(onnx_node *node)
{
    import_layer(node, &(cell_kind){3, 1, 2, {SIGMOID, TANH}, gru_step});
}

static void import_lstm(onnx_node *node)
{
    import_layer(node, &(cell_kind){4, 2, 3, {SIGMOID, TANH, TANH}, lstm_step});
}

/* clang-format off */
const onnx_op onnx_recurrent_ops[] = {
    /* name  since  inputs */
    {"GRU",    1, {3, 6}, .import = import_gru},
    {"LSTM",   1, {3, 8}, .import = import_lstm},
    {"RNN",    1, {3, 6}, .import = import_rnn},
    {0},
};
/* clang-format on */
