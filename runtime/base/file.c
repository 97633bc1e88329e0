/* Maps files and anonymous memory, and replaces files by renaming. */
#include "runtime/base/file.h"

#include "runtime/base/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20, MAX_LINK_DEPTH = 40, MAX_STREAM_GIB = 2 };

weir_status mapping_allocate(size_t size, mapping *out_mapping)
{
    *out_mapping = (mapping){0};
    if (size == 0)
        return NULL;

    /* Huge pages must be aligned, so map more and give back both ends. */
    size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start = size > PTRDIFF_MAX ? MAP_FAILED
                                     : mmap(NULL, size + slack, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return status_new(WEIR_OUT_OF_MEMORY, "out of memory: cannot allocate %zu bytes", size);
    if (slack) {
        size_t head = align_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
        if (head)
            munmap(start, head);
        start += head;
        munmap(start + align_up(size, (size_t)getpagesize()), slack - head);
        madvise(start, size, MADV_HUGEPAGE);
    }
    *out_mapping = (mapping){start, size};
    return NULL;
}

void mapping_close(mapping *m)
{
    if (m->bytes)
        munmap(m->bytes, m->size);
    *m = (mapping){0};
}

bool mapping_resize(mapping *m, size_t size)
{
    if (size == 0) {
        mapping_close(m);
        return true;
    }
    void *bytes = mremap(m->bytes, m->size, size, MREMAP_MAYMOVE);
    if (bytes != MAP_FAILED)
        *m = (mapping){bytes, size};
    return bytes != MAP_FAILED;
}

/* ---- Reading ------------------------------------------------------------------------------ */

static weir_status read_stream(int descriptor, const char *path, mapping *m)
{
    TRY(mapping_allocate(1 << 16, m));
    for (size_t used = 0;;) {
        if (used >= (size_t)MAX_STREAM_GIB << 30)
            return status_new(WEIR_UNSUPPORTED,
                              "cannot read %s: a pipe or device must give less than %d GiB", path,
                              MAX_STREAM_GIB);
        if (used == m->size && !mapping_resize(m, 2 * used))
            break;
        ssize_t count = read(descriptor, (char *)m->bytes + used, m->size - used);
        if (count > 0)
            used += (size_t)count;
        else if (count == 0 && mapping_resize(m, used))
            return NULL;
        else if (errno != EINTR)
            break;
    }
    return status_from_errno(errno, "cannot read %s", path);
}

weir_status mapping_open(const char *path, mapping *out_mapping)
{
    bool is_mapped;
    return mapping_open_file(path, out_mapping, &is_mapped);
}

weir_status mapping_open_file(const char *path, mapping *out_mapping, bool *out_is_mapped)
{
    *out_mapping = (mapping){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return status_from_errno(errno, "cannot open %s", path);

    struct stat facts;
    void *bytes = MAP_FAILED;
    if (fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size > 0)
        bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);

    weir_status status = NULL;
    *out_is_mapped = bytes != MAP_FAILED;
    if (*out_is_mapped)
        *out_mapping = (mapping){bytes, (size_t)facts.st_size};
    else
        status = read_stream(descriptor, path, out_mapping);
    if (status)
        mapping_close(out_mapping);
    close(descriptor);
    return status;
}

/* ---- Writing. These helpers return 0 or an errno value. ----------------------------------- */

int file_write_all(int descriptor, const char *bytes, size_t size)
{
    while (size > 0) {
        ssize_t count = write(descriptor, bytes, size);
        if (count < 0 && errno != EINTR)
            return errno;
        if (count > 0) {
            bytes += count;
            size -= (size_t)count;
        }
    }
    return 0;
}

static int write_parts(int descriptor, const file_contents *file)
{
    int error = 0;
    for (size_t i = 0; i < COUNT_OF(file->parts) && !error; i++)
        error = file_write_all(descriptor, file->parts[i].bytes, file->parts[i].size);
    return error;
}

static int close_after(int descriptor, int error)
{
    return close(descriptor) != 0 && !error ? errno : error;
}

/* Puts `name` in place of the last part of `path`. */
static int set_file_name(char path[PATH_MAX], const char *name)
{
    const char *slash = strrchr(path, '/');
    size_t kept = slash && name[0] != '/' ? (size_t)(slash + 1 - path) : 0;
    size_t size = strlen(name) + 1;
    if (kept + size > PATH_MAX)
        return ENAMETOOLONG;
    memcpy(path + kept, name, size);
    return 0;
}

/* Unlike realpath, this also follows a link to a file that does not exist yet. */
static int follow_links(char path[PATH_MAX])
{
    for (int depth = 0; depth < MAX_LINK_DEPTH; depth++) {
        char target[PATH_MAX];
        ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0)
            return 0;
        target[length] = '\0';
        int error = set_file_name(path, target);
        if (error)
            return error;
    }
    return ELOOP;
}

