/* The built-in `sort`: the places of the first k elements of each row, in sorted order.
 *
 * Candidates gather in a short list. Whenever it fills, it is sorted and cut to k, and its last
 * becomes the bar that later elements must beat. So the time is linear whatever the data. For a
 * small k, the list is kept sorted instead, which raises the bar at once. */
#include "runtime/operators/builtin.h"
#include "runtime/operators/order.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LEAST_SLACK = 16, BLOCK = 32, MOST_INSERTED = 64 };

typedef struct selection {
    weir_dtype dtype;
    int64_t length, wanted, room;
    bool descending;
    keyed *list;
} selection;

/* The start of the first block from `i` in which an element may beat `bar`. Nearly all of a long
 * row is passed over here, in loops that the C compiler turns into vectors. */
static int64_t skip_losers(const selection *s, const float *row, int64_t i, float bar)
{
    float sign = s->descending ? 1 : -1, limit = sign * bar;
    for (; i + BLOCK <= s->length; i += BLOCK) {
        int losers = 0;
        for (int j = 0; j < BLOCK; j++)
            losers += sign * row[i + j] <= limit;
        if (losers < BLOCK)
            break;
    }
    return i;
}

/* Puts an element after its equals among the first `place`, which are sorted. */
static void insert(keyed *list, int64_t place, keyed element)
{
    for (; place && list[place - 1].key > element.key; place--)
        list[place] = list[place - 1];
    list[place] = element;
}

static void select_row(const selection *s, const void *row, int64_t *out_places)
{
    keyed *list = s->list;
    int64_t count = 0;
    bool has_bar = false, inserts = s->wanted <= MOST_INSERTED;
    for (int64_t i = 0; i < s->length;) {
        if (has_bar && s->dtype == WEIR_F32)
            i = skip_losers(s, row, i, ((const float *)row)[list[s->wanted - 1].index]);
        for (int64_t end = min_i64(i + BLOCK, s->length); i < end; i++) {
            uint64_t key = order_key(s->dtype, row, i);
            key = s->descending ? ~key : key;
            if (has_bar && key >= list[s->wanted - 1].key)
                continue;
            if (inserts) {
                count += !has_bar;
                insert(list, count - 1, (keyed){key, i});
                has_bar = count == s->wanted;
                continue;
            }
            if (count == s->room) {
                order_sort(list, list + s->room, count);
                count = s->wanted;
                has_bar = true;
            }
            list[count++] = (keyed){key, i};
        }
    }
    if (!inserts)
        order_sort(list, list + s->room, count);
    for (int64_t i = 0; i < s->wanted; i++)
        out_places[i] = list[i].index;
}

weir_status builtin_sort(const weir_invocation *call)
{
    const weir_array *x = &call->inputs[0], *places = &call->outputs[0];
    selection s = {.dtype = x->dtype,
                   .length = x->dims[1],
                   .wanted = places->dims[1],
                   .descending = *(const bool *)call->inputs[1].data};
    if (s.wanted > s.length)
        return status_new(WEIR_INVALID_ARGUMENT, "cannot take %" PRId64 " of %" PRId64 " elements",
                          s.wanted, s.length);
    if (!view_element_count(places))
        return NULL;
    s.room = min_i64(2 * s.wanted + LEAST_SLACK, s.length);
    s.list = order_allocate(s.room);
    if (!s.list)
        return status_out_of_memory();
    int64_t row_bytes = s.length * (int64_t)dtype_size(s.dtype);
    for (int64_t row = 0; row < x->dims[0]; row++)
        select_row(&s, (const char *)x->data + row * row_bytes,
                   (int64_t *)places->data + row * s.wanted);
    free(s.list);
    return NULL;
}
