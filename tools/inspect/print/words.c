/* Turns counts and entries into short texts. */
#include "tools/inspect/print/print.h"

#include <inttypes.h>
#include <math.h>

const char *decimal_text(arena *a, double value, int decimals)
{
    int64_t scale = 1;
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    int64_t units = llround(value * (double)scale);
    return decimals
               ? arena_printf(a, "%" PRId64 ".%0*" PRId64, units / scale, decimals, units % scale)
               : arena_printf(a, "%" PRId64, units);
}

static const char *scaled_text(arena *a, int64_t count, double base, const char *infix,
                               const char *unit)
{
    double value = (double)count;
    const char *prefix = base == 1000 ? "kMGTPE" : "KMGTPE";
    if (value < 1000)
        return arena_printf(a, "%" PRId64 "%s%s", count, *unit ? " " : "", unit);
    value /= base;
    while (value >= 999.5) {
        value /= base;
        prefix++;
    }
    int decimals = value < 9.995 ? 2 : value < 99.95;
    return arena_printf(a, "%s %c%s%s", decimal_text(a, value, decimals), *prefix, infix, unit);
}

const char *count_text(arena *a, int64_t count, const char *unit)
{
    return scaled_text(a, count, 1000, "", unit);
}

const char *count_or_blank(arena *a, int64_t count)
{
    return count ? count_text(a, count, "") : "";
}

const char *bytes_text(arena *a, int64_t bytes)
{
    return scaled_text(a, bytes, 1024, "i", "B");
}

const char *share_text(arena *a, double part, double whole)
{
    return part > 0 && whole > 0 ? arena_printf(a, "%s%%", decimal_text(a, 100 * part / whole, 1))
                                 : "";
}

const char *ids_text(arena *a, weir_ids ids)
{
    enum { MOST_RANGES = 6 };
    buffer text = {.arena = a};
    size_t next = 0;
    for (int ranges = 0; next < ids.count && ranges < MOST_RANGES; ranges++) {
        size_t first = next++;
        while (next < ids.count && ids.items[next] == ids.items[next - 1] + 1)
            next++;
        buffer_printf(&text, "%s%" PRId32, first ? ", " : "", ids.items[first]);
        if (next - first > 1)
            buffer_printf(&text, "%s%" PRId32, next - first > 2 ? "-" : ", ", ids.items[next - 1]);
    }
    if (next < ids.count)
        buffer_printf(&text, " and %zu more", ids.count - next);
    return buffer_text(&text);
}

const char *sizes_text(arena *a, const weir_inspected_model *m)
{
    enum { MOST_LISTED = 6 };
    buffer text = {.arena = a};
    for (size_t i = 0; i < m->size_count && i < MOST_LISTED; i++)
        buffer_printf(&text, "%s%s=%" PRId64, i ? ", " : "", quote_bare(a, m->sizes[i].name),
                      m->sizes[i].size);
    if (m->size_count > MOST_LISTED)
        buffer_printf(&text, " and %zu more", m->size_count - MOST_LISTED);
    return buffer_text(&text);
}

const char *op_text(arena *a, const char *domain, const char *op)
{
    return quote_bare(a, *domain ? arena_printf(a, "%s.%s", domain, op) : op);
}

const char *step_text(arena *a, const weir_inspected_model *m, const weir_inspected_step *step)
{
    return step->kernel == WEIR_NO_ID ? step->kind
                                      : quote_bare(a, m->kernels[step->kernel]->schedule);
}

const char *fate_text(arena *a, const weir_inspected_node *node)
{
    const char *steps =
        arena_printf(a, "step%s %s", node->steps.count == 1 ? "" : "s", ids_text(a, node->steps));
    if (!node->stage)
        return node->steps.count ? steps : node->fate;
    return arena_printf(a, "%s%s%s at \"%s\"", node->fate, node->steps.count ? " into " : "",
                        node->steps.count ? steps : "", node->stage);
}

const char *message_text(arena *a, const char *message, int indent)
{
    buffer text = {.arena = a};
    for (const char *end; (end = strstr(message, "\n  ")); message = end + 3)
        buffer_printf(&text, "%s\n%*s",
                      quote_bare(a, arena_printf(a, "%.*s", (int)(end - message), message)),
                      indent + 2, "");
    buffer_printf(&text, "%s", quote_bare(a, message));
    return text.bytes;
}
