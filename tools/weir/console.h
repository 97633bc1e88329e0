/* What the user sees besides results: errors and the progress line. */
#ifndef WEIR_TOOLS_WEIR_CONSOLE_H
#define WEIR_TOOLS_WEIR_CONSOLE_H

#include "runtime/base/arena.h"

#include <stdio.h>

/* Seconds on a monotonic clock. */
double clock_seconds(void);

/* Shows "stage done/total" if stderr is a terminal and the work has lasted a while. The arguments
 * are those of weir_options_set_progress; `total` is 0 if it is unknown. */
void progress_show(void *unused, const char *stage, size_t done, size_t total);

/* Erases the progress line. Call it before printing anything. */
void progress_clear(void);

/* Prints the message, its first line after `lead` and the others after `indent`. */
void print_status(arena *a, FILE *stream, const char *lead, const char *indent, weir_status status);

/* Fails if anything that was printed to stdout has been lost. */
weir_status flush_stdout(void);

#endif
