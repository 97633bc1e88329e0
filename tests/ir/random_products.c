/* Random matmuls and convolutions, with what a compiler fuses into them. */
#include "tests/ir/random_builder.h"

static weir_dtype draw_product_dtype(builder *b)
{
    weir_dtype dtype = chance(b, 88) ? WEIR_F32 : draw_dtype(b);
    return dtype == WEIR_BOOL ? WEIR_I32 : dtype;
}

/* Weights that keep a sum of `depth` products near the magnitude of the other operand. */
static sample new_weights(builder *b, weir_dtype dtype, int rank, const expr *const *dims,
                          int64_t depth)
{
    return new_leaf(b, dtype, rank, dims, (filling){.magnitude = 1 / sqrt((double)depth)}, 70);
}

/* Such weights have random signs, so terms and their errors add up as a random walk does. */
static sample weighted_sum(const ir_node *node, sample x, int64_t depth)
{
    double summing = summing_error(node->dtype, 8 * sqrt((double)depth));
    return rounded(node, 2 * x.bound, 2 * x.error + summing * x.bound, 1);
}

static sample any_sum(const ir_node *node, sample x, sample y, int64_t depth)
{
    double n = (double)depth, bound = n * x.bound * y.bound;
    double error = n * (x.error * y.bound + y.error * x.bound);
    return rounded(node, bound, error + summing_error(node->dtype, n) * bound, 1);
}

/* A scale and a bias along `axis`, then perhaps more. */
static sample add_epilogue(builder *b, sample y, int axis)
{
    if (chance(b, 20))
        VEC_PUSH(b->g->shared, &b->pool, y);
    for (int i = 0; i < 2; i++) {
        if (!chance(b, i ? 65 : 20))
            continue;
        sample v =
            new_leaf(b, y.node->dtype, 1, &y.node->dims[axis], (filling){.magnitude = 1}, 85);
        y = combine(b, i ? IR_ADD : IR_MUL, y,
                    moved(v, nn_broadcast_along(b->g, v.node, axis, y.node)));
    }
    if (chance(b, 25))
        y = combine(b, IR_ADD, y, draw_partner(b, y, false));
    return chance(b, 50) ? step_unary(b, confine(b, y, 8)) : y;
}

/* ---- Matmul ------------------------------------------------------------------------------- */

static const ir_node *swap_last_axes(ir_graph *g, const ir_node *x)
{
    return nn_move_axis(g, x, x->rank - 1, x->rank - 2);
}

/* x by new weights of `n` columns: shared or batched, and perhaps transposed or sliced. */
static sample project(builder *b, sample x, const expr *n)
{
    ir_graph *g = b->g;
    const expr *k = x.node->dims[x.node->rank - 1], *dims[WEIR_MAX_RANK];
    int64_t depth = max_i64(1, most_of(b, k));
    int rank = chance(b, 25) ? x.node->rank : 2;
    for (int axis = 0; axis < rank - 2; axis++)
        dims[axis] = chance(b, 25) ? ir_size(g, 1) : x.node->dims[axis];

    bool transposed = chance(b, 30), sliced = expr_is_constant(n) && chance(b, 15);
    dims[rank - 2 + transposed] = k;
    dims[rank - 1 - transposed] = sliced ? expr_offset(g->exprs, n, 3) : n;
    sample w = new_weights(b, x.node->dtype, rank, dims, depth);
    if (transposed)
        w.node = swap_last_axes(g, w.node);
    if (sliced)
        w.node = nn_slice_axis(g, w.node, rank - 1, ir_size(g, 2), n, 1);

    const ir_node *node =
        chance(b, 12)
            ? swap_last_axes(g, nn_matmul(g, swap_last_axes(g, w.node), swap_last_axes(g, x.node)))
            : nn_matmul(g, x.node, w.node);
    return known_at_submit(b, k) ? weighted_sum(node, x, depth) : any_sum(node, x, w, depth);
}

static int64_t most_columns(const builder *b, sample x)
{
    int64_t rows = most_elements(b, x.node, ~(1u << (x.node->rank - 1)));
    return min_i64(MOST_ELEMENTS / rows, MOST_PRODUCTS / most_elements(b, x.node, ~0u));
}

