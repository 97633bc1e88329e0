/* Turns the MODEL of a command line into a program, and runs it. */
#include "tools/weir/model.h"

#include "codegen/compile.h"
#include "codegen/embed/embed.h"
#include "runtime/program.h"
#include "tools/model/model.h"
#include "tools/model/releases.h"
#include "tools/weir/console.h"
#include "tools/weir/paths.h"
#include "tools/weir/settings.h"
#include "tools/weir/text.h"

#include <string.h>

static void release_pool(void *pool)
{
    weir_pool_release(pool);
}

static void close_model(void *context)
{
    model *m = context;
    weir_program_release(m->program);
    weir_model_free(m->source);
}

const char *model_file(arena *a, const char *path)
{
    if (!path_is_folder(path))
        return path;
    const char *onnx = path_join(a, path, "model.onnx"), *symbol = NULL;
    text_list names = {0};
    if (!path_exists(onnx))
        weir_status_free(list_folder(a, path, &names));
    size_t symbol_count = 0;
    for (size_t i = 0; i < names.count; i++)
        if (ends_with(names.items[i], "-symbol.json") && !symbol_count++)
            symbol = path_join(a, path, names.items[i]);
    const char *text = path_join(a, path, "model.txt");
    return symbol_count == 1 ? symbol : names.count && path_exists(text) ? text : onnx;
}

weir_status open_pool(arena *a, const arguments *args, weir_pool **out_pool)
{
    TRY(weir_pool_create((int)args->threads, out_pool));
    arena_defer(a, release_pool, *out_pool);
    return NULL;
}

/* Leaves *out_bytes empty unless the file is an executable. A pipe can be read only once, so it
 * is left for the importer. */
static weir_status map_executable(arena *a, const char *file, mapping *out_bytes)
{
    *out_bytes = (mapping){0};
    if (!path_is_regular(file))
        return NULL;
    mapping bytes;
    TRY(map_file(a, file, &bytes));
    if (format_has_magic(bytes.bytes, bytes.size))
        *out_bytes = bytes;
    return NULL;
}

/* ---- Compiling ---------------------------------------------------------------------------- */

weir_status model_options(arena *a, const arguments *args, weir_options **out_options)
{
    TRY(weir_options_create(out_options));
    weir_options *options = *out_options;
    arena_defer(a, free_options, options);
    weir_options_set_progress(options, progress_show, NULL);
    for (size_t i = 0; i < args->dims.count; i++)
        TRY(weir_options_set_dim(options, args->dims.items[i].name, args->dims.items[i].size));
    if (args->target)
        TRY(weir_options_set_target(options, args->target));
    if (args->device)
        TRY(weir_options_set_device(options, args->device));
    if (args->precision)
        TRY(weir_options_set_precision(options, args->precision));
    if (args->name)
        TRY(weir_options_set_name(options, args->name));
    if (args->no_cache)
        TRY(weir_options_set_cache(options, NULL));
    return weir_options_set_thread_count(options, (int)args->threads);
}

static weir_status compile_to_file(arena *a, const arguments *args, const char *file)
{
    weir_options *options;
    weir_import_options *settings;
    TRY(model_options(a, args, &options));
    progress_show(NULL, "reading the model", 0, 0);
    TRY(settings_make(a, args, file, &settings));
    weir_graph *graph;
    TRY(weir_import_with(file, settings, &graph, NULL));
    arena_defer(a, free_graph, graph);
    weir_status status = weir_compile_to_file(graph, options, args->output);
    progress_clear();
    return status_context(status, "while compiling %s", file);
}

static weir_status open_source(arena *scratch, model *m)
{
    weir_options *options;
    weir_import_options *settings;
    TRY(model_options(scratch, m->args, &options));
    progress_show(NULL, "reading the model", 0, 0);
    TRY(settings_make(scratch, m->args, m->path, &settings));
    TRY(weir_model_open(m->path, settings, options, &m->source));
    for (size_t i = 0; i < m->source->input_count; i++) {
        const model_input *input = &m->source->inputs[i];
        port_role role = input->pin           ? PORT_PINNED
                         : input->is_optional ? PORT_DEFAULTED
                                              : PORT_REQUIRED;
        VEC_PUSH(m->arena, &m->inputs,
                 (port_info){input->declared->name, input->declared->dtype, input->rank,
                             input->dims, role, input->is_inferred});
    }
    return NULL;
}

/* ---- Loading ------------------------------------------------------------------------------ */

static weir_status check_flags_for_compiled(const arguments *args, const char *file)
{
    const char *flag = args->target      ? "--target"
                       : args->precision ? "--precision"
                                         : settings_first_flag(args);
    if (!flag && args->device && args->command == COMMAND_COMPILE)
        flag = "--device";
    if (!flag && args->dims.count && args->command == COMMAND_COMPILE)
        flag = "--dim";
    if (!flag)
        return NULL;
    return status_new(WEIR_INVALID_ARGUMENT,
                      "%s is already compiled, so %s cannot change it; use the original model",
                      file, flag);
}

