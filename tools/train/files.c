/* A trainer's checkpoints, and the way of its weights back into the model's files. */
#include "frontend/onnx/stored.h"
#include "runtime/base/quote.h"
#include "runtime/releases.h"
#include "runtime/tensor.h"
#include "tools/train/trainer.h"

#include <stdlib.h>
#include <string.h>

/* A checkpoint without it, as a device saves from a compiled step, is of version 1. */
#define VERSION_KEY "weir.trainer"
#define VERSION "1"

static weir_status require(const void *a, const void *b, const char *names)
{
    return a && b ? NULL : status_new(WEIR_INVALID_ARGUMENT, "%s is NULL", names);
}

weir_status weir_trainer_save(weir_trainer *trainer, const char *path, const char *const *metadata,
                              int64_t nanoseconds, weir_run **out_run)
{
    if (out_run)
        *out_run = NULL;
    TRY(require(trainer, (const void *)out_run, "the trainer or `out_run`"));
    size_t count = 0;
    while (metadata && metadata[count])
        count++;
    const char **entries = (const char **)calloc(count + 3, sizeof *entries);
    if (!entries)
        return status_out_of_memory();
    entries[0] = VERSION_KEY;
    entries[1] = VERSION;
    for (size_t i = 0; i < count; i++)
        entries[2 + i] = metadata[i];
    weir_status status =
        weir_checkpoint_save(path, WEIR_SAFETENSORS, trainer->names.items, trainer->state.items,
                             trainer->state.count, entries, nanoseconds, out_run);
    free((void *)entries);
    return status;
}

weir_status weir_trainer_restore(weir_trainer *trainer, const weir_checkpoint *checkpoint,
                                 weir_run **out_run)
{
    if (out_run)
        *out_run = NULL;
    TRY(require(trainer, (const void *)out_run, "the trainer or `out_run`"));
    TRY(require(checkpoint, checkpoint, "the checkpoint"));
    for (const char *const *entry = weir_checkpoint_metadata(checkpoint); *entry; entry += 2)
        if (!strcmp(entry[0], VERSION_KEY) && strcmp(entry[1], VERSION) != 0)
            return status_new(
                WEIR_UNSUPPORTED,
                "the checkpoint is from a later trainer: this one reads version " VERSION);
    return weir_checkpoint_restore(checkpoint, trainer->names.items, trainer->state.items,
                                   trainer->state.count, 0, out_run);
}

/* ---- Exporting ---------------------------------------------------------------------------- */

typedef struct exporting {
    weir_trainer *trainer;
    const char *path;
    arena *arena;
} exporting;

/* A weight's value as the file has it, on the CPU. The arena keeps it. */
static weir_status as_stored(arena *a, const stored_tensor *s, const weir_tensor *value,
                             const void **out_elements)
{
    weir_tensor *here;
    if (weir_tensor_dtype(value) != s->input->dtype || weir_tensor_rank(value) != s->rank ||
        (s->rank &&
         memcmp(weir_tensor_dims(value), s->dims, (size_t)s->rank * sizeof *s->dims) != 0))
        return status_new(WEIR_INVALID_ARGUMENT, "%s has become %s, but must be %s%s",
                          quote_name(a, s->name), quote_type(a, value),
                          weir_dtype_name(s->input->dtype), quote_shape(a, s->rank, s->dims));
    TRY(tensor_to_device(value, DEVICE_CPU, &here));
    arena_defer(a, release_tensor, here);
    *out_elements = weir_tensor_data(here);
    if (s->dtype != s->input->dtype) {
        void *narrowed = arena_alloc(a, s->byte_count, 1);
        convert_floats(narrowed, s->dtype, *out_elements, s->input->dtype,
                       s->byte_count / dtype_size(s->dtype));
        *out_elements = narrowed;
    }
    return NULL;
}

static weir_status write_params(arena *a, const import_training *stored, const void *const *values,
                                const char *path)
{
    size_t count = stored->tensors.count;
    const char **names = ARENA_ARRAY(a, const char *, count);
    weir_variable **variables = ARENA_ARRAY(a, weir_variable *, count);
    for (size_t i = 0; i < count; i++) {
        const stored_tensor *s = stored->tensors.items[i];
        weir_tensor *tensor;
        TRY(weir_tensor_create(s->dtype, s->rank, s->dims, &tensor));
        arena_defer(a, release_tensor, tensor);
        if (s->byte_count)
            memcpy(weir_tensor_data(tensor), values[i] ? values[i] : s->data, s->byte_count);
        TRY(weir_variable_create(tensor, &variables[i]));
        arena_defer(a, release_variable, variables[i]);
        names[i] = s->stored_name;
    }
    weir_run *run;
    TRY(weir_checkpoint_save(path, WEIR_MXNET_PARAMS, names, variables, count, NULL, -1, &run));
    arena_defer(a, release_run, run);
    return weir_run_wait(run);
}

static weir_status export(void *context)
{
    const exporting *e = context;
    const weir_trainer *t = e->trainer;
    weir_run *run;
    TRY(model_source_check(&t->source));
    TRY(weir_fetch(t->state.items, t->lists[WEIR_TRAINER_WEIGHTS].count, &run));
    arena_defer(e->arena, release_run, run);
    TRY(weir_run_wait(run));

    /* The state starts with the stored tensors that it has, in their order. */
    const void **values = ARENA_ARRAY(e->arena, const void *, t->stored.tensors.count);
    for (size_t i = 0, next = 0; i < t->stored.tensors.count; i++) {
        const stored_tensor *s = t->stored.tensors.items[i];
        if (stored_is_learned(s))
            TRY(as_stored(e->arena, s, weir_run_output(run, next++), &values[i]));
    }
    if (t->stored.format == STORED_IN_PARAMS)
        return write_params(e->arena, &t->stored, values, e->path);
    return onnx_write(e->arena, t->source.contents.bytes, t->source.contents.size, &t->stored,
                      values, e->path);
}

weir_status weir_trainer_export(weir_trainer *trainer, const char *path)
{
    TRY(require(trainer, path, "the trainer or the path"));
    if (trainer->stored.format == STORED_NOWHERE)
        return status_new(WEIR_UNSUPPORTED, "only an ONNX or MXNet model has a file for its "
                                            "weights: save them as a checkpoint instead");
    const char *extension = strrchr(path, '.');
    if (trainer->stored.format == STORED_IN_PARAMS && extension && !strcmp(extension, ".onnx"))
        return status_new(WEIR_INVALID_ARGUMENT,
                          "an MXNet model exports a .params file, not ONNX, so it cannot write %s",
                          path);
    exporting e = {trainer, path, arena_new_root()};
    weir_status status = e.arena ? arena_guard(export, &e) : status_out_of_memory();
    arena_free(e.arena);
    return status;
}
