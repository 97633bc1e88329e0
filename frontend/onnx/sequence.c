/* Makes sequences, and puts in, takes out and reads their tensors one at a time. */
#include "frontend/onnx/sequence.h"

/* Lists that grew from one another share their items, so that appending takes constant time. */
typedef struct sequence_list {
    VEC(const ir_node *) items;
} sequence_list;

/* ---- Types -------------------------------------------------------------------------------- */

sequence_type sequence_type_of(const ir_node *x)
{
    sequence_type type = {x->dtype, .rank = x->rank};
    for (int axis = 0; axis < x->rank; axis++)
        type.dims[axis] = x->dims[axis];
    return type;
}

void sequence_type_join(onnx_node *node, sequence_type *type, const sequence_type *other)
{
    if (type->rank < 0)
        *type = *other;
    if (other->rank < 0)
        return;
    if (type->dtype != other->dtype)
        onnx_invalid(node, "a sequence cannot hold both %s and %s", weir_dtype_name(type->dtype),
                     weir_dtype_name(other->dtype));
    for (int axis = 0; axis < WEIR_MAX_RANK; axis++)
        if (type->rank != other->rank || type->dims[axis] != other->dims[axis])
            type->dims[axis] = NULL;
    type->rank = (int)max_i64(type->rank, other->rank);
}

bool sequence_is_uniform(const sequence_type *type)
{
    for (int axis = 0; axis < type->rank; axis++)
        if (!type->dims[axis])
            return false;
    return type->rank >= 0;
}

/* ---- Lists -------------------------------------------------------------------------------- */

onnx_sequence *sequence_empty(onnx_node *node, weir_dtype dtype)
{
    onnx_sequence s = {{dtype, .rank = -1},
                       ir_size(node->graph, 0),
                       .list = ARENA_NEW(node->arena, sequence_list)};
    return ARENA_COPY(node->arena, onnx_sequence, &s, 1);
}

static onnx_sequence *failed(onnx_node *node)
{
    return sequence_empty(node, WEIR_F32);
}

static void push(onnx_node *node, onnx_sequence *s, const ir_node *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        sequence_type type = sequence_type_of(items[i]);
        sequence_type_join(node, &s->type, &type);
        VEC_PUSH(node->arena, &s->list->items, items[i]);
    }
    s->length = ir_size(node->graph, (int64_t)s->list->items.count);
}

onnx_sequence *sequence_of(onnx_node *node, const ir_node *const *items, size_t count)
{
    onnx_sequence *s = sequence_empty(node, WEIR_F32);
    push(node, s, items, count);
    return s;
}

const ir_node *const *sequence_items(const onnx_sequence *s)
{
    static const ir_node *const none[1];
    return !s->list ? NULL : s->list->items.count ? s->list->items.items : none;
}

static onnx_sequence *chain_lists(onnx_node *node, const onnx_sequence *a, const onnx_sequence *b)
{
    size_t count = (size_t)a->length->value;
    onnx_sequence *s = a->list->items.count == count
                           ? ARENA_COPY(node->arena, onnx_sequence,
                                        (&(onnx_sequence){a->type, a->length, .list = a->list}), 1)
                           : sequence_of(node, sequence_items(a), count);
    push(node, s, sequence_items(b), (size_t)b->length->value);
    return s;
}

/* ---- Packing ------------------------------------------------------------------------------ */

static const ir_node *flattened(ir_graph *g, const ir_node *x)
{
    return nn_merge_axes(g, x, 0, x->rank);
}

static const ir_node *shape_row(ir_graph *g, const expr *const *dims, int rank, int width)
{
    const expr *row[WEIR_MAX_RANK];
    for (int axis = 0; axis < width; axis++)
        row[axis] = axis < rank ? dims[axis] : ir_size(g, -1);
    return ir_dims(g, WEIR_I64, 2, (const int64_t[]){1, width}, row);
}

static const ir_node *repeated_row(ir_graph *g, const sequence_type *type, const expr *length)
{
    const expr *dims[] = {length, ir_size(g, type->rank)};
    return ir_broadcast(g, shape_row(g, type->dims, type->rank, type->rank), 2, dims);
}

/* `starts` is built here, since a loop that reads the sequence should not compute it each time. */
static sequence_packing packing_of(ir_graph *g, const ir_node *data, const ir_node *shapes)
{
    const ir_node *counts = ir_reduce(g, ir_unary(g, IR_ABS, shapes), IR_MUL, 1u << 1);
    const ir_node *ends = ir_cumulate(g, counts, IR_ADD, 0), *zero = ir_integer(g, WEIR_I64, 0);
    return (sequence_packing){data, shapes,
                              nn_pad_axis(g, ends, 0, zero, ir_size(g, 1), ir_size(g, 0))};
}

