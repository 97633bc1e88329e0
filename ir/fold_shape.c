/* Folds computations on small tensors of expressions, so that shapes need no kernel. */
#include "ir/build.h"

#include <math.h>

/* Folding treats a size of this much as one that real inputs have. */
#define EVERYDAY_SIZE 256.0

typedef const expr *const *expr_list;

/* ---- Elementwise -------------------------------------------------------------------------- */

/* About how far from 0 `e` gets while each symbol has an everyday size. */
static double everyday_magnitude(const expr *e, int levels)
{
    double bound = fmax(fabs((double)e->low), fabs((double)e->high));
    if (expr_is_constant(e))
        return bound;
    if (e->kind == EXPR_SYMBOL || !levels)
        return fmin(bound, EVERYDAY_SIZE);
    double total = e->kind == EXPR_PRODUCT ? 1 : fabs((double)e->value);
    for (int i = 0; i < (e->kind == EXPR_DIV ? 1 : e->count); i++) {
        double part = everyday_magnitude(e->operands[i], levels - 1);
        total = e->kind == EXPR_SUM       ? total + fabs((double)e->coefficients[i]) * part
                : e->kind == EXPR_PRODUCT ? total * part
                                          : fmax(total, part);
    }
    return fmin(bound, total);
}

/* Whether `e` fits in `dtype`: always, or at least at everyday sizes. */
static bool fits(const expr *e, weir_dtype dtype)
{
    enum { SUM_OF_PRODUCTS_OF_CHOICES = 3 };
    int64_t limit = dtype == WEIR_I32 ? INT32_MAX : INT64_MAX - 1;
    if ((e->low >= -limit - 1 && e->high <= limit) || (expr_is_constant(e) && dtype != WEIR_I32))
        return true;
    return everyday_magnitude(e, SUM_OF_PRODUCTS_OF_CHOICES) < (double)limit;
}

static const expr *absolute(expr_pool *p, const expr *a)
{
    return expr_max(p, a, expr_scale(p, a, -1));
}

static const expr *negate_if_negative(expr_pool *p, const expr *test, const expr *a)
{
    return expr_if_negative(p, test, expr_scale(p, a, -1), a);
}

/* Tensors divide toward zero, and expressions downward, so divide the magnitudes. */
static const expr *divide_toward_zero(expr_pool *p, ir_op op, const expr *a, const expr *b)
{
    const expr *top = absolute(p, a), *bottom = absolute(p, b);
    const expr *result = op == IR_DIV ? negate_if_negative(p, b, expr_div(p, top, bottom))
                                      : expr_mod(p, top, bottom);
    return expr_if_zero(p, b, expr_constant(p, 0), negate_if_negative(p, a, result));
}

/* 1 if a < b, else 0. NULL if the difference may not fit. */
static const expr *is_less(expr_pool *p, const expr *a, const expr *b)
{
    const expr *yes = expr_constant(p, 1), *no = expr_constant(p, 0);
    if (a->high < b->low || a->low >= b->high)
        return a->high < b->low ? yes : no;
    const expr *gap = expr_sub(p, a, b);
    return fits(gap, WEIR_I64) ? expr_if_negative(p, gap, yes, no) : NULL;
}

static const expr *is_equal(expr_pool *p, const expr *a, const expr *b)
{
    const expr *yes = expr_constant(p, 1), *no = expr_constant(p, 0);
    if (a->high < b->low || b->high < a->low)
        return no;
    const expr *gap = expr_sub(p, a, b);
    return fits(gap, WEIR_I64) ? expr_if_zero(p, gap, yes, no) : NULL;
}

static const expr *logical_not(expr_pool *p, const expr *a)
{
    return a ? expr_if_zero(p, a, expr_constant(p, 1), expr_constant(p, 0)) : NULL;
}

/* NULL if the op has no counterpart. */
static const expr *apply(expr_pool *p, ir_op op, weir_dtype dtype, expr_list x)
{
    bool logical = dtype == WEIR_BOOL;
    switch (op) {
    case IR_ADD:
        return expr_add(p, x[0], x[1]);
    case IR_SUB:
        return expr_sub(p, x[0], x[1]);
    case IR_MUL:
        return expr_mul(p, x[0], x[1]);
    case IR_DIV:
    case IR_REM:
        return divide_toward_zero(p, op, x[0], x[1]);
    case IR_MIN:
        return expr_min(p, x[0], x[1]);
    case IR_MAX:
        return expr_max(p, x[0], x[1]);
    case IR_AND:
        return logical ? expr_min(p, x[0], x[1]) : NULL;
    case IR_OR:
        return logical ? expr_max(p, x[0], x[1]) : NULL;
    case IR_XOR:
        return logical ? expr_if_zero(p, x[1], x[0], logical_not(p, x[0])) : NULL;
    case IR_LT:
        return is_less(p, x[0], x[1]);
    case IR_LE:
        return logical_not(p, is_less(p, x[1], x[0]));
    case IR_EQ:
        return is_equal(p, x[0], x[1]);
    case IR_NEG:
        return expr_scale(p, x[0], -1);
    case IR_ABS:
        return absolute(p, x[0]);
    case IR_SELECT:
        return expr_if_zero(p, x[0], x[2], x[1]);
    case IR_CAST:
        return x[0]; /* ir_dims turns it into a bool if need be */
    default:
        return NULL;
    }
}

