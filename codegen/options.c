/* Checks and keeps the settings for a compile. */
#include "codegen/options.h"

#include "codegen/room.h"
#include "runtime/devices.h"
#include "runtime/format.h"
#include "runtime/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

weir_status weir_options_create(weir_options **out_options)
{
    if (!out_options)
        return missing_argument("out_options");
    *out_options = calloc(1, sizeof(weir_options));
    return *out_options ? NULL : status_out_of_memory();
}

void options_clear_dims(weir_options *options)
{
    for (fixed_dim *dim = options->dims, *next; dim; dim = next) {
        next = dim->next;
        free(dim);
    }
    options->dims = NULL;
}

void weir_options_free(weir_options *options)
{
    if (options) {
        options_clear_dims(options);
        free(options->cache_folder);
    }
    free(options);
}

weir_status options_copy(const weir_options *source, weir_options **out_options)
{
    source = options_or_defaults(source);
    TRY(weir_options_create(out_options));
    weir_options *copy = *out_options;
    *copy = *source;
    copy->dims = NULL;
    copy->cache_folder = NULL;
    weir_status status =
        source->cache_folder ? weir_options_set_cache(copy, source->cache_folder) : NULL;
    for (const fixed_dim *dim = source->dims; dim && !status; dim = dim->next)
        status = weir_options_set_dim(copy, dim->name, dim->size);
    if (status) {
        weir_options_free(copy);
        *out_options = NULL;
    }
    return status;
}

weir_status weir_options_set_dim(weir_options *options, const char *name, int64_t size)
{
    if (!options || !name)
        return missing_argument(options ? "name" : "options");
    if (size < 0 || size > FORMAT_MAX_SIZE)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "cannot fix \"%s\" at %" PRId64 ": a size is from 0 to 2^48", name, size);

    fixed_dim **link = &options->dims;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    if (!*link) {
        size_t name_bytes = strlen(name) + 1;
        *link = calloc(1, sizeof(fixed_dim) + name_bytes);
        if (!*link)
            return status_out_of_memory();
        memcpy((*link)->name, name, name_bytes);
    }
    (*link)->size = size;
    return NULL;
}

weir_status weir_options_set_target(weir_options *options, const char *target)
{
    if (!options || !target)
        return missing_argument(options ? "target" : "options");
    return target_list_parse(target, &options->targets);
}

weir_status weir_options_set_device(weir_options *options, const char *device)
{
    if (!options || !device)
        return missing_argument(options ? "device" : "options");
    return device_parse(device, &options->device);
}

weir_status weir_options_set_precision(weir_options *options, const char *precision)
{
    if (!options || !precision)
        return missing_argument(options ? "precision" : "options");
    bool is_tf32 = strcmp(precision, "tf32") == 0, is_bf16 = strcmp(precision, "bf16") == 0;
    if (!is_tf32 && !is_bf16 && strcmp(precision, "f32") != 0)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "unknown precision \"%.100s\": use f32, tf32 or bf16", precision);
    options->allows_tf32 = is_tf32;
    options->allows_bf16 = is_bf16;
    return NULL;
}

weir_status weir_options_set_name(weir_options *options, const char *name)
{
    if (!options || !name)
        return missing_argument(options ? "name" : "options");
    TRY(header_check_name(name));
    memcpy(options->name, name, strlen(name) + 1);
    return NULL;
}

weir_status weir_options_set_thread_count(weir_options *options, int thread_count)
{
    if (!options)
        return missing_argument("options");
    if (thread_count < 0)
        return status_new(WEIR_INVALID_ARGUMENT, "cannot compile with %d threads", thread_count);
    options->thread_count = thread_count;
    return NULL;
}

weir_status weir_options_set_cache(weir_options *options, const char *folder)
{
    if (!options)
        return missing_argument("options");
    if (folder && !folder[0])
        return status_new(WEIR_INVALID_ARGUMENT, "the name of the cache's folder is empty");
    char *copy = folder ? strdup(folder) : NULL;
    if (folder && !copy)
        return status_out_of_memory();
    free(options->cache_folder);
    options->cache_folder = copy;
    options->has_cache_setting = true;
    return NULL;
}

void weir_options_set_progress(weir_options *options,
                               void (*report)(void *context, const char *stage, size_t done,
                                              size_t total),
                               void *context)
{
    if (!options)
        return;
    options->report = report;
    options->report_context = context;
}

const weir_options *options_or_defaults(const weir_options *options)
{
    static const weir_options defaults;
    return options ? options : &defaults;
}

weir_status options_targets(const weir_options *options, target_list *out_targets)
{
    options = options_or_defaults(options);
    target_list *list = out_targets;
    *list = options->targets;
    bool has_gpu = list->cuda.count || list->has_present_gpus;
    if (options->device >= DEVICE_CUDA && !has_gpu)
        list->has_present_gpus = true;
    else if (!list->count && (!has_gpu || options->device == DEVICE_CPU))
        list->items[list->count++] = target_native();
    list->cuda.allows_tf32 = options->allows_tf32;
    for (size_t i = 0; i < list->count; i++)
        list->items[i].allows_bf16 = options->allows_bf16;
    return list->has_present_gpus ? target_list_add_gpus(list) : NULL;
}

int options_thread_count(const weir_options *options)
{
    return room_thread_count(options->thread_count ? options->thread_count : host_thread_count());
}

void options_report(const weir_options *options, const char *stage, size_t done, size_t total)
{
    if (options->report)
        options->report(options->report_context, stage, done, total);
}
