/* Names a compile by everything that its result depends on. */
#ifndef WEIR_CODEGEN_CACHE_KEY_H
#define WEIR_CODEGEN_CACHE_KEY_H

#include "codegen/options.h"

enum { CACHE_KEY_DIGITS = 32 };

/* XXH3-128, in hexadecimal. */
typedef struct cache_key {
    char digits[CACHE_KEY_DIGITS + 1];
} cache_key;

/* Hashes the graph, which has not failed, its weights, the options that shape the code, the targets
 * and the compiler's build. It needs no guard. */
weir_status cache_key_compute(const weir_graph *graph, const weir_options *options,
                              cache_key *out_key);

#endif
