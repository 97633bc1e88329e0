/* Evaluates the nodes that work along axes: gather, scatter, reduce, argreduce and cumulate. */
#include "ir/eval/node.h"
#include "ir/eval/scalar.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* The element of `x` at `index`, except that along `axis` it is where `indices` says. */
static weir_status locate(const array *x, const array *indices, const int64_t *index, int axis,
                          char **out_element)
{
    int64_t place = dtype_load_integer(indices->dtype, array_at(indices, index));
    int64_t size = x->dims[axis];
    if (place < -size || place >= size)
        return status_new(WEIR_OUT_OF_RANGE,
                          "index %" PRId64 " is out of range for an axis of size %" PRId64, place,
                          size);
    int64_t located[WEIR_MAX_RANK];
    memcpy(located, index, sizeof located);
    located[axis] = place < 0 ? place + size : place;
    *out_element = array_at(x, located);
    return NULL;
}

static weir_status gather(const array *x, const array *indices, int axis, const array *out)
{
    int64_t index[WEIR_MAX_RANK] = {0};
    do {
        char *source;
        TRY(locate(x, indices, index, axis, &source));
        memcpy(array_at(out, index), source, dtype_size(out->dtype));
    } while (next_index(index, out->dims, out->rank));
    return NULL;
}

static weir_status scatter(const ir_node *node, const array *inputs, const array *out)
{
    const array *indices = &inputs[1], *updates = &inputs[2];
    array_copy(out, &inputs[0]);
    if (array_is_empty(indices))
        return NULL;

    weir_dtype dtype = out->dtype;
    int64_t index[WEIR_MAX_RANK] = {0};
    do {
        char *target, *update = array_at(updates, index);
        TRY(locate(out, indices, index, node->along.axis, &target));
        if (node->along.combine == IR_COPY)
            memcpy(target, update, dtype_size(dtype));
        else
            scalar_store(dtype, target,
                         scalar_apply(node->along.combine, dtype, scalar_load(dtype, target),
                                      scalar_load(dtype, update)));
    } while (next_index(index, indices->dims, indices->rank));
    return NULL;
}

static scalar reduce_all(ir_op combine, const array *x)
{
    scalar total = scalar_identity(combine, x->dtype);
    int64_t index[WEIR_MAX_RANK] = {0};
    for (bool more = !array_is_empty(x); more; more = next_index(index, x->dims, x->rank))
        total = scalar_apply(combine, x->dtype, total, scalar_load(x->dtype, array_at(x, index)));
    return total;
}

static bool beats(ir_op combine, weir_dtype dtype, scalar a, scalar b)
{
    if (dtype_is_float(dtype) && (isnan(a.real) || isnan(b.real)))
        return !isnan(b.real);
    return (combine == IR_MIN ? scalar_apply(IR_LT, dtype, a, b) : scalar_apply(IR_LT, dtype, b, a))
        .integer;
}

static scalar best_place(const ir_node *node, const array *line)
{
    ir_op combine = node->along.combine;
    int64_t best = 0;
    for (int64_t i = 1; i < line->dims[0]; i++) {
        scalar rival = scalar_load(line->dtype, line->data + i * line->strides[0]);
        scalar holder = scalar_load(line->dtype, line->data + best * line->strides[0]);
        if (node->along.last ? !beats(combine, line->dtype, holder, rival)
                             : beats(combine, line->dtype, rival, holder))
            best = i;
    }
    return (scalar){.integer = best};
}

static void reduce(const ir_node *node, const array *x, const array *out)
{
    uint32_t axes = node->op == IR_REDUCE ? node->reduce.axes : 1u << node->along.axis;
    array kept = array_keep_axes(x, ~axes), dropped = array_keep_axes(x, axes);
    int64_t index[WEIR_MAX_RANK] = {0};
    do {
        dropped.data = array_at(&kept, index);
        scalar_store(out->dtype, array_at(out, index),
                     node->op == IR_REDUCE ? reduce_all(node->reduce.combine, &dropped)
                                           : best_place(node, &dropped));
    } while (next_index(index, out->dims, out->rank));
}

static void cumulate(const ir_node *node, const array *x, const array *out)
{
    int axis = node->along.axis;
    array starts = array_narrow(out, axis, 0, 1);
    int64_t index[WEIR_MAX_RANK] = {0};
    do {
        scalar total = scalar_load(x->dtype, array_at(x, index));
        scalar_store(x->dtype, array_at(out, index), total);
        for (index[axis] = 1; index[axis] < x->dims[axis]; index[axis]++) {
            total = scalar_apply(node->along.combine, x->dtype, total,
                                 scalar_load(x->dtype, array_at(x, index)));
            scalar_store(x->dtype, array_at(out, index), total);
        }
        index[axis] = 0;
    } while (next_index(index, starts.dims, starts.rank));
}

weir_status evaluate_indexed(const ir_node *node, const array *inputs, const array *out)
{
    if (node->op == IR_GATHER)
        return gather(&inputs[0], &inputs[1], node->axis, out);
    if (node->op == IR_SCATTER)
        return scatter(node, inputs, out);
    if (node->op == IR_CUMULATE)
        cumulate(node, inputs, out);
    else
        reduce(node, inputs, out);
    return NULL;
}
