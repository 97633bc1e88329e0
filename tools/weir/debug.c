/* `weir debug`: finds the node at which a run first goes wrong, and can cut it out. */
#include "tools/weir/commands.h"
#include "tools/weir/console.h"
#include "tools/weir/data_set.h"
#include "tools/weir/inputs.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"

#include <string.h>
#include <weir/debug.h>

static weir_status read_folder(arena *a, const char *folder, array_list *arrays)
{
    text_list names;
    TRY(list_folder(a, folder, &names));
    for (size_t i = 0; i < names.count; i++)
        TRY(arrays_read(a, path_join(a, folder, names.items[i]), arrays));
    return NULL;
}

/* A file whose one array has no name stands for the tensor that it is called after. */
static void name_after_file(arena *a, array *item)
{
    const char *name = path_name(item->file), *dot = strrchr(name, '.');
    item->name = arena_printf(a, "%.*s", (int)(dot ? dot - name : (long)strlen(name)), name);
}

/* Those of the data set that the inputs came from, if it has any and they are plain tensors. */
static void read_expected_outputs(arena *a, const model *m, array_list *arrays)
{
    const arguments *args = m->args;
    text_list sets = args->input_files;
    if (!sets.count)
        weir_status_free(list_data_sets(a, args->paths.items[0], &sets));
    if (args->input_pairs.count || args->input_files.count > 1 || !sets.count)
        return;
    port_list ports = {0};
    const weir_interface *interface = weir_model_interface(m->source);
    for (const weir_declared *p; (p = weir_interface_output(interface, ports.count));)
        VEC_PUSH(a, &ports, (port_info){p->name, p->dtype, p->rank, .dims = p->dims});
    group_list groups = group_ports(a, &ports);
    value_list values = {0};
    weir_status_free(data_set_outputs(a, &ports, sets.items[0], &values));
    for (size_t i = 0; values.count == groups.count && i < values.count; i++)
        if (!values.items[i].is_sequence && !values.items[i].is_absent)
            VEC_PUSH(a, arrays,
                     (array){groups.items[i].elements->name,
                             .tensor = values.items[i].tensors.items[0]});
}

static weir_status read_references(arena *a, const model *m, array_list *out_arrays)
{
    *out_arrays = (array_list){0};
    const text_list *paths = &m->args->references;
    if (!paths->count)
        read_expected_outputs(a, m, out_arrays);
    for (size_t i = 0; i < paths->count; i++)
        TRY((path_is_folder(paths->items[i]) ? read_folder : arrays_read)(a, paths->items[i],
                                                                          out_arrays));
    if (paths->count && !out_arrays->count)
        return status_new(WEIR_INVALID_ARGUMENT, "%s holds no tensor", paths->items[0]);
    for (size_t i = 0; i < out_arrays->count; i++)
        if (!out_arrays->items[i].name)
            name_after_file(a, &out_arrays->items[i]);
    return NULL;
}

static void free_diagnosis(void *diagnosis)
{
    weir_diagnosis_free(diagnosis);
}

static void print_json(arena *a, const weir_diagnosis *d)
{
    static const char *const faults[] = {"none",      "error",     "nan",
                                         "reference", "evaluator", "fusion"};
    printf("{\n  \"fault\": \"%s\",\n  \"origin\": %s,\n  \"tensor\": %s,\n  \"text\": %s\n}\n",
           faults[weir_diagnosis_fault(d)], quote_json(a, weir_diagnosis_origin(d)),
           quote_json(a, weir_diagnosis_tensor(d)), quote_json(a, weir_diagnosis_text(d)));
}

weir_status command_debug(arena *a, const arguments *args, bool *out_passed)
{
    const char *file = model_file(a, args->paths.items[0]);
    weir_pool *pool;
    model *m;
    TRY(open_pool(a, args, &pool));
    TRY(model_open(a, args, file, pool, &m));
    if (!m->source)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "%s is already compiled, and has no nodes; use the original model", file);
    array_list given, references;
    TRY(inputs_read(a, m, &given));
    TRY(inputs_match(a, m, &given));
    TRY(read_references(a, m, &references));

    weir_diagnosis *d;
    TRY(status_context(weir_model_debug(pool, m->source, model_feeds(a, &given), given.count,
                                        model_feeds(a, &references), references.count,
                                        args->scale_tol, &d),
                       "while debugging %s", file));
    arena_defer(a, free_diagnosis, d);
    progress_clear();
    *out_passed = weir_diagnosis_fault(d) == WEIR_FAULT_NONE;
    bool is_json = strcmp(args->format, "json") == 0;
    if (is_json)
        print_json(a, d);
    else
        fputs(weir_diagnosis_text(d), stdout);
    if (*out_passed || !args->cut)
        return NULL;
    TRY(flush_stdout());
    TRY(weir_diagnosis_cut(d, args->cut));
    if (!is_json)
        printf("The case is in %s, for weir test.\n", quote_bare(a, args->cut));
    return NULL;
}
