/* Lines text up in columns. */
#include "tools/inspect/print/print.h"

enum { WIDEST_COLUMN = 64 }; /* a longer cell pushes its own row along, and no other */

void table_add_row(table *t, const char *const cells[MOST_COLUMNS])
{
    for (size_t column = 0; t->sides[column]; column++)
        VEC_PUSH(t->arena, &t->cells, cells[column] ? cells[column] : "");
}

static int64_t width_of(const char *text)
{
    int64_t width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

void table_print(buffer *out, const table *t)
{
    size_t count = strlen(t->sides);
    int64_t widths[MOST_COLUMNS] = {0};
    bool is_used[MOST_COLUMNS] = {false};
    for (size_t i = 0; i < t->cells.count; i++) {
        int64_t width = width_of(t->cells.items[i]);
        widths[i % count] = max_i64(widths[i % count], min_i64(width, WIDEST_COLUMN));
        is_used[i % count] |= width && i >= count;
    }
    for (size_t first = 0; first < t->cells.count; first += count) {
        int64_t owed = 0; /* spaces, which are written only if something follows */
        for (size_t column = 0; column < count; column++) {
            const char *cell = t->cells.items[first + column];
            if (!is_used[column])
                continue;
            int64_t padding = max_i64(widths[column] - width_of(cell), 0);
            owed += t->sides[column] == 'r' ? padding : 0;
            if (*cell) {
                buffer_printf(out, "%*s%s", (int)owed, "", cell);
                owed = 0;
            }
            owed += 2 + (t->sides[column] == 'l' ? padding : 0);
        }
        buffer_printf(out, "\n");
    }
}
