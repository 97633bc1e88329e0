/* How any target's kernels are turned into code. */
#ifndef WEIR_CODEGEN_CODE_OPTIONS_H
#define WEIR_CODEGEN_CODE_OPTIONS_H

#include <stddef.h>

typedef struct code_options {
    int thread_count; /* at least 1; the code does not depend on it */
    /* Called on the calling thread, unless NULL. */
    void (*progress)(void *context, size_t done, size_t total);
    void *context;
} code_options;

#endif
