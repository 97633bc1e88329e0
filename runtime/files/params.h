/* Reads MXNet's `.params` and `.nd` files, of every version. */
#ifndef WEIR_RUNTIME_FILES_PARAMS_H
#define WEIR_RUNTIME_FILES_PARAMS_H

#include "runtime/files/arrays.h"

#define PARAMS_LIST_MAGIC UINT64_C(0x112)
#define PARAMS_V1_MAGIC UINT32_C(0xF993FAC8)
#define PARAMS_V2_MAGIC UINT32_C(0xF993FAC9)
#define PARAMS_V3_MAGIC UINT32_C(0xF993FACA)

/* The most bytes that a file's sparse arrays may take when they are made dense. */
#define PARAMS_MAX_EXPANDED (UINT64_C(4) << 30)

bool params_has_magic(const void *bytes, size_t size);

/* Lists the arrays in the file's order, with the names as stored. They point into `bytes` and into
 * `a`, so call this under arena_guard. An array saved before it had a shape becomes f32[0]. Errors
 * give the byte offset, and leave the path to the caller. */
weir_status params_read(arena *a, const void *bytes, size_t size, array_list *out_arrays);

/* The type that MXNet gives this number; 0 if there is none. */
weir_dtype params_dtype(int64_t flag);

/* Skips the "arg:" or "aux:" that checkpoints put before a variable's name. */
const char *params_variable_name(const char *stored_name);

#endif
