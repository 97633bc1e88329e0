/* Elementwise arithmetic, comparison, logic and casts. */
#include "frontend/onnx/node.h"

#include "ir/narrow.h"
#include "ir/nn_math.h"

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
    const ir_node *a = onnx_input(node, 0), *b = onnx_input(node, 1);
    bool truncates = onnx_attr_flag(node, "fmod", false);
    const ir_node *rest = truncates ? nn_binary(g, IR_REM, a, b) : nn_floored_remainder(g, a, b);
    if (!truncates && dtype_is_float(rest->dtype)) { /* a zero has the divisor's sign too */
        const ir_node *zero = nn_with_scalar(g, IR_MUL, nn_sign(g, b), 0);
        rest = nn_select(g, ir_cast(g, rest, WEIR_BOOL), rest, zero);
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

/* For a formula whose type is its own business. */
static void import_directly(onnx_node *node)
{
    onnx_output(node, 0, node->op->formula(node, onnx_input(node, 0)));
}

#define FORMULA(name, composite)                                  \
    static const ir_node *name(onnx_node *node, const ir_node *x) \
    {                                                             \
        return composite(node->graph, x);                         \
    }

FORMULA(arccosine, nn_acos)
FORMULA(arcsine, nn_asin)
FORMULA(arctangent, nn_atan)
FORMULA(area_cosine, nn_acosh)
FORMULA(area_sine, nn_asinh)
FORMULA(area_tangent, nn_atanh)
FORMULA(ceiling, nn_ceil)
FORMULA(hyperbolic_cosine, nn_cosh)
FORMULA(hyperbolic_sine, nn_sinh)
FORMULA(logical_not, nn_not)
FORMULA(sign, nn_sign)
FORMULA(tangent, nn_tan)

static const ir_node *reciprocal(onnx_node *node, const ir_node *x)
{
    return nn_scalar_with(node->graph, IR_DIV, 1, x);
}

static const ir_node *error_function(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    return ir_unary(g, IR_ERF, dtype_is_integer(x->dtype) ? ir_cast(g, x, WEIR_F64) : x);
}

/* A product rather than a difference, which would cancel near 0. */
static const ir_node *exp_minus_one(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    const ir_node *sum = nn_with_scalar(g, IR_ADD, ir_unary(g, IR_EXP, x), 1);
    const ir_node *y =
        ir_binary(g, IR_MUL, ir_unary(g, IR_TANH, nn_with_scalar(g, IR_MUL, x, 0.5)), sum);
    return ir_select(g, nn_with_scalar(g, IR_LT, ir_unary(g, IR_ABS, x), 0x1p-60), x, y);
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
    {"Expm1",          29, {1, 1}, .import = onnx_import_formula, .formula = exp_minus_one},
    {"Floor",          1,  {1, 1}, .import = import_unary, .primitive = IR_FLOOR},
    {"Greater",        1,  {2, 2}, .import = import_swapped, .primitive = IR_LT},
    {"GreaterOrEqual", 12, {2, 2}, .import = import_swapped, .primitive = IR_LE},
    {"IsInf",          10, {1, 1}, .import = import_directly, .formula = is_infinite},
    {"IsNaN",          9,  {1, 1}, .import = import_directly, .formula = is_nan},
    {"Less",           1,  {2, 2}, .import = import_binary, .primitive = IR_LT},
    {"LessOrEqual",    12, {2, 2}, .import = import_binary, .primitive = IR_LE},
    {"Log",            1,  {1, 1}, .import = import_unary, .primitive = IR_LOG},
    {"Log1p",          29, {1, 1}, .import = import_unary, .primitive = IR_LOG1P},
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