static int create_beside(char path[PATH_MAX], mode_t mode, int *out_descriptor)
{
    static atomic_word serial;
    for (;;) {
        char name[64];
        snprintf(name, sizeof name, ".weir-%d-%u.tmp", getpid(), (unsigned)sync_add(&serial, 1));
        int error = set_file_name(path, name);
        if (error)
            return error;
        *out_descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (*out_descriptor >= 0)
            return 0;
        if (errno != EEXIST)
            return errno;
    }
}

/* A file that is written, but not yet in its place. */
typedef struct {
    char target[PATH_MAX], temporary[PATH_MAX];
    bool has_temporary;
} staged_file;

static int write_beside(const file_contents *file, const struct stat *old, staged_file *staged)
{
    int descriptor = -1;
    int error = set_file_name(staged->target, file->path);
    if (!error)
        error = follow_links(staged->target);
    memcpy(staged->temporary, staged->target, PATH_MAX);
    if (!error)
        error = create_beside(staged->temporary, old ? 0600 : 0666, &descriptor);
    if (error)
        return error;
    staged->has_temporary = true;

    /* Either may be refused, by a file system without owners or for a file of another user. */
    if (old && fchown(descriptor, old->st_uid, old->st_gid) != 0)
        (void)!fchown(descriptor, (uid_t)-1, old->st_gid);
    if (old)
        fchmod(descriptor, old->st_mode & 0777);

    error = write_parts(descriptor, file);
    if (!error && fsync(descriptor) != 0 && errno != EINVAL)
        error = errno;
    return close_after(descriptor, error);
}

static int write_in_place(const file_contents *file)
{
    int descriptor = open(file->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return descriptor < 0 ? errno : close_after(descriptor, write_parts(descriptor, file));
}

static int stage(const file_contents *file, staged_file *staged)
{
    struct stat old;
    if (stat(file->path, &old) != 0)
        return errno == ENOENT ? write_beside(file, NULL, staged) : errno;
    if (!S_ISREG(old.st_mode))
        return write_in_place(file);
    if (faccessat(AT_FDCWD, file->path, W_OK, AT_EACCESS) != 0)
        return errno; /* Renaming would get round the file's own protection. */
    return write_beside(file, &old, staged);
}

/* Stages on the way down, and renames on the way back up. */
weir_status files_replace(const file_contents *files, size_t count)
{
    staged_file staged = {0};
    int error = stage(files, &staged);
    weir_status status = !error && count > 1 ? files_replace(files + 1, count - 1) : NULL;
    if (staged.has_temporary && !error && !status && rename(staged.temporary, staged.target) != 0)
        error = errno;
    if (staged.has_temporary && (error || status))
        unlink(staged.temporary);
    return error ? status_from_errno(error, "cannot write %s", files->path) : status;
}

weir_status file_replace(const char *path, const void *bytes, size_t size)
{
    return files_replace(&(file_contents){path, {{bytes, size}}}, 1);
}
