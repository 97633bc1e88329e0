/* Reads files by mapping them, and replaces them atomically. */
#ifndef WEIR_RUNTIME_BASE_FILE_H
#define WEIR_RUNTIME_BASE_FILE_H

#include "runtime/base/status.h"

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

/* Returns 0 or an errno value. */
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

#endif
