/* Elementwise arithmetic, comparison, logic and casts. */
#include "frontend/onnx/node.h"

#include "ir/narrow.h"

#include <math.h>

/* ---- Two or more operands ----------------------------------------------------------------- */

/* Before opset 7, an "axis" could say where the second operand lines up with the first. */
static const ir_node *second_operand(onnx_node *node)
{
    const ir_node *a = onnx_input(node, 0), *b = onnx_input(node, 1);
    if (node->opset >= 7)
        return b;
    onnx_attr_ignore(node, "broadcast");
    if (!onnx_attr(node, "axis", ONNX_INT))
        return b;
    int trailing = a->rank - onnx_attr_axis(node, 0, a->rank) - b->rank;
    return nn_unsqueeze(node->graph, b, nn_axis_range(b->rank, b->rank + trailing));
}

static void import_binary(onnx_node *node)
{
    const ir_node *b = second_operand(node);
    onnx_output(node, 0, nn_binary(node->graph, node->op->primitive, onnx_input(node, 0), b));
}

static void import_swapped(onnx_node *node)
{
    const ir_node *b = second_operand(node);
    onnx_output(node, 0, nn_binary(node->graph, node->op->primitive, b, onnx_input(node, 0)));
}

static const ir_node *combine_inputs(onnx_node *node, const ir_node *first)
{
    for (int i = 1; i < node->input_count; i++)
        if (node->inputs[i])
            first = nn_binary(node->graph, node->op->primitive, first,
                              nn_widen(node->graph, node->inputs[i]));
    return first;
}

static const ir_node *mean_of_inputs(onnx_node *node, const ir_node *first)
{
    return nn_with_scalar(node->graph, IR_DIV, combine_inputs(node, first), node->input_count);
}

static void import_mod(onnx_node *node)
{
    ir_graph *g = node->graph;
    const ir_node *rest = nn_binary(g, IR_REM, onnx_input(node, 0), onnx_input(node, 1));
    if (!onnx_attr_flag(node, "fmod", false) && !dtype_is_unsigned_integer(rest->dtype)) {
        const ir_node *divisor = nn_broadcast_like(g, onnx_input(node, 1), rest);
        const ir_node *wrapped = ir_binary(g, IR_ADD, rest, divisor);
        const ir_node *down = ir_select(g, nn_scalar_with(g, IR_LT, 0, rest), wrapped, rest);
        const ir_node *up = ir_select(g, nn_with_scalar(g, IR_LT, rest, 0), wrapped, rest);
        rest = ir_select(g, nn_with_scalar(g, IR_LT, divisor, 0), down, up);
    }
    onnx_output(node, 0, rest);
}

/* Exact, by repeated squaring. An exponent outside [0, 63] leaves a result that fits only for a
 * base of 0, 1 or -1, where its parity is all that matters. */
static const ir_node *integer_power(ir_graph *g, const ir_node *base, const ir_node *exponent)
{
    const ir_node *negative = nn_with_scalar(g, IR_LT, exponent, 0);
    const ir_node *outside = ir_binary(g, IR_OR, negative, nn_scalar_with(g, IR_LT, 63, exponent));
    exponent = ir_select(g, outside, nn_with_scalar(g, IR_OR, exponent, 62), exponent);
    const ir_node *power = ir_full_like(g, base, 1), *square = base;
    for (int bit = 1; bit < 64; bit *= 2) {
        const ir_node *is_set = ir_cast(g, nn_with_scalar(g, IR_AND, exponent, bit), WEIR_BOOL);
        power = ir_select(g, is_set, ir_binary(g, IR_MUL, power, square), power);
        square = ir_binary(g, IR_MUL, square, square);
    }
    const ir_node *large = nn_scalar_with(g, IR_LT, 1, ir_unary(g, IR_ABS, base));
    return ir_select(g, ir_binary(g, IR_AND, negative, large), ir_full_like(g, base, 0), power);
}

static const ir_node *power(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *operands[] = {x, second_operand(node)};
    nn_broadcast_together(g, operands, 2);
    const ir_node *base = operands[0], *exponent = operands[1];
    if (ir_is_splat(exponent, 1))
        return base;
    if (ir_is_splat(exponent, 2))
        return ir_binary(g, IR_MUL, base, base);
    if (ir_is_splat(exponent, 3))
        return ir_binary(g, IR_MUL, ir_binary(g, IR_MUL, base, base), base);
    if (dtype_is_integer(base->dtype) && dtype_is_integer(exponent->dtype))
        return integer_power(g, base, exponent);
    weir_dtype dtype = dtype_is_float(base->dtype) ? base->dtype : WEIR_F64;
    return ir_binary(g, IR_POW, ir_cast(g, base, dtype), ir_cast(g, exponent, dtype));
}

