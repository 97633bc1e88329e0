/* The commands. Each hands what it opens to the arena, and returns what went wrong. */
#ifndef WEIR_TOOLS_WEIR_COMMANDS_H
#define WEIR_TOOLS_WEIR_COMMANDS_H

#include "tools/weir/arguments.h"

weir_status command_run(arena *a, const arguments *args);
weir_status command_compile(arena *a, const arguments *args);
weir_status command_bench(arena *a, const arguments *args);
weir_status command_inspect(arena *a, const arguments *args);
weir_status command_cache(arena *a, const arguments *args);

/* Failed tests are part of the report, not an error. */
weir_status command_test(arena *a, const arguments *args, bool *out_passed);

/* Likewise differences. */
weir_status command_diff(arena *a, const arguments *args, bool *out_are_same);

/* Likewise a fault that is found. */
weir_status command_debug(arena *a, const arguments *args, bool *out_passed);

#endif
