/* A walk from the outputs back finds what part of each node is needed, and a copy builds just that.
 */
#include "passes/shrink.h"

#include "ir/rewrite.h"

#include <string.h>

enum { THIN = 4 }; /* a slice counts if it may take no more than one part in this many */

/* Elements [start, start + length) of the middle axis of [outer, period, inner]. Being flat, it is
 * the same on both sides of a reshape. */
typedef struct part {
    const expr *period, *start, *length, *inner;
} part;

typedef struct need {
    enum { NOTHING, PART, WHOLE } extent;
    part wanted;
    bool shrinks;
    const ir_node *small; /* in the copy */
} need;

static const expr *size_after(const ir_graph *g, const ir_node *node, int axis)
{
    return expr_product(g->exprs, node->dims + axis + 1, node->rank - axis - 1);
}

/* The axis that is a whole number of periods, or -1. */
static int axis_of(const ir_graph *g, const ir_node *node, part wanted)
{
    expr_pool *p = g->exprs;
    for (int axis = node->rank - 1; axis >= 0; axis--) {
        const expr *size = node->dims[axis];
        if (size_after(g, node, axis) == wanted.inner && !expr_is(size, 0) &&
            expr_mul(p, expr_div(p, size, wanted.period), wanted.period) == size)
            return axis;
    }
    return -1;
}

/* From either end, so that its place is known wherever its period is. */
static bool is_thin_slice(const ir_graph *g, const ir_node *node, part *out_part)
{
    if (node->op != IR_SLICE || node->constant)
        return false;
    const ir_node *x = node->inputs[0];
    int count = 0;
    for (int axis = 0; axis < node->rank; axis++) {
        const expr *start = node->slice.starts[axis], *length = node->dims[axis];
        if (length == x->dims[axis] && expr_is(start, 0) && node->slice.steps[axis] == 1)
            continue;
        bool is_fixed =
            expr_is_constant(start) || expr_is_constant(expr_sub(g->exprs, x->dims[axis], start));
        if (count++ || axis == node->rank - 1 || !is_fixed || node->slice.steps[axis] != 1 ||
            !expr_is_constant(length) || length->value < 1 ||
            length->value > x->dims[axis]->high / THIN)
            return false;
        *out_part = (part){x->dims[axis], start, length, size_after(g, x, axis)};
    }
    return count;
}

enum { ALL_OF_IT = -1, CANNOT = -2 };

/* The operand's axis from which a node's comes element for element. */
static int axis_in_operand(const ir_node *node, int axis, int operand)
{
    const ir_node *x = node->inputs[operand];
    switch (node->op) {
    case IR_TRANSPOSE:
        return node->perm[axis];
    case IR_BROADCAST:
        if (x->dims[axis] == node->dims[axis])
            return axis;
        return expr_is(x->dims[axis], 1) ? ALL_OF_IT : CANNOT;
    case IR_REDUCE:
        for (int from = 0;; from++)
            if (!(node->reduce.axes >> from & 1) && axis-- == 0)
                return from;
    case IR_MATMUL:
        if (axis != node->rank - 2 || node->product.panel)
            return CANNOT;
        return operand == 0 ? axis : ALL_OF_IT;
    default:
        return ir_op_family(node->op) == IR_ELEMENTWISE && node->op != IR_COPY ? axis : CANNOT;
    }
}

/* Returns false if all of it is needed. */
static bool part_of_operand(const ir_graph *g, const ir_node *node, int operand, part *wanted)
{
    if (node->op == IR_RESHAPE)
        return true;
    int axis = axis_in_operand(node, axis_of(g, node, *wanted), operand);
    if (axis >= 0)
        wanted->inner = size_after(g, node->inputs[operand], axis);
    return axis >= 0;
}

static bool can_shrink(const ir_graph *g, const ir_node *node, part wanted)
{
    int axis = node->constant || ir_element_count(g, node)->high <= 0 || !node->input_count
                   ? -1
                   : axis_of(g, node, wanted);
    if (axis >= 0 && node->op == IR_RESHAPE)
        return axis_of(g, node->inputs[0], wanted) >= 0;
    return axis >= 0 && axis_in_operand(node, axis, 0) != CANNOT;
}

