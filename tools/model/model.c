/* Opens a model: imports it once, and notes what its inputs are and what they need. */
#include "tools/model/model.h"

#include "codegen/options.h"

#include <stdlib.h>
#include <string.h>

typedef struct opening {
    weir_model *model;
    const char *path; /* NULL if the source is already set */
} opening;

static void add_bits(atomic_word *word, uint64_t bits)
{
    for (uint64_t old = sync_load(word); bits & ~old; old = sync_load(word))
        sync_replace(word, old, old | bits);
}

bool model_learn(weir_model *model, const weir_interface *interface, bool has_failed)
{
    bool needs_any = false;
    for (size_t i = 0; i < model->input_count && weir_interface_input(interface, i); i++) {
        const weir_declared *port = weir_interface_input(interface, i);
        uint64_t bits = port->flags & WEIR_NEEDS_SHAPE ? port->needed_axes : 0;
        if (port->flags & WEIR_NEEDS_VALUE)
            bits = NEED_VALUE;
        add_bits(has_failed ? &model->inputs[i].needs : &model->inputs[i].retry_needs, bits);
        needs_any |= (port->flags & (WEIR_NEEDS_VALUE | WEIR_NEEDS_SHAPE)) != 0;
    }
    return needs_any;
}

static weir_dim fixed_by_options(const weir_options *options, weir_dim dim)
{
    for (const fixed_dim *fixed = options->dims; fixed && dim.name; fixed = fixed->next)
        if (strcmp(fixed->name, dim.name) == 0)
            dim.size = fixed->size;
    return dim;
}

static void describe_input(weir_model *model, const weir_declared *port, model_input *input)
{
    const import_setting *setting =
        import_setting_of(&(import_job){.options = model->import_options}, port->name);
    bool is_shaped = setting->rank >= 0;
    *input = (model_input){
        .declared = port,
        .pin = setting->data ? setting : NULL,
        .is_optional = setting->data || (port->flags & WEIR_HAS_DEFAULT && !setting->exposed),
        .is_inferred = port->flags & WEIR_INFERRED,
        .rank = is_shaped ? setting->rank : port->rank,
    };
    input->dims = ARENA_ARRAY(model->arena, weir_dim, (size_t)max_i64(input->rank, 0));
    for (int axis = 0; axis < input->rank; axis++) {
        weir_dim dim = is_shaped ? setting->dims[axis] : port->dims[axis];
        if (!dim.name && dim.size < 0 && port->rank == input->rank)
            dim = port->dims[axis];
        input->dims[axis] = fixed_by_options(model->options, dim);
    }
    map_put(model->arena, &model->inputs_by_name, port->name, strlen(port->name), input);
}

static weir_status describe_inputs(void *context)
{
    weir_model *model = context;
    model->input_count = model->interface->inputs.count;
    model->inputs = ARENA_ARRAY(model->arena, model_input, model->input_count);
    for (size_t i = 0; i < model->input_count; i++)
        describe_input(model, weir_interface_input(model->interface, i), &model->inputs[i]);
    model->source.path = absolute_path(model->arena, model->source.path);
    model->import_options->params = absolute_path(model->arena, model->import_options->params);
    return NULL;
}

static weir_status read_model(void *context)
{
    const opening *o = context;
    weir_model *model = o->model;
    if (o->path)
        TRY(model_source_open(model->arena, o->path, &model->source));
    weir_graph *graph;
    weir_status refusal =
        model_source_import(&model->source, model->import_options, &graph, &model->interface);
    sync_store_pointer(&model->first_graph, graph);
    if (!model->interface)
        return refusal;

    weir_status status = arena_guard(describe_inputs, model);
    bool awaits_feeds = !status && model_learn(model, model->interface, refusal) &&
                        weir_status_code(refusal) == WEIR_UNSUPPORTED;
    if (!status && !awaits_feeds)
        return refusal;
    weir_status_free(refusal);
    return status;
}

static weir_status open_model(const char *path, mapping contents,
                              const weir_import_options *import_options,
                              const weir_options *options, weir_model **out_model)
{
    weir_model *model = calloc(1, sizeof *model);
    if (!model)
        return status_out_of_memory();
    model->arena = arena_new_root();
    model->source.contents = contents;
    weir_status status =
        model->arena ? options_copy(options, &model->options) : status_out_of_memory();
    if (!status)
        status = import_options_copy(import_options, &model->import_options);
    if (!status)
        status = arena_guard(read_model, &(opening){model, path});
    if (status)
        weir_model_free(model);
    else
        *out_model = model;
    return status;
}

weir_status weir_model_open(const char *path, const weir_import_options *import_options,
                            const weir_options *options, weir_model **out_model)
{
    if (out_model)
        *out_model = NULL;
    if (!path || !out_model)
        return missing_argument(path ? "out_model" : "path");
    return open_model(path, (mapping){0}, import_options, options, out_model);
}

weir_status weir_model_open_memory(const void *bytes, size_t size,
                                   const weir_import_options *import_options,
                                   const weir_options *options, weir_model **out_model)
{
    if (out_model)
        *out_model = NULL;
    if ((size && !bytes) || !out_model)
        return missing_argument(out_model ? "bytes" : "out_model");
    return open_model(NULL, (mapping){(void *)bytes, size}, import_options, options, out_model);
}

void weir_model_free(weir_model *model)
{
    if (!model)
        return;
    program_table_clear(&model->programs);
    weir_graph_free(sync_load_pointer(&model->first_graph));
    weir_interface_free(model->interface);
    weir_import_options_free(model->import_options);
    weir_options_free(model->options);
    arena_free(model->arena);
    free(model);
}

const weir_interface *weir_model_interface(const weir_model *model)
{
    return model ? model->interface : NULL;
}
