/* Makes keys, and sorts them: few by merging, and many by their bytes. */
#include "runtime/operators/order.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { INSERTED = 12, MERGED = 128 };

#define SIGN (UINT64_C(1) << 63)

static uint64_t real_key(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    if (isnan(value))
        return UINT64_MAX << 32; /* so that its low bytes are those of any f32 */
    return bits & SIGN ? -bits : bits | SIGN;
}

uint64_t order_key(weir_dtype dtype, const void *elements, int64_t index)
{
    if (dtype == WEIR_F32)
        return real_key(((const float *)elements)[index]);
    const char *element = (const char *)elements + index * (int64_t)dtype_size(dtype);
    if (dtype_is_float(dtype) || dtype_is_narrow(dtype))
        return real_key(dtype_load_double(dtype, element));
    uint64_t bits = (uint64_t)dtype_load_integer(dtype, element);
    return dtype == WEIR_U64 ? bits : bits ^ SIGN;
}

static void merge_sort(keyed *items, keyed *spare, int64_t count)
{
    if (count <= INSERTED) {
        for (int64_t i = 1; i < count; i++) {
            keyed item = items[i];
            int64_t place = i;
            for (; place > 0 && items[place - 1].key > item.key; place--)
                items[place] = items[place - 1];
            items[place] = item;
        }
        return;
    }
    int64_t half = count / 2;
    merge_sort(items, spare, half);
    merge_sort(items + half, spare, count - half);
    memcpy(spare, items, (size_t)half * sizeof *items);
    for (int64_t left = 0, right = half, to = 0; left < half; to++) {
        bool takes_right = right < count && items[right].key < spare[left].key;
        items[to] = takes_right ? items[right] : spare[left];
        right += takes_right;
        left += !takes_right;
    }
}

/* Only the bytes in which keys differ cost a pass. */
static void radix_sort(keyed *items, keyed *spare, int64_t count)
{
    uint64_t differences = 0;
    for (int64_t i = 1; i < count; i++)
        differences |= items[i].key ^ items[0].key;
    keyed *from = items, *to = spare;
    while (differences) {
        int shift = __builtin_ctzll(differences);
        differences &= ~(UINT64_C(0xff) << shift);
        int64_t places[256 + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            places[(from[i].key >> shift & 0xff) + 1]++;
        for (int digit = 1; digit < 256; digit++)
            places[digit] += places[digit - 1];
        for (int64_t i = 0; i < count; i++)
            to[places[from[i].key >> shift & 0xff]++] = from[i];
        keyed *filled = to;
        to = from;
        from = filled;
    }
    if (from != items)
        memcpy(items, from, (size_t)count * sizeof *items);
}

void order_sort(keyed *items, keyed *spare, int64_t count)
{
    (count <= MERGED ? merge_sort : radix_sort)(items, spare, count);
}

keyed *order_allocate(int64_t count)
{
    return malloc((2 * (size_t)count + 1) * sizeof(keyed));
}
