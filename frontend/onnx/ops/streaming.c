/* Layers over a sequence that hand their state from one run to the next. */
#include "frontend/onnx/node.h"
#include "ir/nn_sample.h"

/* ---- CausalConvWithState -------------------------------------------------------------------- */

static const ir_node *causal_conv(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *weights = nn_widen(g, node->inputs[1]), *bias = onnx_input(node, 2);
    bool activates = onnx_attr_choice(node, "activation", "none silu swish");
    int64_t dilation = onnx_attr(node, "dilation", ONNX_INT)
                           ? onnx_attr_required(node, "dilation", 1, INT32_MAX)
                           : 1;
    if (!onnx_has_rank(node, x, "the input", 3, 3) ||
        !onnx_has_rank(node, weights, "the filter", 3, 3))
        return x;
    const expr *taps = weights->dims[2];
    ir_require(g, IR_AT_MOST, ir_size(g, 1), taps, "the filter has no taps");
    const expr *history = expr_scale(g->exprs, expr_offset(g->exprs, taps, -1), dilation);
    const expr *dims[] = {x->dims[0], x->dims[1], onnx_dim_from(node, history, "the state")};
    const ir_node *past = onnx_input(node, 3) ? onnx_with_dims(node, nn_widen(g, node->inputs[3]),
                                                               "the state", 3, dims)
                                              : ir_broadcast(g, ir_scalar(g, x->dtype, 0), 3, dims);
    const ir_node *all = ir_concat(g, (const ir_node *[]){past, x}, 2, 2);
    onnx_output(
        node, 1,
        ir_cast(g, nn_slice_axis(g, all, 2, x->dims[2], dims[2], 1), node->inputs[0]->dtype));

    const ir_node *windows;
    if (expr_is_constant(taps)) {
        windows = ir_window(g, all, 2, taps->value, 1, dilation);
    } else {
        const ir_node *steps = nn_with_scalar(g, IR_MUL, ir_iota(g, taps), (double)dilation);
        const ir_node *starts = nn_positions(g, WEIR_I64, x->dims[2], 0, 2);
        windows = nn_take(g, all, nn_binary(g, IR_ADD, starts, steps), 2);
    }
    weights = onnx_with_dims(node, weights, "the filter", 3,
                             (const expr *[]){x->dims[1], ir_size(g, 1), taps});
    const ir_node *y = ir_reduce(g, nn_binary(g, IR_MUL, windows, weights), IR_ADD, 1u << 3);
    if (bias)
        y = ir_binary(g, IR_ADD, y, nn_broadcast_along(g, nn_widen(g, bias), 1, y));
    return activates ? ir_binary(g, IR_MUL, y, ir_unary(g, IR_LOGISTIC, y)) : y;
}

/* ---- LinearAttention ------------------------------------------------------------------------ */

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };
enum { HEADS = 1, KEY_AXIS = 2 }; /* of the state, which is [batch, heads, key, value] */

/* Each is [batch, tokens, heads, features], and may have 1 for either of the last two. */
typedef struct token_operands {
    const ir_node *query, *key, *value, *decay, *beta;
} token_operands;

/* Input `index`, split into `heads`, each of which is repeated to make `wanted` of them. */
static const ir_node *in_heads(onnx_node *node, int index, int64_t heads, int64_t wanted)
{
    ir_graph *g = node->graph;
    const ir_node *x = onnx_input(node, index), *query = node->inputs[QUERY];
    if (!x || !onnx_has_rank(node, x, "an input", 3, 3))
        return x;
    const expr *split[] = {ir_size(g, heads), expr_div(g->exprs, x->dims[2], ir_size(g, heads))};
    const expr *dims[] = {query->dims[0], query->dims[1], expr_product(g->exprs, split, 2)};
    x = nn_reshape_axes(g, onnx_with_dims(node, nn_widen(g, x), "an input", 3, dims), 2, 1, split,
                        2);
    return nn_repeat(g, x, 2, ir_size(g, wanted / heads), true);
}

/* One token of an operand, with a new axis of size 1 so that it broadcasts to the state. */
static const ir_node *token(ir_graph *g, const ir_node *x, const expr *place, int new_axis)
{
    return nn_unsqueeze(g, nn_pick(g, x, 1, place), 1u << new_axis);
}

/* vector^T state, with the key axis left in as 1. */
static const ir_node *recall(ir_graph *g, const ir_node *state, const ir_node *vector)
{
    const ir_node *sums = ir_reduce(g, nn_binary(g, IR_MUL, state, vector), IR_ADD, 1u << KEY_AXIS);
    return nn_unsqueeze(g, sums, 1u << KEY_AXIS);
}

