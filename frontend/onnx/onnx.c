/* Reads a model's file, and has its graph walked. */
#include "frontend/onnx/onnx.h"

#include "frontend/onnx/ml/ml.h"
#include "frontend/onnx/ports.h"
#include "frontend/onnx/stored.h"
#include "frontend/onnx/survey.h"
#include "frontend/onnx/walk.h"

static void add_metadata(ir_graph *g, const char *prefix, const char *key, const char *value)
{
    if (value)
        VEC_PUSH(g->arena, &g->metadata,
                 (ir_metadata){arena_printf(g->shared, "%s%s", prefix, key),
                               arena_printf(g->shared, "%s", value)});
}

static void import_metadata(ir_graph *g, const onnx_model *model)
{
    add_metadata(g, "", "producer", model->producer);
    add_metadata(g, "", "domain", model->domain);
    add_metadata(g, "", "version", model->version);
    add_metadata(g, "", "description", model->description);
    add_metadata(g, "graph_", "name", model->graph->name);
    add_metadata(g, "graph_", "description", model->graph->description);
    for (size_t i = 0; i < model->properties.count; i++)
        add_metadata(g, "custom.", model->properties.items[i].key,
                     model->properties.items[i].value);
}

static void free_source_error(void *source)
{
    weir_status_free(((pb_source *)source)->error);
}

static weir_status read_model(arena *a, const void *bytes, size_t size, onnx_model **out_model)
{
    pb_source *source = ARENA_NEW(a, pb_source);
    *source = (pb_source){.bytes = bytes, .size = size};
    arena_defer(a, free_source_error, source);
    onnx_model *model = *out_model = onnx_parse_model(a, pb_open(source));

    if (model->is_tensor)
        return status_new(WEIR_BAD_FILE, "not an ONNX model: the file looks like a single tensor");

    /* Writers put the IR version first, so a file that starts otherwise was never a model. */
    bool starts_as_model = size > 0 && source->bytes[0] == (1 << 3 | PB_VARINT);
    if (!starts_as_model && (source->error || !model->graph))
        return status_new(WEIR_BAD_FILE, "not an ONNX model or Weir IR text");
    TRY(status_copy(source->error));
    if (!model->graph)
        return status_new(WEIR_BAD_FILE,
                          "the file has no graph: it is truncated at byte %zu, "
                          "or is not an ONNX model",
                          size);
    if (!model->graph->outputs.count)
        return status_new(WEIR_BAD_FILE, "the model has no outputs");
    return NULL;
}

/* The record lists each node whose operator is missing, so the walk may go on without them. */
static weir_status resolve(import_job *job, arena *a, onnx_model *model)
{
    weir_status status = onnx_resolve(a, model);
    if (job->record)
        onnx_survey(job->record, a, model, model->is_resolved);
    if (!job->record || !model->is_resolved)
        return status;
    weir_status_free(status);
    return NULL;
}

void onnx_import(import_job *job)
{
    ir_graph *g = job->graph;
    arena *a = arena_new(g->shared);
    onnx_model *model;
    weir_status status = read_model(a, job->bytes, job->size, &model);
    if (!status && job->options->params)
        status = status_new(WEIR_INVALID_ARGUMENT, "an ONNX model has no parameters file");
    if (!status) {
        onnx_declare_ports(job, a, model->graph);
        import_metadata(g, model);
    }
    if (!status && !job->only_declares)
        status = resolve(job, a, model);
    if (!status)
        ml_describe_outputs(g, model->graph);
    if (!status && job->training)
        onnx_list_stored(job, a, model);
    if (status)
        ir_fail_with(g, status);
    else if (!job->only_declares)
        onnx_walk(job, a, model->graph);
    arena_free(a);
}
