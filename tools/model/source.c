/* Copies a small file, and maps a large one and watches that it is not written over. */
#include "tools/model/source.h"

#include "frontend/job.h"
#include "runtime/releases.h"

#include <limits.h>
#include <unistd.h>

enum { LARGEST_COPY = 1 << 20 };

weir_status model_source_open(arena *a, const char *path, model_source *out_source)
{
    model_source *s = out_source;
    *s = (model_source){.path = arena_printf(a, "%s", path)};
    if (stat(path, &s->file) == 0 && S_ISDIR(s->file.st_mode))
        return NULL; /* The importer says what is wrong. */

    arena *opening = arena_new(a);
    mapping *file = ARENA_NEW(opening, mapping);
    TRY(mapping_open_file(path, file, &s->is_mapped));
    arena_defer(opening, close_mapping, file);
    s->contents = *file;
    if (file->size <= LARGEST_COPY) {
        s->contents.bytes = arena_copy(a, file->bytes, file->size, 1);
        s->is_mapped = false;
        arena_free(opening);
    }
    return NULL;
}

const char *absolute_path(arena *a, const char *path)
{
    char folder[PATH_MAX];
    if (!path || path[0] == '/' || !getcwd(folder, sizeof folder))
        return path;
    return arena_printf(a, "%s/%s", folder, path);
}

static bool was_written_over(const model_source *s)
{
    struct stat now;
    return s->is_mapped && stat(s->path, &now) == 0 && now.st_dev == s->file.st_dev &&
           now.st_ino == s->file.st_ino &&
           (now.st_size != s->file.st_size || now.st_mtim.tv_sec != s->file.st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != s->file.st_mtim.tv_nsec);
}

weir_status model_source_check(const model_source *source)
{
    if (!was_written_over(source))
        return NULL;
    return status_new(WEIR_BAD_FILE, "%s has been written over since it was opened", source->path);
}

typedef struct mapped_graph {
    ir_graph *graph;
    mapping file;
} mapped_graph;

/* Lets the compiler drop the file's pages as it reads them. */
static weir_status list_file(void *context)
{
    const mapped_graph *m = context;
    VEC_PUSH(m->graph->arena, &m->graph->files, m->file);
    return NULL;
}

weir_status model_source_import(const model_source *source, const weir_import_options *options,
                                weir_graph **out_graph, weir_interface **out_interface)
{
    *out_graph = NULL;
    *out_interface = NULL;
    import_job job = {.path = source->path,
                      .bytes = source->contents.bytes,
                      .size = source->contents.size,
                      .options = options};
    TRY(import_model(job, out_graph, out_interface));
    if (source->is_mapped) /* Failing only costs memory. */
        weir_status_free(arena_guard(list_file, &(mapped_graph){*out_graph, source->contents}));
    return NULL;
}
