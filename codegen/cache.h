/* A folder of executables, each named by its key, that any number of processes may use at once.
 *
 * An entry appears whole, by renaming, and is never changed, so nothing needs a lock, and a program
 * that has one mapped keeps it even once it is removed. Nothing here needs a guard. */
#ifndef WEIR_CODEGEN_CACHE_H
#define WEIR_CODEGEN_CACHE_H

#include "codegen/cache_key.h"
#include "runtime/base/file.h"

#include <limits.h>

enum { CACHE_MAX_ENTRIES = 4096 }; /* so that listing them stays quick */

typedef struct cache {
    char path[PATH_MAX]; /* empty if the cache is off */
    uint64_t limit;      /* in bytes */
    int descriptor;      /* of the folder; negative until it is open */
} cache;

/* Reads the options, which may be NULL, and the environment. Even after a failure, which leaves the
 * cache off, it may be closed. */
weir_status cache_locate(const weir_options *options, cache *out_cache);

/* Refuses a folder that another user could put code in. A missing one is made if `may_create`, and
 * otherwise stays unopened, which is no error. */
weir_status cache_open(cache *c, bool may_create);

void cache_close(cache *c);

/* Maps an entry and marks it as used. False if there is none that is fit to load. */
bool cache_map(const cache *c, const cache_key *key, mapping *out_bytes);

void cache_remove(const cache *c, const cache_key *key);

/* Adds an entry, unless another process has just done so, and trims the cache. */
weir_status cache_store(const cache *c, const cache_key *key, mapping bytes);

/* ---- cache_sweep.c: these see only files that are named as Weir names them ----------------- */

#define CACHE_ENTRY_SUFFIX ".weir"
#define CACHE_DRAFT_SUFFIX ".tmp" /* after the key and a writer's mark; locked while it lives */

typedef struct cache_usage {
    size_t entry_count;
    uint64_t bytes;
} cache_usage;

weir_status cache_measure(const cache *c, cache_usage *out_usage);

/* Removes what killed writers left, and the least recently used entries until the rest fit in
 * `limit`. *out_removed counts the entries that went. */
weir_status cache_trim(const cache *c, uint64_t limit, cache_usage *out_removed);

#endif
