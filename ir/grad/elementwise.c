/* The gradients of the ops that work on each element alone. Each uses the node's result in place of
 * its operand where it can, so that the operand need not be kept. */
#include "ir/grad/sweep.h"
#include "ir/nn_math.h"

#include <math.h>

/* A tie with a value that needs no gradient gives none, as at the corner of a ReLU. Otherwise the
 * two share it. */
static const ir_node *of_extreme(const sweep *s, const ir_node *y, int side, const ir_node *dy)
{
    ir_graph *g = s->g;
    const ir_node *x = y->inputs[side], *other = y->inputs[!side];
    const ir_node *other_wins = ir_binary(g, IR_EQ, y, other);
    if (!grad_wants(s, other))
        return grad_unless(g, other_wins, dy);
    const ir_node *half =
        grad_where(g, ir_binary(g, IR_EQ, x, other), nn_with_scalar(g, IR_MUL, dy, 0.5));
    return ir_select(g, other_wins, half, dy);
}

/* The limits at a base or exponent of 0 are 0, where the formulas give NaN. */
static const ir_node *of_power(ir_graph *g, const ir_node *y, int side, const ir_node *dy)
{
    const ir_node *base = y->inputs[0], *exponent = y->inputs[1];
    if (side) {
        const ir_node *is_flat = ir_binary(g, IR_AND, nn_with_scalar(g, IR_EQ, base, 0),
                                           nn_scalar_with(g, IR_LE, 0, exponent));
        return grad_unless(g, is_flat, grad_mul(g, grad_mul(g, dy, y), ir_unary(g, IR_LOG, base)));
    }
    const ir_node *lower = ir_binary(g, IR_POW, base, nn_with_scalar(g, IR_SUB, exponent, 1));
    return grad_unless(g, nn_with_scalar(g, IR_EQ, exponent, 0),
                       grad_mul(g, dy, grad_mul(g, exponent, lower)));
}

static const ir_node *of_binary(const sweep *s, const ir_node *y, int side, const ir_node *dy)
{
    ir_graph *g = s->g;
    const ir_node *a = y->inputs[0], *b = y->inputs[1];
    switch (y->op) {
    case IR_SURROGATE:
        return side ? dy : NULL;
    case IR_ADD:
        return dy;
    case IR_SUB:
        return side ? ir_unary(g, IR_NEG, dy) : dy;
    case IR_MUL:
        return grad_mul(g, dy, side ? a : b);
    case IR_DIV:
        return side ? ir_unary(g, IR_NEG, grad_mul(g, grad_div(g, dy, b), y)) : grad_div(g, dy, b);
    case IR_REM:
        return side ? grad_mul(g, dy,
                               ir_unary(g, IR_ROUND, grad_div(g, ir_binary(g, IR_SUB, y, a), b)))
                    : dy;
    case IR_POW:
        return of_power(g, y, side, dy);
    case IR_ATAN2:
        return grad_div(g, grad_mul(g, dy, side ? ir_unary(g, IR_NEG, a) : b),
                        ir_binary(g, IR_ADD, grad_mul(g, a, a), grad_mul(g, b, b)));
    default:
        return of_extreme(s, y, side, dy);
    }
}

static const ir_node *of_unary(ir_graph *g, const ir_node *y, const ir_node *dy)
{
    const ir_node *x = y->inputs[0];
    switch (y->op) {
    case IR_COPY:
    case IR_CAST:
        return ir_cast(g, dy, x->dtype);
    case IR_NEG:
        return ir_unary(g, IR_NEG, dy);
    case IR_ABS:
        return grad_mul(g, dy, nn_sign(g, x));
    case IR_SQRT:
        return grad_div(g, nn_with_scalar(g, IR_MUL, dy, 0.5), y);
    case IR_EXP:
        return grad_mul(g, dy, y);
    case IR_LOG:
        return grad_div(g, dy, x);
    case IR_LOG1P:
        return grad_div(g, dy, nn_with_scalar(g, IR_ADD, x, 1));
    case IR_SIN:
        return grad_mul(g, dy, ir_unary(g, IR_COS, x));
    case IR_COS:
        return grad_mul(g, dy, ir_unary(g, IR_NEG, ir_unary(g, IR_SIN, x)));
    case IR_TANH:
        return grad_mul(g, dy, nn_scalar_with(g, IR_SUB, 1, grad_mul(g, y, y)));
    case IR_LOGISTIC:
        return grad_mul(g, dy, grad_mul(g, y, nn_scalar_with(g, IR_SUB, 1, y)));
    case IR_ERF: {
        const ir_node *bell = ir_unary(g, IR_EXP, ir_unary(g, IR_NEG, grad_mul(g, x, x)));
        return grad_mul(g, dy, nn_with_scalar(g, IR_MUL, bell, M_2_SQRTPI));
    }
    default:
        return ir_fail(g, WEIR_UNSUPPORTED,
                       "a value that is made from the bits of another has no gradient; stop the "
                       "gradient before it");
    }
}

