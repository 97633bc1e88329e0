/* What a weir_options holds. */
#ifndef WEIR_CODEGEN_OPTIONS_H
#define WEIR_CODEGEN_OPTIONS_H

#include "codegen/target.h"

#include <weir/compile.h>

typedef struct fixed_dim {
    struct fixed_dim *next;
    int64_t size;
    char name[];
} fixed_dim;

/* Zeroed means the defaults. */
struct weir_options {
    fixed_dim *dims;   /* in the order first set */
    cpu_target target; /* has no name until one is set */
    int thread_count;
    void (*report)(void *context, const char *stage, size_t done, size_t total);
    void *report_context;
};

/* At least 1. */
int options_thread_count(const weir_options *options);

void options_report(const weir_options *options, const char *stage, size_t done, size_t total);

#endif
