/* The schedules for scans and scatters, which walk each line along their axis in order. A thread
 * takes a line if there are many, and otherwise a block does, a piece at a time. */
#include "codegen/cuda/threads.h"

#include "codegen/math.h"

enum {
    LONGEST_SHORT_LINE = 64,
    MANY_LINES = 32 * GPU_PROCESSORS,
    CLAIM_COUNT = 8 * GPU_THREADS,
};

typedef struct {
    const ir_node *node; /* whose axis is walked */
    const expr *length;
    const expr *axes[WEIR_MAX_RANK];
} line_place;

typedef void line_body(gpu_kernel *c, const line_place *line);

static ir_position along(const gpu_kernel *c, const line_place *line, const expr *index)
{
    return gpu_merged_position(c->l.g, line->node, line->axes, 1u << c->l.group->value->along.axis,
                               index);
}

/* ---- Lines -------------------------------------------------------------------------------- */

static gpu_kernel *build(const gpu_scheduler *s, const ir_node *node, bool has_block,
                         line_body *body)
{
    const ir_graph *g = s->g;
    expr_pool *p = g->exprs;
    int axis = s->group->value->along.axis;
    line_place line = {node, node->dims[axis], {0}};
    const expr *dims[WEIR_MAX_RANK];
    for (int i = 0; i < node->rank; i++)
        dims[i] = i == axis ? ir_size(g, 1) : node->dims[i];
    const expr *count = expr_product(p, dims, node->rank);

    gpu_kernel *c = gpu_begin(s, ir_op_name(s->group->value->op), GPU_THREADS);
    const expr *number =
        gpu_blocks(c, expr_ceil_div(p, count, ir_size(g, has_block ? 1 : GPU_THREADS)));
    kir_value is_real = KIR_NO_VALUE;
    if (!has_block)
        number = gpu_clamped(c, expr_add(p, expr_scale(p, number, GPU_THREADS), c->thread), count,
                             &is_real);
    gpu_begin_if(c, is_real);
    lower_split_index(&c->l, number, dims, node->rank, line.axes);
    body(c, &line);
    gpu_end_if(c, is_real);
    return c;
}

static void schedule_lines(gpu_scheduler *s, const ir_node *node, line_body *by_thread,
                           line_body *by_block)
{
    const ir_graph *g = s->g;
    expr_pool *p = g->exprs;
    int axis = s->group->value->along.axis;
    const expr *inner = expr_product(p, node->dims + axis + 1, node->rank - axis - 1);
    const expr *lines = expr_mul(p, expr_product(p, node->dims, axis), inner);
    const expr *has_block = gpu_at_most(g, ir_size(g, LONGEST_SHORT_LINE + 1), node->dims[axis]);
    if (!expr_is(inner, 1)) /* then neighbouring lines are neighbours in memory */
        has_block = gpu_both(g, has_block, gpu_at_most(g, lines, ir_size(g, MANY_LINES)));

    const expr *conditions[] = {gpu_not(g, has_block), has_block};
    for (int i = 0; i < 2; i++) {
        if (expr_is(conditions[i], 0))
            continue;
        gpu_kernel *c = build(s, node, i, i ? by_block : by_thread);
        c->l.task.is_sequel = s->group->value->op == IR_SCATTER;
        gpu_finish(s, c, conditions[i]);
    }
}

/* Opens the loop over a line, `step` elements at a time, and returns the thread's position. */
static ir_position for_pieces(gpu_kernel *c, const line_place *line, int step,
                              kir_value *out_is_real)
{
    lowering *l = &c->l;
    expr_pool *p = l->g->exprs;
    kir_value zero = kir_i64(&l->k, 0);
    kir_value first = kir_for(&l->k, zero, lower_index(l, line->length), step);
    const expr *index = lower_symbol(l, first, line->length);
    if (step > 1)
        index = gpu_clamped(c, expr_add(p, index, c->thread), line->length, out_is_real);
    return along(c, line, index);
}

/* ---- Scans -------------------------------------------------------------------------------- */

static kir_value combined(gpu_kernel *c, kir_value earlier, kir_value later)
{
    const ir_node *node = c->l.group->value;
    return math_binary(&c->l.k, node->along.combine, math_register_dtype(node->dtype), earlier,
                       later);
}

static kir_value begin_scan(gpu_kernel *c)
{
    const ir_node *node = c->l.group->value;
    kir_type type = kir_vector(math_register_dtype(node->dtype), 1);
    return kir_variable(&c->l.k, math_identity(&c->l.k, node->along.combine, type));
}

static void store_running(gpu_kernel *c, const ir_position *at, kir_value value)
{
    weir_dtype dtype = c->l.group->value->dtype;
    lower_store_target(&c->l, at->flat,
                       math_cast(&c->l.k, math_register_dtype(dtype), dtype, value));
}

static void scan_by_thread(gpu_kernel *c, const line_place *line)
{
    kir_builder *k = &c->l.k;
    kir_value total = begin_scan(c);
    ir_position at = for_pieces(c, line, 1, NULL);
    kir_value element = lower_value_at(&c->l, line->node->inputs[0], &at);
    kir_value next = combined(c, kir_get(k, total), element);
    kir_set(k, total, next);
    store_running(c, &at, next);
    kir_end(k);
}

static kir_value scan_warp(gpu_kernel *c, kir_value x)
{
    kir_builder *k = &c->l.k;
    kir_value thread = kir_with(k, IR_AND, lower_index(&c->l, c->thread), KIR_WARP - 1);
    for (int distance = 1; distance < KIR_WARP; distance *= 2) {
        kir_value source = kir_with(k, IR_AND, kir_with(k, IR_SUB, thread, distance), KIR_WARP - 1);
        kir_value longer = combined(c, kir_shuffle(k, x, source), x);
        x = kir_select(k, kir_with(k, IR_LT, thread, distance), x, longer);
    }
    return x;
}