static void select_gradient(sweep *s, const ir_node *node, gradient dy)
{
    ir_graph *g = s->g;
    for (int i = 1; i < 3; i++) {
        if (!grad_wants(s, node->inputs[i]))
            continue;
        const ir_node *is_taken = i == 1 ? node->inputs[0] : nn_not(g, node->inputs[0]);
        const ir_node *value = (i == 1 ? grad_where : grad_unless)(g, node->inputs[0], dy.value);
        grad_add_masked(
            s, node->inputs[i],
            (gradient){value, dy.mask ? ir_binary(g, IR_AND, dy.mask, is_taken) : is_taken});
    }
}

/* Whether the slope is finite whatever the operands are, so that zeros stay zeros. */
static bool has_tame_slope(const ir_node *node, int side)
{
    ir_op op = node->op;
    if (op == IR_MUL || (op == IR_DIV && side == 0)) {
        const void *factor = ir_splat_value(node->inputs[!side]);
        return factor && isnormal(dtype_load_double(node->dtype, factor));
    }
    return op == IR_ADD || op == IR_SUB || op == IR_NEG || op == IR_MIN || op == IR_MAX ||
           op == IR_CAST || op == IR_COPY || op == IR_SURROGATE;
}

/* dx = y * (dy - sum(dy * y)), so that nothing of a softmax is kept but its result. Equal nodes are
 * one node, so building a softmax again tells whether `y` is one. */
static bool softmax_gradient(sweep *s, const ir_node *y, gradient dy)
{
    ir_graph *g = s->g;
    const ir_node *powers = y->op == IR_MUL ? ir_producer(y->inputs[0], IR_EXP) : NULL;
    const ir_node *shifted = powers ? ir_producer(powers->inputs[0], IR_SUB) : NULL;
    const ir_node *repeated = shifted ? ir_producer(shifted->inputs[1], IR_BROADCAST) : NULL;
    const ir_node *highest =
        repeated ? ir_producer(ir_storage(repeated->inputs[0]), IR_REDUCE) : NULL;
    if (!highest || highest->inputs[0] != shifted->inputs[0] ||
        nn_softmax(g, highest->inputs[0], __builtin_ctz(highest->reduce.axes)) != y)
        return false;
    if (dy.mask) /* Models select zeros in place of a row that is all masked, and so NaN. */
        y = grad_where(g, ir_binary(g, IR_EQ, y, y), y);
    uint32_t axes = highest->reduce.axes;
    const ir_node *mean =
        nn_broadcast_reduced(g, ir_reduce(g, grad_mul(g, dy.value, y), IR_ADD, axes), axes, y);
    grad_add(s, highest->inputs[0], grad_mul(g, y, ir_binary(g, IR_SUB, dy.value, mean)));
    return true;
}

void grad_elementwise(sweep *s, const ir_node *node, gradient dy)
{
    ir_graph *g = s->g;
    if (node->op == IR_SELECT) {
        select_gradient(s, node, dy);
        return;
    }
    if (softmax_gradient(s, node, dy))
        return;
    for (int side = 0; side < node->input_count; side++) {
        if (!grad_wants(s, node->inputs[side]) && node->op != IR_BITCAST)
            continue;
        const ir_node *dx = node->input_count == 1 ? of_unary(g, node, dy.value)
                                                   : of_binary(s, node, side, dy.value);
        if (dx && dy.mask && !has_tame_slope(node, side))
            dx = grad_where(g, dy.mask, dx);
        grad_add_masked(s, node->inputs[side], (gradient){dx, dy.mask});
    }
}
