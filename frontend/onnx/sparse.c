/* Scatters a sparse tensor's values among zeros. */
#include "frontend/onnx/sparse.h"

#include "ir/nn.h"

#include <inttypes.h>

/* An index is either one row-major place or a coordinate for each axis. */
static weir_status read_places(arena *scratch, const onnx_tensor *tensor, onnx_files *files,
                               int64_t total, int64_t count, const int64_t **out_places)
{
    const onnx_tensor *indices = tensor->indices;
    bool is_flat = indices && indices->dims.count == 1;
    size_t width = is_flat ? 1 : tensor->dims.count;
    if (!indices || indices->dims.count != (is_flat ? 1u : 2u) || indices->dims.items[0] != count ||
        (!is_flat && indices->dims.items[1] != (int64_t)width))
        return status_new(WEIR_BAD_FILE, "a sparse tensor must have an index for each value");
    const void *elements;
    TRY(onnx_elements(scratch, indices, files, &elements));
    weir_dtype dtype = (weir_dtype)indices->type;
    if (!dtype_is_integer(dtype))
        return status_new(WEIR_BAD_FILE, "a sparse tensor's indices must be integers");

    int64_t *places = ARENA_ARRAY(scratch, int64_t, (size_t)count);
    for (size_t i = 0; i < (size_t)count * width; i++) {
        int64_t index = dtype_load_integer(dtype, (const char *)elements + i * dtype_size(dtype));
        int64_t size = is_flat ? total : tensor->dims.items[i % width];
        if (index < 0 || index >= size)
            return status_new(WEIR_BAD_FILE,
                              "a sparse tensor has the index %" PRId64 " for a size of %" PRId64,
                              index, size);
        places[i / width] = places[i / width] * size + index;
    }
    *out_places = places;
    return NULL;
}

weir_status onnx_sparse_value(arena *scratch, const onnx_tensor *tensor, onnx_files *files,
                              const ir_node **out_value)
{
    ir_graph *g = files->graph;
    const ir_node *values;
    TRY(onnx_tensor_value(tensor->values, files, &values));
    int rank = nn_rank_fits(g, (int64_t)tensor->dims.count) ? (int)tensor->dims.count : 0;
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = ir_size(g, tensor->dims.items[axis]);
    const ir_node *dense = *out_value =
        ir_broadcast(g, ir_integer(g, values->dtype, 0), rank, dims);
    int64_t count = ir_element_count(g, values)->value;
    if (ir_failed(g) || !count)
        return NULL;

    const int64_t *places = NULL;
    TRY(read_places(scratch, tensor, files, ir_element_count(g, dense)->value, count, &places));
    const ir_node *indices = ir_const(g, WEIR_I64, 1, &count, places);
    values = nn_merge_axes(g, values, 0, values->rank);
    dense = ir_scatter(g, nn_merge_axes(g, dense, 0, rank), indices, values, 0, IR_COPY);
    *out_value = ir_reshape(g, dense, rank, dims);
    return NULL;
}
