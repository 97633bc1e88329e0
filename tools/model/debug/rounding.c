/* Tells a fault from rounding. A sum that cancels, or a value on the edge of a `round` or a
 * comparison, turns an error in the last place into a large one, in any engine. */
#include "tools/model/debug/gap.h"

#include "ir/eval.h"
#include "ir/nn.h"
#include "ir/rewrite.h"
#include "tools/model/debug/search.h"

#include <math.h>

enum {
    TRIALS = 3,
    MARGIN = 4,     /* by which a departure may exceed what the nudges did */
    HOPELESS = 100, /* past this margin, no other trial is made */
};

typedef struct precision {
    double tolerance, nudge;
} precision;

static precision precision_of(weir_dtype dtype)
{
    return dtype == WEIR_BF16  ? (precision){3e-2, 0x1p-6}
           : dtype == WEIR_F16 ? (precision){4e-3, 0x1p-9}
           : dtype == WEIR_F32 ? (precision){1e-4, 0x1p-18}
                               : (precision){1e-9, 0x1p-47};
}

/* tf32 has the digits of f16. */
static precision precision_at(const ir_node *node, const weir_options *options)
{
    bool is_product = ir_op_family(node->op) == IR_ANCHOR && node->dtype == WEIR_F32;
    return precision_of(is_product && options->allows_bf16   ? WEIR_BF16
                        : is_product && options->allows_tf32 ? WEIR_F16
                                                             : node->dtype);
}

double rounding_tolerance(const ir_graph *g, const weir_options *options,
                          const weir_tensor *expected)
{
    double tolerance = precision_of(expected ? weir_tensor_dtype(expected) : WEIR_F64).tolerance;
    for (size_t i = 0; i < g->nodes.count; i++)
        tolerance = fmax(tolerance, precision_at(g->nodes.items[i], options).tolerance);
    return tolerance;
}

/* ---- Nudging ------------------------------------------------------------------------------ */

typedef struct nudging {
    const weir_options *options;
    int64_t seed;
} nudging;

static bool is_inexact(const ir_node *node)
{
    static const ir_op ops[] = {IR_ADD,    IR_SUB,   IR_MUL,      IR_DIV,   IR_POW,      IR_ATAN2,
                                IR_SQRT,   IR_EXP,   IR_LOG,      IR_LOG1P, IR_SIN,      IR_COS,
                                IR_TANH,   IR_ERF,   IR_LOGISTIC, IR_CONV,  IR_CUMULATE, IR_MATMUL,
                                IR_REDUCE, IR_ROUND, IR_FLOOR};
    bool is_listed = false;
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        is_listed |= node->op == ops[i];
    return is_listed && dtype_is_float(node->dtype);
}

static const ir_node *with_integer(ir_graph *g, ir_op op, const ir_node *x, int64_t number)
{
    return ir_binary(g, op, x, ir_broadcast(g, ir_integer(g, WEIR_I64, number), x->rank, x->dims));
}

/* Each element times a number of its own, within `size` of 1. A whole number is likely to be exact,
 * and to be cast to an integer later, so it stays. */
static const ir_node *nudge(ir_graph *g, const ir_node *x, double size, int64_t seed)
{
    const ir_node *place = with_integer(g, IR_ADD, ir_iota(g, ir_element_count(g, x)), seed);
    const ir_node *mixed = with_integer(g, IR_MUL, place, INT64_C(0x2545f4914f6cdd1d));
    const ir_node *byte = with_integer(g, IR_SHR, ir_binary(g, IR_MUL, mixed, place), 56);
    const ir_node *wide = nn_widen(g, x);
    const ir_node *step = ir_cast(g, ir_reshape(g, byte, x->rank, x->dims), wide->dtype);
    step = ir_binary(g, IR_MUL, step, ir_full_like(g, step, size / 128));
    step = ir_binary(g, IR_ADD, step, ir_full_like(g, step, 1));
    const ir_node *is_whole = ir_binary(g, IR_EQ, wide, ir_unary(g, IR_ROUND, wide));
    return ir_cast(g, ir_select(g, is_whole, wide, ir_binary(g, IR_MUL, wide, step)), x->dtype);
}

static const ir_node *nudge_operands(ir_rewriter *r, const ir_node *node,
                                     const ir_node *const *inputs)
{
    nudging *n = r->context;
    if (!is_inexact(node))
        return NULL;
    const ir_node *operands[2];
    for (int i = 0; i < node->input_count; i++) {
        n->seed += 1000003;
        bool stays = ir_splat_value(inputs[i]) || (node->op == IR_POW && i == 1);
        operands[i] = stays ? inputs[i]
                            : nudge(r->g, inputs[i], precision_at(node, n->options).nudge, n->seed);
    }
    return ir_copy_node(r, node, operands);
}

/* NULL if it fails. */
static const weir_tensor *evaluate_one(arena *a, const ir_graph *g, weir_tensor *const *inputs,
                                       size_t index)
{
    weir_tensor **outputs = tensors_new(a, g->outputs.count);
    return has_evaluated(ir_evaluate(g, inputs, g->inputs.count, outputs)) ? outputs[index] : NULL;
}

bool rounding_explains(const ir_graph *g, const weir_options *options, weir_tensor *const *inputs,
                       size_t index, const gap *observed)
{
    if (observed->is_misfit || observed->is_infinite)
        return false;
    arena *a = arena_new(g->shared);
    const weir_tensor *plain = evaluate_one(a, g, inputs, index);
    nudging n = {options, 0};
    double margin = INFINITY;
    for (int trial = 0; plain && trial < TRIALS && margin > MARGIN; trial++) {
        const weir_tensor *moved =
            evaluate_one(a, ir_rewrite(g, nudge_operands, &n), inputs, index);
        gap noise = moved ? gap_between(moved, plain, INFINITY) : (gap){0};
        margin = fmax(observed->error / noise.error, observed->norm / noise.norm);
        if (margin > HOPELESS && observed->wrong.count > HOPELESS)
            break;
    }
    arena_free(a);
    return margin <= MARGIN;
}
