/* The evaluator's memory, leaves and movement. Movement is a change of strides wherever it can be,
 * so a chain of it costs one copy. */
#include "ir/eval/node.h"

#include "ir/eval/scalar.h"
#include "runtime/base/file.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdlib.h>

/* ---- Memory ------------------------------------------------------------------------------- */

/* From this size on, page faults cost more than the copy does unless the pages are huge. */
enum { MAPPED_BYTES = 4 << 20 };

typedef struct storage {
    struct storage *next, **link;
    size_t references;
    mapping mapped;
    alignas(16) char bytes[];
} storage;

static void free_storage(storage *s)
{
    if (s->mapped.bytes)
        mapping_close(&s->mapped);
    free(s);
}

static void free_storages(void *owner)
{
    for (storage *s = ((evaluator *)owner)->storages, *next; s; s = next) {
        next = s->next;
        free_storage(s);
    }
}

evaluator *evaluator_new(arena *a)
{
    evaluator *e = ARENA_NEW(a, evaluator);
    arena_defer(a, free_storages, e);
    return e;
}

void evaluator_allocate(evaluator *e, array *a)
{
    size_t bytes = a->rank ? (size_t)(a->dims[0] * a->strides[0]) : dtype_size(a->dtype);
    bool mapped = bytes >= MAPPED_BYTES;
    storage *s = malloc(sizeof *s + (mapped ? 0 : bytes));
    if (!s)
        arena_exhausted();
    *s = (storage){.next = e->storages, .link = &e->storages, .references = 1};
    if (s->next)
        s->next->link = &s->next;
    e->storages = s;

    weir_status status = mapped ? mapping_allocate(bytes, &s->mapped) : NULL;
    if (status) {
        weir_status_free(status);
        arena_exhausted();
    }
    a->storage = s;
    a->data = mapped ? s->mapped.bytes : s->bytes;
}

array array_retain(const array *a)
{
    if (a->storage)
        a->storage->references++;
    return *a;
}

void array_release(array *a)
{
    storage *s = a->storage;
    a->storage = NULL;
    if (!s || --s->references)
        return;
    *s->link = s->next;
    if (s->next)
        s->next->link = s->link;
    free_storage(s);
}

/* ---- Sizes -------------------------------------------------------------------------------- */

weir_status evaluate_expr(const evaluator *e, const expr *x, int64_t *out_value)
{
    *out_value = x->value;
    if (expr_is_constant(x) || expr_evaluate(x, &e->symbols, out_value))
        return NULL;
    return status_new(WEIR_INVALID_ARGUMENT, "a size does not fit in 64 bits");
}

weir_status evaluate_type(const evaluator *e, const ir_node *node, array *out)
{
    *out = (array){.dtype = node->dtype, .rank = node->rank};
    for (int axis = 0; axis < node->rank; axis++) {
        TRY(evaluate_expr(e, node->dims[axis], &out->dims[axis]));
        if (out->dims[axis] < 0)
            return status_new(WEIR_INVALID_ARGUMENT, "axis %d has the negative size %" PRId64, axis,
                              out->dims[axis]);
    }
    return array_make_dense(out) ? NULL : status_new(WEIR_OUT_OF_MEMORY, "a tensor is too large");
}

weir_status evaluate_misfit(const ir_node *node)
{
    return status_new(WEIR_INVALID_ARGUMENT, "the sizes of a %s do not fit its operand",
                      ir_op_name(node->op));
}

/* ---- Views -------------------------------------------------------------------------------- */

static weir_status view_broadcast(const ir_node *node, const array *x, array *view)
{
    for (int axis = 0; axis < x->rank; axis++) {
        if (x->dims[axis] != 1 && x->dims[axis] != view->dims[axis])
            return evaluate_misfit(node);
        view->strides[axis] = x->dims[axis] == 1 ? 0 : x->strides[axis];
    }
    return NULL;
}

static weir_status view_slice(const evaluator *e, const ir_node *node, const array *x, array *view)
{
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t first, last, step = view->dims[axis] > 1 ? node->slice.steps[axis] : 0;
        TRY(evaluate_expr(e, node->slice.starts[axis], &first));
        if (__builtin_mul_overflow(view->dims[axis] - 1, step, &last) ||
            __builtin_add_overflow(first, last, &last) || min_i64(first, last) < 0 ||
            max_i64(first, last) >= x->dims[axis])
            return evaluate_misfit(node);
        view->data += first * x->strides[axis];
        view->strides[axis] = step * x->strides[axis];
    }
    return NULL;
}

static void view_window(const ir_node *node, const array *x, array *view)
{
    int axis = node->window.axis, last = x->rank;
    for (int i = 0; i < x->rank; i++)
        view->strides[i] = x->strides[i];
    view->strides[axis] *= view->dims[axis] > 1 ? node->window.stride : 0;
    view->strides[last] = x->strides[axis] * (view->dims[last] > 1 ? node->window.dilation : 0);
}

