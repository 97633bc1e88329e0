/* Turns index expressions into kernel IR. */
#include "codegen/lower.h"

#include <assert.h>

kir_value lower_recall(const lowering *l, const map *m, const void *key, size_t key_bytes)
{
    const kir_value *value = map_get(m, key, key_bytes);
    return value && kir_in_scope(&l->k, *value) ? *value : KIR_NO_VALUE;
}

kir_value lower_remember(lowering *l, map *m, const void *key, size_t key_bytes, kir_value value)
{
    map_put(l->k.arena, m, key, key_bytes, ARENA_COPY(l->k.arena, kir_value, &value, 1));
    return value;
}

static bool note_varying(lowering *l, const expr *e, bool varying)
{
    map_put_pointer(l->k.arena, &l->varying, e, ARENA_COPY(l->k.arena, bool, &varying, 1));
    return varying;
}

const expr *lower_symbol(lowering *l, kir_value value, const expr *limit)
{
    const kir_instruction *made = &l->k.kernel.code.items[value];
    if (made->op == KIR_CONSTANT)
        return ir_size(l->g, made->immediate);
    if (limit->high <= 1)
        return ir_size(l->g, 0);
    const expr *symbol = expr_index(l->g->exprs, "i", limit);
    note_varying(l, symbol, made->type.lanes > 1);
    lower_remember(l, &l->indices, (const void *)&symbol, sizeof(const expr *), value);
    return symbol;
}

const expr *lower_named(lowering *l, const expr *e, const expr *limit)
{
    return lower_symbol(l, lower_index(l, e), limit);
}

void lower_split_index(lowering *l, const expr *flat, const expr *const *dims, int count,
                       const expr **out_axes)
{
    ir_unflatten(l->g, flat, dims, count, out_axes);
    for (int axis = 0; axis < count; axis++)
        out_axes[axis] = lower_named(l, out_axes[axis], dims[axis]);
}

const expr *lower_enter_lanes(lowering *l, const expr *extent, kir_value vector, int lanes,
                              bool partial)
{
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    if (lanes == 1) {
        l->lanes = (lane_state){.count = 1};
        return lower_symbol(l, vector, extent);
    }

    const expr *width = ir_size(l->g, lanes);
    const expr *first =
        expr_scale(p, lower_symbol(l, vector, expr_ceil_div(p, extent, width)), lanes);
    l->lanes = (lane_state){
        .count = lanes, .lane = lower_symbol(l, kir_lane(k, kir_vector(WEIR_I64, lanes)), width)};
    if (partial) {
        /* In 32 bits, so that the mask of an f32 vector takes one register. */
        kir_value left = kir_with(k, IR_MIN, lower_index(l, expr_sub(p, extent, first)), lanes);
        kir_value lane = kir_lane(k, kir_vector(WEIR_I32, lanes));
        l->lanes.mask = kir_binary(k, IR_LT, lane, kir_convert(k, left, WEIR_I32));
    }

    /* Reshapes simplify best against the whole index and its limit, so the lane appears only when
     * an address is needed. */
    const expr *index = expr_index(p, "j", extent);
    map_put_pointer(k->arena, &l->expansions, index, expr_add(p, first, l->lanes.lane));
    return index;
}

const expr *lower_expand(lowering *l, const expr *e)
{
    return e->has_index && l->expansions.count ? expr_substitute(l->g->exprs, e, &l->expansions)
                                               : e;
}

bool lower_is_varying(lowering *l, const expr *e)
{
    if (!e->has_index)
        return false;
    const bool *known = map_get_pointer(&l->varying, e);
    if (known)
        return *known;
    bool varying = e->kind == EXPR_SYMBOL; /* one that is not noted stands for a whole vector */
    for (int i = 0; i < e->count && !varying; i++)
        varying = lower_is_varying(l, e->operands[i]);
    return note_varying(l, e, varying);
}

bool lower_position_is_varying(lowering *l, const ir_node *node, const ir_position *at)
{
    for (int axis = 0; axis < node->rank; axis++)
        if (lower_is_varying(l, at->axes[axis]))
            return true;
    return lower_is_varying(l, at->flat);
}

static kir_value dim_argument(lowering *l, const expr *e)
{
    const size_t *known = map_get_pointer(&l->dims, e);
    size_t number = known ? *known : l->task.dims.count;
    if (!known) {
        map_put_pointer(l->k.arena, &l->dims, e, ARENA_COPY(l->k.arena, size_t, &number, 1));
        VEC_PUSH(l->k.arena, &l->task.dims, e);
    }
    return kir_argument(&l->k, KIR_DIM, (int64_t)number);
}

static kir_value emit_index(lowering *l, const expr *e);

/* A product of indices, and the size that multiplies it. */
typedef struct {
    const expr *indices, *stride;
} strided_term;

static strided_term split_term(const lowering *l, const expr *term, int64_t coefficient)
{
    strided_term split = {ir_size(l->g, 1), ir_size(l->g, coefficient)};
    bool is_product = term->kind == EXPR_PRODUCT;
    for (int i = 0; i < (is_product ? term->count : 1); i++) {
        const expr *factor = is_product ? term->operands[i] : term;
        const expr **part = factor->has_index ? &split.indices : &split.stride;
        *part = expr_mul(l->g->exprs, *part, factor);
    }
    return split;
}

static kir_value emit_term(lowering *l, strided_term term)
{
    kir_value product = emit_index(l, term.stride);
    bool is_product = term.indices->kind == EXPR_PRODUCT;
    for (int i = 0; i < (is_product ? term.indices->count : 1); i++) {
        const expr *factor = is_product ? term.indices->operands[i] : term.indices;
        product = kir_binary(&l->k, IR_MUL, emit_index(l, factor), product);
    }
    return product;
}