/* Returns whether anything but movement shrinks. */
static bool find_needs(const ir_graph *g, const bool *live, need *needs)
{
    bool saves = false;
    for (size_t i = 0; i < g->outputs.count; i++)
        needs[g->outputs.items[i].value->id].extent = WHOLE;
    for (size_t id = g->nodes.count; id-- > 0;) {
        const ir_node *node = g->nodes.items[id];
        need *own = &needs[id];
        own->shrinks = own->extent == PART && can_shrink(g, node, own->wanted);
        saves |= own->shrinks && ir_op_family(node->op) != IR_MOVEMENT;
        for (int i = 0; live[id] && i < node->input_count; i++) {
            part wanted = own->wanted;
            bool is_part = own->shrinks ? part_of_operand(g, node, i, &wanted)
                                        : is_thin_slice(g, node, &wanted);
            need *theirs = &needs[node->inputs[i]->id];
            bool agrees =
                theirs->extent == NOTHING ||
                (theirs->extent == PART && !memcmp(&theirs->wanted, &wanted, sizeof wanted));
            theirs->extent =
                is_part && agrees && node->inputs[i]->region == node->region ? PART : WHOLE;
            theirs->wanted = wanted;
        }
    }
    return saves;
}

/* ---- The copy ----------------------------------------------------------------------------- */

static void small_dims(const ir_graph *g, const ir_node *node, part wanted, const expr **out_dims)
{
    int axis = axis_of(g, node, wanted);
    for (int i = 0; i < node->rank; i++)
        out_dims[i] = i != axis
                          ? node->dims[i]
                          : expr_mul(g->exprs, expr_div(g->exprs, node->dims[i], wanted.period),
                                     wanted.length);
}

/* `node` is of the source, and `whole` is its copy. */
static const ir_node *small_operand(ir_rewriter *r, const ir_node *node, const ir_node *whole,
                                    part wanted)
{
    const need *own = (const need *)r->context + node->id;
    ir_graph *g = r->g;
    if (own->shrinks)
        return own->small;
    const expr *dims[WEIR_MAX_RANK], *zero = ir_size(g, 0);
    int axis = axis_of(g, node, wanted);
    dims[0] = expr_mul(g->exprs, expr_product(g->exprs, node->dims, axis),
                       expr_div(g->exprs, node->dims[axis], wanted.period));
    dims[1] = wanted.period;
    dims[2] = wanted.inner;
    whole = ir_reshape(g, whole, 3, dims);
    dims[1] = wanted.length;
    whole = ir_slice(g, whole, (const expr *[]){zero, wanted.start, zero}, dims,
                     (const int64_t[]){1, 1, 1});
    small_dims(g, node, wanted, dims);
    return ir_reshape(g, whole, node->rank, dims);
}

static const ir_node *shrink_node(ir_rewriter *r, const ir_node *node, const ir_node *const *inputs)
{
    need *needs = r->context, *own = &needs[node->id];
    if (node->op == IR_SLICE && needs[node->inputs[0]->id].shrinks)
        return needs[node->inputs[0]->id].small;
    if (!own->shrinks)
        return NULL;
    const ir_node *operands[3] = {0};
    for (int i = 0; i < node->input_count; i++) {
        part wanted = own->wanted;
        operands[i] = part_of_operand(r->g, node, i, &wanted)
                          ? small_operand(r, node->inputs[i], inputs[i], wanted)
                          : inputs[i];
    }
    const expr *dims[WEIR_MAX_RANK];
    small_dims(r->g, node, own->wanted, dims);
    own->small = node->op == IR_RESHAPE     ? ir_reshape(r->g, operands[0], node->rank, dims)
                 : node->op == IR_BROADCAST ? ir_broadcast(r->g, operands[0], node->rank, dims)
                                            : ir_copy_node(r, node, operands);
    return NULL; /* whose plain copy is dead */
}

ir_graph *pass_shrink_to_slices(ir_graph *source)
{
    arena *scratch = arena_new(source->arena);
    need *needs = ARENA_ARRAY(scratch, need, source->nodes.count);
    bool saves = find_needs(source, ir_find_live(scratch, source), needs);
    ir_graph *result = saves ? ir_rewrite(source, shrink_node, needs) : source;
    arena_free(scratch);
    return result;
}
