/* Checks an executable, and writes it alone or as a linkable file with its header. */
#include "codegen/embed/embed.h"

#include "codegen/embed/elf.h"
#include "codegen/embed/header.h"
#include "runtime/base/file.h"
#include "runtime/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Code reaches its data with 32-bit offsets, and not every linker keeps a big section from coming
 * between the two. This leaves 148 MB for the rest of the program. */
#define MAX_STATIC_BYTES ((size_t)2000 * 1000 * 1000)

typedef struct file_kind {
    const char *extension;
    buffer (*start)(arena *a, const embedding *e);
    size_t max_bytes;
} file_kind;

static const file_kind kinds[] = {
    {".o", elf_object_start, MAX_STATIC_BYTES},
    {".a", elf_archive_start, MAX_STATIC_BYTES},
    {".so", elf_shared_object_start, SIZE_MAX},
};

static const file_kind *kind_of(const char *path)
{
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < COUNT_OF(kinds); i++)
        if (strcmp(extension, kinds[i].extension) == 0)
            return &kinds[i];
    return NULL;
}

bool embed_is_linkable(const char *path)
{
    return kind_of(path);
}

/* ---- The header's place ------------------------------------------------------------------- */

static int length_before_extension(const char *path)
{
    return (int)(strrchr(path, '.') - path);
}

static weir_status find_header(const char *path, char out_header[PATH_MAX])
{
    if (strlen(path) >= PATH_MAX)
        return status_from_errno(ENAMETOOLONG, "cannot write %s", path);
    snprintf(out_header, PATH_MAX, "%.*s.h", length_before_extension(path), path);

    int descriptor = open(out_header, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (descriptor < 0)
        return errno == ENOENT ? NULL : status_from_errno(errno, "cannot replace %s", out_header);
    char start[sizeof HEADER_MARK] = "";
    (void)!pread(descriptor, start, sizeof start - 1, 0);
    close(descriptor);
    if (strcmp(start, HEADER_MARK) == 0)
        return NULL;
    return status_new(WEIR_INVALID_ARGUMENT,
                      "the header for %s would replace %s, which Weir did not generate; "
                      "move it, or choose another output",
                      path, out_header);
}

weir_status embed_check_destination(const char *path)
{
    char header[PATH_MAX];
    return kind_of(path) ? find_header(path, header) : NULL;
}

/* ---- Saving ------------------------------------------------------------------------------- */

typedef struct request {
    arena *arena;
    const void *bytes;
    size_t size;
    const char *path, *name;
} request;

/* Checks every variant, whatever this machine is, and gives the first. */
static weir_status open_variants(const request *r, executable *out_first)
{
    TRY(executable_open_variant(r->bytes, r->size, 0, out_first));
    const format_header *header = r->bytes;
    executable other;
    for (size_t i = 1; i < header->variant_count; i++)
        TRY(executable_open_variant(r->bytes, r->size, i, &other));
    return NULL;
}

/* That of the CPU targets, which follow a GPU's. With none, it is this machine's. */
static weir_status find_architecture(const request *r, const format_variant *variants,
                                     format_arch *out_arch)
{
    const format_header *header = r->bytes;
    uint32_t arch = variants[header->variant_count - 1].arch;
    arch = arch == FORMAT_ARCH_CUDA ? host_arch() : arch;
    *out_arch = (format_arch)arch;
    for (size_t i = 0; i < header->variant_count; i++)
        if (variants[i].arch != arch && variants[i].arch != FORMAT_ARCH_CUDA)
            return status_new(WEIR_INVALID_ARGUMENT,
                              "%s can be for only one architecture, but the targets are of "
                              "several; write one file for each, or a .weir file for all",
                              r->path);
    if (arch != FORMAT_ARCH_X86_64 && arch != FORMAT_ARCH_AARCH64)
        return status_new(WEIR_UNSUPPORTED, "Weir %s cannot write %s for architecture %u",
                          weir_version(), r->path, arch);
    return NULL;
}

static weir_status save_linkable(const request *r, const file_kind *kind, const executable *e)
{
    arena *a = r->arena;
    char header_path[PATH_MAX];
    TRY(find_header(r->path, header_path));
    format_arch arch;
    TRY(find_architecture(r, e->variant, &arch));

    const char *slash = strrchr(r->path, '/');
    const char *file_name = slash ? slash + 1 : r->path;
    const char *stem = arena_printf(a, "%.*s", length_before_extension(file_name), file_name);
    const char *name = r->name ? r->name : header_name_from(a, stem);
    buffer start = kind->start(a, &(embedding){name, file_name, arch, r->size});
    buffer header = header_write(a, name, e);
    const file_contents files[] = {
        {header_path, {{header.bytes, header.size}}},
        {r->path, {{start.bytes, start.size}, {r->bytes, r->size}}},
    };
    return files_replace(files, COUNT_OF(files));
}

static weir_status save(void *context)
{
    const request *r = context;
    const file_kind *kind = kind_of(r->path);
    if (kind && r->size > kind->max_bytes)
        return status_new(WEIR_UNSUPPORTED,
                          "the model has %zu bytes, but linkers cannot be relied on for more than "
                          "%zu in a %s file; write a .so or .weir file, which have no limit",
                          r->size, kind->max_bytes, kind->extension);
    executable e;
    TRY(open_variants(r, &e));
    return kind ? save_linkable(r, kind, &e) : file_replace(r->path, r->bytes, r->size);
}

weir_status embed_save(const void *bytes, size_t size, const char *path, const char *name)
{
    request r = {arena_new_root(), bytes, size, path, name};
    weir_status status = r.arena ? arena_guard(save, &r) : status_out_of_memory();
    arena_free(r.arena);
    return status;
}