static int64_t element_count(const array *a)
{
    int64_t count = !array_is_empty(a);
    for (int axis = 0; axis < a->rank; axis++)
        count *= a->dims[axis];
    return count;
}

/* Turns the dense, non-empty `view` into the node's value, or leaves its data NULL. */
static weir_status make_view(const evaluator *e, const ir_node *node, const array *x, array *view)
{
    switch (node->op) {
    case IR_CONST:
        view->data = (char *)node->data;
        return NULL;
    case IR_RESHAPE:
        if (element_count(x) != element_count(view))
            return evaluate_misfit(node);
        if (!array_restride(x, view))
            return NULL;
        break;
    case IR_TRANSPOSE:
        for (int axis = 0; axis < x->rank; axis++)
            view->strides[axis] = x->strides[node->perm[axis]];
        break;
    case IR_BROADCAST:
        TRY(view_broadcast(node, x, view));
        break;
    case IR_WINDOW:
        view_window(node, x, view);
        break;
    case IR_BITCAST:
    case IR_COPY:
    case IR_SURROGATE:
        array_restride(x, view);
        break;
    case IR_SLICE:
        view->data = x->data;
        view->storage = x->storage;
        return view_slice(e, node, x, view);
    default:
        return NULL;
    }
    view->data = x->data;
    view->storage = x->storage;
    return NULL;
}

/* ---- Nodes that need memory --------------------------------------------------------------- */

static weir_status fill_integers(const evaluator *e, const ir_node *node, const array *out)
{
    int64_t size = (int64_t)dtype_size(out->dtype), count = element_count(out);
    for (int64_t i = 0; i < count; i++) {
        scalar value = {.integer = i};
        if (node->op == IR_DIMS)
            TRY(evaluate_expr(e, node->values[i], &value.integer));
        scalar_store(out->dtype, out->data + i * size, value);
    }
    return NULL;
}

static void fill_reshape(const array *x, const array *out)
{
    array dense = *x;
    array_make_dense(&dense);
    dense.data = out->data;
    array_copy(&dense, x);
}

static weir_status fill_pad(const evaluator *e, const ir_node *node, const array *inputs,
                            array rest)
{
    const array *x = &inputs[0];
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t low;
        TRY(evaluate_expr(e, node->pad.low[axis], &low));
        if (low < 0 || low > rest.dims[axis] - x->dims[axis])
            return evaluate_misfit(node);
        int64_t end = low + x->dims[axis];
        array before = array_narrow(&rest, axis, 0, low);
        array after = array_narrow(&rest, axis, end, rest.dims[axis] - end);
        array_fill(&before, inputs[1].data);
        array_fill(&after, inputs[1].data);
        rest = array_narrow(&rest, axis, low, x->dims[axis]);
    }
    array_copy(&rest, x);
    return NULL;
}

static void fill_concat(const ir_node *node, const array *pieces, const array *out)
{
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        array part = array_narrow(out, node->axis, start, pieces[i].dims[node->axis]);
        array_copy(&part, &pieces[i]);
        start += part.dims[node->axis];
    }
}

static weir_status fill(const evaluator *e, const ir_node *node, const array *inputs,
                        const array *out)
{
    switch (node->op) {
    case IR_IOTA:
    case IR_DIMS:
        return fill_integers(e, node, out);
    case IR_RESHAPE:
        fill_reshape(inputs, out);
        return NULL;
    case IR_PAD:
        return fill_pad(e, node, inputs, *out);
    case IR_CONCAT:
        fill_concat(node, inputs, out);
        return NULL;
    case IR_MATMUL:
        evaluate_matmul(node, inputs, out);
        return NULL;
    case IR_CONV:
        return evaluate_conv(e, node, inputs, out);
    default:
        if (ir_op_family(node->op) == IR_INDEXED)
            return evaluate_indexed(node, inputs, out);
        evaluate_elementwise(node, inputs, out);
        return NULL;
    }
}

weir_status evaluate_node(evaluator *e, const ir_node *node, const array *inputs, void *destination,
                          array *out)
{
    TRY(evaluate_type(e, node, out));
    if (array_is_empty(out)) {
        static char no_elements;
        out->data = &no_elements;
        return NULL;
    }

    array view = *out;
    TRY(make_view(e, node, inputs, &view));
    out->data = destination;
    if (!view.data) {
        if (!destination)
            evaluator_allocate(e, out);
        return fill(e, node, inputs, out);
    }
    if (destination)
        array_copy(out, &view);
    else
        *out = array_retain(&view);
    return NULL;
}
