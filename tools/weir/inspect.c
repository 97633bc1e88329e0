/* `weir inspect` and `weir diff`: print what the library sees in a model, or between two. */
#include "runtime/base/file.h"
#include "runtime/base/map.h"
#include "tools/weir/commands.h"
#include "tools/weir/console.h"
#include "tools/weir/inputs.h"
#include "tools/weir/paths.h"
#include "tools/weir/settings.h"

#include <stdlib.h>
#include <string.h>
#include <weir/inspect.h>

static void free_inspection(void *inspection)
{
    weir_inspection_free(inspection);
}

static weir_status open_inspection(arena *a, const arguments *args, const char *path,
                                   const char *output, weir_inspection **out_inspection)
{
    const char *file = model_file(a, path);
    if (output)
        TRY(check_destination(a, output, file));
    weir_options *options;
    weir_import_options *settings;
    TRY(model_options(a, args, &options));
    TRY(settings_make(a, args, file, &settings));
    weir_dim *sizes = ARENA_ARRAY(a, weir_dim, args->assumed.count);
    for (size_t i = 0; i < args->assumed.count; i++)
        sizes[i] = (weir_dim){args->assumed.items[i].size, args->assumed.items[i].name};
    TRY(weir_inspect(file, settings, options, sizes, args->assumed.count, out_inspection));
    arena_defer(a, free_inspection, *out_inspection);
    return NULL;
}

/* Takes over the text. */
static weir_status deliver(arena *a, const arguments *args, char *text)
{
    arena_defer(a, free, text);
    progress_clear();
    if (args->output)
        return file_replace(args->output, text, strlen(text));
    fputs(text, stdout);
    return NULL;
}

/* Leaves `m` with a program that has run on *out_inputs. */
static weir_status prepare_profile(arena *a, model *m, weir_tensor ***out_inputs)
{
    array_list given, outputs;
    TRY(inputs_read(a, m, &given));
    if (!given.count && !m->args->input_files.count) {
        TRY(model_prepare(a, m, &given, out_inputs));
        return inputs_generate(a, m, out_inputs);
    }
    TRY(inputs_match(a, m, &given));
    TRY(model_prepare(a, m, &given, out_inputs));
    return status_context(model_call(a, m, *out_inputs, &outputs), "while running %s", m->path);
}

/* The arguments, with an --assume for each size that only the inputs give. */
static arguments with_sizes_of(arena *a, const model *m, weir_tensor *const *inputs)
{
    arguments args = *m->args;
    map added = {0};
    for (size_t i = 0; i < m->input_count; i++) {
        const weir_port *port = weir_program_input(m->program, i);
        for (int axis = 0; axis < weir_port_rank(port); axis++) {
            const char *name = weir_port_dim_name(port, axis);
            if (weir_port_dim(port, axis) >= 0 || arguments_size(m->args, name) != NOT_GIVEN ||
                map_get(&added, name, strlen(name)))
                continue;
            map_put(a, &added, name, strlen(name), name);
            VEC_PUSH(a, &args.assumed, (named_size){name, weir_tensor_dims(inputs[i])[axis]});
        }
    }
    return args;
}

static weir_status report_with_profile(arena *a, const arguments *args)
{
    const char *file = model_file(a, args->paths.items[0]);
    if (args->output)
        TRY(check_destination(a, args->output, file));
    weir_pool *pool;
    model *m;
    weir_tensor **inputs;
    TRY(open_pool(a, args, &pool));
    TRY(model_open(a, args, file, pool, &m));
    TRY(prepare_profile(a, m, &inputs));

    arguments sized = with_sizes_of(a, m, inputs);
    weir_inspection *inspection;
    TRY(open_inspection(a, &sized, file, NULL, &inspection));
    progress_show(NULL, "profiling", 0, 0);
    char *html;
    TRY(weir_inspection_report(inspection, pool, m->program, inputs, m->input_count, &html));
    return deliver(a, args, html);
}

weir_status command_inspect(arena *a, const arguments *args)
{
    if (args->profile)
        return report_with_profile(a, args);
    weir_inspection *inspection;
    TRY(open_inspection(a, args, args->paths.items[0], args->output, &inspection));
    char *text;
    if (strcmp(args->format, "html") == 0)
        TRY(weir_inspection_report(inspection, NULL, NULL, NULL, 0, &text));
    else
        TRY(weir_inspection_render(inspection, args->stage, args->node, (int)args->radius,
                                   args->format, &text));
    return deliver(a, args, text);
}

weir_status command_diff(arena *a, const arguments *args, bool *out_are_same)
{
    const arguments *second = args->versus ? args->versus : args;
    weir_inspection *sides[2];
    TRY(open_inspection(a, args, args->paths.items[0], args->output, &sides[0]));
    TRY(open_inspection(a, second, args->paths.items[args->paths.count - 1], args->output,
                        &sides[1]));
    char *text;
    size_t count;
    TRY(weir_diff(sides[0], sides[1], args->format, &text, &count));
    *out_are_same = count == 0;
    return deliver(a, args, text);
}
