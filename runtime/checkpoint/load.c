/* Reads a checkpoint's tensors. They are copied out of the file, since a mapping would change or
 * fault when another program wrote over it, and would keep a replaced file on the disk. */
#include "runtime/checkpoint/load.h"

#include "runtime/base/file.h"
#include "runtime/base/quote.h"
#include "runtime/files/params.h"
#include "runtime/files/safetensors.h"
#include "runtime/releases.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const void *bytes;
    size_t size;
    bool is_mapped;
    arena *arena;
    weir_checkpoint *checkpoint;
} loading;

bool checkpoint_has_magic(const void *bytes, size_t size)
{
    return safetensors_matches(bytes, size) || params_has_magic(bytes, size);
}

static weir_status list_arrays(const loading *l, array_list *arrays, metadata_list *metadata)
{
    static const char lfs_pointer[] = "version https://git-lfs.";
    if (safetensors_matches(l->bytes, l->size))
        return safetensors_list(l->arena, l->bytes, l->size, arrays, metadata);
    if (params_has_magic(l->bytes, l->size))
        return params_read(l->arena, l->bytes, l->size, arrays);
    if (l->size == 0)
        return status_new(WEIR_BAD_FILE, "the file is empty");
    if (l->size >= sizeof lfs_pointer && !memcmp(l->bytes, lfs_pointer, sizeof lfs_pointer - 1))
        return status_new(WEIR_BAD_FILE,
                          "this is a Git LFS pointer, not the data; fetch it with 'git lfs pull'");
    return status_new(WEIR_BAD_FILE, "not a checkpoint: Weir reads safetensors and MXNet .params");
}

/* Gives back the file's pages as it goes, so that the process never holds the data twice. */
static void copy_from_file(const named_array *array, char *to)
{
    enum { STRIDE = 16 << 20 };
    const char *from = array->data;
    for (size_t done = 0, size; done < array->byte_count; done += size) {
        size = array->byte_count - done < STRIDE ? array->byte_count - done : STRIDE;
        memcpy(to + done, from + done, size);
        size_t head = (uintptr_t)(from + done) % (size_t)getpagesize();
        if (size >= (size_t)getpagesize())
            madvise((char *)from + done - head, head + size, MADV_DONTNEED);
    }
}

static weir_status read_tensor(const loading *l, const named_array *array, weir_tensor **out_tensor)
{
    TRY(weir_tensor_create(array->dtype, array->rank, array->dims, out_tensor));
    arena_defer(l->arena, release_tensor, *out_tensor);
    char *data = weir_tensor_data(*out_tensor);
    if (l->is_mapped && !array->sparse)
        copy_from_file(array, data);
    else
        array_copy_dense(array, data);
    for (size_t i = 0; array->dtype == WEIR_BOOL && i < array->byte_count; i++)
        data[i] = (char)(data[i] != 0);
    return NULL;
}

static weir_status read_checkpoint(void *context)
{
    loading *l = context;
    arena *a = l->arena;
    array_list arrays = {0};
    metadata_list metadata = {0};
    TRY(list_arrays(l, &arrays, &metadata));
    VEC_PUSH(a, &metadata, NULL);

    weir_checkpoint *c = l->checkpoint = ARENA_NEW(a, weir_checkpoint);
    *c = (weir_checkpoint){.arena = a, .count = arrays.count, .metadata = metadata.items};
    c->entries = ARENA_ARRAY(a, checkpoint_entry, arrays.count);
    for (size_t i = 0; i < arrays.count; i++) {
        checkpoint_entry *e = &c->entries[i];
        e->name = arrays.items[i].name ? arrays.items[i].name : arena_printf(a, "%zu", i);
        if (map_get(&c->by_name, e->name, strlen(e->name)))
            return status_new(WEIR_BAD_FILE, "two arrays are named %s", quote_name(a, e->name));
        map_put(a, &c->by_name, e->name, strlen(e->name), e);
        weir_status status = read_tensor(l, &arrays.items[i], &e->tensor);
        if (status)
            return status_context(status, "in array %s", quote_name(a, e->name));
    }
    return NULL;
}

static weir_status load(loading l, weir_checkpoint **out_checkpoint)
{
    l.arena = arena_new_root();
    weir_status status = l.arena ? arena_guard(read_checkpoint, &l) : status_out_of_memory();
    if (status && l.arena)
        arena_free(l.arena);
    *out_checkpoint = status ? NULL : l.checkpoint;
    return status;
}

weir_status checkpoint_from_bytes(const void *bytes, size_t size, weir_checkpoint **out_checkpoint)
{
    return load((loading){.bytes = bytes, .size = size}, out_checkpoint);
}

weir_status weir_checkpoint_load(const char *path, weir_checkpoint **out_checkpoint)
{
    *out_checkpoint = NULL;
    if (!path)
        return status_new(WEIR_INVALID_ARGUMENT, "the path is NULL");
    mapping file;
    bool is_mapped;
    TRY(mapping_open_file(path, &file, &is_mapped));
    weir_status status = load(
        (loading){.bytes = file.bytes, .size = file.size, .is_mapped = is_mapped}, out_checkpoint);
    mapping_close(&file);
    return status_context(status, "in %s", path);
}

void weir_checkpoint_free(weir_checkpoint *checkpoint)
{
    if (checkpoint)
        arena_free(checkpoint->arena);
}

size_t weir_checkpoint_count(const weir_checkpoint *checkpoint)
{
    return checkpoint->count;
}

const char *weir_checkpoint_name(const weir_checkpoint *checkpoint, size_t index)
{
    return index < checkpoint->count ? checkpoint->entries[index].name : NULL;
}

weir_tensor *weir_checkpoint_tensor(const weir_checkpoint *checkpoint, size_t index)
{
    return index < checkpoint->count ? checkpoint->entries[index].tensor : NULL;
}

const char *const *weir_checkpoint_metadata(const weir_checkpoint *checkpoint)
{
    return checkpoint->metadata;
}

weir_status checkpoint_check_names(arena *a, const char *const *names,
                                   weir_variable *const *variables, size_t count)
{
    if (count > FILE_MAX_ARRAYS)
        return status_new(WEIR_UNSUPPORTED, "a checkpoint holds at most %d tensors, not %zu",
                          FILE_MAX_ARRAYS, count);
    map seen = {0};
    for (size_t i = 0; i < count; i++) {
        if (!names || !names[i])
            return status_new(WEIR_INVALID_ARGUMENT, "name %zu is NULL", i);
        if (!variables || !variables[i])
            return status_new(WEIR_INVALID_ARGUMENT, "variable %s is NULL",
                              quote_name(a, names[i]));
        if (map_get(&seen, names[i], strlen(names[i])))
            return status_new(WEIR_INVALID_ARGUMENT, "two variables are named %s",
                              quote_name(a, names[i]));
        map_put(a, &seen, names[i], strlen(names[i]), names[i]);
    }
    return NULL;
}
