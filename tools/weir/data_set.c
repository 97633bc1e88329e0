/* Finds and reads data sets in the ONNX backend-test layout. */
#include "tools/weir/data_set.h"

#include "runtime/base/map.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"

#include <stdlib.h>
#include <string.h>

/* The N of a name that is `prefix` N `suffix`; otherwise -1. */
static int64_t number_in(const char *name, const char *prefix, const char *suffix)
{
    if (!starts_with(name, prefix))
        return -1;
    const char *digits = name + strlen(prefix);
    size_t count = strspn(digits, "0123456789");
    return count && strcmp(digits + count, suffix) == 0 ? strtoll(digits, NULL, 10) : -1;
}

weir_status list_data_sets(arena *a, const char *folder, text_list *out_paths)
{
    text_list names;
    TRY(list_folder(a, folder, &names));
    *out_paths = (text_list){0};
    for (size_t i = 0; i < names.count; i++) {
        const char *path = path_join(a, folder, names.items[i]);
        if (starts_with(names.items[i], "test_data_set") && !path_is_regular(path))
            VEC_PUSH(a, out_paths, path);
    }
    return NULL;
}

/* KIND_0.pb, KIND_1.pb and so on: at least `least`, and at most `most`. */
static weir_status list_numbered(arena *a, const char *folder, const char *kind, size_t least,
                                 size_t most, text_list *out_paths)
{
    text_list names;
    TRY(list_folder(a, folder, &names));
    const char *prefix = arena_printf(a, "%s_", kind);
    text_list paths = {ARENA_ARRAY(a, const char *, most), least, most};
    for (size_t i = 0; i < names.count; i++) {
        int64_t number = number_in(names.items[i], prefix, ".pb");
        if (number < 0)
            continue;
        const char *path = path_join(a, folder, names.items[i]);
        if ((size_t)number >= most || paths.items[number])
            return status_new(WEIR_INVALID_ARGUMENT, "the model has %s, so %s is one too many",
                              counted(a, most, kind), path);
        paths.items[number] = path;
        paths.count = (size_t)max_i64((int64_t)paths.count, number + 1);
    }
    for (size_t i = 0; i < paths.count; i++)
        if (!paths.items[i])
            return status_new(WEIR_INVALID_ARGUMENT, "the model has %s, but %s has no %s%zu.pb",
                              counted(a, paths.count, kind), folder, prefix, i);
    *out_paths = paths;
    return NULL;
}

static group_list groups_up_to(arena *a, const group_list *all, port_role role)
{
    group_list chosen = {0};
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].elements->role <= role)
            VEC_PUSH(a, &chosen, all->items[i]);
    return chosen;
}

/* Changes each value's group to the one that it names, if they all name different ones. */
static void match_by_name(arena *a, const group_list *all, const value_list *values,
                          group_list *groups)
{
    map by_name = {0};
    for (size_t i = 0; i < all->count; i++) {
        const char *name = all->items[i].elements->name;
        map_put(a, &by_name, name, strlen(name), &all->items[i]);
    }
    group_list named = {0};
    for (size_t i = 0; i < values->count; i++) {
        const port_value *v = &values->items[i];
        const port_group *group = v->name ? map_get(&by_name, v->name, strlen(v->name)) : NULL;
        if (!group || v->is_sequence != (group->shapes != NULL) ||
            (v->is_absent && !group->present))
            return;
        VEC_PUSH(a, &named, *group);
        map_put(a, &by_name, v->name, strlen(v->name), NULL);
    }
    *groups = named;
}

/* Gives each file's value, and the group that it is for. */
static weir_status read_side(arena *a, const port_list *ports, const char *folder, const char *kind,
                             value_list *out_values, group_list *out_groups)
{
    group_list all = group_ports(a, ports);
    *out_groups = groups_up_to(a, &all, PORT_REQUIRED);
    text_list paths = {0};
    TRY(list_numbered(a, folder, kind, out_groups->count, all.count, &paths));
    for (port_role role = PORT_PINNED; out_groups->count < paths.count; role++)
        *out_groups = groups_up_to(a, &all, role);

    *out_values = (value_list){0};
    for (size_t i = 0; i < paths.count; i++) {
        port_value v;
        TRY(value_read(a, paths.items[i], &out_groups->items[i], &v));
        VEC_PUSH(a, out_values, v);
    }
    match_by_name(a, &all, out_values, out_groups);
    return NULL;
}

weir_status data_set_inputs(arena *a, const model *m, const char *folder, array_list *arrays)
{
    value_list values;
    group_list groups;
    TRY(read_side(a, &m->inputs, folder, "input", &values, &groups));
    for (size_t i = 0; i < values.count; i++)
        TRY(value_pack(a, &values.items[i], &groups.items[i], arrays));
    return NULL;
}

weir_status data_set_outputs(arena *a, const port_list *ports, const char *folder,
                             value_list *out_values)
{
    value_list values;
    group_list groups;
    TRY(read_side(a, ports, folder, "output", &values, &groups));
    const port_value **by_port = ARENA_ARRAY(a, const port_value *, ports->count);
    for (size_t i = 0; i < values.count; i++)
        by_port[groups.items[i].elements - ports->items] = &values.items[i];
    *out_values = (value_list){0};
    for (size_t i = 0; i < ports->count; i++)
        if (by_port[i])
            VEC_PUSH(a, out_values, *by_port[i]);
    return NULL;
}
