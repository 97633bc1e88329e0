/* The value of a node at a position. */
#include "codegen/lower.h"

#include "codegen/math.h"
#include "runtime/format.h"

#include <assert.h>

void lower_begin(lowering *l, arena *a, const ir_graph *g, const fusion_group *group,
                 const char *name)
{
    *l = (lowering){.g = g, .group = group, .lanes.count = 1};
    kir_begin(&l->k, a, name);
    /* The first line of scratch is where a fault is reported. */
    l->task = (task){.group = group, .scratch_bytes = ir_size(g, FORMAT_ALIGNMENT)};
}

void lower_pin(lowering *l, const ir_node *node, kir_value value)
{
    lower_remember(l, &l->pinned, &node->id, sizeof node->id, value);
}

kir_value lower_across_lanes(lowering *l, ir_op combine, kir_value x)
{
    kir_builder *k = &l->k;
    kir_type type = kir_type_of(k, x);
    for (int half = type.lanes / 2; half; half /= 2) {
        kir_value low = kir_extract(k, x, 0, half), high = kir_extract(k, x, half, half);
        x = math_binary(k, combine, type.dtype, low, high);
    }
    return x;
}

const expr *lower_checked_index(lowering *l, const ir_node *user, const ir_position *at,
                                const expr *size)
{
    kir_builder *k = &l->k;
    kir_value given = kir_convert(k, lower_value_at(l, user->inputs[1], at), WEIR_I64);
    kir_value limit = lower_index(l, size);
    kir_value wrap = kir_binary(k, IR_AND, kir_with(k, IR_SHR, given, 63), limit);
    kir_value index = kir_binary(k, IR_ADD, given, wrap);

    kir_value unsigned_index = kir_bitcast(k, index, WEIR_U64);
    kir_value outside = kir_binary(k, IR_LE, kir_bitcast(k, limit, WEIR_U64), unsigned_index);
    if (kir_type_of(k, index).lanes > 1)
        outside = kir_both(k, outside, l->lanes.mask);
    kir_if(k, kir_any(k, outside));
    kir_value culprits = kir_select(k, outside, given, kir_i64(k, INT64_MIN));
    kir_fault(k, (int)l->task.faults.count, lower_across_lanes(l, IR_MAX, culprits), limit);
    kir_end(k);
    VEC_PUSH(k->arena, &l->task.faults, user->origin ? user->origin : "");
    return lower_symbol(l, index, size);
}

static kir_value splat_constant(lowering *l, weir_dtype dtype, const void *element)
{
    kir_type stored = kir_vector(math_memory_dtype(dtype), 1);
    return math_from_memory(&l->k, dtype,
                            kir_bits(&l->k, stored, dtype_load_integer(dtype, element)));
}

static kir_value dims_at(lowering *l, const ir_node *node, const ir_position *at)
{
    kir_builder *k = &l->k;
    kir_value index = lower_index(l, at->flat), value = kir_i64(k, 0);
    for (int64_t i = 0; i < ir_element_count(l->g, node)->value; i++) {
        kir_value element = lower_index(l, node->values[i]);
        value = i ? kir_select(k, kir_with(k, IR_EQ, index, (double)i), element, value) : element;
    }
    return math_cast(k, WEIR_I64, node->dtype, value);
}

static kir_value elementwise_at(lowering *l, const ir_node *node, const ir_position *at)
{
    kir_builder *k = &l->k;
    kir_value operands[3] = {0};
    for (int i = 0; i < node->input_count; i++)
        operands[i] = lower_value_at(l, node->inputs[i], at);

    weir_dtype from = node->inputs[0]->dtype, to = node->dtype;
    switch (node->op) {
    case IR_COPY:
    case IR_SURROGATE:
        return operands[0];
    case IR_SELECT:
        return kir_select(k, operands[0], operands[1], operands[2]);
    case IR_CAST:
        return math_cast(k, from, to, operands[0]);
    case IR_BITCAST: {
        kir_value bits = math_to_memory(k, from, operands[0]);
        return math_from_memory(k, to, kir_bitcast(k, bits, math_memory_dtype(to)));
    }
    default:
        return node->input_count == 1 ? math_unary(k, node->op, from, operands[0])
                                      : math_binary(k, node->op, from, operands[0], operands[1]);
    }
}

/* Sets `variable` to the node's value in the lanes where `condition` holds, and touches no memory
 * for the others. */
static void assign_where(lowering *l, kir_value variable, kir_value condition, const ir_node *node,
                         const ir_position *at)
{
    kir_builder *k = &l->k;
    if (!condition) {
        kir_set(k, variable, lower_value_at(l, node, at));
        return;
    }
    kir_value outer_mask = l->lanes.mask;
    bool by_lane = kir_type_of(k, condition).lanes > 1;
    if (by_lane)
        condition = l->lanes.mask = kir_both(k, outer_mask, condition);
    kir_if(k, kir_any(k, condition));
    kir_value value = lower_value_at(l, node, at);
    kir_set(k, variable, by_lane ? kir_select(k, condition, value, kir_get(k, variable)) : value);
    kir_end(k);
    l->lanes.mask = outer_mask;
}

