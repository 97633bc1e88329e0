/* Questions about files and folders. */
#include "tools/weir/paths.h"

#include "runtime/releases.h"
#include "tools/weir/text.h"

#include <dirent.h>
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *path_join(arena *a, const char *folder, const char *name)
{
    return arena_printf(a, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name);
}

const char *path_folder(arena *a, const char *path)
{
    return dirname(arena_printf(a, "%s", path));
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_exists(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

bool path_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

bool path_is_regular(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

static int compare_names(const void *x, const void *y)
{
    return strverscmp(*(const char *const *)x, *(const char *const *)y);
}

weir_status list_folder(arena *a, const char *folder, text_list *out_names)
{
    *out_names = (text_list){0};
    DIR *entries = opendir(folder);
    if (!entries)
        return status_from_errno(errno, "cannot list %s", folder);
    arena *listing = arena_new(a);
    arena_defer(listing, close_folder, entries);
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (entry->d_name[0] != '.')
            VEC_PUSH(a, out_names, arena_printf(a, "%s", entry->d_name));
    arena_free(listing);
    if (out_names->count)
        qsort(out_names->items, out_names->count, sizeof(char *), compare_names);
    return NULL;
}

weir_status map_file(arena *a, const char *path, mapping *out_mapping)
{
    mapping *kept = ARENA_NEW(a, mapping);
    TRY(mapping_open(path, kept));
    arena_defer(a, close_mapping, kept);
    *out_mapping = *kept;
    return NULL;
}

/* 0, or the errno value with which replacing the file would fail. */
static int replacement_error(arena *a, const char *path)
{
    if (path_is_folder(path))
        return EISDIR;
    if (access(path, W_OK) != 0 && errno != ENOENT)
        return errno;
    char *target = realpath(path, NULL);
    arena_defer(a, free, target);
    if (access(path, F_OK) == 0 && !path_is_regular(path))
        return 0; /* a pipe or device is written in place */
    return access(path_folder(a, target ? target : path), W_OK | X_OK) == 0 ? 0 : errno;
}

weir_status check_destination(arena *a, const char *path, const char *model_path)
{
    struct stat destination, model;
    if (stat(path, &destination) == 0 && stat(model_path, &model) == 0 &&
        destination.st_dev == model.st_dev && destination.st_ino == model.st_ino)
        return status_new(WEIR_INVALID_ARGUMENT, "cannot write %s: it is the model itself", path);
    int error = replacement_error(a, path);
    return error ? status_from_errno(error, "cannot write %s", path) : NULL;
}
