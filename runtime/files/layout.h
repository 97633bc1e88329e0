/* Lays out a file of dense, named arrays as pieces, so that it can be written with no copy of them.
 * Call these under arena_guard. */
#ifndef WEIR_RUNTIME_FILES_LAYOUT_H
#define WEIR_RUNTIME_FILES_LAYOUT_H

#include "runtime/files/safetensors.h"

typedef struct file_piece {
    const void *bytes;
    size_t size;
} file_piece;

typedef VEC(file_piece) piece_list;

/* The names and metadata are UTF-8. */
weir_status layout_safetensors(arena *a, const array_list *arrays, const metadata_list *metadata,
                               piece_list *pieces);

weir_status layout_params(arena *a, const array_list *arrays, piece_list *pieces);

#endif
