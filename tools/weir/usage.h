/* The commands and their flags, from which both the parser and the help work. */
#ifndef WEIR_TOOLS_WEIR_USAGE_H
#define WEIR_TOOLS_WEIR_USAGE_H

#include "tools/weir/arguments.h"

typedef struct command_usage {
    const char *name, *operands, *purpose, *details;
    const char *output_extension;
} command_usage;

extern const command_usage commands[COMMAND_COUNT];

/* Those before SWITCH may be given only once. */
typedef enum { TEXT, INTEGER, REAL, SWITCH, LIST, DIM, VERSUS } flag_kind;

typedef struct flag {
    const char *name, *letter, *value;
    unsigned commands; /* a bit for each */
    flag_kind kind;
    size_t field;
    const char *help;
    int64_t least, most; /* of an integer */
} flag;

extern const flag flags[];
extern const size_t flag_count;

static inline bool applies(const flag *f, command c)
{
    return f->commands >> c & 1;
}

void print_help(command c);

#endif
