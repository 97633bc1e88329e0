/* Makes a trainer: imports the model once to choose its weights, and again for each of its graphs.
 */
#include "codegen/options.h"
#include "frontend/job.h"
#include "ir/rewrite.h"
#include "tools/model/releases.h"
#include "tools/train/trainer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct opening {
    weir_trainer *trainer;
    const char *path;
    const weir_graph *graph; /* in place of a file */
    const weir_import_options *import_options;
    const weir_trainer_options *options;
    const weir_options *compile_options;
} opening;

static weir_status import(const opening *o, import_training *training, ir_graph **out_graph)
{
    weir_trainer *t = o->trainer;
    training->trainable = o->options->trainable.items;
    training->trainable_count = o->options->trainable.count;
    if (o->graph) {
        *out_graph = ir_clone(arena_new(t->arena), o->graph, NULL);
        return weir_graph_status(*out_graph);
    }
    import_job job = {.path = t->source.path,
                      .bytes = t->source.contents.bytes,
                      .size = t->source.contents.size,
                      .options = o->import_options,
                      .training = training};
    TRY(import_model(job, out_graph, NULL));
    arena_defer(t->arena, free_graph, *out_graph);
    return NULL;
}

static import_training for_learning(const opening *o, const ir_node *(*make_key)(ir_graph *g))
{
    const weir_trainer_options *options = o->options;
    return (import_training){.chosen = &o->trainer->stored,
                             .is_training_mode = options->is_training_mode,
                             .wants_losses = !options->loss && !options->build_loss,
                             .make_key = make_key};
}

static weir_status choose_weights(const opening *o, ir_graph **out_graph)
{
    import_training *stored = &o->trainer->stored;
    *stored = for_learning(o, build_step_key);
    stored->chosen = NULL;
    TRY(import(o, stored, out_graph));
    if (stored->format == STORED_NOWHERE && stored->trainable_count)
        return status_new(WEIR_INVALID_ARGUMENT,
                          "a graph's constants have no names to choose by: make inputs of those "
                          "to train, and give their first values as weights");
    return NULL;
}

static weir_status check_model_inputs(const ir_graph *g)
{
    for (size_t i = 0; i < g->inputs.count; i++)
        if (!strncmp(g->inputs.items[i]->name, RESERVED_PREFIX, strlen(RESERVED_PREFIX)))
            return status_new(WEIR_UNSUPPORTED,
                              "the model has \"%s\", but names that start so are the trainer's own",
                              g->inputs.items[i]->name);
    return NULL;
}

static weir_status build_parts(const opening *o)
{
    weir_trainer *t = o->trainer;
    ir_graph *graphs[PART_COUNT];
    import_training predicting = {.chosen = &t->stored};
    TRY(import(o, &predicting, &graphs[PREDICT]));
    TRY(check_model_inputs(graphs[PREDICT]));

    import_training stepping = for_learning(o, build_step_key);
    TRY(import(o, &stepping, &graphs[STEP]));
    findings f = build_findings(graphs[STEP], o->options, &stepping);
    TRY(weir_graph_status(graphs[STEP]));
    build_step_key(graphs[STEP]); /* so that every step has the seed and the count as inputs */
    build_update(graphs[STEP], o->options, &f,
                 build_scalar_input(graphs[STEP], STEPS_NAME, WEIR_I64));
    build_combine(graphs[COMBINE] = ir_graph_new(arena_new(t->arena), NULL), &f);
    build_apply(graphs[APPLY] = ir_graph_new(arena_new(t->arena), NULL), o->options, &f);

    import_training replicating = for_learning(o, build_replica_key);
    TRY(import(o, &replicating, &graphs[GRADIENTS]));
    f = build_findings(graphs[GRADIENTS], o->options, &replicating);
    build_findings_outputs(graphs[GRADIENTS], &f);
    for (int i = 0; i < PART_COUNT; i++) {
        TRY(weir_graph_status(graphs[i]));
        t->parts[i].graph = graphs[i];
    }
    return NULL;
}

static bool has_size_named(const ir_graph *g, const char *name)
{
    for (size_t i = 0; i < g->inputs.count; i++)
        for (int axis = 0; axis < g->inputs.items[i]->rank; axis++) {
            const expr *size = g->inputs.items[i]->dims[axis];
            if (!expr_is_constant(size) && !strcmp(size->name, name))
                return true;
        }
    return false;
}

