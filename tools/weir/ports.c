/* Describes ports, finds them by name, and groups those of sequences and optionals. */
#include "tools/weir/ports.h"

#include "tools/weir/paths.h"
#include "tools/weir/text.h"

#include <inttypes.h>
#include <string.h>

port_list ports_of_program(arena *a, const weir_program *program, port_getter *get)
{
    port_list ports = {0};
    for (const weir_port *p; (p = get(program, ports.count));) {
        int rank = weir_port_rank(p);
        weir_dim *dims = ARENA_ARRAY(a, weir_dim, (size_t)rank);
        for (int axis = 0; axis < rank; axis++)
            dims[axis] = (weir_dim){weir_port_dim(p, axis), weir_port_dim_name(p, axis)};
        VEC_PUSH(a, &ports, (port_info){weir_port_name(p), weir_port_dtype(p), rank, .dims = dims});
    }
    return ports;
}

const char *port_type_text(arena *a, const port_info *p)
{
    buffer out = {.arena = a};
    for (int axis = 0; axis < p->rank; axis++) {
        weir_dim dim = p->dims[axis];
        buffer_printf(&out, "%s%s", axis ? ", " : "",
                      dim.size >= 0 ? arena_printf(a, "%" PRId64, dim.size)
                                    : quote_bare(a, dim.name ? dim.name : "?"));
    }
    const char *dtype = weir_dtype_name(p->dtype);
    return arena_printf(a, "%s[%s]", dtype ? dtype : "?", p->rank < 0 ? "..." : buffer_text(&out));
}

const port_info *port_of_pair(const port_list *ports, const char *pair)
{
    const port_info *best = NULL;
    size_t best_score = 0;
    for (size_t i = 0; i < ports->count; i++) {
        const char *name = ports->items[i].name;
        size_t length = strlen(name);
        if (!starts_with(pair, name) || pair[length] != '=')
            continue;
        size_t score = 1 + length + (path_exists(pair + length + 1) ? strlen(pair) : 0);
        if (score > best_score) {
            best = &ports->items[i];
            best_score = score;
        }
    }
    return best;
}

weir_status unknown_port(arena *a, const port_list *ports, const char *name, const char *place)
{
    text_list names = {0};
    for (size_t i = 0; i < ports->count; i++)
        VEC_PUSH(a, &names, ports->items[i].name);
    return status_new(WEIR_INVALID_ARGUMENT, "the model has no input %s%s\n  in %s",
                      quote_name(a, name), suggestion(a, name, names.items, names.count), place);
}

/* Takes the port at *index if its name is `stem` and `suffix`. */
static const port_info *accept(const port_list *ports, size_t *index, const char *stem,
                               const char *suffix)
{
    const port_info *next = *index < ports->count ? &ports->items[*index] : NULL;
    if (!next || !starts_with(next->name, stem) || strcmp(next->name + strlen(stem), suffix) != 0)
        return NULL;
    ++*index;
    return next;
}

group_list group_ports(arena *a, const port_list *ports)
{
    group_list groups = {0};
    for (size_t i = 0; i < ports->count;) {
        port_group group = {.elements = &ports->items[i++]};
        group.shapes = accept(ports, &i, group.elements->name, "#shapes");
        group.present = accept(ports, &i, group.elements->name, "#present");
        VEC_PUSH(a, &groups, group);
    }
    return groups;
}
