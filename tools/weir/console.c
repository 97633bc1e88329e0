/* Prints errors and the progress line. */
#include "tools/weir/console.h"

#include "tools/weir/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static const double FIRST_DRAW_SECONDS = 0.5, REDRAW_SECONDS = 0.1;

static double next_draw; /* 0 before the first report */
static bool is_drawn;

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* 0 if stderr is no terminal, or one that cannot erase a line. */
static int terminal_columns(void)
{
    const char *kind = getenv("TERM");
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || (kind && strcmp(kind, "dumb") == 0))
        return 0;
    return size.ws_col ? size.ws_col : 80;
}

void progress_show(void *unused, const char *stage, size_t done, size_t total)
{
    (void)unused;
    double now = clock_seconds();
    if (next_draw == 0)
        next_draw = now + FIRST_DRAW_SECONDS;
    if (now < next_draw)
        return;
    next_draw = now + REDRAW_SECONDS;
    int columns = terminal_columns();
    if (!columns)
        return;

    char line[128];
    if (total)
        snprintf(line, sizeof line, "%s %zu/%zu", stage, done, total);
    else
        snprintf(line, sizeof line, done ? "%s %zu" : "%s", stage, done);
    fprintf(stderr, "\r%.*s\033[K", columns - 1, line);
    is_drawn = true;
}

void progress_clear(void)
{
    if (is_drawn)
        fputs("\r\033[K", stderr);
    is_drawn = false;
}

void print_status(arena *a, FILE *stream, const char *lead, const char *indent, weir_status status)
{
    progress_clear();
    char *rest = arena_printf(a, "%s", weir_status_message(status));
    for (const char *line; (line = strsep(&rest, "\n")); lead = indent)
        fprintf(stream, "%s%s\n", lead, quote_bare(a, line));
}

weir_status flush_stdout(void)
{
    if (fflush(stdout) != 0)
        return status_from_errno(errno, "cannot write to standard output");
    return ferror(stdout) ? status_new(WEIR_SYSTEM_ERROR, "cannot write to standard output") : NULL;
}
