/* Takes small blocks from malloc and large ones from the kernel. */
#include "runtime/block.h"

#include "runtime/base/file.h"
#include "runtime/base/sync.h"
#include "runtime/cuda/hooks.h"
#include "runtime/format.h"

#include <stdlib.h>
#include <string.h>

enum { MAPPED_BYTES = 1 << 20 };

struct block_loan {
    atomic_word references; /* one of which is the block's, until it lets go */
    block memory;
};

void *allocate_lines(size_t size)
{
    size = align_up(size ? size : 1, CACHE_LINE);
    void *bytes = aligned_alloc(CACHE_LINE, size);
    return bytes ? memset(bytes, 0, size) : NULL;
}

static weir_status allocate(size_t capacity, block *out_block)
{
    mapping m = {.size = align_up(capacity ? capacity : 1, FORMAT_ALIGNMENT)};
    if (m.size >= MAPPED_BYTES)
        TRY(mapping_allocate(m.size, &m));
    else
        m.bytes = aligned_alloc(FORMAT_ALIGNMENT, m.size);
    *out_block = (block){.bytes = m.bytes, .capacity = m.size};
    return m.bytes ? NULL : status_out_of_memory();
}

weir_status block_grow(block *b, size_t size, size_t kept)
{
    const block_loan *loan = b->loan.value;
    if (loan && size <= b->capacity && sync_load_acquire(&loan->references) == 1)
        return NULL;
    /* Growing by at least half makes a rising series of sizes cost linear time. */
    size_t roomy = size > b->capacity ? b->capacity + b->capacity / 2 : kept;
    if (kept == 0)
        block_free(b);
    block grown;
    TRY(allocate(size > roomy ? size : roomy, &grown));
    if (kept)
        memcpy(grown.bytes, b->bytes, kept);
    block_free(b);
    *b = grown;
    return NULL;
}

bool block_is_wasteful(size_t capacity, size_t size)
{
    return capacity >= MAPPED_BYTES && capacity / 4 > size;
}

void block_trim(block *b)
{
    if (block_is_wasteful(b->capacity, b->peak))
        block_free(b);
    b->peak = 0;
}

void block_free(block *b)
{
    if (b->gpu)
        cuda_free(b->gpu, b->bytes);
    else if (b->loan.value)
        block_loan_end(b->loan.value);
    else if (b->capacity >= MAPPED_BYTES)
        mapping_close(&(mapping){b->bytes, b->capacity});
    else
        free(b->bytes);
    *b = (block){0};
}

block_loan *block_lend(block *b)
{
    if (!sync_load_pointer(&b->loan)) {
        block_loan *first = malloc(sizeof *first);
        if (!first)
            return NULL;
        *first = (block_loan){{1}, {.bytes = b->bytes, .capacity = b->capacity}};
        if (!sync_replace_pointer(&b->loan, NULL, first))
            free(first);
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see the replacement store `first`. */
    block_loan *loan = sync_load_pointer_acquire(&b->loan);
    sync_add(&loan->references, 1);
    return loan;
}

void block_loan_end(void *loan)
{
    block_loan *ended = loan;
    if (!sync_count_down(&ended->references))
        return;
    block_free(&ended->memory);
    free(ended);
}
