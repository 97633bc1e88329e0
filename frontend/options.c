/* The caller's options for an import. */
#include "frontend/job.h"
#include "runtime/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct change {
    weir_import_options *options;
    const char *text; /* an input's name, or a path */
    const weir_tensor *value;
    int rank;
    const weir_dim *dims;
    weir_dtype dtype;
    const weir_import_options *source;
} change;

const weir_dim *import_copy_dims(arena *a, int rank, const weir_dim *dims)
{
    weir_dim *copy = ARENA_COPY(a, weir_dim, dims, (size_t)max_i64(rank, 0));
    for (int axis = 0; axis < rank; axis++)
        if (dims[axis].name)
            copy[axis] = (weir_dim){-1, arena_printf(a, "%s", dims[axis].name)};
    return copy;
}

weir_status weir_import_options_create(weir_import_options **out_options)
{
    if (!out_options)
        return status_new(WEIR_INVALID_ARGUMENT, "out_options is NULL");
    weir_import_options *options = calloc(1, sizeof *options);
    if (options && !(options->arena = arena_new_root())) {
        free(options);
        options = NULL;
    }
    *out_options = options;
    return options ? NULL : status_out_of_memory();
}

void weir_import_options_free(weir_import_options *options)
{
    if (options)
        arena_free(options->arena);
    free(options);
}

const import_setting *import_setting_of(const import_job *job, const char *name)
{
    static const import_setting none = {.rank = -1};
    const import_setting *found = map_get(&job->options->by_name, name, strlen(name));
    return found ? found : &none;
}

static import_setting *setting_to_change(const change *c)
{
    weir_import_options *options = c->options;
    arena *a = options->arena;
    import_setting *setting = map_get(&options->by_name, c->text, strlen(c->text));
    if (!setting) {
        setting = ARENA_NEW(a, import_setting);
        *setting = (import_setting){.name = arena_printf(a, "%s", c->text), .rank = -1};
        VEC_PUSH(a, &options->settings, setting);
        map_put(a, &options->by_name, c->text, strlen(c->text), setting);
    }
    return setting;
}

static weir_status pin(void *context)
{
    const change *c = context;
    arena *a = c->options->arena;
    if (!c->value)
        return status_new(WEIR_INVALID_ARGUMENT, "the value for \"%s\" is NULL", c->text);
    int rank = weir_tensor_rank(c->value);
    weir_dim *dims = ARENA_ARRAY(a, weir_dim, (size_t)rank);
    for (int axis = 0; axis < rank; axis++)
        dims[axis].size = weir_tensor_dims(c->value)[axis];
    size_t size = weir_tensor_byte_count(c->value);
    void *data = ARENA_ARRAY(a, char, size);
    weir_tensor *readable;
    TRY(tensor_to_device(c->value, DEVICE_CPU, &readable));
    memcpy(data, readable->data, size);
    weir_tensor_release(readable);
    import_setting *setting = setting_to_change(c);
    *setting =
        (import_setting){setting->name, false, rank, dims, weir_tensor_dtype(c->value), data, size};
    return NULL;
}

static weir_status expose(void *context)
{
    import_setting *setting = setting_to_change(context);
    if (setting->data)
        *setting = (import_setting){setting->name, .rank = -1};
    setting->exposed = true;
    return NULL;
}

static weir_status set_shape(void *context)
{
    const change *c = context;
    arena *a = c->options->arena;
    if (c->rank < 0 || c->rank > WEIR_MAX_RANK || (c->rank && !c->dims))
        return status_new(WEIR_INVALID_ARGUMENT, "the shape of \"%s\" must have from 0 to %d sizes",
                          c->text, WEIR_MAX_RANK);
    const weir_dim *dims = import_copy_dims(a, c->rank, c->dims);
    for (int axis = 0; axis < c->rank; axis++) {
        if (dims[axis].size < -1)
            return status_new(WEIR_INVALID_ARGUMENT,
                              "the shape of \"%s\" has the negative size %" PRId64, c->text,
                              dims[axis].size);
    }
    import_setting *setting = setting_to_change(c);
    *setting =
        (import_setting){setting->name, setting->exposed, c->rank, dims, .dtype = setting->dtype};
    return NULL;
}

static weir_status set_dtype(void *context)
{
    const change *c = context;
    if (!weir_dtype_name(c->dtype))
        return status_new(WEIR_INVALID_ARGUMENT, "%d is not an element type", (int)c->dtype);
    import_setting *setting = setting_to_change(c);
    if (setting->data)
        *setting = (import_setting){setting->name, .rank = -1};
    setting->dtype = c->dtype;
    return NULL;
}

static weir_status set_params(void *context)
{
    const change *c = context;
    c->options->params = arena_printf(c->options->arena, "%s", c->text);
    return NULL;
}

static weir_status tap(void *context)
{
    const change *c = context;
    arena *a = c->options->arena;
    VEC_PUSH(a, &c->options->taps, arena_printf(a, "%s", c->text));
    return NULL;
}

static weir_status copy_settings(void *context)
{
    const change *c = context;
    arena *a = c->options->arena;
    for (size_t i = 0; i < c->source->settings.count; i++) {
        const import_setting *from = c->source->settings.items[i];
        import_setting *to = setting_to_change(&(change){c->options, .text = from->name});
        *to = (import_setting){to->name, from->exposed, from->rank, .dtype = from->dtype};
        to->dims = import_copy_dims(a, from->rank, from->dims);
        to->data = from->data ? arena_copy(a, from->data, from->byte_count, 1) : NULL;
        to->byte_count = from->byte_count;
    }
    for (size_t i = 0; i < c->source->taps.count; i++)
        tap(&(change){c->options, .text = c->source->taps.items[i]});
    if (c->source->params)
        c->options->params = arena_printf(a, "%s", c->source->params);
    return NULL;
}

weir_status import_options_copy(const weir_import_options *source,
                                weir_import_options **out_options)
{
    TRY(weir_import_options_create(out_options));
    weir_status status =
        source ? arena_guard(copy_settings, &(change){*out_options, .source = source}) : NULL;
    if (status) {
        weir_import_options_free(*out_options);
        *out_options = NULL;
    }
    return status;
}

static weir_status apply(weir_status (*make)(void *context), change c)
{
    if (!c.options || !c.text)
        return status_new(WEIR_INVALID_ARGUMENT, "%s is NULL", c.options ? "the name" : "options");
    return arena_guard(make, &c);
}

weir_status weir_import_options_pin(weir_import_options *options, const char *input,
                                    const weir_tensor *value)
{
    return apply(pin, (change){options, input, .value = value});
}

weir_status weir_import_options_expose(weir_import_options *options, const char *input)
{
    return apply(expose, (change){options, .text = input});
}

weir_status weir_import_options_set_shape(weir_import_options *options, const char *input, int rank,
                                          const weir_dim *dims)
{
    return apply(set_shape, (change){options, input, .rank = rank, .dims = dims});
}

weir_status weir_import_options_set_dtype(weir_import_options *options, const char *input,
                                          weir_dtype dtype)
{
    return apply(set_dtype, (change){options, input, .dtype = dtype});
}

weir_status weir_import_options_set_params(weir_import_options *options, const char *path)
{
    return apply(set_params, (change){options, .text = path});
}

weir_status weir_import_options_tap(weir_import_options *options, const char *tensor)
{
    return apply(tap, (change){options, .text = tensor});
}
