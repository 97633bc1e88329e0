/* Awkward numbers, and the mutations of text and of flat binary files. */
#include "tests/fuzz/mutate.h"

#include "runtime/format.h"
#include "tests/runtime/test.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

size_t pick(mutant *m, size_t count)
{
    return count ? random_next(&m->seed) % count : 0;
}

int64_t awkward_integer(mutant *m, int64_t old)
{
    static const int edges[] = {4, 5, 8, 10, 16, 20, 24, 28, 31, 31, 32, 40, 47, 48, 62, 63, 63};
    uint64_t nudge = pick(m, 3) - 1;
    switch (pick(m, 6)) {
    case 0:
        return (int64_t)((uint64_t)old + (nudge ? nudge : (uint64_t)old));
    case 1:
        return (int64_t)pick(m, 30);
    case 2:
    case 3:
        return (int64_t)pick(m, 7) - 2;
    default:
        nudge += UINT64_C(1) << edges[pick(m, COUNT_OF(edges))];
        return (int64_t)(pick(m, 4) ? nudge : -nudge);
    }
}

float awkward_float(mutant *m)
{
    static const float edges[] = {-0.0f,   0.5f,     -0.5f, 1e-9f,    1e-30f,
                                  FLT_MAX, -FLT_MAX, NAN,   INFINITY, -INFINITY};
    return pick(m, 2) ? edges[pick(m, COUNT_OF(edges))] : (float)awkward_integer(m, 1);
}

bool splice(mutant *m, size_t at, size_t size, byte_span replacement)
{
    uint8_t *copy = NULL; /* since the replacement may be part of the input */
    if (m->size - size + replacement.size <= m->capacity)
        copy = malloc(replacement.size + 1);
    if (!copy)
        return false;
    if (replacement.size)
        memcpy(copy, replacement.bytes, replacement.size);
    memmove(m->bytes + at + replacement.size, m->bytes + at + size, m->size - at - size);
    memcpy(m->bytes + at, copy, replacement.size);
    m->size += replacement.size - size;
    free(copy);
    return true;
}

void mutate_bytes(mutant *m)
{
    m->size = LLVMFuzzerMutate(m->bytes, m->size, m->capacity);
}

/* Changes an integer of 4 or 8 bytes that lies on a multiple of `step` in a range. */
static void change_integer(mutant *m, size_t first, size_t size, size_t step)
{
    size_t width = pick(m, 3) ? 4 : 8, at = first + pick(m, size / step) * step;
    if (at > m->size || width > m->size - at)
        return;
    int64_t value = 0;
    memcpy(&value, m->bytes + at, width);
    value = awkward_integer(m, value);
    memcpy(m->bytes + at, &value, width);
}

/* ---- Text --------------------------------------------------------------------------------- */

static bool in_number(int c)
{
    return isdigit(c) || c == '-' || c == '.';
}

static bool in_name(int c)
{
    return isalnum(c) || c == '_';
}

static bool in_item(int c)
{
    return !strchr(",()[]{}\n", c);
}

static bool in_line(int c)
{
    return c != '\n';
}

/* A random run of such characters, which may be empty. */
static byte_span find_run(mutant *m, byte_span text, bool (*belongs)(int c))
{
    size_t length = strnlen((const char *)text.bytes, text.size), first = pick(m, length);
    while (first < length && !belongs(text.bytes[first]))
        first++;
    size_t end = first;
    while (first > 0 && belongs(text.bytes[first - 1]))
        first--;
    while (end < length && belongs(text.bytes[end]))
        end++;
    return (byte_span){text.bytes + first, end - first};
}

static byte_span change_number(mutant *m, byte_span old, char *text, size_t room)
{
    snprintf(text, room, "%.*s", (int)old.size, (const char *)old.bytes);
    int64_t integer = awkward_integer(m, strtoll(text, NULL, 10));
    int size = strchr(text, '.') ? snprintf(text, room, "%g", awkward_float(m))
                                 : snprintf(text, room, "%" PRId64, integer);
    return (byte_span){(const uint8_t *)text, (size_t)size};
}

/* Replaces, drops or repeats a number, a name, an item of a list, or a line. */
static void change_text(mutant *m)
{
    static bool (*const kinds[])(int c) = {in_number, in_number, in_name, in_item, in_line};
    bool (*kind)(int c) = kinds[pick(m, COUNT_OF(kinds))];
    byte_span old = find_run(m, (byte_span){m->bytes, m->size}, kind);
    size_t at = (size_t)(old.bytes - m->bytes), choice = pick(m, 4);
    bool is_listed = kind == in_item || kind == in_line;
    char number[32];
    if (kind == in_number) {
        splice(m, at, old.size, change_number(m, old, number, sizeof number));
    } else if (is_listed && choice == 0 && at > 0) {
        splice(m, at - 1, old.size + 1, (byte_span){0});
    } else if (is_listed && choice == 1) {
        byte_span item = m->donor.bytes == m->bytes ? old : find_run(m, m->donor, kind);
        if (splice(m, at, 0, item))
            splice(m, at + item.size, 0,
                   (byte_span){(const uint8_t *)(kind == in_line ? "\n" : ","), 1});
    } else {
        splice(m, at, old.size, find_run(m, m->donor, kind));
    }
}

void mutate_words(mutant *m)
{
    size_t length = strnlen((const char *)m->bytes, m->size);
    if (length < m->size && pick(m, 8) == 0)
        change_integer(m, length + 1, m->size - length - 1, 4);
    else
        change_text(m);
}

/* ---- Binary files ------------------------------------------------------------------------- */

/* Edits a text header, and corrects the length of `width` bytes that lies at `at` before it. */
static void change_header(mutant *m, size_t at, size_t width)
{
    uint64_t length = 0;
    memcpy(&length, m->bytes + at, width);
    uint8_t *header = m->bytes + at + width;
    mutant rest = {header, m->size - at - width, m->capacity - at - width, .seed = m->seed};
    rest.donor = (byte_span){header, rest.size};
    change_text(&rest);
    length += rest.size - rest.donor.size;
    m->size = at + width + rest.size;
    memcpy(m->bytes + at, &length, width);
}

void mutate_tensors(mutant *m)
{
    bool edits_header = m->size > 12 && pick(m, 4);
    if (edits_header && m->bytes[8] == '{')
        change_header(m, 0, 8);
    else if (edits_header && memcmp(m->bytes, "\x93NUMPY", 6) == 0)
        change_header(m, 8, m->bytes[6] == 1 ? 2 : 4);
    else if (pick(m, 3))
        change_integer(m, 0, m->size, pick(m, 2) ? 4 : 1);
    else
        mutate_bytes(m);
}

/* Keeps the size. Tables are equally likely, so that code and weights do not crowd out the rest. */
void mutate_executable(mutant *m)
{
    format_header header = {0};
    format_table table = {0, m->size};
    if (m->size >= sizeof header)
        memcpy(&header, m->bytes, sizeof header);
    size_t directory = sizeof header + header.variant_count * sizeof(format_variant);
    size_t entry = directory + pick(m, header.table_count) * sizeof table;
    if (entry + sizeof table <= m->size)
        memcpy(&table, m->bytes + entry, sizeof table);
    if (table.size == 0 || pick(m, 8) == 0)
        table = (format_table){0, directory + header.table_count * sizeof table};
    change_integer(m, table.offset, table.size, 4);
}