static kir_value variable_for(lowering *l, const ir_node *node, const ir_position *at,
                              kir_value initial)
{
    int lanes = lower_position_is_varying(l, node, at) ? l->lanes.count : 1;
    return kir_variable(&l->k, kir_splat(&l->k, initial, lanes));
}

static kir_value pad_at(lowering *l, const ir_node *node, const ir_position *at)
{
    const ir_node *x = node->inputs[0];
    ir_position inside = ir_position_in_operand(l->g, node, at), only = {ir_size(l->g, 0), {0}};
    kir_value condition = KIR_NO_VALUE;
    for (int axis = 0; axis < node->rank; axis++)
        if (node->dims[axis] != x->dims[axis])
            condition =
                kir_both(&l->k, condition, lower_within(l, inside.axes[axis], x->dims[axis]));

    kir_value result = variable_for(l, node, at, lower_value_at(l, node->inputs[1], &only));
    assign_where(l, result, condition, x, &inside);
    return kir_get(&l->k, result);
}

static kir_value zero_for(lowering *l, const ir_node *node)
{
    return kir_bits(&l->k, kir_vector(math_register_dtype(node->dtype), 1), 0);
}

kir_value lower_value_where(lowering *l, kir_value condition, const ir_node *node,
                            const ir_position *at)
{
    if (!condition)
        return lower_value_at(l, node, at);
    kir_value result = variable_for(l, node, at, zero_for(l, node));
    assign_where(l, result, condition, node, at);
    return kir_get(&l->k, result);
}

static kir_value concat_at(lowering *l, const ir_node *node, const ir_position *at)
{
    kir_value result = variable_for(l, node, at, zero_for(l, node));
    ir_position moved = *at;
    const expr **index = &moved.axes[node->axis];
    for (int i = 0; i < node->input_count; i++) {
        const ir_node *piece = node->inputs[i];
        ir_position inside = ir_position_at(l->g, piece, moved.axes);
        assign_where(l, result, lower_within(l, *index, piece->dims[node->axis]), piece, &inside);
        *index = expr_sub(l->g->exprs, *index, piece->dims[node->axis]);
    }
    return kir_get(&l->k, result);
}

static kir_value gather_at(lowering *l, const ir_node *node, const ir_position *at)
{
    const ir_node *x = node->inputs[0];
    ir_position chosen = *at;
    chosen.axes[node->axis] = lower_checked_index(l, node, at, x->dims[node->axis]);
    chosen = ir_position_at(l->g, x, chosen.axes);
    return lower_value_at(l, x, &chosen);
}

static kir_value compute(lowering *l, const ir_node *node, const ir_position *at)
{
    kir_value memory = node == l->group->target ? KIR_NO_VALUE : lower_buffer(l, node);
    if (memory)
        return lower_load(l, node->dtype, memory, at->flat, true);
    const void *element = ir_splat_value(node);
    if (element)
        return splat_constant(l, node->dtype, element);
    if (ir_is_view(node)) {
        ir_position inside = ir_position_in_operand(l->g, node, at);
        return lower_value_at(l, node->inputs[0], &inside);
    }

    switch (node->op) {
    case IR_IOTA:
        return lower_index(l, at->flat);
    case IR_DIMS:
        return dims_at(l, node, at);
    case IR_PAD:
        return pad_at(l, node, at);
    case IR_CONCAT:
        return concat_at(l, node, at);
    case IR_GATHER:
        return gather_at(l, node, at);
    case IR_REDUCE:
    case IR_MATMUL:
    case IR_CONV:
        return l->reduce(l, node, at);
    default:
        assert(ir_op_family(node->op) == IR_ELEMENTWISE);
        return elementwise_at(l, node, at);
    }
}

static kir_value compute_or_reload(lowering *l, const ir_node *node, const ir_position *at)
{
    const row_cache *cache = map_get_pointer(&l->caches, node);
    if (!cache)
        return compute(l, node, at);
    const expr *offset = expr_sub(l->g->exprs, at->flat, cache->start);
    if (cache->filled)
        return lower_load(l, node->dtype, cache->memory, offset, false);
    kir_value value = compute(l, node, at);
    lower_store(l, node->dtype, cache->memory, offset, value);
    return value;
}

kir_value lower_value_at(lowering *l, const ir_node *node, const ir_position *at)
{
    uint32_t key[] = {node->id, at->flat->id};
    kir_value known = lower_recall(l, &l->pinned, &node->id, sizeof node->id);
    if (!known)
        known = lower_recall(l, &l->values, key, sizeof key);
    return known ? known
                 : lower_remember(l, &l->values, key, sizeof key, compute_or_reload(l, node, at));
}

void lower_result_at(lowering *l, const ir_position *at)
{
    const fusion_group *group = l->group;
    kir_value value = lower_value_at(l, group->value, at);
    ir_position place = *at;
    for (size_t i = 0; i < group->placements.count; i++) {
        const group_placement *step = &group->placements.items[i];
        if (step->node->op == IR_CONCAT) {
            const expr **index = &place.axes[step->node->axis];
            *index = expr_add(l->g->exprs, *index, step->offset);
            place = ir_position_at(l->g, step->node, place.axes);
        } else {
            place = ir_position_in_result(l->g, step->node, &place);
        }
    }
    lower_store_target(l, place.flat, value);
}
