/* Stands between Weir and each function below. tools/cmake/tests.cmake reads their names here. */
#include "tests/faults/calls.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool is_on;
    fault planned;
    int struck_with; /* an errno value, which stands for the resource */
    call_site sites[MOST_CALL_SITES];
    size_t site_count;
} watch;
static _Atomic int64_t mapped_pages;
static _Thread_local bool is_exempt;

void calls_watch(fault planned)
{
    pthread_mutex_lock(&lock);
    watch.is_on = true;
    watch.planned = planned;
    watch.struck_with = 0;
    watch.site_count = 0;
    pthread_mutex_unlock(&lock);
}

bool calls_relent(void)
{
    pthread_mutex_lock(&lock);
    bool had_struck = watch.is_on && watch.struck_with;
    watch.is_on = false;
    pthread_mutex_unlock(&lock);
    return had_struck;
}

size_t calls_list_sites(call_site out_sites[MOST_CALL_SITES])
{
    memcpy(out_sites, watch.sites, sizeof watch.sites);
    return watch.site_count;
}

int64_t calls_mapped_pages(void)
{
    return mapped_pages;
}

static int64_t take_turn(const void *address, const char *function)
{
    size_t i = 0;
    while (i < watch.site_count && watch.sites[i].address != address)
        i++;
    if (i == watch.site_count)
        watch.sites[watch.site_count++] = (call_site){address, function, 0};
    return watch.sites[i].count++;
}

static bool must_fail(const void *address, const char *function, int error)
{
    pthread_mutex_lock(&lock);
    bool fails = false;
    if (watch.is_on && !is_exempt) {
        int64_t turn = take_turn(address, function);
        fails = (address == watch.planned.address && turn == watch.planned.turn) ||
                (watch.planned.is_lasting && watch.struck_with == error);
    }
    if (fails)
        watch.struck_with = errno = error;
    pthread_mutex_unlock(&lock);
    return fails;
}

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
#define WRAPPER(name, type, ...)     \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

#define MUST_FAIL(name, error) must_fail(__builtin_return_address(0), #name, error)

#define FALLIBLE(name, error, type, failure, arguments, ...)                 \
    WRAPPER(name, type, __VA_ARGS__)                                         \
    {                                                                        \
        return MUST_FAIL(name, error) ? (failure) : __real_##name arguments; \
    }

// clang-format off
FALLIBLE(malloc, ENOMEM, void *, NULL, (a), size_t a)
FALLIBLE(calloc, ENOMEM, void *, NULL, (a, b), size_t a, size_t b)
FALLIBLE(realloc, ENOMEM, void *, NULL, (a, b), void *a, size_t b)
FALLIBLE(aligned_alloc, ENOMEM, void *, NULL, (a, b), size_t a, size_t b)
FALLIBLE(strdup, ENOMEM, char *, NULL, (a), const char *a)
FALLIBLE(vasprintf, ENOMEM, int, -1, (a, b, c), char **a, const char *b, va_list c)
FALLIBLE(getline, ENOMEM, ssize_t, -1, (a, b, c), char **a, size_t *b, FILE *c)
FALLIBLE(strndup, ENOMEM, char *, NULL, (a, b), const char *a, size_t b)
FALLIBLE(fdopendir, ENOMEM, DIR *, NULL, (a), int a)
FALLIBLE(mprotect, ENOMEM, int, -1, (a, b, c), void *a, size_t b, int c)
FALLIBLE(madvise, ENOMEM, int, -1, (a, b, c), void *a, size_t b, int c)

FALLIBLE(pthread_create, EAGAIN, int, EAGAIN, (a, b, c, d),
         pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d)

FALLIBLE(fopen, EMFILE, FILE *, NULL, (a, b), const char *a, const char *b)
FALLIBLE(opendir, EMFILE, DIR *, NULL, (a), const char *a)
FALLIBLE(memfd_create, EMFILE, int, -1, (a, b), const char *a, unsigned b)

