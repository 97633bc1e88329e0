/* Takes dequantisation apart, through whatever views lie between its steps. */
#include "passes/levels.h"

#include "ir/eval.h"
#include "ir/eval/cost.h"
#include "ir/nn.h"
#include "ir/position.h"
#include "ir/rewrite.h"

enum { MAX_STEPS = 16, HALF_RANGE = 128 };

typedef struct {
    int64_t low, high;
} range;

static bool is_byte(weir_dtype dtype)
{
    return dtype == WEIR_U8 || dtype == WEIR_I8;
}

static range range_of_type(weir_dtype dtype)
{
    return dtype == WEIR_U8 ? (range){0, UINT8_MAX} : (range){INT8_MIN, INT8_MAX};
}

static range range_of_constant(ir_graph *g, const ir_node *node)
{
    range found = {INT32_MIN, INT32_MAX};
    arena *scratch = arena_new(g->arena);
    if (constant_is_affordable(scratch, node)) {
        size_t count = (size_t)ir_element_count(g, node)->value;
        int32_t *values = ARENA_ARRAY(scratch, int32_t, count);
        ir_fail_with(g, ir_evaluate_constant(scratch, node, values));
        found = (range){INT32_MAX, INT32_MIN};
        for (size_t i = 0; i < count; i++)
            found = (range){min_i64(found.low, values[i]), max_i64(found.high, values[i])};
    }
    arena_free(scratch);
    return found;
}

/* Of zero + offset. */
static range range_of_zero(ir_graph *g, const quantized *parts)
{
    const ir_node *zero = parts->zero;
    while (zero && ir_is_view(zero))
        zero = zero->inputs[0];
    range found = {0, 0};
    if (zero && zero->constant)
        found = range_of_constant(g, zero);
    else if (zero && zero->op == IR_CAST && is_byte(zero->inputs[0]->dtype))
        found = range_of_type(zero->inputs[0]->dtype);
    else if (zero)
        found = (range){INT32_MIN, INT32_MAX};
    return (range){found.low + parts->offset, found.high + parts->offset};
}

/* Tells the operands of a product apart without a search. */
static bool is_converted(const ir_node *x)
{
    for (int steps = 0; steps < MAX_STEPS && ir_is_view(x) && x->op != IR_BROADCAST; steps++)
        x = x->inputs[0];
    return x->op == IR_CAST && dtype_is_integer(x->inputs[0]->dtype);
}

static bool take_apart(ir_graph *g, const ir_node *x, int steps, quantized *parts)
{
    if (is_byte(x->dtype)) {
        *parts = (quantized){.levels = x};
        return true;
    }
    bool is_scaling = x->op == IR_MUL && x->dtype == WEIR_F32;
    bool is_shifting = x->op == IR_SUB && x->dtype == WEIR_I32;
    bool is_widening = x->op == IR_CAST && dtype_is_integer(x->inputs[0]->dtype);
    if (!steps || (x->dtype != WEIR_I32 && x->dtype != WEIR_F32) ||
        !(is_scaling || is_shifting || is_widening || ir_is_view(x)))
        return false;
    int side = is_scaling && !is_converted(x->inputs[0]);
    if (!take_apart(g, x->inputs[side], steps - 1, parts))
        return false;

    if (is_scaling || is_shifting) {
        const ir_node **place = is_scaling ? &parts->scale : &parts->zero;
        const void *shift = is_shifting ? ir_splat_value(x->inputs[1]) : NULL;
        if (shift)
            parts->offset += dtype_load_integer(WEIR_I32, shift);
        else if (*place)
            return false;
        else
            *place = x->inputs[1 - side];
    } else if (!is_widening) {
        const ir_node **tensors[] = {&parts->levels, &parts->zero, &parts->scale};
        for (size_t i = 0; i < COUNT_OF(tensors); i++)
            if (*tensors[i])
                *tensors[i] = ir_rebuild(g, x, tensors[i]);
    }
    return true;
}

bool levels_find(ir_graph *g, const ir_node *x, quantized *out_parts)
{
    if (is_byte(x->dtype) || !take_apart(g, x, MAX_STEPS, out_parts) || ir_failed(g))
        return false;
    range zero = range_of_zero(g, out_parts), levels = range_of_type(out_parts->levels->dtype);
    return zero.low >= levels.low && zero.high <= levels.high;
}

/* The sign bit is flipped before any view, where the kernel that makes the levels can do it. */
static const ir_node *flip(ir_graph *g, const ir_node *levels, int steps)
{
    if (steps && ir_is_view(levels)) {
        const ir_node *flipped = flip(g, levels->inputs[0], steps - 1);
        return ir_rebuild(g, levels, &flipped);
    }
    const ir_node *bits = nn_with_scalar(g, IR_XOR, ir_bitcast(g, levels, WEIR_U8), HALF_RANGE);
    return levels->dtype == WEIR_U8 ? ir_bitcast(g, bits, WEIR_I8) : bits;
}

quantized levels_as(ir_graph *g, quantized parts, weir_dtype dtype)
{
    if (parts.levels->dtype != dtype) {
        parts.levels = flip(g, parts.levels, MAX_STEPS);
        parts.offset += dtype == WEIR_U8 ? HALF_RANGE : -HALF_RANGE;
    }
    return parts;
}

const ir_node *levels_parameter(ir_graph *g, const ir_node *parameter, uint32_t axes)
{
    const expr *anywhere[WEIR_MAX_RANK], *first[WEIR_MAX_RANK];
    const expr *starts[WEIR_MAX_RANK], *sizes[WEIR_MAX_RANK];
    int64_t steps[WEIR_MAX_RANK];
    for (int axis = 0; axis < parameter->rank; axis++) {
        bool is_cut = axes >> axis & 1, is_single = expr_is(parameter->dims[axis], 1);
        starts[axis] = ir_size(g, 0);
        sizes[axis] = is_cut ? ir_size(g, 1) : parameter->dims[axis];
        steps[axis] = 1;
        anywhere[axis] =
            is_single ? starts[axis] : expr_index(g->exprs, "i", parameter->dims[axis]);
        first[axis] = is_cut ? starts[axis] : anywhere[axis];
    }

    const ir_node *source = parameter;
    ir_position at = ir_position_at(g, source, anywhere), start = ir_position_at(g, source, first);
    for (int i = 0; i < MAX_STEPS && ir_is_view(source); i++, source = source->inputs[0]) {
        at = ir_position_in_operand(g, source, &at);
        start = ir_position_in_operand(g, source, &start);
    }
    if (expr_take_overflow(g->exprs))
        return NULL;
    const void *element = ir_splat_value(source);
    if (element)
        return ir_const(g, source->dtype, 0, NULL, element);
    if (expr_is(ir_element_count(g, source), 1))
        return ir_reshape(g, source, 0, NULL);
    for (int axis = 0; axis < parameter->rank; axis++)
        if (axes >> axis & 1 && parameter->dims[axis]->low < 1)
            return NULL;
    return at.flat == start.flat ? ir_slice(g, parameter, starts, sizes, steps) : NULL;
}

const ir_node *levels_zero(ir_graph *g, const quantized *parts, uint32_t axes)
{
    if (!parts->zero)
        return ir_integer(g, WEIR_I32, parts->offset);
    const ir_node *zero = levels_parameter(g, parts->zero, axes);
    return zero && parts->offset ? nn_with_scalar(g, IR_ADD, zero, (double)parts->offset) : zero;
}

bool levels_are_centred(ir_graph *g, const quantized *parts)
{
    range zero = range_of_zero(g, parts);
    return zero.low == 0 && zero.high == 0;
}
