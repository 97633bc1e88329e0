/* Open addressing with linear probing, at most half full. */
#include "runtime/base/map.h"

#include "runtime/base/hash.h"

#include <string.h>

typedef struct map_entry {
    uint64_t hash;
    const void *key; /* NULL in an empty entry */
    size_t key_bytes;
    const void *value;
} map_entry;

static map_entry *probe(const map *m, uint64_t hash, const void *key, size_t key_bytes)
{
    for (size_t i = hash;; i++) {
        map_entry *entry = &m->entries[i & (m->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->key_bytes == key_bytes &&
                            (!key_bytes || !memcmp(entry->key, key, key_bytes))))
            return entry;
    }
}

static void grow(arena *a, map *m)
{
    map larger = {.count = m->count, .capacity = m->capacity ? 2 * m->capacity : 16};
    larger.entries = ARENA_ARRAY(a, map_entry, larger.capacity);
    for (size_t i = 0; i < m->capacity; i++) {
        const map_entry *entry = &m->entries[i];
        if (entry->key)
            *probe(&larger, entry->hash, entry->key, entry->key_bytes) = *entry;
    }
    *m = larger;
}

void *map_get(const map *m, const void *key, size_t key_bytes)
{
    if (!m->count)
        return NULL;
    return (void *)probe(m, XXH3_64bits(key, key_bytes), key, key_bytes)->value;
}

void map_put(arena *a, map *m, const void *key, size_t key_bytes, const void *value)
{
    if (2 * (m->count + 1) > m->capacity)
        grow(a, m);
    uint64_t hash = XXH3_64bits(key, key_bytes);
    map_entry *entry = probe(m, hash, key, key_bytes);
    if (!entry->key) {
        *entry = (map_entry){hash, arena_copy(a, key, key_bytes, 1), key_bytes, NULL};
        m->count++;
    }
    entry->value = value;
}