/* On a compiled model, --dim can only choose among the sizes that were left open. */
static weir_status check_open_size(arena *a, const model *m, const char *name)
{
    buffer signature = {.arena = a};
    for (size_t i = 0; i < m->inputs.count; i++) {
        const port_info *p = &m->inputs.items[i];
        for (int axis = 0; axis < p->rank; axis++)
            if (p->dims[axis].size < 0 && strcmp(p->dims[axis].name, name) == 0)
                return NULL;
        buffer_printf(&signature, "\n  input %s is %s", quote_name(a, p->name),
                      port_type_text(a, p));
    }
    return status_append(status_new(WEIR_INVALID_ARGUMENT,
                                    "%s was compiled with no open size named %s", m->path,
                                    quote_name(a, name)),
                         buffer_text(&signature));
}

static weir_status open_compiled(arena *scratch, model *m)
{
    TRY(check_flags_for_compiled(m->args, m->path));
    TRY(weir_program_load_on(m->path, m->args->device, &m->program));
    m->inputs = ports_of_program(m->arena, m->program, weir_program_input);
    for (size_t i = 0; i < m->args->dims.count; i++)
        TRY(check_open_size(scratch, m, m->args->dims.items[i].name));
    return NULL;
}

weir_status model_open(arena *a, const arguments *args, const char *file, weir_pool *pool,
                       model **out_model)
{
    model *m = *out_model = ARENA_NEW(a, model);
    *m = (model){.arena = a, .args = args, .path = file, .pool = pool};
    arena_defer(a, close_model, m);
    arena *opening = arena_new(a);
    mapping executable;
    TRY(map_executable(opening, file, &executable));
    TRY((executable.size ? open_compiled : open_source)(opening, m));
    arena_free(opening);
    return NULL;
}

weir_status model_save(arena *a, const arguments *args, const char *file)
{
    mapping executable;
    TRY(map_executable(a, file, &executable));
    if (!executable.size)
        return compile_to_file(a, args, file);
    TRY(check_flags_for_compiled(args, file));
    return status_context(embed_save(executable.bytes, executable.size, args->output, args->name),
                          "while converting %s", file);
}

/* ---- Running ------------------------------------------------------------------------------ */

const weir_feed *model_feeds(arena *a, const array_list *arrays)
{
    weir_feed *feeds = ARENA_ARRAY(a, weir_feed, arrays->count);
    for (size_t i = 0; i < arrays->count; i++)
        feeds[i] = (weir_feed){arrays->items[i].name, arrays->items[i].tensor};
    return feeds;
}

static weir_status choose_program(arena *a, model *m, const array_list *given, bool is_retry)
{
    const weir_feed *feeds = model_feeds(a, given);
    weir_program *program;
    weir_status status =
        model_select(m->source, feeds, given->count, is_retry, &program, &m->was_cached);
    progress_clear();
    TRY(status_context(status, "while compiling %s", m->path));
    weir_program_release(m->program);
    m->program = program;
    return NULL;
}

/* The program's inputs are some of those given, in the same order. */
static weir_tensor **order_inputs(arena *a, model *m, const array_list *given)
{
    m->input_count = weir_program_input_count(m->program);
    m->output_count = weir_program_output_count(m->program);
    weir_tensor **inputs = ARENA_ARRAY(a, weir_tensor *, m->input_count);
    for (size_t i = 0, found = 0; i < given->count && found < m->input_count; i++)
        if (strcmp(given->items[i].name, weir_port_name(weir_program_input(m->program, found))) ==
            0)
            inputs[found++] = given->items[i].tensor;
    return inputs;
}

weir_status model_prepare(arena *a, model *m, const array_list *given, weir_tensor ***out_inputs)
{
    if (m->source)
        TRY(choose_program(a, m, given, false));
    *out_inputs = order_inputs(a, m, given);
    return NULL;
}

bool model_retry(arena *a, model *m, const array_list *given, weir_tensor ***out_inputs,
                 weir_status *status)
{
    if (!m->source || !given->count || !weir_status_needs_specialising(*status))
        return false;
    const weir_program *failed = m->program;
    weir_status refusal = choose_program(a, m, given, true);
    if (!refusal && m->program == failed)
        return false;
    weir_status_free(*status);
    *status = refusal;
    *out_inputs = order_inputs(a, m, given);
    return !refusal;
}

weir_status model_call(arena *a, const model *m, weir_tensor *const *inputs,
                       array_list *out_outputs)
{
    weir_tensor **tensors = ARENA_ARRAY(a, weir_tensor *, m->output_count);
    TRY(weir_call(m->pool, m->program, inputs, m->input_count, tensors, m->output_count));
    *out_outputs = (array_list){0};
    for (size_t i = 0; i < m->output_count; i++) {
        keep_tensor(a, tensors[i]);
        const char *name = weir_port_name(weir_program_output(m->program, i));
        VEC_PUSH(a, out_outputs, (array){.name = name, .tensor = tensors[i]});
    }
    return NULL;
}

weir_status model_run(arena *a, model *m, const array_list *given, array_list *out_outputs)
{
    weir_tensor **inputs;
    TRY(model_prepare(a, m, given, &inputs));
    weir_status status;
    do
        status = status_context(model_call(a, m, inputs, out_outputs), "while running %s", m->path);
    while (model_retry(a, m, given, &inputs, &status));
    return status;
}
