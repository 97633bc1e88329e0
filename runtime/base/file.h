/* Reads files by mapping them, and replaces them atomically. */
#ifndef WEIR_RUNTIME_BASE_FILE_H
#define WEIR_RUNTIME_BASE_FILE_H

#include "runtime/base/status.h"

#include <linux/limits.h>

/* Bytes that came from mmap, and so start on a page. */
typedef struct mapping {
    void *bytes; /* NULL when empty */
    size_t size;
} mapping;

/* Read-only. A pipe or device is read into memory instead. Errors name the path. */
weir_status mapping_open(const char *path, mapping *out_mapping);

/* The same, and says whether the bytes are the file's own pages, which the kernel can read again.
 */
weir_status mapping_open_file(const char *path, mapping *out_mapping, bool *out_is_mapped);

/* Zeroed and writable; a large one asks for huge pages. */
weir_status mapping_allocate(size_t size, mapping *out_mapping);

/* Of what mapping_allocate made. Growing may move it. Says whether it worked. */
bool mapping_resize(mapping *m, size_t size);

void mapping_close(mapping *m);

/* Returns 0 or an errno value, and never raises SIGXFSZ. */
int file_write_all(int descriptor, const char *bytes, size_t size);

/* Writes a temporary file beside `path` and renames it, so a failure leaves no partial file and
 * an existing one whole. A symbolic link is followed, an existing file keeps its permissions, and
 * a pipe or device is written in place. */
weir_status file_replace(const char *path, const void *bytes, size_t size);

/* A file's path, and its bytes as parts that follow one another. Unused parts are zero. */
typedef struct file_contents {
    const char *path;
    struct {
        const void *bytes;
        size_t size;
    } parts[2];
} file_contents;

/* Like file_replace, for a few files: none is renamed into place until all are written. */
weir_status files_replace(const file_contents *files, size_t count);

/* ---- The steps of file_replace. Each returns 0 or an errno value. -------------------------- */

/* The one absolute name of what writing to `path` would replace. Its folder must exist. */
int file_locate(const char *path, char target[PATH_MAX]);

/* A file on its way to replacing another. */
typedef struct staged_file {
    int descriptor; /* to write to */
    enum { STAGED_UNNAMED, STAGED_NAMED, STAGED_IN_PLACE } state;
    char target[PATH_MAX], temporary[PATH_MAX];
} staged_file;

/* Call staged_close afterwards, even if this fails. */
int staged_open(staged_file *file, const char *path);
int staged_flush(const staged_file *file);
int staged_commit(staged_file *file);

/* Discards the file unless it was committed. */
void staged_close(staged_file *file);

#endif
