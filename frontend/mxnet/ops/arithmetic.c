/* Elementwise arithmetic, comparison, logic and casts. */
#include "frontend/mxnet/node.h"
#include "ir/nn_math.h"

#include <math.h>

/* ---- Two operands ------------------------------------------------------------------------- */

/* What to do besides the row's primitive. */
enum { SWAPPED = 1, NEGATED = 2, LOGICAL = 4, HYPOTENUSE = 8, TRUE_DIVISION = 16 };

static const ir_node *power(ir_graph *g, const ir_node *base, const ir_node *exponent)
{
    if (ir_is_splat(exponent, 2))
        return ir_binary(g, IR_MUL, base, base);
    weir_dtype dtype = dtype_is_float(base->dtype) ? base->dtype : WEIR_F64;
    const ir_node *real = ir_cast(g, base, dtype);
    return ir_binary(g, IR_POW, real, ir_cast(g, exponent, dtype));
}

/* The operands have the same dims. A comparison gives their type, except in NumPy's operators. */
static const ir_node *combine(mx_node *node, const ir_node *first, const ir_node *second)
{
    ir_graph *g = node->graph;
    int variant = node->op->variant;
    ir_op op = node->op->primitive;
    const ir_node *a = variant & SWAPPED ? second : first, *b = variant & SWAPPED ? first : second;
    weir_dtype dtype = a->dtype;
    if (a->dtype != b->dtype)
        return mx_invalid(node, "the operands are %s and %s, but must have one type",
                          ir_type_text(g, first), ir_type_text(g, second));
    if (variant & TRUE_DIVISION && node->is_numpy && !dtype_is_float(dtype))
        dtype = WEIR_F32;
    a = ir_cast(g, nn_widen(g, a),
                variant & LOGICAL      ? WEIR_BOOL
                : dtype_is_half(dtype) ? WEIR_F32
                                       : dtype);
    b = ir_cast(g, b, a->dtype);

    const ir_node *y;
    if (variant & HYPOTENUSE) {
        a = nn_power(g, ir_cast(g, a, WEIR_F64), 2);
        y = ir_unary(g, IR_SQRT, ir_binary(g, IR_ADD, a, nn_power(g, ir_cast(g, b, WEIR_F64), 2)));
    } else if (op == IR_REM) {
        y = nn_floored_remainder(g, a, b);
        if (!node->is_numpy) {
            const ir_node *by_zero = nn_with_scalar(g, IR_EQ, b, 0);
            y = ir_select(g, by_zero, ir_full_like(g, y, 0), y);
        }
    } else {
        y = op == IR_POW ? power(g, a, b) : ir_binary(g, op, a, b);
    }
    if (variant & NEGATED)
        y = nn_not(g, y);
    return y->dtype == WEIR_BOOL && node->is_numpy ? y : ir_cast(g, y, dtype);
}

static const ir_node *same_shapes(mx_node *node, const ir_node *x)
{
    return combine(node, x,
                   mx_with_dims(node, node->inputs[1], "the second operand", x->rank, x->dims));
}

/* An input's size that meets a weight's is taken to be the same, as a colour's mean has it. */
static void fit_to_weight(mx_node *node, const ir_node *x, const ir_node *weight)
{
    ir_graph *g = node->graph;
    node->walk->stretched_ranks += !x->constant && x->rank < weight->rank;
    if (g == node->walk->model->job->graph || !weight->constant)
        return;
    for (int back = 1; back <= x->rank && back <= weight->rank; back++) {
        const expr *size = x->dims[x->rank - back], *fixed = weight->dims[weight->rank - back];
        if (size->kind == EXPR_SYMBOL && fixed->value > 1)
            ir_require(g, IR_EQUAL, size, fixed, "sizes {a} and {b} differ");
    }
}

static const ir_node *broadcasting(mx_node *node, const ir_node *x)
{
    const ir_node *operands[] = {x, node->inputs[1]};
    fit_to_weight(node, operands[0], operands[1]);
    fit_to_weight(node, operands[1], operands[0]);
    nn_broadcast_together(node->graph, operands, 2);
    return combine(node, operands[0], operands[1]);
}

static const ir_node *with_scalar(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    ir_op op = node->op->primitive;
    bool is_whole = mx_attr_flag(node, "is_int", true);
    bool compares = op == IR_EQ || op == IR_LT || op == IR_LE;
    weir_dtype dtype = x->dtype;
    if (node->is_numpy && node->op->variant & TRUE_DIVISION && !dtype_is_float(dtype))
        x = ir_cast(g, x, WEIR_F32);
    else if (!dtype_is_float(dtype) && !is_whole)
        x = ir_cast(g, x, WEIR_F64);
    else if (dtype == WEIR_BOOL && !compares)
        x = ir_cast(g, x, WEIR_I64);
    return combine(node, x, ir_full_like(g, x, mx_attr_float(node, "scalar", 1)));
}

