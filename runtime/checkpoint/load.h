/* The inside of a checkpoint, and reading one from memory. */
#ifndef WEIR_RUNTIME_CHECKPOINT_LOAD_H
#define WEIR_RUNTIME_CHECKPOINT_LOAD_H

#include "runtime/base/map.h"

#include <weir/checkpoint.h>

typedef struct checkpoint_entry {
    const char *name;
    weir_tensor *tensor;
} checkpoint_entry;

struct weir_checkpoint {
    arena *arena; /* holds all of it */
    checkpoint_entry *entries;
    size_t count;
    map by_name; /* of entries */
    const char *const *metadata;
};

/* Whether the bytes start as either format does. */
bool checkpoint_has_magic(const void *bytes, size_t size);

/* Keeps nothing of `bytes`. Errors leave the path to the caller. */
weir_status checkpoint_from_bytes(const void *bytes, size_t size, weir_checkpoint **out_checkpoint);

/* Checks the arguments that saving and restoring share. Call it under arena_guard. */
weir_status checkpoint_check_names(arena *a, const char *const *names,
                                   weir_variable *const *variables, size_t count);

#endif
