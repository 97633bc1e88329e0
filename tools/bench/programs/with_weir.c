/* engine.h for Weir. The model is:
 *
 *     with -DLINKED     linked in, and declared by model.h
 *     with -DIMPORTED   the ONNX file that the argument names
 *     otherwise         the .weir file that the argument names */
#include "engine.h"
#include "stream.h"

#include <weir/runtime.h>

#if defined LINKED
#include "model.h"
#elif defined IMPORTED
#include <weir/compile.h>
#include <weir/import.h>
#endif

static void check(weir_status status)
{
    if (status)
        fail(weir_status_message(status));
}

static weir_program *load(const char *path)
{
    weir_program *program;
#if defined LINKED
    (void)path;
    check(model_load(&program));
#elif defined IMPORTED
    weir_graph *graph;
    check(weir_import(path, &graph));
    check(weir_compile(graph, NULL, &program));
    weir_graph_free(graph);
#else
    check(weir_program_load(path, &program));
#endif
    return program;
}

static weir_pool *pool;
static weir_program *model;
static weir_tensor *inputs[MAX_TENSORS];
static size_t input_count, output_count;

void engine_load(const char *path, int thread_count)
{
    model = load(path);
    check(weir_pool_create(thread_count, &pool));
    output_count = weir_program_output_count(model);
    if (output_count > MAX_TENSORS)
        fail("the model has too many outputs");

    tensor_header h;
    for (void *elements; input_count < MAX_TENSORS && (elements = read_tensor(&h));)
        check(weir_tensor_adopt((weir_dtype)h.dtype, (int)h.rank, h.dims, elements, free, elements,
                                &inputs[input_count++]));
}

static void write_output(const weir_tensor *t)
{
    tensor_header h = {
        weir_tensor_dtype(t), (int64_t)weir_tensor_byte_count(t), weir_tensor_rank(t), {0}};
    for (int axis = 0; axis < h.rank; axis++)
        h.dims[axis] = weir_tensor_dims(t)[axis];
    write_tensor(&h, weir_tensor_data(t));
}

void engine_run(bool writes)
{
    weir_tensor *outputs[MAX_TENSORS];
    check(weir_call(pool, model, inputs, input_count, outputs, output_count));
    for (size_t i = 0; i < output_count; i++) {
        if (writes)
            write_output(outputs[i]);
        weir_tensor_release(outputs[i]);
    }
}