onnx_sequence *sequence_packed(onnx_node *node, const sequence_type *type, const ir_node *data,
                               const ir_node *shapes)
{
    sequence_packing packing = packing_of(node->graph, data, shapes);
    if (ir_failed(node->graph))
        return failed(node);
    onnx_sequence s = {*type, shapes->dims[0], .packing = packing};
    s.type.rank = (int)max_i64(type->rank, 0);
    return ARENA_COPY(node->arena, onnx_sequence, &s, 1);
}

static sequence_packing pack_list(onnx_node *node, const onnx_sequence *s)
{
    ir_graph *g = node->graph;
    int count = (int)s->length->value;
    if (!count) {
        const ir_node *data = ir_const(g, s->type.dtype, 1, (const int64_t[]){0}, "");
        return packing_of(g, data, ir_const(g, WEIR_I64, 2, (const int64_t[]){0, 0}, ""));
    }
    const ir_node **pieces = ARENA_ARRAY(node->arena, const ir_node *, (size_t)count),
                  **rows = ARENA_ARRAY(node->arena, const ir_node *, (size_t)count);
    for (int i = 0; i < count; i++) {
        const ir_node *x = sequence_items(s)[i];
        pieces[i] = flattened(g, x);
        rows[i] = shape_row(g, x->dims, x->rank, s->type.rank);
    }
    const ir_node *data = ir_concat(g, pieces, count, 0);
    return packing_of(g, data,
                      sequence_is_uniform(&s->type) ? repeated_row(g, &s->type, s->length)
                                                    : ir_concat(g, rows, count, 0));
}

static bool is_visible(const ir_graph *g, const ir_node *x)
{
    const ir_region *region = g->region;
    while (region && region != x->region)
        region = region->parent;
    return region == x->region;
}

sequence_packing sequence_pack(onnx_node *node, onnx_sequence *s, int rank)
{
    ir_graph *g = node->graph;
    sequence_packing p = s->packing;
    if (s->list &&
        !(p.data && is_visible(g, p.data) && is_visible(g, p.shapes) && is_visible(g, p.starts)))
        p = pack_list(node, s);
    if (ir_failed(g))
        return p;
    s->packing = p;
    const expr *missing = ir_size(g, max_i64(rank - p.shapes->dims[1]->value, 0));
    p.shapes = nn_pad_axis(g, p.shapes, 1, ir_integer(g, WEIR_I64, -1), ir_size(g, 0), missing);
    return p;
}

onnx_sequence *sequence_unstack(onnx_node *node, const ir_node *x)
{
    ir_graph *g = node->graph;
    if (ir_failed(g))
        return failed(node);
    sequence_type type = {x->dtype, .rank = x->rank - 1};
    for (int axis = 0; axis < type.rank; axis++)
        type.dims[axis] = x->dims[axis + 1];
    const expr *length = x->dims[0];
    const ir_node *data = flattened(g, x);
    onnx_sequence *s = sequence_packed(node, &type, data, repeated_row(g, &type, length));
    if (ir_failed(g) || !expr_is_constant(length) || length->value > SEQUENCE_MOST_LISTED)
        return s;
    s->list = ARENA_NEW(node->arena, sequence_list);
    for (int64_t i = 0; i < length->value; i++)
        VEC_PUSH(node->arena, &s->list->items, nn_pick(g, x, 0, ir_size(g, i)));
    return s;
}

/* ---- Positions ---------------------------------------------------------------------------- */

/* `position`, counted from the start. With `past`, it may lie that far beyond the last. */
static const expr *place_of(ir_graph *g, const onnx_sequence *s, const expr *position, int past)
{
    expr_pool *p = g->exprs;
    ir_require(g, IR_AT_MOST, expr_scale(p, s->length, -1), position,
               "position {b} is outside the sequence, which starts at {a}");
    ir_require(g, IR_AT_MOST, position, expr_offset(p, s->length, past - 1),
               "position {a} is outside the sequence, which ends at {b}");
    return expr_if_negative(p, position, expr_add(p, position, s->length), position);
}

static const expr *size_at(onnx_node *node, const ir_node *vector, const expr *place)
{
    return onnx_integer(node, nn_pick(node->graph, vector, 0, place));
}

/* Where tensor `place` starts in the packed data. */
static const expr *start_of(onnx_node *node, const onnx_sequence *s, const sequence_packing *p,
                            const expr *place)
{
    expr_pool *pool = node->graph->exprs;
    if (sequence_is_uniform(&s->type))
        return expr_mul(pool, place, expr_product(pool, s->type.dims, s->type.rank));
    if (expr_is(place, 0) || place == s->length)
        return place == s->length ? p->data->dims[0] : place;
    return onnx_dim_from(node, size_at(node, p->starts, place), "the sequence");
}

