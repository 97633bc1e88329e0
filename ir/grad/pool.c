/* The gradient of a max-pool, as one pass over its input: each element asks the few windows that
 * hold it whether it won. The plain rules would first store a gradient for every tap. */
#include "ir/grad/sweep.h"

enum { MOST_AXES = 3, MOST_WINDOWS = 27 };

typedef struct {
    const ir_node *x;
    const ir_node *windows[WEIR_MAX_RANK]; /* by the axis of `x` that each slides along */
} pool;

static int64_t size_of(const ir_node *window)
{
    return window->dims[window->rank - 1]->value;
}

/* How many windows may hold one element. */
static int64_t depth_of(const ir_node *window)
{
    return window ? ceil_div(size_of(window), window->window.stride) : 1;
}

/* Gives that number for all axes together, or 0 if this is no pool that the rule serves. */
static int64_t find_pool(const ir_node *reduce, pool *out_pool)
{
    int count = 0;
    int64_t depth = 1;
    const ir_node *x = reduce->inputs[0];
    *out_pool = (pool){0};
    for (; x->op == IR_WINDOW && x->rank > reduce->rank; x = x->inputs[0], count++) {
        int axis = x->window.axis;
        if (x->window.dilation != 1 || axis >= reduce->rank || out_pool->windows[axis])
            return 0;
        out_pool->windows[axis] = x;
        depth *= min_i64(depth_of(x), MOST_WINDOWS + 1);
    }
    out_pool->x = x;
    bool fits =
        count && count <= MOST_AXES && x->rank + count <= WEIR_MAX_RANK && depth <= MOST_WINDOWS;
    return fits && x->rank == reduce->rank &&
                   reduce->reduce.axes == nn_axis_range(x->rank, x->rank + count)
               ? depth
               : 0;
}

/* For each element of the pool's input, the value `y` of window `number` of those that may hold it,
 * or else 0. It is all views. */
static const ir_node *seen_from_input(ir_graph *g, const pool *p, const ir_node *y, int64_t number)
{
    expr_pool *e = g->exprs;
    const expr *none = ir_size(g, 0), *one = ir_size(g, 1), *nones[WEIR_MAX_RANK];
    const expr *apart[WEIR_MAX_RANK], *held[WEIR_MAX_RANK], *gaps[WEIR_MAX_RANK];
    const expr *merged[WEIR_MAX_RANK], *low[WEIR_MAX_RANK], *high[WEIR_MAX_RANK];
    int64_t steps[WEIR_MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < WEIR_MAX_RANK; axis++) {
        nones[axis] = gaps[axis] = low[axis] = high[axis] = none;
        steps[axis] = 1;
    }
    for (int axis = 0; axis < y->rank; axis++) {
        const ir_node *window = p->windows[axis];
        apart[rank] = held[rank] = merged[axis] = y->dims[axis];
        rank++;
        if (!window)
            continue;
        int64_t stride = window->window.stride, first = number % depth_of(window) * stride;
        number /= depth_of(window);
        apart[rank] = one;
        held[rank] = ir_size(g, min_i64(stride, size_of(window) - first));
        gaps[rank] = ir_size(g, stride - held[rank]->value);
        rank++;
        merged[axis] = expr_scale(e, y->dims[axis], stride);
        low[axis] = ir_size(g, first);
        high[axis] =
            expr_max(e, expr_sub(e, p->x->dims[axis], expr_offset(e, merged[axis], first)), none);
    }
    const ir_node *zero = ir_scalar(g, y->dtype, 0);
    int input_rank = y->rank;
    y = ir_pad(g, ir_broadcast(g, ir_reshape(g, y, rank, apart), rank, held), zero, nones, gaps);
    y = ir_pad(g, ir_reshape(g, y, input_rank, merged), zero, low, high);
    return ir_slice(g, y, nones, p->x->dims, steps);
}

bool grad_pool(sweep *s, const ir_node *reduce, const ir_node *share)
{
    ir_graph *g = s->g;
    pool p;
    int64_t depth = find_pool(reduce, &p);
    if (!depth || ir_failed(g))
        return false;

    /* Transposes cannot sink through those views, so channels go last here, as in a convolution. */
    const ir_node *x = p.x, *y = reduce, *dx = NULL;
    int last = x->rank - 1, channels = x->rank > 2 && !p.windows[1] && p.windows[last] ? 1 : last;
    for (int axis = channels; axis < last; axis++)
        p.windows[axis] = p.windows[axis + 1];
    p.windows[last] = channels == last ? p.windows[last] : NULL;
    p.x = nn_move_axis(g, x, channels, last);
    y = nn_move_axis(g, y, channels, last);
    share = nn_move_axis(g, share, channels, last);
    for (int64_t i = 0; i < depth && !ir_failed(g); i++) {
        const ir_node *part = grad_where(g, ir_binary(g, IR_EQ, p.x, seen_from_input(g, &p, y, i)),
                                         seen_from_input(g, &p, share, i));
        dx = dx ? ir_binary(g, IR_ADD, dx, part) : part;
    }
    if (dx)
        grad_add(s, x, nn_move_axis(g, dx, last, channels));
    return true;
}
