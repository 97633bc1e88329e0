/* (sums * s + b) / t => sums * (s / t) + b / t. It rounds differently, which only moves a value
 * that is all but halfway between two levels. So it is kept to values made from integer products,
 * which already round unlike the float operators that they stand for. */
#include "passes/requantize.h"

#include "ir/nn.h"
#include "ir/position.h"
#include "ir/rewrite.h"

enum { MAX_VISITS = 64 };

static bool is_made_from_sums(const ir_node *x, int *visits_left)
{
    if (ir_op_family(x->op) == IR_ANCHOR)
        return x->product.widens && x->dtype == WEIR_I32;
    if (x->constant || --*visits_left < 0 ||
        !(ir_op_family(x->op) == IR_ELEMENTWISE || ir_is_view(x)))
        return false;
    for (int i = 0; i < x->input_count; i++)
        if (is_made_from_sums(x->inputs[i], visits_left))
            return true;
    return false;
}

/* x / divisor, if only constants need dividing; otherwise NULL. */
static const ir_node *divide_constants(ir_graph *g, const ir_node *x, double divisor,
                                       int *visits_left)
{
    if (--*visits_left < 0)
        return NULL;
    if (ir_is_view(x)) {
        const ir_node *inner = divide_constants(g, x->inputs[0], divisor, visits_left);
        return inner ? ir_rebuild(g, x, &inner) : NULL;
    }
    if (x->constant)
        return nn_with_scalar(g, IR_DIV, x, divisor);
    if (x->op == IR_MUL && (x->inputs[0]->constant || x->inputs[1]->constant)) {
        int side = x->inputs[1]->constant;
        const ir_node *factor = divide_constants(g, x->inputs[side], divisor, visits_left);
        return factor ? ir_binary(g, IR_MUL, x->inputs[!side], factor) : NULL;
    }
    if (x->op != IR_ADD && x->op != IR_SUB && x->op != IR_MIN && x->op != IR_MAX)
        return NULL;
    const ir_node *a = divide_constants(g, x->inputs[0], divisor, visits_left);
    const ir_node *b = a ? divide_constants(g, x->inputs[1], divisor, visits_left) : NULL;
    return b ? ir_binary(g, x->op, a, b) : NULL;
}

const ir_node *requantize_quotient(ir_graph *g, const ir_node *quotient, bool is_alone)
{
    const void *element = quotient->op == IR_DIV ? ir_splat_value(quotient->inputs[1]) : NULL;
    double divisor =
        element && quotient->dtype == WEIR_F32 ? dtype_load_double(WEIR_F32, element) : 0;
    /* With a divisor of ordinary size, no constant overflows or vanishes to any effect. */
    if (!(divisor >= 0x1p-40 && divisor <= 0x1p40) ||
        !is_made_from_sums(quotient->inputs[0], &(int){MAX_VISITS}))
        return NULL;
    const ir_node *x = quotient->inputs[0];
    const ir_node *divided = is_alone ? divide_constants(g, x, divisor, &(int){MAX_VISITS}) : NULL;
    return divided ? divided : nn_with_scalar(g, IR_MUL, x, 1 / divisor);
}
