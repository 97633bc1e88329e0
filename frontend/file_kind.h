/* Opens a model's files, and recognises the files that people mistake for models. */
#ifndef WEIR_FRONTEND_FILE_KIND_H
#define WEIR_FRONTEND_FILE_KIND_H

#include "ir/graph.h"

/* Maps a file until the graph is freed. */
weir_status file_map_into(ir_graph *g, const char *path, const mapping **out_file);

/* Words to follow "the file is", or NULL if it is of no kind that is known not to be a model. */
const char *file_foreign_kind(const void *bytes, size_t size);

/* The same for a Git LFS pointer alone. */
const char *file_pointer_kind(const void *bytes, size_t size);

#endif
