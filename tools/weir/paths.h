/* Questions about files and folders. */
#ifndef WEIR_TOOLS_WEIR_PATHS_H
#define WEIR_TOOLS_WEIR_PATHS_H

#include "runtime/base/file.h"
#include "tools/weir/arguments.h"

const char *path_join(arena *a, const char *folder, const char *name);
const char *path_folder(arena *a, const char *path);
const char *path_name(const char *path); /* what follows the last slash */

/* A dangling link exists, so that it is reported rather than passed over. */
bool path_exists(const char *path);
bool path_is_folder(const char *path);
bool path_is_regular(const char *path);

/* The names in a folder, less hidden ones, with numbers in numeric order. */
weir_status list_folder(arena *a, const char *folder, text_list *out_names);

/* The mapping lasts as long as the arena. */
weir_status map_file(arena *a, const char *path, mapping *out_mapping);

/* Finds out before any long work whether `path` can be written, and is not the model. */
weir_status check_destination(arena *a, const char *path, const char *model_path);

#endif
