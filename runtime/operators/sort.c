/* The built-in `sort`: the places of the first k elements of each row, in sorted order.
 *
 * Candidates gather in a short list. Whenever it fills, it is sorted and cut to k, and its last
 * becomes the bar that later elements must beat. So the time is linear whatever the data. For a
 * small k, the list is kept sorted instead, which raises the bar at once. A row too short for a bar
 * to pay, such as a router's scores for its experts, is searched once for each result. */
#include "runtime/operators/builtin.h"
#include "runtime/operators/order.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_SLACK = 16, BLOCK = 32, MOST_INSERTED = 64, MOST_PICKED = 4, SHORT_ROW = 256 };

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

/* No loop here branches on the data, so the C compiler turns them into vectors. */
static void pick_from_short_row(const selection *s, const float *row, int64_t *out_places)
{
    enum { INFINITE = 0x7f800000, TAKEN = INT32_MIN };
    int32_t ranks[SHORT_ROW], length = (int32_t)s->length, flip = s->descending ? 0 : -1;
    for (int32_t i = 0; i < length; i++) {
        int32_t bits;
        memcpy(&bits, &row[i], sizeof bits);
        int32_t size = bits & INT32_MAX, number = bits < 0 ? -size : size;
        ranks[i] = (size > INFINITE ? INFINITE + 1 : number) ^ flip;
    }
    for (int64_t k = 0; k < s->wanted; k++) {
        int32_t best = TAKEN, from_end = 0;
        for (int32_t i = 0; i < length; i++)
            best = ranks[i] > best ? ranks[i] : best;
        for (int32_t i = 0; i < length; i++) {
            int32_t match = -(ranks[i] == best) & (length - i);
            from_end = match > from_end ? match : from_end;
        }
        out_places[k] = length - from_end;
        ranks[length - from_end] = TAKEN;
    }
}

static void select_row(const selection *s, const void *row, int64_t *out_places)
{
    if (s->dtype == WEIR_F32 && s->wanted <= MOST_PICKED && s->length <= SHORT_ROW) {
        pick_from_short_row(s, row, out_places);
        return;
    }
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
