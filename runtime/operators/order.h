/* Stable sorting of elements of any type, by way of integer keys. */
#ifndef WEIR_RUNTIME_OPERATORS_ORDER_H
#define WEIR_RUNTIME_OPERATORS_ORDER_H

#include "runtime/base/dtype.h"

typedef struct keyed {
    uint64_t key;
    int64_t index;
} keyed;

/* Keys compare as the elements do. The two zeros are equal, as are all NaNs, which are greatest. */
uint64_t order_key(weir_dtype dtype, const void *elements, int64_t index);

/* Sorts by key, keeping the order of equals. `spare` has room for `count`. */
void order_sort(keyed *items, keyed *spare, int64_t count);

/* Uninitialised room for `count` items and as many spare; NULL without memory. Free it with free.
 */
keyed *order_allocate(int64_t count);

#endif
