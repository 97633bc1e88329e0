/* Constructors of the ops that work on each element alone. */
#include "ir/build.h"
#include "ir/narrow.h"

enum { FLOATS = 1, INTEGERS = 2, BOOLS = 4, NUMBERS = FLOATS | INTEGERS, ALL = NUMBERS | BOOLS };

static const struct {
    int arity, types;
} signatures[IR_OP_COUNT] = {
    [IR_ADD] = {2, NUMBERS},
    [IR_SUB] = {2, NUMBERS},
    [IR_MUL] = {2, NUMBERS},
    [IR_DIV] = {2, NUMBERS},
    [IR_REM] = {2, NUMBERS},
    [IR_MIN] = {2, ALL},
    [IR_MAX] = {2, ALL},
    [IR_POW] = {2, FLOATS},
    [IR_ATAN2] = {2, FLOATS},
    [IR_AND] = {2, INTEGERS | BOOLS},
    [IR_OR] = {2, INTEGERS | BOOLS},
    [IR_XOR] = {2, INTEGERS | BOOLS},
    [IR_SHL] = {2, INTEGERS},
    [IR_SHR] = {2, INTEGERS},
    [IR_LT] = {2, ALL},
    [IR_LE] = {2, ALL},
    [IR_EQ] = {2, ALL},
    [IR_SURROGATE] = {2, FLOATS},
    [IR_NEG] = {1, NUMBERS},
    [IR_ABS] = {1, NUMBERS},
    [IR_FLOOR] = {1, FLOATS},
    [IR_ROUND] = {1, FLOATS},
    [IR_SQRT] = {1, FLOATS},
    [IR_EXP] = {1, FLOATS},
    [IR_LOG] = {1, FLOATS},
    [IR_LOG1P] = {1, FLOATS},
    [IR_SIN] = {1, FLOATS},
    [IR_COS] = {1, FLOATS},
    [IR_TANH] = {1, FLOATS},
    [IR_ERF] = {1, FLOATS},
    [IR_LOGISTIC] = {1, FLOATS},
};

static bool accepts_op(ir_graph *g, ir_op op, int arity, const ir_node *x)
{
    static const char *const type_names[] = {
        [FLOATS] = "floats",
        [INTEGERS] = "integers",
        [NUMBERS] = "integers or floats",
        [INTEGERS | BOOLS] = "integers or bools",
    };
    int type = dtype_is_float(x->dtype) ? FLOATS : dtype_is_integer(x->dtype) ? INTEGERS : BOOLS;
    if ((unsigned)op >= IR_OP_COUNT)
        BUILD_INVALID(g, "%d is not an operation", (int)op);
    else if (signatures[op].arity != arity)
        BUILD_INVALID(g, "%s is not an elementwise operation on %s", ir_op_name(op),
                      arity == 1 ? "one operand" : "two operands");
    else if (dtype_is_narrow(x->dtype))
        BUILD_INVALID(g, "cannot apply %s to %s: cast it to a wider type first", ir_op_name(op),
                      ir_type_text(g, x));
    else if (!(signatures[op].types & type))
        BUILD_INVALID(g, "cannot apply %s to %s: it takes %s", ir_op_name(op), ir_type_text(g, x),
                      type_names[signatures[op].types]);
    return !ir_failed(g);
}

static const ir_node *elementwise(ir_graph *g, ir_op op, weir_dtype dtype,
                                  const ir_node *const *inputs, int count)
{
    return build_node(g, (ir_node){.op = op,
                                   .dtype = dtype,
                                   .rank = inputs[0]->rank,
                                   .dims = inputs[0]->dims,
                                   .input_count = count,
                                   .inputs = inputs});
}