/* The threads past the end of the line come last, so nothing that is stored depends on them. */
static void scan_by_block(gpu_kernel *c, const line_place *line)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    weir_dtype dtype = math_register_dtype(line->node->dtype);
    kir_value totals = gpu_shared(c, GPU_THREADS * (int)dtype_size(dtype));
    kir_value carry = begin_scan(c), is_real = KIR_NO_VALUE;
    ir_position at = for_pieces(c, line, GPU_THREADS, &is_real);
    kir_value own = scan_warp(c, lower_value_at(l, line->node->inputs[0], &at));
    lower_store(l, dtype, totals, c->thread, own);
    kir_barrier(k);

    kir_value total = kir_get(k, carry), before = total;
    for (int last = KIR_WARP - 1; last < GPU_THREADS; last += KIR_WARP) {
        total = combined(c, total, lower_load(l, dtype, totals, ir_size(l->g, last), false));
        before = kir_select(k, kir_with(k, IR_LE, lower_index(l, c->thread), last), before, total);
    }
    kir_set(k, carry, total);
    gpu_begin_if(c, is_real);
    store_running(c, &at, combined(c, before, own));
    gpu_end_if(c, is_real);
    kir_barrier(k);
    kir_end(k);
}

void gpu_schedule_scan(gpu_scheduler *s)
{
    schedule_lines(s, s->group->value, scan_by_thread, scan_by_block);
}

/* ---- Scatters ----------------------------------------------------------------------------- */

static void copy_element(lowering *l, const ir_position *at)
{
    lower_store_target(l, at->flat, lower_value_at(l, l->group->value->inputs[0], at));
}

static const expr *destination(gpu_kernel *c, const ir_position *at)
{
    const ir_node *node = c->l.group->value;
    return lower_checked_index(&c->l, node, at, node->dims[node->along.axis]);
}

static void update(gpu_kernel *c, const ir_position *at, const expr *index, kir_value value)
{
    lowering *l = &c->l;
    const ir_node *node = l->group->value;
    const expr *offset =
        gpu_merged_position(l->g, node, at->axes, 1u << node->along.axis, index).flat;
    if (node->along.combine != IR_COPY) {
        kir_value old = lower_load(l, node->dtype, lower_buffer(l, node), offset, false);
        value = math_binary(&l->k, node->along.combine, node->dtype, old, value);
    }
    lower_store_target(l, offset, value);
}

static void scatter_by_thread(gpu_kernel *c, const line_place *line)
{
    ir_position at = for_pieces(c, line, 1, NULL);
    const expr *index = destination(c, &at);
    update(c, &at, index, lower_value_at(&c->l, c->l.group->value->inputs[2], &at));
    kir_end(&c->l.k);
}

/* Updates that share a place must go in order, which atomics would not keep. So in each round the
 * earliest thread that wants a place claims it, in a small table that the places share. */
static void scatter_by_block(gpu_kernel *c, const line_place *line)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    expr_pool *p = l->g->exprs;
    kir_value claims = gpu_shared(c, CLAIM_COUNT * sizeof(int32_t));
    kir_value unclaimed = kir_bits(k, kir_vector(WEIR_I32, 1), 0), is_real = KIR_NO_VALUE;
    for (int first = 0; first < CLAIM_COUNT; first += GPU_THREADS)
        lower_store(l, WEIR_I32, claims, expr_offset(p, c->thread, first), unclaimed);
    kir_barrier(k);

    ir_position at = for_pieces(c, line, GPU_THREADS, &is_real);
    const expr *index = destination(c, &at);
    kir_value value = lower_value_at(l, l->group->value->inputs[2], &at);
    const expr *slot = expr_mod(p, index, ir_size(l->g, CLAIM_COUNT - 1)); /* odd, for strides */
    kir_value claim = lower_address(l, claims, slot, sizeof(int32_t));
    kir_value rank = kir_convert(
        k, lower_index(l, expr_sub(p, ir_size(l->g, GPU_THREADS), c->thread)), WEIR_I32);
    kir_value yes = kir_bits(k, kir_vector(WEIR_BOOL, 1), 1);
    kir_value waits = kir_variable(k, is_real ? is_real : yes), zero = kir_i64(k, 0);

    kir_for(k, zero, kir_i64(k, GPU_THREADS), 1);
    kir_if(k, kir_get(k, waits));
    kir_shared_max(k, claim, rank);
    kir_end(k);
    kir_barrier(k);
    kir_value wins =
        kir_binary(k, IR_EQ, kir_load(k, kir_type_of(k, rank), claim, KIR_NO_VALUE, false), rank);
    kir_barrier(k);
    kir_if(k, wins);
    update(c, &at, index, value);
    kir_store(k, claim, unclaimed, KIR_NO_VALUE);
    kir_set(k, waits, kir_not(k, yes));
    kir_end(k);
    kir_break_if(k, kir_not(k, kir_barrier_any(k, kir_get(k, waits))));
    kir_end(k);
    kir_end(k);
}

void gpu_schedule_scatter(gpu_scheduler *s)
{
    gpu_finish(s, gpu_build_map(s, "map", copy_element), ir_size(s->g, 1));
    const ir_node *updates = s->group->value->inputs[2];
    if (!ir_is_always_empty(s->g, updates))
        schedule_lines(s, updates, scatter_by_thread, scatter_by_block);
}
