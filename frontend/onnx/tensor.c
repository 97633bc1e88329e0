/* Decodes TensorProto's elements. */
#include "frontend/onnx/tensor.h"

#include "frontend/onnx/elements.h"
#include "ir/quantize.h"
#include "runtime/base/dtype.h"
#include "runtime/format.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw data is used where it lies");

weir_status onnx_dtype(int64_t type, weir_dtype *out_dtype)
{
    static const char *const others[] = {
        [0] = "undefined", [8] = "string", [14] = "complex64", [15] = "complex128"};
    *out_dtype = WEIR_F32;
    if (type >= 0 && type < (int64_t)COUNT_OF(others) && others[type])
        return status_new(WEIR_UNSUPPORTED, "element type %s is not supported", others[type]);
    if (type < 0 || type > UINT8_MAX || !dtype_size((weir_dtype)type))
        return status_new(WEIR_UNSUPPORTED, "element type %" PRId64 " is not supported", type);
    *out_dtype = (weir_dtype)type;
    return NULL;
}

static weir_status count_elements(const onnx_tensor *tensor, size_t *out_count)
{
    if (tensor->dims.count > WEIR_MAX_RANK)
        return status_new(WEIR_UNSUPPORTED, "the tensor has %zu axes, but the limit is %d",
                          tensor->dims.count, WEIR_MAX_RANK);
    int64_t product = 1;
    bool empty = false;
    for (size_t axis = 0; axis < tensor->dims.count; axis++) {
        int64_t size = tensor->dims.items[axis];
        if (size < 0)
            return status_new(WEIR_BAD_FILE, "axis %zu has size %" PRId64, axis, size);
        empty |= size == 0;
        if (__builtin_mul_overflow(product, max_i64(size, 1), &product) ||
            product > FORMAT_MAX_SIZE)
            return status_new(WEIR_UNSUPPORTED, "the tensor has more than 2^48 elements");
    }
    *out_count = empty ? 0 : (size_t)product;
    return NULL;
}

/* Visits the typed field that holds `dtype`, stores its numbers if asked to, and counts them. */
static size_t read_typed(const onnx_tensor *tensor, weir_dtype dtype, char *out_elements)
{
    uint32_t number = dtype == WEIR_F32                        ? 4
                      : dtype == WEIR_I64                      ? 7
                      : dtype == WEIR_F64                      ? 10
                      : dtype == WEIR_U32 || dtype == WEIR_U64 ? 11
                                                               : 5;
    pb_wire wire = dtype == WEIR_F32 ? PB_FIXED32 : dtype == WEIR_F64 ? PB_FIXED64 : PB_VARINT;
    size_t count = 0, size = dtype_size(dtype);
    pb_cursor message = tensor->message;
    for (pb_field f; pb_next(&message, &f);) {
        if (f.number != number)
            continue;
        uint64_t bits;
        for (pb_cursor c = pb_numbers(&f, wire); pb_next_number(&c, wire, &bits); count++) {
            if (dtype == WEIR_BOOL)
                bits = bits != 0;
            if (out_elements)
                memcpy(out_elements + count * size, &bits, size);
        }
    }
    return count;
}

static weir_status decode_typed(arena *a, const onnx_tensor *tensor, weir_dtype dtype, size_t count,
                                const void **out_elements)
{
    size_t found = read_typed(tensor, dtype, NULL);
    TRY(status_copy(tensor->message.source->error));
    if (found != count)
        return status_new(WEIR_BAD_FILE, "the tensor's dims call for %zu elements, but it has %zu",
                          count, found);
    char *elements = arena_alloc(a, count, dtype_size(dtype));
    read_typed(tensor, dtype, elements);
    *out_elements = elements;
    return NULL;
}

/* Kernels rely on a bool's being 0 or 1. */
static const void *canonical_bools(arena *a, const uint8_t *bytes, size_t count)
{
    size_t first_odd = 0;
    while (first_odd < count && bytes[first_odd] <= 1)
        first_odd++;
    if (first_odd == count)
        return bytes;
    uint8_t *bools = ARENA_ARRAY(a, uint8_t, count);
    for (size_t i = 0; i < count; i++)
        bools[i] = bytes[i] != 0;
    return bools;
}

/* Elements as the file has them: one after another, from the low bits of each byte up. */
typedef struct stored_elements {
    weir_dtype dtype;
    size_t count, size;
    int bits; /* that each takes */
    const void *bytes;
} stored_elements;

