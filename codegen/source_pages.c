/* Drops the pages of whole files now and then, which is simpler than tracking each weight's, and
 * interrupts the other cores less. */
#include "codegen/source_pages.h"

#include <sys/mman.h>

enum { LEAST_ALLOWANCE = 4 << 20, DROPS_PER_PASS = 16 };

source_pages source_pages_of(const ir_graph *source)
{
    int64_t total = 0;
    for (size_t i = 0; i < source->files.count; i++)
        total += (int64_t)source->files.items[i].size;
    return (source_pages){source, (uint64_t)max_i64(total / DROPS_PER_PASS, LEAST_ALLOWANCE), {0}};
}

void source_pages_drop(const ir_graph *source)
{
    for (size_t i = 0; i < source->files.count; i++)
        madvise(source->files.items[i].bytes, source->files.items[i].size, MADV_DONTNEED);
}

void source_pages_note_read(source_pages *pages, size_t bytes)
{
    uint64_t total = sync_add(&pages->bytes_read, (int64_t)bytes);
    if (total / pages->allowance != (total - bytes) / pages->allowance)
        source_pages_drop(pages->source);
}
