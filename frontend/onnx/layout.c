/* Flattens values into tensors, and gathers them again. */
#include "frontend/onnx/layout.h"

/* Expressions are numbered in order of creation. */
const expr *layout_mark(ir_graph *g)
{
    return expr_symbol(g->exprs, "mark", 0, 1);
}

static void note_newest(void *newest, const expr *symbol)
{
    *(uint32_t *)newest = (uint32_t)max_i64(*(uint32_t *)newest, symbol->id);
}

bool layout_is_outer(onnx_node *node, const expr *mark, const expr *size)
{
    uint32_t newest = 0;
    if (size->id > mark->id)
        expr_visit_symbols(node->arena, size, note_newest, &newest);
    return newest < mark->id;
}

bool layout_admits(const onnx_layout *layout, onnx_value value)
{
    return layout->kind != LAYOUT_TENSOR || !value.tensor ||
           value.tensor->rank == layout->type.rank;
}

static bool are_alike(const onnx_sequence *a, const onnx_sequence *b)
{
    if (!a->list || !b->list || a->length != b->length)
        return false;
    for (int64_t i = 0; i < a->length->value; i++)
        if (sequence_items(a)[i]->rank != sequence_items(b)[i]->rank)
            return false;
    return true;
}

static void widen_kind(onnx_node *node, onnx_layout *layout, onnx_value value)
{
    if (layout->kind == LAYOUT_NOTHING) {
        layout->kind = value.tensor ? LAYOUT_TENSOR : LAYOUT_LIST;
        layout->list = value.sequence;
        layout->type.rank = -1;
    }
    if (!value.tensor == (layout->kind == LAYOUT_TENSOR))
        onnx_invalid(node, "a value is a tensor on one path, and a sequence on another");
    else if (value.tensor && layout->type.rank >= 0 && value.tensor->dtype != layout->type.dtype)
        onnx_invalid(node, "a value is %s on one path, and %s on another",
                     weir_dtype_name(layout->type.dtype), weir_dtype_name(value.tensor->dtype));
    else if (layout->kind == LAYOUT_LIST && !are_alike(layout->list, value.sequence))
        layout->kind = LAYOUT_PACKED;
}

bool layout_widen(onnx_node *node, onnx_layout *layout, onnx_value value, const expr *mark)
{
    onnx_layout before = *layout;
    layout->optional |= value.present != NULL;
    if (value.tensor || value.sequence) {
        widen_kind(node, layout, value);
        sequence_type type = value.tensor ? sequence_type_of(value.tensor) : value.sequence->type;
        for (int axis = 0; axis < type.rank; axis++)
            if (type.dims[axis] && !layout_is_outer(node, mark, type.dims[axis]))
                type.dims[axis] = NULL;
        sequence_type_join(node, &layout->type, &type);
    }
    if (layout->optional && layout->kind == LAYOUT_LIST)
        layout->kind = LAYOUT_PACKED;

    bool changed = layout->kind != before.kind || layout->optional != before.optional ||
                   layout->type.rank != before.type.rank;
    for (int axis = 0; axis < layout->type.rank && layout->kind == LAYOUT_PACKED; axis++)
        changed |= layout->type.dims[axis] != before.type.dims[axis];
    return changed;
}

size_t layout_count(const onnx_layout *layout)
{
    size_t count = layout->kind == LAYOUT_LIST     ? (size_t)layout->list->length->value
                   : layout->kind == LAYOUT_PACKED ? 2
                                                   : layout->kind == LAYOUT_TENSOR;
    return count + layout->optional;
}

/* Stands in for an absent tensor, with the dims of a present one where those are known. */
static const ir_node *zeros(ir_graph *g, const sequence_type *type)
{
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++)
        dims[axis] = type->dims[axis] ? type->dims[axis] : ir_size(g, 0);
    return ir_broadcast(g, ir_integer(g, type->dtype, 0), type->rank, dims);
}

void layout_flatten(onnx_node *node, const onnx_layout *layout, onnx_value value,
                    layout_tensors *tensors)
{
    ir_graph *g = node->graph;
    if (layout->kind == LAYOUT_TENSOR) {
        VEC_PUSH(node->arena, tensors, value.tensor ? value.tensor : zeros(g, &layout->type));
    } else if (layout->kind == LAYOUT_LIST) {
        for (int64_t i = 0; i < layout->list->length->value; i++)
            VEC_PUSH(node->arena, tensors, sequence_items(value.sequence)[i]);
    } else if (layout->kind == LAYOUT_PACKED) {
        onnx_sequence *s = value.sequence;
        if (!s || s->type.rank < 0)
            s = sequence_empty(node, layout->type.dtype);
        sequence_packing p = sequence_pack(node, s, layout->type.rank);
        VEC_PUSH(node->arena, tensors, p.data);
        VEC_PUSH(node->arena, tensors, p.shapes);
    }
    if (layout->optional)
        VEC_PUSH(node->arena, tensors, value.present ? value.present : ir_scalar(g, WEIR_BOOL, 1));
}

onnx_value layout_gather(onnx_node *node, const onnx_layout *layout, const ir_node *const *tensors)
{
    size_t count = layout_count(layout);
    onnx_value value = {.present = layout->optional ? tensors[count - 1] : NULL};
    if (layout->kind == LAYOUT_TENSOR)
        value.tensor = tensors[0];
    else if (layout->kind == LAYOUT_LIST)
        value.sequence =
            count ? sequence_of(node, tensors, count) : sequence_empty(node, layout->type.dtype);
    else if (layout->kind == LAYOUT_PACKED)
        value.sequence = sequence_packed(node, &layout->type, tensors[0], tensors[1]);
    return value;
}
