/* Keeps a model's files out of the process's resident memory while their weights are read. */
#ifndef WEIR_CODEGEN_SOURCE_PAGES_H
#define WEIR_CODEGEN_SOURCE_PAGES_H

#include "ir/graph.h"
#include "runtime/base/sync.h"

typedef struct source_pages {
    const ir_graph *source;
    uint64_t allowance; /* how much may be read between drops */
    atomic_word bytes_read;
} source_pages;

source_pages source_pages_of(const ir_graph *source);

/* Unmaps the pages, which stay in the kernel's cache and come back when they are next read. */
void source_pages_drop(const ir_graph *source);

/* Drops them whenever the allowance has been used up. Threads may call it at once. */
void source_pages_note_read(source_pages *pages, size_t bytes);

#endif
