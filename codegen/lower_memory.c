/* Loads and stores, in the cheapest form that the offset's stride across lanes allows. */
#include "codegen/lower.h"

#include "codegen/math.h"
#include "ir/kernel_gpu.h"
#include "runtime/format.h"

#include <assert.h>

kir_value lower_buffer(lowering *l, const ir_node *node)
{
    if (node == l->group->target)
        return kir_argument(&l->k, KIR_BUFFER, 0);
    for (size_t i = 0; i < l->group->reads.count; i++)
        if (l->group->reads.items[i] == node)
            return kir_argument(&l->k, KIR_BUFFER, (int64_t)i + 1);
    return KIR_NO_VALUE;
}

kir_value lower_scratch(lowering *l, const expr *bytes)
{
    expr_pool *p = l->g->exprs;
    kir_value start = lower_index(l, l->task.scratch_bytes);
    const expr *lines = expr_ceil_div(p, bytes, ir_size(l->g, FORMAT_ALIGNMENT));
    l->task.scratch_bytes =
        expr_add(p, l->task.scratch_bytes, expr_scale(p, lines, FORMAT_ALIGNMENT));
    return kir_advance(&l->k, kir_argument(&l->k, KIR_SCRATCH, 0), start, 1);
}

kir_value lower_address(lowering *l, kir_value memory, const expr *index, int64_t bytes)
{
    return kir_advance(&l->k, memory, lower_index(l, index), bytes);
}

const ir_node *lower_resolve_view(lowering *l, const ir_node *node, ir_position *at)
{
    for (; !lower_buffer(l, node); node = node->inputs[0]) {
        assert(ir_is_view(node));
        *at = ir_position_in_operand(l->g, node, at);
    }
    return node;
}

typedef struct {
    weir_dtype dtype; /* in memory */
    const expr *offset;
    const expr *stride; /* between lanes; NULL unless they are evenly spaced */
    kir_value memory, first_lane;
    bool is_aligned; /* which only a GPU needs to know */
} access;

static access analyse(lowering *l, weir_dtype dtype, kir_value memory, const expr *offset)
{
    access a = {.dtype = math_memory_dtype(dtype), .offset = lower_expand(l, offset)};
    a.stride = ir_size(l->g, 0);
    a.memory = memory;
    const expr *base = a.offset;
    if (lower_is_varying(l, a.offset) &&
        (!ir_split_linear(l->g, a.offset, l->lanes.lane, &base, &a.stride) ||
         lower_is_varying(l, base) || lower_is_varying(l, a.stride))) {
        a.stride = NULL;
        return a;
    }
    int64_t size = (int64_t)dtype_size(dtype);
    a.first_lane = lower_address(l, memory, base, size);
    if (l->k.is_for_gpu) {
        int64_t multiple = min_i64(l->lanes.count, FORMAT_DEVICE_ALIGNMENT / size);
        a.is_aligned = expr_is(expr_mod(l->g->exprs, base, ir_size(l->g, multiple)), 0);
    }
    return a;
}

static kir_value load_vector(lowering *l, const access *a, bool read_only)
{
    kir_type type = kir_vector(a->dtype, l->lanes.count);
    return (a->is_aligned ? kir_load_aligned : kir_load)(&l->k, type, a->first_lane, l->lanes.mask,
                                                         read_only);
}

static kir_value load_lanes(lowering *l, const access *a, bool read_only)
{
    kir_builder *k = &l->k;
    kir_type scalar = kir_vector(a->dtype, 1), vector = kir_vector(a->dtype, l->lanes.count);
    if (!a->stride || a->stride->low < 0 || a->stride->high > 1) {
        kir_value loaded = lower_load_pattern(l, a->dtype, a->memory, a->offset, read_only);
        return loaded ? loaded
                      : kir_gather(k, a->dtype, a->memory, lower_index(l, a->offset), l->lanes.mask,
                                   read_only);
    }
    if (expr_is(a->stride, 0))
        return kir_load(k, scalar, a->first_lane, KIR_NO_VALUE, read_only);
    if (expr_is(a->stride, 1))
        return load_vector(l, a, read_only);

    /* An axis that is broadcast only if its size turns out to be 1. */
    kir_value loaded = kir_variable(k, kir_bits(k, vector, 0));
    kir_if(k, kir_with(k, IR_EQ, lower_index(l, a->stride), 0));
    kir_set(k, loaded, kir_load(k, scalar, a->first_lane, KIR_NO_VALUE, read_only));
    kir_else(k);
    kir_set(k, loaded, load_vector(l, a, read_only));
    kir_end(k);
    return kir_get(k, loaded);
}

kir_value lower_load(lowering *l, weir_dtype dtype, kir_value memory, const expr *offset,
                     bool read_only)
{
    access a = analyse(l, dtype, memory, offset);
    return math_from_memory(&l->k, dtype, load_lanes(l, &a, read_only));
}

static void store_lane_by_lane(lowering *l, const access *a, kir_value x)
{
    kir_builder *k = &l->k;
    kir_value offsets = kir_splat(k, lower_index(l, a->offset), l->lanes.count);
    for (int lane = 0; lane < l->lanes.count; lane++) {
        if (l->lanes.mask)
            kir_if(k, kir_extract(k, l->lanes.mask, lane, 1));
        kir_value address = kir_advance(k, a->memory, kir_extract(k, offsets, lane, 1),
                                        (int64_t)dtype_size(a->dtype));
        kir_store(k, address, kir_extract(k, x, lane, 1), KIR_NO_VALUE);
        if (l->lanes.mask)
            kir_end(k);
    }
}

static void store_in_pieces(lowering *l, const access *a, kir_value x, int count)
{
    kir_builder *k = &l->k;
    for (int first = 0, lanes = 0; first < count; first += lanes) {
        lanes = 1 << (31 - __builtin_clz((unsigned)(count - first)));
        kir_value address = kir_offset(k, a->first_lane, first * (int64_t)dtype_size(a->dtype));
        kir_store(k, address, kir_extract(k, x, first, lanes), KIR_NO_VALUE);
    }
}

void lower_store(lowering *l, weir_dtype dtype, kir_value memory, const expr *offset, kir_value x)
{
    access a = analyse(l, dtype, memory, offset);
    x = kir_splat(&l->k, math_to_memory(&l->k, dtype, x), l->lanes.count);
    if (l->lanes.count > 1 && !(a.stride && expr_is(a.stride, 1))) {
        store_lane_by_lane(l, &a, x);
        return;
    }
    if (l->lanes.mask && l->lanes.mask == l->lanes.tail.mask)
        store_in_pieces(l, &a, x, l->lanes.tail.count);
    else
        (a.is_aligned ? kir_store_aligned : kir_store)(&l->k, a.first_lane, x, l->lanes.mask);
    if (l->store_ahead)
        kir_prefetch(&l->k, kir_offset(&l->k, a.first_lane, l->store_ahead), 2);
}

void lower_store_target(lowering *l, const expr *offset, kir_value x)
{
    const ir_node *target = l->group->target;
    lower_store(l, target->dtype, lower_buffer(l, target), offset, x);
}
