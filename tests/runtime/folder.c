/* Makes, fills and removes temporary folders. */
#include "tests/runtime/folder.h"

#include "tests/runtime/test.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[PATH_MAX], previous[PATH_MAX];

int folder_enter(__attribute__((unused)) void **state)
{
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/weir-test-XXXXXX", parent ? parent : "/tmp");
    return getcwd(previous, sizeof previous) && mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *facts,
                        __attribute__((unused)) int type, __attribute__((unused)) struct FTW *walk)
{
    return remove(path);
}

int folder_remove(const char *path)
{
    return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

int folder_leave(__attribute__((unused)) void **state)
{
    return chdir(previous) || folder_remove(folder) ? -1 : 0;
}

int folder_count(void)
{
    struct dirent **entries;
    int count = scandir(".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free((void *)entries);
    return count - 2;
}

bool folder_has_unnamed_files(void)
{
    int descriptor = open(".", O_WRONLY | O_TMPFILE, 0600);
    return descriptor >= 0 && close(descriptor) == 0;
}

void folder_write(const char *path, const void *bytes, size_t size)
{
    char parent[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, 0777);
    }
    int descriptor = creat(path, 0666);
    assert_int_equal(write(descriptor, bytes, size), size);
    assert_int_equal(close(descriptor), 0);
}
