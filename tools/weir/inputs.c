/* Reads the inputs that the command line names, and matches them to the model's. */
#include "tools/weir/inputs.h"

#include "runtime/base/map.h"
#include "tools/weir/data_set.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"
#include "tools/weir/values.h"

#include <inttypes.h>
#include <string.h>

#define BAD_INPUT(...) status_new(WEIR_INVALID_ARGUMENT, __VA_ARGS__)

/* Adds a line to `status` for each of the inputs that must be given. */
static weir_status with_signature(arena *a, const model *m, weir_status status)
{
    buffer lines = {.arena = a};
    size_t count = 0;
    for (size_t i = 0; i < m->inputs.count; i++) {
        const port_info *p = &m->inputs.items[i];
        if (p->role == PORT_REQUIRED)
            buffer_printf(&lines, "\n    %s: %s", quote_name(a, p->name), port_type_text(a, p));
        count += p->role == PORT_REQUIRED;
    }
    status = status_context(status, "%s takes %s%s", m->path, counted(a, count, "input"),
                            count ? ":" : "");
    return status_append(status, buffer_text(&lines));
}

static weir_status unknown_input(arena *a, const model *m, const char *name, const char *place)
{
    return with_signature(a, m, unknown_port(a, &m->inputs, name, place));
}

/* ---- Reading ------------------------------------------------------------------------------ */

static weir_status read_for_port(arena *a, const model *m, const port_info *p, const char *path,
                                 array_list *arrays)
{
    group_list groups = group_ports(a, &m->inputs);
    for (size_t i = 0; i < groups.count && ends_with(path, ".pb"); i++) {
        port_value v;
        if (groups.items[i].elements == p) {
            TRY(value_read(a, path, &groups.items[i], &v));
            return value_pack(a, &v, &groups.items[i], arrays);
        }
    }
    weir_tensor *tensor;
    TRY(arrays_read_one(a, path, p->name, &tensor));
    VEC_PUSH(a, arrays, (array){p->name, path, tensor});
    return NULL;
}

static weir_status read_pair(arena *a, const model *m, const char *pair, array_list *arrays)
{
    const port_info *p = port_of_pair(&m->inputs, pair);
    if (!p)
        return unknown_input(a, m, arena_printf(a, "%.*s", (int)strcspn(pair, "="), pair),
                             arena_printf(a, "--input %s", pair));
    return status_context(read_for_port(a, m, p, pair + strlen(p->name) + 1, arrays),
                          "for input %s", quote_name(a, p->name));
}

static weir_status read_file_or_folder(arena *a, const model *m, const char *path,
                                       array_list *arrays)
{
    return path_is_folder(path) ? data_set_inputs(a, m, path, arrays)
                                : arrays_read(a, path, arrays);
}

weir_status inputs_read(arena *a, const model *m, array_list *out_arrays)
{
    const arguments *args = m->args;
    text_list files = args->input_files;
    if (!files.count && !args->input_pairs.count && !args->assumed.count &&
        path_is_folder(args->paths.items[0])) {
        TRY(list_data_sets(a, args->paths.items[0], &files));
        files.count = files.count ? 1 : 0;
    }

    *out_arrays = (array_list){0};
    for (size_t i = 0; i < files.count; i++)
        TRY(read_file_or_folder(a, m, files.items[i], out_arrays));
    for (size_t i = 0; i < args->input_pairs.count; i++)
        TRY(read_pair(a, m, args->input_pairs.items[i], out_arrays));
    return NULL;
}

/* ---- Matching ----------------------------------------------------------------------------- */

