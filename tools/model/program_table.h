/* A few programs by key, from which the one that was least recently found makes way for another.
 * Any thread may use it at any time. It has no lock, so a fork strands one slot at worst. */
#ifndef WEIR_TOOLS_MODEL_PROGRAM_TABLE_H
#define WEIR_TOOLS_MODEL_PROGRAM_TABLE_H

#include "runtime/base/sync.h"

#include <weir/runtime.h>

enum { PROGRAM_TABLE_SLOTS = 32 };

/* A hash that is too wide to collide. */
typedef struct program_key {
    uint64_t low, high;
} program_key;

typedef struct program_slot {
    atomic_word visitors; /* guards `key` and `program` */
    atomic_word hint;     /* key.low, which may be read without visiting */
    atomic_word last_use; /* 0 while it is empty */
    program_key key;
    weir_program *program;
} program_slot;

/* Zeroed means empty. */
typedef struct program_table {
    program_slot slots[PROGRAM_TABLE_SLOTS];
    atomic_word clock; /* counts additions */
} program_table;

static inline bool program_key_equals(program_key a, program_key b)
{
    return a.low == b.low && a.high == b.high;
}

/* A reference that the caller releases, or NULL. */
weir_program *program_table_find(program_table *table, program_key key);

/* Retains `program`, unless every slot is being visited. */
void program_table_add(program_table *table, program_key key, weir_program *program);

/* For the last user. */
void program_table_clear(program_table *table);

#endif
