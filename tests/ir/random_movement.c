/* Random steps that move elements: movement, gather, scatter and pools. */
#include "tests/ir/random_builder.h"

enum { MOST_RANK = 6 };

static int draw_axis(builder *b, sample x)
{
    return (int)draw(b, 0, x.node->rank - 1);
}

/* How many times larger `x` may grow. */
static int64_t room_for(const builder *b, sample x)
{
    return max_i64(1, MOST_ELEMENTS / most_elements(b, x.node, ~0u));
}

sample step_reshape(builder *b, sample x)
{
    ir_graph *g = b->g;
    int rank = x.node->rank;
    if (rank < MOST_RANK && (!rank || chance(b, 15)))
        return moved(x, nn_unsqueeze(g, x.node, 1u << draw(b, 0, rank)));

    int axis = draw_axis(b, x), count = (int)min_i64(draw(b, 1, 3), rank - axis);
    const ir_node *flat = nn_merge_axes(g, x.node, axis, count);
    const expr *size = flat->dims[axis];
    const expr *factor = ir_size(g, DRAW_FROM(b, int64_t, 2, 2, 3, 4, 8, 16));
    const expr *parts[] = {expr_div(g->exprs, size, factor), factor};
    if (count == 2 && chance(b, 30)) {
        parts[0] = x.node->dims[axis + 1];
        parts[1] = x.node->dims[axis];
    }
    if (flat->rank < MOST_RANK && expr_mul(g->exprs, parts[0], parts[1]) == size)
        return moved(x, nn_reshape_axes(g, flat, axis, 1, parts, 2));
    return moved(x, flat);
}

sample step_transpose(builder *b, sample x)
{
    int perm[WEIR_MAX_RANK];
    draw_permutation(b, x.node->rank, perm);
    return moved(x, ir_transpose(b->g, x.node, perm));
}

sample step_broadcast(builder *b, sample x)
{
    if (x.node->rank >= MOST_RANK)
        return x;
    int axis = (int)draw(b, 0, x.node->rank);
    const ir_node *thin = nn_unsqueeze(b->g, x.node, 1u << axis);
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < thin->rank; i++)
        dims[i] = i == axis ? draw_old_dim(b, room_for(b, x)) : thin->dims[i];
    return moved(x, ir_broadcast(b->g, thin, thin->rank, dims));
}

sample step_slice(builder *b, sample x)
{
    expr_pool *p = b->g->exprs;
    for (int64_t rounds = x.node->rank ? draw(b, 1, 2) : 0; rounds > 0; rounds--) {
        int axis = draw_axis(b, x);
        const expr *size = x.node->dims[axis];
        int64_t step = DRAW_FROM(b, int64_t, 1, 1, 1, 2, 3, -1, -1, -2);
        int64_t skipped = draw(b, 0, most_of(b, size) / 3);
        const expr *left = expr_max(p, expr_offset(p, size, -skipped), ir_size(b->g, 0));
        const expr *count = expr_ceil_div(p, left, ir_size(b->g, step < 0 ? -step : step));
        if (chance(b, 30))
            count = expr_min(p, count, ir_size(b->g, awkward_size(&b->seed, 1, 33)));
        const expr *start = step > 0 ? expr_sub(p, size, left) : expr_offset(p, left, -1);
        x.node = nn_slice_axis(b->g, x.node, axis, start, count, step);
    }
    return x;
}

sample step_pad(builder *b, sample x)
{
    if (room_for(b, x) < 2)
        return x;
    const expr *low[WEIR_MAX_RANK], *high[WEIR_MAX_RANK];
    for (int axis = 0, padded = 0; axis < x.node->rank; axis++) {
        bool pads = padded < 2 && chance(b, 60);
        padded += pads;
        low[axis] = ir_size(b->g, pads ? draw(b, 0, 3) : 0);
        high[axis] = pads ? draw_old_dim(b, 3) : ir_size(b->g, 0);
    }
    sample fill = leaf_like(b, x, 0, NULL);
    if (chance(b, 50))
        fill.node = ir_scalar(b->g, x.node->dtype, 0);
    return merged(x, fill, ir_pad(b->g, x.node, fill.node, low, high));
}

static sample leaf_along(builder *b, sample like, int axis, const expr *size)
{
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < like.node->rank; i++)
        dims[i] = i == axis ? size : like.node->dims[i];
    return leaf_like(b, like, like.node->rank, dims);
}

sample step_concat(builder *b, sample x)
{
    if (!x.node->rank || room_for(b, x) < 2)
        return x;
    int axis = draw_axis(b, x), count = (int)min_i64(draw(b, 2, 5), room_for(b, x));
    int64_t place = draw(b, 0, count - 1), most = max_i64(2, most_of(b, x.node->dims[axis]));
    const ir_node *pieces[5];
    sample all = x;
    for (int i = 0; i < count; i++) {
        sample piece = i == place      ? x
                       : chance(b, 40) ? leaf_along(b, x, axis, draw_dim(b, most))
                       : chance(b, 50) ? draw_partner(b, x, false)
                                       : steps_in_place(b, x, 1);
        pieces[i] = piece.node;
        all = merged(all, piece, NULL);
    }
    return moved(all, ir_concat(b->g, pieces, count, axis));
}

