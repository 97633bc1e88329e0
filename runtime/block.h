/* Aligned memory that grows on demand and is kept from run to run. */
#ifndef WEIR_RUNTIME_BLOCK_H
#define WEIR_RUNTIME_BLOCK_H

#include "runtime/base/status.h"

/* Zeroed means empty. */
typedef struct block {
    char *bytes; /* aligned to FORMAT_ALIGNMENT, and not NULL once resized, even to 0 */
    size_t size, capacity;
    size_t peak; /* the largest size since the last trim */
} block;

/* Zeroed and aligned to a cache line; NULL without memory. Free it with free. */
void *allocate_lines(size_t size);

/* The slow path of block_resize. */
weir_status block_grow(block *b, size_t size, size_t kept);

/* Sets the size, and keeps the first `kept` bytes. After a failure the block is still valid. */
static inline weir_status block_resize(block *b, size_t size, size_t kept)
{
    if (size > b->capacity || !b->bytes)
        TRY(block_grow(b, size, kept));
    b->size = size;
    if (size > b->peak)
        b->peak = size;
    return NULL;
}

/* Whether `capacity` is far more than `size` bytes need. */
bool block_is_wasteful(size_t capacity, size_t size);

/* Frees the block if it has been far too large ever since the last trim. */
void block_trim(block *b);

void block_free(block *b);

#endif