static void import_bit_shift(onnx_node *node)
{
    if (!onnx_attr(node, "direction", ONNX_STRING))
        onnx_invalid(node, "attribute \"direction\" is missing");
    ir_op op = onnx_attr_choice(node, "direction", "LEFT RIGHT") ? IR_SHR : IR_SHL;
    onnx_output(node, 0, nn_binary(node->graph, op, onnx_input(node, 0), onnx_input(node, 1)));
}

static void import_where(onnx_node *node)
{
    onnx_output(node, 0, nn_select(node->graph, node->inputs[0], node->inputs[1], node->inputs[2]));
}

/* ---- One operand -------------------------------------------------------------------------- */

static void import_unary(onnx_node *node)
{
    onnx_output(node, 0, ir_unary(node->graph, node->op->primitive, onnx_input(node, 0)));
}

static const ir_node *identity(__attribute__((unused)) onnx_node *node, const ir_node *x)
{
    return x;
}

/* For a formula whose type is its own business. */
static void import_directly(onnx_node *node)
{
    onnx_output(node, 0, node->op->formula(node, onnx_input(node, 0)));
}

static const ir_node *ceiling(onnx_node *node, const ir_node *x)
{
    return nn_ceil(node->graph, x);
}

static const ir_node *reciprocal(onnx_node *node, const ir_node *x)
{
    return nn_scalar_with(node->graph, IR_DIV, 1, x);
}

static const ir_node *sign(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *rest = ir_select(g, nn_with_scalar(g, IR_LT, x, 0), ir_full_like(g, x, -1), x);
    return ir_select(g, nn_scalar_with(g, IR_LT, 0, x), ir_full_like(g, x, 1), rest);
}

static const ir_node *error_function(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    return ir_unary(g, IR_ERF, dtype_is_integer(x->dtype) ? ir_cast(g, x, WEIR_F64) : x);
}

static const ir_node *tangent(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *sine = ir_unary(g, IR_SIN, x);
    return ir_binary(g, IR_DIV, sine, ir_unary(g, IR_COS, x));
}

/* sqrt(1 - x^2), factored so that it stays exact near 1. */
static const ir_node *other_leg(ir_graph *g, const ir_node *x)
{
    const ir_node *below = nn_scalar_with(g, IR_SUB, 1, x);
    return ir_unary(g, IR_SQRT, ir_binary(g, IR_MUL, below, nn_with_scalar(g, IR_ADD, x, 1)));
}

static const ir_node *arcsine(onnx_node *node, const ir_node *x)
{
    return ir_binary(node->graph, IR_ATAN2, x, other_leg(node->graph, x));
}

static const ir_node *arccosine(onnx_node *node, const ir_node *x)
{
    return ir_binary(node->graph, IR_ATAN2, other_leg(node->graph, x), x);
}

static const ir_node *arctangent(onnx_node *node, const ir_node *x)
{
    return nn_with_scalar(node->graph, IR_ATAN2, x, 1);
}

/* From exp(|x| / 2), so that it overflows no sooner than the result does. */
static const ir_node *hyperbolic_cosine(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *root =
        ir_unary(g, IR_EXP, nn_with_scalar(g, IR_MUL, ir_unary(g, IR_ABS, x), 0.5));
    const ir_node *large = ir_binary(g, IR_MUL, nn_with_scalar(g, IR_MUL, root, 0.5), root);
    return ir_binary(g, IR_ADD, large, nn_scalar_with(g, IR_DIV, 0.25, large));
}

/* A product rather than a difference, which would cancel near 0. */
static const ir_node *hyperbolic_sine(onnx_node *node, const ir_node *x)
{
    const ir_node *cosine = hyperbolic_cosine(node, x);
    return ir_binary(node->graph, IR_MUL, ir_unary(node->graph, IR_TANH, x), cosine);
}

/* log1p(a + a / (1/a + sqrt(1/a^2 + 1))) for a = |x|: it neither cancels nor squares a large a. */
static const ir_node *area_sine(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *size = ir_unary(g, IR_ABS, x), *inverse = reciprocal(node, size);
    const ir_node *square = nn_with_scalar(g, IR_ADD, ir_binary(g, IR_MUL, inverse, inverse), 1);
    const ir_node *divisor = ir_binary(g, IR_ADD, inverse, ir_unary(g, IR_SQRT, square));
    const ir_node *excess = ir_binary(g, IR_ADD, size, ir_binary(g, IR_DIV, size, divisor));
    const ir_node *magnitude = ir_unary(g, IR_LOG1P, excess);
    return ir_binary(g, IR_MUL, sign(node, x), magnitude);
}

