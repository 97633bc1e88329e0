/* Wraps an executable in the files that linkers and loaders read.
 *
 * They hold no code, and two symbols, which the generated header declares:
 *
 *     const void *const NAME_executable;
 *     const size_t NAME_executable_size;
 *
 * The bytes themselves have no symbol. If they had, a program that named it in a shared object
 * would get a copy relocation, and with it a private copy of every weight.
 *
 * Each function gives the start of a file, which the executable then follows. */
#ifndef WEIR_CODEGEN_EMBED_ELF_H
#define WEIR_CODEGEN_EMBED_ELF_H

#include "runtime/base/buffer.h"
#include "runtime/format.h"

typedef struct embedding {
    const char *name;      /* the prefix of the symbols */
    const char *file_name; /* without folders */
    format_arch arch;
    size_t size; /* of the executable; even, as an archive needs */
} embedding;

#define EMBED_BYTES_SUFFIX "_executable"
#define EMBED_SIZE_SUFFIX "_executable_size"

buffer elf_object_start(arena *a, const embedding *e);
buffer elf_archive_start(arena *a, const embedding *e);
buffer elf_shared_object_start(arena *a, const embedding *e);

#endif
