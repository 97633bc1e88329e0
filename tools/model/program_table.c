/* A slot counts its visitors. One is replaced only by whoever closes it while it has none. */
#include "tools/model/program_table.h"

static const int64_t CLOSED = (int64_t)1 << 32;

static weir_program *visit(program_slot *slot, program_key key)
{
    weir_program *found = NULL;
    /* Acquires from the update that reopened the slot. Leaving releases to the next to close it,
     * so our reference is counted before that thread gives up the table's. */
    if (sync_add(&slot->visitors, 1) < (uint64_t)CLOSED && program_key_equals(slot->key, key))
        found = slot->program;
    if (found)
        weir_program_retain(found);
    sync_add(&slot->visitors, -1);
    return found;
}

weir_program *program_table_find(program_table *table, program_key key)
{
    for (program_slot *slot = table->slots; slot < table->slots + PROGRAM_TABLE_SLOTS; slot++) {
        weir_program *found = sync_load(&slot->hint) == key.low ? visit(slot, key) : NULL;
        if (!found)
            continue;
        uint64_t now = 2 * sync_load(&table->clock) + 1; /* later than the last addition */
        if (sync_load(&slot->last_use) != now)
            sync_store(&slot->last_use, now);
        return found;
    }
    return NULL;
}

static program_slot *close_oldest(program_table *table)
{
    for (;;) {
        program_slot *oldest = NULL;
        for (program_slot *slot = table->slots; slot < table->slots + PROGRAM_TABLE_SLOTS; slot++)
            if (!sync_load(&slot->visitors) &&
                (!oldest || sync_load(&slot->last_use) < sync_load(&oldest->last_use)))
                oldest = slot;
        if (!oldest || sync_replace(&oldest->visitors, 0, (uint64_t)CLOSED))
            return oldest;
    }
}

void program_table_add(program_table *table, program_key key, weir_program *program)
{
    program_slot *slot = close_oldest(table);
    if (!slot)
        return;
    weir_program *replaced = slot->program;
    weir_program_retain(program);
    slot->key = key;
    slot->program = program;
    sync_store(&slot->hint, key.low);
    sync_store(&slot->last_use, 2 * sync_add(&table->clock, 1));
    sync_add(&slot->visitors, -CLOSED);
    weir_program_release(replaced);
}

void program_table_clear(program_table *table)
{
    for (size_t i = 0; i < PROGRAM_TABLE_SLOTS; i++)
        weir_program_release(table->slots[i].program);
    *table = (program_table){0};
}