sample step_matmul(builder *b, sample x)
{
    if (x.node->rank < 2 || !takes_arithmetic(x) || most_columns(b, x) < 2) {
        weir_dtype dtype = draw_product_dtype(b);
        x = new_source(b, dtype, DRAW_FROM(b, int, 2, 2, 2, 3, 3, 4));
    }
    if (!takes_arithmetic(x))
        return x;
    int64_t most = max_i64(1, most_columns(b, x));
    const expr *n = chance(b, 30) ? draw_dim(b, most)
                                  : ir_size(b->g, awkward_size(&b->seed, min_i64(most, 5), most));
    sample y = project(b, x, n);
    return add_epilogue(b, y, y.node->rank - (chance(b, 90) ? 1 : 2));
}

sample step_residual(builder *b, sample x)
{
    int last = x.node->rank - 1;
    if (last < 1 || !takes_arithmetic(x) || most_columns(b, x) < most_of(b, x.node->dims[last]))
        return x;
    return combine(b, IR_ADD, add_epilogue(b, project(b, x, x.node->dims[last]), last), x);
}

/* Products of two computed values, around a softmax or something like one. */
sample step_attention(builder *b, sample x)
{
    ir_graph *g = b->g;
    int last = x.node->rank - 1;
    if (last < 1 || !takes_arithmetic(x) || most_columns(b, x) < most_of(b, x.node->dims[last - 1]))
        return x;
    sample keys = draw_partner(b, x, false), values = draw_partner(b, x, false);
    sample scores = any_sum(ir_matmul(g, x.node, swap_last_axes(g, keys.node)), x, keys,
                            most_elements(b, x.node, 1u << last));
    scores = confine(b, scores, 8);
    if (chance(b, 30))
        scores = step_select(b, scores);
    if (!is_bounded(x) || chance(b, 30))
        return scores;

    /* Each row of weights adds up to 1, and their errors are relative. */
    double count = (double)most_elements(b, scores.node, 1u << last);
    double error = 2 * scores.error + 2 * summing_error(x.node->dtype, count);
    const ir_node *weights = nn_softmax(g, scores.node, last);
    return rounded(ir_matmul(g, weights, values.node), values.bound,
                   values.error + (error + dtype_epsilon(x.node->dtype)) * values.bound, 16);
}

/* ---- Convolution -------------------------------------------------------------------------- */

static sample new_image(builder *b, bool channels_first)
{
    int spatial = DRAW_FROM(b, int, 1, 2, 2, 2, 2, 3), first = channels_first ? 2 : 1;
    int64_t channels =
        chance(b, 30) ? 2 * awkward_size(&b->seed, 1, 33) : awkward_size(&b->seed, 1, 65);
    const expr *dims[WEIR_MAX_RANK] = {draw_dim(b, 3)};
    dims[channels_first ? 1 : spatial + 1] = ir_size(b->g, channels);
    int64_t room = min_i64(300, MOST_ELEMENTS / 2 / channels) / max_i64(1, most_of(b, dims[0]));
    for (int i = spatial - 1; i >= 0; i--) {
        dims[first + i] = draw_dim(b, max_i64(2, room >> 2 * i));
        room /= max_i64(1, most_of(b, dims[first + i]));
    }
    return new_leaf(b, draw_product_dtype(b), spatial + 2, dims, (filling){.magnitude = 1}, 0);
}

