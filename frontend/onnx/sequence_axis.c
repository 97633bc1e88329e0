/* Joins a sequence's tensors along an axis, and splits a tensor into a sequence. */
#include "frontend/onnx/sequence.h"

#include "ir/nn_sample.h"

/* `dims` as [outer * dims[axis], inner]. Returns `outer`. */
static const expr *as_rows(ir_graph *g, const expr *const *dims, int rank, int axis,
                           const expr **out_dims)
{
    const expr *outer = expr_product(g->exprs, dims, axis);
    out_dims[0] = expr_mul(g->exprs, outer, dims[axis]);
    out_dims[1] = expr_product(g->exprs, dims + axis + 1, rank - axis - 1);
    return outer;
}

/* Where each row of a whole [outer, total] lies among its packed pieces [outer, sizes[j]]. If piece
 * j starts at c, then row (o, p) is packed at outer * c + o * sizes[j] + p - c. */
static const ir_node *packed_rows(ir_graph *g, const ir_node *sizes, const expr *outer,
                                  const expr *total)
{
    const expr *with_end = expr_offset(g->exprs, total, 1);
    const ir_node *ends = ir_cumulate(g, sizes, IR_ADD, 0);
    const ir_node *marks = ir_broadcast(g, ir_integer(g, WEIR_I64, 0), 1, &with_end);
    marks = ir_scatter(g, marks, ends, ir_full_like(g, ends, 1), 0, IR_ADD);
    const ir_node *pieces =
        nn_slice_axis(g, ir_cumulate(g, marks, IR_ADD, 0), 0, ir_size(g, 0), total, 1);

    const ir_node *start = nn_take(g, ir_binary(g, IR_SUB, ends, sizes), pieces, 0);
    const ir_node *size = nn_take(g, sizes, pieces, 0);
    start =
        nn_binary(g, IR_MUL, start, nn_size_value(g, WEIR_I64, expr_offset(g->exprs, outer, -1)));
    start = ir_binary(g, IR_ADD, start, ir_iota(g, total));
    const ir_node *step = nn_binary(g, IR_MUL, nn_positions(g, WEIR_I64, outer, 0, 2), size);
    return nn_merge_axes(g, nn_binary(g, IR_ADD, step, start), 0, 2);
}

static const ir_node *column(ir_graph *g, const ir_node *shapes, int axis)
{
    return nn_pick(g, shapes, 1, ir_size(g, axis));
}

static const expr *reduced_size(onnx_node *node, const ir_node *sizes, ir_op combine)
{
    return onnx_integer(node, ir_reduce(node->graph, sizes, combine, 1));
}

/* Fills in the dims that the tensors must share, which is all but `except`. With no tensors, those
 * that are unknown are 0. */
static void find_shared_dims(onnx_node *node, const ir_node *shapes, int except,
                             sequence_type *type)
{
    ir_graph *g = node->graph;
    for (int axis = 0; axis < type->rank; axis++) {
        if (type->dims[axis])
            continue;
        const ir_node *sizes = column(g, shapes, axis);
        const expr *least = reduced_size(node, sizes, IR_MIN), *zero = ir_size(g, 0);
        ir_require(g, IR_AT_MOST, zero, least, "cannot join tensors that differ in rank");
        if (axis == except)
            continue;
        const expr *most = reduced_size(node, sizes, IR_MAX);
        ir_require(g, IR_AT_MOST, most, least,
                   "cannot join tensors whose axis %d has the sizes {b} and {a}", axis);
        type->dims[axis] = onnx_dim_from(node, expr_max(g->exprs, most, zero), "the sequence");
    }
}

static const ir_node *stack_packed(ir_graph *g, const ir_node *data, const expr *length,
                                   const sequence_type *type)
{
    const expr *dims[WEIR_MAX_RANK + 1] = {length};
    for (int axis = 0; axis < type->rank; axis++)
        dims[axis + 1] = type->dims[axis];
    return ir_reshape(g, data, (int)max_i64(type->rank, 0) + 1, dims);
}

const ir_node *sequence_stack(onnx_node *node, onnx_sequence *s)
{
    ir_graph *g = node->graph;
    int count = (int)s->length->value;
    if (s->list && count && !(s->packing.data && sequence_is_uniform(&s->type))) {
        const ir_node **slices = ARENA_ARRAY(node->arena, const ir_node *, (size_t)count);
        for (int i = 0; i < count; i++)
            slices[i] = nn_unsqueeze(g, sequence_items(s)[i], 1);
        return ir_concat(g, slices, count, 0);
    }
    sequence_packing p = sequence_pack(node, s, 0);
    sequence_type type = s->type;
    find_shared_dims(node, p.shapes, -1, &type);
    return stack_packed(g, p.data, s->length, &type);
}

const ir_node *sequence_concat(onnx_node *node, onnx_sequence *s, int axis)
{
    ir_graph *g = node->graph;
    if (s->list && !(s->packing.data && sequence_is_uniform(&s->type)))
        return ir_concat(g, sequence_items(s), (int)s->length->value, axis);
    sequence_packing p = sequence_pack(node, s, 0);
    sequence_type type = s->type;
    find_shared_dims(node, p.shapes, axis, &type);
    if (type.dims[axis]) {
        const ir_node *stacked = stack_packed(g, p.data, s->length, &type);
        return nn_merge_axes(g, nn_move_axis(g, stacked, 0, axis), axis, 2);
    }

    const ir_node *sizes = column(g, p.shapes, axis), *data = p.data;
    type.dims[axis] = onnx_dim_from(node, reduced_size(node, sizes, IR_ADD), "the sequence");
    const expr *rows[2], *outer = as_rows(g, type.dims, type.rank, axis, rows);
    if (!expr_is(outer, 1)) {
        data = ir_reshape(g, data, 2, rows);
        data = nn_take(g, data, packed_rows(g, sizes, outer, type.dims[axis]), 0);
    }
    return ir_reshape(g, data, type.rank, type.dims);
}

onnx_sequence *sequence_split(onnx_node *node, const ir_node *x, int axis, const ir_node *sizes)
{
    ir_graph *g = node->graph;
    const expr *rows[2], *outer = as_rows(g, x->dims, x->rank, axis, rows);
    const ir_node *data = ir_reshape(g, x, 2, rows);
    if (!expr_is(outer, 1)) {
        const ir_node *places = packed_rows(g, sizes, outer, x->dims[axis]);
        data = ir_scatter(g, data, nn_broadcast_along(g, places, 0, data), data, 0, IR_COPY);
    }
    data = nn_merge_axes(g, data, 0, 2);

    sequence_type type = sequence_type_of(x);
    type.dims[axis] = NULL;
    const ir_node *whole = ir_dims(g, WEIR_I64, 1, (const int64_t[]){x->rank}, x->dims);
    const ir_node *is_split = nn_with_scalar(g, IR_EQ, ir_iota(g, ir_size(g, x->rank)), axis);
    return sequence_packed(node, &type, data,
                           nn_select(g, is_split, nn_unsqueeze(g, sizes, 1u << 1), whole));
}
