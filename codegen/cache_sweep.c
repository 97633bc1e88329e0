/* Lists the cache's files, and removes those that are abandoned or least recently used. */
#include "codegen/cache.h"

#include "runtime/base/arena.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct entry {
    const char *name;
    uint64_t bytes;
    struct timespec used;
} entry;

typedef struct sweep {
    arena *arena;
    const cache *cache;
    bool removes;
    uint64_t limit;
    VEC(entry) entries;
    cache_usage kept, removed;
} sweep;

/* What follows the key that `name` starts with; "" if it starts otherwise. */
static const char *after_key(const char *name)
{
    return strspn(name, "0123456789abcdef") == CACHE_KEY_DIGITS ? name + CACHE_KEY_DIGITS : "";
}

static bool is_draft(const char *name)
{
    const char *rest = after_key(name);
    return rest[0] == '.' &&
           strcmp(rest + 1 + strspn(rest + 1, "0123456789-"), CACHE_DRAFT_SUFFIX) == 0;
}

/* A writer's lock ends with its process. One that has yet to take it only loses its entry. */
static void remove_if_abandoned(int folder, const char *draft)
{
    int descriptor = openat(folder, draft, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0)
        return;
    if (flock(descriptor, LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        unlinkat(folder, draft, 0);
    close(descriptor);
}

static void visit(sweep *s, const char *name)
{
    int folder = s->cache->descriptor;
    struct stat facts;
    if (s->removes && is_draft(name))
        remove_if_abandoned(folder, name);
    if (strcmp(after_key(name), CACHE_ENTRY_SUFFIX) != 0 ||
        fstatat(folder, name, &facts, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(facts.st_mode))
        return;
    entry e = {arena_printf(s->arena, "%s", name), (uint64_t)facts.st_size, facts.st_mtim};
    VEC_PUSH(s->arena, &s->entries, e);
    s->kept.entry_count++;
    s->kept.bytes += e.bytes;
}

static void close_listing(void *listing)
{
    closedir(listing);
}

static weir_status list_entries(sweep *s)
{
    int descriptor = openat(s->cache->descriptor, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!listing) {
        weir_status status = status_from_errno(errno, "cannot list the cache %s", s->cache->path);
        if (descriptor >= 0)
            close(descriptor);
        return status;
    }
    arena_defer(s->arena, close_listing, listing);
    for (const struct dirent *file; (file = readdir(listing));)
        visit(s, file->d_name);
    return NULL;
}

static int least_recent_first(const void *a, const void *b)
{
    struct timespec x = ((const entry *)a)->used, y = ((const entry *)b)->used;
    if (x.tv_sec != y.tv_sec)
        return x.tv_sec < y.tv_sec ? -1 : 1;
    return (x.tv_nsec > y.tv_nsec) - (x.tv_nsec < y.tv_nsec);
}

static bool is_overfull(const sweep *s)
{
    return s->kept.bytes > s->limit || s->kept.entry_count > (s->limit ? CACHE_MAX_ENTRIES : 0);
}

static weir_status run_sweep(void *context)
{
    sweep *s = context;
    TRY(list_entries(s));
    if (!s->removes || !s->entries.count)
        return NULL;
    qsort(s->entries.items, s->entries.count, sizeof(entry), least_recent_first);
    for (const entry *e = s->entries.items; is_overfull(s); e++) {
        if (unlinkat(s->cache->descriptor, e->name, 0) != 0 && errno != ENOENT)
            return status_from_errno(errno, "cannot remove %s/%s", s->cache->path, e->name);
        s->kept = (cache_usage){s->kept.entry_count - 1, s->kept.bytes - e->bytes};
        s->removed = (cache_usage){s->removed.entry_count + 1, s->removed.bytes + e->bytes};
    }
    return NULL;
}

static weir_status sweep_folder(sweep *s)
{
    if (s->cache->descriptor < 0)
        return NULL;
    s->arena = arena_new_root();
    weir_status status = s->arena ? arena_guard(run_sweep, s) : status_out_of_memory();
    arena_free(s->arena);
    return status;
}

weir_status cache_measure(const cache *c, cache_usage *out_usage)
{
    sweep s = {.cache = c};
    weir_status status = sweep_folder(&s);
    *out_usage = s.kept;
    return status;
}

weir_status cache_trim(const cache *c, uint64_t limit, cache_usage *out_removed)
{
    sweep s = {.cache = c, .removes = true, .limit = limit};
    weir_status status = sweep_folder(&s);
    *out_removed = s.removed;
    return status;
}
