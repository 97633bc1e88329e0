/* Recognises files by their first bytes. */
#include "frontend/file_kind.h"

#include "runtime/files/params.h"
#include "runtime/format.h"
#include "runtime/releases.h"

#include <string.h>

weir_status file_map_into(ir_graph *g, const char *path, const mapping **out_file)
{
    mapping *file = ARENA_NEW(g->shared, mapping);
    bool is_mapped = false;
    TRY(mapping_open_file(path, file, &is_mapped));
    arena_defer(g->shared, close_mapping, file);
    if (is_mapped)
        VEC_PUSH(g->arena, &g->files, *file);
    *out_file = file;
    return NULL;
}

static bool holds_at(const void *bytes, size_t size, size_t offset, const char *magic)
{
    size_t length = strlen(magic);
    return size >= offset + length && memcmp((const char *)bytes + offset, magic, length) == 0;
}

const char *file_pointer_kind(const void *bytes, size_t size)
{
    return holds_at(bytes, size, 0, "version https://git-lfs")
               ? "a Git LFS pointer; fetch what it points to with `git lfs pull`"
               : NULL;
}

/* The length of a JSON header, then the header. */
static bool is_safetensors(const void *bytes, size_t size)
{
    uint64_t header_size;
    if (!holds_at(bytes, size, sizeof header_size, "{"))
        return false;
    memcpy(&header_size, bytes, sizeof header_size);
    return header_size <= UINT32_MAX;
}

const char *file_foreign_kind(const void *bytes, size_t size)
{
    static const struct {
        size_t offset;
        const char *magic, *kind;
    } kinds[] = {
        {0, FORMAT_MAGIC, "an already compiled .weir program"},
        {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or NumPy's .npz"},
        {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint"},
        {0, "\x80\x04\x95", "a Python pickle, such as a PyTorch checkpoint"},
        {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
        {0, "\x93NUMPY", "a NumPy array"},
        {0, "\x89HDF", "HDF5, such as a Keras model"},
        {0, "\x89PNG", "a PNG image"},
        {0, "\xff\xd8\xff", "a JPEG image"},
        {0, "\177ELF", "an executable or library"},
        {0, "GGUF", "a GGUF model"},
        {4, "TFL3", "a TensorFlow Lite model"},
        {4, "ORTM", "a model in ONNX Runtime's own format"},
        {0, "<", "HTML or XML, perhaps a web page saved in place of a download"},
        {0, "\n<", "HTML or XML, perhaps a web page saved in place of a download"},
        {0, "{", "JSON"},
    };
    if (size == 0)
        return "empty";
    if (params_has_magic(bytes, size))
        return "MXNet's parameters; name the -symbol.json that goes with them";
    if (is_safetensors(bytes, size))
        return "safetensors, which holds weights but no graph";
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (holds_at(bytes, size, kinds[i].offset, kinds[i].magic))
            return kinds[i].kind;
    return file_pointer_kind(bytes, size);
}
