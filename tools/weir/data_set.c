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

/* Reads PREFIX0.pb to PREFIX(count - 1).pb, which must be all that there are. */
static weir_status read_numbered(arena *a, const char *folder, const char *kind, size_t count,
                                 array_list *out_arrays)
{
    text_list names;
    TRY(list_folder(a, folder, &names));
    const char *prefix = arena_printf(a, "%s_", kind);
    const char **paths = ARENA_ARRAY(a, const char *, count);
    for (size_t i = 0; i < names.count; i++) {
        int64_t number = number_in(names.items[i], prefix, ".pb");
        if (number < 0)
            continue;
        const char *path = path_join(a, folder, names.items[i]);
        if ((size_t)number >= count || paths[number])
            return status_new(WEIR_INVALID_ARGUMENT, "the model has %s, so %s is one too many",
                              counted(a, count, kind), path);
        paths[number] = path;
    }

    *out_arrays = (array_list){0};
    for (size_t i = 0; i < count; i++) {
        if (!paths[i])
            return status_new(WEIR_INVALID_ARGUMENT, "the model has %s, but %s has no %s%zu.pb",
                              counted(a, count, kind), folder, prefix, i);
        TRY(arrays_read(a, paths[i], out_arrays));
        if (out_arrays->count != i + 1)
            return BAD_FILE("%s does not hold exactly one tensor", paths[i]);
    }
    return NULL;
}

/* Reorders the arrays if their names are a permutation of `names`, with none repeated. */
static void order_by_name(arena *a, const char *const *names, array_list *arrays)
{
    map by_name = {0};
    for (size_t i = 0; i < arrays->count; i++) {
        const array *item = &arrays->items[i];
        if (item->name)
            map_put(a, &by_name, item->name, strlen(item->name), item);
    }
    array_list ordered = {0};
    for (size_t i = 0; i < arrays->count; i++) {
        const array *item = map_get(&by_name, names[i], strlen(names[i]));
        if (!item)
            return;
        VEC_PUSH(a, &ordered, *item);
        map_put(a, &by_name, names[i], strlen(names[i]), NULL);
    }
    *arrays = ordered;
}

weir_status data_set_read(arena *a, const model *m, const char *folder, data_set_side side,
                          array_list *out_arrays)
{
    bool inputs = side == DATA_SET_INPUTS;
    size_t count = inputs ? m->input_count : m->output_count;
    TRY(read_numbered(a, folder, inputs ? "input" : "output", count, out_arrays));

    const char **names = ARENA_ARRAY(a, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = weir_port_name(inputs ? weir_program_input(m->program, i)
                                         : weir_program_output(m->program, i));
    order_by_name(a, names, out_arrays);
    for (size_t i = 0; i < out_arrays->count; i++)
        out_arrays->items[i].name = names[i];
    return NULL;
}
