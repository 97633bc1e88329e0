/* Aligned memory that grows on demand and is kept from run to run. */
#ifndef WEIR_RUNTIME_BLOCK_H
#define WEIR_RUNTIME_BLOCK_H

#include "runtime/base/status.h"
#include "runtime/base/sync.h"

/* Zeroed means empty. */
typedef struct block {
    char *bytes; /* aligned to FORMAT_ALIGNMENT, and not NULL once resized, even to 0 */
    size_t size, capacity;
    size_t peak;         /* the largest size since the last trim */
    atomic_pointer loan; /* once it has been lent: the block_loan that owns its memory */
    int gpu;             /* the device that has the memory, or 0 for the host */
} block;

/* A share in memory that outlives its block's use of it. */
typedef struct block_loan block_loan;

/* Zeroed and aligned to a cache line; NULL without memory. Free it with free. */
void *allocate_lines(size_t size);

/* The slow path of block_resize. */
weir_status block_grow(block *b, size_t size, size_t kept);

/* Sets the size, and keeps the first `kept` bytes. After a failure the block is still valid. */
static inline weir_status block_resize(block *b, size_t size, size_t kept)
{
    if (size > b->capacity || !b->bytes || b->loan.value)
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

/* Keeps the memory, and its contents, until block_loan_end: a block that is resized meanwhile takes
 * new memory. Threads that only read the block may call it at once. NULL without memory. */
block_loan *block_lend(block *b);
void block_loan_end(void *loan);

#endif
