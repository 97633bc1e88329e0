/* Tells what kind of file a model is, and hands it to that kind's reader. */
#include "frontend/file_kind.h"
#include "frontend/onnx/onnx.h"
#include "ir/text.h"
#include "runtime/base/file.h"

#include <sys/stat.h>
#include <weir/import.h>

typedef struct import_request {
    const char *path; /* NULL for a model in memory */
    const void *bytes;
    size_t size;
    ir_graph *graph;
} import_request;

static weir_status read_bytes(void *context)
{
    const import_request *request = context;
    ir_graph *g = request->graph;
    const char *kind = file_foreign_kind(request->bytes, request->size);
    if (kind)
        ir_fail(g, WEIR_BAD_FILE, "not an ONNX model or Weir IR text: the file is %s", kind);
    else if (ir_is_text(request->bytes, request->size))
        ir_parse(g, request->bytes, request->size);
    else
        onnx_import(g, request->path, request->bytes, request->size);
    return status_copy(g->error);
}

static weir_status read_file(void *context)
{
    import_request *request = context;
    struct stat info;
    if (stat(request->path, &info) == 0 && S_ISDIR(info.st_mode))
        return status_new(WEIR_BAD_FILE, "%s is a folder: name the model file inside it",
                          request->path);
    const mapping *file;
    TRY(file_map_into(request->graph, request->path, &file));
    request->bytes = file->bytes;
    request->size = file->size;
    return status_context(read_bytes(request), "in %s", request->path);
}

static weir_status import(weir_status (*read)(void *context), import_request request,
                          weir_graph **out_graph)
{
    TRY(weir_graph_create(&request.graph));
    weir_status status = arena_guard(read, &request);
    if (status)
        weir_graph_free(request.graph);
    else
        *out_graph = request.graph;
    return status;
}

weir_status weir_import(const char *path, weir_graph **out_graph)
{
    if (out_graph)
        *out_graph = NULL;
    if (!path || !out_graph)
        return status_new(WEIR_INVALID_ARGUMENT, "weir_import: %s is NULL",
                          path ? "out_graph" : "path");
    return import(read_file, (import_request){.path = path}, out_graph);
}

weir_status weir_import_memory(const void *bytes, size_t size, weir_graph **out_graph)
{
    if (out_graph)
        *out_graph = NULL;
    if ((size && !bytes) || !out_graph)
        return status_new(WEIR_INVALID_ARGUMENT, "weir_import_memory: %s is NULL",
                          out_graph ? "bytes" : "out_graph");
    return import(read_bytes, (import_request){.bytes = bytes, .size = size}, out_graph);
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
