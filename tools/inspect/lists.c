/* Builds the lists that the public structures hold. */
#include "tools/inspect/inspection.h"

/* A list keeps no capacity: it has room up to the next power of two. */
void ids_push(arena *a, weir_ids *ids, int32_t id)
{
    int32_t *items = (int32_t *)ids->items;
    if ((ids->count & (ids->count - 1)) == 0) {
        items = ARENA_ARRAY(a, int32_t, ids->count ? 2 * ids->count : 1);
        if (ids->count)
            memcpy(items, ids->items, ids->count * sizeof *items);
    }
    items[ids->count++] = id;
    ids->items = items;
}

void ids_add(arena *a, weir_ids *ids, int32_t id)
{
    if (!ids->count || ids->items[ids->count - 1] != id)
        ids_push(a, ids, id);
}

const void *list_addresses(arena *a, const void *items, size_t count, size_t size)
{
    const void **addresses = ARENA_ARRAY(a, const void *, count);
    for (size_t i = 0; i < count; i++)
        addresses[i] = (const char *)items + i * size;
    return (const void *)addresses;
}