static weir_status find_stored(arena *a, const onnx_tensor *tensor, onnx_files *files,
                               stored_elements *out)
{
    TRY(onnx_dtype(tensor->type, &out->dtype));
    TRY(count_elements(tensor, &out->count));
    bool is_typed = !tensor->external && !pb_size(&tensor->raw);
    out->bits = dtype_bits(out->dtype);
    if (is_typed && out->bits == 6) /* these have a number each, but narrower ones share it */
        out->bits = 8;
    out->size = (out->count * (size_t)out->bits + 7) / 8;
    if (tensor->external && !files)
        return status_new(WEIR_UNSUPPORTED, "only a model's tensors may have external data");
    if (tensor->external)
        TRY(onnx_external_bytes(files, tensor, out->size, &out->bytes));
    else if (is_typed)
        return decode_typed(a, tensor, out->dtype, out->size / dtype_size(out->dtype), &out->bytes);
    else if (pb_size(&tensor->raw) == out->size)
        out->bytes = pb_data(&tensor->raw);
    else
        return status_new(WEIR_BAD_FILE, "the tensor's dims call for %zu bytes, but it has %zu",
                          out->size, pb_size(&tensor->raw));
    if (out->dtype == WEIR_BOOL)
        out->bytes = canonical_bools(a, out->bytes, out->count);
    return NULL;
}

static const void *unpacked(arena *a, const stored_elements *stored)
{
    if (stored->bits >= 8)
        return stored->bytes;
    const uint8_t *bytes = stored->bytes;
    uint8_t *elements = ARENA_ARRAY(a, uint8_t, stored->count);
    for (size_t i = 0; i < stored->count; i++) {
        size_t first = i * (size_t)stored->bits, last = first + (size_t)stored->bits - 1;
        unsigned pair = bytes[first / 8] | (unsigned)bytes[last / 8] << 8;
        elements[i] = (uint8_t)(pair >> first % 8 & ((1u << stored->bits) - 1));
    }
    return elements;
}

weir_status onnx_elements(arena *a, const onnx_tensor *tensor, onnx_files *files,
                          const void **out_elements)
{
    stored_elements stored = {.bytes = ""};
    TRY(find_stored(a, tensor, files, &stored));
    *out_elements = unpacked(a, &stored);
    return NULL;
}

weir_status onnx_stored_bytes(arena *a, const onnx_tensor *tensor, onnx_files *files,
                              const void **out_bytes, size_t *out_size)
{
    stored_elements stored = {.bytes = ""};
    TRY(find_stored(a, tensor, files, &stored));
    *out_bytes = stored.bytes;
    *out_size = stored.size;
    return NULL;
}

weir_status onnx_tensor_value(const onnx_tensor *tensor, onnx_files *files,
                              const ir_node **out_value)
{
    ir_graph *g = files->graph;
    stored_elements stored = {.bytes = ""};
    TRY(find_stored(g->shared, tensor, files, &stored));
    int rank = (int)tensor->dims.count;
    if (stored.bits >= 8 || stored.count <= IR_FOLD_LIMIT) {
        *out_value = ir_const_borrowed(g, stored.dtype, rank, tensor->dims.items,
                                       unpacked(g->shared, &stored));
        return NULL;
    }
    const expr *dims[WEIR_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = ir_size(g, tensor->dims.items[axis]);
    const ir_node *bytes =
        ir_const_borrowed(g, WEIR_U8, 1, (const int64_t[]){(int64_t)stored.size}, stored.bytes);
    const ir_node *codes = nn_unpack_bits(g, bytes, stored.bits, ir_size(g, (int64_t)stored.count));
    *out_value = ir_reshape(g, ir_bitcast(g, codes, stored.dtype), rank, dims);
    return NULL;
}

typedef struct lone_tensor {
    arena *arena;
    pb_source source;
    weir_tensor *tensor;
    char *name;
} lone_tensor;

static weir_status read_lone_tensor(void *context)
{
    lone_tensor *lone = context;
    const onnx_tensor *proto = onnx_parse_tensor(lone->arena, pb_open(&lone->source));
    TRY(status_copy(lone->source.error));
    if (!proto->type)
        return status_new(WEIR_BAD_FILE, "not an ONNX tensor: it has no element type");
    const void *elements = "";
    TRY(onnx_elements(lone->arena, proto, NULL, &elements));
    TRY(weir_tensor_create((weir_dtype)proto->type, (int)proto->dims.count, proto->dims.items,
                           &lone->tensor));
    size_t size = weir_tensor_byte_count(lone->tensor);
    if (size)
        memcpy(weir_tensor_data(lone->tensor), elements, size);
    lone->name = strdup(proto->name);
    return lone->name ? NULL : status_out_of_memory();
}

weir_status onnx_read_tensor(const void *bytes, size_t size, weir_tensor **out_tensor,
                             char **out_name)
{
    lone_tensor lone = {.arena = arena_new_root(), .source = {.bytes = bytes, .size = size}};
    weir_status status = lone.arena ? arena_guard(read_lone_tensor, &lone) : status_out_of_memory();
    if (status)
        weir_tensor_release(lone.tensor);
    *out_tensor = status ? NULL : lone.tensor;
    *out_name = lone.name;
    weir_status_free(lone.source.error);
    arena_free(lone.arena);
    return status;
}