/* A compile refuses a size that its graph lacks, and only a step is sure to have them all. */
static weir_status share_options(weir_trainer *t, const weir_options *options)
{
    for (part *p = t->parts; p < t->parts + PART_COUNT; p++) {
        TRY(options_copy(options, &p->options));
        arena_defer(t->arena, free_options, p->options);
        options_clear_dims(p->options);
        for (const fixed_dim *dim = options->dims; dim; dim = dim->next) {
            if (has_size_named(p->graph, dim->name))
                TRY(weir_options_set_dim(p->options, dim->name, dim->size));
            else if (p == &t->parts[STEP])
                return status_new(WEIR_INVALID_ARGUMENT, "the batch has no size named \"%s\"",
                                  dim->name);
        }
    }
    return NULL;
}

static weir_status fill(void *context)
{
    const opening *o = context;
    weir_trainer *t = o->trainer;
    ir_graph *first;
    t->device = o->compile_options->device;
    if (o->path)
        TRY(model_source_open(t->arena, o->path, &t->source));
    TRY(choose_weights(o, &first));
    TRY(build_parts(o));
    TRY(share_options(t, o->compile_options));
    TRY(trainer_make_state(t, o->options));
    t->stored.trainable = NULL; /* which was the caller's */

    /* The variables have the weights now, and the kernel can read the files again. */
    for (size_t i = 0; i < first->files.count && !o->graph; i++)
        madvise(first->files.items[i].bytes, first->files.items[i].size, MADV_DONTNEED);
    if (t->source.is_mapped)
        madvise(t->source.contents.bytes, t->source.contents.size, MADV_DONTNEED);
    return NULL;
}

/* `missing` is the name of an argument that must not be NULL, but is. */
static weir_status make(opening o, mapping contents, const char *missing,
                        weir_trainer **out_trainer)
{
    if (out_trainer)
        *out_trainer = NULL;
    if (missing || !out_trainer)
        return missing_argument(missing ? missing : "out_trainer");
    o.options = o.options ? o.options : &default_trainer_options;
    o.compile_options = options_or_defaults(o.compile_options);
    if (!(o.trainer = calloc(1, sizeof *o.trainer)))
        return status_out_of_memory();
    o.trainer->source.contents = contents;
    o.trainer->arena = arena_new_root();
    weir_status status = o.trainer->arena ? arena_guard(fill, &o) : status_out_of_memory();
    if (status)
        weir_trainer_free(o.trainer);
    else
        *out_trainer = o.trainer;
    return status;
}

weir_status weir_trainer_open(const char *path, const weir_import_options *import_options,
                              const weir_trainer_options *trainer_options,
                              const weir_options *options, weir_trainer **out_trainer)
{
    opening o = {NULL, path, NULL, import_options, trainer_options, options};
    return make(o, (mapping){0}, path ? NULL : "path", out_trainer);
}

weir_status weir_trainer_open_memory(const void *bytes, size_t size,
                                     const weir_import_options *import_options,
                                     const weir_trainer_options *trainer_options,
                                     const weir_options *options, weir_trainer **out_trainer)
{
    opening o = {NULL, NULL, NULL, import_options, trainer_options, options};
    return make(o, (mapping){(void *)bytes, size}, size && !bytes ? "bytes" : NULL, out_trainer);
}

weir_status weir_trainer_open_graph(const weir_graph *graph,
                                    const weir_trainer_options *trainer_options,
                                    const weir_options *options, weir_trainer **out_trainer)
{
    opening o = {NULL, NULL, graph, NULL, trainer_options, options};
    return make(o, (mapping){0}, graph ? NULL : "graph", out_trainer);
}

void weir_trainer_free(weir_trainer *trainer)
{
    if (!trainer)
        return;
    for (const part *p = trainer->parts; p < trainer->parts + PART_COUNT; p++)
        for (size_t device = 0; device < COUNT_OF(p->programs); device++)
            weir_program_release(sync_load_pointer_acquire(&p->programs[device]));
    arena_free(trainer->arena);
    free(trainer);
}

const weir_graph *weir_trainer_graph(const weir_trainer *trainer, const char *part_name)
{
    static const char *const names[] = {"step", "gradients", "combine", "apply", "predict"};
    for (int i = 0; trainer && part_name && i < PART_COUNT; i++)
        if (!strcmp(part_name, names[i]))
            return trainer->parts[i].graph;
    return NULL;
}