static const ir_node *sum_of_inputs(mx_node *node, const ir_node *x)
{
    for (int i = 1; i < node->input_count; i++)
        x = ir_binary(node->graph, IR_ADD, x, node->inputs[i]);
    return x;
}

/* The condition has the operands' shape, or is a vector that chooses whole rows. */
static const ir_node *where(mx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *condition = ir_cast(g, x, WEIR_BOOL), *then = node->inputs[1];
    if (node->is_numpy)
        return nn_select(g, condition, then, node->inputs[2]);
    if (x->rank == 1 && then->rank > 1)
        condition = nn_broadcast_along(
            g, mx_with_dims(node, condition, "the condition", 1, then->dims), 0, then);
    return ir_select(g, condition, then, node->inputs[2]);
}

/* ---- One operand -------------------------------------------------------------------------- */

static const ir_node *reciprocal(ir_graph *g, const ir_node *x)
{
    return nn_scalar_with(g, IR_DIV, 1, x);
}

static const ir_node *square(ir_graph *g, const ir_node *x)
{
    return nn_power(g, x, 2);
}

static const ir_node *inverse_root(ir_graph *g, const ir_node *x)
{
    return reciprocal(g, ir_unary(g, IR_SQRT, x));
}

static const ir_node *with_sign_of(ir_graph *g, const ir_node *x, const ir_node *magnitude)
{
    return ir_binary(g, IR_MUL, nn_sign(g, x), magnitude);
}

static const ir_node *cube_root(ir_graph *g, const ir_node *x)
{
    return with_sign_of(g, x, nn_power(g, ir_unary(g, IR_ABS, x), 1.0 / 3));
}

static const ir_node *inverse_cube_root(ir_graph *g, const ir_node *x)
{
    return reciprocal(g, cube_root(g, x));
}

/* tanh(x / 2) * (exp(x) + 1), which does not cancel near 0. */
static const ir_node *exp_minus_one(ir_graph *g, const ir_node *x)
{
    const ir_node *ratio = ir_unary(g, IR_TANH, nn_with_scalar(g, IR_MUL, x, 0.5));
    return ir_binary(g, IR_MUL, ratio, nn_with_scalar(g, IR_ADD, ir_unary(g, IR_EXP, x), 1));
}

static const ir_node *log_two(ir_graph *g, const ir_node *x)
{
    return nn_with_scalar(g, IR_DIV, ir_unary(g, IR_LOG, x), M_LN2);
}

static const ir_node *log_ten(ir_graph *g, const ir_node *x)
{
    return nn_with_scalar(g, IR_DIV, ir_unary(g, IR_LOG, x), M_LN10);
}

static const ir_node *degrees(ir_graph *g, const ir_node *x)
{
    return nn_with_scalar(g, IR_MUL, x, 180 / M_PI);
}

static const ir_node *radians(ir_graph *g, const ir_node *x)
{
    return nn_with_scalar(g, IR_MUL, x, M_PI / 180);
}

static const ir_node *truncated(ir_graph *g, const ir_node *x)
{
    return with_sign_of(g, x, ir_unary(g, IR_FLOOR, ir_unary(g, IR_ABS, x)));
}

/* floor(x), or one more if the fraction passes `test` against a half. */
static const ir_node *nearest(ir_graph *g, const ir_node *x, ir_op test)
{
    const ir_node *below = ir_unary(g, IR_FLOOR, x);
    const ir_node *rises = nn_scalar_with(g, test, 0.5, ir_binary(g, IR_SUB, x, below));
    return ir_binary(g, IR_ADD, below, ir_cast(g, rises, x->dtype));
}

const ir_node *mx_round(ir_graph *g, const ir_node *x)
{
    return with_sign_of(g, x, nearest(g, ir_unary(g, IR_ABS, x), IR_LE));
}

/* MXNet's `rint` takes halves down, unlike C's. */
static const ir_node *round_down_halves(ir_graph *g, const ir_node *x)
{
    return nearest(g, x, IR_LT);
}

static const ir_node *rounding(mx_node *node, const ir_node *x)
{
    return dtype_is_float(x->dtype) ? mx_unary(node, x) : x;
}

static const ir_node *logical_not(mx_node *node, const ir_node *x)
{
    const ir_node *y = nn_with_scalar(node->graph, IR_EQ, x, 0);
    return node->is_numpy ? y : ir_cast(node->graph, y, x->dtype);
}

