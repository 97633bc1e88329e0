/* Appends rows and texts to the tables of an executable. */
#include "passes/tables.h"

#include <string.h>

tables *tables_new(arena *a)
{
    tables *t = ARENA_NEW(a, tables);
    t->arena = a;
    for (int table = 0; table < FORMAT_TABLE_COUNT; table++)
        t->rows[table].arena = a;
    tables_string(t, "");
    return t;
}

uint32_t tables_add(tables *t, format_table_id table, const void *row, size_t size)
{
    buffer_append(&t->rows[table], row, size);
    return (uint32_t)(t->rows[table].size / size - 1);
}

uint32_t tables_string(tables *t, const char *text)
{
    text = text ? text : "";
    size_t size = strlen(text) + 1;
    uint32_t *offset = map_get(&t->strings, text, size);
    if (!offset) {
        offset = ARENA_NEW(t->arena, uint32_t);
        *offset = (uint32_t)t->rows[FORMAT_STRINGS].size;
        buffer_append(&t->rows[FORMAT_STRINGS], text, size);
        map_put(t->arena, &t->strings, text, size, offset);
    }
    return *offset;
}
