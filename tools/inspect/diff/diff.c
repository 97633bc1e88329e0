/* Prints the differences between two inspections. */
#include "tools/inspect/diff/diff.h"

#include "tools/inspect/print/print.h"

#include <inttypes.h>

enum { SCHEMA_VERSION = 1, MOST_ROWS = 20 }; /* of a section, as text */

static const char *side_text(arena *a, const difference *d, int side)
{
    if (d->unit == UNIT_TEXT)
        return d->texts[side] ? quote_bare(a, d->texts[side]) : "-";
    return d->unit == UNIT_BYTES ? bytes_text(a, d->counts[side])
                                 : count_text(a, d->counts[side], "");
}

static const char *change_text(arena *a, const difference *d)
{
    if (d->unit == UNIT_TEXT)
        return "";
    bool rises = d->counts[1] > d->counts[0];
    int64_t gap = rises ? d->counts[1] - d->counts[0] : d->counts[0] - d->counts[1];
    return arena_printf(a, "%c%s", rises ? '+' : '-',
                        d->unit == UNIT_BYTES ? bytes_text(a, gap) : count_text(a, gap, ""));
}

/* Returns the first difference after the section. */
static size_t print_section(buffer *out, const comparison *c, size_t first)
{
    arena *a = c->arena;
    const difference *all = c->differences.items;
    table t = {a, .sides = all[first].unit == UNIT_TEXT ? "llll" : "lrrr"};
    TABLE_ROW(&t, all[first].section, "A", "B", "change");
    size_t end = first;
    for (; end < c->differences.count && is_word(all[end].section, all[first].section); end++)
        if (end - first < MOST_ROWS)
            TABLE_ROW(&t, arena_printf(a, "  %s", quote_bare(a, all[end].name)),
                      side_text(a, &all[end], 0), side_text(a, &all[end], 1),
                      change_text(a, &all[end]));
    buffer_printf(out, "\n");
    table_print(out, &t);
    if (end - first > MOST_ROWS)
        buffer_printf(out, "  and %zu more\n", end - first - MOST_ROWS);
    return end;
}

static void print_as_text(buffer *out, const comparison *c)
{
    for (int side = 0; side < 2; side++) {
        const weir_inspected_model *m = &c->sides[side]->model;
        buffer_printf(out, "%c  %s%s%s\n", "AB"[side],
                      quote_bare(c->arena, m->path ? m->path : "in memory"),
                      m -> size_count ? ", assuming " : "", sizes_text(c->arena, m));
    }
    for (size_t next = 0; next < c->differences.count;)
        next = print_section(out, c, next);
    buffer_printf(out, "\n%s.\n",
                  c->differences.count ? counted(c->arena, c->differences.count, "difference")
                                       : "No difference");
}

static const char *side_json(arena *a, const difference *d, int side)
{
    return d->unit != UNIT_TEXT ? arena_printf(a, "%" PRId64, d->counts[side])
           : d->texts[side]     ? quote_json(a, d->texts[side])
                                : "null";
}

static void print_as_json(buffer *out, const comparison *c)
{
    arena *a = c->arena;
    buffer_printf(out, "{\n  \"version\": %d,\n  \"differences\": [", SCHEMA_VERSION);
    for (size_t i = 0; i < c->differences.count; i++) {
        const difference *d = &c->differences.items[i];
        buffer_printf(out, "%s\n    {\"section\": \"%s\", \"name\": %s, \"a\": %s, \"b\": %s}",
                      i ? "," : "", d->section, quote_json(a, d->name), side_json(a, d, 0),
                      side_json(a, d, 1));
    }
    buffer_printf(out, "%s]\n}\n", c->differences.count ? "\n  " : "");
}

typedef struct request {
    comparison comparison;
    const char *format;
} request;

static weir_status write_differences(void *context, buffer *out)
{
    request *r = context;
    r->comparison.arena = out->arena;
    TRY(compare(&r->comparison));
    (is_word(r->format, "json") ? print_as_json : print_as_text)(out, &r->comparison);
    return NULL;
}

weir_status weir_diff(const weir_inspection *a, const weir_inspection *b, const char *format,
                      char **out_text, size_t *out_count)
{
    if (out_text)
        *out_text = NULL;
    if (out_count)
        *out_count = 0;
    if (!a || !b || !format || !out_text)
        return missing_argument(!a ? "a" : !b ? "b" : !format ? "format" : "out_text");
    if (!is_word(format, "text") && !is_word(format, "json"))
        return status_new(WEIR_INVALID_ARGUMENT, "the format must be text or json, not \"%s\"",
                          format);
    request r = {{.sides = {a, b}}, format};
    TRY(write_text(write_differences, &r, out_text));
    if (out_count)
        *out_count = r.comparison.differences.count;
    return NULL;
}