/* The runtime checks shapes too, but cannot name the file, and knows nothing of --dim. */
static weir_status check_type(arena *a, const model *m, const port_info *p, const array *given)
{
    const weir_tensor *tensor = given->tensor;
    const char *found =
        arena_printf(a, "input %s is %s", quote_name(a, p->name), quote_type(a, tensor));
    bool fits = weir_tensor_dtype(tensor) == p->dtype &&
                (p->rank < 0 || weir_tensor_rank(tensor) == p->rank);
    for (int axis = 0; fits && axis < p->rank; axis++) {
        weir_dim dim = p->dims[axis];
        int64_t size = weir_tensor_dims(tensor)[axis];
        int64_t chosen = dim.name ? arguments_dim(m->args, dim.name) : NOT_GIVEN;
        if (dim.size >= 0)
            fits = size == dim.size;
        else if (chosen != NOT_GIVEN && size != chosen)
            return BAD_INPUT("%s, but the model takes %s and --dim set %s = %" PRId64 "\n  in %s",
                             found, port_type_text(a, p), dim.name, chosen, given->file);
    }
    return fits || p->is_inferred ? NULL
                                  : BAD_INPUT("%s, but the model takes %s\n  in %s", found,
                                              port_type_text(a, p), given->file);
}

/* Puts each array in the slot of the input that it names. */
static weir_status assign(arena *a, const model *m, const array_list *arrays, array *slots)
{
    map by_name = {0};
    const char *only = NULL;
    size_t required = 0;
    for (size_t i = 0; i < m->inputs.count; i++) {
        const port_info *p = &m->inputs.items[i];
        map_put(a, &by_name, p->name, strlen(p->name), &slots[i]);
        if (p->role == PORT_REQUIRED)
            only = required++ ? NULL : p->name;
    }

    for (size_t i = 0; i < arrays->count; i++) {
        const array *item = &arrays->items[i];
        const char *name = item->name ? item->name : only;
        if (!name)
            return with_signature(
                a, m, BAD_INPUT("%s names no input; pass it as --input NAME=FILE", item->file));
        array *slot = map_get(&by_name, name, strlen(name));
        if (!slot)
            return unknown_input(a, m, name, item->file);
        if (slot->tensor)
            return with_signature(a, m,
                                  BAD_INPUT("input %s is given twice, in %s and in %s",
                                            quote_name(a, name), slot->file, item->file));
        *slot = (array){name, item->file, item->tensor};
    }
    return NULL;
}

/* An optional that is given is present, and one that is not is absent. */
static weir_status settle_optionals(arena *a, const model *m, array *slots)
{
    group_list groups = group_ports(a, &m->inputs);
    for (size_t i = 0; i < groups.count; i++) {
        const port_group *group = &groups.items[i];
        array *first = &slots[group->elements - m->inputs.items];
        if (!group->present || group->present->role != PORT_REQUIRED)
            continue;
        array_list packed = {0};
        TRY(value_pack(a, &(port_value){.file = m->path, .is_absent = !first->tensor}, group,
                       &packed));
        for (size_t j = first->tensor ? packed.count - 1 : 0; j < packed.count; j++)
            if (!first[j].tensor && group->elements[j].role == PORT_REQUIRED)
                first[j] = packed.items[j];
    }
    return NULL;
}

weir_status inputs_match(arena *a, const model *m, array_list *arrays)
{
    array *slots = ARENA_ARRAY(a, array, m->inputs.count);
    TRY(assign(a, m, arrays, slots));
    TRY(settle_optionals(a, m, slots));

    *arrays = (array_list){0};
    buffer missing = {.arena = a};
    for (size_t i = 0; i < m->inputs.count; i++) {
        const port_info *p = &m->inputs.items[i];
        if (slots[i].tensor) {
            TRY(check_type(a, m, p, &slots[i]));
            VEC_PUSH(a, arrays, slots[i]);
        } else if (p->role == PORT_REQUIRED) {
            buffer_printf(&missing, "%s%s", missing.size ? ", " : "", quote_name(a, p->name));
        }
    }
    if (!missing.size)
        return NULL;
    return with_signature(a, m,
                          BAD_INPUT("missing input: %s; use --inputs FILE or --input NAME=FILE",
                                    buffer_text(&missing)));
}
