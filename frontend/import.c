/* Tells what kind of file a model is, and hands it to that kind's reader. */
#include "frontend/file_kind.h"
#include "frontend/onnx/onnx.h"
#include "ir/text.h"
#include "runtime/base/file.h"

#include <sys/stat.h>
#include <weir/import.h>

typedef struct import_request {
    const char *path;
    ir_graph *graph;
} import_request;

static weir_status read_model(void *context)
{
    const import_request *request = context;
    ir_graph *g = request->graph;
    struct stat info;
    if (stat(request->path, &info) == 0 && S_ISDIR(info.st_mode))
        return status_new(WEIR_BAD_FILE, "%s is a folder: name the model file inside it",
                          request->path);
    const mapping *file;
    TRY(file_map_into(g->shared, request->path, &file));

    const char *kind = file_foreign_kind(file->bytes, file->size);
    if (kind)
        ir_fail(g, WEIR_BAD_FILE, "not an ONNX model or Weir IR text: the file is %s", kind);
    else if (ir_is_text(file->bytes, file->size))
        ir_parse(g, file->bytes, file->size);
    else
        onnx_import(g, request->path, file->bytes, file->size);
    return status_context(status_copy(g->error), "in %s", request->path);
}

weir_status weir_import(const char *path, weir_graph **out_graph)
{
    if (out_graph)
        *out_graph = NULL;
    if (!path || !out_graph)
        return status_new(WEIR_INVALID_ARGUMENT, "weir_import: %s is NULL",
                          path ? "out_graph" : "path");
    import_request request = {.path = path};
    TRY(weir_graph_create(&request.graph));
    weir_status status = arena_guard(read_model, &request);
    if (status)
        weir_graph_free(request.graph);
    else
        *out_graph = request.graph;
    return status;
}
