/* The constants of an executable, which all of its variants share. */
#ifndef WEIR_CODEGEN_WEIGHTS_H
#define WEIR_CODEGEN_WEIGHTS_H

#include "codegen/options.h"
#include "passes/tables.h"

/* Set the first three members, and zero the rest. */
typedef struct weight_store {
    arena *arena;
    const ir_graph *source; /* in whose files the constants lie */
    char *bytes;            /* zero after `size` */
    uint64_t size;          /* a multiple of FORMAT_ALIGNMENT */
    map stored;             /* by size and hash */
} weight_store;

/* Computes the constants of `t`, keeps those whose bytes the store lacks, and sets the place of
 * each one's buffer. The store must have room for t->constant_bytes more. */
weir_status weights_add(weight_store *store, tables *t, const weir_options *options);

#endif
