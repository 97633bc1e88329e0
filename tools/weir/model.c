/* Turns the MODEL of a command line into a program, and runs it. */
#include "tools/weir/model.h"

#include "codegen/compile.h"
#include "codegen/embed/embed.h"
#include "runtime/program.h"
#include "tools/weir/console.h"
#include "tools/weir/paths.h"
#include "tools/weir/text.h"

#include <inttypes.h>
#include <string.h>
#include <weir/import.h>

static void release_pool(void *pool)
{
    weir_pool_release(pool);
}

static void release_program(void *program)
{
    weir_program_release(program);
}

static void free_graph(void *graph)
{
    weir_graph_free(graph);
}

static void free_options(void *options)
{
    weir_options_free(options);
}

const char *model_file(arena *a, const char *path)
{
    return path_is_folder(path) ? path_join(a, path, "model.onnx") : path;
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

static weir_status make_options(arena *a, const arguments *args, weir_options **out_options)
{
    TRY(weir_options_create(out_options));
    weir_options *options = *out_options;
    arena_defer(a, free_options, options);
    weir_options_set_progress(options, progress_show, NULL);
    for (size_t i = 0; i < args->dims.count; i++)
        TRY(weir_options_set_dim(options, args->dims.items[i].name, args->dims.items[i].size));
    if (args->target)
        TRY(weir_options_set_target(options, args->target));
    if (args->name)
        TRY(weir_options_set_name(options, args->name));
    if (args->no_cache)
        TRY(weir_options_set_cache(options, NULL));
    return weir_options_set_thread_count(options, (int)args->threads);
}

/* Makes the model's program, or the file that `args` names if `m` is NULL. */
static weir_status compile(arena *a, const arguments *args, const char *file, model *m)
{
    weir_options *options;
    TRY(make_options(a, args, &options));
    progress_show(NULL, "reading the model", 0, 0);
    weir_graph *graph;
    TRY(weir_import(file, &graph));
    arena_defer(a, free_graph, graph);
    weir_status status = m ? compile_to_program(graph, options, &m->program, &m->was_cached)
                           : weir_compile_to_file(graph, options, args->output);
    progress_clear();
    return status_context(status, "while compiling %s", file);
}

/* ---- Loading ------------------------------------------------------------------------------ */

static weir_status refuse_recompiling(const char *file, const char *flag)
{
    return status_new(WEIR_INVALID_ARGUMENT,
                      "%s is already compiled, so %s cannot change it; use the original model",
                      file, flag);
}

/* On a compiled model, --dim can only choose among the sizes that were left open. */
static weir_status check_open_size(arena *a, const model *m, const char *name)
{
    buffer signature = {.arena = a};
    for (size_t i = 0; i < weir_program_input_count(m->program); i++) {
        const weir_port *port = weir_program_input(m->program, i);
        for (int axis = 0; axis < weir_port_rank(port); axis++)
            if (weir_port_dim(port, axis) < 0 && strcmp(weir_port_dim_name(port, axis), name) == 0)
                return NULL;
        buffer_printf(&signature, "\n  input %s is %s", quoted(a, weir_port_name(port)),
                      port_type_text(a, port));
    }
    return status_new(WEIR_INVALID_ARGUMENT, "%s was compiled with no open size named %s%s",
                      m->path, quoted(a, name), buffer_text(&signature));
}

weir_status model_open(arena *a, const arguments *args, const char *file, weir_pool *pool,
                       model *out_model)
{
    model m = {.args = args, .path = file, .pool = pool};
    arena *opening = arena_new(a);
    mapping executable;
    TRY(map_executable(opening, file, &executable));
    m.was_compiled = !executable.size;
    if (!m.was_compiled && args->target)
        return refuse_recompiling(file, "--target");
    TRY(m.was_compiled ? compile(opening, args, file, &m) : weir_program_load(file, &m.program));
    arena_defer(a, release_program, m.program);
    arena_free(opening);

    for (size_t i = 0; !m.was_compiled && i < args->dims.count; i++)
        TRY(check_open_size(a, &m, args->dims.items[i].name));
    m.input_count = weir_program_input_count(m.program);
    m.output_count = weir_program_output_count(m.program);
    *out_model = m;
    return NULL;
}

weir_status model_save(arena *a, const arguments *args, const char *file)
{
    mapping executable;
    TRY(map_executable(a, file, &executable));
    if (!executable.size)
        return compile(a, args, file, NULL);

    if (args->dims.count || args->target)
        return refuse_recompiling(file, args->target ? "--target" : "--dim");
    return status_context(embed_save(executable.bytes, executable.size, args->output, args->name),
                          "while converting %s", file);
}

/* ---- Running ------------------------------------------------------------------------------ */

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
