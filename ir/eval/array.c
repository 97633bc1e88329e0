/* Views of arrays, and the cache-oblivious walk behind every copy and map. */
#include "ir/eval/array.h"

#include <stdlib.h>
#include <string.h>

bool array_is_empty(const array *a)
{
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] == 0)
            return true;
    return false;
}

bool array_make_dense(array *a)
{
    int64_t bytes = array_is_empty(a) ? 0 : (int64_t)dtype_size(a->dtype);
    for (int axis = a->rank - 1; axis >= 0; axis--) {
        a->strides[axis] = bytes;
        if (__builtin_mul_overflow(bytes, a->dims[axis], &bytes))
            return false;
    }
    return bytes <= PTRDIFF_MAX / 2;
}

array array_narrow(const array *a, int axis, int64_t start, int64_t size)
{
    array part = *a;
    part.dims[axis] = size;
    if (!array_is_empty(&part))
        part.data += start * a->strides[axis];
    return part;
}

array array_keep_axes(const array *a, uint32_t axes)
{
    array kept = {.dtype = a->dtype, .data = a->data, .storage = a->storage};
    for (int axis = 0; axis < a->rank; axis++) {
        if (axes >> axis & 1) {
            kept.dims[kept.rank] = a->dims[axis];
            kept.strides[kept.rank++] = a->strides[axis];
        }
    }
    return kept;
}

bool array_restride(const array *from, array *to)
{
    /* From the last axis back, `left` elements spaced by `stride` remain to be handed out. */
    int64_t strides[WEIR_MAX_RANK], left = 1, stride = 0;
    int source = from->rank;
    for (int axis = to->rank - 1; axis >= 0; axis--) {
        while (left % to->dims[axis]) {
            source--;
            if (left == 1)
                stride = from->strides[source];
            else if (from->dims[source] != 1 && from->strides[source] != stride * left)
                return false;
            left *= from->dims[source];
        }
        strides[axis] = stride;
        stride *= to->dims[axis];
        left /= to->dims[axis];
    }
    memcpy(to->strides, strides, (size_t)to->rank * sizeof *strides);
    return true;
}

/* ---- Walking ------------------------------------------------------------------------------ */

/* A block of this many elements, with the lines that it touches, stays in the first cache. */
enum { BLOCK_ELEMENTS = 2048 };

typedef struct walk {
    int rank, count;
    int64_t dims[WEIR_MAX_RANK];
    int64_t strides[WEIR_MAX_RANK][ARRAY_MAX_OPERANDS];
    int64_t nearest[WEIR_MAX_RANK]; /* the shortest stride of each axis that is not 0 */
    array_row_function *visit;
    const void *context;
} walk;

/* Appends an axis, or merges it into the last one if every operand runs straight across both. */
static void add_axis(walk *w, const array *const *operands, int axis)
{
    int64_t size = operands[0]->dims[axis];
    bool merges = w->rank > 0;
    for (int i = 0; i < w->count && merges; i++)
        merges = w->strides[w->rank - 1][i] == operands[i]->strides[axis] * size;
    if (!merges)
        w->dims[w->rank++] = 1;

    int last = w->rank - 1;
    w->dims[last] *= size;
    w->nearest[last] = llabs(operands[0]->strides[axis]);
    for (int i = 0; i < w->count; i++) {
        w->strides[last][i] = operands[i]->strides[axis];
        if (operands[i]->strides[axis])
            w->nearest[last] = min_i64(w->nearest[last], llabs(operands[i]->strides[axis]));
    }
}

static array_row moved(const walk *w, array_row row, int axis, int64_t distance)
{
    for (int i = 0; i < w->count; i++)
        row.data[i] += distance * w->strides[axis][i];
    return row;
}

static void visit_block(const walk *w, array_row row)
{
    int64_t index[WEIR_MAX_RANK] = {0};
    row.length = w->dims[w->rank - 1];
    for (;;) {
        w->visit(w->context, &row);
        int axis = w->rank - 2;
        for (; axis >= 0 && ++index[axis] == w->dims[axis]; axis--) {
            index[axis] = 0;
            row = moved(w, row, axis, 1 - w->dims[axis]);
        }
        if (axis < 0)
            return;
        for (int i = 0; i < w->count; i++)
            row.data[i] += w->strides[axis][i];
    }
}

/* Halving the axis that spans the most memory in every operand leaves blocks that are compact in
 * all of them at once. Each level about halves the elements, which bounds the depth. */
static void split(walk *w, array_row origin, int64_t elements)
{
    if (elements <= BLOCK_ELEMENTS || w->rank == 1) {
        visit_block(w, origin);
        return;
    }
    int widest = 0;
    for (int axis = 1; axis < w->rank; axis++)
        if ((w->dims[axis] - 1) * w->nearest[axis] > (w->dims[widest] - 1) * w->nearest[widest])
            widest = axis;

    int64_t size = w->dims[widest], half = size / 2;
    w->dims[widest] = half;
    split(w, origin, elements / size * half);
    w->dims[widest] = size - half;
    split(w, moved(w, origin, widest, half), elements / size * (size - half));
    w->dims[widest] = size;
}

void array_for_each_row(const array *const *operands, int count, array_row_function *visit,
                        const void *context)
{
    if (array_is_empty(operands[0]))
        return;
    walk w = {.count = count, .visit = visit, .context = context};
    int64_t elements = 1;
    for (int axis = 0; axis < operands[0]->rank; axis++) {
        elements *= operands[0]->dims[axis];
        if (operands[0]->dims[axis] > 1)
            add_axis(&w, operands, axis);
    }
    if (w.rank == 0)
        w.dims[w.rank++] = 1;

    array_row origin = {0};
    for (int i = 0; i < count; i++) {
        origin.data[i] = operands[i]->data;
        origin.steps[i] = w.strides[w.rank - 1][i];
    }
    split(&w, origin, elements);
}

/* ---- Copying ------------------------------------------------------------------------------ */

static inline void copy_elements(array_row row, size_t size)
{
    for (int64_t i = 0; i < row.length; i++)
        memcpy(row.data[0] + i * row.steps[0], row.data[1] + i * row.steps[1], size);
}

/* Each case has a constant size, so that its loop is plain loads and stores. */
static void copy_row(const void *element_size, const array_row *row)
{
    int64_t size = *(const int64_t *)element_size;
    if (row->steps[0] == size && row->steps[1] == size)
        memcpy(row->data[0], row->data[1], (size_t)(row->length * size));
    else if (size == 4)
        copy_elements(*row, 4);
    else if (size == 8)
        copy_elements(*row, 8);
    else if (size == 2)
        copy_elements(*row, 2);
    else
        copy_elements(*row, 1);
}

void array_copy(const array *to, const array *from)
{
    int64_t size = (int64_t)dtype_size(to->dtype);
    array_for_each_row((const array *[]){to, from}, 2, copy_row, &size);
}

void array_fill(const array *to, char *element)
{
    array splat = *to;
    splat.data = element;
    memset(splat.strides, 0, sizeof splat.strides);
    array_copy(to, &splat);
}
