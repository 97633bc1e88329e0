/* `weir inspect` and `weir diff`: print what the library sees in a model, or between two. */
#include "runtime/base/file.h"
#include "tools/weir/commands.h"
#include "tools/weir/console.h"
#include "tools/weir/model.h"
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

weir_status command_inspect(arena *a, const arguments *args)
{
    weir_inspection *inspection;
    TRY(open_inspection(a, args, args->paths.items[0], args->output, &inspection));
    char *text;
    TRY(weir_inspection_print(inspection, args->stage, args->node, (int)args->radius, args->format,
                              &text));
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
