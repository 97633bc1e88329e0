/* Reads /proc, and holds the shorthands that the tests of the whole library share. */
#include "tests/system/host.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

int64_t sized(int64_t small, int64_t full)
{
    const char *setting = getenv("WEIR_TEST_FULL");
    return setting && setting[0] ? full : small;
}

void fail_requirement(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    abort();
}

weir_program *compile_text(const weir_options *options, const char *format, ...)
{
    char text[1024] = "weir 1 ";
    size_t size = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    size += (size_t)vsnprintf(text + size, sizeof text - size, format, arguments);
    va_end(arguments);
    REQUIRE(size < sizeof text);

    weir_graph *graph;
    weir_program *program;
    variables_check(weir_graph_parse(text, size, &graph));
    variables_check(weir_compile(graph, options, &program));
    weir_graph_free(graph);
    return program;
}

static weir_status same_shape(weir_invocation *call, __attribute__((unused)) void *context)
{
    const weir_array *input = weir_get_input(call, 0);
    weir_set_output(call, 0, input->dtype, input->rank, input->dims);
    return NULL;
}

void register_map(const char *name, weir_operator_function *compute)
{
    variables_check(weir_operator_register(
        &(weir_operator){WEIR_OPERATOR_VERSION, 0, "test", name, same_shape, compute, NULL}));
}

int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    REQUIRE(listing);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

int64_t process_status(const char *name)
{
    FILE *file = fopen("/proc/self/status", "re");
    REQUIRE(file);
    char line[256];
    int64_t number = -1;
    while (number < 0 && fgets(line, sizeof line, file))
        if (strncmp(line, name, strlen(name)) == 0)
            number = strtoll(line + strlen(name) + 1, NULL, 10);
    fclose(file);
    REQUIRE(number >= 0);
    return number;
}

static bool is_child;

/* NOLINTBEGIN(bugprone-reserved-identifier): LeakSanitizer's name. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return is_child;
}
/* NOLINTEND(bugprone-reserved-identifier) */

pid_t fork_to_exit(void)
{
    fflush(stdout);
    pid_t child = fork_with_alarm();
    REQUIRE(child >= 0);
    if (child == 0)
        is_child = true;
    return child;
}

bool has_succeeded(pid_t child)
{
    int outcome;
    REQUIRE(waitpid(child, &outcome, 0) == child);
    if (WIFSIGNALED(outcome))
        fprintf(stderr, "a child was ended by signal %d\n", WTERMSIG(outcome));
    else if (outcome)
        fprintf(stderr, "a child exited with %d\n", WEXITSTATUS(outcome));
    return outcome == 0;
}
