/* The bytes of a model, kept so that it can be imported again whatever becomes of its file. */
#ifndef WEIR_TOOLS_MODEL_SOURCE_H
#define WEIR_TOOLS_MODEL_SOURCE_H

#include "runtime/base/arena.h"
#include "runtime/base/file.h"

#include <sys/stat.h>
#include <weir/import.h>

typedef struct model_source {
    const char *path; /* NULL for a model in memory */
    mapping contents;
    bool is_mapped; /* then writing over the file changes the contents */
    struct stat file;
} model_source;

/* Each result lasts as long as the arena. */
weir_status model_source_open(arena *a, const char *path, model_source *out_source);

/* A path that a change of the working folder leaves good. NULL stays NULL. */
const char *absolute_path(arena *a, const char *path);

/* Fails if the contents are no longer those that were opened. */
weir_status model_source_check(const model_source *source);

/* weir_import_with. The graph must not outlive the source. Needs no guard. */
weir_status model_source_import(const model_source *source, const weir_import_options *options,
                                weir_graph **out_graph, weir_interface **out_interface);

#endif