FALLIBLE(read, EIO, ssize_t, -1, (a, b, c), int a, void *b, size_t c)
FALLIBLE(pread, EIO, ssize_t, -1, (a, b, c, d), int a, void *b, size_t c, off_t d)
FALLIBLE(readdir, EIO, struct dirent *, NULL, (a), DIR *a)
FALLIBLE(readlink, EIO, ssize_t, -1, (a, b, c), const char *a, char *b, size_t c)
FALLIBLE(realpath, EIO, char *, NULL, (a, b), const char *a, char *b)
FALLIBLE(stat, EIO, int, -1, (a, b), const char *a, struct stat *b)
FALLIBLE(lstat, EIO, int, -1, (a, b), const char *a, struct stat *b)
FALLIBLE(fstat, EIO, int, -1, (a, b), int a, struct stat *b)
FALLIBLE(fstatat, EIO, int, -1, (a, b, c, d), int a, const char *b, struct stat *c, int d)
FALLIBLE(access, EIO, int, -1, (a, b), const char *a, int b)
FALLIBLE(faccessat, EIO, int, -1, (a, b, c, d), int a, const char *b, int c, int d)

FALLIBLE(write, ENOSPC, ssize_t, -1, (a, b, c), int a, const void *b, size_t c)
FALLIBLE(fsync, ENOSPC, int, -1, (a), int a)
FALLIBLE(ftruncate, ENOSPC, int, -1, (a, b), int a, off_t b)
FALLIBLE(mkdir, ENOSPC, int, -1, (a, b), const char *a, mode_t b)
FALLIBLE(rename, ENOSPC, int, -1, (a, b), const char *a, const char *b)
FALLIBLE(renameat, ENOSPC, int, -1, (a, b, c, d), int a, const char *b, int c, const char *d)
FALLIBLE(renameat2, ENOSPC, int, -1, (a, b, c, d, e),
         int a, const char *b, int c, const char *d, unsigned e)
FALLIBLE(linkat, ENOSPC, int, -1, (a, b, c, d, e),
         int a, const char *b, int c, const char *d, int e)

FALLIBLE(flock, ENOLCK, int, -1, (a, b), int a, int b)
FALLIBLE(getrandom, ENOSYS, ssize_t, -1, (a, b, c), void *a, size_t b, unsigned c)
FALLIBLE(sched_getaffinity, ENOSYS, int, -1, (a, b, c), pid_t a, size_t b, cpu_set_t *c)
// clang-format on

/* json-c 0.16 may crash or cut a string short when one of its own allocations fails. So none does,
 * and the whole parse fails as it does when json-c notices. */
WRAPPER(json_tokener_parse_ex, void *, void *tokener, const char *text, int size)
{
    if (MUST_FAIL(json_tokener_parse_ex, ENOMEM))
        return NULL;
    is_exempt = true;
    void *tree = __real_json_tokener_parse_ex(tokener, text, size);
    is_exempt = false;
    return tree;
}

static mode_t mode_if_given(int flags, va_list rest)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

WRAPPER(openat, int, int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_if_given(flags, rest);
    va_end(rest);
    return MUST_FAIL(openat, EMFILE) ? -1 : __real_openat(folder, path, flags, mode);
}

WRAPPER(open, int, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = mode_if_given(flags, rest);
    va_end(rest);
    return MUST_FAIL(open, EMFILE) ? -1 : __real_open(path, flags, mode);
}

static int64_t pages_in(size_t size)
{
    return ceil_div((int64_t)size, getpagesize());
}

WRAPPER(mmap, void *, void *at, size_t size, int access, int flags, int file, off_t offset)
{
    at = MUST_FAIL(mmap, ENOMEM) ? MAP_FAILED : __real_mmap(at, size, access, flags, file, offset);
    if (at != MAP_FAILED && !(flags & MAP_FIXED))
        mapped_pages += pages_in(size);
    return at;
}

WRAPPER(mremap, void *, void *at, size_t old_size, size_t size, int flags)
{
    at = MUST_FAIL(mremap, ENOMEM) ? MAP_FAILED : __real_mremap(at, old_size, size, flags);
    if (at != MAP_FAILED)
        mapped_pages += pages_in(size) - pages_in(old_size);
    return at;
}

WRAPPER(munmap, int, void *at, size_t size)
{
    mapped_pages -= pages_in(size);
    return __real_munmap(at, size);
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
