/* Reads the safetensors format: the size of a JSON header, the header, then the elements. */
#ifndef WEIR_RUNTIME_FILES_SAFETENSORS_H
#define WEIR_RUNTIME_FILES_SAFETENSORS_H

#include "runtime/files/arrays.h"

enum { SAFETENSORS_SIZE_BYTES = 8, SAFETENSORS_MAX_HEADER = 100000000 }; /* the format's limit */
#define SAFETENSORS_METADATA "__metadata__"

/* Keys and values in turn. */
typedef VEC(const char *) metadata_list;

/* NULL if the format has no such type, or packs it. */
const char *safetensors_type_name(weir_dtype dtype);

bool safetensors_matches(const void *bytes, size_t size);

/* Lists the arrays of bytes that match, in the header's order. They point into `bytes` and into
 * `a`, so call this under arena_guard. Errors leave the path to the caller. */
weir_status safetensors_list(arena *a, const void *bytes, size_t size, array_list *out_arrays,
                             metadata_list *out_metadata);

#endif
