/* Constructors of inputs, constants and tensors of sizes. */
#include "ir/build.h"

#include "runtime/format.h"

#include <string.h>

const expr *ir_named_dim(ir_graph *g, const char *name)
{
    const expr *symbol = map_get(&g->interner->named_dims, name, strlen(name));
    if (!symbol) {
        symbol = expr_symbol(g->exprs, name, 0, FORMAT_MAX_SIZE);
        map_put(g->arena, &g->interner->named_dims, name, strlen(name), symbol);
    }
    return symbol;
}

const ir_node *ir_input(ir_graph *g, const char *name, weir_dtype dtype, int rank,
                        const expr *const *dims)
{
    if (g->region)
        return BUILD_INVALID(g, "input \"%s\" is inside a branch or loop", name);
    if (!build_accepts_dims(g, rank, dims))
        return build_poison(g);
    for (int axis = 0; axis < rank; axis++) {
        const expr *dim = dims[axis];
        if (expr_is_constant(dim))
            continue;
        if (dim->kind != EXPR_SYMBOL || map_get_pointer(&g->interner->symbols, dim))
            return BUILD_INVALID(g, "axis %d of input \"%s\" must be a number or a name", axis,
                                 name);
        map_put(g->arena, &g->interner->named_dims, dim->name, strlen(dim->name), dim);
    }
    const char *copy = arena_printf(g->shared, "%s", name);
    const ir_node *node = build_unfolded(
        g, (ir_node){.op = IR_INPUT, .dtype = dtype, .rank = rank, .dims = dims, .name = copy});
    if (!ir_failed(g))
        VEC_PUSH(g->arena, &g->inputs, node);
    return node;
}

/* Fills in and checks the dims of `draft`, which are at `out_dims`. */
static bool fix_dims(ir_graph *g, const ir_node *draft, const int64_t *sizes, const expr **out_dims)
{
    if (!build_accepts_rank(g, draft->rank))
        return false;
    for (int axis = 0; axis < draft->rank; axis++)
        out_dims[axis] = ir_size(g, sizes[axis]);
    return build_accepts_dims(g, draft->rank, out_dims) && build_accepts_type(g, draft);
}

static const ir_node *new_const(ir_graph *g, weir_dtype dtype, int rank, const int64_t *dims,
                                const void *data, bool copies)
{
    const expr *fixed[WEIR_MAX_RANK];
    ir_node draft = {.op = IR_CONST, .dtype = dtype, .rank = rank, .dims = fixed, .data = data};
    if (!fix_dims(g, &draft, dims, fixed))
        return build_poison(g);
    size_t count = (size_t)build_fixed_count(&draft);
    if (copies || !count)
        draft.data = arena_copy(g->shared, data, count, dtype_size(dtype));
    return build_unfolded(g, draft);
}

const ir_node *ir_const(ir_graph *g, weir_dtype dtype, int rank, const int64_t *dims,
                        const void *data)
{
    return new_const(g, dtype, rank, dims, data, true);
}

const ir_node *ir_const_borrowed(ir_graph *g, weir_dtype dtype, int rank, const int64_t *dims,
                                 const void *data)
{
    return new_const(g, dtype, rank, dims, data, false);
}

/* Converts one element without leaving the original in the graph. */
static const ir_node *converted(ir_graph *g, weir_dtype from, const void *element, weir_dtype to,
                                int rank, const expr *const *dims)
{
    if (!dtype_size(to))
        return BUILD_INVALID(g, "%d is not an element type", (int)to);
    if (dtype_is_narrow(to))
        return ir_broadcast(g, ir_cast(g, ir_const(g, from, 0, NULL, element), to), rank, dims);
    ir_node source = build_loose_const(build_poison(g), from, element);
    const ir_node *input = &source;
    ir_node cast = {.op = IR_CAST, .dtype = to, .input_count = 1, .inputs = &input};
    uint64_t result;
    if (from != to && !build_evaluate(g, &cast, &result))
        return build_poison(g);
    return build_splat(g, to, from == to ? element : &result, rank, dims);
}

const ir_node *ir_scalar(ir_graph *g, weir_dtype dtype, double value)
{
    return converted(g, WEIR_F64, &value, dtype, 0, NULL);
}

const ir_node *ir_integer(ir_graph *g, weir_dtype dtype, int64_t value)
{
    return converted(g, WEIR_I64, &value, dtype, 0, NULL);
}

const ir_node *ir_full_like(ir_graph *g, const ir_node *like, double value)
{
    if (!build_accepts(g, &like, 1))
        return build_poison(g);
    return converted(g, WEIR_F64, &value, like->dtype, like->rank, like->dims);
}

const ir_node *ir_iota(ir_graph *g, const expr *size)
{
    if (!build_accepts_dims(g, 1, &size))
        return build_poison(g);
    return build_node(g, (ir_node){.op = IR_IOTA, .dtype = WEIR_I64, .rank = 1, .dims = &size});
}

const ir_node *ir_dims(ir_graph *g, weir_dtype dtype, int rank, const int64_t *dims,
                       const expr *const *values)
{
    const expr *fixed[WEIR_MAX_RANK], *held[IR_FOLD_LIMIT];
    ir_node draft = {.op = IR_DIMS, .dtype = dtype, .rank = rank, .dims = fixed, .values = held};
    if (!fix_dims(g, &draft, dims, fixed))
        return build_poison(g);
    if (dtype != WEIR_I32 && dtype != WEIR_I64 && dtype != WEIR_BOOL)
        return BUILD_INVALID(g, "a tensor of sizes must be i32, i64 or bool");
    int64_t count = build_fixed_count(&draft);
    if (count > IR_FOLD_LIMIT)
        return ir_fail(g, WEIR_UNSUPPORTED, "a tensor of sizes may have at most %d elements",
                       IR_FOLD_LIMIT);

    char data[IR_FOLD_LIMIT * sizeof(int64_t)];
    bool all_fixed = true;
    for (int64_t i = 0; i < count; i++) {
        const expr *e = values[i];
        if (dtype == WEIR_BOOL && (e->low < 0 || e->high > 1))
            e = expr_if_zero(g->exprs, e, ir_size(g, 0), ir_size(g, 1));
        if (dtype == WEIR_I32 && expr_is_constant(e))
            e = ir_size(g, (int32_t)e->value);
        if (dtype == WEIR_I32) {
            ir_require(g, IR_AT_MOST, e, ir_size(g, INT32_MAX), "the size {a} does not fit in i32");
            ir_require(g, IR_AT_MOST, ir_size(g, INT32_MIN), e, "the size {b} does not fit in i32");
        }
        held[i] = e;
        all_fixed &= expr_is_constant(e);
        memcpy(data + i * dtype_size(dtype), &e->value, dtype_size(dtype)); /* little-endian */
    }
    return all_fixed ? ir_const(g, dtype, rank, dims, data) : build_unfolded(g, draft);
}