/* `later`, with the dims of `first`. */
static const ir_node *align(ir_graph *g, ir_op op, const ir_node *first, const ir_node *later)
{
    if (ir_same_dims(first, later))
        return later;
    const char *action = arena_printf(g->arena, "apply %s to", ir_op_name(op));
    if (first->rank != later->rank)
        return BUILD_INVALID(g, "cannot %s %s and %s: their ranks differ", action,
                             ir_type_text(g, first), ir_type_text(g, later));
    return build_conform(g, later, first->dims, action, first);
}

static const ir_node *fail_types(ir_graph *g, ir_op op, const ir_node *a, const ir_node *b)
{
    return BUILD_INVALID(g, "cannot apply %s to %s and %s: their element types differ",
                         ir_op_name(op), ir_type_text(g, a), ir_type_text(g, b));
}

const ir_node *ir_unary(ir_graph *g, ir_op op, const ir_node *x)
{
    if (!build_accepts(g, &x, 1) || !accepts_op(g, op, 1, x))
        return build_poison(g);
    return elementwise(g, op, x->dtype, &x, 1);
}

const ir_node *ir_binary(ir_graph *g, ir_op op, const ir_node *a, const ir_node *b)
{
    const ir_node *inputs[] = {a, b};
    if (!build_accepts(g, inputs, 2) || !accepts_op(g, op, 2, a))
        return build_poison(g);
    if (a->dtype != b->dtype)
        return fail_types(g, op, a, b);
    inputs[1] = align(g, op, a, b);
    bool compares = op == IR_LT || op == IR_LE || op == IR_EQ;
    return elementwise(g, op, compares ? WEIR_BOOL : a->dtype, inputs, 2);
}

const ir_node *ir_select(ir_graph *g, const ir_node *condition, const ir_node *then,
                         const ir_node *otherwise)
{
    const ir_node *inputs[] = {condition, then, otherwise};
    if (!build_accepts(g, inputs, 3))
        return build_poison(g);
    if (condition->dtype != WEIR_BOOL)
        return BUILD_INVALID(g, "cannot select by %s: the condition must be bool",
                             ir_type_text(g, condition));
    if (then->dtype != otherwise->dtype)
        return fail_types(g, IR_SELECT, then, otherwise);
    inputs[1] = align(g, IR_SELECT, condition, then);
    inputs[2] = align(g, IR_SELECT, condition, otherwise);
    if (!ir_failed(g) && (ir_splat_value(condition) || inputs[1] == inputs[2]))
        return inputs[ir_is_splat(condition, 0) ? 2 : 1];
    return elementwise(g, IR_SELECT, then->dtype, inputs, 3);
}

const ir_node *ir_cast(ir_graph *g, const ir_node *x, weir_dtype dtype)
{
    if (!build_accepts(g, &x, 1))
        return build_poison(g);
    if (x->dtype == dtype)
        return x;
    if (dtype_is_narrow(dtype))
        return narrow_encode(g, x, dtype, (narrow_rounding){0});
    if (dtype_is_narrow(x->dtype))
        return ir_cast(g, narrow_decode(g, x), dtype);
    return elementwise(g, IR_CAST, dtype, &x, 1);
}

const ir_node *ir_bitcast(ir_graph *g, const ir_node *x, weir_dtype dtype)
{
    if (!build_accepts(g, &x, 1))
        return build_poison(g);
    if (dtype_size(dtype) &&
        (dtype_size(dtype) != dtype_size(x->dtype) || dtype == WEIR_BOOL || x->dtype == WEIR_BOOL))
        return BUILD_INVALID(g,
                             "cannot reinterpret %s as %s: the types must have one size, and "
                             "neither may be bool",
                             ir_type_text(g, x), weir_dtype_name(dtype));
    return x->dtype == dtype ? x : elementwise(g, IR_BITCAST, dtype, &x, 1);
}

const ir_node *ir_copy(ir_graph *g, const ir_node *x)
{
    return build_accepts(g, &x, 1) ? elementwise(g, IR_COPY, x->dtype, &x, 1) : build_poison(g);
}