static const ir_node *clip(mx_node *node, const ir_node *x)
{
    double low = mx_attr_float(node, "a_min", -INFINITY);
    return nn_clamp(node->graph, x, low, mx_attr_float(node, "a_max", INFINITY));
}

static const ir_node *cast(mx_node *node, const ir_node *x)
{
    return ir_cast(node->graph, x, mx_attr_dtype(node, "dtype", 0));
}

/* Mixed precision leaves integers alone. */
static const ir_node *amp_cast(mx_node *node, const ir_node *x)
{
    const ir_node *y = cast(node, x);
    return dtype_is_float(x->dtype) ? y : x;
}

static const ir_node *amp_multicast(mx_node *node, const ir_node *x)
{
    bool narrows = mx_attr_flag(node, "cast_narrow", false);
    mx_attr_ignore(node, "num_outputs");
    weir_dtype dtype = x->dtype;
    for (int i = 0; i < node->input_count; i++) {
        weir_dtype other = node->inputs[i]->dtype;
        if (!dtype_is_float(other))
            return mx_unsupported(node, "the inputs must be floats");
        if (dtype_size(other) != dtype_size(dtype) &&
            (dtype_size(other) < dtype_size(dtype)) == narrows)
            dtype = other;
    }
    for (int i = 1; i < node->input_count; i++)
        mx_add_output(node, ir_cast(node->graph, node->inputs[i], dtype));
    return ir_cast(node->graph, x, dtype);
}

/* The three forms of one operation. */
#define FORMS(elementwise, broadcast, scalar, op, how)                          \
    {elementwise, {2, 2}, same_shapes, .primitive = (op), .variant = (how)},    \
        {broadcast, {2, 2}, broadcasting, .primitive = (op), .variant = (how)}, \
    {                                                                           \
        scalar, {1, 1}, with_scalar, .primitive = (op), .variant = (how)        \
    }
#define REVERSED(names, op, how) \
    {names, {1, 1}, with_scalar, .primitive = (op), .variant = SWAPPED | (how)}
#define UNARY(names, ...) {names, {1, 1}, mx_unary, MX_WIDENS, __VA_ARGS__}

