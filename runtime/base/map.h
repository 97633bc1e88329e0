/* A hash map from byte strings to pointers, in an arena. It has no iteration, so addresses
 * cannot leak into the order of anything that the compiler writes. */
#ifndef WEIR_RUNTIME_BASE_MAP_H
#define WEIR_RUNTIME_BASE_MAP_H

#include "runtime/base/arena.h"

/* Zeroed means empty. */
typedef struct map {
    struct map_entry *entries;
    size_t count, capacity;
} map;

/* NULL if the key is absent. */
void *map_get(const map *m, const void *key, size_t key_bytes);

/* Copies the key. Putting NULL hides the earlier value. */
void map_put(arena *a, map *m, const void *key, size_t key_bytes, const void *value);

/* The same, keyed by an address. */
static inline void *map_get_pointer(const map *m, const void *key)
{
    return map_get(m, (const void *)&key, sizeof key);
}

static inline void map_put_pointer(arena *a, map *m, const void *key, const void *value)
{
    map_put(a, m, (const void *)&key, sizeof key, value);
}

#endif
