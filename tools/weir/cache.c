/* `weir cache`: shows or clears the cache of compiled models. */
#include "codegen/cache.h"

#include "tools/weir/commands.h"
#include "tools/weir/text.h"

#include <stdio.h>

static void close_cache(void *c)
{
    cache_close(c);
}

static double mebibytes(uint64_t bytes)
{
    return (double)bytes / (1 << 20);
}

static weir_status show(arena *a, const cache *c)
{
    cache_usage usage;
    TRY(cache_measure(c, &usage));
    printf("folder    %s\n", quote_bare(a, c->path));
    printf("programs  %zu\n", usage.entry_count);
    printf("size      %.1f MiB of %.0f MiB\n", mebibytes(usage.bytes), mebibytes(c->limit));
    return NULL;
}

static weir_status clear(arena *a, const cache *c)
{
    cache_usage removed;
    TRY(cache_trim(c, 0, &removed));
    printf("removed %s, %.1f MiB, from %s\n", counted(a, removed.entry_count, "program"),
           mebibytes(removed.bytes), quote_bare(a, c->path));
    return NULL;
}

weir_status command_cache(arena *a, const arguments *args)
{
    cache *c = ARENA_NEW(a, cache);
    TRY(cache_locate(NULL, c));
    arena_defer(a, close_cache, c);
    if (!c->path[0]) {
        puts("the cache is off, because WEIR_CACHE says so");
        return NULL;
    }
    TRY(cache_open(c, false));
    return args->paths.count ? clear(a, c) : show(a, c);
}
