/* Kernels, their versions, and their indices. */
#include "codegen/cuda/threads.h"

#include "passes/estimate.h"

#include <assert.h>

/* A shorter extent that vectors do not divide is not worth the tests of a partial one. */
enum { LONG_EXTENT = 1024, MAX_LANES = 8 };

/* ---- Kernels and their versions ----------------------------------------------------------- */

gpu_kernel *gpu_begin(const gpu_scheduler *s, const char *name, int thread_count)
{
    arena *own = arena_new(s->arena);
    gpu_kernel *c = ARENA_NEW(own, gpu_kernel);
    lowering *l = &c->l;
    lower_begin(l, own, s->g, s->group, name);
    l->reduce = gpu_reduce;
    l->k.is_for_gpu = l->k.kernel.keeps_sizes = true;
    l->task.scratch_bytes = l->task.tile_count = ir_size(s->g, 0);
    c->thread_count = thread_count;
    c->thread = lower_symbol(l, kir_argument(&l->k, KIR_THREAD, 0), ir_size(s->g, thread_count));
    c->team = (gpu_team){1, 1};
    c->most_lanes = gpu_most_lanes(s);
    return c;
}

const expr *gpu_blocks(gpu_kernel *c, const expr *count)
{
    c->l.task.tile_count = count;
    /* No grid is larger, and knowing so keeps its divisions in 32 bits. */
    kir_value block = kir_argument(&c->l.k, KIR_FIRST_TILE, 0);
    return lower_symbol(&c->l, block, count->high > INT32_MAX ? ir_size(c->l.g, INT32_MAX) : count);
}

void gpu_finish(gpu_scheduler *s, gpu_kernel *c, const expr *when)
{
    assert(c->shared_bytes <= GPU_SHARED_BYTES);
    task *t = &c->l.task;
    kir_set_block_shape(&c->l.k, (kir_block_shape){c->thread_count, c->shared_bytes,
                                                   1 + (int)s->group->reads.count});
    estimate_work(s->g, t);
    const expr **counts[] = {&t->tile_count, &t->flops, &t->bytes};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        *counts[i] = expr_if_zero(s->g->exprs, when, ir_size(s->g, 0), *counts[i]);
    VEC_PUSH(s->arena, &s->versions, &c->l);
}

const expr *gpu_at_most(const ir_graph *g, const expr *a, const expr *b)
{
    return expr_if_negative(g->exprs, expr_sub(g->exprs, b, a), ir_size(g, 0), ir_size(g, 1));
}

const expr *gpu_both(const ir_graph *g, const expr *a, const expr *b)
{
    return expr_min(g->exprs, a, b);
}

const expr *gpu_not(const ir_graph *g, const expr *condition)
{
    return expr_sub(g->exprs, ir_size(g, 1), condition);
}

kir_value gpu_shared(gpu_kernel *c, int bytes)
{
    kir_builder *k = &c->l.k;
    int start = c->shared_bytes;
    c->shared_bytes += (int)align_up((size_t)bytes, GPU_VECTOR_BYTES);
    return kir_offset(k, kir_argument(k, KIR_SCRATCH, 0), start);
}

/* ---- Indices ------------------------------------------------------------------------------ */

const expr *gpu_clamped(gpu_kernel *c, const expr *index, const expr *limit, kir_value *out_is_real)
{
    lowering *l = &c->l;
    kir_value is_real = lower_within(l, index, limit);
    if (out_is_real)
        *out_is_real = is_real;
    if (!is_real)
        return index;
    return lower_named(l, expr_min(l->g->exprs, index, expr_offset(l->g->exprs, limit, -1)), limit);
}

void gpu_begin_if(gpu_kernel *c, kir_value condition)
{
    if (condition)
        kir_if(&c->l.k, condition);
}

void gpu_end_if(gpu_kernel *c, kir_value condition)
{
    if (condition)
        kir_end(&c->l.k);
}

ir_position gpu_merged_position(const ir_graph *g, const ir_node *node, const expr *const *axes,
                                uint32_t merged, const expr *index)
{
    const expr *dims[WEIR_MAX_RANK], *parts[WEIR_MAX_RANK], *all[WEIR_MAX_RANK] = {0};
    int count = 0, end = 0;
    bool is_one_run = true;
    for (int axis = 0; axis < node->rank; axis++) {
        bool is_merged = merged >> axis & 1;
        all[axis] = is_merged ? ir_size(g, 0) : axes[axis];
        if (!is_merged)
            continue;
        is_one_run &= !count || expr_is(expr_product(g->exprs, node->dims + end, axis - end), 1);
        dims[count++] = node->dims[axis];
        end = axis + 1;
    }
    const expr *start = ir_position_at(g, node, all).flat;
    ir_unflatten(g, index, dims, count, parts);
    for (int axis = 0, part = 0; axis < node->rank; axis++)
        if (merged >> axis & 1)
            all[axis] = parts[part++];

    ir_position at = ir_position_at(g, node, all);
    if (count && is_one_run) { /* then no division is needed */
        const expr *stride = expr_product(g->exprs, node->dims + end, node->rank - end);
        at.flat = expr_add(g->exprs, start, expr_mul(g->exprs, index, stride));
    }
    return at;
}

static double typical_bytes(const gpu_scheduler *s, const ir_node *node)
{
    return (double)estimate_size(s->arena, ir_element_count(s->g, node)) *
           (double)dtype_size(node->dtype);
}

int gpu_most_lanes(const gpu_scheduler *s)
{
    const ir_node *largest = s->group->value;
    for (size_t i = 0; i < s->group->reads.count; i++)
        if (typical_bytes(s, s->group->reads.items[i]) > typical_bytes(s, largest))
            largest = s->group->reads.items[i];
    return (int)min_i64(GPU_VECTOR_BYTES / (int64_t)dtype_size(largest->dtype), MAX_LANES);
}

static bool divides(const ir_graph *g, int lanes, const expr *extent)
{
    return expr_is(expr_mod(g->exprs, extent, ir_size(g, lanes)), 0);
}

int gpu_lanes_for(const ir_graph *g, const expr *extent, int most)
{
    int lanes = most;
    while (extent->high < LONG_EXTENT && !divides(g, lanes, extent))
        lanes /= 2;
    return lanes;
}

const expr *gpu_enter_lanes(gpu_kernel *c, const expr *extent, const expr *vector, int lanes)
{
    lowering *l = &c->l;
    return lower_enter_lanes(l, extent, lower_index(l, vector), lanes,
                             !divides(l->g, lanes, extent));
}
