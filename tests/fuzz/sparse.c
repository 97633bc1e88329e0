/* Keeps the fuzzer from filling the gigabytes that a valid sparse array may describe. */
#include "runtime/files/params.h"
#include "tests/fuzz/targets.h"

enum { MOST_BYTES = 1 << 20 };

typedef struct measure {
    arena *arena;
    const uint8_t *bytes;
    size_t size, dense_bytes;
} measure;

static weir_status add_sizes(void *context)
{
    measure *m = context;
    array_list arrays;
    TRY(params_read(m->arena, m->bytes, m->size, &arrays));
    for (size_t i = 0; i < arrays.count; i++)
        m->dense_bytes += arrays.items[i].sparse ? arrays.items[i].byte_count : 0;
    return NULL;
}

bool is_slow_to_expand(const uint8_t *bytes, size_t size)
{
    measure m = {arena_new_root(), bytes, .size = size};
    if (m.arena)
        weir_status_free(arena_guard(add_sizes, &m));
    arena_free(m.arena);
    return m.dense_bytes > MOST_BYTES && m.dense_bytes <= PARAMS_MAX_EXPANDED;
}