/* Collects the sizes beside each index into one stride, which the runtime works out. */
static kir_value emit_polynomial(lowering *l, const expr *e)
{
    bool is_sum = e->kind == EXPR_SUM;
    int count = is_sum ? e->count : 1, distinct = 1;
    strided_term *terms = ARENA_ARRAY(l->k.arena, strided_term, (size_t)count + 1);
    terms[0] = (strided_term){ir_size(l->g, 1), ir_size(l->g, is_sum ? e->value : 0)};
    for (int i = 0; i < count; i++) {
        strided_term term =
            is_sum ? split_term(l, e->operands[i], e->coefficients[i]) : split_term(l, e, 1);
        int same = 0;
        while (same < distinct && terms[same].indices != term.indices)
            same++;
        if (same < distinct)
            terms[same].stride = expr_add(l->g->exprs, terms[same].stride, term.stride);
        else
            terms[distinct++] = term;
    }

    /* Outer loops' terms come first, so that their sum can be hoisted; then the constant, which an
     * address can absorb; and vectors last. */
    kir_value sum = kir_i64(&l->k, 0);
    for (int varying = 0; varying < 2; varying++) {
        for (int i = 1; i < distinct; i++)
            if (lower_is_varying(l, terms[i].indices) == varying)
                sum = kir_binary(&l->k, IR_ADD, sum, emit_term(l, terms[i]));
        if (!varying)
            sum = kir_binary(&l->k, IR_ADD, sum, emit_index(l, terms[0].stride));
    }
    return sum;
}

/* An index is only ever divided by a size. A size of zero leaves nothing to compute, but the
 * division may be hoisted out of the empty loop, so it must not trap. */
static kir_value emit_division(lowering *l, const expr *e)
{
    kir_builder *k = &l->k;
    const expr *divisor = expr_max(l->g->exprs, e->operands[1], ir_size(l->g, 1));
    kir_value a = emit_index(l, e->operands[0]), b = emit_index(l, divisor);
    ir_op op = e->kind == EXPR_DIV ? IR_DIV : IR_REM;
    if (e->operands[0]->low >= 0) {
        /* A GPU has no 64-bit multiplier, let alone divider. */
        bool narrows = k->is_for_gpu && max_i64(e->operands[0]->high, divisor->high) <= UINT32_MAX;
        a = narrows ? kir_convert(k, a, WEIR_U32) : kir_bitcast(k, a, WEIR_U64);
        b = narrows ? kir_convert(k, b, WEIR_U32) : kir_bitcast(k, b, WEIR_U64);
        return (narrows ? kir_convert : kir_bitcast)(k, kir_binary(k, op, a, b), WEIR_I64);
    }
    kir_value remainder = kir_binary(k, IR_REM, a, b);
    kir_value borrow = kir_with(k, IR_SHR, remainder, 63);
    if (op == IR_DIV)
        return kir_binary(k, IR_ADD, kir_binary(k, IR_DIV, a, b), borrow);
    return kir_binary(k, IR_ADD, remainder, kir_binary(k, IR_AND, b, borrow));
}

static kir_value emit_compound(lowering *l, const expr *e)
{
    kir_builder *k = &l->k;
    if (e->kind == EXPR_SUM || e->kind == EXPR_PRODUCT)
        return emit_polynomial(l, e);
    if (e->kind == EXPR_DIV || e->kind == EXPR_MOD)
        return emit_division(l, e);

    assert(e->kind != EXPR_SYMBOL && e->kind != EXPR_BROADCAST);
    kir_value a = emit_index(l, e->operands[0]), b = emit_index(l, e->operands[1]);
    if (e->kind == EXPR_MIN || e->kind == EXPR_MAX)
        return kir_binary(k, e->kind == EXPR_MIN ? IR_MIN : IR_MAX, a, b);
    kir_value otherwise = emit_index(l, e->operands[2]);
    return kir_select(k, kir_with(k, e->kind == EXPR_IF_ZERO ? IR_EQ : IR_LT, a, 0), b, otherwise);
}

static kir_value emit_index(lowering *l, const expr *e)
{
    if (expr_is_constant(e))
        return kir_i64(&l->k, e->value);
    if (!e->has_index)
        return dim_argument(l, e);
    const void *key = (const void *)&e;
    kir_value known = lower_recall(l, &l->indices, key, sizeof(const expr *));
    return known ? known
                 : lower_remember(l, &l->indices, key, sizeof(const expr *), emit_compound(l, e));
}

kir_value lower_index(lowering *l, const expr *e)
{
    return emit_index(l, lower_expand(l, e));
}

kir_value lower_within(lowering *l, const expr *index, const expr *limit)
{
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    if (index->low >= 0 && expr_proves_at_most(p, expr_offset(p, index, 1), limit))
        return KIR_NO_VALUE;

    /* When the range starts and ends on whole vectors, the lanes agree. */
    index = lower_expand(l, index);
    if (lower_is_varying(l, index) && expr_is_constant(limit) && limit->value > 0) {
        const expr *block = expr_div(p, index, limit);
        if (!lower_is_varying(l, block))
            return kir_with(k, IR_EQ, emit_index(l, block), 0);
    }
    kir_value position = kir_bitcast(k, emit_index(l, index), WEIR_U64);
    return kir_binary(k, IR_LT, position, kir_bitcast(k, emit_index(l, limit), WEIR_U64));
}
