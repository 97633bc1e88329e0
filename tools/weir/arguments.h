/* The command line, parsed. */
#ifndef WEIR_TOOLS_WEIR_ARGUMENTS_H
#define WEIR_TOOLS_WEIR_ARGUMENTS_H

#include "runtime/base/arena.h"

typedef enum {
    COMMAND_NONE,
    COMMAND_RUN,
    COMMAND_COMPILE,
    COMMAND_TEST,
    COMMAND_BENCH,
    COMMAND_INSPECT,
    COMMAND_DIFF,
    COMMAND_DEBUG,
    COMMAND_CACHE,
    COMMAND_COUNT
} command;

typedef VEC(const char *) text_list;

typedef struct named_size {
    const char *name;
    int64_t size;
} named_size;

typedef VEC(named_size) size_list;

/* A flag that was not given leaves its field zero, or NOT_GIVEN where zero is a valid value. */
enum { NOT_GIVEN = -1 };

typedef struct arguments {
    command command;
    bool help, version, json, profile, no_cache;
    text_list paths; /* one model, the folders to test, or what to do to the cache */
    text_list input_files;
    text_list input_pairs;  /* NAME=FILE, unsplit: only the model knows where NAME ends */
    text_list pins, shapes; /* likewise */
    text_list exposed, taps, references, plugins;
    size_list dims, assumed;
    const char *output, *target, *device, *precision, *name, *params, *trace, *cut;
    int64_t threads, runs, warmup;
    const char *stage, *node, *format;
    int64_t radius;
    struct arguments *versus; /* of the second model of a diff, after that flag */
    double seconds, rtol, atol, scale_tol;
} arguments;

/* Any error is one of usage. Even then, `out->command` is set if it was recognised. */
weir_status arguments_parse(arena *a, int argc, char **argv, arguments *out);

/* The size that --dim gave to `name`, or NOT_GIVEN. */
int64_t arguments_dim(const arguments *args, const char *name);

/* The same, or else the one that --assume gave. */
int64_t arguments_size(const arguments *args, const char *name);

#endif