static const ir_node *area_cosine(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *below = nn_with_scalar(g, IR_SUB, x, 1);
    const ir_node *above = ir_unary(g, IR_SQRT, nn_with_scalar(g, IR_ADD, x, 1));
    const ir_node *root = ir_binary(g, IR_MUL, ir_unary(g, IR_SQRT, below), above);
    return ir_unary(g, IR_LOG1P, ir_binary(g, IR_ADD, below, root));
}

static const ir_node *area_tangent(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *down = ir_unary(g, IR_LOG1P, ir_unary(g, IR_NEG, x));
    return nn_with_scalar(g, IR_MUL, ir_binary(g, IR_SUB, ir_unary(g, IR_LOG1P, x), down), 0.5);
}

static const ir_node *logical_not(onnx_node *node, const ir_node *x)
{
    return nn_not(node->graph, x);
}

static const ir_node *bitwise_not(onnx_node *node, const ir_node *x)
{
    return nn_binary(node->graph, IR_XOR, x, ir_integer(node->graph, x->dtype, -1));
}

static const ir_node *is_nan(onnx_node *node, const ir_node *x)
{
    x = narrow_decode(node->graph, x);
    return nn_not(node->graph, ir_binary(node->graph, IR_EQ, x, x));
}

static const ir_node *is_infinite(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    bool negative = onnx_attr_flag(node, "detect_negative", true);
    bool positive = onnx_attr_flag(node, "detect_positive", true);
    x = narrow_decode(g, x);
    if (negative && positive)
        return nn_with_scalar(g, IR_EQ, ir_unary(g, IR_ABS, x), INFINITY);
    return nn_with_scalar(g, IR_EQ, x, negative ? -INFINITY : positive ? INFINITY : NAN);
}

/* The type of the second input, or else the one that "to" names. */
static const ir_node *cast(onnx_node *node, const ir_node *x)
{
    static const narrow_direction directions[] = {NARROW_UP, NARROW_DOWN, NARROW_NEAREST};
    narrow_rounding rounding = {.saturates = onnx_attr_flag(node, "saturate", true)};
    rounding.direction = directions[onnx_attr_choice(node, "round_mode", "up down nearest")];
    const ir_node *like = onnx_input(node, 1);
    weir_dtype dtype = like ? like->dtype : onnx_attr_dtype(node, "to", 0);
    return dtype_is_narrow(dtype) && dtype != x->dtype
               ? narrow_encode(node->graph, x, dtype, rounding)
               : ir_cast(node->graph, x, dtype);
}

static const ir_node *bit_cast(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    weir_dtype dtype = onnx_attr_dtype(node, "to", 0);
    if (dtype_bits(dtype) != dtype_bits(x->dtype))
        return onnx_invalid(node, "cannot reinterpret %s as %s: their widths differ",
                            ir_type_text(g, x), weir_dtype_name(dtype));
    if (x->dtype == WEIR_BOOL)
        x = ir_cast(g, x, WEIR_U8);
    return ir_cast(g, ir_bitcast(g, x, dtype == WEIR_BOOL ? WEIR_U8 : dtype), dtype);
}

