/* Maps files and anonymous memory, and replaces files by renaming. */
#include "runtime/base/file.h"

#include "runtime/base/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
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

static int write_all(int descriptor, const char *bytes, size_t size)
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

/* Passing the limit on a file's size also sends this thread a signal that would end the process. */
int file_write_all(int descriptor, const char *bytes, size_t size)
{
    sigset_t too_large, old;
    sigemptyset(&too_large);
    sigaddset(&too_large, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &too_large, &old);
    int error = write_all(descriptor, bytes, size);
    if (error == EFBIG)
        sigtimedwait(&too_large, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return error;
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

static void folder_of(const char path[PATH_MAX], char folder[PATH_MAX])
{
    memcpy(folder, path, strlen(path) + 1);
    if (set_file_name(folder, ".") != 0)
        folder[0] = '\0';
}

int file_locate(const char *path, char target[PATH_MAX])
{
    char followed[PATH_MAX] = "", folder[PATH_MAX];
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    int error = exists || (errno == ENOENT && *path) ? set_file_name(followed, path) : errno;
    if (exists && S_ISDIR(facts.st_mode))
        error = EISDIR;
    /* The link that /dev/stdout leads to does not hold a path. */
    if (!error && (!exists || S_ISREG(facts.st_mode)))
        error = follow_links(followed);
    if (error)
        return error;

    folder_of(followed, folder);
    char real[PATH_MAX];
    if (!realpath(folder, real))
        return errno;
    const char *slash = strrchr(followed, '/');
    int length = snprintf(target, PATH_MAX, "%s/%s", real, slash ? slash + 1 : followed);
    return length < PATH_MAX ? 0 : ENAMETOOLONG;
}

/* ---- Staging ------------------------------------------------------------------------------ */

typedef struct {
    char text[32];
} proc_path;

static proc_path path_of_descriptor(int descriptor)
{
    proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

/* A file with no name vanishes with the process. It needs /proc to be given one later. */
static bool create_unnamed(staged_file *file, mode_t mode)
{
    char folder[PATH_MAX];
    folder_of(file->target, folder);
    int descriptor = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    if (descriptor < 0)
        return false;
    if (access(path_of_descriptor(descriptor).text, F_OK) != 0 || flock(descriptor, LOCK_EX) != 0) {
        close(descriptor);
        return false;
    }
    file->descriptor = descriptor;
    file->state = STAGED_UNNAMED;
    return true;
}

static int create_named(staged_file *file, mode_t mode)
{
    static atomic_word serial;
    for (;;) {
        char name[64];
        snprintf(name, sizeof name, ".weir-%d-%u.tmp", getpid(), (unsigned)sync_add(&serial, 1));
        int error = set_file_name(file->temporary, name);
        if (error)
            return error;
        file->descriptor = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (file->descriptor >= 0) {
            file->state = STAGED_NAMED;
            return 0;
        }
        if (errno != EEXIST)
            return errno;
    }
}

static int create_beside(staged_file *file, const char *path, const struct stat *old)
{
    int error = set_file_name(file->target, path);
    if (!error)
        error = follow_links(file->target);
    memcpy(file->temporary, file->target, PATH_MAX);
    mode_t mode = old ? 0600 : 0666;
    if (!error && !create_unnamed(file, mode))
        error = create_named(file, mode);
    if (error || !old)
        return error;

    /* Either may be refused, by a file system without owners or for a file of another user. */
    if (fchown(file->descriptor, old->st_uid, old->st_gid) != 0)
        (void)!fchown(file->descriptor, (uid_t)-1, old->st_gid);
    fchmod(file->descriptor, old->st_mode & 0777);
    return 0;
}

int staged_open(staged_file *file, const char *path)
{
    *file = (staged_file){.descriptor = -1, .state = STAGED_IN_PLACE};
    struct stat old;
    if (stat(path, &old) != 0)
        return errno == ENOENT ? create_beside(file, path, NULL) : errno;
    if (!S_ISREG(old.st_mode)) {
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
        return file->descriptor < 0 ? errno : 0;
    }
    if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0)
        return errno; /* Renaming would get round the file's own protection. */
    return create_beside(file, path, &old);
}

static int flush(int descriptor)
{
    return fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
}

int staged_flush(const staged_file *file)
{
    return file->state == STAGED_IN_PLACE ? 0 : flush(file->descriptor);
}

/* A writer holds its file's lock, so one that is free belongs to a process that was killed. */
static bool remove_if_abandoned(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return false;
    struct stat held, named;
    bool is_removed = flock(descriptor, LOCK_EX | LOCK_NB) == 0 && fstat(descriptor, &held) == 0 &&
                      lstat(path, &named) == 0 && held.st_ino == named.st_ino && unlink(path) == 0;
    close(descriptor);
    return is_removed;
}

/* Only a file with a name can replace another. The names are few, so that what a kill between the
 * two steps leaves is met and removed by the folder's next writer. */
static int give_name(staged_file *file)
{
    proc_path source = path_of_descriptor(file->descriptor);
    for (unsigned number = 0;; number += !remove_if_abandoned(file->temporary)) {
        char name[64];
        snprintf(name, sizeof name, ".weir-%u.tmp", number);
        int error = set_file_name(file->temporary, name);
        if (error)
            return error;
        if (linkat(AT_FDCWD, source.text, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0) {
            file->state = STAGED_NAMED;
            return 0;
        }
        if (errno != EEXIST)
            return errno;
    }
}

/* A folder that may be written but not read cannot be flushed. */
static int flush_folder(const char path[PATH_MAX])
{
    char folder[PATH_MAX];
    folder_of(path, folder);
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    int error = flush(descriptor);
    close(descriptor);
    return error;
}

int staged_commit(staged_file *file)
{
    if (file->state == STAGED_IN_PLACE)
        return 0;
    int error = file->state == STAGED_UNNAMED ? give_name(file) : 0;
    if (error)
        return error;
    if (rename(file->temporary, file->target) != 0)
        return errno;
    file->state = STAGED_IN_PLACE;
    return flush_folder(file->target);
}

void staged_close(staged_file *file)
{
    if (file->state == STAGED_NAMED)
        unlink(file->temporary);
    if (file->descriptor >= 0) {
        flock(file->descriptor, LOCK_UN); /* which the child of a fork would otherwise keep */
        close(file->descriptor);
    }
}

/* Stages on the way down, and commits on the way back up. */
weir_status files_replace(const file_contents *files, size_t count)
{
    staged_file staged;
    int error = staged_open(&staged, files->path);
    for (size_t i = 0; i < COUNT_OF(files->parts) && !error; i++)
        error = file_write_all(staged.descriptor, files->parts[i].bytes, files->parts[i].size);
    if (!error)
        error = staged_flush(&staged);
    weir_status status = !error && count > 1 ? files_replace(files + 1, count - 1) : NULL;
    if (!error && !status)
        error = staged_commit(&staged);
    staged_close(&staged);
    return error ? status_from_errno(error, "cannot write %s", files->path) : status;
}

weir_status file_replace(const char *path, const void *bytes, size_t size)
{
    return files_replace(&(file_contents){path, {{bytes, size}}}, 1);
}