static const ir_node *next_state(ir_graph *g, const token_operands *in, const ir_node *state,
                                 const expr *place)
{
    const ir_node *key = token(g, in->key, place, 3), *news = token(g, in->value, place, KEY_AXIS);
    if (in->decay)
        state =
            ir_binary(g, IR_MUL, state, nn_broadcast_like(g, token(g, in->decay, place, 3), state));
    if (in->beta) {
        news = ir_binary(g, IR_SUB, news, recall(g, state, key));
        news = ir_binary(g, IR_MUL, news, nn_broadcast_like(g, token(g, in->beta, place, 3), news));
    }
    return ir_binary(g, IR_ADD, state, nn_binary(g, IR_MUL, key, news));
}

/* False if it fails. */
static bool read_operands(onnx_node *node, token_operands *out)
{
    ir_graph *g = node->graph;
    int rule = onnx_attr_choice(node, "update_rule", "gated_delta gated delta linear");
    bool gated = rule < 2, delta = rule % 2 == 0;
    if (gated != (onnx_input(node, DECAY) != NULL) || delta != (onnx_input(node, BETA) != NULL))
        onnx_invalid(node,
                     "\"decay\" must be given for just the gated rules, and \"beta\" for just "
                     "the delta rules");
    int64_t queries = onnx_attr_required(node, "q_num_heads", 1, INT32_MAX);
    int64_t keys = onnx_attr_required(node, "kv_num_heads", 1, INT32_MAX);
    int64_t values = onnx_attr_int(node, "v_num_heads", 0)
                         ? onnx_attr_required(node, "v_num_heads", 1, INT32_MAX)
                         : keys;
    if (queries % keys || values % keys || (queries != keys && values != keys))
        onnx_invalid(node, "the query heads or the value heads may be a multiple of the key heads, "
                           "and the others must be as many");
    if (!onnx_has_rank(node, node->inputs[QUERY], "the query", 3, 3))
        return false;
    out->query = in_heads(node, QUERY, queries, max_i64(queries, values));
    out->key = in_heads(node, KEY, keys, values);
    out->value = in_heads(node, VALUE, values, values);
    out->decay = gated ? ir_unary(g, IR_EXP, in_heads(node, DECAY, values, values)) : NULL;
    out->beta = delta ? nn_move_axis(g, in_heads(node, BETA, 1, 1), 2, 3) : NULL;
    return !ir_failed(g);
}

static const ir_node *linear_attention(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    token_operands in;
    float scale = onnx_attr_float(node, "scale", 0);
    onnx_attr_ignore(node, "chunk_size");
    if (!read_operands(node, &in))
        return x;
    const expr *dims[] = {x->dims[0], in.value->dims[2], in.key->dims[3], in.value->dims[3]};
    const expr *sharing = expr_div(g->exprs, in.query->dims[2], dims[HEADS]);
    const ir_node *past = onnx_input(node, PAST);
    const ir_node *initial =
        past ? onnx_with_dims(node, ir_cast(g, past, x->dtype), "the state", 4, dims)
             : ir_broadcast(g, ir_scalar(g, x->dtype, 0), 4, dims);
    ir_require(g, IR_EQUAL, in.query->dims[3], dims[KEY_AXIS],
               "queries have {a} features, but keys {b}");

    bool keeps_states = onnx_wants_output(node, 2);
    const ir_node *values[3], *results[3] = {x, x, x};
    const expr *place = ir_begin_loop(g)->iteration;
    values[0] = values[2] = next_state(g, &in, ir_carry(g, initial, 0), place);
    const ir_node *query = token(g, in.query, place, 3);
    values[1] = recall(g, nn_repeat(g, values[0], HEADS, sharing, true), query);
    ir_end_loop(g, x->dims[1], false, values, 1 + keeps_states, results);

    weir_dtype state_dtype = (past ? past : node->inputs[QUERY])->dtype;
    onnx_output(node, 1, ir_cast(g, results[0], state_dtype));
    if (keeps_states)
        onnx_output(node, 2, ir_cast(g, nn_move_axis(g, results[2], 0, 1), state_dtype));
    const ir_node *y = nn_merge_axes(g, nn_move_axis(g, results[1], 0, 1), 2, 3);
    if (scale != 0)
        return nn_with_scalar(g, IR_MUL, y, scale);
    return nn_binary(g, IR_DIV, y,
                     ir_unary(g, IR_SQRT, nn_size_value(g, x->dtype, dims[KEY_AXIS])));
}

/* clang-format off */
const onnx_op onnx_streaming_ops[] = {
    /* name               since  inputs */
    {"CausalConvWithState", 27, {2, 4}, onnx_import_formula, .formula = causal_conv},
    {"LinearAttention",     27, {3, 6}, onnx_import_formula, .formula = linear_attention},
    {0},
};
/* clang-format on */
