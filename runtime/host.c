/* Asks Linux how many CPUs this process may use. */
#include "runtime/host.h"

#include "runtime/program.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *weir_version(void)
{
    return WEIR_VERSION;
}

/* ---- The cgroup quota --------------------------------------------------------------------- */

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    return length < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* The number at `position` in a file's first line; 0 for a missing one or for "max". */
static int64_t read_number(const char *folder, const char *name, int position)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char line[64];
    char *cursor = fgets(line, sizeof line, file);
    fclose(file);
    int64_t number = 0;
    for (int i = 0; cursor && i <= position; i++)
        number = strtoll(cursor, &cursor, 10);
    return number;
}

static int64_t group_quota(const char *folder, bool is_v2)
{
    int64_t quota = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    int64_t period = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2);
    return quota > 0 && period > 0 ? ceil_div(quota, period) : INT_MAX;
}

static bool lists_cpu(char *names)
{
    while (names)
        if (strcmp(strsep(&names, ",\n"), "cpu") == 0)
            return true;
    return false;
}

/* mountinfo writes a space as \040. */
static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; to++) {
        bool is_escape = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = (char)(is_escape ? (from[1] & 7) << 6 | (from[2] & 7) << 3 | (from[3] & 7) : *from);
        from += is_escape ? 4 : 1;
    }
    *to = '\0';
    return text;
}

/* The least quota from `group` up to the top of one mount, which `line` of mountinfo describes as
 * "id parent device top mount-point options... - type source controllers". */
static int64_t mount_quota(const char *root, char *line, const char *group, bool is_v2)
{
    const char *type = is_v2 ? " - cgroup2 " : " - cgroup ";
    if (!strstr(line, type) || (!is_v2 && !lists_cpu(strrchr(line, ' ') + 1)))
        return INT_MAX;
    char *fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line)
        return INT_MAX;

    /* A container's mount may show only the part of the tree from its own group down. */
    const char *top = unescape(fields[3]), *mount_point = unescape(fields[4]);
    size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(group, top, hidden) != 0 || (group[hidden] != '/' && group[hidden] != '\0'))
        return INT_MAX;
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s/", root, mount_point, group + hidden) >= PATH_MAX)
        return INT_MAX;

    int64_t quota = INT_MAX;
    char *below_mount = folder + strlen(root) + strlen(mount_point);
    for (char *slash; (slash = strrchr(below_mount, '/'));) {
        *slash = '\0';
        quota = min_i64(quota, group_quota(folder, is_v2));
    }
    return quota;
}

static int64_t hierarchy_quota(const char *root, const char *group, bool is_v2)
{
    int64_t quota = INT_MAX;
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return quota;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, mounts) > 0;)
        quota = min_i64(quota, mount_quota(root, line, group, is_v2));
    free(line);
    fclose(mounts);
    return quota;
}

int host_cpu_quota(const char *root)
{
    int64_t quota = INT_MAX;
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups)
        return INT_MAX;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, groups) > 0;) {
        char *rest = line; /* "id:controllers:group", with no controllers in version 2 */
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        bool is_v2 = controllers[0] == '\0';
        if (is_v2 || lists_cpu(controllers))
            quota = min_i64(quota, hierarchy_quota(root, strsep(&rest, "\n"), is_v2));
    }
    free(line);
    fclose(groups);
    return (int)quota;
}

int host_thread_count(void)
{
    cpu_set_t mask[8]; /* Linux supports 8,192 CPUs, and one set holds 1,024. */
    int64_t allowed = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask)
                                                                   : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)clamp_i64(allowed, 1, host_cpu_quota(""));
}
