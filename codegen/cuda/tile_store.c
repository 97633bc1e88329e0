/* A tile's epilogue. The sums come by way of shared memory, so that neighbouring threads store
 * neighbouring vectors however the sums lay in registers, and its code is there only once. */
#include "codegen/cuda/tile.h"

#include "codegen/math.h"

enum { VECTORS_AT_ONCE = 4 }; /* so that the loads of other operands overlap */

/* A thread whose vector is past an edge repeats the last one, store and all. Without a branch, the
 * loads for one vector can start before the store of the one before. */
static void store_vector(gpu_kernel *c, const tile_sums *sums, const tile_place *place,
                         kir_value memory, const expr *number, int lanes)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const ir_graph *g = l->g;
    expr_pool *p = g->exprs;
    const ir_node *anchor = place->anchor;
    product_shape shape = product_shape_of(g, anchor);
    const expr *width = ir_size(g, lanes), *across = ir_size(g, sums->factors[1].lines / lanes);
    const expr *row = expr_add(p, place->first[0], expr_div(p, number, across));
    row = lower_named(l, gpu_clamped(c, row, shape.rows, NULL), shape.rows);
    const expr *first_vector = expr_div(p, place->first[1], width);
    const expr *vector = gpu_clamped(c, expr_add(p, first_vector, expr_mod(p, number, across)),
                                     expr_ceil_div(p, shape.columns, width), NULL);

    weir_dtype dtype = math_register_dtype(anchor->dtype);
    int64_t pitch = sums_pitch(sums->factors[1].lines), size = (int64_t)dtype_size(dtype);
    const expr *offset = expr_add(p, expr_scale(p, expr_sub(p, row, place->first[0]), pitch),
                                  expr_scale(p, expr_sub(p, vector, first_vector), lanes));
    kir_value first = lower_address(l, memory, offset, size), sum = KIR_NO_VALUE;
    for (int64_t slice = 0; slice < sums->slice_count; slice++) {
        kir_value address = kir_offset(k, first, slice * sums->factors[0].lines * pitch * size);
        kir_value part =
            kir_load_aligned(k, kir_vector(dtype, lanes), address, KIR_NO_VALUE, false);
        sum = slice ? kir_binary(k, IR_ADD, sum, part) : part;
    }

    lower_pin(l, anchor, math_cast(k, dtype, anchor->dtype, sum));
    const expr *column = gpu_enter_lanes(c, shape.columns, vector, lanes);
    ir_position at = product_result_at(g, anchor, place->batch, row, column);
    at = ir_position_reshaped(g, anchor, l->group->value, &at);
    lower_result_at(l, &at);
    l->lanes = (lane_state){.count = 1};
}

void tile_store(gpu_kernel *c, const tile_sums *sums, const tile_place *place, kir_value memory)
{
    lowering *l = &c->l;
    kir_builder *k = &l->k;
    const ir_graph *g = l->g;
    int most_lanes = GPU_VECTOR_BYTES / (int)dtype_size(place->anchor->dtype);
    int lanes = gpu_lanes_for(g, product_shape_of(g, place->anchor).columns, most_lanes);
    int count = sums->factors[0].lines * sums->factors[1].lines / lanes;
    int64_t at_once = clamp_i64(count / c->thread_count, 1, VECTORS_AT_ONCE);

    kir_value thread = lower_index(l, c->thread);
    kir_value first = kir_for(k, thread, kir_i64(k, count), at_once * c->thread_count);
    kir_value within = kir_with(k, IR_MUL, kir_for_unrolled(k, at_once), c->thread_count);
    store_vector(c, sums, place, memory,
                 lower_symbol(l, kir_binary(k, IR_ADD, first, within), ir_size(g, count)), lanes);
    kir_end(k);
    kir_end(k);
}
