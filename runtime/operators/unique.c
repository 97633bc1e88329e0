/* The built-in `unique`: finds the distinct rows of a matrix by sorting them. */
#include "runtime/operators/builtin.h"
#include "runtime/operators/order.h"

#include <stdlib.h>

typedef struct grouping {
    const weir_array *x;
    int64_t rows, width, count;
    int64_t *firsts, *groups, *sizes;
    keyed *list;
} grouping;

static uint64_t key_at(const grouping *u, int64_t row, int64_t column)
{
    return order_key(u->x->dtype, u->x->data, row * u->width + column);
}

/* The sort is stable, so sorting by each column, last first, orders whole rows. */
static void sort_rows(const grouping *u)
{
    for (int64_t i = 0; i < u->rows; i++)
        u->list[i] = (keyed){0, i};
    for (int64_t column = u->width - 1; column >= 0; column--) {
        for (int64_t i = 0; i < u->rows; i++)
            u->list[i].key = key_at(u, u->list[i].index, column);
        order_sort(u->list, u->list + u->rows, u->rows);
    }
}

static bool repeats_previous(const grouping *u, int64_t place)
{
    const keyed *item = &u->list[place];
    bool same = place > 0 && item->key == item[-1].key;
    for (int64_t column = 1; same && column < u->width; column++)
        same = key_at(u, item->index, column) == key_at(u, item[-1].index, column);
    return same;
}

/* Numbers the groups again, in the order of their first rows. */
static void renumber(const grouping *u)
{
    int64_t count = 0;
    for (int64_t i = 0; i < u->count; i++)
        u->list[i].index = -1;
    for (int64_t row = 0; row < u->rows; row++) {
        int64_t *number = &u->list[u->groups[row]].index;
        if (*number < 0) {
            *number = count;
            u->firsts[count++] = row;
        }
        u->groups[row] = *number;
    }
}

weir_status builtin_unique(const weir_invocation *call)
{
    const weir_array *x = &call->inputs[0], *out = call->outputs;
    grouping u = {x, x->dims[0], x->dims[1], 0, out[0].data, out[1].data, out[2].data, NULL};
    u.list = order_allocate(u.rows);
    if (!u.list)
        return status_out_of_memory();
    if (u.rows)
        sort_rows(&u);
    for (int64_t i = 0; i < u.rows; i++) {
        u.firsts[i] = u.sizes[i] = 0;
        if (!repeats_previous(&u, i))
            u.firsts[u.count++] = u.list[i].index;
        u.groups[u.list[i].index] = u.count - 1;
    }
    if (!*(const bool *)call->inputs[1].data)
        renumber(&u);
    for (int64_t row = 0; row < u.rows; row++)
        u.sizes[u.groups[row]]++;
    *(int64_t *)out[3].data = u.count;
    free(u.list);
    return NULL;
}