/* clang-format off */
const onnx_op onnx_arithmetic_ops[] = {
    /* name          since  inputs */
    {"Abs",            1,  {1, 1}, .import = import_unary, .primitive = IR_ABS},
    {"Acos",           7,  {1, 1}, .import = onnx_import_formula, .formula = arccosine},
    {"Acosh",          9,  {1, 1}, .import = onnx_import_formula, .formula = area_cosine},
    {"Add",            1,  {2, 2}, .import = import_binary, .primitive = IR_ADD},
    {"And",            1,  {2, 2}, .import = import_binary, .primitive = IR_AND},
    {"Asin",           7,  {1, 1}, .import = onnx_import_formula, .formula = arcsine},
    {"Asinh",          9,  {1, 1}, .import = onnx_import_formula, .formula = area_sine},
    {"Atan",           7,  {1, 1}, .import = onnx_import_formula, .formula = arctangent},
    {"Atanh",          9,  {1, 1}, .import = onnx_import_formula, .formula = area_tangent},
    {"BitCast",        26, {1, 1}, .import = import_directly, .formula = bit_cast},
    {"BitShift",       11, {2, 2}, .import = import_bit_shift},
    {"BitwiseAnd",     18, {2, 2}, .import = import_binary, .primitive = IR_AND},
    {"BitwiseNot",     18, {1, 1}, .import = import_directly, .formula = bitwise_not},
    {"BitwiseOr",      18, {2, 2}, .import = import_binary, .primitive = IR_OR},
    {"BitwiseXor",     18, {2, 2}, .import = import_binary, .primitive = IR_XOR},
    {"Cast",           6,  {1, 1}, .import = import_directly, .formula = cast},
    {"CastLike",       15, {2, 2}, .import = import_directly, .formula = cast},
    {"Ceil",           1,  {1, 1}, .import = import_directly, .formula = ceiling},
    {"Cos",            7,  {1, 1}, .import = import_unary, .primitive = IR_COS},
    {"Cosh",           9,  {1, 1}, .import = onnx_import_formula, .formula = hyperbolic_cosine},
    {"Div",            1,  {2, 2}, .import = import_binary, .primitive = IR_DIV},
    {"Equal",          1,  {2, 2}, .import = import_binary, .primitive = IR_EQ},
    {"Erf",            9,  {1, 1}, .import = onnx_import_formula, .formula = error_function},
    {"Exp",            1,  {1, 1}, .import = import_unary, .primitive = IR_EXP},
    {"Floor",          1,  {1, 1}, .import = import_unary, .primitive = IR_FLOOR},
    {"Greater",        1,  {2, 2}, .import = import_swapped, .primitive = IR_LT},
    {"GreaterOrEqual", 12, {2, 2}, .import = import_swapped, .primitive = IR_LE},
    {"Identity",       1,  {1, 1}, .import = import_directly, .formula = identity},
    {"IsInf",          10, {1, 1}, .import = import_directly, .formula = is_infinite},
    {"IsNaN",          9,  {1, 1}, .import = import_directly, .formula = is_nan},
    {"Less",           1,  {2, 2}, .import = import_binary, .primitive = IR_LT},
    {"LessOrEqual",    12, {2, 2}, .import = import_binary, .primitive = IR_LE},
    {"Log",            1,  {1, 1}, .import = import_unary, .primitive = IR_LOG},
    {"Max",            1,  {1, ONNX_ANY}, onnx_import_formula, IR_MAX, .formula = combine_inputs},
    {"Mean",           1,  {1, ONNX_ANY}, onnx_import_formula, IR_ADD, .formula = mean_of_inputs},
    {"Min",            1,  {1, ONNX_ANY}, onnx_import_formula, IR_MIN, .formula = combine_inputs},
    {"Mod",            10, {2, 2}, .import = import_mod},
    {"Mul",            1,  {2, 2}, .import = import_binary, .primitive = IR_MUL},
    {"Neg",            1,  {1, 1}, .import = import_unary, .primitive = IR_NEG},
    {"Not",            1,  {1, 1}, .import = import_directly, .formula = logical_not},
    {"Or",             1,  {2, 2}, .import = import_binary, .primitive = IR_OR},
    {"Pow",            1,  {2, 2}, .import = onnx_import_formula, .formula = power},
    {"Reciprocal",     1,  {1, 1}, .import = import_directly, .formula = reciprocal},
    {"Round",          11, {1, 1}, .import = import_unary, .primitive = IR_ROUND},
    {"Sigmoid",        1,  {1, 1}, .import = import_unary, .primitive = IR_LOGISTIC},
    {"Sign",           9,  {1, 1}, .import = import_directly, .formula = sign},
    {"Sin",            7,  {1, 1}, .import = import_unary, .primitive = IR_SIN},
    {"Sinh",           9,  {1, 1}, .import = onnx_import_formula, .formula = hyperbolic_sine},
    {"Sqrt",           1,  {1, 1}, .import = import_unary, .primitive = IR_SQRT},
    {"Sub",            1,  {2, 2}, .import = import_binary, .primitive = IR_SUB},
    {"Sum",            1,  {1, ONNX_ANY}, onnx_import_formula, IR_ADD, .formula = combine_inputs},
    {"Tan",            7,  {1, 1}, .import = onnx_import_formula, .formula = tangent},
    {"Tanh",           1,  {1, 1}, .import = import_unary, .primitive = IR_TANH},
    {"Where",          9,  {3, 3}, .import = import_where},
    {"Xor",            1,  {2, 2}, .import = import_binary, .primitive = IR_XOR},
    {0},
};
/* clang-format on */