static bool fold_elementwise(ir_graph *g, const ir_node *draft, const expr_list *inputs,
                             const expr **out_values)
{
    for (int64_t i = 0; i < build_fixed_count(draft); i++) {
        int last = draft->input_count - 1;
        const expr *operands[] = {inputs[0][i], inputs[last > 0][i], inputs[last][i]};
        out_values[i] = apply(g->exprs, draft->op, draft->dtype, operands);
        if (!out_values[i])
            return false;
    }
    return true;
}

/* ---- Reductions --------------------------------------------------------------------------- */

/* Where element `place` of the input lands in the result. */
static int64_t reduced_place(const ir_node *reduce, int64_t place)
{
    const ir_node *x = reduce->inputs[0];
    int64_t result = 0, stride = 1;
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        int64_t size = x->dims[axis]->value;
        if (!(reduce->reduce.axes >> axis & 1)) {
            result += place % size * stride;
            stride *= size;
        }
        place /= size;
    }
    return result;
}

static void fold_reduce(ir_graph *g, const ir_node *draft, expr_list input, const expr **out_values)
{
    static const expr *(*const combiners[])(expr_pool *, const expr *, const expr *) = {
        [IR_ADD] = expr_add, [IR_MUL] = expr_mul, [IR_MIN] = expr_min, [IR_MAX] = expr_max};
    ir_op combine = draft->reduce.combine;
    int64_t identity = combine == IR_MIN   ? INT64_MAX
                       : combine == IR_MAX ? INT64_MIN
                                           : combine == IR_MUL;
    for (int64_t i = 0; i < build_fixed_count(draft); i++)
        out_values[i] = ir_size(g, identity);
    for (int64_t i = 0; i < build_fixed_count(draft->inputs[0]); i++) {
        const expr **total = &out_values[reduced_place(draft, i)];
        *total = combiners[combine](g->exprs, *total, input[i]);
    }
}

/* ---- Movement ----------------------------------------------------------------------------- */

/* Has the evaluator move the elements' numbers, to learn where each one goes. */
static bool fold_movement(ir_graph *g, const ir_node *draft, const expr_list *inputs,
                          const expr **out_values)
{
    bool indexed = ir_op_family(draft->op) == IR_INDEXED;
    if (!build_is_fixed(draft) || (indexed && !draft->inputs[1]->constant))
        return false;

    ir_node *numbered = ARENA_ARRAY(g->arena, ir_node, draft->input_count);
    const ir_node *stand_ins[BUILD_SHAPE_LIMIT];
    for (int i = 0; i < draft->input_count; i++) {
        int64_t count = build_fixed_count(draft->inputs[i]);
        int64_t *numbers = ARENA_ARRAY(g->arena, int64_t, count);
        for (int64_t j = 0; j < count; j++)
            numbers[j] = (int64_t)i * BUILD_SHAPE_LIMIT + j;
        numbered[i] = build_loose_const(draft->inputs[i], WEIR_I64, numbers);
        stand_ins[i] = indexed && i == 1 ? draft->inputs[i] : &numbered[i];
    }
    ir_node mover = *draft;
    mover.dtype = WEIR_I64;
    mover.inputs = stand_ins;
    int64_t moved[BUILD_SHAPE_LIMIT];
    if (!build_evaluate(g, &mover, moved))
        return false;
    for (int64_t i = 0; i < build_fixed_count(draft); i++)
        out_values[i] = inputs[moved[i] / BUILD_SHAPE_LIMIT][moved[i] % BUILD_SHAPE_LIMIT];
    return true;
}

static bool fold_values(ir_graph *g, const ir_node *draft, const expr_list *inputs,
                        const expr **out_values)
{
    ir_family family = ir_op_family(draft->op);
    if (family == IR_MOVEMENT || draft->op == IR_GATHER ||
        (draft->op == IR_SCATTER && draft->along.combine == IR_COPY))
        return fold_movement(g, draft, inputs, out_values);

    bool folded = draft->op == IR_REDUCE;
    if (folded)
        fold_reduce(g, draft, inputs[0], out_values);
    else if (family == IR_ELEMENTWISE)
        folded = fold_elementwise(g, draft, inputs, out_values);
    folded &= !expr_take_overflow(g->exprs);
    bool may_grow = draft->op != IR_SELECT && draft->op != IR_MIN && draft->op != IR_MAX;
    for (int64_t i = 0; folded && may_grow && i < build_fixed_count(draft); i++)
        folded = fits(out_values[i], draft->dtype);
    return folded;
}

const ir_node *build_fold_shape(ir_graph *g, const ir_node *draft)
{
    int64_t count = build_fixed_count(draft);
    if ((draft->dtype != WEIR_I32 && draft->dtype != WEIR_I64 && draft->dtype != WEIR_BOOL) ||
        count < 0 || count > BUILD_SHAPE_LIMIT || draft->input_count > BUILD_SHAPE_LIMIT)
        return NULL;
    bool has_dims = false;
    for (int i = 0; i < draft->input_count; i++)
        has_dims |= draft->inputs[i]->op == IR_DIMS;
    if (!has_dims)
        return NULL;

    expr_list inputs[BUILD_SHAPE_LIMIT];
    for (int i = 0; i < draft->input_count; i++) {
        inputs[i] = build_known_shape(g, draft->inputs[i]);
        if (!inputs[i])
            return NULL;
    }
    const expr **values = ARENA_ARRAY(g->arena, const expr *, count);
    if (!fold_values(g, draft, inputs, values))
        return NULL;
    int64_t sizes[WEIR_MAX_RANK];
    for (int axis = 0; axis < draft->rank; axis++)
        sizes[axis] = draft->dims[axis]->value;
    return ir_dims(g, draft->dtype, draft->rank, sizes, values);
}
