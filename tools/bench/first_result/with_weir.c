/* Runs a model once with Weir, from standard input to standard output. The model is:
 *
 *     with -DLINKED     linked in, and declared by model.h
 *     with -DIMPORTED   the ONNX file that the argument names
 *     otherwise         the .weir file that the argument names */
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

int main(int argc, char **argv)
{
    weir_program *program = load(argc > 1 ? argv[1] : NULL);
    weir_tensor *inputs[MAX_TENSORS], *outputs[MAX_TENSORS];
    size_t input_count = 0, output_count = weir_program_output_count(program);
    if (output_count > MAX_TENSORS)
        fail("the model has too many outputs");

    tensor_header h;
    for (void *elements; input_count < MAX_TENSORS && (elements = read_tensor(&h));)
        check(weir_tensor_adopt((weir_dtype)h.dtype, (int)h.rank, h.dims, elements, free, elements,
                                &inputs[input_count++]));
    check(weir_call(NULL, program, inputs, input_count, outputs, output_count));

    for (size_t i = 0; i < output_count; i++) {
        const weir_tensor *t = outputs[i];
        h = (tensor_header){
            weir_tensor_dtype(t), (int64_t)weir_tensor_byte_count(t), weir_tensor_rank(t), {0}};
        for (int axis = 0; axis < h.rank; axis++)
            h.dims[axis] = weir_tensor_dims(t)[axis];
        write_tensor(&h, weir_tensor_data(t));
    }
    return 0;
}
