/* Maps external data, which a model may take only from its own folder. */
#include "frontend/file_kind.h"
#include "frontend/onnx/elements.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *folder_of(arena *a, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? arena_printf(a, "%.*s/", (int)(slash - path), path) : "./";
}

/* NULL, with errno set, on failure. */
static const char *real_path(arena *a, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_printf(a, "%s", resolved) : NULL;
}

static bool climbs_out(const char *location)
{
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.')
            return true;
        part += length;
    }
    return location[0] == '/';
}

static bool lies_inside(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (length == 1 || path[length] == '/');
}

/* In a Hugging Face cache, the model and its data are both links into one folder of blobs. */
static bool is_sibling_blob(arena *a, const char *real_data, const char *model_path)
{
    const char *real_model = real_path(a, model_path), *suffix = "/blobs/";
    if (!real_model)
        return false;
    const char *folder = folder_of(a, real_model);
    size_t length = strlen(folder);
    return length >= strlen(suffix) && strcmp(folder + length - strlen(suffix), suffix) == 0 &&
           strcmp(folder, folder_of(a, real_data)) == 0;
}

static weir_status open_data(const onnx_files *files, const char *location,
                             const mapping **out_file)
{
    arena *a = files->graph->shared;
    if (climbs_out(location))
        return status_new(WEIR_BAD_FILE, "external data \"%s\" is outside the model's folder",
                          location);
    const char *folder = folder_of(a, files->model_path);
    const char *path = arena_printf(a, "%s%s", folder, location);
    const char *real_folder = real_path(a, folder);
    const char *real_data = real_folder ? real_path(a, path) : NULL;
    struct stat info;
    if (!real_data || stat(real_data, &info) != 0)
        return status_from_errno(errno, "cannot open the external data file %s", path);
    if (!lies_inside(real_data, real_folder) && !is_sibling_blob(a, real_data, files->model_path))
        return status_new(WEIR_BAD_FILE,
                          "external data \"%s\" is a link to a file outside the model's folder",
                          location);
    if (!S_ISREG(info.st_mode))
        return status_new(WEIR_BAD_FILE, "external data %s is not a regular file", path);
    TRY(file_map_into(files->graph, real_data, out_file));
    const char *pointer = file_pointer_kind((*out_file)->bytes, (*out_file)->size);
    return pointer ? status_new(WEIR_BAD_FILE, "external data %s is %s", path, pointer) : NULL;
}

/* Leaves *value alone if there is no text. */
static weir_status parse_size(const char *key, const char *text, size_t *value)
{
    if (!text)
        return NULL;
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || text[digits])
        return status_new(WEIR_BAD_FILE, "the external data's %s, \"%s\", is not a size", key,
                          text);
    *value = strtoull(text, NULL, 10);
    return NULL;
}

weir_status onnx_external_bytes(onnx_files *files, const onnx_tensor *tensor, size_t size,
                                const void **out_bytes)
{
    const char *location = tensor->location;
    if (!location || !location[0])
        return status_new(WEIR_BAD_FILE, "the tensor's data is external, but it names no file");
    if (!files->model_path)
        return status_new(WEIR_UNSUPPORTED,
                          "the tensor's data is in the file \"%s\", but a model in memory has no "
                          "folder; import the model by its path",
                          location);
    size_t offset = 0, length = size;
    TRY(parse_size("offset", tensor->offset, &offset));
    TRY(parse_size("length", tensor->length, &length));
    if (length != size)
        return status_new(WEIR_BAD_FILE,
                          "the tensor's dims call for %zu bytes, but its external data has %zu",
                          size, length);

    const mapping *file = map_get(&files->by_location, location, strlen(location));
    if (!file) {
        TRY(open_data(files, location, &file));
        map_put(files->graph->shared, &files->by_location, location, strlen(location), file);
    }
    if (offset > file->size || size > file->size - offset)
        return status_new(WEIR_BAD_FILE,
                          "external data \"%s\" is truncated: it has %zu bytes, but the tensor "
                          "needs %zu from byte %zu",
                          location, file->size, size, offset);
    *out_bytes = size ? (const char *)file->bytes + offset : "";
    return NULL;
}