/* ---- Indices ------------------------------------------------------------------------------ */

/* Indices for an axis of `size`: given as they are, or computed. */
static const ir_node *draw_indices(builder *b, const expr *size, int rank, const expr *const *dims)
{
    weir_dtype dtype = chance(b, 50) ? WEIR_I32 : WEIR_I64;
    if (known_at_submit(b, size) && chance(b, 75))
        return new_leaf(b, dtype, rank, dims, (filling){FILL_INDEX, .limit = size}, 40).node;
    const ir_node *any = new_leaf(b, dtype, rank, dims, (filling){.kind = FILL_WILD}, 20).node;
    return nn_binary(b->g, IR_REM, any, nn_size_value(b->g, dtype, size));
}

/* An empty axis has no index to give. */
static const expr *draw_index_count(builder *b, const expr *size, int64_t most)
{
    const expr *count = draw_old_dim(b, most);
    return least_of(b, size) ? count : expr_if_zero(b->g->exprs, size, ir_size(b->g, 0), count);
}

static const ir_node *draw_full_indices(builder *b, sample x, int axis, int64_t most)
{
    const expr *dims[WEIR_MAX_RANK], *size = x.node->dims[axis];
    for (int i = 0; i < x.node->rank; i++)
        dims[i] = i == axis ? draw_index_count(b, size, most) : x.node->dims[i];
    return draw_indices(b, size, x.node->rank, dims);
}

sample step_gather(builder *b, sample x)
{
    if (!x.node->rank)
        return x;
    int axis = draw_axis(b, x);
    const expr *size = x.node->dims[axis];
    int64_t most = room_for(b, x) * max_i64(1, most_of(b, size));
    if (chance(b, 40))
        return moved(x, ir_gather(b->g, x.node, draw_full_indices(b, x, axis, most), axis));

    const expr *dims[] = {draw_index_count(b, size, most), ir_size(b->g, 2)};
    int rank = x.node->rank < MOST_RANK && 2 * most_of(b, dims[0]) <= most && chance(b, 30) ? 2 : 1;
    if (least_of(b, size) && chance(b, 20))
        rank = 0;
    return moved(x, nn_take(b->g, x.node, draw_indices(b, size, rank, dims), axis));
}

sample step_scatter(builder *b, sample x)
{
    if (!x.node->rank)
        return x;
    int axis = draw_axis(b, x);
    const ir_node *indices = draw_full_indices(b, x, axis, min_i64(9, room_for(b, x) + 1));
    sample updates = leaf_like(b, x, indices->rank, indices->dims);
    ir_op op = x.node->dtype == WEIR_BOOL ? IR_COPY
               : dtype_is_float(x.node->dtype) && !is_bounded(x)
                   ? DRAW_FROM(b, ir_op, IR_COPY, IR_MIN, IR_MAX)
                   : DRAW_FROM(b, ir_op, IR_COPY, IR_COPY, IR_MIN, IR_MAX, IR_ADD, IR_MUL);
    if (op != IR_ADD && op != IR_MUL)
        return merged(x, updates, ir_scatter(b->g, x.node, indices, updates.node, axis, op));

    updates = confine(b, updates, 1);
    double count = (double)most_elements(b, indices, 1u << axis);
    double bound = op == IR_ADD ? x.bound + count : x.bound;
    return rounded(ir_scatter(b->g, x.node, indices, updates.node, axis, op), bound,
                   x.error + count * bound * (updates.error + dtype_epsilon(x.node->dtype)), 1);
}

/* ---- Pools -------------------------------------------------------------------------------- */

sample step_pool(builder *b, sample x)
{
    ir_graph *g = b->g;
    int rank = x.node->rank, count = (int)min_i64(draw(b, 1, 2), rank);
    if (rank < 1 || rank > 5 || most_elements(b, x.node, ~0u) > MOST_ELEMENTS)
        return x;
    bool sums = takes_arithmetic(x) && chance(b, 45);
    bool infinite = !sums && dtype_is_float(x.node->dtype) && chance(b, 60);
    const ir_node *fill = ir_scalar(g, x.node->dtype, infinite ? -INFINITY : 0);

    int first = (int)draw(b, 0, rank - count);
    int64_t sizes[2];
    for (int i = 0; i < count; i++) {
        sizes[i] = draw(b, 1, 3);
        const expr *low = ir_size(g, draw(b, 0, sizes[i] - 1));
        x.node = nn_pad_axis(g, x.node, first + i, fill, low, ir_size(g, draw(b, 0, sizes[i] - 1)));
    }
    for (int i = 0; i < count; i++) {
        int64_t stride = DRAW_FROM(b, int64_t, 1, 1, 2, 2, 3);
        x.node = ir_window(g, x.node, first + i, sizes[i], stride, chance(b, 15) ? 2 : 1);
    }
    if (!infinite && x.node->rank <= MOST_RANK && room_for(b, x) > 1 && chance(b, 15))
        return x;

    x = reduce_sample(b, x, sums ? IR_ADD : IR_MAX, nn_axis_range(rank, rank + count));
    /* A window may lie wholly in the padding. */
    return infinite && is_bounded(x) ? combine_scalar(b, IR_MAX, x, -ceil(x.bound)) : x;
}
