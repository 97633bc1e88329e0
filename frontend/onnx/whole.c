/* Sees sizes that an exporter passed through floats. */
#include "frontend/onnx/node.h"

enum { MOST_STEPS = 64, MOST_ELEMENTS = 4 * WEIR_MAX_RANK, LARGEST_EXACT = 1 << 24 };

typedef struct search {
    onnx_node *node;
    int steps;
    VEC(const ir_node *) computed; /* each of these must be small enough for a float to hold */
} search;

static const ir_node *whole_constant(onnx_node *node, const ir_node *x)
{
    const double *known = onnx_known_floats(node, x);
    for (int64_t i = 0; known && i < ir_element_count(node->graph, x)->value; i++)
        if (!(known[i] >= INT32_MIN && known[i] <= INT32_MAX && known[i] == (int32_t)known[i]))
            return NULL;
    return known ? ir_cast(node->graph, x, WEIR_I64) : NULL;
}

/* The same computation on i64, if every value along the way is whole; otherwise NULL. */
static const ir_node *on_integers(search *s, const ir_node *x)
{
    ir_graph *g = s->node->graph;
    const expr *count = ir_element_count(g, x);
    if (++s->steps > MOST_STEPS || !expr_is_constant(count) || count->value > MOST_ELEMENTS)
        return NULL;
    if (!dtype_is_float(x->dtype))
        return x->op == IR_DIMS ? ir_cast(g, x, WEIR_I64) : NULL;
    if (x->constant)
        return whole_constant(s->node, x);
    if (x->dtype != WEIR_F32 && x->dtype != WEIR_F64)
        return NULL;
    const ir_node **inputs = ARENA_ARRAY(s->node->arena, const ir_node *, (size_t)x->input_count);
    for (int i = 0; i < x->input_count; i++) {
        const ir_node *input = on_integers(s, x->inputs[i]);
        if (!input)
            return NULL;
        inputs[i] = input;
    }
    switch (x->op) {
    case IR_RESHAPE:
        return ir_reshape(g, inputs[0], x->rank, x->dims);
    case IR_BROADCAST:
        return ir_broadcast(g, inputs[0], x->rank, x->dims);
    case IR_SLICE:
        return ir_slice(g, inputs[0], x->slice.starts, x->dims, x->slice.steps);
    case IR_CONCAT:
        return ir_concat(g, inputs, x->input_count, x->axis);
    case IR_FLOOR:
        return inputs[0];
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
        inputs[0] = ir_binary(g, x->op, inputs[0], inputs[1]);
        break;
    case IR_CAST:
        break;
    default:
        return NULL;
    }
    VEC_PUSH(s->node->arena, &s->computed, inputs[0]);
    return inputs[0];
}

const expr *const *onnx_whole_numbers(onnx_node *node, const ir_node *x)
{
    static const char message[] =
        "the model holds the size {a} in a float, which is exact up to {b}";
    ir_graph *g = node->graph;
    search s = {.node = node};
    const ir_node *twin = on_integers(&s, x);
    const expr *const *numbers = twin ? ir_known_integers(g, twin) : NULL;
    for (int pass = 0; pass < 2 && numbers; pass++) { /* nothing is assumed until all is known */
        for (size_t i = 0; i < s.computed.count; i++) {
            const expr *const *values = ir_known_integers(g, s.computed.items[i]);
            if (!values)
                return NULL;
            for (int64_t j = 0; j < ir_element_count(g, s.computed.items[i])->value; j++) {
                const expr *size =
                    expr_max(g->exprs, values[j], expr_scale(g->exprs, values[j], -1));
                if (size->low > LARGEST_EXACT)
                    return NULL;
                if (pass)
                    import_assume(node->job, IR_AT_MOST, size, ir_size(g, LARGEST_EXACT), message);
            }
        }
    }
    return numbers;
}