/* Returns the most positions that it gives. */
static int64_t draw_conv_axis(builder *b, const expr *size, int64_t taps, bool plain,
                              ir_conv_axis *axis)
{
    expr_pool *p = b->g->exprs;
    *axis = (ir_conv_axis){.taps = taps, .stride = 1, .dilation = 1, .input_dilation = 1};
    int64_t low = taps / 2, high = taps / 2;
    if (!plain) {
        axis->stride = DRAW_FROM(b, int64_t, 1, 1, 2, 2, 3);
        axis->dilation = DRAW_FROM(b, int64_t, 1, 1, 1, 2, 3);
        axis->input_dilation = least_of(b, size) ? DRAW_FROM(b, int64_t, 1, 1, 1, 1, 2, 3) : 1;
        low = DRAW_FROM(b, int64_t, low, low, 0, 0, 1, 2, -1);
        high = DRAW_FROM(b, int64_t, high, high, 0, 0, 1, 3, -1);
    }
    const expr *spread =
        expr_offset(p, expr_scale(p, expr_offset(p, size, -1), axis->input_dilation), 1);
    int64_t span = (taps - 1) * axis->dilation + 1;
    high = max_i64(high, span - low - least_of(b, spread));
    axis->low = ir_size(b->g, low);
    axis->high = ir_size(b->g, high);
    if (chance(b, 5)) /* As automatic padding does, depend on the size. */
        axis->low = expr_add(p, axis->low, expr_min(p, size, ir_size(b->g, 2)));
    return (most_of(b, spread) + most_of(b, axis->low) + high - span) / axis->stride + 1;
}

static int64_t draw_groups(builder *b, int64_t channels)
{
    int64_t groups = chance(b, 55) ? 1 : DRAW_FROM(b, int64_t, channels, channels, 2, 2, 3, 4);
    return channels % groups ? channels : groups;
}

static sample convolve(builder *b, sample x, bool channels_first)
{
    ir_graph *g = b->g;
    int rank = x.node->rank, spatial = rank - 2;
    const ir_node *image = channels_first ? nn_move_axis(g, x.node, 1, rank - 1) : x.node;
    int64_t channels = image->dims[rank - 1]->value, groups = draw_groups(b, channels);

    bool plain = chance(b, 40);
    int64_t taps = DRAW_FROM(b, int64_t, 1, 1, 3, 3, 3, 2, spatial < 3 ? 5 : 1);
    int64_t positions = most_elements(b, image, 1), depth = channels / groups;
    ir_conv_axis axes[IR_MAX_SPATIAL];
    const expr *dims[WEIR_MAX_RANK] = {NULL, ir_size(g, depth)};
    for (int i = 0; i < spatial; i++) {
        int64_t size = !plain && chance(b, 25) ? draw(b, 1, 4) : taps;
        positions *= draw_conv_axis(b, image->dims[i + 1], size, plain, &axes[i]);
        dims[i + 2] = ir_size(g, size);
        depth *= size;
    }
    int64_t most = min_i64(MOST_ELEMENTS, MOST_PRODUCTS / depth) / positions / groups;
    if (most < 1)
        return x;
    int64_t filters = groups == channels && groups > 1 && chance(b, 75)
                          ? 1
                          : awkward_size(&b->seed, min_i64(most, 2), most);
    if (plain && most * groups >= channels && chance(b, 40))
        filters = channels / groups;
    dims[0] = ir_size(g, groups * filters);

    const ir_node *weights = new_weights(b, x.node->dtype, rank, dims, depth).node;
    weights = nn_move_axis(g, nn_move_axis(g, weights, 1, rank - 1), 0, rank - 1);
    sample y = weighted_sum(ir_conv(g, image, weights, axes, groups), x, depth);
    if (channels_first)
        y.node = nn_move_axis(g, y.node, rank - 1, 1);
    y = add_epilogue(b, y, channels_first ? 1 : rank - 1);
    return ir_same_dims(x.node, y.node) && chance(b, 60) ? combine(b, IR_ADD, y, x) : y;
}

static bool is_image(const builder *b, sample x, bool channels_first)
{
    if (x.node->rank < 3 || x.node->rank > 5 || !takes_arithmetic(x))
        return false;
    const expr *channels = x.node->dims[channels_first ? 1 : x.node->rank - 1];
    return expr_is_constant(channels) && most_of(b, channels) > 0;
}

sample step_conv(builder *b, sample x)
{
    bool channels_first = chance(b, 70);
    if (!is_image(b, x, channels_first) || chance(b, 25))
        x = new_image(b, channels_first);
    do
        x = convolve(b, confine(b, x, 8), channels_first);
    while (chance(b, 35));
    return x;
}