/* Slices are not checked, and the table of shapes may have been fed. */
static const ir_node *cut(ir_graph *g, const ir_node *data, const expr *start, const expr *count)
{
    ir_require(g, IR_AT_MOST, expr_add(g->exprs, start, count), data->dims[0],
               "a sequence's shapes call for {a} elements, but it has {b}");
    return nn_slice_axis(g, data, 0, start, count, 1);
}

/* The tensors in [first, end). */
static onnx_sequence *part(onnx_node *node, onnx_sequence *s, const expr *first, const expr *end)
{
    ir_graph *g = node->graph;
    if (ir_failed(g) || first == end)
        return sequence_empty(node, s->type.dtype);
    if (expr_is(first, 0) && end == s->length)
        return s;
    if (s->list && expr_is_constant(first) && expr_is_constant(end))
        return sequence_of(node, sequence_items(s) + first->value,
                           (size_t)(end->value - first->value));
    sequence_packing p = sequence_pack(node, s, 0);
    if (ir_failed(g))
        return failed(node);
    const expr *start = start_of(node, s, &p, first), *stop = start_of(node, s, &p, end);
    const ir_node *data = cut(g, p.data, start, expr_sub(g->exprs, stop, start));
    return sequence_packed(node, &s->type, data,
                           nn_slice_axis(g, p.shapes, 0, first, expr_sub(g->exprs, end, first), 1));
}

const ir_node *sequence_at(onnx_node *node, onnx_sequence *s, const expr *position)
{
    ir_graph *g = node->graph;
    if (expr_is(s->length, 0))
        return onnx_invalid(node, "the sequence is empty");
    const expr *place = place_of(g, s, position, 0);
    if (s->list && expr_is_constant(place) && !ir_failed(g))
        return sequence_items(s)[place->value];
    for (int64_t i = 0; s->list && i < s->length->value; i++)
        if (sequence_items(s)[i]->rank != s->type.rank)
            return onnx_needs_size(node, place,
                                   "the sequence's tensors differ in rank, so the position must "
                                   "be a constant");
    if (sequence_is_uniform(&s->type))
        return nn_pick(g, sequence_stack(node, s), 0, place);

    sequence_packing p = sequence_pack(node, s, 0);
    const ir_node *row = nn_pick(g, p.shapes, 0, place);
    sequence_type type = s->type;
    for (int axis = 0; axis < type.rank; axis++) {
        if (type.dims[axis])
            continue;
        const expr *size = size_at(node, row, ir_size(g, axis));
        ir_require(g, IR_AT_MOST, ir_size(g, 0), size,
                   "cannot read a tensor of fewer than %d axes from this sequence", type.rank);
        type.dims[axis] = onnx_dim_from(node, size, "the sequence");
    }
    if (ir_failed(g))
        return row;
    const expr *start = start_of(node, s, &p, place);
    const ir_node *data = cut(g, p.data, start, expr_product(g->exprs, type.dims, type.rank));
    return ir_reshape(g, data, type.rank, type.dims);
}

/* ---- Changing ----------------------------------------------------------------------------- */

onnx_sequence *sequence_chain(onnx_node *node, onnx_sequence *first, onnx_sequence *second)
{
    ir_graph *g = node->graph;
    if (first->type.rank < 0 || second->type.rank < 0)
        return first->type.rank < 0 ? second : first;
    if (first->list && second->list)
        return chain_lists(node, first, second);
    sequence_type type = first->type;
    sequence_type_join(node, &type, &second->type);
    sequence_packing a = sequence_pack(node, first, type.rank);
    sequence_packing b = sequence_pack(node, second, type.rank);
    const ir_node *data = ir_concat(g, (const ir_node *[]){a.data, b.data}, 2, 0);
    return sequence_packed(node, &type, data,
                           ir_concat(g, (const ir_node *[]){a.shapes, b.shapes}, 2, 0));
}

onnx_sequence *sequence_append(onnx_node *node, onnx_sequence *s, const ir_node *x)
{
    return sequence_chain(node, s, sequence_of(node, &x, 1));
}

onnx_sequence *sequence_insert(onnx_node *node, onnx_sequence *s, const expr *position,
                               const ir_node *x)
{
    const expr *place = place_of(node->graph, s, position, 1);
    onnx_sequence *head = sequence_append(node, part(node, s, ir_size(node->graph, 0), place), x);
    return sequence_chain(node, head, part(node, s, place, s->length));
}

onnx_sequence *sequence_erase(onnx_node *node, onnx_sequence *s, const expr *position)
{
    ir_graph *g = node->graph;
    const expr *place = place_of(g, s, position, 0);
    onnx_sequence *head = part(node, s, ir_size(g, 0), place);
    return sequence_chain(node, head, part(node, s, expr_offset(g->exprs, place, 1), s->length));
}