/* clang-format off */
const mx_op mx_arithmetic_ops[] = {
    FORMS("elemwise_add _plus _Plus _add _grad_add", "broadcast_add broadcast_plus _npi_add",
          "_plus_scalar _PlusScalar _npi_add_scalar", IR_ADD, 0),
    FORMS("elemwise_sub _minus _Minus _sub", "broadcast_sub broadcast_minus _npi_subtract",
          "_minus_scalar _MinusScalar _npi_subtract_scalar", IR_SUB, 0),
    FORMS("elemwise_mul _mul _Mul", "broadcast_mul _npi_multiply",
          "_mul_scalar _MulScalar _npi_multiply_scalar", IR_MUL, 0),
    FORMS("elemwise_div _div _Div", "broadcast_div _npi_true_divide",
          "_div_scalar _DivScalar _npi_true_divide_scalar", IR_DIV, TRUE_DIVISION),
    FORMS("_mod _Mod", "broadcast_mod _npi_mod",
          "_mod_scalar _ModScalar _npi_mod_scalar", IR_REM, 0),
    FORMS("_power _Power", "broadcast_power _npi_power",
          "_power_scalar _PowerScalar _npi_power_scalar", IR_POW, 0),
    FORMS("_maximum _Maximum", "broadcast_maximum _npi_maximum",
          "_maximum_scalar _MaximumScalar _npi_maximum_scalar", IR_MAX, 0),
    FORMS("_minimum _Minimum", "broadcast_minimum _npi_minimum",
          "_minimum_scalar _MinimumScalar _npi_minimum_scalar", IR_MIN, 0),
    FORMS("_hypot _Hypot", "broadcast_hypot _npi_hypot",
          "_hypot_scalar _HypotScalar", IR_ADD, HYPOTENUSE),
    FORMS("_equal _Equal", "broadcast_equal _npi_equal",
          "_equal_scalar _EqualScalar _npi_equal_scalar", IR_EQ, 0),
    FORMS("_not_equal _Not_Equal", "broadcast_not_equal _npi_not_equal",
          "_not_equal_scalar _NotEqualScalar _npi_not_equal_scalar", IR_EQ, NEGATED),
    FORMS("_lesser _Lesser", "broadcast_lesser _npi_less",
          "_lesser_scalar _LesserScalar _npi_less_scalar", IR_LT, 0),
    FORMS("_lesser_equal _Lesser_Equal", "broadcast_lesser_equal _npi_less_equal",
          "_lesser_equal_scalar _LesserEqualScalar _npi_less_equal_scalar", IR_LE, 0),
    FORMS("_greater _Greater", "broadcast_greater _npi_greater",
          "_greater_scalar _GreaterScalar _npi_greater_scalar", IR_LT, SWAPPED),
    FORMS("_greater_equal _Greater_Equal", "broadcast_greater_equal _npi_greater_equal",
          "_greater_equal_scalar _GreaterEqualScalar _npi_greater_equal_scalar", IR_LE, SWAPPED),
    FORMS("_logical_and", "broadcast_logical_and", "_logical_and_scalar", IR_AND, LOGICAL),
    FORMS("_logical_or", "broadcast_logical_or", "_logical_or_scalar", IR_OR, LOGICAL),
    FORMS("_logical_xor", "broadcast_logical_xor", "_logical_xor_scalar", IR_XOR, LOGICAL),
    REVERSED("_rminus_scalar _RMinusScalar _npi_rsubtract_scalar", IR_SUB, 0),
    REVERSED("_rdiv_scalar _RDivScalar _npi_rtrue_divide_scalar", IR_DIV, TRUE_DIVISION),
    REVERSED("_rmod_scalar _RModScalar _npi_rmod_scalar", IR_REM, 0),
    REVERSED("_rpower_scalar _RPowerScalar _npi_rpower_scalar", IR_POW, 0),

    UNARY("abs _npi_absolute",          .primitive = IR_ABS),
    UNARY("arccos _npi_arccos",         .function = nn_acos),
    UNARY("arccosh _npi_arccosh",       .function = nn_acosh),
    UNARY("arcsin _npi_arcsin",         .function = nn_asin),
    UNARY("arcsinh _npi_arcsinh",       .function = nn_asinh),
    UNARY("arctan _npi_arctan",         .function = nn_atan),
    UNARY("arctanh _npi_arctanh",       .function = nn_atanh),
    UNARY("cbrt _npi_cbrt",             .function = cube_root),
    UNARY("cos _npi_cos",               .primitive = IR_COS),
    UNARY("cosh _npi_cosh",             .function = nn_cosh),
    UNARY("degrees _npi_degrees",       .function = degrees),
    UNARY("erf",                        .primitive = IR_ERF),
    UNARY("exp _npi_exp",               .primitive = IR_EXP),
    UNARY("expm1 _npi_expm1",           .function = exp_minus_one),
    UNARY("log _npi_log",               .primitive = IR_LOG),
    UNARY("log10 _npi_log10",           .function = log_ten),
    UNARY("log1p _npi_log1p",           .primitive = IR_LOG1P),
    UNARY("log2 _npi_log2",             .function = log_two),
    UNARY("negative _npi_negative",     .primitive = IR_NEG),
    UNARY("radians _npi_radians",       .function = radians),
    UNARY("rcbrt",                      .function = inverse_cube_root),
    UNARY("reciprocal _npi_reciprocal", .function = reciprocal),
    UNARY("rsqrt",                      .function = inverse_root),
    UNARY("sign _npi_sign _contrib_sign_ste", .function = nn_sign),
    UNARY("sin _npi_sin",               .primitive = IR_SIN),
    UNARY("sinh _npi_sinh",             .function = nn_sinh),
    UNARY("sqrt _npi_sqrt",             .primitive = IR_SQRT),
    UNARY("square _npi_square",         .function = square),
    UNARY("tan _npi_tan",               .function = nn_tan),
    UNARY("tanh _npi_tanh",             .primitive = IR_TANH),

    {"ceil _npi_ceil",                {1, 1}, rounding, MX_WIDENS, .function = nn_ceil},
    {"floor _npi_floor",              {1, 1}, rounding, MX_WIDENS, .primitive = IR_FLOOR},
    {"rint _npi_rint",                {1, 1}, rounding, MX_WIDENS, .function = round_down_halves},
    {"round _contrib_round_ste",      {1, 1}, rounding, MX_WIDENS, .function = mx_round},
    {"trunc fix _npi_trunc _npi_fix", {1, 1}, rounding, MX_WIDENS, .function = truncated},

    {"add_n ElementWiseSum",          {1, MX_ANY}, sum_of_inputs, .flags = MX_WIDENS},
    {"amp_cast",                      {1, 1},      .import = amp_cast},
    {"amp_multicast",                 {1, MX_ANY}, .import = amp_multicast},
    {"Cast cast",                     {1, 1},      .import = cast},
    {"clip",                          {1, 1},      .import = clip},
    {"logical_not _npi_logical_not",  {1, 1},      .import = logical_not},
    {"where _npi_where",              {3, 3},      .import = where},
    {0},
};
/* clang-format on */
