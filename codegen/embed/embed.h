/* Saves an executable as the kind of file that a path's extension names. */
#ifndef WEIR_CODEGEN_EMBED_EMBED_H
#define WEIR_CODEGEN_EMBED_EMBED_H

#include "runtime/base/status.h"

/* Whether `path` names a .o, .a or .so, which comes with a header. */
bool embed_is_linkable(const char *path);

/* Finds what would stop embed_save whatever the executable, so that no compile is wasted. */
weir_status embed_check_destination(const char *path);

/* Refuses a damaged executable. Any path but a linkable one gets the bytes as they are. `name` has
 * passed header_check_name, or is NULL for the stem of `path`. It needs no guard. */
weir_status embed_save(const void *bytes, size_t size, const char *path, const char *name);

#endif
