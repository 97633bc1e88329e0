/* Reads the inputs that the command line names, and matches them to the model's. */
#include "tools/weir/inputs.h"

#include "runtime/base/map.h"
#include "tools/weir/data_set.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"

#include <inttypes.h>
#include <string.h>

#define BAD_INPUT(...) status_new(WEIR_INVALID_ARGUMENT, __VA_ARGS__)

static const char *input_name(const model *m, size_t index)
{
    return weir_port_name(weir_program_input(m->program, index));
}

/* Adds a line to `status` for each of the model's inputs. */
static weir_status with_signature(arena *a, const model *m, weir_status status)
{
    buffer lines = {.arena = a};
    for (size_t i = 0; i < m->input_count; i++)
        buffer_printf(&lines, "\n    %s: %s", quoted(a, input_name(m, i)),
                      port_type_text(a, weir_program_input(m->program, i)));
    return status_context(status, "%s takes %s%s%s", m->path, counted(a, m->input_count, "input"),
                          m->input_count ? ":" : "", buffer_text(&lines));
}

static weir_status unknown_input(arena *a, const model *m, const char *name, const char *place)
{
    text_list names = {0};
    for (size_t i = 0; i < m->input_count; i++)
        VEC_PUSH(a, &names, input_name(m, i));
    return with_signature(a, m,
                          BAD_INPUT("the model has no input %s%s\n  in %s", quoted(a, name),
                                    suggestion(a, name, names.items, names.count), place));
}

/* ---- Reading ------------------------------------------------------------------------------ */

/* Both halves of NAME=FILE may hold '=', so NAME is the longest of the model's names that fits,
 * unless only a shorter one leaves a file that exists. NULL if none fits. */
static const char *name_of_pair(const model *m, const char *pair)
{
    const char *best = NULL;
    size_t best_score = 0;
    for (size_t i = 0; i < m->input_count; i++) {
        const char *name = input_name(m, i);
        size_t length = strlen(name);
        if (!starts_with(pair, name) || pair[length] != '=')
            continue;
        size_t score = 1 + length + (path_exists(pair + length + 1) ? strlen(pair) : 0);
        if (score > best_score) {
            best = name;
            best_score = score;
        }
    }
    return best;
}

static weir_status read_pair(arena *a, const model *m, const char *pair, array_list *arrays)
{
    const char *name = name_of_pair(m, pair);
    if (!name)
        return unknown_input(a, m, arena_printf(a, "%.*s", (int)strcspn(pair, "="), pair),
                             arena_printf(a, "--input %s", pair));

    const char *path = pair + strlen(name) + 1;
    array_list held = {0};
    TRY(status_context(arrays_read(a, path, &held), "for input %s", quoted(a, name)));
    for (size_t i = 0; i < held.count; i++) {
        if (held.count == 1 || strcmp(held.items[i].name, name) == 0) {
            VEC_PUSH(a, arrays, (array){name, path, held.items[i].tensor});
            return NULL;
        }
    }
    return BAD_INPUT("%s holds %s, and none is named %s", path, counted(a, held.count, "array"),
                     quoted(a, name));
}

static weir_status read_file_or_folder(arena *a, const model *m, const char *path,
                                       array_list *arrays)
{
    if (!path_is_folder(path))
        return arrays_read(a, path, arrays);
    array_list held;
    TRY(data_set_read(a, m, path, DATA_SET_INPUTS, &held));
    for (size_t i = 0; i < held.count; i++)
        VEC_PUSH(a, arrays, held.items[i]);
    return NULL;
}

weir_status inputs_read(arena *a, const model *m, array_list *out_arrays)
{
    const arguments *args = m->args;
    text_list files = args->input_files;
    if (!files.count && !args->input_pairs.count && path_is_folder(args->paths.items[0])) {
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
static weir_status check_type(arena *a, const model *m, const weir_port *port, const array *given)
{
    const weir_tensor *tensor = given->tensor;
    const char *found = arena_printf(a, "input %s is %s", quoted(a, weir_port_name(port)),
                                     tensor_type_text(a, tensor));
    bool fits = weir_tensor_dtype(tensor) == weir_port_dtype(port) &&
                weir_tensor_rank(tensor) == weir_port_rank(port);
    for (int axis = 0; fits && axis < weir_port_rank(port); axis++) {
        const char *name = weir_port_dim_name(port, axis);
        int64_t size = weir_tensor_dims(tensor)[axis], chosen = arguments_dim(m->args, name);
        if (weir_port_dim(port, axis) >= 0)
            fits = size == weir_port_dim(port, axis);
        else if (chosen != NOT_GIVEN && size != chosen)
            return BAD_INPUT("%s, but the model takes %s and --dim set %s = %" PRId64 "\n  in %s",
                             found, port_type_text(a, port), name, chosen, given->file);
    }
    return fits ? NULL
                : BAD_INPUT("%s, but the model takes %s\n  in %s", found, port_type_text(a, port),
                            given->file);
}

/* Puts each array in the slot of the input that it names. */
static weir_status assign(arena *a, const model *m, const array_list *arrays, const array **slots)
{
    map by_name = {0};
    for (size_t i = 0; i < m->input_count; i++)
        map_put(a, &by_name, input_name(m, i), strlen(input_name(m, i)), &slots[i]);

    for (size_t i = 0; i < arrays->count; i++) {
        const array *item = &arrays->items[i];
        if (!item->name && m->input_count != 1)
            return with_signature(
                a, m, BAD_INPUT("%s names no input; pass it as --input NAME=FILE", item->file));
        const char *name = item->name ? item->name : input_name(m, 0);
        const array **slot = map_get(&by_name, name, strlen(name));
        if (!slot)
            return unknown_input(a, m, name, item->file);
        if (*slot)
            return with_signature(a, m,
                                  BAD_INPUT("input %s is given twice, in %s and in %s",
                                            quoted(a, name), (*slot)->file, item->file));
        *slot = item;
    }
    return NULL;
}

weir_status inputs_match(arena *a, const model *m, const array_list *arrays,
                         weir_tensor ***out_inputs)
{
    const array **slots = ARENA_ARRAY(a, const array *, m->input_count);
    TRY(assign(a, m, arrays, slots));

    *out_inputs = ARENA_ARRAY(a, weir_tensor *, m->input_count);
    buffer missing = {.arena = a};
    for (size_t i = 0; i < m->input_count; i++) {
        if (slots[i]) {
            TRY(check_type(a, m, weir_program_input(m->program, i), slots[i]));
            (*out_inputs)[i] = slots[i]->tensor;
        } else {
            buffer_printf(&missing, "%s%s", missing.size ? ", " : "", quoted(a, input_name(m, i)));
        }
    }
    if (!missing.size)
        return NULL;
    return with_signature(a, m,
                          BAD_INPUT("missing input: %s; use --inputs FILE or --input NAME=FILE",
                                    buffer_text(&missing)));
}
