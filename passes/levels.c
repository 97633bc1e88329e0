/* Takes dequantisation apart, through whatever views lie between its steps. */
#include "passes/levels.h"

#include "ir/eval.h"
#include "ir/eval/cost.h"
#include "ir/nn.h"
#include "ir/position.h"
#include "ir/rewrite.h"

#include <math.h>

enum { MAX_STEPS = 16, HALF_RANGE = 128 };

static bool is_byte(weir_dtype dtype)
{
    return dtype == WEIR_U8 || dtype == WEIR_I8;
}

static level_range range_of_type(weir_dtype dtype)
{
    return dtype == WEIR_U8 ? (level_range){0, UINT8_MAX} : (level_range){INT8_MIN, INT8_MAX};
}

/* Whether each element of `node` is one element of its operand, with the same value. */
static bool only_passes_on(const ir_node *node)
{
    return ir_is_view(node) ||
           (node->op == IR_CAST && node->dtype == WEIR_I32 && is_byte(node->inputs[0]->dtype));
}

static level_range range_within(const ir_node *x, int steps)
{
    level_range any = range_of_type(x->dtype);
    const void *element = x->input_count == 2 ? ir_splat_value(x->inputs[1]) : NULL;
    int64_t c = element ? dtype_load_integer(x->dtype, element) : -1;
    if (x->op == IR_AND && c >= 0)
        return (level_range){0, c};
    if (!steps || !x->input_count || !is_byte(x->inputs[0]->dtype))
        return any;
    level_range in = range_within(x->inputs[0], steps - 1);
    if (x->op == IR_SUB && c >= 0 && in.low - c >= any.low)
        return (level_range){in.low - c, in.high - c};
    bool fills_bits = in.low == 0 && !(in.high & (in.high + 1));
    bool keeps = ir_is_view(x) || (x->op == IR_XOR && fills_bits && c >= 0 && c <= in.high) ||
                 (x->op == IR_BITCAST && in.low >= 0 && in.high <= INT8_MAX);
    return keeps ? in : any;
}

level_range levels_range(const ir_node *levels)
{
    return range_within(levels, MAX_STEPS);
}

level_range levels_zero_range(ir_graph *g, const quantized *parts)
{
    const ir_node *zero = parts->zero;
    if (!zero)
        return (level_range){parts->offset, parts->offset};
    while (only_passes_on(zero))
        zero = zero->inputs[0];

    level_range found =
        is_byte(zero->dtype) ? levels_range(zero) : (level_range){INT32_MIN, INT32_MAX};
    arena *scratch = arena_new(g->arena);
    if (zero->constant && constant_is_affordable(scratch, zero)) {
        size_t size = dtype_size(zero->dtype), bytes = (size_t)constant_bytes(zero);
        char *values = ARENA_ARRAY(scratch, char, bytes);
        ir_fail_with(g, ir_evaluate_constant(scratch, zero, values));
        found = (level_range){INT32_MAX, INT32_MIN};
        for (size_t i = 0; i < bytes; i += size) {
            int64_t value = dtype_load_integer(zero->dtype, values + i);
            found = (level_range){min_i64(found.low, value), max_i64(found.high, value)};
        }
    }
    arena_free(scratch);
    return (level_range){found.low + parts->offset, found.high + parts->offset};
}

/* Tells the operands of a product apart without a search. */
static bool is_converted(const ir_node *x)
{
    for (int steps = 0; steps < MAX_STEPS; steps++, x = x->inputs[0])
        if (x->op != IR_SUB && (!ir_is_view(x) || x->op == IR_BROADCAST))
            break;
    return x->op == IR_CAST && dtype_is_integer(x->inputs[0]->dtype);
}

static bool is_whole_level(const ir_node *x)
{
    const void *element = ir_splat_value(x);
    double value = element ? dtype_load_double(x->dtype, element) : NAN;
    return fabs(value) <= UINT8_MAX && value == floor(value);
}

static bool take_apart(ir_graph *g, const ir_node *x, int steps, quantized *parts)
{
    if (is_byte(x->dtype)) {
        *parts = (quantized){.levels = x};
        return true;
    }
    bool is_scaling = x->op == IR_MUL && x->dtype == WEIR_F32;
    bool is_shifting = x->op == IR_SUB && (x->dtype == WEIR_I32 || is_whole_level(x->inputs[1]));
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
        if (parts->scale || (*place && !shift))
            return false;
        if (shift)
            parts->offset += (int64_t)dtype_load_double(x->dtype, shift);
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
    level_range zero = levels_zero_range(g, out_parts),
                levels = range_of_type(out_parts->levels->dtype);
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

/* Whether two positions in *source show one element of what it is made from, to which it moves. */
static bool are_one_element(ir_graph *g, const ir_node **source, const expr *const *a,
                            const expr *const *b)
{
    const ir_node *x = *source;
    ir_position here = ir_position_at(g, x, a), there = ir_position_at(g, x, b);
    for (int i = 0; i < MAX_STEPS && only_passes_on(x); i++, x = x->inputs[0]) {
        if (ir_is_view(x)) {
            here = ir_position_in_operand(g, x, &here);
            there = ir_position_in_operand(g, x, &there);
        }
    }
    *source = x;
    return !expr_take_overflow(g->exprs) && here.flat == there.flat;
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
    bool is_same = are_one_element(g, &source, anywhere, first);
    const void *element = ir_splat_value(source);
    if (element)
        return ir_cast(g, ir_const(g, source->dtype, 0, NULL, element), parameter->dtype);
    if (expr_is(ir_element_count(g, source), 1))
        return ir_cast(g, ir_reshape(g, source, 0, NULL), parameter->dtype);
    for (int axis = 0; axis < parameter->rank; axis++)
        if (axes >> axis & 1 && parameter->dims[axis]->low < 1)
            return NULL;
    return is_same ? ir_slice(g, parameter, starts, sizes, steps) : NULL;
}

const ir_node *levels_blocks(ir_graph *g, const ir_node *parameter, int64_t block)
{
    expr_pool *p = g->exprs;
    const expr *count = ir_size(g, ceil_div(parameter->dims[0]->value, block));
    const expr *start =
        expr_is(count, 1) ? ir_size(g, 0) : expr_scale(p, expr_index(p, "i", count), block);
    const expr *first[] = {start, expr_index(p, "j", parameter->dims[1])};
    const expr *anywhere[] = {expr_add(p, start, expr_index(p, "k", ir_size(g, block))), first[1]};
    const ir_node *source = parameter;
    return are_one_element(g, &source, anywhere, first)
               ? nn_slice_axis(g, parameter, 0, ir_size(g, 0), count, block)
               : NULL;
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
    level_range zero = levels_zero_range(g, parts);
    return zero.low == 0 && zero.high == 0;
}
