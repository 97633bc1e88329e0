/* Tells what kind of file a model is, and hands it to that kind's reader. */
#include "frontend/file_kind.h"
#include "frontend/job.h"
#include "frontend/mxnet/mxnet.h"
#include "frontend/onnx/onnx.h"
#include "ir/text.h"
#include "runtime/base/file.h"

#include <sys/stat.h>
#include <weir/import.h>

static weir_status read_bytes(void *context)
{
    import_job *job = context;
    ir_graph *g = job->graph;
    const char *kind = file_foreign_kind(job->bytes, job->size);
    if (mxnet_is_symbol(job->bytes, job->size)) {
        mxnet_import(job);
    } else if (kind) {
        ir_fail(g, WEIR_BAD_FILE, "not an ONNX model or Weir IR text: the file is %s", kind);
    } else if (ir_is_text(job->bytes, job->size)) {
        ir_parse(g, job->bytes, job->size);
        import_declare_graph(job);
    } else {
        onnx_import(job);
    }
    return import_finish(job);
}

static weir_status read_file(void *context)
{
    import_job *job = context;
    struct stat info;
    if (stat(job->path, &info) == 0 && S_ISDIR(info.st_mode))
        return status_new(WEIR_BAD_FILE, "%s is a folder: name the model file inside it",
                          job->path);
    if (!job->bytes) {
        const mapping *file;
        TRY(file_map_into(job->graph, job->path, &file));
        job->bytes = file->bytes;
        job->size = file->size;
    }
    return status_context(read_bytes(job), "in %s", job->path);
}

weir_status import_model(import_job job, weir_graph **out_graph, weir_interface **out_interface)
{
    static const weir_import_options defaults;
    job.options = job.options ? job.options : &defaults;
    job.only_declares = !out_graph && !job.record;
    TRY(weir_graph_create(&job.graph));
    job.graph->keeps_names = job.options->keeps_names || job.options->taps.count;
    job.interface.arena = arena_new_root();
    weir_status status = job.interface.arena ? arena_guard(job.path ? read_file : read_bytes, &job)
                                             : status_out_of_memory();
    if (job.record)
        job.record->graph = job.graph;
    else if (out_graph && !status)
        *out_graph = job.graph;
    else
        weir_graph_free(job.graph);
    if (out_interface && job.finished_interface)
        *out_interface = job.finished_interface;
    else
        arena_free(job.interface.arena);
    return status;
}

/* `missing` is the name of an argument that must not be NULL, but is. */
static weir_status begin(const char *function, const char *missing, weir_graph **out_graph,
                         weir_interface **out_interface)
{
    if (out_graph)
        *out_graph = NULL;
    if (out_interface)
        *out_interface = NULL;
    if (!out_graph && !out_interface)
        missing = "out_graph";
    return missing ? status_new(WEIR_INVALID_ARGUMENT, "%s: %s is NULL", function, missing) : NULL;
}

weir_status weir_import_with(const char *path, const weir_import_options *options,
                             weir_graph **out_graph, weir_interface **out_interface)
{
    TRY(begin("weir_import", path ? NULL : "path", out_graph, out_interface));
    return import_model((import_job){.path = path, .options = options}, out_graph, out_interface);
}

weir_status weir_import_memory_with(const void *bytes, size_t size,
                                    const weir_import_options *options, weir_graph **out_graph,
                                    weir_interface **out_interface)
{
    TRY(begin("weir_import_memory", size && !bytes ? "bytes" : NULL, out_graph, out_interface));
    return import_model((import_job){.bytes = bytes, .size = size, .options = options}, out_graph,
                        out_interface);
}

weir_status weir_import(const char *path, weir_graph **out_graph)
{
    return weir_import_with(path, NULL, out_graph, NULL);
}

weir_status weir_import_memory(const void *bytes, size_t size, weir_graph **out_graph)
{
    return weir_import_memory_with(bytes, size, NULL, out_graph, NULL);
}

const char *weir_graph_metadata(const weir_graph *graph, size_t index, const char **out_value)
{
    ir_metadata none = {0};
    ir_metadata entry =
        graph && index < graph->metadata.count ? graph->metadata.items[index] : none;
    if (out_value)
        *out_value = entry.value;
    return entry.key;
}
