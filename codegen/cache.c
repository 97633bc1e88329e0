/* Finds the cache's folder, and reads and writes its entries. */
#include "codegen/cache.h"

#include "codegen/image.h"
#include "runtime/base/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_LIMIT_MIB = 4096, MOST_LIMIT_DIGITS = 12 };

/* ---- The folder --------------------------------------------------------------------------- */

/* An empty variable counts as unset, and a privileged program trusts none. */
static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && value[0] ? value : NULL;
}

static weir_status read_limit(uint64_t *out_limit)
{
    const char *text = variable("WEIR_CACHE_MIB");
    if (text && (text[strspn(text, "0123456789")] || strlen(text) > MOST_LIMIT_DIGITS))
        return status_new(WEIR_INVALID_ARGUMENT,
                          "WEIR_CACHE_MIB must be a whole number of mebibytes, not \"%s\"", text);
    *out_limit = (text ? strtoull(text, NULL, 10) : DEFAULT_LIMIT_MIB) << 20;
    return NULL;
}

static weir_status set_path(cache *c, const char *start, const char *end)
{
    if (strlen(start) + strlen(end) >= sizeof c->path)
        return status_from_errno(ENAMETOOLONG, "cannot name the cache's folder");
    snprintf(c->path, sizeof c->path, "%s%s", start, end);
    return NULL;
}

weir_status cache_locate(const weir_options *options, cache *out_cache)
{
    *out_cache = (cache){.descriptor = -1};
    TRY(read_limit(&out_cache->limit));
    if (options && options->has_cache_setting)
        return options->cache_folder ? set_path(out_cache, options->cache_folder, "") : NULL;

    const char *own = variable("WEIR_CACHE"), *shared = variable("XDG_CACHE_HOME");
    const char *home = variable("HOME");
    if (own)
        return strcmp(own, "off") == 0 ? NULL : set_path(out_cache, own, "");
    if (shared && shared[0] == '/') /* XDG says to ignore a relative path. */
        return set_path(out_cache, shared, "/weir");
    if (home && home[0] == '/')
        return set_path(out_cache, home, "/.cache/weir");
    return status_new(WEIR_INVALID_ARGUMENT,
                      "there is no folder for the cache; set WEIR_CACHE, XDG_CACHE_HOME or HOME");
}

/* Makes each part of the path that is missing. Returns the last one's errno value, or 0. */
static int make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST ? 0 : errno;
}

/* Why others could have changed the file, or NULL. */
static const char *find_exposure(const struct stat *facts)
{
    if (facts->st_uid != geteuid())
        return "another user owns it";
    return facts->st_mode & (S_IWGRP | S_IWOTH) ? "other users can write to it" : NULL;
}

/* Everything later goes through the descriptor, so the folder that is checked is the one used. */
weir_status cache_open(cache *c, bool may_create)
{
    TRY(image_check_build_ids());
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    c->descriptor = open(c->path, flags);
    if (c->descriptor < 0 && errno == ENOENT) {
        if (!may_create)
            return NULL;
        int error = make_folders(c->path);
        if (error)
            return status_from_errno(error, "cannot make the cache's folder %s", c->path);
        c->descriptor = open(c->path, flags);
    }
    if (c->descriptor < 0)
        return status_from_errno(errno, "cannot open the cache's folder %s", c->path);

    struct stat facts;
    const char *fault =
        fstat(c->descriptor, &facts) == 0 ? find_exposure(&facts) : "its owner is unknown";
    if (!fault)
        return NULL;
    cache_close(c);
    return status_new(WEIR_INVALID_ARGUMENT,
                      "cannot use %s as the cache: %s, and a cache holds native code", c->path,
                      fault);
}

void cache_close(cache *c)
{
    if (c->descriptor >= 0)
        close(c->descriptor);
    c->descriptor = -1;
}

/* ---- Entries ------------------------------------------------------------------------------ */

typedef struct {
    char text[CACHE_KEY_DIGITS + 32];
} file_name;

static file_name entry_name(const cache_key *key)
{
    file_name name;
    snprintf(name.text, sizeof name.text, "%s" CACHE_ENTRY_SUFFIX, key->digits);
    return name;
}

/* By the exact clock, since the kernel's own stamps cannot order uses within a few milliseconds. */
static void mark_used(int descriptor)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    futimens(descriptor, (struct timespec[]){now, now});
}

bool cache_map(const cache *c, const cache_key *key, mapping *out_bytes)
{
    int descriptor = openat(c->descriptor, entry_name(key).text,
                            O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return false;
    struct stat facts;
    void *bytes = MAP_FAILED;
    if (fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode) && !find_exposure(&facts))
        bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes != MAP_FAILED) {
        *out_bytes = (mapping){bytes, (size_t)facts.st_size};
        mark_used(descriptor);
    }
    close(descriptor);
    if (bytes == MAP_FAILED)
        cache_remove(c, key);
    return bytes != MAP_FAILED;
}

void cache_remove(const cache *c, const cache_key *key)
{
    unlinkat(c->descriptor, entry_name(key).text, 0);
}

/* Processes in different containers may share an id, so the name may be taken. */
static int create_draft(const cache *c, const cache_key *key, file_name *out_name)
{
    static atomic_word serial;
    int descriptor;
    do {
        snprintf(out_name->text, sizeof out_name->text, "%s.%d-%u" CACHE_DRAFT_SUFFIX, key->digits,
                 getpid(), (unsigned)sync_add(&serial, 1));
        descriptor =
            openat(c->descriptor, out_name->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    } while (descriptor < 0 && errno == EEXIST);
    return descriptor;
}

/* The first of several writers wins, so that all of them go on to map the same pages. */
static int publish(const cache *c, const char *draft, const char *name)
{
    int folder = c->descriptor;
    if (renameat2(folder, draft, folder, name, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EEXIST || renameat(folder, draft, folder, name) != 0 ? errno : 0;
}

/* There is no fsync: if a crash damages the entry, its checksums show that, and it is replaced. */
static int write_entry(const cache *c, const cache_key *key, mapping bytes)
{
    file_name draft;
    int descriptor = create_draft(c, key, &draft);
    if (descriptor < 0)
        return errno;
    flock(descriptor, LOCK_EX | LOCK_NB);
    int error = file_write_all(descriptor, bytes.bytes, bytes.size);
    mark_used(descriptor);
    if (!error)
        error = publish(c, draft.text, entry_name(key).text);
    if (error)
        unlinkat(c->descriptor, draft.text, 0);
    close(descriptor);
    return error == EEXIST ? 0 : error;
}

/* A write past the process's limit would send the host SIGXFSZ, so it is not tried. */
static bool may_write(const cache *c, size_t size)
{
    struct rlimit most;
    return size <= c->limit && getrlimit(RLIMIT_FSIZE, &most) == 0 && size <= most.rlim_cur;
}

weir_status cache_store(const cache *c, const cache_key *key, mapping bytes)
{
    int error = may_write(c, bytes.size) ? write_entry(c, key, bytes) : EFBIG;
    cache_usage removed;
    weir_status_free(cache_trim(c, c->limit, &removed));
    return error ? status_from_errno(error, "cannot add to the cache %s", c->path) : NULL;
}
