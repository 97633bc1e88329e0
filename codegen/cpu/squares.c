/* The schedule for a map whose operands lie across its result, as in a transpose.
 *
 * A square of elements is computed with the lanes along one axis, turned in registers, and stored
 * with the lanes along the other, so both sides move whole vectors. */
#include "codegen/cpu/loops.h"

#include "codegen/math.h"

enum { MAX_SIDE = 16, STRIP_SQUARES = 8 };

typedef struct {
    const ir_node *node;
    const expr *axes[WEIR_MAX_RANK];
    int line_axis;      /* the last before the merged axes */
    const expr *length; /* of the merged axes */
    int side;
    kir_value square;
    const expr *line_block, *block; /* where the square lies, along each */
    const expr *step;               /* which of its vectors is in hand */
} square_walk;

static ir_position position_of(cpu_kernel *c, square_walk walk, const expr *line, const expr *index)
{
    walk.axes[walk.line_axis] = line;
    return cpu_merged_position(c, walk.node, walk.axes, walk.line_axis + 1, index);
}

static const expr *current(cpu_kernel *c, const square_walk *walk, const expr *block,
                           const expr *extent)
{
    expr_pool *p = c->l.g->exprs;
    return lower_named(&c->l, expr_add(p, expr_scale(p, block, walk->side), walk->step), extent);
}

static kir_value vector_in_hand(cpu_kernel *c, const square_walk *walk)
{
    return lower_address(&c->l, walk->square, walk->step,
                         walk->side * (int64_t)dtype_size(walk->node->dtype));
}

static void compute_vector(cpu_kernel *c, const expr *line, void *context)
{
    const square_walk *walk = context;
    kir_builder *k = &c->l.k;
    ir_position at = position_of(c, *walk, line, current(c, walk, walk->block, walk->length));
    kir_value value = math_to_memory(k, walk->node->dtype, lower_value_at(&c->l, walk->node, &at));
    value = kir_splat(k, value, walk->side);
    kir_store(k, vector_in_hand(c, walk), value, KIR_NO_VALUE);
}

static void store_vector(cpu_kernel *c, const expr *index, void *context)
{
    const square_walk *walk = context;
    kir_builder *k = &c->l.k;
    const ir_node *node = walk->node;
    kir_type type = kir_vector(math_memory_dtype(node->dtype), walk->side);
    kir_value value = kir_load(k, type, vector_in_hand(c, walk), KIR_NO_VALUE, false);
    lower_pin(&c->l, node, math_from_memory(k, node->dtype, value));
    const expr *line = current(c, walk, walk->line_block, node->dims[walk->line_axis]);
    ir_position at = position_of(c, *walk, line, index);
    lower_result_at(&c->l, &at);
}

/* Opens a loop over as much of a block of `size` as lies within `extent`. */
static const expr *for_block(cpu_kernel *c, const expr *block, int64_t size, const expr *extent)
{
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    const expr *whole = ir_size(l->g, size);
    const expr *count = expr_min(p, whole, expr_sub(p, extent, expr_scale(p, block, size)));
    const expr *trips = expr_ceil_div(p, extent, expr_ceil_div(p, extent, whole));
    kir_value zero = kir_i64(&l->k, 0);
    return lower_symbol(l, cpu_for(c, zero, lower_index(l, count), trips), whole);
}

static void turn_square(cpu_kernel *c, const square_walk *walk)
{
    kir_builder *k = &c->l.k;
    kir_type type = kir_vector(math_memory_dtype(walk->node->dtype), walk->side);
    int64_t bytes = walk->side * (int64_t)dtype_size(walk->node->dtype);
    kir_value rows[MAX_SIDE];
    for (int i = 0; i < walk->side; i++)
        rows[i] = kir_load(k, type, kir_offset(k, walk->square, i * bytes), KIR_NO_VALUE, false);
    kir_transpose(k, rows, walk->side);
    for (int i = 0; i < walk->side; i++)
        kir_store(k, kir_offset(k, walk->square, i * bytes), rows[i], KIR_NO_VALUE);
}

void cpu_schedule_squares(cpu_kernel *c)
{
    lowering *l = &c->l;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    const ir_node *node = l->group->value;
    loop_nest nest = {.node = node};
    cpu_plan_nest(c, &nest, true);
    if (nest.first_merged == 0 || nest.first_merged == node->rank) {
        cpu_schedule_map(c); /* there are not two ways to go */
        return;
    }

    square_walk walk = {.node = node, .line_axis = nest.first_merged - 1, .length = nest.extent};
    walk.side = (int)min_i64(c->target->vector_bytes / (int)sizeof(float), MAX_SIDE);
    walk.square = lower_scratch(
        l, ir_size(g, (int64_t)walk.side * walk.side * (int64_t)dtype_size(node->dtype)));

    /* A tile is a few squares each way, so that it uses the whole of each cache line it touches. */
    const expr *side = ir_size(g, walk.side), *strip = ir_size(g, STRIP_SQUARES);
    const expr *lines = node->dims[walk.line_axis], *dims[WEIR_MAX_RANK + 1];
    const expr *blocks[] = {expr_ceil_div(p, lines, side), NULL};
    blocks[1] = expr_ceil_div(p, walk.length, side);
    int count = walk.line_axis + 2;
    for (int axis = 0; axis < count; axis++)
        dims[axis] = axis < walk.line_axis ? node->dims[axis]
                                           : expr_ceil_div(p, blocks[axis - walk.line_axis], strip);
    lower_split_index(&c->l, cpu_for_tiles(c, expr_product(p, dims, count)), dims, count,
                      walk.axes);
    for (int i = 0; i < 2; i++) {
        const expr *tile = walk.axes[walk.line_axis + i],
                   *step = for_block(c, tile, STRIP_SQUARES, blocks[i]);
        *(i ? &walk.block : &walk.line_block) =
            lower_named(&c->l, expr_add(p, expr_scale(p, tile, STRIP_SQUARES), step), blocks[i]);
    }

    walk.step = for_block(c, walk.block, walk.side, walk.length);
    cpu_vector_chunk(c, lines, walk.side, walk.line_block, 1, compute_vector, &walk);
    kir_end(&l->k);
    turn_square(c, &walk);
    walk.step = for_block(c, walk.line_block, walk.side, lines);
    cpu_vector_chunk(c, walk.length, walk.side, walk.block, 1, store_vector, &walk);
    for (int open = 0; open < 4; open++)
        kir_end(&l->k);
}
