/* What a weir_options holds. */
#ifndef WEIR_CODEGEN_OPTIONS_H
#define WEIR_CODEGEN_OPTIONS_H

#include "codegen/embed/header.h"
#include "codegen/target.h"

#include <weir/compile.h>

typedef struct fixed_dim {
    struct fixed_dim *next;
    int64_t size;
    char name[];
} fixed_dim;

/* Zeroed means the defaults. */
struct weir_options {
    fixed_dim *dims;                /* in the order first set */
    target_list targets;            /* empty until they are set */
    char name[MAX_WORD_LENGTH + 1]; /* empty until it is set */
    int device;                     /* see runtime/devices.h */
    bool allows_tf32, allows_bf16;
    int thread_count;
    bool has_cache_setting;
    char *cache_folder; /* with a setting, NULL means no cache */
    void (*report)(void *context, const char *stage, size_t done, size_t total);
    void *report_context;
};

const weir_options *options_or_defaults(const weir_options *options);

/* `source` may be NULL. The caller frees *out_options. */
weir_status options_copy(const weir_options *source, weir_options **out_options);

void options_clear_dims(weir_options *options);

/* Those that were set, or else those of the device, with the GPUs that are present looked up. */
weir_status options_targets(const weir_options *options, target_list *out_targets);

/* At least 1. */
int options_thread_count(const weir_options *options);

void options_report(const weir_options *options, const char *stage, size_t done, size_t total);

#endif
